"""Indexes each array that a branch chooses between, as in `(a if flag else b)[i]`.

An array that leaves a branch is copied, and has a cotangent of its own. In a loop, that would cost
the whole array for each element that is read.
"""

from adcompiler._compiler.ir.nodes import ALL, NEW, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead


def index_before_choosing(program: Block) -> Block:
    if not any(map(_reads_part_of_a_choice, program.walk())):
        return program
    result = _Indexing().program(program)
    drop_dead(result)
    return result


def _is_choice(array: Value) -> bool:
    """Whether a branch in a loop gives it, and computes nothing but scalars."""
    if array.op is None or array.kind is not Kind.IF or array.is_small:
        return False
    ops = (op for side in array.op.blocks for op in side.walk())
    return array.op.blocks[0].loop_depth > 0 and all(map(_is_cheap_to_repeat, ops))


def _is_cheap_to_repeat(op: Op) -> bool:
    if op.kind in (Kind.MAP, Kind.LOAD):
        return not (op.outs[0].shape or op.args[0].in_buffer)
    return op.kind in (Kind.IF, Kind.CHECK)


def _reads_part_of_a_choice(op: Op) -> bool:
    is_part = op.kind is Kind.VIEW and not set(op.subscripts) <= {ALL, NEW}
    return (is_part or op.kind is Kind.LOAD) and _is_choice(op.args[0])


class _Indexing(Rewriter):
    def rebuild(self, op: Op) -> list[Value]:
        return [self.part(op, op.args[0])] if _reads_part_of_a_choice(op) else super().rebuild(op)

    def part(self, read: Op, array: Value) -> Value:
        b = self.b
        if array.op is None or not _is_choice(array):
            return self.apply(read, [self.value(array), *self.values(read.args[1:])])[0]
        sides = []
        for side in array.op.blocks:
            with b.inside(b.child()) as block:
                self.inline(side)
                b.where = read.where
                block.results = [self.part(read, side.results[array.op.outs.index(array)])]
            sides.append(block)
        return b.branch(self.value(array.op.args[0]), *sides)[0]
