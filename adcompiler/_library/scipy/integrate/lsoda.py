"""The values of `odeint` and of `solve_ivp`'s LSODA, for typed code, with ODEPACK's rules.

Petzold's method takes Adams steps until backward differences would allow far longer ones, and
changes back when they no longer do. The solution is kept in Nordsieck's form: row j of the history
is the jth derivative, times h^j / j!.
"""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import c_power
from adcompiler._library.numpy.linalg import lapack
from adcompiler._library.registry import Function, inert
from adcompiler._library.scipy.integrate.steppers import table
from adcompiler._library.scipy.integrate.stepping import EPSILON, Run
from adcompiler._library.scipy.linalg.lu import pivoted

_ADAMS, _BDF = 0, 1
_HIGHEST_ADAMS, _HIGHEST_BDF = 12, 5
_LOWER, _SAME, _HIGHER = 0, 1, 2  # the order whose error is estimated
# By order, how long a stable Adams step is, in units of the fastest time scale.
_STABLE = 0.0, 0.5, 0.575, 0.55, 0.45, 0.35, 0.25, 0.2, 0.15, 0.1, 0.075, 0.05, 0.025, 0.0
_STEPS_BETWEEN_TESTS = 20  # of whether to change the method, or the Jacobian
_WORTH_CHANGING = 5.0  # the ratio of step sizes at which backward differences pay
_MOST_FAILURES = 10


def _coefficients() -> tuple[Any, Any]:
    """By method and order: the corrector's weights, and the three constants of the error tests."""
    weights, tests = np.zeros((2, 14, 13)), np.zeros((2, 14, 3))
    product = np.ones(1)  # (x + 1) ... (x + order - 1), by rising powers
    for order in range(1, _HIGHEST_ADAMS + 1):
        powers, scale = np.arange(order), 1 / math.factorial(order - 1)
        signed = product * (-1.0) ** powers
        weights[_ADAMS, order, 0] = sum(signed / (powers + 1)) * scale
        weights[_ADAMS, order, 1 : order + 1] = scale * product / (powers + 1)
        own = 1 / (scale / order * sum(signed / (powers + 2)))
        tests[_ADAMS, order, _SAME] = tests[_ADAMS, order - 1, _HIGHER] = own
        tests[_ADAMS, order + 1, _LOWER] = own * (scale / order) / (order + 1)
        product = np.convolve(product, [order, 1])
        if order <= _HIGHEST_BDF:
            weights[_BDF, order, : order + 1] = product / product[1]
            leading = weights[_BDF, order, 0]
            tests[_BDF, order] = scale, (order + 1) / leading, (order + 2) / leading
    tests[_ADAMS, 2, _LOWER] = 1.0
    return table(weights), table(tests)


_WEIGHTS, _TESTS = _coefficients()


