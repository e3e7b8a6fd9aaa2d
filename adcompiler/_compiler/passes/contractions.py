"""Finds the matrix product in a sum of a broadcast product, as in `sum(a[:, :, None] * b, axis=1)`.

That is also how plain NumPy applies a bank of filters to a window.
"""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from adcompiler._compiler.ir.nodes import ONE, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead

_LEAST_SIDE, _LEAST_DEPTH = 4, 9  # with less, a fused kernel is as quick


class _Contraction(NamedTuple):
    """The factors, and what the axes of their product are in a matrix product."""

    left: Value
    right: Value
    rows: list[int]
    summed: list[int]
    columns: list[int]


def contract_products(program: Block) -> Block:
    plans = {op: found for op in program.walk() if (found := _contraction(op))}
    if plans:
        uses = Counter(program.results)
        for op in program.walk():
            uses.update([*op.args, *(r for block in op.blocks for r in block.results)])
        plans = {op: found for op, found in plans.items() if uses[op.args[0]] == 1}
    if plans:
        program = _Contracting(plans).program(program)
        drop_dead(program)
    return program


def _long_axes(factor: Value, rank: int) -> set[int]:
    axes = enumerate(factor.shape, rank - len(factor.shape))
    return {axis for axis, dim in axes if dim is not ONE}


def _contraction(total: Op) -> _Contraction | None:
    if total.kind is not Kind.REDUCE or total.reduction.function != "add":
        return None
    (terms,) = total.args
    if not terms.made_by("multiply") or terms.dtype.kind != "f" or terms.is_small:
        return None
    left, right = terms.operands
    mine, theirs = (_long_axes(factor, len(terms.shape)) for factor in (left, right))
    if mine & theirs != (mine | theirs) & set(total.reduction.axes):
        return None
    rows, summed, columns = sorted(mine - theirs), sorted(mine & theirs), sorted(theirs - mine)
    for axes, least in (rows, _LEAST_SIDE), (summed, _LEAST_DEPTH), (columns, _LEAST_SIDE):
        sizes = [terms.shape[axis].const for axis in axes]
        if None not in sizes and math.prod(sizes) < least:
            return None
    if columns < rows:
        return _Contraction(right, left, columns, summed, rows)
    return _Contraction(left, right, rows, summed, columns)


class _Contracting(Rewriter):
    def __init__(self, plans: dict[Op, _Contraction]) -> None:
        super().__init__()
        self.plans = plans

    def rebuild(self, op: Op) -> list[Value]:
        if op not in self.plans:
            return super().rebuild(op)
        b, (left, right, rows, summed, columns) = self.b, self.plans[op]
        shape, kept = self.values(op.args[0].shape), rows + columns
        product = b.matmul(
            self.matrix(left, shape, rows, summed), self.matrix(right, shape, summed, columns)
        )
        product = b.reshape(product, [shape[axis] for axis in kept])
        product = b.transpose(product, [kept.index(axis) for axis in sorted(kept)])
        return [b.reshape(product, self.values(op.outs[0].shape))]

    def matrix(
        self, old: Value, shape: Sequence[Value], down: list[int], across: list[int]
    ) -> Value:
        """It takes a copy only where the axes are not already in two runs."""
        b, factor = self.b, self.value(old)
        if across < down:
            return b.transpose(self.matrix(old, shape, across, down))
        if (axes := down + across) != sorted(axes):
            order = [axis - len(shape) + len(factor.shape) for axis in axes]
            factor = b.transpose(
                factor, order + [k for k, d in enumerate(factor.shape) if d is ONE]
            )
        sides = ([shape[axis] for axis in side] for side in (down, across))
        return b.reshape(factor, [functools.reduce(b.multiply, dims) for dims in sides])
