"""Turns the outer products that a backward loop adds to a matrix into a few matrix products."""

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ALL, NEW, ONE, ZERO, Block, Kind, Op, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.footprints import footprint
from adcompiler._compiler.passes.independence import never_breaks

_BATCH = 32


def batch_outer_products(program: Block) -> Block:
    loops = {
        op: loop for loop in program.walk() if loop.kind is Kind.LOOP for op in _batchable(loop)
    }
    if not loops:
        return program
    result = _Batcher(loops).program(program)
    drop_dead(result)
    return result


def _factors(product: Value) -> tuple[Value, Value] | None:
    """The vectors whose outer product it is."""
    if product.made_by("multiply"):
        for column, row in product.operands, product.operands[::-1]:
            is_column = (
                column.op and column.kind is Kind.VIEW and column.op.subscripts == (ALL, NEW)
            )
            if is_column and len(row.shape) == 1 and ONE not in product.shape:
                return column.operands[0], row
    return None


def _batchable(loop: Op) -> list[Op]:
    (body,) = loop.blocks
    additions = [
        op
        for op in body.ops
        if op.kind is Kind.ASSIGN
        and op.adds
        and op.is_adjoint
        and len(op.args[0].shape) == 2
        and not op.args[0].is_small
        and linear.depth(op.args[0]) < body.depth
        and (factors := _factors(op.args[1]))
        and all(linear.depth(vector.shape[0]) < body.depth for vector in factors)
        and ONE not in (*factors[0].shape, *factors[1].shape)
    ]
    if not additions or abs(loop.step) != 1 or not never_breaks(loop):
        return []
    touched = footprint(loop)
    return [op for op in additions if op.args[0].root not in touched.reads | touched.sets]


class _Batcher(Rewriter):
    def __init__(self, loops: dict[Op, Op]) -> None:
        super().__init__()
        self.loops = loops

    def op(self, op: Op) -> None:
        if op not in self.loops:
            return super().op(op)
        b, loop, target = self.b, self.loops[op], self.value(op.args[0])
        vectors = self.values(_factors(op.args[1]) or ())
        assert b.block.parent is not None
        with b.inside(b.block.parent):
            blanks = [Value(target.dtype, [const(_BATCH), dim]) for dim in target.shape]
            batches = [b.like(Kind.BUFFER, b.zeros(blank)) for blank in blanks]
        index, (start, stop) = b.block.params[0], self.values(loop.args[:2])
        trips_before = b.multiply(b.subtract(index, start), const(loop.step))
        row = b.map("bitwise_and", trips_before, const(_BATCH - 1))
        for batch, vector in zip(batches, vectors, strict=True):
            b.write(batch, [row], vector)
        is_last = b.map("equal", b.add(index, const(loop.step)), stop)
        is_due = b.map("bitwise_or", b.map("equal", row, const(_BATCH - 1)), is_last)
        with b.inside(b.child()) as flush:
            filled = [
                b.view(each, [1, ALL], [ZERO], [b.add(row, ONE), each.shape[1]]) for each in batches
            ]
            left, right = (b.like(Kind.SNAPSHOT, each) for each in filled)
            b.write(target, (), b.matmul(b.transpose(left), right), add=True)
        b.branch(is_due, flush, b.child())