def _solved(flipped: np.ndarray, pivots: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By LAPACK itself, as in SciPy, since the steps of a stiff problem magnify any rounding."""
    return linalg.lu_solve((flipped.T, pivots), b)  # type: ignore[no-any-return]


def _run_solved(y: Any, flipped: Any, pivots: Any, b: Any) -> Any:
    return lapack.call(
        "getrs", b, "N", len(b), 1, flipped, len(b), pivots + np.int32(1), [b], len(b)
    )[0]


inert(_solved, result=lambda flipped, pivots, b: np.empty_like(b), machine=_run_solved)


def _growth(error: Any, order: int, margin: float) -> Any:
    """The factor on the step size at which a formula of this order would just pass."""
    return 1 / (margin * c_power(error, 1 / (order + 1)) + margin * 1e-6)


class Lsoda:
    def __init__(self, run: Run, jac: Function | None, first_output: Any) -> None:
        n, zero = len(run.y0), np.float64(0.0)
        self.run, self.jac, self.t = run, jac, run.start
        self.weights, self.tests = np.array(_WEIGHTS), np.array(_TESTS)
        self.stable = np.array(_STABLE)
        self.history = np.zeros((_HIGHEST_ADAMS + 1, n))
        self.factors, self.pivots = np.zeros((n, n)), np.zeros(n, np.int32)
        self.history[0], self.history[1] = run.y0, run.f(run.start, run.y0)
        self.units = 1 / (run.rtol * np.abs(run.y0) + run.atol)
        self.h = self._first_step(first_output)
        self.history[1] *= self.h
        self.method, self.order, self.last_order = _ADAMS, 1, 1
        self.evaluations, self.jacobians, self.steps = 1, 0, 0
        # The steps until the size and order are reviewed, and until the method is.
        self.until_review, self.until_test = 2, _STEPS_BETWEEN_TESTS
        self.greatest_growth, self.contraction = np.float64(1e4), np.float64(0.7)
        # When the iteration's matrix was made, and the leading weight times the step size then.
        self.matrix_step, self.matrix_weight, self.wants_matrix = 0, np.float64(1.0), False
        # The Jacobian's norm: from the matrix, and from the iterations of Adams steps.
        self.slope, self.recent_slope, self.known_slope = zero, zero, zero
        self.is_held_back = False  # by stability
        # The change of size that the next attempt begins with, if any.
        self.factor, self.is_resized = np.float64(1.0), False
        # Of the step in hand: its corrections that failed, and its errors that were too large.
        self.failures, self.refusals = 0, 0
        self.is_new_step, self.is_predicted, self.has_new_matrix = True, False, False

    def _first_step(self, first_output: Any) -> Any:
        run = self.run
        size = run.first_step
        if size is None:
            tolerance = min(max(run.rtol, 100 * EPSILON), 1e-3)
            reach, speed = max(abs(run.start), abs(first_output)), self._norm(self.history[1])
            size = 1 / np.sqrt(1 / (tolerance * reach * reach) + tolerance * speed * speed)
            size = min(size, abs(first_output - run.start))
        return min(np.float64(size), np.float64(run.max_step)) * run.direction

    def _norm(self, x: np.ndarray) -> Any:
        return np.max(np.abs(x) * self.units)

    def at(self, t: Any) -> np.ndarray:
        return _horner(self.history, self.order, (t - self.t) / self.h)

    def attempt(self, bound: Any) -> bool:
        """Tries a step, which does not pass `bound` if there is one. Says whether it was taken.

        The caller's one loop repeats it, since nested loops take long to type.
        """
        history = self.history
        if self.is_resized:
            self._resize(self.factor)
            self.greatest_growth = np.float64(10.0) if self.is_new_step else self.greatest_growth
        if self.is_new_step:
            self.units = 1 / (self.run.rtol * np.abs(history[0]) + self.run.atol)
            self.failures, self.refusals = 0, 0
            if bound is not None and self.steps:
                if (self.t + self.h * (1 + 4 * EPSILON) - bound) * self.h > 0:
                    self._resize((bound - self.t) * (1 - 4 * EPSILON) / self.h)
        if not self.is_predicted:
            self._shift(1.0)
        size = self._norm(history[0])
        if self.t + self.h == self.t or not EPSILON * size <= 0.01:
            raise ArithmeticError
        if max(self.failures, self.refusals) >= _MOST_FAILURES:
            raise ArithmeticError
        is_solved, change = self._correct(self.t + self.h, size)
        error = self._norm(change) / self.tests[self.method, self.order, _SAME]
        is_taken = bool(is_solved and error <= 1)
        self.is_predicted = not is_solved and self.method == _BDF and not self.has_new_matrix
        self.has_new_matrix = self.has_new_matrix and not is_solved
        self.is_new_step, self.is_resized = is_taken, False
        if is_taken:
            self._accept(change)
            self.factor, self.is_resized = self._other_method(error, size)
        elif not self.is_predicted:  # or else the same prediction is tried with a new matrix
            self._shift(-1.0)
            self.greatest_growth = np.float64(2.0)
        self.refusals += int(is_solved and not is_taken)
        if not is_solved:
            self.factor, self.is_resized = np.float64(0.25), not self.is_predicted
            self.failures, self.wants_matrix = self.failures + int(self.is_resized), True
        elif not is_taken and self.refusals > 2:  # the history is no longer to be trusted
            self.h, self.order, self.until_review = self.h * 0.1, 1, 5
            history[1] = self.h * self.run.f(self.t, history[0])
            self.evaluations, self.wants_matrix = self.evaluations + 1, True
        elif not self.is_resized:
            refusals = 0 if is_taken else self.refusals
            self.factor, self.is_resized = self._review(error, change, refusals)
        return is_taken

    def _shift(self, sign: float) -> None:
        """Moves the history one step on, or back."""
        for first in range(self.order - 1, -1, -1):
            for j in range(first, self.order):
                self.history[j] += sign * self.history[j + 1].copy()

    def _resize(self, factor: Any) -> None:
        factor = min(factor, self.greatest_growth)
        factor = factor / max(1.0, abs(self.h) * (1 / self.run.max_step) * factor)
        if self.method == _ADAMS:
            stiffness = max(abs(self.h) * self.known_slope, 1e-6)
            self.is_held_back = bool(factor * stiffness * 1.00001 >= self.stable[self.order])
            factor = self.stable[self.order] / stiffness if self.is_held_back else factor
        power = np.float64(1.0)
        for j in range(1, self.order + 1):
            power = power * factor
            self.history[j] *= power
        self.h, self.until_review = self.h * factor, self.order + 1

    def _correct(self, t: Any, size: Any) -> tuple[bool, np.ndarray]:
        """Iterates from the prediction. Gives whether that converged, and the change."""
        guess, scaled_rate = self.history[0].copy(), self.history[1].copy()
        leading, is_stiff = self.weights[self.method, self.order, 0], self.method == _BDF
        allowed = self.tests[self.method, self.order, _SAME] * (0.5 / (self.order + 2))
        is_stale = abs(self.h * leading / self.matrix_weight - 1) > 0.3
        is_old = self.steps >= self.matrix_step + _STEPS_BETWEEN_TESTS
        rate = self.run.f(t, guess)
        if is_stiff and (self.wants_matrix or is_stale or is_old):
            self._make_matrix(t, guess, rate, self.h * leading)
        total, is_solved, contraction = np.zeros(len(guess)), False, self.contraction
        count, before, slowest = 0, np.float64(0.0), np.float64(0.0)
        while True:
            if is_stiff:
                change = _solved(self.factors, self.pivots, self.h * rate - (scaled_rate + total))
                total = total + change
            else:
                change, total = self.h * rate - scaled_rate - total, self.h * rate - scaled_rate
            moved, count = self._norm(change), count + 1
            is_solved = is_exact = bool(moved <= 100 * size * EPSILON)
            if count > 1 and not is_exact:
                ratio = moved / before if moved <= 1024 * before else np.float64(1024.0)
                slowest, contraction = max(slowest, ratio), max(0.2 * contraction, ratio)
            if (count > 1 or is_stiff) and not is_exact:
                is_solved = bool(moved * min(np.float64(1.0), 1.5 * contraction) / allowed <= 1)
            if is_solved or count == 3 or (count == 2 and moved > 2 * before):
                break
            rate, before = self.run.f(t, guess + leading * total), moved
        if not np.isfinite(np.sum(total)):
            raise ArithmeticError
        if is_solved and not is_exact:
            self.recent_slope = max(self.recent_slope, slowest / abs(self.h * leading))
            self.known_slope = self.recent_slope or self.known_slope
        self.evaluations, self.contraction = self.evaluations + count, contraction
        return is_solved, total

    def _make_matrix(self, t: Any, y: np.ndarray, rate: np.ndarray, weight: Any) -> None:
        """From the Jacobian that the plain call steps with. No derivative comes from it."""
        n = len(y)
        if self.jac is None:
            matrix, least = np.zeros((n, n)), 1000 * abs(self.h) * EPSILON * n * self._norm(rate)
            for k in range(n):
                increment = max(
                    EPSILON**0.5 * abs(y[k]), (least or np.float64(1.0)) / self.units[k]
                )
                moved = y.copy()
                moved[k] += increment
                matrix[:, k] = (self.run.f(t, moved) - rate) * (-weight / increment)
            self.evaluations += n
        else:
            matrix = self.jac(t, y) * -weight
        self.slope = self._norm(np.sum(np.abs(matrix) / self.units, axis=1)) / abs(weight)
        packed, self.pivots = pivoted(matrix + np.eye(n))
        self.factors = packed.T.copy()
        self.matrix_step, self.matrix_weight, self.wants_matrix = self.steps, weight, False
        self.jacobians, self.contraction = self.jacobians + 1, np.float64(0.7)
        self.has_new_matrix = True

    def _accept(self, change: np.ndarray) -> None:
        for j in range(self.order + 1):
            self.history[j] += self.weights[self.method, self.order, j] * change
        self.steps, self.until_test = self.steps + 1, self.until_test - 1
        self.t, self.last_order = self.t + self.h, self.order

    def _other_method(self, error: Any, size: Any) -> tuple[Any, bool]:
        """Changes to it if it would be better. Gives its factor on the step, and whether it did."""
        order, own, other = self.order, self.method, 1 - self.method
        if self.until_test >= 0 or order > _HIGHEST_BDF:
            return np.float64(1.0), False
        weights, tests = self.weights[:, order, order], self.tests[:, order, _SAME]
        other_error = error * ((tests[own] * weights[own]) / (tests[other] * weights[other]))
        adams = _growth(error if own == _ADAMS else other_error, order, 1.2)
        bdf = _growth(other_error if own == _ADAMS else error, order, 1.2)
        stiffness = abs(self.h) * (self.known_slope if own == _ADAMS else self.slope)
        if stiffness * adams > 1e-5:
            adams = min(adams, self.stable[order] / stiffness)
        if own == _BDF:
            expected = max(0.001, adams) ** (1 / (order + 1)) * other_error
            factor, is_better = adams, bool(adams >= bdf and expected > 1000 * EPSILON * size)
        elif error > 100 * size * EPSILON and self.recent_slope != 0:
            factor, is_better = bdf, bool(bdf >= _WORTH_CHANGING * adams)
        else:  # the estimates are mere rounding
            factor, is_better = np.float64(2.0), self.is_held_back
        if is_better:
            self.method, self.until_test = other, _STEPS_BETWEEN_TESTS
            self.known_slope, self.wants_matrix = np.float64(0.0), True
        return factor, is_better

    def _review(self, error: Any, change: np.ndarray, refusals: int) -> tuple[Any, bool]:
        """Picks the next order. Gives the factor on the step, and whether it is worth applying."""
        order, history, tests = self.order, self.history, self.tests[self.method, self.order]
        highest = _HIGHEST_ADAMS if self.method == _ADAMS else _HIGHEST_BDF
        if not refusals:
            self.until_review -= 1
            if self.until_review == 1 and order < highest:
                history[highest] = change  # the row is free, and the next step compares with it
            if self.until_review:
                return np.float64(1.0), False
        factors = np.zeros(3)
        factors[_SAME] = _growth(error, order, 1.2)
        if order > 1:
            factors[_LOWER] = _growth(self._norm(history[order]) / tests[_LOWER], order - 1, 1.3)
        if order < highest and not refusals:
            rise = self._norm(change - history[highest]) / tests[_HIGHER]
            factors[_HIGHER] = _growth(rise, order + 1, 1.4)
        stiffness = max(abs(self.h) * self.known_slope, 1e-6)
        if self.method == _ADAMS:
            for k in range(3):
                factors[k] = min(factors[k], self.stable[order + k - 1] / stiffness)
            self.recent_slope = np.float64(0.0)
        choice = _HIGHER if factors[_HIGHER] > factors[_LOWER] else _LOWER
        choice = _SAME if factors[_SAME] >= factors[choice] else choice
        factor, new_order = factors[choice], order + choice - 1
        factor = min(factor, np.float64(1.0)) if refusals and choice == _LOWER else factor
        is_at_limit = (
            self.method == _ADAMS and factor * stiffness * 1.00001 >= self.stable[new_order]
        )
        if factor < 1.1 and not refusals and (choice == _HIGHER or not is_at_limit):
            self.until_review = 3
            return factor, False
        if choice == _HIGHER:
            history[new_order] = change * (self.weights[self.method, order, order] / new_order)
        self.order = new_order
        return min(factor, np.float64(0.2)) if refusals > 1 else factor, True


def _horner(history: np.ndarray, order: int, x: Any) -> np.ndarray:
    total = history[order].copy()
    for j in range(order - 1, -1, -1):
        total = history[j] + x * total
    return total  # type: ignore[no-any-return]


def lsoda(run: Run, jac: Function | None) -> tuple[int, int, int]:
    """For `solve_ivp`, which never steps past the end. Fills in `run`, and gives the counts."""
    solver, t = Lsoda(run, jac, run.end), run.start
    while t != run.end and not run.is_stopped:
        if not solver.attempt(run.end):
            continue
        is_there = abs(solver.t - run.end) <= 100 * EPSILON * (abs(solver.t) + abs(solver.h))
        t_new, y_new = run.end if is_there else solver.t, solver.history[0].copy()
        run.advance(t_new, y_new)
        # The polynomial is of the order that the step had, whichever the next will have.
        curve = partial(_between, solver.history, solver.last_order, (t_new - t) / solver.h)
        run.record(t, t_new, y_new, curve)
        t = t_new
    return solver.evaluations, solver.jacobians, solver.jacobians


def _between(history: np.ndarray, order: int, length: Any, x: Any) -> np.ndarray:
    return _horner(history, order, (x - 1) * length)


def states_at(run: Run, jac: Function | None, times: np.ndarray, most_steps: int) -> Any:
    """For `odeint`, which steps past each time and interpolates. Also gives the counts."""
    k, states = np.sum(times == run.start), np.zeros((len(times), len(run.y0)))
    states[:] = run.y0
    solver, steps_before = Lsoda(run, jac, times[k]), 0
    while k < len(times):
        if (solver.t - times[k]) * solver.h >= 0:
            states[k], k, steps_before = solver.at(times[k]), k + 1, solver.steps
        elif solver.steps - steps_before < most_steps:
            solver.attempt(None)
        else:
            raise ArithmeticError
    return states, (solver.evaluations, solver.jacobians, solver.jacobians)
