"""The multivariate normal and t distributions, and Dirichlet's.

The tape goes through SciPy's source. Typed code has the usual case, and leaves to the tape whatever
SciPy would reject or treat as singular.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.stats import _multivariate
from scipy.stats._covariance import CovViaPSD

from adcompiler._library.engine import is_less, same_length, unavailable
from adcompiler._library.helpers import plainly, through_source
from adcompiler._library.numpy.linalg.matrices import from_lower
from adcompiler._library.registry import Function, declare, special_case

LOG_TWO_PI = math.log(2 * math.pi)
_SINGULAR = float(1e6 * np.finfo(float).eps)  # SciPy's least ratio of eigenvalues
_Decomposition = _multivariate._PSD
_FrozenNormal, _FrozenT = (
    _multivariate.multivariate_normal_frozen,
    _multivariate.multivariate_t_frozen,
)
_FrozenDirichlet = _multivariate.dirichlet_frozen


def _has_full_rank(self: Any, M: Any, *args: Any, **options: Any) -> bool:
    return bool(_Decomposition(M, *args, **options).rank == len(M))


def _typed_decomposition(self: Any, M: Any) -> None:
    factor = np.linalg.cholesky(M)
    self.U, self.rank = np.linalg.inv(factor).T, len(M)
    self.log_pdet = 2 * np.sum(np.log(np.diagonal(factor)))
    # The traces of the matrix and its inverse bound the extreme eigenvalues.
    if not _SINGULAR * np.trace(M) * np.sum(self.U * self.U) < 1 or not np.all(np.isfinite(M)):
        raise ValueError


through_source(_Decomposition.__init__, typed=_typed_decomposition)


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


def _centre_and_spread(centre: Any, spread: Any) -> tuple[Any, Any]:
    """A vector, and the decomposition of a matrix that may be given as a number or a diagonal."""
    spread = np.asarray(1.0 if spread is None else spread, np.float64)
    if centre is None:
        centre = np.zeros(len(spread) if spread.ndim == 2 else 1)
    centre = np.atleast_1d(np.asarray(centre, np.float64))
    if centre.ndim > 1 or spread.ndim > 2:
        raise NotImplementedError
    if spread.ndim < 2:
        spread = np.diag(spread) if spread.ndim else spread * np.eye(len(centre))
    if spread.shape != (len(centre), len(centre)):
        raise ValueError
    return centre, _Decomposition(spread)


def _squared_distances(x: Any, centre: Any, decomposition: Any) -> Any:
    if decomposition.rank != len(centre):
        raise ValueError
    x = np.asarray(x, np.float64)
    if x.ndim == 1 and len(centre) == 1:
        x = x[:, None]
    return np.squeeze(np.sum(np.square((x - centre) @ decomposition.U), axis=-1))[()]


def _log_normal(x: Any, centre: Any, decomposition: Any) -> Any:
    squares = _squared_distances(x, centre, decomposition)
    return -0.5 * (len(centre) * LOG_TWO_PI + decomposition.log_pdet + squares)


def _log_student(x: Any, centre: Any, decomposition: Any, df: Any) -> Any:
    df = 1 if df is None else df
    if not 0 < df < np.inf:
        raise ValueError
    squares, half = _squared_distances(x, centre, decomposition), 0.5 * len(centre)
    constant = special.gammaln(half) - special.betaln(0.5 * df, half) - half * np.log(df * math.pi)
    return constant - 0.5 * decomposition.log_pdet - (0.5 * df + half) * np.log1p(squares / df)


def _normal(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    return _log_normal(x, *_centre_and_spread(mean, cov))


def _student(x: Any, loc: Any = None, shape: Any = 1, df: Any = 1) -> Any:
    return _log_student(x, *_centre_and_spread(loc, shape), df)


def _concentrations(alpha: Any) -> Any:
    alpha = np.asarray(alpha)
    if alpha.ndim != 1 or np.any(alpha <= 0):
        raise ValueError
    return alpha


def _dirichlet(x: Any, alpha: Any) -> Any:
    """The points are columns, and may lack their last coordinate."""
    alpha, x = _concentrations(alpha), np.asarray(x)
    if x.ndim not in (1, 2):
        raise NotImplementedError
    if is_less(len(x), len(alpha)):
        x = np.concatenate([x, 1 - np.sum(x, axis=0, keepdims=True)])
    same_length(len(x), len(alpha))
    is_outside = (x.T < 0) | (x.T > 1) | ((x.T == 0) & (alpha < 1))
    if np.any(is_outside) or np.any(np.abs(np.sum(x, axis=0) - 1) > 1e-9):
        raise ValueError
    constant = special.gammaln(np.sum(alpha)) - np.sum(special.gammaln(alpha))
    return np.squeeze(constant + np.sum(special.xlogy(alpha - 1, x.T), axis=-1))[()]


def _multinomial(x: Any, n: Any, p: Any) -> Any:
    x, p = np.asarray(x), np.asarray(p)
    if x.dtype.kind not in "iu" or p.dtype != np.float64 or not (x.ndim and p.ndim):
        raise NotImplementedError
    same_length(x.shape[-1], p.shape[-1])
    is_simplex = np.all(p >= 0) and np.all(np.abs(1 - np.sum(p, -1)) <= 10 * np.finfo(float).eps)
    if not (is_simplex and np.all(x >= 0) and np.all(np.sum(x, -1) == n)):
        raise ValueError
    return special.gammaln(n + 1) + np.sum(special.xlogy(x, p) - special.gammaln(x + 1), -1)


def _log_wishart(x: Any, df: Any, scale: Any, sign: int) -> Any:
    """Or the inverse Wishart's, for a sign of -1."""
    x, scale = np.asarray(x, np.float64), np.asarray(scale, np.float64)
    if x.ndim != 2 or scale.ndim != 2 or np.ndim(df):
        raise NotImplementedError
    same_length(n := len(x), len(scale))
    if not (n - 1 < df < np.inf and np.isfinite(np.sum(x) + np.sum(scale))):
        raise ValueError
    own, theirs = np.linalg.cholesky(x), np.linalg.cholesky(scale)
    if sign > 0:  # SciPy reads the whole of x for this term
        trace = np.trace(np.linalg.solve(from_lower(scale), x))
    else:
        trace = np.sum(np.square(np.linalg.solve(own, theirs)))
    logs = [np.sum(np.log(np.diagonal(factor))) for factor in (own, theirs)]
    gammas = np.sum(special.gammaln(0.5 * (df - np.arange(n)))) + n * (n - 1) / 4 * math.log(
        math.pi
    )
    powers = (sign * df - n - 1) * logs[0] - sign * df * logs[1]
    return powers - 0.5 * trace - 0.5 * df * n * math.log(2) - gammas


