"""Runs the independent trips of a scalar loop in the lanes of vectors.

A branch becomes a mask. Code only runs while some lane is on, so what all lanes share is as safe
to read as it was in the scalar loop.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from adcompiler._ir.nodes import Block, Op, Value
from adcompiler._native import elements, machine
from adcompiler._native.frame import Frame
from adcompiler._native.fusion import arithmetic_cost
from adcompiler._native.lane_memory import LaneMemory, pattern_of
from adcompiler._native.stacks import Stacks
from adcompiler._native.text import Reg, Variable, element_of, literal, reg, vector_literal
from adcompiler._optimize.independence import Independent, independent, is_private, position_of

_FEWEST_TRIPS = 8
_MAP_CYCLES = {1: 0.4, 3: 1.5, 5: 4.0, 20: 20.0}  # for each arithmetic cost
_UNGUARDED_SIDE = 6  # a side with this little arithmetic, and nothing else, is not worth skipping


class _Cycles(NamedTuple):
    """Rough times for one trip."""

    scalar: float
    vector: float


def plan(loop: Op, stacks: Stacks) -> Independent | None:
    """The loop's analysis, if it can be vectorised and that pays."""
    lanes, (start, stop) = machine.vector_bits() // 64, (arg.const for arg in loop.args[:2])
    if lanes < 4 or (start is not None and stop is not None and abs(stop - start) < _FEWEST_TRIPS):
        return None
    found, (body,) = independent(loop), loop.blocks
    if found is None or not stacks.has_own_records(body):
        return None
    costs = [_cycles(op, found, body, lanes) for op in body.walk()]
    ordered = 2 * max((len(total.stages) for total in found.sums if total.is_ordered), default=0)
    scalar, vector = (1 + sum(column) for column in zip(*costs, strict=True)) if costs else (0, 0)
    return found if 1.3 * max(vector - 0.75, ordered) < max(scalar, ordered) else None


def _cycles(op: Op, found: Independent, body: Block, lanes: int) -> _Cycles:
    if op.kind == "map":
        cost = _MAP_CYCLES[arithmetic_cost(op)]
        return _Cycles(cost, 2 * cost / lanes)
    if op.kind in ("push", "pop"):
        return _Cycles(1, 4 / lanes)
    if op.kind in ("load", "store") and not is_private(op.args[0], body):
        pattern, scalar = pattern_of(op, found), 0.5 if op.kind == "load" else 1 + op.attr
        return _Cycles(scalar, 2 + scalar if pattern == "scattered" else 3 * scalar / lanes)
    return _Cycles(3 if op.kind == "if" else 0.5, 2 / lanes)


