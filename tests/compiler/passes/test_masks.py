"""Elements that a mask picks, computed on the whole array."""

import numpy as np
import pytest
from derived_programs import assert_agree, assert_second_order_agrees, gradient_program

import adcompiler as ad
from adcompiler._compiler.ir.masks import listed_mask
from adcompiler._compiler.ir.nodes import Kind

RANDOM = np.random.default_rng(0)


def powers(x, y):
    r = x * y
    r[r > 0] = r[r > 0] ** -1.5
    return np.sum(r * y**2)


def statistics(x, y):
    inside = (x > 0) & (y < 0.5)
    return np.sum(y[0, 0] * np.log(x[inside]) / y[inside]) + x[inside] @ y[inside]


def updated_in_a_loop(x, y):
    x = x.copy()
    for _ in range(len(y)):
        x[x < 0] = np.tanh(x[x < 0]) + 0.05
        x[y > 0] *= y[y > 0]
    return np.sum(x**2)


def reversed_and_overlapping(x, y):
    v, mask = x.ravel().copy(), y.ravel() > 0
    v[::-1][mask] = v[mask] ** 2
    return v @ y.ravel()


def written_in_between(x, y):
    x, mask = x.copy(), y > 0
    old = x[mask]
    x[0] = 3.0
    x[mask] = old * x[mask]
    return np.sum(x * y)


def mask_changes(x, y):
    x, mask = x.copy(), y > 0
    old = x[mask]
    mask[:] = mask[::-1]
    x[mask] = old**2
    return np.sum(x * y)


def picks_are_changed(x, y):
    x, mask = x.copy(), y > 0
    old = x[mask]
    old[:1] = 2.0
    x[mask] = old**2 + np.cumsum(y[mask])
    return np.sum(x * y)


def columns(x, y):
    x = x.copy()
    x.T[y.T > 0] *= 2 * y.T[y.T > 0]
    return np.sum(x**2)


def read_by_an_inner_loop(x, y):
    picked, total = x[y > 0], 0.0
    for row in y:
        total += np.sum(np.sin(picked * row[0]))
    return total


def lists_positions(f, *args):
    program = gradient_program(f, args, (0, 1))
    return any(op.kind is Kind.LOOP and listed_mask(op) for op in program.walk())


@pytest.mark.parametrize(
    ("f", "is_whole"),
    [
        (powers, True),
        (statistics, True),
        (updated_in_a_loop, True),
        (reversed_and_overlapping, True),
        (written_in_between, True),
        (mask_changes, False),
        (picks_are_changed, False),
        (columns, False),
        (read_by_an_inner_loop, False),
    ],
)
def test_some_all_or_none_are_picked(f, is_whole):
    x, y = RANDOM.uniform(-1, 1, (2, 11, 13))
    x[::3, ::2] = 0.0
    assert not (is_whole and lists_positions(f, x, y))
    assert_agree(f, (x, y), (abs(x) + 1, abs(y) / 3), (-abs(x), -abs(y)))


def test_arrays_in_registers():
    assert_agree(powers, RANDOM.uniform(-1, 1, (2, 5)))


def test_what_is_left_out_may_be_anything():
    def f(x, k):
        is_valid = np.isfinite(x) & (x > 0)
        return np.mean(np.sqrt(k * x[is_valid]))

    x = np.array([4.0, np.nan, 0.0, -np.inf, np.inf, -1.0, 16.0] * 2)
    value, (by_x, by_k) = ad.value_and_grad(f, (0, 1), backend="native")(x, 1.0)
    assert (value, by_k) == (3.0, 1.5)
    assert by_x.tolist() == [1 / 16, 0, 0, 0, 0, 0, 1 / 32] * 2


def test_a_pole_that_the_mask_leaves_out_gives_no_warning():
    def energy(x):
        r = np.sqrt((x[:, None] - x) ** 2)
        r[r > 0] = 1 / r[r > 0]
        return np.sum(np.triu(r, 1))

    x = np.arange(10.0) ** 2
    gaps = x[:, None] - x + np.diag(np.full(10, np.inf))
    gradient = ad.grad(energy, backend="native")
    for _ in range(2):
        np.testing.assert_allclose(gradient(x), -np.sum(np.sign(gaps) / gaps**2, axis=1))


def test_a_pole_that_the_mask_picks_is_doubted():
    def f(x):
        r = x.copy()
        r[x >= 0] = np.sqrt(x[x >= 0])
        return np.sum(r**2)

    with pytest.warns(ad.GradientWarning):
        ad.grad(f, backend="native")(np.arange(-5.0, 5.0))


def test_the_callers_array_is_written_where_the_mask_is_true():
    def halve(x):
        x[x > 4] //= 2

    x = np.arange(12)
    ad.jit(halve, backend="native")(x)
    assert x.tolist() == [0, 1, 2, 3, 4, 2, 3, 3, 4, 4, 5, 5]


def test_a_mask_of_another_shape_raises():
    with pytest.raises(IndexError):
        ad.grad(lambda x, y: np.sum(x[y > 0]))(np.ones((10, 12)), np.ones((12, 10)))


def test_second_order():
    assert_second_order_agrees(statistics, *RANDOM.uniform(-1, 1, (2, 11, 13)))
