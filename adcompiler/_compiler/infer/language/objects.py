"""Attributes of modules, classes, instances, arrays and containers, and the making of instances."""

import abc
import dataclasses
import enum
import functools
import operator
import types
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary import purity, runtime
from adcompiler._compiler.infer.boundary.guards import PARENT
from adcompiler._compiler.infer.boundary.inputs import constant
from adcompiler._compiler.infer.boundary.kinds import builtin_base, is_plain_class
from adcompiler._compiler.infer.boundary.links import can_change
from adcompiler._compiler.infer.boundary.names import name_of
from adcompiler._compiler.infer.calls.table import METHODS, handles
from adcompiler._compiler.infer.context import Context, Dead, Kwargs
from adcompiler._compiler.infer.language import containers, gathered, iteration, row_writes
from adcompiler._compiler.infer.language.regions import branch
from adcompiler._compiler.infer.lessons import attribute_label
from adcompiler._compiler.infer.numeric import complex_numbers, conversion, indexing
from adcompiler._compiler.infer.phrases import member_phrase
from adcompiler._compiler.infer.values import (
    HELD,
    NONE,
    Abstract,
    Arr,
    Closure,
    Column,
    Fields,
    Flat,
    Intrinsic,
    Maybe,
    Mixed,
    Num,
    Opaque,
    Range,
    Record,
    Ref,
    Row,
    Slice,
    Static,
    Stream,
    Text,
    Tup,
    Unread,
    bind,
    class_of,
    describe,
    describe_one,
    has_typed_methods,
    is_emulated,
    method_of,
)
from adcompiler._compiler.ir.nodes import FALSE, ONE, Kind, real_dtype
from adcompiler._compiler.ir.templates import Name, Template, call, evaluate
from adcompiler._library import registry
from adcompiler._library.python import emulated

_BUILT_IN = types.WrapperDescriptorType, types.MethodDescriptorType
_CALLS_A_CLASS = vars(type)["__call__"]
_NUMERIC = np.ndarray, np.float64, int
COMPARISONS = {f"__{name}__": getattr(operator, name) for name in ("eq", "lt", "le", "gt", "ge")}
_CONSTANT_MODULES = ("math", "cmath", "numpy")


@dataclasses.dataclass(frozen=True, eq=False)
class Super(Abstract):
    instance: Abstract
    after: Static


def reach(cx: Context, owner: Static, step: Template) -> Abstract:
    """What an expression over a known object gives, guarded if the object is the user's."""
    if owner.path is not None:
        return cx.inputs.follow(owner.path, step)
    return constant(evaluate(step.filled(lambda _: Name("owner")), {"owner": owner.obj}))


def is_instance(x: Abstract) -> bool:
    """Whether it is of a class whose methods have source."""
    return isinstance(x, Ref | Record | Tup) and x.cls.obj not in (list, dict, tuple)


def class_member(cx: Context, cls: Static, name: str, after: Static | None = None) -> Static | None:
    """Not yet loaded: a descriptor has no abstract value of its own."""
    found = runtime.member(cls.obj, name, after and after.obj)  # type: ignore[arg-type]
    if methods := registry.typed_methods(cls.obj):
        own = runtime.member(methods, name)
        if name not in vars(methods) and own is not found:
            cx.refuse(f"{member_phrase(cls.obj.__name__, name)} has no native form", is_cheap=True)
        return None if own is runtime.ABSENT else Static(own)
    if cls.path is None:
        return None if found is runtime.ABSENT else Static(found)
    _expect_unshared(cx, name)
    skipped = [after.path.var] if after and after.path else []
    step = call("member", PARENT, name, *skipped)
    path = cx.guards.step(cls.path, step, cls.path.label.attribute(name))
    cx.guards.same_type(path)
    if can_change(type(found)) and not (isinstance(found, type) or purity.is_standard(type(found))):
        # It might become a descriptor.
        kind = cx.guards.step(path, call("type", PARENT))
        for hook in ("__get__", "__set__"):
            cx.guards.same_type(cx.guards.step(kind, call("member", PARENT, hook)))
    return None if found is runtime.ABSENT else Static(found, path)


