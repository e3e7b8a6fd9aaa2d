"""Reverse mode: `grad`, `value_and_grad`, `pullback` and `differentiable`."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, overload

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler._api import blocks
from adcompiler._api.argnums import Argnums, Selection, check_options, check_pair, describe
from adcompiler._api.compiled import Compiled, for_readers, last_usual
from adcompiler._api.derived import Derived, Function, typed_as
from adcompiler._api.signatures import (
    Backend,
    DifferentiableDecorator,
    DifferentiableFunction,
    GradientDecorator,
    GradientFunction,
    P,
    R,
)
from adcompiler._api.tiers import Tiers
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.modes import GRADIENT, PULLBACK
from adcompiler._containers import is_inexact, is_integer, leaves, map_leaves, members
from adcompiler._jit import derivatives, recipes
from adcompiler._jit.invocation import Invocation
from adcompiler._jit.profile import Profile, profile
from adcompiler._jit.report import Report
from adcompiler._tape import direct
from adcompiler._tape.calls.dispatch import call
from adcompiler._tape.recording import state


class Gradient(Compiled):
    """The gradient of a function, called as the function is."""

    transformation = "gradient_call"

    def __init__(
        self,
        f: Function,
        argnums: Argnums,
        has_aux: bool,
        backend: str,
        with_value: bool,
        holomorphic: bool = False,
    ) -> None:
        super().__init__(f, argnums, has_aux, backend, with_value, holomorphic)
        check_options(f, backend)
        self.selection, self.holomorphic = Selection(f, argnums), holomorphic
        self.has_aux, self.backend, self.with_value = has_aux, backend, with_value
        self.typed_options = argnums, has_aux, with_value, holomorphic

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
                options = order, self.selection.is_many, self.with_value, self.has_aux
                recipe = functools.partial(recipes.gradient, call.interface, *options)
                self._use_fast_path(call, call.mode(GRADIENT), recipe)
            return answer

        with doubts.Reporting(self.function):
            tiers = Tiers(self.backend)
            if self.holomorphic:
                result, found = self._holomorphic(tiers, request)
            else:
                result, found = tiers.typed(request, compiled) or self._on_tape(tiers, request)
        gradient = self.selection.answer([found[position] for position in order])
        if self.with_value:
            return result, gradient
        return (gradient, result[1]) if self.has_aux else gradient

    def _recorded(self, tiers: Tiers, request: Request) -> tuple[Any, Function]:
        """The result, and the pullback of its main part."""
        result, back = tiers.on_tape(request, 1)
        if not self.has_aux:
            return result, back
        check_pair(self.selection.name, result)
        return result, lambda cotangent: back((cotangent, None))

    def _on_tape(self, tiers: Tiers, request: Request) -> tuple[Any, Any]:
        result, back = self._recorded(tiers, request)
        value = result[0] if self.has_aux else result
        _check_scalar(self.selection.name, value, is_real=True)
        return result, back(np.ones(value.shape) if np.ndim(value) else 1.0)

    def _holomorphic(self, tiers: Tiers, request: Request) -> tuple[Any, Any]:
        result, back = tiers.typed(request, derivatives.pullback) or self._recorded(tiers, request)
        value, zeros = result[0] if self.has_aux else result, back(None)
        _check_scalar(self.selection.name, value, is_real=False)
        if not is_inexact(value):
            return result, zeros
        slopes = blocks.by_rows(back, value, blocks.floats_of(zeros), holomorphic=True)

        def slope(path: Any, zero: Any) -> Any:
            if zero is None:
                return None
            found = call(np.reshape, slopes[(), path], np.shape(zero))
            return found if isinstance(zero, np.ndarray) else call(type(zero), found)

        return result, map_leaves(slope, zeros)

    def for_readers(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Request:
        return for_readers(self.request(args, kwargs)[0])

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The generated Python for arguments of these types, as a module. `f` is not called."""
        from adcompiler._jit.dump.modules import pullback_source

        return pullback_source(self.for_readers(args, kwargs))

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        """What is native for arguments of these types, and what is saved. `f` is not called."""
        from adcompiler._jit.explain import explain

        return explain(self.for_readers(args, kwargs), self.backend)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        """Where the time goes, by line. It calls the gradient repeatedly, for half a second."""
        from adcompiler._jit.explain import name_of

        return profile(name_of(self.function), lambda: self._general(*args, **kwargs))


