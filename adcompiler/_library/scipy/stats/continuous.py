"""The commonest continuous distributions. Others are differentiated through SciPy's source."""

import math
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.special import betaln, gammainc, gammaincc, gammaln, log_expit, log_ndtr, ndtr

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.scipy.special.incomplete import beta_density, gamma_density
from adcompiler._library.scipy.stats.families import define, half_line, whole_line
from adcompiler._library.scipy.stats.limits import log1p_over

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)
LOG_TWO, LOG_PI, ROOT_HALF = math.log(2), math.log(math.pi), math.sqrt(0.5)


def _unit_interval(*shapes: Any) -> tuple[float, float, float]:
    return 0.0, 0.5, 1.0


def _log_normal(z: Any) -> Any:
    return -0.5 * z * z - LOG_ROOT_TWO_PI


# The normal distribution and its kin

define(
    stats.norm,
    whole_line,
    _log_normal,
    cdf=lambda z: ndtr(z),
    sf=lambda z: ndtr(-z),
    logcdf=lambda z: log_ndtr(z),
    logsf=lambda z: log_ndtr(-z),
)
define(
    stats.halfnorm,
    half_line,
    lambda z: LOG_TWO + _log_normal(z),
    cdf=lambda z: special.erf(ROOT_HALF * z),
    sf=lambda z: special.erfc(ROOT_HALF * z),
)
define(
    stats.lognorm,
    half_line,
    lambda z, s: _log_normal(np.log(z) / s) - np.log(z) - np.log(s),
    is_open=True,
    cdf=lambda z, s: ndtr(np.log(z) / s),
    sf=lambda z, s: ndtr(-np.log(z) / s),
    logcdf=lambda z, s: log_ndtr(np.log(z) / s),
    logsf=lambda z, s: log_ndtr(-np.log(z) / s),
)
define(
    stats.skewnorm,
    whole_line,
    lambda z, a: LOG_TWO + _log_normal(z) + log_ndtr(a * z),
    is_valid=lambda a: np.isfinite(a),
)


def _log_mass(a: Any, b: Any) -> Any:
    """Of the normal distribution between two points, mirrored into the accurate left tail."""
    low, high = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    is_unbounded, top = low == -np.inf, log_ndtr(high)
    gap = log_ndtr(np.where(is_unbounded, 0, low)) - top
    return top + np.log(-np.expm1(np.where(is_unbounded, -np.inf, gap)))


def _log_share(own: Any, other: Any) -> Any:
    """The logarithm of a tail, which if large has lost digits that the other tail keeps."""
    is_small = own < other
    return np.where(is_small, own, np.log1p(-np.exp(np.where(is_small, -1, other))))


def _truncated_tails(z: Any, a: Any, b: Any) -> tuple[Any, Any]:
    whole = _log_mass(a, b)
    lower, upper = _log_mass(a, z) - whole, _log_mass(z, b) - whole
    return _log_share(lower, upper), _log_share(upper, lower)


define(
    stats.truncnorm,
    lambda a, b: (
        a,
        0.5 * (np.maximum(a, np.minimum(b, 0) - 1) + np.minimum(b, np.maximum(a, 0) + 1)),
        b,
    ),
    lambda z, a, b: _log_normal(z) - _log_mass(a, b),
    is_valid=lambda a, b: a < b,
    logcdf=lambda z, a, b: _truncated_tails(z, a, b)[0],
    logsf=lambda z, a, b: _truncated_tails(z, a, b)[1],
)


def _passage_tail(z: Any, mu: Any, sign: int) -> Any:
    """The logarithm of the inverse Gaussian's lower tail for a sign of 1, and upper for -1."""
    direct = log_ndtr(sign * (z / mu - 1) / np.sqrt(z))
    reflected = 2 / mu + log_ndtr(-(z / mu + 1) / np.sqrt(z))
    return direct + np.log1p(sign * np.exp(reflected - direct))


define(
    stats.invgauss,
    half_line,
    lambda z, mu: -LOG_ROOT_TWO_PI - 1.5 * np.log(z) - np.square(z / mu - 1) / (2 * z),
    is_open=True,
    logcdf=lambda z, mu: _passage_tail(z, mu, 1),
    logsf=lambda z, mu: _passage_tail(z, mu, -1),
)