def _expect_unshared(cx: Context, name: str) -> None:
    if (shared := cx.decisions.lessons.boxed) and attribute_label(name) in shared:
        cx.refuse(f"a line that runs in Python may set `{name}` of a class or a module")


def applied(cx: Context, member: Static, instance: Abstract | None, cls: Static) -> Abstract:
    """A class's member, as it is seen from the class or from an instance."""
    kind = type(member.obj)
    if kind is staticmethod:
        return reach(cx, member, PARENT.attribute("__func__"))
    if kind is classmethod:
        return bind(reach(cx, member, PARENT.attribute("__func__")), cls)
    if kind is property and instance is not None:
        return cx.call(reach(cx, member, PARENT.attribute("fget")), [instance], {})
    if kind.__name__ == "_tuplegetter" and isinstance(instance, Tup):
        return instance.items[member.obj.__reduce__()[1][0]]
    if member.obj is object.__init__:
        return Intrinsic(lambda cx: NONE) if instance else Intrinsic(lambda cx, instance: NONE)
    binds = kind in (types.FunctionType, purity.MEMOISED) or hasattr(kind, "typed_as")
    if kind in _BUILT_IN and builtin_base(cls.obj):
        return Static(member.obj) if instance is None else bind(Static(member.obj), instance)
    if instance is not None and kind is types.GetSetDescriptorType:
        if result := cx.builtin_attribute(instance, member.obj.__name__):
            return result
    if kind is functools.cached_property and isinstance(instance, Ref) and instance.path is None:
        return _cached(cx, member, instance)
    if _has_source(kind, "__get__") and not binds:
        return _descriptor_call(cx, member, "__get__", instance or NONE, cls)
    if hasattr(kind, "__get__") and not binds:
        cx.refuse(f"an attribute that {describe(cls)} computes has no native form")
    value = reach(cx, member, PARENT) if member.path is None else cx.inputs.load(member.path)
    return method_of(value, instance) if binds and instance is not None else value


def _has_source(descriptor: type, name: str) -> bool:
    is_function = type(runtime.member(descriptor, name)) is types.FunctionType
    return is_function and is_plain_class(descriptor) and not purity.is_standard(descriptor)


def _descriptor_call(cx: Context, member: Static, name: str, *args: Abstract) -> Abstract:
    descriptor = cx.force(reach(cx, member, PARENT) if member.path is None else Unread(member.path))
    method = special(cx, descriptor, name) or cx.refuse(
        f"{describe(descriptor)} has no native form"
    )
    return cx.call(method, args, {})


def _cached(cx: Context, member: Static, instance: Ref) -> Abstract:
    """The first use of a `cached_property`, on an object that typed code has made."""
    value = cx.call(reach(cx, member, PARENT.attribute("func")), [instance], {})
    name = containers.known(cx, reach(cx, member, PARENT.attribute("attrname")), "a name")
    cx.update(instance, Fields.of({**cx.contents(instance).entries, name: value}))
    return value


def special(cx: Context, x: Abstract, name: str) -> Abstract | None:
    """An operator's method, if the class of `x` has one with source."""
    cx.computed_keys += is_emulated(x)
    member = class_member(cx, x.cls, name) if is_instance(x) else None  # type: ignore[attr-defined]
    is_inherited = isinstance(getattr(member, "obj", None), _BUILT_IN)
    if member is None or (is_inherited and not _is_of_builtin_base(member.obj, x)):
        return None
    return applied(cx, member, x, x.cls)  # type: ignore[attr-defined]


def _is_of_builtin_base(method: Any, instance: Any) -> bool:
    return method.__objclass__ is not object and bool(builtin_base(instance.cls.obj))


