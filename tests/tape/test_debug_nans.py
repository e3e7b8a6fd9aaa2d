"""`ADCOMPILER_DEBUG_NANS=1` names the line at which a gradient stops being finite."""

import math

import numpy as np
import pytest

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

X = np.array([0.0, 1.0, 4.0])


@pytest.fixture(autouse=True)
def debugging(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_DEBUG_NANS", "1")


def distance(x):
    squares = x * x
    return np.sqrt(squares)  # here


def in_a_helper(x):
    return np.sum(3 * distance(x))


def in_a_long_loop(x):
    total = 0.0
    for i in range(30):
        gap = x[i % 3] - 4.0
        total += math.sqrt(gap * gap)  # here
    return total


def in_scalar_arithmetic(x):
    tiny = (x[0] + 1e-300) * 1e-10
    return 1e-300 / tiny * 2.0  # here


def in_a_library(x):
    roots = np.emath.power(x, 0.5)  # here
    return roots.sum()


def from_missing_data(x):
    scaled = 2 * x
    return scaled @ np.array([1.0, np.nan, 1.0])  # here


def marked_line(f):
    lines = open(__file__).read().splitlines()
    first = f.__code__.co_firstlineno
    return next(n for n in range(first, len(lines)) if lines[n - 1].endswith("# here"))


@pytest.mark.parametrize(
    ("f", "holder", "fault"),
    [
        (in_a_helper, distance, "inf"),
        (in_a_long_loop, in_a_long_loop, "inf"),
        (in_scalar_arithmetic, in_scalar_arithmetic, "inf"),
        (in_a_library, in_a_library, "inf"),
        (from_missing_data, from_missing_data, "NaN"),
    ],
)
@pytest.mark.parametrize("backend", ["auto", "numpy", "native"])
def test_names_the_line(f, holder, fault, backend):
    with pytest.raises(FloatingPointError) as caught:
        ad.grad(f, backend=backend)(X)
    first_line = str(caught.value).splitlines()[0]
    assert first_line.startswith(f"{__file__}:{marked_line(holder)}, in {holder.__name__}")
    assert f"becomes {fault}" in first_line


@pytest.mark.parametrize(
    "derivative",
    [
        lambda f: ad.pullback(f, X)[1](1.0),
        lambda f: ad.jvp(f, (X,), (np.ones(3),)),
        lambda f: ad.jacobian(f)(X),
        lambda f: ad.hvp(f)(X, np.ones(3)),
    ],
)
def test_other_derivatives(derivative):
    with pytest.raises(FloatingPointError, match=f":{marked_line(from_missing_data)}, in"):
        derivative(from_missing_data)


def test_an_inf_that_is_masked_out_is_no_error():
    gradient = ad.grad(lambda x: np.sum(np.sqrt(np.where(x > 0, x, 0.0))))(X)
    np.testing.assert_array_equal(gradient, [0, 0.5, 0.25])


def test_the_switch_is_read_at_each_call(monkeypatch):
    gradient = ad.grad(in_a_helper)
    for _ in range(3):
        assert np.isfinite(gradient(X + 1)).all()
    with pytest.raises(FloatingPointError):
        gradient(X)
    monkeypatch.setenv("ADCOMPILER_DEBUG_NANS", "0")
    assert np.isnan(gradient(X)[0])


def saturating(x):
    e = np.exp(200 * x)  # here
    return np.sum(e / (1 + e))


def by_python_floats(x):
    size = float(x[2])
    for _ in range(12):
        size = size * size  # here
    return math.sin(x[1]) * (size - size)


def with_a_finite_gradient(x):
    logs = np.log(x - 2)  # here
    return np.sum(logs * 2)


def after_a_harmless_one(x):
    logs = np.where(x > 0, np.log(x), 0.0)
    ratios = (x - 1) / logs  # here
    ratios[0] = 0.0
    return np.sum(ratios * x)


def in_a_constant(x):
    weights = np.sqrt(np.arange(3.0) - 1)  # here
    scaled = weights * x
    return np.sum(scaled)


def through_a_buffer(x):
    path = np.empty(3)
    for i in range(3):
        path[i] = np.arcsin(x[i])  # here
    return np.sum(path**2)


@pytest.mark.parametrize(
    "f",
    [
        saturating,
        by_python_floats,
        with_a_finite_gradient,
        after_a_harmless_one,
        in_a_constant,
        through_a_buffer,
    ],
)
def test_names_the_line_where_a_value_first_went_bad(f):
    with pytest.raises(FloatingPointError) as caught:
        ad.grad(f)(X)
    assert str(caught.value).startswith(f"{__file__}:{marked_line(f)}, in {f.__name__}: a value")


def test_a_value_of_minus_inf_with_a_finite_gradient_is_no_error():
    assert ad.value_and_grad(lambda x: x + np.log(X[0]))(1.0) == (-np.inf, 1.0)
