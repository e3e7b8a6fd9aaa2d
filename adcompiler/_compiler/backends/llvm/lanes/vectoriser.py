"""Runs the independent trips of a scalar loop in the lanes of vectors.

A branch, or an inner loop that ends early, becomes a mask. Code only runs while some lane is on,
so what all lanes share is as safe to read as it was in the scalar loop.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager

from adcompiler._compiler.backends.llvm.builder import (
    Int,
    Reg,
    Variable,
    element_of,
    literal,
    reg,
    vector_literal,
)
from adcompiler._compiler.backends.llvm.codegen import elements
from adcompiler._compiler.backends.llvm.codegen.frame import Frame
from adcompiler._compiler.backends.llvm.codegen.stacks import StackMemory, Stacks
from adcompiler._compiler.backends.llvm.lanes.memory import LaneMemory
from adcompiler._compiler.backends.llvm.lanes.plans import (
    is_worth_skipping,
    lane_count,
    leading_ops,
    may_stall,
)
from adcompiler._compiler.ir.failures import Failure, LanesStalled
from adcompiler._compiler.ir.nodes import I64, Kind, Op, Value, all_reads
from adcompiler._compiler.passes.accumulators import Sum
from adcompiler._compiler.passes.independence import Independent, never_breaks, position_of

# After this many trips of `while` loops in one group of lanes, the call is run again without lanes.
_PATIENCE = 1 << 18
_STALLED = Failure("a `while` loop is too long to run beside others", LanesStalled)


class _Terms:
    """Holds a trip's terms of an ordered sum, so that they can be added lane by lane."""

    def __init__(self, frame: Frame, total: Sum) -> None:
        self.frame, self.f = frame, frame.f
        self.vectors: list[Reg] = []
        self.overflow = (
            StackMemory(frame) if total.is_nested else None
        )  # where their number is not known

    def append(self, vector: Reg) -> None:
        self.vectors.append(vector)
        if self.overflow is not None:
            self.f.store(vector, self.overflow.grow(8 * vector.lanes))

    def add_to(self, total: Variable) -> None:
        f, lanes, count = self.f, self.vectors[0].lanes, len(self.vectors)
        if self.overflow is None:
            order = [k * lanes + lane for lane in range(lanes) for k in range(count)]
            total.set(elements.add_in_order(f, total.get(), f.pick(f.join(self.vectors), order)))
            return
        bottom = self.frame.slot_data(self.overflow.storage)
        size = f.sub(
            *(f.convert("ptrtoint", end, "i64") for end in (self.overflow.top.get(), bottom))
        )
        with f.counting(0, lanes) as lane, f.counting(0, size, 8 * lanes) as offset:
            term = f.load(total.element, f.offset(f.offset(bottom, offset), lane, total.element))
            total.set(f.binary("fadd", total.get(), term))
        self.overflow.top.set(bottom)


