"""Strided matrices as run-time values, and the routine that copies one to another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from adcompiler._compiler.backends.llvm.builder import (
    Function,
    Int,
    Module,
    Reg,
)
from adcompiler._compiler.backends.llvm.support.tiling import Tiling

MATRIX_TYPES = ["ptr", "i64", "i64"]
PRODUCT_TYPES = ["i64", "i64", "i64", *MATRIX_TYPES * 3, "i1"]


class Matrix(NamedTuple):
    data: Reg
    row: Reg
    col: Reg

    @classmethod
    def by_rows(cls, data: Reg, row: Int) -> Matrix:
        constant = data.function.constant
        return cls(data, constant("i64", 0).like(row), constant("i64", 1))

    @property
    def T(self) -> Matrix:
        return Matrix(self.data, self.col, self.row)

    def at(self, i: Int, j: Int) -> Reg:
        return self.data + (self.row * i + self.col * j)

    def starting_at(self, i: Int, j: Int) -> Matrix:
        return self._replace(data=self.at(i, j))

    def replaced_if(self, condition: Reg, other: Matrix) -> Matrix:
        select = condition.function.select
        return Matrix(*(select(condition, new, old) for new, old in zip(other, self, strict=True)))


class Product(NamedTuple):
    """C (+)= A @ B, where C is m by n."""

    m: Reg
    n: Reg
    k: Reg
    a: Matrix
    b: Matrix
    c: Matrix
    accumulate: Reg

    @classmethod
    def from_values(cls, values: Sequence[Reg]) -> Product:
        a, b, c = (Matrix(*values[i : i + 3]) for i in (3, 6, 9))
        return cls(values[0], values[1], values[2], a, b, c, values[12])

    @property
    def values(self) -> list[Reg]:
        return [self.m, self.n, self.k, *self.a, *self.b, *self.c, self.accumulate]

    @property
    def T(self) -> Product:
        return Product(self.n, self.m, self.k, self.b.T, self.a.T, self.c.T, self.accumulate)

    def transposed_if(self, condition: Reg) -> Product:
        select = condition.function.select
        pairs = zip(self.T.values, self.values, strict=True)
        return Product.from_values([x if x is y else select(condition, x, y) for x, y in pairs])


def write_results(f: Function, sums: list[Reg], targets: list[Reg], accumulate: Reg) -> None:
    """Every load comes before any store, so a repeated target is only added to once."""
    with f.when(accumulate, *sums) as results:
        pairs = zip(sums, targets, strict=True)
        results.updated = [total + target.load(total.lanes) for total, target in pairs]
    for result, target in zip(results.values, targets, strict=True):
        f.store(result, target)


def define_copy(module: Module, tiling: Tiling) -> None:
    """`copy(rows, columns, source, target)`, fastest where the target's rows are contiguous.

    A last vector that would stick out is moved back to overlap the one before.
    """
    f = Function(module, ["i64", "i64", *MATRIX_TYPES * 2], tiling.element)
    rows, columns = f.arguments[:2]
    source, target = Matrix(*f.arguments[2:5]), Matrix(*f.arguments[5:])

    def copy_vectors() -> None:
        last = columns - tiling.lanes
        with f.loop(0, rows) as (i, _):
            source_row, target_row = source.data + source.row * i, target.data + target.row * i
            with f.loop(0, last, tiling.lanes) as (j, _):
                f.store((source_row + j).load(tiling.lanes), target_row + j)
            f.store((source_row + last).load(tiling.lanes), target_row + last)

    def transpose_squares() -> None:
        with f.loop(0, columns, 4) as (column, _), f.loop(0, rows, 4) as (row, _):
            i, j = row.at_most(rows - 4), column.at_most(columns - 4)
            read, write = source.data + source.col * j + i, target.data + target.row * i + j
            square = [(read + source.col * line).load(4) for line in range(4)]
            for line, vector in enumerate(_transposed(f, square)):
                f.store(vector, write + target.row * line)

    contiguous = target.col.equals(1)
    f.return_if(contiguous & source.col.equals(1) & (columns >= tiling.lanes), copy_vectors)
    f.return_if(contiguous & source.row.equals(1) & (rows >= 4) & (columns >= 4), transpose_squares)
    with f.loop(0, rows) as (i, _), f.loop(0, columns) as (j, _):
        f.store(source.at(i, j).load(), target.at(i, j))
    f.ret()
    f.define("copy", "internal void")


def _transposed(f: Function, square: list[Reg]) -> list[Reg]:
    pairs = square[:2], square[2:]
    even, odd = ([f.pick(x, [i, i + 4, i + 2, i + 6], y) for x, y in pairs] for i in (0, 1))
    return [f.pick(x, [i, i + 1, i + 4, i + 5], y) for i in (0, 2) for x, y in (even, odd)]
