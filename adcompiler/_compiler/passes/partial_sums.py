"""Makes a loop fit for threads, where its trips have nothing in common but what they add to.

The trips are cut into chunks, by their number alone. A chunk has its own copy of each total and of
each shadow. The terms of the user's own totals are stored instead, and added in Python's order.
"""

import functools
from typing import NamedTuple

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import (
    I64,
    ONE,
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
from adcompiler._compiler.passes.accumulators import Sum, as_sum
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.separate_trips import contested_buffers, self_contained_loops

# Work is counted in operations.
_LEAST_TRIP_WORK = 60  # with less, storing the terms costs about what a second thread gains
_LEAST_CHUNK_WORK = 40_000
_WORK_PER_COPIED_ELEMENT = 40
_ELEMENTS_PER_OPERATION = 8  # in a kernel
_INNER_TRIPS = 20  # assumed
_MOST_COPIED_ELEMENTS = 1 << 22
_MOST_CHUNKS = 32
_LONGEST_CHUNK = 4096  # trips. A longer loop goes in rounds, so that few terms are held at once.
_FEWEST_TRIPS = 9
_LANES = 8
_COMPUTING = frozenset({Kind.MAP, Kind.MATMUL})


class _Plan(NamedTuple):
    sums: list[Sum]
    shadows: list[Value]
    work: int  # of a trip, without its large arrays
    shapes: list[tuple[Value, ...]]  # of those arrays


def split_sums(program: Block) -> Block:
    """No pass may copy the result, which would lose the marks on its loops."""
    plans = {}
    for loop in self_contained_loops(program):
        if (plan := plan_for(loop)) and (plan.work or loop.step < 0):
            plans[loop] = plan
    if not plans:
        return program
    result = _Splitting(plans).program(program)
    drop_dead(result)
    return result


def _work(block: Block) -> int:
    inner = (_work(b) * (_INNER_TRIPS if b.is_loop else 1) for op in block.ops for b in op.blocks)
    return len(block.ops) + sum(inner)


def plan_for(loop: Op) -> _Plan | None:
    """None if it has to stay on one thread. A plan has no work if the loop needs no chunks."""
    if abs(loop.step) != 1 or (shadows := contested_buffers(loop)) is None:
        return None
    if len(loop.args) == 3 and not shadows:
        return _Plan([], [], 0, [])
    (body,), (start, stop) = loop.blocks, (bound.const for bound in loop.args[:2])
    work, ops = _work(body), [op for op in body.walk() if op.kind not in VIEWS]
    made = (x for op in ops if op.kind in _COMPUTING for x in op.outs if not x.is_small)
    shapes = [x.shape for x in made if all(linear.depth(dim) < body.depth for dim in x.shape)]
    trips = _LEAST_CHUNK_WORK if start is None or stop is None else abs(stop - start)
    is_light = work < _LEAST_TRIP_WORK or trips * work < 4 * _LEAST_CHUNK_WORK
    if trips < _FEWEST_TRIPS or (is_light and not shapes):
        return None
    for op in ops:
        if op.args and op.args[0].root in shadows:
            if not (op.kind in (Kind.STORE, Kind.ASSIGN) and op.adds and op.is_adjoint):
                return None
    sums = []
    for position, param in enumerate(body.params[1:], 1):
        total = None if param.shape else as_sum(body, position)
        if total is None or (total.is_ordered and (total.is_nested or loop.step < 0)):
            return None
        sums.append(total)
    return _Plan(sums, shadows, work, shapes)


def _identity(like: Value, function: str = "add") -> Value:
    return const(function == "minimum" or -0.0, like.dtype)


class _Splitting(Rewriter):
    def __init__(self, plans: dict[Op, _Plan]) -> None:
        super().__init__()
        self.plans = plans

    def rebuild(self, op: Op) -> list[Value]:
        if (plan := self.plans.get(op)) is None:
            return super().rebuild(op)
        b, (start, stop) = self.b, self.values(op.args[:2])
        low, high = (start, stop) if op.step > 0 else (b.add(stop, ONE), b.add(start, ONE))
        end = b.map("maximum" if op.step > 0 else "minimum", start, stop)
        if not plan.work:  # it only has to run upwards
            b.loop(low, high, 1, TRUE, (), self.region(op.blocks[0]))
            return [end]
        return [end, *_Chunks(self, op, plan).write(low, high)]


class _Chunks(Rewriter):
    def __init__(self, outer: Rewriter, loop: Op, plan: _Plan) -> None:
        super().__init__(outer.b)
        self.new, self.loop, self.plan, self.body = dict(outer.new), loop, plan, loop.blocks[0]
        sums = dict(zip(self.body.params[1:], plan.sums, strict=True))
        self.ordered = {param: total for param, total in sums.items() if total.is_ordered}
        self.unordered = {param: total for param, total in sums.items() if not total.is_ordered}
        self.parts: dict[Value, Value] = {}  # a row for each chunk, of a total or a shadow
        self.terms: dict[Value, Value] = {}  # of each stage of an ordered total, in this round
        self.place = ZERO  # of the trip at hand among those

    def filled(self, rows: Value, like: Value, contents: Value) -> Value:
        return self.b.like(
            Kind.BUFFER, self.b.broadcast(contents, [rows, *self.values(like.shape)])
        )

    def quotient(self, value: Value, divisor: Value) -> Value:
        """Rounded up."""
        return self.b.map("floor_divide", self.b.add(value, self.b.subtract(divisor, ONE)), divisor)

    def cut(self, count: Value) -> tuple[Value, Value]:
        """The number of chunks in a round, and their length."""
        b, plan, granule = self.b, self.plan, ONE if self.plan.shapes else const(_LANES)
        computed = b.map("floor_divide", self.size(plan.shapes), const(_ELEMENTS_PER_OPERATION))
        copied = self.size([shadow.shape for shadow in plan.shadows])
        least = b.add(b.multiply(copied, const(_WORK_PER_COPIED_ELEMENT)), const(_LEAST_CHUNK_WORK))
        shortest = self.quotient(least, b.add(computed, const(plan.work)))
        most = b.map("floor_divide", const(_MOST_COPIED_ELEMENTS), b.add(copied, ONE))
        most = b.map("minimum", most, const(_MOST_CHUNKS))
        chunks = b.map(
            "maximum", b.map("minimum", b.map("floor_divide", count, shortest), most), ONE
        )
        length = b.multiply(self.quotient(count, b.multiply(chunks, granule)), granule)
        return chunks, b.map("maximum", b.map("minimum", length, const(_LONGEST_CHUNK)), ONE)

    def size(self, shapes: list[tuple[Value, ...]]) -> Value:
        """A length may still be negative here, ahead of its check."""
        b, total = self.b, ZERO
        for shape in shapes:
            lengths = (b.map("maximum", dim, ZERO) for dim in self.values(shape))
            total = b.add(total, functools.reduce(b.multiply, lengths, ONE))
        return total

    def write(self, low: Value, high: Value) -> list[Value]:
        """Gives the totals."""
        b, where, shadows = self.b, self.loop.where, self.values(self.plan.shadows)
        count = b.map("maximum", b.subtract(high, low), ZERO)
        chunks, length = self.cut(count)
        span = b.multiply(chunks, length)
        for shadow in self.plan.shadows:
            self.parts[shadow] = self.filled(chunks, shadow, const(0, shadow.dtype))
        for param, total in self.unordered.items():
            self.parts[param] = self.filled(chunks, param, _identity(param, total.function))
        for stage in (stage for total in self.ordered.values() for stage in total.stages):
            self.terms[stage] = self.filled(span, stage, _identity(stage))
            self.terms[stage].op.attr = True  # type: ignore[union-attr]  # it is uninitialised
        totals = dict(zip(self.body.params[1:], self.values(self.loop.args[3:]), strict=True))
        with b.inside(b.child(is_loop=True)) as rounds:
            first = b.add(low, b.multiply(rounds.add_param(Value(I64)), span))
            before = [rounds.add_param(self.blank(param)) for param in self.ordered]
            with b.each([chunks]) as (chunk,):
                b.block.is_separable = True
                start = b.add(first, b.multiply(chunk, length))
                self.chunk(chunk, first, start, b.map("minimum", b.add(start, length), high))
            held = b.map("minimum", span, b.subtract(high, first))
            rounds.results = [TRUE, *self.added_in_order(before, held)]
        initial = [totals[param] for param in self.ordered]
        _, *finals = b.loop(ZERO, self.quotient(count, span), 1, TRUE, initial, rounds)
        totals.update(zip(self.ordered, finals, strict=True))
        b.where = where
        for old, shadow in zip(self.plan.shadows, shadows, strict=True):
            b.write(shadow, (), self.combined(old, "add"), add=True)
        for param, total in self.unordered.items():
            part = self.combined(param, total.function)
            totals[param] = b.map(total.function, totals[param], part)
        return list(totals.values())

    def combined(self, old: Value, function: str) -> Value:
        return self.b.reduce(function, self.b.like(Kind.FREEZE, self.parts[old]), [0])

    def chunk(self, chunk: Value, first: Value, start: Value, stop: Value) -> None:
        b, body, rows = self.b, self.body, {}
        for shadow in self.plan.shadows:
            row = self.new[shadow] = b.row(self.parts[shadow], [chunk])
            if shadow.is_small:  # so that it can stay in registers
                rows[shadow], self.new[shadow] = row, b.like(Kind.BUFFER, b.zeros(row))
        for array in dict.fromkeys(all_reads(self.loop)):
            if array.root in self.plan.shadows and linear.depth(array) < body.depth:
                self.view_again(array)
        initial = [b.load(self.parts[param], [chunk]) for param in self.unordered]
        with b.inside(b.child(is_loop=True)) as trip:
            for param in body.params:
                is_ordered = param in self.ordered
                self.new[param] = (
                    _identity(param) if is_ordered else trip.add_param(self.blank(param))
                )
            self.place = b.subtract(trip.params[0], first)
            results = zip(body.params, self.inline(body), strict=True)
            trip.results = [result for param, result in results if param not in self.ordered]
        b.where = self.loop.where
        _, *finals = b.loop(start, stop, 1, TRUE, initial, trip)
        for param, final in zip(self.unordered, finals, strict=True):
            b.write(self.parts[param], [chunk], final)
        for shadow, row in rows.items():
            b.write(row, (), b.like(Kind.FREEZE, self.new[shadow]), add=True)

    def op(self, op: Op) -> None:
        super().op(op)
        for stage in op.outs:
            if stage in self.terms:
                self.b.write(self.terms[stage], [self.place], self.value(stage))
                self.new[stage] = _identity(stage)

    def added_in_order(self, totals: list[Value], count: Value) -> list[Value]:
        b = self.b
        with b.inside(b.child(is_loop=True)) as trip:
            place, trip.results = trip.add_param(Value(I64)), [TRUE]
            for param, total in self.ordered.items():
                result = trip.add_param(self.blank(param))
                for stage in total.stages:
                    result = b.add(result, b.load(self.terms[stage], [place]))
                trip.results.append(result)
        return b.loop(ZERO, count, 1, TRUE, totals, trip)[1:]
