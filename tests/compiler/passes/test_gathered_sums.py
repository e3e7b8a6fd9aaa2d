"""Sums of gathered elements inside loops."""

import numpy as np
import pytest
from derived_programs import assert_agree, assert_second_order_agrees, gradient_program

import adcompiler as ad
from adcompiler._compiler.ir.nodes import Kind

RANDOM = np.random.default_rng(0)
STARTS = np.cumsum([0, 3, 0, 1, 20, 0, 4, 2, 9, 1, 5])


def product(values, x, columns):
    y = np.zeros(len(STARTS) - 1)
    for i in range(len(y)):
        row = slice(STARTS[i], STARTS[i + 1])
        y[i] = values[row] @ x[columns[row]]
    return np.sum(np.sin(y))


def relaxation(values, x, columns):
    x = x.copy()
    for i in range(len(STARTS) - 1):
        row = slice(STARTS[i], STARTS[i + 1])
        x[i] -= np.sum(values[row][::-1] * (x[columns[row]] - x[i]) * x[columns[row] // 2])
    return np.sum(np.sin(x))


def written_before_the_sum(values, x, columns):
    x, total = x.copy(), 0.0
    for i in range(len(STARTS) - 1):
        row = slice(STARTS[i], STARTS[i + 1])
        near = x[columns[row]]
        x[:5] *= 0.5
        total += values[row] @ near
    return total


def needed_again(values, x, columns):
    total = 0.0
    for i in range(len(STARTS) - 1):
        row = slice(STARTS[i], STARTS[i + 1])
        near = x[columns[row]]
        total += (values[row] @ near) * np.sum(np.exp(near))
    return total


def arguments():
    columns = RANDOM.integers(-12, 12, STARTS[-1], np.int32)
    return RANDOM.uniform(-1, 1, len(columns)), RANDOM.uniform(-1, 1, 12), columns


@pytest.mark.parametrize(
    ("f", "is_fused"),
    [(product, True), (relaxation, True), (written_before_the_sum, False), (needed_again, False)],
)
def test_rows_may_be_empty_and_columns_negative_or_repeated(f, is_fused):
    values, x, columns = arguments()
    program = gradient_program(f, (values, x, columns), (0, 1))
    saves_rows = any(op.kind is Kind.PUSH and op.args[0].shape for op in program.walk())
    assert not (is_fused and saves_rows)
    assert_agree(f, (values, x, columns), (0 * values, x, 0 * columns))


def test_a_column_past_the_end_raises():
    values, x, columns = arguments()
    columns[7] = 12
    with pytest.raises(IndexError):
        ad.grad(product)(values, x, columns)


def test_second_order():
    assert_second_order_agrees(relaxation, *arguments())
