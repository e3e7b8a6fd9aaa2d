"""Strings and other bookkeeping that a loop works out from its integers are looked up."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_structures import name_of, on_the_tape

import adcompiler as ad

X = np.random.default_rng(0).uniform(-1, 1, 150)
BASES = "".join(np.random.default_rng(1).choice(list("ACGT"), 200))
STACKING = {a + b: 0.1 * k for k, (a, b) in enumerate(itertools.product("ACGT", repeat=2))}
MOTIFS = {"ACG": 2.0}


def along_a_sequence(x):
    total = 0.0
    for k, v in enumerate(x):
        total += STACKING[BASES[k : k + 2]] * v * v + (BASES[k] in "GC") * v
        total += MOTIFS.get(BASES[k : k + 3], 0.5) * v
    return total


def parities(x):
    return sum((-1) ** bin(k).count("1") * len(str(k)) * x[k] ** 2 for k in range(len(x)))


def weight(n, k):
    return float(Fraction(math.comb(n, k), 2**n))


def over_two_integers(x):
    return sum(weight(n, k) * x[n] * x[k] for n in range(len(x)) for k in range(n % 3))


def formatted_keys(x):
    sums = {}
    for k, v in enumerate(x):
        name = f"lane {k % 7}"
        sums[name] = sums.get(name, 0.0) + math.sin(v)
    return sums["lane 3"] * sum(value * value for value in sums.values())


class Thermostat:
    def on_heat(self, v):
        return v * v

    def on_cool(self, v):
        return -math.exp(v)


def methods_by_name(x):
    machine, state, total = Thermostat(), "heat", 0.0
    for v in x:
        total += getattr(machine, "on_" + state)(v)
        state = "cool" if total > 3 else "heat"
    return total


def check(f, backend, x=X):
    value, found = ad.value_and_grad(f, backend=backend)(x)
    assert_allclose(value, f(x), rtol=1e-12)
    assert_allclose(found, on_the_tape(ad.grad(f), x), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize(
    "f",
    [along_a_sequence, parities, over_two_integers, formatted_keys, methods_by_name],
    ids=name_of,
)
def test_it_is_native(f):
    check(f, "native")
    assert ad.value_and_grad(f, backend="native").explain(X).native


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_a_table_follows_what_it_was_made_from(monkeypatch):
    check(along_a_sequence, "numpy")
    check(along_a_sequence, "numpy", np.linspace(0, 1, 190))
    monkeypatch.setitem(MOTIFS, "ACG", -3.0)
    check(along_a_sequence, "numpy")
    monkeypatch.setitem(globals(), "BASES", BASES[::-1])
    check(along_a_sequence, "numpy")
    with pytest.raises(KeyError):
        ad.grad(along_a_sequence, backend="numpy")(np.ones(200))


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_what_has_an_effect_is_not_run_beforehand():
    seen = []

    def noted(k):
        seen.append(hex(k))
        return len(seen[-1])

    def f(x):
        total = 0.0
        for k, v in enumerate(x):
            total += noted(k) * v
            if k == 20:
                break
        return total

    ad.grad(f, backend="numpy")(X)
    assert seen == [hex(k) for k in range(21)]
