"""Orders the operations of a block, and fuses those on large arrays into clusters.

Each operation gets the earliest phase that its dependencies allow. Array operations take odd
phases and all others even ones; those with the same phase and the same shape form one cluster.
"""

import math
from collections import defaultdict
from dataclasses import field
from typing import Any

from adcompiler._compiler.backends.llvm.codegen.accesses import Access, Accesses, is_alias
from adcompiler._compiler.backends.llvm.codegen.fusion import Cluster, choose_stored, domain
from adcompiler._compiler.backends.llvm.codegen.sweeps import join_products
from adcompiler._compiler.ir.builder import same_extent
from adcompiler._compiler.ir.extents import are_disjoint
from adcompiler._compiler.ir.nodes import ONE, Block, Kind, Op, Value
from adcompiler._dataclasses import dataclass

_REMEMBERED_ACCESSES = 24  # of each buffer; older ones conflict with everything


@dataclass
class Step:
    action: Op | Cluster
    dying: list[Value] = field(default_factory=list)  # arrays that no later step needs


def operations(steps: list[Step]) -> list[Op]:
    actions = (step.action for step in steps)
    return [op for each in actions for op in (each.work if isinstance(each, Cluster) else [each])]


def schedule(block: Block, accesses: Accesses) -> list[Step]:
    ops = _prepared(block, accesses)
    accesses.elide_snapshots(ops, block.results)
    fusable = {op for op in ops if _is_fusable(op, accesses)}
    actions: list[Op | Cluster] = list(ops)
    if fusable:
        phases = _Phases(accesses, fusable)
        for op in ops:
            phases.place(op)
        actions = _grouped(phases.phase)
        actions = choose_stored(actions, ops, block.results, phases.deadline, accesses)
        actions = join_products(actions, accesses)
    return _with_lifetimes(actions, block, accesses)


def _fills_itself(buffer: Op) -> bool:
    """Whether a `buffer` operation copies or takes over its operand. Else an `assign` follows."""
    return buffer.outs[0].is_small or buffer.args[0].kind is not Kind.MAP


def _prepared(block: Block, accesses: Accesses) -> list[Op]:
    """Lets products go straight into buffers, and new buffers be filled by clusters."""
    ops, absorbed = [], set()
    for op in block.ops:
        source = op.args[-1] if op.kind is Kind.ASSIGN else None
        if op.kind is Kind.BUFFER and (op.is_uninitialised or not _fills_itself(op)):
            ops.append(Op(Kind.ALLOCATE, [], [], op.outs[0], (), op.where))
            ops[-1].outs = op.outs
            if not op.is_uninitialised:
                ops.append(Op(Kind.ASSIGN, [op.outs[0], op.args[0]], [], False, (), op.where))
        elif (
            source is not None
            and source.kind is Kind.MATMUL
            and accesses.uses[source] == 1
            and source.op in block.ops
            and same_extent(source.shape, op.args[0].shape)
            and not all(value.is_small for value in (source, *source.operands))
        ):
            absorbed.add(source.op)
            ops.append(Op(Kind.GEMM, [op.args[0], *source.operands], [], op.adds, (), op.where))
        else:
            ops.append(op)
    return [op for op in ops if op not in absorbed]


def _is_fusable(op: Op, accesses: Accesses) -> bool:
    if op.kind in (Kind.REDUCE, Kind.ASSIGN):
        return not op.args[0].is_small
    if op.kind in (Kind.MAP, Kind.SNAPSHOT):
        return not (op.outs[0].is_small or is_alias(op) or op.outs[0] in accesses.elided)
    return False


