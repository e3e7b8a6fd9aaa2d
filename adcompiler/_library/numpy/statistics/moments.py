"""Means, variances and covariances."""

from typing import Any

import numpy as np

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.axes import axes_of, inexact, other_axes
from adcompiler._library.numpy.elementwise.kernels import norm_root
from adcompiler._library.numpy.linalg.norms import squared_size
from adcompiler._library.numpy.reductions import count_where
from adcompiler._library.numpy.shapes.views import is_one
from adcompiler._library.registry import composite, typed


@composite(np.var, also=(np.ndarray.var,))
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
    a = inexact(a)
    if correction is not None and ddof != 0:
        raise ValueError("give either ddof or correction, not both")
    if mean is None:
        mean = np.mean(a, axis, dtype, keepdims=True, where=where)
    total = np.sum(squared_size(np.subtract(a, mean)), axis, dtype, keepdims=keepdims, where=where)
    freedom = count_where(a, axis, keepdims, where) - (ddof if correction is None else correction)
    return (total / np.maximum(freedom, 0).astype(total.dtype)).astype(total.dtype)


@composite(np.std, also=(np.ndarray.std,))
def std(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    """A norm of the deviations, so its gradient is zero where they are."""
    return norm_root(np.var(a, axis, dtype, **options))


def fitted_weights(weights: Any, a: Any, axis: Any) -> Any:
    """They have `a`'s shape, or that of the axes."""
    weights, axes = np.asarray(weights), axes_of(a.ndim, axis)
    if weights.ndim == a.ndim:
        axes = axes_of(a.ndim, None)
    elif axis is None:
        raise TypeError("weights of another shape need an axis")
    for k, length in zip(axes, weights.shape, strict=True):
        same_length(a.shape[k], length)
    order = tuple([sum([other < k for other in axes]) for k in axes])
    ordered = np.moveaxis(weights, axes_of(len(axes), None), order)
    return np.expand_dims(ordered, other_axes(a.ndim, axes))


@composite(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    a, axis = inexact(a), tuple(axis) if isinstance(axis, list) else axis
    if weights is None:
        mean, total = np.mean(a, axis, keepdims=keepdims), count_where(a, axis, keepdims, True)
    else:
        weights = fitted_weights(weights, a, axis)
        total = np.sum(weights, axis, np.result_type(a, weights), keepdims=keepdims)
        if np.any(total == 0):
            raise ZeroDivisionError("the weights sum to zero")
        mean = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (mean, np.full(mean.shape, total, mean.dtype)[()]) if returned else mean


def _variables(m: Any, rowvar: bool) -> Any:
    """A row for each."""
    if np.ndim(m) > 2:
        raise ValueError
    return np.atleast_2d(m) if rowvar or np.ndim(m) < 2 else np.transpose(m)


@typed(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    x = _variables(m, rowvar)
    if y is not None:
        if np.ndim(y) == 2 and not rowvar and len(y) == 1:
            raise ValueError
        x = np.concatenate([x, _variables(y, rowvar)])
    x = np.asarray(x, np.result_type(x, np.float64) if dtype is None else dtype)
    ddof, count = (0 if bias else 1) if ddof is None else ddof, x.shape[1]
    if fweights is None and aweights is None:
        weighted = centred = x - np.mean(x, 1, keepdims=True)
        freedom = count - ddof
    else:
        often, sure = [
            np.ones(count) if w is None else np.asarray(w, float) for w in (fweights, aweights)
        ]
        same_length(*often.shape, *sure.shape)
        if np.any((often < 0) | (sure < 0) | (often != np.rint(often)) | np.isinf(often + sure)):
            raise ValueError
        weights = often * sure
        centred = x - np.average(x, 1, weights, keepdims=True)
        weighted, freedom = (
            centred * weights,
            weights.sum() - ddof * (weights @ sure) / weights.sum(),
        )
    if freedom <= 0 or ddof != int(ddof):
        raise ValueError
    if len(x) == 1 and not is_one(len(x)):
        raise ValueError
    table = centred @ weighted.T.conj() * (1 / freedom)
    return np.asarray(table[0, 0]) if is_one(len(x)) else table


@typed(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    table = np.cov(x, y, rowvar, dtype=dtype)
    if table.ndim == 0:
        return table / table
    deviations = np.sqrt(np.diagonal(table))
    return np.clip(table / deviations[:, None] / deviations, -1, 1)
