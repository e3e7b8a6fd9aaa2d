"""Drops the writes that are pointless where a buffer is set by slices, or by a loop over its rows.

It needs no fill beforehand, and the backward loop need not clear what it has read.
"""

from collections import defaultdict

from adcompiler._compiler.ir.extents import cover
from adcompiler._compiler.ir.nodes import ALL, AT, ZERO, Block, Kind, Op, Value
from adcompiler._compiler.passes.independence import never_breaks

_Use = tuple[Op, tuple[Op, ...]]  # an operation, and the regions around it


def drop_pointless_writes(program: Block) -> Block:
    """Edits the program. No pass but the last may see the result."""
    _visit(program, drops_clearings=True)
    return program


def drop_pointless_fills(program: Block) -> Block:
    """The part of that which later passes may see, for one that hides how a buffer is set."""
    _visit(program, drops_clearings=False)
    return program


def _visit(block: Block, drops_clearings: bool) -> None:
    buffers = {
        op.outs[0]: op for op in block.ops if op.kind is Kind.BUFFER and not op.outs[0].is_small
    }
    uses: dict[Value, list[_Use]] = defaultdict(list)

    def scan(ops: list[Op], regions: tuple[Op, ...]) -> None:
        for op in ops:
            if op.args and op.args[0].root in buffers and op.kind is not Kind.VIEW:
                uses[op.args[0].root].append((op, regions))
            for inner in op.blocks:
                scan(inner.ops, (*regions, op))

    if buffers:
        scan(block.ops, ())
    for buffer, found in uses.items():
        if _sets_everything(buffer, *found[0]) or _is_set_in_slices(buffer, found):
            buffers[buffer].attr = True  # see `Op.is_uninitialised`
        while drops_clearings and found and _is_never_read(found):
            last, regions = found.pop()
            (regions[-1].blocks[0] if regions else block).ops.remove(last)
    for op in block.ops:
        for inner in op.blocks:
            _visit(inner, drops_clearings)


def _is_never_read(uses: list[_Use]) -> bool:
    """Whether the last use is a write, to a place that no other trip of its loops touches."""
    last, regions = uses[-1]
    if not regions or not _is_set(last):
        return _is_set(last)
    place = _place(last)
    return (
        place is not None
        and all(loop.kind is Kind.LOOP and loop.blocks[0].params[0] in place for loop in regions)
        and all(_place(op) == place for op, around in uses if around[:1] == regions[:1])
    )


def _is_set(op: Op) -> bool:
    return op.kind in (Kind.STORE, Kind.ASSIGN) and not op.adds


def _place(op: Op) -> tuple[Value, ...] | None:
    """The buffer and the leading indices of the element or the subarray that it touches."""
    array = op.args[0]
    if op.kind in (Kind.LOAD, Kind.STORE):
        return tuple(op.args[: 1 + len(array.shape)]) if array.kind is Kind.BUFFER else None
    if op.kind not in (Kind.ASSIGN, Kind.SNAPSHOT):
        return None
    if array.op is None or array.kind is not Kind.VIEW:
        return (array,) if array.kind is Kind.BUFFER else None
    count, parent = len(array.operands) - 1, array.operands[0]
    is_subarray = array.op.subscripts == (*[AT] * count, *[ALL] * len(array.shape))
    return tuple(array.operands) if is_subarray and parent.kind is Kind.BUFFER else None


def _is_set_in_slices(buffer: Value, uses: list[_Use]) -> bool:
    slices = []
    for op, regions in uses:
        target = op.args[0]
        if regions or op.kind is not Kind.ASSIGN or op.adds or target.kind is not Kind.VIEW:
            break
        if target.operands[0] is buffer:
            slices.append(target)
    return cover(buffer, slices)


def _sets_everything(buffer: Value, first: Op, regions: tuple[Op, ...]) -> bool:
    """Whether the loops around a buffer's first use set it all, and do nothing else to it."""
    place = _place(first)
    if not _is_set(first) or place is None or len(place) != 1 + len(regions):
        return False
    for loop, index, dim in zip(regions, place[1:], buffer.shape, strict=False):
        if (
            loop.kind is not Kind.LOOP
            or not never_breaks(loop)
            or loop.blocks[0].params[0] is not index
        ):
            return False
        if loop.step != 1 or loop.args[:2] != [ZERO, dim]:
            return False
    inside = [op for op in regions[0].blocks[0].walk() if op.args] if regions else []
    return all(
        op is first or op.kind is Kind.VIEW or op.args[0].root is not buffer for op in inside
    )
