"""Typed forms of SciPy's functions, at the arguments where they part ways with the usual case."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats
from scipy.sparse.linalg import bicgstab, gmres
from scipy.spatial.transform import Rotation

import adcompiler as ad

RNG = np.random.default_rng(3)
GROUPS, DATA = np.eye(3)[np.arange(12) % 3], RNG.normal(size=12)
SINGULAR = np.diag([0.0, 2.0])
BANDS = sparse.diags([-1.4, 3.0, -0.6], [-1, 0, 1], shape=(30, 30), format="csr")


def differences(f, x):
    return [(f(x + h) - f(x - h)) / 2e-6 for h in 1e-6 * np.eye(len(x))]


def redundant_design(x):
    fitted, residuals, rank, _ = np.linalg.lstsq(np.column_stack([np.ones(12), GROUPS, x]), DATA)
    return fitted @ fitted + len(residuals) + rank


def undetectable_mode(p):
    """The cost does not see an unstable mode, which the solution must still stabilise."""
    a, b = np.array([[p[0], 0], [0, -p[1]]]), np.array([[1.0], [p[2]]])
    return np.trace(linalg.solve_continuous_are(a, b, np.diag([0, p[2]]), 1.0))


def either_quaternion(q):
    return (Rotation.from_quat(-q) ** 1).as_quat()[0] + (Rotation.from_quat(-q) ** 2).as_quat()[3]


def beyond_the_support(p):
    x = np.array([-1.0, 0.4, 50.0])
    return np.sum(stats.triang.pdf(x, p[0] / 2, scale=p[1]) + stats.burr12.sf(x, p[0], p[1]))


def sum_within_a_sum(x):
    return sum((BANDS * scale + BANDS).sum() for scale in (x[0], x[1] ** 2))


@pytest.mark.parametrize(
    ("f", "size"),
    [
        (redundant_design, 12),
        (undetectable_mode, 3),
        (either_quaternion, 4),
        (beyond_the_support, 2),
        (sum_within_a_sum, 2),
    ],
)
def test_typed_code_has_the_plain_value(f, size):
    x, gradient = RNG.uniform(0.5, 1.5, size), ad.value_and_grad(f, backend="numpy")
    value, found = gradient(x)
    assert_allclose(value, f(x), rtol=1e-12)
    assert_allclose(found, differences(f, x), rtol=1e-6, atol=1e-8)
    assert not gradient.explain(x).fallbacks


@pytest.mark.parametrize("solver", [gmres, bicgstab])
def test_a_rough_solve_stops_where_scipy_does(solver):
    def f(b):
        return np.sum(solver(BANDS, b, rtol=1e-3)[0] ** 2)

    b = RNG.normal(size=30)
    assert_allclose(ad.value_and_grad(f, backend="numpy")(b)[0], f(b), rtol=1e-10)


@pytest.mark.filterwarnings("ignore:The logm input matrix")
@pytest.mark.parametrize("backend", ["numpy", "auto"])
def test_the_logarithm_of_a_singular_matrix_is_scipys(backend):
    def f(scale):
        return scale * linalg.logm(SINGULAR)[1, 1]

    assert_allclose(ad.grad(f, backend=backend)(1.0), np.log(2))


def test_a_riccati_equation_with_no_solution_is_rejected():
    def f(a):
        return np.trace(linalg.solve_discrete_are(a, np.array([[0.0], [1.0]]), np.eye(2), 1.0))

    with pytest.raises(np.linalg.LinAlgError):
        ad.grad(f, backend="numpy")(np.diag([2.0, 0.5]))
