"""Joining arrays, and repeating, inserting and deleting elements."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from adcompiler._library.engine import is_ragged, is_uniform, reshaped, same_length
from adcompiler._library.numpy.axes import along, axes_of, flat, with_length, with_rank
from adcompiler._library.numpy.creation import from_slice
from adcompiler._library.registry import composite, rearranges, typed


@typed(np.concatenate, form=rearranges, data=("arrays",))
def _concatenate(
    arrays: Any, /, axis: Any = 0, *, dtype: Any = None, casting: Any = "same_kind"
) -> Any:
    if is_uniform(arrays):
        arrays = (_end_to_end(np.asarray(arrays), axis),)
    if is_ragged(arrays):
        parts: Any = [flat(part) for part in arrays] if axis is None else arrays
        dtype = parts[0].dtype if dtype is None else dtype
    else:
        parts = tuple([flat(part) if axis is None else np.asarray(part) for part in tuple(arrays)])
        dtype = np.result_type(*parts) if dtype is None else dtype
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    shape = with_length(parts[0].shape, axis, sum([part.shape[axis] for part in parts]))
    out, start = np.empty(shape, dtype), 0
    for part in parts:
        if not np.can_cast(part.dtype, dtype, casting):
            raise TypeError
        for k, (length, own) in enumerate(zip(shape, part.shape, strict=True)):
            if k != axis:
                same_length(length, own)
        stop = start + part.shape[axis]
        out[along(axis, out.ndim, slice(start, stop))] = part
        start = stop
    return out


def _listed(arrays: Any) -> Any:
    return arrays if is_ragged(arrays) else tuple(arrays)


def _end_to_end(stack: Any, axis: Any) -> Any:
    """The concatenation of the items of an array."""
    if axis is None:
        return flat(stack)
    axis = normalize_axis_index(axis, stack.ndim - 1)
    shape = with_length(stack.shape[1:], axis, len(stack) * stack.shape[axis + 1])
    return reshaped(np.moveaxis(stack, 0, axis), shape)


@typed(np.stack, form=rearranges, data=("arrays",))
def _stack(arrays: Any, axis: int = 0, *, dtype: Any = None, casting: Any = "same_kind") -> Any:
    if len(arrays) == 0:
        raise ValueError
    out = np.array(arrays)
    if dtype is not None and not np.can_cast(out.dtype, dtype, casting):
        raise TypeError
    return np.asarray(out if axis == 0 else np.moveaxis(out, 0, axis).copy(), dtype)


@typed(np.vstack, form=rearranges, data=("tup",))
def _vstack(tup: Any, **options: Any) -> Any:
    if is_uniform(tup):
        stack = np.asarray(tup)
        return np.concatenate(
            reshaped(stack, (len(stack), *np.atleast_2d(stack[0]).shape)), **options
        )
    return np.concatenate([np.atleast_2d(part) for part in _listed(tup)], **options)


@typed(np.hstack, form=rearranges, data=("tup",))
def _hstack(tup: Any, **options: Any) -> Any:
    if is_uniform(tup):
        stack = np.asarray(tup)
        return np.concatenate(stack, 1 if stack.ndim > 2 else None, **options)
    parts = [np.atleast_1d(part) for part in _listed(tup)]
    return np.concatenate(parts, 0 if parts[0].ndim == 1 else 1, **options)


@typed(np.column_stack, form=rearranges, data=("tup",))
def _column_stack(tup: Any, axis: int = 1) -> Any:
    if is_uniform(tup):
        stack = np.asarray(tup)
        return np.concatenate(
            stack if stack.ndim > 2 else reshaped(stack, (len(stack), stack[0].size, 1)), axis
        )
    parts = [np.atleast_1d(part) for part in _listed(tup)]
    return np.concatenate([part[:, None] if part.ndim == 1 else part for part in parts], axis)


typed(np.dstack)(lambda tup: np.concatenate([np.atleast_3d(part) for part in tuple(tup)], 2))
typed(np.append)(lambda arr, values, axis=None: np.concatenate((arr, values), axis))


def _depths(blocks: Any) -> tuple[int, int]:
    """Of the lists, and the greatest rank among them and their arrays."""
    if not isinstance(blocks, list):
        return 0, np.ndim(blocks)
    found = [_depths(block) for block in blocks]
    if any([depth != found[0][0] for depth, _ in found]):
        raise ValueError
    return found[0][0] + 1, max([found[0][0] + 1] + [rank for _, rank in found])


def _assembled(blocks: Any, depth: int, rank: int) -> Any:
    if depth == 0:
        return np.array(with_rank(blocks, rank))
    return np.concatenate([_assembled(block, depth - 1, rank) for block in blocks], -depth)


rearranges(np.block, data=("arrays",), typed=lambda arrays: _assembled(arrays, *_depths(arrays)))


@typed(type(np.r_).__getitem__)
def _joined_by_index(self: Any, key: Any) -> Any:
    """`np.r_[...]` and `np.c_[...]`"""
    items = key if isinstance(key, tuple) else (key,)
    parts = [from_slice(x) if isinstance(x, slice) else x for x in items]
    dtype = np.result_type(*[x if np.isscalar(x) else np.asarray(x) for x in parts])
    lines = [np.atleast_1d(np.asarray(part, dtype)) for part in parts]
    return _column_stack(lines, -1) if self is np.c_ else np.concatenate(lines)


@typed(np.roll, form=rearranges)
def _roll(a: Any, shift: Any, axis: Any = None) -> Any:
    a = np.asarray(a)
    if axis is None:
        return reshaped(_roll(flat(a), shift, 0), a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, None, True)
    shifts = tuple(shift) if np.ndim(shift) else (shift,) * len(axes)
    if not shifts or len(shifts) != len(axes):
        raise NotImplementedError
    for each, own in zip(shifts, axes, strict=True):
        a = _rolled(a, each, own)
    return a


def _rolled(a: Any, shift: int, axis: int) -> Any:
    n, out = a.shape[axis], np.empty_like(a)
    moved = shift if 0 <= shift <= n else n + shift if -n <= shift < 0 else shift % n
    out[along(axis, a.ndim, slice(moved, n))] = a[along(axis, a.ndim, slice(0, n - moved))]
    out[along(axis, a.ndim, slice(0, moved))] = a[along(axis, a.ndim, slice(n - moved, n))]
    return out


def _shifting(sign: int) -> Any:
    def shifted(x: Any, axes: Any = None) -> Any:
        axes = axes_of(np.ndim(x), axes)
        return np.roll(x, [sign * (np.shape(x)[k] // 2) for k in axes], axes)

    return shifted


typed(np.fft.fftshift)(_shifting(1))
typed(np.fft.ifftshift)(_shifting(-1))


@composite(np.tile)
def tile(A: Any, reps: Any) -> Any:
    counts = tuple(reps) if np.ndim(reps) else (reps,)
    a = with_rank(A, len(counts))
    pairs = tuple(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    between = np.expand_dims(a, tuple(range(0, 2 * a.ndim, 2)))
    copies = np.full([length for pair in pairs for length in pair], between)
    return reshaped(copies, tuple([count * own for count, own in pairs]))


@typed(np.repeat, form=rearranges, also=(np.ndarray.repeat,))
def _repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    a = flat(a) if axis is None else np.asarray(a)
    k = normalize_axis_index(axis or 0, a.ndim)
    if np.ndim(repeats):
        return np.take(a, _sources(np.full(a.shape[k], repeats)), k)
    copies = np.full((*a.shape[: k + 1], repeats, *a.shape[k + 1 :]), np.expand_dims(a, k + 1))
    return reshaped(copies, with_length(a.shape, k, a.shape[k] * repeats))


def _sources(counts: Any) -> Any:
    if np.any(counts < 0):
        raise ValueError
    sources, end = np.empty(int(np.sum(counts)), np.int64), 0
    for k in range(len(counts)):
        for _ in range(counts[k]):
            sources[end] = k
            end += 1
    return sources


@typed(np.resize, form=rearranges)
def _resize(a: Any, new_shape: Any) -> Any:
    like, values = np.empty(new_shape, bool), flat(a)
    if len(values) == 0:
        raise ValueError
    return reshaped(values[np.arange(like.size) % len(values)], like.shape)


def _from_start(index: Any, length: int, slack: int = 0) -> Any:
    if np.asarray(index).dtype.kind != "i":
        raise NotImplementedError
    if np.any((index < -length) | (index >= length + slack)):
        raise IndexError
    return index + length * (index < 0)


@typed(np.delete)
def _delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    a, axis = flat(arr) if axis is None else np.asarray(arr), axis or 0
    length = a.shape[axis]
    if isinstance(obj, (int, np.integer)):
        kept = np.arange(length - 1)
        return np.take(a, kept + (kept >= _from_start(obj, length)), axis)
    is_kept = np.ones(length, bool)
    is_kept[obj if isinstance(obj, slice) else np.asarray(obj)] = False
    return np.take(a, np.flatnonzero(is_kept), axis)


@typed(np.insert)
def _insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    a, axis = flat(arr) if axis is None else np.asarray(arr), axis or 0
    length, new = a.shape[axis], np.asarray(values, a.dtype)
    if np.ndim(obj) == 0:
        new = np.moveaxis(with_rank(new, a.ndim), 0, axis)
        places = _from_start(obj, length, 1) + np.arange(new.shape[axis])
    else:
        places = _from_start(np.array(obj), length, 1)
        if len(places) == 1:
            raise ValueError  # the values then decide how many are inserted
        places[np.argsort(places, kind="stable")] += np.arange(len(places))
    out = np.empty(with_length(a.shape, axis, length + len(places)), a.dtype)
    is_old = np.ones(length + len(places), bool)
    is_old[places] = False
    out[along(axis, a.ndim, places)] = new
    out[along(axis, a.ndim, is_old)] = a
    return out
