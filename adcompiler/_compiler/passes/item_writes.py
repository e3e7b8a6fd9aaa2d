"""Lets a program write to an array that a list or an object in the heap holds, as `p.v += a` does.

Such an array is a row of a buffer, and reading it gives a copy. So each write to the copy is
followed by one to the row. That is right if no other name can see the array meanwhile. This edits
the typed program in place.
"""

from collections import defaultdict

from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import AT, WRITES, Block, Kind, Op, Value
from adcompiler._compiler.passes.aliases import Flow, SharedWrite, may_follow


def _holder(array: Value) -> Value | None:
    """The buffer that the array was read from, if it is a list's item."""
    row = array.operands[0].op if array.kind is Kind.BORROW else None
    is_row = row is not None and row.kind is Kind.VIEW and row.subscripts[0] == AT
    return row.args[0] if row and is_row and row.args[0].kind is Kind.GROWABLE else None


def write_items_back(program: Block) -> set[Value]:
    """Gives the arrays that go into those buffers, each of which must have no other name."""
    writes = [op for op in program.walk() if op.kind in WRITES and _holder(op.args[0].root)]
    if not writes:
        return set()
    items: dict[Value | None, list[Value]] = defaultdict(list)
    stores: dict[Value | None, list[Op]] = defaultdict(list)
    for op in program.walk():
        if op.kind is Kind.BORROW:
            items[_holder(op.outs[0])].append(op.outs[0])
        elif op.kind is Kind.ASSIGN:
            stores[op.args[0].root].append(op)
    flow, holders = Flow(program), {_holder(op.args[0].root) for op in writes}
    for write in writes:
        holder = _holder(write.args[0].root)
        if not _is_unseen(flow, write, items[holder], stores[holder]):
            raise SharedWrite(write.where)
    _add_writes(program, set(writes))
    for write in writes:
        read = write.args[0].root.op
        assert read is not None
        read.kind, read.attr = Kind.MAP, "copy"
    return {op.args[1] for holder in holders for op in stores[holder]}


def _is_unseen(flow: Flow, write: Op, items: list[Value], stores: list[Op]) -> bool:
    """Whether no other copy of an item outlives the write, and the row still holds this one."""
    written, place, handed_on = write.args[0].root, flow.places[write], flow.handed_on
    for item in items:
        if item in handed_on or item.op.attr:  # type: ignore[union-attr]
            return False
        is_earlier = item is not written and may_follow(place, flow.places[item.op], item)
        if is_earlier and any(may_follow(use, place, item) for use in flow.uses[item]):
            return False
    return not any(
        may_follow(flow.places[store], flow.places[written.op], written)
        and may_follow(place, flow.places[store], written)
        for store in stores
    )


def _add_writes(block: Block, writes: set[Op]) -> None:
    ops, block.ops, b = block.ops, [], Builder(block, pure=False)
    for op in ops:
        block.ops.append(op)
        for inner in op.blocks:
            _add_writes(inner, writes)
        if op in writes:
            b.where, item = op.where, op.args[0].root
            buffer, index = item.operands[0].operands
            block.known.clear()  # the buffer may have moved since its last view
            b.write(buffer, [index], item)
