"""`solve_ivp`'s events: how typed code finds them, and the equation for their derivatives."""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate.steppers import at_time
from adcompiler._library.scipy.optimize.brent import LEAST_RTOL, search


def crossing(t: Any, event: Function, args: Any, f: Function, start: Any, y: np.ndarray) -> Any:
    """The event's function near the time `start`, where the state is `y`."""
    return event(t, at_time(f, start, y, t), *args)


class Events:
    """Those that have happened, in the order of their times. The first of each list is not one."""

    def __init__(self, functions: tuple[Function, ...], args: Any, t: Any, y: np.ndarray) -> None:
        self.levels = partial(_levels, functions, args)
        self.left = np.array([_most_times(getattr(f, "terminal", None)) for f in functions])
        self.directions = np.array([float(getattr(f, "direction", 0)) for f in functions])
        self.last, self.is_crossed = self.levels(t, y), np.zeros(len(functions), bool)
        self.kinds, self.times, self.states = [-1], [t], [y.copy()]

    def advance(self, t: Any, y: np.ndarray) -> None:
        """To the end of a step."""
        before, after = self.last, self.levels(t, y)
        rises, falls = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
        self.is_crossed = (rises & (self.directions >= 0)) | (falls & (self.directions <= 0))
        self.last = after

    def locate(self, t: Any, t_new: Any, state_at: Function) -> bool:
        """Notes the step's events, and says whether the last of them ends the run."""
        roots, waits = np.zeros(len(self.left)), np.full(len(self.left), np.inf)
        for k in np.flatnonzero(self.is_crossed):
            level = partial(_level, self.levels, k, state_at)
            roots[k] = search(level, t, t_new, LEAST_RTOL, LEAST_RTOL, 100)
            waits[k] = abs(roots[k] - t)
        is_over = False
        while not is_over and np.min(waits) < np.inf:
            k = np.argmin(waits)
            self.kinds.append(int(k))
            self.times.append(roots[k])
            self.states.append(state_at(roots[k]))
            waits[k], self.left[k] = np.inf, self.left[k] - 1
            is_over = bool(self.left[k] == 0)
        return is_over


def _most_times(terminal: Any) -> float:
    if terminal is None:
        return np.inf
    if terminal < 0 or int(terminal) != terminal:
        raise ValueError
    return float(terminal) if terminal else np.inf


def _levels(functions: tuple[Function, ...], args: Any, t: Any, y: np.ndarray) -> np.ndarray:
    return np.array([np.float64(function(t, y.copy(), *args)) for function in functions])


def _level(levels: Function, k: Any, state_at: Function, t: Any) -> Any:
    return levels(t, state_at(t))[k]
