"""Arrays are stored as their loops read them, and are buffers only where they have to be."""

import numpy as np
from derived_programs import gradient_program

from adcompiler._compiler.ir.nodes import Kind

A = np.random.default_rng(0).normal(size=(20, 30))


def kinds(f, *args):
    return [op.kind for op in gradient_program(f, args).walk()]


def test_a_sweep_over_columns_reads_only_contiguous_slices():
    def filtered(a):
        y = np.zeros_like(a)
        for j in range(1, a.shape[1]):
            y[:, j] = np.tanh(a[:, j] + y[:, j - 1])
        return np.sum(y)

    views = [op for op in gradient_program(filtered, (A,)).walk() if op.kind is Kind.VIEW]
    assert views and all(op.outs[0].dense for op in views)


def test_an_array_is_not_copied_for_a_few_of_its_columns():
    def few(x, data, count):
        for j in range(count):
            x = x * np.sum(data[:, j])
        for j in range(data.shape[1]):
            x = x * np.sum(data[:12, j])
        return x

    assert Kind.BUFFER not in kinds(few, 1.0, A, 3)


def test_whole_writes_and_a_scaled_product_leave_no_buffer_and_no_matrix():
    def centred(a, x):
        b = a.copy()
        b -= b.mean(axis=0)
        b[:] = b * a
        return np.sum((1.5 * b @ x) ** 2)

    assert not {Kind.BUFFER, Kind.MATMUL}.intersection(kinds(centred, A, A[0]))
