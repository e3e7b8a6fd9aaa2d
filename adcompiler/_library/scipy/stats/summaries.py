"""Typed forms of distributions' quantiles, moments and entropies.

The tape goes through SciPy's source, and typed code leaves it whatever is not finite.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.special import betaln, gammainccinv, gammaincinv, gammaln, ndtri, psi

from adcompiler._library.registry import Function, declare
from adcompiler._library.scipy.stats.continuous import LOG_ROOT_TWO_PI
from adcompiler._library.scipy.stats.families import FAMILIES, Family, parameter_values

# The point with this chance below it, and the point with this chance above it.
_QUANTILES: dict[Any, tuple[Function, Function]] = {
    stats.norm: (lambda q: ndtri(q), lambda q: -ndtri(q)),
    stats.halfnorm: (lambda q: ndtri((1 + q) / 2), lambda q: -ndtri(q / 2)),
    stats.lognorm: (lambda q, s: np.exp(s * ndtri(q)), lambda q, s: np.exp(-s * ndtri(q))),
    stats.t: (lambda q, df: special.stdtrit(df, q), lambda q, df: -special.stdtrit(df, q)),
    stats.cauchy: (lambda q: -1 / np.tan(math.pi * q), lambda q: 1 / np.tan(math.pi * q)),
    stats.logistic: (lambda q: special.logit(q), lambda q: -special.logit(q)),
    stats.laplace: (lambda q: _laplace(q), lambda q: -_laplace(q)),
    stats.uniform: (lambda q: q, lambda q: 1 - q),
    stats.expon: (lambda q: -np.log1p(-q), lambda q: -np.log(q)),
    stats.gamma: (lambda q, a: gammaincinv(a, q), lambda q, a: gammainccinv(a, q)),
    stats.invgamma: (lambda q, a: 1 / gammainccinv(a, q), lambda q, a: 1 / gammaincinv(a, q)),
    stats.chi2: (lambda q, df: 2 * gammaincinv(df / 2, q), lambda q, df: special.chdtri(df, q)),
    stats.beta: (
        lambda q, a, b: special.betaincinv(a, b, q),
        lambda q, a, b: special.betainccinv(a, b, q),
    ),
    stats.rayleigh: (lambda q: np.sqrt(-2 * np.log1p(-q)), lambda q: np.sqrt(-2 * np.log(q))),
    stats.weibull_min: (
        lambda q, c: (-np.log1p(-q)) ** (1 / c),
        lambda q, c: (-np.log(q)) ** (1 / c),
    ),
    stats.pareto: (lambda q, b: (1 - q) ** (-1 / b), lambda q, b: q ** (-1 / b)),
    stats.gumbel_r: (lambda q: -np.log(-np.log(q)), lambda q: -np.log(-np.log1p(-q))),
}


def _laplace(q: Any) -> Any:
    return np.where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q))


def _beta_entropy(a: Any, b: Any) -> Any:
    return betaln(a, b) - (a - 1) * psi(a) - (b - 1) * psi(b) + (a + b - 2) * psi(a + b)


# The mean, the variance and the entropy, in the standard form.
_SUMMARIES: dict[Any, Function] = {
    stats.norm: lambda: (0.0, 1.0, LOG_ROOT_TWO_PI + 0.5),
    stats.uniform: lambda: (0.5, 1 / 12, 0.0),
    stats.expon: lambda: (1.0, 1.0, 1.0),
    stats.laplace: lambda: (0.0, 2.0, 1 + math.log(2)),
    stats.logistic: lambda: (0.0, math.pi**2 / 3, 2.0),
    stats.gamma: lambda a: (a, a, psi(a) * (1 - a) + a + gammaln(a)),
    stats.beta: lambda a, b: (a / (a + b), a * b / (a + b) ** 2 / (a + b + 1), _beta_entropy(a, b)),
    stats.lognorm: lambda s: (
        np.exp(s * s / 2),
        np.exp(s * s) * np.expm1(s * s),
        LOG_ROOT_TWO_PI + 0.5 + np.log(s),
    ),
}
_LARGEST_SHAPE = 1e3  # beyond it the entropies cancel, and SciPy has series


def _doubles(values: Any) -> list[Any]:
    given = [np.asarray(x) for x in values]
    if any([x.dtype == np.float32 for x in given]):
        raise NotImplementedError
    return [np.asarray(x, np.float64) for x in given]


def _parameters(family: Family, args: Any, named: Any) -> tuple[list[Any], Any, Any]:
    *shapes, loc, scale = _doubles(parameter_values(family, args, named))
    if not np.all((scale > 0) & family.is_valid(*shapes) & np.isfinite(sum(shapes) + loc + scale)):
        raise ValueError
    return shapes, loc, scale


def _quantile(family: Family, formula: Function) -> Function:
    def method(q: Any, *args: Any, **named: Any) -> Any:
        (q,), (shapes, loc, scale) = _doubles([q]), _parameters(family, args, named)
        if not np.all((q > 0) & (q < 1)):
            raise ValueError
        return (formula(q, *shapes) * scale + loc)[()]

    return method


def _summary(family: Family, formula: Function, name: str) -> Function:
    def method(*args: Any, **named: Any) -> Any:
        shapes, loc, scale = _parameters(family, args, named)
        if name == "entropy" and np.any(sum(shapes) > _LARGEST_SHAPE):
            raise ValueError
        mean, variance, entropy = formula(*shapes)
        found = {
            "mean": mean * scale + loc,
            "var": variance * scale * scale,
            "std": np.sqrt(variance) * scale,
            "entropy": entropy + np.log(scale),
        }[name]
        return (found + np.zeros(np.shape(sum(shapes) + loc)))[()]

    return method


for _distribution, (_lower, _upper) in _QUANTILES.items():
    declare(_distribution.ppf, typed=_quantile(FAMILIES[_distribution], _lower))
    declare(_distribution.isf, typed=_quantile(FAMILIES[_distribution], _upper))
for _distribution, _formula in _SUMMARIES.items():
    for _name in ("mean", "var", "std", "entropy"):
        _form = _summary(FAMILIES[_distribution], _formula, _name)
        declare(getattr(_distribution, _name), typed=_form)
