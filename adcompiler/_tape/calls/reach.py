"""Finds what a call that the compiler does not follow could read or write."""

import gc
import inspect
import weakref
from collections.abc import Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import numpy as np

from adcompiler._source.bytecode import nested_code
from adcompiler._source.origin import is_trusted
from adcompiler._tape.recording import is_active, state

# Values of these types hold no other values, and are never active.
ATOMS: frozenset[type] = frozenset(
    {int, bool, str, bytes, type(None), type(...), slice, range, np.bool_, np.ufunc, CodeType}
    | {np.dtype(code).type for code in np.typecodes["AllInteger"]}
    | {type(np.dtype(code)) for code in np.typecodes["All"]}
    | {np.random.Generator, np.random.RandomState, FrameType, type(np.empty(0).flags)}
)
SCALARS = frozenset({float, complex} | {np.dtype(code).type for code in np.typecodes["AllFloat"]})


def reachable(roots: Iterable[Any]) -> Iterator[Any]:
    """The floats, arrays, user's functions and other objects that can be got at from `roots`."""
    pending, seen = list(roots), set()
    while pending:
        value = pending.pop()
        kind = type(value)
        if kind in ATOMS:
            if kind is slice:  # `np.mgrid` and `np.r_` take floats in one
                pending += (value.start, value.stop, value.step)
            continue
        if kind in SCALARS:
            yield value
        elif kind in weakref.ProxyTypes:
            pending.append(behind_proxy(value))
        elif id(value) not in seen:
            seen.add(id(value))
            yield value
            pending += _referents(value)


def behind_proxy(proxy: Any) -> Any:
    try:
        return getattr(proxy.__repr__, "__self__", None)
    except ReferenceError:
        return None


def _referents(value: Any) -> Iterable[Any]:
    if isinstance(value, np.ndarray):
        held = list(np.asarray(value).flat) if value.dtype.kind == "O" else []
        if type(value) is np.ndarray:
            return held
        return [*held, getattr(value, "__dict__", None), type(value)]
    if isinstance(value, FunctionType):
        found = [value.__closure__, value.__defaults__, value.__kwdefaults__, vars(value)]
        if not is_trusted(value.__code__.co_filename):
            found += named_in(value.__code__, value.__globals__)
        return found
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_users(value) else ()
    if isinstance(value, ModuleType):
        return ()
    if isinstance(value, np.flatiter | np.void):
        return [value.base]
    if isinstance(value, np.broadcast):
        return value.iters
    if isinstance(value, memoryview):
        return [value.obj]
    if isinstance(value, np.nditer):
        return value.operands
    return gc.get_referents(value)


def named_in(code: CodeType, namespace: Any) -> list[Any]:
    """The values that the code's names could stand for, attributes of modules included."""
    names = {name for part in (code, *nested_code(code)) for name in part.co_names}
    found = [namespace[name] for name in names if name in namespace]
    for module in [value for value in found if isinstance(value, ModuleType)]:
        if not is_trusted(vars(module).get("__file__") or "<frozen >"):
            found += [vars(module)[name] for name in names if name in vars(module)]
    return found


def _is_users(kind: type) -> bool:
    if kind.__module__ == "__main__":
        return True
    try:
        return not is_trusted(inspect.getfile(kind))
    except (TypeError, OSError):  # built in, or from a module that was never registered
        return any(
            isinstance(member, FunctionType) and not is_trusted(member.__code__.co_filename)
            for member in vars(kind).values()
        )


def reaches_active(*roots: Any) -> bool:
    if not state.tapes:
        return False
    deeper = []
    for value in roots:
        kind = type(value)
        if kind in SCALARS or (kind is np.ndarray and value.dtype.kind != "O"):
            if is_active(value):
                return True
        elif kind not in ATOMS:
            deeper.append(value)
    return bool(deeper) and any(map(is_active, reachable(deeper)))
