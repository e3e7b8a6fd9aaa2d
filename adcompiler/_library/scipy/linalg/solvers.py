"""Dense and banded linear systems, and the triangular factorisations behind them.

The `overwrite` options only permit a write, so none is made.
"""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._errors import Refusal
from adcompiler._library.helpers import plainly, replaces, with_value
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.linalg.matrices import (
    adjoint,
    from_lower,
)
from adcompiler._library.numpy.linalg.triangles import triangular
from adcompiler._library.registry import composite, joint, primitive


def checked(a: Any, check_finite: bool = True) -> np.ndarray:
    a = np.asarray(a)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


def hermitian(a: np.ndarray, lower: bool) -> np.ndarray:
    return from_lower(a if lower else adjoint(a))


def _as_assumed(a: np.ndarray, structure: Any, lower: bool) -> np.ndarray:
    """The matrix that LAPACK takes `a` for."""
    if structure in (None, "gen", "general", "banded"):
        return a
    if structure in ("pos", "positive definite"):
        a = hermitian(a, lower)
        plainly(np.linalg.cholesky, a)  # which raises if it is not
        return a
    if structure in ("her", "hermitian"):
        return hermitian(a, lower)
    if structure in ("sym", "symmetric"):
        return np.tril(a) + np.tril(a, -1).mT if lower else np.triu(a) + np.triu(a, 1).mT
    size = a.shape[-1]
    bands = {"diagonal": (0, 0), "tridiagonal": (1, 1)}
    bands |= {"upper triangular": (0, size), "lower triangular": (size, 0)}
    if structure not in bands:
        raise ValueError(f"{structure} is not a recognized matrix structure")
    return np.triu(np.tril(a, bands[structure][1]), -bands[structure][0])


def square(a: Any, check_finite: bool = True) -> np.ndarray:
    a = checked(a, check_finite)
    if a.ndim < 2:
        a = np.atleast_2d(a)
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected a square matrix, not one of shape {a.shape}")
    return a


@composite(linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: Any = None,
    transposed: bool = False,
) -> Any:
    a, b = _as_assumed(square(a, check_finite), assume_a, lower), checked(b, check_finite)
    return np.linalg.solve(a.mT if transposed else a, b if b.ndim else b.reshape(1))


@replaces(np.linalg._umath_linalg, "solve")  # type: ignore[attr-defined]
def _solve_directly(a: Any, b: Any, signature: Any = None) -> Any:
    """The array API layer in SciPy and scikit-learn calls NumPy's kernel itself."""
    return np.linalg.solve(np.asarray(a, np.result_type(a, np.float64)), b)


@replaces(np.linalg._umath_linalg, "solve1")  # type: ignore[attr-defined]
def _solve_for_vectors(a: Any, b: Any, signature: Any = None) -> Any:
    return _solve_directly(a, np.asarray(b)[..., None])[..., 0]


@composite(linalg.inv)
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: Any = None,
    lower: bool = False,
) -> Any:
    return np.linalg.inv(_as_assumed(square(a, check_finite), assume_a, lower))


@composite(linalg.det)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = square(a, check_finite)
    return np.linalg.det(a.astype(np.promote_types(a.dtype, np.float64)))


@composite(linalg.cholesky)
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return np.linalg.cholesky(square(a, check_finite), upper=not lower)


# SciPy 1.18 clears it.
_KEEPS_OTHER_TRIANGLE = bool(linalg.cho_factor(np.eye(2) + 1)[0][1, 0])


@composite(linalg.cho_factor)
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, bool]:
    a = square(a, check_finite)
    factor = cholesky(a, lower, check_finite=False)
    if _KEEPS_OTHER_TRIANGLE:
        factor = factor + (np.triu(a, 1) if lower else np.tril(a, -1))
    return factor, lower


def _operation(trans: Any) -> int:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return "NTC".index(trans) if isinstance(trans, str) else int(trans)


