"""What the typed forms of `solve_ivp`'s methods share: the first step, Jacobians and output."""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.engine import is_less
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate.dense_output import FRACTIONS
from adcompiler._library.scipy.integrate.events import Events
from adcompiler._library.scipy.integrate.trajectories import norm

EPSILON = float(np.finfo(float).eps)
LEAST_FACTOR, GREATEST_FACTOR = 0.2, 10.0  # by which one step's size may differ from the last
_LARGEST_IMPLICIT = 256


class Run:
    def __init__(
        self,
        f: Function,
        start: Any,
        end: Any,
        y0: np.ndarray,
        t_eval: np.ndarray | None,
        rtol: Any,
        atol: Any,
        max_step: float,
        first_step: float | None,
        events: Events | None,
        is_dense: bool,
    ) -> None:
        self.f, self.start, self.end, self.y0, self.t_eval = f, start, end, y0, t_eval
        self.rtol, self.atol, self.max_step, self.first_step = rtol, atol, max_step, first_step
        self.direction = np.sign(end - start)
        # Lists take longer to type, so they serve only where the number of states is not known.
        self.times: Any = [start] if t_eval is None else t_eval
        self.states: Any = [y0.copy()] if t_eval is None else np.zeros((len(t_eval), len(y0)))
        self.count = 0  # of the times in `t_eval` that have their states
        self.events, self.is_stopped = events, False
        # The ends of the steps, and samples of each. The first set of samples is not used.
        self.nodes: Any = [start] if is_dense else None
        self.samples: Any = [np.zeros((len(FRACTIONS), len(y0)))] if is_dense else None

    def first_size(self, rate: np.ndarray, error_order: int) -> tuple[Any, int]:
        """By Hairer, Norsett and Wanner's rule. Also gives the calls of `f` so far."""
        span = abs(self.end - self.start)
        if self.first_step is not None:
            if not 0 < self.first_step <= span:
                raise ValueError
            return np.float64(self.first_step), 1
        scale = self.atol + np.abs(self.y0) * self.rtol
        size, speed = norm(self.y0 / scale), norm(rate / scale)
        trial = min(np.float64(1e-6) if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, span)
        h = trial * self.direction
        bend = norm((self.f(self.start + h, self.y0 + h * rate) - rate) / scale) / trial
        if speed <= 1e-15 and bend <= 1e-15:
            guess = max(np.float64(1e-6), trial * 1e-3)
        else:
            guess = (0.01 / max(speed, bend)) ** (1 / (error_order + 1))
        return min(100 * trial, guess, span, np.float64(self.max_step)), 2

    def step_end(self, t: Any, size: Any) -> Any:
        if not size > 20 * EPSILON * abs(t):
            raise ArithmeticError
        end = t + size * self.direction
        return self.end if self.direction * (end - self.end) > 0 else end

    def scale(self, y: np.ndarray, y_new: np.ndarray) -> Any:
        return self.atol + np.maximum(np.abs(y), np.abs(y_new)) * self.rtol

    def is_due(self, t: Any) -> Any:
        """Whether a time of `t_eval` that has no state yet comes no later than `t`."""
        if self.t_eval is None:
            return False
        k = self.count
        return k < len(self.t_eval) and self.direction * (self.t_eval[k] - t) <= 0

    def newton_tolerance(self) -> Any:
        return max(10 * EPSILON / self.rtol, min(0.03, self.rtol**0.5))

    def advance(self, t_new: Any, y_new: np.ndarray) -> Any:
        """After a step, and before `record`. Says whether that will interpolate."""
        is_needed = self.nodes is not None or self.is_due(t_new)
        if self.events is None:
            return is_needed
        self.events.advance(t_new, y_new)
        return is_needed or np.any(self.events.is_crossed)

    def record(self, t: Any, t_new: Any, y_new: np.ndarray, interpolate: Function) -> None:
        """`interpolate` gives the state at a fraction of the step."""
        state_at, end, y_end = partial(_at, interpolate, t, t_new - t), t_new, y_new.copy()
        if self.events is not None and np.any(self.events.is_crossed):
            self.is_stopped = self.events.locate(t, t_new, state_at)
            if self.is_stopped:
                end, y_end = self.events.times[-1], self.events.states[-1].copy()
        if self.nodes is not None:
            if end == t:
                raise ArithmeticError
            # Of the whole step, since the last polynomial also serves beyond an event.
            samples, fractions = np.zeros((len(FRACTIONS), len(y_new))), np.array(FRACTIONS)
            for k in range(len(fractions)):
                samples[k] = interpolate(fractions[k])
            self.nodes.append(t_new)
            self.samples.append(samples)
        if self.t_eval is None:
            self.times.append(end)
            self.states.append(y_end)
            return
        while self.is_due(end):
            self.states[self.count] = state_at(self.t_eval[self.count])
            self.count += 1


def _at(interpolate: Function, start: Any, h: Any, t: Any) -> Any:
    return interpolate((t - start) / h)


def is_hopeless(contraction: Any, size: Any, iterations_left: int, tolerance: Any) -> Any:
    """Whether Newton's method, whose last change had this size, will miss the tolerance."""
    return contraction >= 1 or contraction**iterations_left / (1 - contraction) * size > tolerance


def polynomial(y: np.ndarray, coefficients: np.ndarray, x: Any) -> np.ndarray:
    """`y`, plus each row of `coefficients` times the next power of `x`."""
    total = np.zeros_like(y)
    for k in range(len(coefficients) - 1, -1, -1):
        total = (total + coefficients[k]) * x
    return y + total  # type: ignore[no-any-return]


class Slopes:
    """The Jacobians that the plain call steps with. No derivative comes from them."""

    def __init__(self, run: Run, jac: Function | None) -> None:
        if is_less(_LARGEST_IMPLICIT, len(run.y0)):
            raise NotImplementedError
        self.run, self.jac, self.count = run, jac, 0
        self.increments = np.full(len(run.y0), EPSILON**0.5)

    def at(self, t: Any, y: np.ndarray, rate: np.ndarray) -> np.ndarray:
        self.count += 1
        if self.jac is None:
            return _differences(self.run, t, y, rate, self.increments)
        return self.jac(t, y)  # type: ignore[no-any-return]


def _differences(run: Run, t: Any, y: np.ndarray, rate: np.ndarray, increments: Any) -> np.ndarray:
    """`increments` holds each column's relative step, which adapts to its differences."""
    slope = np.zeros((len(y), len(y)))
    units = np.where(rate >= 0, 1.0, -1.0) * np.maximum(run.atol, np.abs(y))
    for k in range(len(y)):
        change, size = np.float64(0.0), np.float64(0.0)
        for is_retry in range(2):
            increment = increments[k] * (10.0 if is_retry else 1.0)
            moved = y.copy()
            moved[k] += increment * units[k]
            if moved[k] == y[k]:
                raise ArithmeticError
            other = run.f(t, moved)
            row = np.argmax(np.abs(other - rate))
            own_change, own_size = abs(other[row] - rate[row]), max(abs(rate[row]), abs(other[row]))
            if not is_retry or change * own_size < own_change * size:
                slope[:, k] = (other - rate) / (moved[k] - y[k])
                change, size, increments[k] = own_change, own_size, increment
            if change >= EPSILON**0.875 * size:
                break
        growth = (
            10.0 if change < EPSILON**0.75 * size else 0.1 if change > EPSILON**0.25 * size else 1.0
        )
        increments[k] = max(increments[k] * growth, 1e3 * EPSILON)
    return slope
