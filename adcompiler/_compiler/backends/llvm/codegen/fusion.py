"""Chooses which arrays a cluster stores, and which the clusters that need them compute again."""

import math
from collections import defaultdict
from dataclasses import field
from typing import NamedTuple

from adcompiler._compiler.backends.llvm.codegen.accesses import Accesses
from adcompiler._compiler.ir.builder import same_extent
from adcompiler._compiler.ir.cuts import SINK, SOURCE, Network
from adcompiler._compiler.ir.functions import CHEAP, DIVISIONS
from adcompiler._compiler.ir.nodes import Kind, Op, Value
from adcompiler._dataclasses import dataclass

# Rough times for each element, with an addition as 1.
_LOAD_COST, _STORE_COST = 2, 6
_MOST_READERS = 4


class Sweep(NamedTuple):
    """A cluster reads `dots = matrix @ vector`, and is followed by `total = weights @ matrix`."""

    matrix: Value
    vector: Value
    dots: Value
    weights: Value
    total: Value


@dataclass(eq=False)
class Cluster:
    """Operations that run in one nest of loops over `shape`."""

    shape: tuple[Value, ...]
    phase: int = 0
    ops: list[Op] = field(default_factory=list)
    stored: list[Value] = field(default_factory=list)  # the element-wise results that are kept
    sweep: Sweep | None = None

    @property
    def work(self) -> list[Op]:
        """Its operations, and one that reads and makes what the products of its sweep do."""
        if (sweep := self.sweep) is None:
            return self.ops
        products = Op(Kind.MATMUL, [sweep.matrix, sweep.vector], [])
        products.outs = [sweep.dots, sweep.total]
        return [*self.ops, products]


def domain(op: Op) -> tuple[Value, ...]:
    return (op.args[0] if op.kind in (Kind.REDUCE, Kind.ASSIGN) else op.outs[0]).shape


def arithmetic_cost(op: Op) -> int:
    if op.kind is not Kind.MAP or op.function in CHEAP or op.function == "multiply_add":
        return 1
    if op.function == "power" and op.args[1].const is not None and op.args[1].const % 0.5 == 0:
        return 3 if op.args[1].const % 1 == 0 and op.args[1].const > 0 else 5
    return 5 if op.function in DIVISIONS else 200 if op.inner_loop else 20


def choose_stored(
    actions: list[Op | Cluster],
    order: list[Op],
    results: list[Value],
    deadline: dict[Op, float],
    accesses: Accesses,
) -> list[Op | Cluster]:
    """Gives each cluster the operations that it really runs, and drops those left with none."""
    choice = _Choice(actions, order, deadline)
    choice.stored.update(results)
    for action in actions:
        if isinstance(action, Op):
            choice.stored.update(accesses.reads(action))
    clusters = [action for action in actions if isinstance(action, Cluster)]
    for cluster in clusters:
        choice.cut(cluster)
    for cluster in clusters:
        choice.complete(cluster)
    return [action for action in actions if isinstance(action, Op) or action.ops]


class _Choice:
    def __init__(
        self, actions: list[Op | Cluster], order: list[Op], deadline: dict[Op, float]
    ) -> None:
        self.deadline = deadline
        self.position = {op: position for position, op in enumerate(order)}
        self.home = {op: each for each in actions if isinstance(each, Cluster) for op in each.ops}
        self.makers = {op.outs[0]: op for op in self.home if op.kind in (Kind.MAP, Kind.SNAPSHOT)}
        self.stored: set[Value] = set()
        self.wanted: set[Value] = set()  # values that another cluster reads directly
        self.readers: dict[Value, set[Cluster]] = defaultdict(set)  # the other clusters needing it
        self.reach: dict[Value, int] = defaultdict(int)  # the last phase that may compute it
        self.price: dict[Value, float] = {}  # of computing a value that is not stored
        for op in reversed(order):
            if op in self.home:
                self.note_operands(op, self.home[op])

    def note_operands(self, op: Op, cluster: Cluster) -> None:
        out = op.outs[0] if op.kind in (Kind.MAP, Kind.SNAPSHOT) else None
        for arg in op.args:
            if arg not in self.makers:
                continue
            self.reach[arg] = max(self.reach[arg], cluster.phase, self.reach[out] if out else 0)
            if not same_extent(arg.shape, domain(op)):
                self.stored.add(arg)
            elif self.home[self.makers[arg]] is not cluster:
                self.wanted.add(arg)
                self.readers[arg].add(cluster)
            elif out is not None and len(self.readers[arg]) < _MOST_READERS:
                self.readers[arg] |= self.readers[out]

    def cut(self, cluster: Cluster) -> None:
        """Each value is an edge that costs its storage, entered by one that costs its repeats."""
        members = [op for op in cluster.ops if op.kind in (Kind.MAP, Kind.SNAPSHOT)]
        nodes = {op.outs[0]: 2 + 2 * number for number, op in enumerate(members)}
        if self.wanted.intersection(nodes) <= self.stored:
            return
        needed_here = set(self.needed(cluster))
        network = Network()
        for op in members:
            (out,), node = op.outs, nodes[op.outs[0]]
            outside = [arg for arg in op.args if arg.shape and arg not in nodes]
            repeats = len(self.readers[out]) - (op not in needed_here)
            cost = repeats * arithmetic_cost(op) + sum(map(self.cost_of, outside))
            if out in self.stored or self.reach[out] >= self.deadline.get(op, math.inf):
                cost = math.inf
            storing = _LOAD_COST + (0 if out in self.stored else _STORE_COST)
            network.connect(SOURCE, node, max(cost, 0))
            network.connect(node, node + 1, storing * max(out.dtype.itemsize, 4) / 8)
            if out in self.wanted:
                network.connect(node + 1, SINK, math.inf)
            for arg in op.args:
                if arg in nodes and cost < math.inf:
                    network.connect(nodes[arg] + 1, node, math.inf)
        near = network.source_side()
        for op in members:
            (out,), node = op.outs, nodes[op.outs[0]]
            if node in near and node + 1 not in near:
                self.stored.add(out)
            elif out not in self.stored:
                operands = sum(self.cost_of(arg) for arg in set(op.args) if arg.shape)
                self.price[out] = arithmetic_cost(op) + operands

    def cost_of(self, array: Value) -> float:
        return self.price.get(array, _LOAD_COST if array.dense else _LOAD_COST / 2)

    def needed(self, cluster: Cluster) -> list[Op]:
        """What its reductions, writes and stored values need, down to arrays in memory."""
        pending = [
            op
            for op in cluster.ops
            if op.kind in (Kind.REDUCE, Kind.ASSIGN) or op.outs[0] in self.stored
        ]
        found = set(pending)
        while pending:
            for arg in pending.pop().args:
                maker = self.makers.get(arg)
                if maker is not None and arg not in self.stored and maker not in found:
                    found.add(maker)
                    pending.append(maker)
        return sorted(found, key=self.position.__getitem__)

    def complete(self, cluster: Cluster) -> None:
        made = [op.outs[0] for op in cluster.ops if op.kind in (Kind.MAP, Kind.SNAPSHOT)]
        cluster.stored = [value for value in made if value in self.stored]
        cluster.ops = self.needed(cluster)
