"""Distributions whose source has a formula of its own at a special shape, most often zero.

The values stay SciPy's. The derivatives come from one formula that is smooth through that shape.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import _distn_infrastructure

from adcompiler._library.engine import reaches_active
from adcompiler._library.helpers import implicit, plainly, with_value
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.products.inner import finite
from adcompiler._library.registry import Function, composite, primitive, typed
from adcompiler._library.scipy.stats.continuous import LOG_ROOT_TWO_PI
from adcompiler._library.scipy.stats.limits import log1p_over, log1p_remainder
from adcompiler._library.shortcuts import without_its_rule

DEFINED: dict[Any, list[Function]] = {}  # for each distribution, its methods that have a rule


def _define(distribution: Any, name: str, definition: Function, form: Any = None) -> None:
    method = vars(type(distribution))[name]
    DEFINED.setdefault(distribution, []).append(method)
    composite(method, typed=form)(definition)


def _smooth(distribution: Any, is_equal: bool = True, **equivalents: Function) -> None:
    """Each equivalent takes the standardised point and the shapes, as the private method does.

    Unless it `is_equal`, it has the method's derivatives but cannot give typed code its value.
    """
    for name, equivalent in equivalents.items():
        definition = _like(getattr(type(distribution), name), equivalent)
        _define(distribution, name, definition, _alone(equivalent) if is_equal else None)


def _alone(equivalent: Function) -> Function:
    return lambda self, *args: finite(equivalent(*args))


def _like(method: Function, equivalent: Function) -> Function:
    def definition(self: Any, x: Any, *shapes: Any) -> Any:
        value = plainly(method, self, x, *shapes)
        with np.errstate(all="ignore"):
            found = equivalent(np.asarray(x), *[np.asarray(shape) for shape in shapes])
        found = np.where(np.isfinite(value) & np.isfinite(x), found, 0)
        return with_value(value, np.reshape(found, np.shape(value)))

    return definition


def _expm1_over(x: Any, shape: Any) -> Any:
    return x * special.exprel(shape * x)


def _extreme_logpdf(x: Any, c: Any) -> Any:
    t = -log1p_over(x, -c)
    return (1 - c) * t - np.exp(t)


def _kappa_logcdf(x: Any, h: Any, k: Any) -> Any:
    return -log1p_over(np.exp(-log1p_over(x, -k)), -h)


_smooth(
    stats.genpareto,
    _logpdf=lambda x, c: -(c + 1) * log1p_over(x, c),
    _logsf=lambda x, c: -log1p_over(x, c),
)
_smooth(
    stats.genextreme,
    _loglogcdf=lambda x, c: -log1p_over(x, -c),
    _logpdf=_extreme_logpdf,
    _ppf=lambda q, c: _expm1_over(-np.log(-np.log(q)), -c),
    _isf=lambda q, c: _expm1_over(-np.log(-np.log1p(-q)), -c),
)
_smooth(
    stats.kappa4,
    _logcdf=_kappa_logcdf,
    _logpdf=lambda x, h, k: (k - 1) * log1p_over(x, -k) + (1 - h) * _kappa_logcdf(x, h, k),
    _ppf=lambda q, h, k: -_expm1_over(np.log(-_expm1_over(np.log(q), h)), k),
)
# SciPy writes these with abs(x), which has no second derivative at the centre.
_smooth(stats.logistic, _logpdf=lambda x: special.log_expit(x) + special.log_expit(-x))
_smooth(
    stats.genlogistic,
    _logpdf=lambda x, c: np.log(c) + c * special.log_expit(x) + special.log_expit(-x),
)


def _pareto_moment(n: Any, c: Any) -> Any:
    return math.factorial(int(n)) / math.prod([1 - k * c for k in range(1, int(n) + 1)])


_smooth(stats.genpareto, is_equal=False, _munp=_pareto_moment)

_TERMS = 32  # of the series below, which converge for |c| < 1/4 and serve for |c| < 0.05
_POWERS = np.arange(2, _TERMS)
# Of log(gamma(1 + c)), from the second power up.
_LOG_GAMMA = special.zeta(_POWERS) * (-1.0) ** _POWERS / _POWERS


def _gamma_ratio(n: int) -> np.ndarray:
    """The series of gamma(1 + n c) / gamma(1 + c)**n, lowest power first."""
    slopes = np.r_[0, 0, _POWERS * _LOG_GAMMA * (float(n) ** _POWERS - n)]
    series = np.eye(_TERMS)[0]
    for k in range(1, _TERMS):
        series[k] = slopes[1 : k + 1] @ series[k - 1 :: -1] / k
    return series


_R2, _R3, _R4 = map(_gamma_ratio, (2, 3, 4))
# The central moments of orders 2, 3 and 4, each over that power of gamma(1 + c).
_CENTRAL = _R2[:1:-1], (3 * _R2 - _R3)[:2:-1], (_R4 - 4 * _R3 + 6 * _R2)[:3:-1]


def _extreme_stats(self: Any, c: Any) -> Any:
    is_near = np.abs(c) < 0.05
    near, far = np.where(is_near, c, 0), np.where(is_near, 0.1, c)
    with np.errstate(all="ignore"):
        log_gamma_over_c = near * np.polyval(_LOG_GAMMA[::-1], near) - np.euler_gamma
        g1 = special.gamma(1 + far)
        r2, r3, r4 = [special.gamma(1 + n * far) / g1**n for n in (2, 3, 4)]
        closed = (r2 - 1, 3 * r2 - r3 - 2, r4 - 4 * r3 + 6 * r2 - 3)
        m2, m3, m4 = [
            np.where(is_near, np.polyval(_CENTRAL[k], near), closed[k] / far ** (k + 2))
            for k in range(3)
        ]
        mean = np.where(is_near, -_expm1_over(log_gamma_over_c, near), (1 - g1) / far)
        found = mean, special.gamma(1 + c) ** 2 * m2, m3 / m2**1.5, m4 / m2**2
    values = plainly(type(stats.genextreme)._stats, self, c)
    return tuple([with_value(*pair) for pair in zip(values, found, strict=True)])


_define(stats.genextreme, "_stats", _extreme_stats)


def _skew_logpdf(x: Any, a: Any) -> Any:
    return math.log(2) - 0.5 * x * x - LOG_ROOT_TWO_PI + special.log_ndtr(a * x)


def _skew_pdf(x: Any, a: Any) -> Any:
    return np.exp(_skew_logpdf(x, a))


def skew_cdf(x: Any, a: Any) -> Any:
    return special.ndtr(x) - 2 * special.owens_t(x, a)


# The two terms' slopes would cancel in the light tail.
primitive(
    skew_cdf,
    lambda g, y, x, a: mulz(g, _skew_pdf(x, a)),
    lambda g, y, x, a: mulz(g, -np.exp(-0.5 * x * x * (1 + a * a)) / (math.pi * (1 + a * a))),
)


@typed(skew_cdf)
def _typed_skew_cdf(x: Any, a: Any) -> Any:
    found = special.ndtr(x) - 2 * special.owens_t(x, a)
    if np.any((found < 1e-6) & (a > 0)):
        raise ArithmeticError  # there SciPy integrates the density
    return found


_smooth(stats.skewnorm, _pdf=_skew_pdf, _logpdf=_skew_logpdf, _cdf=skew_cdf)

_SMALL_SKEW = 0.1  # below it the gamma distribution's shape, 4 / skew**2, is too large to work with
_NODES, _WEIGHTS = special.roots_sh_legendre(48)


def _pearson_logpdf(x: Any, skew: Any) -> Any:
    """A gamma density, with the terms that grow as the skew vanishes taken out by Stirling's."""
    is_small, u = np.abs(skew) < 2 * _SMALL_SKEW, 0.5 * skew * x
    r, shape = 0.25 * skew * skew, 4 / np.where(is_small, 1, skew) ** 2
    series = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r / 1680)))
    exact = special.gammaln(shape) - (shape - 0.5) * np.log(shape) + shape - LOG_ROOT_TWO_PI
    stirling = np.where(is_small, series, exact)
    return x * x * log1p_remainder(u) - np.log1p(u) - stirling - LOG_ROOT_TWO_PI


