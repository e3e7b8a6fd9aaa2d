"""Linear algebra at ties, on branch cuts and at singular matrices."""

import numpy as np
import pytest
import scipy.linalg as la
from numpy.linalg import eig, eigh, eigvalsh, svd, svdvals
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import eigsh, svds

import adcompiler as ad

W = np.array([[0.3, -1.2, 0.5], [0.7, 0.4, -0.9], [1.1, 0.2, 0.6]])
Q = np.linalg.qr(W)[0]
EYE, PAIRED = np.eye(3), np.diag([1.0, 1.0, 3.0])
RANK_ONE = np.outer([1.0, 2.0, 3.0], [1.0, 2.0, 3.0])


def turned(*values):
    return Q * values @ Q.T


@pytest.fixture
def on_the_tape(monkeypatch):
    """Compiled code hands a tie to the tape, so a few cases are enough to test that it does."""
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")


def differences(f, a, step=1e-3):
    """To fourth order. Each function here is smooth, though its steps are not."""
    units = np.eye(a.size).reshape(-1, *a.shape) * step
    slopes = [8 * (f(a + e) - f(a - e)) - f(a + 2 * e) + f(a - 2 * e) for e in units]
    return np.reshape(slopes, a.shape + np.shape(slopes[0])) / (12 * step)


def check_first_order(f, a):
    expected = differences(f, a)
    assert_allclose(ad.grad(f)(a), expected, atol=1e-8)
    assert_allclose(ad.pullback(f, a)[1](2)[0], 2 * expected, atol=2e-8)
    direction = np.cos(np.arange(a.size)).reshape(a.shape)
    assert_allclose(ad.jvp(f, (a,), (direction,))[1], np.sum(expected * direction), atol=3e-8)


def check_second_order(f, a):
    check_first_order(f, a)
    assert_allclose(ad.hessian(f)(a), differences(ad.grad(f), a), atol=1e-7)


def projector(a):
    pair = eigh(a)[1][:, :2]
    return np.sum(W * (pair @ pair.T))


def scipy_projector(a):
    pair = la.eigh(a, np.eye(3), lower=False, subset_by_index=(0, 1))[1]
    return np.sum(W * (pair @ pair.T))


def oblique_projector(a):
    values, vectors = eig(a)
    pair = np.argsort(values.real)[:2]
    return np.sum(W * (vectors[:, pair] @ np.linalg.inv(vectors)[pair])).real


def leading_pair(a):
    values, vectors = eigh(a)
    order = np.argsort(-values)
    return values[order][0] * np.sum(W * np.outer(vectors[:, order][:, 0], vectors[:, -1]))


def rotation(a):
    u, _, vh = svd(a, full_matrices=False)
    return np.sum(W[:, : a.shape[1]] * (u @ vh))


def scipy_rotation(a):
    u, _, vh = la.svd(a, lapack_driver="gesvd")
    return np.sum((a - u @ vh) ** 2) + (u @ vh)[0, 1]


def truncation(a):
    u, s, vh = svd(a)
    return np.sum(W[:, : a.shape[1]] * (u[:, :1] * s[:1] @ vh[:1]))


def null_projector(a):
    null = svd(a)[2][1:]
    return np.sum(W * (null.T @ null))


def symmetric_function(a):
    return np.sum((eigh(a)[0] - 1) ** 2) + np.sum(svdvals(a) ** 3)


@pytest.mark.parametrize(
    ("f", "a"),
    [
        *[(projector, turned(1, 1 + gap, 3)) for gap in (0, 1e-13, 1e-10, 2e-7)],
        (projector, PAIRED),
        (scipy_projector, turned(1, 1, 3)),
        (oblique_projector, PAIRED),
        (leading_pair, RANK_ONE),
        *[(rotation, a) for a in (EYE, Q, Q[:, :2], EYE + 1e-11 * W)],
        (scipy_rotation, Q),
        (truncation, RANK_ONE),
        (truncation, RANK_ONE[:, :2]),
        (null_projector, RANK_ONE[:1]),
        (null_projector, RANK_ONE[:2]),
        (symmetric_function, turned(1, 1, 1)),
    ],
)
def test_a_result_that_no_basis_changes_is_right_at_a_tie(f, a, on_the_tape):
    check_first_order(f, a)


def logarithm(a):
    values, vectors = eigh(a)
    return vectors * np.log(values) @ vectors.T


def rebuilt(a):
    u, s, vh = svd(a, full_matrices=False)
    return u * s @ vh


