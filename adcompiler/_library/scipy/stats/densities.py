"""Short definitions of the commonest densities, which also compile inside native loops.

Every other distribution, method and frozen distribution is differentiated through SciPy's source.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.spatial import distance
from scipy.special import betaln, gammaln, xlog1py, xlogy
from scipy.stats import _distn_infrastructure, _multivariate

from adcompiler._errors import Refusal
from adcompiler._library.engine import reaches_active
from adcompiler._library.helpers import plainly, through_source
from adcompiler._library.numpy.linalg.matrices import constant, from_lower
from adcompiler._library.registry import composite, special_case

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def _standard(x: Any, loc: Any, scale: Any) -> Any:
    """The standardised value, which is NaN where the scale is invalid."""
    scale = np.asarray(scale)
    return np.asarray(
        (np.asarray(x) - np.asarray(loc)) / np.where(scale > 0, scale, np.nan), np.float64
    )


def _positive(parameter: Any) -> Any:
    parameter = np.asarray(parameter)
    return np.where(parameter > 0, parameter, np.nan)


def _log_density(standard: Any, scale: Any, is_outside: Any = False) -> Any:
    """`standard` is the log density at scale 1, and is NaN only if a parameter is invalid."""
    inside = standard - np.log(_positive(scale))
    return np.where(is_outside & (inside == inside), -np.inf, inside)[()]


@composite(stats.norm.logpdf)
def norm_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standard(x, loc, scale)
    return -0.5 * z * z - LOG_ROOT_TWO_PI - np.log(_positive(scale))


@composite(stats.norm.pdf)
def norm_pdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standard(x, loc, scale)
    return np.exp(-0.5 * z * z - LOG_ROOT_TWO_PI) / np.asarray(scale)


@composite(stats.norm.cdf)
def norm_cdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.ndtr(_standard(x, loc, scale))


@composite(stats.norm.sf)
def norm_sf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return special.ndtr(-_standard(x, loc, scale))


@composite(stats.cauchy.logpdf)
def cauchy_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    return _log_density(
        -2 * np.log(np.hypot(_standard(x, loc, scale), 1)) - math.log(math.pi), scale
    )


@composite(stats.expon.logpdf)
def expon_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standard(x, loc, scale)
    return _log_density(-z, scale, z < 0)


@composite(stats.halfnorm.logpdf)
def halfnorm_logpdf(x: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z = _standard(x, loc, scale)
    return _log_density(math.log(2) - 0.5 * z * z - LOG_ROOT_TWO_PI, scale, z < 0)


@composite(stats.lognorm.logpdf)
def lognorm_logpdf(x: Any, s: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z, s = _standard(x, loc, scale), _positive(s)
    log_z = np.log(np.where(z <= 0, 1, z))
    standard = -0.5 * np.square(log_z / s) - log_z - np.log(s) - LOG_ROOT_TWO_PI
    return _log_density(standard, scale, z <= 0)


@composite(stats.gamma.logpdf)
def gamma_logpdf(x: Any, a: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z, a = _standard(x, loc, scale), _positive(a)
    inside = np.where(z < 0, 1, z)
    return _log_density(xlogy(a - 1, inside) - inside - gammaln(a), scale, z < 0)


@composite(stats.beta.logpdf)
def beta_logpdf(x: Any, a: Any, b: Any, loc: Any = 0, scale: Any = 1) -> Any:
    z, a, b = _standard(x, loc, scale), _positive(a), _positive(b)
    is_outside = (z < 0) | (z > 1)
    z = np.where(is_outside, 0.5, z)
    return _log_density(xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b), scale, is_outside)


@composite(stats.poisson.logpmf)
def poisson_logpmf(k: Any, mu: Any, loc: Any = 0) -> Any:
    k, mu = np.asarray(np.asarray(k) - np.asarray(loc), np.float64), np.asarray(mu)
    is_outside = (k < 0) | (np.floor(k) < k)
    # The count is discrete, so it has no gradient.
    k, mu = np.where(is_outside, 0, np.floor(k)), np.where(mu >= 0, mu, np.nan)
    return _log_density(xlogy(k, mu) - gammaln(k + 1) - mu, 1.0, is_outside)


@composite(_distn_infrastructure.rv_generic.rvs)
def rvs(self: Any, *args: Any, **options: Any) -> Any:
    """A standard draw, moved and stretched."""
    draw = _distn_infrastructure.rv_generic.rvs
    if options.get("discrete"):
        return plainly(draw, self, *args, **options)
    count = self.numargs + 2
    rest = {name: options.pop(name) for name in ("size", "random_state") if name in options}
    options.pop("discrete", None)
    shapes, loc, scale = self._parse_args(*args[:count], **options)
    if reaches_active(shapes):
        raise Refusal(f"cannot differentiate a draw from {self.name} in its shape parameters")
    loc, scale = np.asarray(loc), np.asarray(scale)
    standard = draw(
        self, *shapes, np.zeros(loc.shape), np.sign(constant(scale)), *args[count:], **rest
    )
    return standard * scale + loc


@composite(stats.gaussian_kde.logpdf)
def kde_logpdf(self: Any, x: Any) -> Any:
    points = np.atleast_2d(x)
    if points.shape == (1, self.d):
        points = points.T
    if len(points) != self.d:
        raise ValueError(f"the points have {len(points)} dimensions, and the data {self.d}")
    factor = np.linalg.cholesky(self.covariance)
    whitened = [np.linalg.solve(factor, part).T for part in (points, self.dataset)]
    exponents = -0.5 * distance.cdist(*whitened, "sqeuclidean")
    volume = np.sum(np.log(np.diagonal(factor))) + self.d * LOG_ROOT_TWO_PI
    return special.logsumexp(exponents, 1, self.weights) - volume


@composite(stats.gaussian_kde.evaluate)
def kde_pdf(self: Any, points: Any) -> Any:
    return np.exp(kde_logpdf(self, points))


_Decomposition = _multivariate._PSD
through_source(_Decomposition.__init__)


def _has_full_rank(self: Any, M: Any, *args: Any, **options: Any) -> bool:
    return bool(_Decomposition(M, *args, **options).rank == len(M))


@special_case(_Decomposition.__init__, when=_has_full_rank)
def _by_cholesky(
    self: Any,
    M: Any,
    cond: Any = None,
    rcond: Any = None,
    lower: bool = True,
    *args: Any,
    **options: Any,
) -> None:
    """SciPy whitens by eigenvectors, which have no derivative at a multiple of the identity."""
    plainly(_Decomposition.__init__, self, M, cond, rcond, lower, *args, **options)
    self._M = np.asarray(M)
    factor = np.linalg.cholesky(from_lower(self._M if lower else self._M.T))
    self.U = np.linalg.inv(factor).T
    self.log_pdet = 2 * np.sum(np.log(np.diagonal(factor)))
