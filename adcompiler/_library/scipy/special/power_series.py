"""Struve's and Wright's functions and `besselpoly`, whose series give their derivatives."""

import math
from typing import Any

import numpy as np
from scipy import special
from scipy.special import gammaln

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.elementwise.series import parity, refuse_where, steps
from adcompiler._library.scipy.special.bessel_orders import j_and_y_slopes
from adcompiler._library.scipy.special.gamma import rgamma_parts
from adcompiler._library.scipy.special.records import special_function

_MOST_CANCELLATION = 1e7


def _struve_rise(function: Any, sign: int, v: Any, x: Any, y: Any) -> Any:
    """Near zero, two terms of the power series avoid the division by x."""
    second = sign * (v + 3) / 6 * x * x * special.rgamma(v + 2.5)
    near = (0.5 * x) ** v * ((v + 1) * special.rgamma(v + 1.5) + second) / math.sqrt(math.pi)
    return np.where(np.abs(x) < 3e-4, near, function(v - 1, x) - mulz(v, y / x))


def _struve_series_slope(sign: int, v: Any, x: Any, y: Any) -> Any:
    is_inside = np.isfinite(y) & (x > 0) & (x < np.inf)
    log_half, total, size = np.log(0.5 * np.where(is_inside, x, 1)), 0.0, 0.0
    for n in steps(np.where(is_inside, 20 + x + np.maximum(-v, 0), 0)):
        logarithm, factor, slope = rgamma_parts(n + v + 0.5)
        term = np.exp((2 * n + v - 1) * log_half + logarithm - gammaln(n + 0.5))
        term = term * (slope + factor * log_half)
        total, size = term + sign * total, size + np.abs(term)
    refuse_where(is_inside & (size > _MOST_CANCELLATION * (np.abs(total) + np.abs(y))))
    return np.where(is_inside, total, np.where((x == 0) & (v > -1), 0, np.nan))


def _beyond_y_slope(v: Any, x: Any) -> Any:
    """H - Y is a multiple of the integral of exp(-s) (1 + (s / x)**2)**(v - 1/2) over s > 0."""
    logarithm, factor, slope = rgamma_parts(v + 0.5)
    step, top = 1 / np.ceil(4 + 3 * np.sqrt(np.abs(v))), np.ceil(np.log(4 * np.abs(v) + 60))
    log_half, total = np.log(0.5 * x), 0.0
    for n in steps((top + 40) / step):
        u = top - (n - 1) * step
        stretch = np.log1p(np.square(np.exp(u) / x))
        weight = np.exp(u - np.exp(u) + (v - 0.5) * stretch + (v - 1) * log_half + logarithm)
        total = total + weight * (slope + factor * (log_half + stretch))
    return total * step / math.sqrt(math.pi)


def _struve_slope(v: Any, x: Any, y: Any) -> Any:
    is_far = np.isfinite(y) & (x > 12) & (x > 0.75 * np.abs(v))
    order, far = np.where(is_far, v, 0), np.where(is_far, x, 1)
    found = j_and_y_slopes(order, far)[1] + _beyond_y_slope(order, far)
    return np.where(is_far, found, _struve_series_slope(-1, v, np.where(is_far, 0, x), y))


special_function(
    special.struve, _struve_slope, lambda v, x, y: _struve_rise(special.struve, -1, v, x, y)
)
special_function(
    special.modstruve,
    lambda v, x, y: _struve_series_slope(1, v, x, y),
    lambda v, x, y: _struve_rise(special.modstruve, 1, v, x, y),
)
special_function(special.itstruve0, lambda x, y: special.struve(0, x))
special_function(special.itmodstruve0, lambda x, y: special.modstruve(0, x))
special_function(
    special.it2struve0,
    lambda x, y: np.where(
        np.abs(x) < 1e-4, 2 / math.pi * (x * x / 9 - 1), -special.struve(0, x) / x
    ),
)


def _wright_slope(a: Any, b: Any, x: Any, log_scale: Any, in_a: int) -> Any:
    """Of the sum of x**k / (k! gamma(a k + b)), over exp(log_scale). Its terms peak at `peak`."""
    peak, total = 2 * x ** (1 / (1 + a)), 0.0
    zero, log_x = np.where(x == 0, x, 1), np.log(np.where(x == 0, 1, x))
    for n in steps(np.where(np.isfinite(log_scale), 24 + peak + 6 * np.sqrt(peak), 0)):
        k = n - 1.0
        logarithm, _, slope = rgamma_parts(a * k + b)
        size = np.exp(k * log_x + logarithm - gammaln(k + 1) - log_scale)
        total = total + mulz(zero**k, size * slope * k**in_a)
    return np.where(np.isfinite(log_scale), total, np.nan)


special_function(
    special.wright_bessel,
    lambda a, b, x, y: _wright_slope(a, b, x, 0 * y, 1),
    lambda a, b, x, y: _wright_slope(a, b, x, 0 * y, 0),
    lambda a, b, x, y: special.wright_bessel(a, a + b, x),
)
special_function(
    special.log_wright_bessel,
    lambda a, b, x, y: _wright_slope(a, b, x, special.log_wright_bessel(a, b, x), 1),
    lambda a, b, x, y: _wright_slope(a, b, x, special.log_wright_bessel(a, b, x), 0),
    lambda a, b, x, y: np.exp(special.log_wright_bessel(a, a + b, x) - y),
)


def _moment_slope(a: Any, power: Any, v: Any, y: Any, position: int) -> Any:
    """Of the integral of x**power J(v, 2 a x) from 0 to 1."""
    total, size = 0.0, 0.0
    for n in steps(20 + 2 * np.abs(a) + np.maximum(-v, 0)):
        (logarithm, factor, slope), degree = rgamma_parts(n + v), 2 * (n - 1) + v
        share = 1 / (power + degree + 1)
        if position == 0:
            term = mulz(factor * degree, a ** (degree - 1))
        elif position == 1:
            term = mulz(-factor * share, a**degree)
        else:
            term = mulz(a**degree, slope + factor * (np.log(a) - share))
        term = term * parity(n - 1) * share * np.exp(logarithm - gammaln(1.0 * n))
        total, size = total + term, size + np.abs(term)
    refuse_where(size > _MOST_CANCELLATION * (np.abs(total) + np.abs(y)))
    return total


special_function(
    special.besselpoly,
    lambda a, power, v, y: _moment_slope(a, power, v, y, 0),
    lambda a, power, v, y: _moment_slope(a, power, v, y, 1),
    lambda a, power, v, y: _moment_slope(a, power, v, y, 2),
)