def forward_source(f: Function, args: tuple[Any, ...], argnums: Argnums, /, **kwargs: Any) -> str:
    from adcompiler._jit.dump import modules

    return modules.forward_source(
        Gradient(f, argnums, False, "auto", False).for_readers(args, kwargs)
    )


def _check_scalar(name: str, value: Any, is_real: bool) -> None:
    if not (is_inexact(value) or is_integer(value)):
        found = describe(value)
        advice = " Pass has_aux=True for (value, aux)." if members(value) else ""
    elif np.size(value) != 1:
        found, advice = f"an array of shape {value.shape}", " Sum it, or use ad.jacobian."
    elif is_real and np.iscomplexobj(value):
        found = "a complex number"
        advice = " Take its real part or its modulus, or pass holomorphic=True."
    else:
        return
    needed = "a real scalar" if is_real else "a scalar"
    raise TypeError(f"a gradient needs {needed}, but {name} returned {found}.{advice}")


@overload
def grad(
    f: Callable[P, Any],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
    backend: Backend = "auto",
) -> GradientFunction[P, Any]: ...
@overload
def grad(
    f: None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
    backend: Backend = "auto",
) -> GradientDecorator: ...
@typed_as("grad")
def grad(
    f: Function | None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
    backend: Backend = "auto",
) -> Any:
    """A function with the signature of `f` that returns its gradient. It is also a decorator.

    The gradient has the form of its argument: a float, an array, or a container or object of them.

    Args:
        f: Plain Python, whose result is one real number.
        argnums: The argument to differentiate by, as a position or a name. A tuple of them gives
            a tuple of gradients.
        has_aux: `f` returns `(value, aux)`, and the call returns `(gradient, aux)`.
        holomorphic: `f` is a complex function, and the call returns `df/dz`.
        backend: "native" refuses what is not machine code, and "numpy" makes none.

    Examples:
        >>> def area(width, height):
        ...     return width * height
        >>> ad.grad(area)(2.0, 3.0)
        3.0
        >>> ad.grad(area, ("width", "height"))(2.0, 3.0)
        (3.0, 2.0)
    """
    if f is None:
        return functools.partial(
            grad, argnums=argnums, has_aux=has_aux, holomorphic=holomorphic, backend=backend
        )
    return Gradient(f, argnums, has_aux, backend, False, holomorphic)


@overload
def value_and_grad(
    f: Callable[P, R],
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
    backend: Backend = "auto",
) -> GradientFunction[P, tuple[R, Any]]: ...
@overload
def value_and_grad(
    f: None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
    backend: Backend = "auto",
) -> GradientDecorator: ...
@typed_as("value_and_grad")
def value_and_grad(
    f: Function | None = None,
    argnums: Argnums = 0,
    *,
    has_aux: bool = False,
    holomorphic: bool = False,
    backend: Backend = "auto",
) -> Any:
    """Like `grad`, but the call returns `(value, gradient)`, or `((value, aux), gradient)`.

    That is what `scipy.optimize.minimize` takes with `jac=True`.

    Examples:
        >>> ad.value_and_grad(lambda x: x**3)(2.0)
        (8.0, 12.0)
    """
    if f is None:
        return functools.partial(
            value_and_grad,
            argnums=argnums,
            has_aux=has_aux,
            holomorphic=holomorphic,
            backend=backend,
        )
    return Gradient(f, argnums, has_aux, backend, True, holomorphic)


class Summed(Derived):
    """The sum of all the floats in a function's result."""

    typed_as = "summed_call"

    @direct
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        result = call(self.function, *args, **kwargs)
        parts = [call(np.sum, x) for _, x in leaves(result) if is_inexact(x) or is_integer(x)]
        return call(sum, parts) if parts else result


@typed_as("elementwise_grad")
def elementwise_grad(
    f: Callable[P, Any], argnums: Argnums = 0, *, backend: Backend = "auto"
) -> GradientFunction[P, Any]:
    """The gradient of the sum of `f`'s result, which is the derivative of an element-wise `f`.

    Examples:
        >>> ad.elementwise_grad(np.square)(np.array([1.0, 3.0]))
        array([2., 6.])
    """
    check_options(f, backend)
    return Gradient(Summed(f), argnums, False, backend, False)