class Lanes:
    def __init__(
        self,
        frame: Frame,
        stacks: Stacks,
        loop: Op,
        found: Independent,
        end_trip: Callable[[Op], None],
    ) -> None:
        self.frame, self.f, self.stacks, self.loop, self.found = frame, frame.f, stacks, loop, found
        self.end_trip, self.lanes = end_trip, lane_count()
        self.values: dict[Value, Reg] = {}
        self.private: dict[Value, dict[tuple[int, ...], Variable]] = {}
        self.memory = LaneMemory(frame, found, self.values, self.lanes)
        self.terms: dict[Value, _Terms] = {}  # for each stage of an ordered sum
        self.patience = self.f.variable("i64") if may_stall(loop) else None

    def write(self, around_trips: AbstractContextManager[None]) -> None:
        f, frame, loop, lanes = self.f, self.frame, self.loop, self.lanes
        (body,), (start, stop) = loop.blocks, map(frame.scalar, loop.args[:2])
        end = f.intrinsic("smax" if loop.step > 0 else "smin", start, stop)
        low, high = (start, end) if loop.step > 0 else (f.add(end, 1), f.add(start, 1))
        totals = []
        for initial, total in zip(loop.args[3:], self.found.sums, strict=True):
            if total.is_ordered:
                self.terms.update(dict.fromkeys(total.stages, _Terms(frame, total)))
            identity = self.identity(initial, total.function)
            totals.append(f.variable_from(frame.scalar(initial) if total.is_ordered else identity))
        count = f.sub(high, low)

        def enter(done: Reg) -> Reg:
            """Turns to the group of trips that follows this many, and gives its mask."""
            # A falling loop has the same groups of trips as the rising one that it mirrors.
            last = f.binary("and", f.sub(count, 1), -lanes)
            first = reg(f.add(low, done if loop.step > 0 else f.sub(last, done)))
            index = f.binary("add", f.splat(first, lanes), vector_literal("i64", range(lanes)))
            self.values[self.found.index], self.memory.first = index, first
            return f.binary("icmp slt", index, f.splat(reg(high), lanes))

        lead = leading_ops(body)
        with around_trips, f.counting(0, f.add(count, lanes if lead else 0), lanes) as done:
            if self.patience is not None:
                self.patience.set(_PATIENCE)
            if lead:
                self.staggered_trip(len(lead), enter, done, count, totals)
            else:
                self.trip(body.ops, enter(done), totals)
            self.end_trip(loop)
        self.memory.add_held_sums()
        frame.define(loop.outs[0], end)
        carried = zip(loop.args[3:], loop.outs[1:], self.found.sums, totals, strict=True)
        for initial, out, total, variable in carried:
            result = variable.get()
            if not total.is_ordered:
                parts = (
                    frame.scalar(initial),
                    elements.fold_lanes(f, total.function, out.dtype, result),
                )
                result = elements.apply(f, total.function, out.dtype, *parts)
            frame.define(out, result)

    def identity(self, like: Value, function: str = "add") -> Reg:
        """The term that changes no total: -0.0 for a sum, False for any, and True for all."""
        return literal(element_of(like.dtype), function == "minimum" or -0.0, self.lanes)

    def staggered_trip(
        self, lead: int, enter: Callable[[Reg], Reg], done: Reg, count: Int, totals: list[Variable]
    ) -> None:
        """Runs the leading operations for one group of trips, and the rest for the group before.

        The condition of a branch is then ready early, so a wrong prediction costs little.
        """
        f, ops, top = self.f, self.loop.blocks[0].ops, self.f.bookmark()
        needed = {value for op in ops[lead:] for value in all_reads(op)}
        symbols = [symbol for value in needed for symbol in value.terms or () if symbol]
        needed.update(self.loop.blocks[0].results, symbols)
        with f.unless(done >= count, likely=False):
            self.run(ops[:lead], enter(done))
            for value in (out for op in ops[:lead] for out in op.outs if out in needed):
                variable = f.variable(self.values[value].element, self.values[value].lanes)
                variable.set(self.values[value])
                with f.at(top):
                    self.values[value] = variable.get()
        with f.unless(done.equals(0), likely=False):
            self.trip(ops[lead:], enter(done - self.lanes), totals)

    def trip(self, ops: list[Op], mask: Reg, totals: list[Variable]) -> None:
        f, (body,) = self.f, self.loop.blocks
        for param, total, variable in zip(body.params[1:], self.found.sums, totals, strict=True):
            self.values[param] = self.identity(param) if total.is_ordered else variable.get()
        self.run(ops, mask)
        for result, variable in zip(body.results[1:], totals, strict=True):
            if result in self.terms:
                self.terms[result].add_to(variable)
            else:
                variable.set(f.select(mask, self.vector(result), variable.get()))

    def operand(self, value: Value) -> Reg:
        """A scalar, if it is the same in all lanes."""
        return self.values[value] if value in self.values else self.frame.scalar(value)

    def vector(self, value: Value) -> Reg:
        operand = self.operand(value)
        return operand if operand.lanes > 1 else self.f.splat(operand, self.lanes)

    def any(self, mask: Reg) -> Reg:
        return self.f.binary(
            "icmp ne", self.f.op(f"i{self.lanes}", 1, f"bitcast {mask} to i{self.lanes}"), 0
        )

    def run(self, ops: list[Op], mask: Reg) -> None:
        with self.memory.masked(mask):
            for op in ops:
                self.op(op, mask)
                for out in op.outs:
                    if out in self.terms:
                        term, self.values[out] = self.vector(out), self.identity(out)
                        if op.kind is not Kind.LOOP:  # which has noted its own terms
                            self.terms[out].append(self.f.select(mask, term, self.identity(out)))

    def op(self, op: Op, mask: Reg) -> None:
        f, args = self.f, op.args
        match op.kind:
            case Kind.MAP:
                read = self.vector if op.outs[0] in self.found.varying else self.operand
                self.values[op.outs[0]] = elements.evaluate(f, op, [read(arg) for arg in args])
            case Kind.CHECK:
                fails = f.binary("and", mask, f.binary("xor", self.vector(args[0]), 1))
                number = self.frame.new_check(op.failure, op.where)
                self.frame.require(f.binary("xor", self.any(fails), 1), number)
            case Kind.IF:
                self.branch(op, mask)
            case Kind.BUFFER:
                self.make_private(op)
            case Kind.LOAD | Kind.STORE if args[0] in self.private:
                self.use_private(op, mask)
            case Kind.LOAD:
                self.values[op.outs[0]] = self.memory.load(op)
            case Kind.STORE:
                self.memory.store(op, self.vector(args[-1]))
            case Kind.PUSH:
                self.stacks.push_vector(op.stack, self.vector(args[0]))
            case Kind.POP:
                (out,) = op.outs
                self.values[out] = self.stacks.pop_vector(op.stack, out.dtype, self.lanes)
            case Kind.LOOP:
                self.inner_loop(op, mask)

    def inner_loop(self, op: Op, mask: Reg) -> None:
        """One index serves all lanes. Each joins in at its own start, and leaves at its own end."""
        f, (body,), step = self.f, op.blocks, op.step
        start, stop, go = map(self.vector, op.args[:3])
        before = "icmp slt" if step > 0 else "icmp sgt"
        is_uniform = never_breaks(op) and self.found.varying.isdisjoint(op.args[:2])
        running = f.binary("and", f.binary("and", mask, go), f.binary(before, start, stop))
        first = self.operand(op.args[0])
        if is_staggered := first.lanes > 1:
            starts = f.select(running, start, start.constant(step * (2**63 - 1)))
            first = elements.fold_lanes(f, "minimum" if step > 0 else "maximum", I64, starts)
        counter, unfinished, end = map(f.variable_from, (first, running, start))
        carried = [f.variable_from(self.vector(initial)) for initial in op.args[3:]]
        head, trip, after = f.label(), f.label(), f.label()
        f.jump(head)
        f.start(head)
        f.branch(self.any(unfinished.get()), trip, after)
        f.start(trip)
        self.values.update(zip(body.params, (v.get() for v in (counter, *carried)), strict=True))
        index, on = f.splat(counter.get(), self.lanes), mask if is_uniform else unfinished.get()
        counter.set(f.binary("add", counter.get(), step))
        following = f.splat(counter.get(), self.lanes)
        if is_staggered:
            on = f.binary("and", on, f.binary("xor", f.binary(before, index, start), 1))
            f.require(self.any(on), head)
        self.run(body.ops, on)
        goes_on = f.binary("and", self.vector(body.results[0]), f.binary(before, following, stop))
        results = following, goes_on, *map(self.vector, body.results[1:])
        for variable, result in zip((end, unfinished, *carried), results, strict=True):
            variable.set(result if is_uniform else f.select(on, result, variable.get()))
        if self.patience is not None and not never_breaks(op):
            self.patience.set(f.sub(self.patience.get(), 1))
            is_patient = f.binary("icmp sgt", self.patience.get(), 0)
            self.frame.require(is_patient, self.frame.new_check(_STALLED, op.where))
        self.end_trip(op)
        f.jump(head)
        f.start(after)
        self.values.update(zip(op.outs, (v.get() for v in (end, *carried)), strict=True))

    def make_private(self, op: Op) -> None:
        f, initial, here = self.f, self.vector(op.args[0]), self.f.bookmark()

        def cell() -> Variable:
            with f.at(here):
                return f.variable_from(initial)

        self.private[op.outs[0]] = defaultdict(cell)

    def use_private(self, op: Op, mask: Reg) -> None:
        f, array = self.f, op.args[0]
        cell = self.private[array][tuple(form.get(None, 0) for form in position_of(op))]
        if op.kind is Kind.LOAD:
            self.values[op.outs[0]] = cell.get()
            return
        value = self.vector(op.args[-1])
        if op.adds:
            value = elements.apply(f, "add", array.dtype, cell.get(), value)
        cell.set(f.select(mask, value, cell.get()))

    def branch(self, op: Op, mask: Reg) -> None:
        f, condition = self.f, self.vector(op.args[0])
        results = [f.variable_from(self.identity(out)) for out in op.outs]
        for side, holds in zip(op.blocks, (condition, f.binary("xor", condition, 1)), strict=True):
            narrowed, after = f.binary("and", mask, holds), None
            if is_worth_skipping(side):
                f.branch(self.any(narrowed), taken := f.label(), after := f.label())
                f.start(taken)
            self.run(side.ops, narrowed)
            for variable, result in zip(results, side.results, strict=True):
                variable.set(f.select(holds, self.vector(result), variable.get()))
            if after is not None:
                f.jump(after)
                f.start(after)
        self.values.update(zip(op.outs, (variable.get() for variable in results), strict=True))
