"""Scatters, selections and other writes to chosen elements."""

import math
from typing import Any

import numpy as np

from adcompiler._library.engine import same_length
from adcompiler._library.registry import composite, inert, primitive, special_case, typed


def scatter(values: Any, positions: np.ndarray, size: int) -> np.ndarray:
    """A vector of `size` sums, each of the values that have its position."""
    values = np.asarray(values)
    if values.dtype == np.float64:
        return np.bincount(positions.ravel(), values.ravel(), size)
    return _added_up(values.ravel(), positions.ravel(), size)


def _added_up(values: Any, positions: np.ndarray, size: int) -> np.ndarray:
    sums = np.zeros(size, np.asarray(values).dtype)
    np.add.at(sums, positions, values)
    return sums


primitive(
    scatter, lambda g, y, values, positions, size: g[positions], needs_values=False, typed=_added_up
)


def add_at(a: np.ndarray, indices: Any, b: Any) -> None:
    """`np.add.at`, which is slow where nothing can repeat."""
    if type(indices) is tuple and len(indices) == 1 and type(indices[0]) is np.ndarray:
        if indices[0].dtype.kind == "i":
            return np.add.at(a, indices[0], b)
    parts = indices if isinstance(indices, tuple) else (indices,)
    if any(np.ndim(part) and np.asarray(part).dtype != bool for part in parts):
        np.add.at(a, indices, b)
    else:
        a[indices] += b


@composite(add_at, also=(np.add.at,), writes=(0, "a"))
def _add_at(a: np.ndarray, indices: Any, b: Any, /) -> None:
    # Summing the repeats first keeps the work in proportion to the elements that are touched.
    grids: Any = np.indices(a.shape, sparse=True)
    coordinates = [np.broadcast_to(grid, a.shape)[indices] for grid in grids]
    if np.ndim(coordinates[0] if coordinates else 0) == 0:
        a[indices] += b
        return
    positions = np.ravel_multi_index(coordinates, a.shape)
    touched, slots = np.unique(positions.ravel(), return_inverse=True)
    sums = scatter(
        np.broadcast_to(b, positions.shape), slots.reshape(positions.shape), len(touched)
    )
    a[np.unravel_index(touched, a.shape)] += sums


primitive(
    np.where,
    None,
    lambda g, y, condition, x, other: np.where(condition, g, 0),
    lambda g, y, condition, x, other: np.where(condition, 0, g),
)


@special_case(np.where, when=lambda *args: len(args) == 1)
def _where_nonzero(condition: Any, /) -> tuple[np.ndarray, ...]:
    return np.nonzero(condition)


@composite(np.ndarray.fill, writes=(0, "a"))
def fill(a: np.ndarray, value: Any) -> None:
    if np.ndim(value):
        raise ValueError("an array is filled with a single value")
    a[...] = value


@composite(np.copyto, writes=(0, "dst"))
def copyto(dst: np.ndarray, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    own = np.result_type(src, dst) if np.isscalar(src) else np.asarray(src).dtype
    if not np.can_cast(own, dst.dtype, casting):
        raise TypeError(f"{own} cannot be cast to {dst.dtype} by the rule {casting!r}")
    dst[...] = src if where is True else np.where(where, np.asarray(src, dst.dtype), dst)


@composite(np.clip, also=(np.ndarray.clip,))
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.positive(a) if low is None else np.maximum(np.asarray(a), low)
    return a if high is None else np.minimum(a, high)


def within(index: Any, length: int, mode: str) -> Any:
    """An index, as `mode` takes one that is out of range. A negative one is out of range."""
    if mode == "wrap":
        return index % length
    if mode == "clip":
        return np.clip(index, 0, length - 1)
    if mode != "raise" or np.any((index < 0) | (index >= length)):
        raise ValueError("an index is out of range")
    return index


@typed(np.unravel_index, form=inert)
def _unravel_index(indices: Any, shape: Any, order: str = "C") -> Any:
    lengths = tuple(shape) if np.ndim(shape) else (shape,)
    rest, found = within(np.asarray(indices), math.prod(lengths), "raise"), []
    for length in {"C": lengths[::-1], "F": lengths}[order]:
        found.append(np.int64(rest % length))
        rest = rest // length
    return tuple(found[::-1] if order == "C" else found)


@typed(np.ravel_multi_index, form=inert)
def _ravel_multi_index(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Any:
    same_length(len(multi_index), len(dims))
    position, pairs = np.int64(0), tuple(zip(tuple(multi_index), tuple(dims), strict=True))
    for index, length in {"C": pairs, "F": pairs[::-1]}[order]:
        position = position * length + within(np.asarray(index), length, mode)
    return position
