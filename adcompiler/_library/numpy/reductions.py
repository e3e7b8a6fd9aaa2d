"""Sums, products and extremes along axes, and their running forms."""

from typing import Any

import numpy as np

from adcompiler._library.engine import reshaped
from adcompiler._library.numpy.axes import (
    as_rows,
    axes_of,
    count_along,
    from_rows,
    inexact,
    reduced_shape,
)
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.registry import composite, inert, primitive, typed

_Array = np.ndarray


def with_kept_axes(reduced: Any, a: Any, axis: Any) -> np.ndarray:
    """The result of a reduction, in the shape that `keepdims=True` gives."""
    return np.asarray(reduced).reshape(reduced_shape(a, axis, True))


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
        count = count_along(a, axis)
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
    if initial is None and not np.all(np.any(chosen, axes_of(np.ndim(a), axis))):
        # A checkpoint has computed `a` again, with another rounding.
        gaps = np.where(where, np.abs(a - y), np.inf)
        chosen = chosen | (gaps == np.min(gaps, axes_of(np.ndim(a), axis), keepdims=True))
    ties = np.sum(chosen, axes_of(np.ndim(a), axis), keepdims=True)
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
    axes = axes_of(np.ndim(a), axis)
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


# Typed forms. The IR has sums and extremes, without `where` or `initial`.


def _chosen(a: Any, where: Any, others: Any) -> Any:
    if where is True:
        return a
    if np.asarray(where).dtype != np.bool_:
        raise TypeError
    return np.where(np.full(a.shape, where), a, np.asarray(others, a.dtype))


def widened(a: Any, dtype: Any) -> Any:
    """In the dtype of its sum."""
    a = np.asarray(a, dtype)
    if dtype is not None or a.dtype.kind in "fc":
        return a
    return a.astype(np.uint64 if a.dtype.kind == "u" else np.int64)


def _sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if dtype is not None and np.dtype(dtype).kind not in "iuf":
        raise NotImplementedError
    total = np.sum(_chosen(np.asarray(a), where, 0), axis, dtype, keepdims=keepdims)
    return total if initial is None else total + np.asarray(initial, total.dtype)


def count_where(a: Any, axis: Any, keepdims: Any, where: Any) -> Any:
    if where is True:
        return count_along(a, axis)
    return np.sum(np.full(np.shape(a), where), axis, keepdims=keepdims)


def _mean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    a = inexact(a) if dtype is None else np.asarray(a)
    total = np.sum(_chosen(a, where, 0), axis, dtype, keepdims=keepdims)
    return (total / count_where(a, axis, keepdims, where)).astype(total.dtype)


def _prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = 1,
    where: Any = True,
) -> Any:
    a = _chosen(widened(a, dtype), where, 1)
    kept = reduced_shape(a, axis, False)
    total = np.full(kept, initial, a.dtype)[()]
    for factors in as_rows(a, axis).T:
        total = total * reshaped(factors, kept)
    return reshaped(total, reduced_shape(a, axis, keepdims))


def _extreme(function: Any, worst: float) -> Any:
    def extreme(
        a: Any, axis: Any = None, *, keepdims: Any = False, initial: Any = None, where: Any = True
    ) -> Any:
        a = np.asarray(a)
        if initial is None:
            raise NotImplementedError
        rows = as_rows(_chosen(a, where, worst if a.dtype.kind == "f" else initial), axis)
        rows = np.concatenate([rows, np.full((len(rows), 1), initial, a.dtype)], 1)
        return from_rows(function(rows, 1), a, axis, keepdims)

    return extreme


def scan(ufunc: Any, a: Any, axis: Any) -> Any:
    """`ufunc.accumulate`, one step at a time."""
    if a.ndim == 0:
        raise NotImplementedError
    out = a.flatten() if axis is None else a.copy()
    if out.ndim == 2 and axis in (1, -1):
        for row in out:
            _scan_rows(ufunc, row)
    else:
        _scan_rows(ufunc, out if axis is None else np.moveaxis(out, axis, 0))
    return out


def _scan_rows(ufunc: Any, rows: Any) -> None:
    for k in range(1, len(rows)):
        rows[k] = ufunc(rows[k - 1], rows[k])


def _scanning(ufunc: Any) -> Any:
    return lambda a, axis=None, dtype=None: scan(ufunc, widened(a, dtype), axis)


primitive(np.sum, _sum_vjp, also=(_Array.sum,), needs_values=False, typed=_sum)
primitive(np.mean, _mean_vjp, also=(_Array.mean,), needs_values=False, typed=_mean)
primitive(np.prod, _prod_vjp, also=(_Array.prod,), typed=_prod)
primitive(np.max, _extreme_vjp, also=(np.amax, _Array.max), typed=_extreme(np.max, -np.inf))
primitive(np.min, _extreme_vjp, also=(np.amin, _Array.min), typed=_extreme(np.min, np.inf))
primitive(
    np.cumsum, _cumsum_vjp, also=(_Array.cumsum,), needs_values=False, typed=_scanning(np.add)
)
primitive(np.cumprod, _cumprod_vjp, also=(_Array.cumprod,), typed=_scanning(np.multiply))


@typed(np.any, form=inert, also=(_Array.any,))
def _any(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any) -> Any:
    return np.any(_chosen(np.asarray(a), where, 0), axis, keepdims=keepdims)


@typed(np.all, form=inert, also=(_Array.all,))
def _all(a: Any, axis: Any = None, *, keepdims: Any = False, where: Any) -> Any:
    return np.all(_chosen(np.asarray(a), where, 1), axis, keepdims=keepdims)


@typed(np.count_nonzero, form=inert)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.sum(np.not_equal(a, False), axis, keepdims=keepdims)


@composite(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


def _cumulative(function: Any, identity: int) -> Any:
    def cumulative(
        x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
    ) -> Any:
        if axis is None and np.ndim(x) > 1:
            raise ValueError
        totals = function(np.atleast_1d(x), axis or 0, dtype)
        first = np.full(reduced_shape(totals, axis or 0, True), identity, totals.dtype)
        return np.concatenate([first, totals], axis or 0) if include_initial else totals

    return cumulative


if hasattr(np, "cumulative_sum"):  # since NumPy 2.1
    typed(np.cumulative_sum)(_cumulative(np.cumsum, 0))
    typed(np.cumulative_prod)(_cumulative(np.cumprod, 1))


def minmax(
    a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True
) -> Any:
    if initial is None and where is True:
        return np.min(a, axis, keepdims=keepdims), np.max(a, axis, keepdims=keepdims)
    least, most = initial if isinstance(initial, tuple) else (initial, initial)
    low = np.min(a, axis, None, keepdims, least, where)
    return low, np.max(a, axis, None, keepdims, most, where)


if hasattr(np, "minmax"):  # since NumPy 2.6
    composite(np.minmax)(minmax)
