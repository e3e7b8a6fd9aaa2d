"""Finds, reads and replaces the numbers inside nested containers."""

import copy
import dataclasses
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Path = tuple[Any, ...]
_OPAQUE = (np.ndarray, type, types.ModuleType, types.FunctionType, types.MethodType)


def is_sparse(x: Any) -> bool:
    return hasattr(x, "tocoo") and hasattr(x, "nnz")


def is_inexact(x: Any) -> bool:
    if isinstance(x, np.ndarray | np.generic) or is_sparse(x):
        return x.dtype.kind in "fc"
    return isinstance(x, float | complex)


def is_indexed(x: Any) -> bool:
    return isinstance(x, dict | list | tuple)


def _members(x: Any) -> dict[Any, Any]:
    if is_indexed(x):
        return x if isinstance(x, dict) else dict(enumerate(x))
    if isinstance(x, _OPAQUE) or is_sparse(x) or is_inexact(x):
        return {}
    members = dict(getattr(x, "__dict__", {}))
    slots = [name for cls in type(x).__mro__ for name in _slots(cls)]
    if dataclasses.is_dataclass(x):
        slots += [field.name for field in dataclasses.fields(x)]
    return members | {name: getattr(x, name) for name in slots if hasattr(x, name)}


def _slots(cls: type) -> list[str]:
    if "__slots__" not in vars(cls):
        return []
    return [name for name, x in vars(cls).items() if isinstance(x, types.MemberDescriptorType)]


def leaves(x: Any, path: Path = (), around: tuple[int, ...] = ()) -> Iterator[tuple[Path, Any]]:
    """The float and complex members, each with the keys that lead to it."""
    if is_inexact(x):
        yield path, x
    elif id(x) not in around:
        for key, member in _members(x).items():
            yield from leaves(member, (*path, key), (*around, id(x)))


def member_at(x: Any, path: Path) -> Any:
    for key in path:
        x = x[key] if is_indexed(x) else getattr(x, key)
    return x


def describe(x: Any, path: Path) -> str:
    """The path as Python spells it."""
    text = ""
    for key in path:
        if hasattr(x, "_fields"):
            text += f".{x._fields[key]}"
        else:
            text += f"[{key!r}]" if is_indexed(x) else f".{key}"
        x = member_at(x, (key,))
    return text


def rebuilt(
    x: Any, change: Callable[[Path, Any], Any], path: Path = (), around: tuple[int, ...] = ()
) -> Any:
    """The same containers, with `change(path, member)` for each member that holds no others."""
    members = {} if id(x) in around else _members(x)
    if not members:
        return change(path, x)
    inner = (*around, id(x))
    members = {key: rebuilt(old, change, (*path, key), inner) for key, old in members.items()}
    if isinstance(x, tuple):
        return tuple.__new__(type(x), members.values())
    x = copy.copy(x)
    for key, member in members.items():
        if is_indexed(x):
            x[key] = member
        else:
            object.__setattr__(x, key, member)
    return x


def private_copy(x: Any) -> Any:
    """A copy that a function may write to, or draw from, leaving the original as it was."""

    def copied(_: Path, member: Any) -> Any:
        is_generator = isinstance(member, np.random.Generator | np.random.RandomState)
        is_mutable = isinstance(member, np.ndarray | list | dict | set) or is_sparse(member)
        return copy.deepcopy(member) if is_generator or is_mutable else member

    try:
        return rebuilt(copy.deepcopy(x), copied)
    except (TypeError, copy.Error):  # it holds something like a file or a lock
        return rebuilt(x, copied)


def entries(leaf: Any, like: Any = None) -> np.ndarray:
    """A leaf's numbers. Those of a sparse one are taken where `like` stores its own."""
    if not is_sparse(leaf):
        return np.asarray(leaf)
    pattern = (leaf if like is None else like).tocsr().tocoo()
    if not pattern.nnz:
        return pattern.data
    return np.asarray(leaf.tocsr()[pattern.row, pattern.col]).ravel()


def with_entries(leaf: Any, numbers: Any) -> Any:
    """A leaf of the same kind that holds these numbers, in their own dtype."""
    if is_sparse(leaf):
        pattern = leaf.tocsr().tocoo(copy=True)
        pattern.data = numbers
        return pattern.asformat(leaf.format)
    if isinstance(leaf, np.ndarray):
        result = np.empty_like(leaf, numbers.dtype)
        result[...] = numbers
        return result
    return numbers[()] if isinstance(leaf, np.generic) else numbers.item()