def find(cx: Context, owner: Abstract, name: str) -> Abstract | None:
    """An attribute, or None if there is certainly none."""
    owner = cx.force(owner)
    if name == "__class__" and not (is_instance(owner) or isinstance(owner, Super)):
        return cx.call(Static(type), [owner], {})
    if isinstance(owner, Static):
        return _of_static(cx, owner, name)
    if isinstance(owner, Num | Arr):
        return _of_array(cx, owner, name)
    if isinstance(owner, Super):
        return _of_super(cx, owner, name)
    if isinstance(owner, Slice | Range) and name in ("start", "stop", "step"):
        return owner.items[("start", "stop", "step").index(name)]
    if isinstance(owner, Closure) and len(owner.items) > 1 and not name.startswith("__"):
        return owner.items[1].entries.get(name)  # type: ignore[attr-defined,no-any-return]
    if isinstance(owner, Stream) and name == "send":
        iteration.ask_for_cursor(cx, owner)
    if isinstance(owner, Text):
        return _bound(METHODS.get((str, name)), owner) or _expect_absent(cx, str, name)
    if isinstance(owner, Opaque):
        if not hasattr(owner.path.obj if owner.path else owner.cls, name):
            return None
        if not callable(getattr(owner.cls, name, None)):
            cx.refuse(f"{member_phrase(owner.cls.__name__, name)} has no native form")
        return bind(Intrinsic(METHODS[Opaque, "any"]), owner, Static(name))
    if not isinstance(owner, Ref | Record | Tup | Column):
        cx.refuse(f"the attribute `{name}` of {describe(owner)} has no native form")
    if name == "__class__":
        return class_of(owner)
    if is_emulated(owner) and cx.in_users_code and not hasattr(class_of(owner).obj, name):
        return None
    if is_emulated(owner):
        cx.computed_keys += 1
        return _of_instance(cx, owner, name) or _expect_absent(cx, class_of(owner).obj, name)
    if is_instance(owner):
        return _of_instance(cx, owner, name)
    if isinstance(owner, Column):
        return _expect_absent(cx, owner.cls.obj, name)
    return _method(cx, owner.cls.obj, name, owner)


def _of_super(cx: Context, owner: Super, name: str) -> Abstract | None:
    instance: Any = owner.instance
    if isinstance(instance, Static) and runtime.library_name(instance.obj):
        found = getattr(super(owner.after.obj, instance.obj), name, None)
        if isinstance(found, types.MethodType):
            return method_of(Static(found.__func__), instance)
    is_class = isinstance(getattr(instance, "obj", None), type)
    cls = instance if is_class else getattr(instance, "cls", None)
    if cls is None or owner.after.obj not in cls.obj.__mro__:
        cx.refuse("super() has no instance")
    member = class_member(cx, cls, name, owner.after)
    return member and applied(cx, member, None if is_class else instance, cls)


def _expect_absent(cx: Context, cls: type, name: str) -> Abstract | None:
    if hasattr(cls, name):
        cx.refuse(f"{member_phrase(cls.__name__, name)} has no native form")
    return None


def _bound(function: Any, owner: Abstract) -> Abstract | None:
    return function and bind(Intrinsic(function), owner)


def _method(cx: Context, cls: type, name: str, owner: Abstract) -> Abstract | None:
    """A compiled class's method, by its handler or its record."""
    if (cls, name) in METHODS:
        return _bound(METHODS[cls, name], owner)
    rule = registry.lookup(method := getattr(cls, name, None))
    return bind(Static(method), owner) if rule else _expect_absent(cx, cls, name)


def _of_instance(cx: Context, owner: Any, name: str) -> Abstract | None:
    if isinstance(owner, Tup) and name in ("_replace", "_asdict"):
        return _bound(METHODS[tuple, name], owner)
    member = class_member(cx, owner.cls, name)
    kind = type(member and member.obj)
    is_slot = kind is types.MemberDescriptorType
    if not isinstance(owner, Tup) and (is_slot or not hasattr(kind, "__set__")):
        if isinstance(owner, Row):
            own = gathered.own_attribute(cx, owner, name)
        elif containers.is_unread(cx, owner):
            own = cx.inputs.own_attribute(owner.path, name)
        else:
            own = cx.contents(owner).entries.get(name)
        is_copy = not isinstance(owner, Ref) or owner.frozen  # as a nested derivative makes
        if issubclass(kind, functools.cached_property) and (is_copy or owner in cx.differentiated):
            cx.refuse(f"the cached property `{name}` may hide what it was computed from")
        if isinstance(own, Maybe) and not own.optional:  # only some paths have set it
            if member is not None and not is_slot:
                return branch(
                    cx,
                    own.present,
                    lambda: own.value,
                    lambda: applied(cx, member, owner, owner.cls),
                )
            cx.check(own.present, f"there is no attribute `{name}`")
            return own.value
        if own is not None or is_slot:
            return own  # type: ignore[no-any-return]
    if member is not None:
        return applied(cx, member, owner, owner.cls)
    fallback = special(cx, owner, "__getattr__")
    return fallback and cx.call(fallback, [Static(name)], {})


