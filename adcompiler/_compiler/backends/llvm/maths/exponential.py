"""exp and the functions built on it. Each writes its argument as n ln 2 + r, with r small."""

import math
from decimal import Decimal
from typing import NamedTuple

from adcompiler._compiler.backends.llvm.builder import Operand, Reg
from adcompiler._compiler.backends.llvm.maths.coefficients import LN2, fit, split
from adcompiler._compiler.backends.llvm.maths.primitives import (
    copysign,
    fma,
    polynomial,
    shortcut,
    where,
)


def exp_remainder(r: Decimal) -> Decimal:
    return (r.exp() - 1 - r) / (r * r)


def nearest_integer(x: Reg, factor: Operand) -> tuple[Reg, Reg]:
    """`x*factor` rounded: as a float, and in the low bits of an integer."""
    shift = 1.5 * 2.0**x.fraction_bits
    shifted = fma(x, factor, shift)
    return shifted - shift, shifted.reinterpret()


def power_of_two(n: Reg, doublings: int = 0) -> Reg:
    """2**(n + doublings), from the low bits of n."""
    return ((n + (n.bias + doublings)) << n.fraction_bits).reinterpret()


class Reduced(NamedTuple):
    """The number 2**n * exp(r), where exp(r) = 1 + r + r*r*remainder."""

    n: Reg
    r: Reg
    remainder: Reg

    def moderate(self, doublings: int = 0) -> Reg:
        """The number times 2**doublings, if that is far from both ends of the range."""
        scale = power_of_two(self.n, doublings)
        return fma(self.r * self.r * scale, self.remainder, fma(self.r, scale, scale))

    def anywhere(self, doublings: int = 0) -> Reg:
        """Scales in two steps, so that overflow and gradual underflow come out right."""
        biased, shift = self.n + (2 * self.n.bias + doublings), self.n.fraction_bits
        half = biased >> 1
        mantissa = fma(self.r * self.r, self.remainder, self.r + 1)
        return mantissa * (half << shift).reinterpret() * ((biased - half) << shift).reinterpret()

    def minus_one(self, doublings: int = 0) -> Reg:
        """`(2**n * exp(r) - 1) * 2**doublings`."""
        scale = power_of_two(self.n, doublings)
        linear = fma(self.r, scale, scale - 2.0**doublings)
        return fma(self.r * self.r * scale, self.remainder, linear)


def _expand(n: Reg, r: Reg, early: Reg) -> Reduced:
    """`early` is an estimate of r that is ready sooner, and good enough for the small terms."""
    terms = fit(exp_remainder, -0.3467, 0.3467, 10 if r.bits == 64 else 5)
    return Reduced(n, r, fma(early * early, polynomial(early, terms[2:]), polynomial(r, terms[:2])))


def reduce(x: Reg) -> Reduced:
    whole, n = nearest_integer(x, 1 / math.log(2))
    high, low = split(LN2, x.bits)
    early = fma(whole, -high, x)
    return _expand(n, fma(whole, -low, early), early)


def _saturation(x: Reg) -> float:
    """A magnitude beyond which exp is 0 or infinite, even after a few doublings."""
    return 760 if x.bits == 64 else 110


def _clamp(x: Reg, limit: float) -> Reg:
    return x.at_most(limit).at_least(-limit)


def _is_moderate(x: Reg) -> Reg:
    """Whether exp(x) is so far from underflow that no intermediate value loses a bit."""
    return abs(x) < (600 if x.bits == 64 else 50)


def exp(x: Reg, doublings: int = 0) -> Reg:
    return shortcut(
        f"exp.{doublings}",
        lambda x: reduce(_clamp(x, _saturation(x))).anywhere(doublings),
        lambda x: reduce(x).moderate(doublings),
        _is_moderate,
        x,
    )


def exp2(x: Reg) -> Reg:
    x = _clamp(x, 1.5 * _saturation(x))
    whole, n = nearest_integer(x, 1)
    r = (x - whole) * math.log(2)
    return _expand(n, r, r).anywhere()


def expm1(x: Reg) -> Reg:
    # Halved and doubled again, since 2**n overflows a little before the result does.
    bounded = x.at_most(710 if x.bits == 64 else 89).at_least(-40)
    return where(abs(x) < 2.0**-60, x, reduce(bounded).minus_one(-1) * 2)


def sinh(x: Reg) -> Reg:
    reduced = reduce(abs(x).at_most(_saturation(x)))
    grown = reduced.minus_one()
    moderate = (grown + grown / (grown + 1)) * 0.5
    return copysign(where(abs(x) > 20, reduced.anywhere(-1), moderate), x)


def cosh(x: Reg) -> Reg:
    half = exp(abs(x), doublings=-1)
    return half + 0.25 / half


def _decay(x: Reg) -> Reduced:
    """exp(-2|x|). Where `tanh` and its slope are computed together, LLVM finds it only once."""
    return reduce((abs(x) * -2).at_least(-_saturation(x)))


def tanh(x: Reg) -> Reg:
    fallen = _decay(x).minus_one()
    return copysign(where(abs(x) > 20, 1, fallen / (fallen + 2)), x)


def sech2(x: Reg) -> Reg:
    tail = _decay(x).anywhere(doublings=2)
    return tail / fma(tail, fma(tail, 1 / 16, 0.5), 1)


def expit(x: Reg) -> Reg:
    tail = exp(-abs(x))
    return where(x > 0, 1, tail) / (tail + 1)
