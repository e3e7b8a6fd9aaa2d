"""Runs a chain of reductions along rows, such as a softmax and its gradient, a tile at a time.

Each reduction ends a kernel, so the chain would pass over its arrays many times. A tile is a few
rows, whose intermediates stay in cache and take no memory to speak of. Threads share the tiles.
"""

import functools
import math

from adcompiler._compiler.ir.nodes import (
    ALL,
    I64,
    ONE,
    SMALL,
    TRUE,
    VIEWS,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    all_reads,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead

_TILE_ELEMENTS = const(1 << 13)
_TALL = const(32)  # rows. Each tile stores its part of a sum over rows, so it should have several.
_MOST_TRIES = 8
_PURE = VIEWS | {Kind.MAP, Kind.REDUCE, Kind.MATMUL, Kind.LOAD}

Rows = tuple[Value, ...]  # the leading axes, which together count the rows


def tile_chains(program: Block) -> Block:
    for _ in range(_MOST_TRIES):
        kinds = dict.fromkeys(filter(None, map(_rows_of, program.ops)))
        chains = (_Chain(program, rows) for rows in [*kinds][:_MOST_TRIES])
        if (chain := next((each for each in chains if each.pays), None)) is None:
            break
        program.ops = chain.reordered
        program = _Tiling(chain).program(program)
        drop_dead(program)
    return program


def _rows_of(op: Op) -> Rows:
    """Those that a reduction along the last axes keeps, if they may be many."""
    if op.kind is not Kind.REDUCE or op.reduction.axes[0] != len(rows := op.outs[0].shape):
        return ()
    are_few = None not in (sizes := [dim.const for dim in rows]) and math.prod(sizes) <= SMALL
    return () if are_few or ONE in rows else rows


def _is_pure(op: Op) -> bool:
    return op.kind in _PURE and not any(arg.in_buffer for arg in op.args)


def _is_alias(op: Op) -> bool:
    return op.kind in VIEWS or op.maps("broadcast")


class _Chain:
    """The operations that treat each row apart, and can run together."""

    def __init__(self, program: Block, rows: Rows) -> None:
        self.rows = rows
        self.members: list[Op] = []
        self.inside: set[Value] = set()  # the values that have rows in a tile
        self.stages = 0  # the passes over whole rows that wait for an earlier reduction
        reduced, late = (
            set[Value](),
            set[Value](),
        )  # what needs a row's reduction, or the whole chain
        before, after, ops = list[Op](), list[Op](), iter(program.ops)
        for op in ops:
            reads = set(all_reads(op))
            if late.isdisjoint(reads) and _is_pure(op) and self.treats_rows_apart(op):
                self.members.append(op)
                (late if self.is_total(op) else self.inside).update(op.outs)
                if op.kind is Kind.REDUCE or not reduced.isdisjoint(reads):
                    reduced.update(op.outs)
                if op.kind is Kind.REDUCE and op.args[0] in reduced:
                    self.stages += self.is_wide(op.args[0])
            elif late.isdisjoint(reads) and self.inside.isdisjoint(reads):
                before.append(op)
            elif _is_pure(op):
                after.append(op)
                late.update(op.outs)
            elif not self.stages:  # the chain may begin later
                before += [*self.members, *after, op]
                self.members, after, self.inside, reduced, late = [], [], set(), set(), set()
            else:
                after += [op, *ops]
        self.reordered = [*before, *self.members, *after]
        self.needed = {value for op in after for value in all_reads(op)}.union(program.results)
        for op in reversed(self.members):
            if _is_alias(op) and op.outs[0] in self.needed:
                self.needed.update(op.args)

    @property
    def pays(self) -> bool:
        """Whether it saves more passes than it makes whole arrays, which might have been fused."""
        made = (op.outs[0] for op in self.members if not (_is_alias(op) or self.is_total(op)))
        return self.stages > sum(value in self.needed and self.is_wide(value) for value in made)

    def is_wide(self, value: Value) -> bool:
        return any(dim is not ONE for dim in value.shape[len(self.rows) :])

    def has_rows(self, value: Value) -> bool:
        is_flat = value.dense or len(self.rows) == 1 or value in self.inside
        return value.shape[: len(self.rows)] == self.rows and is_flat

    def is_total(self, op: Op) -> bool:
        return op.kind is Kind.REDUCE and op.reduction.axes[0] == 0

    def is_shared(self, operand: Value, result: Value) -> bool:
        """Whether every row meets all of it."""
        leading = operand.shape[: max(len(operand.shape) - len(result.shape) + len(self.rows), 0)]
        return operand not in self.inside and all(dim is ONE for dim in leading)

    def treats_rows_apart(self, op: Op) -> bool:
        first, out, rank = op.args[0], op.outs[0], len(self.rows)
        if op.kind is Kind.MAP:
            return self.has_rows(out) and all(
                self.is_shared(arg, out)
                or (self.has_rows(arg) and len(arg.shape) == len(out.shape))
                for arg in op.args
            )
        if op.kind is Kind.REDUCE:
            across = sum(axis < rank for axis in op.reduction.axes)
            return self.has_rows(first) and across in (0, rank)
        if op.kind is Kind.VIEW:
            return first in self.inside and op.subscripts[:rank] == (ALL,) * rank
        return op.kind is Kind.RESHAPE and first in self.inside and self.has_rows(out)


class _Tiling(Rewriter):
    """The chain's operations are also copied as they are, for dead code to drop."""

    def __init__(self, chain: _Chain) -> None:
        super().__init__()
        self.chain, self.rank = chain, len(chain.rows)
        self.found: dict[Op, Value] = {}

    def rebuild(self, op: Op) -> list[Value]:
        if op is self.chain.members[0]:
            self.loop()
        return [self.found[op]] if op in self.found else super().rebuild(op)

    def size(self, dims: Rows) -> Value:
        return functools.reduce(self.b.multiply, self.values(dims), ONE)

    def loop(self) -> None:
        b, chain, where = self.b, self.chain, self.b.where
        count, widest = self.size(chain.rows), ONE
        for rest in dict.fromkeys(op.outs[0].shape[self.rank :] for op in chain.members):
            widest = b.map("maximum", widest, self.size(rest))
        height = b.map("maximum", b.map("floor_divide", _TILE_ELEMENTS, widest), ONE)
        if any(chain.is_total(op) and op.outs[0].shape for op in chain.members):
            height = b.map("maximum", height, b.map("minimum", b.multiply(height, const(8)), _TALL))
        tiles = b.map("floor_divide", b.add(count, b.subtract(height, ONE)), height)
        buffers = {}
        for op in chain.members:
            if (out := op.outs[0]) in chain.needed and not _is_alias(op):
                shape = (
                    [tiles, *out.shape] if chain.is_total(op) else [count, *out.shape[self.rank :]]
                )
                like = Value(out.dtype, self.values(shape))
                buffers[op] = b.make(Kind.BUFFER, [b.zeros(like)], like.dtype, like.shape, True)
        with b.inside(b.child(is_loop=True)) as body:
            first = b.multiply(number := body.add_param(Value(I64)), height)
            tile = _Tile(self, first, b.map("minimum", height, b.subtract(count, first)))
            for op in chain.members:
                b.where = op.where
                part = tile.parts[op.outs[0]] = tile.compute(op)
                if op in buffers and chain.is_total(op):
                    b.write(buffers[op], [number], part)
                elif op in buffers:
                    b.write(tile.rows_of(buffers[op]), (), part)
            body.results = [TRUE]
        b.where = where
        b.loop(ZERO, tiles, 1, TRUE, (), body)
        for op, buffer in buffers.items():
            whole = b.like(Kind.FREEZE, buffer)
            if chain.is_total(op):
                self.found[op] = b.reduce(op.reduction.function, whole, [0])
            else:
                self.found[op] = b.reshape(whole, self.values(op.outs[0].shape))


class _Tile:
    def __init__(self, tiling: _Tiling, first: Value, length: Value) -> None:
        self.tiling, self.b, self.first, self.length = tiling, tiling.b, first, length
        self.parts: dict[Value, Value] = {}

    def rows_of(self, flat: Value) -> Value:
        rest = flat.shape[1:]
        return self.b.view(flat, [1, *[ALL] * len(rest)], [self.first], [self.length, *rest])

    def rest(self, value: Value) -> list[Value]:
        return self.tiling.values(value.shape[self.tiling.rank :])

    def part(self, value: Value) -> Value:
        if value in self.parts:
            return self.parts[value]
        shape = [self.tiling.size(self.tiling.chain.rows), *self.rest(value)]
        with self.b.inside(self.b.block.parent or self.b.block):  # it may take a copy
            flat = self.b.reshape(self.tiling.value(value), shape)
        return self.rows_of(flat)

    def operand(self, value: Value, result: Value) -> Value:
        if not self.tiling.chain.is_shared(value, result):
            return self.part(value)
        extra = max(len(value.shape) - len(self.rest(result)), 0)
        return self.b.row(self.tiling.value(value), [ZERO] * extra)

    def compute(self, op: Op) -> Value:
        b, (out,), dropped = self.b, op.outs, self.tiling.rank - 1
        if op.kind is Kind.REDUCE:
            axes = {max(axis - dropped, 0) for axis in op.reduction.axes}
            return b.reduce(op.reduction.function, self.part(op.args[0]), list(axes))
        shape = [self.length, *self.rest(out)]
        if op.kind is Kind.VIEW:
            starts = self.tiling.values(op.args[1:])
            return b.view(self.part(op.args[0]), op.subscripts[dropped:], starts, shape)
        if op.kind is Kind.RESHAPE:
            return b.reshape(self.part(op.args[0]), shape)
        args = [self.operand(arg, out) for arg in op.args]
        if op.function == "cast":
            return b.broadcast(b.cast(args[0], out.dtype), shape)
        return b.broadcast(
            args[0] if op.maps("broadcast", "copy") else b.map(op.function, *args), shape
        )