def _of_static(cx: Context, owner: Static, name: str) -> Abstract | None:
    obj = owner.obj
    if isinstance(obj, np.dtype) and name in ("kind", "char", "itemsize", "type"):
        return constant(getattr(obj, name))
    if owner in cx.sets and name in ("add", "discard", "remove", "update", "clear"):
        cx.make_table(cx.sets[owner])
    if isinstance(obj, np.ufunc) and hasattr(obj, name):
        return constant(getattr(obj, name))
    if isinstance(obj, str) and (str, name) in METHODS:
        return _bound(METHODS[str, name], owner)
    is_users = isinstance(obj, type) and (is_plain_class(obj) or builtin_base(obj))
    if is_users and can_change(obj) and not name.startswith("__"):
        if member := class_member(cx, owner, name):
            return applied(cx, member, None, owner)
    if isinstance(obj, enum.Enum) and owner.path is not None:
        return _of_member(cx, owner, name)
    if not isinstance(obj, types.ModuleType | type | types.FunctionType | np.ufunc):
        if not runtime.library_name(obj):
            cx.refuse(f"the attribute `{name}` of {describe(owner)} has no native form")
    if owner.path is not None and not purity.is_pure_module(getattr(obj, "__name__", "")):
        _expect_unshared(cx, name)
    if not hasattr(obj, name):
        if owner.path is not None:
            cx.guards.fact(call("hasattr", owner.path.var, name))
        return None
    found = getattr(obj, name)
    if isinstance(obj, types.ModuleType):
        if written := cx.state.get((cx.inputs.objects.get(id(vars(obj))), name)):
            return written
        if obj.__name__ in _CONSTANT_MODULES and (found is None or type(found) is float):
            return constant(cx.guards.fact(owner.path.var.attribute(name)) if owner.path else found)
    if isinstance(found, types.MethodType) and runtime.library_name(obj):
        if rule := registry.lookup(found):
            return Static(rule.target)
        return method_of(Static(found.__func__), Static(obj))
    if owner.path is None:
        if isinstance(obj, type) and isinstance(found, types.BuiltinMethodType):
            if id(obj) not in cx.inputs.origins and (home := name_of(obj)):
                cx.inputs.origins[id(found)] = found, home.attribute(name)
        return constant(found)
    if runtime.library_name(obj):
        cx.refuse(f"the attribute `{name}` of {describe(owner)} has no native form")
    return cx.inputs.follow(owner.path, PARENT.attribute(name))


def _of_member(cx: Context, owner: Any, name: str) -> Abstract | None:
    """Of an enum."""
    cls = cx.inputs.class_of(owner.path)
    member = class_member(cx, cls, name)
    if name in ("name", "value") and member and member.obj is vars(enum.Enum)[name]:
        return cx.inputs.own_attribute(owner.path, f"_{name}_")
    if not hasattr(type(member and member.obj), "__set__"):
        if own := cx.inputs.own_attribute(owner.path, name):
            return own
    if member is None and hasattr(cls.obj, "__getattr__") and class_member(cx, cls, "__getattr__"):
        cx.refuse(f"the attribute `{name}` of {describe(owner)} has no native form")
    return member and applied(cx, member, owner, cls)


