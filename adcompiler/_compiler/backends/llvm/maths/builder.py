"""Arithmetic on `Value`s writes LLVM text, so one description serves any width and lane count."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from adcompiler._compiler.backends.llvm import machine

INLINE = "alwaysinline"
SHARED = "noinline"
COLD = "cold noinline"


def rounded(number: float, bits: int) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0]) if bits == 32 else number


@dataclass(frozen=True)
class Type:
    is_float: bool
    bits: int
    lanes: int

    @property
    def element(self) -> str:
        return {32: "float", 64: "double"}[self.bits] if self.is_float else f"i{self.bits}"

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell this type."""
        element = f"{'f' if self.is_float else 'i'}{self.bits}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"

    def literal(self, number: float) -> str:
        """One element."""
        if self.is_float:
            return "0x" + struct.pack(">d", rounded(float(number), self.bits)).hex()
        return str(number)


class Body:
    """The instructions of one function."""

    def __init__(self, definitions: dict[str, str]) -> None:
        self.definitions = definitions
        self.lines: list[str] = []
        self.block = "entry"

    def emit(self, type: Type, instruction: str) -> Value:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"  {name} = {instruction}")
        return Value(self, type, name)

    def start(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def call(self, type: Type, symbol: str, arguments: Sequence[Value]) -> Value:
        return self.emit(type, f"call {type} @{symbol}({', '.join(map(str, arguments))})")

    def call_external(self, type: Type, symbol: str, arguments: Sequence[Value]) -> Value:
        parameters = ", ".join(str(argument.type) for argument in arguments)
        self.definitions.setdefault(symbol, f"declare {type} @{symbol}({parameters})")
        return self.call(type, symbol, arguments)


@dataclass(frozen=True, eq=False)
class Value:
    """A float, an unsigned integer or a mask, in every lane. No operation is fast-math."""

    body: Body
    type: Type
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a mask is known only at run time; use where()")

    @property
    def bits(self) -> int:
        return self.type.bits

    @property
    def fraction_bits(self) -> int:
        return 52 if self.bits == 64 else 23

    @property
    def bias(self) -> int:
        return 1023 if self.bits == 64 else 127

    def like(self, other: Operand) -> Value:
        """`other` as a value of this type."""
        if isinstance(other, Value):
            return other
        text = self.type.literal(other)
        if self.type.lanes > 1:
            text = f"splat ({self.type.element} {text})"
        return Value(self.body, self.type, text)

    def binary(self, opcode: str, other: Operand) -> Value:
        return self.body.emit(self.type, f"{opcode} {self}, {self.like(other).name}")

    def compare(self, predicate: str, other: Operand) -> Value:
        opcode = "fcmp" if self.type.is_float else "icmp"
        mask = Type(False, 1, self.type.lanes)
        return self.body.emit(mask, f"{opcode} {predicate} {self}, {self.like(other).name}")

    def intrinsic(self, name: str, *others: Operand) -> Value:
        symbol = f"llvm.{name}.{self.type.suffix}"
        return self.body.call_external(self.type, symbol, [self, *map(self.like, others)])

    def cast(self, opcode: str, is_float: bool, bits: int) -> Value:
        type = Type(is_float, bits, self.type.lanes)
        return self.body.emit(type, f"{opcode} {self} to {type}")

    def reinterpret(self) -> Value:
        """A float's bits as an integer, or the reverse."""
        return self.cast("bitcast", not self.type.is_float, self.bits)

    def to_width(self, bits: int) -> Value:
        if bits == self.bits:
            return self
        return self.cast("fpext" if bits > self.bits else "fptrunc", True, bits)

    def equals(self, other: Operand) -> Value:
        return self.compare("oeq" if self.type.is_float else "eq", other)

    def __add__(self, other: Operand) -> Value:
        return self.binary("fadd" if self.type.is_float else "add", other)

    def __sub__(self, other: Operand) -> Value:
        return self.binary("fsub" if self.type.is_float else "sub", other)

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __mul__(self, other: Operand) -> Value:
        return self.binary("fmul", other)

    def __truediv__(self, other: Operand) -> Value:
        return self.binary("fdiv", other)

    def __rtruediv__(self, other: float) -> Value:
        return self.like(other) / self

    def __neg__(self) -> Value:
        return self.body.emit(self.type, f"fneg {self}")

    def __abs__(self) -> Value:
        return self.intrinsic("fabs")

    def __and__(self, other: Operand) -> Value:
        return self.binary("and", other)

    def __or__(self, other: Operand) -> Value:
        return self.binary("or", other)

    def __xor__(self, other: Operand) -> Value:
        return self.binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: int) -> Value:
        return self.binary("shl", other)

    def __rshift__(self, other: int) -> Value:
        return self.binary("lshr", other)

    def __lt__(self, other: Operand) -> Value:
        return self.compare("olt" if self.type.is_float else "ult", other)

    def __gt__(self, other: Operand) -> Value:
        return self.compare("ogt" if self.type.is_float else "ugt", other)


