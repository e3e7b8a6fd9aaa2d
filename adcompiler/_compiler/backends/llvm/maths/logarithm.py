"""Logarithms. Each writes its argument as 2**n * (1 + f), with 1 + f between 0.707 and 1.415."""

import math
from decimal import Decimal
from fractions import Fraction

from adcompiler._compiler.backends.llvm.builder import Reg
from adcompiler._compiler.backends.llvm.maths.coefficients import LN2, LN10, fit, split
from adcompiler._compiler.backends.llvm.maths.primitives import (
    copysign,
    fma,
    polynomial,
    shortcut,
    sqrt,
    where,
)


def log_remainder(f: Decimal) -> Decimal:
    return ((1 + f).ln() - f) / (f * f)


def decompose(x: Reg, lowest: float = 0.70710678) -> tuple[Reg, Reg, Reg]:
    """n, m in [lowest, 2*lowest) and m's position in that range, for a normal x = 2**n * m."""
    pattern, shift = x.reinterpret(), x.fraction_bits
    position = pattern - x.like(lowest).reinterpret()
    mantissa = (pattern - (position & -(1 << shift))).reinterpret()
    exponent = position.binary("ashr", shift)
    if x.bits == 64:  # AVX2 converts only 32-bit integers
        exponent = (position >> 32).convert("trunc", "i32").binary("ashr", shift - 32)
    return exponent.convert("sitofp", x.element), mantissa, position


def is_positive_normal(x: Reg) -> Reg:
    above_subnormals = x.reinterpret() - (1 << x.fraction_bits)
    return above_subnormals.binary("icmp ult", 2 * x.bias << x.fraction_bits)


def _normalize(x: Reg) -> tuple[Reg, Reg]:
    """A subnormal `x` doubled into the normal range, and the number of doublings."""
    is_tiny = x < 2.0 ** (1 - x.bias)
    return where(is_tiny, x * 2.0**x.bits, x), where(is_tiny, x.bits, x.like(0))


def _combine(n: Reg, f: Reg, log_of_base: Decimal) -> Reg:
    remainder = polynomial(f, fit(log_remainder, -0.293, 0.4143, 21 if f.bits == 64 else 9))
    per_doubling, per_doubling_low = split(Fraction(LN2) / Fraction(log_of_base), f.bits)
    if log_of_base == 1:
        return fma(f * f, remainder, fma(n, per_doubling, f))
    # The whole part comes last, which makes powers of the base exact.
    slope, slope_low = split(1 / Fraction(log_of_base), f.bits)
    small = fma(f * f * slope, remainder, fma(f, slope_low, n * per_doubling_low))
    return fma(n, per_doubling, fma(f, slope, small))


def _with_limits(result: Reg, x: Reg) -> Reg:
    result = where(x < math.inf, result, x)
    return where(x.equals(0), -math.inf, where(x < 0, math.nan, result))


def _logarithm(name: str, x: Reg, log_of_base: Decimal) -> Reg:
    def fast(x: Reg) -> Reg:
        n, mantissa, _ = decompose(x)
        return _combine(n, mantissa - 1, log_of_base)

    def general(x: Reg) -> Reg:
        normal, doublings = _normalize(x)
        n, mantissa, _ = decompose(normal)
        return _with_limits(_combine(n - doublings, mantissa - 1, log_of_base), x)

    return shortcut(name, general, fast, is_positive_normal, x)


def log(x: Reg) -> Reg:
    return _logarithm("log", x, Decimal(1))


def log2(x: Reg) -> Reg:
    return _logarithm("log2", x, LN2)


def log10(x: Reg) -> Reg:
    return _logarithm("log10", x, LN10)


def log1p(x: Reg) -> Reg:
    total = x + 1
    n, mantissa, position = decompose(total)
    # f comes from x itself, not from the rounded sum, until the 1 is too small to matter.
    exponent = position & -(1 << x.fraction_bits)
    shrink = (x.like(1).reinterpret() - exponent).reinterpret()
    f = where(x > 2.0**x.fraction_bits, mantissa - 1, fma(x, shrink, shrink - 1))
    return copysign(_with_limits(_combine(n, f, Decimal(1)), total), x)


def _log1p_unless_huge(argument: Reg, x: Reg) -> Reg:
    """log1p(argument), or log(2x) where x is huge and the argument may have overflowed."""
    is_huge = x > 2.0**30
    return log1p(where(is_huge, x - 1, argument)) + where(is_huge, math.log(2), x.like(0))


def arcsinh(x: Reg) -> Reg:
    size = abs(x)
    argument = fma(size, size / (sqrt(fma(x, x, 1)) + 1), size)
    return copysign(_log1p_unless_huge(argument, size), x)


def arccosh(x: Reg) -> Reg:
    argument = (x - 1) + sqrt(fma(x, x, -1))
    return where(x < 1, math.nan, _log1p_unless_huge(argument, x))


def arctanh(x: Reg) -> Reg:
    size = abs(x)
    return copysign(log1p((size + size) / (1 - size)) * 0.5, x)
