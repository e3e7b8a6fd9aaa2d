"""The term that a jump in a right-hand side or an integrand adds, if its place moves.

Steps on a fixed mesh take each branch as it ran, so their derivative leaves that place where it is.
`Search` finds the jumps in each step, and `carried` then moves each with the switch that makes it.
Both take a function `f(t, y)` that gives the rate of `y`.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adcompiler._doubts import doubt
from adcompiler._library.engine import constant, derivative_order, stop_gradient, switches, tangent
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate.steppers import at_time
from adcompiler._library.solvers.measuring import attach, probed

_RESOLUTION = 1e-13  # of a jump's time, relative to its size
_MOST_SWITCHES = 8  # that are looked into in one step
# A jump dwarfs the change over a range this many times as wide as its bracket. A kink does not.
_WIDER, _LEAST_SHARE = 1e4, 0.05
# The slope of a gap's ratio, times the bracket's width, is about 1 for a switch in the bracket.
_INSIDE = 1e-7


class Jumps(NamedTuple):
    """The first row of each is not used."""

    places: np.ndarray  # the end of the step, the times on either side, and the slope of the gap
    states: np.ndarray  # on either side


def doubt_a_jump() -> None:
    doubt(
        "this solver's function jumps at a place that moves with the arguments, and the "
        "derivative lacks that jump's term",
        "End the range at the jump, by a limit, a break point or a terminal event.",
    )


class Search:
    def __init__(self, f: Function, start: Any, y: np.ndarray, seeds: tuple[int, ...]) -> None:
        """`seeds` are those of the mesh. A kink is a jump for second derivatives."""
        self.f, self.seeds = f, seeds
        self.reached = np.float64(start)  # no jump before this time is looked for again
        self.is_complete = True  # every jump so far has its term
        self.places, self.states = [np.zeros(4)], [np.zeros((2, len(y)), y.dtype)]

    def found(self) -> Jumps:
        return Jumps(np.array(self.places), np.array(self.states))

    def accepts(self, t0: Any, y0: Any, t1: Any, y1: Any, least: Any, most: Any) -> bool:
        """Notes the jumps of over `least` in a step, unless the first is over `most`."""
        t0, y0, t1, y1 = stop_gradient((t0, y0, t1, y1))
        sides = partial(_sides, self.f, len(self.seeds) > 1, t0, y0, t1, y1)
        last = sides(np.float64(1.0))
        if not sides(np.float64(0.0)) != last:
            return True
        h, count = t1 - t0, len(self.places)
        fine = _RESOLUTION * max(abs(t0), abs(t1)) / abs(h)
        low = max((self.reached - t0) / h, np.float64(0.0))
        for _ in range(_MOST_SWITCHES):
            first, high = sides(low), np.float64(1.0)
            if low >= 1 or not first != last:
                return True
            while high - low > fine:
                middle = (low + high) / 2
                low, high = (low, middle) if sides(middle) != first else (middle, high)
            shifts = np.array([low - _WIDER * fine, low - fine, high + fine, high + _WIDER * fine])
            shifts = np.maximum(shifts, (self.reached - t0) / h)
            times, states = constant(t0 + shifts * h), constant(y0 + shifts[:, None] * (y1 - y0))
            rates = _probed_rates(self.f, times, states, self.seeds[1:])
            change = np.abs(rates[2] - rates[1])
            around = np.abs(rates[1] - rates[0]) + np.abs(rates[3] - rates[2])
            if np.any(change > _LEAST_SHARE * around + 1e-12 * np.abs(rates[1]) + least):
                if len(self.places) == count and np.any(change > most):
                    return False
                self._note(t1, times[1:3].copy(), states[1:3].copy(), rates[1:3, 0].copy())
            low = high + fine
        self.is_complete = self.is_complete and len(self.places) == count
        return True

    def _note(self, end: Any, times: np.ndarray, states: np.ndarray, rates: np.ndarray) -> None:
        gaps = partial(_gaps, self.f, len(self.seeds) > 1, constant(times), constant(states))
        width, slopes = times[1] - times[0], np.zeros((2, 3))
        for k in range(2):
            slopes[k] = tangent(partial(_along, gaps, 1.0, rates[k]), np.zeros(1), np.ones(1))[1]
        own, weighted, fixed = slopes[0]
        self.reached = times[1]
        if not own * width > _INSIDE:
            self.is_complete = self.is_complete and bool(abs(fixed * width) > _INSIDE)
            return
        # Switches that flip together may move apart, and then no one knows each one's share.
        aside = constant(np.sqrt(2.0 + np.arange(states.shape[1])) * np.ones_like(states[0]))
        moved = tangent(partial(_along, gaps, 0.0, aside), np.zeros(1), np.ones(1), 1)[1]
        shift, other = moved[0] / own, moved[1] / weighted
        is_alone = abs(shift - other) <= 1e-6 * (abs(shift) + abs(times[1]))
        is_pushed_back = slopes[1, 0] / own < -1e-9  # the state then slides along the switch
        if not is_alone or is_pushed_back or abs(fixed * width) > _INSIDE:
            self.is_complete = False
        if not is_pushed_back:
            self.places.append(np.array([end, times[0], times[1], own]))
            self.states.append(states.copy())


def _sides(f: Function, has_kinks: bool, t0: Any, y0: Any, t1: Any, y1: Any, shift: Any) -> Any:
    t = t1 if shift == 1 else t0 + shift * (t1 - t0)
    return switches(f, t, np.where(shift == 1, y1, y0 + shift * (y1 - y0)), has_kinks)[0]


def _probed_rates(f: Function, times: Any, states: Any, seeds: tuple[int, ...]) -> np.ndarray:
    rows = np.ones((2 ** len(seeds), states.shape[1]), states.dtype)
    rates = np.zeros((len(times), *rows.shape), states.dtype)
    for k in range(len(times)):
        rows[0] = states[k]
        rates[k] = probed(partial(f, stop_gradient(times[k])), rows.copy(), seeds)
    return constant(rates)  # type: ignore[no-any-return]


def _gaps(f: Function, has_kinks: bool, times: Any, states: Any, dt: Any, dy: Any) -> np.ndarray:
    """The ratios of the switches that do not flip are alike on both sides, and cancel."""
    total = np.zeros(3)
    for k in range(len(times)):
        ratios = switches(f, times[k] + dt, states[k] + dy, has_kinks)[1:]
        total = total + (2 * k - 1) * np.array(ratios)
    return total


def _along(gaps: Function, dt: float, dy: np.ndarray, x: np.ndarray) -> Any:
    return gaps(x[0] * dt, x[0] * dy)


def carried(f: Function, place: np.ndarray, states: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`y`, at the end of the short step that holds a jump, with the derivatives of its place.

    The state goes at the earlier rate to where the jump has moved, and at the later rate back.
    """
    before, after, slope = place[1], place[2], place[3]
    gaps = partial(_gaps, f, derivative_order() > 1, place[1:3], states)
    start, dt = attach(states[0], y), np.float64(0.0)
    there = start
    for _ in range(derivative_order()):  # the chord method, as for a root
        dt = attach(np.float64(0.0), dt - gaps(dt, there - states[0])[0] / slope)
        there = at_time(f, before, start, before + dt)
    return attach(y, at_time(f, after + dt, attach(states[1], there), after))  # type: ignore[no-any-return]
