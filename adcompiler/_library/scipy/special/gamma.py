"""Ratios of gamma functions, and the zeta functions.

A ratio is smooth at a pole of its denominator. Left of one half, the reflection formula writes
1 / gamma(x) as gamma(1 - x) sin(pi x) / pi, which turns those poles into zeros of a sine.
"""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import _ufuncs, gammaln

from adcompiler._errors import Refusal
from adcompiler._library.helpers import is_active, plainly, with_value
from adcompiler._library.numpy.elementwise.kernels import digamma, mulz, polygamma, trigamma
from adcompiler._library.numpy.elementwise.series import sin_cos_pi
from adcompiler._library.registry import composite
from adcompiler._library.scipy.special.records import real_only, special_function

_GAUSS_NODE = math.sqrt(1 / 12)
_ZETA_TERMS = 10
_BERNOULLI = tuple(b / math.factorial(2 * k) for k, b in enumerate(special.bernoulli(18)[::2]))


def _is_pole(x: Any) -> Any:
    return (x <= 0) & (x == np.floor(x))


def digamma_gap(a: Any, step: Any) -> Any:
    """digamma(a + step) - digamma(a). Where these would cancel, it integrates their slope."""
    poles_cancel = _is_pole(a) & _is_pole(a + step)
    a, step = np.where(poles_cancel, 1 - a, a), np.where(poles_cancel, -step, step)
    is_near = np.abs(step) < 2e-3 * a
    middle, offset = np.where(is_near, a + 0.5 * step, 1), np.where(is_near, _GAUSS_NODE * step, 0)
    nodes = trigamma(middle - offset) + trigamma(middle + offset)
    return np.where(is_near, 0.5 * step * nodes, digamma(a + step) - digamma(a))


def _reflected(x: Any) -> tuple[Any, Any, Any, Any]:
    """An argument that is at least one half, and the logarithm, factor and slope that go with it.

    1 / gamma(x) is exp(logarithm) * factor, and `slope` is the factor's.
    """
    is_left = np.real(x) < 0.5
    argument, (sine, cosine) = np.where(is_left, 1 - x, x), sin_cos_pi(x)
    logarithm = np.where(is_left, 1, -1) * special.loggamma(argument)
    return argument, logarithm, np.where(is_left, sine / math.pi, 1), np.where(is_left, cosine, 0)


def rgamma_parts(x: Any) -> tuple[Any, Any, Any]:
    """A logarithm, and over its exponential 1 / gamma(x) and the slope of that."""
    argument, logarithm, factor, slope = _reflected(x)
    return logarithm, factor, slope - factor * digamma(argument)


def _rgamma_slope(a: Any, y: Any) -> Any:
    argument, logarithm, _, slope = _reflected(a)
    return mulz(slope, np.exp(logarithm)) - y * digamma(argument)


def _poch_slope(a: Any, m: Any, y: Any) -> Any:
    argument, logarithm, _, slope = _reflected(a)
    gap = digamma_gap(argument, np.where(a < 0.5, a + m - argument, m))
    ordinary = y * gap + mulz(slope, np.exp(gammaln(a + m) + logarithm))
    # With both arguments reflected, the poles of numerator and denominator cancel for a whole m.
    sines = mulz(sin_cos_pi(m)[0], 1 / np.square(sin_cos_pi(a + m)[0]))
    left = y * digamma_gap(1 - a, -m) + math.pi * sines * special.poch(1 - a - m, m)
    return np.where(a + m >= 0.5, ordinary, np.where(a < 0.5, left, y * gap))


def _beta_slope(a: Any, b: Any, y: Any) -> Any:
    argument, logarithm, _, slope = _reflected(a + b)
    size = np.exp(gammaln(a) + gammaln(b) + logarithm) * special.gammasgn(a) * special.gammasgn(b)
    is_near_zero = (np.abs(slope) > 0.9) & ~_is_pole(a)
    gap = digamma_gap(a, np.where(is_near_zero, argument - a, b))
    return np.where(is_near_zero, mulz(slope, size), 0) - y * gap


