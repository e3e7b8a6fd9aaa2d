"""Sends each access through a choice of arrays, as in `(a if flag else b)[i] = x`, to the array.

What leaves a branch is a copy, so a write to it would not reach the original. This edits the typed
program in place, before anything looks for the arrays that it writes.
"""

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.aliases import SharedWrite, written_roots

_READS = frozenset({Kind.MAP, Kind.REDUCE, Kind.MATMUL})
_WRITES = frozenset({Kind.STORE, Kind.ASSIGN})


def access_chosen_arrays(program: Block) -> None:
    """Any other use of a choice stays, and is refused later if it could see a write."""
    choices = {out: sides for op in program.walk() for out in op.outs if (sides := _sides(op, out))}
    if choices and _shares_a_write(program):
        for op in program.walk():
            if op.kind is Kind.RESHAPE and not _is_always_dense(op.args[0].root, choices):
                return  # it would be a view of one array and a copy of the other
        _redirect(program, choices)


def _is_always_dense(root: Value, choices: dict[Value, list[Value]]) -> bool:
    return all(x.dense and _is_always_dense(x.root, choices) for x in choices.get(root, ()))


def _sides(op: Op, out: Value) -> list[Value]:
    """The arrays that a branch chooses between, if both were there before it."""
    if op.kind is not Kind.IF or not out.shape:
        return []
    arrays = [side.results[op.outs.index(out)] for side in op.blocks]
    are_older = all(linear.depth(array) < op.blocks[0].depth for array in arrays)
    are_alike = all(x.shape == out.shape for x in arrays)
    is_listed = any(array.root.kind is Kind.GROWABLE for array in arrays)
    return arrays if are_older and are_alike and not is_listed else []


def _shares_a_write(program: Block) -> bool:
    try:
        written_roots(program)
    except SharedWrite:
        return True
    return False


def _redirect(block: Block, choices: dict[Value, list[Value]]) -> None:
    ops, block.ops, b = block.ops, [], Builder(block, pure=False)
    block.known.clear()
    for op in ops:
        b.where = op.where
        for inner in op.blocks:
            _redirect(inner, choices)
        _emit(b, op, choices)


def _emit(b: Builder, op: Op, choices: dict[Value, list[Value]]) -> None:
    if op.kind in _READS or (op.kind is Kind.ASSIGN and op.args[0].root.kind is not Kind.GROWABLE):
        for position in range(op.kind is Kind.ASSIGN, len(op.args)):
            if (array := op.args[position]).root in choices:
                op.args[position] = b.block.own(Value(array.dtype, array.shape))
                _emit_on_each(b, Op(Kind.MAP, [array], [op.args[position]], "copy"), choices)
    if (op.kind in _WRITES or op.kind is Kind.LOAD) and op.args[0].root in choices:
        _emit_on_each(b, op, choices)
    else:
        b.block.ops.append(op)


def _emit_on_each(b: Builder, op: Op, choices: dict[Value, list[Value]]) -> None:
    """A branch that runs the operation with each array as its first operand."""
    choice, sides = op.args[0].root, []
    for array in choices[choice]:
        with b.inside(b.child()) as side:
            again = Rewriter(b)
            again.new[choice] = array
            again.view_again(op.args[0])
            side.results = [side.own(Value(out.dtype, out.shape)) for out in op.outs]
            args = [again.value(op.args[0]), *op.args[1:]]
            _emit(b, Op(op.kind, args, side.results[:], op.attr, (), b.where), choices)
        sides.append(side)
    b.block.ops.append(Op(Kind.IF, choice.operands[:1], op.outs, None, sides, b.where))