class _Phases:
    def __init__(self, accesses: Accesses, fusable: set[Op]) -> None:
        self.accesses, self.fusable = accesses, fusable
        self.phase: dict[Op, int] = {}
        self.deadline: dict[Op, float] = {}  # the phase in which what it reads is overwritten
        self.makers: dict[Value, Op] = {}
        self.history: dict[Any, list[tuple[Op, Access]]] = defaultdict(list)
        self.floor: dict[Any, int] = defaultdict(int)
        self.barrier = 0

    def place(self, op: Op) -> None:
        is_harmless = op.kind is Kind.MAP and not op.outs[0].shape
        earliest = 0 if is_harmless else self.barrier
        if op.is_pause:
            earliest = max((self.after(other, False) for other in self.phase), default=0)
        for value in self.accesses.reads(op):
            if (maker := self.makers.get(value)) is not None:
                streams = maker.kind is not Kind.REDUCE and self.is_aligned(op, value)
                earliest = max(earliest, self.after(maker, streams))
        touched, conflicts = self.accesses.touched(op), []
        for mine in touched:
            earliest = max(earliest, self.floor[mine.resource])
            for other, theirs in self.history[mine.resource]:
                if (mine.writes or theirs.writes) and not are_disjoint(mine.view, theirs.view):
                    in_step = (
                        mine.view is theirs.view
                        and self.is_aligned(op, mine.operand)
                        and self.is_aligned(other, theirs.operand)
                    )
                    earliest = max(earliest, self.after(other, in_step))
                    conflicts += [other] if mine.writes else []
        phase = self.phase[op] = earliest + (earliest % 2 != (op in self.fusable))
        for other in conflicts:
            self.deadline[other] = min(self.deadline.get(other, math.inf), phase)
        self.makers.update(dict.fromkeys(op.outs, op))
        if self.accesses.is_barrier(op):
            self.barrier = phase
        for access in touched:
            self.remember(op, access)

    def is_aligned(self, op: Op, array: Value | None) -> bool:
        """Whether at each index of its loops, the operation meets that index of the array."""
        return op in self.fusable and array is not None and same_extent(array.shape, domain(op))

    def after(self, other: Op, may_share: bool) -> int:
        return self.phase[other] + (other in self.fusable and not may_share)

    def remember(self, op: Op, access: Access) -> None:
        history = self.history[access.resource]
        history.append((op, access))
        if len(history) > _REMEMBERED_ACCESSES:
            oldest, _ = history.pop(0)
            self.deadline[oldest] = self.phase[oldest]
            self.floor[access.resource] = max(
                self.floor[access.resource], self.after(oldest, may_share=False)
            )


def _grouped(phase: dict[Op, int]) -> list[Op | Cluster]:
    by_phase: dict[int, list[Op]] = defaultdict(list)
    for op, number in phase.items():
        by_phase[number].append(op)
    equal: dict[Value, Value] = {}  # dimensions that the checks so far have shown to agree

    def find(dim: Value) -> Value:
        while dim in equal:
            dim = equal[dim]
        return dim

    actions: list[Op | Cluster] = []
    for number, ops in sorted(by_phase.items()):
        if number % 2 == 0:
            actions += ops
            continue
        for op in ops:
            for arg in op.args:
                for pair in zip(reversed(arg.shape), reversed(domain(op)), strict=False):
                    first, second = sorted(map(find, pair), key=lambda dim: dim.const is None)
                    if first is not second and first is not ONE and second.const is None:
                        equal[second] = first
        clusters: dict[tuple[Value, ...], Cluster] = {}
        for op in ops:
            shape = tuple(map(find, domain(op)))
            clusters.setdefault(shape, Cluster(shape, number)).ops.append(op)
        actions += clusters.values()
    return actions


def _with_lifetimes(actions: list[Op | Cluster], block: Block, accesses: Accesses) -> list[Step]:
    steps = [Step(action) for action in actions]
    own = {*block.params, *(out for op in block.ops for out in op.outs)}
    own |= {each.sweep.total for each in actions if isinstance(each, Cluster) and each.sweep}
    own -= set(block.results)
    for step in reversed(steps):
        for op in operations([step]):
            for value in (*accesses.reads(op), *op.outs):
                if value.shape and value in own:
                    own.remove(value)
                    step.dying.append(value)
    return steps
