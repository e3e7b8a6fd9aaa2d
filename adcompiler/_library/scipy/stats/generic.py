"""Typed forms of the methods that all distributions inherit, in terms of their private formulas.

The tape goes through SciPy's source, and typed code leaves it whatever is invalid or NaN.
"""

import math
from typing import Any

import numpy as np
from scipy import stats
from scipy.stats._distn_infrastructure import rv_generic

from adcompiler._library.engine import computed, constant, reshaped
from adcompiler._library.numpy.axes import flat
from adcompiler._library.numpy.products.inner import finite
from adcompiler._library.registry import Function, declare, typed
from adcompiler._library.scipy.stats.families import (
    LIMITS,
    logarithm,
    parameter_names,
    parameter_values,
)


def _parameters(self: Any, args: Any, named: Any) -> tuple[list[Any], Any, Any]:
    """The shapes, the location and the scale."""
    is_discrete = isinstance(self, stats.rv_discrete)
    names = computed(parameter_names, self.shapes, is_discrete)
    *shapes, loc, scale = _doubles(parameter_values(names, args, named) + [1] * is_discrete)
    is_finite = np.isfinite(sum(shapes) + loc + scale)
    if not np.all(np.logical_and(self._argcheck(*shapes), (scale > 0) & is_finite)):
        raise ValueError
    return shapes, loc, scale


def _doubles(values: Any) -> list[Any]:
    given = [np.asarray(x) for x in values]
    if any([x.dtype.kind == "f" and x.dtype != np.float64 for x in given]):
        raise NotImplementedError
    return [np.asarray(x, np.float64) for x in given]


def _applied(formula: Function, *operands: Any) -> Any:
    """SciPy gives its formulas vectors of one length."""
    shape = np.broadcast_shapes(*[np.shape(x) for x in operands])
    lines = [flat(np.broadcast_to(x, shape)) for x in operands]
    found = np.asarray(formula(*lines), np.float64) + np.zeros(lines[0].shape)
    if np.any(np.isnan(found)):
        raise ArithmeticError
    return reshaped(found, shape)


def _standardised(self: Any, x: Any, args: Any, named: Any) -> tuple[Any, list[Any], Any]:
    shapes, loc, scale = _parameters(self, args, named)
    z = (_doubles([x])[0] - loc) / scale
    if np.any(np.isnan(z)):
        raise ValueError
    return z, shapes, scale


def _within(self: Any, formula: Function, z: Any, is_inside: Any, shapes: Any) -> Any:
    """The formula is given some point of the support in place of each that is outside."""
    low, high = self._get_support(*shapes)
    point = 0.5 * (
        np.maximum(low, np.minimum(high, 0) - 1) + np.minimum(high, np.maximum(low, 0) + 1)
    )
    point = np.ceil(point) if isinstance(self, stats.rv_discrete) else constant(point)
    return _applied(formula, np.where(is_inside, z, point), *shapes)


def _density(name: str) -> Function:
    is_log = name.startswith("log")

    def method(self: Any, x: Any, /, *args: Any, **named: Any) -> Any:
        z, shapes, scale = _standardised(self, x, args, named)
        if isinstance(self, stats.rv_discrete):
            low, high = self._get_support(*shapes)
            is_inside, z = (z >= low) & (z <= high) & self._nonzero(z, *shapes), np.floor(z)
        else:
            is_inside = self._support_mask(z, *shapes)
        found = _within(self, getattr(self, "_" + name), z, is_inside, shapes)
        found = found - np.log(scale) if is_log else found / scale
        return np.where(is_inside, found, -np.inf if is_log else 0.0)[()]

    return method


def _tail(name: str) -> Function:
    below, above = LIMITS[name]

    def method(self: Any, x: Any, /, *args: Any, **named: Any) -> Any:
        z, shapes, _ = _standardised(self, x, args, named)
        low, high = self._get_support(*shapes)
        is_inside = (z < high) & (z > low)
        if isinstance(self, stats.rv_discrete):
            is_inside, z = (z < high) & (z >= low) & np.isfinite(z), np.floor(z)
        found = _within(self, getattr(self, "_" + name), z, is_inside, shapes)
        return np.where(is_inside, found, np.where(z >= high, above, below))[()]

    return method


def _quantile(name: str) -> Function:
    def method(self: Any, q: Any, *args: Any, **named: Any) -> Any:
        (q,), (shapes, loc, scale) = _doubles([q]), _parameters(self, args, named)
        if not np.all((q > 0) & (q < 1)):
            raise ValueError
        return (_applied(getattr(self, "_" + name), q, *shapes) * scale + loc)[()]

    return method


for _kind, _mass in ((stats.rv_continuous, "pdf"), (stats.rv_discrete, "pmf")):
    for _name in (_mass, f"log{_mass}"):
        declare(getattr(_kind, _name), typed=_density(_name))
    for _name in LIMITS:
        declare(getattr(_kind, _name), typed=_tail(_name))
declare(stats.rv_continuous.ppf, typed=_quantile("ppf"))
declare(stats.rv_continuous.isf, typed=_quantile("isf"))

# SciPy finds the median, to tell which tail has the digits.
typed(stats.rv_continuous._logcdf)(lambda self, *args: logarithm(self._cdf, self._sf)(*args))
typed(stats.rv_continuous._logsf)(lambda self, *args: logarithm(self._sf, self._cdf)(*args))


def _moment(self: Any, name: str, shapes: Any) -> Any:
    """The mean or the variance, in the standard form."""

    def formula(_: Any, *shapes: Any) -> Any:
        found = self._stats(*shapes, **{"moments": name} if self._stats_has_moments else {})
        if name == "v" and found[1] is not None:
            return found[1]
        mean = self._munp(1, *shapes) if found[0] is None else found[0]
        return mean if name == "m" else self._munp(2, *shapes) - mean**2

    return _applied(formula, 0.0, *shapes)


@typed(rv_generic.mean)
def _mean(self: Any, *args: Any, **named: Any) -> Any:
    shapes, loc, scale = _parameters(self, args, named)
    return (_moment(self, "m", shapes) * scale + loc)[()]


@typed(rv_generic.var)
def _variance(self: Any, *args: Any, **named: Any) -> Any:
    shapes, loc, scale = _parameters(self, args, named)
    return (_moment(self, "v", shapes) * scale * scale + np.zeros(np.shape(loc)))[()]


typed(rv_generic.std)(lambda self, *args, **named: np.sqrt(_variance(self, *args, **named)))


@typed(rv_generic.entropy)
def _entropy(self: Any, *args: Any, **named: Any) -> Any:
    shapes, loc, scale = _parameters(self, args, named)
    shape = np.broadcast_shapes(*[x.shape for x in shapes])
    lines = [flat(np.broadcast_to(x, shape)) for x in shapes]
    found = np.zeros(math.prod(shape))
    for k in range(len(found)):  # SciPy's formulas take one distribution at a time
        found[k] = self._entropy(*[line[k] for line in lines])
    return (finite(reshaped(found, shape)) + np.log(scale) + np.zeros(np.shape(loc)))[()]
