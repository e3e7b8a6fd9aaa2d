import numpy as np
import pytest
from numpy.testing import assert_allclose
from typed_idioms import IDIOMS

import adcompiler as ad
from adcompiler._jit.invocation import Invocation


@pytest.mark.parametrize("f", IDIOMS, ids=lambda f: f.__name__)
def test_an_idiom_runs_natively_to_its_end_and_is_right(f, monkeypatch):
    rng = np.random.default_rng(0)
    args = rng.uniform(0.1, 0.5, 12), rng.normal(0, 0.3, (12, 12))
    finished, finish = [], Invocation.finish
    monkeypatch.setattr(Invocation, "finish", lambda *given: finished.append(1) or finish(*given))
    value, gradients = ad.value_and_grad(f, (0, 1), backend="native")(*args)
    assert finished
    assert_allclose(value, f(*args), rtol=1e-10)
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    for found, expected in zip(gradients, ad.grad(f, (0, 1))(*args), strict=True):
        assert_allclose(found, expected, rtol=1e-8, atol=1e-10 * np.abs(expected).max())


@pytest.mark.parametrize("f", IDIOMS, ids=lambda f: f.__name__)
def test_explain_and_the_dump_show_what_runs(f):
    args, gradient = (np.linspace(0.1, 0.5, 12), np.eye(12)), ad.grad(f, (0, 1))
    assert gradient.explain(*args).native
    assert "def back(" in gradient.source(*args)
