"""Special methods that Python calls from compiled code, as in `if a`, `sorted(...)` and `print(a)`.

Their results carry no gradient, but one may compute a value and keep it, as a cached property does.
So while a tape records, those that might are replaced on their class by wrappers, which run the
rewritten method. Likewise a class in a differentiated argument gets an `__eq__` and a `__hash__` by
which a stand-in is its original.

This is the tape's only change to the process outside adcompiler. It has to stay, because Python has
no other way into a dict's lookup or a sort. On other threads the methods behave as the originals
do, and the last call that needs one puts the original back.
"""

import ast
import functools
import threading
import weakref
from collections.abc import Callable, Iterable
from types import FunctionType, MemberDescriptorType
from typing import Any

from adcompiler._errors import SourceError
from adcompiler._source.origin import is_trusted
from adcompiler._source.source import function_ast
from adcompiler._stand_ins import identity_method, inherits_identity

Function = Callable[..., Any]

_NAMES = frozenset(
    f"__{name}__"
    for name in "bool len hash eq ne lt le gt ge contains index int repr str format del".split()
)
# These are there to make or store values. Copying an object or making a class calls the first,
# and the compiled methods of a built-in container call a subclass's own versions of the second.
_HOOKS = {"__getstate__", "__reduce__", "__getnewargs__", "__getnewargs_ex__", "__set_name__"}
_HOOKS |= {"__init_subclass__", "__array_finalize__"}
_METACLASS_HOOKS = {"__prepare__", "__new__", "__init__"}
_CONTAINER_HOOKS = {"__getitem__", "__setitem__", "__iter__", "__missing__", "keys"}
_STORES = (ast.Global, ast.Nonlocal, ast.AugAssign, ast.Lambda, ast.FunctionDef)
_IDENTITY_TESTS = (ast.Is, ast.IsNot)
_PURE_FUNCTIONS = frozenset(
    "abs all any bool float hash int isinstance len repr str tuple type".split()
)

_lock = threading.RLock()
# For each replaced method: how many tapes need it, the class's own or None, and its replacement.
_replaced: dict[tuple[type, str], tuple[int, Any, Any]] = {}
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
            if name not in _PURE_FUNCTIONS or name in method.__globals__:
                return None
        elif isinstance(node, ast.Attribute | ast.Subscript) and type(node.ctx) is not ast.Load:
            return None
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") not in parameters:
            return None
        elif isinstance(node, _STORES + _IDENTITY_TESTS) and node is not nodes[0]:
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
    elif issubclass(kind, type):
        names |= _METACLASS_HOOKS
    with _lock:
        for base in kind.__mro__[:-1]:
            for name in names.intersection(vars(base)):
                member, wrapper = vars(base)[name], None
                if (base, name) not in _replaced:
                    is_bound = type(member) in (classmethod, staticmethod)
                    method = member.__func__ if is_bound else member
                    if type(method) is not FunctionType or is_trusted(method.__code__.co_filename):
                        continue
                    if name in _NAMES and not _may_keep_a_value(kind, method):
                        continue
                    wrapper = _wrapper(method, call)
                    wrapper = type(member)(wrapper) if is_bound else wrapper
                wrapped.append(_replace(base, name, wrapper))
    return wrapped


def share_identity(kind: type) -> list[tuple[type, str]]:
    """Makes a stand-in of this class equal to its original. The result is for `release`."""
    with _lock:
        names = [name for name in ("__eq__", "__hash__") if inherits_identity(kind, name)]
        return [_replace(kind, name, identity_method(kind, name)) for name in names]


def _replace(kind: type, name: str, replacement: Any) -> tuple[type, str]:
    if (key := (kind, name)) not in _replaced:
        _replaced[key] = 0, vars(kind).get(name), replacement
        type.__setattr__(kind, name, replacement)
    _replaced[key] = _replaced[key][0] + 1, *_replaced[key][1:]
    return key


def _wrapper(method: FunctionType, call: Callable[..., Any]) -> Function:
    @functools.wraps(method)
    def watched(*args: Any, **kwargs: Any) -> Any:
        return call(method, *args, **kwargs)

    vars(watched)["watches"] = method
    return watched


def release(wrapped: Iterable[tuple[type, str]]) -> None:
    with _lock:
        for kind, name in wrapped:
            count, own, replacement = _replaced.pop((kind, name))
            if count > 1:
                _replaced[kind, name] = count - 1, own, replacement
            elif vars(kind).get(name) is replacement:
                type.__setattr__(kind, name, own) if own else type.__delattr__(kind, name)
