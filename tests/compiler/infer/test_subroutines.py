"""Recursion is native, and a helper that is called from many places is compiled once."""

import math

import numpy as np
import pytest
from derived_programs import typed_program
from numpy.testing import assert_allclose

import adcompiler as ad


def halve(x):
    return x if x < 1 else np.sin(halve(x / 2))


def by_halving(x):
    return halve(100 * x[0]) * halve(x[1] + 7)


def merge_down(x):
    if len(x) == 1:
        return x[0]
    cut = max(1, len(x) // (2 if x[0] > 0.5 else 3))
    return 0.6 * merge_down(x[:cut]) * np.tanh(merge_down(x[cut:]))


def simpson(f, a, b, whole, tolerance):
    middle = (a + b) / 2
    left = (middle - a) / 6 * (f(a) + 4 * f((a + middle) / 2) + f(middle))
    right = (b - middle) / 6 * (f(middle) + 4 * f((middle + b) / 2) + f(b))
    if abs(left + right - whole) < 15 * tolerance:
        return left + right
    return simpson(f, a, middle, left, tolerance / 2) + simpson(f, middle, b, right, tolerance / 2)


def adaptive_quadrature(x):
    return simpson(lambda t: math.exp(-x[0] * t * t) * x[1], 0.0, 3 * x[2], 0.0, 1e-6)


def counts_its_calls(x):
    calls, visits = 0, np.zeros(len(x))

    def walk(k, weight):
        nonlocal calls
        calls += 1
        visits[k] += weight
        total = x[k]
        for child in range(2 * k + 1, min(2 * k + 3, len(x))):
            total += np.sin(walk(child, weight * x[k]))
        return total

    return walk(0, 1.0) * calls + visits @ visits


def smooth(u):
    if len(u) <= 2:
        return 2 * u, 1
    coarse, levels = smooth(u[::2] ** 2)
    out = u * 0.5
    out[::2] += np.tanh(coarse)
    return out, levels + 1


def returns_arrays_of_other_lengths(x):
    y, levels = smooth(x)
    y += 1.0
    return levels * np.sum(y * x)


def fibonacci(n, p):
    return p if n < 2 else 0.5 * (fibonacci(n - 1, p) + p * fibonacci(n - 2, p))


def too_large_to_unroll(x):
    return fibonacci(14, x[0])


def ping(x, n):
    return x if n == 0 else pong(np.cos(x), n - 1)


def pong(x, n):
    return x * x if n == 0 else ping(x + x[0], n - 1)


def mutual(x):
    return np.sum(ping(x, int(20 * x[3])))


def inside_a_loop(x):
    total = 0.0
    for v in x:
        total = 0.5 * total + halve(30 * v + total)
    return total


RECURSIVE = [
    by_halving,
    merge_down,
    adaptive_quadrature,
    counts_its_calls,
    returns_arrays_of_other_lengths,
    too_large_to_unroll,
    mutual,
    inside_a_loop,
]
X = np.linspace(0.9, 0.2, 13)


def on_the_tape(derivative, *args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADCOMPILER_BACKEND", "interpreter")
        return derivative(*args)


@pytest.mark.parametrize("f", RECURSIVE, ids=lambda f: f.__name__)
def test_recursion_is_native_and_right(f):
    for backend, x in ("native", X), ("native", X[::-1][:11].copy()), ("numpy", X):
        gradient = ad.value_and_grad(f, backend=backend)
        value, found = gradient(x)
        assert gradient.explain(x).native
        assert_allclose(value, f(x), rtol=1e-12)
        assert_allclose(found, on_the_tape(ad.grad(f), x), rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize(
    "f", [merge_down, returns_arrays_of_other_lengths], ids=lambda f: f.__name__
)
def test_recursion_has_second_derivatives(f):
    found = ad.hvp(f, backend="native")(X, X[::-1].copy())
    assert_allclose(found, on_the_tape(ad.hvp(f), X, X[::-1]), rtol=1e-9, atol=1e-14)


def test_endless_recursion_raises_what_python_raises():
    def endless(x):
        return x if x < 0 else endless(x + 1)

    with pytest.raises(RecursionError):
        ad.grad(endless)(1.0)


def test_an_argument_that_is_written_is_not_taken_for_a_copy():
    def spread(a):
        if len(a) > 1:
            a[1:] += np.sin(a[0])
            spread(a[1:])

    def f(x):
        y = x.copy()
        spread(y)
        return y @ y

    assert_allclose(ad.grad(f)(X), on_the_tape(ad.grad(f), X), rtol=1e-12)


class Layer:
    def __init__(self, k):
        self.weights, self.bias = np.cos(k + np.arange(13.0)), 0.01 * k

    def __call__(self, h, gain):
        z = np.tanh(self.weights * h + self.bias)
        return h + gain * z / (1 + np.sum(z * z)), np.max(z)


def deep(count):
    layers = [Layer(k) for k in range(count)]

    def f(x):
        h, peak = x, 0.0
        for layer in layers:
            h, top = layer(h, x[0])
            peak += top
        return np.sum(h) * peak

    return f


def test_a_helper_that_is_called_from_many_places_is_compiled_once():
    f = deep(40)
    assert sum(op.maps("tanh") for op in typed_program(f, X).walk()) == 1
    for backend in "native", "numpy":
        assert_allclose(ad.grad(f, backend=backend)(X), on_the_tape(ad.grad(f), X), rtol=1e-10)


def test_a_recursive_call_may_name_its_arguments_in_another_order():
    def halved(x, limit=1.0, scale=2.0):
        return x * scale if x < limit else halved(x / 2, scale=scale + 1, limit=limit)

    gradient = ad.grad(halved, backend="numpy")
    assert gradient.explain(5.0).native
    assert gradient(5.0) == 5 / 8
