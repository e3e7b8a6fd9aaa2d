"""Tells, for both engines, where zero times inf is exactly zero and where it hides a limit.

A *pole* is a point at which a partial is infinite although nothing has overflowed, as for `sqrt` or
`log` at 0. A zero is *exact* if it comes from a selection or a constant, and *live* if it comes
from arithmetic on active values. `cos(sqrt(k))` at 0 multiplies a pole by a live zero, so the chain
rule gives 0 where the slope is -1/2. `_suspicions` finds such products with the weights of `Term`.
"""

import math
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from adcompiler._dataclasses import dataclass
from adcompiler._errors import Location

# Their slopes jump at 0, which is a pole of the second derivative.
KINKS = frozenset({"absolute", "hypot", "norm_root"})
_SELECTIONS = frozenset({"maximum", "minimum", "fmax", "fmin"})
_WITHOUT_POLES = frozenset(
    "add subtract multiply mulz negative positive square copysign remainder fmod exp exp2 exp10 "
    "expm1 logaddexp logaddexp2 sin cos tan sinh cosh tanh sech2 deg2rad rad2deg erf erfc expit "
    "log_expit ndtr log_ndtr".split()
).union(_SELECTIONS, KINKS)

# An active factor of 0 is exact if it is differentiable and the other factor is continuous. Where
# both are 0, a trace trusts the one on a given side. NEITHER trusts no active factor at all.
NEITHER, LEFT, RIGHT, ALONE = -1, 0, 1, 2
LAST_RANK = 2**62


def may_have_poles(name: str) -> bool:
    return name not in _WITHOUT_POLES


def rank(where: Location | None) -> int:
    """Puts lines in an order, so that a trace can count only the poles up to one of them."""
    return where.lineno << 32 | zlib.crc32(where.filename.encode()) if where else LAST_RANK


@dataclass
class Term:
    """An element-wise function's partial by one operand, in the values of either engine."""

    apply: Callable[..., Any]  # applies the NumPy function of a name
    name: str
    values: Sequence[Any]  # the operands and the result, or None for one that was not kept
    position: int
    factor: Any
    is_other_active: bool
    counts_kinks: bool = False

    def is_zero(self, value: Any) -> Any:
        return self.apply("equal", value, 0)

    def both(self, first: Any, second: Any) -> Any:
        return self.apply("bitwise_and", first, second)

    def either(self, first: Any, second: Any) -> Any:
        return self.apply("bitwise_or", first, second)

    def is_pole(self) -> Any:
        apply, name, own = self.apply, self.name, self.values[self.position]
        if name in KINKS and self.counts_kinks:
            return self.is_zero(own if name == "absolute" else self.values[-1])
        if not may_have_poles(name) or (name, self.position) in (("divide", 0), ("power", 1)):
            return False
        # Elsewhere a partial that is not finite has overflowed, or is outside the domain.
        if own is None:
            is_special = self.either(self.is_zero(self.values[-1]), apply("isinf", self.values[-1]))
        elif name in ("divide", "power", "sqrt", "log", "log2", "log10"):
            is_special = self.is_zero(own)
        else:
            is_special = self.either(self.is_zero(own), apply("equal", apply("absolute", own), 1))
        return self.both(is_special, apply("invert", apply("isfinite", self.factor)))

    def is_exact_zero(self, trusted: Any = ALONE) -> Any:
        """Where the partial is 0, and no infinite slope beside it can make up for that."""
        apply, name, position = self.apply, self.name, self.position
        if name in _SELECTIONS:
            return self.is_zero(self.factor)
        if name == "power" and not self.is_other_active:
            return self.is_zero(self.values[1 - position])
        if (name, position) == ("divide", 1):
            is_finite = apply("isfinite", self.values[1])
            return not self.is_other_active and self.both(self.is_zero(self.factor), is_finite)
        # The second operand of `mulz` is itself a partial, whose zero may be live.
        if name != "multiply" and (name, position) != ("mulz", 1):
            return False
        if not self.is_other_active:
            return self.is_zero(self.factor)
        is_alone = apply("not_equal", self.values[position], 0)
        is_alone = self.both(is_alone, apply("not_equal", trusted, NEITHER))
        is_trusted = self.either(is_alone, apply("equal", trusted, 1 - position))
        return self.both(self.is_zero(self.factor), is_trusted)

    def stops_inf(self) -> Any:
        """Where the partial turns an infinite cotangent into 0, rather than into NaN."""
        return self.is_zero(self.factor) if self.name == "norm_root" else self.is_exact_zero()

    def weight(self, given: Any, trusted: Any, counts_poles: Any) -> Any:
        """What a trace passes on: 0 beyond an exact zero, NaN beyond a pole, and otherwise 1."""
        apply = self.apply
        is_beyond_pole = self.either(self.both(counts_poles, self.is_pole()), apply("isnan", given))
        is_unused = self.either(self.is_exact_zero(trusted), self.is_zero(given))
        return apply("where", is_unused, 0, apply("where", is_beyond_pole, math.nan, 1))
