"""Checks that arrays which pass through a branch, a loop or a list can be treated as copies.

Python passes a reference. A copy is the same if neither side is written afterwards, or if the
original is never used again.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection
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


def may_follow(later: _Place, earlier: _Place, root: Value) -> bool:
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


class Flow:
    """Where each array of a program is used, written and handed on."""

    def __init__(self, program: Block) -> None:
        self.uses: dict[Value, list[_Place]] = defaultdict(list)
        self.writes: dict[Value, list[_Place]] = defaultdict(list)
        self.handovers: list[_Handover] = []
        self.handed_on: set[Value] = set()  # or kept by a list, or by Python
        self.places: dict[Op | None, _Place] = {}
        self._times = itertools.count(1)
        self._scan(program, ())
        for result in program.results:
            self.uses[result.root].append(_Place(next(self._times), ()))

    def _hand_over(self, op: Op, pairs: list[tuple[Value, ...]], place: _Place) -> None:
        for source, *targets in pairs:
            if source.shape:
                self.uses[source.root].append(place)
                self.handed_on.add(source.root)
                self.handovers.append(_Handover(source.root, tuple(targets), op, place))

    def _scan(self, block: Block, regions: tuple[tuple[Op, Block], ...]) -> None:
        for op in block.ops:
            place = self.places[op] = _Place(next(self._times), regions)
            if op.kind is Kind.LOOP:
                carried = op.blocks[0].params[1:], op.outs[1:]
                self._hand_over(op, list(zip(op.args[3:], *carried, strict=True)), place)
            elif op.kind in (Kind.BORROW, Kind.PAD):
                self._hand_over(op, [(arg, op.outs[0]) for arg in op.args], place)
            elif op.kind not in VIEWS:
                for arg in op.args:
                    if arg.shape:
                        self.uses[arg.root].append(place)
                if op.kind in WRITES and op.args[0].root.kind is not Kind.GROWABLE:
                    self.writes[op.args[0].root].append(place)
                elif op.kind in WRITES:
                    self.handed_on.update(arg.root for arg in op.args[1:])
                elif op.kind is Kind.CALL and op.has_effect:
                    self.handed_on.update(arg.root for arg in op.args)
            for inner in op.blocks:
                self._scan(inner, (*regions, (op, inner)))
                end = _Place(next(self._times), (*regions, (op, inner)))
                targets = (inner.params, op.outs) if inner.is_loop else (op.outs,)
                self._hand_over(op, list(zip(inner.results, *targets, strict=True)), end)


def written_roots(program: Block, owned: Collection[Value] = ()) -> set[Value]:
    """Raises Untypable where a copy would differ from a reference.

    The `owned` arrays are borrowed for a list, through which they will be written.
    """
    flow = Flow(program)
    uses, writes, handovers = flow.uses, flow.writes, flow.handovers
    written = set(writes)

    # Handing an array to a name through which it is written counts as a write.
    passed_to_writer: set[int] = set()
    while fresh := [
        number
        for number, handover in enumerate(handovers)
        if number not in passed_to_writer
        and any(writes.get(t) or t in owned for t in handover.targets)
    ]:
        passed_to_writer.update(fresh)
        for number in fresh:
            writes[handovers[number].source].append(handovers[number].place)

    def shows(write: _Place, op: Op) -> bool:
        """A borrowed array that is not used again cannot show that its source was written.

        With its attribute set, it lives on in the number that is read from it.
        """
        if op.kind is not Kind.BORROW or op.attr or op.outs[0] in flow.handed_on:
            return True
        return any(may_follow(use, write, op.outs[0]) for use in uses[op.outs[0]])

    for number, (source, _, op, place) in enumerate(handovers):
        if number in passed_to_writer:
            moved = (
                (op.kind is not Kind.BORROW or op.outs[0] in owned)
                and source not in program.params
                and source.kind is not Kind.BORROW
                and uses[source].count(place) == 1
                and not any(may_follow(use, place, source) for use in uses[source])
            )
            if not moved:
                raise SharedWrite(op.where)
        elif any(may_follow(w, place, source) and shows(w, op) for w in writes.get(source, ())):
            raise SharedWrite(op.where)
    return written
