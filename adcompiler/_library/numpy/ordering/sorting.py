"""Sorting, and the functions of sets that rest on it. Equal elements keep their order."""

from typing import Any

import numpy as np

from adcompiler._library import results
from adcompiler._library.engine import constant, reshaped, run_argsort
from adcompiler._library.numpy.axes import as_rows, flat, other_axes
from adcompiler._library.registry import composite, inert, typed

_Array = np.ndarray


def _positions_type(a: Any, axis: Any = -1, *args: Any, **options: Any) -> Any:
    return np.empty(np.size(a) if axis is None else np.shape(a), np.int64)


def row_orders(rows: Any, is_stable: bool) -> Any:
    return np.argsort(rows, kind="stable" if is_stable else None)


def _by_routine(y: Any, rows: Any, is_stable: bool) -> Any:
    """The quick sort comes first, and without ties its order is the stable one."""
    orders = run_argsort(rows, False)
    if not is_stable:
        return orders
    has_ties = False
    for i, j in np.ndindex(len(rows), max(rows.shape[1] - 1, 0)):
        has_ties |= not rows[i, orders[i, j]] < rows[i, orders[i, j + 1]]
    return run_argsort(rows, True) if has_ties else orders


inert(row_orders, result=lambda rows, is_stable: _positions_type(rows), machine=_by_routine)


def _by_parts(rows: Any, is_stable: bool) -> Any:
    """Complex numbers go by their real parts, and then by their imaginary ones."""
    if not is_stable:
        raise NotImplementedError
    if np.any(np.isnan(rows)):
        raise ValueError
    minor = row_orders(rows.imag.copy(), True)
    return np.take_along_axis(minor, row_orders(np.take_along_axis(rows.real, minor, 1), True), 1)


@typed(np.argsort, form=inert, also=(_Array.argsort,), result=_positions_type)
def _argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    lines = np.moveaxis(flat(a) if axis is None else np.asarray(a), axis or 0, -1)
    if kind not in (None, "quicksort", "stable", "mergesort"):
        raise NotImplementedError
    rows, is_stable = as_rows(lines, -1), bool(stable) or kind in ("stable", "mergesort")
    orders = _by_parts(rows, is_stable) if rows.dtype.kind == "c" else row_orders(rows, is_stable)
    return np.moveaxis(reshaped(orders, lines.shape), -1, axis or 0)


inert(
    np.argpartition,
    also=(_Array.argpartition,),
    result=lambda a, kth, *args, **options: _positions_type(a, *args, **options),
)


@typed(np.lexsort, form=inert)
def _lexsort(keys: Any) -> Any:
    (count,) = np.shape(keys[0])
    order = np.arange(count)
    for key in keys:
        order = order[np.argsort(np.asarray(key)[order], kind="stable")]
    return order


@composite(np.sort)
def sort(
    a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None, descending: Any = False
) -> np.ndarray:
    a, axis = flat(a) if axis is None else np.asarray(a), axis or 0
    if descending:  # since NumPy 2.5
        order = np.argsort(a, axis, stable=True, descending=True)  # type: ignore[call-arg]
        return np.take_along_axis(a, order, axis)
    return np.take_along_axis(a, np.argsort(a, axis, "stable"), axis)


@composite(_Array.sort, writes=(0, "a"))
def sort_in_place(
    a: np.ndarray, axis: int = -1, kind: Any = None, *, stable: Any = None, descending: Any = False
) -> None:
    a[...] = np.sort(a, axis, descending=True) if descending else np.sort(a, axis)  # type: ignore[call-overload]


def partitioned(a: Any, kth: Any, axis: int, kind: Any, order: Any, descending: Any) -> Any:
    newer: Any = {"descending": True} if descending else {}  # since NumPy 2.6
    return np.partition(a, kth, axis, order=order, **({"kind": kind} if kind else newer))


inert(partitioned, result=results.like_first)


@composite(_Array.partition, writes=(0, "a"))
def partition(
    a: Any, kth: Any, axis: int = -1, kind: Any = None, order: Any = None, descending: Any = False
) -> None:
    # `argpartition` may order each side differently, so match the real outcome by rank.
    outcome = partitioned(constant(a), kth, axis, kind, order, descending)
    ranks = np.argsort(np.argsort(outcome, axis, "stable"), axis, "stable")
    a[...] = np.take_along_axis(np.sort(a, axis), ranks, axis)


def _distinct(a: Any, axis: Any, **options: Any) -> Any:
    """Where each distinct element first is, which of them each element is, and their counts."""
    return np.unique(a, True, True, True, axis, **options)[1:]


@typed(_distinct, form=inert)
def _distinct_by_sorting(a: Any, axis: Any, equal_nan: bool = True, sorted: bool = True) -> Any:
    if axis is None:
        order = np.argsort(flat(a), kind="stable")
        line = flat(a)[order]
        differs = (line[1:] != line[:-1]) & ~(np.isnan(line[:-1]) & bool(equal_nan))
    else:
        rows = as_rows(a, other_axes(a.ndim, axis))
        order = np.lexsort(rows.T[::-1])
        differs = np.any(rows[order[1:]] != rows[order[:-1]], 1)
    is_first, inverse = np.append(True, differs), np.empty_like(order)
    inverse[order], starts = np.cumsum(is_first) - 1, np.flatnonzero(is_first)
    inverse = reshaped(inverse, a.shape) if axis is None else inverse
    return order[starts], inverse, np.diff(starts, append=len(order))


@composite(np.unique)
def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    axis: Any = None,
    **options: Any,
) -> Any:
    """Of equal elements, the first gets the gradient."""
    if not options.get("sorted", True) and np.asarray(ar).dtype.kind in "iub":
        raise NotImplementedError  # they come in the order of NumPy's hash table
    extras = _distinct(constant(ar), axis, **options)
    if axis is None:
        found = [np.take(ar, extras[0])]
    else:  # NumPy's result has this axis first in memory
        found = [np.moveaxis(np.moveaxis(np.asarray(ar), axis, 0)[extras[0]], 0, axis)]
    for extra, is_wanted in zip(extras, (return_index, return_inverse, return_counts), strict=True):
        if is_wanted:
            found.append(extra)
    return tuple(found) if len(found) > 1 else found[0]


@typed(np.setdiff1d)
def _setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    members = flat(ar1) if assume_unique else np.unique(ar1)
    return members[np.isin(members, ar2, invert=True)]


@typed(np.intersect1d)
def _intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    if assume_unique:  # repeats then show in the result
        raise NotImplementedError
    members = np.unique(ar1)
    return members[np.isin(members, ar2)].astype(np.result_type(members, np.asarray(ar2)))


@typed(np.setxor1d)
def _setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    if assume_unique:  # repeats then show in the result
        raise NotImplementedError
    members = np.unique(np.concatenate([ar1, ar2], None))
    return members[~(np.isin(members, ar1) & np.isin(members, ar2))]


@typed(np.partition)
def _partition(a: Any, kth: Any, axis: Any = -1, *, descending: Any = False) -> Any:
    found = np.array(flat(a) if axis is None else a)
    partition(found, kth, axis or 0, descending=descending)
    return found