# Other symmetric distributions


def _log_student(z: Any, df: Any) -> Any:
    is_normal = df == np.inf
    df = np.where(is_normal, 1, df)
    constant = -betaln(0.5 * df, 0.5) - 0.5 * np.log(df)
    return np.where(is_normal, _log_normal(z), constant - 0.5 * (df + 1) * np.log1p(z * z / df))


def _student_cdf(z: Any, df: Any) -> Any:
    return special.stdtr(df, z)


def _laplace_cdf(z: Any) -> Any:
    tail = 0.5 * np.exp(np.where(z > 0, -z, z))
    return np.where(z > 0, 1 - tail, tail)


define(stats.t, whole_line, _log_student, cdf=_student_cdf, sf=lambda z, df: _student_cdf(-z, df))
define(
    stats.cauchy,
    whole_line,
    lambda z: -2 * np.log(np.hypot(z, 1)) - LOG_PI,
    cdf=lambda z: np.arctan2(1, -z) / math.pi,
    sf=lambda z: np.arctan2(1, z) / math.pi,
)
define(
    stats.halfcauchy,
    half_line,
    lambda z: LOG_TWO - LOG_PI - np.log1p(z * z),
    cdf=lambda z: 2 / math.pi * np.arctan(z),
    sf=lambda z: 2 / math.pi * np.arctan2(1, z),
)
define(
    stats.laplace,
    whole_line,
    lambda z: -np.abs(z) - LOG_TWO,
    cdf=_laplace_cdf,
    sf=lambda z: _laplace_cdf(-z),
)
define(
    stats.logistic,
    whole_line,
    lambda z: log_expit(z) + log_expit(-z),
    cdf=lambda z: special.expit(z),
    sf=lambda z: special.expit(-z),
    logcdf=lambda z: log_expit(z),
    logsf=lambda z: log_expit(-z),
)
define(
    stats.vonmises,
    whole_line,
    lambda z, kappa: (
        -2 * kappa * np.square(np.sin(0.5 * z)) - np.log(2 * math.pi * _scaled_i0(kappa))
    ),
    is_valid=lambda kappa: kappa >= 0,
)


def _scaled_i0(x: Any) -> Any:
    """`i0e`, with its slope from the right at 0."""
    small = np.where(x < 1, x, 0)
    return np.where(x < 1, special.i0(small) * np.exp(-small), special.i0e(x))


# The gamma and beta distributions and their kin


def _log_gamma(z: Any, a: Any) -> Any:
    return mulz(a - 1, np.log(z)) - z - gammaln(a)


def _log_chi(z: Any, df: Any) -> Any:
    return mulz(df - 1, np.log(z)) - 0.5 * z * z + (1 - 0.5 * df) * LOG_TWO - gammaln(0.5 * df)


def _log_fisher(z: Any, m: Any, n: Any) -> Any:
    constant = 0.5 * m * np.log(m / n) - betaln(0.5 * m, 0.5 * n)
    return constant + mulz(0.5 * m - 1, np.log(z)) - 0.5 * (m + n) * np.log1p(m / n * z)


