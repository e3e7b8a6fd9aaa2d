"""The non-central chi-squared, F and t distributions."""

from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from adcompiler._library.numpy.elementwise.kernels import digamma, mulz
from adcompiler._library.numpy.elementwise.series import steps
from adcompiler._library.registry import Function
from adcompiler._library.scipy.special.distributions import solved_for
from adcompiler._library.scipy.special.error_functions import ROOT_HALF, ROOT_TWO_PI
from adcompiler._library.scipy.special.gamma import digamma_gap
from adcompiler._library.scipy.special.incomplete import (
    beta_kernel,
    beta_shape_slope,
    gamma_density,
    gamma_shape_slope,
)
from adcompiler._library.scipy.special.records import special_function, taking


def _tails(lower: Any, upper: Any, slopes: tuple[Function, ...], point: int) -> None:
    """The slopes are those of the lower tail. The upper one has the argument `point` first."""

    def of_lower(slope: Function) -> Function:
        return taking(len(slopes), lambda *args: slope(*args[:-1]))

    def of_upper(slope: Function) -> Function:
        return taking(len(slopes), lambda x, *args: -slope(*args[:point], x, *args[point:-1]))

    special_function(lower, *map(of_lower, slopes))
    special_function(upper, *map(of_upper, [slopes[point], *slopes[:point], *slopes[point + 1 :]]))


# The chi-squared and F distributions are Poisson mixtures of central ones, in which each term
# has two more degrees of freedom than the last.


def _mixture(term: Function, a: Any, others: Any, nc: Any, peak: Any) -> Any:
    """The mean of `term(a + j, *others)`. Far from `peak` its terms are negligible."""
    peak = np.where(np.isfinite(peak), peak, 0)
    reach, total = 15 + 9 * np.sqrt(peak), 0.0
    first = np.floor(np.maximum(peak - reach, 0))
    for n in steps(peak + reach - first):
        total = total + gamma_density(first + n, 0.5 * nc) * term(a + first + (n - 1), *others)
    return total


def _chi_mixture(term: Function, x: Any, df: Any, nc: Any) -> Any:
    peak = np.sqrt(df * df / 16 + 0.25 * nc * x) - 0.25 * df
    return 0.5 * _mixture(term, 0.5 * df, (0.5 * x,), nc, peak)


def _gamma_density_slope(a: Any, x: Any) -> Any:
    return mulz(gamma_density(a, x), np.log(x) - digamma(a))


def _chi_density_slope(x: Any, df: Any, nc: Any, y: Any) -> Any:
    return y * ((0.5 * df - 1) / x - 0.5) + 0.5 * nc / x * _ufuncs._ncx2_pdf(x, df + 2, nc)


_CHI_SQUARED = (
    lambda x, df, nc: _ufuncs._ncx2_pdf(x, df, nc),
    lambda x, df, nc: _chi_mixture(gamma_shape_slope, x, df, nc),
    lambda x, df, nc: -_ufuncs._ncx2_pdf(x, df + 2, nc),
)
special_function(
    _ufuncs._ncx2_pdf,
    _chi_density_slope,
    lambda x, df, nc, y: 0.5 * _chi_mixture(_gamma_density_slope, x, df, nc),
    lambda x, df, nc, y: 0.5 * (_ufuncs._ncx2_pdf(x, df + 2, nc) - y),
)
_tails(special.chndtr, _ufuncs._ncx2_sf, _CHI_SQUARED, 0)
for _position, _name in enumerate(["chndtrix", "chndtridf", "chndtrinc"]):
    solved_for(_name, _position, special.chndtr, _CHI_SQUARED)


def _f_mixture(term: Function, x: Any, m: Any, n: Any, nc: Any) -> Any:
    share, rest = 1 / (1 + n / (m * x)), n / (m * x + n)
    middle = 0.25 * (nc * share - m)
    peak = middle + np.sqrt(middle * middle + 0.25 * nc * share * (m + n))
    return 0.5 * _mixture(term, 0.5 * m, (0.5 * n, share, rest), nc, peak)


def _second_shape_slope(a: Any, b: Any, x: Any, rest: Any) -> Any:
    return -beta_shape_slope(b, a, rest, x)


def _kernel_in_first(a: Any, b: Any, x: Any, rest: Any) -> Any:
    return mulz(beta_kernel(a, b, x, -special.betaln(a, b)), np.log(x) + digamma_gap(a, b))


def _kernel_in_second(a: Any, b: Any, x: Any, rest: Any) -> Any:
    return _kernel_in_first(b, a, rest, x)


def _next_density(x: Any, m: Any, n: Any, nc: Any) -> Any:
    return m / (m + 2) * _ufuncs._ncf_pdf(x * m / (m + 2), m + 2, n, nc)


def _f_shift(m: Any, n: Any, nc: Any, x: Any) -> Any:
    """The slope of the distribution function in `nc`, from the tail that has the digits."""
    lower, moved = special.ncfdtr(m, n, nc, x), x * m / (m + 2)
    upper = _ufuncs._ncf_sf(x, m, n, nc) - _ufuncs._ncf_sf(moved, m + 2, n, nc)
    return 0.5 * np.where(lower < 0.5, special.ncfdtr(m + 2, n, nc, moved) - lower, upper)


def _f_density_slope(x: Any, m: Any, n: Any, nc: Any, y: Any) -> Any:
    rate = m / (n + m * x)
    own = y * ((0.5 * m - 1) / x - 0.5 * (m + n) * rate)
    return own + 0.5 * nc * _next_density(x, m, n, nc) * (1 / x - rate)