@typed_as("pullback")
@direct
def pullback(
    f: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
) -> tuple[R, Callable[[Any], Any]]:
    """Call `f`, and return its value `y` and the function `back`.

    `back(dy)` takes weights in the form of `y`. It gives the gradient of the weighted sum of `y` by
    each positional argument, or None for one such as an int. It can be called many times.

    Examples:
        >>> y, back = ad.pullback(lambda x, n: x**n, np.array([1.0, 2.0]), 3)
        >>> back(np.array([0.0, 1.0]))
        (array([ 0., 12.]), None)
    """
    check_options(f, "auto")
    return pullback_by(f, args, kwargs, "auto")


def pullback_by(
    f: Function, args: tuple[Any, ...], kwargs: Any, backend: str, chosen: list[int] | None = None
) -> tuple[Any, Any]:
    """By the arguments at the `chosen` positions, or else by all that can have a gradient."""
    active = chosen or [k for k, x in enumerate(args) if is_inexact(x) or members(x) is not None]
    usual = last_usual(f, backend, "pullback", len(args), *active)
    if found := usual.call(f, args, kwargs, None):
        return found  # type: ignore[no-any-return]

    def compiled(call: Invocation) -> tuple[Any, Any]:
        answer, wrap = derivatives.pullback(call), functools.partial(_Back, active, len(args))
        usual.note(call, call.mode(PULLBACK), functools.partial(recipes.pullback, call, wrap))
        return answer

    with doubts.Reporting(f):
        tiers = Tiers(backend)
        if not (found := tiers.typed(Request(f, args, kwargs, active), compiled)):
            orders = None if state.tapes else 1  # `back` may be called under more tapes
            active = chosen or list(range(len(args)))
            found = tiers.on_tape(Request(f, args, kwargs, active), orders, is_kept=True)
    return found[0], _Back(active, len(args), f, found[1])


class _Back:
    def __init__(self, active: list[int], count: int, f: Function, back: Function) -> None:
        self._function, self._back, self._active, self._count = f, back, active, count

    @direct
    def __call__(self, cotangent: Any) -> tuple[Any, ...]:
        with doubts.Reporting(self._function):
            return self.spread(self._back(cotangent))

    def spread(self, gradients: Sequence[Any]) -> tuple[Any, ...]:
        """With None for each argument that is not differentiated."""
        found = dict(zip(self._active, gradients, strict=True))
        return tuple(map(found.get, range(self._count)))


class Pulled(Derived):
    """Takes a cotangent and the function's arguments, and gives the value and the gradients."""

    typed_as = "pulled_call"

    def __init__(self, f: Function) -> None:
        super().__init__(f)
        del vars(self)["__wrapped__"]  # its signature is not that of `f`

    @direct
    def __call__(self, cotangent: Any, /, *args: Any, **kwargs: Any) -> Any:
        value, back = pullback(self.function, *args, **kwargs)
        return value, back(cotangent)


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
        return pullback_by(self.function, args, kwargs, self.backend)

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        return self.grad.source(*args, **kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> Report:
        return self.grad.explain(*args, **kwargs)

    def profile(self, /, *args: Any, **kwargs: Any) -> Profile:
        return self.grad.profile(*args, **kwargs)


@overload
def differentiable(
    f: Callable[P, R], *, argnums: Argnums = 0, backend: Backend = "auto"
) -> DifferentiableFunction[P, R]: ...
@overload
def differentiable(
    f: None = None, *, argnums: Argnums = 0, backend: Backend = "auto"
) -> DifferentiableDecorator: ...
def differentiable(
    f: Function | None = None, *, argnums: Argnums = 0, backend: str = "auto"
) -> Any:
    """Give a function `.grad`, `.value_and_grad` and `.pullback`.

    On a method, `argnums` counts from the first argument after `self`.

    Examples:
        >>> @ad.differentiable
        ... def cube(x):
        ...     return x**3
        >>> cube(2.0), cube.grad(2.0)
        (8.0, 12.0)
    """
    if f is None:
        return functools.partial(differentiable, argnums=argnums, backend=backend)
    check_options(f, backend)
    Selection(f, argnums)  # a bad argnums is reported at the decorator
    return Differentiable(f, argnums, backend)
