"""Finds loops of scalar code whose trips can run side by side, in the lanes of vectors."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from adcompiler._ir import linear
from adcompiler._ir.linear import Terms
from adcompiler._ir.nodes import ALL, AT, BOOL, FALSE, NEW, TRUE, Block, Op, Value

# For each way to combine terms: the functions that may take the total, and in which positions.
_STEPS: dict[str, dict[str, tuple[list[int], ...]]] = {
    "add": {"add": ([1, 0], [0, 1]), "subtract": ([1, 0],)},
    "minimum": {"bitwise_and": ([1, 0], [0, 1])},
    "maximum": {"bitwise_or": ([1, 0], [0, 1])},
}
_FINAL = {"minimum": FALSE, "maximum": TRUE}  # what no further term can change
_MOST_ACCESSES = 48  # to one buffer: each pair has to be compared


@dataclass
class Sum:
    """A carried value to which each trip only adds."""

    function: str  # "add", or for a flag "minimum" or "maximum"
    is_ordered: bool  # the user's own: its terms are added one by one, as Python adds them
    stages: list[Value]  # its successive values; each trip adds one term at most between two


@dataclass
class Independent:
    index: Value
    varying: set[Value]  # the values that differ between trips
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
    if abs(loop.attr) != 1 or not never_breaks(loop) or any(p.shape for p in body.params):
        return None
    if not _is_scalar_code(body, loop.attr, conditional=False):
        return None
    found = Independent(body.params[0], set(body.params))
    _mark_varying(body, found.varying)
    for param, result in zip(body.params[1:], body.results[1:], strict=True):
        functions = ("minimum", "maximum") if param.dtype == BOOL else ("add",)
        total = next(filter(None, (_as_sum(body, param, result, each) for each in functions)), None)
        if total is None or (total.is_ordered and loop.attr < 0):
            return None
        found.sums.append(total)
    return found if _accesses_commute(loop, found) else None


def is_private(array: Value, body: Block) -> bool:
    """Whether each trip makes the buffer for itself."""
    return linear.depth(array) >= body.depth


def _is_scalar_code(block: Block, step: int, conditional: bool) -> bool:
    for op in block.ops:
        if op.kind == "buffer":
            is_fine = op.outs[0].is_small and not op.args[0].shape
        elif op.kind in ("load", "store"):
            is_fine = op.args[0].root.kind != "growable"
        elif op.kind in ("push", "pop"):
            is_fine = not (conditional or op.attr.once or (op.args + op.outs)[0].shape)
            is_fine &= step == (1 if op.kind == "push" else -1)
        else:
            is_fine = op.kind in ("map", "check", "if") and not any(v.shape for v in op.outs)
        if not is_fine or not all(_is_scalar_code(side, step, True) for side in op.blocks):
            return False
    return True


def _mark_varying(block: Block, varying: set[Value]) -> None:
    for op in block.ops:
        for side in op.blocks:
            _mark_varying(side, varying)
        if op.kind in ("if", "pop", "buffer") or not varying.isdisjoint(op.args):
            varying.update(op.outs)


def _as_sum(body: Block, param: Value, result: Value, function: str) -> Sum | None:
    allowed, final = {**_STEPS[function], "where": ([0, 1, 1],)}, _FINAL.get(function)
    terms = {param: 0}  # the total's values, and the most terms added since the last stage
    made: list[Op] = []

    def follow(op: Op) -> bool:
        if not all(follow(inner) for side in op.blocks for inner in side.ops):
            return False
        for out, *sides in zip(op.outs, *(side.results for side in op.blocks), strict=True):
            if any(side in terms for side in sides):
                if not all(side in terms or side is final for side in sides):
                    return False
                terms[out] = max(terms.get(side, 0) for side in sides)
        uses = [arg in terms for arg in op.args]
        if not any(uses):
            return True
        if op.kind != "map" or uses not in allowed.get(op.attr, ()):
            return False
        made.append(op)
        terms[op.outs[0]] = max(terms.get(arg, 0) for arg in op.args) + (op.attr != "where")
        return True

    last_use = {value: k for k, op in enumerate(body.ops) for value in _operands(op)}
    stages, most = list[Value](), 0
    for position, op in enumerate(body.ops):
        if not follow(op):
            return None
        most = max(most, *terms.values())
        alive = [v for v in terms if v is result or last_use.get(v, -1) > position]
        if len(alive) == 1 and alive[0] in op.outs:
            stages.append(alive[0])
            terms = dict.fromkeys(terms, 0)
    passed_on = [value for value in body.results if value in terms]
    if result is final and not passed_on:
        return Sum(function, False, [])
    if passed_on != [result] or stages[-1:] != [result]:
        return None
    is_ordered = param.is_float and not all(op.is_adjoint for op in made)
    return None if is_ordered and most > 1 else Sum(function, is_ordered, stages)


def _operands(op: Op) -> list[Value]:
    inner = [value for side in op.blocks for each in side.ops for value in _operands(each)]
    return [*op.args, *inner, *(result for side in op.blocks for result in side.results)]


def position_of(op: Op) -> list[Terms]:
    """The index of a load or a store."""
    return [linear.terms(value) for value in op.args[1 : 1 + len(op.args[0].shape)]]


def through_view(view: Op, index: Sequence[Terms]) -> list[Terms]:
    """The index into what is viewed, for an index into the view or the transpose."""
    if view.kind == "transpose":
        return [index[view.attr.index(axis)] for axis in range(len(index))]
    starts, own, outer = map(linear.terms, view.args[1:]), iter(index), []
    for entry in view.attr:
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
        if op.kind not in ("load", "store") or not op.args[0].in_buffer:
            continue
        array, index = op.args[0], position_of(op)
        if is_private(array, body):
            if any(set(form) - {None} for form in index):
                return False
            continue
        while array.op is not None and array.kind in ("view", "transpose"):
            index = through_view(array.op, index)
            array = array.op.args[0]
        accesses.setdefault(array.root, []).append((op, array, index))
    for root, group in accesses.items():
        if all(op.kind == "store" and op.attr and op.is_adjoint for op, _, _ in group):
            found.only_added_to.add(root)
            continue
        if all(op.kind == "load" for op, _, _ in group):
            continue
        if len(group) > _MOST_ACCESSES or len({array for _, array, _ in group}) > 1:
            return False
        # A lone store meets its lanes in rising order, which suits a rising loop.
        pairs = itertools.combinations if loop.attr > 0 else itertools.combinations_with_replacement
        for (one, _, first), (other, _, second) in pairs(group, 2):
            if "store" in (one.kind, other.kind):
                axes = zip(first, second, strict=True)
                if not any(_differ_between_trips(loop, found, *axis) for axis in axes):
                    return False
    return True


def _differ_between_trips(loop: Op, found: Independent, first: Terms, second: Terms) -> bool:
    """Whether one trip's `first` is never another trip's `second`."""
    slopes = found.slope(first), found.slope(second)
    if slopes[0] is None or slopes[1] is None:
        return False
    gap = linear.combine(first, second, -1)
    if slopes[0] and slopes[1]:
        return not gap or (set(gap) == {None} and gap[None] % slopes[0] != 0)
    start, stop = map(linear.terms, loop.args[:2])
    slope, ends = gap.pop(found.index, 0), (start, linear.combine(stop, {None: loop.attr}, -1))
    extremes = [linear.combine(gap, end, slope) for end in ends]
    low, high = extremes if slope * loop.attr >= 0 else extremes[::-1]
    return linear.least(low) > 0 or linear.least(linear.combine({}, high, -1)) > 0
