"""Shrinks matrix products that are only summed along an axis, or that have a factor of rank one.

A vector's product with a matrix that is computed element by element becomes a reduction, which is
fused with that computation.
"""

from collections import Counter
from typing import NamedTuple

from adcompiler._compiler.ir.nodes import (
    ALL,
    AT,
    F64,
    ONE,
    ZERO,
    Adjoint,
    Block,
    Kind,
    Op,
    Value,
    const,
)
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


class _Outer(NamedTuple):
    """The factors of a matrix of rank one. Each is a vector, or a scalar that stands for one."""

    column: Value
    row: Value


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
            (left, right), shape = self.values(op.args), self.values(op.outs[0].shape)
            # The user's own products keep their order: only a repeated row is multiplied once.
            is_repeated = left.made_by("broadcast") and left.operands[0].shape[:-1] in ((), (ONE,))
            if (op.is_adjoint or is_repeated) and (outer := self.factors(left)):
                row = b.matmul(self.vector(outer.row, right.shape[0]), right)
                return [self.product(_Outer(outer.column, row), shape)]
            if op.is_adjoint and (outer := self.factors(right)):
                column = b.matmul(left, self.vector(outer.column, left.shape[1]))
                return [self.product(_Outer(column, outer.row), shape)]
        if op.kind is Kind.MATMUL and len(op.outs[0].shape) == 1 and op.outs[0].dtype == F64:
            left, right = self.values(op.args)
            matrix, vector, axis = (left, right, 1) if len(left.shape) == 2 else (right, left, 0)
            if matrix.kind is Kind.TRANSPOSE:
                matrix, axis = matrix.operands[0], 1 - axis
            if _is_computed(matrix, b.block) and vector.shape[0] is matrix.shape[axis]:
                return [b.reduce("add", b.multiply(matrix, b.expand(vector, [1 - axis])), [axis])]
        return super().rebuild(op)

    def factors(self, matrix: Value) -> _Outer | None:
        b = self.b
        if ONE not in matrix.shape and not matrix.is_small:
            if matrix.kind is Kind.TRANSPOSE and (outer := self.factors(matrix.operands[0])):
                return _Outer(outer.row, outer.column)
            if matrix.made_by("broadcast"):
                return self.spread(matrix.operands[0])
            if matrix.made_by("multiply") and (first := self.spread(matrix.operands[0])):
                if second := self.spread(matrix.operands[1]):
                    return _Outer(*map(b.multiply, first, second))
        return None

    def spread(self, operand: Value) -> _Outer | None:
        """The factors of what an operand is broadcast to."""
        b, one = self.b, const(1, operand.dtype)
        if len(operand.shape) == 2 and ONE not in operand.shape:
            return self.factors(operand)
        lengths = [dim for dim in operand.shape if dim is not ONE]
        entries = [AT if dim is ONE else ALL for dim in operand.shape]
        flat = b.view(operand, entries, [ZERO] * entries.count(AT), lengths)
        return _Outer(flat, one) if lengths and operand.shape[-1] is ONE else _Outer(one, flat)

    def vector(self, factor: Value, length: Value) -> Value:
        return self.b.broadcast(factor, [length])

    def product(self, outer: _Outer, shape: list[Value]) -> Value:
        b = self.b
        column = b.expand(outer.column, [1]) if outer.column.shape else outer.column
        return b.broadcast(b.multiply(column, outer.row), shape)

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
