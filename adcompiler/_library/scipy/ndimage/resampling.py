"""Reads an image between its pixels, through a B-spline of order 0 to 3.

The tape goes through SciPy's source to three compiled routines. Typed code starts higher up.
"""

import math
from typing import Any

import numpy as np
from scipy import ndimage, special
from scipy.ndimage import _nd_image

from adcompiler._errors import Refusal
from adcompiler._library.helpers import replaces
from adcompiler._library.numpy.axes import axes_of, spread
from adcompiler._library.registry import folded, typed
from adcompiler._library.scipy.ndimage.filters import MODES

_POLES = math.sqrt(8) - 3, math.sqrt(3) - 2  # of the orders 2 and 3
_REACH = 28  # this power of either pole is below the rounding of 1
_MARGIN = 12  # what SciPy adds to an image whose mode its spline filter lacks


@folded
def _filter_mode(mode: str) -> str:
    """How the spline's coefficients go on beyond the image."""
    others = {"reflect": "reflect", "grid-mirror": "reflect", "nearest": "reflect"}
    return "wrap" if mode == "grid-wrap" else others.get(mode, "mirror")


def _coefficients(image: Any, order: int, axis: int, mode: str) -> Any:
    """Of the spline through the samples along one axis."""
    if order > 3:
        raise Refusal("cannot differentiate a spline of this order", "Use an order of 3 or less.")
    if _filter_mode(mode) == "reflect" and image.shape[axis] < _REACH // 2:
        # SciPy's coefficients are then off by as much as 1e-3.
        raise Refusal(
            "cannot differentiate a spline on so few pixels in this mode", "Use 'mirror'."
        )
    pole = _POLES[order - 2]
    weights = (1 - pole) / (1 + pole) * pole ** np.abs(np.arange(-_REACH, _REACH + 1))
    return ndimage.correlate1d(image, weights, axis, None, _filter_mode(mode))


def _weights(t: Any, order: int) -> tuple[Any, ...]:
    """Of the nearby coefficients, at an offset of `t` from the knot that starts the piece."""
    if order < 2:
        return (1 - t, t) if order else (1.0,)
    s = 1 - t
    if order == 2:
        return 0.5 * s * s, 0.5 + s * t, 0.5 * t * t
    return s**3 / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t**3 / 6


def _index(k: Any, n: int, mode: str) -> Any:
    """The pixel that a place on the endless line stands for."""
    if mode in ("nearest", "grid-constant"):
        return np.clip(k, 0, n - 1)
    if mode == "grid-wrap":
        return k % n
    if mode in ("reflect", "grid-mirror"):
        return np.minimum(k % (2 * n), (-1 - k) % (2 * n))
    period = max(2 * n - 2, 1)
    return np.minimum(k % period, -k % period)


def _taps(x: Any, n: int, order: int, mode: str) -> list[tuple[Any, Any, Any]]:
    """Along one axis: each pixel that is read, its weight, and whether it lies in the image."""
    if mode == "wrap":
        laps = np.where(x < 0, np.ceil(x / max(n - 1, 1)) - 1, np.floor(x / max(n - 1, 1)))
        x = np.where((x < 0) | (x > n - 1), x - laps * (n - 1), x)
    x = x if order % 2 else x + 0.5
    knot = np.floor(x)
    if order == 1 and mode in ("constant", "nearest", "wrap"):
        knot = np.where(x == n - 1, knot - 1, knot)  # the last pixel has the slope on its left
    first, weights = knot.astype(np.int64) - order // 2, _weights(x - knot, order)
    places = [first + k for k in axes_of(order + 1, None)]
    pairs = zip(places, weights, strict=True)
    return [(_index(k, n, mode), weight, (k >= 0) & (k < n)) for k, weight in pairs]


def _blended(image: Any, corner: Any, is_inside: Any, taps: Any, mode: str, cval: Any) -> Any:
    """Along each axis after those on which the corner is chosen."""
    if len(corner) == image.ndim:
        return (
            np.where(is_inside, image[corner], cval) if mode == "grid-constant" else image[corner]
        )
    return sum(
        [
            weight * _blended(image, (*corner, k), is_inside & holds, taps, mode, cval)
            for k, weight, holds in taps[len(corner)]
        ]
    )


def _sampled(image: Any, points: Any, order: int, mode: str, cval: Any) -> Any:
    """`points` has the coordinates along each axis, in arrays that broadcast together."""
    if order > 3 or (order == 0 and mode in ("mirror", "reflect", "grid-mirror")):
        raise Refusal("cannot differentiate an interpolation of this order", "Use 1, 2 or 3.")
    if not all([np.all(np.abs(x) < 1e9) for x in points]):
        raise Refusal("cannot differentiate an interpolation at coordinates that are not finite")
    lines = list(zip(points, image.shape, strict=True))
    taps = [_taps(x, n, order, mode) for x, n in lines]
    found = _blended(image, (), True, taps, mode, cval)
    for x, n in lines if mode == "constant" else ():
        found = np.where((x < 0) | (x > n - 1), cval, found)
    return found


def _grid(shape: Any) -> list[Any]:
    rank = len(shape)
    return [spread(np.arange(shape[k]) * 1.0, k, rank) for k in axes_of(rank, None)]


