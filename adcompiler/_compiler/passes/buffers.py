"""Separates arrays into buffers, which are written, and immutable values, which can be fused."""

from collections.abc import Sequence

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import (
    ALL,
    WRITES,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    all_reads,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.aliases import written_roots
from adcompiler._compiler.passes.item_writes import write_items_back


def separate_buffers(program: Block) -> Block:
    """Afterwards only `load` and `snapshot` read a buffer, and no input is written."""
    return _Separation(written_roots(program, write_items_back(program))).program(program)


def _covers_nearly_all(view: Value) -> bool:
    """Whether it is a buffer less a margin, as the slices of a stencil are."""
    if view.op is None or view.op.kind is not Kind.VIEW or view.op.args[0].kind is not Kind.BUFFER:
        return False
    if not all(entry in (ALL, 1) for entry in view.op.subscripts) or view.is_small:
        return False
    for whole, part in zip(view.op.args[0].shape, view.shape, strict=True):
        margin = linear.combine(linear.terms(whole), linear.terms(part), -1)
        if set(margin) - {None} or 4 * margin.get(None, 0) > (whole.const or float("inf")):
            return False
    return True


def only_appends(block: Block, lists: set[Value]) -> bool:
    has_room: set[Value] = set()
    for op in block.walk():
        used = [arg.root for arg in op.args if arg.root in lists]
        if used and op.kind is Kind.RESERVE:
            has_room.add(used[0])
        elif (
            used
            and op.kind in (Kind.STORE, Kind.ASSIGN)
            and used == [op.args[0].root]
            and used[0] in has_room
        ):
            has_room.remove(used[0])
        elif used and op.kind is not Kind.VIEW:
            return False
    return True


class _Separation(Rewriter):
    def __init__(self, written: set[Value]) -> None:
        super().__init__()
        self.written = written
        self.snapshots: dict[Value, Value] = {}  # those that no write has outdated

    def define(self, olds: Sequence[Value], news: Sequence[Value]) -> None:
        super().define(olds, news)
        for old in olds:
            if old in self.written:
                super().define([old], [self.b.like(Kind.BUFFER, self.new[old])])

    def operand(self, old: Value) -> Value:
        array = self.value(old)
        return self.snapshot(array) if array.in_buffer else array

    def snapshot(self, array: Value) -> Value:
        if array.op is not None and _covers_nearly_all(array):
            # One copy serves all the slices, and is all that the backward pass needs to keep.
            whole, *starts = array.op.args
            return self.b.view(self.snapshot(whole), array.op.subscripts, starts, array.shape)
        if array not in self.snapshots:
            self.snapshots[array] = self.b.like(Kind.SNAPSHOT, array)
            self.snapshots[array].name = array.name and f"{array.name}_now"
        return self.snapshots[array]

    def region(self, old: Block) -> Block:
        self.snapshots = {}
        block = super().region(old)
        self.snapshots = {}
        return block

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is Kind.BORROW:
            return [self.operand(op.args[0])]
        if op.kind is Kind.PAD:
            b, array, rank = self.b, self.operand(op.args[0]), len(op.args[0].shape)
            padded = b.like(Kind.BUFFER, b.zeros(self.blank(op.outs[0])))
            b.write(b.view(padded, [1] * rank, [ZERO] * rank, array.shape), (), array)
            return [b.like(Kind.FREEZE, padded)]
        if op.kind is Kind.CHECKPOINT:
            return self.checkpoint(op)
        outs = super().rebuild(op)
        if op.kind in WRITES:
            root = self.value(op.args[0]).root
            self.snapshots = {a: copy for a, copy in self.snapshots.items() if a.root is not root}
        return outs

    def checkpoint(self, op: Op) -> list[Value]:
        """Makes the region pure, by giving it its own copies of the buffers that it touches."""
        (body,) = op.blocks
        inner = list(body.walk())
        outside = [v for v in dict.fromkeys(all_reads(op)) if v in self.new and v.shape]
        outside = [v for v in outside if self.new[v].in_buffer and linear.depth(v) < body.depth]
        roots = list(dict.fromkeys(value.root for value in outside))
        lists = {root for root in roots if root.kind is Kind.GROWABLE}
        if not only_appends(body, lists):  # a list cannot be copied, so the values are kept
            return self.inline(body)
        roots = [root for root in roots if root not in lists]
        outside = [value for value in outside if value.root not in lists]
        changed = {o.args[0].root for o in inner if o.kind in WRITES}
        before, renames = [self.operand(root) for root in roots], dict(self.new)
        self.snapshots = {}
        with self.b.inside(self.b.child()) as block:
            for root, contents in zip(roots, before, strict=True):
                self.new[root] = self.b.like(Kind.BUFFER, contents) if root in changed else contents
            for value in outside:
                self.view_again(value)
            block.results = self.inline(body)
            block.results += [self.b.like(Kind.FREEZE, self.new[r]) for r in roots if r in changed]
        self.new, self.snapshots = renames, {}
        outs = self.b.emit(
            op.kind, [], [Value(r.dtype, r.shape) for r in block.results], 0, [block]
        )
        after = outs[len(op.outs) :]
        for root, contents in zip([r for r in roots if r in changed], after, strict=True):
            self.b.write(self.new[root], (), contents)
        return outs[: len(op.outs)]
