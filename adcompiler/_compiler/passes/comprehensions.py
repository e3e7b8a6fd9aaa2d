"""Gives a list that gains one item in each trip of a loop its whole length from the start.

The trips then no longer depend on one another through the list's length, so they can share vectors.
"""

from collections import Counter
from typing import NamedTuple

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ZERO, Block, Kind, Op, Value, all_reads
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.independence import never_breaks


class _Filled(NamedTuple):
    buffer: Value
    counter: int  # the place of the list's length among the loop's parameters


def size_lists(program: Block) -> Block:
    resized = Counter(op.args[0] for op in program.walk() if op.kind in (Kind.RESERVE, Kind.LENGTH))
    loops = (op for op in program.walk() if op.kind is Kind.LOOP and resized)
    filled = {loop: found for loop in loops if (found := _filled_by(loop, resized))}
    if filled:
        program = _Sizing(filled).program(program)
        drop_dead(program)
    return program


def _filled_by(loop: Op, resized: Counter[Value]) -> list[_Filled]:
    (body,), home, found = loop.blocks, loop.outs[0].block, []
    if home is None or loop.step != 1 or not never_breaks(loop):
        return []
    for op in body.ops:
        if op.kind is not Kind.RESERVE or resized[op.args[0]] > 1:
            continue
        buffer, length = op.args
        if buffer.block is not home or any(dim.op for dim in buffer.shape[1:]):
            continue
        if any(buffer in all_reads(earlier) for earlier in home.ops[: home.ops.index(loop)]):
            continue
        for k, param in enumerate(body.params[1:], 1):
            counts = body.results[k] is length and linear.terms(length) == {param: 1, None: 1}
            if counts and loop.args[2 + k] is ZERO:
                found.append(_Filled(buffer, k))
    return found


class _Sizing(Rewriter):
    def __init__(self, filled: dict[Op, list[_Filled]]) -> None:
        super().__init__()
        self.filled = filled
        self.loops = {loop.blocks[0]: loop for loop in filled}
        self.buffers = {each.buffer for lists in filled.values() for each in lists}

    def op(self, op: Op) -> None:
        if op.kind in (Kind.GROWABLE, Kind.RESERVE) and (op.outs or op.args)[0] in self.buffers:
            return
        if op not in self.filled:
            return super().op(op)
        b, (start, stop) = self.b, self.values(op.args[:2])
        trips = b.subtract(stop, start)
        if not linear.at_most(ZERO, trips):
            trips = b.map("maximum", trips, ZERO)
        for buffer, _ in self.filled[op]:
            blank = Value(buffer.dtype, [trips, *self.values(buffer.shape[1:])])
            self.define([buffer], [b.like(Kind.BUFFER, b.zeros(blank))])
        super().op(op)
        self.new.update({op.outs[each.counter]: trips for each in self.filled[op]})

    def inline(self, block: Block) -> list[Value]:
        if loop := self.loops.get(block):
            count = self.b.subtract(*self.values([block.params[0], loop.args[0]]))
            self.new.update({block.params[each.counter]: count for each in self.filled[loop]})
        return super().inline(block)
