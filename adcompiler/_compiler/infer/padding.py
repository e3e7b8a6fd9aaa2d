"""Merges arrays whose lengths change in a loop, by padding each to the same room."""

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

from adcompiler._compiler.infer.context import PADDED, Restart
from adcompiler._compiler.infer.lessons import spot_of
from adcompiler._compiler.infer.numeric import integers
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Hole,
    Padded,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import Kind, Value, const

if TYPE_CHECKING:
    from adcompiler._compiler.infer.merging import Merger

_ROOMS = [4**k for k in range(3, 9)]  # for an array that grows. Each trip copies all of it.


def may_pad(merger: "Merger", *pair: Value) -> bool:
    """In a loop that changes an array's length, and in a branch there that lengthens it."""
    cx, ways = merger.cx, merger.cx.decisions.loops
    if merger.repeats:
        return ways.get(merger.site or ()) == PADDED
    old, new = sorted(pair, key=lambda array: merger.is_inner(array.block))
    is_renewed = merger.condition and merger.is_inner(new.block) and not merger.is_inner(old.block)
    is_longer = any(map(partial(linear.at_most, gap=1), old.shape, new.shape))
    if not (is_renewed and is_longer and len(old.shape) == len(new.shape)):
        return False
    if cx.resizing:
        return True
    loop = cx.open_loops[-1] if cx.open_loops else None
    if loop and cx.is_long(loop) and ways.get(loop.site, 0) < PADDED:
        if cx.decisions.traps and merger.subject != "the result":
            ways[loop.site] = PADDED
            raise Restart
    return False


def join(merger: "Merger", first: Abstract, second: Abstract | None) -> Abstract:
    both = [x for x in (first, second) if x is not None]
    if not all(isinstance(x, Arr | Padded) for x in both):
        return merger.mixed(first, second)
    arrays = [x.padded if isinstance(x, Padded) else x.value for x in both]  # type: ignore[attr-defined]
    model = both[isinstance(second, Padded) and not isinstance(first, Padded)]
    room = arrays[both.index(model)]
    if any((a.dtype, len(a.shape)) != (room.dtype, len(room.shape)) for a in arrays):
        return merger.mixed(first, second)
    if isinstance(model, Padded):
        shape, spots = room.shape, model.spots
    else:
        shape, spots = zip(
            *map(partial(_room, merger), itertools.count(), room.shape, arrays[-1].shape),
            strict=True,
        )
    if any(
        merger.is_inner(dim.block) or linear.at_most(dim, own, gap=1)
        for array in arrays
        for dim, own in zip(shape, array.shape, strict=True)
    ):
        return merger.mixed(first, second)
    lengths = [x.lengths if isinstance(x, Padded) else x.value.shape for x in both]  # type: ignore[attr-defined]
    is_settled = isinstance(room, Hole) and shape == room.shape
    joined = Padded(
        room if is_settled else Hole(room.dtype, shape, room.name),
        tuple(map(merger.leaf, lengths[0], lengths[-1])),
        spots,
    )
    return first if vars(joined) == vars(first) else joined


def _room(merger: "Merger", axis: int, length: Value, later: Value) -> tuple[Value, str]:
    """For an array whose length changes in a loop, and what to learn if that is too little."""
    cx, outgrown = merger.cx, merger.cx.decisions.lessons.failing
    if not (cx.resizing and cx.decisions.traps):
        return length, ""
    spot = f"{spot_of(cx.resizing[-1].site)} {merger.subject} axis {axis}"
    grows = linear.at_most(length, later, gap=1) and cx.is_long(cx.resizing[-1])
    grows |= not merger.repeats and linear.at_most(later, length, gap=1)
    if not grows and spot not in outgrown:
        return length, spot
    least = cx.inputs.present_value(linear.terms(later)) or 0
    sizes = (k for k in _ROOMS if k > least and f"{spot} {k}" not in outgrown)
    size = next(sizes, None)
    return (length, "") if size is None else (const(size), f"{spot} {size}")


def fit(merger: "Merger", template: Padded, x: Any) -> list[Value]:
    b, room = merger.cx.b, template.padded.shape
    array = x.padded if isinstance(x, Padded) else x.value
    lengths = x.lengths if isinstance(x, Padded) else array.shape
    if array.shape != room:
        for own, dim, spot in zip(array.shape, room, template.spots, strict=True):
            fits = integers.compare(b, "less_equal", own, dim)
            b.check(fits, "an array grows in a loop", spots=(spot,) if spot else ())
        array = b.make(Kind.PAD, [array], array.dtype, room)
    pairs = zip(template.lengths, lengths, strict=True)
    return [array, *(length for hole, length in pairs if isinstance(hole, Hole))]
