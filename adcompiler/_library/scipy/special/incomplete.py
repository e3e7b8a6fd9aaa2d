"""The incomplete gamma and beta functions, their inverses, and the distributions built on them.

They have no closed derivative in a shape parameter. Where one is active, the derivatives are those
of a series or a continued fraction, while the value is still SciPy's.
"""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs, betaln, gammaln, xlog1py, xlogy

from adcompiler._errors import Refusal
from adcompiler._library.helpers import implicit, is_active, plainly, replaces, with_value
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.registry import Function, composite, primitive

_LARGEST_SHAPE = 1e7


def _gamma_density(x: Any, a: Any) -> Any:
    return np.exp(xlogy(a - 1, x) - x - gammaln(a))


def _beta_density(x: Any, a: Any, b: Any) -> Any:
    return np.exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))


def _lower_gamma(x: Any, a: Any) -> Any:
    return special.gammainc(a, x)


def _lower_beta(x: Any, a: Any, b: Any) -> Any:
    return special.betainc(a, b, x)


primitive(_lower_gamma, lambda g, y, x, a: mulz(g, np.where(x == np.inf, 0, _gamma_density(x, a))))
primitive(_lower_beta, lambda g, y, x, a, b: mulz(g, _beta_density(x, a, b)))


def _doubles(*values: Any) -> list[np.ndarray]:
    return list(np.broadcast_arrays(*[np.asarray(value, np.float64) for value in values]))


def _depth(shape: np.ndarray) -> int:
    """How many terms suffice. A test for convergence would stop before the derivatives do."""
    largest = plainly(np.max, shape, initial=0)
    if largest > _LARGEST_SHAPE:
        raise Refusal(f"cannot differentiate in a shape parameter as large as {largest:g}")
    return 100 + int(9 * math.sqrt(largest))


def _gamma_less_constant(a: Any, x: Any) -> Any:
    """Has the derivatives of `gammainc(a, x)`."""
    a, x = _doubles(a, x)
    if not is_active(a):
        return _lower_gamma(x, a)
    is_inside = (x > 0) & (a > 0) & np.isfinite(x) & np.isfinite(a)
    at_edges = _lower_gamma(x, plainly(np.array, a))
    a, x = np.where(is_inside, a, 1), np.where(is_inside, x, 1)
    is_low = x < a + 1
    low, high = np.where(is_low, x, 0), np.where(is_low, a + 1, x) - a - 1
    series, tail = 1.0, 0.0
    for n in range(_depth(a), 0, -1):
        series = 1 + series * low / (a + n)
        tail = n * (a - n) / (high + (2 * n + 2) + tail)
    scale = np.exp(a * np.log(x) - x - gammaln(a))
    return np.where(
        is_inside, scale * np.where(is_low, series / a, -1 / (high + 2 + tail)), at_edges
    )


