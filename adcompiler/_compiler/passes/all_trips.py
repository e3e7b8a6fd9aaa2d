"""Computes, ahead of a loop, what its body reads in all the trips.

`a[i, :]` becomes the rows from the first trip's to the last's. A slice that gains or loses an item
in each trip, as `a[:i]` and `a[i:]` do, becomes the longest that it gets.
"""

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.extents import extents
from adcompiler._compiler.ir.failures import NanFound
from adcompiler._compiler.ir.linear import Terms
from adcompiler._compiler.ir.nodes import ALL, AT, NEW, ONE, WRITES, ZERO, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter

FIXED, GROWING, SHRINKING = 0, 1, -1  # the slopes of a slice's length

_READS = frozenset({Kind.LOAD, Kind.SNAPSHOT})
_PURE = _READS | {Kind.MAP, Kind.VIEW, Kind.TRANSPOSE, Kind.CHECK}
_ARITHMETIC = "add", "subtract", "multiply", "divide", "negative"
_ORDERS = "less", "less_equal", "greater", "greater_equal"

_Box = list[tuple[Value, Value] | None]  # the start and the length along each axis, if known


def _box(access: Op) -> _Box:
    """The part of a buffer that it touches."""
    array, rank = access.args[0], len(access.args[0].root.shape)
    if access.kind in (Kind.LOAD, Kind.STORE):
        if array is array.root:
            return [(start, ONE) for start in access.args[1 : 1 + rank]]
    elif array.kind is Kind.VIEW and array.operands[0] is array.root:
        return list(extents(array))
    return [None] * rank


class Trips:
    """Sorts the values of a loop that counts up by one, and never breaks."""

    def __init__(self, loop: Op) -> None:
        self.loop, (self.body,) = loop, loop.blocks
        self.index = self.body.params[0]
        self.writes = [
            (position, write)
            for position, op in enumerate(self.body.ops)
            for write in (op, *(each for block in op.blocks for each in block.walk()))
            if write.kind in WRITES
        ]
        self.steady: set[Value] = set()  # those of the body that are the same in every trip
        self.counted = {self.index}  # integers and flags that follow from the index alone
        self.early: list[Op] = []  # what makes and checks these two kinds
        self.known: dict[Value, bool] = {}  # whether each array or number moves with the index
        for op in self.body.ops:
            if op.kind in _PURE and not (op.kind in _READS and self.sees_a_write(op)):
                self.sort(op)

    def sort(self, op: Op) -> None:
        if all(map(self.is_steady, op.reads)):
            self.steady.update(op.outs)
        elif op.kind in (Kind.MAP, Kind.CHECK) and all(map(self.is_counted, op.reads)):
            self.counted.update(op.outs)
        else:
            if (moves := self.motion(op)) is not None:
                self.known[op.outs[0]] = moves
            return
        self.early.append(op)

    def is_steady(self, value: Value) -> bool:
        is_outside = linear.depth(value) < self.body.depth and value.kind is not Kind.GROWABLE
        return is_outside or value in self.steady

    def is_counted(self, value: Value) -> bool:
        return value in self.counted or (self.is_steady(value) and not value.shape)

    def slope(self, value: Value) -> int | None:
        """How much an integer grows in each trip, if that is constant."""
        form = linear.terms(value)
        others = (symbol for symbol in form if symbol not in (None, self.index))
        return form.get(self.index, 0) if all(map(self.is_steady, others)) else None

    def motion(self, op: Op) -> bool | None:
        """Whether the result has an axis over the trips. None if it cannot be had ahead."""
        first = op.args[0]
        if op.kind in (Kind.VIEW, Kind.LOAD):
            return self.motion_of_part(op) if self.is_steady(first) else None
        if op.kind is Kind.SNAPSHOT or (op.kind is Kind.TRANSPOSE and not self.known.get(first)):
            return self.known.get(first)
        if not op.maps(*_ARITHMETIC) or len(shape := op.outs[0].shape) > 1:
            return None
        for arg in op.args:
            is_alike = [*map(self.slope, arg.shape)] == [*map(self.slope, shape)]
            is_shared = self.is_steady(arg) and (is_alike or not arg.shape)
            if not is_shared and not (is_alike and arg in self.known):
                return None
        return any(map(self.known.get, op.args))

    def motion_of_part(self, op: Op) -> bool | None:
        entries = op.subscripts if op.kind is Kind.VIEW else [AT] * len(op.args[1:])
        starts, lengths, moving = iter(op.args[1:]), iter(op.outs[0].shape), 0
        for entry in entries:
            start = 0 if entry in (ALL, NEW) else self.slope(next(starts))
            length = FIXED if entry == AT else self.slope(next(lengths))
            if entry == AT and start == 1:
                moving += 1
            elif (start, length) != (0, FIXED):
                if entry != 1 or (start, length) not in ((0, GROWING), (1, SHRINKING)):
                    return None
        return bool(moving) if moving <= 1 else None

    def sees_a_write(self, read: Op) -> bool:
        """Whether the loop may already have changed what it reads."""
        for position, write in self.writes:
            if write.args[0].root is read.args[0].root:
                lag = int(self.body.ops.index(read) < position)
                axes = zip(_box(read), _box(write), strict=True)
                if not any(
                    one and other and self.stay_apart(one, other, lag) for one, other in axes
                ):
                    return True
        return False

    def stay_apart(self, read: tuple[Value, Value], write: tuple[Value, Value], lag: int) -> bool:
        """Whether a range misses those written from the first trip until `lag` trips ago."""
        if None in map(self.slope, (*read, *write)):
            return False
        (start, end), (low, high) = (
            (linear.terms(first), linear.combine(linear.terms(first), linear.terms(length), 1))
            for first, length in (read, write)
        )
        oldest = linear.terms(self.loop.args[0])
        newest = linear.combine({self.index: 1}, {None: lag}, -1)
        low = self.at(low, oldest if low.get(self.index, 0) >= 0 else newest)
        high = self.at(high, newest if high.get(self.index, 0) >= 0 else oldest)
        gaps = linear.combine(start, high, -1), linear.combine(low, end, -1)
        return any(set(gap) <= {None} and gap.get(None, 0) >= 0 for gap in gaps)

    def at(self, form: Terms, index: Terms) -> Terms:
        slope = form.get(self.index, 0)
        return linear.combine(linear.combine(form, {self.index: slope}, -1), index, slope)

    def is_never_negative(self, form: Terms) -> bool:
        start, stop = map(linear.terms, self.loop.args[:2])
        last = linear.combine(stop, {None: 1}, -1)
        least = self.at(form, start if form.get(self.index, 0) >= 0 else last)
        return set(least) <= {None} and least.get(None, 0) >= 0

    def is_settled_by_the_ends(self, check: Op) -> bool:
        """Whether it holds in every trip, if it does in the first and the last."""
        (condition,) = check.args
        is_order = any(map(condition.made_by, _ORDERS))
        is_linear = is_order and None not in map(self.slope, condition.operands)
        return check in self.early and (self.is_steady(condition) or is_linear)


