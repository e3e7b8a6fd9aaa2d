"""The partials of the regularised incomplete gamma and beta functions.

There is no closed form in a shape parameter, so those come from a series or a continued fraction,
evaluated with its slope. A test for convergence would stop before the slope has converged, so the
depth is set beforehand.
"""

from typing import Any

import numpy as np
from scipy.special import betaln, gammaln

from adcompiler._library.numpy.elementwise.kernels import digamma, mulz
from adcompiler._library.numpy.elementwise.series import steps
from adcompiler._library.scipy.special.gamma import digamma_gap


def _power(x: Any, log_x: Any, exponent: Any) -> tuple[Any, Any]:
    """x**exponent as a factor and a logarithm. Only the factor has derivatives at x = 0."""
    return np.where(x == 0, x, 1) ** exponent, exponent * np.where(x == 0, 0, log_x)


def gamma_density(a: Any, x: Any) -> Any:
    factor, logarithm = _power(x, np.log(x), a - 1)
    return np.where(x == np.inf, 0, factor * np.exp(logarithm - x - gammaln(a)))


def beta_kernel(p: Any, q: Any, x: Any, log_scale: Any) -> Any:
    """x**p (1 - x)**q exp(log_scale)."""
    (low, log_low), (high, log_high) = _power(x, np.log(x), p), _power(1 - x, np.log1p(-x), q)
    return mulz(low * high, np.exp(log_low + log_high + log_scale))


def beta_density(a: Any, b: Any, x: Any) -> Any:
    return beta_kernel(a - 1, b - 1, x, -betaln(a, b))


def gamma_shape_slope(a: Any, x: Any) -> Any:
    """That of `gammainc(a, x)` in `a`."""
    is_inside = (x > 0) & (a >= 0) & np.isfinite(x + a)
    a, x = np.where(is_inside, a, 1), np.where(is_inside, x, 1)
    is_low = (x < a + 1) | (x < 3)
    low, high = np.where(is_low, x, 0), np.where(is_low, a + 3, x) - a + 1
    series, series_slope, tail, tail_slope = 1.0, 0.0, 0.0, 0.0
    for n in steps(36 + 9 * np.sqrt(a)):
        share, inverse = 1 / (a + n), 1 / (high + 2 * n + tail)
        series, series_slope = (
            1 + series * low * share,
            (series_slope - series * share) * low * share,
        )
        tail = n * (a - n) * inverse
        tail_slope = (n - tail * (tail_slope - 1)) * inverse
    scale, rate = np.exp(a * np.log(x) - x - gammaln(a + 1)), np.log(x) - digamma(a + 1)
    upper = (1 + a * (rate - (tail_slope - 1) / (high + tail))) / (high + tail)
    return np.where(is_inside, scale * np.where(is_low, rate * series + series_slope, -upper), 0)


def beta_shape_slope(a: Any, b: Any, x: Any, rest: Any) -> Any:
    """That of `betainc(a, b, x)` in `a`. `rest` is 1 - x, whose digits `x` may have lost."""
    is_valid = (a > 0) & (b > 0) & np.isfinite(a + b)
    is_inside = is_valid & (x > 0) & (rest > 0)
    a, b = np.where(is_valid, a, 1), np.where(is_valid, b, 1)
    log_beta, gap = betaln(a, b), digamma_gap(a, b)
    # It is zero at both ends, but may leave the upper one with a slope.
    at_ends = mulz(np.where(rest == 0, rest**b, 0), -gap / b * np.exp(-log_beta))
    x, rest = np.where(is_inside, x, 0.5), np.where(is_inside, rest, 0.5)
    log_x = np.where(x < 0.5, np.log(x), np.log1p(-rest))
    log_rest = np.where(x < 0.5, np.log1p(-x), np.log(rest))
    scale, rate = np.exp(a * log_x + b * log_rest - log_beta), log_x + gap
    # The fraction converges below the mean. Above it, the two shapes change places.
    is_low = x * (b + 1) < rest * (a + 1)
    p, q, z = np.where(is_low, a, b), np.where(is_low, b, a), np.where(is_low, x, rest)
    moves_p, moves_q = np.where(is_low, 1.0, 0.0), np.where(is_low, 0.0, 1.0)
    fraction, slope = 1.0, 0.0
    for m in steps(34 + 3 * np.sqrt(a + b)):
        level = p + 2 * (m - 1)
        first, second, third = 1 / level, 1 / (level + 1), 1 / (level + 2)
        even = m * z * second * third / fraction
        slope = even * (moves_q - (q - m) * (moves_p * (second + third) + slope / fraction))
        fraction = 1 + (q - m) * even
        odd, u, w = -z * first * second / fraction, p + (m - 1), p + q + (m - 1)
        slope = odd * (moves_p * w + u - u * w * (moves_p * (first + second) + slope / fraction))
        fraction = 1 + u * w * odd
    found = scale / (p * fraction) * (rate - moves_p / p - slope / fraction)
    return np.where(is_inside, np.where(is_low, found, -found), at_ends)
