"""Picking, placing and partly ordering elements, where NumPy does it in compiled code."""

from typing import Any

import numpy as np

from adcompiler._library.engine import constant
from adcompiler._library.registry import composite, mutates

_Array = np.ndarray


@composite(np.choose)
def choose(a: Any, choices: Any, *, mode: Any = "raise") -> Any:
    index, *options = np.broadcast_arrays(a, *choices)
    index = np.choose(constant(index), np.arange(len(options)), mode=mode)
    dtype = np.result_type(*[np.asarray(x) if isinstance(x, list | tuple) else x for x in choices])
    return np.take_along_axis(np.stack(options).astype(dtype), np.asarray(index)[None], 0)[0]


@composite(_Array.choose)
def choose_method(a: Any, *choices: Any, mode: Any = "raise") -> Any:
    return np.choose(a, choices[0] if len(choices) == 1 else choices, mode=mode)


@composite(_Array.compress)
def compress(a: Any, condition: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("the condition must be a vector")
    return np.take(a, np.flatnonzero(condition), axis)


def _store_flat(a: Any, positions: Any, values: Any) -> None:
    a = np.atleast_1d(a)
    a[np.unravel_index(positions, a.shape)] = values


@composite(_Array.put)
def put(a: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
    if np.size(values) and np.size(indices):
        positions = np.take(np.arange(a.size), np.ravel(indices), mode=mode)
        _store_flat(a, positions, np.resize(values, len(positions)))


def _marked(a: Any, mask: Any) -> np.ndarray:
    if np.size(mask) != a.size:
        raise ValueError("the mask and the array must have the same size")
    return np.flatnonzero(mask)


@composite(np.putmask)
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    positions = _marked(a, mask)
    if np.size(values):
        _store_flat(a, positions, np.ravel(values)[positions % np.size(values)])


@composite(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    positions = _marked(arr, mask)
    if len(positions) and not np.size(vals):
        raise ValueError("there are no values to place")
    _store_flat(arr, positions, np.resize(vals, len(positions)))


@composite(_Array.partition)
def partition(
    a: Any, kth: Any, axis: int = -1, kind: Any = "introselect", order: Any = None
) -> None:
    # `argpartition` may order each side differently, so match the real outcome by rank.
    outcome = np.partition(constant(a), kth, axis, kind, order)
    ranks = np.argsort(np.argsort(outcome, axis, "stable"), axis)
    a[...] = np.take_along_axis(np.sort(a, axis), ranks, axis)


mutates(_Array.put, np.putmask, _Array.partition)
mutates(np.place, argument=(0, "arr"))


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
    _, first, *others = np.unique(
        constant(ar), True, return_inverse, return_counts, axis, **options
    )
    if axis is None:
        values = np.take(ar, first)
    else:  # NumPy's result has this axis first in memory
        values = np.moveaxis(np.take(np.moveaxis(ar, axis, 0), first, 0), 0, axis)
    found = (values, *[first] * bool(return_index), *others)
    return found if len(found) > 1 else found[0]


@composite(_Array.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)
