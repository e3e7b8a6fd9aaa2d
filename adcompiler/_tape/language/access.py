"""Subscripts and attributes, as rewritten code calls them.

Python would run a class's special methods unrecorded, so each is looked up and called here.
"""

import functools
import gc
import operator
import sys
import weakref
from collections import OrderedDict, defaultdict
from types import CellType, FunctionType, GetSetDescriptorType, MappingProxyType, ModuleType
from typing import Any

import numpy as np

from adcompiler._library import registry
from adcompiler._library.registry import Function
from adcompiler._stand_ins import original
from adcompiler._tape import caches
from adcompiler._tape.calls import opaque, sparse_patterns
from adcompiler._tape.calls.dispatch import (
    CONTAINERS,
    call,
    copies_of,
    handles,
    python_method,
)
from adcompiler._tape.calls.items import read_elements, write_elements
from adcompiler._tape.calls.reach import ATOMS, SCALARS, behind_proxy, reaches_active
from adcompiler._tape.calls.watching import watch_class
from adcompiler._tape.language.cached_properties import get_cached
from adcompiler._tape.memory import field_of
from adcompiler._tape.recording import is_active, state
from adcompiler._tape.refusals import refuse
from adcompiler._tape.steps import note_external, protect

_PLAIN = (CONTAINERS - {defaultdict, MappingProxyType}) | ATOMS
_PLAIN_OWNERS = _PLAIN | {ModuleType, FunctionType}
_STORES: tuple[type, ...] = (*CONTAINERS, type)
_OF_THE_MEMORY = "base", "flags"  # a differentiated array is a view of the caller's
_POINTERS = {"ctypes", "__array_interface__", "__array_struct__"}
_MISSING = object()

handles(np.ndarray.__getitem__)(read_elements)
handles(np.ndarray.__setitem__)(write_elements)


def _flat_index(flat: Any, index: Any) -> Any:
    array = flat.base
    if not array.ndim and type(index) is int and index in (0, -1):
        return ()
    if type(index) is int and -array.size <= index < array.size:
        return np.unravel_index(index % array.size, array.shape)
    return np.unravel_index(np.arange(array.size).flat[index], array.shape)


@handles(operator.getitem)
def get_item(owner: Any, index: Any) -> Any:
    kind = type(owner)
    if kind is np.ndarray:
        return read_elements(owner, index)
    if kind in _PLAIN:
        if kind is dict or kind is OrderedDict:
            caches.check_lookup(owner, index)
        return owner[index]
    watch_class(kind)
    if method := python_method(kind, "__getitem__"):
        return call(method, owner, index)
    if isinstance(owner, np.ndarray):
        return read_elements(owner, index)
    if kind is MappingProxyType:
        return get_item(gc.get_referents(owner)[0], index)
    if isinstance(owner, dict):
        return _get_entry(owner, index)
    if isinstance(owner, type) and hasattr(owner, "__class_getitem__"):
        if not hasattr(kind, "__getitem__"):
            return call(owner.__class_getitem__, index)
    if isinstance(owner, _STORES):
        return owner[index]  # type: ignore[index]
    if kind is np.void and owner.base is not None:
        return read_elements(field_of(owner, index), ())
    if kind is np.flatiter:
        return read_elements(owner.base, _flat_index(owner, index))
    if kind in SCALARS and isinstance(owner, np.generic):
        return read_elements(call(np.array, owner), index)
    return opaque.call_compiled(operator.getitem, owner, index)


@handles(dict.__getitem__)
def _get_entry(owner: dict[Any, Any], key: Any) -> Any:
    caches.check_lookup(owner, key)
    if not dict.__contains__(owner, key):
        if method := python_method(type(owner), "__missing__"):
            return call(method, owner, key)
        if isinstance(owner, defaultdict) and owner.default_factory:
            set_item(owner, key, call(owner.default_factory))
    return dict.__getitem__(owner, key)


@handles(list.__setitem__)
def _set_in_list(owner: list[Any], index: Any, value: Any) -> None:
    list.__setitem__(owner, index, call(list, value) if type(index) is slice else value)


@handles(operator.setitem)
def set_item(owner: Any, index: Any, value: Any) -> None:
    kind = type(owner)
    if kind is np.ndarray:
        write_elements(owner, index, value)
    elif kind not in _PLAIN and (method := python_method(kind, "__setitem__")):
        call(method, owner, index, value)
    elif isinstance(owner, np.ndarray):
        write_elements(owner, index, value)
    elif isinstance(owner, _STORES):
        if type(index) is slice and isinstance(owner, list):
            value = call(list, value)
        elif isinstance(owner, dict):
            caches.note_store(owner, index)
        for container in (owner, *_copies(owner)):
            container[index] = value  # type: ignore[index]
    elif kind is np.void and owner.base is not None:
        write_elements(field_of(owner, index), ..., value)
    elif not hasattr(kind, "__setitem__"):
        owner[index] = value  # which raises, and array code catches that for a number
    elif kind is np.flatiter:
        index = _flat_index(owner, index)
        write_elements(
            owner.base, index, call(np.resize, value, np.shape(index[0]) if index else ())
        )
    else:
        opaque.call_compiled(operator.setitem, owner, index, value)


