"""Moves what a loop computes again and again out of it, before differentiation.

The backward loop then only sums a cotangent, and saves nothing for it. A loop that never runs
leaves a cotangent of 0, which may meet an inf: only for fast variants.
"""

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ALL, AT, NEW, ONE, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter


def hoist_invariants(program: Block) -> Block:
    if not any(op.kind is Kind.LOOP for op in program.walk()):
        return program
    return _Hoisting().program(program)


def _is_inside(index: list[Value], dims: list[Value]) -> bool:
    pairs = zip(index, dims, strict=True)
    return all(k.const is not None and 0 <= k.const < (dim.const or 0) for k, dim in pairs)


def _needs_no_check(op: Op) -> bool:
    if not op.args or op.args[0].in_buffer:
        return False
    array, *rest = op.args
    match op.kind:
        case Kind.MAP:
            pairs = (zip(a.shape[::-1], op.outs[0].shape[::-1], strict=False) for a in op.args)
            agree = all(mine in (ONE, theirs) for pair in pairs for mine, theirs in pair)
            return agree and not op.inner_loop and op.function not in ("broadcast", "copy")
        case Kind.MATMUL:
            return array.shape[-1] is rest[0].shape[0]
        case Kind.LOAD:
            return _is_inside(rest, list(array.shape))
        case Kind.VIEW if all(entry in (ALL, AT, NEW) for entry in op.subscripts):
            kept = [entry for entry in op.subscripts if entry != NEW]
            return _is_inside(rest, [d for d, e in zip(array.shape, kept, strict=True) if e == AT])
    return op.kind in (Kind.REDUCE, Kind.TRANSPOSE)


class _Hoisting(Rewriter):
    def rebuild(self, op: Op) -> list[Value]:
        block = self.b.block
        if block.is_loop and _needs_no_check(op):
            needed = max(linear.depth(value) for value in self.values(op.reads))
            while block.is_loop and block.parent is not None and block.depth > needed:
                block = block.parent
        with self.b.inside(block):
            return super().rebuild(op)
