"""Sparse Jacobians and Hessians, and `linearize`, against the dense ones."""

import pickle

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import adcompiler as ad
from adcompiler._api.sparse import colouring, detection, plans

RNG = np.random.default_rng(0)
X = RNG.uniform(0.5, 1.5, 30)


def stencil(u):
    out = u * u
    out[1:-1, 1:-1] += u[2:, 1:-1] * u[:-2, 1:-1] - np.sin(u[1:-1, 2:] * u[1:-1, :-2])
    return out


def arrow(x):
    y = np.empty(len(x))
    for i in range(1, len(x)):
        y[i] = x[i] * x[0]
    y[0] = np.sum(x**2)
    return y


def gathered(x, index):
    return x[index] * x


def switched(x):
    y = np.zeros(len(x))
    for i in range(len(x)):
        if x[i] > 1:
            y[i] = x[i - 1] ** 2
        else:
            y[i] = x[i] * x[(i + 7) % len(x)]
    return y


def chain(x):
    return np.sum((x[1:] - x[:-1] ** 2) ** 2) + x[0] * np.sum(np.cos(x))


def dense(f, x, *args):
    return ad.jacobian(f, backend="numpy")(x, *args).reshape(-1, x.size)


@pytest.mark.parametrize(("f", "x"), [(stencil, X.reshape(3, 10)), (arrow, X)])
def test_the_pattern_is_structural_and_the_values_right(f, x, each_tier):
    slope = ad.sparse_jacobian(f)
    pattern = slope.sparsity(np.zeros_like(x))
    assert pattern.dtype == bool
    assert_array_equal(pattern.toarray(), dense(f, x) != 0)
    for scale in 0.0, 1.0, 2.0, 3.0:
        found = slope(scale * x)
        assert type(found) is scipy.sparse.csr_array and found.nnz == pattern.nnz
        assert_allclose(found.toarray(), dense(f, scale * x), atol=1e-14)
        found.eliminate_zeros()  # which must not reach later calls


def test_a_hessian_with_a_dense_row(each_tier):
    curvature = pickle.loads(pickle.dumps(ad.sparse_hessian(chain)))
    expected = ad.hessian(chain, backend="numpy")
    assert_array_equal(curvature.sparsity(0 * X).toarray(), expected(X) != 0)
    for x in X, 0 * X, X[:20], X + 1, X + 2, X + 3:
        assert_allclose(curvature(x).toarray(), expected(x), atol=1e-13)


def test_pairs_beyond_a_cutoff_are_not_in_a_hessian():
    def contact(x):
        energy = 0.0
        for i in range(len(x)):
            for j in range(i):
                gap = np.sqrt((x[i] - x[j]) ** 2 + 0.01)
                if gap < 1.5:
                    energy += np.exp(gap)
        return energy

    curvature, line = ad.sparse_hessian(contact), np.arange(12.0)
    assert curvature.sparsity(line).nnz == 34
    for x in line, line / 2:
        assert_allclose(curvature(x).toarray(), ad.hessian(contact, backend="numpy")(x))


def test_a_stale_pattern_is_noticed(each_tier):
    by_index, by_branch = ad.sparse_jacobian(gathered), ad.sparse_jacobian(switched)
    index, x = np.arange(30), X.copy()
    for step in range(9):
        if step % 4 == 3:
            index[:], x[:] = RNG.permutation(30), RNG.permutation(x)
        assert_allclose(by_index(X, index).toarray(), dense(gathered, X, index))
        assert_allclose(by_branch(x).toarray(), dense(switched, x))


def test_a_given_pattern_and_several_arguments():
    def f(x, k):
        return k * x**2

    given = ad.sparse_jacobian(f, sparsity=np.eye(30))
    assert_allclose(given(X, 2.0).toarray(), np.diag(4 * X))
    with pytest.raises(ValueError, match=r"shape \(30, 30\), but .* \(20, 20\)"):
        given(X[:20], 2.0)
    by_x, by_k = ad.sparse_jacobian(f, (0, 1))(X, 2.0)
    assert by_x.nnz == 30
    assert_allclose(by_k.toarray()[:, 0], X**2)
    assert given.explain(X, 2.0).native


def test_it_is_not_silently_constant_inside_a_gradient():
    with pytest.raises(ad.UnsupportedError, match="sparse Jacobian"):
        ad.grad(lambda x: ad.sparse_jacobian(arrow)(x).data.sum())(X)


class Known:
    """A linear map with a given matrix, which counts its passes."""

    goes_forward, dtype, passes = True, np.dtype(float), 0

    def __init__(self, matrix):
        self.matrix, self.shape = matrix, matrix.shape

    def forward(self, directions):
        self.passes += len(directions)
        return (self.matrix @ directions.T).T

    def reverse(self, weights):
        self.passes += len(weights)
        return weights @ self.matrix

    def reached(self, columns):
        return self.forward(columns[None])[0] != 0

    def reaching(self, rows):
        return self.reverse(rows[None])[0] != 0


@pytest.mark.parametrize("size", [1, 5, 17, 3000])
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_random_patterns_with_a_dense_row_and_column_take_few_passes(size, is_symmetric):
    shape = size, size + 3 * (not is_symmetric)
    matrix = scipy.sparse.random_array(shape, density=min(2 / size, 1), rng=RNG, format="lil")
    matrix[size // 2, :], matrix[:, size // 3] = 1.5, 2.5
    matrix = scipy.sparse.csr_array(matrix + matrix.T if is_symmetric else matrix)
    pattern = detection.pattern_of(known := Known(matrix))
    assert (pattern != (matrix != 0)).nnz == 0 and known.passes < 600
    plan = plans.hessian_plan(pattern) if is_symmetric else plans.jacobian_plan(pattern, True)
    found, has_passed = plan.evaluate(known, is_checked=True)
    assert has_passed and abs(found - matrix).max() == 0
    assert plan.forward_count + plan.reverse_count < 30


def test_colouring_is_native_and_finds_the_five_colours_of_a_stencil():
    line = scipy.sparse.diags_array([1.0, 1.0, 1.0], offsets=[-1, 0, 1], shape=(30, 30))
    pattern = scipy.sparse.csr_array(scipy.sparse.kronsum(line, line) != 0)
    colours = colouring.fewest_colours(pattern)
    assert colours.max() == 4 and (pattern @ np.eye(5)[colours]).max() == 1
    starts, indices = (a.astype(np.int64) for a in (pattern.indptr, pattern.indices))
    given = {
        "distance_two": [starts, indices],
        "by_saturation": [starts, indices, 6, 1],
        "star": [],
    }
    for loops, compiled in colouring._COMPILED.items():
        assert compiled.explain(starts, indices, *given[loops.__name__]).native


def test_linearize(each_tier):
    x = X.reshape(3, 10).copy()
    expected, (y, operator) = dense(stencil, x), ad.linearize(stencil, x)
    assert_allclose(y, stencil(x))
    x[:], block = 0, RNG.normal(size=(30, 2))
    assert_allclose(operator @ block, expected @ block)
    assert_allclose(operator.T @ X, X @ expected)
    assert_allclose(operator @ (1j * X), 1j * expected @ X)
