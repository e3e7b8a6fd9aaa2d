"""Chooses the loops whose trips run in the lanes of vectors.

Such a loop pushes whole vectors, so it is chosen together with the backward loop that pops them.
"""

from collections import defaultdict
from typing import NamedTuple

from adcompiler import _platform
from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.codegen.fusion import arithmetic_cost
from adcompiler._compiler.backends.llvm.lanes.memory import pattern_of
from adcompiler._compiler.ir.nodes import Adjoint, Block, Kind, Op, Stack
from adcompiler._compiler.passes.independence import (
    Independent,
    independent,
    is_private,
    never_breaks,
)

_FEWEST_TRIPS = 8
_USUAL_TRIPS = 20  # assumed where the number is not a constant
_MAP_CYCLES = {1: 0.4, 3: 1.5, 5: 4.0, 20: 20.0, 200: 200.0}  # for each arithmetic cost
_UNGUARDED_SIDE = 6  # a side with this little arithmetic, and nothing else, is not worth skipping
_LEAST_LEAD = 16  # in additions
_LEAST_GAIN = 1.3  # the estimated speed-up below which a loop stays scalar


class _Cycles(NamedTuple):
    """Rough times for one trip."""

    scalar: float
    vector: float


def lane_count() -> int:
    """With NEON a vector takes two registers, which hides the latency of each."""
    return 4 if _platform.IS_ARM else machine.vector_bits() // 64


def choose_loops(program: Block, speculates: bool = True) -> dict[Op, Independent]:
    """Inner loops come first. An outer one is taken if some loop in it cannot be."""
    if lane_count() < 4:  # an x86 without AVX gains too little
        return {}
    loops = [op for op in program.walk() if op.kind is Kind.LOOP]
    twins = {id(op.where.origin): op for op in loops if isinstance(op.where, Adjoint)}
    sites: dict[Stack, set[Op]] = defaultdict(set)
    for op in program.walk():
        if op.kind in (Kind.PUSH, Kind.POP):
            sites[op.stack].add(op)
    chosen: dict[Op, Independent] = {}
    for loop in reversed(loops):
        for group in [loop], [loop, twins.get(id(loop.where), loop)]:
            inside = {op for each in group for op in each.blocks[0].walk()}
            if all(sites[op.stack] <= inside for op in inside if op.kind in (Kind.PUSH, Kind.POP)):
                if speculates or not may_stall(loop):
                    _consider(group, [op for op in inside if op.kind is Kind.LOOP], chosen)
                break
    return chosen


def may_stall(loop: Op) -> bool:
    """Whether one trip could spin in a `while` loop, as an earlier one waits to fail a check."""
    inside = list(loop.blocks[0].walk())
    has_while = any(op.kind is Kind.LOOP and not never_breaks(op) for op in inside)
    return has_while and any(op.kind is Kind.CHECK for op in inside)


def is_worth_skipping(side: Block) -> bool:
    """Whether a side of a branch is jumped over while no lane takes it."""
    return len(side.ops) > _UNGUARDED_SIDE or any(op.kind is not Kind.MAP for op in side.ops)


def leading_ops(body: Block) -> list[Op]:
    """The long calculation ahead of a trip's first jump, if it may run a group of trips early."""
    for position, op in enumerate(body.ops):
        if op.kind is Kind.IF and any(map(is_worth_skipping, op.blocks)):
            lead = body.ops[:position]
            return lead if sum(map(arithmetic_cost, lead)) >= _LEAST_LEAD else []
        is_pure = op.kind in (Kind.MAP, Kind.LOAD, Kind.CHECK)
        if not is_pure or any(param in op.args for param in body.params[1:]):
            break
    return []


def _consider(group: list[Op], nested: list[Op], chosen: dict[Op, Independent]) -> None:
    covered = {op for loop in nested if loop in chosen for op in (loop, *loop.blocks[0].walk())}
    innermost = [op for op in nested if not any(o.kind is Kind.LOOP for o in op.blocks[0].walk())]
    if (nested and covered.issuperset(innermost)) or _trips(group[0]) < _FEWEST_TRIPS:
        return
    plans, scalar, vector = {}, 0.0, 0.0
    for loop in group:
        if (found := independent(loop)) is None:
            return
        plans[loop], cycles = found, _cycles(loop.blocks[0], found, loop.blocks[0])
        # Adding in order takes as long either way.
        waiting = 2 * max((len(each.stages) for each in found.sums if each.is_ordered), default=0)
        scalar, vector = scalar + max(cycles.scalar, waiting), vector + max(cycles.vector, waiting)
    if _LEAST_GAIN * vector < scalar:
        for loop in nested:
            chosen.pop(loop, None)
        chosen.update(plans)


def _trips(loop: Op) -> int:
    start, stop = (arg.const for arg in loop.args[:2])
    return _USUAL_TRIPS if start is None or stop is None else min(abs(stop - start), _USUAL_TRIPS)


def _cycles(block: Block, found: Independent, body: Block) -> _Cycles:
    lanes = lane_count()
    scalar, vector = 1.0, 2 / lanes
    for op in block.ops:
        cost, share = 0.5, 2 / lanes
        if op.kind is Kind.MAP:
            cost = _MAP_CYCLES[arithmetic_cost(op)]
        elif op.kind in (Kind.LOAD, Kind.STORE) and not is_private(op.args[0], body):
            cost = 0.5 if op.kind is Kind.LOAD else 1 + op.adds
            share = 1 + 2 / cost if pattern_of(op, found) == "scattered" else 3 / lanes
        scalar, vector = scalar + cost, vector + cost * share
        for inner in op.blocks:
            cycles, runs = _cycles(inner, found, body), _trips(op) if inner.is_loop else 1
            scalar, vector = scalar + runs * cycles.scalar, vector + runs * cycles.vector
    return _Cycles(scalar, vector)
