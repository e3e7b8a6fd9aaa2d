"""Shrinks matrix products that are only summed along an axis, or whose rows are all the same.

A vector's product with a matrix that is computed element by element becomes a reduction, which is
fused with that computation.
"""

from collections import Counter

from adcompiler._compiler.ir.nodes import F64, ONE, ZERO, Adjoint, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead


def shrink_products(program: Block) -> Block:
    products = (op for op in program.walk() if op.kind is Kind.MATMUL)
    if all(value.is_small for op in products for value in op.args + op.outs):
        return program
    program = _Shrinking(program).program(program)
    drop_dead(program)
    return program


def _is_computed(matrix: Value, block: Block) -> bool:
    is_here = matrix.kind is Kind.MAP and matrix.block is block
    return is_here and not (matrix.made_by("broadcast") or matrix.is_small or ONE in matrix.shape)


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
        if op.kind is Kind.MATMUL and len(op.outs[0].shape) == 1 and op.outs[0].dtype == F64:
            left, right = self.values(op.args)
            matrix, vector, axis = (left, right, 1) if len(left.shape) == 2 else (right, left, 0)
            if matrix.kind is Kind.TRANSPOSE:
                matrix, axis = matrix.operands[0], 1 - axis
            if _is_computed(matrix, b.block) and vector.shape[0] is matrix.shape[axis]:
                return [b.reduce("add", b.multiply(matrix, b.expand(vector, [1 - axis])), [axis])]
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
