"""Memory under checkpoints, and deep recursion, on the tape."""

import tracemalloc

import numpy as np
import pytest

import adcompiler as ad

GRID = np.linspace(0, 1, 20_000)


def new_grid(u):
    return u + 0.1 * np.sin(u)


def same_grid(u):
    u[1:-1] += 0.1 * np.sin(u[2:] - u[:-2])
    return u


def stored(u, step):
    for _ in range(400):
        u = step(u)
    return u @ u


def by_range(u, step):
    for t in ad.checkpointed_range(500):
        if t == 400:
            break
        u = step(u)
    return u @ u


def by_call(u, step):
    @ad.checkpoint
    def advance(u):
        for _ in range(20):
            u = step(u)
        return u

    for _ in range(20):
        u = advance(u)
    return u @ u


def gradient_and_peak(f, step):
    tracemalloc.start()
    try:
        return ad.grad(f)(GRID.copy(), step), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("step", [new_grid, same_grid])
@pytest.mark.parametrize("f", [by_range, by_call])
def test_checkpoints_save_memory(untyped, f, step):
    expected, most = gradient_and_peak(stored, step)
    found, peak = gradient_and_peak(f, step)
    np.testing.assert_allclose(found, expected, rtol=1e-12)
    assert peak < most / 2


def power(x, n):
    return 1.0 if n == 0 else x * power(x, n - 1)


class Chain:
    def __init__(self, x):
        self.x = x

    @property
    def value(self):
        return self.x * Chain(self.x).value

    def __add__(self, other):
        return self + other


def test_recursion_goes_as_deep_as_the_plain_call(each_tier):
    assert ad.grad(power)(1.0, 800) == 800


@pytest.mark.parametrize(
    "f", [lambda x: power(x, -1), lambda x: Chain(x).value, lambda x: Chain(x) + 1]
)
def test_endless_recursion_is_an_error_and_leaves_nothing_behind(each_tier, f):
    with pytest.raises(RecursionError):
        ad.grad(f)(1.0)
    assert ad.grad(power)(2.0, 3) == 12
