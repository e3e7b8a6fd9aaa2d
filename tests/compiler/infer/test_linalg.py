"""Native linear algebra, at each of the sizes for which it is done in another way."""

import numpy as np
import pytest
import scipy.linalg
from derived_programs import gradient_program
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._compiler.ir.nodes import Kind
from adcompiler._compiler.passes.products import shrink_products
from adcompiler._jit.invocation import Invocation


def definite(a):
    """Its upper triangle is not that of a symmetric matrix, so it must not be read."""
    return a @ a.T + np.eye(len(a), dtype=a.dtype) + np.triu(a, 1)


FUNCTIONS = {
    "solve": lambda a, b: np.linalg.solve(a, b),
    "inverse": lambda a, b: np.linalg.inv(a) @ b,
    "slogdet": lambda a, b: b * np.linalg.slogdet(a).sign * np.linalg.slogdet(a)[1],
    "cholesky": lambda a, b: np.linalg.cholesky(definite(a)) @ b,
    "cho_solve": lambda a, b: scipy.linalg.cho_solve((np.linalg.cholesky(definite(a)), True), b),
    "unit upper": lambda a, b: scipy.linalg.solve_triangular(a, b, unit_diagonal=True),
}


@pytest.mark.parametrize("shape, dtype", [((3,), float), ((70,), float), ((20, 11), np.float32)])
@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
def test_it_agrees_with_lapack(function, shape, dtype, monkeypatch):
    def loss(a, b, weights):
        return np.sum(weights * function(a, b))

    rng, n = np.random.default_rng(0), shape[0]
    a = rng.permutation(np.eye(n) + rng.normal(0, 0.3 / n**0.5, (n, n)))
    args = [x.astype(dtype) for x in (a, rng.normal(size=shape), rng.normal(size=shape))]
    finished, finish = [], Invocation.finish
    monkeypatch.setattr(Invocation, "finish", lambda *given: finished.append(1) or finish(*given))
    value, gradients = ad.value_and_grad(loss, (0, 1), backend="native")(*args)
    assert finished
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    expected = ad.grad(loss, (0, 1))(*args)
    rtol = 1e-10 if dtype is float else 2e-4
    assert_allclose(value, loss(*args), rtol=rtol)
    for found, wanted in zip(gradients, expected, strict=True):
        assert found.dtype == dtype
        assert_allclose(found, wanted, rtol=0, atol=rtol * np.abs(wanted).max())


@pytest.mark.parametrize("n", [8, 9])
def test_a_solve_and_its_pullback_leave_the_residuals_of_elimination(n):
    a, ones = scipy.linalg.hilbert(n), np.ones(n)
    b = a @ ones

    def loss(rhs, a):
        x = np.linalg.solve(a, rhs)
        return b @ x, x

    gradient, x = ad.grad(loss, has_aux=True, backend="native")(b, a)
    assert max(abs(a @ x - b).max(), abs(a.T @ gradient - b).max()) < 1e-14


@pytest.mark.parametrize("scales", [[1e-160, 1e-160, 1e200], [1e200, 1e200, 1e200], [1e-200] * 3])
def test_a_determinant_at_extreme_scales(scales):
    unit = np.array([[2.0, 1, 0], [1, 3, 1], [0.5, 1, 4]])
    a = unit * scales
    value, gradient = ad.value_and_grad(lambda a: np.linalg.slogdet(a)[1], backend="native")(a)
    assert_allclose(value, np.linalg.slogdet(a)[1], rtol=1e-14)
    assert_allclose(gradient * scales, np.linalg.inv(unit).T, rtol=1e-13)
    with np.errstate(over="ignore"):
        value, _ = ad.value_and_grad(lambda a: np.linalg.det(a), backend="native")(a)
        assert_allclose(value, np.linalg.det(a), rtol=1e-12)


@pytest.mark.parametrize("n", [3, 4])
def test_the_curvature_of_a_nearly_singular_determinant(n):
    rng = np.random.default_rng(0)
    a = rng.normal(size=(n, n - 1)) @ rng.normal(size=(n - 1, n)) + 1e-13 * np.eye(n)
    direction = np.eye(n) * (np.arange(n) == 0)
    found = ad.hvp(lambda a: np.linalg.det(a), backend="native")(a, direction)
    assert_allclose(found[1, 1], np.linalg.det(a[2:, 2:]), rtol=1e-10)
    assert_allclose(found[0], 0, atol=1e-13)


def test_the_exponential_keeps_the_slow_rate_of_a_stiff_chain():
    def first(rates):
        return scipy.linalg.expm((np.eye(3, k=-1) - np.eye(3)) * rates)[1, 1]

    value, gradient = ad.value_and_grad(first, backend="native")(np.array([1e15, 0.5, 3.0]))
    assert_allclose([value, *gradient], np.exp(-0.5) * np.array([1, 0, -1, 0]), atol=1e-14)


@pytest.mark.parametrize("n", [3, 20])
@pytest.mark.parametrize("function", [np.linalg.inv, np.linalg.cholesky])
def test_a_singular_matrix_raises_as_numpy_does(function, n):
    with pytest.raises(np.linalg.LinAlgError):
        ad.grad(lambda a: function(a).sum())(np.ones((n, n)))


def test_second_order_through_a_large_factorisation():
    def loss(v):
        return np.sum(np.log(np.diag(np.linalg.cholesky(np.diag(v) + 0.1))))

    ad.testing.check_grads(loss, (np.linspace(1, 2, 50),), modes=("reverse", "forward"), order=2)


def whitened(centre, scale, points, offsets):
    rows = (points - centre) @ scale
    columns = scale.T @ (points.T - offsets[:, None])
    return np.sum(np.sin(rows)) + np.sum(np.cos(columns))


def test_products_that_are_only_summed_are_not_formed():
    rng = np.random.default_rng(0)
    args = tuple(rng.normal(size=shape) for shape in [(12,), (12, 15), (40, 12), (12,)])

    def products(program):
        return sum(op.kind is Kind.MATMUL and len(op.outs[0].shape) == 2 for op in program.walk())

    program = gradient_program(whitened, args, (0, 1, 3), native=False)
    assert (products(program), products(shrink_products(program))) == (6, 4)
    options = {"modes": ("reverse", "forward"), "order": 2, "backend": "native"}
    ad.testing.check_grads(whitened, args, argnums=(0, 1, 3), **options)

    def packed(p):
        return whitened(p[0], p[1], args[2], p[2])

    p = args[0], args[1], args[3]
    for found, expected in zip(
        *(ad.hvp(packed, backend=b)(p, p) for b in ("native", "numpy")), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-9)
