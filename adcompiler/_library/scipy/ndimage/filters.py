"""The filters of `scipy.ndimage`.

The tape goes through SciPy's source to three compiled correlations. Typed code starts higher up.
"""

from typing import Any

import numpy as np
from scipy import ndimage
from scipy.ndimage import _nd_image

from adcompiler._errors import Refusal
from adcompiler._library.engine import reshaped
from adcompiler._library.helpers import is_active, replaces
from adcompiler._library.numpy.axes import axes_of, other_axes, spread, with_length
from adcompiler._library.numpy.products.inner import correlation
from adcompiler._library.registry import declare, folded, mutates, typed

# In the order of their codes in compiled code.
MODES = ("nearest", "wrap", "reflect", "mirror", "constant", "grid-wrap", "grid-constant")
_PAD_MODES = ("edge", "wrap", "symmetric", "reflect", "constant", "wrap", "constant")


@folded
def _pad_mode(mode: Any) -> Any:
    names = dict(zip(MODES, _PAD_MODES, strict=True)) | dict(enumerate(_PAD_MODES))
    return names.get("reflect" if mode == "grid-mirror" else mode)


def extended(image: Any, sizes: Any, mode: Any, cval: Any, origins: Any) -> Any:
    """With room for a window of those sizes around each element."""
    pairs = zip(sizes, origins, strict=True)
    widths = [(n // 2 + origin, (n - 1) // 2 - origin) for n, origin in pairs]
    if (pad_mode := _pad_mode(mode)) is None:
        raise Refusal("cannot differentiate a filter with this mode")
    return np.pad(
        image, widths, pad_mode, **{"constant_values": cval} if pad_mode == "constant" else {}
    )


def _correlated(image: Any, weights: Any, mode: int, cval: Any, origins: Any) -> Any:
    padded = extended(
        np.asarray(image, np.result_type(image, float)),
        weights.shape,
        mode,
        cval,
        map(int, origins),
    )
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


def for_each(option: Any, count: int) -> tuple[Any, ...]:
    return tuple(option) if isinstance(option, (tuple, list)) else (option,) * count


@typed(ndimage.correlate)
def _correlate(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    image, weights = np.asarray(input), np.asarray(weights, float)
    if output is not None or image.dtype.kind != "f":
        raise NotImplementedError
    padded = extended(image.astype(float), weights.shape, mode, cval, for_each(origin, image.ndim))
    total = reshaped(correlation(padded, weights), image.shape)
    if np.isnan(np.sum(total)):
        raise ArithmeticError  # SciPy skips the weights that are zero
    return total.astype(image.dtype)


def mirrored(origin: int, length: int) -> int:
    return -origin - (1 - length % 2)


@typed(ndimage.convolve)
def _convolve(
    input: Any,
    weights: Any,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    origins = tuple(map(mirrored, for_each(origin, np.ndim(weights)), np.shape(weights)))
    return _correlate(input, np.flip(weights), output, mode, cval, origins)


@typed(ndimage.correlate1d)
def _correlate1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    rank = np.ndim(input)
    origins = with_length((0,) * rank, axis, origin)
    return _correlate(input, spread(np.asarray(weights), axis, rank), output, mode, cval, origins)


@typed(ndimage.convolve1d)
def _convolve1d(
    input: Any,
    weights: Any,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: int = 0,
) -> Any:
    return _correlate1d(
        input, np.flip(weights), axis, output, mode, cval, mirrored(origin, len(weights))
    )


@typed(ndimage.uniform_filter1d)
def _uniform_filter1d(input: Any, size: int, *args: Any, **options: Any) -> Any:
    return _correlate1d(input, np.full(size, 1 / size), *args, **options)


@typed(ndimage.gaussian_filter1d)
def _gaussian_filter1d(
    input: Any,
    sigma: Any,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: Any = 0.0,
    truncate: Any = 4.0,
    *,
    radius: Any = None,
) -> Any:
    reach = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if order < 0 or reach < 0 or not sigma > 1e-15:
        raise ValueError
    x = np.arange(2 * reach + 1) - reach
    bell = np.exp(-0.5 / sigma**2 * x**2)
    previous, weights = 0 * bell, bell / np.sum(bell)
    for n in range(order):  # Hermite's recurrence gives the derivatives
        previous, weights = weights, (x * weights - n * previous) / sigma**2
    return _correlate1d(input, weights, axis, output, mode, cval)


def _axis_by_axis(one_axis: Any, input: Any, axes: Any, **options: Any) -> Any:
    """Each option is one value, or has a value for each axis."""
    axes = axes_of(np.ndim(input), axes)
    if not axes or any([len(for_each(x, len(axes))) != len(axes) for x in options.values()]):
        raise NotImplementedError
    for k, axis in enumerate(axes):
        own = {name: for_each(option, len(axes))[k] for name, option in options.items()}
        input = one_axis(input, axis=axis, **own)
    return input


@typed(ndimage.gaussian_filter)
def _gaussian_filter(
    input: Any, sigma: Any, order: Any = 0, *, axes: Any = None, **options: Any
) -> Any:
    sigma = tuple(sigma) if np.ndim(sigma) else sigma
    return _axis_by_axis(_gaussian_filter1d, input, axes, sigma=sigma, order=order, **options)


@typed(ndimage.uniform_filter)
def _uniform_filter(input: Any, size: Any = 3, *, axes: Any = None, **options: Any) -> Any:
    return _axis_by_axis(_uniform_filter1d, input, axes, size=size, **options)


@typed(ndimage.laplace)
def _laplace(input: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    axes = axes_of(np.ndim(input), None)
    return sum([_correlate1d(input, (1, -2, 1), k, None, mode, cval) for k in axes])


def _along_each_axis(input: Any, sigma: Any, order: int, mode: str, cval: Any) -> list[Any]:
    """A derivative of the smoothed image."""
    zeros = (0,) * np.ndim(input)
    orders = [with_length(zeros, k, order) for k in axes_of(len(zeros), None)]
    return [_gaussian_filter(input, sigma, each, mode=mode, cval=cval) for each in orders]


@typed(ndimage.gaussian_laplace)
def _gaussian_laplace(input: Any, sigma: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    return sum(_along_each_axis(input, sigma, 2, mode, cval))


@typed(ndimage.gaussian_gradient_magnitude)
def _gaussian_slope(input: Any, sigma: Any, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
    return np.sqrt(sum([x * x for x in _along_each_axis(input, sigma, 1, mode, cval)]))


def _edge_filter(smoothing: tuple[int, ...]) -> Any:
    def edges(input: Any, axis: int = -1, *, mode: str = "reflect", cval: Any = 0.0) -> Any:
        slopes = _correlate1d(input, (-1, 0, 1), axis, None, mode, cval)
        for k in other_axes(slopes.ndim, axis):
            slopes = _correlate1d(slopes, smoothing, k, None, mode, cval)
        return slopes

    return edges


declare(ndimage.sobel, typed=_edge_filter((1, 2, 1)))
declare(ndimage.prewitt, typed=_edge_filter((1, 1, 1)))
