"""The non-central t and F distributions, by the point and the non-centrality."""

from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.scipy.special.records import refused, special_function


def _moment(k: int, t: Any, df: Any, nc: Any) -> Any:
    """The mean of `w**k * phi(t * w / sqrt(df) - nc)`, where `w` has the chi distribution."""
    raised = df + (k - 1)
    scale = 2 ** (0.5 * (k - 1)) * special.poch(0.5 * df, 0.5 * (k - 1)) * np.sqrt(raised)
    return scale * _ufuncs._nct_pdf(t * np.sqrt(raised / df), raised, nc)


def _t_shift(t: Any, df: Any, nc: Any) -> Any:
    """The slope of the distribution function in `nc`, after an integration by parts."""
    first, second = _moment(1, t, df, nc), _moment(2, t, df, nc)
    return (mulz(first, t * nc / np.sqrt(df)) - mulz(second, 1 + t * t / df)) / df


def _t_pull(k: int, t: Any, df: Any, nc: Any) -> Any:
    return mulz(_moment(k + 1, t, df, nc), t / np.sqrt(df)) - nc * _moment(k, t, df, nc)


special_function(
    _ufuncs._nct_pdf,
    lambda t, df, nc, y: -_t_pull(2, t, df, nc) / df,
    refused(_ufuncs._nct_pdf, 1),
    lambda t, df, nc, y: _t_pull(1, t, df, nc) / np.sqrt(df),
)
special_function(
    special.nctdtr,
    lambda df, nc, t, y: _t_shift(t, df, nc),
    lambda df, nc, t, y: _ufuncs._nct_pdf(t, df, nc),
)
special_function(
    _ufuncs._nct_sf,
    lambda t, df, nc, y: -_ufuncs._nct_pdf(t, df, nc),
    refused(_ufuncs._nct_sf, 1),
    lambda t, df, nc, y: -_t_shift(t, df, nc),
)
special_function(
    special.nctdtrit,
    lambda df, nc, p, t: -_t_shift(t, df, nc) / _ufuncs._nct_pdf(t, df, nc),
    lambda df, nc, p, t: 1 / _ufuncs._nct_pdf(t, df, nc),
)


# The F distribution is a Poisson mixture, whose next term has two more degrees of freedom.


def _next_density(x: Any, m: Any, n: Any, nc: Any) -> Any:
    return m / (m + 2) * _ufuncs._ncf_pdf(x * m / (m + 2), m + 2, n, nc)


def _f_shift(x: Any, m: Any, n: Any, nc: Any) -> Any:
    """The slope of the distribution function in `nc`, from the tail that has the digits."""
    lower, moved = special.ncfdtr(m, n, nc, x), x * m / (m + 2)
    upper = _ufuncs._ncf_sf(x, m, n, nc) - _ufuncs._ncf_sf(moved, m + 2, n, nc)
    return 0.5 * np.where(lower < 0.5, special.ncfdtr(m + 2, n, nc, moved) - lower, upper)


def _f_density_slope(x: Any, m: Any, n: Any, nc: Any, y: Any) -> Any:
    rate = m / (n + m * x)
    own = y * ((0.5 * m - 1) / x - 0.5 * (m + n) * rate)
    return own + 0.5 * nc * _next_density(x, m, n, nc) * (1 / x - rate)


special_function(
    _ufuncs._ncf_pdf,
    _f_density_slope,
    *[refused(_ufuncs._ncf_pdf, k) for k in (1, 2)],
    lambda x, m, n, nc, y: 0.5 * (_next_density(x, m, n, nc) - y),
)
special_function(
    special.ncfdtr,
    lambda m, n, nc, x, y: _f_shift(x, m, n, nc),
    lambda m, n, nc, x, y: _ufuncs._ncf_pdf(x, m, n, nc),
)
special_function(
    _ufuncs._ncf_sf,
    lambda x, m, n, nc, y: -_ufuncs._ncf_pdf(x, m, n, nc),
    *[refused(_ufuncs._ncf_sf, k) for k in (1, 2)],
    lambda x, m, n, nc, y: -_f_shift(x, m, n, nc),
)
special_function(
    special.ncfdtri,
    lambda m, n, nc, p, x: -_f_shift(x, m, n, nc) / _ufuncs._ncf_pdf(x, m, n, nc),
    lambda m, n, nc, p, x: 1 / _ufuncs._ncf_pdf(x, m, n, nc),
)
special_function(
    special.chndtrix,
    lambda p, df, nc, x: 1 / _ufuncs._ncx2_pdf(x, df, nc),
    refused(special.chndtrix, 1),
    lambda p, df, nc, x: _ufuncs._ncx2_pdf(x, df + 2, nc) / _ufuncs._ncx2_pdf(x, df, nc),
)
