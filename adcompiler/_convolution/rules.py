"""A convolution layer and its two transposes, each of whose derivatives is another of the three."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._library.numpy.products.bilinear import zero_proof
from adcompiler._library.registry import primitive


def correlate(x: np.ndarray, w: np.ndarray, geometry: Any, is_derivative: bool) -> np.ndarray:
    forward = _pass("forward", geometry)
    return zero_proof(forward, x, w) if is_derivative else forward(x, w)


def to_images(y: np.ndarray, w: np.ndarray, geometry: Any) -> np.ndarray:
    return zero_proof(_pass("to_images", geometry), y, w)


def to_kernels(y: np.ndarray, x: np.ndarray, geometry: Any) -> np.ndarray:
    return zero_proof(_pass("to_kernels", geometry), y, x)


def _pass(name: str, geometry: Any) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    # Imported late, since it loads LLVM.
    from adcompiler._convolution import passes

    return lambda a, b: getattr(passes, name)(a, b, geometry)


primitive(
    correlate,
    lambda g, _, x, w, geometry, is_derivative: to_images(g, w.conj(), geometry),
    lambda g, _, x, w, geometry, is_derivative: to_kernels(g, x.conj(), geometry),
    is_heavy=True,
)
primitive(
    to_images,
    lambda g, _, y, w, geometry: correlate(g, w.conj(), geometry, True),
    lambda g, _, y, w, geometry: to_kernels(y.conj(), g, geometry),
)
primitive(
    to_kernels,
    lambda g, _, y, x, geometry: correlate(x.conj(), g, geometry, True),
    lambda g, _, y, x, geometry: to_images(y.conj(), g, geometry),
)
