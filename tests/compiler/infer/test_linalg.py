"""Native linear algebra and Fourier transforms: the calls of C routines, and their accuracy."""

import numpy as np
import pytest
import scipy.linalg
from derived_programs import gradient_program
from numpy import linalg as la
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._compiler.ir.nodes import Kind
from adcompiler._compiler.passes.products import shrink_products
from adcompiler._jit.invocation import Invocation


def definite(a):
    """Its upper triangle is not that of a symmetric matrix, so it must not be read."""
    return a @ a.T + np.eye(len(a), dtype=a.dtype) + np.triu(a, 1)


def twisted(a):
    return a + 0.3j * a[..., ::-1, :]


def rebuilt(left, right):
    return left @ (right * right)


def bands(a, main):
    return a[:3] + 4 * (np.arange(3) == main)[:, None]


# Each has the shape of `a`, and is too large for the loops that the rule rows reach.
FUNCTIONS = {
    "solve": ((20, 20), lambda a, b: la.solve(twisted(a), b)),
    "inverse": ((2, 9, 9), lambda a, b: la.inv(a) @ b),
    "determinants": ((9, 9), lambda a, b: b * la.det(a) * la.slogdet(a).sign * la.slogdet(a)[1]),
    "blocked cholesky": ((70, 70), lambda a, b: la.cholesky(definite(a)) @ b),
    "unit upper": ((20, 20), lambda a, b: scipy.linalg.solve_triangular(a, b, unit_diagonal=True)),
    "threads share eigh": ((600, 3, 3), lambda a, b: la.eigh(a)[1] @ b),
    "SciPy's eigh": ((15, 15), lambda a, b: scipy.linalg.eigh(twisted(a), lower=False)[1] @ b),
    "wide svd": ((9, 12), lambda a, b: la.svd(a, full_matrices=False)[2] @ b),
    "tall qr": ((40, 12), lambda a, b: rebuilt(*la.qr(a)) @ b),
    "least squares": ((12, 12), lambda a, b: la.lstsq(a[:, :9], b)[0]),
    "tridiagonal": ((30, 30), lambda a, b: scipy.linalg.solve_banded((1, 1), bands(a, 1), b)),
    "banded": ((30, 30), lambda a, b: scipy.linalg.solve_banded((0, 2), twisted(bands(a, 2)), b)),
    "threads share an FFT": ((130, 75), lambda a, b: np.fft.ifft(np.fft.rfft2(a), 77, 0) * b[0]),
}
TO_SECOND_ORDER = ["solve", "blocked cholesky", "tridiagonal", "threads share an FFT"]


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_agrees_with_the_tape(name, monkeypatch):
    shape, function = FUNCTIONS[name]
    rng = np.random.default_rng(0)
    a = rng.permutation(np.eye(*shape[-2:])) + rng.normal(0, 0.3 / shape[-1] ** 0.5, shape)
    point = a, rng.normal(size=shape[-1])
    weights = np.exp(1j * rng.normal(size=function(*point).shape))

    def loss(point):
        return np.sum(np.sin((weights * function(*point)).real))

    def derivatives(backend):
        value, gradient = ad.value_and_grad(loss, backend=backend)(point)
        curvature = ad.hvp(loss, backend=backend)(point, point) if name in TO_SECOND_ORDER else ()
        return value, *gradient, *curvature

    finished, finish = [], Invocation.finish
    monkeypatch.setattr(Invocation, "finish", lambda *given: finished.append(1) or finish(*given))
    value, *found = derivatives("native")
    assert len(finished) == 1 + (name in TO_SECOND_ORDER)
    assert_allclose(value, loss(point), rtol=1e-11)
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    for ours, expected in zip(found, derivatives("auto")[1:], strict=True):
        assert_allclose(ours, expected, rtol=0, atol=1e-9 * np.abs(expected).max())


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
