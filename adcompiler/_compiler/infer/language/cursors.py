"""Iterators that are advanced from several places, or a little at a time.

Typing usually consumes an iterator whole, in one loop. Where that fails, it starts again with an
object of `_library/python/cursors.py` in the iterator's place.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context, Kwargs
from adcompiler._compiler.infer.language import containers, iteration, objects, operators, resuming
from adcompiler._compiler.infer.language.regions import one_of
from adcompiler._compiler.infer.numeric import integers
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Column,
    Frame,
    Intrinsic,
    Lazy,
    Range,
    Span,
    Static,
    Stream,
    Tup,
    describe,
    literal,
    python_number,
)
from adcompiler._compiler.ir.nodes import ZERO, const
from adcompiler._library.python import cursors

_MOST_TRIED = 64  # items of different types, among which branches choose


def in_place_of(cx: Context, iterator: Lazy | Stream) -> Abstract:
    if isinstance(iterator, Stream):
        assert iterator.in_steps is not None
        return iterator.in_steps()
    return objects.instantiate(cx, Static(cursors.Cursor), [replace(iterator, born=None)], {})


def of_generator(
    cx: Any, frame: Frame, node: Any, given: Kwargs, run: Callable[..., Abstract]
) -> Abstract:
    """`run` takes a frame, a function's node, and the variables to set first."""
    found = resuming.resumable(node)
    assert found is not None
    step, names = found
    frame.names, frame.captured = frame.names | names, True
    start: Kwargs = {
        resuming.PLACE: literal(0),
        resuming.LENGTH: Intrinsic(_length_by_position),
        resuming.EXPECT: Intrinsic(_expect),
    }
    with cx.entering(frame):
        for name, value in (given | start).items():
            cx.write(name, value)

    def advance(cx: Any, sent: Abstract) -> Abstract:
        cx.writes += 1
        if frame.function.obj is cursors.rows:
            cx.state[frame, resuming.PLACE] = literal(0)
        run(frame, step, {resuming.SENT: sent})
        del cx.state[frame, resuming.SENT]
        place = cx.state[frame, resuming.PLACE].value
        return python_number(integers.compare(cx.b, "greater", place, ZERO))

    def take(cx: Any) -> Abstract:
        with cx.within(frame):
            item = cx.read(resuming.ITEM)
        del cx.state[frame, resuming.ITEM]
        return item  # type: ignore[no-any-return]

    parts = Intrinsic(advance), Intrinsic(take)
    cls = cursors.Generator if frame.function.path else cursors.Adapter
    return objects.instantiate(cx, Static(cls), parts, {})


@handles(cursors.expect)
def _expect(cx: Context, condition: Abstract) -> Abstract:
    cx.check(
        operators.truth(cx, condition), "an iterator is advanced in a way that has no native form"
    )
    return NONE


def _length_by_position(cx: Context, items: Abstract) -> Abstract:
    if not (isinstance(items, Range | Tup | Arr | Column | Span) or containers.is_a(items, list)):
        cx.refuse(f"a generator that goes over {describe(items)} has no native form for `next`")
    return python_number(iteration.sequence(cx, items).length)


@handles(cursors.item_at)
def _item_at(cx: Context, items: Any, position: Abstract) -> Abstract:
    k = containers.integer(cx, position)
    if k.const is not None or not items.unrolled:
        return items.item(k)  # type: ignore[no-any-return]
    count = cx.known_integer(items.length, "the length of an iterator")
    if count > _MOST_TRIED:
        cx.refuse("an iterator over many kinds of item has no native form for `next`")
    return one_of(cx, k, [partial(items.item, const(j)) for j in range(count)]) if count else NONE


@handles(cursors.cursor)
def _cursor(cx: Context, items: Abstract) -> Abstract:
    if iteration.is_cursor(items):
        return items
    items = iteration.iterable_of(cx, items)
    if isinstance(items, Stream):
        iteration.ask_for_cursor(cx, items)
        cx.refuse("a generator has no native form here")
    return in_place_of(cx, iteration.sequence(cx, items))
