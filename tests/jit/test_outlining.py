"""Loops are native even where the function around them is on the tape."""

import io
import math
import warnings

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._api import tiers
from adcompiler._jit import outlining

pytestmark = pytest.mark.filterwarnings("error::adcompiler.PerformanceWarning")
TOTAL, SINK = 0.0, io.StringIO()


@pytest.fixture(autouse=True)
def functions_stay_on_the_tape(monkeypatch):
    monkeypatch.setattr(tiers.Tiers, "typed", lambda self, request, use: None)


def untypable():
    return 5 + SINK.write("")


def carries_scalars(x):
    total, last = untypable() * x[0], None
    for i in range(len(x)):
        last = x[i] * total
        total = np.sin(last) + 0.5
    return total * last * i


def writes_an_array_that_was_read(x):
    u = x * untypable()
    before = np.sum(u * u)
    for i in range(1, len(u)):
        u[i] = np.tanh(u[i - 1] * u[i])
    return before + np.sum(u * x)


def fills_a_constant_array_and_a_list(x):
    out, history, times = np.zeros(len(x)), [x[0] * untypable()], []
    for k, (a, b) in enumerate(zip(x, x[::-1], strict=True)):
        out[k] = a * b
        history.append(a * a * k)
        times.append(0.5 * k)
    return np.sum(out**2) + sum(history) * float.fromhex(times[-1].hex())


def returns_from_inside(x):
    y = x[0] + untypable()
    while True:
        y = 0.5 * (y + (2 + x[1]) / y)
        if abs(y * y - 2 - x[1]) < 1e-13:
            return y * x[2]


def shares_cells_and_globals(x):
    global TOTAL
    TOTAL, cost, weight = 0.0, 0.0, untypable() * x[0]

    def charge(amount):
        nonlocal cost
        cost += weight * amount

    for v in x:
        weight = 0.9 * weight + v
        charge(v * v)
        TOTAL += cost
    return cost + TOTAL


class Filter:
    def __init__(self, gain):
        self.gain, self.__level = gain, 0.0

    def run(self, xs):
        untypable()
        for x in xs:
            self.__level += self.gain * (x - self.__level)
        return self.__level


def writes_an_object(x):
    return Filter(x[0]).run(x) ** 2


def draws(x):
    rng, y = np.random.default_rng(untypable()), x[0]
    for v in x:
        y = y * np.cos(v) + v * rng.normal()
    return y * rng.random()


def runs_inside_an_interpreted_loop(x):
    total = 0.0
    for name in ("a", "bb", "ccc"):
        scale = len(name.encode().hex()) * untypable() / 50
        for j in range(len(x)):
            total += scale * x[j] * np.cos(total)
    return total


@pytest.fixture
def native_runs(monkeypatch):
    runs, run = [], outlining._run

    def counted(loop, *rest):
        variables = run(loop, *rest)
        runs.append(loop)
        return variables

    monkeypatch.setattr(outlining, "_run", counted)
    return runs


EACH_LOOP = pytest.mark.parametrize(
    "f",
    [
        carries_scalars,
        writes_an_array_that_was_read,
        fills_a_constant_array_and_a_list,
        returns_from_inside,
        shares_cells_and_globals,
        writes_an_object,
        draws,
        runs_inside_an_interpreted_loop,
    ],
)


@EACH_LOOP
def test_an_outlined_loop_gives_what_the_tape_does(f, native_runs):
    x = np.linspace(0.1, 0.9, 12)
    expected = ad.grad(f, backend="numpy")(x)
    assert not native_runs
    value, gradient = ad.value_and_grad(f)(x)
    assert native_runs
    assert_allclose(value, f(x), rtol=1e-10)
    assert_allclose(gradient, expected, rtol=1e-9)
    _, back = ad.pullback(f, x)
    x[:] = 0
    assert_allclose([back(1.0)[0], back(1.0)[0]], [expected] * 2, rtol=1e-9)


@EACH_LOOP
def test_loops_are_outlined_in_forward_mode_and_at_second_order(f, native_runs):
    x, v = np.linspace(0.1, 0.9, 12), np.cos(np.arange(12))

    def slope(x, backend):
        return ad.grad(f, backend=backend)(x) @ v

    for derivative in (
        lambda backend: ad.jvp(f, (x,), (v,), backend=backend),
        lambda backend: ad.jacobian(lambda x: f(x) * np.arange(40), backend=backend)(x),
        lambda backend: ad.hvp(f, backend=backend)(x, v),
        lambda backend: ad.hessian(f, backend=backend)(x),
        lambda backend: ad.grad(slope, backend=backend)(x, backend),
    ):
        expected = derivative("numpy")
        assert not native_runs
        assert_allclose(derivative("auto"), expected, rtol=1e-8, atol=1e-12)
        assert native_runs
        native_runs.clear()


