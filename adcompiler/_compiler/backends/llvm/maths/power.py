"""x**y as exp(y log x), carried with enough extra bits that 10.0**2.0 is exactly 100."""

import functools
import math
from decimal import Decimal
from fractions import Fraction

from adcompiler._compiler.backends.llvm.builder import Reg
from adcompiler._compiler.backends.llvm.maths.coefficients import CONTEXT, LN2, fit, split
from adcompiler._compiler.backends.llvm.maths.exponential import (
    exp_remainder,
    nearest_integer,
    power_of_two,
)
from adcompiler._compiler.backends.llvm.maths.libm import libm
from adcompiler._compiler.backends.llvm.maths.logarithm import (
    decompose,
    is_positive_normal,
    log_remainder,
)
from adcompiler._compiler.backends.llvm.maths.primitives import (
    copysign,
    fma,
    patched,
    polynomial,
    where,
)
from adcompiler._compiler.backends.llvm.maths.tables import INDEX_BITS, SIZE, lookup

# Where the table's first interval starts. It puts 1 well inside an interval.
_LOWEST = 45 / 64


def _split_short(number: Decimal | Fraction) -> tuple[float, float]:
    """A multiple of 2**-42, so that sums of its small multiples are exact, and the rest."""
    high = Fraction(round(Fraction(number) * 2**42), 2**42)
    return float(high), float(Fraction(number) - high)


def _inverse_for(start: float, stop: float) -> float:
    """About 1/m for m in this interval, and so short that r = m*inverse - 1 is exact."""
    if start < 1 < stop:
        return 1.0

    def rounding_error(inverse: float) -> float:
        return max(abs((m * inverse - 1) ** 3 / math.log(m)) for m in (start, stop))

    steps = SIZE if stop < 1 else 2 * SIZE
    return min((k / steps for k in range(steps // 2, 2 * steps)), key=rounding_error)


@functools.cache
def _log_table() -> list[tuple[float, ...]]:
    """Columns: each interval's inverse, and minus the logarithm of that in two parts."""
    edges = [_LOWEST + k / (2 * SIZE) for k in range(SIZE + 1)]
    edges = [edge if edge < 1 else 2 * edge - 1 for edge in edges]  # floats thin out above 1
    inverses = map(_inverse_for, edges, edges[1:])
    rows = [(c, *_split_short(-Fraction(CONTEXT.ln(Decimal.from_float(c))))) for c in inverses]
    return list(zip(*rows, strict=True))


@functools.cache
def _exp_table() -> list[tuple[float, ...]]:
    """Columns: 2**(k/SIZE), and the relative error of that float."""
    rows = [split(CONTEXT.power(2, CONTEXT.divide(k, SIZE)), 64) for k in range(SIZE)]
    return list(zip(*((high, low / high) for high, low in rows), strict=True))


def _log_cubic_remainder(r: Decimal) -> Decimal:
    return (log_remainder(r) + Decimal("0.5")) / r


def _log2_quotient(f: Decimal) -> Decimal:
    return (1 + f).ln() / (f * LN2)


def _exp2(r: Decimal) -> Decimal:
    return (r * LN2).exp()


def _double_power(x: Reg, y: Reg, sign: Reg) -> tuple[Reg, Reg]:
    n, mantissa, position = decompose(x, _LOWEST)
    index = position >> (x.fraction_bits - INDEX_BITS)
    inverse, log_high, log_low = (
        lookup(f"log_table{k}", column, index) for k, column in enumerate(_log_table())
    )
    r = fma(mantissa, inverse, -1)
    square = r * r

    # log(x) = high + low + r**3 * cubic, where low holds the rounding errors of high.
    ln2_high, ln2_low = _split_short(LN2)
    base = fma(n, ln2_high, log_high)
    linear, minus_half_r = base + r, r * -0.5
    high = fma(minus_half_r, r, linear)
    low = fma(n, ln2_low, log_low) + (base - linear + r) + fma(minus_half_r, r, linear - high)
    cubic = polynomial(r, fit(_log_cubic_remainder, -0.048, 0.048, 10))

    # y log(x) = steps * ln(2)/SIZE + rest. An estimate picks the steps without waiting for cubic.
    estimate = fma(square, polynomial(r, [-1 / 2, 1 / 3, -1 / 4]), linear)
    whole, steps = nearest_integer(estimate, y * (SIZE / math.log(2)))
    step_high, step_low = _split_short(Fraction(LN2) / SIZE)
    large = fma(y, high, whole * -step_high)
    rest = large + fma(y * r * square, cubic, fma(whole, -step_low, y * low))

    root, root_error = (
        lookup(f"exp_table{k}", column, steps) for k, column in enumerate(_exp_table())
    )
    scale = root * (power_of_two(steps >> INDEX_BITS) * sign)
    remainder = polynomial(rest, fit(exp_remainder, -0.024, 0.024, 6))
    result = fma(scale, fma(rest * rest, remainder, rest + root_error), scale)
    return result, abs(whole) < 1000 * SIZE


def _single_power(x: Reg, y: Reg, sign: Reg) -> tuple[Reg, Reg]:
    n, mantissa, _ = decompose(x)
    n, f, y = n.to_width(64), mantissa.to_width(64) - 1, y.to_width(64)
    exponent = fma(y * f, polynomial(f, fit(_log2_quotient, -0.293, 0.4143, 13)), y * n)
    whole, doublings = nearest_integer(exponent, 1)
    fraction = polynomial(exponent - whole, fit(_exp2, -0.5, 0.5, 8))
    result = fraction * (power_of_two(doublings) * sign.to_width(64))
    return result.to_width(32), abs(whole) < 1000


def power(x: Reg, y: Reg) -> Reg:
    """Negative and zero bases stay on the fast path; libm takes the ends of the range."""
    is_whole = y.intrinsic("rint").equals(y)
    half = y * 0.5
    is_odd = is_whole & ~half.intrinsic("rint").equals(half)
    sign = where(is_odd, copysign(x.like(1), x), x.like(1))
    result, is_in_range = (_double_power if x.bits == 64 else _single_power)(abs(x), y, sign)
    is_valid = is_in_range & is_positive_normal(abs(x)) & ((x > 0) | is_whole)
    is_zero = x.equals(0) & (y > 0)
    return patched(where(is_zero, sign * 0, result), is_valid | is_zero, "power", libm("pow"), x, y)
