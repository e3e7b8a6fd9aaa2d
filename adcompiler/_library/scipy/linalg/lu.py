"""The LU factorisation."""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import is_same, same_length, shorter
from adcompiler._library.numpy.linalg import lapack
from adcompiler._library.numpy.linalg.matrices import (
    adjoint,
    diagonal,
    identity_like,
    refused_where,
)
from adcompiler._library.numpy.linalg.systems import row_order, with_factors
from adcompiler._library.numpy.linalg.triangles import solve_each, triangular
from adcompiler._library.numpy.linalg.typed import as_type, each, matrices, real_type, result_type
from adcompiler._library.registry import composite, declare, inert, primitive
from adcompiler._library.scipy.linalg.solvers import checked, single

_SINGULAR = (
    "cannot differentiate the LU factors of a singular matrix",
    "The matrix does not determine them. Move off this point.",
)


def pivoted(a: np.ndarray) -> tuple[Any, Any]:
    return linalg.lu_factor(a, check_finite=False)  # type: ignore[no-any-return]


def _pivoted_result(a: np.ndarray) -> tuple[Any, Any]:
    return as_type(matrices(a), result_type(a)), np.zeros(shorter(*a.shape), np.int32)


def _run_pivoted(y: Any, a: np.ndarray) -> tuple[Any, Any]:
    flipped, pivots, status = lapack.lu_factor(as_type(a, y[0].dtype), len(y[1]))
    if status:
        raise np.linalg.LinAlgError  # where SciPy warns
    return flipped.T, pivots


inert(pivoted, result=_pivoted_result, machine=_run_pivoted)


def factored(a: np.ndarray, packed: np.ndarray) -> np.ndarray:
    """`packed`, which holds L below the diagonal and U from there up, as a function of L @ U."""
    return packed.copy()


def _factored_vjp(g: Any, y: Any, a: Any, packed: Any) -> Any:
    is_singular = np.any(diagonal(y) == 0)
    g, y = refused_where(g, is_singular, *_SINGULAR), np.where(is_singular, identity_like(y), y)
    lower, upper = np.tril(y, -1) + identity_like(y), np.triu(y)
    inner = np.tril(adjoint(lower) @ np.tril(g, -1), -1) + np.triu(np.triu(g) @ adjoint(upper))
    return adjoint(triangular(y, adjoint(triangular(y, inner, True, True, True)), False, False))


primitive(factored, _factored_vjp, result=lambda a, packed: packed, machine=lambda y, a, x: x)


@composite(linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, Any]:
    a = checked(single(a), check_finite)
    packed, pivots = pivoted(a)
    a, k = a[row_order(pivots, len(a))[0]], len(pivots)
    lu = factored(a[:k, :k], packed[:k, :k])
    if not is_same(a.shape[0], k):
        lu = np.concatenate([lu, adjoint(triangular(lu, adjoint(a[k:]), False, True))])
    elif not is_same(a.shape[1], k):
        lu = np.concatenate([lu, triangular(lu, a[:, k:], True, False, True)], axis=1)
    return lu, pivots


@composite(linalg.lu)
def lu(
    a: Any,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Any, ...]:
    packed, pivots = lu_factor(a, check_finite=check_finite)
    rows, k = len(packed), len(pivots)
    lower = np.tril(packed[:, :k], -1) + np.eye(rows, k, dtype=packed.dtype)
    upper, places = np.triu(packed[:k]), np.zeros(rows, np.int32)
    places[row_order(pivots, rows)[0]] = np.arange(rows)
    if permute_l:
        return lower[places], upper
    return places if p_indices else np.eye(rows, dtype=packed.real.dtype)[places], lower, upper


@composite(linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    packed, b = single(lu_and_piv[0]), checked(single(b), check_finite)
    same_length(len(packed), len(b))
    packed, order = packed.conj() if trans == 1 else packed, row_order(lu_and_piv[1], len(b))[0]
    b = as_type(b, result_type(packed, b))
    return with_factors(triangular, packed, order, b, trans != 0)


def _typed_lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = matrices(a)
    if a.ndim > 2 and a.size == 0:
        raise ValueError
    likes = (a.shape[-2:], result_type(a)), ((shorter(*a.shape[-2:]),), np.int32)
    return each(lambda one: lu_factor(one, False, check_finite), a.shape[:-2], likes, a)


def _typed_lu(a: Any, permute_l: bool = False, **options: Any) -> Any:
    a = matrices(a)
    if a.ndim > 2 and a.size == 0:
        raise ValueError
    (m, n), k, dtype = a.shape[-2:], shorter(*a.shape[-2:]), result_type(a)
    order = ((m,), np.int32) if options.get("p_indices") else ((m, m), real_type(dtype))
    likes = *[order] * (not permute_l), ((m, k), dtype), ((k, n), dtype)
    return each(lambda one: lu(one, permute_l, **options), a.shape[:-2], likes, a)


def _typed_lu_solve(lu_and_piv: Any, b: Any, *args: Any, **options: Any) -> Any:
    def one(packed: Any, pivots: Any, b: Any) -> Any:
        return lu_solve((packed, pivots), b, *args, **options)

    packed, pivots, b = np.asarray(lu_and_piv[0]), np.asarray(lu_and_piv[1]), np.asarray(b)
    b = as_type(b, result_type(packed, b))
    return solve_each(one, min(b.ndim, 2), packed.shape[:-2], [packed, pivots], b)


declare(linalg.lu_factor, typed=_typed_lu_factor)
declare(linalg.lu, typed=_typed_lu)
declare(linalg.lu_solve, typed=_typed_lu_solve)
