"""The ways in which a run of typed code is abandoned. The class tells the caller what to try."""

from typing import NamedTuple

from adcompiler._advice import Advice
from adcompiler._errors import Location

INT_OVERFLOW = "an int needs over 64 bits"


class CheckFailed(Exception):
    """Typed code met a case that it was not compiled for, or in which Python would raise."""

    where: Location | None = None
    spots: tuple[str, ...] = ()  # as in a `Failure`

    @property
    def advice(self) -> str:
        """Generated code names a plain check by its reason alone."""
        return Advice.HUGE_INTEGER if self.args == (INT_OVERFLOW,) else ""


class NanFound(CheckFailed):
    """A derivative is NaN, perhaps from zero times inf. A variant that guards products can tell."""


class SliceClamped(CheckFailed):
    """Python would cut a slice short. A variant that clamps its slices can go on."""


class LanesStalled(CheckFailed):
    """A vectorised `while` loop runs on, perhaps in a trip that Python would never have begun."""


class StackFull(CheckFailed):
    """There is no memory for what a loop saves, or the budget is spent. Checkpoints may do."""


class TrapHit(CheckFailed):
    """A branch was taken that was left untyped. A variant that types it can go on."""


class OnThreshold(CheckFailed):
    """The tape has to decide whether a library's shortcut loses the derivative."""


class Failure(NamedTuple):
    """What a `check` raises where its condition is false."""

    reason: str
    error: type[CheckFailed] = CheckFailed
    # Places in the source, for the next typing: the branches that lead to a trap, or else the
    # `try` statement around the check.
    spots: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.reason


_KINDS: list[type[CheckFailed]] = [CheckFailed, *CheckFailed.__subclasses__()]
ERRORS = {error.__name__: error for error in _KINDS}
ON_THRESHOLD = Failure("a library tests a value that is exactly on its threshold", OnThreshold)
