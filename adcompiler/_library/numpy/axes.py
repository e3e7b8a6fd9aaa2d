"""What definitions share for working along axes. All of it can be typed."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from adcompiler._library.engine import reshaped
from adcompiler._library.registry import folded, inert

inert(normalize_axis_index, normalize_axis_tuple, folds=True)


def inexact(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind in "fc" else a.astype(float)


def flat(a: Any) -> Any:
    """The elements in a vector that is only read."""
    a = np.asarray(a)
    return reshaped(a, (a.size,))


def along(axis: int, rank: int, index: Any) -> tuple[Any, ...]:
    """An index into one axis."""
    return (*(slice(None),) * normalize_axis_index(axis, rank), index)


@folded
def axes_of(rank: int, axis: Any) -> tuple[int, ...]:
    """Those that a reduction's `axis` names."""
    if type(axis) is int and -rank <= axis < rank:
        return (axis % rank,)
    return tuple(range(rank)) if axis is None or not rank else normalize_axis_tuple(axis, rank)


@folded
def other_axes(rank: int, axis: Any) -> tuple[int, ...]:
    return tuple(k for k in range(rank) if k not in axes_of(rank, axis))


def spread(line: Any, axis: int, rank: int) -> Any:
    """A vector, laid along one axis."""
    return np.expand_dims(line, other_axes(rank, axis))


def with_rank(a: Any, rank: int) -> Any:
    return np.expand_dims(a, axes_of(max(rank - np.ndim(a), 0), None))


def with_length(shape: tuple[int, ...], axis: int, length: int) -> tuple[int, ...]:
    axis = normalize_axis_index(axis, len(shape))
    return (*shape[:axis], length, *shape[axis + 1 :])


def count_along(a: Any, axis: Any) -> int:
    return math.prod([np.shape(a)[k] for k in axes_of(np.ndim(a), axis)])


def reduced_shape(a: Any, axis: Any, keepdims: Any) -> tuple[int, ...]:
    shape, kept = np.shape(a), other_axes(np.ndim(a), axis)
    if keepdims:
        return tuple([shape[k] if k in kept else 1 for k in axes_of(len(shape), None)])
    return tuple([shape[k] for k in kept])


def as_rows(a: Any, axis: Any) -> Any:
    """A matrix that is only read, with a row for each result of a reduction."""
    kept = other_axes(a.ndim, axis)
    moved = np.transpose(a, kept + axes_of(a.ndim, axis))
    return reshaped(moved, (count_along(a, kept), count_along(a, axis)))


def from_rows(results: Any, a: Any, axis: Any, keepdims: Any) -> Any:
    """Gives a reduction's shape to a new array, whose last axis follows the rows of `as_rows`."""
    shape = results.shape[:-1] + reduced_shape(a, axis, keepdims)
    return reshaped(results, shape) if shape else results[0]
