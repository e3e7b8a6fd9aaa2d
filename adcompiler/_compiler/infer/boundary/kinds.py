"""Tells what kind of class, object or function something outside the program is."""

import collections
import itertools
import logging
import types
from typing import Any

import numpy as np

from adcompiler import _containers
from adcompiler._compiler.infer.boundary import columns, purity, runtime
from adcompiler._compiler.infer.boundary.links import can_change

MOST_MEMBERS = 256
SHORT_LIST = 16
_FEW_NODES = 8
_COMPILED_HOMES = "builtins", "numpy", "uarray"  # the last is the dispatcher of `scipy.fft`
_DEFINING_MODULES = tuple(
    f"adcompiler.{n}" for n in ("_library", "_compiler.infer", "_convolution", "nn")
)
_ITEM_HOOKS = {"__getitem__", "__setitem__", "__delitem__", "__contains__", "__iter__"}


def is_plain_class(cls: type) -> bool:
    """Whether its instances hold nothing but attributes, which are reached in the usual way."""
    return cls is types.SimpleNamespace or (
        all(map(_adds_only_attributes, cls.__mro__[:-1]))
        and runtime.member(cls, "__getattribute__") is vars(object)["__getattribute__"]
        and runtime.member(cls, "__del__") is runtime.ABSENT
        and cls is not object
    )


def builtin_base(cls: type) -> type | None:
    """The one of Python's or NumPy's that an instance holds, besides its attributes."""
    base = next(x for x in cls.__mro__ if not _adds_only_attributes(x))
    own = cls.__mro__[: cls.__mro__.index(base)]
    if base is collections.OrderedDict:  # its other methods call these, unlike those of a dict
        return None if any(_ITEM_HOOKS & vars(x).keys() for x in own) else base
    is_hooked = any({"__getattribute__", "__del__"} & vars(x).keys() for x in own)
    return base if own and base in (dict, list, float, np.ndarray) and not is_hooked else None


def _adds_only_attributes(base: type) -> bool:
    if "__new__" in vars(base):
        maker = getattr(vars(base)["__new__"], "__func__", None)
        if type(maker) is not types.FunctionType or purity.is_standard(base):
            return False
    return can_change(base) and base.__module__ != "builtins"


def is_node(obj: Any) -> bool:
    """Whether it is an object that typed code knows by its attributes alone."""
    cls = type(obj)
    if isinstance(obj, (*columns.NAMED, logging.Logger)) or not is_plain_class(cls):
        return False
    is_special = cls.__module__.startswith(("adcompiler.", "numba", "scipy.stats"))
    return not (is_special or purity.is_value(obj) or _containers.is_sparse(obj))


def is_linked(root: Any) -> bool:
    """Whether it leads to many objects of its own family, as the root of a tree does."""
    family = {cls for cls in type(root).__mro__ if not purity.is_standard(cls)}
    pending, seen, relatives = collections.deque([root]), {id(root)}, 0
    while pending and len(seen) < MOST_MEMBERS and relatives <= _FEW_NODES:
        x = pending.popleft()
        if type(x) in (list, tuple, dict):
            inside = x.values() if type(x) is dict else x
        elif is_node(x):
            inside, relatives = runtime.fields(x).values(), relatives + isinstance(x, tuple(family))
        else:
            continue
        for item in itertools.islice(inside, SHORT_LIST):
            if id(item) not in seen and not isinstance(item, float | int | str | np.ndarray):
                seen.add(id(item))
                pending.append(item)
    if relatives > _FEW_NODES:
        return True
    # The nodes of a tree may be of several unrelated classes.
    return relatives > 1 and len(seen) > 4 * _FEW_NODES


def is_long(items: Any) -> bool:
    """Whether a list or a tuple is better gathered than taken apart."""
    if len(items) > MOST_MEMBERS:
        return True
    if len(items) > SHORT_LIST and all(isinstance(x, tuple | list | dict) for x in items):
        return True
    rows = [row for x in items if type(x) is list for row in x[: MOST_MEMBERS + 1]]
    if len(rows) > MOST_MEMBERS and all(type(x) is list for x in (*items, *rows)):
        return True  # it is a few long tables
    return len(items) > _FEW_NODES and all(type(x) is np.ndarray or is_node(x) for x in items)


def package_of(function: Any) -> str:
    return str(function.__globals__.get("__name__")).partition(".")[0]


def is_definition(function: Any) -> bool:
    """Whether it is library code of ours, which never changes and so needs no guards."""
    home = str(function.__globals__.get("__name__"))
    return home.startswith(_DEFINING_MODULES) and not function.__closure__


def is_compiled_function(obj: Any) -> bool:
    is_compiled = type(obj).__module__ in _COMPILED_HOMES or "cython" in type(obj).__name__
    if not (is_compiled and callable(obj)):
        return False
    owner = getattr(obj, "__self__", None)
    return isinstance(owner, types.ModuleType | np.ufunc | None) or _is_constructor(obj)


def _is_constructor(obj: Any) -> bool:
    owner = getattr(obj, "__self__", None)
    return isinstance(owner, type) and vars(owner).get("__new__") is obj


def is_key(key: Any) -> bool:
    if type(key) is tuple:
        return all(map(is_key, key))
    return key is None or type(key) in (str, int, bool, bytes)
