"""What the typing stage is asked, and what it says about getting in and out of the program."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from adcompiler._compiler.ir.templates import Template, Variable

Key = int | str  # an argument's position or keyword
Route = tuple[Any, ...]  # the way to a leaf of a container, as `_containers.member_at` takes it


def copy_of(name: str) -> Variable:
    """Holds an array as it was before the call. Whoever runs the program makes the copy."""
    return Variable(f"{name}copy_")


@dataclass
class Request:
    function: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    active: Sequence[Key] = ()
    has_aux: bool = False
    names: Sequence[str] = ()  # of the positional arguments, for readers
    has_tangents: bool = False  # forward mode will run on it
    loop: Any = None  # if set, an `OutlinedLoop` of the function is typed, and not a call of it


@dataclass
class Interface:
    """Templates are over the guards' variables, and their slots are the program's results.

    `copied`, `written`, `patched` and `inputs` hold names of those variables.
    """

    result: Template
    after: list[Template]  # the statements that make the program's writes real
    outputs: list[int]  # the results that are the float leaves of the function's value
    routes: list[Route] | None  # where each is in the value, if that can be said
    shaped: Template  # the value's structure, over one slot for each of `outputs`
    is_scalar: bool  # whether the value, or its first item given `has_aux`, is a real scalar
    generators: list[Template]  # the caller's random generators that are drawn from
    repeatable: bool  # whether a second run draws the same, given their states
    copied: list[str]  # what comes in as a copy, such as a long list of numbers
    written: list[str]  # the arrays that may be written
    patched: list[str]  # those of them that the program takes as `copy_of`, to see what it changed
    inputs: list[str] = field(default_factory=list)  # for each of the program's parameters
    passed: list[int] = field(default_factory=list)  # the parameters that are not lengths
    wrt: list[int] = field(default_factory=list)  # those that are differentiated
    places: list[Route] = field(default_factory=list)  # each one's argument, and its route there
    mirrors: list[Template] = field(default_factory=list)  # each argument's gradient, over `wrt`
    results: int = 0  # how many the program has
    interpreted: list[tuple[str, str, int]] = field(default_factory=list)  # what, file and line
