"""numpy.linalg."""

import numpy as np
from numpy import linalg
from rule_table import CALLED_BACK, NATIVE, Case, Const, Draw, definite, invertible

from adcompiler._library.engine import constant
from adcompiler._library.numpy.linalg import (
    determinants,
    factorizations,
    least_squares,
    matrices,
    norms,
    qr,
    systems,
    triangles,
)

INF, DOUBLE = np.inf, (np.float64,)
SHAPES = [(2, 3, 3), (4, 2), (2, 4)]
HELPERS = [matrices.spared, matrices.refused_where, matrices.matmulz]
SINGULAR = Draw((3, 3), then=lambda a: a * [1, 1, 0])
RANK_ONE = Draw((3, 3), then=lambda a: a * [1, 0, 0])
SPOILED = np.array([np.eye(2), np.full((2, 2), np.nan)])


def of_rank_two(f, a, b, *arguments, **options):
    return f(a @ b, *arguments, **options)


def with_factors(f, a):
    return f(a, *systems.factor(a))


def by_factors(f, a, b, is_adjoint):
    return f(a, b, *systems.factor(a)[:2], is_adjoint)


def first_of_a_stack(f, a):
    return f(a)[0]


OWN_SVDVALS = [*filter(None, [getattr(linalg._linalg, "_cond_svdvals", None)])]
CASES = [
    Case([linalg.inv, linalg.det, linalg.slogdet], invertible(2, 3, 3), complex=True, tier=NATIVE),
    Case(
        [linalg.det, linalg.slogdet, determinants.cofactors],
        (4, 4),
        complex=True,
        tier={NATIVE: 2, CALLED_BACK: 1},
    ),
    Case(linalg.det, SINGULAR, complex=True, tier=NATIVE),
    Case(determinants.determinant, invertible(4, 4), call=with_factors, dtypes=DOUBLE, tier=NATIVE),
    Case(
        determinants.phase_and_log,
        invertible(4, 4),
        call=lambda f, a: f(a, *systems.factor(a)[:2]),
        complex=True,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        systems.solved,
        invertible(3, 3),
        (3, 2),
        call=by_factors,
        is_adjoint=[False, True],
        complex=True,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        triangles.triangular,
        invertible(2, 3, 3),
        (3,),
        True,
        is_adjoint=[True, False],
        complex=True,
        tier=NATIVE,
    ),
    Case(
        qr.orthogonal_factors,
        (2, 3),
        "reduced",
        is_wide=True,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        least_squares.gram_solved,
        (4, 2),
        (2, 3),
        call=lambda f, a, b: f(a, b, linalg.qr(constant(a), "r")),
        complex=True,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        least_squares.singular_values,
        (4, 2),
        call=lambda f, a: f(a, linalg.svdvals(constant(a))),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(factorizations.complex_pairs, (3, 3), complex=True, dtypes=DOUBLE, tier=NATIVE),
    Case(linalg.det, RANK_ONE, tier=NATIVE),
    Case(linalg.solve, invertible(2, 3, 3), (3,), complex=True, tier=NATIVE),
    Case(linalg.solve, invertible(3, 3), (2, 3, 2), complex=True, tier=NATIVE),
    Case(linalg.cholesky, definite(2, 3, 3), upper=False, complex=True, tier=NATIVE),
    Case(linalg.cholesky, definite(3, 3), upper=True, complex=True, tier=NATIVE),
    Case(linalg.matrix_power, invertible(2, 2, 2), n=[6, 1, 2, 3, -2], complex=True, tier=NATIVE),
    Case(
        linalg.tensorinv,
        invertible(4, 4),
        call=lambda f, a: f(a.reshape(2, 2, 4)),
        tier=NATIVE,
    ),
    Case(
        linalg.tensorsolve,
        invertible(4, 4),
        (4,),
        call=lambda f, a, b: f(a.reshape(4, 2, 2), b),
        tier=NATIVE,
    ),
    *[
        Case(linalg.pinv, s, complex=True, covers=[least_squares.pseudoinverse], tier=NATIVE)
        for s in SHAPES
    ],
    Case(linalg.pinv, (4, 2), (2, 3), call=of_rank_two, rcond=1e-5, tier=NATIVE),
    Case(linalg.pinv, Draw((3, 3), then=lambda a: a * [1, 1, 0.01]), rtol=0.05, tier=NATIVE),
    Case(linalg.pinv, invertible(3, 3), hermitian=True, complex=True, tier=NATIVE),
    Case(linalg.lstsq, (5, 3), (5,), complex=True, tier=NATIVE),
    Case(linalg.lstsq, (2, 4), (2, 2), tier=NATIVE),
    Case(
        linalg.lstsq,
        (4, 2),
        (2, 3),
        (4,),
        call=lambda f, a, b, c: f(a @ b, c, 1e-5)[0],
        tier=NATIVE,
    ),
    # Decompositions. The matrices are not symmetric, so reading the wrong triangle shows.
    Case(
        [linalg.eigh, linalg.eigvalsh],
        (2, 3, 3),
        UPLO="L",
        complex=True,
        covers=HELPERS,
        tier=NATIVE,
    ),
    Case([linalg.eigh, linalg.eigvalsh], (4, 4), UPLO="U", complex=True, tier=NATIVE),
    Case([linalg.eig, linalg.eigvals], (2, 4, 4), complex=True),
    Case(linalg.eig, (2, 4, 4), call=lambda f, a: abs(f(a)[1]), tier=NATIVE),
    Case(linalg.eigvals, definite(3, 3), call=lambda f, a: f(a).real, tier=NATIVE),
    Case(linalg.eig, definite(3, 3)),
    *[Case(linalg.svd, shape, full_matrices=False, complex=True, tier=NATIVE) for shape in SHAPES],
    Case(linalg.svd, (3, 2), tier=NATIVE),
    Case(linalg.svd, (2, 3), tier=NATIVE),
    Case(linalg.svd, (5, 2), call=lambda f, a: f(a).U[:, :2], complex=True, tier=NATIVE),
    Case(
        linalg.svd,
        (3, 3),
        hermitian=[True, False],
        compute_uv=[True, False],
        complex=True,
        tier=NATIVE,
    ),
    Case(linalg.svdvals, (2, 3, 4), complex=True, tier=NATIVE),
    *[Case(linalg.qr, shape, mode=["reduced", "r"], complex=True, tier=NATIVE) for shape in SHAPES],
    Case(linalg.qr, (3, 2), mode="complete", tier=NATIVE),
    # Norms
    Case(linalg.norm, (2, 3, 2), keepdims=[False, True], complex=True, tier=NATIVE),
    Case(norms.length, (2, 3), tier=NATIVE),
    Case(
        linalg.norm,
        (3, 4),
        ord=[None, 1, 3, 0.5, -1, INF, -INF],
        axis=1,
        complex=True,
        tier=NATIVE,
    ),
    Case(
        linalg.norm,
        (3, 4),
        ord=["fro", "nuc", 2, -2, 1, -1, INF, -INF],
        complex=True,
        tier=NATIVE,
    ),
    Case(
        linalg.norm,
        (2, 3, 4),
        ord=[2, 1, "fro"],
        axis=(2, 0),
        keepdims=[False, True],
        tier=NATIVE,
    ),
    Case(
        linalg.vector_norm,
        (2, 3, 2),
        axis=[None, (0, 2)],
        ord=[2, 1],
        keepdims=True,
        tier=NATIVE,
    ),
    Case(linalg.matrix_norm, (2, 3, 2), ord=["fro", 2], tier=NATIVE),
    Case(
        linalg.cond,
        invertible(2, 3, 3),
        p=[None, -2],
        complex=True,
        covers=OWN_SVDVALS,
        tier=NATIVE,
    ),
    Case(
        linalg.cond,
        invertible(3, 3),
        p=[1, "fro"],
        covers=[linalg._umath_linalg.inv],
        tier=NATIVE,
    ),
    # Singular points
    Case(
        linalg.norm,
        ord=[None, 1, 3, INF],
        at=[[0.0, 0.0]],
        gradient=[[0, 0]],
        tier=NATIVE,
    ),
    Case(
        linalg.norm,
        ord=["fro", "nuc", 2],
        at=[np.zeros((2, 2))],
        gradient=[np.zeros((2, 2))],
        tier=NATIVE,
    ),
    Case(linalg.det, at=[[[1.0, 2.0], [3.0, 6.0]]], gradient=[[[6, -3], [-2, 1]]], tier=NATIVE),
    Case(
        [linalg.eigvalsh, linalg.eigvals, linalg.svdvals],
        at=[np.eye(2)],
        gradient=[np.eye(2)],
        tier={NATIVE: 2},
    ),
    Case(
        linalg.det,
        at=[SPOILED],
        call=first_of_a_stack,
        gradient=[np.nan_to_num(SPOILED)],
        tier=NATIVE,
    ),
    Case(
        linalg.inv,
        at=[SPOILED],
        call=first_of_a_stack,
        gradient=[~np.isnan(SPOILED) * -1.0],
        tier=NATIVE,
    ),
    Case(
        linalg.slogdet,
        at=[np.nan_to_num(SPOILED)],
        call=lambda f, a: f(a).logabsdet[0],
        gradient=[np.nan_to_num(SPOILED)],
        tier=NATIVE,
    ),
    Case(linalg.solve, Const(((2, 1), (0, 3))), (2,), tier=NATIVE),
]
