"""Circular functions and their inverses."""

import math
from decimal import Decimal
from fractions import Fraction

from adcompiler._compiler.backends.llvm.builder import Operand, Reg
from adcompiler._compiler.backends.llvm.maths.coefficients import PI, fit, series, split
from adcompiler._compiler.backends.llvm.maths.exponential import nearest_integer
from adcompiler._compiler.backends.llvm.maths.libm import libm
from adcompiler._compiler.backends.llvm.maths.primitives import (
    copysign,
    fma,
    patched,
    polynomial,
    sqrt,
    where,
)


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


class _Quadrant:
    """x = n pi/2 + r. The text is the same in sin, cos and tan, so that LLVM can share it."""

    def __init__(self, x: Reg) -> None:
        whole, self.n = nearest_integer(x, 2 / math.pi)
        remainders = [x]
        for part in split(Fraction(PI) / 2, x.bits, 3):
            # When n is 0, both forms add -0, which keeps the sign of a zero x.
            factors = (whole, -part) if part > 0 else (0 - whole, part)
            remainders.append(fma(*factors, remainders[-1]))
        # The last part matters only where r is tiny, so the polynomials need not wait for it.
        self.r, self.square = remainders[3], remainders[2] * remainders[2]
        self.terms = 6 if x.bits == 64 else 3

    def sine(self, sign: Operand = 1) -> Reg:
        remainder = polynomial(self.square, fit(_sin_remainder, 0, 0.63, self.terms + 1))
        r = self.r * sign
        return fma(fma(r, self.square, 0), remainder, r)  # adding 0 keeps sin(-0) negative

    def cosine(self, sign: Operand = 1) -> Reg:
        remainder = polynomial(self.square, fit(_cos_remainder, 0, 0.63, self.terms))
        return fma(self.square * self.square * sign, remainder, fma(self.square, -0.5, 1) * sign)

    def is_odd(self) -> Reg:
        # Comparing floats gives a blend; comparing integers would give scalars a random branch.
        return abs((self.n << (self.n.bits - 2)).reinterpret()) > 1

    def sign(self, quarter_turns: int) -> Reg:
        """The sign of the sine, that many quadrants on."""
        sign_bit = ((self.n + quarter_turns) >> 1) << (self.n.bits - 1)
        return (sign_bit | self.r.like(1).reinterpret()).reinterpret()


def _unless_huge(name: str, result: Reg, x: Reg) -> Reg:
    """Three parts of pi serve up to a limit; libm has the rest of its digits."""
    is_huge = abs(x) > (2.0**30 if x.bits == 64 else 2.0**17)
    return patched(result, ~is_huge, name, libm(name), x)


def sin(x: Reg) -> Reg:
    angle = _Quadrant(x)
    sign = angle.sign(0)
    return _unless_huge("sin", where(angle.is_odd(), angle.cosine(sign), angle.sine(sign)), x)


def cos(x: Reg) -> Reg:
    angle = _Quadrant(x)
    sign = angle.sign(1)
    return _unless_huge("cos", where(angle.is_odd(), angle.sine(sign), angle.cosine(sign)), x)


def tan(x: Reg) -> Reg:
    angle = _Quadrant(x)
    is_odd, sine, cosine = angle.is_odd(), angle.sine(), angle.cosine()
    return _unless_huge("tan", where(is_odd, -cosine, sine) / where(is_odd, sine, cosine), x)


def _arctan_to_one(r: Reg) -> Reg:
    square = r * r
    terms = fit(_arctan_remainder, 0, 1, 21 if r.bits == 64 else 9)
    # Correctly rounded on the diagonal, since people write pi as 4 * arctan(1).
    return where(r.equals(1), math.pi / 4, fma(r * square, polynomial(square, terms), r))


def arctan(x: Reg) -> Reg:
    size = abs(x)
    is_steep = size > 1
    angle = _arctan_to_one(where(is_steep, 1 / size, size))
    return copysign(where(is_steep, math.pi / 2 - angle, angle), x)


def arctan2(y: Reg, x: Reg) -> Reg:
    rise, run = abs(y), abs(x)
    is_steep = rise > run
    ratio = where(is_steep, run, rise) / where(is_steep, rise, run)
    # Two zeros lie on the axis, two infinities on the diagonal.
    ratio = where(rise.equals(run), where(rise > 0, 1, rise), ratio)
    angle = _arctan_to_one(ratio)
    angle = where(is_steep, math.pi / 2 - angle, angle)
    is_leftward = x.reinterpret() < 0
    return copysign(where(is_leftward, math.pi - angle, angle), y)


def arcsin(x: Reg) -> Reg:
    return arctan2(x, sqrt(fma(-x, x, 1)))


def arccos(x: Reg) -> Reg:
    return arctan2(sqrt(fma(-x, x, 1)), x)


def hypot(x: Reg, y: Reg) -> Reg:
    square = fma(x, x, y * y)
    is_safe = (square > 2.0 ** (x.bits - x.bias)) & (square < math.inf)
    is_origin = x.equals(0) & y.equals(0)
    return patched(sqrt(square), is_safe | is_origin, "hypot", libm("hypot"), x, y)
