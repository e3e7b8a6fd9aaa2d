"""A row's matrices are built from its arguments, in a pattern with a duplicate and an empty row."""

import numpy as np
from rule_table import NATIVE, TAPE, Case, positive
from scipy import sparse as sp
from scipy.sparse import _csparsetools, _sparsetools, linalg

from adcompiler._library.helpers import present
from adcompiler._library.scipy.sparse import eigenpairs, products
from adcompiler._library.scipy.sparse.typed import constructors, iterative, systems

ROWS, COLUMNS = np.array([0, 3, 2, 0, 3, 2, 0]), np.array([3, 1, 0, 0, 2, 2, 3])
DATA = (7,)
MAIN = [sp.csr_array, sp.csc_matrix, sp.coo_array]
CSR, CSC, COO = sp.csr_array, sp.csc_array, sp.coo_array
DIA, BSR, DOK = sp.dia_array, sp.bsr_array, sp.dok_array


def tools(names):
    return present(_sparsetools, names)


def built(kind, data):
    return kind(sp.coo_array((data, (ROWS, COLUMNS)), shape=(4, 4)))


def dense(value):
    return value.toarray() if sp.issparse(value) else np.asarray(value)


def row(operation, *others, kinds=MAIN, covers=(), data=DATA, tier=NATIVE, **options):
    def call(kind, data, *rest):
        return dense(operation(built(kind, data), *rest))

    # Only the rows for primitives, those with complex data, go beyond the first gradient.
    if not options.get("complex"):
        options |= {"order": 1, "modes": ("reverse",)}
    return Case(kinds, data, *others, call=call, covers=covers, tier=tier, **options)


def other(data):
    return built(CSR, data).T


def system(a):
    return (a + 5 * sp.eye_array(4, dtype=a.dtype)).tocsc()


def unsorted(kind, data):
    a = kind((data, [2, 0, 2, 1, 3, 0, 1], [0, 3, 3, 5, 7]), shape=(4, 4))
    a = a.copy()
    a.sum_duplicates()
    return a.data


def without_zeros(a):
    a.eliminate_zeros()
    return a