def _f_stretch(x: Any, m: Any, n: Any, nc: Any) -> Any:
    """The degrees of freedom also scale x, by m / n. This is the slope in the logarithm of that."""
    return np.where((x == 0) | (x == np.inf), 0, x * _ufuncs._ncf_pdf(x, m, n, nc))


def _f_density_in(term: Function, scale: Any, x: Any, m: Any, n: Any, nc: Any, y: Any) -> Any:
    found = _f_mixture(term, x, m, n, nc) / x + (y + x * _f_density_slope(x, m, n, nc, y)) / scale
    return np.where(y == 0, 0, found)


_FISHER = (
    lambda m, n, nc, x: _f_mixture(beta_shape_slope, x, m, n, nc) + _f_stretch(x, m, n, nc) / m,
    lambda m, n, nc, x: _f_mixture(_second_shape_slope, x, m, n, nc) - _f_stretch(x, m, n, nc) / n,
    _f_shift,
    lambda m, n, nc, x: _ufuncs._ncf_pdf(x, m, n, nc),
)
special_function(
    _ufuncs._ncf_pdf,
    _f_density_slope,
    lambda x, m, n, nc, y: _f_density_in(_kernel_in_first, m, x, m, n, nc, y),
    lambda x, m, n, nc, y: _f_density_in(_kernel_in_second, -n, x, m, n, nc, y),
    lambda x, m, n, nc, y: 0.5 * (_next_density(x, m, n, nc) - y),
)
_tails(special.ncfdtr, _ufuncs._ncf_sf, _FISHER, 3)
for _position, _name in enumerate(["ncfdtridfn", "ncfdtridfd", "ncfdtrinc", "ncfdtri"]):
    solved_for(_name, _position, special.ncfdtr, _FISHER)


def _moment(k: int, t: Any, df: Any, nc: Any) -> Any:
    """The mean of `w**k * phi(t * w / sqrt(df) - nc)`, where `w` has the chi distribution."""
    raised = df + (k - 1)
    scale = 2 ** (0.5 * (k - 1)) * special.poch(0.5 * df, 0.5 * (k - 1)) * np.sqrt(raised)
    return scale * _ufuncs._nct_pdf(t * np.sqrt(raised / df), raised, nc)


def _t_shift(df: Any, nc: Any, t: Any) -> Any:
    """The slope of the distribution function in `nc`, after an integration by parts."""
    first, second = _moment(1, t, df, nc), _moment(2, t, df, nc)
    return (mulz(first, t * nc / np.sqrt(df)) - mulz(second, 1 + t * t / df)) / df


def _t_pull(k: int, t: Any, df: Any, nc: Any) -> Any:
    return mulz(_moment(k + 1, t, df, nc), t / np.sqrt(df)) - nc * _moment(k, t, df, nc)


def _t_freedom(t: Any, df: Any, nc: Any, is_density: bool) -> Any:
    """The slope in `df` of a mean over s = w / sqrt(df), by the trapezoidal rule in log(s)."""
    is_finite = np.isfinite(t + df + nc) & (df > 0)
    at_ends = np.where(np.isnan(t + df + nc) | (df <= 0), np.nan, 0)
    t, a, nc = (
        np.where(is_finite, t, 0),
        np.where(is_finite, 0.5 * df, 1),
        np.where(is_finite, nc, 0),
    )
    # The integrand's peak is at s = 1, or far in a tail at this smaller or larger s.
    middle = 0.5 * t * nc / (2 * a + t * t)
    peak = middle + np.sqrt(middle * middle + 2 * a / (2 * a + t * t))
    top = np.log(np.maximum(peak, 1) + 7 / np.sqrt(a))
    bottom = np.log(np.minimum(peak, 1)) - 20 / a - 5 / np.sqrt(a)
    step = 1 / np.ceil(9 + 3 * np.sqrt(a) + 2 * np.abs(nc))
    # The slope of the density has a mean of 0, so either tail serves. The lighter has the digits.
    side, total = np.where(t > nc, -1, 1), 0.0
    log_scale, offset = a * np.log(a) - a - special.gammaln(a), np.log(a) - digamma(a)
    for n in steps((top - bottom) / step):
        u = top - (n - 1) * step
        z, excess = t * np.exp(u) - nc, 2 * u - np.expm1(2 * u)
        if is_density:
            inner = np.exp(u - 0.5 * z * z) / ROOT_TWO_PI
        else:
            inner = 0.5 * side * special.erfc(-ROOT_HALF * side * z)
        total = total + inner * np.exp(log_scale + a * excess) * (offset + excess)
    return np.where(is_finite, total * step, at_ends)


_STUDENT = (
    lambda df, nc, t: _t_freedom(t, df, nc, False),
    _t_shift,
    lambda df, nc, t: _ufuncs._nct_pdf(t, df, nc),
)
special_function(
    _ufuncs._nct_pdf,
    lambda t, df, nc, y: -_t_pull(2, t, df, nc) / df,
    lambda t, df, nc, y: _t_freedom(t, df, nc, True),
    lambda t, df, nc, y: _t_pull(1, t, df, nc) / np.sqrt(df),
)
_tails(special.nctdtr, _ufuncs._nct_sf, _STUDENT, 2)
for _position, _name in enumerate(["nctdtridf", "nctdtrinc", "nctdtrit"]):
    solved_for(_name, _position, special.nctdtr, _STUDENT)
