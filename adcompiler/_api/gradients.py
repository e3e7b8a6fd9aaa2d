"""Reverse mode: `grad`, `value_and_grad`, `pullback` and `differentiable`."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from adcompiler import _dynamic
from adcompiler._api.argnums import Argnums, Selection, check_options
from adcompiler._api.derived import Derived, Function
from adcompiler._containers import is_inexact, is_integer, members
from adcompiler._dynamic import direct


class Gradient(Derived):
    """The gradient of a function, called as the function is."""

    def __init__(
        self, f: Function, argnums: Argnums, has_aux: bool, backend: str, with_value: bool
    ) -> None:
        super().__init__(f, argnums, has_aux, backend, with_value)
        check_options(f, backend)
        self.selection = Selection(f, argnums)
        self.has_aux, self.backend, self.with_value = has_aux, backend, with_value

    @direct
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs, keys = self.selection.locate(args, kwargs)
        active = list(dict.fromkeys(keys))
        result, back = _dynamic.vjp(
            self.function, args, kwargs, active, converts_integers=True, outlives_writes=False
        )
        if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"with has_aux, {self.selection.name} must return (value, aux)")
        _check_real_scalar(self.selection.name, result[0] if self.has_aux else result)
        found = back((1.0, None) if self.has_aux else 1.0)
        gradient = self.selection.answer([found[active.index(key)] for key in keys])
        if self.with_value:
            return result, gradient
        return (gradient, result[1]) if self.has_aux else gradient

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The Python that runs for these arguments."""
        return _dynamic.transformed_source(self.function)


def _check_real_scalar(name: str, value: Any) -> None:
    if not (is_inexact(value) or is_integer(value)):
        found = f"a {type(value).__name__}"
        advice = " Pass has_aux=True for (value, aux)." if members(value) else ""
    elif np.ndim(value):
        found, advice = f"an array of shape {value.shape}", " Sum it, or use ad.jacobian."
    elif np.iscomplexobj(value):
        found, advice = "a complex number", " Take its real part or its modulus."
    else:
        return
    raise TypeError(f"a gradient needs a real scalar, but {name} returned {found}.{advice}")


def grad(
    f: Function | None = None, argnums: Argnums = 0, *, has_aux: bool = False, backend: str = "auto"
) -> Any:
    """A function with the signature of `f` that returns its gradient.

    `argnums` is a position or a parameter's name, or a tuple of them for a tuple of gradients.
    With `has_aux`, `f` returns `(value, aux)` and the call returns `(gradient, aux)`.
    """
    if f is None:
        return functools.partial(grad, argnums=argnums, has_aux=has_aux, backend=backend)
    return Gradient(f, argnums, has_aux, backend, False)


def value_and_grad(
    f: Function | None = None, argnums: Argnums = 0, *, has_aux: bool = False, backend: str = "auto"
) -> Any:
    """Like `grad`, but the call returns `(value, gradient)`, or `((value, aux), gradient)`."""
    if f is None:
        return functools.partial(value_and_grad, argnums=argnums, has_aux=has_aux, backend=backend)
    return Gradient(f, argnums, has_aux, backend, True)


@direct
def pullback(f: Function, /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Call `f`, and return its value and `back`.

    `back(dy)` gives one cotangent per positional argument, or None where there is none.
    """
    check_options(f, "auto")
    return _dynamic.vjp(f, args, kwargs, range(len(args)))


class Differentiable(Derived):
    """A function that is called as before, and has `grad`, `value_and_grad` and `pullback`."""

    def __init__(self, f: Function, argnums: Argnums, backend: str) -> None:
        super().__init__(f, argnums, backend)
        check_options(f, backend)
        self.argnums, self.backend = argnums, backend
        self.__doc__ = f.__doc__

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        return Differentiable(MethodType(self.function, instance), self.argnums, self.backend)

    @functools.cached_property
    def grad(self) -> Gradient:
        return Gradient(self.function, self.argnums, False, self.backend, False)

    @functools.cached_property
    def value_and_grad(self) -> Gradient:
        return Gradient(self.function, self.argnums, False, self.backend, True)

    def pullback(self, /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[[Any], Any]]:
        return pullback(self.function, *args, **kwargs)


def differentiable(
    f: Function | None = None, *, argnums: Argnums = 0, backend: str = "auto"
) -> Any:
    """Give a function `.grad`, `.value_and_grad` and `.pullback`.

    On a method, `argnums` counts from the first argument after `self`.
    """
    if f is None:
        return functools.partial(differentiable, argnums=argnums, backend=backend)
    return Differentiable(f, argnums, backend)
