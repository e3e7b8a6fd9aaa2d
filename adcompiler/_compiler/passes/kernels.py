"""Replaces each call of a kernel, once it has been differentiated, by its machine form."""

from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value, lengths_of
from adcompiler._compiler.ir.rewriter import Rewriter, Splice
from adcompiler._compiler.passes.dead_code import drop_dead


def inline_kernels(program: Block) -> Block:
    """A machine form may call other kernels."""
    while any(op.kind is Kind.CALL and op.callback.kernel for op in program.walk()):
        program = _Inlining(drop_dead(program)).program(program)
    return program


class _Inlining(Rewriter):
    def __init__(self, live: set[Value]) -> None:
        super().__init__()
        self.live = live

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is not Kind.CALL or op.callback.kernel is None:
            return super().rebuild(op)
        args, outs = self.values(op.args), [self.blank(out) for out in op.outs]
        program = op.callback.kernel.machine_code(args, outs, [x in self.live for x in op.outs])
        return Splice(self.b, program, [*lengths_of(args + outs), *args]).inline(program)
