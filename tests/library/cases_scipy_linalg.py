import numpy as np
from rule_table import CALLED_BACK, NATIVE, Case, Const, Draw, definite, invertible, positive, unit
from scipy import linalg as la

from adcompiler._library.engine import constant
from adcompiler._library.numpy.linalg.factorizations import decomposed
from adcompiler._library.scipy.linalg import bands as banded
from adcompiler._library.scipy.linalg import (
    functions,
    hermitian_pairs,
    lu,
    riccati,
    spectra,
    tridiagonal,
)

DOUBLE = (np.float64,)
BOTH = [False, True]
# These also leave something in the triangle that is not read.
DEFINITE = Draw((3, 3), -1, 1, then=lambda a: a + 4 * np.eye(3))
PIVOTED = Draw((3, 3), -1, 1, then=lambda a: a + 3 * np.eye(3)[[1, 2, 0]])


def bands(count, main):
    return Draw((count, 5), -1, 1, then=lambda ab: ab + 6 * (np.arange(count) == main)[:, None])


def unsigned(f, a, **options):
    """SciPy's default driver flips a vector's sign at the slightest change."""
    values, vectors = f(a, **options)
    return values, vectors * vectors[:1]


def of_riccati(f, a, b, q, r):
    return f(a, b, q @ q.T + np.eye(3), r @ r.T + np.eye(2))


