"""The power mean, and Box-Cox and Yeo-Johnson transforms, whose source has a branch at power 0."""

import inspect
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import _morestats

from adcompiler._library.helpers import is_active, plainly, through_source, with_value
from adcompiler._library.registry import composite, special_case
from adcompiler._library.scipy.stats.limits import log1p_over

# The wrappers handle `nan_policy` and `keepdims`.
BOXCOX_LLF = inspect.unwrap(_morestats._boxcox_llf)
YEOJOHNSON_LLF = inspect.unwrap(_morestats._yeojohnson_llf)
POWER_MEAN = inspect.unwrap(stats.pmean)
through_source(POWER_MEAN)


@special_case(POWER_MEAN, when=lambda a, p, **options: is_active(p) and abs(p) < 0.01)
def power_mean(a: Any, p: Any, *, axis: Any = 0, dtype: Any = None, weights: Any = None) -> Any:
    value, logs = plainly(POWER_MEAN, a, p, axis=axis, dtype=dtype, weights=weights), np.log(a)
    mean = np.average(logs * special.exprel(p * logs), axis, weights)
    return with_value(value, np.exp(log1p_over(mean, p)))


@composite(BOXCOX_LLF)
def boxcox_llf(data: Any, axis: Any = 0, *, lmb: Any) -> Any:
    value, logs = plainly(BOXCOX_LLF, data, axis, lmb=lmb), np.log(data)
    if not logs.size:
        return value
    # Measured from the largest power, none of the powers overflows.
    top = plainly(np.max if lmb > 0 else np.min, logs, axis, keepdims=True)
    spread = np.var((logs - top) * special.exprel(lmb * (logs - top)), axis)
    log_variance = np.log(spread) + 2 * lmb * np.squeeze(top, axis)
    return with_value(value, (lmb - 1) * np.sum(logs, axis) - logs.shape[axis] / 2 * log_variance)


def _signed_logs(x: Any) -> Any:
    sign = np.where(x >= 0, 1, -1)
    return sign * np.log1p(sign * x)


@composite(_morestats._yeojohnson_transform)
def yeojohnson(x: Any, lmbda: Any, xp: Any = None) -> Any:
    logs = _signed_logs(x)
    found = logs * special.exprel(np.where(x >= 0, lmbda, lmbda - 2) * logs)
    return with_value(plainly(_morestats._yeojohnson_transform, x, lmbda, xp), found)


@composite(YEOJOHNSON_LLF)
def yeojohnson_llf(data: Any, *, lmb: Any, axis: Any = 0) -> Any:
    log_variance = np.log(np.var(yeojohnson(data, lmb), axis))
    found = (lmb - 1) * np.sum(_signed_logs(data), axis) - data.shape[axis] / 2 * log_variance
    return with_value(plainly(YEOJOHNSON_LLF, data, lmb=lmb, axis=axis), found)
