"""The ufuncs that are distribution functions, their inverses, or densities."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs, betaln

from adcompiler._library.helpers import present
from adcompiler._library.numpy.elementwise.kernels import digamma, mulz
from adcompiler._library.numpy.elementwise.series import refuse_where
from adcompiler._library.registry import Function
from adcompiler._library.scipy.special.error_functions import ROOT_HALF, ROOT_TWO_PI
from adcompiler._library.scipy.special.gamma import digamma_gap
from adcompiler._library.scipy.special.incomplete import (
    beta_density,
    beta_kernel,
    beta_shape_slope,
    gamma_density,
    gamma_shape_slope,
)
from adcompiler._library.scipy.special.records import special_function, taking

Slopes = Sequence[Function | None]  # of a distribution function, without its value as a parameter


def _distribution(lower: str, upper: str, *slopes: Function | None) -> None:
    """The functions of these names that SciPy has, for the two tails. None is a flat argument."""
    for names, sign in (lower, 1), (upper, -1):
        for ufunc in present(_ufuncs, names):
            special_function(
                ufunc, *[slope and _signed(slope, sign, ufunc.nin) for slope in slopes]
            )


def _signed(slope: Function, sign: int, count: int) -> Function:
    return taking(count, lambda *args: sign * slope(*args[:-1]))


def _inverse(name: str, sign: int, *slopes: Function | None) -> None:
    """Of a distribution with these slopes, or of its upper tail for a sign of -1."""
    ufunc, (*of_shapes, density) = getattr(_ufuncs, name), slopes
    assert density is not None

    def in_shape(slope: Function) -> Function:
        if ufunc.nin == 2:
            return lambda a, p, x: mulz(slope(a, x), -1 / density(a, x))
        return lambda a, b, p, x: mulz(slope(a, b, x), -1 / density(a, b, x))

    in_chance: dict[int, Function] = {
        2: lambda a, p, x: sign / density(a, x),
        3: lambda a, b, p, x: sign / density(a, b, x),
    }
    special_function(ufunc, *[s and in_shape(s) for s in of_shapes], in_chance[ufunc.nin])


_GAMMA: Slopes = gamma_shape_slope, gamma_density
_CHI_SQUARED: Slopes = (
    lambda df, x: 0.5 * gamma_shape_slope(0.5 * df, 0.5 * x),
    lambda df, x: 0.5 * gamma_density(0.5 * df, 0.5 * x),
)
_GAMMA_WITH_RATE: Slopes = (
    lambda rate, a, x: a / rate * gamma_density(a + 1, rate * x),
    lambda rate, a, x: gamma_shape_slope(a, rate * x),
    lambda rate, a, x: rate * gamma_density(a, rate * x),
)
_POISSON: Slopes = None, lambda k, mean: -gamma_density(np.floor(k) + 1, mean)
_BETA: Slopes = (
    lambda a, b, x: beta_shape_slope(a, b, x, 1 - x),
    lambda a, b, x: -beta_shape_slope(b, a, 1 - x, x),
    beta_density,
)
_distribution("gammainc", "gammaincc", *_GAMMA)
_inverse("gammaincinv", 1, *_GAMMA)
_inverse("gammainccinv", -1, *_GAMMA)
_distribution("chdtr", "chdtrc", *_CHI_SQUARED)
_inverse("chdtri", -1, *_CHI_SQUARED)
_distribution("gdtr", "gdtrc", *_GAMMA_WITH_RATE)
_inverse("gdtrix", 1, *_GAMMA_WITH_RATE)
_distribution("pdtr", "pdtrc", *_POISSON)
_inverse("pdtri", 1, *_POISSON)
_distribution("betainc", "betaincc", *_BETA)
_inverse("betaincinv", 1, *_BETA)
_inverse("betainccinv", -1, *_BETA)


def _binomial_slope(k: Any, n: Any, p: Any) -> Any:
    return np.where((k >= 0) & (k < n), -beta_density(k + 1, n - k, p), 0)


_BINOMIAL: Slopes = None, None, lambda k, n, p: _binomial_slope(np.floor(k), np.floor(n), p)
_WAITING: Slopes = None, None, lambda k, n, p: beta_density(np.floor(n), np.floor(k) + 1, p)
_distribution("bdtr", "bdtrc", *_BINOMIAL)
_inverse("bdtri", 1, *_BINOMIAL)
_distribution("nbdtr", "nbdtrc", *_WAITING)
_inverse("nbdtri", 1, *_WAITING)
_SMOOTH_BINOMIAL: Slopes = (
    lambda k, n, p: (
        -beta_shape_slope(n - k, k + 1, 1 - p, p) - beta_shape_slope(k + 1, n - k, p, 1 - p)
    ),
    lambda k, n, p: beta_shape_slope(n - k, k + 1, 1 - p, p),
    _binomial_slope,
)
_SMOOTH_WAITING: Slopes = (
    lambda k, n, p: -beta_shape_slope(k + 1, n, 1 - p, p),
    lambda k, n, p: beta_shape_slope(n, k + 1, p, 1 - p),
    lambda k, n, p: beta_density(n, k + 1, p),
)
_distribution("_binom_cdf", "_binom_sf", *_SMOOTH_BINOMIAL)
_distribution("_nbinom_cdf", "_nbinom_sf", *_SMOOTH_WAITING)


def _student_density(df: Any, t: Any) -> Any:
    return np.exp(-0.5 * (df + 1) * np.log1p(t * t / df) - betaln(0.5 * df, 0.5)) / np.sqrt(df)


def _student_slope(df: Any, t: Any) -> Any:
    """In the degrees of freedom. The tail has a square root at t = 0, which the line avoids."""
    tail = beta_shape_slope(0.5 * df, 0.5, df / (df + t * t), 1 / (1 + df / (t * t)))
    line = mulz(_student_density(df, t), 0.5 * t)
    central = line * digamma_gap(0.5 * df, 0.5)
    return np.where(np.abs(t) < 1e-9, central, -0.25 * np.sign(t) * tail) - line / df


_distribution("stdtr", "", _student_slope, _student_density)
_inverse("stdtrit", 1, _student_slope, _student_density)


def _fisher_density(m: Any, n: Any, x: Any) -> Any:
    log_scale = 0.5 * m * np.log(m / n) - 0.5 * (m + n) * np.log1p(m * x / n)
    power = np.where(x == 0, x, 1) ** (0.5 * m - 1)
    logarithm = (0.5 * m - 1) * np.log(np.where(x == 0, 1, x)) + log_scale
    return np.where(x == np.inf, 0, mulz(power, np.exp(logarithm - betaln(0.5 * m, 0.5 * n))))


def _fisher_slopes(m: Any, n: Any, x: Any) -> tuple[Any, Any]:
    share, rest = 1 / (1 + n / (m * x)), n / (m * x + n)
    moment = np.where((x == 0) | (x == np.inf), 0, x * _fisher_density(m, n, x))
    return (
        0.5 * beta_shape_slope(0.5 * m, 0.5 * n, share, rest) + moment / m,
        -0.5 * beta_shape_slope(0.5 * n, 0.5 * m, rest, share) - moment / n,
    )


_FISHER: Slopes = (
    lambda m, n, x: _fisher_slopes(m, n, x)[0],
    lambda m, n, x: _fisher_slopes(m, n, x)[1],
    _fisher_density,
)
_distribution("fdtr", "fdtrc", *_FISHER)
_inverse("fdtri", 1, *_FISHER)


def solved_for(name: str, position: int, cdf: Function, slopes: Slopes) -> None:
    """An inverse in a parameter, which takes the chance in that parameter's place.

    Where no value has that chance, SciPy gives an end of its search.
    """
    own: Any = slopes[position]

    def in_argument(place: int) -> Function:
        slope: Any = slopes[place] if place != position else lambda *args: -1

        def partial(*args: Any) -> Any:
            chance, y = args[position], args[-1]
            point = *args[:position], y, *args[position + 1 : -1]
            missed = np.abs(cdf(*point) - chance)  # some searches stop at four digits
            is_end = missed > np.where(y == 0, 1e-9, 1e-3) * chance
            refuse_where(is_end & (y != 0))
            return np.where(is_end, 0, -slope(*point) / own(*point))

        return taking(len(slopes), partial)

    special_function(getattr(_ufuncs, name), *map(in_argument, range(len(slopes))))


solved_for("chdtriv", 0, special.chdtr, _CHI_SQUARED)
solved_for("stdtridf", 0, special.stdtr, (_student_slope, _student_density))
solved_for("fdtridfd", 1, special.fdtr, _FISHER)
solved_for("gdtria", 0, special.gdtr, _GAMMA_WITH_RATE)
solved_for("gdtrib", 1, special.gdtr, _GAMMA_WITH_RATE)
solved_for("btdtria", 0, special.betainc, _BETA)
solved_for("btdtrib", 1, special.betainc, _BETA)
# These take a count to be any real number.
for _position, _last in enumerate("kn"):
    solved_for(
        "bdtri" + _last,
        _position,
        lambda k, n, p: special.betaincc(k + 1, n - k, p),
        _SMOOTH_BINOMIAL,
    )
    solved_for(
        "nbdtri" + _last, _position, lambda k, n, p: special.betainc(n, k + 1, p), _SMOOTH_WAITING
    )
solved_for(
    "pdtrik",
    0,
    lambda k, mean: special.gammaincc(k + 1, mean),
    (lambda k, mean: -gamma_shape_slope(k + 1, mean), lambda k, mean: -gamma_density(k + 1, mean)),
)


def _kolmogorov_slope(x: Any) -> Any:
    """From the series in exp(-2 x**2), or for a small x from its theta transform."""
    large, small = 0.0, 0.0
    for k in range(1, 7):
        exponent = np.square((2 * k - 1) * math.pi / x) / 8
        small = small - mulz(np.exp(-exponent), ROOT_TWO_PI * (2 * exponent - 1) / (x * x))
        large = large + mulz(np.exp(-2 * k * k * x * x), (-1) ** k * 8 * k * k * x)
    return np.where(x < 1, np.where(x > 0, small, 0), large)


special_function(special.kolmogorov, lambda x, y: _kolmogorov_slope(x))
special_function(special.kolmogi, lambda p, x: 1 / _kolmogorov_slope(x))
special_function(special.smirnov, None, lambda n, d, y: _ufuncs._smirnovp(n, d))
special_function(special.smirnovi, None, lambda n, p, d: 1 / _ufuncs._smirnovp(n, d))


def _kernel_slope(p: Any, q: Any, x: Any, log_scale: Any) -> Any:
    """That of `beta_kernel` in x."""
    rising = mulz(p, beta_kernel(p - 1, q, x, log_scale))
    return rising - mulz(q, beta_kernel(p, q - 1, x, log_scale))


def _log_ways(k: Any, n: Any) -> Any:
    return -np.log1p(n) - betaln(n - k + 1, k + 1)


def _skew_slopes(x: Any, loc: Any, scale: Any, a: Any) -> tuple[Any, Any, Any]:
    z = (x - loc) / scale
    density = np.exp(-0.5 * z * z) / ROOT_TWO_PI * special.erfc(-ROOT_HALF * a * z) / scale
    return density, mulz(density, -z), -np.exp(-0.5 * z * z * (1 + a * a)) / (math.pi * (1 + a * a))


def _skew_quantile(sign: int) -> Slopes:
    def rate(k: int, *point: Any) -> Any:
        slopes = _skew_slopes(*point)
        return -slopes[k] / slopes[0]

    return (
        lambda p, loc, scale, a, x: sign / _skew_slopes(x, loc, scale, a)[0],
        lambda p, loc, scale, a, x: 1,
        lambda p, loc, scale, a, x: rate(1, x, loc, scale, a),
        lambda p, loc, scale, a, x: rate(2, x, loc, scale, a),
    )


def _passage_quantile(sign: int) -> Slopes:
    """Of the inverse Gaussian distribution, which scales as its mean and its shape do together."""

    def log_density(mean: Any, shape: Any, x: Any) -> Any:
        return 0.5 * (np.log(shape / (2 * math.pi * x**3)) - shape / x * np.square(x / mean - 1))

    def in_mean(mean: Any, shape: Any, x: Any) -> Any:
        mills = special.erfcx(ROOT_HALF * np.sqrt(shape / x) * (x / mean + 1))
        return ROOT_TWO_PI * np.sqrt(shape * x**3) / (mean * mean) * mills

    return (
        lambda p, mean, shape, x: sign * np.exp(-log_density(mean, shape, x)),
        lambda p, mean, shape, x: in_mean(mean, shape, x),
        lambda p, mean, shape, x: (x - mean * in_mean(mean, shape, x)) / shape,
    )


# What `scipy.stats` calls.
_OTHERS: dict[str, Slopes] = {
    "_beta_pdf": (
        lambda x, a, b, y: _kernel_slope(a - 1, b - 1, x, -betaln(a, b)),
        lambda x, a, b, y: mulz(y, np.log(x) + digamma_gap(a, b)),
        lambda x, a, b, y: mulz(y, np.log1p(-x) + digamma_gap(b, a)),
    ),
    "_beta_ppf": (
        lambda p, a, b, x: 1 / beta_density(a, b, x),
        lambda p, a, b, x: mulz(beta_shape_slope(a, b, x, 1 - x), -1 / beta_density(a, b, x)),
        lambda p, a, b, x: mulz(beta_shape_slope(b, a, 1 - x, x), 1 / beta_density(a, b, x)),
    ),
    "_binom_pmf": (
        lambda k, n, p, y: mulz(y, np.log(p / (1 - p)) + digamma(n - k + 1) - digamma(k + 1)),
        lambda k, n, p, y: mulz(y, np.log1p(-p) + digamma_gap(n - k + 1, k)),
        lambda k, n, p, y: _kernel_slope(k, n - k, p, _log_ways(k, n)),
    ),
    "_nbinom_pmf": (
        lambda k, n, p, y: mulz(y, np.log1p(-p) + digamma_gap(k + 1, n - 1)),
        lambda k, n, p, y: mulz(y, np.log(p) + digamma_gap(n, k)),
        lambda k, n, p, y: _kernel_slope(n, k, p, -np.log(n + k) - betaln(n, k + 1)),
    ),
    "_cauchy_ppf": (
        lambda p, loc, scale, y: math.pi * scale / np.square(np.sin(math.pi * p)),
        lambda p, loc, scale, y: 1,
        lambda p, loc, scale, y: -1 / np.tan(math.pi * p),
    ),
    "_cauchy_isf": (
        lambda p, loc, scale, y: -math.pi * scale / np.square(np.sin(math.pi * p)),
        lambda p, loc, scale, y: 1,
        lambda p, loc, scale, y: 1 / np.tan(math.pi * p),
    ),
    "_skewnorm_ppf": _skew_quantile(1),
    "_skewnorm_isf": _skew_quantile(-1),
    "_invgauss_ppf": _passage_quantile(1),
    "_invgauss_isf": _passage_quantile(-1),
    "_cosine_cdf": (lambda x, y: np.where(np.abs(x) < math.pi, np.cos(x / 2) ** 2 / math.pi, 0),),
    "_cosine_invcdf": (lambda p, x: math.pi / np.cos(x / 2) ** 2,),
    "_skewnorm_cdf": (
        lambda x, loc, scale, a, y: _skew_slopes(x, loc, scale, a)[0],
        lambda x, loc, scale, a, y: -_skew_slopes(x, loc, scale, a)[0],
        lambda x, loc, scale, a, y: _skew_slopes(x, loc, scale, a)[1],
        lambda x, loc, scale, a, y: _skew_slopes(x, loc, scale, a)[2],
    ),
}
for _name, _partials in _OTHERS.items():
    for _ufunc in present(_ufuncs, _name):
        special_function(_ufunc, *_partials)
