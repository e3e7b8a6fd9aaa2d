"""What the typing stage is asked, and what it says about getting in and out of the program."""

from collections.abc import Sequence
from dataclasses import field
from typing import Any, NamedTuple

from adcompiler._compiler.infer.boundary.observed import Observed
from adcompiler._compiler.ir.templates import Literal, Template, Variable
from adcompiler._dataclasses import dataclass
from adcompiler._errors import Location, Obstacle
from adcompiler._source.fragments import Cut

Key = int | str  # an argument's position or keyword
Route = tuple[Any, ...]  # the way to a leaf of a container, as `_containers.member_at` takes it


_ADVICE = (
    "Python runs it in place, at about its plain cost. If it is constant, compute it beforehand.",
    "Python runs and records it, which is slow. In a hot loop, use numbers and arrays instead.",
)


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
    # If set, the tape has made the call. For a rule's own function, these name the user's in it.
    callbacks: tuple[str, ...] | None = None
    trapped: frozenset[str] = frozenset()  # the floating-point errors that do more than warn
    loop: Any = None  # if set, an `OutlinedLoop` of the function is typed, and not a call of it

    @property
    def is_step(self) -> bool:
        """Whether the tape runs it, as one step."""
        return self.loop is not None or self.callbacks is not None


@dataclass(eq=False)
class Escape:
    """A fragment of the source that Python runs, in the middle of typed code."""

    spot: str
    local_spot: str  # which the same line has when other calls lead to it
    obstacle: Obstacle
    where: Location | None
    function: Template  # the one whose source it is cut from
    cut: Cut
    inputs: Template  # a tuple of its operands and then of `cut.reads`, over the call's operands
    has_copies: bool  # whether any input is or holds a copy of an array or of a container
    temporaries: frozenset[int]  # the inputs that nothing else refers to
    is_output: bool  # it only shows its inputs, as `print` does
    is_closed: bool  # it can reach nothing but its inputs, and those are all values
    is_used: bool  # whether its result is
    handler: tuple[str, ...]  # the spot of the `try` statement around it
    result: Observed | None  # None until it has run
    writes: frozenset[int]  # the inputs that are arrays which it writes
    keeps: bool
    varied: tuple[int, ...] = ()  # the call's operands that may need a gradient


class Touched(NamedTuple):
    """A container, an array or a variable of the caller's that typed code uses."""

    holder: str  # the guards' variable for it, or for a global variable's namespace
    label: str
    is_written: bool
    name: str = ""  # of a global variable


@dataclass
class Sharing:
    """What it takes to tell whether escapes and typed code can reach the same objects."""

    exposed: list[str]  # the guards' variables for the objects that escapes are given
    touched: list[Touched]
    attributes: frozenset[str]  # those of modules and classes that typed code reads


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
    escapes: dict[int, Escape] = field(default_factory=dict)  # by the number that a call passes
    boxed: list[str] = field(default_factory=list)  # the objects with the handles -1, -2 and so on
    sharing: Sharing | None = None  # if there is any escape that is not closed
    traps: list[Obstacle] = field(default_factory=list)  # those in branches that have not run
    suits_the_tape: bool = False  # its loops are mostly escapes, which is slower if they are long
    is_partial: bool = False  # the program has no results, and runs only to teach a lesson
    has_loops: bool = True
    has_places: bool = True  # otherwise some of `wrt` are columns of leaves from many places

    @classmethod
    def partial(cls, generators: list[Template]) -> "Interface":
        none = Literal(None)
        return cls(none, [], [], [], none, False, generators, True, [], [], [], is_partial=True)

    @property
    def fallbacks(self) -> list[Obstacle]:
        """All that Python does in place of native code."""
        called = [
            Obstacle(
                f"{name} has no native form, so native code calls it",
                Location(file, line, ""),
                advice="Each call adds some tens of microseconds, so keep it out of hot loops.",
            )
            for name, file, line in self.interpreted
        ]
        escaped = [
            x.obstacle._replace(advice=x.obstacle.advice or _ADVICE[bool(x.varied)])
            for x in self.escapes.values()
            if not x.obstacle.is_effect
        ]
        return list(dict.fromkeys([*called, *escaped]))
