"""The warning for a library's source that tests an active value on its threshold."""

import warnings

import numpy as np
import pytest
from scipy import signal

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings(
    "ignore::adcompiler.PerformanceWarning", "ignore::scipy.signal.BadCoefficients"
)
TIED, CLEAR = np.array([0.0, 1.0, 2.0]), np.array([0.5, 1.0, 2.0])

# A module that passes for one of SciPy's, and is simple enough to be typed.
LIBRARY = """
import numpy as np

def equal(c):
    return 1.0 if c == 0 else np.expm1(c) / c

def truth(c):
    return np.expm1(c) / c if c else 1.0

def tolerance(c):
    return 1.0 if abs(c - 1e-12) < 1e-8 else np.expm1(c) / c

def close(c):
    return 1.0 if np.isclose(c, 0.0) else np.expm1(c) / c

def mask(c):
    a = c * np.ones(3)
    return np.mean(np.where(a != 0, np.expm1(a) / (a + (a == 0)), 1.0))

def inner(c):
    def ratio(a):
        return np.expm1(a) / a if a > 0 else 1.0
    return ratio(c)

def validated(c):
    if c < 0:
        raise ValueError
    return np.exp(c)
"""
SHORTCUTS = ["equal", "truth", "tolerance", "close", "mask", "inner"]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("library") / "ratios.py"
    path.write_text(LIBRARY)
    scope = {"__name__": "scipy.ratios"}
    exec(compile(LIBRARY, str(path), "exec"), scope)
    return scope


def quietly(function, *args):
    with warnings.catch_warnings(action="error", category=ad.GradientWarning):
        return function(*args)


@pytest.mark.parametrize("name", SHORTCUTS)
def test_typed_code_warns_on_the_threshold_alone(library, name):
    ratio = library[name]

    def f(c):
        return 2 * ratio(c)

    assert quietly(ad.grad(f, backend="native"), 1.0) == pytest.approx(2)
    for backend in ("auto", "numpy"):
        with pytest.warns(ad.GradientWarning, match="ratios.* chooses its formula"):
            ad.grad(f, backend=backend)(0.0)


def test_a_constant_on_the_threshold_stays_native(library):
    ratio = library["equal"]
    assert quietly(ad.grad(lambda x, c: x * ratio(c), backend="native"), 2.0, 0.0) == 1


def test_validation_is_no_shortcut(library):
    validated = library["validated"]
    assert quietly(ad.grad(lambda c: validated(c), backend="native"), 0.0) == 1


def test_the_users_own_branch_is_not_doubted():
    assert quietly(ad.grad(lambda c: 1.0 if c == 0 else c), 0.0) == 0


def trimmed_mean(x):
    return np.mean(np.trim_zeros(x))


def in_a_checkpoint(x):
    return ad.checkpoint(trimmed_mean)(x)


DERIVATIVES = {
    "grad": ad.grad(trimmed_mean),
    "jvp": lambda x: ad.jvp(trimmed_mean, (x,), (CLEAR,)),
    "pullback": lambda x: ad.pullback(trimmed_mean, x)[1](1.0),
    "hessian": ad.hessian(trimmed_mean),
    "checkpoint": ad.grad(in_a_checkpoint),
}


@pytest.mark.parametrize("name", DERIVATIVES)
def test_each_derivative_warns_at_the_users_line(name):
    quietly(DERIVATIVES[name], CLEAR)
    with pytest.warns(ad.GradientWarning) as caught:
        DERIVATIVES[name](TIED)
    (warning,) = [each for each in caught if each.category is ad.GradientWarning]
    line = trimmed_mean.__code__.co_firstlineno + 1
    assert (warning.filename, warning.lineno) == (__file__, line)


def test_a_zero_that_cannot_move_is_not_doubted():
    gradient = quietly(ad.grad(lambda x: trimmed_mean(np.pad(x, 1))), CLEAR)
    np.testing.assert_allclose(gradient, 1 / 3)


def test_two_active_values_that_are_equal():
    with pytest.warns(ad.GradientWarning, match="_chirp_phase"):
        ad.grad(lambda f: signal.chirp(0.3, 1.0, 2.0, f, "logarithmic"))(1.0)


def test_a_loop_that_skips_leading_zeros():
    with pytest.warns(ad.GradientWarning, match="normalize"):
        ad.grad(lambda b: np.sum(signal.tf2ss(b, CLEAR)[2]))(TIED)
