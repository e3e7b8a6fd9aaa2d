import numpy as np
import pytest

import adcompiler as ad
from adcompiler._jit import profile


def lopsided(x):
    s = x[0] * 2.0
    for v in x:
        s = np.sin(s + v) * np.tanh(s) + np.exp(np.cos(s)) + np.log1p(s * s)
    return s + x[1]


@pytest.mark.parametrize("tier", ["auto", "interpreter"])
def test_the_line_that_does_the_work_is_named(tier, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", tier)
    monkeypatch.setattr(profile, "SECONDS", 0.3)
    gradient, x = ad.grad(lopsided), np.linspace(0, 1, 600)
    before = gradient(x)
    found = gradient.profile(x)
    first = lopsided.__code__.co_firstlineno
    assert {line.filename for line in found.lines} == {__file__}
    assert {first + 3} <= {line.lineno for line in found.lines} <= {*range(first, first + 5)}
    assert "np.sin(s + v)" in str(found)
    assert sum(line.forward + line.backward for line in found.lines) <= 1 + 1e-9
    np.testing.assert_array_equal(gradient(x), before)