def assembled(kind, values):
    a = kind((3, 3))
    for i, value in enumerate(values):
        a[i % 3, i // 2] += value
        a[1, 1] -= value * value
    return a.tocsr().toarray()


def by_blocks(kind, values):
    a = kind((3, 3))
    a[np.ix_([0, 2], [1, 2])] = values
    a[np.ix_([0, 1], [0, 1])] += values
    return a[1:].toarray()


def with_diagonal(a, x):
    a = a.tolil()
    a.setdiag(x, 1)
    a.setdiag(2.0, -2)
    return a


def by_other_methods(a, b):
    a = system(a)
    restarted = linalg.gmres(a, b, rtol=1e-14, restart=3, M=sp.diags(1 / a.diagonal()))[0]
    return restarted + linalg.bicgstab(a, 2 * b, b, rtol=1e-14)[0]


def by_conjugate_gradients(a, b):
    a = system(a + a.T) * 2
    diagonal = a.diagonal()
    jacobi = linalg.LinearOperator(a.shape, matvec=lambda r: r / diagonal)
    return linalg.cg(a, b, rtol=1e-14)[0] + linalg.cg(a, 2 * b, b, rtol=1e-14, M=jacobi)[0]


CASES = [
    row(
        lambda a, x: a @ x,
        (4,),
        kinds=[*MAIN, DIA, BSR],
        complex=True,
        covers=[
            *tools("coo_tocsr csr_matvec csc_matvec coo_matvec dia_matvec csr_tobsr bsr_tocsr"),
            CSR.__matmul__,
            *(products.product, products.sampled, COO.__init__, BSR._matmul_vector),
        ],
    ),
    row(
        lambda a, x: x @ a + a @ x,
        (4, 4),
        kinds=[*MAIN, DIA, BSR],
        covers=[
            *tools("csr_matvecs csc_matvecs coo_matmat_dense dia_matvecs bsr_transpose"),
            *(CSR.transpose, CSC.transpose, COO.transpose, BSR._matmul_multivector),
        ],
    ),
    row(
        lambda a, b: a @ other(b),
        DATA,
        kinds=[CSR, sp.csc_matrix, BSR],
        complex=True,
        covers=[
            *tools("csr_matmat csr_tocsc"),
            products.contracted,
            CSR.T.fget,
            BSR._matmul_sparse,
        ],
    ),
    row(lambda a: a @ a, kinds=[DIA], covers=[DIA._matmul_sparse, DIA.tocsr, DIA.tocoo]),
    row(
        lambda a, b: 2 * a - other(b) + a.multiply(other(b)) + a / 3,
        DATA,
        covers=tools("csr_plus_csr csr_minus_csr csr_elmul_csr"),
    ),
    row(
        lambda a: (a + a.T).diagonal(1) + a.diagonal(-1),
        kinds=[BSR],
        covers=[BSR._binopt, BSR.diagonal],
    ),
    row(
        lambda a, b: a.maximum(other(b)) - 2 * a.minimum(other(b)),
        DATA,
        kinds=[CSR],
        covers=tools("csr_maximum_csr csr_minimum_csr"),
    ),
    row(
        lambda a, b: a / CSR(b),
        positive(4, 4),
        kinds=[CSR],
        covers=tools("csr_eldiv_csr"),
        tier=TAPE,
    ),
    row(
        lambda a, x: a.multiply(x) + np.asarray(a + x),
        (4, 4),
        covers=tools("csr_todense coo_todense"),
        tier={NATIVE: 2},
    ),
    row(lambda a, x: a.multiply(x[:, None]) * x[0], (4,), kinds=[CSR]),
    row(lambda a: np.ravel(a.sum(0)) + np.ravel(a.mean(1)) + a.sum() + a.trace()),
    row(lambda a: a.power(3) + abs(a).sqrt() - a.tanh(), covers=[CSR.power]),
    row(lambda a: a.astype(np.complex128).conj().reshape(2, 8)),
    row(lambda a: a.diagonal(-2), kinds=[CSR], covers=tools("csr_diagonal")),
    row(
        lambda a: a[[3, 0, 3]][:, [0, 3, 1]] + a[1:, :3] + a[::-1][:3, 1:] * a[0, 3],
        kinds=[CSR, CSC],
        covers=tools("csr_row_index csr_column_index2 csr_row_slice get_csr_submatrix"),
    ),
    row(lambda a: a[[0, -1, 1], [3, 1, 1]], kinds=[CSR], covers=tools("csr_sample_values")),
    row(
        lambda a: sp.vstack([sp.hstack([a, a]), sp.block_diag([a, a])]),
        kinds=[CSR],
        covers=tools("csr_hstack"),
    ),
    row(lambda a: sp.kron(sp.triu(a), a), kinds=[CSR]),
    row(
        without_zeros,
        kinds=[CSR, COO, BSR],
        covers=[CSR.eliminate_zeros, COO.eliminate_zeros, BSR.eliminate_zeros],
        tier=TAPE,
    ),
    Case(CSR, DATA, call=unsorted, covers=tools("csr_sort_indices csr_sum_duplicates")),
    Case(COO, (4,), call=lambda f, x: f(x).toarray(), covers=tools("coo_todense_nd")),
    Case(
        sp.diags,
        (4,),
        (3,),
        call=lambda f, d, e: f([d, e, e], [0, 1, -1]).tocsr().toarray(),
        tier=NATIVE,
    ),
    Case(
        [sp.lil_array, DOK],
        (5,),
        call=assembled,
        dtypes=(np.float64,),
        covers=[*present(_csparsetools, "lil_insert lil_flatten_to_array"), DOK._set_intXint],
        tier=NATIVE,
    ),
    Case(
        sp.lil_array,
        (2, 2),
        call=by_blocks,
        dtypes=(np.float64,),
        covers=present(_csparsetools, "lil_fancy_set lil_fancy_get"),
    ),
    row(
        lambda a, b: linalg.spsolve(system(a), b),
        (4,),
        kinds=[CSR],
        complex=True,
        covers=[linalg.spsolve, linalg.SuperLU.solve, systems.solution],
        tier=NATIVE,
    ),
    row(lambda a, b: linalg.spsolve(system(a), other(b)), DATA, kinds=[CSR], tier=TAPE),
    row(
        lambda a, b: sum(linalg.splu(system(a)).solve(b, trans) for trans in "NTH"),
        (4, 2),
        kinds=[CSR],
        complex=True,
        covers=[linalg.splu],
    ),
    row(lambda a, b: linalg.factorized(system(a))(b), (4,), kinds=[CSR], tier=NATIVE),
    row(
        lambda a, b: linalg.spsolve_triangular(sp.tril(system(a), format="csr"), b),
        (4,),
        kinds=[CSR],
        covers=[linalg.spsolve_triangular],
        tier=NATIVE,
    ),
    row(linalg.norm, kinds=[CSR]),
    Case(
        linalg.eigsh,
        (5, 5),
        call=lambda f, a: f(a + a.T, 2)[1] ** 2,
        dtypes=(np.float64,),
        covers=[eigenpairs.solved, eigenpairs.correction],
    ),
    Case(linalg.svds, (5, 4), call=lambda f, a: f(a, 2)[0] ** 2, dtypes=(np.float64,)),
    row(lambda a: a.sum(1).A1 + np.array(a.mean(0).T)[:, 0] + a.todense().A, kinds=[sp.coo_matrix]),
    row(lambda a: sp.kronsum(a, sp.tril(a, -1)), kinds=[CSR]),
    row(with_diagonal, (3,), kinds=[CSR]),
    row(lambda a: (a**2).log1p() + a.sin().expm1().arctan(), kinds=[CSR]),
    Case(sp.spdiags, (2, 5), call=lambda f, x: f(x, [1, -2], 4, 5).toarray(), tier=NATIVE),
    row(
        by_conjugate_gradients,
        (4,),
        kinds=[CSR],
        dtypes=(np.float64,),
        covers=[iterative.solution],
    ),
    row(by_other_methods, (4,), kinds=[CSR], dtypes=(np.float64,), is_costly=True),
    row(lambda a, b: linalg.expm_multiply(2j * a, b), (4,), kinds=[CSR], dtypes=(np.float64,)),
    Case(constructors.held_fixed, (3,)),
]
