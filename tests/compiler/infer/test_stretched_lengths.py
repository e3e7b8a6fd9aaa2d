import numpy as np
import pytest

import adcompiler as ad


def scaled_by_the_tail(p, data):
    return np.sum(data * p[10:])


def filled_with_the_tail(p, data):
    out = np.zeros(len(data))
    out[:] = p[10:]
    return out @ data


@pytest.mark.parametrize("function", [scaled_by_the_tail, filled_with_the_tail])
def test_a_slice_that_turns_out_to_have_length_one_is_stretched_natively(function):
    gradient, data = ad.grad(function), np.arange(20.0)
    for size, tail in (11, [data.sum()]), (30, data), (11, [data.sum()]):
        np.testing.assert_array_equal(gradient(np.ones(size), data), [*np.zeros(10), *tail])
        assert gradient.explain(np.ones(size), data).native


def test_a_test_of_sizes_may_choose_between_two_shapes():
    def f(a, b):
        total = 0.0
        for k in range(len(a)):
            if not a.shape[1] + 1 > b.shape[1]:
                chosen = a * k
            else:
                chosen = b**2
            total += np.sum(chosen)
        return total

    gradient = ad.grad(f, (0, 1), backend="native")
    for widths in (10, 12), (12, 10), (11, 11), (13, 14), (15, 9):
        by_a, by_b = gradient(*(np.ones((9, width)) for width in widths))
        expected = (36, 0) if widths[0] < widths[1] else (0, 18)
        assert (by_a == expected[0]).all() and (by_b == expected[1]).all()
