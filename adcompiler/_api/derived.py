"""The base of the callables that are made from a user's function."""

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

from adcompiler._source import shipping

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


def typed_as(name: str) -> Callable[[F], F]:
    """Names the form that a public function has in typed code. Classes set the attribute."""

    def mark(function: F) -> F:
        function.typed_as = name  # type: ignore[attr-defined]
        return function

    return mark


class Derived:
    """It has the function's name and signature, binds as a method does, and pickles."""

    __qualname__: str

    def __init__(self, f: Function, *options: Any) -> None:
        self.function, self._options = f, options
        functools.update_wrapper(self, f, ("__module__", "__name__", "__qualname__"), ())  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return type(self)(MethodType(self.function, instance), *self._options)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.function!r}>"

    def __reduce__(self) -> Any:
        # As a decorator it has taken the function's name, under which pickle would look for that.
        holder = _named_like(self.function)
        function, instance = self.function, None
        owner = getattr(function, "__func__", function)
        is_held = isinstance(holder, Derived) and holder.function is owner
        if is_held and owner.__module__ == "__main__":
            # A worker may not have the script, so the function needs a name of its own to go by.
            owner.__qualname__, is_held = f"{owner.__qualname__}.function", False
            if owner is not function:
                instance, function = function.__self__, owner  # type: ignore[attr-defined]
        elif holder is self:
            return self.__qualname__
        if is_held:
            function, instance = holder, None if owner is function else function.__self__  # type: ignore[attr-defined]
        texts = shipping.texts_behind(self.function)
        return _rebuilt, (type(self), function, is_held, instance, self._options, texts)


def _named_like(f: Any) -> Any:
    found = sys.modules.get(getattr(f, "__module__", None) or "")
    for name in getattr(f, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found


def _rebuilt(
    kind: type,
    function: Any,
    is_held: bool,
    instance: Any,
    options: tuple[Any, ...],
    texts: list[str],
) -> Any:
    """Pickles name this function, so it keeps its name and its parameters."""
    shipping.receive(texts)
    f = function.function if is_held else function
    return kind(f if instance is None else MethodType(f, instance), *options)
