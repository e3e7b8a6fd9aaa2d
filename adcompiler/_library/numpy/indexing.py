"""Scatters, selections and other writes to chosen elements."""

from typing import Any

import numpy as np

from adcompiler._library.registry import composite, mutates, primitive, special_case


def scatter(values: Any, positions: np.ndarray, size: int) -> np.ndarray:
    """A vector of `size` sums, each of the values that have its position."""
    values = np.asarray(values)
    if values.dtype == np.float64:
        return np.bincount(positions.ravel(), values.ravel(), size)
    sums = np.zeros(size, values.dtype)
    np.add.at(sums, positions.ravel(), values.ravel())
    return sums


primitive(scatter, lambda g, y, values, positions, size: g[positions], needs_values=False)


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


@composite(add_at, np.add.at)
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


mutates(add_at, np.add.at)

primitive(
    np.where,
    None,
    lambda g, y, condition, x, other: np.where(condition, g, 0),
    lambda g, y, condition, x, other: np.where(condition, 0, g),
)


@special_case(np.where, when=lambda *args: len(args) == 1)
def _where_nonzero(condition: Any, /) -> tuple[np.ndarray, ...]:
    return np.nonzero(condition)


@composite(np.ndarray.fill)
def fill(a: np.ndarray, value: Any) -> None:
    a[...] = value


@composite(np.copyto)
def copyto(dst: np.ndarray, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    np.copyto(np.empty(0, dst.dtype), np.empty(0, np.result_type(np.asarray(src))), casting)
    if where is True:
        dst[...] = src
    else:
        chosen = np.broadcast_to(where, dst.shape)
        dst[chosen] = np.broadcast_to(src, dst.shape)[chosen]


mutates(np.ndarray.fill)
mutates(np.copyto, argument=(0, "dst"))


@composite(np.sort)
def sort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> np.ndarray:
    if axis is None:
        a, axis = np.ravel(a), 0
    a = np.asarray(a)
    return np.take_along_axis(a, np.argsort(a, axis, "stable"), axis)


@composite(np.ndarray.sort)
def sort_in_place(a: np.ndarray, axis: int = -1, kind: Any = None, *, stable: Any = None) -> None:
    a[...] = np.sort(a, axis)


mutates(np.ndarray.sort)


@composite(np.clip, np.ndarray.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    a = np.positive(a) if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)
