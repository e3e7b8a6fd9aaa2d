"""`ad.jit` gives the plain call's results, effects and exceptions."""

import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad


@ad.jit
def collatz(n, scale=1.0):
    """Steps to reach 1."""
    steps = 0
    while n != 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps, scale * steps


def relax(u, sweeps):
    for _ in range(sweeps):
        for i in range(1, len(u) - 1):
            u[i] = 0.5 * (u[i - 1] + u[i + 1])
    return u[1] ** 2


def test_values_and_their_types_on_every_call():
    for n, steps in (27, 111), (6, 8), (7, 16), (1, 0):
        found = collatz(n)
        assert found == (steps, steps) and list(map(type, found)) == [int, float]
    assert collatz(6, scale=0.5) == (8, 4.0)
    assert collatz.explain(5).native and not collatz.explain(5).stacks
    assert collatz.__doc__ == "Steps to reach 1."
    assert pickle.loads(pickle.dumps(collatz)) is collatz


def test_writes_happen_once_and_it_is_differentiated_as_the_function():
    fast, (u, v) = ad.jit(relax, backend="native"), np.tile(np.arange(12.0) ** 2, (2, 1))
    for _ in range(3):
        assert fast(u, 2) == relax(v, 2)
        assert_allclose(u, v)
    found = ad.grad(fast, backend="native")(u.copy(), 2)
    assert_allclose(found, ad.grad(relax, backend="numpy")(u, 2))


def test_an_effect_before_an_exception_happens_once():
    seen = set()

    def f(x, k):
        seen.add(len(seen))
        sys.stdout.flush()
        return x[k]

    fast = ad.jit(f)
    assert fast(np.arange(12.0), 3) == 3
    with pytest.raises(IndexError):
        fast(np.arange(12.0), 12)
    assert seen == {0, 1}


def test_what_cannot_be_typed_runs_as_it_is():
    sourceless = ad.jit(eval("lambda x: {x, 2 * x}"))
    assert sourceless(1.5) == {1.5, 3.0}
    with pytest.raises(ad.UnsupportedError):
        ad.jit(sourceless.function, backend="native")(1.5)


def doubled(x):
    return 2 * x


@ad.rule(doubled)
def _(x):
    raise AssertionError("a plain call needs no rule")


def test_a_rule_is_not_run():
    assert ad.jit(lambda x: doubled(x) + 1, backend="native")(2.0) == 5.0


class Spring:
    def __init__(self, k):
        self.k = k

    @ad.jit
    def energy(self, x):
        return self.k * x * x


def test_on_a_method():
    springs = [Spring(k) for k in (1.0, 2.0, 3.0)]
    assert [spring.energy(2.0) for spring in springs] == [4.0, 8.0, 12.0]
    assert springs[1].energy.explain(2.0).native
    assert ad.grad(springs[1].energy)(2.0) == 8.0


def test_its_source_runs():
    exec(ad.jit(relax).source(np.ones(12), 2), module := {})
    dumped = module["relax_value"].__wrapped__
    assert dumped(np.arange(12.0) ** 2, 2) == relax(np.arange(12.0) ** 2, 2)


def doubled_in_place(u):
    u *= 2
    return u


@pytest.mark.parametrize("f", [doubled_in_place, lambda u: u[17:2:-2], lambda u: u if u[0] else -u])
def test_a_result_shares_memory_with_an_argument_as_in_python(f):
    compiled = ad.jit(f)
    for _ in range(4):
        ours, theirs = np.ones(20), np.ones(20)
        compiled(ours)[-1], f(theirs)[-1] = 7, 7
        assert ours.tolist() == theirs.tolist()
