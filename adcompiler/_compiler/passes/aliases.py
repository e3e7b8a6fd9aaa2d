"""Checks that arrays which pass through a branch, a loop or a list can be treated as copies.

Python passes a reference. A copy is the same if neither side is written afterwards, or if the
original is never used again.
"""

from collections import defaultdict
from typing import NamedTuple

from adcompiler._advice import Advice
from adcompiler._compiler.ir.nodes import VIEWS, WRITES, Block, Kind, Op, Value
from adcompiler._errors import Location, Untypable


class _Handover(NamedTuple):
    source: Value
    targets: tuple[Value, ...]
    op: Op
    place: "_Place"


class _Place(NamedTuple):
    time: int
    regions: tuple[tuple[Op, Block], ...]


class SharedWrite(Untypable):
    def __init__(self, where: Location | None) -> None:
        super().__init__(
            "an array is written while a name that may refer to it is in use",
            where,
            advice=Advice.SHARED_ARRAY,
        )


def _may_follow(later: _Place, earlier: _Place, root: Value) -> bool:
    """Whether one instance of `root` can reach `earlier` and then `later`."""
    born = root.block.depth if root.block is not None else 0
    for level, (mine, theirs) in enumerate(zip(later.regions, earlier.regions, strict=False)):
        if mine[0] is not theirs[0]:
            break
        if mine[1] is not theirs[1]:
            return False  # the two sides of a branch
        if mine[0].kind is Kind.LOOP and level >= born:
            return True
    return later.time > earlier.time


def written_roots(program: Block) -> set[Value]:
    """Raises Untypable where a copy would differ from a reference."""
    uses: dict[Value, list[_Place]] = defaultdict(list)
    writes: dict[Value, list[_Place]] = defaultdict(list)
    handovers: list[_Handover] = []
    listed: set[Value] = set()  # the arrays that a list, or Python, may have kept
    time = 0

    def hand_over(op: Op, pairs: list[tuple[Value, ...]], place: _Place) -> None:
        for source, *targets in pairs:
            if source.shape:
                uses[source.root].append(place)
                handovers.append(_Handover(source.root, tuple(targets), op, place))

    def scan(block: Block, regions: tuple[tuple[Op, Block], ...]) -> None:
        nonlocal time
        for op in block.ops:
            place = _Place(time := time + 1, regions)
            if op.kind is Kind.LOOP:
                carried = op.blocks[0].params[1:], op.outs[1:]
                hand_over(op, list(zip(op.args[3:], *carried, strict=True)), place)
            elif op.kind in (Kind.BORROW, Kind.PAD):
                hand_over(op, [(arg, op.outs[0]) for arg in op.args], place)
            elif op.kind not in VIEWS:
                for arg in op.args:
                    if arg.shape:
                        uses[arg.root].append(place)
                if op.kind in WRITES and op.args[0].root.kind is not Kind.GROWABLE:
                    writes[op.args[0].root].append(place)
                elif op.kind in WRITES:
                    listed.update(arg.root for arg in op.args[1:])
                elif op.kind is Kind.CALL and op.has_effect:
                    listed.update(arg.root for arg in op.args)
            for inner in op.blocks:
                scan(inner, (*regions, (op, inner)))
                end = _Place(time := time + 1, (*regions, (op, inner)))
                targets = (inner.params, op.outs) if inner.is_loop else (op.outs,)
                hand_over(op, list(zip(inner.results, *targets, strict=True)), end)

    scan(program, ())
    for result in program.results:
        uses[result.root].append(_Place(time + 1, ()))
    written = set(writes)

    # Handing an array to a name through which it is written counts as a write.
    passed_to_writer: set[int] = set()
    while fresh := [
        number
        for number, handover in enumerate(handovers)
        if number not in passed_to_writer and any(writes.get(t) for t in handover.targets)
    ]:
        passed_to_writer.update(fresh)
        for number in fresh:
            writes[handovers[number].source].append(handovers[number].place)

    handed_on = {handover.source for handover in handovers} | listed

    def shows(write: _Place, op: Op) -> bool:
        """A borrowed array that is not used again cannot show that its source was written.

        With its attribute set, it lives on in the number that is read from it.
        """
        if op.kind is not Kind.BORROW or op.attr or op.outs[0] in handed_on:
            return True
        return any(_may_follow(use, write, op.outs[0]) for use in uses[op.outs[0]])

    for number, (source, _, op, place) in enumerate(handovers):
        if number in passed_to_writer:
            moved = (
                op.kind is not Kind.BORROW
                and source not in program.params
                and source.kind is not Kind.BORROW
                and uses[source].count(place) == 1
                and not any(_may_follow(use, place, source) for use in uses[source])
            )
            if not moved:
                raise SharedWrite(op.where)
        elif any(_may_follow(w, place, source) and shows(w, op) for w in writes.get(source, ())):
            raise SharedWrite(op.where)
    return written
