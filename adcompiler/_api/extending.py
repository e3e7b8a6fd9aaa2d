"""The ways in which a user tells the compiler about a function."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

from adcompiler._library import registry

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")


def _existing(target: Any) -> registry.Rule | None:
    if not callable(target):
        raise TypeError(f"a rule is for a callable, not for a {type(target).__name__}")
    # This also loads the library's own rules, which would otherwise replace the user's later.
    return registry.lookup(target)


def _register(rule: registry.Rule, given: Any) -> None:
    if not callable(given):
        raise TypeError(f"a rule must be a function, not a {type(given).__name__}")
    registry.override(rule)
    names = (getattr(rule.target, part, "") for part in ("__module__", "__name__"))
    registry.user_targets.add(f"{type(rule).__name__} {'.'.join(map(str, names))}")
    registry.generation["rules"] += 1


def rule(target: Any) -> Callable[[F], F]:
    """Register `rule(*args, **kwargs) -> (y, back)` as the pullback of `target`.

    `back(dy)` returns one cotangent per positional argument, or None for one that has none.

    Examples:
        >>> def clipped(x):
        ...     return x
        >>> @ad.rule(clipped)
        ... def clipped_rule(x):
        ...     return x, lambda dy: (min(dy, 1.0),)
        >>> ad.grad(lambda x: 5 * clipped(x))(2.0)
        1.0
    """
    _existing(target)

    def define(pullback: F) -> F:
        _register(registry.Custom(target, pullback), pullback)
        return pullback

    return define


def forward_rule(target: Any) -> Callable[[F], F]:
    """Give the rule of `target` a forward half: `(primals, tangents, **kwargs) -> (y, dy)`.

    Examples:
        >>> def twice(x):
        ...     return 2 * x
        >>> @ad.rule(twice)
        ... def twice_rule(x):
        ...     return 2 * x, lambda dy: (2 * dy,)
        >>> @ad.forward_rule(twice)
        ... def twice_forward(primals, tangents):
        ...     return 2 * primals[0], 2 * tangents[0]
        >>> ad.jvp(twice, (3.0,), (1.0,))
        (6.0, 2.0)
    """
    existing = _existing(target)
    if not isinstance(existing, registry.Custom):
        raise ValueError(f"{target!r} needs a pullback from @ad.rule before its forward half")

    def define(forward: F) -> F:
        _register(dataclasses.replace(existing, forward=forward), forward)
        return forward

    return define


def definition(target: Any) -> Callable[[F], F]:
    """Register a function in plain Python that computes what `target` does.

    It is differentiated in place of `target` wherever an argument needs a gradient.

    Examples:
        >>> def cube(x):
        ...     return eval("x**3")  # stands for compiled code
        >>> @ad.definition(cube)
        ... def in_python(x):
        ...     return x * x * x
        >>> ad.grad(cube)(2.0)
        12.0
    """
    _existing(target)

    def define(function: F) -> F:
        _register(registry.Composite(target, function), function)
        return function

    return define
