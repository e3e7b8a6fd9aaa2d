"""Polynomials, distances between points and linear models become a few fused passes."""

import numpy as np
import pytest
from derived_programs import gradient_program

import adcompiler as ad
from adcompiler._compiler.backends.llvm.codegen.accesses import Accesses
from adcompiler._compiler.backends.llvm.codegen.schedule import schedule
from adcompiler._compiler.ir.nodes import Kind

RANDOM = np.random.default_rng(0)
X = np.append(RANDOM.uniform(-1, 1, 98), [0.0, -0.0, 1.0])


def by_horner(c, x):
    return np.sum(np.polyval(c[::-1], x) ** 2)


def by_powers(c, x):
    return np.sum(sum(a * x**k for k, a in enumerate(c)) ** 2)


def by_matrix(c, x):
    return np.sum((x[:, None] ** np.arange(len(c)) @ c) ** 2)


@pytest.mark.parametrize(
    ("f", "count"), [(by_horner, 6), (by_powers, 6), (by_powers, 20), (by_matrix, 20)]
)
def test_polynomial_fits(f, count):
    c, design = RANDOM.normal(size=count), np.vander(X, count, increasing=True)
    ops = list(gradient_program(f, (c, X)).walk())
    if count > 8:
        assert any(op.maps("whole_power") for op in ops)
    else:
        assert not any(op.kind in (Kind.LOOP, Kind.PUSH) for op in ops)
    found = ad.grad(f, backend="native")(c, X)
    np.testing.assert_allclose(found, 2 * design.T @ design @ c, rtol=1e-11)


def test_whole_powers_at_special_points():
    def powers(x, k):
        return x[:, None] ** k

    x = np.array([0.0, -0.0, 1.0, -1.0, -1.5, 1e-200, 1e200, np.inf, -np.inf, np.nan])
    k = np.arange(-3, 20)
    found = ad.jit(powers, backend="native")(x, k)
    with np.errstate(all="ignore"):
        expected = powers(x, k)
    np.testing.assert_allclose(found, expected, rtol=4e-15)
    assert np.array_equal(np.signbit(found[:-1]), np.signbit(expected[:-1]))


def to_nearest(centres, points, weights):
    gaps = points[:, None] - centres
    return np.sum(np.min(np.sum(weights * gaps**2, axis=-1), axis=1))


def test_distances_have_no_axis_of_coordinates():
    centres, points = RANDOM.normal(size=(11, 3)), RANDOM.normal(size=(30, 3))
    centres[4] = centres[2]  # a tie, which the two share
    args = centres, points, np.array([1.0, 2.0, 3.0])
    maps = [op for op in gradient_program(to_nearest, args, (0, 1, 2)).walk() if op.maps("square")]
    assert [len(op.outs[0].shape) for op in maps] == [2, 2, 2]
    found, expected = (
        ad.grad(to_nearest, (0, 1, 2), backend=backend)(*args) for backend in ("native", "numpy")
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)


def logistic(x, A, b):
    return np.sum(np.log1p(np.exp(b * (A @ x))))


@pytest.mark.parametrize(
    ("dtype", "shapes"),
    [("f8", [(20, 9), (257, 33), (5001, 70), (300, 8200)]), ("f4", [(70_001, 3)])],
)
def test_a_linear_model_reads_its_matrix_in_one_pass(dtype, shapes):
    gradient = ad.value_and_grad(logistic, backend="native")
    for n, d in shapes:
        x, A, b = (RANDOM.random(shape, dtype) - 0.5 for shape in (d, (n, d), n))
        value, found = gradient(x, A, b)
        expected = (b / (1 + np.exp(-b * (A.astype(float) @ x)))) @ A
        tolerance = 1000 * float(np.finfo(dtype).eps)
        assert value == pytest.approx(logistic(x, A, b), rel=tolerance)
        np.testing.assert_allclose(found, expected, atol=tolerance * np.max(np.abs(expected)))
    program = gradient_program(logistic, (x, A, b))
    actions = [step.action for step in schedule(program, Accesses(program))]
    assert not any(getattr(action, "kind", None) is Kind.MATMUL for action in actions)


def test_sweeps_in_a_loop_that_writes_their_vector():
    def descend(start, A, b):
        x = start.copy()
        for _ in range(len(start)):
            x -= 0.01 * (A.T @ np.tanh(A @ x - b))
        return np.sum(x**2)

    args = RANDOM.normal(size=10), RANDOM.normal(size=(300, 10)), RANDOM.normal(size=300)
    found, expected = (ad.grad(descend, (0, 1), backend=x)(*args) for x in ("native", "numpy"))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-11 * np.max(np.abs(theirs)))


def normalised(x, gain):
    centred = x - x.mean(axis=-1, keepdims=True)
    y = gain * centred / np.sqrt(np.mean(centred**2, axis=-1, keepdims=True) + 0.1)
    weights = np.exp(y - y.max(axis=-1, keepdims=True))
    return np.sum((weights / weights.sum(axis=-1, keepdims=True)) ** 2) / len(x)


@pytest.mark.parametrize("shape", [(700, 30), (9, 11, 90)])
def test_a_chain_of_reductions_along_rows_keeps_only_its_results_whole(shape):
    args = RANDOM.normal(size=shape), RANDOM.normal(size=shape[-1])
    found, plain = (
        ad.value_and_grad(normalised, (0, 1), backend=b)(*args) for b in ("native", "numpy")
    )
    for ours, theirs in zip([found[0], *found[1]], [plain[0], *plain[1]], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-14)
    program = gradient_program(normalised, args, (0, 1))
    assert any(op.kind is Kind.LOOP for op in program.ops)
    assert not any(op.maps("exp") for op in program.ops)


def test_the_gradient_of_a_weighted_sum_of_a_chain_of_products_multiplies_only_vectors():
    def chain(a, b, c, weights):
        return np.mean(weights[:, None] * (a @ b.T @ c))

    a, b, c = RANDOM.normal(size=(3, 12, 12))
    args, seed = (a, b, c, a[0]), np.outer(a[0], np.ones(12)) / 144
    expected = seed @ c.T @ b, c @ seed.T @ a, b @ a.T @ seed
    np.testing.assert_allclose(
        ad.grad(chain, (0, 1, 2), backend="native")(*args), expected, atol=1e-13
    )
    products = [op for op in gradient_program(chain, args, (0, 1, 2)).ops if op.kind is Kind.MATMUL]
    assert not any(op.is_adjoint and len(op.outs[0].shape) == 2 for op in products)
