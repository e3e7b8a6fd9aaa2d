"""Chooses which values of the forward pass go on stacks, and which are computed again."""

import math

from adcompiler._compiler.ir.cuts import SINK, SOURCE, Network
from adcompiler._compiler.ir.functions import CHEAP, DIVISIONS
from adcompiler._compiler.ir.nodes import VIEWS, Block, Kind, Value

_UNKNOWN_LENGTH = 100


def assumed_size(value: Value) -> int:
    return math.prod(_UNKNOWN_LENGTH if d.const is None else max(d.const, 1) for d in value.shape)


def _saving_cost(value: Value) -> float:
    """Costs are rough times, with an addition as 1."""
    return assumed_size(value) * (value.dtype.itemsize + (2 if value.shape else 4))


def recomputing_cost(value: Value) -> float:
    op = value.op
    if op is None or len(op.outs) > 1:
        return math.inf
    if op.inner_loop:
        return 200 * assumed_size(value)
    if op.kind is Kind.MAP:
        each = (
            1
            if op.function in CHEAP
            else 5
            if op.function in DIVISIONS or op.maps("whole_power")
            else 20
            if value.shape
            else 60
        )
        return each * assumed_size(value) * (4 if value.is_complex else 1)
    if op.kind in VIEWS or op.kind is Kind.LOAD:
        return math.inf if op.args[0].in_buffer else 1
    if op.kind in (Kind.REDUCE, Kind.MATMUL) and all(arg.is_small for arg in op.args):
        return (
            3
            * assumed_size(op.args[0])
            * (assumed_size(op.args[-1]) // assumed_size(op.args[0]) or 1)
        )
    return math.inf


def choose_saved(block: Block, needed: list[Value]) -> set[Value]:
    """The cheapest values of `block` from which all that is needed follows: a minimum cut.

    Each value is an edge that costs its storage, entered from the source by an edge that costs
    its computation. Values from outer blocks, and the loop's index, are free.
    """
    network, nodes, pending = Network(), dict[Value, int](), list[Value]()
    free = block.params[:1]

    def node(value: Value) -> int:
        if value not in nodes:
            nodes[value] = 2 + 2 * len(nodes)
            pending.append(value)
        return nodes[value]

    for value in needed:
        if value not in free:
            network.connect(node(value) + 1, SINK, math.inf)
    while pending:
        value = pending.pop()
        cost = recomputing_cost(value)
        network.connect(SOURCE, nodes[value], cost)
        network.connect(nodes[value], nodes[value] + 1, _saving_cost(value))
        for operand in value.operands if cost < math.inf else ():
            if operand.block is block and operand not in free:
                network.connect(node(operand) + 1, nodes[value], math.inf)
    near = network.source_side()
    return {value for value, entry in nodes.items() if entry in near and entry + 1 not in near}
