"""Each solver's derivatives against those of its solution in closed form.

The suite runs the cheap problems on the tape in every mode, and a few of the others. With
FULL_RULE_TABLE set, every problem runs compiled too, in every mode.
"""

import os

import numpy as np
import pytest
from scipy import integrate, optimize
from scipy.sparse import linalg
from solver_problems import ITERATED, PROBLEMS, ROD

import adcompiler as ad

MODES = {
    "grad": lambda f, p, v: np.append(*ad.value_and_grad(f)(p)),
    "jvp": lambda f, p, v: ad.jvp(f, (p,), (v,))[1],
    "hvp": lambda f, p, v: ad.hvp(f)(p, v),
}
SAMPLE = {
    ("root_at_the_bracket-brentq", "native", "hvp"),
    ("own_solver", "native", "grad"),
    ("root_by_secants", "native", "grad"),
    ("scalar_at_a_moving_bound", "native", "grad"),
    ("singular_at_the_limit_that_is_still", "interpreter", "grad"),
    ("over_a_triangle-dblquad", "numpy", "grad"),
    ("backwards_by_odeint", "interpreter", "jvp"),
    ("no_time_passes", "interpreter", "hvp"),
    ("tank_that_empties", "numpy", "grad"),
    ("landing", "interpreter", "grad"),
    ("wave_of_no_amplitude", "numpy", "grad"),
    ("equal_limits", "interpreter", "hvp"),
    ("infinite_limits", "interpreter", "grad"),
    ("string_with_no_load", "interpreter", "grad"),
    ("vector_integrand", "interpreter", "jvp"),
}


def runs():
    for problem in PROBLEMS:
        for backend in ("interpreter", "numpy", "auto", "native"):
            for mode in MODES:
                is_cheap = backend == "interpreter" and not problem.is_costly
                is_swept = backend == "auto" and os.environ.get("FULL_RULE_TABLE")
                if is_cheap or is_swept or (problem.name, backend, mode) in SAMPLE:
                    yield pytest.param(
                        problem, backend, mode, id=f"{problem.name}-{backend}-{mode}"
                    )


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::scipy.optimize.OptimizeWarning")
@pytest.mark.parametrize(("problem", "backend", "mode"), list(runs()))
def test_derivatives_are_those_of_the_exact_solution(problem, backend, mode, monkeypatch):
    direction = np.linspace(1, 2, len(problem.at))
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    expected = MODES[mode](problem.exact, problem.at, direction)
    monkeypatch.setenv("ADCOMPILER_BACKEND", backend)
    found = MODES[mode](problem.solved, problem.at, direction)
    assert found == pytest.approx(expected, abs=problem.rtol * max(np.max(np.abs(expected)), 1e-3))
    if mode == "grad":
        assert found[0] == pytest.approx(problem.solved(problem.at), rel=1e-10, abs=1e-14)


@pytest.fixture
def on_tape(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")


@ad.implicit(lambda x, a: x * x - a)
def wrong_solver(a):
    return a


FREE_ROD = ROD - np.diag([1.0, 0, 0, 0, 0, 0, 0, 1])


@pytest.mark.parametrize(
    "function",
    [
        lambda p: wrong_solver(p),
        lambda p: linalg.cg(ROD, p * np.arange(8), maxiter=2)[0][0],
        lambda p: linalg.cg(FREE_ROD, p * (np.arange(8) - 3.5))[0][0],
        lambda p: optimize.minimize(optimize.rosen, [p, -1], options={"maxiter": 3}).x[0] * p,
        lambda p: integrate.quad(lambda x: np.heaviside(x - p, 0), 0, 4)[0],
    ],
)
def test_no_convergence_no_unique_solution_or_a_lost_jump_warns_at_the_line(function, on_tape):
    with pytest.warns(
        ad.GradientWarning, match=rf"test_solvers.py:{function.__code__.co_firstlineno}"
    ):
        ad.grad(function)(2.0)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p: optimize.brentq(lambda x: (x - p) ** 3, 0, 5, maxiter=500), "singular"),
        (lambda p: optimize.minimize(lambda x: (x[0] + x[1] - p) ** 2, [0, 0]).x[0], "singular"),
        (lambda p: integrate.solve_ivp(lambda t, y: p * y * y, (0, 1), [1]).y[0, -1], "failed"),
        (lambda p: optimize.minimize(lambda x: (x[0] - p) ** 2, [0]).hess_inv[0, 0], "details"),
    ],
)
def test_what_has_no_derivative_is_refused_at_the_line(function, message, on_tape):
    with pytest.raises(ad.UnsupportedError, match=rf"test_solvers.py:\d+.*{message}"):
        ad.grad(function)(2.0)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("solver", ITERATED, ids=lambda solver: solver.__name__)
def test_a_solver_with_no_rule_is_flagged_or_refused(solver, on_tape):
    with pytest.raises((ad.GradientWarning, ad.UnsupportedError), match=r"solver_problems.py:\d+"):
        ad.grad(ITERATED[solver])(2.0)


def test_a_moving_kink_and_a_fixed_jump_give_no_warning(on_tape):
    def area(p):
        return integrate.quad(lambda x: (x - p if x > p else 0.0) + p * (x < 1), 0, 4)[0]

    assert ad.grad(area)(2.0) == pytest.approx(-1.0)


def test_the_least_value_needs_no_unique_minimiser(on_tape):
    def least(p):
        return optimize.minimize(lambda x: (x[0] + x[1]) ** 2 + p * p, [1, 0]).fun

    assert ad.grad(least)(2.0) == pytest.approx(4.0)


def test_a_history_that_the_function_keeps_has_its_gradient(on_tape):
    def first_residual(p):
        history = []
        optimize.brentq(lambda x: history.append(x * x - p * p) or history[-1], 1, 4)
        return history[0]

    assert ad.grad(first_residual)(2.0) == -4.0


def test_implicit_rejects_what_is_not_a_function():
    with pytest.raises(TypeError, match="a residual must be a function"):
        ad.implicit(1.0)
