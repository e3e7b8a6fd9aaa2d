"""Writes LLVM functions directly in SSA form, so that they need no optimisation passes."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from adcompiler._compiler.backends.llvm import machine


def _operator(opcode: str) -> Callable[[Value, Value | int], Value]:
    def apply(left: Value, right: Value | int) -> Value:
        result_type = "i1" if opcode.startswith("icmp") else left.type
        return left.function.value(result_type, f"{opcode} {left}, {_name(right)}")

    return apply


def _name(operand: Value | int) -> str:
    return operand.name if isinstance(operand, Value) else str(operand)


def _typed(operand: Value | int) -> str:
    return str(operand) if isinstance(operand, Value) else f"i64 {operand}"


@dataclass(frozen=True, eq=False)
class Value:
    """Its operators write integer instructions. A pointer plus an integer moves by elements."""

    function: Function
    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("the value is only known at run time")

    def __add__(self, other: Value | int) -> Value:
        if self.type != "ptr":
            return _operator("add")(self, other)
        step = f"getelementptr {self.function.element}, {self}, {_typed(other)}"
        return self.function.value("ptr", step)

    def __invert__(self) -> Value:
        return _operator("xor")(self, -1)

    __sub__ = _operator("sub")
    __mul__ = _operator("mul")
    __floordiv__ = _operator("udiv")
    __mod__ = _operator("urem")
    __and__ = _operator("and")
    __or__ = _operator("or")
    __lt__ = _operator("icmp slt")
    __le__ = _operator("icmp sle")
    __gt__ = _operator("icmp sgt")
    __ge__ = _operator("icmp sge")
    equals = _operator("icmp eq")

    def ceil_div(self, divisor: Value | int) -> Value:
        return (self + (divisor - 1)) // divisor

    def round_up(self, multiple: int) -> Value:
        return self.ceil_div(multiple) * multiple

    def __abs__(self) -> Value:
        return self.at_least(self * -1)

    def at_most(self, bound: Value | int) -> Value:
        return self.function.select(self < bound, self, bound)

    def at_least(self, bound: Value | int) -> Value:
        return self.function.select(self > bound, self, bound)


@dataclass
class Region:
    """Values that a loop or a branch may change: read `values` and set `updated`."""

    values: list[Value]
    updated: list[Value] = field(default_factory=list)


class Function:
    """One function on arrays of `element`. Python ints stand for i64 constants."""

    def __init__(
        self, name: str, element: str, parameters: Sequence[str], returns: str = "internal void"
    ) -> None:
        self.element = element
        self.arguments = [Value(self, type, f"%p{i}") for i, type in enumerate(parameters)]
        signature = f"{returns} @{name}({', '.join(map(str, self.arguments))})"
        self._lines = [f"define {signature} {machine.function_attributes()} {{", "entry:"]
        self._block = "entry"
        self._numbers = itertools.count()

    def finish(self, result: Value | str = "void") -> str:
        return "\n".join([*self._lines, f"ret {result}", "}", ""])

    def constant(self, type: str, text: str) -> Value:
        return Value(self, type, text)

    def zero(self, type: str) -> Value:
        return self.constant(type, "zeroinitializer")

    def value(self, type: str, instruction: str) -> Value:
        result = Value(self, type, f"%v{next(self._numbers)}")
        self._lines.append(f"{result.name} = {instruction}")
        return result

    def select(self, condition: Value, yes: Value | int, no: Value | int) -> Value:
        type = yes.type if isinstance(yes, Value) else "i64"
        return self.value(type, f"select {condition}, {_typed(yes)}, {_typed(no)}")

    def call(self, type: str, callee: str, *arguments: Value | int) -> Value:
        return self.value(type, f"call {type} {callee}({', '.join(map(_typed, arguments))})")

    def run(self, callee: str, *arguments: Value | int) -> None:
        self._lines.append(f"call void {callee}({', '.join(map(_typed, arguments))})")

    def vector(self, lanes: int) -> str:
        return self.element if lanes == 1 else f"<{lanes} x {self.element}>"

    def load(self, type: str, pointer: Value) -> Value:
        return self.value(type, f"load {type}, {pointer}, align 1")

    def store(self, value: Value, pointer: Value) -> None:
        self._lines.append(f"store {value}, {pointer}, align 1")

    def prefetch(self, pointer: Value) -> None:
        """Ask for a line in the level 2 cache. Any address is safe."""
        self._lines.append(f"call void @llvm.prefetch.p0({pointer}, i32 0, i32 2, i32 1)")

    def shuffle(self, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.value(self.vector(len(lanes)), f"shufflevector {first}, {second}, {mask}")

    def broadcast(self, pointer: Value, lanes: int) -> Value:
        single = self.load(f"<1 x {self.element}>", pointer)
        return self.shuffle(single, single, [0] * lanes)

    def add(self, x: Value, y: Value) -> Value:
        return self.value(x.type, f"fadd {x}, {y.name}")

    def multiply_add(self, x: Value, y: Value, total: Value) -> Value:
        product = self.value(x.type, f"fmul contract {x}, {y.name}")
        return self.value(x.type, f"fadd contract {product}, {total.name}")

    def return_if(self, condition: Value, action: Callable[[], Value | None]) -> None:
        """Where `condition` holds, run what `action` writes and return its result."""
        taken, after = self._labels(2)
        self._branch(f"{condition}, label %{taken}, label %{after}", taken)
        result = action()
        self._lines += [f"ret {'void' if result is None else result}", f"{after}:"]
        self._block = after

    @contextlib.contextmanager
    def when(self, condition: Value, *values: Value) -> Iterator[Region]:
        taken, after = self._labels(2)
        before, region = self._block, Region(list(values))
        self._branch(f"{condition}, label %{taken}, label %{after}", taken)
        yield region
        end = self._block
        self._branch(f"label %{after}", after)
        region.values = [
            self.value(old.type, f"phi {old.type} [{old.name}, %{before}], [{new.name}, %{end}]")
            for old, new in zip(values, region.updated, strict=True)
        ]

    @contextlib.contextmanager
    def loop(
        self,
        start: Value | int,
        stop: Value | int,
        step: Value | int | Callable[[Value], Value] = 1,
        carried: Sequence[Value] = (),
    ) -> Iterator[tuple[Value, Region]]:
        """Like `range`. A callable `step` gives the next index. Carried values outlive the loop."""
        head, body, after = self._labels(3)
        before, initial = self._block, [self.constant("i64", _name(start)), *carried]
        self._branch(f"label %{head}", head)
        first_phi = len(self._lines)
        index, *values = [
            self.value(v.type, f"phi {v.type} [{v.name}, %{before}]") for v in initial
        ]
        self._branch(f"{index < stop}, label %{body}, label %{after}", body)
        region = Region(values)
        yield index, region
        following = [step(index) if callable(step) else index + step, *region.updated]
        for line, value in enumerate(following, first_phi):
            self._lines[line] += f", [{value.name}, %{self._block}]"
        self._branch(f"label %{head}", after)

    def _labels(self, count: int) -> list[str]:
        return [f"b{next(self._numbers)}" for _ in range(count)]

    def _branch(self, operands: str, next_block: str) -> None:
        self._lines += [f"br {operands}", f"{next_block}:"]
        self._block = next_block
