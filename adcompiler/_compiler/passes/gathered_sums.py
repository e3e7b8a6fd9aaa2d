"""Takes a sum of gathered elements, such as `values[row] @ x[columns[row]]`, in the gather's loop.

The rows of a sparse matrix are short, so the arrays in between would cost more than the arithmetic,
and each would go on a stack. This runs before differentiation, and only inside loops.
"""

from collections import defaultdict

from adcompiler._compiler.ir.functions import CHEAP, DIVISIONS
from adcompiler._compiler.ir.nodes import (
    F64,
    I64,
    ONE,
    TRUE,
    VIEWS,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead

_SCALAR = frozenset({Kind.MAP, Kind.LOAD, Kind.CHECK})
_PASSABLE = _SCALAR | VIEWS | {Kind.SNAPSHOT, Kind.BUFFER}  # a gather may wait until after these

_Gathers = dict[Value, Op]  # the loop that makes each gathered vector


def fuse_gathered_sums(program: Block) -> Block:
    gathers = {loop.blocks[0].ops[-1].args[0]: loop for loop in program.walk() if _is_gather(loop)}
    if not gathers:
        return program
    users: dict[Value, list[Op | None]] = defaultdict(list)
    for op in program.walk():
        for arg in op.args:
            users[arg].append(op)
        for result in (result for block in op.blocks for result in block.results):
            users[result].append(None)
    sums = (op for op in program.walk() if op.kind is Kind.REDUCE)
    if plans := {op: found for op in sums if (found := _gathers_of(op, gathers, users))}:
        program = _Fusing(plans).program(program)
        drop_dead(program)
    return program


def _is_gather(loop: Op) -> bool:
    """Whether it is inside a loop, and only fills a new vector from end to end."""
    if loop.kind is not Kind.LOOP or loop.blocks[0].loop_depth < 2 or not loop.blocks[0].ops:
        return False
    (body,), (*work, store) = loop.blocks, loop.blocks[0].ops
    if store.kind is not Kind.STORE or store.adds or store.args[1:-1] != body.params:
        return False
    vector = store.args[0]
    is_whole = (
        loop.args == [ZERO, *vector.shape, TRUE] and loop.step == 1 and body.results == [TRUE]
    )
    is_scalar = all(op.kind in _SCALAR and not any(x.shape for x in op.outs) for op in work)
    return is_whole and is_scalar and vector.kind is Kind.BUFFER and vector.block is body.parent


def _is_computed(vector: Value, block: Block | None) -> bool:
    """Whether its elements are best worked out one by one."""
    is_map = vector.kind is Kind.MAP and len(vector.shape) == 1 and vector.block is block
    return is_map and vector.op is not None and vector.op.function in CHEAP | DIVISIONS


def _gathers_of(total: Op, loops: _Gathers, users: dict[Value, list[Op | None]]) -> _Gathers:
    """Those among the terms, if nothing else needs them."""
    (terms,), block = total.args, total.outs[0].block
    if block is None or total.reduction.function != "add" or terms.dtype != F64:
        return {}
    found: _Gathers = {}
    inside, pending = {total}, [terms]
    while pending:
        vector = pending.pop()
        if vector.op is None or vector.op in inside or vector.block is not block:
            continue
        if _is_computed(vector, block):
            inside.add(vector.op)
            pending += vector.operands
        elif vector.kind is Kind.SNAPSHOT and (loop := loops.get(vector.operands[0])):
            is_private = users[vector.operands[0]] == [loop.blocks[0].ops[-1], vector.op]
            if is_private and loop in block.ops and vector.shape != (ONE,):
                inside.add(vector.op)
                found[vector] = loop
    if not found or not all(inside.issuperset(users[op.outs[0]]) for op in inside - {total}):
        return {}
    passed = block.ops[min(map(block.ops.index, found.values())) : block.ops.index(total)]
    return found if all(op.kind in _PASSABLE or op in found.values() for op in passed) else {}


class _Fusing(Rewriter):
    def __init__(self, plans: dict[Op, _Gathers]) -> None:
        super().__init__()
        self.plans = plans
        self.moved = {loop for gathers in plans.values() for loop in gathers.values()}

    def rebuild(self, op: Op) -> list[Value]:
        b = self.b
        if op in self.moved:
            return self.values(op.args[1:2])
        if op not in self.plans:
            return super().rebuild(op)
        with b.inside(b.child(is_loop=True)) as body:
            index, total = body.add_param(Value(I64)), body.add_param(Value(F64))
            term = _Elements(self, op, index).of(op.args[0])
            b.where = op.where
            body.results = [TRUE, b.add(total, term)]
        return b.loop(ZERO, self.value(op.args[0].shape[0]), 1, TRUE, [const(0.0, F64)], body)[1:]


class _Elements:
    """Those of the vectors that make up a sum's terms, at one index."""

    def __init__(self, outer: _Fusing, total: Op, index: Value) -> None:
        self.outer, self.index = outer, index
        self.gathers, self.block = outer.plans[total], total.outs[0].block
        self.found: dict[Value, Value] = {}

    def of(self, vector: Value) -> Value:
        if vector not in self.found:
            self.found[vector] = self.compute(vector)
        return self.found[vector]

    def compute(self, vector: Value) -> Value:
        outer, op = self.outer, vector.op
        if vector in self.gathers:
            return self.gathered(self.gathers[vector].blocks[0])
        if op is not None and _is_computed(vector, self.block):
            args = [*map(self.of, op.args)]
            outer.b.where = op.where
            return args[0] if op.maps("broadcast", "copy") else outer.apply(op, args)[0]
        if not vector.shape:
            return outer.value(vector)
        return outer.b.load(outer.value(vector), [ZERO if vector.shape == (ONE,) else self.index])

    def gathered(self, body: Block) -> Value:
        outer, (*work, store) = self.outer, body.ops
        outer.new[body.params[0]] = self.index
        for op in work:
            outer.b.where = op.where
            if op.kind is Kind.LOAD and op.args[1:] == body.params and op.args[0].dtype == I64:
                outer.define(op.outs, [self.of(op.args[0])])
            else:
                outer.op(op)
        return outer.value(store.args[-1])
