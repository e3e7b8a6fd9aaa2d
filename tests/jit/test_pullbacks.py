"""`back`, and the rows of a Jacobian, go on from one forward pass."""

import gc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import adcompiler as ad
from adcompiler._compiler.backends.llvm import loading, settings
from adcompiler._jit.executables import Native
from adcompiler._jit.invocation import Invocation

X = np.linspace(0.3, 1.4, 100)


@pytest.fixture(autouse=True)
def machine_code(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", "auto")


@pytest.fixture
def passes(monkeypatch):
    """Counts the runs that hold a forward pass, and those that do not."""
    counts, execute = Counter(), Invocation.execute

    def counted(self, executable, inputs):
        counts["forward" if isinstance(executable, Native) else "backward"] += 1
        return execute(self, executable, inputs)

    monkeypatch.setattr(Invocation, "execute", counted)
    return counts


def on_tape(f, x, cotangent, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("ADCOMPILER_BACKEND", "interpreter")
        return ad.pullback(f, x)[1](cotangent)[0]


def stepping(x):
    for _ in range(20):
        x = np.tanh(x * np.roll(x, 1)) + 0.5
    return x  # which the backward pass reads too


def branching(x):
    out = np.zeros(len(x))
    for i in range(len(x)):
        y = x[i]
        while y < 5:
            y = y * y + 1 if y > 1 else 2 * y
        out[i] = np.sin(y)
    return out


def factorising(x):
    a = np.outer(x[:12], x[20:32]) + 9 * np.eye(12)
    for k in range(12):
        for j in range(k, 12):
            a[k, j] -= a[k, :k] @ a[:k, j]
    return a


def with_a_small_table(x):
    table = np.array([x[0], x[1] ** 2, np.sin(x[2])])
    return np.array([table[i % 3] * x[i] for i in range(len(x))]) * table[: int(3 * x[40])].sum()


def in_a_branch(x):
    return np.exp(np.cumsum(x) / 50) if x[0] > 0 else x * 2


def spectrum(x):
    return np.fft.fft(x * x) * np.exp(1j * x)


def with_an_escape(x):
    out = x.copy()
    for i in range(5):
        out[i] = sorted([x[i] * x[i + 1], 0.1], key=lambda v: repr(v)[0] + str(v > 0.1))[1]
    return out * x


@pytest.mark.parametrize(
    "f",
    [stepping, branching, factorising, with_a_small_table, in_a_branch, spectrum, with_an_escape],
)
def test_back_runs_no_forward_pass(f, passes, monkeypatch):
    x = X.copy()
    y, back = ad.pullback(f, x)
    assert_allclose(y, f(X), rtol=1e-12, atol=1e-12)
    cotangents = [np.cos(y), y * y, np.cos(y)]
    x[:], y[:] = 0.7, 0.0
    ad.pullback(f, x)  # another call must not take over the memory
    passes.clear()
    found = [back(cotangent)[0] for cotangent in cotangents]
    assert passes == {"backward": 3}
    assert_array_equal(found[0], found[2])
    for cotangent, gradient in zip(cotangents[:2], found, strict=False):
        assert_allclose(gradient, on_tape(f, X, cotangent, monkeypatch), rtol=1e-9, atol=1e-12)


def test_the_rows_of_a_jacobian_share_a_forward_pass(passes):
    rows = ad.jacobian(stepping, mode="reverse")(X)
    assert passes == {"forward": 2, "backward": len(X)}  # the first shows the size of the result
    assert_allclose(rows, ad.jacobian(stepping, mode="forward")(X), rtol=1e-10, atol=1e-300)


def test_the_transpose_of_a_linear_operator_does_too(passes):
    _, operator = ad.linearize(stepping, X)
    products = [operator.T @ row for row in np.eye(3, len(X))]
    assert passes == {"forward": 2, "backward": 3}
    assert_allclose(products, ad.jacobian(stepping)(X)[:3], rtol=1e-10, atol=1e-300)


def test_many_pullbacks_are_alive_at_once_and_any_thread_may_run_them():
    points = [X * (1 + k / 10) for k in range(6)]
    backs = [ad.pullback(stepping, x)[1] for x in points]
    expected = [ad.grad(lambda x: stepping(x) @ X)(x) for x in points]
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(lambda back: back(X)[0], backs * 20))
    assert_allclose(found, expected * 20, rtol=1e-10, atol=1e-300)
    assert_allclose(backs[-1](list(X))[0], expected[-1], rtol=1e-10, atol=1e-300)


def test_the_stacks_go_back_to_the_pool_with_the_pullback():
    x = np.linspace(0.3, 1.4, 20_000)
    back = ad.pullback(stepping, x)[1]
    before = loading.pooled_bytes()
    del back
    gc.collect()
    assert loading.pooled_bytes() - before >= 20 * x.nbytes


def masked_root(x):
    return np.where(x > 0, np.sqrt(np.abs(x)), 0.0) * x[1]


def test_zero_times_inf_is_zero_before_and_after_it_is_known_to_happen():
    for _ in range(4):
        back = ad.pullback(masked_root, np.array([0.0, 4.0]))[1]
        for weight in 1.0, 2.0:
            assert_array_equal(back(np.full(2, weight))[0], [0.0, 3 * weight])


def drawing(x, rng):
    for _ in range(10):
        x = x * rng.normal()
    return x


def test_draws_are_made_once():
    rng, twin = np.random.default_rng(1), np.random.default_rng(1)
    y, back = ad.pullback(drawing, 1.0, rng)
    assert y == drawing(1.0, twin)
    assert_allclose([back(1.0)[0], back(2.0)[0]], [y, 2 * y], rtol=1e-14)
    assert rng.random() == twin.random()


def long_run(x):
    for _ in range(4000):
        x = np.sin(x) + 0.001
    return x


def test_stacks_over_the_budget_become_checkpoints(passes, monkeypatch):
    x = np.linspace(0.3, 1.4, 2000)
    expected = ad.grad(lambda x: long_run(x).sum())(x)
    monkeypatch.setattr(settings.memory_budget, "value", 1 << 20)
    back = ad.pullback(long_run, x)[1]
    passes.clear()
    assert_allclose(back(np.ones(2000))[0], expected, rtol=1e-10)
    assert passes == {"backward": 1}
