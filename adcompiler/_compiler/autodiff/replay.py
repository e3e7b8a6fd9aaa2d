"""Copies a checkpointed region for the backward pass, without the effects that it has had."""

from adcompiler._compiler.ir.nodes import F64, ONE, ZERO, Kind, Op, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter


class Replay(Rewriter):
    """A list that the region appends to stands for its cotangent here, or for nothing.

    What each new item contributes to the objective is summed in `tally`.
    """

    def __init__(self, lists: list[Value]) -> None:
        super().__init__()
        self.lists = lists
        self.tally = self.b.like(Kind.BUFFER, self.b.broadcast(const(0, F64), [ONE]))

    def op(self, op: Op) -> None:
        b, target = self.b, op.args[0].root if op.args else None
        if op.kind is Kind.CHECK or (op.kind is Kind.CALL and op.callback.effect == "output"):
            return
        if target not in self.lists or (op.kind is Kind.VIEW and target in self.new):
            return super().op(op)
        if op.kind in (Kind.STORE, Kind.ASSIGN) and target in self.new:
            place, *index, item = self.values(op.args)
            weight = b.load(place, index) if index else b.like(Kind.SNAPSHOT, place)
            share = b.reduce("add", b.multiply(weight, item), range(len(place.shape) - len(index)))
            b.write(self.tally, [ZERO], b.cast(share, F64), add=True)
