"""Finding elements. No result here carries a gradient."""

from typing import Any

import numpy as np

from adcompiler._library.engine import constant, reshaped
from adcompiler._library.numpy.axes import flat, from_rows
from adcompiler._library.registry import inert, typed

_Array = np.ndarray


def _position_of(extreme: Any) -> Any:
    """Of the first element that is the extreme, or NaN."""

    def position(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
        a = np.asarray(a)
        rows = flat(a) if axis is None else np.moveaxis(a, axis, -1)
        is_best, count = (rows == extreme(rows, -1, keepdims=True)) | (rows != rows), rows.shape[-1]
        found = np.min(np.where(is_best, np.arange(count), count), -1)
        return from_rows(flat(found), a, axis, True) if keepdims else found

    return position


inert(np.argmax, also=(_Array.argmax,), typed=_position_of(np.max))
inert(np.argmin, also=(_Array.argmin,), typed=_position_of(np.min))


def precedes(a: Any, b: Any) -> Any:
    """The order of a sort, in which NaN comes last."""
    return (a < b) | ((b != b) & (a == a))


@typed(np.searchsorted, form=inert, also=(_Array.searchsorted,))
def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = np.asarray(a) if sorter is None else np.take(a, sorter), np.asarray(v)
    if a.ndim != 1 or side not in ("left", "right") or len(a) == 0:
        raise ValueError
    if v.ndim == 0:
        return _place_of(a, v, side)
    out, values = np.empty(v.size, np.int64), flat(v)
    for k in range(len(out)):
        out[k] = _place_of(a, values[k], side)
    return reshaped(out, v.shape)


def _place_of(a: Any, v: Any, side: str) -> Any:
    """By halving, with no branch on the values."""

    def is_passed(x: Any) -> Any:
        return precedes(x, v) if side == "left" else ~precedes(v, x)

    low, count = np.int64(0), len(a)
    while count > 1:
        half = count // 2
        low += half * is_passed(a[low + half])
        count -= half
    return low + is_passed(a[low])


@typed(np.digitize, form=inert)
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins = np.asarray(bins)
    is_falling = bins[-1] < bins[0]
    rising = np.where(is_falling, bins[::-1], bins)
    if not np.all(rising[1:] >= rising[:-1]):
        raise ValueError
    found = np.searchsorted(rising, x, "left" if right else "right")
    return np.where(is_falling, len(bins) - found, found)[()]


@typed(np.isin, form=inert)
def _isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    table = np.sort(constant(test_elements), None)
    nearest = table[np.minimum(np.searchsorted(table, element), len(table) - 1)]
    return np.asarray(np.equal(nearest, element) != bool(invert))


@typed(np.nonzero, form=inert, also=(_Array.nonzero,))
def _nonzero(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError
    count = int(np.sum(a != 0))
    found, k = tuple([np.empty(count, np.int64) for _ in a.shape]), 0
    for index in np.ndindex(a.shape):
        if a[index]:
            for column, position in zip(found, index, strict=True):
                column[k] = position
            k += 1
    return found


inert(np.flatnonzero, typed=lambda a: np.nonzero(flat(a))[0])
inert(np.argwhere, typed=lambda a: np.array(np.nonzero(a)).T)
