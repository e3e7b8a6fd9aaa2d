"""Loops that run in another order, or on several threads, still give Python's own bits."""

import math

import numpy as np
import pytest
from derived_programs import gradient_program

import adcompiler as ad
from adcompiler._compiler.ir.nodes import Kind
from adcompiler._compiler.passes.separate_trips import separable_loops

RANDOM = np.random.default_rng(0)


def nine_points(u):
    u = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            around = u[i - 1, j + 1] * u[i + 1, j - 1] + u[i - 1, j - 1] + u[i, j - 1]
            u[i, j] = (around - u[i + 1, j + 1]) / (4.0 + u[i, j] * u[i, j + 1])
    return u


def backwards_by_columns(u):
    table = u.copy()
    for j in range(u.shape[1] - 2, -1, -1):
        weight = u[0, j]
        for i in range(2, u.shape[0]):
            table[i, j] = weight * min(table[i - 1, j], table[i, j + 1])
            table[i - 2, j + 1] += 0.25 * table[i, j]
    return table


def mirrored(u):
    u = u.copy()
    for i in range(1, min(u.shape)):
        for j in range(1, min(u.shape)):
            u[i, j] = 0.5 * u[i, j - 1] * u[j, i]
    return u


@pytest.mark.parametrize(
    ("f", "depth"), [(nine_points, 3), (backwards_by_columns, 3), (mirrored, 2)]
)
def test_a_recurrence_over_a_grid_runs_by_diagonals_where_that_changes_nothing(f, depth):
    def loss(u):
        grid = f(u)
        return np.sum(grid**2), grid

    ours, plain = (ad.grad(loss, has_aux=True, backend=b) for b in ("native", "numpy"))
    for shape in (9, 9), (10, 31), (27, 9):
        gradient, grid = ours(u := RANDOM.uniform(0.1, 1, shape))
        assert np.array_equal(grid, f(u))
        np.testing.assert_allclose(gradient, plain(u)[0], rtol=1e-11, atol=1e-13)
    loops = [op for op in gradient_program(lambda u: loss(u)[0], (u,)).walk() if op.blocks]
    assert max(op.blocks[0].loop_depth for op in loops if op.kind is Kind.LOOP) == depth


def misfit(weights, offsets, scale, x, groups):
    total, outliers = 0.0, 0.0
    for i in range(len(x)):
        y = offsets[groups[i]]
        for k in range(3):
            y = y * scale + weights[k] * x[i] / math.sqrt(1.0 + y * y)
        total += y * y
        if y > 1.0:
            total -= y
            outliers += 0.1
    return total + outliers * scale


def test_a_sum_over_many_trips_is_shared_among_threads_and_keeps_its_order():
    gradient, limit = ad.value_and_grad(misfit, (0, 1, 2), backend="native"), ad.get_num_threads()
    parameters = RANDOM.normal(size=3), RANDOM.normal(size=50), 0.7
    x, groups = RANDOM.normal(size=140_001), RANDOM.integers(0, 50, 140_001)
    loops = gradient_program(misfit, (*parameters, x, groups), (0, 1, 2)).walk()
    assert any(op.blocks[0].is_separable for op in loops if op.blocks)
    try:
        found = [ad.set_num_threads(n) or gradient(*parameters, x, groups) for n in (1, 3)]
    finally:
        ad.set_num_threads(limit)
    np.testing.assert_equal(*found)
    assert found[0][0] == misfit(*parameters, x, groups)
    # The gradient is the sum of those of the parts, each of which is short.
    pieces = zip(np.array_split(x, 500), np.array_split(groups, 500), strict=True)
    parts = [gradient(*parameters, *piece)[1] for piece in pieces]
    for whole, *each in zip(found[0][1], *parts, strict=True):
        np.testing.assert_allclose(whole, np.sum(each, axis=0), rtol=1e-9)
    plain = ad.grad(misfit, (0, 1, 2), backend="numpy")(*parameters, x[:281], groups[:281])
    np.testing.assert_allclose(np.hstack(parts[0]), np.hstack(plain), rtol=1e-10)


def mixture(means, shear, x):
    scores, penalty = np.empty((len(means), len(x))), 0.0
    for k in range(len(means)):
        z = np.tanh((x - means[k]) @ shear)
        scores[k] = -np.sum(z**2, axis=1) * np.exp(means[k, 0])
        penalty += np.sum(means[k] ** 2)
    return np.sum(np.log(np.sum(np.exp(scores), axis=0))) + penalty


@pytest.mark.parametrize("argnums", [(0,), (0, 1, 2)])
def test_trips_on_arrays_save_to_rows_of_their_own_and_so_are_shared_among_threads(argnums):
    args = RANDOM.normal(size=(37, 10)), RANDOM.normal(size=(10, 10)), RANDOM.normal(size=(900, 10))
    program = gradient_program(mixture, args, argnums)
    assert len(separable_loops(program)) == 2
    found, plain = (
        ad.value_and_grad(mixture, argnums, backend=b)(*args) for b in ("native", "numpy")
    )
    for ours, theirs in zip([found[0], *found[1]], [plain[0], *plain[1]], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11)