class Lanes:
    def __init__(self, frame: Frame, stacks: Stacks, loop: Op, found: Independent) -> None:
        self.frame, self.f, self.stacks, self.loop, self.found = frame, frame.f, stacks, loop, found
        self.lanes = machine.vector_bits() // 64
        self.values: dict[Value, Reg] = {}
        self.private: dict[Value, dict[tuple[int, ...], Variable]] = {}
        self.memory = LaneMemory(frame, found, self.values, self.lanes)
        self.places: dict[Op, tuple[Reg, int, int]] = {}
        self.records: dict[Reg, Reg] = {}  # from each stack's first record to lane 0's
        self.terms: dict[Value, list[Reg]] = {}  # for each stage of an ordered sum, the sum's list

    def write(self, end_trip: Callable[[], None]) -> None:
        f, frame, loop, lanes = self.f, self.frame, self.loop, self.lanes
        (body,), (start, stop) = loop.blocks, map(frame.scalar, loop.args[:2])
        end = f.intrinsic("smax" if loop.attr > 0 else "smin", start, stop)
        low, high = (start, end) if loop.attr > 0 else (f.add(end, 1), f.add(start, 1))
        self.places = self.stacks.all_records(body, f.sub(high, low))
        totals = [
            f.variable_from(
                frame.scalar(initial) if total.is_ordered else self.nothing(initial, total.function)
            )
            for initial, total in zip(loop.args[3:], self.found.sums, strict=True)
        ]
        with f.counting(low, high, lanes) as first:
            index = f.binary("add", f.splat(first, lanes), vector_literal("i64", range(lanes)))
            self.values[self.found.index], self.memory.first = index, first
            for base, _, size in self.places.values():
                self.records[base] = f.offset(base, f.mul(f.sub(first, low), size))
            self.trip(body, f.binary("icmp slt", index, f.splat(reg(high), lanes)), totals)
            end_trip()
        frame.define(loop.outs[0], end)
        carried = zip(loop.args[3:], loop.outs[1:], self.found.sums, totals, strict=True)
        for initial, out, total, variable in carried:
            result = variable.get()
            if not total.is_ordered:
                partial = elements.fold_lanes(f, total.function, out.dtype, result)
                result = elements.apply(
                    f, total.function, out.dtype, frame.scalar(initial), partial
                )
            frame.define(out, result)

    def nothing(self, like: Value, function: str = "add") -> Reg:
        """What leaves any total as it is."""
        return literal(element_of(like.dtype), function == "minimum" or -0.0, self.lanes)

    def trip(self, body: Block, mask: Reg, totals: list[Variable]) -> None:
        f = self.f
        for param, total, variable in zip(body.params[1:], self.found.sums, totals, strict=True):
            self.values[param] = self.nothing(param) if total.is_ordered else variable.get()
            if total.is_ordered:
                self.terms.update(dict.fromkeys(total.stages, []))
        self.block(body, mask)
        for result, variable in zip(body.results[1:], totals, strict=True):
            if result not in self.terms:
                variable.set(f.select(mask, self.vector(result), variable.get()))
                continue
            terms = [f.select(mask, term, self.nothing(result)) for term in self.terms[result]]
            order = [k * self.lanes + lane for lane in range(self.lanes) for k in range(len(terms))]
            variable.set(elements.add_in_order(f, variable.get(), f.pick(f.join(terms), order)))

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

    def block(self, block: Block, mask: Reg) -> None:
        with self.memory.masked(mask):
            for op in block.ops:
                self.op(op, mask)
                for out in op.outs:
                    if out in self.terms:
                        self.terms[out].append(self.vector(out))
                        self.values[out] = self.nothing(out)

    def op(self, op: Op, mask: Reg) -> None:
        f, args = self.f, op.args
        match op.kind:
            case "map":
                read = self.vector if op.outs[0] in self.found.varying else self.operand
                self.values[op.outs[0]] = elements.evaluate(f, op, [read(arg) for arg in args])
            case "check":
                fails = f.binary("and", mask, f.binary("xor", self.vector(args[0]), 1))
                number = self.frame.new_check(op.attr, op.where)
                self.frame.require(f.binary("xor", self.any(fails), 1), number)
            case "if":
                self.branch(op, mask)
            case "buffer":
                self.make_private(op)
            case "load" | "store" if args[0] in self.private:
                self.use_private(op, mask)
            case "load":
                self.values[op.outs[0]] = self.memory.load(op)
            case "store":
                self.memory.store(op, self.vector(args[-1]))
            case "push" | "pop" if op in self.places:
                base, offset, size = self.places[op]
                record = self.records[base]
                if op.kind == "push":
                    self.memory.store_field(
                        record, offset, size, args[0].dtype, self.vector(args[0])
                    )
                else:
                    self.values[op.outs[0]] = self.memory.load_field(
                        record, offset, size, op.outs[0].dtype
                    )

    def make_private(self, op: Op) -> None:
        f, initial, here = self.f, self.vector(op.args[0]), self.f.bookmark()

        def cell() -> Variable:
            with f.at(here):
                return f.variable_from(initial)

        self.private[op.outs[0]] = defaultdict(cell)

    def use_private(self, op: Op, mask: Reg) -> None:
        f, array = self.f, op.args[0]
        cell = self.private[array][tuple(form.get(None, 0) for form in position_of(op))]
        if op.kind == "load":
            self.values[op.outs[0]] = cell.get()
            return
        value = self.vector(op.args[-1])
        if op.attr:
            value = elements.apply(f, "add", array.dtype, cell.get(), value)
        cell.set(f.select(mask, value, cell.get()))

    def branch(self, op: Op, mask: Reg) -> None:
        f, condition = self.f, self.vector(op.args[0])
        results = [f.variable_from(self.nothing(out)) for out in op.outs]
        for side, holds in zip(op.blocks, (condition, f.binary("xor", condition, 1)), strict=True):
            narrowed, after = f.binary("and", mask, holds), None
            if len(side.ops) > _UNGUARDED_SIDE or any(each.kind != "map" for each in side.ops):
                f.branch(self.any(narrowed), taken := f.label(), after := f.label())
                f.start(taken)
            self.block(side, narrowed)
            for variable, result in zip(results, side.results, strict=True):
                variable.set(f.select(holds, self.vector(result), variable.get()))
            if after is not None:
                f.jump(after)
                f.start(after)
        self.values.update(zip(op.outs, (variable.get() for variable in results), strict=True))