def _moved(shape: Any, matrix: Any, offset: Any) -> list[Any]:
    grid = _grid(shape)
    rows = axes_of(len(offset), None)
    return [sum([matrix[i, j] * x for j, x in enumerate(grid)]) + offset[i] for i in rows]


@replaces(_nd_image, "spline_filter1d", writes=(3, "output"))
def spline_filter1d(image: Any, order: int, axis: int, output: Any, mode: int) -> None:
    output[...] = _coefficients(np.asarray(image, float), order, axis, MODES[mode])


@replaces(_nd_image, "geometric_transform", writes=(5, "output"))
def geometric_transform(
    image: Any, mapping: Any, points: Any, matrix: Any, offset: Any, output: Any, *options: Any
) -> None:
    order, mode, cval, margin = options[:4]
    if mapping is not None:
        raise Refusal("cannot differentiate geometric_transform", "Use map_coordinates.")
    points = _moved(output.shape, matrix, offset) if points is None else np.asarray(points, float)
    output[...] = _sampled(image, [x + margin for x in points], order, MODES[mode], cval)


@replaces(_nd_image, "zoom_shift", writes=(3, "output"))
def zoom_shift(image: Any, zoom: Any, shift: Any, output: Any, *options: Any) -> None:
    order, mode, cval, margin, has_cells = options
    half, points = 0.5 * has_cells, _grid(output.shape)
    if shift is not None:
        points = [x + step for x, step in zip(points, shift, strict=True)]
    if zoom is not None:
        points = [(x + half) * scale - half for x, scale in zip(points, zoom, strict=True)]
    output[...] = _sampled(image, [x + margin for x in points], order, MODES[mode], cval)


def _interpolated(
    input: Any,
    points: Any,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Any = 0.0,
    prefilter: bool = True,
) -> Any:
    image, order = np.asarray(input), len(tuple(range(order)))  # which makes it a constant
    if output is not None or image.dtype.kind != "f" or mode not in (*MODES, "grid-mirror"):
        raise NotImplementedError
    spline = np.asarray(image, float)
    if not np.isfinite(np.sum(spline)):
        raise ValueError
    if prefilter and order > 1:
        if mode in ("nearest", "grid-constant"):
            fill = {"mode": "edge"} if mode == "nearest" else {"constant_values": cval}
            spline, points = np.pad(spline, _MARGIN, **fill), [x + _MARGIN for x in points]
        for axis in axes_of(image.ndim, None):
            spline = _coefficients(spline, order, axis, mode)
    return _sampled(spline, points, order, mode, cval).astype(image.dtype)


def _for_each_axis(option: Any, rank: int) -> list[Any]:
    if np.ndim(option) and len(option) != rank:
        raise RuntimeError
    return [option[k] if np.ndim(option) else option for k in axes_of(rank, None)]


@typed(ndimage.map_coordinates)
def _map_coordinates(input: Any, coordinates: Any, *args: Any, **options: Any) -> Any:
    coordinates = np.asarray(coordinates, float)
    if coordinates.ndim < 2:
        raise RuntimeError
    return _interpolated(input, _for_each_axis(coordinates, np.ndim(input)), *args, **options)


@typed(ndimage.shift)
def _shift(input: Any, shift: Any, *args: Any, **options: Any) -> Any:
    pairs = zip(_grid(np.shape(input)), _for_each_axis(shift, np.ndim(input)), strict=True)
    return _interpolated(input, [x - step for x, step in pairs], *args, **options)


@typed(ndimage.zoom)
def _zoom(input: Any, zoom: Any, *args: Any, **options: Any) -> Any:
    old, scales = np.shape(input), _for_each_axis(zoom, np.ndim(input))
    new = [int(round(n * scale)) for n, scale in zip(old, scales, strict=True)]
    if min(new) < 2:
        raise ValueError
    points = [x * ((old[k] - 1) / (new[k] - 1)) for k, x in enumerate(_grid(new))]
    return _interpolated(input, points, *args, **options)


@typed(ndimage.affine_transform)
def _affine_transform(input: Any, matrix: Any, offset: Any = 0.0, **options: Any) -> Any:
    matrix, rank = np.asarray(matrix, float), np.ndim(input)
    if matrix.ndim != 2 or matrix.shape != (rank, rank):
        raise NotImplementedError
    points = _moved(np.shape(input), matrix, _for_each_axis(offset, rank))
    return _interpolated(input, points, **options)


@typed(ndimage.rotate)
def _rotate(input: Any, angle: Any, *, reshape: bool = True, **options: Any) -> Any:
    if np.ndim(input) != 2:
        raise NotImplementedError
    shape, cosine, sine = np.shape(input), special.cosdg(angle), special.sindg(angle)
    height, width = shape
    if reshape:  # to hold all four corners
        reach = abs(cosine) * height + abs(sine) * width, abs(sine) * height + abs(cosine) * width
        shape = int(reach[0] + 0.5), int(reach[1] + 0.5)
    matrix = np.array([[cosine, sine], [-sine, cosine]])
    offset = (np.array([height, width]) - 1) / 2 - matrix @ ((np.array(shape) - 1) / 2)
    return _interpolated(input, _moved(shape, matrix, offset), **options)
