"""Banded systems. Row `k` of `ab` is the diagonal `k - above` places below the main one."""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.linalg import lapack
from adcompiler._library.numpy.linalg.matrices import adjoint
from adcompiler._library.numpy.linalg.triangles import solve_each
from adcompiler._library.numpy.linalg.typed import as_type, result_type
from adcompiler._library.registry import composite, declare, inert, joint
from adcompiler._library.scipy.linalg.solvers import checked, cholesky, single


def _span(offset: int, n: int) -> tuple[int, int]:
    """The columns in which a diagonal, `offset` places below the main one, has elements."""
    start = min(max(-offset, 0), n)
    return start, max(min(n - offset, n), start)


def _band_adjoint(ab: np.ndarray, above: int) -> np.ndarray:
    flipped = np.zeros(ab.shape, ab.dtype)
    for k in range(len(ab)):
        offset = k - above
        start, stop = _span(offset, ab.shape[1])
        if start < stop:
            flipped[len(ab) - 1 - k, start + offset : stop + offset] = np.conj(ab[k, start:stop])
    return flipped


def banded(ab: Any, b: Any, below: int, above: int, is_adjoint: bool = False) -> np.ndarray:
    if is_adjoint:
        ab, below, above = _band_adjoint(ab, above), above, below
    return linalg.solve_banded((below, above), ab, b, check_finite=False)


def _banded_vjp(
    g: Any, y: Any, ab: Any, b: Any, below: int, above: int, is_adjoint: bool = False
) -> tuple[Any, Any]:
    gb = banded(ab, g, below, above, not is_adjoint)
    ga = np.zeros(ab.shape, gb.dtype)
    for k in range(len(ab)):
        start, stop = _span(k - above, len(b))
        if start < stop:
            rows, columns = slice(start + k - above, stop + k - above), slice(start, stop)
            if is_adjoint:
                terms = mulz(np.conj(gb[columns]), y[rows])
            else:
                terms = mulz(gb[rows], np.conj(y[columns]))
            ga[k, columns] = -(terms if y.ndim == 1 else np.sum(terms, axis=1))
    return ga, gb


def _typed_banded(ab: Any, b: Any, below: int, above: int, is_adjoint: bool = False) -> Any:
    same_length(len(ab), below + above + 1)
    same_length(ab.shape[1], len(b))
    ab, b = as_type(ab, result_type(ab, b)), as_type(b, result_type(ab, b))
    return banded(ab, b, below, above, is_adjoint)


def band_factors(ab: Any, below: int, above: int) -> tuple[Any, Any]:
    """A kernel of its own, so that a solve and its pullback share one call."""
    padded = np.concatenate([np.zeros((below, ab.shape[1]), ab.dtype), ab])
    factors, pivots, _ = linalg.get_lapack_funcs("gbtrf", [ab])(padded, below, above)
    return factors.T, pivots + 1


def _band_factors_result(ab: Any, below: int, above: int) -> tuple[Any, Any]:
    return np.zeros((ab.shape[1], len(ab) + below), ab.dtype), np.zeros(ab.shape[1], np.int32)


def _run_band_factors(y: Any, ab: Any, below: int, above: int) -> tuple[Any, Any]:
    padded, n = y[0].copy(), ab.shape[1]
    padded[:, below:] = ab.T
    return lapack.expecting_success(
        "gbtrf", ab, n, n, below, above, [padded], len(ab) + below, [y[1]]
    )


inert(band_factors, result=_band_factors_result, machine=_run_band_factors)


def _run_banded(y: Any, ab: Any, b: Any, below: int, above: int, is_adjoint: bool) -> Any:
    n, operation, count = len(b), "C" if is_adjoint else "N", b.shape[1] if b.ndim == 2 else 1
    if below == 1 and above == 1:
        diagonals, pivots = ([ab[2]], [ab[1]], [ab[0, 1:]], [ab[0]]), np.zeros(n, np.int32)
        factors = lapack.expecting_success("gttrf", ab, n, *diagonals, [pivots])
        return lapack.call("gttrs", ab, operation, n, count, *factors, [b.T], n)[0].T
    factors, pivots = band_factors(ab, below, above)
    system = below, above, count, factors, factors.shape[1], pivots
    return lapack.call("gbtrs", ab, operation, n, *system, [b.T], n)[0].T


joint(
    banded, _banded_vjp, typed=_typed_banded, result=lambda ab, b, *others: b, machine=_run_banded
)


