"""The parabolic cylinder functions, each of which solves y'' = (bend * x**2 + level) y.

The derivative in the order starts from the values at 0, and Taylor steps carry it to x.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from adcompiler._library.numpy.elementwise.series import sin_cos_pi, steps
from adcompiler._library.registry import Function
from adcompiler._library.scipy.special import taylor
from adcompiler._library.scipy.special.gamma import rgamma_parts
from adcompiler._library.scipy.special.hypergeometric import tricomi_parts
from adcompiler._library.scipy.special.records import several_results

_LOG_TWO, _EULER_TERMS = math.log(2), 56
# Euler's transformation: with these weights, so many terms give the sum of an alternating series.
_EULER_WEIGHTS = tuple(
    (-1) ** k * float(special.bdtrc(k, _EULER_TERMS, 0.5)) for k in range(_EULER_TERMS)
)


def _carried(bend: float, level: Any, d_level: int, x: Any, state: Any) -> tuple[Any, Any]:
    """`state` has y and y' at 0, and their slopes. The result is those slopes at x."""
    y, rise, dy, d_rise = state
    count = np.ceil(1 + np.abs(x) * (1 + np.sqrt(np.abs(level)) + 0.5 * np.abs(x)) / 2)
    for n in steps(count):
        h, z = np.where(n <= count, x / count, 0), x * (count - n) / count
        here = (1, 0, 0), (0, 0), (bend * z * z + level, 2 * bend * z, bend)
        y, rise, dy, d_rise = taylor.step(*here, (0, 0), (d_level, 0, 0), h, (y, rise, dy, d_rise))
    return dy, d_rise


def _over_gamma(power: Any, d_power: float, x: Any, dx: float) -> tuple[Any, Any]:
    """2**power / gamma(x), and its slope."""
    logarithm, factor, slope = rgamma_parts(x)
    size = np.exp(logarithm + _LOG_TWO * power)
    return size * factor, size * (dx * slope + d_power * _LOG_TWO * factor)


def _decaying_slope(v: Any, x: Any) -> Any:
    """That of D for a positive x, where it is a multiple of `hyperu`."""
    scale, own, slope = tricomi_parts(-0.5 * v, 0.5, 0.5 * x * x, -0.5, 0)
    return np.exp(scale + 0.5 * _LOG_TWO * v - 0.25 * x * x) * (slope + 0.5 * _LOG_TWO * own)


def _d_slopes(v: Any, x: Any) -> tuple[Any, Any]:
    """Steps in the direction in which D decays would be unstable."""
    y, dy = _over_gamma(0.5 * v, 0.5, 0.5 - 0.5 * v, -0.5)
    fall, d_fall = _over_gamma(0.5 * v + 0.5, 0.5, -0.5 * v, -0.5)
    decays = x * np.sqrt(1 + np.abs(v)) > 1
    near = _carried(0.25, -v - 0.5, -1, np.where(decays, 0, x), (y, -fall, dy, -d_fall))
    x, root = np.where(decays, x, 1), math.sqrt(math.pi)
    own, upper = _decaying_slope(v, x), _decaying_slope(v + 1, x)
    of_rise = np.where(decays, 0.5 * x * own - upper, root * near[1])
    return np.where(decays, own, root * near[0]), of_rise


def _sine_over_gamma(power: Any, angle: Any) -> tuple[Any, Any]:
    (value, slope), (sine, cosine) = _over_gamma(power, -0.5, angle, 0.5), sin_cos_pi(angle)
    return sine * value, sine * slope + 0.5 * math.pi * cosine * value


def _v_slopes(v: Any, x: Any) -> tuple[Any, Any]:
    y, dy = _sine_over_gamma(-0.5 * v, 1 + 0.5 * v)
    rise, d_rise = _sine_over_gamma(0.5 - 0.5 * v, 0.5 + 0.5 * v)
    return _carried(0.25, -v - 0.5, -1, x, (y, rise, dy, d_rise))


def _w_slopes(a: Any, x: Any) -> tuple[Any, Any]:
    """At 0 it is the root of a ratio of gamma functions, at 1/4 + ia/2 and at 3/4 + ia/2."""
    (y, rise), rate = special.pbwa(a, 0.0), 0.0
    for k, weight in enumerate(_EULER_WEIGHTS):
        rate = rate - 0.5 * weight * a / ((k + 0.5) ** 2 + a * a)
    return _carried(-0.25, a, 1, x, (y, rise, y * rate, -rise * rate))


def _define(ufunc: Any, potential: Function, slopes: Function) -> None:
    def in_order(v: Any, x: Any, y: Any, result: int) -> Any:
        is_finite = np.isfinite(y) & np.isfinite(v + x)
        found = slopes(np.where(is_finite, v, 0), np.where(is_finite, x, 0))
        return np.where(is_finite, found[result], np.nan)

    several_results(
        ufunc,
        [lambda v, x, y: in_order(v, x, y, 0), lambda v, x, y: ufunc(v, x)[1]],
        [lambda v, x, y: in_order(v, x, y, 1), lambda v, x, y: potential(v, x) * ufunc(v, x)[0]],
    )


_define(special.pbdv, lambda v, x: 0.25 * x * x - v - 0.5, _d_slopes)
_define(special.pbvv, lambda v, x: 0.25 * x * x - v - 0.5, _v_slopes)
_define(special.pbwa, lambda a, x: a - 0.25 * x * x, _w_slopes)
