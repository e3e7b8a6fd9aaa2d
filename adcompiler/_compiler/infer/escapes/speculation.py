"""Finds out beforehand whether a statement's checks would fail, so that this can be compiled in.

The statement is typed twice. The first copy has no effects, and only says which check fails. That
decides between the second copy and an escape, or a way to a handler (`language/catching.py`).
"""

from collections.abc import Callable, Sequence

from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import (
    BOOL,
    I64,
    WRITES,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter

_MOST_CHECKS = 40  # each one nests the rest in a branch


def rehearsed(cx: Context, run: Callable[[], object]) -> Block:
    """The operations of `run`, which are not made part of the program."""
    b, before, site, where = cx.b, cx.state, cx.site, cx.b.where
    cx.state = dict(before)
    try:
        with b.inside(b.child()) as block:
            run()
    finally:
        cx.state, cx.site, b.where = before, site, where
    return block


def checks_pass(cx: Context, run: Callable[[], object]) -> Value | None:
    """Whether `run` would get through, or None if that cannot be found out beforehand."""
    block = rehearsed(cx, run)
    failure = first_failure(cx, block, [op for op in block.walk() if op.kind is Kind.CHECK])
    return failure and cx.b.map("equal", failure, ZERO)


def first_failure(cx: Context, block: Block, checks: Sequence[Op]) -> Value | None:
    """Which of these checks would fail, counting from 1, or 0 if none would."""
    copier = _UntilFailure(cx.b, checks)
    while block.ops and not copier.may_fail(block.ops[-1]):
        block.ops.pop()
    if len(checks) > _MOST_CHECKS or any(_shows(op, block) for op in block.walk()):
        return None
    where = cx.b.where
    failure, *_ = copier.rest(block.ops, [], [])
    cx.b.where = where
    return failure


def _shows(op: Op, region: Block) -> bool:
    """Whether it does anything that outlasts the region."""
    if op.kind in WRITES:
        root = op.args[0].root
        is_new = root.op is not None and not root.op.blocks and root.kind is not Kind.BORROW
        return not (is_new and root.block is not None and root.block.depth >= region.depth)
    return op.kind is Kind.CHECKPOINT or (op.kind is Kind.CALL and op.has_effect)


class _UntilFailure(Rewriter):
    """Copies operations. After one of the checks, the rest run only if it has passed."""

    def __init__(self, b: Builder, checks: Sequence[Op]) -> None:
        super().__init__(b)
        self.numbers = {check: const(k) for k, check in enumerate(checks, 1)}

    def may_fail(self, op: Op) -> bool:
        return op in self.numbers or any(self.may_fail(x) for own in op.blocks for x in own.ops)

    def rest(
        self, ops: Sequence[Op], results: Sequence[Value], likes: Sequence[Value]
    ) -> list[Value]:
        """The number of the check that fails, and then the results, which are zeros if one does."""
        b = self.b
        for position, op in enumerate(ops):
            b.where = op.where
            if not self.may_fail(op):
                self.op(op)
                continue
            if op.kind is Kind.CHECK:
                number, passed = self.numbers[op], self.value(op.args[0])
            else:
                number = self.checked_region(op)
                passed = b.map("equal", number, ZERO)
            with b.inside(b.child()) as going_on:
                going_on.results = self.rest(ops[position + 1 :], results, likes)
            with b.inside(b.child()) as failed:
                failed.results = [number, *(b.zeros(self.blank(like)) for like in likes)]
            outs = [Value(I64), *map(self.blank, likes)]
            return b.emit(Kind.IF, [passed], outs, None, (going_on, failed))
        return [ZERO, *self.values(results)]

    def checked_region(self, op: Op) -> Value:
        b, args, blocks = self.b, self.values(op.args), []
        for old in op.blocks:
            with b.inside(b.child(old.is_loop)) as block:
                self.define(old.params, [block.add_param(self.blank(p)) for p in old.params])
                likes = [Value(BOOL), *op.outs[1:]] if old.is_loop else op.outs
                number, *results = self.rest(old.ops, old.results, likes)
                block.results = [*results, number]
                if old.is_loop:
                    block.add_param(Value(I64))
            blocks.append(block)
        outs = [*map(self.blank, op.outs), Value(I64)]
        b.emit(op.kind, args + [ZERO] * (op.kind is Kind.LOOP), outs, op.attr, blocks)
        self.define(op.outs, outs[:-1])
        return outs[-1]
