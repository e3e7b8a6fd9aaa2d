"""The warning for a solver with no rule, which is differentiated through its iterations."""

from types import FunctionType
from typing import Any

from adcompiler._doubts import doubt
from adcompiler._library.registry import Function, composite


def through_iterations(solver: Any, name: str, instead: str) -> None:
    """`solver` has Python source, and `instead` names one that has a rule."""
    source = FunctionType(
        solver.__code__, solver.__globals__, None, solver.__defaults__, solver.__closure__
    )
    source.__kwdefaults__ = solver.__kwdefaults__
    composite(solver)(_warning_first(source, name, instead))


def _warning_first(source: Function, name: str, instead: str) -> Function:
    def definition(*args: Any, **options: Any) -> Any:
        doubt(
            f"{name} is differentiated through its iterations, which stop when the value has "
            "converged, though the derivative may not have",
            f"Use {instead}, which is differentiated as the exact solution.",
        )
        return source(*args, **options)

    return definition
