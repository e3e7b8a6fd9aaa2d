"""A function that records many steps becomes one native step, where its caller is on the tape."""

import functools
import math
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._api import tiers
from adcompiler._jit import outlining


@pytest.fixture(autouse=True)
def compiled(monkeypatch):
    """How often each function has run as one step."""
    monkeypatch.setenv("ADCOMPILER_BACKEND", "auto")
    monkeypatch.setattr(tiers.Tiers, "typed", lambda self, request, use: None)
    monkeypatch.setattr(outlining, "_SHORT_CALL", 3)
    monkeypatch.setattr(outlining, "_STEPS_PER_COMPILATION", 3)
    counts, run = Counter(), outlining.run_and_record

    def counted(call, is_backward_recorded):
        result = run(call, is_backward_recorded)
        counts[call.found["f"].__name__] += 1
        return result

    monkeypatch.setattr(outlining, "run_and_record", counted)
    return counts


def on_the_tape_alone(derivative, f, *args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADCOMPILER_BACKEND", "interpreter")
        return derivative(f)(*args)


def tree(x, depth):
    if depth < 2:
        return x * x
    return math.sin(tree(x, depth - 1)) + 0.5 * tree(0.9 * x, depth - 2)


def recursive(x):
    return tree(x[0] * x[1], 12)


def mixed(first, /, second=2.0, *rest, scale, shift=0.5, **more):
    return (first * second + sum(rest)) * scale + shift * more["last"] ** 2


def every_kind_of_parameter(x):
    a = mixed(x[0], scale=x[1], last=x[2])
    return mixed(a, x[1], x[2], a, scale=0.5, shift=a, last=x[0]) + mixed(a, scale=a, last=a)


class Body:
    def __init__(self, position):
        self.position, self.__energy = position, 0.0

    def kick(self, force):
        self.position *= 1 + 0.1 * np.sin(self.position * force)
        self.__energy += self.position @ self.position
        return self.position

    def energy(self):
        return self.__energy


def methods_that_write(x):
    body = Body(x.copy())
    body.kick(x[0])
    assert body.kick(x[1]) is body.position
    return body.kick(x[2]).sum() * body.energy()


def closures(x):
    total, rate = 0.0, x[0] * x[1]

    def add(value):
        nonlocal total
        total += math.exp(-rate * value) * value + total * 0.1

    add(x[1])
    add(x[2])
    rate = x[2] * total
    add(x[0])
    return total


def checked(value):
    result = math.sin(value) * value + value**2
    if result > 1:
        raise OverflowError(result)
    return result


def exceptions(x):
    total = checked(x[0]) + checked(x[0] / 2)
    try:
        total += checked(5 * x[1])
    except OverflowError as error:
        total *= error.args[0]
    return total


X = np.array([0.3, 0.7, 1.1])


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (recursive, "tree"),
        (every_kind_of_parameter, "mixed"),
        (methods_that_write, "kick"),
        (closures, "add"),
        (exceptions, "checked"),
    ],
)
def test_a_call_is_one_step(f, name, compiled):
    value, gradient = ad.value_and_grad(f)(X)
    assert compiled[name]
    assert_allclose(value, f(X), rtol=1e-13)
    assert_allclose(gradient, on_the_tape_alone(ad.grad, f, X), rtol=1e-12)


def test_at_second_order_too(compiled):
    found = ad.hessian(closures)(X)
    assert compiled["add"] or compiled["closures"]
    assert_allclose(found, on_the_tape_alone(ad.hessian, closures, X), rtol=1e-11)


def rarely_used(value):
    return math.sin(value) * value + value**2


def test_a_function_is_compiled_only_once_the_tape_has_spent_enough_on_it(compiled, monkeypatch):
    monkeypatch.setattr(outlining, "_STEPS_PER_COMPILATION", 30)
    gradient, counts = ad.grad(rarely_used), []
    for _ in range(12):
        assert_allclose(gradient(2.0), 2 * math.cos(2) + math.sin(2) + 4, rtol=1e-14)
        counts.append(compiled["rarely_used"])
    assert counts == [0] * 8 + [1, 2, 3, 4]  # each call records four steps


def memoised_recursion(x):
    @functools.cache
    def paths(i, j):
        if i == 0 or j == 0:
            return 0.0
        return 0.01 * x[i] * x[j] + 0.5 * (paths(i - 1, j) + paths(i, j - 1))

    return paths(25, 25)


def memoised_in_a_loop(x):
    square, total = functools.cache(lambda k: x[k] ** 2), 0.0
    for k in range(100):
        total += square(3) * square(k % 7)
    return total


SCRATCH = np.zeros(30)


@functools.cache
def scratch_energy(power):
    return np.sum(SCRATCH**power)


def memoised_after_a_write(x):
    SCRATCH[:] = x
    return scratch_energy(2) * x[0]


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize("f", [memoised_recursion, memoised_in_a_loop, memoised_after_a_write])
def test_a_cached_function_that_reaches_active_values_is_no_constant(f):
    def afresh(function, x):
        scratch_energy.cache_clear()
        SCRATCH[:] = 0
        return function(x)

    x, step = np.linspace(0.5, 1.5, 30), 1e-6 * np.cos(np.arange(30))
    for _ in range(2):
        value, found = afresh(ad.value_and_grad(f), x)
        assert_allclose(value, afresh(f, x), rtol=1e-12)
        assert_allclose(found @ step, (afresh(f, x + step) - afresh(f, x - step)) / 2, rtol=1e-6)