def test_a_third_derivative_interprets_its_loops(native_runs):
    def power(x):
        y = untypable() / 5
        for _ in range(10):
            y = y * x
        return y

    assert ad.grad(ad.grad(ad.grad(power)))(1.0) == 720
    assert ad.jvp(ad.grad(power), (1.0,), (1.0,)) == (10, 90)
    assert ad.grad(lambda x: ad.jvp(power, (x,), (1.0,))[1])(1.0) == 90
    assert not native_runs


def builds_a_list(x):
    scale, i = untypable() * x[0], 3
    terms = [np.sin(scale * x[i] * x[i - 1]) for i in range(len(x)) if x[i] > 0.2]
    return np.prod(terms[:4]) * i


def sums_a_generator(x):
    untypable()
    return sum(a * b**2 for k, a in enumerate(x) for b in x[:k])


def nests_comprehensions(x):
    sums = [untypable() * sum(v**k for v in x) for k in (1, 2)]
    return np.sum([[v * s, v] for v in x for s in (sums[0], sums[1])], axis=0) @ x[:2]


def shadows_sum(x, sum=max):
    untypable()
    return sum(v * v for v in x)


def reuses_a_name(x):
    untypable()
    return sum(x[0] * x[1] for x in zip(x, x[::-1], strict=True))


@pytest.mark.parametrize(
    ("f", "count"),
    [
        (builds_a_list, 1),
        (sums_a_generator, 1),
        (nests_comprehensions, 3),
        (shadows_sum, 0),
        (reuses_a_name, 0),
    ],
)
def test_a_long_comprehension_is_outlined_too(f, count, native_runs):
    x = np.linspace(0.1, 0.9, 70)
    value, gradient = ad.value_and_grad(f)(x)
    assert len(native_runs) == count
    assert_allclose(value, f(x), rtol=1e-10)
    assert_allclose(gradient, ad.grad(f, backend="numpy")(x), rtol=1e-9)


def test_an_error_in_an_outlined_loop_shows_the_users_line():
    def f(x):
        untypable()
        for i in range(len(x) + 1):
            x[i] *= 2
        return x.sum()

    x = np.ones(12)
    with pytest.raises(IndexError) as caught:
        ad.grad(f)(x)
    assert any("x[i] *= 2" in str(entry.statement) for entry in caught.traceback)
    assert_allclose(x, 2)


def test_a_loop_that_native_code_gives_up_on_says_so_once_and_is_tried_again(native_runs):
    def f(x):
        total = untypable()
        for v in x:
            try:
                total += math.pow(v, 0.5)
            except ValueError:
                total += v
        return total

    x = np.linspace(-1, 1, 20)
    with pytest.warns(ad.PerformanceWarning, match="is out of its domain") as caught:
        found = [ad.grad(f)(x) for _ in range(2)]
    assert len(caught) == 1 and not native_runs
    assert_allclose(found[1], np.where(x > 0, 0.5 / np.sqrt(abs(x)), 1))
    assert_allclose(ad.grad(f)(x + 2), 0.5 / np.sqrt(x + 2))
    assert native_runs


def test_a_short_pass_over_a_large_array_stays_on_the_tape(native_runs):
    def f(a):
        a, total = a.copy(), 0.0
        for i in range(5):
            untypable()
            for j in range(10):
                a[i, j] *= a[i, j + 1]
                total += a[i, j]
        return total

    assert_allclose(ad.grad(f)(np.ones((400, 400)))[0, :3], [1, 2, 2])
    assert len(native_runs) == 1


def test_a_loop_of_convolutions_or_sparse_products_does_not_warn():
    def convolves(w):
        x = np.ones((1, 1, 9))
        for _ in range(10):
            x = ad.nn.conv(x, w, padding=1)
        return x.sum()

    def multiplies(x, matrix):
        for _ in range(10):
            x = matrix @ x
        for _ in range(10):
            x = x + 0 * (scipy.sparse.diags(x) @ x)
        return x.sum()

    assert ad.grad(convolves)(np.array([[[0.0, 1.0, 0.0]]]))[0, 0, 1] == 90
    assert_allclose(ad.grad(multiplies)(np.ones(9), 2 * scipy.sparse.eye(9, format="csr")), 1024)


def test_a_loop_inside_a_checkpoint_has_second_derivatives():
    warnings.simplefilter("ignore", ad.PerformanceWarning)  # the outer loop stays on the tape
    matrix = np.cos(np.arange(40.0)).reshape(4, 10)

    def f(x):
        total, x = untypable(), x.copy()
        for _ in ad.checkpointed_range(11):
            x.fill(x[-1] + 0.1 * x[0])
            for _ in range(9):
                x = np.tanh(matrix @ (x @ matrix) / 4 + x)
        return total + x @ x

    x, direction = np.linspace(0.1, 0.4, 4), np.array([1.0, -2.0, 0.5, 3.0])
    expected = ad.grad(f, backend="numpy")(x) @ direction
    assert_allclose(ad.jvp(f, (x,), (direction,))[1], expected, rtol=1e-9)
    curvature = ad.hvp(f, backend="numpy")(x, direction)
    assert_allclose(ad.hvp(f)(x, direction), curvature, rtol=1e-8)