define(stats.expon, half_line, lambda z: -z, logsf=lambda z: -z)
define(
    stats.gamma,
    half_line,
    _log_gamma,
    density=lambda z, a: gamma_density(a, z),
    cdf=lambda z, a: gammainc(a, z),
    sf=lambda z, a: gammaincc(a, z),
)
define(
    stats.invgamma,
    half_line,
    lambda z, a: -(a + 1) * np.log(z) - 1 / z - gammaln(a),
    is_open=True,
    cdf=lambda z, a: gammaincc(a, 1 / z),
    sf=lambda z, a: gammainc(a, 1 / z),
)
define(
    stats.chi2,
    half_line,
    lambda z, df: _log_gamma(0.5 * z, 0.5 * df) - LOG_TWO,
    density=lambda z, df: 0.5 * gamma_density(0.5 * df, 0.5 * z),
    cdf=lambda z, df: special.chdtr(df, z),
    sf=lambda z, df: special.chdtrc(df, z),
)
define(
    stats.chi,
    half_line,
    _log_chi,
    cdf=lambda z, df: special.chdtr(df, z * z),
    sf=lambda z, df: special.chdtrc(df, z * z),
)
define(
    stats.rayleigh,
    half_line,
    lambda z: np.log(z) - 0.5 * z * z,
    is_open=True,
    logsf=lambda z: -0.5 * z * z,
)
define(
    stats.maxwell,
    half_line,
    lambda z: _log_chi(z, 3.0),
    cdf=lambda z: special.chdtr(3.0, z * z),
    sf=lambda z: special.chdtrc(3.0, z * z),
)
define(
    stats.beta,
    _unit_interval,
    lambda z, a, b: mulz(a - 1, np.log(z)) + mulz(b - 1, np.log1p(-z)) - betaln(a, b),
    density=lambda z, a, b: beta_density(a, b, z),
    cdf=lambda z, a, b: special.betainc(a, b, z),
    sf=lambda z, a, b: special.betaincc(a, b, z),
)
define(
    stats.f,
    half_line,
    _log_fisher,
    cdf=lambda z, m, n: special.fdtr(m, n, z),
    sf=lambda z, m, n: special.fdtrc(m, n, z),
)
define(stats.uniform, _unit_interval, lambda z: 0.0, cdf=lambda z: z, sf=lambda z: 1 - z)
define(
    stats.loguniform,
    lambda a, b: (a, 0.5 * (a + b), b),
    lambda z, a, b: -np.log(z) - np.log(np.log(b) - np.log(a)),
    is_valid=lambda a, b: (a > 0) & (b > a),
    cdf=lambda z, a, b: (np.log(z) - np.log(a)) / (np.log(b) - np.log(a)),
    sf=lambda z, a, b: (np.log(b) - np.log(z)) / (np.log(b) - np.log(a)),
)

# Lifetimes, heavy tails and extremes

define(
    stats.weibull_min,
    half_line,
    lambda z, c: np.log(c) + mulz(c - 1, np.log(z)) - z**c,
    density=lambda z, c: c * z ** (c - 1) * np.exp(-(z**c)),
    logsf=lambda z, c: -(z**c),
)
define(
    stats.fisk,
    half_line,
    lambda z, c: np.log(c) + mulz(c - 1, np.log(z)) + 2 * log_expit(-c * np.log(z)),
    logcdf=lambda z, c: log_expit(c * np.log(z)),
    logsf=lambda z, c: log_expit(-c * np.log(z)),
)
define(
    stats.pareto,
    lambda b: (1.0, 2.0, np.inf),
    lambda z, b: np.log(b) - (b + 1) * np.log(z),
    logsf=lambda z, b: -b * np.log(z),
)
define(
    stats.lomax,
    half_line,
    lambda z, c: np.log(c) - (c + 1) * np.log1p(z),
    logsf=lambda z, c: -c * np.log1p(z),
)
define(
    stats.genpareto,
    lambda c: (0.0, 0.5 / (1 + np.abs(c)), np.where(c < 0, -1 / c, np.inf)),
    lambda z, c: -mulz(c + 1, log1p_over(z, c)),
    is_valid=lambda c: np.isfinite(c),
    logsf=lambda z, c: -log1p_over(z, c),
)
define(stats.gumbel_r, whole_line, lambda z: -z - np.exp(-z), logcdf=lambda z: -np.exp(-z))
define(stats.gumbel_l, whole_line, lambda z: z - np.exp(z), logsf=lambda z: -np.exp(z))


def _log_extreme(z: Any, c: Any) -> Any:
    is_end = c * z == 1
    t = -log1p_over(np.where(is_end, 0, z), -c)
    return np.where(is_end, np.where((c == 1) & (z == 1), 0, -np.inf), (1 - c) * t - np.exp(t))


define(
    stats.genextreme,
    lambda c: (np.where(c < 0, 1 / c, -np.inf), 0.0, np.where(c > 0, 1 / c, np.inf)),
    _log_extreme,
    is_valid=lambda c: np.isfinite(c),
    logcdf=lambda z, c: -np.exp(-log1p_over(z, -c)),
)
