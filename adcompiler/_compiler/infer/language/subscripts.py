"""Subscripts, `in`, and the look-up of a key that may be computed."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.kinds import is_key
from adcompiler._compiler.infer.context import (
    Conflict,
    Context,
    Dead,
    Restart,
    Structure,
)
from adcompiler._compiler.infer.language import (
    constants,
    containers,
    elements,
    gathered,
    iteration,
    objects,
)
from adcompiler._compiler.infer.language.constants import fold
from adcompiler._compiler.infer.language.containers import is_a, known, members
from adcompiler._compiler.infer.language.operators import binary, equal, for_each_option, truth
from adcompiler._compiler.infer.language.regions import branch, each_option, one_of
from adcompiler._compiler.infer.numeric import (
    conversion,
    indexing,
    scalar_indexing,
)
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Choice,
    Column,
    Fields,
    Flat,
    Handle,
    Lazy,
    Num,
    Range,
    Record,
    Ref,
    Slice,
    Span,
    Static,
    Tup,
    describe,
    describe_one,
    is_heap_list,
    is_long_list,
    literal,
    python_number,
)
from adcompiler._compiler.ir.nodes import FALSE, ZERO, Kind, Value, const
from adcompiler._compiler.ir.templates import Template, infix
from adcompiler._errors import Untypable
from adcompiler._library import registry
from adcompiler._library.python import emulated, ordering

_MOST_TRIED = 64  # items, among which branches choose by a computed key or index
_FEW_NUMBERS = 16


def get_item(cx: Context, owner: Abstract, index: Abstract) -> Abstract:
    def typed(owner: Abstract, index: Abstract) -> Abstract:
        if constants.is_table(owner):
            if found := containers.outside_entry(cx, owner.path, index):  # type: ignore[attr-defined]
                return found
        return _get_item(cx, cx.force(owner), cx.force(index))

    return constants.typed_or_evaluated(cx, typed, Template.item, owner, index)


def _with_numbers(cx: Context, index: Abstract) -> Abstract:
    if type(index) is Tup:
        return Tup(tuple(containers.as_number(cx, item) for item in index.items))
    return containers.as_number(cx, index)


def _get_item(cx: Context, owner: Abstract, index: Abstract) -> Abstract:
    if isinstance(owner, Arr):
        index = _with_numbers(cx, index)
        found = cx.shown_as(
            operator.getitem, [owner, index], lambda: indexing.get(cx, owner, index)
        )
        entries = index.items if isinstance(index, Tup) else [index]
        if isinstance(found, Arr) and any(getattr(k, "zero_d", False) for k in entries):
            return Arr(cx.b.like(Kind.BORROW, found.value), False)  # such an index may make a copy
        return found
    if isinstance(owner, Flat) and not isinstance(index, Tup):
        found = _get_item(cx, containers.call_method(cx, owner.array, "ravel"), index)
        return Arr(cx.b.copy(found.value)) if isinstance(found, Arr) else found
    if isinstance(owner, Num):
        return scalar_indexing.read(cx, owner, index)
    if method := objects.special(cx, owner, "__getitem__"):
        return cx.call(method, [index], {})
    if is_a(owner, dict):
        return entry_or(cx, owner, index)
    if isinstance(owner, Static) and registry.lookup(
        item := getattr(type(owner.obj), "__getitem__", None)
    ):
        return cx.call(Static(item), [owner, index], {})
    if isinstance(owner, Static) and isinstance(owner.obj, str | bytes):
        return fold(cx, operator.getitem, owner, index)
    if isinstance(owner, Static) and owner.obj is np.s_:
        return index
    if not (isinstance(owner, Tup | Column | Range | Span) or is_a(owner, list)):
        cx.refuse(f"a subscript of {describe(owner)} has no native form")
    items = iteration.sequence(cx, owner)
    if isinstance(index, Slice):
        return _slice(cx, owner, items, index)
    position = containers.position(cx, containers.integer(cx, index), items.length)
    if items.unrolled and position.const is None:
        parts = [cx.force(item) for item in members(cx, owner)]
        if not parts:
            raise Dead("an index is out of range")
        kinds = {(x.value.dtype, x.python, x.loose) if isinstance(x, Num) else None for x in parts}
        if len(kinds) == 1 and None not in kinds:
            table = conversion.stacked(cx, parts, parts[0].value.dtype)  # type: ignore[arg-type,attr-defined]
            return Num(cx.b.load(table.value, [position]), *kinds.pop()[1:])  # type: ignore[index]
        if all(isinstance(x, Handle) for x in parts):
            containers.make_growing(cx, owner)
        if len(parts) <= _MOST_TRIED and not any(isinstance(x, Ref) for x in parts):
            if _varies(cx, index):
                return one_of(cx, position, [lambda x=x: x for x in parts])  # type: ignore[misc]
        try:
            cx.known_integer(containers.integer(cx, index), f"an index into {describe_one(owner)}")
        except Untypable:
            cx.heap.admit(parts)
            raise
    return items.item(position)


def _slice(cx: Context, owner: Any, items: Any, piece: Slice) -> Abstract:
    if isinstance(owner, Range):
        cx.refuse("a slice of a range has no native form")
    if items.unrolled:
        parts = members(cx, owner)[known(cx, piece, "a slice of a tuple or a list")]
        return containers.new_list(cx, parts) if is_a(owner, list) else Tup(tuple(parts))
    if isinstance(owner, Column):
        view = indexing.select(cx, owner.value, piece).view
        return Column(view, owner.cls, owner.python)
    start, count, step = indexing.slice_bounds(cx, piece, items.length)
    if isinstance(owner, Span) and step == 1:
        first = cx.b.add(owner.items[0].value, start)  # type: ignore[attr-defined]
        return replace(owner, items=(python_number(first), python_number(count)))
    if owner.cls.obj is tuple:
        cx.refuse("a slice of a long tuple has a step")
    result, b = containers.new_list(cx), cx.b
    picked = iteration.Lazy(count, lambda k: items.item(b.add(start, b.multiply(k, const(step)))))
    containers.extend(cx, result, picked)
    return result


def set_item(cx: Context, owner: Abstract, index: Abstract, value: Abstract) -> None:
    if isinstance(owner, Arr):
        return indexing.assign(cx, owner, _with_numbers(cx, index), cx.force(value))
    if isinstance(owner, Flat) and not isinstance(index, Tup):
        return _set_flat(cx, owner.array, index, value)
    if isinstance(owner, Num):
        return scalar_indexing.assign(cx, owner, index, cx.force(value))
    if method := objects.special(cx, owner, "__setitem__"):
        cx.call(method, [index, value], {})
    elif isinstance(owner, Ref | Record) and owner.cls.obj is dict:
        entries = {**cx.contents(owner).entries, containers.key_in(cx, owner, index): value}
        cx.update(owner, Fields.of(entries))
    elif isinstance(owner, Ref | Record) and owner.cls.obj is list and not isinstance(index, Slice):
        _set_element(cx, owner, containers.integer(cx, index), value)
    elif is_long_list(owner) and isinstance(index, Slice):
        start, count, step = indexing.slice_bounds(cx, index, iteration.sequence(cx, owner).length)
        bounds = python_number(start), python_number(count), literal(step)
        cx.call(Static(ordering.assign_slice), [owner, *bounds, value], {})
    elif isinstance(owner, Ref) and owner.cls.obj is list:
        if is_long_list(value):
            containers.make_growing(cx, owner)
        items, new = members(cx, owner), members(cx, value)
        try:
            items[known(cx, index, "a slice of a list")] = new
        except ValueError:
            cx.raise_(ValueError, "the lengths do not match")
        cx.update(owner, Tup(tuple(items)))
    else:
        cx.refuse(f"a write into {describe(owner)} has no native form")


def _set_flat(cx: Context, array: Arr, index: Abstract, value: Abstract) -> None:
    """NumPy repeats values that are too few. Here a check of the shapes fails."""
    source: Abstract = conversion.numeric(cx, value, array.value.dtype)
    if isinstance(source, Arr) and source.value.root is array.value.root:
        cx.refuse("an array is written through `flat` with its own elements")
    if isinstance(source, Arr) and not isinstance(index, Num):
        source = containers.call_method(cx, source, "ravel")
    if objects.is_in_c_order(array):
        return set_item(cx, containers.call_method(cx, array, "ravel"), index, source)
    cx.call(Static(emulated.set_flat), [array, index, source], {})


def _set_element(cx: Context, owner: Ref | Record, index: Value, value: Abstract) -> None:
    position = containers.position(cx, index, iteration.sequence(cx, owner).length)
    if is_heap_list(owner):
        return cx.heap.set_item(owner, position, value)
    if isinstance(owner, Record):
        cx.refuse_change(owner)
    if owner.growth:
        cx.update(owner, cx.contents(owner))
        return elements.store_element(cx, owner, position, value)
    if position.const is None:
        containers.make_growing(cx, owner)
        cx.known_integer(index, "an index into a list")
        raise Restart
    items = members(cx, owner)
    items[position.const] = value
    cx.update(owner, Tup(tuple(items)))


# Look-ups


def contains(cx: Context, container: Abstract, item: Abstract) -> Value:
    def typed(container: Abstract, item: Abstract) -> Abstract:
        return python_number(_contains(cx, cx.force(container), cx.force(item)))

    def form(container: Template, item: Template) -> Template:
        return infix("in", item, container)

    return truth(cx, constants.typed_or_evaluated(cx, typed, form, container, item))


def _contains(cx: Context, container: Abstract, item: Abstract) -> Value:
    if isinstance(item, Choice):
        return for_each_option(cx, item, partial(contains, cx, container))
    if method := objects.special(cx, container, "__contains__"):
        return truth(cx, cx.call(method, [item], {}))
    if is_a(container, dict):
        present, absent = literal(True), literal(False)
        return truth(cx, look_up(cx, container, item, lambda _: present, lambda: absent))
    is_view = isinstance(container, Lazy) and not container.unrolled
    if is_view or is_long_list(container) or isinstance(container, Column | Span):
        return truth(cx, cx.call(Static(emulated.holds), [container, item], {}))
    if isinstance(container, Static) and type(container.obj) in (set, frozenset):
        if _varies(cx, item) and all(map(is_key, container.obj)):
            container = containers.adopt(cx, tuple(sorted(container.obj, key=repr)))
    if isinstance(container, Static):
        return truth(cx, fold(cx, operator.contains, container, item))
    if isinstance(container, Arr):
        return truth(cx, cx.call(Static(np.any), [binary(cx, "equal", container, item)], {}))
    found = FALSE
    for candidate in members(cx, container):
        found = cx.b.map("bitwise_or", found, equal(cx, candidate, item))
    return found


def _varies(cx: Context, key: Abstract) -> bool:
    """Whether it is a key that is not known before the call."""
    try:
        containers.key_of(cx, key)
    except Untypable as error:
        if isinstance(error, Conflict) or not containers.is_computed_key(cx, key):
            raise
        cx.computed_keys += 1
        return True
    return False


def index_tables(cx: Context) -> None:
    """Starts the program with a hash table for each of the caller's dicts that it searches."""
    for path in cx.decisions.indexed:
        cx.site = (path,)
        keys = gathered.of_table(cx, path, "keys")
        cx.indexes[path] = cx.call(Static(emulated.positions), [keys], {})
    cx.site = ()


