"""Chooses which values of the forward pass go on stacks, and which are computed again."""

import math
from collections import deque

from adcompiler._ir.functions import CHEAP, DIVISIONS
from adcompiler._ir.nodes import VIEWS, Block, Value

_UNKNOWN_LENGTH = 100


def _size(value: Value) -> int:
    return math.prod(_UNKNOWN_LENGTH if d.const is None else max(d.const, 1) for d in value.shape)


def _saving_cost(value: Value) -> float:
    """Costs are rough times, with an addition as 1."""
    return _size(value) * (value.dtype.itemsize + (2 if value.shape else 4))


def recomputing_cost(value: Value) -> float:
    op = value.op
    if op is None or len(op.outs) > 1:
        return math.inf
    if op.kind == "map":
        each = 1 if op.attr in CHEAP else 5 if op.attr in DIVISIONS else 20 if value.shape else 60
        return each * _size(value)
    if op.kind in VIEWS or op.kind == "load":
        return math.inf if op.args[0].in_buffer else 1
    if op.kind in ("reduce", "matmul") and all(arg.is_small for arg in op.args):
        return 3 * _size(op.args[0]) * (_size(op.args[-1]) // _size(op.args[0]) or 1)
    return math.inf


def choose_saved(block: Block, needed: list[Value]) -> set[Value]:
    """The cheapest values of `block` from which all that is needed follows: a minimum cut.

    Each value is an edge that costs its storage, entered from the source by an edge that costs
    its computation. Values from outer blocks, and the loop's index, are free.
    """
    network, nodes, pending = _Network(), dict[Value, int](), list[Value]()
    free = block.params[:1]

    def node(value: Value) -> int:
        if value not in nodes:
            nodes[value] = 2 + 2 * len(nodes)
            pending.append(value)
        return nodes[value]

    for value in needed:
        if value not in free:
            network.connect(node(value) + 1, _SINK, math.inf)
    while pending:
        value = pending.pop()
        cost = recomputing_cost(value)
        network.connect(_SOURCE, nodes[value], cost)
        network.connect(nodes[value], nodes[value] + 1, _saving_cost(value))
        for operand in value.operands if cost < math.inf else ():
            if operand.block is block and operand not in free:
                network.connect(node(operand) + 1, nodes[value], math.inf)
    near = network.source_side()
    return {value for value, entry in nodes.items() if entry in near and entry + 1 not in near}


_SOURCE, _SINK = 0, 1


class _Network:
    """Maximum flow, by Dinic's method. SciPy has one, but takes longer to import than to run."""

    def __init__(self) -> None:
        self.room: dict[int, dict[int, float]] = {_SOURCE: {}, _SINK: {}}

    def connect(self, tail: int, head: int, capacity: float) -> None:
        self.room.setdefault(tail, {})[head] = capacity
        self.room.setdefault(head, {}).setdefault(tail, 0)

    def source_side(self) -> set[int]:
        while _SINK in (levels := self.levels()):
            self.saturate(levels)
        return set(levels)

    def levels(self) -> dict[int, int]:
        levels, queue = {_SOURCE: 0}, deque([_SOURCE])
        while queue:
            tail = queue.popleft()
            for head, room in self.room[tail].items():
                if room > 0 and head not in levels:
                    levels[head] = levels[tail] + 1
                    queue.append(head)
        return levels

    def saturate(self, levels: dict[int, int]) -> None:
        room = self.room
        ahead = {t: [h for h in room[t] if levels.get(h) == levels[t] + 1] for t in levels}
        path = [_SOURCE]
        while path:
            tail = path[-1]
            if tail == _SINK:
                edges = list(zip(path, path[1:], strict=False))
                flow = min(room[t][h] for t, h in edges)
                for t, h in edges:
                    room[t][h] -= flow
                    room[h][t] += flow
                path = [_SOURCE]
            elif not ahead[tail]:
                path.pop()
                if path:
                    ahead[path[-1]].pop()
            elif room[tail][ahead[tail][-1]] > 0:
                path.append(ahead[tail][-1])
            else:
                ahead[tail].pop()
