"""Compiles a failure in: a statement runs in Python on just those occasions when a check fails.

The statement is typed twice. The first copy has no effects, and only finds out whether all of its
checks pass. That decides between the second copy and an escape.
"""

from collections.abc import Callable, Sequence

from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.ir.nodes import (
    BOOL,
    FALSE,
    TRUE,
    WRITES,
    Block,
    Kind,
    Op,
    Value,
)
from adcompiler._compiler.ir.rewriter import Rewriter

_MOST_CHECKS = 40  # each one nests the rest in a branch


def checks_pass(cx: Context, run: Callable[[], object]) -> Value | None:
    """Whether `run` would get through, or None if that cannot be found out beforehand."""
    b, before = cx.b, cx.state
    cx.state = dict(before)
    try:
        with b.inside(b.child()) as block:
            run()
    finally:
        cx.state = before
    while block.ops and not _checks(block.ops[-1]):
        block.ops.pop()
    inside = list(block.walk())
    if sum(op.kind is Kind.CHECK for op in inside) > _MOST_CHECKS:
        return None
    if any(_shows(op, block) for op in inside):
        return None
    where = b.where
    passes, *_ = _UntilFailure(b).rest(block.ops, [], [])
    b.where = where
    return passes


def _checks(op: Op) -> bool:
    return op.kind is Kind.CHECK or any(_checks(x) for block in op.blocks for x in block.ops)


def _shows(op: Op, region: Block) -> bool:
    """Whether it does anything that outlasts the region."""
    if op.kind in WRITES:
        root = op.args[0].root
        is_new = root.op is not None and not root.op.blocks and root.kind is not Kind.BORROW
        return not (is_new and root.block is not None and root.block.depth >= region.depth)
    return op.kind is Kind.CHECKPOINT or (op.kind is Kind.CALL and op.has_effect)


class _UntilFailure(Rewriter):
    """Copies operations. After a check, the rest run only if it has passed."""

    def rest(
        self, ops: Sequence[Op], results: Sequence[Value], likes: Sequence[Value]
    ) -> list[Value]:
        """Whether all the checks pass, and then the results, which are zeros if they do not."""
        b = self.b
        for position, op in enumerate(ops):
            b.where = op.where
            if not _checks(op):
                self.op(op)
                continue
            passed = self.value(op.args[0]) if op.kind is Kind.CHECK else self.checked_region(op)
            with b.inside(b.child()) as going_on:
                going_on.results = self.rest(ops[position + 1 :], results, likes)
            with b.inside(b.child()) as failed:
                failed.results = [FALSE, *(b.zeros(self.blank(like)) for like in likes)]
            outs = [Value(BOOL), *map(self.blank, likes)]
            return b.emit(Kind.IF, [passed], outs, None, (going_on, failed))
        return [TRUE, *self.values(results)]

    def checked_region(self, op: Op) -> Value:
        b, args, blocks = self.b, self.values(op.args), []
        for old in op.blocks:
            with b.inside(b.child(old.is_loop)) as block:
                self.define(old.params, [block.add_param(self.blank(p)) for p in old.params])
                likes = [Value(BOOL), *op.outs[1:]] if old.is_loop else op.outs
                passed, *results = self.rest(old.ops, old.results, likes)
                block.results = [*results, passed]
                if old.is_loop:
                    block.add_param(Value(BOOL))
            blocks.append(block)
        outs = [*map(self.blank, op.outs), Value(BOOL)]
        b.emit(op.kind, args + [TRUE] * (op.kind is Kind.LOOP), outs, op.attr, blocks)
        self.define(op.outs, outs[:-1])
        return outs[-1]
