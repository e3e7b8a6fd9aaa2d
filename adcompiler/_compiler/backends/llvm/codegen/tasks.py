"""Writes a range of a loop's trips as a function of its own, which several threads can run.

The function has the slots of the thread that runs it, and gives `FINISHED` or the status with
which the call has to end. `ad_share`, in `runtime/sharing.py`, deals the ranges out.
"""

from dataclasses import replace

from adcompiler._compiler.backends.llvm.builder import Effort, Function, Int, Reg, reg, symbol
from adcompiler._compiler.backends.llvm.codegen.frame import OUT_OF_MEMORY, RAISED, Frame
from adcompiler._compiler.backends.llvm.codegen.memory import Memory, Storage
from adcompiler._compiler.backends.llvm.runtime.polling import FINISHED
from adcompiler._compiler.ir.nodes import I64, VIEWS, Kind, Op, Value

_LEAST_SHARED_STEPS = 20_000  # fewer operations than this are over before a thread could help


def is_brief(loop: Op) -> bool:
    start, stop = (arg.const for arg in loop.args[:2])
    return None not in (start, stop) and stop - start < _fewest_trips(loop)


def _fewest_trips(loop: Op) -> int:
    """That may be worth sharing. From there on, the clock decides."""
    ops = list(loop.blocks[0].walk())
    arrays = (v for op in ops if op.kind not in VIEWS | {Kind.LOAD, Kind.STORE} for v in op.args)
    if any(op.kind is Kind.LOOP for op in ops) or not all(array.is_small for array in arrays):
        return 3
    return max(_LEAST_SHARED_STEPS // (len(ops) + 1), 3)


class Task(Frame):
    """Values from outside the loop are passed in a block of words, once they are needed."""

    def __init__(self, outer: Frame, loop: Op) -> None:
        f = Function(outer.f.module, ["ptr", "ptr", "ptr", "i64", "i64"])
        super().__init__(f, outer.block)
        self.outer, self.whole = outer, loop
        self.context, self.slots, self._words, first, stop = f.arguments
        self.slot_count, self.checks = outer.slot_count, outer.checks
        self._top = f.bookmark()
        self._captured: dict[Reg, Reg] = {}
        ops = [loop, *loop.blocks[0].walk()]
        self._own = {value for op in ops for block in op.blocks for value in block.params}
        self._own.update(out for op in ops[1:] for out in op.outs)
        self._outside: dict[Value, Memory] = {}
        ends = Value(I64), Value(I64)
        self.define(ends[0], first)
        self.define(ends[1], stop)
        self.loop = Op(Kind.LOOP, [*ends, loop.args[2]], [Value(I64)], 1, loop.blocks, loop.where)

    def _is_outside(self, value: Value) -> bool:
        is_here = value in self._own or value in self._registers or value in self._memories
        return value.const is None and not is_here

    def _capture(self, outer: Reg) -> Reg:
        if outer.is_constant:
            return outer
        if outer not in self._captured:
            with self.f.at(self._top):
                address = self.f.offset(self._words, 8 * len(self._captured))
                self._captured[outer] = self.f.load(outer.element, address)
        return self._captured[outer]

    def in_registers(self, value: Value) -> bool:
        return super().in_registers(value) or (not value.shape and self._is_outside(value))

    def scalar(self, value: Value) -> Reg:
        if self._is_outside(value):
            return self._capture(self.outer.scalar(value))
        return super().scalar(value)

    def memory(self, value: Value) -> Memory:
        if not self._is_outside(value):
            return super().memory(value)
        if value not in self._outside:
            memory = self.outer.memory(value)
            strides: list[Int] = [
                each if isinstance(each, int) else self._capture(each) for each in memory.strides
            ]
            self._outside[value] = replace(
                memory,
                data=self._capture(memory.data),
                strides=tuple(strides),
                storage=Storage(memory.storage.tag),
            )
        return self._outside[value]

    def launch(self, effort: Effort) -> None:
        """Ends the function, and has the outer one run it for all the trips."""
        outer, f = self.outer, self.outer.f
        self.f.ret(reg(FINISHED))
        for status in sorted(self.exits):
            self.f.start(f"exit{status}")
            self.f.ret(reg(status))
        self.f.define(name := f"task{len(f.module.definitions)}", "dso_local i64", effort=effort)
        outer.slot_count = self.slot_count
        start, stop = map(outer.scalar, self.whole.args[:2])
        pool = f.module.declare("ad_parallel_watched", "void", ["ptr", "ptr", "i64", "ptr"])
        task = pool, symbol(name), f.words(list(self._captured)), self.slot_count
        outcome = outer.runtime("i64", "ad_share", *task, start, stop, _fewest_trips(self.whole))
        with f.unless(f.binary("icmp eq", outcome, FINISHED)):
            for each in sorted(self.exits | {RAISED, OUT_OF_MEMORY}):
                outer.require(f.binary("icmp ne", outcome, each), each)
        outer.define(self.whole.outs[0], f.intrinsic("smax", start, stop))