def _of_array(cx: Context, owner: Num | Arr, name: str) -> Abstract | None:
    if name in ("real", "imag"):
        return complex_numbers.part(cx, owner, name)
    is_python = isinstance(owner, Num) and owner.python is not FALSE
    if owner.value.is_float and (name == "conjugate" or (name == "conj" and not is_python)):
        if not owner.value.is_complex:
            return Intrinsic(lambda cx: owner)
        changes = {"zero_d": False} if isinstance(owner, Num) else {}
        return Intrinsic(
            lambda cx: replace(owner, value=cx.b.map("conjugate", owner.value), **changes)  # type: ignore[arg-type]
        )
    if isinstance(owner, Num) and is_python:
        if owner.python.const is None:
            cx.conflict("a number may be Python's or NumPy's")
        if owner.loose:
            _expect_absent(cx, int, name)
        if name == "is_integer" and owner.value.dtype.kind == "f":
            return bind(Static(float.is_integer), owner)
        return _expect_absent(cx, {"f": float, "c": complex}.get(owner.value.dtype.kind, int), name)
    if name in ("shape", "ndim", "size", "T"):
        return cx.call(Static(getattr(np, "transpose" if name == "T" else name)), [owner], {})
    if name == "dtype":
        return Static(conversion.array(cx, owner).dtype)
    if name == "itemsize":
        return constant(conversion.array(cx, owner).dtype.itemsize)
    if name == "__array_namespace__" and isinstance(owner, Arr):
        return Intrinsic(lambda cx, api_version=NONE: Static(np))
    if name == "flat" and isinstance(owner, Arr):
        whole = cx.b.like(Kind.BORROW, owner.value)
        flat = cx.b.reshape(whole, [conversion.size_of(cx, whole.shape)])
        return Flat(
            flat.shape[0], lambda k: Num(cx.b.load(flat, [k])), born=cx.b.block, array=owner
        )
    if name == "flags" and isinstance(owner, Arr) and is_in_c_order(owner):
        return instantiate(cx, Static(emulated.ContiguousFlags), (), {})
    if name in ("__getitem__", "__setitem__") and isinstance(owner, Arr):
        return bind(Static(getattr(operator, name)), owner)
    if name == "mT":
        return cx.call(Static(np.swapaxes), [owner, constant(-1), constant(-2)], {})
    if isinstance(owner, Num) and not (owner.zero_d or hasattr(owner.value.dtype.type, name)):
        return None
    return _method(cx, np.ndarray, name, owner)


def store(cx: Context, owner: Abstract, name: str, value: Abstract, plainly: bool = False) -> None:
    """With `plainly`, as `object.__setattr__` does it."""
    owner = cx.force(owner)
    if isinstance(owner, Arr) and owner.value.is_complex and name in ("real", "imag"):
        part = indexing.stored_form(cx, value, real_dtype(owner.value.dtype), owner.value.shape)
        return complex_numbers.store_part(cx, owner, name, part)
    if name == "shape" and conversion.is_array_subclass(owner):
        if getattr(class_member(cx, owner.cls, name), "obj", None) is np.ndarray.shape:  # type: ignore[attr-defined]
            if plainly or not special(cx, owner, "__setattr__"):
                array = reshaped_in_place(cx, conversion.plain_array(cx, owner), value)
                return cx.update(owner, Fields.of({**cx.contents(owner).entries, HELD: array}))  # type: ignore[arg-type]
    is_hidden = is_emulated(owner) and cx.in_users_code
    if not isinstance(owner, Ref | Record) or not is_instance(owner) or is_hidden:
        if isinstance(owner, Num | Arr) and not any(hasattr(cls, name) for cls in _NUMERIC):
            cx.raise_(AttributeError, f"there is no attribute `{name}`")
        cx.refuse(f"an attribute of {describe(owner)} is set")
    if not plainly and (hook := special(cx, owner, "__setattr__")):
        cx.call(hook, [Static(name), value], {})
        return
    member = class_member(cx, owner.cls, name)
    kind = type(member and member.obj)
    has_dict = (registry.typed_methods(owner.cls.obj) or owner.cls.obj).__dictoffset__
    if member is not None and kind is property:
        cx.call(reach(cx, member, PARENT.attribute("fset")), [owner, value], {})
    elif member is not None and _has_source(kind, "__set__"):
        _descriptor_call(cx, member, "__set__", owner, value)
    elif kind is not types.MemberDescriptorType and hasattr(kind, "__set__"):
        cx.refuse(f"setting `{name}` of {describe_one(owner)} has no native form")
    elif kind is not types.MemberDescriptorType and not has_dict:
        cx.raise_(AttributeError, "an object has no such slot")
    elif isinstance(owner, Row):
        row_writes.write(cx, owner, name, value)
    else:
        cx.update(owner, Fields.of({**cx.contents(owner).entries, name: value}))


