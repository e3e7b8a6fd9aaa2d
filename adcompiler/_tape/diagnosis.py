"""With `ADCOMPILER_DEBUG_NANS=1`, finds the line where a value or a gradient first goes bad."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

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


class Report(NamedTuple):
    """Of an overflow, a division by zero or an invalid operation."""

    kind: str
    calls: list[Location]
    slot: int  # the next that the tape gave out


class BadValue(NamedTuple):
    fault: str
    calls: list[Location]
    elements: Any  # a mask


class WatchedValues(list[Any]):
    """A tape's values, among which those that are not finite are noted as they are made."""

    def __init__(self, tape: Tape) -> None:
        self.places, self.bad = tape.places, dict[int, BadValue]()
        self._new: tuple[int, list[Location]] | None = None  # an array that is yet to be seen

    def append(self, value: Any) -> None:
        self.look_at_array()
        calls = user_calls()
        if value is None:
            self._new = len(self), calls
        else:
            self._note(len(self), value, calls)
        super().append(value)

    def look_at_array(self) -> None:
        """The tape holds None for an array, and has a weak reference to it a moment later."""
        new, self._new = self._new, None
        if new and self.places:
            place: Any = self.places[next(reversed(self.places))]
            if place.memory.slot == new[0] and (array := place.weak_ref()) is not None:
                self._note(new[0], array, new[1])

    def _note(self, slot: int, value: Any, calls: list[Location]) -> None:
        if is_inexact(value) and (fault := _fault(np.asarray(value))):
            self.bad[slot] = BadValue(fault, calls, ~np.isfinite(np.asarray(value)))


class LocatedSteps(list[Step]):
    """A tape's steps, each with the user's calls that were in progress."""

    def __init__(self) -> None:
        self.by_identity: dict[int, list[Location]] = {}
        self.values: WatchedValues | None = None
        self.reports: list[Report] = []  # NumPy's, in order

    def watching_values(self, tape: Tape) -> Any:
        """Around the forward pass. Errors that the user has asked NumPy for stay as they are."""
        values = self.values = tape.values = WatchedValues(tape)

        def note(kind: str, _: int) -> None:
            if calls := user_calls():
                self.reports.append(Report(kind, calls, len(values)))

        modes = np.geterr()
        if {"call", "log"} & set(modes.values()):
            return contextlib.nullcontext()
        kinds = [kind for kind in ("over", "invalid", "divide") if modes[kind] != "raise"]
        return np.errstate(call=note, **dict.fromkeys(kinds, "call"))  # type: ignore[arg-type]

    def append(self, step: Step) -> None:
        super().append(step)
        if self.values is not None:
            self.values.look_at_array()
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
        self._bad: dict[int, BadValue] = getattr(tape.values, "bad", {})
        self._used: set[int] = set()  # the slots of the bad values that the result depends on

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
                    if step[0] in self._used:  # its operands' cotangents may cancel
                        self._used.update(self._bad.keys() & {step[1], step[3]})
        finally:
            state.backward_calls = before

    def take(self, ref: Ref) -> Any:
        g = super().take(ref)
        self._took_fault = self._took_fault or bool(_fault(g))
        self._note_use(ref if isinstance(ref, int) else ref.memory.slot, g)
        return g

    def _note_use(self, slot: int, g: Any) -> None:
        if g is not None and (bad := self._bad.get(slot)):
            is_alike = np.shape(g) == np.shape(bad.elements)
            if np.any((np.asarray(g) != 0) & (bad.elements if is_alike else True)):
                self._used.add(slot)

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

    def check(self, gradients: Any, results: list[Ref | None]) -> None:
        """What is masked out before it reaches the result, or an argument, does no harm."""
        for slot in self._bad:  # not every step takes its cotangent, but a scalar's stays
            self._note_use(slot, self.cotangents[slot])
        slots = [
            ref if isinstance(ref, int) else ref.memory.slot for ref in results if ref is not None
        ]
        is_nan = any(slot in self._used and self._bad[slot].fault == "NaN" for slot in slots)
        if not (is_nan or any(_fault(g) for _, g in leaves(gradients) if is_inexact(g))):
            return
        origins = [f"{at[-1]}: {at[-1].text}" for at in self._origins][: _MOST_LINES + 1]
        if self._used:
            report = self._first_bad_value()
            place = next((at[-1][:2] for at in self._origins), None)
            is_elsewhere = place not in (None, (report.filename, report.lineno))
            notes = [f"The gradient first goes bad at {origins[0]}"] if is_elsewhere else []
        elif self._origins:
            calls, fault = next(iter(self._origins.items()))
            advice = "No value is at fault, so look for an infinite slope, as of sqrt at 0."
            report = ADError.at(calls, f"a gradient first becomes {fault} here", advice)
            notes = [f"  and again at {origin}" for origin in origins[1:]]
        else:
            raise FloatingPointError("a gradient is not finite, as the given cotangent was not")
        raise FloatingPointError("\n".join([str(report), *notes]))

    def _first_bad_value(self) -> ADError:
        """The tape sees only active values, so NumPy's reports stand for the constants."""
        slot, steps = min(self._used), self.tape.steps
        assert isinstance(steps, LocatedSteps)
        fault, calls, _ = self._bad[slot]
        reason, earlier = (
            f"a value first becomes {fault} here",
            [x for x in steps.reports if x.slot <= slot],
        )
        if earlier and earlier[-1].calls == calls:
            return ADError.at(calls, reason, f"NumPy reports: {earlier[-1].kind}.")
        lines = [bad.calls[-1:] for bad in self._bad.values()]
        if constants := [report for report in earlier if report.calls[-1:] not in lines]:
            advice = f"NumPy reports: {constants[0].kind}. The result meets it at {calls[-1]}."
            return ADError.at(constants[0].calls, "a value first goes bad here", advice)
        advice = "Look for an overflow, or for NaN or inf in the arguments or data that it reads."
        return ADError.at(calls, reason, advice)
