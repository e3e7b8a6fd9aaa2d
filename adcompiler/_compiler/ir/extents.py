"""Which part of an array a view shows."""

from collections.abc import Iterator
from typing import Any

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ALL, AT, NEW, ONE, ZERO, Kind, Value


def are_disjoint(first: Value | None, second: Value | None) -> bool:
    """Whether two views of one buffer certainly have no element in common."""
    if (
        first is None
        or second is None
        or first.kind is not Kind.VIEW
        or second.kind is not Kind.VIEW
    ):
        return False
    if first.operands[0] is not second.operands[0]:
        return False
    return any(
        one and other and (_precedes(one, other) or _precedes(other, one))
        for one, other in zip(extents(first), extents(second), strict=True)
    )


def extents(view: Value) -> Iterator[tuple[Value, Value] | None]:
    """The start and the length along each axis of the viewed array, where the step is 1."""
    assert view.op is not None
    starts, dims = iter(view.op.args[1:]), iter(view.shape)
    for entry in view.op.subscripts:
        length = ONE if entry == AT else next(dims)
        if entry != NEW:
            start = ZERO if entry == ALL else next(starts)
            yield (start, length) if entry in (ALL, AT, 1) else None


def _precedes(first: tuple[Value, Value], second: tuple[Value, Value]) -> bool:
    (start, length), (later, _) = first, second
    gap = linear.combine(linear.terms(later), linear.terms(start), -1)
    # A length is never negative, so a gap of any whole number of lengths will do.
    return any(
        linear.least(linear.combine(gap, linear.terms(length), -count)) >= 0
        for count in range(1, 9)
    )


def cover(array: Value, views: list[Value]) -> bool:
    """Whether these slices of the array, which are cut along one axis, leave nothing out."""
    for axis, whole in enumerate(array.shape):
        ends: dict[frozenset[Any], linear.Terms] = {}
        for view in views:
            assert view.op is not None
            others = [entry for entry in view.op.subscripts if entry != NEW]
            del others[axis]
            if (extent := list(extents(view))[axis]) and all(entry == ALL for entry in others):
                start, length = map(linear.terms, extent)
                ends[frozenset(start.items())] = linear.combine(start, length, 1)
        reached: linear.Terms | None = {}
        while reached is not None and reached != linear.terms(whole):
            reached = ends.pop(frozenset(reached.items()), None)
        if reached is not None:
            return True
    return False
