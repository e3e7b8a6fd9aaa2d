"""Loops whose trips are shared among threads."""

import _thread
import math
import threading

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.passes.separate_trips import separable_loops

pytestmark = pytest.mark.usefixtures("three_threads")


def relax(row):
    while row[0] > 0.1:
        row = np.sin(row) * 0.9
    return row @ row


def test_items_with_arrays_and_stacks_of_their_own():
    rows = np.random.default_rng(0).uniform(size=(900, 70))
    mapped = ad.vmap(ad.grad(relax), backend="native")
    shared = mapped(rows)
    ad.set_num_threads(1)
    assert np.array_equal(shared, mapped(rows))
    np.testing.assert_allclose(shared[-1], ad.grad(relax, backend="numpy")(rows[-1]))


def countdown(x):
    while x != 0:  # for ever, from a fraction
        x -= math.sqrt(x) * 0 + 1 if x > 0 or x % 1 == 0 else 0
    return x


@pytest.mark.parametrize("wrong, endless", [(3999, None), (20, 3999), (20, 21)])
def test_the_first_error_is_raised_whatever_later_items_do(wrong, endless):
    x = np.full(4000, 50.0)
    x[wrong] = -1
    if endless:
        x[endless] = 0.5
    with pytest.raises(ValueError, match="math domain error|nonnegative"):
        ad.vmap(countdown)(x)


def test_ctrl_c_reaches_an_endless_item():
    def spin(row):
        while row[0] > 0:
            row = row * 1.0
        return np.sum(np.exp(row))

    mapped, rows = ad.vmap(spin, backend="native"), np.zeros((4000, 70))
    mapped(rows)
    rows[-1, 0] = 1
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, _thread.interrupt_main).start()
        mapped(rows)


def own_rows(a, b, k):
    for i in range(1, len(a)):
        b[i, 0] = a[i - 1, 0]
        b[i, 1:] += b[i, 0]


def previous_row(a, b, k):
    for i in range(1, len(a)):
        b[i] = b[i - 1]


def row_and_column(a, b, k):
    for i in range(len(a)):
        b[i] += b[:, i]


def scattered(a, b, k):
    for i in range(len(k)):
        b[k[i]] = a[i]


def sliding(a, b, k):
    for i in range(len(a) - 1):
        b[i : i + 2] += 1


def diagonals(a, b, k):
    for i in range(5):
        for j in range(5):
            b[i + j] = a[i]


@pytest.mark.parametrize(
    "f", [own_rows, previous_row, row_and_column, scattered, sliding, diagonals]
)
def test_only_trips_that_keep_to_their_own_places_are_shared(f):
    args = np.ones((20, 20)), np.ones((20, 20)), np.arange(20)
    typed = pipeline.type_call(Request(f, args, {}), native=False)
    assert bool(separable_loops(typed.program)) == (f is own_rows)
