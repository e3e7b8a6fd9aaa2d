"""Users' rules and gradients of gradients, in native code."""

import math

import numpy as np
import pytest
from derived_programs import gradient_program
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._compiler.ir.verify import verify

X = np.random.default_rng(0).uniform(0.1, 0.9, 12)


def clipped(x, limit, scale=1.0):
    return scale * x


@ad.rule(clipped)
def _(x, limit, scale=1.0):
    return clipped(x, limit, scale), lambda dy: (np.clip(scale * dy, -limit, limit), None)


def clips_its_gradient(x):
    h, total = x, 0.0
    for v in x:
        h = np.tanh(3 * clipped(h * v, 0.1, scale=2.0))
        total += clipped(h[0] * v, v) ** 2 + h @ x
    return total


def potential(q, stiffness):
    total = 0.0
    for i in range(1, len(q)):
        gap = q[i] - q[i - 1]
        total += stiffness * gap**4 if gap > 0.05 else math.cos(gap * q[0])
    return total


def integrates_a_force(x):
    q, p, force = x.copy(), np.zeros_like(x), ad.grad(potential)
    for _ in range(len(x)):
        p -= 0.1 * force(q, x[0])
        q += 0.1 * p
    return q @ p


def adapts_then_scores(x):
    def loss(p):
        h = x
        for _ in range(10):
            h = np.tanh(p["w"] * h[::-1] + p["b"][0])
        return np.sum(h * x)

    p = {"w": x * x, "b": (x[1], 3)}
    before, slope = ad.value_and_grad(loss)(p)
    return before * loss({"w": p["w"] - slope["w"], "b": (x[1] - slope["b"][0],)})


def differentiates_twice_inside(x):
    def wave(s, t):
        return np.sum(np.sin(x * s) * np.exp(-t * x))

    return sum((ad.grad(wave, 1)(s, 0.3) - ad.grad(ad.grad(wave))(s, 0.3)) ** 2 for s in x)


def hides_a_nan_inside(x):
    slope = ad.grad(lambda v: np.sum(np.where(v > 0.5, np.sqrt(v - 0.5), v * v)))(x)
    return slope @ x


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize(
    "f",
    [
        clips_its_gradient,
        integrates_a_force,
        adapts_then_scores,
        differentiates_twice_inside,
        hides_a_nan_inside,
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value")
def test_it_is_typed_and_agrees_with_the_run_time_path(f, backend, monkeypatch):
    assert ad.grad(f).explain(X).native
    verify(gradient_program(f, (X,)))
    value, gradient = ad.value_and_grad(f, backend=backend)(X)
    scope = {}
    exec(ad.grad(f).source(X), scope)
    assert_allclose(scope[f"{f.__name__}_pullback"].__wrapped__(X)[1](1.0)[0], gradient)
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    expected = ad.value_and_grad(f)(X)
    assert_allclose([value, *gradient], [expected[0], *expected[1]], rtol=1e-9)


@pytest.mark.parametrize("f", [integrates_a_force, differentiates_twice_inside])
def test_the_other_modes_go_through_an_inner_gradient(f):
    ad.testing.check_grads(f, (X,), modes=("reverse", "forward"), order=2, backend="native")


def test_gradients_of_gradients_to_fourth_order():
    def f(x):
        y = 1.0
        for k in range(20):
            y = y * x if k % 4 == 0 else y
        return y

    derivative = f
    for expected in (5 * 2**4, 20 * 2**3, 60 * 2**2, 120 * 2):
        derivative = ad.grad(derivative, backend="native")
        assert derivative(2.0) == expected


def test_captured_variables_are_kept_apart():
    def f(x):
        return x * ad.grad(lambda y: x + y)(1.0) + ad.grad(lambda y: x * y * y)(x)

    assert ad.grad(f, backend="native")(3.0) == 1 + 4 * 3


def test_a_rule_that_captures_a_differentiated_value_is_refused():
    def f(x):
        return clipped(x, 1.0, scale=x)

    with pytest.raises(ad.UnsupportedError, match="rule for clipped"):
        ad.grad(f, backend="native")(2.0)


def test_forward_mode_never_differentiates_the_code_of_a_rule():
    with pytest.raises(ad.UnsupportedError, match="no forward half"):
        ad.jvp(clips_its_gradient, (X,), (X,))


def test_unflatten_and_stop_gradient_of_containers_are_native():
    params = {"w": np.arange(24.0).reshape(2, 12), "b": (0.5, 3), "c": [np.float32(2)]}
    vector, unflatten = ad.flatten(params)

    def loss(v):
        p = unflatten(v)
        held = ad.stop_gradient(p)
        return np.sum(p["w"] * held["w"]) * p["b"][1] + p["b"][0] * held["c"][0] + p["c"][0]

    assert_allclose(ad.grad(loss, backend="native")(vector), [*(3 * vector[:24]), 2, 1])
    with pytest.raises(ValueError, match="length 26"):
        ad.grad(loss)(vector[1:])
