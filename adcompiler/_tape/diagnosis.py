"""With `ADCOMPILER_DEBUG_NANS=1`, finds the line at which a gradient first becomes NaN or inf."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact, leaves
from adcompiler._errors import ADError, Location
from adcompiler._source.frames import user_calls
from adcompiler._tape.memory import Place
from adcompiler._tape.recording import Ref, Step, Tape, state
from adcompiler._tape.sweep import Sweep

_MOST_LINES = 5


def debugs_nans() -> bool:
    return os.environ.get("ADCOMPILER_DEBUG_NANS", "").lower() not in ("", "0", "false", "no")


class LocatedSteps(list[Step]):
    """A tape's steps, each with the user's calls that were in progress."""

    def __init__(self) -> None:
        self.by_identity: dict[int, list[Location]] = {}
        self.bad_value: tuple[str, Location] | None = None  # NumPy's first report, and its line

    def watching_values(self) -> Any:
        """Around the forward pass. Errors that the user has asked NumPy for stay as they are."""

        def note(kind: str, _: int) -> None:
            if not self.bad_value and (calls := user_calls()):
                self.bad_value = kind, calls[-1]

        modes = np.geterr()
        if {"call", "log"} & set(modes.values()):
            return contextlib.nullcontext()
        kinds = [kind for kind in ("over", "invalid", "divide") if modes[kind] != "raise"]
        return np.errstate(call=note, **dict.fromkeys(kinds, "call"))  # type: ignore[arg-type]

    def append(self, step: Step) -> None:
        super().append(step)
        self.by_identity[id(step)] = state.backward_calls or user_calls()


def _fault(g: Any) -> str | None:
    if g is None or np.isfinite(g).all():
        return None
    return "NaN" if np.isnan(g).any() else "inf"


class NanLocatingSweep(Sweep):
    """Notes the steps that make a cotangent that is not finite out of ones that are."""

    def __init__(self, tape: Tape, call: Callable[..., Any], is_forward_mode: bool) -> None:
        super().__init__(tape, call, is_forward_mode)
        self.is_plain, self._took_fault = False, False
        self._origins: dict[tuple[Location, ...], str] = {}

    def run(self, steps: Sequence[Step] | None = None) -> None:
        located, before = self.tape.steps, state.backward_calls
        assert isinstance(located, LocatedSteps)
        step: Any
        try:
            for step in reversed(located if steps is None else steps):
                state.backward_calls, self._took_fault = located.by_identity[id(step)], False
                if type(step) is not tuple:
                    step(self)
                elif (g := self.take(step[0])) is not None:
                    self.add_products(step, g)
        finally:
            state.backward_calls = before

    def take(self, ref: Ref) -> Any:
        g = super().take(ref)
        self._took_fault = self._took_fault or bool(_fault(g))
        return g

    def add(self, ref: Ref, g: Any) -> None:
        was_finite = not _fault(self._held(ref))
        super().add(ref, g)
        self._note(self._held(ref) if was_finite else g)

    def add_at(self, place: Place, index: Any, g: Any) -> None:
        was_finite = not _fault(self.shadow(place)[index])
        super().add_at(place, index, g)
        self._note(self.shadow(place)[index] if was_finite else g)

    def _held(self, ref: Ref) -> Any:
        slot = ref if isinstance(ref, int) else ref.memory.slot
        if isinstance(ref, Place) and slot in self.shadows:
            return self.shadow(ref)
        return self.cotangents[slot]

    def _note(self, g: Any) -> None:
        if (
            state.backward_calls
            and not (self._took_fault and self._origins)
            and (fault := _fault(g))
        ):
            self._origins.setdefault(tuple(state.backward_calls), fault)

    def check(self, gradients: Any) -> None:
        """One that is masked out before it reaches an argument does no harm."""
        if not any(_fault(g) for _, g in leaves(gradients) if is_inexact(g)):
            return
        if not self._origins:
            raise FloatingPointError("a gradient is not finite, as the given cotangent was not")
        (calls, fault), *later = self._origins.items()
        also = [f"  and again at {at[-1]}: {at[-1].text}" for at, _ in later[:_MOST_LINES]]
        assert isinstance(self.tape.steps, LocatedSteps)
        if (bad := self.tape.steps.bad_value) and bad[1] != calls[-1]:
            also.append(f"NumPy first met {bad[0]} in a value at {bad[1]}: {bad[1].text}")
        advice = "Look for an operand that is NaN, or at which the slope is infinite."
        report = ADError.at(calls, f"a gradient first becomes {fault} here", advice)
        raise FloatingPointError("\n".join([str(report), *also]))
