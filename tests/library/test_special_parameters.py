"""Derivatives of special functions in their parameters, where a plain series would fail."""

import numpy as np
import pytest
from scipy import special, stats

import adcompiler as ad
from adcompiler.testing import check_grads

# The name, the position, the arguments, and the slope that mpmath gives at 50 digits.
SLOPES = [
    ("hyp0f1", 0, (2.5, -400.0), -0.005040575593189),
    ("hyp1f1", 0, (-3.0, 1.5, 7.0), 5.60521302939),
    ("hyp1f1", 0, (0.0, 2.0, -30.0), -3.011746379897),
    ("hyp1f1", 1, (12.5, 0.3, -45.0), -7.486282762e-10),
    ("hyp2f1", 0, (1.0, 1.0, 2.0, 0.9999), 42.41942682651),
    ("hyp2f1", 1, (0.5, 2.5, 1.5, -800.0), -0.006608339582718),
    ("hyp2f1", 2, (0.5, 0.25, 2.0, 1.0), -0.09863244522212),
    ("hyperu", 0, (-4.0, 1.5, 9.0), 1032.730748498),
    ("hyperu", 1, (0.5, 1.0, 0.01), 5.432992992151),
    ("eval_legendre", 0, (0.0, -0.5), -1.38629436112),
    ("eval_jacobi", 2, (25, 1.5, 4.0, -1.0), -44611.98934649),
    ("eval_genlaguerre", 1, (9, 0.5, 120.0), 559389978359.7),
    ("lpmv", 1, (2, 1.0, 0.3), 1.238461538462),
    ("struve", 0, (-1.5, 3.0), -0.3012081622018),
    ("struve", 0, (1.0, 90.0), 2.275959259133),
    ("modstruve", 0, (0.0, 9.0), -0.2466125915245),
    ("pbdv", 0, (2.0, 11.0), 2.086077377588e-11),
    ("pbdv", 0, (3.0, -7.0), 1653.443628831),
    ("pbvv", 0, (0.5, -4.0), 19.94931290622),
    ("pbwa", 0, (-3.0, 4.5), -0.5388170026337),
]


@pytest.fixture(autouse=True)
def on_the_tape(monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")


def first(function, *args):
    found = function(*args)
    return found[0] if isinstance(found, tuple) else found


@pytest.mark.parametrize(("name", "position", "args", "slope"), SLOPES)
def test_slope(name, position, args, slope):
    found = ad.grad(first, position + 1)(getattr(special, name), *args)
    assert found == pytest.approx(slope, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda q: special.mathieu_a(0, q) + special.mathieu_b(5, 9 * q),
        lambda q: special.mathieu_sem(3, -q, 40.0),
        lambda q: special.mathieu_modcem2(1, q, 0.3),
        lambda c: special.obl_ang1(1, 4, c, 0.6),
        lambda c: special.pro_rad2(0, 1, c, 2.5),
        lambda df: stats.ncx2.logsf(90.0, df, 4.0) + stats.ncx2.logpdf(0.1, df, 30.0),
        lambda df: stats.nct.logsf(40.0, df, 1.0) + stats.nct.pdf(-1.0, df, 1.0),
        lambda df: stats.ncf.sf(9.0, df, 2 * df, 3.0) + stats.ncf.pdf(0.5, df, 3 * df, 3.0),
    ],
)
def test_against_differences(function):
    check_grads(function, (2.5,), modes=("reverse",), order=1)


def test_a_degree_of_zero_has_a_mixed_derivative():
    """The Legendre function's slope in its degree is log((1 + x) / 2) there."""
    found = ad.grad(ad.grad(special.eval_legendre, 1))(0.0, 0.25)
    assert found == pytest.approx(1 / 1.25)


def test_an_inverse_is_flat_where_no_count_is_small_enough():
    np.testing.assert_array_equal(ad.grad(special.pdtrik, (0, 1))(0.1, 0.5), (0, 0))
