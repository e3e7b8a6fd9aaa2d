"""Medians and quantiles, which follow a stable sort."""

from typing import Any

import numpy as np

from adcompiler._library import results
from adcompiler._library.engine import reshaped
from adcompiler._library.numpy.axes import as_rows, flat, from_rows, inexact, reduced_shape
from adcompiler._library.numpy.statistics.moments import fitted_weights
from adcompiler._library.registry import composite, folded, typed

# The two parameters of Hyndman and Fan's continuous methods.
_CONTINUOUS = {
    "interpolated_inverted_cdf": (0.0, 1.0),
    "hazen": (0.5, 0.5),
    "weibull": (0.0, 0.0),
    "median_unbiased": (1 / 3, 1 / 3),
    "normal_unbiased": (3 / 8, 3 / 8),
}


def _picker(a: Any, axis: Any, skips_nan: bool) -> tuple[Any, Any]:
    """The count in each row, and a function from ranks to elements. A NaN that counts wins."""
    rows = as_rows(a, axis)
    order, numbers = np.argsort(rows, 1, "stable"), np.arange(len(rows))
    length, valid = rows.shape[1], np.sum(rows == rows, 1)
    counts = valid if skips_nan else np.full(len(rows), length)

    def pick(ranks: Any) -> Any:
        ranks = np.where(valid < counts, length - 1, np.maximum(np.minimum(ranks, counts - 1), 0))
        return rows[numbers, order[numbers, ranks.astype(np.int64)]]

    return counts, pick


def _median(skips_nan: bool) -> Any:
    def median(
        a: Any, axis: Any = None, *, overwrite_input: Any = False, keepdims: Any = False
    ) -> Any:
        a = inexact(a)
        if a.size == 0:
            return np.mean(a, axis, keepdims=keepdims)
        counts, pick = _picker(a, axis, skips_nan)
        low, high = pick((counts - 1) // 2), pick(counts // 2)
        return from_rows(np.where(counts % 2 == 1, low, (low + high) / 2), a, axis, keepdims)

    return median


composite(np.median)(_median(False))
composite(np.nanmedian)(_median(True))


@folded
def _parameters(method: str) -> Any:
    return _CONTINUOUS.get(method)


def _rank(q: Any, counts: Any, method: str) -> Any:
    """A fraction is a place between two elements."""
    if parameters := _parameters(method):
        alpha, beta = parameters
        return counts * q + (alpha + q * (1 - alpha - beta)) - 1
    if method == "inverted_cdf":
        return np.ceil(counts * q - 1)
    if method == "averaged_inverted_cdf":
        return (np.ceil(counts * q - 1) + np.floor(counts * q - 1) + 1) / 2
    rank = (counts - 1) * q
    if method == "midpoint":
        return (np.floor(rank) + np.ceil(rank)) / 2
    if method not in ("linear", "lower", "higher", "nearest"):
        raise NotImplementedError
    return {"linear": np.positive, "lower": np.floor, "higher": np.ceil, "nearest": np.rint}[
        method
    ](rank)


def _weighted_rank(q: Any, a: Any, axis: Any, weights: Any) -> Any:
    rows = as_rows(np.full(a.shape, fitted_weights(weights, a, axis), float), axis)
    shares = np.cumsum(np.take_along_axis(rows, np.argsort(as_rows(a, axis), 1, "stable"), 1), 1)
    if np.any(rows < 0) or not np.all(np.isfinite(shares[:, -1]) & (shares[:, -1] > 0)):
        raise ValueError
    return np.sum((shares / shares[:, -1:] < q[:, :, None]) | (shares == 0), -1)


def _quantile(skips_nan: bool, whole: int) -> Any:
    def quantile(
        a: Any,
        q: Any,
        axis: Any = None,
        *,
        overwrite_input: Any = False,
        method: str = "linear",
        keepdims: Any = False,
        weights: Any = None,
    ) -> Any:
        a, shares = np.asarray(a), flat(q)[:, None] / whole
        is_discrete = method in ("inverted_cdf", "lower", "higher", "nearest")
        if a.dtype.kind == "b" or (weights is not None and (skips_nan or method != "inverted_cdf")):
            raise NotImplementedError
        if a.dtype.kind != "f" and np.asarray(q).dtype.kind != "f" and whole == 1:
            raise NotImplementedError
        if not np.all((shares >= 0) & (shares <= 1)):
            raise ValueError
        counts, pick = _picker(a, axis, skips_nan)
        ranks = (
            _rank(shares, counts, method)
            if weights is None
            else _weighted_rank(shares, a, axis, weights)
        )
        found = pick(np.floor(ranks))
        if not is_discrete:
            dtype = results.float_type(inexact(a), q)
            part, low, high = (
                (ranks - np.floor(ranks)).astype(dtype),
                found.astype(dtype),
                pick(np.floor(ranks) + 1),
            )
            found = np.where(
                part >= 0.5, high - (high - low) * (1 - part), low + (high - low) * part
            ).astype(dtype)
        return reshaped(found, np.shape(q) + reduced_shape(a, axis, keepdims))

    return quantile


def _quantile_type(
    a: Any, q: Any, axis: Any = None, *, keepdims: Any = False, **options: Any
) -> Any:
    return results.blank(np.shape(q) + reduced_shape(a, axis, keepdims), results.float_type(a, q))


typed(np.quantile, result=_quantile_type)(_quantile(False, 1))
typed(np.percentile, result=_quantile_type)(_quantile(False, 100))
typed(np.nanquantile, result=_quantile_type)(_quantile(True, 1))
typed(np.nanpercentile, result=_quantile_type)(_quantile(True, 100))
