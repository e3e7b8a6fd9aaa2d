"""Finds the outermost loops whose trips share nothing that they write, for threads to run.

A trip may branch, loop and work on arrays. In a buffer from outside, it must keep to a place of
its own: the index along one axis, or the slice that `row_blocks.py` gives it.
"""

from collections import defaultdict
from collections.abc import Iterator

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ALL, AT, NEW, VIEWS, WRITES, Block, Kind, Op, Stack, Value
from adcompiler._compiler.passes.independence import never_breaks

Place = tuple[Value, int, Value]  # an array from outside, an axis, and where on it a trip begins


def separable_loops(program: Block) -> set[Op]:
    made = {op for op in program.walk() if op.blocks and op.blocks[0].is_separable}
    return made.union(filter(has_separate_trips, self_contained_loops(program)))


def self_contained_loops(program: Block) -> list[Op]:
    """The outermost loops that share no stack with other code."""
    sites = stack_sites(program)

    def keeps_its_stacks(loop: Op) -> bool:
        inside = set(loop.blocks[0].walk())
        return all(own <= inside or own.isdisjoint(inside) for own in sites.values())

    return list(filter(keeps_its_stacks, outermost_loops(program)))


def stack_sites(program: Block) -> dict[Stack, set[Op]]:
    sites: dict[Stack, set[Op]] = defaultdict(set)
    for op in program.walk():
        if op.kind in (Kind.PUSH, Kind.POP):
            sites[op.stack].add(op)
    return sites


def outermost_loops(block: Block) -> Iterator[Op]:
    for op in block.ops:
        if op.kind is Kind.LOOP:
            yield op
        else:
            for inner in op.blocks:
                yield from outermost_loops(inner)


def has_separate_trips(loop: Op) -> bool:
    """Stacks aside."""
    return len(loop.args) == 3 and loop.step == 1 and contested_buffers(loop) == []


def contested_buffers(loop: Op) -> list[Value] | None:
    """Those in which two trips may meet. None if something else keeps the trips in order."""
    (body,) = loop.blocks
    ops = list(body.walk())
    needs_gil = any(op.kind in (Kind.CALL, Kind.FOREIGN) for op in ops)
    if needs_gil or not never_breaks(loop):
        return None
    written = {op.args[0].root for op in ops if op.kind in WRITES}
    places: dict[Value, set[Place]] = {}
    for op in ops:
        root = op.args[0].root if op.args else None
        if root is None or linear.depth(root) >= body.depth:
            continue
        if root.kind is Kind.GROWABLE:
            return None
        if root in written and op.kind not in VIEWS:
            own = set(_places(op, body))
            places[root] = places.get(root, own) & own
    return [root for root, own in places.items() if not own]


def _places(access: Op, body: Block) -> Iterator[Place]:
    while linear.depth(array := access.args[0]) >= body.depth:
        assert array.op is not None
        access = array.op
    if access.kind in (Kind.LOAD, Kind.STORE):
        for axis, start in enumerate(access.args[1 : 1 + len(array.shape)]):
            if _differs_between_trips(start, body):
                yield array, axis, start
    elif access.kind is Kind.VIEW:
        starts, lengths, axis = iter(access.args[1:]), iter(access.outs[0].shape), 0
        for entry in access.subscripts:
            length = None if entry == AT else next(lengths)
            if entry not in (ALL, NEW):
                start = next(starts)
                if (
                    _differs_between_trips(start, body)
                    if length is None
                    else (entry == 1 and _is_block(start, length, body))
                ):
                    yield array, axis, start
            axis += entry != NEW


def _moving_symbols(position: Value, body: Block) -> dict[Value | None, int]:
    form = linear.terms(position)
    return {symbol: form[symbol] for symbol in form if linear.depth(symbol) >= body.depth}


def _differs_between_trips(position: Value, body: Block) -> bool:
    return list(_moving_symbols(position, body)) == body.params[:1]


def _is_block(start: Value, length: Value, body: Block) -> bool:
    """Whether the slice has at most `size` items, and moves by `size` in each trip."""
    if not length.made_by("minimum") or linear.depth(size := length.operands[0]) >= body.depth:
        return False
    moving = _moving_symbols(start, body)
    if size.const is not None:
        return moving == {body.params[0]: size.const}
    step = next(iter(moving), None)
    if step is None or moving != {step: 1}:
        return False
    return step.made_by("multiply") and {*step.operands} == {size, body.params[0]}