def binom_slopes(n: Any, k: Any, y: Any) -> tuple[Any, Any]:
    chosen, log_chosen, of_chosen, chosen_slope = _reflected(k + 1)
    rest, log_rest, of_rest, rest_slope = _reflected(n - k + 1)
    size = special.gammasgn(n + 1) * np.exp(gammaln(n + 1) + log_chosen + log_rest)
    through_rest = mulz(rest_slope, of_chosen * size)
    in_n = y * digamma_gap(rest, np.where(n - k < -0.5, n + 1 - rest, k)) + through_rest
    step = np.where((k < -0.5) | (n - k < -0.5), rest - chosen, n - 2 * k)
    in_k = y * digamma_gap(chosen, step) + mulz(chosen_slope, of_rest * size)
    return in_n, in_k - through_rest


special_function(special.loggamma, lambda a, y: digamma(a))
special_function(special.rgamma, _rgamma_slope)
special_function(special.poch, _poch_slope, lambda a, m, y: y * digamma(a + m))
special_function(special.beta, _beta_slope, lambda a, b, y: _beta_slope(b, a, y))
special_function(
    special.betaln, lambda a, b, y: -digamma_gap(a, b), lambda a, b, y: -digamma_gap(b, a)
)
special_function(
    special.binom,
    lambda n, k, y: binom_slopes(n, k, y)[0],
    lambda n, k, y: binom_slopes(n, k, y)[1],
)


def _typed_polygamma(n: Any, x: Any) -> Any:
    n = np.asarray(n)
    higher = (-1.0) ** (n + 1) * special.gamma(n + 1.0) * _ufuncs._zeta(n + 1, x)
    return np.where(n == 0, special.digamma(x), higher)


@composite(special.polygamma, typed=_typed_polygamma)
def _polygamma(n: Any, x: Any) -> Any:
    if is_active(n):
        raise Refusal("cannot differentiate scipy.special.polygamma in its order")
    return with_value(plainly(special.polygamma, n, x), polygamma(n, x))


def _hurwitz_slope(s: Any, q: Any) -> Any:
    """In s, from the formula of Euler and Maclaurin, which holds for s < 1 as well."""
    total = 0.0
    for k in range(_ZETA_TERMS):
        total = total - np.log(q + k) * (q + k) ** -s
    end = q + _ZETA_TERMS
    tail, slope = end / (s - 1) + 0.5, -end / np.square(s - 1)
    rising, rising_slope = s / end, 1 / end
    for k in range(1, len(_BERNOULLI)):
        tail, slope = tail + _BERNOULLI[k] * rising, slope + _BERNOULLI[k] * rising_slope
        factor = (s + (2 * k - 1)) * (s + 2 * k) / (end * end)
        rising_slope = rising_slope * factor + rising * (2 * s + (4 * k - 1)) / (end * end)
        rising = rising * factor
    return total + mulz(end**-s, slope - np.log(end) * tail)


def _riemann_slope(s: Any) -> Any:
    is_left, (sine, cosine) = s < -0.5, sin_cos_pi(0.5 * s)
    right = np.where(is_left, 1 - s, s)
    slope, value = _hurwitz_slope(right, 1.0), _ufuncs._riemann_zeta(right)
    size = 2 * np.exp(gammaln(right) - right * math.log(2 * math.pi))
    rate = math.log(2 * math.pi) - digamma(right)
    left = size * (value * (sine * rate + math.pi / 2 * cosine) - sine * slope)
    return np.where(is_left, left, slope)


special_function(
    _ufuncs._zeta,
    lambda s, q, y: _hurwitz_slope(s, q),
    lambda s, q, y: -s * _ufuncs._zeta(s + 1, q),
)
special_function(_ufuncs._riemann_zeta, lambda s, y: _riemann_slope(s))
special_function(special.zetac, lambda s, y: _riemann_slope(s))
real_only(_ufuncs._zeta, _ufuncs._riemann_zeta)


@composite(special.zeta)
def zeta(x: Any, q: Any = None) -> Any:
    return _ufuncs._riemann_zeta(x) if q is None else _ufuncs._zeta(x, q)