def is_in_c_order(array: Arr) -> bool:
    """Whether NumPy is certain to hold it so, with no gaps."""
    return array.ordered and array.value.dense


def reshaped_in_place(cx: Context, array: Any, shape: Abstract) -> Abstract:
    """What setting `shape` makes of an array, where that is sure not to need a copy."""
    result = cx.call(Static(np.reshape), [array, shape], {})
    if isinstance(result, Arr) and isinstance(array, Num):
        return result
    if isinstance(result, Arr) and result.value.root is array.value.root and is_in_c_order(array):
        return result
    if isinstance(result, Arr) and len(array.value.shape) == 1:  # it may just gain axes of 1
        whole, (length,) = Slice((NONE, NONE, NONE)), array.value.shape
        index = [whole if dim is length else NONE for dim in result.value.shape]
        if index.count(whole) == 1 and set(result.value.shape) <= {length, ONE}:
            return indexing.get(cx, array, Tup(tuple(index)))
        if length is ONE:
            return indexing.get(cx, array, Tup((NONE,) * (len(index) - 1)))
    cx.refuse("the shape of an array that may not be in C order is set")


def delete(cx: Context, owner: Abstract, name: str) -> None:
    is_own = isinstance(owner, Ref) and is_instance(owner) and owner.path is None
    if is_own and not (is_emulated(owner) or has_typed_methods(owner)):
        member = class_member(cx, owner.cls, name)  # type: ignore[attr-defined]
        is_managed = hasattr(type(member and member.obj), "__set__")
        is_managed |= hasattr(type(member and member.obj), "__delete__")
        if not (is_managed or special(cx, owner, "__delattr__")):
            entries = cx.contents(owner).entries  # type: ignore[arg-type]
            old = entries.pop(name, None)
            if old is None:
                cx.raise_(AttributeError, f"there is no attribute `{name}`")
            if isinstance(old, Maybe) and not old.optional:
                cx.check(old.present, f"there is no attribute `{name}`")
            if not isinstance(old, Mixed):  # which may have been unset
                return cx.update(owner, Fields.of(entries))
    cx.refuse(f"deleting an attribute of {describe(owner)} has no native form")


