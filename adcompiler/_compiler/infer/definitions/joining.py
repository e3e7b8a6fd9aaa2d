"""Functions that join arrays, or move their axes and elements."""

from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls.table import defines
from adcompiler._library.engine import same_length


def _axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError
    return axis + rank if axis < 0 else axis


@defines(np.moveaxis)
def _moveaxis(a: Any, source: int, destination: int) -> Any:
    order = [k for k in range(a.ndim) if k != _axis(source, a.ndim)]
    order.insert(_axis(destination, a.ndim), _axis(source, a.ndim))
    return np.transpose(a, order)


@defines(np.swapaxes)
def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    order = list(range(np.ndim(a)))
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return np.transpose(a, order)


@defines(np.atleast_1d)
def _atleast_1d(a: Any) -> Any:
    return np.asarray(a) if np.ndim(a) else np.array([a])


@defines(np.atleast_2d)
def _atleast_2d(a: Any) -> Any:
    a = np.atleast_1d(a)
    return a if a.ndim > 1 else a[None]


@defines(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    m = np.asarray(m)
    flipped = [axis is None or k == _axis(axis, m.ndim) for k in range(m.ndim)]
    return m[tuple([slice(None, None, -1 if flips else 1) for flips in flipped])]


@defines(np.concatenate)
def _concatenate(arrays: Any, /, axis: int = 0) -> Any:
    parts = tuple([np.asarray(part) for part in tuple(arrays)])
    axis, shape = _axis(axis, parts[0].ndim), list(parts[0].shape)
    shape[axis] = sum([part.shape[axis] for part in parts])
    out, start = np.empty(shape, np.result_type(*parts)), 0
    for part in parts:
        for k, (length, own) in enumerate(zip(tuple(shape), part.shape, strict=True)):
            if k != axis:
                same_length(length, own)
        stop = start + part.shape[axis]
        out[(slice(None),) * axis + (slice(start, stop),)] = part
        start = stop
    return out


@defines(np.stack)
def _stack(arrays: Any, axis: int = 0) -> Any:
    if len(arrays) == 0:
        raise ValueError
    out = np.array(arrays)
    return out if axis == 0 else np.moveaxis(out, 0, axis).copy()


@defines(np.vstack)
def _vstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_2d(part) for part in tuple(tup)])


@defines(np.hstack)
def _hstack(tup: Any) -> Any:
    parts = [np.atleast_1d(part) for part in tuple(tup)]
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@defines(np.column_stack)
def _column_stack(tup: Any) -> Any:
    parts = [np.atleast_1d(part) for part in tuple(tup)]
    return np.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], 1)


@defines(np.append)
def _append(arr: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return np.concatenate((np.array(arr).flatten(), np.array(values).flatten()))
    return np.concatenate((arr, values), axis)


@defines(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    length, before = ary.shape[axis], (slice(None),) * _axis(axis, ary.ndim)
    if np.ndim(indices_or_sections):
        edges = (0, *indices_or_sections, length)
    else:
        width = length // indices_or_sections
        same_length(width * indices_or_sections, length)
        edges = tuple([k * width for k in tuple(range(indices_or_sections + 1))])
    return [ary[(*before, slice(a, b))] for a, b in zip(edges, edges[1:], strict=False)]


@defines(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return _roll(a.flatten(), shift, 0).reshape(a.shape)
    if np.ndim(axis):
        shifts = tuple(shift) if np.ndim(shift) else (shift,) * len(axis)
        if not shifts or len(shifts) != len(axis):
            raise NotImplementedError
        for each, own in zip(shifts, tuple(axis), strict=True):
            a = _roll(a, each, own)
        return a
    if np.ndim(shift):
        raise NotImplementedError
    length, before = a.shape[axis], (slice(None),) * _axis(axis, a.ndim)
    moved = (
        shift
        if 0 <= shift <= length
        else length + shift
        if -length <= shift < 0
        else shift % length
    )
    out = np.empty_like(a)
    out[(*before, slice(moved, length))] = a[(*before, slice(0, length - moved))]
    out[(*before, slice(0, moved))] = a[(*before, slice(length - moved, length))]
    return out


@defines(np.take)
def _take(a: Any, indices: Any, axis: Any = None) -> Any:
    a, indices = np.asarray(a), np.asarray(indices) if np.ndim(indices) else indices
    if np.asarray(indices).dtype == np.bool_:
        raise NotImplementedError
    if axis is None:
        return a.flatten()[indices]
    return a[(slice(None),) * _axis(axis, a.ndim) + (indices,)].copy()


@defines(np.tile)
def _tile(A: Any, reps: Any) -> Any:
    a, counts = np.array(A), tuple(reps) if np.ndim(reps) else (reps,)
    shape, counts = (1,) * (len(counts) - a.ndim) + a.shape, (1,) * (a.ndim - len(counts)) + counts
    pairs = tuple(zip(counts, shape, strict=True))
    spread = a.reshape([length for _, own in pairs for length in (1, own)])
    tiled = np.full([length for pair in pairs for length in pair], spread)
    return tiled.reshape([count * own for count, own in pairs])


@defines(np.repeat)
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if np.ndim(repeats):
        raise NotImplementedError
    a = np.array(a).flatten() if axis is None else np.asarray(a)
    k = 0 if axis is None else _axis(axis, a.ndim)
    before, after = a.shape[:k], a.shape[k + 1 :]
    spread = np.full((*before, a.shape[k], repeats, *after), np.expand_dims(a, k + 1))
    return spread.reshape((*before, a.shape[k] * repeats, *after))


@defines(np.meshgrid)
def _meshgrid(*xi: Any, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError
    places = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        places[0], places[1] = 1, 0
    lines = [np.array(x).flatten() for x in xi]
    shape = [len(lines[k]) for k in places]
    others = [tuple([k for k in range(len(xi)) if k != own]) for own in places]
    return tuple(
        [np.full(shape, np.expand_dims(x, new)) for x, new in zip(lines, others, strict=True)]
    )


@defines(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Any:
    if axis is None or indices.dtype.kind != "i":
        raise NotImplementedError
    same_length(arr.ndim, indices.ndim)
    index = []
    for k in tuple(range(arr.ndim)):
        others = tuple([j for j in range(arr.ndim) if j != k])
        own = np.expand_dims(np.arange(arr.shape[k]), others)
        index.append(indices if k == _axis(axis, arr.ndim) else own)
    return arr[tuple(index)]


@defines(np.r_)
def _joined_by_index(as_columns: bool, items: Any) -> Any:
    """`np.r_[...]` and `np.c_[...]`, of arrays and NumPy's or Python's floats."""
    parts = items if isinstance(items, tuple) else (items,)
    arrays = [np.asarray(part) for part in parts]
    if np.result_type(*arrays) != np.result_type(
        *[p if np.isscalar(p) else np.asarray(p) for p in parts]
    ):
        raise NotImplementedError
    lines = [np.atleast_1d(a) for a in arrays]
    if as_columns:
        return np.concatenate([a[:, None] if a.ndim == 1 else a for a in lines], -1)
    return np.concatenate(lines)
