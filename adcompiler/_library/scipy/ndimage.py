"""The linear filters of `scipy.ndimage`. The Gaussian, Sobel and Laplace filters call these."""

from typing import Any

import numpy as np
from scipy.ndimage import _nd_image

from adcompiler._errors import Refusal
from adcompiler._library.helpers import is_active, replaces
from adcompiler._library.registry import mutates

# By the code of each mode of extension.
_PAD_MODES = {0: "edge", 1: "wrap", 2: "symmetric", 3: "reflect", 5: "wrap"}
_CONSTANT = (4, 6)


def _correlated(image: Any, weights: Any, mode: int, cval: Any, origins: Any) -> Any:
    sizes = zip(weights.shape, origins, strict=True)
    widths = [(n // 2 + origin, (n - 1) // 2 - origin) for n, origin in sizes]
    if mode in _CONSTANT:
        is_outside = np.pad(np.zeros(image.shape, bool), widths, constant_values=True)
        padded = np.where(is_outside, cval, np.pad(image, widths))
    elif mode in _PAD_MODES:
        padded = np.pad(image, widths, _PAD_MODES[mode])  # type: ignore[call-overload]
    else:
        raise Refusal("cannot differentiate a filter with this mode")
    total = np.zeros(image.shape)
    for tap in np.ndindex(weights.shape):
        if weights[tap] or is_active(weights):
            window = tuple(slice(i, i + n) for i, n in zip(tap, image.shape, strict=True))
            total = total + weights[tap] * padded[window]
    return total


@replaces(_nd_image, "correlate")
def correlate(image: Any, weights: Any, output: Any, mode: int, cval: Any, origins: Any) -> None:
    output[...] = _correlated(image, weights, mode, cval, origins)


@replaces(_nd_image, "correlate1d")
def correlate1d(
    image: Any, weights: Any, axis: int, output: Any, mode: int, cval: Any, origin: int
) -> None:
    shape, origins = [1] * image.ndim, [0] * image.ndim
    shape[axis], origins[axis] = len(weights), origin
    output[...] = _correlated(image, weights.reshape(shape), mode, cval, origins)


@replaces(_nd_image, "uniform_filter1d")
def uniform_filter1d(image: Any, size: int, *options: Any) -> None:
    correlate1d(image, np.full(size, 1 / size), *options)


mutates(_nd_image.correlate, argument=(2, "output"))
mutates(_nd_image.correlate1d, _nd_image.uniform_filter1d, argument=(3, "output"))
