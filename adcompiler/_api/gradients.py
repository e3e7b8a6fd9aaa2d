"""Reverse mode: `grad`, `value_and_grad`, `pullback` and `differentiable`."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler._api.argnums import Argnums, Selection, check_options, describe
from adcompiler._api.derived import Derived, Function, typed_as
from adcompiler._api.tiers import Tiers
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.modes import GRADIENT, Form
from adcompiler._containers import is_inexact, is_integer, members
from adcompiler._jit import derivatives
from adcompiler._jit.catalog import named
from adcompiler._jit.entry_point import fast_path
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.report import Report
from adcompiler._tape import direct
from adcompiler._tape.recording import state


class Gradient(Derived, functools.partial):  # type: ignore[type-arg]
    """The gradient of a function, called as the function is.

    It is a `partial` only so that a call can reach machine code without a Python frame.
    """

    works_with_tapes = True

    def __new__(cls, f: Function, *options: Any) -> "Gradient":
        return super().__new__(cls, callable)

    def __init__(
        self, f: Function, argnums: Argnums, has_aux: bool, backend: str, with_value: bool
    ) -> None:
        super().__init__(f, argnums, has_aux, backend, with_value)
        check_options(f, backend)
        self.selection = Selection(f, argnums)
        self.has_aux, self.backend, self.with_value = has_aux, backend, with_value
        self.__signature__ = self.selection.signature
        self._fast_paths: dict[Any, Function | None] = {}
        self._send_calls_to(self._general)

    @property
    def func(self) -> Function:  # type: ignore[override]
        return self._general

    def _send_calls_to(self, target: Function) -> None:
        functools.partial.__setstate__(self, (target, (), None, vars(self)))  # type: ignore[attr-defined]

    def request(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Request, list[int]]:
        """The call, and for each argnum its place among the distinct ones."""
        args, kwargs, keys = self.selection.locate(args, kwargs)
        active = list(dict.fromkeys(keys))
        return Request(self.function, args, kwargs, active, self.has_aux), list(
            map(active.index, keys)
        )

    def _general(self, /, *args: Any, **kwargs: Any) -> Any:
        request, order = self.request(args, kwargs)

        def compiled(call: Invocation) -> tuple[Any, Any]:
            answer = derivatives.gradient(call)
            if request.args is args and request.kwargs is kwargs:
                self._use_fast_path(call, order)
            return answer

        with doubts.Reporting(self.function):
            tiers = Tiers(self.backend)
            result, found = tiers.typed(request, compiled) or self._on_tape(tiers, request)
        gradient = self.selection.answer([found[position] for position in order])
        if self.with_value:
            return result, gradient
        return (gradient, result[1]) if self.has_aux else gradient

    def _on_tape(self, tiers: Tiers, request: Request) -> tuple[Any, Any]:
        result, back = tiers.on_tape(request, 1)
        if self.has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError(f"with has_aux, {self.selection.name} must return (value, aux)")
        _check_real_scalar(self.selection.name, result[0] if self.has_aux else result)
        return result, back((1.0, None) if self.has_aux else 1.0)

    def _use_fast_path(self, call: Invocation, order: list[int]) -> None:
        """From the second call of a kind, so that a gradient that is used once pays nothing."""

        mode = call.mode(GRADIENT)
        if mode in call.variant.at_poles:
            return self._send_calls_to(self._general)
        key = call.variant, mode in call.variant.needs_care
        if key not in self._fast_paths:
            self._fast_paths[key] = None
            return
        if self._fast_paths[key] is None:
            form = Form(order, self.selection.is_many, self.with_value, self.has_aux)
            self._fast_paths[key] = fast_path(call, mode, form, self._general)
        self._send_calls_to(self._fast_paths[key] or self._general)

    def for_readers(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        with contextlib.suppress(ValueError):  # compiled functions may have no signature
            inspect.signature(self.function, follow_wrapped=False).bind(*args, **kwargs)
        return named(self.request(args, kwargs)[0])

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The generated Python for arguments of these types, as a module. `f` is not called."""
        from adcompiler._jit.dump import pullback_source

        return pullback_source(self.for_readers(args, kwargs))

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """What is native for arguments of these types, and what is saved. `f` is not called."""
        from adcompiler._jit.explain import explain

        return explain(self.for_readers(args, kwargs), self.backend)


def forward_source(f: Function, args: tuple[Any, ...], argnums: Argnums) -> str:
    from adcompiler._jit import dump

    return dump.forward_source(Gradient(f, argnums, False, "auto", False).for_readers(args, {}))


def _check_real_scalar(name: str, value: Any) -> None:
    if not (is_inexact(value) or is_integer(value)):
        found = describe(value)
        advice = " Pass has_aux=True for (value, aux)." if members(value) else ""
    elif np.ndim(value):
        found, advice = f"an array of shape {value.shape}", " Sum it, or use ad.jacobian."
    elif np.iscomplexobj(value):
        found, advice = "a complex number", " Take its real part or its modulus."
    else:
        return
    raise TypeError(f"a gradient needs a real scalar, but {name} returned {found}.{advice}")


@typed_as("grad")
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


@typed_as("value_and_grad")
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
    return _pullback(f, args, kwargs, "auto")


def _pullback(f: Function, args: tuple[Any, ...], kwargs: Any, backend: str) -> tuple[Any, Any]:
    active = [k for k, arg in enumerate(args) if is_inexact(arg) or members(arg) is not None]
    with doubts.Reporting(f):
        tiers = Tiers(backend)
        if not (found := tiers.typed(Request(f, args, kwargs, active), derivatives.pullback)):
            orders = None if state.tapes else 1  # `back` may be called under more tapes
            active = list(range(len(args)))
            found = tiers.on_tape(Request(f, args, kwargs, active), orders, is_kept=True)
    return found[0], _Back(f, found[1], active, len(args))


class _Back:
    def __init__(self, f: Function, back: Function, active: list[int], count: int) -> None:
        self._function, self._back, self._active, self._count = f, back, active, count

    @direct
    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        with doubts.Reporting(self._function):
            found = dict(zip(self._active, self._back(cotangent), strict=True))
        return tuple(map(found.get, range(self._count)))


class Differentiable(Derived):
    """A function that is called as before, and has `grad`, `value_and_grad` and `pullback`."""

    typed_as = "plain_call"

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

    @direct
    def pullback(self, /, *args: Any, **kwargs: Any) -> tuple[Any, Callable[[Any], Any]]:
        return _pullback(self.function, args, kwargs, self.backend)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        return self.grad.source(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        return self.grad.explain(*args, **kwargs)


def differentiable(
    f: Function | None = None, *, argnums: Argnums = 0, backend: str = "auto"
) -> Any:
    """Give a function `.grad`, `.value_and_grad` and `.pullback`.

    On a method, `argnums` counts from the first argument after `self`.
    """
    if f is None:
        return functools.partial(differentiable, argnums=argnums, backend=backend)
    check_options(f, backend)
    Selection(f, argnums)  # a bad argnums is reported at the decorator
    return Differentiable(f, argnums, backend)
