"""Zero times inf warns where the zero is live, in every engine and mode, and nowhere else."""

import inspect
import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

import adcompiler as ad

MASK = np.array([0.0, 1.0])


@pytest.fixture
def backend(request, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", request.param)


def on_each_tier(name, cases, native):
    """Machine code is slow to make, so only the `native` cases are also compiled."""
    rows = [(case, backend) for case in cases for backend in ("interpreter", "numpy")]
    rows += [(case, "auto") for case in native]
    return pytest.mark.parametrize([name, "backend"], rows, indirect=["backend"])


on_all_tiers = pytest.mark.parametrize("backend", ["interpreter", "numpy", "auto"], indirect=True)


def warned_lines(derivative, *args):
    with warnings.catch_warnings(record=True) as caught, np.errstate(all="ignore"):
        warnings.simplefilter("always", ad.GradientWarning)
        derivative(*args)
    return [(w.filename, w.lineno) for w in caught if w.category is ad.GradientWarning]


def marked_line(f):
    lines, first = inspect.getsourcelines(f)
    return [(__file__, first + k) for k, line in enumerate(lines) if "# here" in line]


def slope(f, x, direction=(1.0, 1.0)):
    return ad.jvp(f, (x,), (np.array(direction),))[1]


def untypable():
    try:
        raise KeyError(globals().get("absent"))
    except KeyError:
        pass


# Each is called at [0, 1].


def oscillator(x):
    harmless = np.sum(np.sqrt(np.maximum(x - 5, 0)))
    frequency = math.sqrt(x[0])  # here
    return math.cos(2 * frequency) + harmless + np.sum(np.where(x > 0, np.sqrt(x), 0))


def empty_component(x):
    logs = np.log(x)  # here
    return special.logsumexp(logs - 1)


def squared_angle(x):
    return np.sum(np.arccos(x) ** 2)  # here


def cancelled(x):
    root = x[0] ** 0.5  # here
    return np.exp(root) - root


def roots_in_a_product(x):
    roots = np.sqrt(x)  # here
    return roots @ roots


def zero_before_the_pole(x):
    return np.sum(np.cbrt(x**3))  # here


def in_a_compiled_loop(x):
    untypable()
    total = 0.0
    for i in range(200):
        total += np.sqrt(x[i % 2]) ** 2  # here
    return total


def after_a_compiled_loop(x):
    untypable()
    roots, total = np.sqrt(x), 0.0  # here
    for i in range(200):
        total += np.cos(roots[i % 2])
    return total


def in_a_called_back_function(x):
    return np.sum(special.ndtr(special.ndtri(x / 2)))  # here


def checkpointed(x):
    return ad.checkpoint(squared_angle)(x)


LIVE = [oscillator, empty_component, squared_angle, cancelled, roots_in_a_product]
LIVE += [zero_before_the_pole, in_a_compiled_loop, after_a_compiled_loop, in_a_called_back_function]


@on_each_tier("f", [*LIVE, checkpointed], [oscillator, in_a_compiled_loop, after_a_compiled_loop])
def test_a_live_zero_warns_at_its_line_on_every_call(f, backend):
    x, gradient = np.array([0.0, 1.0]), ad.grad(f)
    expected = marked_line(squared_angle if f is checkpointed else f)
    for _ in range(3):
        assert warned_lines(gradient, np.array([0.25, 0.5])) == []
        assert warned_lines(gradient, x) == warned_lines(gradient, x) == expected
    assert warned_lines(slope, f, x) == expected


@pytest.mark.parametrize("backend", ["interpreter", "numpy"], indirect=True)
def test_other_derivatives_warn(backend):
    x, expected = np.array([0.0, 1.0]), marked_line(squared_angle)
    assert warned_lines(ad.pullback(squared_angle, x)[1], 1.0) == expected
    assert warned_lines(ad.jacobian(squared_angle), x) == expected
    assert warned_lines(ad.hessian(squared_angle), x) == expected
    assert warned_lines(ad.grad(lambda y: y * ad.grad(squared_angle)(x)[1]), 1.0) == expected
    assert slope(squared_angle, x, (1.0, 0.0)) == pytest.approx(-np.pi)


def overwritten(x):
    roots = np.sqrt(x)
    roots[0] = 3.0
    return np.sum(roots**2)


EXACT = {
    "where": (lambda x: np.sum(np.where(x > 0, x * np.log(x), 0)), [0, 1]),
    "index": (lambda x: np.cos(np.sqrt(x) - 1)[1], [0, 0]),
    "write": (overwritten, [0, 1]),
    "constant after": (lambda x: np.sum(MASK * np.sqrt(x)) + 0 * np.sqrt(x[0]), [0, 0.5]),
    "constant before": (lambda x: np.sum(np.sqrt(MASK * x)) + np.sqrt(0 * x[1]), [0, 0.5]),
    "constant in a dot": (lambda x: MASK @ np.sqrt(x), [0, 0.5]),
    "maximum before": (lambda x: np.sum(np.sqrt(np.maximum(2 * x - 1, 0))), [0, 1]),
    "maximum after": (lambda x: np.sum(np.maximum(np.log(x), -1)), [0, 1]),
    "selected factor": (lambda x: np.maximum(-x[1], 0) * np.sqrt(x[0]), [0, 0]),
    "overflow": (lambda x: np.sum(1 / (1 + np.exp(800 + x))), [0, 0]),
    "infinite bound": (lambda x: special.log_ndtr((np.inf - x[0]) / x[1]), [0, 0]),
    "norm": (lambda x: np.linalg.norm(x - MASK) ** 2, [0, 0]),
    "infinite slope": (lambda x: np.sum(np.sqrt(x)), [np.inf, 0.5]),
}


@pytest.mark.filterwarnings("ignore:divide|invalid|overflow")
@on_each_tier("name", EXACT, ["write", "maximum before"])
def test_an_exact_zero_is_silent(name, backend):
    (f, expected), x = EXACT[name], np.array([0.0, 1.0])
    with np.errstate(all="ignore"):
        assert_allclose(ad.grad(f)(x), expected)
        assert_allclose(slope(f, x), sum(expected))


@on_all_tiers
def test_a_zero_row_of_a_constant_matrix_is_exact(backend):
    rows = np.array([[0.0, 0.0], [1.0, 3.0]])
    assert slope(lambda x: np.sum(np.sqrt(rows @ x)), np.ones(2)) == 1


@on_all_tiers
def test_a_masked_pole_does_not_hide_a_later_live_one(backend):
    def f(x):
        return np.sum(np.where(x < 0, 0, np.cos(np.sqrt(x))))  # here

    gradient = ad.grad(f)
    for _ in range(4):
        assert warned_lines(gradient, np.array([-1.0, 1.0])) == []
    assert warned_lines(gradient, np.array([-1.0, 0.0])) == marked_line(f)


SQUARED = {
    "norm": (lambda x: np.exp(-(np.linalg.norm(x) ** 2)), -2 * np.eye(2)),
    "rows": (lambda x: np.sum(np.linalg.norm(x[:, None], axis=1) ** 2), 2 * np.eye(2)),
    "abs": (lambda x: np.sum(np.abs(x) ** 2) + abs(x[0]) ** 2.0, np.diag([4, 2])),
    "complex": (lambda x: np.sum(np.abs(np.fft.fft(x + 1)) ** 2), 4 * np.eye(2)),
    "hypot": (lambda x: (r := np.hypot(x[0], x[1])) * r, 2 * np.eye(2)),
    "std": (lambda x: np.square(np.std(x)), [[0.5, -0.5], [-0.5, 0.5]]),
    "linear in abs": (lambda x: np.sum(np.abs(x) + x * x), 2 * np.eye(2)),
}


@on_each_tier("name", SQUARED, ["norm"])
def test_second_derivatives_of_a_squared_size_at_zero(name, backend):
    f, expected = SQUARED[name]
    assert_allclose(ad.hessian(f)(np.zeros(2)), expected, atol=1e-14)


@on_all_tiers
def test_a_pole_in_an_unused_element_does_not_spoil_a_hessian(backend):
    def f(x):
        terms = np.logaddexp(np.log(x), 0)
        return np.maximum(terms, 0.1)[1] ** 2

    with np.errstate(divide="ignore"):
        assert_allclose(ad.hessian(f)(MASK), np.diag([0, (1 - np.log(2)) / 2]))


def softplus(x):
    size = np.abs(x)  # here
    return np.sum(np.log1p(np.exp(-size)) + np.maximum(x, 0))


def smooth_kernel(x):
    return np.cos(np.linalg.norm(x))  # here


def root_of_squares(x):
    return np.sqrt(np.sum(x * x)) ** 2  # here


@on_each_tier("f", [softplus, smooth_kernel, root_of_squares], [softplus])
def test_other_second_derivatives_through_a_kink_warn(f, backend):
    assert warned_lines(ad.hvp(f), np.zeros(2), np.ones(2)) == marked_line(f)
    assert warned_lines(ad.hvp(f), np.ones(2), np.ones(2)) == []
