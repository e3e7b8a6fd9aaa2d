"""Writes the LLVM text of a program. Variables are allocas, which LLVM turns into registers."""

import functools
import itertools
import struct
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from adcompiler._compiler.backends.llvm import machine

_SUFFIXES = {"double": "f64", "float": "f32", "ptr": "p0"}
_FOLDED = {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__}


class Reg(NamedTuple):
    """A register or a constant. With one lane it is a scalar."""

    element: str
    lanes: int
    name: str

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

    def constant(self, number: Any) -> "Reg":
        """A constant of the same type."""
        return literal(self.element, number, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Int = Reg | int
Lines = list[Any]  # strings, and lists of lines that are filled in later
NULL = Reg("ptr", 1, "null")


def type_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def element_of(dtype: np.dtype) -> str:
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def stored_element(dtype: np.dtype) -> str:
    return "i8" if dtype.kind == "b" else element_of(dtype)


def literal(element: str, number: Any, lanes: int = 1) -> Reg:
    if element in ("double", "float"):
        exact = float(np.float32(number) if element == "float" else number)
        name = "0x" + struct.pack(">d", exact).hex()
    elif element == "i1":
        name = "true" if number else "false"
    else:
        half = 1 << (int(element[1:]) - 1)
        name = str((int(number) + half) % (2 * half) - half)
    return Reg(element, lanes, name if lanes == 1 else f"splat ({element} {name})")


def vector_literal(element: str, numbers: Iterable[Any]) -> Reg:
    items = [literal(element, number) for number in numbers]
    if len(items) == 1:
        return items[0]
    return Reg(element, len(items), f"<{', '.join(map(str, items))}>")


def reg(number: Int) -> Reg:
    return number if isinstance(number, Reg) else literal("i64", number)


def known(number: Reg) -> Int:
    return int(number.name) if number.is_constant else number


def symbol(name: str) -> Reg:
    return Reg("ptr", 1, f"@{name}")


def _alignment(vector: Reg) -> Reg:
    return literal("i32", int(_SUFFIXES.get(vector.element, vector.element)[1:]) // 8)


class Module:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._shared: dict[str, str] = {}
        self._metadata = ["!{}", '!{!"branch_weights", i32 4000, i32 1}', '!{!"memory"}']

    def alias_tag(self) -> str:
        """Ends a load or a store, and tells LLVM that accesses with other tags are elsewhere."""
        number = len(self._metadata)
        self._metadata += [f'!{{!"m{number}", !2, i64 0}}', f"!{{!{number}, !{number}, i64 0}}"]
        return f", !tbaa !{number + 1}"

    @functools.cached_property
    def kernels(self) -> "Module":
        """Where the functions go that this module calls."""
        return Module()

    def external(self, name: str) -> Reg:
        self.definitions.setdefault(name, f"@{name} = external global i8")
        return symbol(name)

    def share(self, function: "Function", returns: str = "void") -> str:
        """Gives a name for a function of another module, where identical ones are kept once."""
        text = function.text(f"hidden {returns}", "{name}")
        if text not in self._shared:
            name = self._shared[text] = f"kernel{len(self._shared)}"
            function.module.definitions[name] = text.replace("{name}", name, 1)
            types = ", ".join(argument.type for argument in function.arguments)
            self.definitions[name] = f"declare hidden {returns} @{name}({types}) nounwind"
        return self._shared[text]

    def text(self) -> str:
        metadata = (f"!{number} = {node}" for number, node in enumerate(self._metadata))
        return "\n".join([*self.definitions.values(), *metadata, ""])


INVARIANT = ", !invariant.load !0"


class Variable(NamedTuple):
    function: "Function"
    element: str
    lanes: int
    address: Reg

    def get(self) -> Reg:
        return self.function.load(self.element, self.address, self.lanes)

    def set(self, value: Int) -> None:
        self.function.store(value, self.address)


class Function:
    def __init__(self, module: Module, parameters: Sequence[str]) -> None:
        self.module = module
        self.arguments = [Reg(type, 1, f"%p{k}") for k, type in enumerate(parameters)]
        self._allocas: Lines = []
        self._all = self._lines = ["entry:", self._allocas]
        self._numbers = itertools.count()
        self.inlines_maths = False

    def text(self, returns: str, name: str, attributes: str = "") -> str:
        def flat(lines: Lines) -> str:
            return "\n".join(s if isinstance(s, str) else flat(s) for s in lines if s)

        header = f"define {returns} @{name}({', '.join(map(str, self.arguments))})"
        return f"{header} {attributes} {machine.function_attributes()} {{\n{flat(self._all)}\n}}"

    def write(self, line: str) -> None:
        self._lines.append(line)

    def op(self, element: str, lanes: int, instruction: str) -> Reg:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        return Reg(element, lanes, name)

    def bookmark(self) -> Lines:
        """This place, for code that turns out to be needed."""
        self._lines.append(place := [])  # type: ignore[var-annotated]
        return place

    @contextmanager
    def at(self, bookmark: Lines) -> Iterator[None]:
        before, self._lines = self._lines, bookmark
        yield
        self._lines = before

    # Arithmetic

    def binary(self, opcode: str, left: Int, right: Int) -> Reg:
        left = reg(left)
        right = right if isinstance(right, Reg) else left.constant(right)
        element = "i1" if "cmp " in opcode else left.element
        return self.op(element, left.lanes, f"{opcode} {left}, {right.name}")

    def _folded(self, opcode: str, left: Int, right: Int) -> Int:
        if isinstance(left, int) and isinstance(right, int):
            return _FOLDED[opcode](left, right)
        return self.binary(opcode, left, right)

    def add(self, left: Int, right: Int) -> Int:
        return right if left == 0 else left if right == 0 else self._folded("add", left, right)

    def sub(self, left: Int, right: Int) -> Int:
        return left if right == 0 else self._folded("sub", left, right)

    def mul(self, left: Int, right: Int) -> Int:
        if left == 0 or right == 0:
            return 0
        return right if left == 1 else left if right == 1 else self._folded("mul", left, right)

    def product(self, factors: Iterable[Int]) -> Int:
        total: Int = 1
        for factor in factors:
            total = self.mul(total, factor)
        return total

    def dot(self, index: Iterable[Int], strides: Iterable[Int]) -> Int:
        total: Int = 0
        for position, stride in zip(index, strides, strict=True):
            total = self.add(total, self.mul(position, stride))
        return total

    def select(self, condition: Reg, yes: Reg, no: Reg) -> Reg:
        return self.op(yes.element, yes.lanes, f"select {condition}, {yes}, {no}")

    def convert(self, opcode: str, value: Reg, element: str) -> Reg:
        if value.element == element:
            return value
        return self.op(element, value.lanes, f"{opcode} {value} to {type_of(element, value.lanes)}")

    def call(self, element: str, name: str, *args: Int, lanes: int = 1, traits: str = "") -> Reg:
        """Declares the callee on its first use."""
        returns, operands = type_of(element, lanes), [reg(arg) for arg in args]
        if name not in self.module.definitions:
            types = ", ".join(operand.type for operand in operands)
            self.module.definitions[name] = f"declare {returns} @{name}({types}) nounwind {traits}"
        instruction = f"call {returns} @{name}({', '.join(map(str, operands))})"
        if element != "void":
            return self.op(element, lanes, instruction)
        self.write(instruction)
        return NULL

    def intrinsic(self, name: str, first: Reg, *rest: Reg) -> Reg:
        name = f"llvm.{name}.{first.suffix}"
        return self.call(first.element, name, first, *rest, lanes=first.lanes)

    def with_overflow(self, name: str, left: Reg, right: Reg) -> tuple[Reg, Reg]:
        pair = f"{{{left.type}, {type_of('i1', left.lanes)}}}"
        both = self.call(pair, f"llvm.{name}.with.overflow.{left.suffix}", left, right)
        result = self.op(left.element, left.lanes, f"extractvalue {both}, 0")
        return result, self.op("i1", left.lanes, f"extractvalue {both}, 1")

    # Lanes

    def splat(self, value: Reg, lanes: int) -> Reg:
        if lanes == 1:
            return value
        if value.is_constant:
            return Reg(value.element, lanes, f"splat ({value})")
        type = type_of(value.element, lanes)
        first = self.op(value.element, lanes, f"insertelement {type} poison, {value}, i64 0")
        shuffle = f"shufflevector {first}, {type} poison, <{lanes} x i32> zeroinitializer"
        return self.op(value.element, lanes, shuffle)

    def pick(self, value: Reg, lanes: Sequence[int], second: Reg | None = None) -> Reg:
        """The given lanes of `value`, which `second` continues."""
        if second is None and list(lanes) == list(range(value.lanes)):
            return value
        if value.lanes == 1:
            return self.splat(value, len(lanes))
        if len(lanes) == 1:
            return self.op(value.element, 1, f"extractelement {value}, i64 {lanes[0]}")
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        other = second or f"{value.type} poison"
        return self.op(value.element, len(lanes), f"shufflevector {value}, {other}, {mask}")

    def join(self, parts: Sequence[Reg]) -> Reg:
        """The lanes of all the parts, in order."""
        if len(parts) == 1:
            return parts[0]
        if all(part.lanes == 1 for part in parts):
            whole = Reg(parts[0].element, len(parts), "poison")
            for lane, part in enumerate(parts):
                insertion = f"insertelement {whole}, {part}, i64 {lane}"
                whole = self.op(part.element, len(parts), insertion)
            return whole
        middle = (len(parts) + 1) // 2
        halves = self.join(parts[:middle]), self.join(parts[middle:])
        width = max(half.lanes for half in halves)
        left, right = (self.pick(h, [min(k, h.lanes - 1) for k in range(width)]) for h in halves)
        lanes = [*range(halves[0].lanes), *range(width, width + halves[1].lanes)]
        return self.pick(left, lanes, right)

    # Memory

    def alloca(self, type: str, alignment: int = 8) -> Reg:
        with self.at(self._allocas):
            return self.op("ptr", 1, f"alloca {type}, align {alignment}")

    def variable(self, element: str, lanes: int = 1) -> Variable:
        return Variable(self, element, lanes, self.alloca(type_of(element, lanes)))

    def variable_from(self, initial: Int) -> Variable:
        variable = self.variable(reg(initial).element, reg(initial).lanes)
        variable.set(initial)
        return variable

    def offset(self, pointer: Reg, count: Int, element: str = "i8") -> Reg:
        if count == 0:
            return pointer
        count = reg(count)
        return self.op("ptr", count.lanes, f"getelementptr {element}, {pointer}, {count}")

    def load(self, element: str, pointer: Reg, lanes: int = 1, tag: str = "") -> Reg:
        return self.op(element, lanes, f"load {type_of(element, lanes)}, {pointer}, align 1{tag}")

    def store(self, value: Int, pointer: Reg, tag: str = "") -> None:
        self.write(f"store {reg(value)}, {pointer}, align 1{tag}")

    def load_lanes(self, element: str, address: Reg, mask: Reg) -> Reg:
        """From adjacent elements, or from one address for each lane. Lanes that are off get 0."""
        zero = literal("i8" if element == "i1" else element, 0, mask.lanes)
        name = f"llvm.masked.{'load' if address.lanes == 1 else 'gather'}.{zero.suffix}"
        operands = address, _alignment(zero), mask, zero
        found = self.call(zero.element, f"{name}.{address.suffix}", *operands, lanes=mask.lanes)
        return self.binary("icmp ne", found, 0) if element == "i1" else found

    def store_lanes(self, value: Reg, address: Reg, mask: Reg) -> None:
        if value.element == "i1":
            value = self.convert("zext", value, "i8")
        name = f"llvm.masked.{'store' if address.lanes == 1 else 'scatter'}.{value.suffix}"
        self.call("void", f"{name}.{address.suffix}", value, address, _alignment(value), mask)

    def words(self, values: Sequence[Int]) -> Reg:
        """The address of these values, eight bytes apart."""
        address = self.alloca(f"[{len(values)} x i64]")
        for position, value in enumerate(values):
            self.store(value, self.offset(address, 8 * position))
        return address

    # Control

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        self.write(f"{label}:")

    def jump(self, label: str) -> None:
        self.write(f"br label %{label}")

    def branch(self, condition: Reg, yes: str, no: str, likely: bool = False) -> None:
        self.write(f"br {condition}, label %{yes}, label %{no}{', !prof !1' if likely else ''}")

    def require(self, condition: Reg, otherwise: str) -> None:
        self.branch(condition, after := self.label(), otherwise, likely=True)
        self.start(after)

    @contextmanager
    def unless(self, condition: Reg, likely: bool = True) -> Iterator[None]:
        taken, after = self.label(), self.label()
        self.branch(condition, after, taken, likely)
        self.start(taken)
        yield
        self.jump(after)
        self.start(after)

    def masked_or_not(self, mask: Reg | None) -> Iterator[Reg | None]:
        """The two sides of a branch: no mask where every lane is on, as masked stores are slow."""
        if mask is None:
            yield None
            return
        bits = self.op(f"i{mask.lanes}", 1, f"bitcast {mask} to i{mask.lanes}")
        plain, masked, after = self.label(), self.label(), self.label()
        self.branch(self.binary("icmp eq", bits, -1), plain, masked, likely=True)
        for label, each in (plain, None), (masked, mask):
            self.start(label)
            yield each
            self.jump(after)
        self.start(after)

    @contextmanager
    def counting(self, start: Int, stop: Int, step: int = 1) -> Iterator[Reg]:
        """Like `range`, with a positive step."""
        counter = self.variable_from(start)
        body, after = self.label(), self.label()
        self.branch(self.binary("icmp slt", start, stop), body, after)
        self.start(body)
        index = counter.get()
        yield index
        counter.set(following := self.binary("add nsw", index, step))
        self.branch(self.binary("icmp slt", following, stop), body, after)
        self.start(after)
