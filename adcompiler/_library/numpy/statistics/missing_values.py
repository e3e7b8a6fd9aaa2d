"""Functions that skip or replace NaN."""

from typing import Any

import numpy as np

from adcompiler._library.numpy.axes import inexact
from adcompiler._library.numpy.elementwise.kernels import norm_root
from adcompiler._library.registry import composite, mutates


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    high = np.finfo(x.dtype).max if posinf is None else posinf
    low = np.finfo(x.dtype).min if neginf is None else neginf
    bounded = np.where(x == np.inf, high, np.where(x == -np.inf, low, x))
    return np.where(np.isnan(x), nan, bounded).astype(x.dtype)


@composite(np.nan_to_num)
def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    x = np.asanyarray(x)
    if x.dtype.kind == "c":
        result = _finite(x.real, nan, posinf, neginf) + 1j * _finite(x.imag, nan, posinf, neginf)
    else:
        result = _finite(x, nan, posinf, neginf) if x.dtype.kind == "f" else x.copy()
    if not copy:
        x[...] = result
        result = x
    return result if x.ndim else result[()]


mutates(np.nan_to_num, argument=(0, "x"))


@composite(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    is_counted = ~np.isnan(a) & where
    total = np.sum(np.where(is_counted, inexact(a), 0), axis, dtype, keepdims=keepdims)
    return (total / np.sum(is_counted, axis, keepdims=keepdims)).astype(total.dtype)


@composite(np.nanvar)
def nanvar(
    a: Any, axis: Any = None, dtype: Any = None, *, where: Any = True, **options: Any
) -> Any:
    is_counted = ~np.isnan(a) & where
    variance = np.var(np.where(is_counted, a, 0), axis, dtype, where=is_counted, **options)
    return np.where(np.isinf(variance), np.nan, variance)[()]


@composite(np.nanstd)
def nanstd(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return norm_root(np.nanvar(a, axis, dtype, **options))


def _with_nan_as(value: int, function: Any) -> Any:
    def skipping(a: Any, *args: Any, **options: Any) -> Any:
        a = np.asarray(a)
        return function(np.where(np.isnan(a), np.asarray(value, a.dtype), a), *args, **options)

    return skipping


composite(np.nansum)(_with_nan_as(0, np.sum))
composite(np.nanprod)(_with_nan_as(1, np.prod))
composite(np.nancumsum)(_with_nan_as(0, np.cumsum))
composite(np.nancumprod)(_with_nan_as(1, np.cumprod))
composite(np.nanmax)(lambda a, axis=None, **options: np.fmax.reduce(a, axis, **options))
composite(np.nanmin)(lambda a, axis=None, **options: np.fmin.reduce(a, axis, **options))
