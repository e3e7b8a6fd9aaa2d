"""Arrays that are written while a branch has chosen between them."""

import numpy as np
import pytest
from derived_programs import assert_agree, gradient_program

import adcompiler as ad
from adcompiler._compiler.ir.nodes import Kind

RANDOM = np.random.default_rng(0)


def elements(x, y):
    a, b = x.copy(), y.copy()
    for i in range(len(x)):
        (a if x[i, 0] > 0 else b)[i, 1] *= a[i - 1, 1] + b[i - 1, 1]
    return np.sum(a * b**2)


def named_with_views(x, y):
    a, b = x.copy(), y.T.copy().T
    for i in range(1, len(x)):
        source, target = (a, b) if x[i, 0] > 0 else (b, a)
        row = target[i, ::-1]
        a[i] *= 0.5
        row[1:] = np.tanh(source[i - 1, 1:] + row[:-1])
        target[0] = source[i]
        target.T[2] += source @ row
    return np.sum(np.sin(a) * b)


def only_read_through(x, y):
    a, total = x.copy(), 0.0
    for i in range(len(x)):
        chosen = a if x[i, 0] > 0 else y
        a[i] = np.sin(a[i - 1])
        total += chosen[i] @ y[i]
    return total


def chosen_twice(x, y):
    a, b, c = x.copy(), y.copy(), x * y
    for i in range(len(x)):
        first = a if x[i, 0] > 0 else b
        second = first if y[i, 0] > 0 else c
        second[i] = first[i - 1] * c[i]
    return np.sum(a * b + c**2)


def kept_in_a_list(x, y):
    a, b, kept = x.copy(), y.copy(), []
    for i in range(len(x)):
        chosen = a if x[i, 0] > 0 else b
        kept.append(chosen)
        chosen[i] *= y[i]
    return np.sum(kept[0] * a * b)


def reshaped(x, y):
    a, b = x.copy(), y.T.copy().T
    for i in range(len(x)):
        (a if x[i, 0] > 0 else b).reshape(-1)[i] *= y[i, 1]
    return np.sum(a * b**2)


def carried(x, y):
    a, b = x.copy(), y.copy()
    last = a if x[0, 0] > 0 else b
    for i in range(len(x)):
        last[i] *= y[i]
        last = a if x[i, 1] > 0 else b
    return np.sum(a * b**2)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize(
    "f",
    [
        elements,
        named_with_views,
        only_read_through,
        chosen_twice,
        kept_in_a_list,
        reshaped,
        carried,
    ],
)
def test_a_write_shows_under_every_name(f):
    x, y = RANDOM.uniform(-0.5, 0.5, (2, 10, 12))
    gradient = ad.value_and_grad(
        f, (0, 1), backend="auto" if f in (kept_in_a_list, reshaped, carried) else "native"
    )
    value, found = gradient(x, y)
    assert value == pytest.approx(f(x, y), rel=1e-12)
    dx, dy = RANDOM.standard_normal((2, *x.shape))
    slope = (f(x + 1e-6 * dx, y + 1e-6 * dy) - f(x - 1e-6 * dx, y - 1e-6 * dy)) / 2e-6
    assert np.sum(found[0] * dx + found[1] * dy) == pytest.approx(slope, rel=1e-6)


def tally(x, low, high):
    for i in range(len(x)):
        (low if x[i] < 0 else high)[i % 3] += x[i] * low[0]


def test_the_callers_arrays_are_written():
    x, compiled = RANDOM.uniform(-1, 1, 20), ad.jit(tally, backend="native")
    found, expected = ([np.ones(10), np.ones(10)] for _ in range(2))
    compiled(x, *found)
    tally(x, *expected)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_the_callers_arrays_may_be_one_or_read_only():
    x, compiled = RANDOM.uniform(-1, 1, 20), ad.jit(tally)
    found, expected = np.ones(10), np.ones(10)
    compiled(x, np.ones(10), np.ones(10))
    compiled(x, found, found)
    tally(x, expected, expected)
    np.testing.assert_array_equal(found, expected)
    found.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        compiled(x, np.ones(10), found)


def test_no_trip_adds_whole_arrays_that_are_swapped():
    def f(x, y):
        old, new = x.copy(), x * y
        for i in range(len(x)):
            row = (old if x[i, 0] > 0 else y)[i] * 2
            old, new = new, old
            old[i] = np.tanh(new[i - 1] * row)
        return np.sum(old * new)

    x, y = RANDOM.uniform(-1, 1, (2, 10, 12))
    loops = (op for op in gradient_program(f, (x, y), (0, 1)).ops if op.kind is Kind.LOOP)
    writes = (op for loop in loops for op in loop.blocks[0].walk() if op.kind is Kind.ASSIGN)
    assert all(len(op.args[0].shape) == 1 for op in writes)
    assert_agree(f, (x, y))
