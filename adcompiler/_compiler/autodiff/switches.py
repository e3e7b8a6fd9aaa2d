"""The operation behind `engine.switches`, by which a solver's rule follows a jump that moves.

A switch is an operation whose result jumps, such as a comparison or `floor`. Its side says which
piece it is on, and its gap is a smooth function that is zero where the side changes.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from typing import Any

from adcompiler._compiler.autodiff import nested
from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import (
    F64,
    ONE,
    WRITES,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    const,
    flows,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._dataclasses import dataclass

_ORDERINGS = "less", "less_equal", "greater", "greater_equal"
_SIGNS = "sign", "signbit", "copysign", "arctan2"
_ROUNDINGS = "floor", "ceil", "trunc", "rint"
_QUOTIENTS = "floor_divide", "remainder", "fmod"
_KINKS = "absolute", "maximum", "minimum", "fmax", "fmin"
_IRRATIONAL = 0.6180339887498949
_LEAST_GAP = 1e-200


def irregular(b: Builder, count: Value) -> Value:
    """A weight from 0.5 to 1.5."""
    turns = b.multiply(b.multiply(count, count), const(_IRRATIONAL, F64))
    return b.add(b.subtract(turns, b.map("floor", turns)), const(0.5, F64))


def _influences(block: Block, conditions: Sequence[Value] = ()) -> Iterator[tuple[Any, Any]]:
    """Pairs of a source and what it decides, through integers and branches too."""
    for op in block.ops:
        sources: list[Any] = [*op.reads, *conditions]
        targets: list[Any] = list(op.outs)
        if op.blocks:
            yield from flows(op)
            sources = [*op.args[:3], *conditions]
            if op.kind is Kind.LOOP:
                sources.append(op.blocks[0].results[0])
                targets.append(op.blocks[0].params[0])
            for inner in op.blocks:
                yield from _influences(inner, sources)
        elif op.kind in WRITES:
            targets = [op.args[0].root]
        elif op.kind is Kind.PUSH:
            targets = [op.stack]
        elif op.kind is Kind.POP:
            sources.append(op.stack)
        yield from ((source, target) for source in sources for target in targets)


def _closure(pairs: Iterable[tuple[Any, Any]], starts: Iterable[Value]) -> set[Any]:
    edges = defaultdict(list)
    for source, target in pairs:
        edges[source].append(target)
    seen, pending = set(), list(starts)
    while pending:
        if (item := pending.pop()) not in seen:
            seen.add(item)
            pending += edges[item]
    return seen


def switches_in(program: Block, variables: Sequence[int], has_kinks: bool) -> set[Op]:
    """Those that depend on these parameters and decide the result.

    The iterations of an inner solver are left out, since its result comes through `stop_gradient`.
    """
    pairs = list(_influences(program))
    varied = _closure(pairs, [program.params[k] for k in variables])
    backwards = [
        (target, source)
        for source, target in pairs
        if not (isinstance(target, Value) and target.made_by("stop_gradient"))
    ]
    needed = _closure(backwards, program.results)
    candidates = [
        op
        for op in program.walk()
        if not needed.isdisjoint(op.outs)
        and any(arg.dtype.kind == "f" and arg in varied for arg in op.args)
    ]
    # An equality makes a jump of a kink, as where `argmax` looks for the greatest element.
    has_kinks = has_kinks or any(op.maps("equal") for op in candidates)
    return {op for op in candidates if _jumps(op) or (has_kinks and _bends(op))}


def _jumps(op: Op) -> bool:
    if op.kind is Kind.CALL or op.maps("cast"):
        return any(out.dtype.kind in "iu" for out in op.outs)
    return op.kind is Kind.NESTED or op.maps(*_ORDERINGS, *_SIGNS, *_ROUNDINGS, *_QUOTIENTS)


def _bends(op: Op) -> bool:
    return op.maps(*_KINKS) or (op.kind is Kind.REDUCE and op.reduction.function != "add")


def _side_and_gap(b: Builder, op: Op, args: list[Value], out: Value) -> tuple[Value, Value]:
    zero = const(0, F64)
    if op.kind is Kind.CALL:  # nothing is known of where its result changes
        return out, zero
    first, last = b.cast(args[0], F64), b.cast(args[-1], F64)
    if op.kind is Kind.REDUCE:
        best = b.expand(out, op.reduction.axes) if out.shape else out
        gap = b.subtract(first, b.cast(best, F64))
        return b.map("equal", gap, zero), gap
    if op.maps(*_QUOTIENTS):
        first = b.map("divide", first, last)
        out = b.map("floor", first)
    if op.maps("rint"):
        first = b.add(first, const(0.5, F64))
    if op.maps(*_QUOTIENTS, *_ROUNDINGS, "cast"):
        return out, b.subtract(first, b.map("rint", first))
    if op.maps(*_ORDERINGS):
        return out, b.subtract(first, last)
    if op.maps(*_SIGNS, "absolute"):
        gap = last if op.maps("copysign") else first
    else:
        gap = b.subtract(first, last)
    return b.map("sign", gap), gap


class _Tally(Rewriter):
    """Copies a program, and adds up the sides and the gaps of its switches as they run."""

    def __init__(self, moving: set[Op], fixed: set[Op]) -> None:
        super().__init__()
        self.moving, self.fixed = moving, fixed
        zeros = self.b.broadcast(const(0, F64), [ONE])
        self.count, *self.sums = (self.b.like(Kind.BUFFER, zeros) for _ in range(5))

    def rebuild(self, op: Op) -> list[Value]:
        return self.inline(op.blocks[0]) if op.kind is Kind.CHECKPOINT else super().rebuild(op)

    def op(self, op: Op) -> None:
        super().op(op)
        if op in self.moving or op in self.fixed:
            b, out = self.b, next((x for x in op.outs if not x.is_float), op.outs[0])
            side, gap = _side_and_gap(b, op, self.values(op.args), self.value(out))
            both = b.cast(side, F64), b.broadcast(gap, side.shape)
            with b.each(side.shape) as index:
                self.add(op, *(b.load(x, index) if index else x for x in both))

    def add(self, op: Op, side: Value, gap: Value) -> None:
        b, zero, one = self.b, const(0, F64), const(1, F64)
        is_usable = b.map("greater", b.map("absolute", gap), const(_LEAST_GAP, F64))
        is_usable = b.map("bitwise_and", is_usable, b.map("isfinite", gap))
        gap = b.map("where", is_usable, gap, one)
        ratio = b.multiply(gap, b.map("stop_gradient", b.map("divide", one, gap)))
        if op in self.fixed:
            return b.write(self.sums[3], [ZERO], ratio, add=True)
        b.write(self.count, [ZERO], one, add=True)
        weight = irregular(b, b.load(self.count, [ZERO]))
        side = b.map("where", b.map("isfinite", side), side, zero)
        terms = b.multiply(weight, side), ratio, b.multiply(weight, ratio)
        for total, term in zip(self.sums, terms, strict=False):
            b.write(total, [ZERO], term, add=True)


@dataclass(eq=False)
class Switches:
    """Gives the four sums of `engine.switches`, for a program of a time and a state."""

    program: Block
    time: int
    state: int
    has_kinks: bool
    active: set[int] = field(default_factory=set)  # the parameters that are differentiated

    def _tallied(self, products: Products) -> Block:
        program = nested.expanded(Rewriter().program(self.program), products)
        found = switches_in(program, [self.time, self.state], self.has_kinks)
        inputs = [program.params[k] for k in {*self.active, self.state} - {self.time}]
        active = active_set(program, inputs, None)
        moving = {op for op in found if not active.isdisjoint(op.args)}
        tally = _Tally(moving, found - moving)
        tallied = tally.program(program)
        tallied.results = [tally.b.load(total, [ZERO]) for total in tally.sums]
        if not moving:  # so that the search for jumps is folded away
            tallied.results[0] = const(0, F64)
        return tallied

    def evaluate(self, b: Builder, args: list[Value], products: Products) -> list[Value]:
        return nested.spliced(Rewriter(b), self._tallied(products), args)

    def pull_back(
        self,
        b: Builder,
        args: list[Value],
        seeds: Sequence[Value | None],
        wanted: list[int],
        products: Products,
    ) -> dict[int, Value]:
        plain = nested.InnerTangent(self._tallied(products), [])
        return plain.pull_back(b, args, seeds, wanted, products)
