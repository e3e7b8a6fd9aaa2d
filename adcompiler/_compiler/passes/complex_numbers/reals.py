"""Real values of the IR with Python's operators, in which the complex functions are written."""

from typing import Any

import numpy as np

from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import BOOL, Adjoint, Value, const
from adcompiler._dataclasses import dataclass

_DEEPEST_PROOF = 8


def is_zero(value: Value) -> bool:
    return (value.operands[0] if value.made_by("broadcast") else value).const == 0


def vanishes(value: Value, depth: int = _DEEPEST_PROOF) -> bool:
    """Whether it can only be a zero or NaN, as the real part of `1j * x` can."""
    if is_zero(value) or not depth or value.op is None:
        return is_zero(value)
    operands = (vanishes(operand, depth - 1) for operand in value.operands)
    if value.op.maps("multiply"):
        return any(operands)
    return value.op.maps("add", "subtract", "negative", "broadcast") and all(operands)


@dataclass(frozen=True)
class Real:
    """In a derivative, terms with a constant factor of 0 are left out. In the user's own
    arithmetic they stay, because they decide the signs of zeros and so the side of a branch cut.
    """

    b: Builder
    value: Value

    @property
    def limits(self) -> np.finfo:
        return np.finfo(self.value.dtype)

    @property
    def is_dropped(self) -> bool:
        return isinstance(self.b.where, Adjoint) and is_zero(self.value)

    def like(self, x: "Real | float") -> "Real":
        return x if isinstance(x, Real) else Real(self.b, const(x, self.value.dtype))

    def __add__(self, other: "Real | float") -> "Real":
        other = self.like(other)
        return other if self.is_dropped else self if other.is_dropped else apply("add", self, other)

    def __sub__(self, other: "Real | float") -> "Real":
        other = self.like(other)
        if other.is_dropped:
            return self
        return -other if self.is_dropped else apply("subtract", self, other)

    def __rsub__(self, other: float) -> "Real":
        return self.like(other) - self

    def __mul__(self, other: "Real | float") -> "Real":
        other = self.like(other)
        return (
            self.like(0) if self.is_dropped or other.is_dropped else apply("multiply", self, other)
        )

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: "Real | float") -> "Real":
        return apply("divide", self, other)

    def __rtruediv__(self, other: float) -> "Real":
        return apply("divide", other, self)

    def __neg__(self) -> "Real":
        return apply("negative", self)

    def __abs__(self) -> "Real":
        return apply("absolute", self)

    def __lt__(self, other: "Real | float") -> "Real":
        return apply("less", self, other)

    def __gt__(self, other: "Real | float") -> "Real":
        return apply("greater", self, other)

    def __and__(self, other: "Real") -> "Real":
        return apply("bitwise_and", self, other)

    def __or__(self, other: "Real") -> "Real":
        return apply("bitwise_or", self, other)

    def equals(self, other: "Real | float") -> "Real":
        return apply("equal", self, other)


def apply(name: str, *operands: Any) -> Real:
    """One of the IR's functions. Python's numbers take the dtype of a float beside them."""
    given = [x for x in operands if isinstance(x, Real)]
    model = next((x for x in given if x.value.dtype != BOOL), given[0])
    return Real(model.b, model.b.map(name, *(model.like(x).value for x in operands)))


def where(condition: Real, first: Real | float, second: Real | float) -> Real:
    """One of the two sides must be a `Real`."""
    return apply("where", condition, first, second)
