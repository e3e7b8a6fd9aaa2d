"""Sums of broadcast products that amount to matrix products."""

import numpy as np
import pytest
from derived_programs import assert_agree, assert_second_order_agrees, gradient_program

import adcompiler as ad
from adcompiler._compiler.ir.nodes import Kind

RANDOM = np.random.default_rng(0)


def filtered(images, filters):
    size = len(filters)
    count, height, width, _ = images.shape
    out = np.empty((count, height - size + 1, width - size + 1, filters.shape[3]))
    for i in range(out.shape[1]):
        for j in range(out.shape[2]):
            window = images[:, i : i + size, j : j + size, :, None]
            out[:, i, j] = np.sum(window * filters[None], axis=(1, 2, 3))
    return np.sum(np.sin(out))


@pytest.mark.parametrize(
    ("left", "right", "axes", "is_product"),
    [
        ((10, 11, 1), (11, 12), 1, True),
        ((1, 12, 11), (10, 1, 11), 2, True),
        ((11, 10, 1), (11, 1, 12), 0, True),
        ((10, 3, 1, 2, 4), (3, 12, 1, 4), (1, 4), True),
        ((10, 1, 11, 1), (11, 12), (1, 2), True),
        ((9, 10, 11, 1), (9, 1, 11, 12), 2, False),
        ((10, 11, 1), (11, 12), (0, 1), False),
    ],
)
def test_axes_in_any_order(left, right, axes, is_product):
    def f(a, b):
        return np.sum(np.cumsum(np.sum(a[::-1] * b, axes), 0) ** 2)

    args = RANDOM.uniform(-1, 1, left), RANDOM.uniform(-1, 1, right)
    assert any(op.kind is Kind.MATMUL for op in gradient_program(f, args).walk()) == is_product
    assert_agree(f, args)


def test_a_bank_of_filters():
    args = RANDOM.uniform(-1, 1, (5, 9, 10, 3)), RANDOM.uniform(-1, 1, (2, 2, 3, 11))
    assert any(op.kind is Kind.MATMUL for op in gradient_program(filtered, args).walk())
    assert_agree(filtered, args)
    assert_second_order_agrees(filtered, *args)


def first_terms(a, b, n):
    return np.sum(a[:, :n, None] * b[:n], axis=1)


def test_sums_of_no_terms_and_of_infinite_ones():
    a, b = RANDOM.uniform(1, 2, (10, 11)), RANDOM.uniform(1, 2, (11, 12))
    assert_agree(lambda a, b, n: np.sum(np.exp(-first_terms(a, b, n))), (a, b, 0), (a, b, 1))
    a[2, 3] = np.inf
    np.testing.assert_allclose(ad.jit(first_terms)(a, b, 11), first_terms(a, b, 11))
    assert_agree(lambda a, b: np.sum(first_terms(a, b, 11)[3:]), (a, b))
