"""A sample of the sweep: the rules whose usual formulas fail at special points."""

import numpy as np
import pytest
from elementwise_references import REFERENCES, Reference
from elementwise_sweep import faults
from scipy import special

import adcompiler as ad

SAMPLE = "dawsn poch binom betaln boxcox i0e j1 ellipk gammainc stdtr np.logaddexp".split()


@pytest.mark.parametrize("name", SAMPLE)
def test_on_the_tape(name):
    lines, judged = faults(REFERENCES[name], 12, ["interpreter"])
    assert judged and not lines


@pytest.mark.parametrize("name", ["voigt_profile", "gammainc", "eval_legendre"])
def test_in_native_code(name):
    lines, judged = faults(REFERENCES[name], 6, ["native"])
    assert judged and not lines


@pytest.mark.parametrize("name", ["jv", "yv", "iv", "kv"])
def test_bessel_functions_by_their_order(name):
    known = REFERENCES[name]
    few = Reference(known.target, known.function, ([-1.25, 12.5], [0.5]))
    lines, judged = faults(few, 2, ["interpreter"])
    assert judged == 12 and not lines


def test_the_incomplete_beta_function_at_its_ends():
    known = REFERENCES["betainc"]
    ends = Reference(known.target, known.function, ([2.0], [1.0, 2.0], [0.0, 1.0]), fixed=2)
    assert faults(ends, 4, ["interpreter"]) == ([], 8)


def test_the_sweep_notices_another_function():
    lines, _ = faults(Reference(np.expm1, lambda x: x, ([1e-20, 0.0],)), 2, ["interpreter"])
    assert lines


@pytest.mark.parametrize("backend", ["auto", "numpy"])
def test_an_infinite_bound_has_no_slope(backend):
    def never_censored(p):
        z = (np.inf - p[0]) / p[1]
        return special.log_ndtr(z) + special.ndtr(z) + special.gammainc(2.0, z) + p[1] ** 2

    p = np.array([0.5, 2.0])
    assert ad.jvp(never_censored, (p,), (np.ones(2),), backend=backend)[1] == 4
    np.testing.assert_array_equal(ad.hessian(never_censored, backend=backend)(p), np.diag([0, 2]))


@pytest.mark.parametrize(
    ("function", "point", "words"),
    [
        (lambda a: special.mathieu_a(a, 0.5), 1.0, "mathieu_a in its argument 1"),
        (lambda b: special.hyp1f1(-1.0, b, 60.0), 2.5, "extreme arguments"),
        (lambda p: special.chndtridf(0.1, p, 9.0), 0.9999, "extreme arguments"),
        (lambda a: special.gammainc(a, a), 1e12, "extreme arguments"),
        (lambda v: special.kv(v, 1 + 1j).real, 1.0, "complex number in its order"),
        (lambda p: special.elliprj(1.0, 2.0, 3.0, p), -1.0, "extreme arguments"),
    ],
)
def test_an_unknown_partial_is_refused_at_the_users_line(function, point, words):
    with pytest.raises(ad.UnsupportedError, match=words) as caught:
        ad.grad(function)(point)
    assert f"test_elementwise_sweep.py:{function.__code__.co_firstlineno}" in str(caught.value)