def _pearson_pdf(x: Any, skew: Any) -> Any:
    is_inside = skew * x > -2
    return np.where(is_inside, np.exp(_pearson_logpdf(np.where(is_inside, x, 0), skew)), 0)


def _pearson_cdf(x: Any, skew: Any) -> Any:
    """Up to a constant. For a small skew, the nearer tail is integrated by Gauss's rule."""
    x, skew = np.broadcast_arrays(x, skew)
    is_inside, is_small = skew * x > -2, np.abs(skew) < _SMALL_SKEW
    found, near, far = np.zeros(x.shape), is_inside & is_small, is_inside & ~is_small
    start, small = x[near][:, None], skew[near][:, None]
    span = plainly(_tail_span, start, small)
    found[near] = -(span * _pearson_pdf(start + span * _NODES, small)) @ _WEIGHTS
    rate = 2 / skew[far]
    found[far] = np.sign(rate) * special.gammainc(rate * rate, rate * (x[far] + rate))
    return found


def _tail_span(x: Any, skew: Any) -> Any:
    """How far outwards from `x` the density falls by a factor of exp(45)."""
    decay = np.abs(x) / (1 + 0.5 * skew * x)
    return np.where(x < 0, -45, 45) / np.maximum(decay, 3.75)


def _pearson_ppf(self: Any, q: Any, skew: Any) -> Any:
    root = plainly(type(stats.pearson3)._ppf, self, np.array(q), skew)
    offset = plainly(_pearson_cdf, root, skew) - plainly(np.array, q)
    slope = plainly(_pearson_pdf, root, skew)
    return implicit(root, lambda x: (_pearson_cdf(x, skew) - offset - q) / slope)


_smooth(stats.pearson3, _logpdf=_pearson_logpdf)
_smooth(
    stats.pearson3,
    is_equal=False,
    _cdf=_pearson_cdf,
    _sf=lambda x, skew: -_pearson_cdf(x, skew),
)
_define(stats.pearson3, "_ppf", _pearson_ppf)


MOMENT = _distn_infrastructure.rv_generic.moment
_source_of_moment = without_its_rule(MOMENT)


@composite(MOMENT)
def moment(self: Any, order: Any, *args: Any, **kwargs: Any) -> Any:
    """By the binomial theorem. SciPy divides by the location, and leaves it out where it is 0."""
    shapes, loc, scale = self._parse_args(*args, **kwargs)
    found = np.asarray(scale) ** order * _source_of_moment(self, order, *shapes)
    for k in range(int(order) if reaches_active(loc) or np.any(loc) else 0):
        standard = math.comb(int(order), k) * _source_of_moment(self, k, *shapes)
        found = found + standard * np.asarray(scale) ** k * np.asarray(loc) ** (int(order) - k)
    return with_value(plainly(MOMENT, self, order, *args, **kwargs), found)
