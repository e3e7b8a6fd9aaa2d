"""How a doubt about a derivative reaches the user, whatever raised it."""

import warnings

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._doubts import doubt
from adcompiler._library.registry import inert


def suspect():
    doubt("it is suspect", "Look again.")


inert(suspect)


def model(x):
    for _ in range(3):
        try:
            suspect()
        except Exception:
            pass
    return np.sum(x * x)


LINE = model.__code__.co_firstlineno + 3
X = np.ones(2)
CALLS = {
    "grad": lambda: ad.grad(model)(X),
    "pullback": lambda: ad.pullback(model, X)[1](1.0),
    "jvp": lambda: ad.jvp(model, (X,), (X,)),
    "jacobian": lambda: ad.jacobian(model)(X),
    "hessian": lambda: ad.hessian(model)(X),
    "hvp": lambda: ad.hvp(model)(X, X),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_call_warns_once_at_the_users_line(name):
    for _ in range(3):
        with pytest.warns(ad.GradientWarning, match="in model: it is suspect. Look again") as seen:
            CALLS[name]()
        assert [(warning.filename, warning.lineno) for warning in seen] == [(__file__, LINE)]


def test_as_an_error_it_passes_the_users_own_except():
    with warnings.catch_warnings(action="error"), pytest.raises(ad.GradientWarning):
        ad.grad(model)(X)


def test_the_default_filter_shows_it_once():
    with warnings.catch_warnings(record=True, action="default") as seen:
        for _ in range(3):
            ad.grad(model)(X)
    assert [warning.category for warning in seen] == [ad.GradientWarning]
