"""The error function and the derivatives of log-gamma."""

import itertools
import math
from decimal import Decimal
from fractions import Fraction

from adcompiler._compiler.backends.llvm.builder import Reg
from adcompiler._compiler.backends.llvm.maths.coefficients import PI, fit, series, split
from adcompiler._compiler.backends.llvm.maths.exponential import reduce
from adcompiler._compiler.backends.llvm.maths.logarithm import log1p
from adcompiler._compiler.backends.llvm.maths.primitives import (
    copysign,
    fma,
    polynomial,
    where,
)
from adcompiler._compiler.backends.llvm.maths.trigonometric import sin, tan

# B(2), B(4), ...: enough for full precision once the recurrence has taken its steps.
_BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
_STEPS = 10
_DIGAMMA_ROOT = Fraction("1.46163214496836234126265954232572132846819620400644")


def _erf_over_x(square: Decimal) -> Decimal:
    return series(2 / PI.sqrt(), lambda k: 2 * square / (2 * k + 1)) * (-square).exp()


def _erf_remainder(square: Decimal) -> Decimal:
    return _erf_over_x(square) - 1


def _scaled_erfc(t: Decimal) -> Decimal:
    """exp(x**2) erfc(x), as a function of t = (x - 2) / (x + 2)."""
    x = 2 * (1 + t) / (1 - t)
    return (1 - x * _erf_over_x(x * x)) * (x * x).exp()


def erf(x: Reg) -> Reg:
    size, is_double = abs(x).at_most(6), x.bits == 64
    square = size * size
    near = fma(size, polynomial(square, fit(_erf_remainder, 0, 1, 13 if is_double else 7)), size)
    terms = fit(_scaled_erfc, -1 / 3, 0.5, 16 if is_double else 7)
    far = fma(-reduce(-square).moderate(), polynomial((size - 2) / (size + 2), terms), 1)
    return copysign(where(size < 1, near, far), x)


def _reflect(x: Reg) -> tuple[Reg, Reg]:
    """A positive argument, and pi times the distance from x to the nearest integer."""
    return where(x < 0, 1 - x, x), (x - x.intrinsic("rint")) * math.pi


def digamma(argument: Reg) -> Reg:
    """Computed as digamma(x) - digamma(root), with x - root taken out so that nothing cancels."""
    x = argument.to_width(64)
    positive, angle = _reflect(x)
    root, root_low = split(_DIGAMMA_ROOT, 64)
    distance = positive - root - root_low
    # digamma(y) ~ log(y) - S(1/y). Synthetic division gives (S(u) - S(at_root)) / (u - at_root).
    u, at_root = 1 / (positive + _STEPS), 1 / (root + _STEPS)
    terms = [0.5]
    for k, number in enumerate(_BERNOULLI, 1):
        terms += [number / (2 * k), 0]
    quotient = list(itertools.accumulate(terms[-2::-1], lambda total, c: total * at_root + c))
    slope = polynomial(u, quotient[::-1]) * at_root * u
    for k in reversed(range(1, _STEPS)):
        slope = slope + (1 / (root + k)) / (positive + k)
    result = fma(distance, slope, log1p(distance * at_root)) + distance / root / positive
    result = where(x.equals(math.inf), x, result)
    reflected = where(angle.equals(0), math.nan, result - math.pi / tan(angle))
    return where(x < 0, reflected, result).to_width(argument.bits)


def trigamma(argument: Reg) -> Reg:
    x = argument.to_width(64)
    positive, angle = _reflect(x)
    u = 1 / (positive + _STEPS)
    small = u * u * fma(u, polynomial(u * u, _BERNOULLI), 0.5)
    for k in reversed(range(_STEPS)):
        inverse = 1 / (positive + k)
        small = fma(inverse, inverse, small)
    result = u + small
    cosecant = math.pi / sin(angle)
    return where(x < 0, fma(cosecant, cosecant, -result), result).to_width(argument.bits)
