"""What the rule rows cannot show: the order of ties, and the objects that typed code builds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate

import adcompiler as ad

GRID = np.linspace(0.0, 1.0, 5)


def orders(scale, a):
    found = np.argsort(a), np.argsort(a, 0, "stable"), np.argsort(a.T, None, stable=True)
    return scale * np.sum(np.sort(a)[:, 0]), found


@pytest.mark.parametrize("dtype", [np.float64, np.int32])
def test_machine_code_orders_ties_as_numpy_does(dtype):
    f = ad.value_and_grad(orders, has_aux=True, backend="native")
    rng = np.random.default_rng(0)
    for values in (rng.integers(0, 9, (40, 300)), rng.permutation(12000).reshape(40, 300)):
        a = values.astype(dtype)
        (_, found), slope = f(1.0, a)
        assert slope == a.min(1).sum()
        for own, expected in zip(found, orders(1.0, a)[1], strict=True):
            assert_array_equal(own, expected, strict=True)


def returns_the_spline(y):
    spline = interpolate.make_interp_spline(GRID, y, 1)
    return spline(0.3), spline


def looks_into_the_spline(y):
    spline = interpolate.make_interp_spline(GRID, y, 1)
    return spline(0.3) * isinstance(spline, interpolate.BSpline) * hasattr(spline, "tck"), None


@pytest.mark.parametrize("f", [returns_the_spline, looks_into_the_spline])
def test_a_stand_in_for_an_interpolant_never_shows(f):
    (_, spline), gradient = ad.value_and_grad(f, has_aux=True)(GRID**2)
    assert_allclose(gradient, [0, 0.8, 0.2, 0, 0])
    assert type(spline) is type(f(GRID**2)[1])


def test_a_change_to_an_interpolant_is_seen():
    table = interpolate.interp1d(GRID, 2 * GRID)
    slope = ad.grad(lambda x: table(x) * 1.0, backend="native")
    assert slope(0.3) == pytest.approx(2)
    table.y *= 2
    assert slope(0.3) == pytest.approx(4)


def test_flatten_is_typed():
    def decay(params):
        vector, rebuild = ad.flatten(params)
        return np.sum(rebuild(vector * vector)["w"])

    found = ad.grad(decay, backend="native")({"w": np.ones((2, 2)), "b": 3.0})
    assert found["b"] == 0 and np.all(found["w"] == 2)


def writes_under_an_element(x):
    y = x * 1
    first = y[..., 0]
    y[0] = 5.0
    return first * x[1]


def writes_under_a_squeezed_view(x):
    y = x * 1
    first = np.squeeze(y[:1])
    y[0] = 5.0
    return first * x[1]


@pytest.mark.parametrize("f", [writes_under_an_element, writes_under_a_squeezed_view])
def test_a_view_of_no_dimensions_sees_a_later_write(f):
    value, gradient = ad.value_and_grad(f, backend="numpy")(np.array([1.0, 3.0]))
    assert (value, gradient.tolist()) == (15, [0, 5])


def test_a_vector_takes_an_ellipsis_in_typed_code():
    def f(x):
        y = x * 1
        y[..., 0] = x[..., 1] * x[..., 0]
        y[..., 1] += x[..., 0]
        return y @ y

    assert ad.grad(f, backend="native")(np.array([1.0, 3.0])).tolist() == [26, 14]


def test_singular_values_of_an_infinite_matrix_are_nan():
    stack = np.array([[[3.0, 1, 0], [1, np.inf, 2], [1, 2, 4]], np.diag([3.0, 2, 1])])
    with np.errstate(all="ignore"):
        _, values = ad.grad(
            lambda a: (np.linalg.svdvals(a)[1, 0], np.linalg.svdvals(a)),
            has_aux=True,
            backend="numpy",
        )(stack)
    assert_allclose(values, [[np.nan] * 3, [3, 2, 1]])


def test_the_same_gather_twice_gives_two_arrays_and_sees_writes():
    def f(x, rows):
        y, rows = x * 1, rows.copy()
        first, second = y[rows], y[rows]
        first *= 2
        y[0] = 7.0
        third = y[rows]
        rows[1] = 0
        return first @ second + third @ y[rows]

    value, gradient = ad.value_and_grad(f, backend="numpy")(np.array([1.0, 3.0]), np.arange(2))
    assert (value, gradient.tolist()) == (90, [4, 19])
