"""Drops a writable copy that is read only where it has not been written.

The backward pass of `np.concatenate` or `np.roll` has one: it takes each slice, and then clears it.
"""

from adcompiler._compiler.ir.extents import are_disjoint
from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value, all_reads
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead

_MOST_SLICES = 32


def read_originals(program: Block) -> Block:
    blocks = [program, *(block for op in program.walk() for block in op.blocks)]
    needless = {buffer for block in blocks for buffer in _needless_copies(block)}
    if not needless:
        return program
    result = _Reader(needless).program(program)
    drop_dead(result)
    return result


def _needless_copies(block: Block) -> list[Value]:
    written: dict[Value, list[Value]] = {}  # for each buffer that is still a candidate
    for op in block.ops:
        if op.kind is Kind.BUFFER and not (op.outs[0].is_small or op.args[0].in_buffer):
            written[op.outs[0]] = []
        elif written and op.kind is not Kind.VIEW:
            for array in all_reads(op):
                if array.root in written and not _allows(op, array, written[array.root]):
                    del written[array.root]
    return [buffer for buffer in written if all(x.root is not buffer for x in block.results)]


def _allows(op: Op, array: Value, written: list[Value]) -> bool:
    if (
        array.kind is not Kind.VIEW
        or array.operands[0] is not array.root
        or len(written) > _MOST_SLICES
    ):
        return False
    if op.kind is Kind.ASSIGN and array is not op.args[1]:
        written.append(array)
        return True
    return op.kind is Kind.SNAPSHOT and all(are_disjoint(array, other) for other in written)


class _Reader(Rewriter):
    def __init__(self, needless: set[Value]) -> None:
        super().__init__()
        self.needless = needless

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is not Kind.SNAPSHOT or op.args[0].root not in self.needless:
            return super().rebuild(op)
        view = op.args[0].op
        assert view is not None
        return self.apply(view, self.values([*view.args[0].operands, *view.args[1:]]))
