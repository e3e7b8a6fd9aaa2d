"""Cuts each outermost loop into checkpointed segments, for a gradient that is short of memory.

Each segment is longer than the one before, so the memory grows as the square root of the trips even
where their number is not known, as in a `while` loop.
"""

import functools
from collections.abc import Iterable, Iterator

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import (
    BOOL,
    F64,
    FOREVER,
    I64,
    ONE,
    TRUE,
    WRITES,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    all_reads,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.buffers import only_appends
from adcompiler._compiler.passes.dead_code import drop_dead

_MOST_TRIPS = const(2**30, F64)  # in the first segment


def checkpoint_loops(program: Block) -> Block:
    result = _Segmenting().program(program)
    drop_dead(result)
    return result


def _outside_arrays(loop: Op) -> list[Value]:
    """The buffers from outside, and their views from outside, that it uses."""
    arrays = (value for value in dict.fromkeys(all_reads(loop)) if value.in_buffer)
    return [array for array in arrays if linear.depth(array) < loop.blocks[0].depth]


def _can_repeat(loop: Op) -> bool:
    """Draws and escapes happen once, and a loop with checkpoints is as its author wants it."""
    (body,) = loop.blocks
    for op in body.walk():
        if op.kind is Kind.CHECKPOINT or (op.kind is Kind.CALL and op.has_effect):
            return False
    lists = {array.root for array in _outside_arrays(loop) if array.root.kind is Kind.GROWABLE}
    return abs(loop.step) < 2**10 and only_appends(body, lists)


class _Segmenting(Rewriter):
    is_inside = False

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is Kind.SNAPSHOT and not self.value(op.args[0]).in_buffer:
            return [self.value(op.args[0])]
        if op.kind not in (Kind.LOOP, Kind.CHECKPOINT) or self.is_inside:
            return super().rebuild(op)
        self.is_inside = True
        outs = self.cut(op) if op.kind is Kind.LOOP and _can_repeat(op) else super().rebuild(op)
        self.is_inside = False
        return outs

    def cut(self, loop: Op) -> list[Value]:
        b, (body,), before = self.b, loop.blocks, dict(self.new)
        start, stop, go, *initial = self.values(loop.args)
        arrays = [array for array in _outside_arrays(loop) if array.root.kind is Kind.BUFFER]
        roots = list(dict.fromkeys(array.root for array in arrays))
        changed = {op.args[0].root for op in body.walk() if op.kind in WRITES}
        written = [root for root in roots if root in changed]
        buffers, first_width = self.values(written), self.first_width(loop, written)
        self.new.update({r: b.like(Kind.SNAPSHOT, before[r]) for r in roots if r not in changed})
        with b.inside(b.child(is_loop=True)) as outer:
            likes = Value(I64), Value(I64), *map(self.blank, body.params[1:])
            number, first, *carried = map(outer.add_param, likes)
            contents = [b.like(Kind.SNAPSHOT, buffer) for buffer in buffers]
            span = b.multiply(b.multiply(b.add(number, ONE), first_width), const(loop.step))
            last = b.map("minimum" if loop.step > 0 else "maximum", b.add(first, span), stop)
            with b.inside(b.child()) as region:
                self.new.update(
                    zip(written, [b.like(Kind.BUFFER, x) for x in contents], strict=True)
                )
                for array in arrays:
                    self.view_again(array)
                inner = self.region(body)
                inner.add_param(Value(BOOL))  # it also carries out whether it would go on
                inner.results.append(inner.results[0])
                ends = b.loop(first, last, loop.step, TRUE, [*carried, TRUE], inner)
                region.results = ends + [b.like(Kind.FREEZE, x) for x in self.values(written)]
            blanks = [Value(result.dtype, result.shape) for result in region.results]
            end, *outs = b.emit(Kind.CHECKPOINT, [], blanks, 0, [region])
            finals, (goes_on, *after) = outs[: len(carried)], outs[len(carried) :]
            for buffer, result in zip(buffers, after, strict=True):
                b.write(buffer, (), result)
            has_more = b.map("less" if loop.step > 0 else "greater", end, stop)
            outer.results = [b.map("bitwise_and", goes_on, has_more), end, *finals]
        self.new = before
        return b.loop(ZERO, const(FOREVER), 1, go, [start, *initial], outer)[1:]

    def first_width(self, loop: Op, written: list[Value]) -> Value:
        """As many trips as save about what a checkpoint does, which may hold a whole trajectory."""
        b, (body,) = self.b, loop.blocks

        def combined(function: str, numbers: Iterable[Value]) -> Value:
            return functools.reduce(functools.partial(b.map, function), numbers, const(1, F64))

        def length(dim: Value) -> Value:
            return b.cast(self.value(dim), F64) if linear.depth(dim) < body.depth else longest

        def sizes(block: Block) -> Iterator[Value]:
            for op in block.ops:
                if op.kind in (Kind.MAP, Kind.SNAPSHOT) and op.outs[0].shape:
                    yield combined("multiply", map(length, op.outs[0].shape))
                for inner in op.blocks:
                    trips = map(length, op.args[:2] if inner.is_loop else [])
                    yield b.multiply(combined("maximum", trips), combined("maximum", sizes(inner)))

        longest = combined("maximum", (length(dim) for root in written for dim in root.shape))
        kept = combined("add", (combined("multiply", map(length, root.shape)) for root in written))
        ratio = b.map("divide", kept, combined("maximum", sizes(body)))
        return b.add(b.cast(b.map("minimum", ratio, _MOST_TRIPS), I64), ONE)
