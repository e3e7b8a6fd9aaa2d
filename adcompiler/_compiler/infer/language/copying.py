"""`copy.copy` and `copy.deepcopy`, of what does not say how it is to be copied."""

import copy
import copyreg
import enum
import types
from dataclasses import replace
from functools import partial
from typing import Any

from adcompiler._compiler.infer.boundary import runtime
from adcompiler._compiler.infer.boundary.kinds import is_plain_class
from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context, NeedsOriginals
from adcompiler._compiler.infer.language import containers, objects, subscripts
from adcompiler._compiler.infer.language.regions import branch
from adcompiler._compiler.infer.numeric.arrays import copy_of
from adcompiler._compiler.infer.values import (
    NONE,
    UNBOUND,
    Abstract,
    Arr,
    Choice,
    Closure,
    Fields,
    Handle,
    Maybe,
    Num,
    Record,
    Ref,
    Site,
    Static,
    Tup,
    describe,
    describe_one,
    has_typed_methods,
    is_emulated,
    is_long_list,
    literal,
)
from adcompiler._compiler.ir.templates import call
from adcompiler._library.python import emulated

_HOOKS = "reduce_ex reduce getstate setstate getnewargs getnewargs_ex new".split()
_DEEPEST = 10  # levels of objects in long lists, which ends the copying of a tree
_ATOMS = type(None), str, bytes, type, types.FunctionType, types.BuiltinFunctionType, enum.Enum


def _is_atom(x: Abstract) -> bool:
    is_constant = isinstance(x, Static) and isinstance(x.obj, _ATOMS)
    return is_constant or isinstance(x, Choice | Closure)


def _copied_array(cx: Context, x: Num | Arr) -> Abstract:
    made = copy_of(cx, x)
    return replace(made, ordered=x.ordered) if isinstance(x, Arr) else made  # type: ignore[type-var]


def _blank(cx: Context, x: Any, hook: str) -> Any:
    """An empty container of the same class."""
    cx.heap.admit([x] * (type(x) is Record))  # which may stand for one container or for two
    if not isinstance(x, Ref | Handle) or is_long_list(x) or is_emulated(x) or has_typed_methods(x):
        cx.refuse(f"a copy of {describe(x)} has no native form")
    if x.cls.obj not in (list, dict, types.SimpleNamespace):
        if not is_plain_class(x.cls.obj):
            cx.refuse(f"a copy of {describe(x)} has no native form")
        for name in (hook, *(f"__{name}__" for name in _HOOKS)):
            member = objects.class_member(cx, x.cls, name)
            is_own = member and member.obj is not runtime.member(object, name)
            if is_own or x.cls.obj in copyreg.dispatch_table:  # type: ignore[attr-defined]
                cx.refuse(f"{describe(x)} is copied in a way of its own")
    return containers.new_list(cx) if x.cls.obj is list else Ref(x.cls, cx.b.block, cx.site)


def _fill(cx: Context, blank: Ref, contents: Any) -> Abstract:
    if isinstance(contents, Fields):
        cx.state[blank] = contents
        return cx.heap.placed(blank)
    for item in contents.items:
        containers.append(cx, blank, item)
    return blank


@handles(copy.copy)
def _copy(cx: Context, x: Any) -> Abstract:
    if isinstance(x, Num | Arr):
        return _copied_array(cx, x)
    if _is_atom(x) or (isinstance(x, Tup) and x.cls.obj is tuple):
        return x  # type: ignore[no-any-return]
    if own := objects.special(cx, x, "__copy__"):
        return cx.call(own, (), {})
    if containers.is_a(x, list) or containers.is_a(x, dict):
        return containers.call_method(cx, x, "copy")
    return _fill(cx, _blank(cx, x, "__copy__"), cx.contents(x))


