"""Loops over ranges, arrays, containers, iterators and generators."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from adcompiler._advice import Advice
from adcompiler._compiler.infer.boundary.guards import Path
from adcompiler._compiler.infer.context import Conflict, Context, Dead, Restart, Structure
from adcompiler._compiler.infer.language import containers, elements, gathered, resuming
from adcompiler._compiler.infer.language.regions import Loop, branch, checkpointed, nothing
from adcompiler._compiler.infer.numeric import integers
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    CheckpointedRange,
    Column,
    Fields,
    Frame,
    Handle,
    Lazy,
    Num,
    Range,
    Record,
    Ref,
    Span,
    Static,
    Stream,
    Tup,
    describe,
    describe_one,
    is_emulated,
    is_none,
    python_number,
    serials,
    wrap,
)
from adcompiler._compiler.ir.nodes import (
    F64,
    FALSE,
    I64,
    ONE,
    WRITES,
    ZERO,
    Block,
    Kind,
    Value,
    const,
)
from adcompiler._errors import Untypable
from adcompiler._library.python.cursors import Cursor

_MANY_KEYS = 17
Visit = Callable[[Abstract], None]


def range_bounds(cx: Context, x: Range) -> tuple[Value, Value, Value]:
    start, stop, step = (containers.integer(cx, item) for item in x.items)
    return start, stop, step


def _range_length(cx: Context, start: Value, stop: Value, step: Value) -> Value:
    b = cx.b
    span = integers.checked(b, "subtract", stop, start)
    if step.const is not None:
        return integers.trips(b, start, stop, step.const)
    if cx.inputs.specialise(step, most=cx.decisions.small):
        raise Restart
    floored = integers.divided(b, "floor_divide", b.subtract(ZERO, span), step)
    return integers.at_least_zero(b, b.subtract(ZERO, floored))


def of_items(items: Any) -> Lazy:
    return Lazy(const(len(items)), lambda k: items[k.const], unrolled=True)


def sequence(cx: Context, x: Abstract) -> Lazy:
    """The items of something that has a length. An iterator is used up."""
    b, x = cx.b, cx.force(x)
    match x:
        case Span():
            return gathered.items(cx, x)
        case Handle() if x.cls.obj is list:
            length = cx.heap.length(x)
            return Lazy(length, lambda k: cx.heap.item(x, k), sources=((x, length),))
        case Ref() | Handle() if is_emulated(x):
            return sequence(cx, iterable_of(cx, x))
        case Lazy():
            _expect_unchanged(cx, x)
            return _claimed(cx, x)  # type: ignore[no-any-return]
        case Tup():
            return of_items(x.items)
        case Stream():
            return _run_ahead(cx, x)
        case Static(obj=str() | bytes()):
            return of_items([containers.adopt(cx, item) for item in x.obj])
        case Static(obj=set() | frozenset()) if len(x.obj) < 2:  # more have no fixed order
            return of_items([containers.adopt(cx, item) for item in x.obj])
        case Arr():
            return Lazy(x.value.shape[0], lambda k: wrap(b.row(x.value, [k]), x.ordered))
        case Column():
            return Lazy(x.value.shape[0], lambda k: Num(b.load(x.value, [k]), x.python))
        case Range():
            start, stop, step = range_bounds(cx, x)
            length = _range_length(cx, start, stop, step)
            return Lazy(length, lambda k: python_number(b.add(start, b.multiply(k, step))))
        case Ref(path=Path() as path) if gathered.is_large_table(cx, x, _MANY_KEYS):
            return gathered.items(cx, gathered.of_table(cx, path, "keys"))
        case Ref() | Record() if x.cls.obj in (list, dict):
            return _of_container(cx, x)
    cx.refuse(f"{describe(x)} has no native form as a sequence")


def _run_ahead(cx: Context, generator: Stream) -> Lazy:
    """All of a generator's items at once, where nothing could tell when they were made."""
    block, count, before = cx.b.block, len(cx.b.block.ops), _shared_state(cx)
    first_new = next(serials)
    items = containers.members(cx, generator)

    def expect_unchanged() -> None:
        if _has_changed(cx, before, first_new):
            cx.refuse("a generator takes turns with code that changes something")

    def item(position: Value) -> Abstract:
        expect_unchanged()
        return items[position.const]  # type: ignore[no-any-return]

    for op in Block(ops=block.ops[count:]).walk():
        if op.kind is Kind.CALL or any(arg.shape for arg in op.args):
            cx.refuse("a generator that uses arrays has no native form as a sequence")
    expect_unchanged()
    return Lazy(const(len(items)), item, unrolled=True)


