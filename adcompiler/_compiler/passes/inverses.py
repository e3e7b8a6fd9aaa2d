"""Writes out, as loops, the inversion of matrices that are too large for registers."""

from adcompiler._compiler.ir.nodes import (
    ALL,
    AT,
    I64,
    ONE,
    TRUE,
    ZERO,
    Block,
    Kind,
    Op,
    Value,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter


def expand_inverses(program: Block) -> Block:
    is_needed = any(op.kind is Kind.INVERT and not op.args[0].is_small for op in program.walk())
    return _Expansion().program(program) if is_needed else program


class _Expansion(Rewriter):
    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is not Kind.INVERT or op.args[0].is_small:
            return super().rebuild(op)
        return self.eliminate(self.value(op.args[0]), self.values(op.outs[0].shape))

    def eliminate(self, matrix: Value, shape: list[Value]) -> list[Value]:
        """Gauss-Jordan elimination on the matrix beside the identity."""
        b, n, dtype = self.b, shape[0], matrix.dtype
        wide = b.like(Kind.BUFFER, b.zeros(Value(dtype, [n, b.add(n, n)])))
        b.write(b.view(wide, [ALL, 1], [ZERO], shape), (), matrix)
        with b.each([n]) as (k,):
            b.write(wide, [k, b.add(n, k)], const(1, dtype))
        with b.inside(b.child(is_loop=True)) as body:
            k, det = body.add_param(Value(I64)), body.add_param(Value(dtype))
            best = self.pivot_row(wide, k)
            pivot = b.load(wide, [best, k])
            usable = b.map("not_equal", pivot, const(0, dtype)), b.map("isfinite", pivot)
            b.check(b.map("bitwise_and", *usable), "a matrix is singular or not finite")
            row = b.map("divide", b.like(Kind.SNAPSHOT, b.row(wide, [best])), pivot)
            b.write(wide, [best], b.like(Kind.SNAPSHOT, b.row(wide, [k])))
            column = b.like(Kind.SNAPSHOT, b.view(wide, [ALL, AT], [k], [n]))
            b.write(wide, (), b.multiply(b.expand(b.map("negative", column), [1]), row), add=True)
            b.write(wide, [k], row)
            signed = b.map("where", b.map("equal", best, k), pivot, b.map("negative", pivot))
            body.results = [TRUE, b.multiply(det, signed)]
        _, det = b.loop(ZERO, n, 1, TRUE, [const(1, dtype)], body)
        return [b.like(Kind.SNAPSHOT, b.view(wide, [ALL, 1], [n], shape)), det]

    def pivot_row(self, wide: Value, k: Value) -> Value:
        b = self.b
        first = b.map("absolute", b.load(wide, [k, k]))
        with b.inside(b.child(is_loop=True)) as body:
            i, best, top = (body.add_param(Value(dtype)) for dtype in (I64, I64, wide.dtype))
            size = b.map("absolute", b.load(wide, [i, k]))
            wins = b.map("greater", size, top)
            body.results = [TRUE, b.map("where", wins, i, best), b.map("where", wins, size, top)]
        return b.loop(b.add(k, ONE), wide.shape[0], 1, TRUE, [k, first], body)[1]
