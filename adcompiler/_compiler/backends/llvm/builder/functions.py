"""Writes the instructions of one function.

State that changes is kept in one of two ways. A `Variable` is an alloca, which LLVM's passes turn
into registers. `when` and `loop` write phis, for routines that are compiled with no passes.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import field
from typing import Any, NamedTuple

from adcompiler._compiler.backends.llvm.builder.modules import LIKELY, Effort, Module
from adcompiler._compiler.backends.llvm.builder.outlining import Outliner, Part, flat
from adcompiler._compiler.backends.llvm.builder.registers import (
    NULL,
    Int,
    Reg,
    literal,
    reg,
    type_of,
)
from adcompiler._dataclasses import dataclass

Lines = list[Any]  # strings, and lists of lines that are filled in later
_FOLDED = {"add": int.__add__, "sub": int.__sub__, "mul": int.__mul__}


def _alignment(vector: Reg) -> Reg:
    return literal("i32", vector.bits // 8)


@dataclass
class Carried:
    """Values that a loop or a branch may change: read `values` and set `updated`."""

    values: list[Reg]
    updated: list[Reg] = field(default_factory=list)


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
    def __init__(self, module: Module, parameters: Sequence[str], pointee: str = "i8") -> None:
        """`pointee` is the element that `pointer + n` counts, and that `pointer.load()` reads."""
        self.module, self.pointee = module, pointee
        self.arguments = [Reg(type, 1, f"%p{k}", self) for k, type in enumerate(parameters)]
        self._allocas: Lines = []
        self._all = self._lines = ["entry:", self._allocas]
        self._block = "entry"
        self._numbers = itertools.count()
        self._registers = {each.name: (each.type, "") for each in self.arguments}
        self._has_parts = False
        self.inlines_maths = False

    def body(self) -> str:
        return flat(self._all)

    def define(
        self, name: str, returns: str, attributes: str = "", effort: Effort | None = None
    ) -> None:
        """Adds the finished function to its module. `returns` may begin with a linkage."""
        has_parts = self._has_parts
        body = (
            Outliner(self.module, self._all, self._registers).text() if has_parts else self.body()
        )
        self.module.define(name, returns, list(map(str, self.arguments)), body, attributes, effort)

    @contextmanager
    def outlined(self, effort: Effort) -> Iterator[None]:
        """What is written here becomes a function. Its results must be left in variables."""
        first, after, self._has_parts = self.label(), self.label(), True
        self.jump(first)
        self._lines.append(part := Part(effort))
        with self.at(part):
            self.start(first)
            yield
            self.jump(after)
        self.start(after)

    def write(self, line: str) -> None:
        self._lines.append(line)

    def op(self, element: str, lanes: int, instruction: str) -> Reg:
        name = f"%v{next(self._numbers)}"
        self._lines.append(f"{name} = {instruction}")
        self._registers[name] = type_of(element, lanes), instruction
        return Reg(element, lanes, name, self)

    def constant(self, element: str, number: float, lanes: int = 1) -> Reg:
        return literal(element, number, lanes, self)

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

    def multiply_add(self, x: Reg, y: Reg, total: Reg) -> Reg:
        """Fused where the processor can. For our own sums, and never for the user's arithmetic."""
        return self.binary("fadd contract", self.binary("fmul contract", x, y), total)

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

    def select(self, condition: Reg, yes: Int, no: Int) -> Reg:
        yes, no = reg(yes), reg(no)
        return self.op(yes.element, yes.lanes, f"select {condition}, {yes}, {no}")

    def convert(self, opcode: str, value: Reg, element: str) -> Reg:
        if value.element == element:
            return value
        return self.op(element, value.lanes, f"{opcode} {value} to {type_of(element, value.lanes)}")

    def call(self, element: str, name: str, *args: Int, lanes: int = 1, traits: str = "") -> Reg:
        """Declares the callee on its first use, with the attributes in `traits`."""
        types = (reg(arg).type for arg in args)
        callee = self.module.declare(name, type_of(element, lanes), types, traits)
        return self.call_address(element, callee, *args, lanes=lanes)

    def call_address(
        self, element: str, callee: Reg, *args: Int, lanes: int = 1, traits: str = ""
    ) -> Reg:
        operands = ", ".join(str(reg(arg)) for arg in args)
        instruction = f"call {type_of(element, lanes)} {callee.name}({operands}) {traits}"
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
            return Reg(value.element, lanes, f"splat ({value})", self)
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
        other = f"{value.type} poison" if second is None else second
        return self.op(value.element, len(lanes), f"shufflevector {value}, {other}, {mask}")

    def sum_lanes(self, vector: Reg) -> Reg:
        """Adds halves, of a number of lanes that is a power of two."""
        while (half := vector.lanes // 2) > 0:
            vector = self.pick(vector, range(half)) + self.pick(vector, range(half, 2 * half))
        return vector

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

    def prefetch(self, pointer: Reg) -> None:
        """Asks for a line in the level 2 cache. Any address is safe."""
        self.call("void", "llvm.prefetch.p0", pointer, *(literal("i32", k) for k in (0, 2, 1)))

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
        self._block = label

    def ret(self, result: Reg | None = None) -> None:
        self.write(f"ret {'void' if result is None else result}")

    def jump(self, label: str) -> None:
        self.write(f"br label %{label}")

    def branch(self, condition: Reg, yes: str, no: str, likely: bool = False) -> None:
        self.write(f"br {condition}, label %{yes}, label %{no}{LIKELY if likely else ''}")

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
    def counting(self, start: Int, stop: Int, step: Int = 1) -> Iterator[Reg]:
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

    def return_if(self, condition: Reg, action: Callable[[], Reg | None]) -> None:
        """Where `condition` holds, runs what `action` writes and returns its result."""
        self.branch(condition, taken := self.label(), after := self.label())
        self.start(taken)
        self.ret(action())
        self.start(after)

    @contextmanager
    def when(self, condition: Reg, *values: Reg) -> Iterator[Carried]:
        before, carried = self._block, Carried(list(values))
        self.branch(condition, taken := self.label(), after := self.label())
        self.start(taken)
        yield carried
        end = self._block
        self.jump(after)
        self.start(after)
        pairs = zip(values, carried.updated, strict=True)
        carried.values = [self._phi(old, before, f", [{new.name}, %{end}]") for old, new in pairs]

    @contextmanager
    def loop(
        self,
        start: Int,
        stop: Int,
        step: Int | Callable[[Reg], Reg] = 1,
        carried: Sequence[Reg] = (),
    ) -> Iterator[tuple[Reg, Carried]]:
        """Like `range`. A callable `step` gives the next index. Carried values outlive the loop."""
        before, head, body, after = self._block, self.label(), self.label(), self.label()
        self.jump(head)
        self.start(head)
        with self.at(phis := self.bookmark()):
            index, *values = [self._phi(value, before) for value in (reg(start), *carried)]
        self.branch(index < stop, body, after)
        self.start(body)
        yield index, (state := Carried(values))
        following = [step(index) if callable(step) else index + step, *state.updated]
        for line, value in enumerate(following):
            phis[line] += f", [{value.name}, %{self._block}]"
        self.jump(head)
        self.start(after)

    def _phi(self, value: Reg, block: str, others: str = "") -> Reg:
        return self.op(
            value.element, value.lanes, f"phi {value.type} [{value.name}, %{block}]{others}"
        )
