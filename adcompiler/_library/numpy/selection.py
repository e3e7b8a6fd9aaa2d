"""Picking and placing elements by index or by mask."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.axes import along, axes_of, flat, spread
from adcompiler._library.numpy.indexing import within
from adcompiler._library.registry import composite, rearranges, typed

_Array = np.ndarray


@typed(np.take, form=rearranges, also=(_Array.take,))
def _take(a: Any, indices: Any, axis: Any = None, *, mode: str = "raise") -> Any:
    a, axis = flat(a) if axis is None else np.asarray(a), axis or 0
    index = np.asarray(indices)[()]
    if index.dtype == np.bool_:
        raise NotImplementedError
    index = index if mode == "raise" else within(index, a.shape[axis], mode)
    return a[along(axis, a.ndim, index)].copy()


def _index_along(a: Any, indices: Any, axis: int) -> tuple[Any, ...]:
    if indices.dtype.kind != "i":
        raise NotImplementedError
    same_length(a.ndim, indices.ndim)
    own = normalize_axis_index(axis, a.ndim)
    return tuple(
        [
            indices if k == own else spread(np.arange(a.shape[k]), k, a.ndim)
            for k in axes_of(a.ndim, None)
        ]
    )


@typed(np.take_along_axis, form=rearranges, data=("arr",))
def _take_along_axis(arr: Any, indices: Any, axis: Any = -1) -> Any:
    arr = flat(arr) if axis is None else arr
    return arr[_index_along(arr, indices, axis or 0)]


@typed(np.put_along_axis)
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    arr[_index_along(arr, indices, axis)] = values


def _common_type(operands: Any) -> np.dtype:
    return np.result_type(*[x if np.isscalar(x) else np.asarray(x) for x in operands])


@composite(np.choose)
def choose(a: Any, choices: Any, *, mode: Any = "raise") -> Any:
    choices = tuple(choices)
    shape = np.broadcast_shapes(np.shape(a), *[np.shape(x) for x in choices])
    index = within(np.full(shape, a).astype(np.intp), len(choices), mode)
    options = np.stack([np.full(shape, x, _common_type(choices)) for x in choices])
    return np.take_along_axis(options, np.expand_dims(index, 0), 0)[0]


@composite(_Array.choose)
def choose_method(a: Any, *choices: Any, mode: Any = "raise") -> Any:
    return np.choose(a, choices[0] if len(choices) == 1 else choices, mode=mode)


@typed(np.select)
def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    result = np.asarray(default, _common_type((*choicelist, default)))
    for condition, choice in tuple(zip(tuple(condlist), tuple(choicelist), strict=True))[::-1]:
        if np.asarray(condition).dtype != np.bool_:
            raise TypeError
        result = np.where(condition, np.asarray(choice, result.dtype), result)
    return result


@typed(np.piecewise)
def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = np.asarray(x)
    if x.ndim == 0 or not isinstance(condlist, list):
        raise NotImplementedError
    masks, out = [np.asarray(condition, bool) for condition in condlist], np.zeros_like(x)
    if len(funclist) == len(masks) + 1:
        masks.append(~np.any(masks, 0))
    for mask, piece in zip(masks, funclist, strict=True):
        out[mask] = piece(x[mask], *args, **kw) if callable(piece) else piece
    return out


@composite(_Array.compress)
def compress(a: Any, condition: Any, axis: Any = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("the condition must be a vector")
    return np.take(a, np.flatnonzero(condition), axis)


typed(np.compress)(lambda condition, a, axis=None: compress(a, condition, axis))
typed(np.extract)(lambda condition, arr: np.take(arr, np.flatnonzero(condition)))


def _store_flat(a: Any, positions: Any, values: Any, picks: Any) -> None:
    """The values go round as often as they are needed."""
    a = np.atleast_1d(a)
    a[np.unravel_index(positions, a.shape)] = np.take(values, picks, mode="wrap")


@composite(_Array.put, writes=(0, "a"))
def put(a: Any, indices: Any, values: Any, mode: Any = "raise") -> None:
    if np.size(values) and np.size(indices):
        positions = np.take(np.arange(a.size), flat(indices), mode=mode)
        _store_flat(a, positions, values, np.arange(len(positions)))


typed(np.put)(lambda a, ind, v, mode="raise": put(a, ind, v, mode))


@composite(np.putmask, writes=(0, "a"))
def putmask(a: Any, /, mask: Any, values: Any) -> None:
    same_length(np.size(mask), a.size)
    if np.size(values):
        _store_flat(a, positions := np.flatnonzero(mask), values, positions)


@composite(np.place, writes=(0, "arr"))
def place(arr: Any, mask: Any, vals: Any) -> None:
    same_length(np.size(mask), arr.size)
    positions = np.flatnonzero(mask)
    if len(positions) and not np.size(vals):
        raise ValueError("there are no values to place")
    _store_flat(arr, positions, vals, np.arange(len(positions)))
