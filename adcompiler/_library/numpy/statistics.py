"""Variances, weighted counts and interpolation."""

import math
from typing import Any

import numpy as np

from adcompiler._library.engine import constant
from adcompiler._library.numpy.elementwise.kernels import norm_root
from adcompiler._library.numpy.indexing import scatter
from adcompiler._library.numpy.linalg.norms import squared_size
from adcompiler._library.numpy.reductions import reduced_axes
from adcompiler._library.registry import composite


@composite(np.var, np.ndarray.var)
def var(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
    where: Any = True,
    mean: Any = None,
    correction: Any = None,
) -> Any:
    a = np.asarray(a)
    if correction is not None and ddof != 0:
        raise ValueError("give either ddof or correction, not both")
    if mean is None:
        mean = np.mean(a, axis, dtype, keepdims=True, where=where)
    total = np.sum(squared_size(np.subtract(a, mean)), axis, dtype, keepdims=keepdims, where=where)
    if where is True:
        count = math.prod([a.shape[k] for k in reduced_axes(a, axis)])
    else:
        count = np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    freedom = np.maximum(count - (ddof if correction is None else correction), 0)
    return (total / freedom).astype(total.dtype)


@composite(np.std, np.ndarray.std)
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    """A norm of the deviations, so its gradient is zero where they are."""
    variance = np.var(a, axis, dtype, **options)
    return norm_root(variance)


@composite(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    size = len(np.bincount(constant(x), constant(weights), minlength))
    return scatter(np.asarray(weights, np.float64), np.asarray(x, np.intp), size)


@composite(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp = np.asarray(x, np.float64), np.asarray(xp, np.float64)
    fp = np.asarray(fp, np.result_type(np.asarray(fp), np.float64))
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) == 0:
        raise ValueError("xp and fp must be vectors of the same length, and not empty")
    if period is not None:
        if period == 0:
            raise ValueError("the period must not be zero")
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    # A knot takes the slope on its right, and the last knot that on its left.
    last = len(xp) - 1
    low = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, max(last - 1, 0))
    high = np.minimum(low + 1, last)
    x0, x1, f0, f1 = xp[low], xp[high], fp[low], fp[high]
    fraction = np.where(x0 == x1, 1, (x - x0) / np.where(x0 == x1, 1, x1 - x0))
    with np.errstate(invalid="ignore"):
        # Beside an infinite value only the knots themselves are finite.
        unbounded = np.where(x == x1, f1, np.where(x == x0, f0, f0 + f1))
        inside = np.where(np.isfinite(f1 - f0), f0 + fraction * (f1 - f0), unbounded)
    inside = np.where(np.isnan(x) & (last > 0), x, inside)
    inside = np.where(x > xp[last], fp[last] if right is None else right, inside)
    return np.where(x < xp[0], fp[0] if left is None else left, inside)[()]
