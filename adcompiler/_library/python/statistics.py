"""The `statistics` module's exact sums, which go through integer ratios."""

import math
import statistics
from typing import Any

from adcompiler._library.engine import reaches_active
from adcompiler._library.helpers import plainly, with_value
from adcompiler._library.registry import Function, structural


def _define(function: Function, formula: Function) -> None:
    @structural(function)
    def definition(data: Any, *args: Any, **kwargs: Any) -> Any:
        data = list(data)
        value = plainly(function, data, *args, **kwargs)
        if not reaches_active(data, args, kwargs):
            return value
        return type(value)(with_value(value, formula(data, *args, **kwargs)))


def _mean(data: list[Any]) -> Any:
    return sum(data) / len(data)


def _pvariance(data: list[Any], mu: Any = None) -> Any:
    centre = _mean(data) if mu is None else mu
    return _mean([(x - centre) ** 2 for x in data])


def _variance(data: list[Any], xbar: Any = None) -> Any:
    return _pvariance(data, xbar) * len(data) / (len(data) - 1)


def _harmonic_mean(data: list[Any], weights: Any = None) -> Any:
    weights = [1] * len(data) if weights is None else weights
    return sum(weights) / sum([w / x for w, x in zip(weights, data, strict=True)])


_define(statistics.mean, _mean)
_define(statistics.pvariance, _pvariance)
_define(statistics.variance, _variance)
_define(statistics.pstdev, lambda data, mu=None: math.sqrt(_pvariance(data, mu)))
_define(statistics.stdev, lambda data, xbar=None: math.sqrt(_variance(data, xbar)))
_define(statistics.harmonic_mean, _harmonic_mean)
