"""Reductions and scans that are made of sums, extremes and loops."""

from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls.table import defines, method
from adcompiler._library.engine import same_length
from adcompiler._library.numpy.elementwise.kernels import norm_root


def inexact(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else a.astype(float)


def _widened(a: Any) -> Any:
    a = np.asarray(a)
    return a if a.dtype.kind == "f" else a.astype(np.uint64 if a.dtype.kind == "u" else np.int64)


def _axis_first(a: Any, axis: Any) -> Any:
    return np.ravel(a.copy()) if axis is None else np.moveaxis(a, axis, 0)


@defines(np.mean)
def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = inexact(a)
    return np.sum(a, axis, keepdims=keepdims) / np.size(a, axis)


@defines(np.var)
def _var(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    a = inexact(a)
    centred = a - np.mean(a, axis, keepdims=True)
    return np.sum(centred * centred, axis, keepdims=keepdims) / max(np.size(a, axis) - ddof, 0)


@defines(np.std)
def _std(a: Any, axis: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    return norm_root(np.var(a, axis, ddof=ddof, keepdims=keepdims))


@defines(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None) -> Any:
    return np.sum(np.not_equal(a, False), axis)


@defines(np.prod)
def _prod(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    a = _widened(a)
    axes = tuple(range(a.ndim)) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    shape = np.sum(a, axes, keepdims=keepdims).shape
    total = a * 1
    for k in axes:
        rows = np.moveaxis(total, k, 0)
        product = np.ones(rows.shape[1:], a.dtype) * 1
        for row in rows:
            product = product * row
        total = np.expand_dims(product, k)
    return total.copy().reshape(shape) if shape else np.sum(total)


def _scan(function: Any, a: Any, axis: Any) -> Any:
    if a.ndim == 0:
        raise NotImplementedError
    out = a.flatten() if axis is None else a.copy()
    if out.ndim == 2 and axis in (1, -1):
        for row in out:
            _scan_rows(function, row)
    else:
        _scan_rows(function, out if axis is None else np.moveaxis(out, axis, 0))
    return out


def _scan_rows(function: Any, rows: Any) -> None:
    for k in range(1, len(rows)):
        rows[k] = function(rows[k - 1], rows[k])


@defines(np.cumsum)
def _cumsum(a: Any, axis: Any = None) -> Any:
    return _scan(np.add, _widened(a), axis)


@defines(np.cumprod)
def _cumprod(a: Any, axis: Any = None) -> Any:
    return _scan(np.multiply, _widened(a), axis)


@method(np.ufunc, "outer")
def _outer(ufunc: Any, a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(np.expand_dims(a, tuple(range(a.ndim, a.ndim + b.ndim))), b)


def _position(a: Any, axis: Any, best: Any) -> Any:
    """Of the first element that is `best`, or NaN."""
    rows = _axis_first(a, axis)
    steps = np.expand_dims(np.arange(len(rows)), tuple(range(1, rows.ndim)))
    return np.min(np.where((rows == best) | (rows != rows), steps, len(rows)), 0)


@defines(np.argmax)
def _argmax(a: Any, axis: Any = None) -> Any:
    return _position(np.asarray(a), axis, np.max(a, axis))


@defines(np.argmin)
def _argmin(a: Any, axis: Any = None) -> Any:
    return _position(np.asarray(a), axis, np.min(a, axis))


@defines(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = np.asarray(a)
    if a.dtype == np.bool_ or n < 1:
        raise NotImplementedError
    before = (slice(None),) * range(a.ndim)[axis]
    a = a[(*before, slice(1, None))] - a[(*before, slice(None, -1))]
    return a if n == 1 else _diff(a, n - 1, axis)


@defines(np.searchsorted)
def _searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    a, v = np.asarray(a), np.asarray(v)
    if v.ndim:
        out = np.empty(v.shape, np.int64)
        for k in range(len(v)):
            out[k] = _searchsorted(a, v[k], side)
        return out
    if a.ndim != 1 or v != v or side not in ("left", "right"):
        raise ValueError
    low, high = 0, len(a)
    while low < high:
        middle = (low + high) // 2
        if a[middle] < v if side == "left" else a[middle] <= v:
            low = middle + 1
        else:
            high = middle
    return np.int64(low)


@defines(np.bincount)
def _bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x = np.asarray(x)
    if x.ndim != 1 or x.dtype.kind != "i":
        raise NotImplementedError
    if np.min(x) < 0 or minlength < 0:
        raise ValueError
    length = int(np.max(x)) + 1
    if minlength:
        if length > minlength:
            raise IndexError  # the length is then not the one that the types rest on
        length = minlength
    out = np.zeros(length, np.int64 if weights is None else float)
    if weights is not None:
        same_length(len(x), len(weights))
    np.add.at(out, x, 1 if weights is None else np.asarray(weights, float))
    return out


@defines(np.average)
def _average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    a, weights = inexact(a), np.asarray(weights)
    if weights.ndim != a.ndim:
        if weights.ndim != 1 or not isinstance(axis, int):
            raise NotImplementedError
        a, axis = np.moveaxis(a, axis, -1), -1
    for mine, theirs in zip(a.shape[::-1], weights.shape[::-1], strict=False):
        same_length(mine, theirs)
    total = np.sum(weights.astype(np.result_type(a, weights)), axis)
    if np.any(total == 0):
        raise ZeroDivisionError
    return np.sum(a * weights, axis) / total


@method(np.ufunc, "accumulate")
def _accumulate(ufunc: Any, array: Any, axis: int = 0) -> Any:
    if np.asarray(array).dtype.kind != "f":
        raise NotImplementedError
    return _scan(ufunc, np.asarray(array), axis)


@method(np.ufunc, "reduce")
def _reduce(ufunc: Any, array: Any, axis: Any = 0) -> Any:
    for own, reduction in ((np.add, np.sum), (np.maximum, np.max), (np.minimum, np.min)):
        if ufunc is own:
            return reduction(array, axis)
    if np.asarray(array).dtype.kind != "f" or not isinstance(axis, int):
        raise NotImplementedError
    rows = np.moveaxis(np.asarray(array), axis, 0)
    total = rows[0] * 1
    for k in range(1, len(rows)):
        total = ufunc(total, rows[k])
    return total