@composite(linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b, trans = square(a, check_finite), checked(b, check_finite), _operation(trans)
    return triangular(a.conj() if trans == 1 else a, b, lower, trans > 0, unit_diagonal)


@composite(linalg.blas.dtrsm)
def _trsm(alpha: Any, a: Any, b: Any, *, side: int = 0, lower: bool = False) -> Any:
    """The inverse Wishart distribution calls BLAS itself."""
    a, b = np.asarray(a, np.float64), alpha * np.asarray(b, np.float64)
    return triangular(a, b.T, lower, True).T if side else triangular(a, b, lower, False)


@composite(linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    c, b, lower = square(c_and_lower[0], check_finite), checked(b, check_finite), c_and_lower[1]
    if np.ndim(lower):  # a stack has one for each matrix
        if np.any(lower) != np.all(lower):
            raise Refusal("cannot differentiate a stack of both lower and upper factors")
        lower = np.all(lower)
    lower = bool(lower)
    if c.ndim > 2 and b.ndim == 1:
        return cho_solve((c, lower), b[:, None], check_finite=False)[..., 0]
    return triangular(c, triangular(c, b, lower, not lower), lower, lower)


def factored(a: np.ndarray, packed: np.ndarray) -> np.ndarray:
    """`packed`, which holds L below the diagonal and U from there up, as a function of L @ U."""
    return packed.copy()


def _factored_vjp(g: Any, y: Any, a: Any, packed: Any) -> Any:
    if not np.all(np.diagonal(y)):
        raise Refusal("cannot differentiate the LU factors of a singular matrix")
    lower, upper = np.tril(y, -1) + np.eye(len(y), dtype=y.dtype), np.triu(y)
    inner = np.tril(adjoint(lower) @ np.tril(g, -1), -1) + np.triu(np.triu(g) @ adjoint(upper))
    return adjoint(triangular(y, adjoint(triangular(y, inner, True, True, True)), False, False))


primitive(factored, _factored_vjp)


def _row_order(pivots: np.ndarray, count: int) -> np.ndarray:
    order = np.arange(count)
    for row, pivot in enumerate(pivots):
        order[[row, pivot]] = order[[pivot, row]]
    return order


@composite(linalg.lu_factor)
def lu_factor(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Any, Any]:
    a = checked(a, check_finite)
    packed, pivots = plainly(linalg.lu_factor, a, check_finite=False)
    a, k = a[_row_order(pivots, len(a))], min(a.shape)
    lu = factored(a[:k, :k], packed[:k, :k])
    if a.shape[0] > k:
        lu = np.concatenate([lu, adjoint(triangular(lu, adjoint(a[k:]), False, True))])
    elif a.shape[1] > k:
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
    rows, k = len(packed), min(packed.shape)
    lower = np.tril(packed[:, :k], -1) + np.eye(rows, k, dtype=packed.dtype)
    upper, places = np.triu(packed[:k]), np.argsort(_row_order(pivots, rows))
    if permute_l:
        return lower[places], upper
    return places if p_indices else np.eye(rows, dtype=packed.real.dtype)[places], lower, upper


@composite(linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Any, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    packed, b = np.asarray(lu_and_piv[0]), checked(b, check_finite)
    if len(b) != len(packed):
        raise ValueError(f"factors of shape {packed.shape} do not fit b of shape {b.shape}")
    order = _row_order(lu_and_piv[1], len(packed))
    if trans == 0:
        return triangular(packed, triangular(packed, b[order], True, False, True), False, False)
    packed = packed.conj() if trans == 1 else packed
    x = triangular(packed, triangular(packed, b, False, True), True, True, True)
    return x[np.argsort(order)]


def banded(ab: np.ndarray, b: np.ndarray, below: int, above: int) -> np.ndarray:
    return linalg.solve_banded((below, above), ab, b, check_finite=False)


def _band_rows(shape: tuple[int, ...], above: int) -> tuple[np.ndarray, np.ndarray]:
    """The row of the matrix that each element of its bands is in, and whether there is one."""
    rows = np.arange(shape[0])[:, None] - above + np.arange(shape[1])
    is_inside = (rows >= 0) & (rows < shape[1])
    return np.where(is_inside, rows, 0), is_inside


def _band_adjoint(ab: np.ndarray, above: int) -> np.ndarray:
    rows, is_inside = _band_rows(ab.shape, len(ab) - 1 - above)
    return np.where(is_inside, np.take_along_axis(ab[::-1], rows, 1).conj(), 0)


def _banded_vjp(g: Any, y: Any, ab: Any, b: Any, below: int, above: int) -> tuple[Any, Any]:
    gb = banded(_band_adjoint(ab, above), g, above, below)
    rows, is_inside = _band_rows(ab.shape, above)
    terms = mulz(gb[rows], y.conj())
    return np.where(is_inside, -(terms if y.ndim == 1 else terms.sum(-1)), 0), gb


joint(banded, _banded_vjp)


@composite(linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    return banded(checked(ab, check_finite), checked(b, check_finite), *l_and_u)


def _upper_bands(ab: Any, lower: bool) -> np.ndarray:
    ab = np.asarray(ab)
    return _band_adjoint(ab, 0) if lower else ab


@composite(linalg.solveh_banded)
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    value = plainly(linalg.solveh_banded, ab, b, lower=lower, check_finite=check_finite)
    upper = _upper_bands(ab, lower)
    width = len(upper) - 1
    bands = np.concatenate([upper[:-1], upper[-1:].real, _band_adjoint(upper, width)[1:]])
    return with_value(value, banded(bands, np.asarray(b), width, width))


@composite(linalg.cho_solve_banded)
def cho_solve_banded(
    cb_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    upper = _upper_bands(checked(cb_and_lower[0], check_finite), cb_and_lower[1])
    width = len(upper) - 1
    half = banded(_band_adjoint(upper, width), checked(b, check_finite), width, 0)
    return banded(upper, half, 0, width)


def upper_from_bands(ab: Any, lower: bool) -> np.ndarray:
    """The dense upper triangle of a Hermitian matrix in banded storage."""
    upper = _upper_bands(ab, lower)
    rows, is_inside = _band_rows(upper.shape, len(upper) - 1)
    dense = np.zeros((upper.shape[1],) * 2, upper.dtype)
    dense[rows[is_inside], np.nonzero(is_inside)[1]] = upper[is_inside]
    return dense


@composite(linalg.cholesky_banded)
def cholesky_banded(
    ab: Any, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Any:
    ab = checked(ab, check_finite)
    factor = cholesky(upper_from_bands(ab, lower), check_finite=False)
    rows, is_inside = _band_rows(ab.shape, 0 if lower else len(ab) - 1)
    bands = np.take_along_axis(adjoint(factor) if lower else factor, rows, 0)
    return np.where(is_inside, bands, ab)


@composite(linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    parts = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr,)
    value = plainly(linalg.solve_toeplitz, c_or_cr, b, check_finite)
    return with_value(value, np.linalg.solve(linalg.toeplitz(*parts), b))
