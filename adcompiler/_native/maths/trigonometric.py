"""Circular functions and their inverses."""

import math
from decimal import Decimal
from fractions import Fraction

from adcompiler._native.maths.builder import (
    Value,
    copysign,
    fma,
    patched,
    polynomial,
    sqrt,
    where,
)
from adcompiler._native.maths.coefficients import PI, fit, series, split
from adcompiler._native.maths.exponential import nearest_integer
from adcompiler._native.maths.libm import libm


def _sin_remainder(square: Decimal) -> Decimal:
    """(sin(r) - r) / r**3."""
    return series(Decimal(-1) / 6, lambda k: -square / ((2 * k + 2) * (2 * k + 3)))


def _cos_remainder(square: Decimal) -> Decimal:
    """(cos(r) - 1 + r**2/2) / r**4."""
    return series(Decimal(1) / 24, lambda k: -square / ((2 * k + 3) * (2 * k + 4)))


def _arctan_remainder(square: Decimal) -> Decimal:
    """(arctan(r) - r) / r**3, from Euler's series."""
    ratio = square / (1 + square)
    return (series(1 / (1 + square), lambda k: ratio * 2 * k / (2 * k + 1)) - 1) / square


def _quadrant(x: Value) -> tuple[Value, Value, Value]:
    """n, sin(r) and cos(r) for x = n pi/2 + r: the same text in sin, cos and tan, to be shared."""
    whole, n = nearest_integer(x, 2 / math.pi)
    r = x
    for part in split(Fraction(PI) / 2, x.bits, 3):
        r = fma(whole, -part, r)
    square, count = r * r, 6 if x.bits == 64 else 3
    sine_terms = fit(_sin_remainder, 0, 0.63, count + 1)
    sine = fma(r * square, polynomial(square, sine_terms), r)
    cosine_terms = fit(_cos_remainder, 0, 0.63, count)
    cosine = fma(square * square, polynomial(square, cosine_terms), fma(square, -0.5, 1))
    return n, sine, cosine


def _is_odd(n: Value) -> Value:
    return (n & 1).equals(1)


def _sine_in_quadrant(n: Value, sine: Value, cosine: Value) -> Value:
    sign = (((n >> 1) << (n.bits - 1)) | sine.like(1).reinterpret()).reinterpret()
    return where(_is_odd(n), cosine, sine) * sign


def _unless_huge(name: str, result: Value, x: Value) -> Value:
    """Three parts of pi serve up to a limit; libm has the rest of its digits."""
    is_huge = abs(x) > (2.0**30 if x.bits == 64 else 2.0**17)
    return patched(result, ~is_huge, name, libm(name), x)


def sin(x: Value) -> Value:
    return _unless_huge("sin", where(x.equals(0), x, _sine_in_quadrant(*_quadrant(x))), x)


def cos(x: Value) -> Value:
    n, sine, cosine = _quadrant(x)
    return _unless_huge("cos", _sine_in_quadrant(n + 1, sine, cosine), x)


def tan(x: Value) -> Value:
    n, sine, cosine = _quadrant(x)
    is_odd = _is_odd(n)
    result = where(is_odd, -cosine, sine) / where(is_odd, sine, cosine)
    return _unless_huge("tan", where(x.equals(0), x, result), x)


def _arctan_to_one(r: Value) -> Value:
    square = r * r
    terms = fit(_arctan_remainder, 0, 1, 21 if r.bits == 64 else 9)
    return fma(r * square, polynomial(square, terms), r)


def arctan(x: Value) -> Value:
    size = abs(x)
    is_steep = size > 1
    angle = _arctan_to_one(where(is_steep, 1 / size, size))
    return copysign(where(is_steep, math.pi / 2 - angle, angle), x)


def arctan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    ratio = where(is_steep, run, rise) / where(is_steep, rise, run)
    # Two zeros lie on the axis, two infinities on the diagonal.
    ratio = where(rise.equals(run), where(rise > 0, 1, rise), ratio)
    angle = _arctan_to_one(ratio)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    is_leftward = x.reinterpret().compare("slt", 0)
    return copysign(where(is_leftward, math.pi - angle, angle), y)


def arcsin(x: Value) -> Value:
    return arctan2(x, sqrt(fma(-x, x, 1)))


def arccos(x: Value) -> Value:
    return arctan2(sqrt(fma(-x, x, 1)), x)


def hypot(x: Value, y: Value) -> Value:
    square = fma(x, x, y * y)
    is_safe = (square > 2.0 ** (x.bits - x.bias)) & (square < math.inf)
    is_origin = x.equals(0) & y.equals(0)
    return patched(sqrt(square), is_safe | is_origin, "hypot", libm("hypot"), x, y)
