"""Loops over slices that amount to matrix products."""

import numpy as np
import pytest
from derived_programs import assert_agree, assert_second_order_agrees, gradient_program

import adcompiler as ad
from adcompiler._compiler.ir.nodes import Kind

RANDOM = np.random.default_rng(0)


def upper_gram(a, b, n):
    out = np.zeros(a.shape)
    for i in range(n - 1):
        out[i, i + 1 :] = a[:, i] @ b[:, i + 1 :]
    return out


def rank_updates(a, b, n):
    out = b.copy()
    for i in range(2, n):
        for k in range(1, n):
            out[i, : i + 1] -= a[: i + 1, k] * 1.5 * b[i, k] - a[i, k] / 3 * b[: i + 1, k]
    return out


def reads_ahead_of_its_writes(a, b, n):
    out = b.copy()
    for i in range(n):
        for j in range(len(a)):
            out[i, j] += np.dot(a[i + 1 :, i], out[i + 1 :, j])
    return out


def lower_product(a, b, n):
    out = np.zeros(a.shape)
    for i in range(n):
        out[i] = np.tanh(b[:, :i] @ (2 * a[i, :i]))
    return out


def pairs_of_rows(a, b, n):
    out = np.zeros(a.shape)
    for i in range(n):
        for j in range(i + 1, n):
            out[i, j] = np.exp(a[i] @ b[j])
    return out


def reads_its_writes(a, b, n):
    out = b.copy()
    for i in range(n):
        for j in range(len(a)):
            out[i, j] += np.dot(a[:i, i], out[:i, j])
    return out


def factorised(a, b, n):
    out = a * b + np.eye(len(a))
    for i in range(n):
        for j in range(i):
            out[i, j] = (out[i, j] - out[i, :j] @ out[:j, j]) / out[j, j]
        for j in range(i, n):
            out[i, j] -= out[i, :i] @ out[:i, j]
    return out


def reads_its_own_row(a, b, n):
    out = b.copy()
    for j in range(n):
        out[3, j] = out[3] @ a[j]
    return out


def loss_of(f):
    def loss(a, b, n):
        return np.sum(np.sin(f(a, b, n)))

    return loss


def matrices(size):
    return RANDOM.uniform(-0.1, 0.1, (2, size, size))


@pytest.mark.parametrize(
    ("f", "rank"),
    [
        (upper_gram, 2),
        (rank_updates, 2),
        (reads_ahead_of_its_writes, 2),
        (lower_product, 2),
        (pairs_of_rows, 2),
        (reads_its_writes, 1),
        (factorised, 1),
        (reads_its_own_row, 0),
    ],
)
def test_products_leave_a_loop_as_far_as_its_writes_allow(f, rank):
    loss, small = loss_of(f), matrices(12)
    products = gradient_program(loss, (*small, 12), (0, 1)).walk()
    ranks = (len(op.outs[0].shape) for op in products if op.kind is Kind.MATMUL)
    assert max(ranks, default=0) == rank
    assert_agree(loss, *[(*small, n) for n in (12, 3, 1, 0)], (*matrices(70), 70))


def test_what_a_triangle_leaves_out_may_be_nan():
    a, b = matrices(12)
    a[np.triu_indices(12)] = np.nan
    assert_agree(loss_of(lower_product), (a, b, 12))
    a, b = matrices(12)
    b[:, 10] = np.inf  # only the last row meets it
    with np.errstate(invalid="ignore"):
        expected = lower_product(a, b, 12)
    np.testing.assert_allclose(ad.jit(lower_product, backend="native")(a, b, 12), expected)


def test_a_row_past_the_end_raises():
    with pytest.raises(IndexError):
        ad.grad(loss_of(pairs_of_rows))(*matrices(12), 13)


def test_second_order():
    assert_second_order_agrees(loss_of(reads_ahead_of_its_writes), *matrices(12), 12)


def test_a_factorisation_still_saves_no_slices():
    program = gradient_program(loss_of(factorised), (*matrices(12), 12))
    assert not any(op.args[0].shape for op in program.walk() if op.kind is Kind.PUSH)
