"""Special methods that Python calls from compiled code, as in `if a`, `sorted(...)` and `print(a)`.

Their results carry no gradient, but one may compute a value and keep it, as a cached property does.
So while a tape records, those that might are replaced on their class by wrappers, which run the
rewritten method. On other threads the wrappers run the original.
"""

import ast
import functools
import threading
import weakref
from collections.abc import Callable, Iterable
from types import FunctionType, MemberDescriptorType
from typing import Any

from adcompiler._errors import SourceError
from adcompiler._source.origin import is_library
from adcompiler._source.source import function_ast

Function = Callable[..., Any]

_NAMES = frozenset(
    f"__{name}__"
    for name in "bool len hash eq ne lt le gt ge contains index int repr str format del".split()
)
# These are there to make or store values. Copying an object or making a class calls the first,
# and the compiled methods of a built-in container call a subclass's own versions of the second.
_HOOKS = {"__getstate__", "__reduce__", "__getnewargs__", "__getnewargs_ex__", "__set_name__"}
_CONTAINER_HOOKS = {"__getitem__", "__setitem__", "__iter__", "__missing__", "keys"}
_STORES = (ast.Global, ast.Nonlocal, ast.AugAssign, ast.Lambda, ast.FunctionDef)
_READERS = frozenset(
    "abs all any bool float hash id int isinstance len repr str tuple type".split()
)

_lock = threading.RLock()
_users: dict[tuple[type, str], tuple[int, FunctionType, Function]] = {}  # how many tapes need each
_reads_only: weakref.WeakKeyDictionary[FunctionType, frozenset[str] | None]
_reads_only = weakref.WeakKeyDictionary()


def _fields_read(method: FunctionType) -> frozenset[str] | None:
    """The attributes of its parameters that a method reads, or None if it may do more."""
    try:
        nodes = list(ast.walk(function_ast(method)))
    except SourceError:  # such as a dataclass's, which only reads fields
        return frozenset()
    parameters = method.__code__.co_varnames[: method.__code__.co_argcount]
    for node in nodes:
        if isinstance(node, ast.Call):
            name = getattr(node.func, "id", "")
            if name not in _READERS or name in method.__globals__:
                return None
        elif isinstance(node, ast.Attribute | ast.Subscript) and type(node.ctx) is not ast.Load:
            return None
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in parameters:
            return None
        elif isinstance(node, _STORES) and node is not nodes[0]:
            return None
    return frozenset(node.attr for node in nodes if isinstance(node, ast.Attribute))


def _may_keep_a_value(kind: type, method: FunctionType) -> bool:
    if method not in _reads_only:
        _reads_only[method] = _fields_read(method)
    if (fields := _reads_only[method]) is None:
        return True
    members = [vars(base).get(name) for base in kind.__mro__ for name in (*fields, "__getattr__")]
    return any(hasattr(m, "__get__") and type(m) is not MemberDescriptorType for m in members)


def watch(kind: type, call: Callable[..., Any]) -> list[tuple[type, str]]:
    """Wraps the methods of a class that need it. The result is for `release`."""
    wrapped, names = [], _NAMES | _HOOKS
    if issubclass(kind, dict | list | tuple | set):
        names |= _CONTAINER_HOOKS
    with _lock:
        for base in kind.__mro__[:-1]:
            for name in names.intersection(vars(base)):
                key, method = (base, name), vars(base)[name]
                if key not in _users:
                    if type(method) is not FunctionType or is_library(method.__code__.co_filename):
                        continue
                    if name in _NAMES and not _may_keep_a_value(kind, method):
                        continue
                    _users[key] = 0, method, _wrapper(method, call)
                    type.__setattr__(base, name, _users[key][2])
                _users[key] = _users[key][0] + 1, *_users[key][1:]
                wrapped.append(key)
    return wrapped


def _wrapper(method: FunctionType, call: Callable[..., Any]) -> Function:
    @functools.wraps(method)
    def watched(*args: Any, **kwargs: Any) -> Any:
        return call(method, *args, **kwargs)

    vars(watched)["watches"] = method
    return watched


def release(wrapped: Iterable[tuple[type, str]]) -> None:
    with _lock:
        for base, name in wrapped:
            count, method, wrapper = _users.pop((base, name))
            if count > 1:
                _users[base, name] = count - 1, method, wrapper
            elif vars(base).get(name) is wrapper:
                type.__setattr__(base, name, method)
