"""What the two bridges share."""

import inspect
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def by_position(
    signature: inspect.Signature | None, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """With as few keywords as can be, since a pullback is by the positional arguments."""
    if signature is None or not kwargs:
        return args, kwargs
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    return bound.args, bound.kwargs


def keyword_error(name: str) -> TypeError:
    return TypeError(f"{name!r} is passed by keyword only, so it cannot be given a gradient")