@handles(copy.deepcopy)
def _deepcopy(cx: Context, x: Abstract) -> Abstract:
    made: dict[Any, Abstract] = {}  # what is reached twice is copied once
    originals: dict[Any, Arr] = {}
    site = cx.site
    seen: Abstract = NONE
    if cx.decisions.heap.members:
        seen = containers.new_table(cx, emulated.Set)

    def deep(x: Any) -> Abstract:
        if isinstance(x, Maybe):
            return replace(x, value=deep(x.value))
        x = cx.force(x)
        key = cx.cells.of.get(x, x.value if isinstance(x, Arr) else x)
        if _is_atom(x) or (isinstance(x, Num) and not x.zero_d):
            return x  # type: ignore[no-any-return]
        if isinstance(x, Tup | Fields):
            return replace(x, items=tuple(map(deep, x.items)))
        if isinstance(x, Arr) and originals.setdefault(key, x) is not x:
            reason = "an array is copied together with what may be a view of all of it"
            raise NeedsOriginals(reason, cx.b.where, cx.behind)
        if key not in made and (isinstance(x, Handle) or is_long_list(x)):
            made[key] = _deep_in_buffers(cx, x, seen, (*site, len(made)))
        elif key not in made and isinstance(x, Num | Arr):
            made[key] = _copied_array(cx, x)
        elif key not in made:
            cx.site = (*site, len(made))
            made[key] = blank = _blank(cx, x, "__deepcopy__")
            made[key] = _fill(cx, blank, deep(cx.contents(x)))
        return made[key]

    result = deep(x)
    _expect_distinct(cx, [key for key, own in made.items() if isinstance(own, Arr)])
    return result


def _deep_in_buffers(cx: Context, x: Abstract, seen: Abstract, site: Site) -> Abstract:
    """Of what long lists hold. `seen` has the heap's objects so far, and none may come twice."""
    if isinstance(x, Maybe):
        cx.site, absent = (*site, "present"), NONE if x.optional else UNBOUND
        copied = partial(_deep_in_buffers, cx, x.value, seen, site)
        return branch(cx, x.present, copied, lambda: absent)
    if _is_atom(x) or (isinstance(x, Num) and not x.zero_d):
        return x
    if isinstance(x, Tup | Fields):
        parts = (_deep_in_buffers(cx, y, seen, (*site, k)) for k, y in enumerate(x.items))
        return replace(x, items=tuple(parts))
    if isinstance(x, Handle) and len(site) < _DEEPEST + len(cx.frame.site):
        key = Tup((literal(cx.heap.number_of(x.pool)), *x.items))
        is_new = cx.b.negate(subscripts.contains(cx, seen, key))
        cx.check(is_new, "an object is copied together with itself")
        containers.call_method(cx, seen, "add", key)
    elif isinstance(x, Handle) or not is_long_list(x) or len(site) > len(cx.frame.site) + 2:
        cx.heap.admit([x] * (type(x) is Record))
        cx.refuse(f"a deep copy of {describe_one(x)} in a long list has no native form")
    cx.site = site
    if not is_long_list(x):
        contents = _deep_in_buffers(cx, cx.contents(x), seen, site)  # type: ignore[arg-type]
        cx.site = site
        return _fill(cx, _blank(cx, x, "__deepcopy__"), contents)
    result = containers.new_list(cx)

    def add(item: Abstract) -> None:
        containers.append(cx, result, _deep_in_buffers(cx, item, seen, (*site, "item")))

    cx.iterate(x, add)
    return result


def _expect_distinct(cx: Context, arrays: list[Any]) -> None:
    """If two are one object, then their copies are one too."""
    paths = [path for value in arrays if (path := cx.inputs.parameters.get(value.root))]
    roots = [value.root for value in arrays if value.root not in cx.inputs.parameters]
    is_merged = any(root.op is None or root.op.blocks for root in roots)
    is_shared = len(paths) > 1 and not cx.guards.fact(call("distinct", *(p.var for p in paths)))
    if is_shared or (is_merged and len(arrays) > 1):
        reason = "two arrays that may be one are copied together"
        raise NeedsOriginals(reason, cx.b.where, cx.behind)
