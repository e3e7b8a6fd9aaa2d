"""The power mean, and Box-Cox and Yeo-Johnson transforms, whose source has a branch at power 0."""

import inspect
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import _morestats

from adcompiler._library.engine import constant
from adcompiler._library.helpers import is_active, like_call, plainly, through_source, with_value
from adcompiler._library.numpy.products.inner import finite
from adcompiler._library.registry import composite, special_case, typed
from adcompiler._library.scipy.stats.limits import log1p_over

# The wrappers handle `nan_policy` and `keepdims`.
BOXCOX_LLF = inspect.unwrap(_morestats._boxcox_llf)
YEOJOHNSON_LLF = inspect.unwrap(_morestats._yeojohnson_llf)
POWER_MEAN = inspect.unwrap(stats.pmean)
through_source(POWER_MEAN)


def _power_mean(logs: Any, p: Any, axis: Any, weights: Any) -> Any:
    """Measured from the geometric mean, the mean of the powers is at least 1."""
    centre = constant(np.average(logs, axis, weights, keepdims=True))
    mean = np.average((logs - centre) * special.exprel(p * (logs - centre)), axis, weights)
    return np.exp(np.squeeze(centre, axis) + log1p_over(mean, p))


@special_case(POWER_MEAN, when=lambda a, p, **options: is_active(p) and abs(p) < 0.01)
def power_mean(a: Any, p: Any, *, axis: Any = 0, dtype: Any = None, weights: Any = None) -> Any:
    value = plainly(POWER_MEAN, a, p, axis=axis, dtype=dtype, weights=weights)
    return with_value(value, _power_mean(np.log(a), p, axis, weights))


@typed(POWER_MEAN)
def _typed_power_mean(a: Any, p: Any, *, axis: Any = 0, weights: Any = None) -> Any:
    if not isinstance(p, (int, float)):
        raise ValueError
    return finite(_power_mean(np.log(a), p, axis, weights))


def _boxcox_llf(data: Any, axis: Any = 0, *, lmb: Any) -> Any:
    logs = np.log(data)
    # Measured from the largest power, none of the powers overflows.
    ends = np.max(logs, axis, keepdims=True), np.min(logs, axis, keepdims=True)
    top = constant(np.where(lmb > 0, *ends))
    spread = np.var((logs - top) * special.exprel(lmb * (logs - top)), axis)
    log_variance = np.log(spread) + 2 * lmb * np.squeeze(top, axis)
    return (lmb - 1) * np.sum(logs, axis) - logs.shape[axis] / 2 * log_variance


@composite(BOXCOX_LLF, typed=lambda **given: finite(_boxcox_llf(**given)))
def boxcox_llf(data: Any, axis: Any = 0, *, lmb: Any) -> Any:
    value = plainly(BOXCOX_LLF, data, axis, lmb=lmb)
    return with_value(value, _boxcox_llf(data, axis, lmb=lmb)) if np.size(data) else value


def _signed_logs(x: Any) -> Any:
    sign = np.where(x >= 0, 1, -1)
    return sign * np.log1p(sign * x)


@composite(_morestats._yeojohnson_transform)
def yeojohnson(x: Any, lmbda: Any, xp: Any = None) -> Any:
    logs = _signed_logs(x)
    found = logs * special.exprel(np.where(x >= 0, lmbda, lmbda - 2) * logs)
    return like_call(found, _morestats._yeojohnson_transform, x, lmbda, xp)


typed(_morestats._yeojohnson_transform)(lambda *args, **named: finite(yeojohnson(*args, **named)))


@composite(YEOJOHNSON_LLF)
def yeojohnson_llf(data: Any, *, lmb: Any, axis: Any = 0) -> Any:
    log_variance = np.log(np.var(yeojohnson(data, lmb), axis))
    found = (lmb - 1) * np.sum(_signed_logs(data), axis) - data.shape[axis] / 2 * log_variance
    return like_call(found, YEOJOHNSON_LLF, data, lmb=lmb, axis=axis)