@pytest.mark.parametrize(
    ("f", "a", "reason"),
    [
        (lambda a: np.sum(W * logarithm(a)), PAIRED, "loses a term"),
        (lambda a: np.sum(W * logarithm(a)), turned(2, 2 + 1e-11, 3), "loses a term"),
        (lambda a: logarithm(a)[0, 1], EYE, "loses a term"),  # where every cotangent is zero
        (lambda a: (eigh(a)[1] * eigvalsh(a) @ eigh(a)[1].T)[0, 1], EYE, "loses a term"),
        (lambda a: rebuilt(a)[0, 1], EYE, "loses a term"),
        (lambda a: np.sum(rebuilt(a)), RANK_ONE[:, :2], "loses a term"),
        (lambda a: la.funm(a, np.exp)[0, 1], EYE, "loses a term"),
        (lambda a: W[0] @ eigh(a)[1][:, 0], turned(1, 1 + 1e-12, 3), "which vectors"),
        (lambda a: eigh(a)[1][0, 0] ** 2, PAIRED, "which vectors"),  # which has no torque here
        (lambda a: eig(a)[1][1, 0].real, PAIRED, "which vectors"),
        (lambda a: np.sum(W * svd(a).U), W[:, :1], "which vectors"),
        (lambda a: np.sum(W * np.linalg.qr(a, "complete").Q), W[:, :1], "which vectors"),
        (lambda a: eigvalsh(a)[0], turned(1, 1, 3), "kink"),
        (lambda a: svdvals(a) @ W[0], EYE, "kink"),
        (lambda a: np.sum(la.sqrtm(a)), np.diag([0.0, 1, 2]), "infinite slope"),
    ],
)
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
def test_any_other_is_flagged_in_both_modes(f, a, reason, on_the_tape):
    for derivative in (ad.grad(f), lambda a: ad.jvp(f, (a,), (W[:, : a.shape[1]],))):
        with pytest.warns(ad.GradientWarning) as caught:
            derivative(a)
        assert {warning.filename for warning in caught if reason in str(warning.message)} == {
            __file__
        }


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.sum(np.log(eigvalsh(a))),
        lambda a: np.sum((la.eigvalsh(a) - 1) ** 2),
        lambda a: np.sum(svdvals(a) ** 2),
        lambda a: np.sum(np.linalg.eigvals(a) ** 2).real,
    ],
)
def test_the_curvature_of_equal_values_is_flagged(f, on_the_tape):
    for derivative in (ad.hessian(f), lambda a: ad.hvp(f)(a, 1 - EYE)):
        with pytest.warns(ad.GradientWarning) as caught:
            derivative(EYE)
        assert any("loses a term" in str(warning.message) for warning in caught)


def test_compiled_code_judges_ties_as_the_tape_does():
    check_first_order(projector, turned(1, 1 + 1e-10, 3))
    assert_allclose(ad.grad(lambda a: np.sum(svdvals(a) ** 2), backend="native")(Q), 2 * Q)
    with pytest.warns(ad.GradientWarning, match="kink"):
        ad.grad(lambda a: eigvalsh(a)[0])(turned(1, 1, 3))
    with pytest.warns(ad.GradientWarning, match="loses a term"):
        ad.hvp(lambda a: np.sum(np.log(eigvalsh(a))))(EYE, 1 - EYE)


def test_a_trace_passes_through_a_compiled_loop():
    def loss(a, f):
        total = next(iter({0.0}))  # a set keeps the function as a whole from being compiled
        for k in range(1, 101):
            total += f(a * k)
        return total

    assert_allclose(ad.grad(loss)(EYE, rotation), 50 * (W - W.T), atol=1e-10)
    with pytest.warns(ad.GradientWarning, match="loses a term"):
        ad.grad(loss)(EYE, lambda a: logarithm(a)[0, 1])


def parts(matrix):
    return np.sum(W * matrix.real) + np.sum(W.T * matrix.imag)


NEGATIVE = np.array([[-4.0, 4, -3], [1, 3, -2], [-1, 5, -2]]), np.diag([-2.0, 1, 1])


@pytest.mark.parametrize(
    ("f", "a"),
    [
        *[(lambda a: parts(la.sqrtm(a)), a) for a in (*NEGATIVE, EYE)],
        *[(lambda a: parts(la.logm(a)), a) for a in NEGATIVE],
        (lambda a: parts(la.fractional_matrix_power(a, 0.3)), NEGATIVE[1]),
        (lambda a: parts(la.funm(a, np.log)), turned(-2, 1, 3)),
        (lambda a: parts(la.signm(a)), turned(-2, 1, 3)),
        (lambda a: parts(la.polar(a)[0] + la.polar(a, "left")[1]), EYE),
        (lambda a: parts(la.polar(a)[1]), Q[:2]),
        (lambda a: np.linalg.norm(a, "nuc"), EYE),
        (lambda a: parts(np.linalg.pinv(a)), Q),
    ],
)
def test_functions_of_a_matrix_are_right_to_second_order(f, a, on_the_tape):
    check_second_order(f, a)


def chain(stiffness):
    return sparse.diags_array([2 + stiffness, [-1.0] * 5, [-1.0] * 5], offsets=[0, 1, -1]).tocsr()


def lowest_modes(p):
    values, vectors = eigsh(chain(p), 2, sparse.diags_array(1 + p**2), sigma=0)
    return values @ [1, 2] + np.sum(vectors[:3] ** 2 * W[:, :2])


def leading_triples(p):
    u, s, vh = svds(chain(p)[:5], 2)
    return np.sum(W * (u * s**2 @ vh)[:3, 2:5])


@pytest.mark.parametrize(
    "f",
    [
        lowest_modes,
        leading_triples,
        lambda p: eigsh(chain(p).toarray(), 3, which="SA", return_eigenvectors=False) @ W[0],
    ],
)
def test_a_few_pairs_of_a_sparse_matrix(f, on_the_tape):
    check_second_order(f, np.linspace(0.1, 0.9, 6))


def test_a_sparse_eigenvector_whose_twin_was_left_out_is_flagged():
    def first(p):
        return eigsh(sparse.diags_array(p).tocsr(), 1)[1][0, 0] ** 2

    with pytest.warns(ad.GradientWarning, match="which vectors"):
        ad.grad(first)(np.array([3.0, 3 + 1e-12, 1, 2, 1.5]))