def _copies(owner: Any) -> list[Any]:
    for tape in state.tapes:
        if id(owner) in tape.copies:
            return copies_of(owner)
    return []


def assign_item(value: Any, owner: Any, index: Any) -> None:
    set_item(owner, index, value)


def _class_member(classes: tuple[type, ...], name: str) -> Any:
    for base in classes:
        if name in base.__dict__:
            return base.__dict__[name]
    return None


def _descriptor_method(member: Any, name: str) -> Function | None:
    """A descriptor's method if it may run user code, as an extension's may, and otherwise None."""
    kind = type(member)
    if method := python_method(kind, name):
        return method
    compiled = getattr(kind, name, None)
    if compiled is None or callable(member):  # a callable is only bound
        return None
    home = getattr(compiled, "__objclass__", kind).__module__.partition(".")[0]
    return None if home in sys.stdlib_module_names else compiled


def get_attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if kind is ModuleType:
        if name in (members := owner.__dict__):
            return members[name]
        if "__getattr__" in members and not hasattr(ModuleType, name):
            return call(members["__getattr__"], name)
    if kind in _PLAIN_OWNERS:
        return getattr(owner, name)
    if name in _POINTERS and isinstance(owner, np.ndarray):
        if is_active(owner):
            raise refuse(f"cannot differentiate through .{name}, which exposes an array's memory")
        protect(owner)
    if kind is np.ndarray:
        return getattr(original(owner) if name in _OF_THE_MEMORY else owner, name)
    if kind in SCALARS:
        value = getattr(owner, name)
        if name in ("real", "imag", "T", "flat") and is_active(owner):
            value = getattr(call(np.array, owner), name)
            return value if name == "flat" else call(type(getattr(owner, name)), value)
        return value
    if kind in weakref.ProxyTypes and (target := behind_proxy(owner)) is not None:
        return get_attribute(target, name)
    if state.tapes and kind not in state.tapes[0].classes:
        watch_class(kind)
    if name in sparse_patterns.STORAGE:
        sparse_patterns.check_storage_read(owner, name)
    try:
        if method := python_method(kind, "__getattribute__"):
            return call(method, owner, name)
        return _find_attribute(owner, name)
    except AttributeError:
        if fallback := _class_member(kind.__mro__, "__getattr__"):
            return call(fallback.__get__(owner, kind), name)
        raise


@handles(object.__getattribute__)
def _find_attribute(owner: Any, name: str) -> Any:
    instance, classes = owner, type(owner).__mro__
    if type(owner) is super and not isinstance(owner.__self__, type):  # type: ignore[attr-defined]
        instance = owner.__self__  # type: ignore[attr-defined]
        classes = type(instance).__mro__
        classes = classes[classes.index(owner.__thisclass__) + 1 :]  # type: ignore[attr-defined]
    member = _class_member(classes, name)
    if member is not None and type(member) is not FunctionType:
        if isinstance(member, functools.cached_property) and hasattr(instance, "__dict__"):
            return get_cached(member, instance, name)
        getter = _descriptor_method(member, "__get__")
        if isinstance(member, property) and member.fget and not getter:
            return call(member.fget, instance)
        if getter and (hasattr(member, "__set__") or name not in getattr(owner, "__dict__", ())):
            return call(getter, member, instance, type(instance))
    if isinstance(owner, type) and member is None:
        own = _class_member(owner.__mro__, name)
        if own is not None and (getter := python_method(type(own), "__get__")):
            return call(getter, own, None, owner)
    # Unlike `getattr`, this does not go on to `__getattr__`.
    lookup: Any = type(owner).__getattribute__
    found = (object.__getattribute__ if type(lookup) is FunctionType else lookup)(owner, name)
    return note_external(found) if type(member) is GetSetDescriptorType else found


@handles(property.__get__)
def _get_property(member: property, instance: Any, owner: Any = None) -> Any:
    if instance is None or member.fget is None:
        return property.__get__(member, instance, owner)
    return call(member.fget, instance)


@handles(property.__set__)
def _set_property(member: property, instance: Any, value: Any) -> None:
    call(member.fset, instance, value) if member.fset else property.__set__(member, instance, value)


