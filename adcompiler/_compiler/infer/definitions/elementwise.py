"""Element-wise functions that are made of others."""

import math
from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls.table import defines


@defines(np.positive, np.conjugate)
def _positive(x: Any) -> Any:
    return +np.asarray(x).copy() if np.ndim(x) else np.multiply(x, 1)


@defines(np.real)
def _real(val: Any) -> Any:
    return val if np.isscalar(val) else np.asarray(val)


@defines(np.fabs)
def _fabs(x: Any) -> Any:
    return np.copysign(np.absolute(x), 1.0) if np.asarray(x).dtype.kind != "f" else np.absolute(x)


@defines(np.reciprocal)
def _reciprocal(x: Any) -> Any:
    if np.asarray(x).dtype.kind != "f":
        raise NotImplementedError
    return np.divide(1.0, x)


@defines(np.deg2rad, np.radians)
def _radians(x: Any) -> Any:
    return np.multiply(x, math.pi / 180)


@defines(np.rad2deg, np.degrees)
def _degrees(x: Any) -> Any:
    return np.multiply(x, 180 / math.pi)


@defines(np.logaddexp)
def _logaddexp(a: Any, b: Any) -> Any:
    # Written with `where` so that it is smooth, to every order, where the two are equal.
    a_leads = np.greater(a, b)
    top, other = np.where(a_leads, a, b), np.where(a_leads, b, a)
    gap = np.where(np.isinf(top) & (top == other), 0.0, other - top)
    return top + np.log1p(np.exp(gap))


@defines(np.logical_not)
def _logical_not(x: Any) -> Any:
    return np.equal(x, False)


@defines(np.logical_and)
def _logical_and(a: Any, b: Any) -> Any:
    return np.not_equal(a, False) & np.not_equal(b, False)


@defines(np.logical_or)
def _logical_or(a: Any, b: Any) -> Any:
    return np.not_equal(a, False) | np.not_equal(b, False)


@defines(np.logical_xor)
def _logical_xor(a: Any, b: Any) -> Any:
    return np.not_equal(a, False) ^ np.not_equal(b, False)


@defines(np.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = a_min if min is None else min, a_max if max is None else max
    if low is None and high is None:
        raise NotImplementedError
    a = np.asarray(a)
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@defines(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if np.asarray(a).dtype.kind != "f" or not 0 <= decimals <= 15:
        raise NotImplementedError
    return np.rint(a) if decimals == 0 else np.rint(np.multiply(a, 10.0**decimals)) / 10.0**decimals


@defines(np.isclose)
def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    near = np.absolute(np.subtract(a, np.multiply(b, 1.0))) <= atol + rtol * np.absolute(b)
    return (near & np.isfinite(b)) | np.equal(a, b)


@defines(np.allclose)
def _allclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> bool:
    return bool(np.all(np.isclose(a, b, rtol, atol)))


@defines(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    y = np.zeros_like(x, np.result_type(x, np.asarray(p)))
    for coefficient in np.asarray(p):
        y = y * x + coefficient
    return y
