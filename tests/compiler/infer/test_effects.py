"""Draws, prints and writes happen once, whether native code runs to its end or is abandoned."""

import logging
import math
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special._ufuncs import _kolmogc

import adcompiler as ad

DRAWS = {
    "normal": lambda rng, x: rng.normal(x, 1 + x * x) + rng.standard_normal(),
    "uniform": lambda rng, x: rng.uniform(-1, 2 + x) * rng.random() + rng.exponential(2 + x),
    "arrays": lambda rng, x: rng.normal(size=(3, 11)).sum() + rng.lognormal(x * np.ones(2)).sum(),
    "counts": lambda rng, x: rng.poisson(3.0) + rng.choice(5) + rng.gamma(2.0, size=3)[1],
    "global": lambda rng, x: np.random.randn(2)[0] + np.random.rand() + np.random.normal(x),
    "standard library": lambda rng, x: random.gauss(0, 1) + random.random() * random.randint(1, 6),
}


def walk(x, draw, rng):
    total = 0.0
    for _ in range(20):
        total = 0.5 * total + x * draw(rng, x)
    return total


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
@pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)
def test_native_draws_are_the_plain_calls(draw, make):
    def seeded(f, x):
        rng = make(0)
        np.random.seed(1)
        random.seed(2)
        return f(x, draw, rng), (rng.random(), np.random.rand(), random.random())

    assert ad.grad(walk).explain(0.3, draw, make(0)).native
    (value, slope), afterwards = seeded(ad.value_and_grad(walk), 0.3)
    assert (pytest.approx(value), afterwards) == seeded(walk, 0.3)
    assert_allclose(slope, (seeded(walk, 0.3 + 1e-6)[0] - seeded(walk, 0.3 - 1e-6)[0]) / 2e-6, 1e-6)


def everything(x, state, rng, log):
    total = 0.0
    for i in range(len(x)):
        state["count"] += 1
        state["seen"].append(i)
        x[i] *= 2
        total += rng.normal() * x[i]
        print(f"{i}: {total:.3f}")
        log.warning("step %d", i)
        try:
            total += math.log(x[i])
        except ValueError:
            total += x[i]
    return total


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("last", [1.0, -1.0], ids=["finishes", "is abandoned"])
def test_each_effect_happens_once(last, backend, capsys, caplog):
    def effects(f):
        x, state, rng = np.linspace(2, last, 10), {"count": 0, "seen": []}, np.random.default_rng(0)
        caplog.clear()
        value = f(x, state, rng, logging.getLogger("effects"))
        return value, [list(x), state, rng.random(), capsys.readouterr().out, caplog.messages]

    value, expected = effects(everything)
    (found, _), same = effects(ad.value_and_grad(everything, backend=backend))
    assert found == pytest.approx(value) and same == expected


def test_a_pullback_repeats_no_effect(capsys):
    def f(x, rng):
        print("called")
        return x * rng.normal(size=x.shape)

    rng, x = np.random.default_rng(0), np.ones(12)
    y, back = ad.pullback(f, x, rng)
    state = rng.bit_generator.state
    assert_allclose([back(x)[0], back(x)[0]], [y, y])
    assert rng.bit_generator.state == state and capsys.readouterr().out == "called\n"


def test_a_compiled_function_of_constants_keeps_its_loop_typed():
    def g(x):
        return sum(x[k] * _kolmogc(0.05 * k + 0.1) for k in range(len(x)))

    x = np.ones(12)
    assert ad.grad(g).explain(x).type_stable
    assert_allclose(ad.grad(g)(x), _kolmogc(0.05 * np.arange(12) + 0.1))
    with pytest.raises(ad.UnsupportedError, match="_kolmogc"):
        ad.grad(lambda x: _kolmogc(x).sum())(x)


def logs(x):
    logging.warning("at %s", x)
    return x * x


def test_a_log_record_names_the_users_line(caplog, each_tier):
    logs(2.0)
    ad.grad(logs)(2.0)
    plain, differentiated = ((r.pathname, r.lineno, r.funcName) for r in caplog.records)
    assert differentiated == plain
