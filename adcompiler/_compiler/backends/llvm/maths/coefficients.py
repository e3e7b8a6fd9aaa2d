"""The kernels' constants and polynomials, derived on first use in decimal arithmetic.

Each polynomial interpolates its function at Chebyshev nodes, which is within a bit or so of
the best one of its degree, and takes about a millisecond to find.
"""

import decimal
import functools
import math
import struct
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

# Our own context, so that the user's precision and traps have no effect.
CONTEXT = decimal.Context(
    prec=50, rounding=decimal.ROUND_HALF_EVEN, Emin=-9999, Emax=9999, traps=[]
)
PI = Decimal("3.14159265358979323846264338327950288419716939937510582")
LN2 = CONTEXT.ln(2)
LN10 = CONTEXT.ln(10)

Function = Callable[[Decimal], Decimal]


def rounded(number: float, bits: int) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0]) if bits == 32 else number


def split(number: Decimal | Fraction, bits: int, count: int = 2) -> list[float]:
    """Floats of falling size whose sum is `number`."""
    rest, parts = Fraction(number), []
    for _ in range(count):
        parts.append(rounded(float(rest), bits))
        rest -= Fraction(parts[-1])
    return parts


def series(first: Decimal, ratio: Callable[[int], Decimal]) -> Decimal:
    """The sum whose term k is term k - 1 times `ratio(k)`."""
    total, term, k = first, first, 1
    while total + (term := term * ratio(k)) != total:
        total, k = total + term, k + 1
    return total


@functools.cache
def fit(function: Function, low: float, high: float, count: int) -> tuple[float, ...]:
    """`count` coefficients, lowest power first, for `function` between `low` and `high`."""
    middle, radius = (low + high) / 2, (high - low) / 2
    cosines = [math.cos(math.pi * (k + 0.5) / count) for k in range(count)]
    with decimal.localcontext(CONTEXT):
        # Short nodes are the same under every libm. The offset avoids 0, where quotients fail.
        nodes = [Decimal(f"{middle + radius * cosine + 1e-7:.7f}") for cosine in cosines]
        differences = [function(node) for node in nodes]
        for order in range(1, count):
            for k in reversed(range(order, count)):
                differences[k] -= differences[k - 1]
                differences[k] /= nodes[k] - nodes[k - order]
        # From Newton's form to powers of x.
        for order in reversed(range(count - 1)):
            for k in range(order, count - 1):
                differences[k] -= nodes[order] * differences[k + 1]
        return tuple(map(float, differences))
