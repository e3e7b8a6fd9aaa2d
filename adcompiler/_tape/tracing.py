"""The backward pass that carries weights in place of cotangents, as `_suspicions` explains."""

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact, leaves, map_leaves, member_at
from adcompiler._errors import Location
from adcompiler._poles import Term, rank
from adcompiler._suspicions import Trace, weights
from adcompiler._tape.recording import Ref, Step, Tape
from adcompiler._tape.sweep import Sweep, product_terms

_NUDGE = 1e-3


def _each(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Applies it to cotangents, or to the members of tuples of them. None stays None."""
    return map_leaves(
        lambda at, g: g if g is None else function(g, *(member_at(x, at) for x in others)), first
    )


class TraceSweep(Sweep):
    """Steps that are not element-wise run as usual, on random weights, which do not cancel."""

    def __init__(self, tape: Tape, trace: Trace) -> None:
        super().__init__(tape, operator.call, False)
        self.is_plain, self.trace = False, trace
        self._random = np.random.default_rng(0)

    def run(self, steps: Sequence[Step] | None = None) -> None:
        for step in reversed(self.tape.steps if steps is None else steps):
            if not isinstance(step, tuple):
                step(self)
            elif given := self.cotangents[step[0]]:
                for slot, term in product_terms(step):
                    self.add_weight(slot, term, given, None)

    def add_weight(self, ref: Ref, term: Term, given: Any, where: Location | None) -> None:
        if where:
            self.trace.lines.add(where)
        weight = term.weight(given, self.trace.trusted, rank(where) <= self.trace.last_rank)
        self.add(ref, weight * (1 + 1j) if np.iscomplexobj(given) else weight)

    def take(self, ref: Ref) -> Any:
        weight = super().take(ref)
        return None if weight is None else self._scattered(weight)

    def pull(
        self,
        vjp: Callable[..., Any],
        active: Sequence[Any],
        operands: Sequence[Any],
        options: dict[str, Any],
    ) -> Any:
        """The NaNs go through on their own, as numbers, so that a constant zero stops them."""
        g, *rest = operands
        is_beyond = weights(g, np.isnan)
        if not any(is_inexact(x) and np.any(x) for _, x in leaves(is_beyond)):
            return self._reach(vjp, active, operands, options)
        used, beyond = (
            self._reach(vjp, active, [_each(self._scattered, seeds), *rest], options)
            for seeds in (weights(g, np.asarray), is_beyond)
        )
        return _each(lambda x, mark: x * np.where(mark != 0, np.nan, 1), used, beyond)

    def _reach(
        self,
        vjp: Callable[..., Any],
        active: Sequence[Any],
        operands: Sequence[Any],
        options: dict[str, Any],
    ) -> Any:
        """An active operand's zeros are live, so the rule also runs with those moved off zero."""
        found, moved = vjp(*operands, **options), list(operands)
        for position, is_active in enumerate(active, 2):
            if is_active and is_inexact(x := operands[position]) and not np.all(x):
                moved[position] = x + self._scattered(np.full_like(x, _NUDGE)) * (x == 0)
        if any(map(operator.is_not, moved, operands)):
            with contextlib.suppress(ValueError):  # the moved operand is outside the rule's domain
                return _each(operator.add, found, vjp(*moved, **options))
        return found

    def _scattered(self, like: Any) -> Any:
        scattered = np.array(like)
        for part in (scattered.real, scattered.imag)[: 1 + np.iscomplexobj(like)]:
            part *= self._random.uniform(0.5, 1.5, part.shape)
        return scattered if isinstance(like, np.ndarray) else scattered[()]