def instantiate(cx: Context, cls: Static, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    if issubclass(cls.obj, tuple) and hasattr(cls.obj, "_fields"):
        maker: Any = class_member(cx, cls, "__new__")
        made = cx.call(reach(cx, maker, PARENT.attribute("__func__")), [cls, *args], kwargs)
        if cls.obj.__init__ is not object.__init__:
            cx.call(cx.attribute(made, "__init__"), args, kwargs)
        return made
    if cls.obj is types.SimpleNamespace and not args:
        instance: Any = _blank(cx, cls)
        cx.state[instance] = Fields.of(kwargs)
        return cx.heap.placed(instance)
    metaclass: Any = type(cls.obj)
    is_known = is_plain_class(cls.obj) or builtin_base(cls.obj)
    if not is_known or runtime.member(metaclass, "__call__") is not _CALLS_A_CLASS:
        cx.refuse(f"{describe(cls)} has no native form")
    if metaclass not in (type, abc.ABCMeta) and cls.path is not None:
        class_member(cx, cx.inputs.class_of(cls.path), "__call__")  # which guards it
    if has_own_new := type(runtime.member(cls.obj, "__new__")) is staticmethod:
        instance = cx.force(cx.call(cx.attribute(cls, "__new__"), [cls, *args], kwargs))
    elif base := builtin_base(cls.obj):
        cx.inputs.expect_plain(cls, "__new__")
        instance = cx.call(Static(base.__new__), [cls, *args], kwargs)
    else:
        cx.inputs.expect_plain(cls, "__new__")
        instance = _blank(cx, cls)
    if not is_instance(instance):
        cx.refuse(f"{describe(cls)} makes {describe(instance)}")
    initialiser = (
        special(cx, instance, "__init__") if issubclass(instance.cls.obj, cls.obj) else None
    )
    if initialiser:
        cx.call(initialiser, args, kwargs)
    elif (args or kwargs) and cls.obj.__new__ is object.__new__:
        cx.refuse(f"{describe(cls)} has no native form for these arguments")
    return instance if has_own_new else cx.heap.placed(instance)


@handles(object.__new__)
def _blank(cx: Context, cls: Abstract) -> Abstract:
    if not (isinstance(cls, Static) and isinstance(cls.obj, type) and is_plain_class(cls.obj)):
        cx.refuse(f"{describe(cls)} has no native form")
    if getattr(cls.obj, "__abstractmethods__", None):
        raise Dead("a class is abstract")
    cx.inputs.expect_plain(cls, "__getattribute__")
    instance = Ref(cls, cx.b.block, cx.site)
    cx.state[instance] = Fields.of({})
    return instance


def is_generated_new(function: Any) -> bool:
    home = str(function.__globals__.get("__name__"))
    return function.__code__.co_filename == "<string>" and home.startswith("namedtuple_")


def new_tuple(cx: Context, maker: Static, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    """A named tuple's `__new__`, which has no source."""
    cls, given = cx.force(args[0]), cx.bind_arguments(maker, args, kwargs)
    if not isinstance(cls, Static):
        cx.refuse(f"{describe(cls)} is used as a class")
    return Tup(tuple(given[name] for name in cls.obj._fields), cls)


def is_generated_init(function: Any, args: Sequence[Abstract]) -> bool:
    cls = getattr(getattr(args[0], "cls", None), "obj", None) if args else None
    generated = function.__code__.co_filename == "<string>" and function.__name__ == "__init__"
    return generated and dataclasses.is_dataclass(cls)


def initialise(cx: Context, init: Static, args: Sequence[Abstract], kwargs: Kwargs) -> Abstract:
    """A dataclass's `__init__`, which has no source."""
    instance: Any = args[0]
    if runtime.member(instance.cls.obj, "__init__") is not init.obj:
        cx.refuse("a dataclass is initialised through a subclass")
    given = cx.bind_arguments(init, args, kwargs, factories=True)
    frozen, passed_on = instance.cls.obj.__dataclass_params__.frozen, []
    stored = dataclasses.fields(instance.cls.obj)
    parameters = init.obj.__code__.co_varnames
    for field in instance.cls.obj.__dataclass_fields__.values():
        if field not in stored and field.name not in parameters:
            continue  # it is a ClassVar
        value = given.get(field.name)
        source = PARENT.attribute("__dataclass_fields__").item(field.name)
        if value is None and field.default_factory is not dataclasses.MISSING:
            cx.site = (*cx.site, field.name)
            value = cx.call(reach(cx, instance.cls, source.attribute("default_factory")), (), {})
        elif value is None and field.default is not dataclasses.MISSING:
            value = reach(cx, instance.cls, source.attribute("default"))
        if value is not None and field in stored:
            store(cx, instance, field.name, value, plainly=frozen)
        elif value is not None:
            passed_on.append(value)  # it is an InitVar
    if finish := special(cx, instance, "__post_init__"):
        cx.call(finish, passed_on, {})
    return NONE


def compared_fields(function: Any, args: Sequence[Abstract]) -> list[str] | None:
    """If it is a comparison that `dataclass` has made, which has no source, what that compares."""
    name = function.__name__
    if function.__code__.co_filename != "<string>" or name not in COMPARISONS or len(args) != 2:
        return None
    for cls in getattr(getattr(getattr(args[0], "cls", None), "obj", None), "__mro__", ()):
        if vars(cls).get(name) is function and "__dataclass_fields__" in vars(cls):
            return [field.name for field in dataclasses.fields(cls) if field.compare]
    return None


def with_fields(cx: Context, x: Tup, changes: Kwargs) -> Tup:
    names = x.cls.obj._fields
    if set(changes) - set(names):
        raise Dead("a named tuple has no such field")
    return replace(x, items=tuple(map(changes.get, names, x.items)))
