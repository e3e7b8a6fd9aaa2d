"""Instances of subclasses of dict, list, float and ndarray, and the `__dict__` of any instance.

Such an instance keeps its built-in part among its attributes, and the methods that it inherits work
on that part. It cannot leave typed code, so only those that typed code makes are held this way.
"""

import collections
import functools
import operator
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.kinds import builtin_base
from adcompiler._compiler.infer.calls.table import handles
from adcompiler._compiler.infer.context import Context, Kwargs, Structure
from adcompiler._compiler.infer.language import (
    array_subclasses,
    containers,
    objects,
    operators,
    subscripts,
)
from adcompiler._compiler.infer.numeric.conversion import is_array_subclass
from adcompiler._compiler.infer.phrases import member_phrase
from adcompiler._compiler.infer.values import (
    HELD,
    NONE,
    Abstract,
    Arr,
    Maybe,
    Num,
    Record,
    Ref,
    Static,
    describe,
    has_typed_methods,
    is_emulated,
    literal,
)
from adcompiler._library.python import emulated

_DESCRIPTORS = types.WrapperDescriptorType, types.MethodDescriptorType
_CONSTRUCTORS = {id(x.__new__): x for x in (dict, collections.OrderedDict, list, float, np.ndarray)}
_FUNCTIONS: dict[str, Any] = {
    **{f"__{f.__name__}__": f for f in (len, iter, reversed, float, int, bool, abs, round)},
    **{f"__{name}__": getattr(operator, name) for name in ("neg", "pos", "getitem", "contains")},
}
_OPERATORS = {stem: name for name, stem in operators.STEMS.items()}


def held(cx: Context, x: Abstract) -> Abstract | None:
    if isinstance(x, Ref | Record) and objects.is_instance(x) and builtin_base(x.cls.obj):
        # A sparse matrix in DOK format is a dict too, but typed code holds it another way.
        return None if has_typed_methods(x) else cx.force(cx.contents(x).entries[HELD])
    return None


def _new(
    cx: Context, base: type, cls: Abstract, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    if base is np.ndarray:
        given = map(cx.force, (*args, *kwargs.values()))
        if any(isinstance(x, Arr) and not (x.ordered and x.value.dense) for x in given):
            cx.refuse("an array is made over memory that may not be in C order")
        return array_subclasses.instance_of(
            cx, cls, cx.call(Static(emulated.new_array), args, kwargs), NONE
        )
    if base is float:
        return array_subclasses.holding(cx, cls, cx.call(Static(float), args, kwargs))
    cx.site = (*cx.site, HELD)
    return array_subclasses.holding(
        cx, cls, cx.call(Static(list if base is list else dict), (), {})
    )


def call_builtin(cx: Context, target: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Any:
    """The result of a compiled function that makes or takes such an instance, or else None."""
    if not args:
        return array_subclasses.call(cx, target, args, kwargs)
    if target is np.matrix or target is np.asmatrix:
        is_shared = target is np.asmatrix
        return array_subclasses.matrix(
            cx, args, kwargs | ({"copy": literal(False)} if is_shared else {})
        )
    if base := _CONSTRUCTORS.get(id(target)):
        return _new(cx, base, cx.force(args[0]), args[1:], kwargs)
    first, rest = args[0], args[1:]
    part = held(cx, first)
    if target is np.ndarray.view and (cls := _subclass_among(cx, [*rest, *kwargs.values()])):
        view = cx.call(Static(target), [part or first], {})
        return view if cls.obj is np.ndarray else array_subclasses.instance_of(cx, cls, view, first)
    if part is None or not isinstance(target, _DESCRIPTORS) or target.__objclass__ is object:
        return array_subclasses.call(cx, target, args, kwargs)
    if is_array_subclass(first):
        return array_subclasses.method(cx, first, target.__name__, rest, kwargs)
    return _inherited(cx, first, part, target.__name__, rest, kwargs)


def _subclass_among(cx: Context, options: list[Abstract]) -> Static | None:
    match list(map(cx.force, options)):
        case [Static(type() as cls) as found] if issubclass(cls, np.ndarray):
            return found
    return None


def _inherited(
    cx: Context, owner: Any, part: Any, name: str, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    stem, cls = name.strip("_"), owner.cls.obj
    if name == "__init__":
        is_list = issubclass(cls, list)
        if not isinstance(part, Ref) or operators.truth(cx, part).const is not False:
            cx.refuse(f"{describe(owner)} is initialised twice")
        method = cx.attribute(part, "extend" if is_list else "update")
        return cx.call(method, args, kwargs) if args or kwargs else NONE
    if name == "__getitem__" and hasattr(cls, "__missing__"):
        return cx.call(Static(emulated.item_or_missing), [owner, part, *args], kwargs)
    if name == "__setitem__" and len(args) == 2:
        subscripts.set_item(cx, part, cx.force(args[0]), args[1])
        return NONE
    if name in _FUNCTIONS:
        return cx.call(Static(_FUNCTIONS[name]), [part, *args], kwargs)
    is_ordered = issubclass(cls, collections.OrderedDict)
    if len(args) == 1 and not is_ordered and name != stem:
        other = held(cx, args[0]) or cx.force(args[0])
        is_alike = type(other) is type(part)
        if stem in _OPERATORS and is_alike:
            return operators.binary(cx, _OPERATORS[stem], part, other)
        if stem.removeprefix("r") in _OPERATORS and is_alike:
            return operators.binary(cx, _OPERATORS[stem[1:]], other, part)
    if name != stem or (is_ordered and (name == "copy" or not hasattr(dict, name))):
        cx.refuse(f"{member_phrase(describe(owner), name)} has no native form")
    return cx.call(cx.attribute(part, name), args, kwargs)


def attribute(cx: Context, instance: Any, name: str) -> Abstract | None:
    """One that compiled code gives."""
    part = held(cx, instance)
    if name == "__dict__" and part is None:
        return _vars(cx, instance)
    if is_array_subclass(instance):
        return array_subclasses.attribute(cx, instance, name)
    return cx.attribute(part, name) if isinstance(part, Num) else None


def _instance(cls: type, cx: Context, /, *args: Abstract, **kwargs: Abstract) -> Abstract:
    return objects.instantiate(cx, Static(cls), args, kwargs)


for _cls in collections.OrderedDict, types.SimpleNamespace:
    handles(_cls)(functools.partial(_instance, _cls))


@handles(vars)
def _vars(cx: Context, instance: Any) -> Abstract:
    is_own = isinstance(instance, Ref | Record) and objects.is_instance(instance)
    if not is_own or is_emulated(instance) or builtin_base(instance.cls.obj):
        cx.refuse(f"the attributes of {describe(instance)} have no native form as a dict")
    has_slots = any(
        "__slots__" in vars(base) and base.__slots__ for base in instance.cls.obj.__mro__
    )
    if has_slots or not instance.cls.obj.__dictoffset__ or not cx.may_use(Structure.EMULATED):
        cx.refuse(f"the attributes of {describe(instance)} have no native form as a dict")
    return objects.instantiate(cx, Static(emulated.Attributes), [instance], {})


@handles(emulated.attributes_of)
def _attributes_of(cx: Context, instance: Any) -> Abstract:
    fields = cx.contents(instance)
    if any(isinstance(x, Maybe) and not x.optional for x in fields.items):
        cx.refuse(f"{describe(instance)} does not have the same attributes on every path")
    return containers.new_dict(cx, fields.entries)


@handles(emulated.set_attributes)
def _set_attributes(cx: Context, instance: Abstract, entries: Ref) -> Abstract:
    cx.update(instance, cx.contents(entries))
    return NONE
