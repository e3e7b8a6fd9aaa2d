"""LLVM's registers and constants. Python's operators on a register write instructions."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from adcompiler._compiler.backends.llvm.builder.functions import Function

_SUFFIXES = {"double": "f64", "float": "f32", "ptr": "p0"}


def _operator(on_integers: str, on_floats: str = "") -> Callable[[Reg, Operand], Reg]:
    def apply(left: Reg, right: Operand) -> Reg:
        return left.binary(on_floats if left.is_float else on_integers, right)

    return apply


class Reg:
    """A register or a constant. With one lane it is a scalar, and with more a vector.

    Its operators add an instruction to the function that it belongs to, and none is fast-math.
    Integers compare as signed, but divide and shift as unsigned. `==` compares the registers
    themselves; `equals` writes a comparison of their values.
    """

    __slots__ = "_function", "element", "lanes", "name"

    def __init__(self, element: str, lanes: int, name: str, function: Function | None = None):
        self.element, self.lanes, self.name, self._function = element, lanes, name, function

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reg) and self.name == other.name and self.type == other.type

    def __hash__(self) -> int:
        return hash(self.name)

    def __bool__(self) -> bool:
        raise TypeError("a register's value is known only at run time")

    @property
    def function(self) -> Function:
        assert self._function is not None, "a bare literal has no operators: use Function.constant"
        return self._function

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell its type."""
        element = _SUFFIXES.get(self.element, self.element)
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    @property
    def is_constant(self) -> bool:
        return not self.name.startswith("%")

    @property
    def is_float(self) -> bool:
        return self.element in ("double", "float")

    @property
    def bits(self) -> int:
        return int(_SUFFIXES.get(self.element, self.element)[1:])

    @property
    def fraction_bits(self) -> int:
        """Of the float that is as wide."""
        return 52 if self.bits == 64 else 23

    @property
    def bias(self) -> int:
        """Of the exponent of the float that is as wide."""
        return 1023 if self.bits == 64 else 127

    def constant(self, number: Any) -> Reg:
        """A constant of the same type."""
        return literal(self.element, number, self.lanes, self._function)

    def like(self, other: Operand) -> Reg:
        """`other` itself if it is a register, or else as a constant of this type."""
        return other if isinstance(other, Reg) else self.constant(other)

    def binary(self, opcode: str, other: Operand) -> Reg:
        return self.function.binary(opcode, self, self.like(other))

    def intrinsic(self, name: str, *others: Operand) -> Reg:
        return self.function.intrinsic(name, self, *map(self.like, others))

    def convert(self, opcode: str, element: str) -> Reg:
        return self.function.convert(opcode, self, element)

    def reinterpret(self) -> Reg:
        """A float's bits as an integer, or the reverse."""
        bits = self.bits
        return self.convert("bitcast", f"i{bits}" if self.is_float else float_element(bits))

    def to_width(self, bits: int) -> Reg:
        return self.convert("fpext" if bits > self.bits else "fptrunc", float_element(bits))

    def load(self, lanes: int = 1) -> Reg:
        """What this pointer points to."""
        return self.function.load(self.function.pointee, self, lanes)

    def __add__(self, other: Operand) -> Reg:
        if self.element == "ptr":
            assert not isinstance(other, float)
            return self.function.offset(self, reg(other), self.function.pointee)
        return self.binary("fadd" if self.is_float else "add", other)

    __sub__ = _operator("sub", "fsub")
    __mul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __xor__ = _operator("xor")
    __lshift__ = _operator("shl")
    __rshift__ = _operator("lshr")
    __lt__ = _operator("icmp slt", "fcmp olt")
    __le__ = _operator("icmp sle", "fcmp ole")
    __gt__ = _operator("icmp sgt", "fcmp ogt")
    __ge__ = _operator("icmp sge", "fcmp oge")
    equals = _operator("icmp eq", "fcmp oeq")

    def __rsub__(self, other: float) -> Reg:
        return self.constant(other) - self

    def __rtruediv__(self, other: float) -> Reg:
        return self.constant(other) / self

    def __neg__(self) -> Reg:
        if not self.is_float:
            return 0 - self
        return self.function.op(self.element, self.lanes, f"fneg {self}")

    def __invert__(self) -> Reg:
        return self ^ -1

    def __abs__(self) -> Reg:
        return self.intrinsic("fabs") if self.is_float else self.at_least(-self)

    def at_most(self, bound: Operand) -> Reg:
        """NaN stays NaN."""
        return self.function.select(self > bound, self.like(bound), self)

    def at_least(self, bound: Operand) -> Reg:
        """NaN stays NaN."""
        return self.function.select(self < bound, self.like(bound), self)

    def ceil_div(self, divisor: Int) -> Reg:
        return (self + (divisor - 1)) // divisor

    def round_up(self, multiple: int) -> Reg:
        return self.ceil_div(multiple) * multiple


Int = Reg | int  # a Python int stands for an i64 constant
Operand = Reg | float | int  # a Python number takes the type of the other operand
NULL = Reg("ptr", 1, "null")


def type_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def float_element(bits: int) -> str:
    return "double" if bits == 64 else "float"


def element_of(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return float_element(8 * dtype.itemsize)
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def stored_element(dtype: np.dtype) -> str:
    """In memory a bool takes a byte."""
    return "i8" if dtype.kind == "b" else element_of(dtype)


def literal(element: str, number: Any, lanes: int = 1, function: Function | None = None) -> Reg:
    if element in ("double", "float"):
        exact = float(np.float32(number) if element == "float" else number)
        name = "0x" + struct.pack(">d", exact).hex()
    elif element == "i1":
        name = "true" if number else "false"
    else:
        half = 1 << (int(element[1:]) - 1)
        name = str((int(number) + half) % (2 * half) - half)
    return Reg(element, lanes, name if lanes == 1 else f"splat ({element} {name})", function)


def vector_literal(element: str, numbers: Iterable[Any]) -> Reg:
    items = [literal(element, number) for number in numbers]
    if len(items) == 1:
        return items[0]
    return Reg(element, len(items), f"<{', '.join(map(str, items))}>")


def reg(number: Int) -> Reg:
    return number if isinstance(number, Reg) else literal("i64", number)


def known(number: Reg) -> Int:
    """An integer as a Python int, if it is a constant."""
    return int(number.name) if number.is_constant else number


def symbol(name: str) -> Reg:
    return Reg("ptr", 1, f"@{name}")
