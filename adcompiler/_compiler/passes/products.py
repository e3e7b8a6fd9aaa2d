"""Shrinks matrix products that are only summed along an axis, or whose rows are all the same."""

from collections import Counter

from adcompiler._compiler.ir.nodes import ONE, ZERO, Adjoint, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead


def shrink_products(program: Block) -> Block:
    if not any(op.kind is Kind.MATMUL and not op.outs[0].is_small for op in program.walk()):
        return program
    program = _Shrinking(program).program(program)
    drop_dead(program)
    return program


def _repeated_row(matrix: Value) -> Value | None:
    if len(matrix.shape) != 2 or not matrix.made_by("broadcast") or matrix.is_small:
        return None
    row = matrix.operands[0]
    fills_a_row = row.shape and row.shape[-1] is not ONE
    return row if fills_a_row and row.shape[:-1] in ((), (ONE,)) else None


class _Shrinking(Rewriter):
    def __init__(self, program: Block) -> None:
        super().__init__()
        self.uses = Counter(program.results)
        for op in program.walk():
            self.uses.update([*op.args, *(r for block in op.blocks for r in block.results)])

    def rebuild(self, op: Op) -> list[Value]:
        b = self.b
        # Only in the backward pass: with an inf, the two orders can differ by more than rounding.
        if (
            op.kind is Kind.REDUCE
            and isinstance(op.where, Adjoint)
            and op.reduction.function == "add"
        ):
            if len(op.reduction.axes) == 1 and self.is_private_product(
                op.args[0], op.outs[0].block
            ):
                return [self.summed(op.args[0], op.reduction.axes[0])]
        if op.kind is Kind.MATMUL and len(op.outs[0].shape) == 2:
            left, right = self.values(op.args)
            if (row := _repeated_row(left)) is not None:
                return [b.broadcast(b.matmul(self.flat(row), right), self.values(op.outs[0].shape))]
            row = _repeated_row(left.operands[0]) if left.kind is Kind.TRANSPOSE else None
            if row is not None and isinstance(op.where, Adjoint):
                return [b.multiply(b.expand(self.flat(row), [1]), b.reduce("add", right, [0]))]
        return super().rebuild(op)

    def flat(self, row: Value) -> Value:
        return self.b.row(row, [ZERO] * (len(row.shape) - 1))

    def is_private_product(self, value: Value, block: Block | None) -> bool:
        """Whether it is a product, or a sum of them, that nothing else needs."""
        if (
            len(value.shape) != 2
            or self.uses[value] != 1
            or value.is_small
            or value.block is not block
        ):
            return False
        if any(map(value.made_by, ("negative", "add", "subtract"))):
            parts = value.operands
            return all(x.shape == value.shape and self.is_private_product(x, block) for x in parts)
        return value.kind is Kind.MATMUL

    def summed(self, value: Value, axis: int) -> Value:
        b = self.b
        assert value.op is not None
        if value.kind is Kind.MAP:
            return b.map(value.op.function, *(self.summed(part, axis) for part in value.operands))
        left, right = self.values(value.operands)
        if axis == 0:
            return b.matmul(b.reduce("add", left, [0]), right)
        return b.matmul(left, b.reduce("add", right, [1]))
