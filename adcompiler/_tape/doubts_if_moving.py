"""Doubts that hold only if some value on the tape moves when the arguments do.

An element of an active array may be a constant, such as the zero that pads it, and a tie on such an
element loses nothing. A backward pass of its own, from the tied values, tells the two apart.
"""

from collections.abc import Callable
from dataclasses import field
from typing import Any

import numpy as np

from adcompiler import _doubts as doubts
from adcompiler._containers import is_inexact, leaves
from adcompiler._dataclasses import dataclass
from adcompiler._errors import ADError, Location
from adcompiler._tape.recording import Ref, Tape, state

_ROUNDING = 1e-13  # a slope below this is what is left of terms that cancel


@dataclass(eq=False)
class DoubtIfMoving:
    reason: str
    advice: str
    where: Location | None
    matters: bool = True  # whether the derivative has used what may be wrong
    holds: bool = False


@dataclass
class DoubtedValues:
    """The values on one tape that a doubt is about."""

    doubt: DoubtIfMoving
    refs: list[tuple[Ref, tuple[int, ...], bool]] = field(default_factory=list)


def doubt_if_moving(values: Any, doubt: DoubtIfMoving) -> DoubtIfMoving:
    """`values` must never be written. Equal doubts, as in a loop, are kept as one."""
    key = doubt.reason, doubt.where
    doubt = state.tapes[0].may_move.get(key, DoubtedValues(doubt)).doubt
    for tape in state.tapes:
        doubted = tape.may_move.setdefault(key, DoubtedValues(doubt))
        if (ref := tape.ref(values)) is not None:
            doubted.refs.append((ref, np.shape(values), np.iscomplexobj(values)))
    return doubt


def settle(tape: Tape, pull_back: Callable[[list[tuple[Ref, Any]]], Any]) -> None:
    """After a backward pass. `pull_back` takes cotangents of values to those of the arguments."""
    for doubted in tape.may_move.values():
        doubt = doubted.doubt
        if doubt.matters and doubted.refs and not doubt.holds:
            doubt.holds = _moves(doubted, pull_back)
        if doubt.holds:
            doubts.doubt(doubt.reason, doubt.advice, doubt.where)


def _moves(doubted: DoubtedValues, pull_back: Callable[[list[tuple[Ref, Any]]], Any]) -> bool:
    rng, seeds = np.random.default_rng(0), []  # Unequal weights keep two slopes from cancelling.
    while doubted.refs:
        ref, shape, is_complex = doubted.refs.pop()
        weights = rng.uniform(1, 2, shape)
        seeds.append((ref, weights * (1 + 0.7j) if is_complex else weights))
    before = doubts.pending.placed.copy(), doubts.pending.unplaced.copy()
    try:
        slopes = [slope for _, slope in leaves(pull_back(seeds)) if is_inexact(slope)]
    except ADError:
        return True
    finally:
        doubts.pending.placed, doubts.pending.unplaced = before
    if not all(np.all(np.abs(slope) <= _ROUNDING) for slope in slopes):
        return True
    for slope in slopes if state.tapes else ():
        doubt_if_moving(slope, doubted.doubt)  # it may still move to second order
    return False