def look_up(
    cx: Context,
    mapping: Any,
    key: Abstract,
    found: Callable[[Abstract], Abstract],
    missing: Callable[[], Abstract],
) -> Abstract:
    """In a dict with constant keys, each of which is tried in turn if `key` is computed."""
    if isinstance(name := cx.force(key), Choice):
        return each_option(cx, name, lambda option: look_up(cx, mapping, option, found, missing))
    if not _varies(cx, key):
        value = containers.entry(cx, mapping, key)
        return missing() if value is None else found(value)
    # Branches choose among a few numbers, but not among lists of other lengths.
    held = mapping.path.obj.values() if getattr(mapping, "path", None) else ()
    least = _FEW_NUMBERS + 1 if all(isinstance(x, float | int) for x in held) else 1
    if gathered.is_large_table(cx, mapping, least) and cx.may_use(Structure.EMULATED):
        if mapping.path not in cx.decisions.indexed:
            cx.decisions.indexed[mapping.path] = None
            raise Restart
        values = gathered.items(cx, gathered.of_table(cx, mapping.path, "values"))
        place: Any = containers.call_method(cx, cx.indexes[mapping.path], "get", key, literal(-1))
        is_there = cx.b.map("greater_equal", place.value, ZERO)
        return branch(cx, is_there, lambda: found(values.item(place.value)), missing)
    entries = cx.contents(mapping).entries
    if len(entries) > _MOST_TRIED or not entries:
        containers.key_in(cx, mapping, key)
    tests = [equal(cx, containers.adopt(cx, own), key) for own in entries]
    return _first_of(cx, tests, [partial(found, value) for value in entries.values()], missing)


def _first_of(
    cx: Context,
    tests: Sequence[Value],
    sides: Sequence[Callable[[], Abstract]],
    otherwise: Callable[[], Abstract],
) -> Abstract:
    """The side of the first test that holds."""
    b, chosen = cx.b, const(len(tests))
    for k in reversed(range(len(tests))):
        chosen = b.map("where", tests[k], const(k), chosen)
    return one_of(cx, chosen, [*sides, otherwise])


def entry_or(cx: Context, mapping: Any, key: Abstract, default: Abstract | None = None) -> Abstract:
    return look_up(
        cx, mapping, key, lambda x: x, lambda: default or cx.raise_(KeyError, "a key is missing")
    )
