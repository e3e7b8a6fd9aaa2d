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
from adcompiler._compiler.infer.language import containers, objects, operators, subscripts
from adcompiler._compiler.infer.phrases import member_phrase
from adcompiler._compiler.infer.values import (
    HELD,
    NONE,
    Abstract,
    Arr,
    Fields,
    Maybe,
    Num,
    Record,
    Ref,
    Static,
    describe,
    has_typed_methods,
    is_emulated,
)
from adcompiler._library.python import emulated

_DESCRIPTORS = types.WrapperDescriptorType, types.MethodDescriptorType
_CONSTRUCTORS = {id(x.__new__): x for x in (dict, collections.OrderedDict, list, float, np.ndarray)}
_FUNCTIONS: dict[str, Any] = {
    **{f"__{f.__name__}__": f for f in (len, iter, reversed, float, int, bool, abs, round)},
    **{f"__{name}__": getattr(operator, name) for name in ("neg", "pos", "getitem", "contains")},
}
_OPERATORS = {stem: name for name, stem in operators.STEMS.items()}
_ARRAY_HOOKS = "__array_ufunc__", "__array_function__", "__array_wrap__"
_GIVE_PLAIN_RESULTS = set(map(id, (np.array, np.asarray, np.copy, np.shape, np.ndim, np.allclose)))
_GIVE_PLAIN_RESULTS |= set(map(id, (np.linalg.norm, np.linalg.det)))
_PLAIN_OF_ARRAYS = frozenset("shape ndim size dtype item tolist __len__ __float__ __int__".split())
_ALIKE_OF_ARRAYS = frozenset("T copy reshape ravel flatten __getitem__ __neg__ __abs__".split())


def held(cx: Context, x: Abstract) -> Abstract | None:
    if isinstance(x, Ref | Record) and objects.is_instance(x) and builtin_base(x.cls.obj):
        # A sparse matrix in DOK format is a dict too, but typed code holds it another way.
        return None if has_typed_methods(x) else cx.force(cx.contents(x).entries[HELD])
    return None


def _holding(cx: Context, cls: Abstract, part: Abstract) -> Ref:
    is_known = isinstance(cls, Static) and isinstance(cls.obj, type) and builtin_base(cls.obj)
    is_possible = is_known and not getattr(cls.obj, "__abstractmethods__", None)  # type: ignore[attr-defined]
    if not (isinstance(cls, Static) and is_possible and cx.may_use(Structure.SUBCLASSES)):
        cx.refuse(f"{describe(cls)} has no native form")
    cx.inputs.expect_plain(cls, "__getattribute__")
    instance = Ref(cls, cx.b.block, cx.site)
    cx.state[instance] = Fields.of({HELD: part})
    return instance


def _array_of(cx: Context, cls: Any, array: Abstract, parent: Abstract) -> Abstract:
    if not isinstance(array, Arr) or any(
        getattr(cls.obj, hook) is not getattr(np.ndarray, hook) for hook in _ARRAY_HOOKS
    ):
        cx.refuse(f"{describe(cls)} has no native form")
    cx.inputs.expect_plain(cls, *_ARRAY_HOOKS)
    instance = _holding(cx, cls, array)
    if cls.obj.__array_finalize__ is not np.ndarray.__array_finalize__:
        containers.call_method(cx, instance, "__array_finalize__", parent)
    return instance


def _new(
    cx: Context, base: type, cls: Abstract, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    if base is np.ndarray:
        given = map(cx.force, (*args, *kwargs.values()))
        if any(isinstance(x, Arr) and not (x.ordered and x.value.dense) for x in given):
            cx.refuse("an array is made over memory that may not be in C order")
        return _array_of(cx, cls, cx.call(Static(emulated.new_array), args, kwargs), NONE)
    if base is float:
        return _holding(cx, cls, cx.call(Static(float), args, kwargs))
    cx.site = (*cx.site, HELD)
    return _holding(cx, cls, cx.call(Static(list if base is list else dict), (), {}))


def call_builtin(cx: Context, target: Any, args: Sequence[Abstract], kwargs: Kwargs) -> Any:
    """The result of a compiled function that makes or takes such an instance, or else None."""
    if not args:
        return None
    if base := _CONSTRUCTORS.get(id(target)):
        return _new(cx, base, cx.force(args[0]), args[1:], kwargs)
    first, rest = args[0], args[1:]
    part = held(cx, first)
    if target is np.ndarray.view and (cls := _subclass_among(cx, [*rest, *kwargs.values()])):
        view = cx.call(Static(target), [part or first], {})
        return view if cls.obj is np.ndarray else _array_of(cx, cls, view, first)
    if isinstance(part, Arr) and id(target) in _GIVE_PLAIN_RESULTS:
        given = [held(cx, x) or x for x in args]
        return None if "subok" in kwargs else cx.call(Static(target), given, kwargs)
    if part is None or not isinstance(target, _DESCRIPTORS) or target.__objclass__ is object:
        return None
    if isinstance(part, Arr):
        return _of_array(cx, first, part, target.__name__, rest, kwargs)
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
        is_alike = type(other) is type(part) or isinstance(part, Arr)
        if stem in _OPERATORS and is_alike:
            return operators.binary(cx, _OPERATORS[stem], part, other)
        if stem.removeprefix("r") in _OPERATORS and is_alike:
            return operators.binary(cx, _OPERATORS[stem[1:]], other, part)
    if name != stem or (is_ordered and (name == "copy" or not hasattr(dict, name))):
        cx.refuse(f"{member_phrase(describe(owner), name)} has no native form")
    return cx.call(cx.attribute(part, name), args, kwargs)


def _of_array(
    cx: Context, owner: Any, part: Arr, name: str, args: Sequence[Abstract], kwargs: Kwargs
) -> Abstract:
    """An array that comes of an instance is an instance too."""
    if name == "__array_finalize__":
        return NONE
    is_operator = {name.strip("_"), name.strip("_").removeprefix("r")} & _OPERATORS.keys()
    is_flat = name in ("__iter__", "__setitem__") and (
        name != "__iter__" or len(part.value.shape) == 1
    )
    if name in _PLAIN_OF_ARRAYS or is_flat:
        given = [held(cx, x) or x for x in args]
        return _inherited(cx, owner, part, name, given, kwargs)
    others = [x for x in map(cx.force, args) if objects.is_instance(x)]
    if not (is_operator or name in _ALIKE_OF_ARRAYS) or any(
        x.cls.obj is not owner.cls.obj  # type: ignore[attr-defined]
        for x in others
    ):
        cx.refuse(f"{member_phrase(describe(owner), name)} has no native form")
    result = _inherited(cx, owner, part, name, args, kwargs)
    if name == "__getitem__" and isinstance(result, Num) and not result.zero_d:
        return result
    return _array_of(cx, owner.cls, result, owner)


def attribute(cx: Context, instance: Any, name: str) -> Abstract | None:
    """One that compiled code gives."""
    part = held(cx, instance)
    if name == "__dict__" and part is None:
        return _vars(cx, instance)
    if isinstance(part, Num) or (isinstance(part, Arr) and name in _PLAIN_OF_ARRAYS):
        return cx.attribute(part, name)
    if isinstance(part, Arr) and name in _ALIKE_OF_ARRAYS:
        return _array_of(cx, instance.cls, cx.attribute(part, name), instance)
    return None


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
