"""The stand-ins that are in use on any thread, and the objects that they stand for.

On the tape a function gets a stand-in for each part of a differentiated argument: an equal float,
an alias of an array, or a copy of a container. Tests of identity must see through it.
"""

from collections.abc import Callable
from typing import Any

# By a stand-in's id. Whoever adds an entry keeps the stand-in alive until it removes the entry.
originals: dict[int, Any] = {}


def original(value: Any) -> Any:
    """The caller's object, if this is a stand-in for one, and otherwise the value itself."""
    return originals.get(id(value), value)


def identity_method(kind: Any, name: str) -> Callable[..., Any]:
    """`object.__eq__` or `object.__hash__` for a class, seeing through stand-ins."""
    plain, is_inherited = vars(object)[name], name not in vars(kind)

    def method(self: Any, *other: Any) -> Any:
        # A subclass may have another base, whose method this one would otherwise hide.
        if is_inherited and type(self) is not kind:
            if getattr(super(kind, type(self)), name) is not plain:
                return getattr(super(kind, self), name)(*other)
        return plain(original(self), *map(original, other))

    vars(method)["is_identity"] = True
    return method


def inherits_identity(kind: type, name: str) -> bool:
    """Whether a class has `object`'s meaning of `__eq__` or `__hash__`."""
    method = getattr(kind, name)
    return method is getattr(object, name) or hasattr(method, "is_identity")


def hashes_by_identity(kind: type) -> bool:
    return inherits_identity(kind, "__hash__")
