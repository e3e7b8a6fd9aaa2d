"""Long loops that do little but record escapes go to the tape, which is quicker for them."""

from queue import SimpleQueue

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")


@pytest.fixture(autouse=True)
def usual_backend(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", "auto")


def opaque(v, calls):
    calls.put(None)
    return float(np.longdouble(v)) ** 2


def test_a_loop_of_escapes_goes_to_the_tape_and_repeats_no_effect():
    def f(x, calls):
        total = 0.0
        for v in x:
            total += opaque(v, calls)
        return total

    gradient, x = ad.grad(f), np.linspace(0, 1, 3000)
    assert_allclose(gradient(x[:100], SimpleQueue()), 2 * x[:100])
    assert gradient.explain(x, SimpleQueue()).type_stable
    assert_allclose(gradient(x, calls := SimpleQueue()), 2 * x)
    assert calls.qsize() == len(x) and not gradient.explain(x, SimpleQueue()).type_stable


def test_a_loop_that_seldom_escapes_stays_native():
    def f(x, calls):
        total = 0.0
        for k, v in enumerate(x):
            total += opaque(v, calls) if k % 2 else v * v
        return total

    gradient, x = ad.grad(f), np.linspace(0, 1, 6000)
    assert_allclose(gradient(x, SimpleQueue()), 2 * x)
    assert gradient.explain(x, SimpleQueue()).type_stable
