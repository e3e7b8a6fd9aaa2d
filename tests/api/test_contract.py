"""The public calls as a user meets them: in SciPy's solvers, on bad input, and at the edges."""

import inspect
import math

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import adcompiler as ad

X = np.array([0.7, 1.3, 0.4])
TIMES = np.linspace(0, 2, 20)


@pytest.fixture(autouse=True, params=["auto", "numpy"])
def each_backend(request, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", request.param)


def valley(x, steepness):
    total = 0.0
    for i in range(len(x) - 1):
        total += steepness * (x[i + 1] - x[i] ** 2) ** 2 + (1 - x[i]) ** 2
    return total


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def squares(x):
    return np.sum(x**2)


def product(p):
    return p["a"] * p["b"][0]


# SciPy's solvers. They forgive a wrong derivative, so each is also compared with one by hand.


@pytest.mark.parametrize(
    "method, second",
    [
        ("BFGS", None),
        ("L-BFGS-B", None),
        ("Newton-CG", "hessp"),
        ("trust-krylov", "hessp"),
        ("trust-constr", "hessp"),
        ("trust-exact", "hess"),
    ],
)
def test_minimize(method, second):
    def solve(fun, jac, **seconds):
        options = {second: seconds[second]} if second else {}
        return scipy.optimize.minimize(fun, [0, 1, 1], (100,), method, jac, **options)

    found = solve(ad.value_and_grad(valley), True, hess=ad.hessian(valley), hessp=ad.hvp(valley))
    expected = solve(
        valley,
        lambda x, _: scipy.optimize.rosen_der(x),
        hess=lambda x, _: scipy.optimize.rosen_hess(x),
        hessp=lambda x, v, _: scipy.optimize.rosen_hess_prod(x, v),
    )
    assert_allclose(found.x, 1, atol=1e-2)
    assert abs(found.nit - expected.nit) <= 2


@pytest.mark.parametrize("method", ["trf", "lm"])
def test_least_squares_with_args_and_kwargs(method):
    def residuals(p, t, *, observed):
        return decay(t, *p) - observed

    options = {"args": (TIMES,), "kwargs": {"observed": decay(TIMES, 2, 1.5)}, "method": method}
    fit = scipy.optimize.least_squares(residuals, [1, 1], ad.jacobian(residuals), **options)
    assert_allclose(fit.x, [2, 1.5], rtol=1e-6)
    by_hand = np.column_stack([decay(TIMES, 1, 1.5), -TIMES * decay(TIMES, 2, 1.5)])
    assert_allclose(fit.jac, by_hand, rtol=1e-5)


def test_curve_fit():
    observed = decay(TIMES, 2, 1.5) + 0.01 * np.sin(9 * TIMES)
    jacobian = ad.jacobian(decay, (1, 2))
    found = scipy.optimize.curve_fit(decay, TIMES, observed, jac=jacobian, col_deriv=True)
    expected = scipy.optimize.curve_fit(decay, TIMES, observed)
    assert_allclose(found[0], expected[0], rtol=1e-6)
    assert_allclose(found[1], expected[1], rtol=1e-3)


def test_root_of_a_function_that_returns_a_list():
    def equations(p):
        return [10 * (p[1] - p[0] ** 2), 1 - p[0]]

    assert_allclose(ad.jacobian(equations)(np.array([2.0, 2.0])), [[-40, 10], [-1, 0]])
    assert_allclose(scipy.optimize.root(equations, [2, 2], jac=ad.jacobian(equations)).x, 1)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
@pytest.mark.parametrize("container", [list, tuple, np.array])
def test_solve_ivp(method, container):
    def oscillator(t, y, mu):
        position, speed = y
        return container((speed, mu * (1 - position**2) * speed - position))

    def by_hand(t, y, mu):
        return [[0, 1], [-2 * mu * y[0] * y[1] - 1, mu * (1 - y[0] ** 2)]]

    found, expected = (
        scipy.integrate.solve_ivp(oscillator, (0, 20), [2, 0], method, args=(100,), jac=jacobian)
        for jacobian in (ad.jacobian(oscillator, "y"), by_hand)
    )
    assert found.njev == expected.njev > 0
    assert_allclose(found.y, expected.y, rtol=1e-6)


# Bad input

POINT = {"a": 1.0, "b": (2.0,)}
BAD_CALLS = {
    "returned None": (TypeError, lambda: ad.grad(lambda x: None)(1.0)),
    r"shape \(2,\)": (TypeError, lambda: ad.grad(lambda x: 2 * x)(np.ones(2))),
    r"shape \(3,\)": (TypeError, lambda: ad.hessian(lambda x: 2 * x)(X)),
    "a complex number": (TypeError, lambda: ad.grad(lambda x: 1j * x)(1.0)),
    "has_aux=True": (TypeError, lambda: ad.grad(lambda x: (x, x))(1.0)),
    "dtype object": (TypeError, lambda: ad.grad(squares)(X.astype(object))),
    "2 were given": (TypeError, lambda: ad.grad(squares)(X, X)),
    "keyword argument 'z'": (TypeError, lambda: ad.grad(squares)(X, z=1)),
    "argument: 'steepness'": (TypeError, lambda: ad.grad(valley).explain(X)),
    "too many": (TypeError, lambda: ad.grad(squares).source(X, X)),
    "argnums has 5": (ValueError, lambda: ad.differentiable(argnums=5)(valley)),
    "argnums is empty": (ValueError, lambda: ad.jacobian(valley, ())),
    "2 tangents": (ValueError, lambda: ad.jvp(squares, (X,), (X, X))),
    r"tangents\[0\] has shape": (ValueError, lambda: ad.jvp(squares, (X,), (X[:2],))),
    r"tangents\[0\] is complex": (TypeError, lambda: ad.jvp(squares, (X,), (1j * X,))),
    r"member \['c'\]": (ValueError, lambda: ad.jvp(product, (POINT,), ({**POINT, "c": 1.0},))),
    r"v\['b'\] has a member": (ValueError, lambda: ad.hvp(product)(POINT, {**POINT, "b": (1, 1)})),
    "v has shape": (ValueError, lambda: ad.hvp(squares)(X, 1.0)),
    "v is complex": (TypeError, lambda: ad.hvp(squares)(X, 1j * X)),
    "v must be made of numbers": (TypeError, lambda: ad.hvp(squares)(X, "up")),
    "must be a function": (TypeError, lambda: ad.rule(lambda x: x)(3)),
    "needs a pullback": (ValueError, lambda: ad.forward_rule(lambda x: x)),
    "length 3": (ValueError, lambda: ad.flatten(X)[1](np.ones(4))),
    "at least 1": (ValueError, lambda: ad.set_num_threads(0)),
}


@pytest.mark.parametrize("message", BAD_CALLS)
def test_bad_input_says_what_is_wrong(message):
    error, call = BAD_CALLS[message]
    with pytest.raises(error, match=message):
        call()


def test_a_bad_call_is_still_refused_once_good_ones_are_compiled():
    gradient = ad.grad(decay, 1)
    for _ in range(3):
        assert gradient(0.0, 2.0, 1.0) == 1
    for args in [(0.0, 2.0), (0.0, 2.0, 1.0, 1.0), (TIMES, 2.0, 1.0), (0.0, None, 1.0)]:
        with pytest.raises(TypeError):
            gradient(*args)


# Meaning


def test_the_signature_of_a_hessian_product():
    assert list(inspect.signature(ad.hvp(valley)).parameters) == ["x", "v", "args", "kwargs"]


def test_tangents_may_be_lists_ints_or_none():
    assert ad.jvp(squares, (X,), ([1, 0, 0],))[1] == pytest.approx(1.4)
    assert ad.jvp(product, (POINT,), ({"b": (1,), "a": None},)) == (2.0, 1.0)
    assert ad.jvp(lambda a, b: a * b, (2, 3), (1, None)) == (6.0, 3.0)


@pytest.mark.parametrize(
    "f, at, expected",
    [
        (lambda x: np.sum(np.abs(x)), [0, -2], [0, -1]),
        (lambda x: np.linalg.norm(x), [0, 0], [0, 0]),
        (lambda x: math.hypot(x[0], x[1]), [0, 0], [0, 0]),
        (lambda x: np.sqrt(x[0]), [0, 1], [np.inf, 0]),
        (lambda x: np.max(x), [3, 3], [0.5, 0.5]),
        (lambda x: np.minimum(x[0], x[1]), [3, 3], [0.5, 0.5]),
        (lambda x: np.sum(np.clip(x, 0, 1)), [1, 2], [0.5, 0]),
        (lambda x: max(x[0], x[1]), [3, 3], [1, 0]),
        (lambda x: np.prod(x), [0, 3], [3, 0]),
        (lambda x: np.sum(np.cumprod(x)), [0, 3], [4, 0]),
        (lambda x: np.log(x)[1], [0, 2], [0, 0.5]),
        (lambda x: np.sum(np.sqrt(x)[x > 0]), [-1, 4], [0, 0.25]),
        (lambda x: np.inf if x[0] < 0 else x[1], [-1, 4], [0, 0]),
        (lambda x: 0 if x[0] < 0 else x[1], [-1, 4], [0, 0]),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_kinks_and_unused_values(f, at, expected):
    assert_array_equal(ad.grad(f)(np.array(at, float)), expected)


def test_every_call_gives_fresh_writable_memory():
    gradient, x = ad.grad(lambda a, b: np.sum(a + b), (0, 1)), np.ones(20, np.float32)
    x.flags.writeable = False
    found = [g for _ in range(4) for g in gradient(x, x)]
    for k, g in enumerate(found):
        g += k
    assert [(g.dtype, g[0]) for g in found] == [(np.float32, 1 + k) for k in range(8)]


def test_attributes_and_cells_are_read_at_each_call():
    class Settings:
        scale = 1.0

    def f(x):
        return Settings.scale * x**power

    gradient = ad.grad(f)
    for power in (2, 2, 2, 3, 0.5):
        Settings.scale += 1
        assert gradient(4.0) == pytest.approx(Settings.scale * power * 4.0 ** (power - 1))


@pytest.mark.parametrize(
    "f, error",
    [
        (lambda x: math.log(x - 2), ValueError),
        (lambda x: 1 / (x - 2), ZeroDivisionError),
        (lambda x: math.exp(2000 / x), OverflowError),
        (lambda x: X[int(6 / x)] * x, IndexError),
        (lambda x: np.linalg.inv((x - 2) * np.eye(2))[0, 0], np.linalg.LinAlgError),
    ],
)
def test_the_plain_calls_exception_is_raised_and_the_gradient_works_on(f, error):
    gradient = ad.grad(f)
    before = [gradient(4.0) for _ in range(3)]
    with pytest.raises(error):
        gradient(2.0)
    assert [gradient(4.0)] * 3 == before


def test_the_command_takes_a_bad_argnums_as_misuse(command, tmp_path):
    (tmp_path / "model.py").write_text("def f(x):\n    return x * x\n")
    for name in ("dump", "explain", "check"):
        status, out, err = command(name, "model.py:f", "--argnums", "7")
        assert (status, out, err) == (2, "", "adcompiler: argnums has 7, but f takes (x)\n")
