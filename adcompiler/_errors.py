"""The exceptions and the warnings that users meet."""

import inspect
import itertools
import linecache
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from adcompiler._advice import Advice


class Location(NamedTuple):
    """A line of source, and the function that it is in."""

    filename: str
    lineno: int
    function: str

    def __str__(self) -> str:
        return f"{self.filename}:{self.lineno}, in {self.function}"

    @property
    def text(self) -> str:
        return linecache.getline(self.filename, self.lineno).strip()


class ADError(Exception):
    """The base class of adcompiler's errors."""

    filename: str | None = None
    lineno: int | None = None
    _usual_advice = ""

    @classmethod
    def at(cls, calls: Sequence[Location], reason: str, advice: str = "") -> "ADError":
        """An error at the last of `calls`, the user's frames from the outermost in."""
        advice = advice or cls._usual_advice
        if not calls:
            return cls(f"{reason}\n{advice}".strip())
        where = calls[-1]
        lines = [f"{where}: {reason}"]
        if where.text:
            lines.append(f"    {where.text}")
        if advice:
            lines.append(advice)
        for caller in calls[-2:-22:-1]:
            lines.append(f"  called from {caller}: {caller.text}")
        error = cls("\n".join(lines))
        error.filename, error.lineno = where.filename, where.lineno
        return error


class UnsupportedError(ADError):
    """A construct or a call cannot be differentiated."""

    _usual_advice = (
        "Give the function that does this a derivative with @ad.rule, "
        "or pass the value through ad.stop_gradient if it needs none."
    )


class SourceError(ADError):
    """A function's source cannot be found, or is no longer what was loaded."""


class LoopOutOfMemory(MemoryError):
    """What a loop keeps for the backward pass does not fit in memory."""

    @classmethod
    def at(cls, loops: Sequence[Location]) -> "LoopOutOfMemory":
        reason = "out of memory in this loop, whose values are kept for the backward pass"
        lines = [f"{where.filename}:{where.lineno}: {reason}\n    {where.text}" for where in loops]
        advice = "Use ad.checkpointed_range or ad.checkpoint, which compute them again instead."
        return cls("\n".join([*lines, advice]))


class GradientWarning(RuntimeWarning):
    """A number is returned that may not be the derivative."""


class PerformanceWarning(UserWarning):
    """A slow path was taken that the user can avoid."""


class Refusal(Exception):
    """Raised by a rule that does not know where it was called; becomes an `UnsupportedError`."""

    def __init__(self, reason: str, advice: str = "") -> None:
        super().__init__(reason)
        self.reason, self.advice = reason, advice


class Obstacle(NamedTuple):
    """Why some code has no typed form."""

    reason: str
    where: Location | None = None  # the user's line
    behind: Location | None = None  # the line of a library that the user's line led to
    is_cheap: bool = False  # a library does the work anyway, so it is not worth a warning
    is_effect: bool = False  # it prints, logs or reads a clock, which only Python can do
    cause: Location | None = None  # the line that made the Python object which this one uses
    advice: str = ""  # an `Advice`, or else a general remark on what Python's part costs


class Untypable(Exception):
    """Code has no typed form, so it runs on the tape. This never reaches the user.

    It takes the fields of an `Obstacle`.
    """

    may_trap = True  # a branch that has not run can be left untyped
    may_escape = True  # Python can run the code, in the middle of typed code
    within: Any = None  # the last node that it has passed through

    def __init__(self, *fields: Any, **named: Any) -> None:
        self.obstacle = Obstacle(*fields, **named)
        self.reason, self.where = self.obstacle[:2]
        super().__init__(self.reason)

    def advise(self, advice: str) -> None:
        """For a caller that knows better what the user wrote, if it has advice to give."""
        if advice:
            self.obstacle = self.obstacle._replace(advice=advice)


def pass_on_interruption(error: BaseException) -> None:
    """Raises the error again if a signal handler raised it, as one that sets a time limit does.

    Whoever catches all errors calls this first, since such an error says nothing of the code that
    was running. A handler is known by its arguments: a number, and the frame that it interrupted.
    """
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for interrupted, frame in itertools.pairwise(frames):
        names, rest, _, values = inspect.getargvalues(frame)
        extra = values.get(rest) if rest else ()
        given = [*map(values.get, names), *(extra if type(extra) is tuple else ())]
        if any(type(a) is int and b is interrupted for a, b in itertools.pairwise(given)):
            raise error


def unexpected(error: Exception, where: Location | None = None) -> Untypable:
    """The tape can still give the gradient, so a fault of the compiler's only warns."""
    pass_on_interruption(error)
    if isinstance(error, MemoryError):
        raise error
    if isinstance(error, RecursionError):
        return Untypable("calls or branches are nested too deeply", where, advice=Advice.TOO_LARGE)
    reason = f"the compiler met a fault of its own ({type(error).__name__}: {error})"
    warnings.warn(f"{reason}; please report it", RuntimeWarning, stacklevel=2)
    return Untypable(reason, where)


for _public in (ADError, UnsupportedError, SourceError, GradientWarning, PerformanceWarning):
    _public.__module__ = "adcompiler"
