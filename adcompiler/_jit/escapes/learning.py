"""What a failed run teaches the next typing of its function."""

import copy
from collections.abc import Callable, Collection

from adcompiler._compiler.infer.lessons import Lessons, line_spot
from adcompiler._compiler.ir.failures import CheckFailed, SliceClamped, TrapHit
from adcompiler._errors import Obstacle

MOST_ROUNDS = 32  # typings of one kind of call


class Surprise(CheckFailed):
    """An escape did something that typed code had not allowed for."""

    def __init__(self, teach: Callable[[Lessons], object]) -> None:
        super().__init__("Python did what native code had not allowed for")
        self.teach = teach

    @classmethod
    def hopeless(cls, obstacle: Obstacle) -> "Surprise":
        return cls(lambda lessons: setattr(lessons, "hopeless", obstacle))


def revised(known: Lessons, failure: CheckFailed, survived: Collection[str]) -> Lessons | None:
    """None if typing again would not help.

    `survived` has the lines at which a check has failed in a call that the tape then completed.
    """
    lessons = copy.deepcopy(known)
    if isinstance(failure, Surprise):
        failure.teach(lessons)
    elif isinstance(failure, SliceClamped):
        lessons.clamps_slices = True
    elif isinstance(failure, TrapHit):
        lessons.taken.update(failure.spots)
    elif type(failure) is CheckFailed:
        lines = [line_spot(*failure.where[:2])] if failure.where else []
        spots = failure.spots or [line for line in lines if line in survived]
        lessons.failing.update(set(spots) - lessons.unguardable)
    if lessons == known:
        return None
    lessons.rounds += 1
    if lessons.rounds > MOST_ROUNDS and not lessons.hopeless:
        lessons.hopeless = Obstacle("too much of it has no native form", failure.where)
    return lessons
