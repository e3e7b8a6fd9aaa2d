"""The values of `solve_ivp`'s Radau method, for typed code, with SciPy's rules for each choice.

The complex system of each Newton iteration is solved as a real one of twice the order.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy.integrate._ivp import radau as scipys

from adcompiler._library.scipy.integrate.steppers import table
from adcompiler._library.scipy.integrate.stepping import (
    GREATEST_FACTOR,
    LEAST_FACTOR,
    Run,
    Slopes,
    is_hopeless,
    polynomial,
)
from adcompiler._library.scipy.integrate.trajectories import norm

_TABLES = table([*scipys.T, *scipys.TI, *scipys.P.T, scipys.C, scipys.E])
_REAL, _ALPHA, _BETA = table([scipys.MU_REAL, scipys.MU_COMPLEX.real, scipys.MU_COMPLEX.imag])
_ITERATIONS = scipys.NEWTON_MAXITER


def radau(run: Run, slopes: Slopes) -> tuple[int, int, int]:
    """Fills in `run`, and gives the counts of evaluations, Jacobians and factorisations."""
    t, y, n, tables = run.start, run.y0.copy(), len(run.y0), np.array(_TABLES)
    rate = run.f(t, y)
    size, evaluations = run.first_size(rate, 3)
    factorisations = 0
    slope, real, pair = np.zeros((n, n)), np.zeros((n, n)), np.zeros((2 * n, 2 * n))
    wants_slope, is_current, has_inverses, was_rejected, is_retry = True, False, False, False, False
    # The last step, whose polynomial gives the next one its first guess.
    t_old, y_old, curve = t - run.direction, y.copy(), np.zeros((3, n))
    proposed, size_before, error_before = size, np.float64(0.0), np.float64(0.0)
    while True:
        if wants_slope:
            slope, wants_slope, is_current = slopes.at(t, y, rate), False, True
        if t == run.end or run.is_stopped:
            return evaluations, slopes.count, factorisations
        if not is_retry:
            proposed, is_retry = size, True
            if size > run.max_step:
                size, size_before = np.float64(run.max_step), np.float64(0.0)
        t_new = run.step_end(t, size)
        h = t_new - t
        size = abs(h)
        if not has_inverses:
            real, pair = _inverses(slope, h)
            factorisations, has_inverses = factorisations + 2, True
        stages = np.zeros((3, n))
        for k in range(3):
            stages[k] = polynomial(y_old, curve, (t + h * tables[9, k] - t_old) / (t - t_old)) - y
        is_solved, iterations, contraction = _collocate(run, tables, real, pair, t, h, y, stages)
        evaluations += 3 * iterations
        if not is_solved:
            size, wants_slope, has_inverses = (
                size / 2 if is_current else size,
                not is_current,
                False,
            )
            continue

        y_new, drift = y + stages[2], (tables[10] @ stages) / h
        estimate = real @ (rate + drift)
        error = norm(estimate / run.scale(y, y_new))
        if was_rejected and error > 1:
            error = norm((real @ (run.f(t, y + estimate) + drift)) / run.scale(y, y_new))
            evaluations += 1
        factor = 0.9 * (2 * _ITERATIONS + 1) / (2 * _ITERATIONS + iterations) * error**-0.25
        if size_before > 0 and error > 0:  # Gustafsson's prediction
            factor = factor * min(1.0, size / size_before * (error_before / error) ** 0.25)
        if error > 1:
            size, has_inverses, was_rejected = size * max(LEAST_FACTOR, factor), False, True
            continue

        wants_slope = bool(iterations > 2 and contraction > 1e-3)
        if wants_slope or factor >= 1.2:
            size, has_inverses = size * min(GREATEST_FACTOR, factor), False
        size_before, error_before, curve = proposed, error, tables[6:9] @ stages
        run.advance(t_new, y_new)
        run.record(t, t_new, y_new, partial(polynomial, y, curve))
        t_old, y_old, t, y = t, y.copy(), t_new, y_new
        rate, evaluations = run.f(t, y), evaluations + 1
        is_current = was_rejected = is_retry = False


def _inverses(slope: np.ndarray, h: Any) -> tuple[np.ndarray, np.ndarray]:
    n = len(slope)
    pair = np.empty((2 * n, 2 * n))
    pair[:n, :n] = pair[n:, n:] = _ALPHA / h * np.eye(n) - slope
    pair[:n, n:], pair[n:, :n] = -_BETA / h * np.eye(n), _BETA / h * np.eye(n)
    return np.linalg.inv(_REAL / h * np.eye(n) - slope), np.linalg.inv(pair)


def _collocate(
    run: Run, tables: Any, real: Any, pair: Any, t: Any, h: Any, y: Any, stages: Any
) -> tuple[bool, int, Any]:
    """Newton's method on `stages`: whether it converged, its iterations, and its last rate."""
    n, basis, to_basis = len(y), tables[:3], tables[3:6]
    tolerance = run.newton_tolerance()
    scale, w = run.atol + np.abs(y) * run.rtol, to_basis @ stages
    before, contraction = np.float64(0.0), np.float64(0.0)
    for k in range(_ITERATIONS):
        rates = np.zeros((3, n))
        for stage in range(3):
            rates[stage] = run.f(t + h * tables[9, stage], y + stages[stage])
        if not np.all(np.isfinite(rates)):
            return False, k + 1, contraction
        g = to_basis @ rates
        first = g[1] - (_ALPHA * w[1] - _BETA * w[2]) / h
        second = g[2] - (_BETA * w[1] + _ALPHA * w[2]) / h
        both = pair @ np.concatenate([first, second])
        change = np.stack([real @ (g[0] - _REAL / h * w[0]), both[:n], both[n:]])
        size = norm(change / scale)
        if k:
            contraction = size / before
            if is_hopeless(contraction, size, _ITERATIONS - k, tolerance):
                return False, k + 1, contraction
        w = w + change
        stages[...] = basis @ w
        if size == 0 or (k > 0 and contraction / (1 - contraction) * size < tolerance):
            return True, k + 1, contraction
        before = size
    return False, _ITERATIONS, contraction