def _beta_less_constant(a: Any, b: Any, x: Any) -> Any:
    """Has the derivatives of `betainc(a, b, x)`."""
    a, b, x = _doubles(a, b, x)
    if not (is_active(a) or is_active(b)):
        return _lower_beta(x, a, b)
    is_inside = (x > 0) & (x < 1) & (a > 0) & (b > 0) & np.isfinite(a + b)
    at_edges = _lower_beta(x, plainly(np.array, a), plainly(np.array, b))
    a, b, x = np.where(is_inside, a, 1), np.where(is_inside, b, 1), np.where(is_inside, x, 0.5)
    scale = np.exp(a * np.log(x) + b * np.log1p(-x) - betaln(a, b))
    is_low = x * (a + b + 2) < a + 1
    a, b, x = np.where(is_low, a, b), np.where(is_low, b, a), np.where(is_low, x, 1 - x)
    fraction = 1.0
    for m in range(_depth(a + b) // 3, -1, -1):
        level = a + 2 * m
        fraction = 1 + (m + 1) * (b - (m + 1)) * x / ((level + 1) * (level + 2) * fraction)
        fraction = 1 - (a + m) * (a + b + m) * x / (level * (level + 1) * fraction)
    return np.where(is_inside, np.where(is_low, scale, -scale) / (a * fraction), at_edges)


def _student(df: Any, t: Any) -> Any:
    df, t = _doubles(df, t)
    # Each form has a square root at one end, which the other avoids.
    is_central = np.abs(t) < 0.1
    near, far = np.where(is_central, t, 0), np.where(is_central, 1, t)
    ratio, term, series = near * near / (df + near * near), 1.0, 1.0
    for n in range(40):
        term = term * ratio * (0.5 * df + (n + 0.5)) / (n + 1.5)
        series = series + term
    log_density = 0.5 * (df + 1) * np.log1p(-ratio) - betaln(0.5 * df, 0.5) - 0.5 * np.log(df)
    tail = -0.5 * np.sign(far) * _beta_less_constant(0.5 * df, 0.5, df / (df + far * far))
    return np.where(is_central, near * np.exp(log_density) * series, tail)


def _skewed(z: Any, a: Any) -> Any:
    return special.ndtr(z) - 2 * special.owens_t(z, a)


def _like(function: Function, equivalent: Function) -> Function:
    """A definition with `function`'s value and `equivalent`'s derivatives."""

    def definition(*args: Any) -> Any:
        return with_value(plainly(function, *args), equivalent(*[np.asarray(arg) for arg in args]))

    return definition


def _binomial(k: Any, n: Any, p: Any) -> Any:
    """Has the derivatives of the chance of at most `k` successes."""
    is_uncertain = (k >= 0) & (k < n)
    k, n = np.where(is_uncertain, k, 0), np.where(is_uncertain, n, 1)
    return np.where(is_uncertain, -_beta_less_constant(k + 1, n - k, p), 0)


def _binomial_mass(k: Any, n: Any, p: Any) -> Any:
    # The powers, unlike their logarithms, have derivatives at p = 0 and p = 1.
    is_edge = (p == 0) | (p == 1)
    log_ways, inner = -np.log1p(n) - betaln(n - k + 1, k + 1), np.where(is_edge, 0.5, p)
    at_edge = np.exp(np.where(np.minimum(k, n - k) <= 2, log_ways, 0)) * p**k * (1 - p) ** (n - k)
    inside = np.exp(log_ways + k * np.log(inner) + (n - k) * np.log1p(-inner))
    return np.where(is_edge, at_edge, inside)


_EQUIVALENTS: dict[str, Function] = {
    "gammainc": _gamma_less_constant,
    "gammaincc": lambda a, x: -_gamma_less_constant(a, x),
    "chdtr": lambda df, x: _gamma_less_constant(df / 2, x / 2),
    "chdtrc": lambda df, x: -_gamma_less_constant(df / 2, x / 2),
    "pdtr": lambda k, mean: -_gamma_less_constant(np.floor(k) + 1, mean),
    "pdtrc": lambda k, mean: _gamma_less_constant(np.floor(k) + 1, mean),
    "betainc": _beta_less_constant,
    "betaincc": lambda a, b, x: -_beta_less_constant(a, b, x),
    "fdtr": lambda m, n, x: _beta_less_constant(m / 2, n / 2, m * x / (m * x + n)),
    "fdtrc": lambda m, n, x: _beta_less_constant(n / 2, m / 2, n / (m * x + n)),
    "stdtr": _student,
    "_skewnorm_cdf": lambda x, loc, scale, a: _skewed((x - loc) / scale, a),
    "_cauchy_ppf": lambda p, loc, scale: loc - scale / np.tan(math.pi * p),
    "_beta_ppf": lambda p, a, b: special.betaincinv(a, b, p),
    "_beta_pdf": _beta_density,
    "_binom_pmf": _binomial_mass,
    "_binom_cdf": _binomial,
    "_binom_sf": lambda k, n, p: -_binomial(k, n, p),
    "_nbinom_pmf": lambda k, n, p: n / (n + k) * _binomial_mass(n, n + k, p),
    "_nbinom_cdf": lambda k, n, p: _beta_less_constant(n, k + 1, p),
    "_nbinom_sf": lambda k, n, p: -_beta_less_constant(n, k + 1, p),
}
for _name, _equivalent in _EQUIVALENTS.items():
    replaces(_ufuncs, _name)(_like(getattr(_ufuncs, _name, _equivalent), _equivalent))


def _inverse_of(function: Function, forward: Function, density: Function) -> None:
    """`function(*shapes, p)` solves `forward(*shapes, x) = p`, of slope `density(x, *shapes)`."""

    def definition(*args: Any) -> Any:
        root = plainly(function, *args)
        *shapes, p = [np.asarray(arg) for arg in args]
        slope = plainly(density, root, *shapes)
        return implicit(root, lambda x: (forward(*shapes, x) - p) / slope)

    composite(function)(definition)


def _student_density(t: Any, df: Any) -> Any:
    return np.exp(-0.5 * (df + 1) * np.log1p(t * t / df) - betaln(0.5 * df, 0.5)) / np.sqrt(df)


_inverse_of(special.gammaincinv, special.gammainc, _gamma_density)
_inverse_of(special.gammainccinv, special.gammaincc, lambda x, a: -_gamma_density(x, a))
_inverse_of(special.betaincinv, special.betainc, _beta_density)
_inverse_of(special.stdtrit, special.stdtr, _student_density)
