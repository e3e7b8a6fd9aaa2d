"""What the rules for other libraries share: SciPy's own values, and its private names."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from adcompiler._library.engine import derivative_order
from adcompiler._library.engine import is_active as is_active
from adcompiler._library.registry import Function, composite, declare, inert, primitive, typed

F = TypeVar("F", bound=Function)


def plainly(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A call that is not differentiated. It must not write to its arguments or return them."""
    return function(*args, **kwargs)


def with_value(value: Any, equivalent: Any) -> Any:
    """`value`, with the derivatives of something that equals it up to rounding."""
    return np.array(value)[()] if np.isscalar(value) else np.array(value)


inert(plainly)
primitive(with_value, None, lambda g, y, value, equivalent: g, needs_values=False)


def like_call(formula: Any, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """The call's own value, with a formula's derivatives. Typed code has the formula alone."""
    return with_value(plainly(function, *args, **kwargs), formula)


declare(like_call, typed=lambda formula, /, *args, **kwargs: formula, takes_complex=True)


def implicit(root: Any, correction: Function) -> Any:
    """`root`, with the derivatives that it has as the solution of an equation.

    `correction(x)` is the residual at `x`, divided by its Jacobian at the root, which is held
    constant. Each such step of the chord method makes one more order of derivative exact.
    """
    x = root
    for _ in range(derivative_order()):
        x = with_value(root, x - correction(x))
    return x


_signature = functools.lru_cache(256)(inspect.signature)


def by_name(function: Function, args: Any, options: dict[str, Any]) -> dict[str, Any]:
    """All of a call's arguments, defaults included."""
    call = _signature(function).bind(*args, **options)
    call.apply_defaults()
    return dict(call.arguments)


inert(by_name)


def present(owner: Any, names: str) -> list[Any]:
    """The private functions of those names that this version of a library has."""
    return [getattr(owner, name) for name in names.split() if hasattr(owner, name)]


def replaces(owner: Any, names: str, **fields: Any) -> Callable[[F], F]:
    """`composite` for private functions. One that was renamed has no rule, and is refused."""
    return composite(*present(owner, names), **fields)


def typed_helper(owner: Any, names: str) -> Callable[[F], F]:
    """`typed` for private functions. What calls one that was renamed is left to the tape."""
    return typed(*present(owner, names), takes_complex=True)


def through_source(*functions: Any, **fields: Any) -> None:
    """The functions write to no argument, and their own source is their definition."""
    for function in functions:
        composite(function, **fields)(function)
