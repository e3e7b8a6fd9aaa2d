"""What the typed forms of `solve_ivp`'s methods share: the first step, the last, and the output."""

from typing import Any

import numpy as np

from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate.trajectories import norm

EPSILON = float(np.finfo(float).eps)
LEAST_FACTOR, GREATEST_FACTOR = 0.2, 10.0  # by which one step's size may differ from the last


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
    ) -> None:
        self.f, self.start, self.end, self.y0, self.t_eval = f, start, end, y0, t_eval
        self.rtol, self.atol, self.max_step, self.first_step = rtol, atol, max_step, first_step
        self.direction = np.sign(end - start)
        # Lists take longer to type, so they serve only where the number of states is not known.
        self.times: Any = [start] if t_eval is None else t_eval
        self.states: Any = [y0.copy()] if t_eval is None else np.zeros((len(t_eval), len(y0)))
        self.count = 0  # of the times in `t_eval` that have their states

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

    def record(self, t: Any, t_new: Any, y_new: np.ndarray, interpolate: Function) -> None:
        """After a step. `interpolate` gives the state at a fraction of it."""
        if self.t_eval is None:
            self.times.append(t_new)
            self.states.append(y_new.copy())
            return
        while self.is_due(t_new):
            self.states[self.count] = interpolate((self.t_eval[self.count] - t) / (t_new - t))
            self.count += 1


def polynomial(y: np.ndarray, coefficients: np.ndarray, x: Any) -> np.ndarray:
    """`y`, plus each row of `coefficients` times the next power of `x`."""
    total = np.zeros_like(y)
    for k in range(len(coefficients) - 1, -1, -1):
        total = (total + coefficients[k]) * x
    return y + total  # type: ignore[no-any-return]
