"""The values of `solve_ivp`'s explicit methods, for typed code, from SciPy's own tableaus."""

from functools import partial
from typing import Any

import numpy as np
from scipy.integrate import DOP853, RK23, RK45

from adcompiler._library.scipy.integrate.steppers import table
from adcompiler._library.scipy.integrate.stepping import (
    GREATEST_FACTOR,
    LEAST_FACTOR,
    Run,
    polynomial,
)
from adcompiler._library.scipy.integrate.trajectories import norm


def _tableau(method: Any) -> tuple[Any, ...]:
    """The step's end counts as one more stage, and DOP853 has three after it for its output."""
    count = method.n_stages
    extra = getattr(method, "C_EXTRA", ())
    a = np.zeros((count + 1 + len(extra),) * 2)
    a[:count, : method.A.shape[1]], a[count, :count] = method.A, method.B
    if method is DOP853:
        a[count + 1 :] = method.A_EXTRA
        errors, output = np.pad([method.E5, method.E3], ((0, 0), (0, 3))), method.D
    else:
        errors, output = [method.E], method.P.T  # type: ignore[assignment]
    tables = map(table, (a, [*method.C, 1, *extra], errors, output))
    return count, method.error_estimator_order, *tables


_RK23, _RK45, _DOP853 = map(_tableau, (RK23, RK45, DOP853))


def runge_kutta(run: Run, method: str) -> tuple[int, int, int]:
    """Fills in `run`, and gives the counts of evaluations, Jacobians and factorisations."""
    tableau = _RK23 if method == "RK23" else _RK45 if method == "RK45" else _DOP853
    count, order = tableau[:2]
    a, c = np.array(tableau[2]), np.array(tableau[3])
    errors, output = np.array(tableau[4]), np.array(tableau[5])
    t, y = run.start, run.y0.copy()
    rates = np.zeros((len(tableau[3]), len(y)))
    rates[0] = run.f(t, y)
    size, evaluations = run.first_size(rates[0], order)
    was_rejected = False
    while t != run.end and not run.is_stopped:
        t_new = run.step_end(t, min(size, np.float64(run.max_step)))
        h, y_new = t_new - t, y.copy()
        for stage in range(1, count + 1):
            y_new = y + (a[stage] @ rates) * h
            rates[stage] = run.f(t + c[stage] * h, y_new)
        evaluations += count
        measures = (errors @ rates) * h / run.scale(y, y_new)
        error = norm(measures[0])
        if method == "DOP853" and error != 0:
            error = error * error / np.sqrt(error * error + 0.01 * norm(measures[1]) ** 2)
        if not np.isfinite(error):
            raise ArithmeticError
        factor = 0.9 * error ** (-1 / (order + 1)) if error else np.float64(GREATEST_FACTOR)
        if error >= 1:
            size, was_rejected = abs(h) * max(LEAST_FACTOR, factor), True
            continue
        size, was_rejected = abs(h) * min(1.0 if was_rejected else GREATEST_FACTOR, factor), False
        needs_curve = run.advance(t_new, y_new)
        if method != "DOP853":
            run.record(t, t_new, y_new, partial(polynomial, y, h * (output @ rates)))
        else:
            for stage in range(count + 1, count + 4 if needs_curve else 0):
                rates[stage] = run.f(t + c[stage] * h, y + (a[stage] @ rates) * h)
                evaluations += 1
            ends = h * rates[0], h * rates[count]
            run.record(
                t, t_new, y_new, partial(_seventh_order, y, y_new - y, ends, h * (output @ rates))
            )
        t, y = t_new, y_new
        rates[0] = rates[count].copy()
    return evaluations, 0, 0


def _seventh_order(y: Any, change: Any, ends: Any, higher: Any, x: Any) -> Any:
    """Hermite's cubic between the ends, and four more terms that vanish at both."""
    rest = 1 - x
    tail = higher[0] + x * (higher[1] + rest * (higher[2] + x * higher[3]))
    middle = ends[0] - change + x * (2 * change - ends[0] - ends[1] + rest * tail)
    return y + x * (change + rest * middle)