CASES = [
    Case(la.solve, invertible(3, 3), (3, 2), complex=True, tier=NATIVE),
    Case(la.solve, invertible(3, 3), (3,), transposed=True, tier=NATIVE),
    Case(
        la.solve,
        DEFINITE,
        (3,),
        assume_a=["pos", "sym"],
        lower=BOTH,
        tier=NATIVE,
    ),
    Case(np.linalg._umath_linalg.solve, invertible(3, 3), (3, 2), dtypes=DOUBLE, tier=NATIVE),
    Case(np.linalg._umath_linalg.solve1, invertible(3, 3), (3,), dtypes=DOUBLE, tier=NATIVE),
    Case([la.inv, la.det], invertible(3, 3), complex=True, tier=NATIVE),
    Case([la.cholesky, la.cho_factor], DEFINITE, lower=BOTH, complex=True, tier=NATIVE),
    Case(la.cholesky, definite(18, 18), complex=True, tier=NATIVE),
    Case(
        la.solve_triangular,
        invertible(3, 3),
        (3, 2),
        trans=[1, "N", "C"],
        lower=BOTH,
        complex=True,
        tier=NATIVE,
    ),
    Case(la.solve_triangular, (3, 3), (3,), unit_diagonal=True, tier=NATIVE),
    Case(
        la.cho_solve,
        invertible(3, 3),
        (3,),
        call=lambda f, c, b, lower: f((c, lower), b),
        lower=BOTH,
        complex=True,
        tier=NATIVE,
    ),
    Case(
        la.blas.dtrsm,
        (),
        invertible(3, 3),
        (3, 3),
        side=[0, 1],
        lower=BOTH,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(la.lu_factor, PIVOTED, complex=True, covers=[lu.factored], tier=NATIVE),
    Case(la.lu, (4, 3), permute_l=BOTH, tier=NATIVE),
    Case(la.lu, (2, 4), p_indices=True, tier=NATIVE),
    Case(
        la.lu_solve,
        PIVOTED,
        (3, 2),
        call=lambda f, a, b, trans: f(la.lu_factor(a), b, trans),
        trans=[0, 1, 2],
        complex=True,
        tier=NATIVE,
    ),
    Case(
        la.solve_banded,
        Const((1, 2)),
        bands(4, 2),
        (5, 2),
        complex=True,
        covers=[banded.banded],
        tier=NATIVE,
    ),
    Case(la.solveh_banded, bands(3, 2), (5,), complex=True, tier=NATIVE),
    Case(la.solveh_banded, bands(2, 0), (5,), lower=True, tier=NATIVE),
    Case(la.cholesky_banded, bands(3, 2), complex=True, tier=NATIVE),
    Case(la.cholesky_banded, bands(3, 0), lower=True, tier=NATIVE),
    Case(
        la.cho_solve_banded,
        bands(3, 0),
        (5,),
        call=lambda f, c, b: f((c, True), b),
        tier=NATIVE,
    ),
    Case(
        la.solve_toeplitz,
        (3,),
        (3,),
        call=lambda f, c, b: f(c + np.array([5, 0, 0]), b),
        tier=NATIVE,
    ),
    Case(
        la.eigh,
        (4, 4),
        call=unsigned,
        lower=BOTH,
        subset_by_index=[None, (1, 2)],
        tier=NATIVE,
    ),
    Case(
        hermitian_pairs.pairs_of,
        (3, 3),
        call=lambda f, a: f(a, *np.linalg.eigh(constant(a)), "L"),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(la.eigvalsh, (4, 4), covers=[decomposed], tier=NATIVE),
    Case(la.eigh, (3, 3), DEFINITE, type=[1, 2, 3], lower=BOTH, tier=NATIVE),
    Case(la.eigh, (3, 3), call=lambda f, a: abs(f(a)[1]), dtypes=(np.complex128,), tier=NATIVE),
    Case(
        la.eigh_tridiagonal,
        (4,),
        positive(3),
        call=lambda f, d, e: f(d, e)[1] ** 2,
        tier=NATIVE,
    ),
    Case(la.eig_banded, (2, 4), lower=BOTH, eigvals_only=True, tier=NATIVE),
    Case(la.eig, (3, 3), right=[True, False], complex=True, tier={NATIVE: 1}),
    Case(la.eigvals, (3, 3), invertible(3, 3)),
    Case(la.svd, (4, 3), full_matrices=False, compute_uv=[True, False], tier=NATIVE),
    Case(la.qr, (4, 3), mode=["economic", "r"], pivoting=BOTH, tier=NATIVE),
    Case(la.lstsq, (5, 3), (5,), tier=NATIVE),
    Case(la.lstsq, (2, 3), (2, 2), tier=NATIVE),
    Case(la.pinv, (4, 3), complex=True, tier=NATIVE),
    Case(la.pinvh, DEFINITE, lower=BOTH, tier=NATIVE),
    Case(la.norm, (4,), ord=[None, 1], tier=NATIVE),
    Case(la.norm, (2, 3), axis=[None, 0], tier=NATIVE),
    Case(la.expm, (3, 3), complex=True, tier=NATIVE),
    Case(la.sqrtm, invertible(3, 3), complex=True, tier=NATIVE, covers=[functions.regular_root]),
    Case(la.logm, invertible(2, 2), dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(la.fractional_matrix_power, invertible(2, 2), unit(), dtypes=DOUBLE, tier=NATIVE),
    Case(la.funm, definite(2, 2), np.sin, dtypes=DOUBLE, order=1),
    Case(la.signm, (2, 2), call=lambda f, a: f(a + np.diag([3, -3])), dtypes=DOUBLE, order=1),
    Case(
        la.polar,
        (3, 2),
        side=["right", "left"],
        complex=True,
        covers=[spectra.unitary_factor],
        tier=NATIVE,
    ),
    Case(la.expm_frechet, (2, 2), (2, 2), dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(
        la.solve_sylvester,
        invertible(3, 3),
        invertible(2, 2),
        (3, 2),
        complex=True,
        tier=NATIVE,
    ),
    Case(la.solve_continuous_lyapunov, invertible(3, 3), (3, 3), complex=True, tier=NATIVE),
    Case(
        la.solve_discrete_lyapunov,
        Draw((3, 3), -0.4, 0.4),
        (3, 3),
        method=[None, "bilinear"],
        tier=NATIVE,
    ),
    Case(
        [la.solve_continuous_are, la.solve_discrete_are],
        (3, 3),
        (3, 2),
        (3, 3),
        (2, 2),
        call=of_riccati,
        covers=[riccati.stabilising],
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    # Stacks as long as their matrices are wide, where a mixed-up axis raises no error.
    Case(la.solve_triangular, invertible(3, 3, 3), (3,), tier=NATIVE),
    Case(
        la.cho_solve,
        definite(3, 3, 3),
        (3,),
        call=lambda f, a, b: f(la.cho_factor(a), b),
        tier=NATIVE,
    ),
    Case(
        la.lu_solve,
        invertible(3, 3, 3),
        (3,),
        call=lambda f, a, b: f(la.lu_factor(a), b),
        tier=NATIVE,
    ),
    Case(la.lu, (3, 3, 3), tier=NATIVE),
    Case(
        la.eigh,
        (3, 3, 3),
        DEFINITE,
        eigvals_only=True,
        subset_by_index=[None, (1, 2)],
        tier=NATIVE,
    ),
    Case(la.qr, (3, 3, 3), pivoting=BOTH, tier={NATIVE: 1, CALLED_BACK: 1}),
    Case(la.lstsq, (4, 3), (3, 4, 3), tier=CALLED_BACK),
    Case(la.solve_banded, Const((1, 2)), bands(4, 2), (5, 5, 2), tier=NATIVE),
    Case(
        [la.toeplitz, la.circulant, la.hankel, la.companion], positive(4), complex=True, tier=NATIVE
    ),
    Case([la.toeplitz, la.hankel], (2,), (4,), tier=NATIVE),
    Case([la.block_diag, la.khatri_rao], (2, 3), (2, 3), tier=NATIVE),
    Case(
        [la.eigh_tridiagonal, la.eigvalsh_tridiagonal],
        (5,),
        positive(4),
        call=lambda f, d, e: [x * x for x in f(d, e, select="i", select_range=(1, 2))],
        dtypes=DOUBLE,
        covers=[tridiagonal.simple_pairs],
        tier=NATIVE,
    ),
    Case(
        la.solve_toeplitz,
        (4,),
        (4,),
        (4,),
        call=lambda f, c, r, b: f((c + 5 * np.eye(4)[0], r), b),
        complex=True,
        tier=NATIVE,
    ),
]
