"""What a definition uses to avoid a shortcut that keeps the value and loses the derivative.

These are what the functions do where nothing is active. `_tape/calls/thresholds.py` has the rest.
"""

from types import FunctionType
from typing import Any

from adcompiler._library.registry import Function, composite


def is_differentiated(option: Any) -> bool:
    """Typed code cannot tell, so there it holds of any float that is not a constant."""
    return False


def without_shortcuts(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """A library's function, with the derivatives of the branches that it takes at nearby points.

    In its source no active value equals anything, so its general formula must hold at the ties.
    """
    return function(*args, **kwargs)


def without_its_rule(function: Any) -> Function:
    """A copy that is differentiated through its source, for the function's own rule to call."""
    source = FunctionType(function.__code__, function.__globals__, None, function.__defaults__)
    source.__kwdefaults__ = function.__kwdefaults__
    return source


def by_general_formula(function: Function) -> None:
    """Gives a function its own source as its definition, `without_shortcuts`."""
    source = without_its_rule(function)
    composite(function)(lambda *args, **kwargs: without_shortcuts(source, *args, **kwargs))
