"""Takes the kink out of `abs(x)**2`, `hypot(a, b)**2` and `norm(x)**2`, for second derivatives."""

import functools

from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._poles import KINKS


def _squared_size(op: Op) -> Value | None:
    if op.kind is not Kind.MAP or op.function not in ("square", "multiply"):
        return None
    size = op.args[0]
    is_size = size.is_float and size is op.args[-1] and any(map(size.made_by, KINKS))
    return size if is_size and not any(x.in_buffer for x in size.operands) else None


class _Smoothing(Rewriter):
    def rebuild(self, op: Op) -> list[Value]:
        built, b = super().rebuild(op), self.b
        if (size := _squared_size(op)) is None:
            return built
        squares = self.values(size.operands)
        if not size.made_by("norm_root"):
            squares = [b.map("square", operand) for operand in squares]
        # Elsewhere the square is kept, since the sum would round differently.
        is_zero = b.map("equal", self.value(size), const(0, size.dtype))
        return [b.map("where", is_zero, functools.reduce(b.add, squares), built[0])]


def smooth_squared_sizes(program: Block) -> Block:
    return _Smoothing().program(program) if any(map(_squared_size, program.walk())) else program
