"""Logs a program's few writes to a large array of the caller's, in place of copying the array.

The log has the flat position and the value of each element, and is played back after the run.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.guards import Guards, Path
from adcompiler._compiler.infer.boundary.interface import Interface, copy_of
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.functions import evaluator
from adcompiler._compiler.ir.nodes import (
    AT,
    FOREVER,
    I64,
    LONGEST_AXIS,
    NEW,
    ONE,
    VIEWS,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import Slot, call, infix, syntax
from adcompiler._compiler.passes.dead_code import drop_dead

_LARGE = 16384  # elements; a smaller array is copied in a few microseconds
_ENTRY_COST = 8  # of logging an element, with copying and comparing one as 1
_ESTIMATED = "add", "subtract", "multiply", "negative", "minimum", "maximum", "less", "greater"


def log_few_writes(
    program: Block, interface: Interface, paths: dict[str, Path], guards: Guards
) -> Block:
    """Takes a program whose buffers are separated, and edits the interface to match."""
    for name in list(interface.patched):
        param, path = program.params[interface.inputs.index(name)], paths[name]
        known = zip(program.params, map(paths.get, interface.inputs), strict=True)
        uses = _Uses(program, param, {value: each.obj for value, each in known if each})
        if uses.result is None or uses.result in interface.outputs:
            continue
        slot = Slot(uses.result)
        patch = call("write_changes", path.var, slot, copy_of(name))
        others = [interface.result, *(line for line in interface.after if line != patch)]
        if patch not in interface.after or any(slot in other.walk() for other in others):
            continue
        if not guards.fact(infix(">=", path.var.attribute("size"), _LARGE)):
            continue
        # The count is only an estimate. Either way of writing is right for any call.
        if uses.count * _ENTRY_COST <= path.obj.size:
            playback = syntax("{}.flat[{}] = {}", path.var, Slot(len(program.results)), slot)
            interface.after[interface.after.index(patch)] = playback
            interface.patched.remove(name)
            program = _Logger(uses).logged(program)
    return program


class _Uses:
    """How a program uses its writable copy of a parameter."""

    def __init__(self, program: Block, param: Value, inputs: dict[Value, Any]) -> None:
        self.param, self.inputs = param, inputs
        made = (op for op in program.ops if op.kind is Kind.BUFFER and op.args[0] is param)
        self.buffer = next((op.outs[0] for op in made), None)
        self.ends = {
            value.op: k
            for k, value in enumerate(program.results)
            if value.kind is Kind.SNAPSHOT and value.operands[0] is self.buffer
        }
        self.count = 0.0  # of the elements that are written
        self.late_reads: set[Op] = set()  # those that may follow a write
        self.is_written, self.can_log = False, len(self.ends) == 1
        self.scan(program, 1)
        final = [value for op in self.ends if op for value in op.outs]
        self.can_log &= sum(value in final for value in program.results) == 1
        for op in program.walk():
            used = [*op.args, *(value for block in op.blocks for value in block.results)]
            self.can_log &= not any(value in final for value in used)
        self.result = next(iter(self.ends.values())) if self.can_log else None

    def touches(self, op: Op) -> bool:
        return bool(op.args) and op.args[0].root is self.buffer

    def scan(self, block: Block, trips: float) -> None:
        for op in block.ops:
            if op.kind is Kind.LOOP:
                self.is_written |= any(
                    inner.kind in (Kind.STORE, Kind.ASSIGN) and self.touches(inner)
                    for inner in op.blocks[0].walk()
                )
            for inner in op.blocks:
                self.scan(inner, trips * self.trips(op))
            if op in self.ends or not self.touches(op):
                continue
            if op.kind in (Kind.STORE, Kind.ASSIGN):
                if op.adds:
                    self.note_read(op, block)
                self.is_written = True
                # A masked write puts back what it does not select, which another thread may own.
                chosen = op.args[-1].operands if op.args[-1].made_by("where") else []
                self.can_log &= not any(x.root.op and self.touches(x.root.op) for x in chosen)
                lengths = op.args[0].shape if op.kind is Kind.ASSIGN else ()
                self.count += trips * math.prod(max(self.estimate(n), 1) for n in lengths)
            elif op.kind is Kind.RESHAPE:
                self.can_log = False
            elif op.kind not in VIEWS:
                self.note_read(op, block)

    def note_read(self, op: Op, block: Block) -> None:
        if self.is_written:  # it has to search the log, which a loop must not repeat
            self.late_reads.add(op)
            self.can_log &= op.kind in (Kind.LOAD, Kind.STORE) and not block.loop_depth

    def trips(self, region: Op) -> float:
        if region.kind is not Kind.LOOP or region.args[1].const == FOREVER:
            return 1
        start, stop = map(self.estimate, region.args[:2])
        return max((stop - start) / region.step, 1)

    def estimate(self, integer: Value) -> float:
        """Its value in the call at hand, or 1 if only a run would tell."""
        found: dict[Value, Any] = {}

        def of(value: Value) -> Any:
            if value not in found:
                op, found[value] = value.op, 1
                if value.const is not None or value in self.inputs:
                    found[value] = self.inputs.get(value, value.const)
                elif op and op.maps("where"):
                    found[value] = of(op.args[1 if of(op.args[0]) else 2])
                elif op and op.maps(*_ESTIMATED) and (function := evaluator(op.function)):
                    found[value] = function(*map(of, op.args))
                elif value.high is not None:
                    found[value] = of(value.high)
                elif op and op.maps("floor_divide") and of(op.args[1]):
                    found[value] = of(op.args[0]) // of(op.args[1])
            return found[value]

        with np.errstate(all="ignore"):
            return float(of(integer))


def _flat_position(b: Builder, array: Value, index: Sequence[Value]) -> Value:
    """Where an element of a view is in its root, in C order."""
    while (op := array.op) is not None and op.kind in VIEWS:
        if op.kind is Kind.TRANSPOSE:
            index = [index[op.order.index(axis)] for axis in range(len(index))]
        else:
            own, starts, index = iter(index), iter(op.args[1:]), []
            for entry in op.subscripts:
                k = next(starts) if entry == AT else next(own)
                if isinstance(entry, int):
                    k = b.add(next(starts), b.multiply(const(entry), k))
                index += [] if entry == NEW else [k]
        array = op.args[0]
    position = ZERO
    for k, length in zip(index, array.shape, strict=True):
        position = b.add(b.multiply(position, length), k)
    return position


class _Logger(Rewriter):
    """The parameter takes the place of its copy. The log's positions become the last result."""

    def __init__(self, uses: _Uses) -> None:
        super().__init__()
        self.uses = uses

    def logged(self, old: Block) -> Block:
        program = self.program(old)
        program.results.append(self.contents(self.positions))
        drop_dead(program)
        return program

    def rebuild(self, op: Op) -> list[Value]:
        b, uses = self.b, self.uses
        if op.kind is Kind.BUFFER and op.outs[0] is uses.buffer:
            self.positions = b.make(Kind.GROWABLE, (), I64, [LONGEST_AXIS])
            self.elements = b.make(Kind.GROWABLE, (), uses.param.dtype, [LONGEST_AXIS])
            return [self.value(uses.param)]
        if op in uses.ends:
            return [self.contents(self.elements)]
        if not uses.touches(op) or op.kind in VIEWS:
            return super().rebuild(op)
        array, *rest = self.values(op.args)
        if op.kind is Kind.SNAPSHOT:
            return [array]
        if op.kind is Kind.LOAD:
            return [self.load(op, array, rest)]
        *index, new = rest
        if op.kind is Kind.STORE:
            self.append(array, index, b.add(self.load(op, array, index), new) if op.adds else new)
        else:
            source = b.broadcast(b.add(array, new) if op.adds else new, array.shape)
            with b.each(array.shape) as index:
                self.append(array, index, b.load(source, index))
        return []

    def length(self, column: Value) -> Value:
        return self.b.make(Kind.LENGTH, [column], I64)

    def contents(self, column: Value) -> Value:
        return self.b.like(Kind.SNAPSHOT, self.b.view(column, [1], [ZERO], [self.length(column)]))

    def append(self, array: Value, index: Sequence[Value], element: Value) -> None:
        b = self.b
        entry = (self.positions, _flat_position(b, array, index)), (self.elements, element)
        for column, value in entry:
            end = self.length(column)
            b.emit(Kind.RESERVE, [column, b.add(end, ONE)])
            b.write(column, [end], value)

    def load(self, op: Op, array: Value, index: list[Value]) -> Value:
        if op not in self.uses.late_reads:
            return self.b.load(array, index)
        b, position = self.b, _flat_position(self.b, array, index)
        found = b.like(Kind.BUFFER, b.expand(b.load(array, index), [0]))
        with b.each([self.length(self.positions)]) as entry:
            is_same = b.map("equal", b.load(self.positions, entry), position)
            choices = b.load(self.elements, entry), b.load(found, [ZERO])
            b.write(found, [ZERO], b.map("where", is_same, *choices))
        return b.load(found, [ZERO])