def _shared_state(cx: Context) -> dict[Any, Abstract]:
    """What a generator might read or write."""

    def is_shared(key: Any) -> bool:
        if type(key) is not tuple or not isinstance(key[0], Frame):
            return True
        return key[0].captured and not key[1].startswith("%")

    return {key: x for key, x in cx.state.items() if is_shared(key)}


def _has_changed(cx: Context, before: dict[Any, Abstract], first_new: int) -> bool:
    now = _shared_state(cx)
    old = [key for key in now if key in before or _is_older(key, first_new)]
    return any(now[key] is not before.get(key) for key in old)


def _is_older(key: Any, serial: int) -> bool:
    owner = key[0] if type(key) is tuple else key
    return owner.path is not None or getattr(owner, "serial", serial) < serial


def _of_container(cx: Context, x: Ref | Record) -> Lazy:
    contents = cx.contents(x)
    if isinstance(contents, Fields):
        items = of_items([containers.adopt(cx, key) for key in contents.keys])
    elif isinstance(x, Ref) and (growth := x.growth):
        items = Lazy(contents.value, lambda k: elements.load_element(cx, growth, k))
    else:
        items = replace(of_items(contents.items), item=lambda k: cx.contents(x).items[k.const])
    return (
        replace(items, sources=((x, containers.size_of(cx, x)),)) if isinstance(x, Ref) else items
    )


def _claimed(cx: Context, iterator: Any) -> Any:
    if iterator.born is not None:
        if iterator.used or iterator.born.loop_depth != cx.b.block.loop_depth:
            ask_for_cursor(cx, iterator)
            cx.refuse("an iterator is used more than once", advice=Advice.ITERATOR)
        iterator.used = True
    return iterator


def is_cursor(x: Abstract) -> bool:
    return isinstance(x, Ref) and issubclass(x.cls.obj, Cursor)


def ask_for_cursor(cx: Context, iterator: Lazy | Stream) -> None:
    """Starts again with one in the iterator's place, if that may be. See `cursors.py`."""
    is_new = iterator.origin and iterator.origin not in cx.decisions.cursors
    is_possible = isinstance(iterator, Lazy) or (
        iterator.definition and resuming.resumable(iterator.definition)
    )
    if is_new and is_possible and not cx.evaluable and cx.may_use(Structure.EMULATED):
        cx.decisions.cursors.add(iterator.origin)
        raise Restart


@contextmanager
def or_with_cursors(cx: Context, given: list[Abstract]) -> Iterator[None]:
    """If the generators among these cannot be inlined here, they may yet be run in steps."""
    try:
        yield
    except Untypable as error:
        for x in given:
            if isinstance(x, Stream) and not isinstance(error, Conflict):
                ask_for_cursor(cx, x)
        raise


def iterable_of(cx: Context, x: Abstract) -> Abstract:
    x = cx.force(cx.known_items(cx.admit(x)))
    if isinstance(x, Ref | Record) and x.cls.obj not in (list, dict, tuple):
        if not hasattr(x.cls.obj, "__iter__") and hasattr(x.cls.obj, "__getitem__"):
            cx.refuse(f"a loop over {describe(x)} has no native form")
        if not hasattr(x.cls.obj, "__iter__"):
            cx.raise_(TypeError, f"{describe(x)} cannot be iterated over")
        return cx.force(cx.call(cx.attribute(x, "__iter__"), (), {}))
    if isinstance(x, Num) or is_none(x):
        cx.raise_(TypeError, f"{describe(x)} cannot be iterated over")
    return x


def never() -> Value:
    return FALSE