@composite(linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    return banded(checked(single(ab), check_finite), checked(single(b), check_finite), *l_and_u)


def _upper_bands(ab: Any, lower: bool) -> np.ndarray:
    ab = single(ab)
    return _band_adjoint(ab, 0) if lower else ab


def is_definite(upper: Any) -> Any:
    return np.bool_(linalg.get_lapack_funcs("pbtrf", [upper])(upper)[1] == 0)


def _run_is_definite(y: Any, upper: Any) -> Any:
    width, n = upper.shape
    return lapack.call("pbtrf", upper, "U", n, width - 1, [upper.T], width)[1] == 0


inert(is_definite, result=lambda upper: np.True_, machine=_run_is_definite)


@composite(linalg.solveh_banded)
def solveh_banded(
    ab: Any,
    b: Any,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    lower: bool = False,
    check_finite: bool = True,
) -> Any:
    upper, b = _upper_bands(checked(ab, check_finite), lower), checked(single(b), check_finite)
    if not is_definite(as_type(upper, result_type(upper))):
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    width = len(upper) - 1
    bands = np.concatenate([upper[:-1], upper[-1:].real, _band_adjoint(upper, width)[1:]])
    return banded(bands, b, width, width)


@composite(linalg.cho_solve_banded)
def cho_solve_banded(
    cb_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    upper = _upper_bands(checked(cb_and_lower[0], check_finite), cb_and_lower[1])
    width = len(upper) - 1
    half = banded(upper, checked(single(b), check_finite), 0, width, True)
    return banded(upper, half, 0, width)


def _band_rows(shape: tuple[int, ...], above: int) -> tuple[np.ndarray, np.ndarray]:
    """The row of the matrix that each element of its bands is in, and whether there is one."""
    rows = np.arange(shape[0])[:, None] - above + np.arange(shape[1])
    is_inside = (rows >= 0) & (rows < shape[1])
    return np.where(is_inside, rows, 0), is_inside


def upper_from_bands(ab: Any, lower: bool) -> np.ndarray:
    """The dense upper triangle of a Hermitian matrix in banded storage."""
    upper = _upper_bands(ab, lower)
    (width, n), dense = upper.shape, np.zeros((upper.shape[1],) * 2, upper.dtype)
    for k in range(min(width, n)):
        dense[np.arange(n - k), np.arange(n - k) + k] = upper[width - 1 - k, k:]
    return dense


def _typed_cholesky_banded(
    ab: Any, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Any:
    ab = checked(single(ab), check_finite)
    factor, (width, n) = ab.astype(result_type(ab)), ab.shape

    def place(j: int, k: int) -> tuple[int, int]:
        """Of the element that is k places along from the diagonal's j-th."""
        return (k, j) if lower else (width - 1 - k, j + k)

    for j in range(n):
        pivot, count = factor[place(j, 0)].real, min(width, n - j)
        if not pivot > 0:
            raise np.linalg.LinAlgError
        factor[place(j, 0)] = np.sqrt(pivot)
        for k in range(1, count):
            factor[place(j, k)] /= np.sqrt(pivot)
            for i in range(1, k + 1):
                factor[place(j + i, k - i)] -= factor[place(j, k)] * np.conj(factor[place(j, i)])
    return factor


@composite(linalg.cholesky_banded, typed=_typed_cholesky_banded)
def cholesky_banded(
    ab: Any, overwrite_ab: bool = False, lower: bool = False, check_finite: bool = True
) -> Any:
    ab = checked(ab, check_finite)
    factor = cholesky(upper_from_bands(ab, lower), check_finite=False)
    rows, is_inside = _band_rows(ab.shape, 0 if lower else len(ab) - 1)
    bands = np.take_along_axis(adjoint(factor) if lower else factor, rows, 0)
    return np.where(is_inside, bands, ab)


def _typed_solve_banded(l_and_u: Any, ab: Any, b: Any, **options: Any) -> Any:
    def one(ab: Any, b: Any) -> Any:
        return solve_banded(l_and_u, ab, b, **options)

    ab, b = np.asarray(ab), np.asarray(b)
    return solve_each(one, min(b.ndim, 2), ab.shape[:-2], [ab], as_type(b, result_type(ab, b)))


declare(linalg.solve_banded, typed=_typed_solve_banded)
declare(linalg.solveh_banded, typed=solveh_banded)
declare(linalg.cho_solve_banded, typed=cho_solve_banded)
