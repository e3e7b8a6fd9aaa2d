"""Operations on arrays of a small constant size, each held as one vector in C order."""

import math
from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.backends.llvm.builder import Function, Reg
from adcompiler._compiler.backends.llvm.codegen import elements
from adcompiler._compiler.backends.llvm.codegen.frame import Frame
from adcompiler._compiler.ir.nodes import ALL, AT, NEW, Kind, Op, Value
from adcompiler._compiler.passes.reduction_order import sum_of_products


def sizes(value: Value) -> list[int]:
    return [dim.const for dim in value.shape]


def _lanes(shape: Sequence[int]) -> np.ndarray:
    return np.arange(math.prod(shape)).reshape(shape)


def _pick(f: Function, vector: Reg, lanes: np.ndarray) -> Reg:
    return f.pick(vector, np.ravel(lanes).tolist())


def rearranged(frame: Frame, op: Op) -> Reg | None:
    """A view of an array that is in registers, if all about the view is constant."""
    array, out = op.args[0], op.outs[0]
    if not (out.is_small and frame.in_registers(array)):
        return None
    lanes, starts = _lanes(sizes(array)), [start.const for start in op.args[1:]]
    if op.kind is Kind.TRANSPOSE:
        lanes = lanes.transpose(op.order)
    elif op.kind is not Kind.RESHAPE:
        if None in starts:
            return None
        axis = 0
        for entry in op.subscripts if op.kind is Kind.VIEW else [AT] * len(starts):
            if entry == NEW:
                lanes = np.expand_dims(lanes, axis)
            elif entry == AT:
                # Clipping only matters in code that a failing check keeps from running.
                lanes = np.take(lanes, starts.pop(0), axis, mode="clip")
            elif entry != ALL:
                taken = starts.pop(0) + entry * np.arange(out.shape[axis].const)
                lanes = np.take(lanes, taken, axis, mode="clip")
            axis += entry != AT
    if np.size(lanes) != out.static_size:
        return None
    return _pick(frame.f, frame.scalar(array), lanes)


def reduce(frame: Frame, op: Op) -> Reg:
    (array,), (name, axes) = op.args, op.reduction
    lanes = np.moveaxis(_lanes(sizes(array)), axes, range(len(axes)))
    vector = _pick(frame.f, frame.vector(array, array.shape), lanes)
    width = math.prod(lanes.shape[len(axes) :])
    return elements.fold_lanes(frame.f, name, array.dtype, vector, width)


def matmul(frame: Frame, op: Op) -> Reg:
    f, (left, right), dtype = frame.f, op.args, op.outs[0].dtype
    if len(left.shape) == len(right.shape) == 2 and _is_wide(op.outs[0]):
        return _by_rows(frame, left, right)
    a, b = frame.vector(left, left.shape), frame.vector(right, right.shape)
    depth = right.shape[0].const
    rows, columns = a.lanes // depth, b.lanes // depth
    factors = [
        (_pick(f, a, np.repeat(column, columns)), _pick(f, b, np.tile(row, rows)))
        for column, row in zip(_lanes([rows, depth]).T, _lanes([depth, columns]), strict=True)
    ]
    return sum_of_products(factors, lambda name, *args: elements.apply(f, name, dtype, *args))


def _is_wide(matrix: Value) -> bool:
    """Whether it spans so many registers that shuffles among them would dominate a product."""
    return matrix.is_float and matrix.shape[1].const > 4 and (matrix.static_size or 0) > 16


def _by_rows(frame: Frame, left: Value, right: Value) -> Reg:
    """Each row is a sum of the right's rows, whose weights are broadcast from memory."""
    f, (depth, columns) = frame.f, sizes(right)
    lanes, width = _lanes(sizes(left)), 1 << (columns - 1).bit_length()
    if left.kind is Kind.TRANSPOSE and frame.in_registers(left):
        left = left.operands[0]
        lanes = _lanes(sizes(left)).T
    a, b = frame.vector(left, left.shape), frame.vector(right, right.shape)
    weights = f.alloca(a.type, 64)
    f.write(f"store volatile {a}, {weights}")  # or LLVM turns the loads back into shuffles
    padded = np.minimum(np.arange(width), columns - 1)
    rows = [_pick(f, b, k * columns + padded) for k in range(depth)]
    totals = []
    for row in lanes.tolist():
        factors = [f.splat(f.load(a.element, f.offset(weights, k, a.element)), width) for k in row]
        pairs = list(zip(factors, rows, strict=True))
        totals.append(
            sum_of_products(pairs, lambda name, *x: elements.apply(f, name, left.dtype, *x))
        )
    return _pick(f, f.join(totals), _lanes([len(totals), width])[:, :columns])
