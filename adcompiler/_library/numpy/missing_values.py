"""Functions that skip or replace NaN."""

from typing import Any

import numpy as np

from adcompiler._library.numpy.elementwise.kernels import norm_root
from adcompiler._library.numpy.reductions import reduced_axes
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


@composite(np.nansum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return np.sum(np.where(np.isnan(a), 0, a), axis, dtype, **options)


@composite(np.nanmean)
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, where: Any = True
) -> Any:
    is_counted = ~np.isnan(a) & where
    total = np.sum(np.where(is_counted, a, 0), axis, dtype, keepdims=keepdims)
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
    variance = np.nanvar(a, axis, dtype, **options)
    return norm_root(variance)


@composite(np.nanmedian)
def nanmedian(
    a: Any, axis: Any = None, *, overwrite_input: Any = False, keepdims: Any = False
) -> Any:
    a = np.asarray(a)
    axes = reduced_axes(a, axis)
    rows = np.moveaxis(a, axes, range(len(axes)))
    rows = np.sort(rows.reshape((-1, *rows.shape[len(axes) :])), axis=0)  # NaN comes last
    counts = np.sum(~np.isnan(rows), axis=0, keepdims=True)
    middle = np.take_along_axis(rows, np.concatenate([(counts - 1) // 2, counts // 2]), axis=0)
    median = np.mean(middle, axis=0)
    return np.expand_dims(median, axes) if keepdims else median
