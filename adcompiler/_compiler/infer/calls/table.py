"""The functions and methods that the compiler types itself, by a handler of abstract values."""

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# By id, as in the registry of rules. The targets live as long as their libraries.
HANDLERS: dict[int, Callable[..., Any]] = {}
METHODS: dict[tuple[type, str], Callable[..., Any]] = {}


def handles(*targets: Any) -> Callable[[F], F]:
    """The handler takes the context, then abstract values for the target's arguments."""
    return _filing(HANDLERS, [id(target) for target in targets])


def method(owner: type, *names: str) -> Callable[[F], F]:
    return _filing(METHODS, [(owner, name) for name in names])


def takes_foreign(handler: F) -> F:
    """Marks a handler whose arguments may be foreign objects, as in `values.is_foreign`."""
    vars(handler)["takes_foreign"] = True
    return handler


def _filing(table: dict[Any, Any], keys: list[Any]) -> Callable[[F], F]:
    def file(function: F) -> F:
        table.update(dict.fromkeys(keys, function))
        return function

    return file
