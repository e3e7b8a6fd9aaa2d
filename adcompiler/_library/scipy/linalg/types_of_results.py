"""The results of the functions of `scipy.linalg` that typed code calls back."""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import is_less
from adcompiler._library.numpy.linalg.least_squares import pinv_result
from adcompiler._library.registry import declare
from adcompiler._library.results import blank, float_type, floats_like_first

_SVD = type(np.linalg.svd([[1.0]]))


def lengths(a: Any) -> tuple[int, int, int]:
    """The rows, the columns, and the lesser of them."""
    m, n = np.shape(a)[-2:]
    return m, n, m if is_less(m, n) else n


def each(a: Any, *shape: int) -> Any:
    """Floats of this shape, for each matrix of a stack."""
    return blank(np.shape(a)[:-2] + shape, float_type(a))


def solution(a: Any, b: Any, *args: Any, **options: Any) -> Any:
    sides = np.shape(b)[-2:]
    return blank(np.broadcast_shapes(np.shape(a)[:-2], np.shape(b)[:-2]) + sides, float_type(a, b))


def eigenvalues(a: Any, *args: Any, **options: Any) -> Any:
    return each(a, np.shape(a)[-1])


def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, *args: Any, **options: Any
) -> Any:
    m, n, k = lengths(a)
    u, vh = (each(a, m, m), each(a, n, n)) if full_matrices else (each(a, m, k), each(a, k, n))
    return _SVD(u, each(a, k), vh) if compute_uv else each(a, k)


def _by_factors(factors: Any, b: Any, *args: Any, **options: Any) -> Any:
    return solution(factors[0], b)


def _pivots(a: Any, count: int) -> Any:
    return blank((*np.shape(a)[:-2], count), np.int32)


def _lu(a: Any, permute_l: bool = False, *, p_indices: bool = False, **options: Any) -> Any:
    m, n, k = lengths(a)
    factors = each(a, m, k), each(a, k, n)
    return factors if permute_l else (_pivots(a, m) if p_indices else each(a, m, m), *factors)


def _qr(a: Any, *, mode: str = "full", pivoting: bool = False, **options: Any) -> Any:
    m, n, k = lengths(a)
    inner = {"full": m, "r": m, "economic": k}[mode]
    found = each(a, m, inner), each(a, inner, n), _pivots(a, n)
    return found[(1 if mode == "r" else 0) : 3 if pivoting else 2]


def _eigh(a: Any, b: Any = None, *, eigvals_only: bool = False, **options: Any) -> Any:
    first, last = options.get("subset_by_index") or (0, np.shape(a)[-1] - 1)
    values = each(a, last - first + 1)
    return values if eigvals_only else (values, each(a, np.shape(a)[-1], last - first + 1))


def _eig_banded(a_band: Any, lower: bool = False, eigvals_only: bool = False) -> Any:
    return _eigh(each(a_band, *np.shape(a_band)[-1:] * 2), eigvals_only=eigvals_only)


def _lstsq(a: Any, b: Any, *args: Any, **options: Any) -> Any:
    (m, n, k), sides = lengths(a), np.shape(b)[-2:][1:]
    like = blank(np.broadcast_shapes(np.shape(a)[:-2], np.shape(b)[:-2]) + (1, 1), float_type(a, b))
    residuals = each(like, *sides) if is_less(n, m) else each(like, 0)
    rank = blank(like.shape[:-2], int) if like.ndim > 2 else 0
    return each(like, n, *sides), residuals, rank, each(like, k)


declare(linalg.solve, linalg.solve_triangular, result=solution)
declare(linalg.lu_solve, linalg.cho_solve, linalg.cho_solve_banded, result=_by_factors)
declare(linalg.solve_banded, result=lambda l_and_u, ab, b, **options: solution(ab, b))
declare(linalg.solve_toeplitz, result=lambda c_or_cr, b, **options: blank(np.shape(b)))
declare(
    linalg.lu_factor, result=lambda a, **options: (floats_like_first(a), _pivots(a, lengths(a)[2]))
)
declare(linalg.lu, result=_lu)
declare(linalg.qr, result=_qr)
declare(linalg.svd, result=svd)
declare(linalg.eigh, result=_eigh)
declare(linalg.eigvalsh, result=eigenvalues)
declare(linalg.eig_banded, result=_eig_banded)
declare(linalg.lstsq, result=_lstsq)
declare(linalg.pinv, linalg.pinvh, result=pinv_result)
declare(linalg.det, result=lambda a, **options: each(a))
declare(linalg.inv, linalg.cholesky, linalg.expm, linalg.logm, result=floats_like_first)
declare(linalg.solve_continuous_are, linalg.solve_discrete_are, result=floats_like_first)
declare(linalg.expm_frechet, result=lambda A, E: (floats_like_first(A), floats_like_first(A)))
