"""Doubts that depend on which results of a step are used, which a cotangent does not tell.

In `v @ np.diag(np.log(w)) @ v.T` at `w = 1` the cotangent of `v` is zero, just as if `v` were not
used. So is that of the root in `cos(sqrt(k))` at 0, where its slope is infinite (see `_poles`).
A step that meets such a point calls `suspect`. The derivative is then run again as a *trace*, with
weights in place of cotangents: 0 for an element that is not used, NaN for one that is used through
a pole, and any other number for the rest. A rule that sees these may `confirm` its doubt, and a
pole is confirmed if its NaN comes out at the end.
"""

import bisect
import threading
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from adcompiler import _poles as poles
from adcompiler._containers import is_inexact, is_integer, is_sparse, leaves, map_leaves
from adcompiler._doubts import Doubt, doubt, pending
from adcompiler._errors import Location, Refusal

POLE = Doubt(
    "a slope that is infinite here, or that jumps, is multiplied by zero, so the derivative is a "
    "limit that the chain rule cannot find",
    "Move off this point, or write the function so that each step is smooth at it.",
)


class Review:
    """Surrounds one backward pass, and collects what its steps suspect."""

    def __init__(self, can_trace: bool = True) -> None:
        self.can_trace = can_trace
        self.doubts: set[Doubt] = set()

    def __enter__(self) -> Self:
        self.depth, self.outer, _open.review = pending.depth, _open.review, self
        return self

    def __exit__(self, *_: Any) -> None:
        _open.review = self.outer


class Trace(Review):
    """Surrounds one pass with weights."""

    def __init__(self, trusted: int, last_rank: int = poles.LAST_RANK) -> None:
        super().__init__()
        self.trusted, self.last_rank = trusted, last_rank  # poles on later lines do not count
        self.lines: set[Location] = set()  # those that may have a pole
        self.notes: set[str] = set()  # what one step tells the next ones
        self.confirmed: set[Doubt] = set()

    def confirm(self, found: Doubt) -> None:
        self.confirmed.add(found)
        doubt(*found)


class _Open(threading.local):
    review: Review | None = None


_open = _Open()


def current() -> Review | None:
    """None in a call that is compiled whole, and in a dumped module."""
    review = _open.review
    return review if review and review.depth == pending.depth else None


def current_trace() -> Trace | None:
    return review if isinstance(review := current(), Trace) else None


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


def suspect_pole() -> None:
    """Unlike a rule's doubt, it can be traced backwards even if it was met going forwards."""
    review = _on_the_tape(POLE)
    while review and not review.can_trace:
        review = review.outer
    if review:
        review.doubts.add(POLE)


def insist(found: Doubt) -> None:
    """A doubt from a `vjp` that needs no trace. The tape gives it the user's line."""
    _on_the_tape(found)
    doubt(*found)


def reviewed(back: Callable[[Any], Any], cotangent: Any) -> Any:
    """`back(cotangent)`, with a trace if a step asks for one."""
    with Review() as review:
        gradients = back(cotangent)
    if review.doubts:
        seeds = weights(cotangent, np.asarray)
        investigate(lambda: back(seeds), weights(gradients, is_bounded), review.doubts)
    return gradients


def is_bounded(derivative: Any) -> Any:
    """An infinite derivative hides nothing."""
    return ~np.isinf(derivative)


def weights(values: Any, is_used: Callable[[Any], Any]) -> Any:
    """Containers of the same form, with 1 where `is_used` is not zero and 0 elsewhere."""

    def weight(_: Any, x: Any) -> Any:
        if not (is_inexact(x) or is_integer(x)):
            return weight(_, x.data) if is_sparse(x) else x
        ones = np.where(is_used(x), 1 + 1j if np.iscomplexobj(x) else 1, 0)
        return np.asarray(ones, np.result_type(x, 1.0))[() if np.isscalar(x) else ...]

    with np.errstate(all="ignore"):
        return map_leaves(weight, values)


def investigate(run: Callable[[], Any], matters: Any, suspected: set[Doubt]) -> None:
    """Traces `run`. Poles count in the elements of its result for which `matters` is not zero."""
    masks = dict(leaves(matters))

    def shows_pole(trace: Trace) -> bool:
        found = leaves(weights(_traced(run, trace), np.isnan))
        return any(
            is_inexact(x) and is_inexact(masks.get(at)) and np.any(x * masks[at]) for at, x in found
        )

    try:
        if not shows_pole(first := Trace(poles.NEITHER)) or POLE not in suspected:
            return
        if shows_pole(Trace(poles.LEFT)) and shows_pole(Trace(poles.RIGHT)):
            lines = sorted(first.lines, key=poles.rank)
            culprit = bisect.bisect(
                lines, False, key=lambda line: shows_pole(Trace(poles.LEFT, poles.rank(line)))
            )
            doubt(*POLE, *lines[culprit : culprit + 1])
    except Exception:  # a step that rejects the weights, after which nothing can be ruled out
        pending.unplaced.update(dict.fromkeys(suspected))


def dependence(run: Callable[[], Any]) -> Any:
    """The weights that `run` gives as a trace, which are 0 only where nothing leads."""
    return _traced(run, Trace(poles.NEITHER))


def _traced(run: Callable[[], Any], trace: Trace) -> Any:
    placed, unplaced = pending.placed, pending.unplaced
    pending.placed, pending.unplaced = {}, {}
    try:
        with trace:
            return run()
    finally:
        # Whatever else the rules made of the weights says nothing about the real pass.
        placed.update((key, None) for key in pending.placed if key[0] in trace.confirmed)
        unplaced.update((key, None) for key in pending.unplaced if key in trace.confirmed)
        pending.placed, pending.unplaced = placed, unplaced
