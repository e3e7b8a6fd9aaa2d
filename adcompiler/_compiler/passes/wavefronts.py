"""Runs the rows of a recurrence over a grid side by side, each a step behind the one above.

In a Gauss-Seidel sweep or a table of dynamic programming, each element waits for the one before it.
The elements of a diagonal do not, so the processor overlaps them. No element's arithmetic changes.
"""

import itertools
from collections import defaultdict

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.functions import CHEAP
from adcompiler._compiler.ir.nodes import I64, ONE, TRUE, ZERO, Block, Kind, Op, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.independence import never_breaks, position_of

_ROWS = const(8)  # more would compete for the sets of the cache
_LONGEST_BODY = 200  # in a longer one, there is enough to overlap within a trip
_LONGEST_LAG = 4
_IN_A_TRIP = frozenset({Kind.MAP, Kind.LOAD, Kind.STORE, Kind.CHECK, Kind.IF})


def skew_recurrences(program: Block) -> Block:
    lags = {op: lag for op in program.walk() if _is_nest(op) and (lag := _lag(op))}
    if not lags:
        return program
    result = _Skewing(lags).program(program)
    drop_dead(result)
    return result


def _is_plain(op: Op) -> bool:
    return op.kind is Kind.LOOP and never_breaks(op) and abs(op.step) == 1 and len(op.args) == 3


def _is_nest(outer: Op) -> bool:
    """Whether it covers a rectangle with scalar code, and does nothing costly for a whole row."""
    if not (_is_plain(outer) and outer.blocks[0].ops and _is_plain(outer.blocks[0].ops[-1])):
        return False
    *for_row, inner = outer.blocks[0].ops
    ops = list(inner.blocks[0].walk())
    return (
        all(linear.depth(bound) < outer.blocks[0].depth for bound in inner.args)
        and all(
            (op.kind is Kind.MAP and op.function in CHEAP)
            or (op.kind is Kind.LOAD and not op.args[0].in_buffer)
            for op in for_row
        )
        and len(ops) <= _LONGEST_BODY
        and all(op.kind in _IN_A_TRIP for op in ops)
        and not any(out.shape for op in (*for_row, *ops) for out in op.outs)
    )


def _lag(outer: Op) -> int | None:
    """The steps by which a row must follow the one above, if a row has a recurrence."""
    inner, accesses = outer.blocks[0].ops[-1], defaultdict(list)
    for op in inner.blocks[0].walk():
        if op.kind in (Kind.LOAD, Kind.STORE):
            accesses[op.args[0].root].append(op)
    lag, has_recurrence = 1, False
    for group in accesses.values():
        for store, other in itertools.product(group, group):
            if store.kind is Kind.STORE:
                if (distance := _distance(store, other, outer, inner)) is None:
                    return None
                rows, steps = distance
                has_recurrence |= rows == 0 and steps > 0 and other.kind is Kind.LOAD
                lag = max(lag, -steps // rows + 1 if rows else 1)
    return lag if has_recurrence and lag <= _LONGEST_LAG else None


def _distance(first: Op, second: Op, outer: Op, inner: Op) -> tuple[int, int] | None:
    """The trips of each loop after which `second` meets the element of `first`, if constant."""
    if first.args[0] is not second.args[0]:
        return None
    steps = {loop.blocks[0].params[0]: loop.step for loop in (outer, inner)}
    trips: dict[Value, int] = {}
    for mine, theirs in zip(position_of(first), position_of(second), strict=True):
        gap = linear.combine(mine, theirs, -1)
        moving = [symbol for symbol in mine if linear.depth(symbol) >= outer.blocks[0].depth]
        if set(gap) - {None} or len(moving) > 1:
            return None
        for index in moving:
            if index not in steps or index in trips or abs(mine[index]) != 1:
                return None
            trips[index] = gap.get(None, 0) * mine[index] * steps[index]
    if len(trips) < 2:
        return None
    rows, columns = (trips[index] for index in steps)
    return rows, columns


class _Skewing(Rewriter):
    def __init__(self, lags: dict[Op, int]) -> None:
        super().__init__()
        self.lags = lags

    def trips(self, loop: Op) -> Value:
        b, (start, stop) = self.b, self.values(loop.args[:2])
        return b.map("maximum", b.multiply(b.subtract(stop, start), const(loop.step)), ZERO)

    def set_index(self, loop: Op, done: Value) -> None:
        index = self.b.add(self.value(loop.args[0]), self.b.multiply(done, const(loop.step)))
        self.new[loop.blocks[0].params[0]] = index

    def quotient(self, value: Value, divisor: Value) -> Value:
        return value if divisor is ONE else self.b.map("floor_divide", value, divisor)

    def rebuild(self, op: Op) -> list[Value]:
        if op not in self.lags:
            return super().rebuild(op)
        b, lag, (*for_row, inner) = self.b, const(self.lags[op]), op.blocks[0].ops
        rows, columns = self.trips(op), self.trips(inner)
        with b.each([self.quotient(b.add(rows, b.subtract(_ROWS, ONE)), _ROWS)]) as (band,):
            top = b.multiply(band, _ROWS)
            height = b.map("minimum", b.subtract(rows, top), _ROWS)
            with b.each([b.add(columns, b.multiply(lag, b.subtract(height, ONE)))]) as (time,):
                finished = self.quotient(b.add(b.subtract(time, columns), lag), lag)
                begun = b.add(self.quotient(time, lag), ONE)
                bounds = b.map("maximum", finished, ZERO), b.map("minimum", begun, height)
                with b.inside(b.child(is_loop=True)) as diagonal:
                    row = diagonal.add_param(Value(I64))
                    self.set_index(op, b.add(top, row))
                    self.set_index(inner, b.subtract(time, b.multiply(lag, row)))
                    self.inline(Block(ops=for_row + inner.blocks[0].ops))
                    diagonal.results = [TRUE]
                b.where = op.where
                b.loop(*bounds, 1, TRUE, (), diagonal)
        return [b.add(self.value(op.args[0]), b.multiply(rows, const(op.step)))]
