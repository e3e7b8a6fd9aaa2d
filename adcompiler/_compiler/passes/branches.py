"""Two ways to make branches in loops cheaper, both applied before differentiation."""

from collections import defaultdict

from adcompiler._compiler.ir.functions import CHEAP, OVERFLOWS
from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value, all_reads
from adcompiler._compiler.ir.rewriter import Rewriter

_MOST_SPECULATED = 14  # a mispredicted branch costs about as much, forward and backward


def _speculation_cost(op: Op) -> int:
    if any(value.shape for value in (*op.args, *op.outs)):
        return _MOST_SPECULATED + 1
    if op.kind is Kind.IF:
        return sum(_speculation_cost(inner) for block in op.blocks for inner in block.ops) + 1
    if op.kind is Kind.CHECK or (op.kind is Kind.MAP and op.function in CHEAP | OVERFLOWS):
        return 1
    if op.kind is Kind.MAP and op.function in ("divide", "sqrt", "norm_root"):
        return 3
    return _MOST_SPECULATED + 1


class _Flattening(Rewriter):
    """The untaken side gets a cotangent of 0, which may meet an inf: only for fast variants."""

    def __init__(self) -> None:
        super().__init__()
        self.excuses: list[Value] = []  # while one is true, the code at hand is not really run

    def rebuild(self, op: Op) -> list[Value]:
        b = self.b
        if op.kind is Kind.CHECK:
            condition = self.value(op.args[0])
            for excuse in self.excuses:
                condition = b.map("bitwise_or", excuse, condition)
            return self.apply(op, [condition])
        if op.kind is not Kind.IF or not b.block.loop_depth or not self.is_worthwhile(op):
            return super().rebuild(op)
        condition, sides = self.value(op.args[0]), []
        for block, excuse in zip(op.blocks, (b.negate(condition), condition), strict=True):
            self.excuses.append(excuse)
            sides.append(self.inline(block))
            self.excuses.pop()
        return [b.map("where", condition, *pair) for pair in zip(*sides, strict=True)]

    def is_worthwhile(self, op: Op) -> bool:
        # A side that does nothing is a cut-off: skipping the other also skips its backward pass.
        one_sided = not all(block.ops for block in op.blocks)
        return _speculation_cost(op) <= (_MOST_SPECULATED // 3 if one_sided else _MOST_SPECULATED)


def flatten_branches(program: Block) -> Block:
    """Computes both sides of short scalar branches in loops, and selects."""
    return _Flattening().program(program)


def sink_into_branches(block: Block, active: set[Value]) -> None:
    """Repeats, inside a branch, the operations whose derivative is needed on that side alone.

    The originals then only feed the condition, so the backward pass does nothing for them on the
    other side. LLVM removes the repeats from the forward pass.
    """
    users: dict[Value, set[Block]] = defaultdict(set)
    for result in block.results:
        users[result].add(block)
    moved: dict[Block, list[Op]] = defaultdict(list)
    for op in reversed(block.ops):
        if op.kind is Kind.IF and block.loop_depth:
            for side in op.blocks:
                for value in (*side.results, *(v for inner in side.ops for v in all_reads(inner))):
                    users[value].add(side)
            continue
        place = block
        if op.kind in (Kind.MAP, Kind.LOAD, Kind.VIEW) and not op.args[0].in_buffer:
            if op.outs[0] not in active:
                continue
            if len(users[op.outs[0]]) == 1 and op.outs[0].is_small:
                (place,) = users[op.outs[0]]
        elif op.kind is Kind.REDUCE and op.args[0].is_small and len(users[op.outs[0]]) == 1:
            (place,) = users[op.outs[0]]
        if place is not block:
            moved[place].append(op)
        for value in all_reads(op):
            users[value].add(place)
    for side, ops in moved.items():
        _repeat(ops[::-1], side, active)
    for op in block.ops:
        for inner in op.blocks:
            sink_into_branches(inner, active)


def _repeat(ops: list[Op], side: Block, active: set[Value]) -> None:
    copies: dict[Value, Value] = {}
    repeated = []
    for op in ops:
        (out,) = op.outs
        copy = copies[out] = side.own(Value(out.dtype, out.shape, out.name))
        copy.dense = out.dense
        active.add(copy)
        repeated.append(Op(op.kind, list(op.args), [copy], op.attr, (), op.where))
    side.ops[:0] = repeated
    side.results = [copies.get(result, result) for result in side.results]
    for op in side.walk():
        op.args = [copies.get(arg, arg) for arg in op.args]
        for inner in op.blocks:
            inner.results = [copies.get(result, result) for result in inner.results]