def iterate(cx: Context, x: Abstract, visit: Visit, halted: Callable[[], Value] = never) -> None:
    site = cx.site
    x = iterable_of(cx, x)
    cx.site = site
    if isinstance(x, Stream):
        if x.catches:
            cx.refuse("a generator with `try` or `with` has no native form", advice=Advice.ITERATOR)
        return _claimed(cx, x).run(visit, halted)  # type: ignore[no-any-return]
    if isinstance(x, CheckpointedRange):
        return _in_segments(cx, sequence(cx, x), visit, halted)
    if isinstance(x, Range):
        start, stop, step = range_bounds(cx, x)
        if step.const is not None:
            bounds = start, stop, step.const
            return Loop(cx, bounds, lambda k: visit(python_number(k)), halted).run()
    items = sequence(cx, x)

    def trip(position: Value) -> None:
        _expect_unchanged(cx, items)
        visit(items.item(position))
        _expect_unchanged(cx, items)

    if not items.unrolled:
        return Loop(cx, (ZERO, items.length, 1), trip, halted).run()
    for k in range(cx.known_integer(items.length, "the length of a loop over a tuple or a list")):
        cx.site = site
        branch(cx, halted(), nothing, lambda k=k: trip(const(k)))  # type: ignore[misc]


def _in_segments(cx: Context, items: Lazy, visit: Visit, halted: Callable[[], Value]) -> None:
    """About the square root of the trips in each, so that memory grows as that root."""
    b, site = cx.b, cx.site
    width = b.add(b.cast(b.map("sqrt", b.cast(items.length, F64)), I64), ONE)

    def trips(segment: Value) -> None:
        start = b.multiply(segment, width)
        stop = b.map("minimum", b.add(start, width), items.length)
        cx.site = (*site, "segment")
        Loop(cx, (start, stop, 1), lambda k: visit(items.item(k)), halted).run()

    Loop(cx, (ZERO, width, 1), lambda k: checkpointed(cx, lambda: trips(k)), halted).run()  # type: ignore[arg-type]


def _expect_unchanged(cx: Context, items: Lazy) -> None:
    for source, size in items.sources:
        reason = f"{describe_one(source)} changes size while a loop goes over it"
        if isinstance(source, Handle) or is_emulated(source):
            cx.check(cx.b.map("equal", containers.size_of(cx, source), size), reason)
        elif containers.size_of(cx, source) != size:
            cx.refuse(reason)


def combined(cx: Context, parts: list[Abstract], make: Callable[..., Abstract]) -> Lazy:
    """An iterator of `make(position, *items)`, which ends with the shortest of `parts`."""
    sequences = [sequence(cx, iterable_of(cx, part)) for part in parts]
    fixed = [items.length for items in sequences if items.unrolled]
    length = sequences[0].length
    reaches = [length]  # how many items of each part could be taken, but for the parts after it
    for items in sequences[1:]:
        if not cx.agree(length, items.length):
            length = integers.smaller(cx.b, length, items.length)
        reaches.append(length)
    if fixed and length.const is None:
        least = min(fixed, key=lambda dim: dim.const)
        cx.check(integers.compare(cx.b, "equal", length, least), "a zip is shorter than a tuple")
        length = least

    def item(items: Lazy, reach: Value, k: Value) -> Abstract:
        return (
            items.item(k) if reach is reaches[-1] else _item_of_longer(cx, items, k, reach, length)
        )

    return Lazy(
        length,
        lambda k: make(k, *(item(*part, k) for part in zip(sequences, reaches, strict=True))),
        unrolled=bool(fixed),
        born=cx.b.block,
        sources=tuple(source for items in sequences for source in items.sources),
    )


def _item_of_longer(cx: Context, items: Lazy, k: Value, reach: Value, length: Value) -> Abstract:
    """Python takes one item too many from it, which shows if making an item has an effect."""
    block, count, before = cx.b.block, len(cx.b.block.ops), _shared_state(cx)
    first_new, item = next(serials), items.item(k)
    ops = list(Block(ops=block.ops[count:]).walk())
    made = {out for op in ops for out in op.outs}
    writes = any(op.kind in WRITES and op.args[0].root not in made for op in ops)
    calls = any(op.kind is Kind.CALL and op.has_effect for op in ops)
    if writes or calls or _has_changed(cx, before, first_new):
        is_used_up = integers.compare(cx.b, "equal", reach, length)
        cx.check(is_used_up, "a zip drops an item whose making has an effect")
    return item


def backwards(cx: Context, x: Abstract) -> Lazy:
    if isinstance(x, Lazy) and x.born is not None:
        raise Dead("an iterator cannot be reversed")
    b, items = cx.b, sequence(cx, x)
    last = b.subtract(items.length, ONE)
    return replace(items, item=lambda k: items.item(b.subtract(last, k)), born=b.block)
