"""The hypergeometric functions.

A derivative in a parameter has no closed form, and the power series for it cancels or diverges away
from zero. So the series only starts a solution of the differential equation, which short Taylor
steps then carry to the argument, each with its slope.
"""

from typing import Any

import numpy as np
from scipy import special

from adcompiler._library.numpy.elementwise.kernels import digamma, mulz
from adcompiler._library.numpy.elementwise.series import refuse_where, steps
from adcompiler._library.scipy.special import taylor
from adcompiler._library.scipy.special.records import expect_real, special_function

_AGREEMENT = 1e-8  # with SciPy's value


def _from_zero(s: int, equation: Any, direction: Any, z: Any) -> tuple[Any, Any, Any, Any]:
    """The power series and its derivative in z, and the slopes of both."""
    (c, q, r), (dc, dq, dr) = equation, direction
    y, rise, dy, d_rise = 1.0, 0.0, 0.0, 0.0
    for n in steps(48 + 2 * np.maximum(-c, 0)):
        k = n - 1.0
        ratio = (s * k * (k - 1) + q * k + r) / (n * (k + c))
        d_ratio = ((dq * k + dr) / n - ratio * dc) / (k + c)
        rise, d_rise = y + z * rise, dy + z * d_rise
        rise, d_rise = ratio * rise, ratio * d_rise + d_ratio * rise
        y, dy = 1 + z * ratio * y, z * (ratio * dy + d_ratio * y)
    return y, rise, dy, d_rise


def _slope(s: int, equation: Any, direction: Any, x: Any, value: Any) -> Any:
    """Of the solution of z (1 - s z) y'' + (c - q z) y' = r y that is 1 at 0, as (c, q, r) moves.

    The steps are unstable where another solution outgrows this one. Then they miss `value`.
    """
    expect_real(x)
    (c, q, r), (dc, dq, dr) = equation, direction
    is_finite = np.isfinite(value) & np.isfinite(x)
    refuse_where(is_finite & (s * x >= 1))
    x = np.where(is_finite, x, 0)
    start = 1 / np.maximum((1 + 3 * np.abs(q) + np.abs(r)) / (1 + np.maximum(c, 0)), 4 * s)
    z = np.where(np.abs(x) < 1.01 * start, x, np.sign(x) * start)
    y, rise, dy, d_rise = _from_zero(s, equation, direction, z)
    # The steps per unit of z that each singular point and the oscillation need, and their integral.
    at_zero, at_one, waves = (
        3 + np.abs(c) / 2,
        3 * s + np.abs(c * s - q) / 2,
        np.sqrt(1 + np.abs(r)),
    )
    if s:
        length, phase = np.abs(np.log1p(-x)), 2 * np.arcsinh(np.sqrt(np.abs(x)))
    else:
        length, phase = np.abs(x), np.sqrt(np.abs(x))
    count = at_zero * np.log(np.abs(x) / start) + at_one * length + waves * phase
    for _ in steps(np.where(z == x, 0, 1.3 * count + 1)):
        near, far = np.maximum(np.abs(z), start), 1 - s * z
        rate = at_zero / near + at_one / far + waves / 2 / np.sqrt(near * far)
        h, end = taylor.towards(x, z, 1 / rate)
        here = (z * far, 1 - 2 * s * z, -s), (c - q * z, -q), (r, 0, 0)
        moved = (dc - dq * z, -dq), (dr, 0, 0)
        (y, rise, dy, d_rise), z = taylor.step(*here, *moved, h, (y, rise, dy, d_rise)), end
    size = np.abs(value) + np.abs(x * (1 - s * x) * rise) / (1 + np.abs(x))
    refuse_where(is_finite & ~((z == x) & (np.abs(y - value) <= _AGREEMENT * size)))
    return np.where(is_finite, dy, np.nan)


def kummer_slope(a: Any, b: Any, x: Any, da: Any, db: Any) -> Any:
    """That of `hyp1f1`, as its parameters move at these rates."""
    return _slope(0, (b, 1, a), (db, 0, da), x, special.hyp1f1(a, b, x))


def gauss_slope(a: Any, b: Any, c: Any, x: Any, da: Any, db: Any, dc: Any) -> Any:
    """That of `hyp2f1`. At 1 it is a ratio of gamma functions."""
    expect_real(x)
    is_end = (x == 1) & (c - a - b > 0) & (c - a > 0) & (c - b > 0)
    inside, value = np.where(is_end, 0, x), special.hyp2f1(a, b, c, x)
    equation, direction = (c, a + b + 1, a * b), (dc, da + db, da * b + a * db)
    found = _slope(1, equation, direction, inside, np.where(is_end, 1, value))
    rate = dc * digamma(c) + (dc - da - db) * digamma(c - a - b)
    rate = rate - (dc - da) * digamma(c - a) - (dc - db) * digamma(c - b)
    return np.where(is_end, value * rate, found)


