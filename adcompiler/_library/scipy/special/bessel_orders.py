"""The derivatives of the Bessel functions in their order, for a real argument.

The integrals are taken by the trapezoidal rule, whose error falls exponentially with its step for
integrands that are analytic and decay at both ends.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from adcompiler._errors import Refusal
from adcompiler._library.numpy.elementwise.kernels import digamma, mulz
from adcompiler._library.numpy.elementwise.series import sin_cos_pi, steps


def _usable(v: Any, x: Any) -> tuple[Any, Any]:
    """Harmless arguments in place of those at which the value is zero, infinite or NaN."""
    if np.iscomplexobj(x):
        raise Refusal("cannot differentiate a Bessel function of a complex number in its order")
    return np.where(np.isfinite(v), v, 0), np.where((x > 0) & (x < np.inf), x, 1)


def k_rate(v: Any, x: Any) -> Any:
    """The slope of log(K), where K is the integral of exp(-x cosh t) cosh(v t) over t > 0."""
    v, x = _usable(v, x)
    sign = np.where(v < 0, -1, 1)
    order, curvature = sign * v, np.hypot(v, x)
    peak, step = np.arcsinh(order / x), 1 / np.ceil(4 + 2 * np.sqrt(curvature))
    total, moment = 0.0, 0.0
    for n in steps((peak + 2 * np.arcsinh(np.sqrt(22 / curvature))) / step):
        t = (n - 0.5) * step
        rise = 2 * x * np.sinh(0.5 * (t + peak)) * np.sinh(0.5 * (t - peak))
        weight, mirrored = np.exp(order * (t - peak) - rise), np.expm1(-2 * order * t)
        total, moment = total + weight * (2 + mirrored), moment - weight * t * mirrored
    return sign * moment / total


def _far_i_rate(v: Any, x: Any) -> Any:
    """The slope of log(I), from its asymptotic series."""
    term, slope, total, total_slope = 1.0, 0.0, 1.0, 0.0
    for k in range(1, 8):
        factor = ((2 * k - 1) ** 2 - 4 * v * v) / (8 * k * x)
        term, slope = term * factor, slope * factor - term * v / (k * x)
        total, total_slope = total + term, total_slope + slope
    return total_slope / total


def scaled_i_slope(v: Any, x: Any) -> Any:
    """That of `ive`, by Neumann's series. A negative order adds a multiple of K."""
    usable, is_negative, is_far = _usable(v, x)[1], v < -0.5, x > 100 * (1 + v * v)
    order, near = np.where(is_negative, -v, v), np.where(is_far, 1, x)
    log_x = np.log(0.5 * np.where((x == 0) & (order > 1), 1, near))
    total = mulz(special.ive(order, near), log_x - digamma(order + 1))
    for k in steps(np.where(is_far, 0, 10 + 4.5 * np.sqrt(usable))):
        total = total - (order + 2 * k) / (k * (order + k)) * special.ive(order + 2 * k, near)
    sine, cosine = sin_cos_pi(order)
    of_k = 2 * special.kve(order, x) * np.exp(-2 * x) * (cosine + sine / math.pi * k_rate(order, x))
    found = np.where(is_negative, -total - of_k, total)
    return np.where(is_far, special.ive(v, x) * _far_i_rate(v, x), found)


def j_and_y_slopes(v: Any, x: Any) -> tuple[Any, Any]:
    """From Nicholson's integral for J**2 + Y**2, and Watson's for J dY/dv - Y dJ/dv."""
    j, y = special.jv(v, x), special.yv(v, x)
    v, x = _usable(v, x)
    sign, modulus = np.where(v < 0, -1, 1), np.hypot(j, y)
    order, log_modulus = sign * v, np.log(modulus)
    # The nodes are evenly spaced in log(s), where s = 2 x sinh(t).
    step = 1 / np.ceil(4 + 3 * np.sqrt(order))
    top = np.ceil(np.log(2 * order + 14 * np.sqrt(order) + 45))
    bottom = np.minimum(np.log(2 * x / (1 + 2 * order)), 0) - 40
    radial, angular = 0.0, 0.0
    for n in steps((top - bottom) / step):
        s = np.exp(np.maximum(top - (n - 1) * step, -740))
        t = np.arcsinh(0.5 * s / x)
        weight, growth = special.k0e(s) * np.tanh(t), 2 * order * t - s - 2 * log_modulus
        radial = radial - weight * t * np.exp(growth) * np.expm1(-4 * order * t)
        angular = angular - weight * np.exp(-2 * v * t - s - log_modulus)
    radial, angular = 4 / math.pi**2 * sign * step * radial, 4 / math.pi * step * angular
    of_j = np.where((j == 0) & np.isinf(y), 0, j * radial - y / modulus * angular)
    return of_j, y * radial + j / modulus * angular
