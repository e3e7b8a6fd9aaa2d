"""The derivatives of an initial value problem's solution, with error control of their own.

First `find_mesh` picks steps on which the solution and its derivatives are all accurate. Then
`follow` takes those steps again, as plain code that the engine differentiates in either mode.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adcompiler._library.engine import (
    constant,
    is_known,
    may_jump,
    recomputed,
    stop_gradient,
    unrecorded,
)
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate import steppers
from adcompiler._library.scipy.integrate.jumps import Jumps, Search, carried
from adcompiler._library.scipy.integrate.steppers import at_time
from adcompiler._library.solvers.measuring import probe_seeds, probed

_EPSILON = float(np.finfo(float).eps)
_LOOSEST_RTOL, _TIGHTEST_RTOL = 1e-5, 1e-14
_FEWEST_STEPS = 8
MOST_IMPLICIT_STEPS = 100_000
# Explicit steps give up if, at the pace of a window of them, they need many times their limit.
_WINDOW, _HOPELESS = 128, 20


EXPLICIT, IMPLICIT = "explicit", "implicit"


def _stepper(method: str, f: Function) -> Function:
    return steppers.explicit_stepper(f) if method == EXPLICIT else steppers.implicit_stepper(f)


class Control(NamedTuple):
    """What was asked of the value, and how many steps may be tried."""

    rtol: Any
    atol: Any
    max_step: Any
    most_steps: int


class Mesh(NamedTuple):
    nodes: np.ndarray  # the ends of the steps, among which are all the times that are wanted
    is_whole: bool  # they reach the last of those
    jumps: Jumps | None  # those that move
    has_every_jump: bool


def most_steps(evaluations: int, has_met_stiffness: Any = False) -> int:
    """Past this many explicit steps, a derivative is taken to be stiff."""
    return 100 + evaluations // 2 if has_met_stiffness else 2000 + 2 * evaluations


def rates(function: Function, args: tuple[Any, ...], t: Any, y: np.ndarray) -> np.ndarray:
    """The user's right-hand side, in an array of its own with the state's shape."""
    value = np.array(function(t, y.copy(), *args), y.dtype)
    if is_known(len(y)) and is_known(value.size) and value.shape == y.shape:
        return value
    return value.reshape(-1) * np.ones_like(y)


def find_mesh(
    method: str, f: Function, t0: Any, y0: np.ndarray, times: np.ndarray, control: Control
) -> Mesh:
    start = at_time(f, t0, y0, stop_gradient(t0))
    given = method, f, stop_gradient(t0), start, constant(times), stop_gradient(control)
    return unrecorded(_mesh, *given, probe_seeds())  # type: ignore[no-any-return]


def _mesh(
    method: str, f: Function, t: Any, y0: Any, times: Any, control: Control, seeds: Any
) -> Mesh:
    step = _stepper(method, f)
    # The implicit estimate is of order 4 where the error is of order 6, so it is held less tightly.
    order, power = (8, 1.0) if method == EXPLICIT else (4, 0.75)
    asked = max(np.min(control.rtol), _TIGHTEST_RTOL)
    rtol = min(max(0.1 * asked**power, _TIGHTEST_RTOL), _LOOSEST_RTOL)
    atol = control.atol * (rtol / asked) + 1e-300
    # The start moves in a direction of its own, lest it be one in which the state stays at rest.
    other_seeds = tuple([seed + 2 for seed in seeds])
    state = probed(lambda _: y0 * 1.0, np.zeros((2 ** len(seeds), 1)), other_seeds)
    t = np.float64(t)
    span = abs(times[-1] - t)
    longest = min(span / _FEWEST_STEPS, control.max_step)
    size, count, k, trials = min(1e-4 * span, longest), 1, 0, 0
    nodes = np.full(control.most_steps + 2 * len(times) + 1, t)
    t_before, y = t, constant(state[0])
    search = Search(f, t, y, seeds) if may_jump(f, t, y, len(seeds) > 1) else None
    while k < len(times) and trials < len(nodes) - 1:
        if times[k] == t:
            k += 1
            continue
        shortest = 16 * _EPSILON * abs(t) + 1e-300
        size = max(size, shortest)
        is_cut = abs(times[k] - t) <= size
        end = times[k] if is_cut else t + np.copysign(size, times[k] - t)
        rows = _tried(partial(step, stop_gradient(t), stop_gradient(end - t)), state, seeds)
        error = _error(method, state, rows, rtol, atol)
        # A jump in the right-hand side may need a step too short to be taken.
        is_accepted = error <= 1 or (size <= shortest and np.isfinite(error))
        if search is not None and is_accepted:
            allowed = atol + rtol * np.abs(state[0])
            most = allowed * (10 / abs(end - t) if size > shortest else np.inf)
            if not search.accepts(t, state[0], end, rows[0, 0], 1e-3 * allowed / span, most):
                is_accepted, error = False, np.float64(np.inf)
        factor = min(max(0.9 * max(error, 1e-30) ** (-1 / order), 0.2), 10.0)
        proposal = abs(end - t) * factor
        size = min(max(size, proposal) if is_accepted and is_cut else proposal, longest)
        if is_accepted:
            t, state = end, rows[:, 0].copy()
            nodes[count], count = t, count + 1
        trials += 1
        if method == EXPLICIT and trials % _WINDOW == 0:
            if abs(t - t_before) * _HOPELESS * control.most_steps < _WINDOW * abs(times[-1] - t):
                break
            t_before = t
    jumps, has_every_jump = (None, True) if search is None else (search.found(), search.is_complete)
    return Mesh(nodes[:count].copy(), bool(t == times[-1]), jumps, has_every_jump)


def _tried(step: Function, state: np.ndarray, seeds: tuple[int, ...]) -> np.ndarray:
    try:
        return probed(step, state, seeds)
    except (ArithmeticError, ValueError):  # a step that is too long may leave the domain
        return np.full((len(state), 3, state.shape[1]), np.nan)


def _error(method: str, state: np.ndarray, rows: np.ndarray, rtol: Any, atol: Any) -> Any:
    """The largest among the value and its derivatives, as a fraction of the tolerance."""
    blend = steppers.explicit_error if method == EXPLICIT else steppers.implicit_error
    worst = np.float64(0.0)
    for k in range(len(state)):
        size = np.maximum(np.maximum(np.abs(state[k]), np.abs(rows[k, 0])), np.abs(state[0]))
        scale = atol + rtol * size + (4 * _EPSILON * np.max(size) if k else 0.0)
        error = blend(norm(rows[k, 1] / scale), norm(rows[k, 2] / scale))
        worst = max(worst, error) if np.isfinite(error + np.sum(size)) else np.float64(np.inf)
    return worst


def norm(x: np.ndarray) -> Any:
    """The root of the mean square."""
    return np.sqrt(np.sum(np.square(np.abs(x))) / x.size)


def follow(
    method: str,
    f: Function,
    t0: Any,
    y0: np.ndarray,
    times: np.ndarray,
    nodes: np.ndarray,
    jumps: Jumps | None,
) -> np.ndarray:
    """The state at each of `times`. Of n steps, the backward pass stores about 2 sqrt(n)."""
    step, fixed = _stepper(method, f), constant(times)
    y = at_time(f, t0, y0, nodes[0])
    stride = int(math.sqrt(len(nodes))) + 1
    states, here, jump, k = np.zeros((len(times), len(y)), y.dtype), 0, 1, 0
    # One loop goes over the outputs, the steps and the jumps, since nested loops take long to type.
    while k < len(times):
        stop = np.float64(np.nan)
        if jumps is not None and jump < len(jumps.places):
            stop = jumps.places[jump, 0]
        if jumps is not None and nodes[here] == stop:
            y, jump = carried(f, jumps.places[jump], jumps.states[jump], y), jump + 1
        elif nodes[here] == fixed[k]:
            states[k], k = at_time(f, fixed[k], y, times[k]), k + 1
        else:
            last = here + 1
            while last - here < stride and nodes[last] != fixed[k] and nodes[last] != stop:
                last += 1
            y, here = recomputed(_advanced, step, nodes, here, last, y), last
    return states


def _advanced(step: Function, nodes: np.ndarray, first: int, last: int, y: Any) -> Any:
    for k in range(first, last):
        y = step(nodes[k], nodes[k + 1] - nodes[k], y)[0].copy()
    return y


def is_alike(states: np.ndarray, found: np.ndarray, atol: Any) -> bool:
    """False if the solver and the mesh have met different features, such as a short pulse."""
    allowed = 0.1 * np.max(np.abs(found), axis=0) + 1e3 * atol + 1e-6 * np.max(np.abs(found))
    return bool(np.all(np.abs(states - found) <= allowed))
