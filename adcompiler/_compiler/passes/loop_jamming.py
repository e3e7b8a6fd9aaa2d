"""Runs each trip of a backward loop right after its forward trip, where their order is free.

That is so for a sum of independent terms, whose cotangent is known before the sum. Nothing then
needs a stack, nothing is computed twice, and each branch is predicted once.
"""

from collections import Counter

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import Adjoint, Block, Kind, Op, Value, const
from adcompiler._compiler.passes.footprints import Footprint, footprint
from adcompiler._compiler.passes.independence import never_breaks
from adcompiler._compiler.passes.simplify import simplified

_MOST_MOVED = 200  # operations, to bring one pair together


def jam(program: Block) -> Block:
    """Takes a simplified program, which it may edit."""
    while True:
        jammer = _Jammer()
        jammer.visit(program)
        if not jammer.merged:
            return program
        program = simplified(program, jammer.same)


def _mirrors(forward: Op, backward: Op) -> bool:
    """Whether the two take the same side, or run over the same indices in an order that is free."""
    if forward.kind != backward.kind or forward.kind is Kind.CHECKPOINT:
        return False
    if forward.kind is Kind.IF:
        return forward.args[0] is backward.args[0]
    return retraces(forward, backward) and _only_sums(backward)


def retraces(forward: Op, backward: Op) -> bool:
    """Whether the second loop runs over the indices of the first, from the last."""

    def is_one_before(value: Value, bound: Value) -> bool:
        gap = linear.combine(linear.terms(bound), linear.terms(value), -1)
        return gap == {None: forward.step}

    runs_to_stop = never_breaks(forward) and abs(forward.step) == 1
    return (
        backward.step == -forward.step
        and never_breaks(backward)
        and is_one_before(backward.args[0], forward.args[1] if runs_to_stop else forward.outs[0])
        and is_one_before(backward.args[1], forward.args[0])
    )


def _only_sums(loop: Op) -> bool:
    """Whether each carried value is a running total that nothing else reads."""
    (body,) = loop.blocks
    uses = Counter(body.results)
    for op in body.walk():
        uses.update(op.args)
        for block in op.blocks:
            uses.update(block.results)
    return all(
        uses[param] == uses[result] == 1
        and (result.made_by("add") or result.made_by("subtract"))
        and param in result.operands[: 1 + result.made_by("add")]
        for param, result in zip(body.params[1:], body.results[1:], strict=True)
    )


def _is_harmless(op: Op) -> bool:
    """Whether it is safe ahead of any check."""
    if op.kind is Kind.BUFFER:
        return op.args[0].made_by("broadcast") and not op.args[0].operands[0].shape
    return op.kind is Kind.MAP and not any(arg.shape for arg in op.args)


class _Jammer:
    def __init__(self) -> None:
        self.same: dict[Value, Value] = {}
        self.footprints: dict[Op, Footprint] = {}
        self.merged: set[Op] = set()  # what is inside them waits for the next round

    def visit(self, block: Block) -> None:
        regions = {id(op.where): op for op in block.ops if op.blocks}
        for backward in regions.values():
            if isinstance(backward.where, Adjoint):
                forward = regions.get(id(backward.where.origin))
                if (
                    forward
                    and (block.loop_depth or forward.kind is Kind.LOOP)
                    and _mirrors(forward, backward)
                ):
                    self.bring_together(block, forward, backward)
        for op in block.ops:
            for inner in () if op in self.merged else op.blocks:
                self.visit(inner)

    def footprint(self, op: Op) -> Footprint:
        if op not in self.footprints:
            self.footprints[op] = footprint(op)
        return self.footprints[op]

    def wants(self, backward: Op) -> set[Value]:
        """What the merged region needs for its backward half: totals start from zero."""
        if backward.kind is Kind.IF:
            return self.footprint(backward).needs
        body = Op(Kind.CHECKPOINT, [], [], None, backward.blocks)
        return footprint(body).needs | {dim for out in backward.outs for dim in out.shape}

    def bring_together(self, block: Block, forward: Op, backward: Op) -> None:
        first, last = block.ops.index(forward), block.ops.index(backward)
        if first > last:  # the halves of two copies of one program
            return
        ours, theirs = self.footprint(forward), self.footprint(backward)
        written = {each for each in theirs.sets | theirs.adds if isinstance(each, Value)}
        changed = {each for each in ours.sets | ours.adds if isinstance(each, Value)}
        if (
            theirs.calls
            or written & (ours.reads | ours.sets)
            or changed & (theirs.reads | theirs.sets)
        ):
            return
        if backward.kind is Kind.LOOP and (written & theirs.sets or written & theirs.reads):
            return
        wanted, moved, guarded = set(self.wants(backward)), list[Op](), False
        pulling = Footprint().including(theirs)
        for op in reversed(block.ops[first + 1 : last]):
            own = self.footprint(op)
            if not wanted.isdisjoint(op.outs) or (guarded and own.checks) or own.conflicts(pulling):
                if own.calls or own.conflicts(ours) or len(moved) > _MOST_MOVED:
                    return
                moved.append(op)
                wanted |= own.needs
                pulling.including(own)
                guarded |= not _is_harmless(op)
        if not wanted.isdisjoint(forward.outs) or (
            ours.calls and any(self.footprint(op).checks for op in moved)
        ):
            return
        taken = set(moved)
        rest = [op for op in block.ops[first + 1 : last] if op not in taken]
        before, after = self.merge(forward, backward)
        block.ops[first : last + 1] = [*reversed(moved), *before, *rest, *after]

    def merge(self, forward: Op, backward: Op) -> tuple[list[Op], list[Op]]:
        """The operations that take the places of the two."""
        before, after, args = list[Op](), list[Op](), list(forward.args)
        outs, is_loop = list(forward.outs), forward.kind is Kind.LOOP
        if is_loop:
            self.same[backward.blocks[0].params[0]] = forward.blocks[0].params[0]
            for initial, final in zip(backward.args[3:], backward.outs[1:], strict=True):
                zeros, total = (Value(final.dtype, final.shape) for _ in range(2))
                before.append(Op(Kind.MAP, [const(0, final.dtype)], [zeros], "broadcast"))
                after.append(Op(Kind.MAP, [initial, total], [final], "add", (), backward.where))
                args.append(zeros)
                outs.append(total)
        else:
            outs += backward.outs
        for mine, theirs in zip(forward.blocks, backward.blocks, strict=True):
            mine.ops += theirs.ops
            mine.params += theirs.params[is_loop:]
            mine.results += theirs.results[is_loop:]
        merged = Op(forward.kind, args, outs, forward.attr, forward.blocks, forward.where)
        self.merged.add(merged)
        return [*before, merged], after
