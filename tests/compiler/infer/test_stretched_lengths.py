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
