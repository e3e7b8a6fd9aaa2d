"""The typed forms of solvers, run as plain Python, make the same choices as SciPy."""

import numpy as np
import pytest
from scipy import integrate, optimize

import adcompiler as ad
from adcompiler._library.registry import lookup


def typed(solver):
    return lookup(solver).typed


def oscillator(t, y, damping):
    return [y[1], damping * (1 - y[0] * y[0]) * y[1] - y[0]]


def crossing(t, y, damping):
    return y[0] - 1


def turning(t, y, damping):
    return y[1]


turning.terminal, turning.direction = 2, -1


@pytest.mark.parametrize("method", ["RK45", "DOP853", "Radau", "BDF", "LSODA"])
@pytest.mark.parametrize("t_eval", [None, np.linspace(0, 30, 16)], ids=["steps", "t_eval"])
def test_solve_ivp_with_events_and_dense_output(method, t_eval):
    given = oscillator, (0, 30), [2, 0.1], method, t_eval, True, [crossing, turning]
    own, scipys = (
        f(*given, args=(2.0,)) for f in (typed(integrate.solve_ivp), integrate.solve_ivp)
    )
    for name in "nfev", "njev", "nlu", "status", "message":
        assert own[name] == scipys[name]
    for found, expected in zip(
        *([r.t, r.y, *r.t_events, *r.y_events, r.sol([0.3, 4])] for r in (own, scipys)), strict=True
    ):
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("damping", [0.5, 30.0], ids=["smooth", "stiff"])
@pytest.mark.parametrize("options", [{}, {"rtol": 1e-4, "hmax": 0.5}], ids=["tight", "loose"])
def test_odeint(damping, options):
    given, named = (
        (oscillator, [2, 0], np.linspace(0, 30, 60), (damping,)),
        {"tfirst": True, **options},
    )
    expected = integrate.odeint(*given, **named)
    assert typed(integrate.odeint)(*given, **named) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("f", "a", "b"),
    [
        (lambda x: x**-0.7, 0, 1),
        (lambda x: np.log(x) * np.cos(x), 0, 2),
        (lambda x: 1 / (1e-3 + (x - 1) ** 2), 3, 0),
        (lambda x: x * x * np.exp(-x / 2), 0, np.inf),
        (lambda x: (1 + x * x) ** -0.8, -np.inf, np.inf),
        (np.exp, -np.inf, 1),
    ],
)
def test_quad(f, a, b):
    assert typed(integrate.quad)(f, a, b)[0] == pytest.approx(integrate.quad(f, a, b)[0], rel=1e-13)


def test_quad_leaves_to_scipy_what_it_warns_of():
    with pytest.raises(ArithmeticError):
        typed(integrate.quad)(lambda x: x**-1.5, 0, 1)


@pytest.mark.parametrize(
    "options", [{}, {"fprime": np.exp}, {"fprime": np.exp, "fprime2": np.exp}], ids=len
)
def test_newton(options):
    given = lambda x: np.exp(x) - 3, 0.0
    assert typed(optimize.newton)(*given, tol=1e-2, **options) == pytest.approx(
        optimize.newton(*given, tol=1e-2, **options), rel=1e-13
    )


@pytest.mark.parametrize("method", ["del2", "iteration"])
def test_fixed_point(method):
    given = np.cos, np.array([0.0, 1.0]), (), 1e-3, 500, method
    assert typed(optimize.fixed_point)(*given) == pytest.approx(
        optimize.fixed_point(*given), rel=1e-13
    )


@pytest.mark.parametrize("bounds", [(-2, 3), (1.5, 3)], ids=["inside", "at_a_bound"])
def test_minimize_scalar(bounds):
    own, scipys = (
        f(lambda x: np.cosh(x) - x, bounds=bounds)
        for f in (typed(optimize.minimize_scalar), optimize.minimize_scalar)
    )
    assert (own.x, own.nfev) == pytest.approx((scipys.x, scipys.nfev), rel=1e-12)


def test_a_new_function_takes_attributes_in_typed_code():
    def scaled(x):
        def event(t):
            return x * t

        event.terminal, event.direction = True, -1
        return event(2.0) * event.direction * getattr(event, "missing", 3)

    assert ad.grad(scaled, backend="native")(1.0) == -6.0
