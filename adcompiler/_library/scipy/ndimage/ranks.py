"""The filters that pick one element of each window, and the grey morphology that rests on them."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from adcompiler._errors import Refusal
from adcompiler._library.engine import reshaped
from adcompiler._library.numpy.axes import flat, with_length
from adcompiler._library.registry import Function, composite, folded
from adcompiler._library.scipy.ndimage.filters import extended, for_each, mirrored


@folded
def _origins(origin: Any, rank: int) -> tuple[int, ...]:
    return for_each(origin, rank)


def _sizes(image: Any, size: Any, footprint: Any, structure: Any = None) -> tuple[int, ...]:
    if (size is None) == (footprint is None and structure is None):
        raise Refusal("cannot differentiate this filter", "Give either a size or a footprint.")
    if size is None:
        return np.shape(structure if footprint is None else footprint)
    return for_each(tuple(size) if np.ndim(size) else size, np.ndim(image))


def _windows(
    input: Any,
    size: Any = None,
    footprint: Any = None,
    structure: Any = None,
    *,
    mode: str = "reflect",
    cval: Any = 0.0,
    origin: Any = 0,
) -> Any:
    """A further axis has the neighbours of each pixel, plus the structure."""
    image, sizes = np.asarray(input), _sizes(input, size, footprint, structure)
    if np.any(np.isnan(image)):
        raise Refusal("cannot differentiate a rank filter at NaN, where its value is not defined")
    if structure is not None and image.dtype.kind != "f":
        raise Refusal("cannot differentiate the morphology of integers", "Convert them to floats.")
    padded = extended(image, sizes, mode, cval, _origins(origin, image.ndim))
    found = reshaped(sliding_window_view(padded, sizes), (*image.shape, math.prod(sizes)))
    if structure is not None:
        found = (found + flat(structure)).astype(image.dtype)
    return found if footprint is None else np.take(found, np.flatnonzero(footprint), -1)


def _at_rank(windows: Any, rank: int) -> Any:
    return np.sort(windows)[..., rank].copy()


def _extreme(pick: Function) -> tuple[Function, Function]:
    """The filter, and its form for one axis."""

    def whole(input: Any, size: Any = None, footprint: Any = None, **options: Any) -> Any:
        return pick(_windows(input, size, footprint, **options), -1)

    def line(input: Any, size: int, axis: int = -1, *, origin: int = 0, **options: Any) -> Any:
        sizes = with_length((1,) * np.ndim(input), axis, size)
        return whole(input, sizes, origin=with_length((0,) * len(sizes), axis, origin), **options)

    return whole, line


for _name, _pick in (("maximum", np.max), ("minimum", np.min)):
    for _ending, _definition in zip(("", "1d"), _extreme(_pick), strict=True):
        composite(getattr(ndimage, f"{_name}_filter{_ending}"))(_definition)


@composite(ndimage.median_filter)
def median_filter(input: Any, size: Any = None, footprint: Any = None, **options: Any) -> Any:
    windows = _windows(input, size, footprint, **options)
    return _at_rank(windows, windows.shape[-1] // 2)


@composite(ndimage.rank_filter)
def rank_filter(
    input: Any, rank: int, size: Any = None, footprint: Any = None, **options: Any
) -> Any:
    return _at_rank(_windows(input, size, footprint, **options), rank)


@composite(ndimage.percentile_filter)
def percentile_filter(
    input: Any, percentile: Any, size: Any = None, footprint: Any = None, **options: Any
) -> Any:
    if not -100 <= percentile <= 100:
        raise RuntimeError("invalid percentile")
    windows = _windows(input, size, footprint, **options)
    count, share = windows.shape[-1], percentile + 100.0 if percentile < 0 else percentile
    return _at_rank(windows, min(int(count * share / 100.0), count - 1))


def _morphology(is_dilation: bool) -> Function:
    def definition(
        input: Any,
        size: Any = None,
        footprint: Any = None,
        structure: Any = None,
        output: Any = None,
        mode: str = "reflect",
        cval: Any = 0.0,
        origin: Any = 0,
        *,
        axes: Any = None,
    ) -> Any:
        if axes is not None:
            raise Refusal("cannot differentiate grey morphology with the keyword 'axes'")
        if is_dilation:
            sizes = _sizes(input, size, footprint, structure)
            origin = tuple(map(mirrored, _origins(origin, len(sizes)), sizes))
            footprint, structure = [x if x is None else np.flip(x) for x in (footprint, structure)]
        elif structure is not None:
            structure = -np.asarray(structure, float)
        windows = _windows(input, size, footprint, structure, mode=mode, cval=cval, origin=origin)
        found = np.max(windows, -1) if is_dilation else np.min(windows, -1)
        if output is None:
            return found
        if not isinstance(output, np.ndarray):
            return found.astype(output)
        output[...] = found
        return output

    return definition


composite(ndimage.grey_dilation, writes=(4, "output"))(_morphology(True))
composite(ndimage.grey_erosion, writes=(4, "output"))(_morphology(False))
