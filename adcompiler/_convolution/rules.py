"""A convolution layer and its two transposes, each of whose derivatives is another of the three.

They are kernels, so typed code makes each call once and fuses all that is around it.
"""

from typing import Any

import numpy as np

from adcompiler._convolution.geometry import Geometry, Window
from adcompiler._library.numpy.products.bilinear import zero_proof
from adcompiler._library.registry import inert, primitive


def _forward(x: Any, w: Any, window: Window, is_derivative: bool) -> Any:
    sizes = len(x), x.shape[1], len(w), x.shape[2:], w.shape[2:]
    return "forward", x, w, sizes, window, is_derivative


def _to_images(y: Any, w: Any, window: Window, *image: int) -> Any:
    sizes = len(y), w.shape[1] * window[0], len(w), image, w.shape[2:]
    return "to_images", y, w, sizes, window, True


def _to_kernels(y: Any, x: Any, window: Window, *kernel: int) -> Any:
    sizes = len(x), x.shape[1], y.shape[1], x.shape[2:], kernel
    return "to_kernels", y, x, sizes, window, True


def correlate(x: np.ndarray, w: np.ndarray, window: Window, is_derivative: bool) -> Any:
    return run_pass(*_forward(x, w, window, is_derivative))


def to_images(y: np.ndarray, w: np.ndarray, window: Window, *image: int) -> Any:
    return run_pass(*_to_images(y, w, window, *image))


def to_kernels(y: np.ndarray, x: np.ndarray, window: Window, *kernel: int) -> Any:
    return run_pass(*_to_kernels(y, x, window, *kernel))


def _geometry(sizes: Any, window: Window) -> Geometry:
    (batch, inputs, outputs, image, kernel), (groups, *options) = sizes, window
    return Geometry(batch, inputs, outputs, groups, image, kernel, *options)  # type: ignore[arg-type]


def run_pass(name: str, a: Any, b: Any, sizes: Any, window: Window, is_derivative: bool) -> Any:
    from adcompiler._convolution import passes  # late, since it loads LLVM

    def bilinear(a: np.ndarray, b: np.ndarray) -> Any:
        return getattr(passes, name)(a, b, _geometry(sizes, window))

    return zero_proof(bilinear, a, b) if is_derivative else bilinear(a, b)


def _blank(name: str, a: Any, b: Any, sizes: Any, window: Window, is_derivative: bool) -> Any:
    batch, inputs, outputs, image, kernel = sizes
    if name == "forward":
        return np.zeros((batch, outputs, *_geometry(sizes, window).result), a.dtype)
    if name == "to_images":
        return np.zeros((batch, inputs, *image), a.dtype)
    return np.zeros((outputs, inputs // window[0], *kernel), a.dtype)


inert(run_pass, result=_blank)


def _kernel(function: Any, arguments_of_pass: Any, *vjps: Any) -> None:
    primitive(
        function,
        *vjps,
        result=lambda *args: _blank(*arguments_of_pass(*args)),
        machine=lambda y, *args: run_pass(*arguments_of_pass(*args)),
    )


_kernel(
    correlate,
    _forward,
    lambda g, _, x, w, window, is_derivative: to_images(g, w.conj(), window, *x.shape[2:]),
    lambda g, _, x, w, window, is_derivative: to_kernels(g, x.conj(), window, *w.shape[2:]),
)
_kernel(
    to_images,
    _to_images,
    lambda g, _, y, w, window, *image: correlate(g, w.conj(), window, True),
    lambda g, _, y, w, window, *image: to_kernels(y.conj(), g, window, *w.shape[2:]),
)
_kernel(
    to_kernels,
    _to_kernels,
    lambda g, _, y, x, window, *kernel: correlate(x.conj(), g, window, True),
    lambda g, _, y, x, window, *kernel: to_images(y.conj(), g, window, *x.shape[2:]),
)
