"""Loops that outgrow memory, or that would never end if they ran out of turn."""

import math
import subprocess
import sys

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._compiler.backends.llvm import loading, settings
from adcompiler._jit.invocation import Invocation

TOO_LONG = """
import os, resource
import numpy as np
import adcompiler as ad
def f(x, steps):
    u = np.full(2_000_000, x)
    for _ in range(steps):
        for _ in range(steps // 10**7 + 1):
            u = u * u * x
    return u.sum()
for backend in "native", "numpy", "interpreter":
    os.environ["ADCOMPILER_BACKEND"] = backend
    ad.grad(f)(1.0, 2)
    in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28, -1))
    try:
        ad.grad(f)(1.0, 10**7)
    except MemoryError as error:
        print(error)
    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="limits the address space")
def test_running_out_of_memory_names_the_loop(tmp_path):
    (script := tmp_path / "job.py").write_text(TOO_LONG)
    printed = subprocess.check_output([sys.executable, script], text=True)
    assert printed.count("job.py:7: out of memory") == printed.count("checkpointed_range") == 3


def stepped(x, steps):
    u, trace = x.copy(), np.zeros(steps)
    inner = u[1:-1]
    for k in range(steps - 1, -1, -2):
        inner += 0.1 * np.sin(u[2:] - u[:-2])
        trace[k] = u[3]
    return np.sum(u**2) + np.sum(trace**2)


def settled(x, steps):
    scale, history = x.copy(), []
    scale[0] = 0.5
    while True:
        x = np.sin(x + 0.01 * scale)
        history.append(x[1])
        if len(history) == steps:
            return np.sum(x) + sum(history)


@pytest.mark.parametrize("f", [stepped, settled])
def test_a_loop_that_goes_over_the_budget_gets_checkpoints(f, monkeypatch):
    modes, run = [], Invocation._run_once
    monkeypatch.setattr(Invocation, "_run_once", lambda *a: modes.append(a[1]) or run(*a))
    x, gradient = np.linspace(0, 1, 4000), ad.grad(f, backend="native")
    expected = {count: gradient(x, count) for count in (1, 40)}
    steps = 300 + loading.pooled_bytes() // 10_000  # memory that is in the pool already is free
    assert not any(mode.checkpoints for mode in modes)
    monkeypatch.setattr(settings.memory_budget, "value", 2**20)
    found = gradient(x, steps)
    assert modes[-1].checkpoints and np.isfinite(found).all()
    for count, before in expected.items():
        np.testing.assert_allclose(gradient(x, count), before, rtol=1e-10, atol=1e-13)
        assert modes[-1].checkpoints


def halvings(x, shift):
    total = 0.0
    for i in range(len(x)):
        y = x[i]
        while y > 1.0:
            y = y * 0.5 + math.exp(-y) * 1e-3
        total += math.log(y + shift)
    return total


def test_a_trip_that_raises_comes_before_a_later_one_that_never_ends():
    x = np.full(32, 5.0)
    ad.grad(halvings, backend="native")(x, 0.0)
    x[:2] = -1.0, np.inf
    with pytest.raises(ValueError, match=r"math domain|positive"):
        ad.grad(halvings)(x, 0.0)


def countdown(x):
    total = 0.0
    for i in range(len(x)):
        y = x[i]
        while y > 1.0:
            y = y - 1.0 + math.exp(-y - 800.0)
        total += math.log(y)
    return total


def test_a_long_while_loop_stays_native():
    x = np.full(32, 2.5)
    x[3] += 300_000
    np.testing.assert_allclose(ad.grad(countdown, backend="native")(x), 2.0)
