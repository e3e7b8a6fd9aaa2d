import numpy as np
import pytest

import adcompiler as ad


def damped(x):
    s = x[0] * 0.0
    for v in x:
        s = 0.5 * s + np.sqrt(v) * np.exp(-v) + 1 / (v - 3)
    return s + np.sum(x * x)


def strict(x):
    with np.errstate(all="raise"):
        return damped(x)


def lenient_inside(x):
    with np.errstate(all="raise"):
        with np.errstate(under="ignore"):
            return damped(x)


def recovering(x):
    s = 0.0
    for v in x:
        try:
            with np.errstate(over="raise"):
                s = s + np.log1p(np.exp(v))
        except FloatingPointError:
            s = s + v
    return s


GOOD = np.linspace(0.5, 2.0, 12)
BAD = {"invalid": -1.0, "divide": 3.0, "underflow": 800.0}


def spoilt(value):
    return np.append(GOOD, value)


def test_trapping_code_is_native_until_an_error_happens():
    gradient = ad.grad(strict)
    assert gradient.explain(GOOD).native
    np.testing.assert_allclose(gradient(GOOD), ad.grad(damped)(GOOD), rtol=1e-13)
    for name, value in BAD.items():
        with pytest.raises(FloatingPointError, match=name):
            gradient(spoilt(value))


def test_an_inner_errstate_lifts_a_trap():
    x = spoilt(800.0)
    gradient = ad.grad(lenient_inside, backend="native")
    np.testing.assert_allclose(gradient(x), ad.grad(damped)(x), rtol=1e-13)
    assert gradient.explain(x).native


def test_the_callers_errstate_is_compiled_in_and_guarded():
    gradient, x = ad.grad(damped), spoilt(800.0)
    for _ in range(3):
        expected = gradient(x)
    with np.errstate(all="raise"):
        for _ in range(3):
            gradient(GOOD)
        assert gradient.explain(GOOD).native
        with pytest.raises(FloatingPointError):
            gradient(x)
    np.testing.assert_array_equal(gradient(x), expected)


def test_a_caught_error_takes_the_handler():
    x = np.array([0.0, 1000.0, 0.0] * 4)
    for _ in range(3):
        np.testing.assert_allclose(ad.grad(recovering)(x), [0.5, 1.0, 0.5] * 4)
    assert [x.lineno for x in ad.grad(recovering).explain(x).fallbacks] == [
        recovering.__code__.co_firstlineno + 3
    ]