def _tricomi_integrals(a: Any, b: Any, x: Any, da: Any, db: Any) -> tuple[Any, ...]:
    """A logarithm, and over its exponential U(a), U(a + 1) and their slopes, for an `a` above 2.

    They are integrals over t > 0, taken by the trapezoidal rule in log(t).
    """
    power, middle = b - a - 1, x - b + 1
    root = np.sqrt(middle * middle + 4 * a * x)
    peak = np.where(middle > 0, 2 * a / (root + middle), (root - middle) / (2 * x))
    height = a * np.log(peak) - x * peak + power * np.log1p(peak)
    top = np.log((3 * np.maximum(x * peak, b) + 55) / x)
    bottom = np.log(np.minimum(peak, 0.5 * a / (x + np.abs(power)))) - 80 / a
    step, shift = 1 / np.ceil(4 + 2 * np.sqrt(a + np.abs(b))), da * digamma(a)
    own, upper, d_own, d_upper = 0.0, 0.0, 0.0, 0.0
    for n in steps((top - bottom) / step):
        u = top - (n - 1) * step
        t = np.exp(u)
        weight = step * np.exp(a * u - x * t + power * np.log1p(t) - height)
        rate, share = da * u + (db - da) * np.log1p(t) - shift, t / (1 + t) / a
        own, d_own = own + weight, d_own + weight * rate
        upper = upper + weight * share
        d_upper = d_upper + weight * share * (rate - da / a)
    return height - special.gammaln(a), own, upper, d_own, d_upper


def tricomi_parts(a: Any, b: Any, x: Any, da: Any, db: Any) -> tuple[Any, Any, Any]:
    """A logarithm, and over its exponential `hyperu` and its slope. It recurs from a larger `a`."""
    count = np.ceil(np.maximum(2 - a, 0))
    scale, own, upper, d_own, d_upper = _tricomi_integrals(a + count, b, x, da, db)
    for n in steps(count):
        level, is_due = a + n, n <= count
        first, second = 2 * level - b + x, level * (level - b + 1)
        moved = (2 * da - db) * own - (da * (2 * level - b + 1) - db * level) * upper
        new, d_new = first * own - second * upper, first * d_own - second * d_upper + moved
        upper, d_upper = np.where(is_due, own, upper), np.where(is_due, d_own, d_upper)
        own, d_own = np.where(is_due, new, own), np.where(is_due, d_new, d_own)
    return scale, own, d_own


def _tricomi_slope(a: Any, b: Any, x: Any, y: Any, da: int, db: int) -> Any:
    is_finite = np.isfinite(y) & np.isfinite(a + b + x)
    refuse_where(is_finite & (x == 0))
    a, b, x = np.where(is_finite, a, 2), np.where(is_finite, b, 2), np.where(is_finite, x, 1)
    scale, own, slope = tricomi_parts(a, b, x, da, db)
    # The recurrence is unstable for some negative `a` where x is less than b.
    missed = np.abs(own - special.hyperu(a, b, x) * np.exp(-scale))
    refuse_where((x < b) & (a < 1) & (missed > _AGREEMENT * (np.abs(own) + np.abs(slope))))
    return np.where(is_finite, np.exp(scale) * slope, np.nan)


special_function(
    special.hyp0f1,
    lambda b, x, y: _slope(0, (b, 0, 1), (1, 0, 0), x, special.hyp0f1(b, x)),
    lambda b, x, y: special.hyp0f1(b + 1, x) / b,
)
special_function(
    special.hyp1f1,
    lambda a, b, x, y: kummer_slope(a, b, x, 1, 0),
    lambda a, b, x, y: kummer_slope(a, b, x, 0, 1),
    lambda a, b, x, y: mulz(a / b, special.hyp1f1(a + 1, b + 1, x)),
)
special_function(
    special.hyperu,
    lambda a, b, x, y: _tricomi_slope(a, b, x, y, 1, 0),
    lambda a, b, x, y: _tricomi_slope(a, b, x, y, 0, 1),
    lambda a, b, x, y: mulz(-a, special.hyperu(a + 1, b + 1, x)),
)
special_function(
    special.hyp2f1,
    lambda a, b, c, x, y: gauss_slope(a, b, c, x, 1, 0, 0),
    lambda a, b, c, x, y: gauss_slope(a, b, c, x, 0, 1, 0),
    lambda a, b, c, x, y: gauss_slope(a, b, c, x, 0, 0, 1),
    lambda a, b, c, x, y: mulz(a * b / c, special.hyp2f1(a + 1, b + 1, c + 1, x)),
)
