"""Gives a distribution's methods their definitions, from a few formulas in its standard form.

The definitions serve both engines. A frozen distribution passes its parameters on to them.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.stats._distn_infrastructure import (
    rv_continuous_frozen,
    rv_discrete_frozen,
    rv_frozen,
    rv_generic,
)

from adcompiler._library.engine import unavailable
from adcompiler._library.registry import Function, composite, declare

DEFINED: dict[Any, list[str]] = {}  # for each distribution, the methods that have a definition


class Family(NamedTuple):
    """Each formula takes a point of the support and the shapes, all as doubles."""

    parameters: tuple[str, ...]  # the shapes, `loc`, and `scale` unless it is discrete
    is_discrete: bool
    support: Function  # from the shapes to the lower end, any point inside, and the upper end
    is_valid: Function
    is_open: bool  # the density is zero at the lower end


FAMILIES: dict[Any, Family] = {}


def all_positive(*shapes: Any) -> Any:
    is_valid = True
    for shape in shapes:
        is_valid = is_valid & (shape > 0)
    return is_valid


def whole_line(*shapes: Any) -> tuple[float, float, float]:
    return -np.inf, 0.0, np.inf


def half_line(*shapes: Any) -> tuple[float, float, float]:
    return 0.0, 1.0, np.inf


def define(
    distribution: Any,
    support: Function,
    log_density: Function,
    *,
    is_valid: Function = all_positive,
    is_open: bool = False,
    density: Function | None = None,
    **tails: Function,
) -> None:
    """`tails` are formulas for `cdf`, `sf`, `logcdf` and `logsf`, from which the others follow.

    A `density` is needed only where it has a slope at a point at which it is zero.
    """
    is_discrete = isinstance(distribution, stats.rv_discrete)
    parameters = parameter_names(distribution.shapes, is_discrete)
    family = FAMILIES[distribution] = Family(parameters, is_discrete, support, is_valid, is_open)
    name = "pmf" if is_discrete else "pdf"
    methods = {
        f"log{name}": _density(family, log_density, is_log=True),
        name: _density(family, density or _exponential(log_density), is_log=False),
        **{name: _tail(family, formula, name) for name, formula in _all(tails).items()},
    }
    for name, method in methods.items():
        composite(getattr(distribution, name))(_of_counts(method) if is_discrete else method)
    DEFINED[distribution] = list(methods)


# Below the support, and above it.
LIMITS = {"cdf": (0.0, 1.0), "sf": (1.0, 0.0), "logcdf": (-np.inf, 0.0), "logsf": (0.0, -np.inf)}


def _all(given: dict[str, Function]) -> dict[str, Function]:
    found = dict(given)
    for own, other in (("cdf", "sf"), ("sf", "cdf")) if given else ():
        if own not in given and f"log{own}" in given:
            found[own] = _exponential(given[f"log{own}"])
        elif own not in given:
            found[own] = _complement(given[f"log{other}"])
    for own, other in (("cdf", "sf"), ("sf", "cdf")) if given else ():
        found.setdefault(f"log{own}", logarithm(found[own], found[other]))
    return found


def _exponential(formula: Function) -> Function:
    return lambda *args: np.exp(formula(*args))


def _complement(log_formula: Function) -> Function:
    return lambda *args: -np.expm1(log_formula(*args))


def logarithm(tail: Function, other: Function) -> Function:
    def formula(*args: Any) -> Any:
        chance = tail(*args)
        is_small = chance < 0.5  # otherwise the other tail has the digits
        large = np.log1p(-np.where(is_small, 0, other(*args)))
        return np.where(is_small, np.log(np.where(is_small, chance, 1)), large)

    return formula


def parameter_names(shapes: str | None, is_discrete: bool) -> tuple[str, ...]:
    return *(shapes or "").replace(",", " ").split(), "loc", *["scale"] * (not is_discrete)


def parameter_values(
    names: tuple[str, ...], args: tuple[Any, ...], named: dict[str, Any]
) -> list[Any]:
    """The value of each parameter."""
    values, used = list(args), 0
    for name in names[len(args) :]:
        if name in named:
            values.append(named[name])
            used += 1
        elif name == "loc" or name == "scale":
            values.append(0 if name == "loc" else 1)
    if len(values) != len(names) or used != len(named):
        raise TypeError(f"the distribution takes {', '.join(names)}, once each")
    return values


def _standardised(family: Family, x: Any, args: Any, named: Any) -> tuple[Any, Any, Any, Any, Any]:
    """The point, the shapes, the scale and the support, and where the point and all are valid."""
    values = parameter_values(family.parameters, args, named)
    if family.is_discrete:
        values.append(1)
    shapes = [np.asarray(shape, np.float64) for shape in values[:-2]]
    loc, scale, are_valid = np.asarray(values[-2]), np.asarray(values[-1]), family.is_valid(*shapes)
    z = np.asarray((np.asarray(x) - loc) / scale, np.float64)
    # Some of SciPy's ufuncs raise for invalid shapes, but none does for NaN.
    usable = [np.where(are_valid, shape, np.nan) for shape in shapes]
    is_valid = (scale > 0) & are_valid & (z == z)
    return z, usable, np.asarray(scale, np.float64), family.support(*shapes), is_valid


def _density(family: Family, formula: Function, is_log: bool) -> Function:
    def method(x: Any, *args: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            z, shapes, scale, (low, inside, high), is_valid = _standardised(family, x, args, named)
            is_outside = (z < low) | (z > high) | np.isinf(z)
            if family.is_discrete:  # a count has no gradient
                is_outside, z = is_outside | (np.floor(z) < z), np.floor(z)
            elif family.is_open:
                is_outside = is_outside | (z == low)
            found = formula(np.where(is_outside, inside, z), *shapes)
            found = found - np.log(scale) if is_log else found / scale
            found = np.where(is_outside, -np.inf if is_log else 0.0, found)
            return np.where(is_valid, found, np.nan)[()]

    return method


def _tail(family: Family, formula: Function, name: str) -> Function:
    below, above = LIMITS[name]

    def method(x: Any, *args: Any, **named: Any) -> Any:
        with np.errstate(all="ignore"):
            z, shapes, _, (low, inside, high), is_valid = _standardised(family, x, args, named)
            is_below, is_above = z < low if family.is_discrete else z <= low, z >= high
            z = np.where(is_below | is_above, inside, np.floor(z) if family.is_discrete else z)
            found = np.where(is_above, above, np.where(is_below, below, formula(z, *shapes)))
            if family.is_discrete and name == "logcdf":  # here alone SciPy overlooks bad shapes
                is_valid = is_valid | is_above
            return np.where(is_valid, found, np.nan)[()]

    return method


def _of_counts(method: Function) -> Function:
    """SciPy names the point `k` here."""
    return lambda k, *args, **named: method(k, *args, **named)


def _freezer(distribution: Any) -> Function:
    is_discrete = isinstance(distribution, stats.rv_discrete)
    names = parameter_names(distribution.shapes, is_discrete)
    frozen = rv_discrete_frozen if is_discrete else rv_continuous_frozen

    def freeze(*args: Any, **named: Any) -> Any:
        parameter_values(names, args, named)
        return frozen(distribution, *args, **named)

    return freeze


def _frozen(self: Any, dist: Any, *args: Any, **kwds: Any) -> None:
    self.dist, self.args, self.kwds = dist, args, kwds
    self.a = self.b = unavailable()


declare(rv_frozen.__init__, typed=_frozen)
for _member in vars(stats).values():
    if isinstance(_member, rv_generic) and type(_member).freeze is rv_generic.freeze:
        if type(_member).__call__ is rv_generic.__call__:
            declare(_member, typed=_freezer(_member))
