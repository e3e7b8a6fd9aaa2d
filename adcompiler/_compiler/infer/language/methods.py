"""`list` and `dict`, and their methods."""

import dataclasses
from functools import partial
from typing import Any

from adcompiler._compiler.infer.calls.table import handles, method
from adcompiler._compiler.infer.context import Context, Restart
from adcompiler._compiler.infer.language import (
    constants,
    containers,
    gathered,
    iteration,
    objects,
    subclasses,
    subscripts,
)
from adcompiler._compiler.infer.language.containers import is_a, known, members
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Fields,
    Keys,
    Ref,
    Static,
    Tup,
    describe,
    is_heap_list,
    is_long_list,
    literal,
    python_number,
)
from adcompiler._compiler.ir.nodes import (
    ONE,
)
from adcompiler._compiler.ir.templates import Template
from adcompiler._library.python import emulated, ordering

_EMPTY = Tup(())


@handles(list)
def _list(cx: Context, items: Abstract = _EMPTY) -> Abstract:
    result = containers.new_list(cx)
    containers.extend(cx, result, items)
    return result


@method(list, "append")
def _append(cx: Context, target: Abstract, item: Abstract) -> Abstract:
    containers.append(cx, target, item)
    return NONE


@method(list, "extend")
def _extend(cx: Context, target: Abstract, items: Abstract) -> Abstract:
    containers.extend(cx, target, items)
    return NONE


@method(list, "pop")
def _pop(cx: Context, target: Abstract, index: Abstract = literal(-1)) -> Abstract:  # noqa: B008
    if is_long_list(target) and containers.integer(cx, index).const != -1:
        return cx.call(Static(ordering.pop), [target, _int(cx, index)], {})
    item = subscripts.get_item(cx, target, index)
    if is_heap_list(target):
        cx.heap.set_length(target, cx.b.subtract(cx.heap.length(target), ONE))
        return item
    if isinstance(target, Ref) and target.growth:
        if target.site not in cx.decisions.popped:
            cx.decisions.popped.add(target.site)
            raise Restart
        cx.update(target, python_number(cx.b.subtract(cx.contents(target).value, ONE)))
        return item
    items = members(cx, target)
    del items[known(cx, index, "an index")]
    cx.update(target, Tup(tuple(items)))
    return item


@method(list, "insert")
def _insert(cx: Context, target: Abstract, index: Abstract, item: Abstract) -> Abstract:
    if is_long_list(target):
        return cx.call(Static(ordering.insert), [target, _int(cx, index), item], {})
    items = members(cx, target)
    items.insert(known(cx, index, "an index"), item)
    cx.update(target, Tup(tuple(items)))
    return NONE


def _int(cx: Context, x: Abstract) -> Abstract:
    return python_number(containers.integer(cx, x))


@method(list, "clear")
def _clear(cx: Context, target: Abstract) -> Abstract:
    if is_long_list(target):
        return cx.call(Static(ordering.shorten), [target, literal(0)], {})
    cx.contents(target)  # type: ignore[arg-type]
    cx.update(target, _EMPTY)
    return NONE


method(list, "copy")(lambda cx, items: _list(cx, items))


# Dicts


def entries_of(cx: Context, source: Any) -> dict[Any, Abstract]:
    if is_a(source, dict):
        return cx.contents(source).entries  # type: ignore[no-any-return]
    held = subclasses.held(cx, source)
    if held and is_a(held, dict) and source.cls.obj.__iter__ is dict.__iter__:
        return entries_of(cx, held)
    if objects.is_instance(source) and hasattr(source.cls.obj, "keys"):
        keys = members(cx, containers.call_method(cx, source, "keys"))
        return {containers.key_of(cx, key): subscripts.get_item(cx, source, key) for key in keys}
    pairs = [members(cx, pair) for pair in members(cx, source)]
    if objects.is_instance(source) or any(len(pair) != 2 for pair in pairs):
        cx.refuse(f"{describe(source)} is used as a mapping")
    return {containers.key_of(cx, key): value for key, value in pairs}


@handles(dict)
@method(dict, "copy")
def _dict(cx: Context, source: Abstract = _EMPTY, /, **named: Abstract) -> Abstract:
    if cx.site in cx.decisions.tables and not named:
        table = containers.new_table(cx, emulated.Dict)
        containers.call_method(cx, table, "update", source)
        return table
    with containers.computed_keys_at(cx, cx.site):
        entries = entries_of(cx, source)
    return containers.new_dict(cx, {**entries, **named})


@method(dict, "update")
def _update(
    cx: Context, target: Abstract, source: Abstract = _EMPTY, /, **named: Abstract
) -> Abstract:
    added = entries_of(cx, source)
    cx.update(target, Fields.of({**entries_of(cx, target), **added, **named}))
    return NONE


@method(dict, "pop")
def _pop_key(cx: Context, target: Abstract, key: Abstract, *default: Abstract) -> Abstract:
    containers.key_in(cx, target, key)
    value, entries = subscripts.entry_or(cx, target, key, *default), entries_of(cx, target)
    if entries.pop(containers.key_of(cx, key), None):
        cx.update(target, Fields.of(entries))
    return value


def _dict_view(pick: Any, cx: Context, mapping: Abstract) -> Abstract:
    keys = iteration.sequence(cx, mapping)
    if not keys.unrolled:
        values = gathered.items(cx, gathered.of_table(cx, mapping.path, "values"))  # type: ignore[attr-defined]
        return dataclasses.replace(keys, item=lambda k: pick(keys.item(k), values.item(k)))
    return dataclasses.replace(
        keys,
        item=lambda k: pick(keys.item(k), cx.contents(mapping).items[k.const]),  # type: ignore[arg-type]
    )


@method(dict, "get")
def _get(cx: Context, mapping: Abstract, key: Abstract, default: Abstract = NONE) -> Abstract:
    def form(mapping: Template, *parts: Template) -> Template:
        return mapping.attribute("get").call(*parts)

    typed = partial(subscripts.entry_or, cx)
    return constants.typed_or_evaluated(cx, typed, form, mapping, key, default)


method(dict, "keys")(
    lambda cx, mapping: Keys(**vars(_dict_view(lambda key, value: key, cx, mapping)))
)
method(dict, "values")(lambda cx, mapping: _dict_view(lambda key, value: value, cx, mapping))
method(dict, "items")(lambda cx, mapping: _dict_view(lambda *pair: Tup(pair), cx, mapping))
