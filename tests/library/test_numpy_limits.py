"""NumPy's functions where they have no derivative, or are called wrongly."""

import numpy as np
import pytest

import adcompiler as ad
from adcompiler.testing import check_grads

C = np.array([[1.0, -2.0, 3.0], [0.5, 1.0, 2.5], [2.0, 1.0, 1.0]])
PAIRED = np.diag([0.5, 0.5, 1.0])


def leading_eigenvector(a):
    vector = np.linalg.eigh(a)[1][:, -1]
    return vector @ C @ vector


def leading_singular_pair(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return s[0] * (u[:, 0] @ C[:, : a.shape[1]] @ vh[0])


@pytest.mark.parametrize(
    ("f", "a", "reason"),
    [
        (lambda a: np.sum(np.linalg.eigvals(a) ** 2).real, np.triu(np.ones((2, 2))), "too few"),
        (lambda a: np.sum(np.linalg.qr(a).Q), C * [1, 0, 1], "full rank"),
        (lambda a: np.sum(np.linalg.qr(a, "raw")[0]), C, "mode='raw'"),
        (lambda a: np.sum(np.vecdot(a, a, axes=[0, 0])), C, "keyword 'axes'"),
    ],
)
def test_what_the_matrix_does_not_determine_is_refused(f, a, reason):
    with pytest.raises(ad.UnsupportedError, match=rf"test_numpy_limits\.py:\d+.*{reason}"):
        ad.grad(f)(a)


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: np.sum(np.exp(np.linalg.eigvalsh(a))), PAIRED),
        (lambda a: np.sum(np.linalg.svdvals(a) ** 3), PAIRED),
        (leading_eigenvector, PAIRED),
        (leading_singular_pair, PAIRED),
        (leading_singular_pair, np.outer([1.0, 2.0, 3.0], [1.0, 1.0])),
        (lambda a: np.sum(C * np.linalg.pinv(a)), np.eye(3)),
    ],
)
def test_what_it_does_determine_is_right_beside_the_rest(f, a):
    check_grads(f, [a], modes=("reverse", "forward"))


def test_repeated_values_have_a_gradient_if_their_vectors_go_unused():
    check_grads(lambda a: np.sum(np.exp(np.linalg.eigh(a)[0])), [PAIRED])
    check_grads(lambda a: np.sum(np.linalg.svd(a).S ** 3), [PAIRED])


def test_third_derivatives_of_the_determinant():
    check_grads(np.linalg.det, [np.eye(3)], order=3)
    check_grads(np.linalg.det, [C * [1, 1, 0]], order=3)


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (lambda a: np.linalg.inv(0 * a), np.linalg.LinAlgError),
        (lambda a: np.linalg.solve(0 * a, a), np.linalg.LinAlgError),
        (lambda a: np.linalg.cholesky(-a), np.linalg.LinAlgError),
        (lambda a: np.linalg.lstsq(a, a[0, :2])[0], np.linalg.LinAlgError),
        (lambda a: np.linalg.norm(a[0], "fro"), ValueError),
        (lambda a: np.linalg.norm(a, 3), ValueError),
        (lambda a: np.einsum("ij,jk", a, a[:2]), ValueError),
        (lambda a: np.einsum("ij->k", a), ValueError),
        (lambda a: np.einsum("ii", a[:2]), ValueError),
        (lambda a: np.vecdot(a, a[:, :1]), ValueError),
        (lambda a: np.interp(0.5, a[0], a[1, :2]), ValueError),
        (lambda a: np.choose([-1, 0, 1], a), ValueError),
        (lambda a: np.bincount([0, 1], a[0]), ValueError),
        (lambda a: np.subtract.reduce(a, axis=(0, 1)), ValueError),
    ],
)
def test_a_wrong_call_raises_as_in_numpy(f, error):
    for function in (f, ad.grad(lambda a: np.sum(f(a)))):
        with pytest.raises(error):
            function(C)


def test_an_active_array_may_be_saved_but_not_read_back(tmp_path):
    def saving(a):
        np.save(tmp_path / "a.npy", a)
        assert np.array2string(a[0], precision=1) == "[ 1. -2.  3.]"
        return np.sum(a * a)

    def reading(a):
        return saving(a) + np.sum(np.load(tmp_path / "a.npy"))

    np.testing.assert_array_equal(ad.grad(saving)(C), 2 * C)
    with pytest.raises(ad.UnsupportedError, match="through a file"):
        ad.grad(reading)(C)


def test_the_covariance_of_a_draw_is_refused_unless_its_factor_is_known():
    def drawn(cov):
        return np.sum(np.random.default_rng(0).multivariate_normal(np.zeros(3), cov))

    with pytest.raises(ad.UnsupportedError, match="method='cholesky'"):
        ad.grad(drawn)(PAIRED)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [5, 80, 1000])
def test_partition_follows_the_order_that_this_processor_gives(length, dtype):
    x = np.random.default_rng(0).permutation(length).astype(dtype)
    y, back = ad.pullback(lambda x: np.partition(x, 3), x)
    np.testing.assert_array_equal(y, np.partition(x, 3))
    np.testing.assert_array_equal(back(y)[0], x)