class AllTrips:
    """Writes where the builder of `outer` is. The checks ahead of `last_op` run at once.

    Those may fail in a loop that has no trips, so a failure only asks for a careful variant.
    """

    def __init__(self, outer: Rewriter, trips: Trips, count: Value, last_op: Op) -> None:
        b = self.b = outer.b
        self.trips, self.count, self.found = trips, count, dict[Value, Value]()
        self.first, self.last = Rewriter(b), Rewriter(b)
        self.start, self.is_empty = outer.value(trips.loop.args[0]), b.map("equal", count, ZERO)
        ahead = set(trips.body.ops[: trips.body.ops.index(last_op)])
        early, where = [op for op in trips.early if op in ahead], b.where
        self.settled = {op for op in early if op.kind is Kind.CHECK}
        self.settled = set(filter(trips.is_settled_by_the_ends, self.settled))
        last = b.subtract(outer.value(trips.loop.args[1]), ONE)
        for trip, index in (self.first, self.start), (self.last, last):
            trip.new = {**outer.new, trips.index: index}
            for op in early:
                b.where = op.where
                if op.kind is not Kind.CHECK:
                    trip.op(op)
                    continue
                holds = trip.value(op.args[0])
                if not trips.is_steady(op.args[0]):
                    holds = b.map("bitwise_or", self.is_empty, holds)
                b.check(holds, op.failure.reason, NanFound)
        b.where = where

    def value(self, old: Value) -> Value:
        """If it moves, its first axis is over the trips."""
        if self.trips.is_steady(old):
            return self.first.value(old)
        if old not in self.found:
            assert old.op is not None
            self.found[old] = self.compute(old.op)
        return self.found[old]

    def compute(self, op: Op) -> Value:
        b = self.b
        if op.kind is Kind.MAP:
            return b.map(op.function, *map(self.value, op.args))
        if op.kind is Kind.TRANSPOSE:
            return b.transpose(self.value(op.args[0]), op.order)
        if op.kind is Kind.SNAPSHOT:
            return self.snapshot(self.value(op.args[0]))
        part = self.part(op)
        return self.snapshot(part) if op.kind is Kind.LOAD and part.in_buffer else part

    def snapshot(self, view: Value) -> Value:
        """A transpose stays outside, so that the elements need no copy."""
        if view.op is not None and view.kind is Kind.TRANSPOSE:
            return self.b.transpose(self.snapshot(view.operands[0]), view.op.order)
        return self.b.like(Kind.SNAPSHOT, view)

    def part(self, op: Op) -> Value:
        b, starts, lengths = self.b, iter(op.args[1:]), iter(op.outs[0].shape)
        entries = list(op.subscripts if op.kind is Kind.VIEW else [AT] * len(op.args[1:]))
        shape, leading = list[Value](), list[int]()
        for position, entry in enumerate(entries):
            start = ZERO if entry in (ALL, NEW) else next(starts)
            if entry != AT:
                shape.append(self.longest(next(lengths)))
            elif self.trips.slope(start):
                entries[position], leading = 1, [len(shape)]
                shape.append(self.count)
        view = b.view(self.value(op.args[0]), entries, self.first.values(op.args[1:]), shape)
        return b.transpose(view, leading + [k for k in range(len(shape)) if k not in leading])

    def longest(self, length: Value) -> Value:
        if (slope := self.trips.slope(length)) == FIXED:
            return self.first.value(length)
        trip = self.last if slope == GROWING else self.first
        return self.b.map("where", self.is_empty, ZERO, trip.value(length))
