"""The commonest discrete distributions. Others are differentiated through SciPy's source."""

from typing import Any

import numpy as np
from scipy import special, stats
from scipy.special import _ufuncs, betaln, gammaln

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.scipy.special.incomplete import gamma_density
from adcompiler._library.scipy.stats.families import define, half_line


def _is_chance(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


def _is_count(n: Any) -> Any:
    return (n >= 0) & (np.floor(n) == n)


def _up_to(n: Any, *others: Any) -> tuple[Any, Any, Any]:
    return 0.0, 0.0, n


def _log_ways(k: Any, n: Any) -> Any:
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))


def _log_trials(successes: Any, failures: Any, p: Any) -> Any:
    return mulz(successes, np.log(p)) + mulz(failures, np.log1p(-p))


define(
    stats.poisson,
    half_line,
    lambda k, mu: mulz(k, np.log(mu)) - gammaln(k + 1) - mu,
    is_valid=lambda mu: mu >= 0,
    density=lambda k, mu: gamma_density(k + 1, mu),
    cdf=lambda k, mu: special.pdtr(k, mu),
    sf=lambda k, mu: special.pdtrc(k, mu),
)
define(
    stats.bernoulli,
    lambda p: _up_to(1.0),
    lambda k, p: np.where(
        k == 0, np.log1p(-np.where(k == 0, p, 0)), np.log(np.where(k == 0, 1, p))
    ),
    is_valid=_is_chance,
    density=lambda k, p: np.where(k == 0, 1 - p, p),
    cdf=lambda k, p: 1 - p,
    sf=lambda k, p: p,
)
define(
    stats.binom,
    _up_to,
    lambda k, n, p: _log_ways(k, n) + _log_trials(k, n - k, p),
    is_valid=lambda n, p: _is_count(n) & _is_chance(p),
    density=lambda k, n, p: _ufuncs._binom_pmf(k, n, p),
    cdf=lambda k, n, p: _ufuncs._binom_cdf(k, n, p),
    sf=lambda k, n, p: _ufuncs._binom_sf(k, n, p),
)
define(
    stats.nbinom,
    half_line,
    lambda k, n, p: gammaln(n + k) - gammaln(k + 1) - gammaln(n) + _log_trials(n, k, p),
    is_valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    density=lambda k, n, p: _ufuncs._nbinom_pmf(k, n, p),
    cdf=lambda k, n, p: _ufuncs._nbinom_cdf(k, n, p),
    sf=lambda k, n, p: _ufuncs._nbinom_sf(k, n, p),
)
define(
    stats.geom,
    lambda p: (1.0, 1.0, np.inf),
    lambda k, p: _log_trials(1.0, k - 1, p),
    is_valid=lambda p: (p > 0) & (p <= 1),
    density=lambda k, p: (1 - p) ** (k - 1) * p,
    sf=lambda k, p: (1 - p) ** k,
    logsf=lambda k, p: k * np.log1p(-p),
)
define(
    stats.betabinom,
    _up_to,
    lambda k, n, a, b: (
        betaln(k + a, n - k + b) - betaln(a, b) - betaln(n - k + 1, k + 1) - np.log1p(n)
    ),
    is_valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
)
