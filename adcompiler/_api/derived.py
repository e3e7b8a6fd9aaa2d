"""The base of the callables that are made from a user's function."""

import functools
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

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
        if holder is self:
            return self.__qualname__
        if not isinstance(holder, Derived):
            return type(self), (self.function, *self._options)
        if holder.function is self.function:
            return _rebuilt, (type(self), holder, None, self._options)
        if holder.function is getattr(self.function, "__func__", None):
            return _rebuilt, (type(self), holder, self.function.__self__, self._options)  # type: ignore[attr-defined]
        return type(self), (self.function, *self._options)


def _named_like(f: Any) -> Any:
    found = sys.modules.get(getattr(f, "__module__", None) or "")
    for name in getattr(f, "__qualname__", "").split("."):
        found = getattr(found, name, None)
    return found


def _rebuilt(kind: type, holder: Derived, instance: Any, options: tuple[Any, ...]) -> Any:
    f = holder.function
    return kind(f if instance is None else MethodType(f, instance), *options)
