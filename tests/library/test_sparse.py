"""Sparse matrices as arguments, and the zeros that SciPy would drop."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse as sp
from scipy.sparse import linalg

import adcompiler as ad

DENSE = np.array([[2.0, 0, 1], [0, 3, 0], [-1, 0, 4]])
WEIGHTS = np.arange(1.0, 10).reshape(3, 3)
FORMATS = "csr csc coo bsr dia lil dok".split()


def weighted(a):
    return np.sum(WEIGHTS * (a @ np.eye(3)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("name", [f"{f}_{kind}" for f in FORMATS for kind in ("array", "matrix")])
def test_a_gradient_has_its_arguments_class_pattern_and_dtype(name, dtype):
    a = getattr(sp, name)(DENSE.astype(dtype))
    gradient = ad.grad(weighted)(a)
    assert type(gradient) is type(a) and gradient.nnz == a.nnz
    assert gradient.dtype == (np.float64 if dtype == np.int64 else dtype)
    np.testing.assert_array_equal(gradient.toarray(), WEIGHTS * (DENSE != 0))
    np.testing.assert_array_equal(a.toarray(), DENSE)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("format", ["csr", "lil", "dok"])
def test_writes_to_an_argument_remain(format):
    def inserts(a):
        a[0, 1] = 2 * a[1, 1]
        return weighted(a)

    a, plain = (sp.csr_array(DENSE).asformat(format) for _ in range(2))
    value, gradient = ad.value_and_grad(inserts)(a)
    assert value == inserts(plain)
    np.testing.assert_array_equal(a.tocoo().toarray(), plain.toarray())
    np.testing.assert_array_equal(gradient.toarray(), [[1, 0, 3], [0, 9, 0], [7, 0, 9]])


def test_summing_an_arguments_duplicates_keeps_the_pattern_on_entry():
    def merges(a):
        a.sum_duplicates()
        return weighted(a)

    for format in ("coo", "csr"):
        a = sp.csr_array(([1.0, 2, 3], [2, 0, 2], [0, 3, 3, 3]), shape=(3, 3)).asformat(format)
        assert ad.grad(merges)(a).data.tolist() == [3, 1, 3]
        assert a.nnz == 2 and a.tocoo().toarray()[0].tolist() == [2, 0, 4]


def assembled(x, kind):
    a = kind((3, 3))
    for i in range(3):
        a[i, i] = x[i]
    return a.tocsr()


def pruned(x):
    a = sp.csr_array((x, ([0, 1, 2], [0, 1, 2])))
    a.eliminate_zeros()
    return a


@pytest.mark.parametrize(
    "diagonal",
    [
        lambda x: sp.diags(x).tocsr(),
        lambda x: sp.diags(x + 1).tocsr() - sp.eye(3),
        lambda x: sp.diags(x).tocsc() @ sp.eye(3, format="csc"),
        lambda x: sp.diags(x).tocsr().multiply(sp.eye(3)),
        lambda x: sp.csr_array(np.diag(x)),
        lambda x: sp.block_diag([sp.diags(x[:2]), x[2:, None]]),
        lambda x: assembled(x, sp.lil_array),
        lambda x: assembled(x, sp.dok_array),
        pruned,
    ],
)
def test_an_entry_that_is_zero_still_has_its_gradient(diagonal):
    assert ad.grad(lambda x: weighted(diagonal(x)))(np.array([1.0, 0, 2])).tolist() == [1, 5, 9]


@pytest.mark.parametrize("look", [lambda a: np.exp(a.data).sum(), lambda a: a.sum() / a.nnz])
def test_the_storage_of_kept_zeros_is_not_shown(look):
    gradient = ad.grad(lambda x: look(sp.diags(x).tocsr()))
    assert gradient(np.array([1.0, 2])).all()
    with pytest.raises(ad.UnsupportedError, match=r"test_sparse.py:\d+.*keeps zeros"):
        gradient(np.array([1.0, 0]))


def test_an_unused_row_does_not_spread_its_infinity():
    a = sp.csr_array(np.array([[2.0, 0], [np.inf, 1]]))
    ga, gx = ad.grad(lambda a, x: (a @ x)[0], (0, 1))(a, np.array([3.0, np.inf]))
    assert ga.data.tolist() == [3, 0, 0] and gx.tolist() == [2, 0]


def test_a_singular_system_warns_as_scipy_does():
    with pytest.warns(linalg.MatrixRankWarning):
        value, gradient = ad.value_and_grad(lambda a: linalg.spsolve(a, np.ones(2)).sum())(
            sp.csc_array(np.ones((2, 2)))
        )
    assert np.isnan(value) and np.isnan(gradient.data).all()


def test_nothing_is_densified():
    def loss(a, x):
        b = (a @ a.T + a.multiply(a)).astype(np.float64)
        return linalg.spsolve(b, x).sum() + b[1:, ::2].sum()

    n = 20_000
    a = sp.diags([3.0, 1.0], [0, 1], shape=(n, n), format="csr")
    gradient = ad.grad(loss, (0, 1))
    gradient(a[:24, :24], np.ones(24))
    tracemalloc.start()
    try:
        ga, _ = gradient(a, np.ones(n))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ga.nnz == a.nnz and peak < 1000 * a.nnz
