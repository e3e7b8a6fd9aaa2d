"""Doubts that depend on which of a rule's results are used, which a cotangent does not tell.

In `v @ np.diag(np.log(w)) @ v.T` at `w = 1` the cotangent of `v` is zero, just as if `v` were not
used. A rule that meets such a point calls `suspect`. The backward pass is then run again from
cotangents of NaN, which arithmetic passes on and only a selection stops. So in that pass, the
*trace*, the rule sees NaN at the elements that the result depends on, and may `confirm` its doubt.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact, map_leaves
from adcompiler._doubts import Doubt, doubt, pending
from adcompiler._errors import Refusal


class Review:
    """Surrounds one backward pass, and collects what its rules suspect."""

    def __init__(self, is_trace: bool = False, can_trace: bool = True) -> None:
        self.is_trace, self.can_trace = is_trace, can_trace
        self.doubts: set[Doubt] = set()  # those suspected or, in a trace, those confirmed
        self.notes: set[str] = set()  # what one step of a trace tells the next ones

    def __enter__(self) -> "Review":
        self.depth, self.outer, _open.review = pending.depth, _open.review, self
        return self

    def __exit__(self, *_: Any) -> None:
        _open.review = self.outer

    def confirm(self, found: Doubt) -> None:
        self.doubts.add(found)
        doubt(*found)


class _Open(threading.local):
    review: Review | None = None


_open = _Open()


def current() -> Review | None:
    """None in a call that is compiled whole, and in a dumped module."""
    review = _open.review
    return review if review and review.depth == pending.depth else None


def _on_the_tape(found: Doubt) -> Review | None:
    """Compiled code takes the refusal as a sign to hand the call to the tape."""
    if (review := current()) is None and pending.depth:
        raise Refusal(*found)
    return review


def suspect(found: Doubt) -> None:
    if (review := _on_the_tape(found)) and review.can_trace:
        review.doubts.add(found)
    else:
        doubt(*found)


def insist(found: Doubt) -> None:
    """A doubt from a `vjp` that needs no trace. The tape gives it the user's line."""
    _on_the_tape(found)
    doubt(*found)


def reviewed(back: Callable[[Any], Any], cotangent: Any) -> Any:
    """`back(cotangent)`, with a trace if a rule asks for one."""
    with Review() as review:
        gradients = back(cotangent)
    if review.doubts:
        _trace(back, map_leaves(_nan_unless_zero, cotangent), review.doubts)
    return gradients


def _nan_unless_zero(_: Any, g: Any) -> Any:
    if not (is_inexact(g) or isinstance(g, int | np.integer | np.ndarray)):
        return g
    return np.where(g == 0, 0, complex(np.nan, np.nan) if np.iscomplexobj(g) else np.nan)[()]


def _trace(back: Callable[[Any], Any], seeds: Any, suspected: set[Doubt]) -> None:
    placed, unplaced = pending.placed, pending.unplaced
    pending.placed, pending.unplaced = {}, {}
    try:
        with Review(is_trace=True) as trace:
            back(seeds)
    except Exception:  # a step that rejects NaN, after which nothing can be ruled out
        unplaced.update(dict.fromkeys(suspected))
    finally:
        # Whatever else the rules made of the NaNs says nothing about the real pass.
        placed.update((key, None) for key in pending.placed if key[0] in trace.doubts)
        unplaced.update((key, None) for key in pending.unplaced if key in trace.doubts)
        pending.placed, pending.unplaced = placed, unplaced
