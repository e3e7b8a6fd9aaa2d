"""How the items of a list of unknown length lie in buffers, one for each hole of its *element*."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

from adcompiler._advice import Advice
from adcompiler._compiler.infer import ragged
from adcompiler._compiler.infer.context import (
    PEELED_AND_ENTERED,
    Context,
    Dead,
    Restart,
    Structure,
    Unsuitable,
)
from adcompiler._compiler.infer.merging import Merger, fill, holes, options_of
from adcompiler._compiler.infer.numeric import arithmetic
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Choice,
    Closure,
    Compound,
    Either,
    Fields,
    Gathered,
    Growth,
    Handle,
    Hole,
    Maybe,
    Mixed,
    Num,
    Ragged,
    Record,
    Ref,
    Slice,
    Static,
    Tup,
    describe_one,
    is_emulated,
    is_heap_list,
    is_none,
)
from adcompiler._compiler.ir.invariance import is_invariant
from adcompiler._compiler.ir.nodes import (
    ALL,
    BOOL,
    I64,
    LONGEST_AXIS,
    ZERO,
    Block,
    Kind,
    Value,
)
from adcompiler._errors import Untypable

_DEEPEST_ELEMENT = 8


def _template(cx: Context, ref: Ref, x: Abstract, depth: int = 0) -> Any:
    """An element with a hole for each number, array, name and tag."""
    x, part = cx.loaded(x), partial(_template, cx, ref, depth=depth + 1)
    if isinstance(x, Either) or (isinstance(x, Maybe) and x.optional and _is_record(x.value)):
        _expect_records(cx, ref, x)
        if isinstance(x, Maybe):
            return Maybe(part(x.value), Hole(BOOL), True)
        return Either(tuple(map(part, x.options)), Hole(I64))
    x = cx.force(x)
    if isinstance(x, Num):
        python = x.python if x.python.const is not None else Hole(BOOL)
        return replace(x, value=Hole(x.value.dtype), python=python)
    if isinstance(x, Arr):
        return Arr(Hole(x.value.dtype, x.value.shape), False)
    if isinstance(x, Ragged):
        return ragged.with_holes(x)
    if isinstance(x, Tup | Fields | Gathered | Handle):
        return replace(x, items=tuple(map(part, x.items)))
    if isinstance(x, Slice):
        return replace(x, items=tuple(NONE if is_none(end) else part(end) for end in x.items))
    if (getattr(x, "growth", None) or is_emulated(x)) and not _is_brief(cx):
        cx.heap.admit([x])
    _expect_records(cx, ref, x)
    if names := options_of(x):
        return Choice(names, Hole(I64))
    if is_none(x):
        return NONE
    if isinstance(x, Closure) and x.frame.born.depth <= ref.born.depth:  # type: ignore[union-attr]
        return replace(x, items=tuple(map(part, x.items)))  # only its defaults differ
    if not _is_record(x):
        cx.heap.admit([x])
        _unroll_instead(cx, ref, f"a list that holds {describe_one(x)} grows in a loop")
    assert isinstance(x, Ref | Record)
    cx.recorded.add(x.cls.obj)
    if isinstance(x, Ref):
        x.frozen = True
    if depth > _DEEPEST_ELEMENT:  # it may hold itself
        raise Unsuitable(Structure.RECORDS)
    return Record((part(cx.contents(x)),), x.cls, origins=(x,))


def _is_brief(cx: Context) -> bool:
    """Whether the loops around the code at hand make only a few trips in all."""
    spans = [cx.b.subtract(loop.stop, loop.start).const for loop in cx.open_loops]
    return None not in spans and abs(math.prod(spans)) <= cx.decisions.small


def _is_record(x: Abstract) -> bool:
    return isinstance(x, Ref | Record) and not (getattr(x, "growth", None) or is_emulated(x))


def _expect_records(cx: Context, ref: Ref, item: Abstract) -> None:
    """Items that are more than numbers go in buffers only if no short loop can be unrolled."""
    reason = f"a list that holds {describe_one(item)} grows in a loop"
    if ref.site not in cx.decisions.buffered and Structure.RECORDS in cx.decisions.structures:
        with suppress(Untypable):
            _unroll_instead(cx, ref, reason)
        cx.decisions.buffered.add(ref.site)
    if ref.path is not None or not cx.may_use(Structure.RECORDS):
        _unroll_instead(cx, ref, reason)


def _unroll_instead(cx: Context, ref: Ref, reason: str) -> NoReturn:
    """A list that has no native form may still be taken apart, if its loops are short."""
    for loop in reversed(cx.open_loops) if ref.site not in cx.decisions.buffered else ():
        try:
            cx.unroll(loop, "the type or size of a list's items")
        except Restart:
            cx.decisions.growing.clear()
            raise Restart from None
    cx.refuse(reason, advice=Advice.GROWING_LIST)


def kinds_of(cx: Context, x: Any, is_option: bool = False) -> Any:
    """What the next attempt to type the function can keep of an element."""
    if isinstance(x, Arr):
        if is_option and any(dim.const is None for dim in x.value.shape):
            raise Unsuitable(cx.structures)  # nothing else would give this option's lengths
        return x if is_option else None
    if isinstance(x, Either):
        return replace(x, options=tuple(kinds_of(cx, option, True) for option in x.options))
    if isinstance(x, Maybe):
        return replace(x, value=kinds_of(cx, x.value, True))
    if isinstance(x, Record):
        x = replace(x, origins=())
    if isinstance(x, Compound):
        return replace(x, items=tuple(kinds_of(cx, item, is_option) for item in x.items))
    return x


def parts_of(x: Any) -> Iterator[Any]:
    """Of an element, and the element itself."""
    yield x
    inner = [x.value] if isinstance(x, Maybe) else getattr(x, "items", getattr(x, "options", ()))
    for part in (*inner, *([x.cls] if isinstance(x, Tup | Record) else ())):
        yield from parts_of(part)


def element_of(cx: Context, x: Abstract) -> Abstract | None:
    """The template for the items of a list of unknown length, once it has had one."""
    growth = getattr(x, "growth", None)
    return cx.heap.element(x) if is_heap_list(x) else growth and growth.element


def holds_records(x: Abstract) -> bool:
    """Whether it is a list whose buffers hold objects, which have lost their identities there."""
    growth = getattr(x, "growth", None)
    return growth is not None and any(
        isinstance(p, Record) and not isinstance(p, Handle) for p in parts_of(growth.element)
    )


def guarded_again(cx: Context, element: Any) -> Any:
    """An element that earlier attempts have found, whose classes and names need new guards."""
    for part in parts_of(element):
        if isinstance(part, Static) and part.path is not None:
            cx.guards.fact(cx.guards.revisit(part.path))
    return element


def _with_steady_lengths(cx: Context, ref: Ref, element: Abstract | None, item: Abstract) -> Any:
    """A length that each trip works out, to the same value, is taken from the first trip."""
    item, born = cx.loaded(item), ref.born
    if not isinstance(item, Either | Maybe) or isinstance(
        getattr(item, "value", 0), Num | Arr | Tup
    ):
        item = cx.force(item)
    assert born is not None
    if isinstance(item, Tup):
        fits = isinstance(element, Tup) and len(element.items) == len(item.items)
        parts = element.items if fits else [None] * len(item.items)  # type: ignore[union-attr]
        steady = partial(_with_steady_lengths, cx, ref)
        return replace(item, items=tuple(map(steady, parts, item.items)))
    shape = item.value.shape if isinstance(item, Arr) else ()
    inner = [dim for dim in shape if dim.block and dim.block.depth > born.depth]
    if not inner or not all(is_invariant(dim, born, cx.b.block) for dim in inner):
        return item
    if isinstance(element, Arr) and len(element.value.shape) == len(shape):
        pairs = zip(shape, element.value.shape, strict=True)
        dims = [first if own in inner else own for own, first in pairs]
        return Arr(arithmetic.conformed(cx, item.value, dims, stretches=False), item.ordered)  # type: ignore[attr-defined]
    ways = cx.decisions.loops
    loops = [x.site for x in cx.loops_within(born) if ways.get(x.site, 0) < PEELED_AND_ENTERED]
    if element is None and loops:
        ways.update(dict.fromkeys(loops, PEELED_AND_ENTERED))
        raise Restart
    return item


def store_element(
    cx: Context, ref: Ref, index: Value, item: Abstract, length: Value | None = None
) -> None:
    b, growth = cx.b, ref.growth
    assert growth is not None and ref.born is not None
    merger = Merger(cx, ref.born, None, repeats=False)
    merger.unites = ref.site in cx.decisions.buffered
    item = ragged.packed(cx, item) if ref.site in cx.decisions.heap.ragged else item
    item = _with_steady_lengths(cx, ref, growth.element, item)
    offered = _template(cx, ref, item)
    element = merger.join(growth.element or offered, offered)
    if growth.element is None:
        element = merger.join(element, guarded_again(cx, cx.decisions.growing.get(ref.site)))
    for part in parts_of(element):
        cx.heap.admit([part] * isinstance(part, Mixed))
    if not _is_storable(element) or any(
        merger.is_inner(dim.block) for hole in holes(element) for dim in hole.shape
    ):
        try:
            _unroll_instead(cx, ref, "the items of a list differ in type or size")
        except Untypable:
            cx.decisions.growing[ref.site] = None
            ragged.try_for(cx, ref.site, item)
            cx.heap.admit([item])
            raise
    if growth.element is None:
        make_buffers(cx, growth, element, ref.born)
    elif element is not growth.element:
        cx.decisions.growing[ref.site] = kinds_of(cx, element)
        raise Restart
    for buffer, value in zip(growth.buffers, merger.fit(element, item, cx.state), strict=True):
        if length is not None and ref.site in cx.decisions.popped:
            # The buffer keeps its greatest length, which its shadow needs.
            b.emit(
                Kind.RESERVE, [buffer, b.map("maximum", b.make(Kind.LENGTH, [buffer], I64), length)]
            )
        elif length is not None:
            b.emit(Kind.RESERVE, [buffer, length])
        b.write(buffer, [index], b.like(Kind.BORROW, value) if value.shape else value)


def make_buffers(cx: Context, growth: Growth, element: Abstract, block: Block) -> None:
    growth.element = element
    cx.late_lists += [block] * growth.was_missed
    with cx.b.inside(block):
        for hole in holes(element):
            shape = LONGEST_AXIS, *hole.shape
            growth.buffers.append(cx.b.make(Kind.GROWABLE, (), hole.dtype, shape))


def _is_storable(element: Abstract) -> bool:
    kinds = Num | Arr | Compound | Choice | Either | Maybe | Static
    return all(isinstance(part, kinds) for part in parts_of(element))


def load_element(cx: Context, growth: Growth, index: Value) -> Abstract:
    if growth.element is None:
        growth.was_missed = True
        raise Dead("an index is out of range")
    rows = [cx.b.row(buffer, [index]) for buffer in growth.buffers]
    parts = (cx.b.like(Kind.BORROW, row) if row.shape else row for row in rows)
    return ragged.unpacked(cx, fill(growth.element, parts))


def columns(cx: Context, ref: Ref) -> list[Value]:
    """A copy of each buffer of a list, as far as it is filled."""
    assert ref.growth is not None
    length = (cx.state.get(ref) or cx.inputs.initial(ref)).value  # type: ignore[attr-defined]
    return [filled_part(cx, whole, length) for whole in ref.growth.buffers]


def filled_part(cx: Context, buffer: Value, length: Value) -> Value:
    rest = buffer.shape[1:]
    return cx.b.copy(cx.b.view(buffer, [1] + [ALL] * len(rest), [ZERO], [length, *rest]))
