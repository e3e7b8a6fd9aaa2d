"""Whether an integer that is computed inside a loop comes out the same on every trip."""

from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value


def is_invariant(value: Value, outer: Block, block: Block) -> bool:
    """Of the loops that are still being built between `outer` and `block`, which holds `value`."""
    loops: dict[Block, Op] = {}  # those that are complete, by their bodies
    while block is not outer:
        loops.update((op.blocks[0], op) for op in block.walk() if op.kind is Kind.LOOP)
        assert block.parent is not None
        block = block.parent
    pending, seen = [value], set()
    while pending:
        x = pending.pop()
        if x in seen or x.block is None or x.block.depth <= outer.depth:
            continue
        seen.add(x)
        op = x.op or loops.get(x.block)
        if op is None or op.kind not in (Kind.MAP, Kind.IF, Kind.LOOP):
            return False
        if op.kind is Kind.IF:
            pending += [*op.args, *(side.results[op.outs.index(x)] for side in op.blocks)]
        elif op.kind is Kind.LOOP:
            (body,) = op.blocks
            place = (op.outs if x.op else body.params).index(x)
            pending += [*op.args[:3], body.results[0], op.args[2 + place], body.results[place]]
        else:
            pending += op.args
    return True