Operand = Value | float
Kernel = Callable[..., Value]


def fma(a: Value, b: Operand, c: Operand) -> Value:
    """`a*b + c`, rounded once. `llvm.fmuladd` would let scalars and vectors differ."""
    return a.intrinsic("fma", b, c)


def where(mask: Value, chosen: Operand, other: Value) -> Value:
    return mask.body.emit(other.type, f"select {mask}, {other.like(chosen)}, {other}")


def at_most(x: Value, limit: float) -> Value:
    """Keeps NaN."""
    return where(x > limit, limit, x)


def at_least(x: Value, limit: float) -> Value:
    """Keeps NaN."""
    return where(x < limit, limit, x)


def copysign(magnitude: Value, sign: Value) -> Value:
    return magnitude.intrinsic("copysign", sign)


def sqrt(x: Value) -> Value:
    return x.intrinsic("sqrt")


def polynomial(x: Value, coefficients: Sequence[Operand]) -> Value:
    """Lowest power first. Estrin's scheme, whose latency is logarithmic in the degree."""
    terms = [x.like(coefficient) for coefficient in coefficients]
    while True:
        pairs = [fma(high, x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        if len(terms) == 1:
            return terms[0]
        x = x * x


def define(
    name: str, type: Type, arity: int, kernel: Kernel, placement: str, definitions: dict[str, str]
) -> str:
    """Add a pure function of `arity` values of `type`, and return its symbol."""
    symbol = f"maths.{name}.{type.suffix}"
    if symbol not in definitions:
        body = Body(definitions)
        parameters = [Value(body, type, f"%x{position}") for position in range(arity)]
        result = kernel(*parameters)
        attributes = f"{placement} willreturn memory(none) {machine.function_attributes()}"
        header = f"define internal {type} @{symbol}({', '.join(map(str, parameters))})"
        lines = [f"{header} {attributes} {{", "entry:", *body.lines, f"  ret {result}", "}"]
        definitions[symbol] = "\n".join(lines)
    return symbol


def outlined(name: str, kernel: Kernel, placement: str) -> Kernel:
    """`kernel` as a call to a function of its own."""

    def call(*arguments: Value) -> Value:
        body, type = arguments[0].body, arguments[0].type
        symbol = define(name, type, len(arguments), kernel, placement, body.definitions)
        return body.call(type, symbol, arguments)

    return call


def patched(fast: Value, valid: Value, name: str, general: Kernel, *arguments: Value) -> Value:
    """`fast` in the `valid` lanes, and `general(*arguments)`, out of line, in the rare others."""
    body, before = fast.body, fast.body.block
    rare, after = f"rare{len(body.lines)}", f"after{len(body.lines)}"
    all_valid = valid
    if valid.type.lanes > 1:
        reduction = f"llvm.vector.reduce.and.{valid.type.suffix}"
        all_valid = body.call_external(Type(False, 1, 1), reduction, [valid])
    body.lines.append(f"  br {all_valid}, label %{after}, label %{rare}")
    body.start(rare)
    mended = where(valid, fast, outlined(f"{name}.rare", general, COLD)(*arguments))
    body.lines.append(f"  br label %{after}")
    body.start(after)
    return body.emit(
        fast.type, f"phi {fast.type} [{fast.name}, %{before}], [{mended.name}, %{rare}]"
    )


def shortcut(name: str, general: Kernel, fast: Kernel, valid: Kernel, x: Value) -> Value:
    """`general(x)`, given that `fast(x)` has the same bits where `valid(x)`.

    Vectors stay free of branches. A scalar takes a predicted branch instead, which keeps the
    special cases off its dependency chain.
    """
    if x.type.lanes > 1:
        return general(x)
    return patched(fast(x), valid(x), name, general, x)