declare(stats.multinomial.logpmf, typed=_multinomial)
declare(stats.multinomial.pmf, typed=lambda x, n, p: np.exp(_multinomial(x, n, p)))
declare(stats.wishart.logpdf, typed=lambda x, df, scale: _log_wishart(x, df, scale, 1))
declare(stats.invwishart.logpdf, typed=lambda x, df, scale: _log_wishart(x, df, scale, -1))


def _densities(owner: Any, log_density: Function) -> None:
    declare(owner.logpdf, typed=log_density)
    declare(owner.pdf, typed=lambda *args, **named: np.exp(log_density(*args, **named)))


_densities(stats.multivariate_normal, _normal)
_densities(stats.multivariate_t, _student)
_densities(stats.dirichlet, _dirichlet)
_densities(_FrozenNormal, lambda self, x: _log_normal(x, self.mean, self.cov_object._psd))
_densities(_FrozenT, lambda self, x: _log_student(x, self.loc, self.shape_info, self.df))
_densities(_FrozenDirichlet, lambda self, x: _dirichlet(x, self.alpha))


def _freeze_normal(self: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> None:
    self.mean, decomposition = _centre_and_spread(mean, cov)
    self.cov_object, self._dist = CovViaPSD(decomposition), unavailable()


def _freeze_student(
    self: Any, loc: Any = None, shape: Any = 1, df: Any = 1, allow_singular: bool = False
) -> None:
    self.loc, self.shape_info = _centre_and_spread(loc, shape)
    self.df, self._dist = 1 if df is None else df, unavailable()
    if not 0 < self.df < np.inf:
        raise ValueError


def _freeze_dirichlet(self: Any, alpha: Any) -> None:
    self.alpha, self._dist = _concentrations(alpha), unavailable()


def _hold_decomposition(self: Any, psd: Any) -> None:
    self._psd = psd


def _freezing(distribution: Any, frozen: Any, initialise: Function) -> None:
    declare(distribution, typed=lambda *args, **named: frozen(*args, **named))
    declare(frozen.__init__, typed=initialise)


declare(CovViaPSD.__init__, typed=_hold_decomposition)
_freezing(stats.multivariate_normal, _FrozenNormal, _freeze_normal)
_freezing(stats.multivariate_t, _FrozenT, _freeze_student)
_freezing(stats.dirichlet, _FrozenDirichlet, _freeze_dirichlet)
