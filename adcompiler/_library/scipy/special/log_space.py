"""The log-space functions of `scipy.special`, defined so that they compile inside native loops."""

import math
from typing import Any

import numpy as np
from scipy import special

from adcompiler._library.engine import stop_gradient
from adcompiler._library.helpers import present
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.registry import composite

ROOT_HALF = math.sqrt(0.5)


# Recent versions of SciPy compute in single precision only if both operands are single.
_NUMBERS_ARE_WEAK = special.xlogy(np.float32(1), 1.0).dtype == np.float32


def as_floats(a: Any, b: Any, is_weak: bool = _NUMBERS_ARE_WEAK) -> tuple[Any, Any]:
    """Both in the dtype that the function computes in."""
    if is_weak:
        dtype = np.promote_types(np.result_type(_operand(a), _operand(b), 1.0), np.float32)
    else:
        dtype = np.promote_types(_as_float(a).dtype, _as_float(b).dtype)
    return np.asarray(a, dtype), np.asarray(b, dtype)


def _operand(value: Any) -> Any:
    return value if isinstance(value, (int, float, complex, np.ndarray)) else np.asarray(value)


def _as_float(x: Any) -> Any:
    x = np.asarray(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


@composite(special.xlogy)
def xlogy(x: Any, y: Any, /) -> Any:
    x, y = as_floats(x, y)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _unless_nan(y, mulz(x, np.log(y)))


@composite(special.xlog1py)
def xlog1py(x: Any, y: Any, /) -> Any:
    x, y = as_floats(x, y)
    with np.errstate(divide="ignore", invalid="ignore"):
        return _unless_nan(y, mulz(x, np.log1p(y)))


def _unless_nan(y: Any, result: Any) -> Any:
    return result + np.where(y != y, y, 0)


@composite(special.logit)
def logit(p: Any, /) -> Any:
    p = _as_float(p)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Near one half the quotient has lost the digits that the difference keeps.
        return np.where(np.abs(p - 0.5) < 0.2, 2 * np.arctanh(2 * p - 1), np.log(p / (1 - p)))[()]


@composite(special.log_expit)
def log_expit(x: Any, /) -> Any:
    return -softplus(-_as_float(x))


@composite(*present(special, "softplus"))
def softplus(x: Any) -> Any:
    x = _as_float(x)
    is_positive = x > 0
    return np.where(is_positive, x, 0) + np.log1p(np.exp(np.where(is_positive, -x, x)))


@composite(special.ndtr)
def ndtr(x: Any, /) -> Any:
    return 0.5 * special.erfc(-ROOT_HALF * _as_float(x))


def _finite_maximum(a: Any, axis: Any) -> Any:
    largest = np.max(stop_gradient(a.real), axis=axis, keepdims=True)
    return np.where(np.isfinite(largest), largest, 0)


@composite(special.logsumexp)
def logsumexp(
    a: Any, axis: Any = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    if b is None:
        a = _as_float(a)
    else:
        a, b = np.broadcast_arrays(*as_floats(a, b, is_weak=True))
    if a.ndim == 0:
        a = a.reshape(1)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        if b is None:
            shift = _finite_maximum(a, axis)
            terms = np.exp(a - shift)
        else:
            shift = _finite_maximum(np.where(b == 0, -np.inf, a), axis)
            terms = mulz(b, np.exp(a - shift))
        total = np.sum(terms, axis=axis, keepdims=keepdims)
        if not keepdims:
            shift = np.sum(shift, axis=axis)
        if return_sign:
            return np.log(np.abs(total)) + shift, np.sign(total)
        return np.log(total) + shift


@composite(special.softmax)
def softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    weights = np.exp(x - np.max(stop_gradient(x), axis=axis, keepdims=True))
    return weights / np.sum(weights, axis=axis, keepdims=True)


@composite(special.log_softmax)
def log_softmax(x: Any, axis: Any = None) -> Any:
    x = np.asarray(x)
    shifted = x - _finite_maximum(x, axis)
    with np.errstate(divide="ignore"):
        return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))
