"""Finds loops of scalar code whose trips can run side by side, in the lanes of vectors."""

import itertools
from collections.abc import Sequence
from dataclasses import field

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.linear import Terms
from adcompiler._compiler.ir.nodes import ALL, AT, NEW, TRUE, Block, Kind, Op, Value
from adcompiler._compiler.passes.accumulators import Sum, as_sum
from adcompiler._dataclasses import dataclass

_MOST_ACCESSES = 48  # to one buffer: each pair has to be compared


@dataclass
class Independent:
    index: Value
    varying: set[Value]  # the values that differ between trips
    unsteady: set[Value] = field(default_factory=set)  # those that change with an inner loop
    sums: list[Sum] = field(default_factory=list)
    only_added_to: set[Value] = field(default_factory=set)  # buffers that take adjoint additions

    def slope(self, form: Terms) -> int | None:
        """How much an integer grows with the index, if that is constant."""
        if any(symbol in self.varying and symbol is not self.index for symbol in form):
            return None
        return form.get(self.index, 0)


def never_breaks(loop: Op) -> bool:
    return loop.args[2] is TRUE and loop.blocks[0].results[0] is TRUE


def independent(loop: Op) -> Independent | None:
    (body,) = loop.blocks
    if not never_breaks(loop) or not all(map(_is_scalar_code, (loop, *body.walk()))):
        return None
    found = Independent(body.params[0], set(body.params))
    if not _mark_varying(body, found):
        return None
    for position in range(1, len(body.params)):
        total = as_sum(body, position)
        if total is None or (total.is_ordered and loop.step < 0):
            return None
        found.sums.append(total)
    return found if _accesses_commute(loop, found) else None


def is_private(array: Value, body: Block) -> bool:
    """Whether each trip makes the buffer for itself."""
    return linear.depth(array) >= body.depth


def _is_scalar_code(op: Op) -> bool:
    if op.kind is Kind.BUFFER:
        return op.outs[0].is_small and not op.args[0].shape
    if op.kind in (Kind.LOAD, Kind.STORE):
        return op.args[0].root.kind is not Kind.GROWABLE
    if any(value.shape for value in op.args + op.outs):
        return False
    if op.kind in (Kind.PUSH, Kind.POP):
        return not op.stack.once
    if op.inner_loop:  # it might take very long on what a lane that is off holds
        return False
    return abs(op.step) == 1 if op.kind is Kind.LOOP else op.kind in (Kind.MAP, Kind.CHECK, Kind.IF)


def _mark_varying(block: Block, found: Independent) -> bool:
    """An inner loop's index is the same in all lanes, so their ranges must share an end."""
    for op in block.ops:
        if op.kind is Kind.LOOP:
            if found.varying.issuperset(op.args[:2]):
                return False
            found.unsteady.add(op.blocks[0].params[0])
            found.varying.update(op.blocks[0].params[1:], op.outs)
        elif op.kind in (Kind.IF, Kind.POP, Kind.BUFFER) or not found.varying.isdisjoint(op.args):
            found.varying.update(op.outs)
        elif not found.unsteady.isdisjoint(op.args):
            found.unsteady.update(op.outs)
        if not all(_mark_varying(inner, found) for inner in op.blocks):
            return False
    return True


def position_of(op: Op) -> list[Terms]:
    """The index of a load or a store."""
    return [linear.terms(value) for value in op.args[1 : 1 + len(op.args[0].shape)]]


def through_view(view: Op, index: Sequence[Terms]) -> list[Terms]:
    """The index into what is viewed, for an index into the view or the transpose."""
    if view.kind is Kind.TRANSPOSE:
        return [index[view.order.index(axis)] for axis in range(len(index))]
    starts, own, outer = map(linear.terms, view.args[1:]), iter(index), []
    for entry in view.subscripts:
        if entry == NEW:
            next(own)
        elif entry in (ALL, AT):
            outer.append(next(own if entry == ALL else starts))
        else:
            outer.append(linear.combine(next(starts), next(own), entry))
    return outer


def _accesses_commute(loop: Op, found: Independent) -> bool:
    (body,) = loop.blocks
    accesses: dict[Value, list[tuple[Op, Value, list[Terms]]]] = {}
    for op in body.walk():
        if op.kind not in (Kind.LOAD, Kind.STORE) or not op.args[0].in_buffer:
            continue
        array, index = op.args[0], position_of(op)
        if is_private(array, body):
            if any(set(form) - {None} for form in index):
                return False
            continue
        while array.op is not None and array.kind in (Kind.VIEW, Kind.TRANSPOSE):
            index = through_view(array.op, index)
            array = array.op.args[0]
        accesses.setdefault(array.root, []).append((op, array, index))
    for root, group in accesses.items():
        if all(op.kind is Kind.STORE and op.adds and op.is_adjoint for op, _, _ in group):
            found.only_added_to.add(root)
            continue
        if all(op.kind is Kind.LOAD for op, _, _ in group):
            continue
        if len(group) > _MOST_ACCESSES or len({array for _, array, _ in group}) > 1:
            return False
        # A lone store meets its lanes in rising order, which suits a rising loop.
        is_in_order = loop.step > 0 and not any(op.kind is Kind.LOOP for op in body.walk())
        pairs = itertools.combinations if is_in_order else itertools.combinations_with_replacement
        for (one, _, first), (other, _, second) in pairs(group, 2):
            if Kind.STORE in (one.kind, other.kind):
                axes = zip(first, second, strict=True)
                if not any(_differ_between_trips(loop, found, *axis) for axis in axes):
                    return False
    return True


def _differ_between_trips(loop: Op, found: Independent, first: Terms, second: Terms) -> bool:
    """Whether one trip's `first` is never another trip's `second`."""
    slopes = found.slope(first), found.slope(second)
    if slopes[0] is None or slopes[1] is None or not found.unsteady.isdisjoint([*first, *second]):
        return False
    gap = linear.combine(first, second, -1)
    if slopes[0] and slopes[1]:
        return not gap or (set(gap) == {None} and gap[None] % slopes[0] != 0)
    start, stop = map(linear.terms, loop.args[:2])
    slope, ends = gap.pop(found.index, 0), (start, linear.combine(stop, {None: loop.step}, -1))
    extremes = [linear.combine(gap, end, slope) for end in ends]
    low, high = extremes if slope * loop.step >= 0 else extremes[::-1]
    return linear.least(low) > 0 or linear.least(linear.combine({}, high, -1)) > 0
