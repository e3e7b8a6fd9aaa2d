"""Sums, products and extremes along axes, and their running forms."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.registry import composite, primitive


def reduced_axes(a: Any, axis: Any) -> tuple[int, ...]:
    rank = np.ndim(a)
    if type(axis) is int and -rank <= axis < rank:
        return (axis % rank,)
    return tuple(range(rank)) if axis is None or not rank else normalize_axis_tuple(axis, rank)


def with_kept_axes(reduced: Any, a: Any, axis: Any) -> np.ndarray:
    """The result of a reduction, in the shape that `keepdims=True` gives."""
    axes = reduced_axes(a, axis)
    return np.asarray(reduced).reshape([1 if i in axes else n for i, n in enumerate(np.shape(a))])


def _masked(g: Any, where: Any) -> Any:
    return g if where is True else np.where(where, g, 0)


def _sum_vjp(
    g: Any,
    y: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if axis is None and where is True and not keepdims and not np.ndim(g):
        return g
    return _masked(with_kept_axes(g, a, axis), where)


def _mean_vjp(
    g: Any,
    y: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    where: Any = True,
) -> Any:
    if where is True and axis is None:
        return g * (1 / max(np.size(a), 1))
    if where is True:
        count = math.prod(np.shape(a)[i] for i in reduced_axes(a, axis))
    else:
        count = np.sum(np.broadcast_to(where, np.shape(a)), axis, keepdims=True)
    return _sum_vjp(with_kept_axes(g, a, axis) * (1 / count), y, a, axis, where=where)


def _extreme_vjp(
    g: Any,
    y: Any,
    a: Any,
    axis: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if axis is None and initial is None and where is True:
        if ties := int(np.count_nonzero(chosen := a == y)):
            return np.where(chosen, g / ties, 0)
    y = with_kept_axes(y, a, axis)
    chosen = ((a == y) | (a != a)) & where
    if initial is None and not np.all(np.any(chosen, reduced_axes(a, axis))):
        # A checkpoint has computed `a` again, with another rounding.
        gaps = np.where(where, np.abs(a - y), np.inf)
        chosen = chosen | (gaps == np.min(gaps, reduced_axes(a, axis), keepdims=True))
    ties = np.sum(chosen, reduced_axes(a, axis), keepdims=True)
    if initial is not None:
        ties = ties + (y == initial)
    return np.where(chosen, with_kept_axes(g, a, axis) / ties, 0)


def _before(a: np.ndarray) -> np.ndarray:
    """Along the last axis, the product of the elements before each."""
    return np.cumprod(np.concatenate([np.ones_like(a[..., :1]), a[..., :-1]], -1), -1)


def _prod_vjp(
    g: Any,
    y: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = 1,
    where: Any = True,
) -> Any:
    axes = reduced_axes(a, axis)
    last = tuple(range(-len(axes), 0))
    moved = np.moveaxis(np.asarray(a if where is True else np.where(where, a, 1)), axes, last)
    rows = moved.reshape((*moved.shape[: moved.ndim - len(axes)], -1))
    # No division, so zeros are exact.
    others = _before(rows) * _before(rows[..., ::-1])[..., ::-1]
    others = np.moveaxis(others.reshape(moved.shape), last, axes)
    return _masked(mulz(with_kept_axes(g, a, axis), np.conjugate(others * initial)), where)


def _cumsum_vjp(g: Any, y: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    along = 0 if axis is None else axis
    return np.flip(np.cumsum(np.flip(g, along), along), along).reshape(np.shape(a))


def _cumprod_vjp(g: Any, y: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    along = 0 if axis is None else axis
    factors = np.conjugate(np.moveaxis(np.reshape(a, y.shape), along, -1))
    # Solves total[i] = g[i] + factors[i + 1] * total[i + 1] by doubling, with no division.
    total, links, span = np.moveaxis(g, along, -1), factors[..., 1:], 1
    while span < total.shape[-1]:
        carried = total[..., :-span] + mulz(total[..., span:], links)
        total = np.concatenate([carried, total[..., -span:]], -1)
        links = links[..., :-span] * links[..., span:]
        span *= 2
    return np.moveaxis(mulz(total, _before(factors)), -1, along).reshape(np.shape(a))


primitive(np.sum, _sum_vjp, also=(np.ndarray.sum,), needs_values=False)
primitive(np.mean, _mean_vjp, also=(np.ndarray.mean,), needs_values=False)
primitive(np.prod, _prod_vjp, also=(np.ndarray.prod,))
primitive(np.max, _extreme_vjp, also=(np.amax, np.ndarray.max, np.min, np.amin, np.ndarray.min))
primitive(np.cumsum, _cumsum_vjp, also=(np.ndarray.cumsum,), needs_values=False)
primitive(np.cumprod, _cumprod_vjp, also=(np.ndarray.cumprod,))


def _reduce_with(function: Any) -> Any:
    def reduce(array: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
        return function(array if dtype is None else np.asarray(array, dtype), axis, **options)

    return reduce


def _accumulate_with(function: Any) -> Any:
    return lambda array, axis=0, dtype=None: function(array, axis, dtype)


composite(np.add.reduce)(_reduce_with(np.sum))
composite(np.multiply.reduce)(_reduce_with(np.prod))
composite(np.maximum.reduce)(_reduce_with(np.max))
composite(np.minimum.reduce)(_reduce_with(np.min))
composite(np.add.accumulate)(_accumulate_with(np.cumsum))
composite(np.multiply.accumulate)(_accumulate_with(np.cumprod))


@composite(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    return ufunc(np.reshape(a, np.shape(a) + (1,) * np.ndim(b)), np.asarray(b), **options)