@handles(getattr)
def _getattr(owner: Any, name: str, default: Any = _MISSING, /) -> Any:
    try:
        return get_attribute(owner, name)
    except AttributeError:
        if default is _MISSING:
            raise
        return default


@handles(hasattr)
def _hasattr(owner: Any, name: str, /) -> bool:
    if type(owner) is np.ndarray or type(owner) in SCALARS:
        return hasattr(owner, name)
    absent = object()
    return _getattr(owner, name, absent) is not absent


@handles(setattr)
def set_attribute(owner: Any, name: str, value: Any) -> None:
    if type(owner) in weakref.ProxyTypes and (target := behind_proxy(owner)) is not None:
        owner = target
    watch_class(type(owner))
    if method := python_method(type(owner), "__setattr__"):
        call(method, owner, name, value)
    elif isinstance(owner, np.ndarray) and hasattr(np.ndarray, name):
        _set_array_attribute(owner, name, value)
    else:
        _store_attribute(owner, name, value, setattr)


@handles(object.__setattr__)
def _store_attribute(owner: Any, name: str, value: Any, store: Any = object.__setattr__) -> None:
    member = _class_member(type(owner).__mro__, name)
    if setter := _descriptor_method(member, "__set__"):
        call(setter, member, owner, value)
    elif isinstance(member, property) and member.fset:
        call(member.fset, owner, value)
    elif type(owner) is CellType:
        store(owner, name, value)
    elif type(member).__name__ == "getset_descriptor" and not name.startswith("__"):
        only_holds = type(registry.lookup(member.__objclass__)) is registry.Moves
        if not only_holds and reaches_active(value):
            raise refuse(f"cannot differentiate a store to {type(owner).__name__}.{name}")
        store(owner, name, value)
    else:
        for container in (owner, *_copies(owner)):
            store(container, name, value)


def _set_array_attribute(array: np.ndarray, name: str, value: Any) -> None:
    if name in ("real", "imag") and (name == "real" or array.dtype.kind == "c"):
        return write_elements(getattr(array, name), ..., value)
    if name == "flat":
        return set_item(array.flat, slice(None), value)
    if name != "shape" and is_active(array):
        raise refuse(f"cannot differentiate an assignment to an array's {name}")
    protect(array)
    setattr(array, name, value)
    for tape in state.tapes:
        tape.reshaped(array)


class Target:
    """Stands for the object in an assignment's target, wherever Python allows one."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        object.__setattr__(self, "owner", owner)

    def __setitem__(self, index: Any, value: Any) -> None:
        set_item(self.owner, index, value)  # type: ignore[attr-defined]

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(self.owner, name, value)  # type: ignore[attr-defined]

    def __delitem__(self, index: Any) -> None:
        _delete(self.owner, "__delitem__", operator.delitem, index)  # type: ignore[attr-defined]

    def __delattr__(self, name: str) -> None:
        _delete(self.owner, "__delattr__", delattr, name)  # type: ignore[attr-defined]


def _delete(owner: Any, name: str, plain: Function, key: Any) -> None:
    if method := python_method(type(owner), name):
        call(method, owner, key)
    else:
        for container in (owner, *_copies(owner)):
            plain(container, key)


def open_item(owner: Any, index: Any) -> tuple[Any, ...]:
    return set_item, owner, index, get_item(owner, index)


def open_attribute(owner: Any, name: str) -> tuple[Any, ...]:
    return set_attribute, owner, name, get_attribute(owner, name)


def update(opened: tuple[Any, ...], operation: Function, value: Any) -> None:
    store, owner, key, current = opened
    result = operation(current, value)
    # A view that was updated in place has nothing left to store.
    if not (result is current and type(owner) is np.ndarray and _is_view(current, owner)):
        store(owner, key, result)


def _is_view(value: Any, array: np.ndarray) -> bool:
    return (
        type(value) is np.ndarray and array.dtype.kind != "O" and np.may_share_memory(value, array)
    )


def getter(function: Any) -> Function:
    """Replaces an `itemgetter`, an `attrgetter` or a `methodcaller`."""
    maker, keys = function.__reduce__()

    def get(owner: Any) -> Any:
        if type(function) is operator.methodcaller:
            name, *args = list(getattr(maker, "args", [])) + list(keys)
            return call(get_attribute(owner, name), *args, **getattr(maker, "keywords", {}))
        if type(function) is operator.itemgetter:
            found = [get_item(owner, key) for key in keys]
        else:
            found = [functools.reduce(get_attribute, key.split("."), owner) for key in keys]
        return found[0] if len(found) == 1 else tuple(found)

    return get
