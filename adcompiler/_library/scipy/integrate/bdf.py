"""The values of `solve_ivp`'s BDF method, for typed code, with SciPy's rules for each choice.

These are Shampine and Reichelt's formulas of orders 1 to 5. The solution is kept as a table of
backward differences at one spacing, which is worked out again when the step changes.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.integrate._ivp import bdf as scipys

from adcompiler._library.scipy.integrate.steppers import table
from adcompiler._library.scipy.integrate.stepping import (
    GREATEST_FACTOR,
    LEAST_FACTOR,
    Run,
    Slopes,
    is_hopeless,
)
from adcompiler._library.scipy.integrate.trajectories import norm

_HIGHEST, _ITERATIONS = scipys.MAX_ORDER, scipys.NEWTON_MAXITER


def _coefficients() -> Any:
    """By order: the harmonic number, the weight of the new difference, and that of the error."""
    damping, orders = np.array([0, -0.185, -1 / 9, -0.0823, -0.0415, 0]), np.arange(1, _HIGHEST + 2)
    harmonic = np.append(0, np.cumsum(1 / orders[:-1]))
    return table([harmonic, (1 - damping) * harmonic, damping * harmonic + 1 / orders])


_HARMONIC, _LEADING, _ERROR = _coefficients()


def bdf(run: Run, slopes: Slopes) -> tuple[int, int, int]:
    """Fills in `run`, and gives the counts of evaluations, Jacobians and factorisations."""
    harmonic, leading, error_weights = np.array(_HARMONIC), np.array(_LEADING), np.array(_ERROR)
    t, n, rate = run.start, len(run.y0), run.f(run.start, run.y0)
    size, evaluations = run.first_size(rate, 1)
    differences = np.zeros((_HIGHEST + 3, n))
    differences[0], differences[1] = run.y0, rate * size * run.direction
    slope, inverse, slope_time, slope_state = np.zeros((n, n)), np.zeros((n, n)), t, run.y0.copy()
    wants_slope, is_current, has_inverse = True, False, False
    order, steady_steps, factorisations = 1, 0, 0  # steady: with no change of size or order
    while t != run.end and not run.is_stopped:
        if wants_slope:
            slope = slopes.at(slope_time, slope_state, run.f(slope_time, slope_state))
            wants_slope, has_inverse = False, False
        if size > run.max_step:
            size, steady_steps = _respace(differences, order, size, run.max_step / size), 0
            size = np.float64(run.max_step)
        t_new = run.step_end(t, size)
        if t_new != t + size * run.direction:
            _respace(differences, order, size, abs(t_new - t) / size)
            steady_steps, has_inverse = 0, False
        h, size = t_new - t, abs(t_new - t)
        guess, history = differences[0].copy(), np.zeros(n)
        for k in range(1, order + 1):
            guess, history = guess + differences[k], history + harmonic[k] * differences[k]
        if not has_inverse:
            inverse = np.linalg.inv(np.eye(n) - h / leading[order] * slope)
            factorisations, has_inverse = factorisations + 1, True
        given = inverse, t_new, h / leading[order], history / leading[order], guess
        is_solved, iterations, y_new, change = _correct(run, *given)
        evaluations += iterations
        if not is_solved and not is_current:
            slope_time, slope_state, wants_slope, is_current = t_new, guess.copy(), True, True
            continue

        scale = run.atol + run.rtol * np.abs(y_new)
        error = norm(error_weights[order] * change / scale)
        safety = 0.9 * (2 * _ITERATIONS + 1) / (2 * _ITERATIONS + iterations)
        factor, is_respaced = np.float64(0.5), True
        if not is_solved:
            has_inverse = False
        elif error > 1:
            factor = max(np.float64(LEAST_FACTOR), safety * error ** (-1 / (order + 1)))
        else:
            differences[order + 2], differences[order + 1] = change - differences[order + 1], change
            for k in range(order, -1, -1):
                differences[k] = differences[k] + differences[k + 1]
            steady_steps, is_current, factor = steady_steps + 1, False, np.float64(1.0)
            is_respaced = steady_steps > order
            if is_respaced:
                order, factor = _best_order(differences, order, error, error_weights, scale)
                factor, has_inverse = min(np.float64(GREATEST_FACTOR), safety * factor), False
        if is_respaced:
            size, steady_steps = _respace(differences, order, size, factor), 0
        if is_solved and not error > 1:
            run.advance(t_new, y_new)
            run.record(t, t_new, y_new, partial(_between, differences, order, 1 / factor))
            t = t_new
    return evaluations, slopes.count, factorisations


def _correct(
    run: Run, inverse: Any, t: Any, weight: Any, history: Any, guess: Any
) -> tuple[bool, int, Any, Any]:
    """Newton's method: whether it converged, its iterations, the state and its change."""
    y, total, before = guess.copy(), np.zeros(len(guess)), np.float64(0.0)
    scale, tolerance = run.atol + run.rtol * np.abs(guess), run.newton_tolerance()
    is_solved, count = False, 0
    while count < _ITERATIONS and not is_solved:
        rate, count = run.f(t, y), count + 1
        change = inverse @ (weight * rate - history - total)
        size = norm(change / scale)
        if not np.isfinite(size):
            break
        if count > 1 and is_hopeless(size / before, size, _ITERATIONS + 1 - count, tolerance):
            break
        y, total = y + change, total + change
        is_solved = bool(size == 0 or (count > 1 and size / (before - size) * size < tolerance))
        before = size
    return is_solved, count, y, total


def _best_order(
    differences: Any, order: int, error: Any, weights: Any, scale: Any
) -> tuple[int, Any]:
    """Among this order and its neighbours, the one that allows the longest step, and its factor."""
    best, longest = order, np.float64(-1.0)
    for k in range(max(order - 1, 1), min(order + 1, _HIGHEST) + 1):
        own = error if k == order else norm(weights[k] * differences[k + 1] / scale)
        factor = own ** (-1 / (k + 1)) if own else np.float64(np.inf)
        if factor > longest:
            best, longest = k, factor
    return best, longest


def _respace(differences: np.ndarray, order: int, size: Any, factor: Any) -> Any:
    """Changes the table to a spacing `factor` times as long, and gives that."""
    # Column j holds the terms of Newton's backward formula j steps ago, at each of the spacings.
    new, unit = np.zeros((_HIGHEST + 1, _HIGHEST + 1)), np.zeros((_HIGHEST + 1, _HIGHEST + 1))
    for j in range(order + 1):
        new[0, j] = unit[0, j] = 1.0
        for k in range(1, order + 1):
            new[k, j] = new[k - 1, j] * ((k - 1 - factor * j) / k)
            unit[k, j] = unit[k - 1, j] * ((k - 1 - j) / k)
    respaced = (new @ unit).T @ differences[: _HIGHEST + 1].copy()
    for k in range(order + 1):
        differences[k] = respaced[k]
    return size * factor


def _between(differences: np.ndarray, order: int, length: Any, x: Any) -> np.ndarray:
    """At a fraction `x` of the last step, which is `length` spacings long."""
    total, weight = np.zeros(differences.shape[1]), np.float64(1.0)
    for k in range(order):
        weight = weight * (((x - 1) * length + k) / (k + 1))
        total = total + weight * differences[k + 1]
    return total + differences[0]  # type: ignore[no-any-return]
