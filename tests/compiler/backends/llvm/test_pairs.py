"""Kernels over all pairs of rows, and their backward passes after a minimum or a maximum."""

import numpy as np
import pytest
from derived_programs import assert_agree, assert_second_order_agrees

import adcompiler as ad

RANDOM = np.random.default_rng(0)


def nearest(a, b):
    return np.sum(np.min(np.sum((a[:, None] - b) ** 2, axis=2), axis=1))


def both_ways(a, b):
    distances = np.sqrt(np.sum((a[:, None] - b) ** 2, axis=2))
    return np.sum(np.min(distances, axis=0)) + np.sum(np.max(distances, axis=1) ** 2)


def farthest_by_blocks(a, b):
    return np.max(np.sum(np.abs(a[:, None] - b[::-1]), axis=2))


def widest_gaps(a, b):
    return np.sum(np.sin(np.max(a[:, None] - b, axis=2)))


def with_a_dense_part(a, b):
    gaps = a[:, None] - b
    return np.sum(np.min(np.sum(gaps**2, axis=2), axis=1)) + np.sum(gaps**3)


def one_total(a, b):
    return np.sum(a[:, None] * b[:, :1])


@pytest.mark.parametrize(
    "f", [nearest, both_ways, farthest_by_blocks, widest_gaps, with_a_dense_part, one_total]
)
def test_rows_left_over_and_ties(f):
    shapes = [((count, width), (count - 2, width)) for count, width in ((11, 9), (71, 27))]
    cases = [[RANDOM.uniform(-1, 1, shape) for shape in pair] for pair in shapes]
    assert_agree(f, *cases, (np.zeros((12, 16)), np.ones((10, 16))))


def test_a_point_at_infinity_is_never_the_nearest():
    a, b = RANDOM.uniform(-1, 1, (11, 9)), RANDOM.uniform(-1, 1, (13, 9))
    b[4, 2] = np.inf
    by_a, by_b = ad.grad(nearest, (0, 1), backend="native")(a, b)
    expected = ad.grad(nearest, (0, 1), backend="numpy")(a, np.delete(b, 4, axis=0))
    np.testing.assert_allclose(by_a, expected[0])
    np.testing.assert_allclose(by_b, np.insert(expected[1], 4, 0, axis=0))


def test_a_zero_weight_at_a_pole_is_still_doubted():
    def f(a, b):
        return np.sum(np.min(np.sum(np.sqrt(a[:, None] + b), axis=2), axis=1) ** 2)

    with pytest.warns(ad.GradientWarning):
        ad.grad(f, backend="native")(np.zeros((11, 9)), np.zeros((13, 9)))


def test_a_kernel_may_read_no_array():
    found = ad.grad(lambda a: np.sum(3 * a), backend="native")(np.ones((9, 10, 11)))
    assert (found == 3).all()


def test_second_order():
    assert_second_order_agrees(nearest, *RANDOM.uniform(-1, 1, (2, 11, 9)))
