"""The derivatives that can be made of a typed program."""

import enum
from collections.abc import Mapping
from typing import NamedTuple

VALUE, GRADIENT, PULLBACK = "value", "gradient", "pullback"
SMALL_LENGTH = 8  # array lengths up to this are compiled in, unless a function meets many


class Care(enum.IntEnum):
    """What a derivative makes of zero times inf. With any care, no `while` loop runs ahead."""

    NONE = 0  # NaN, at which the run is abandoned
    WATCHFUL = 1  # likewise at a pole that is not plainly masked, and otherwise zero
    FULL = 2  # zero
    TRACE = 3  # the program gives the weights of a trace, and takes two more inputs for it
    PATTERN = 4  # every partial counts as 1, so a derivative is 0 only where nothing leads to it


class Mode(NamedTuple):
    """A program takes its own inputs, then any cotangents, then any tangents.

    It gives its own results, unless it is a pullback; then the gradients, unless it is for the
    value; then the tangents of those gradients, or else of `outputs`.
    """

    kind: str
    wrt: tuple[int, ...] = ()  # parameters
    outputs: tuple[int, ...] = ()  # results
    directions: int = 0  # with more than one, each tangent has a first axis over them
    basis: tuple[
        tuple[int, ...], ...
    ] = ()  # the shapes of `wrt`, if the tangents are all of theirs
    care: Care = Care.NONE
    has_values: bool = True  # without them, it gives only its highest derivatives
    # It takes two more inputs: the size that those derivatives must have, and places among them.
    # It gives only the elements at those places, which are the entries of a sparse matrix.
    gathers: bool = False
    checkpoints: bool = False  # loops save little, since they have gone over the memory budget
    # A pullback in two calls. The first gives the program's own results, and keeps its stacks.
    # The second takes the cotangents, and can be repeated.
    pauses: bool = False
    marks_lines: bool = False  # machine code says which line it is at, for a profiler


FLOAT_ERRORS = "divide", "over", "under", "invalid"


def trapped(modes: Mapping[str, object], before: frozenset[str] = frozenset()) -> frozenset[str]:
    """The floating-point errors that do more than warn, after `np.seterr(**modes)`."""
    chosen = {name: modes.get(name, modes.get("all")) for name in FLOAT_ERRORS}
    kept = {name for name in before if chosen[name] is None}
    return frozenset(kept | {x for x in chosen if chosen[x] not in (None, "ignore", "warn")})
