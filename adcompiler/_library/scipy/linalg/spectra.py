"""SciPy's eigenvalue, singular value and QR decompositions, in terms of NumPy's.

The two may give a vector opposite signs, or a tie different bases, so the derivatives are taken at
SciPy's own vectors.
"""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._errors import Refusal
from adcompiler._library.engine import is_same, shorter
from adcompiler._library.helpers import plainly, with_value
from adcompiler._library.numpy.linalg import lapack
from adcompiler._library.numpy.linalg.factorizations import complex_pairs, decomposed
from adcompiler._library.numpy.linalg.least_squares import pseudoinverse
from adcompiler._library.numpy.linalg.matrices import adjoint, constant
from adcompiler._library.numpy.linalg.typed import (
    as_type,
    matrices,
    real_type,
    result_type,
    squares,
)
from adcompiler._library.registry import composite, declare, inert, primitive
from adcompiler._library.scipy.linalg.bands import upper_from_bands
from adcompiler._library.scipy.linalg.hermitian_pairs import typed_eigh
from adcompiler._library.scipy.linalg.solvers import checked, hermitian, single, square

inert(linalg.issymmetric, linalg.ishermitian, linalg.bandwidth)


def _nearest(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """For each of their values, the place of the nearest of ours that is not yet taken."""
    is_taken, places = np.zeros(len(ours), bool), []
    for value in theirs:
        places.append(np.argmin(np.where(is_taken, np.inf, abs(ours - value))))
        is_taken[places[-1]] = True
    return np.array(places, np.intp)


inert(_nearest)


def _as_theirs(theirs: Any, a: Any, lower: bool = True, basis: Any = None) -> Any:
    """Some of the eigenvalues of the Hermitian `a`, and perhaps `basis` times their vectors."""
    has_vectors = isinstance(theirs, tuple)
    their_values, triangle = theirs[0] if has_vectors else theirs, "L" if lower else "U"
    values, vectors = np.linalg.eigh(constant(a), triangle)  # type: ignore[call-overload]
    chosen = slice(None) if their_values.shape == values.shape else _nearest(values, their_values)
    if has_vectors:
        is_plain = basis is None
        vectors[:, chosen] = theirs[1] if is_plain else np.linalg.solve(constant(basis), theirs[1])
    # The upper triangle is the lower one with the rows and the columns in reverse order.
    step = 1 if lower else -1
    values, vectors = decomposed(np.linalg.eigh, a[::step, ::step], values, vectors[::step])
    values, vectors = with_value(their_values, values[chosen]), vectors[::step, chosen]
    if not has_vectors:
        return values
    return values, with_value(theirs[1], vectors if basis is None else basis @ vectors)


@composite(linalg.eigh, typed=typed_eigh)
def eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    **options: Any,
) -> Any:
    theirs = plainly(linalg.eigh, a, b, lower=lower, type=type, **options)
    if b is None:
        return _as_theirs(theirs, np.asarray(a), lower)
    factor = np.linalg.cholesky(hermitian(np.asarray(b), lower))
    inverse = np.linalg.inv(factor)
    side = inverse if type == 1 else adjoint(factor)
    reduced = side @ hermitian(np.asarray(a), lower) @ adjoint(side)
    return _as_theirs(theirs, reduced, lower, factor if type == 3 else adjoint(inverse))


@composite(linalg.eigvalsh)
def eigvalsh(a: Any, b: Any = None, **options: Any) -> Any:
    return linalg.eigh(a, b, eigvals_only=True, **options)


declare(linalg.eigvalsh, typed=eigvalsh)


@composite(linalg.eigh_tridiagonal)
def eigh_tridiagonal(d: Any, e: Any, *args: Any, **options: Any) -> Any:
    theirs = plainly(linalg.eigh_tridiagonal, d, e, *args, **options)
    return _as_theirs(theirs, np.diag(d) + np.diag(e, -1))


def _typed_eig_banded(
    a_band: Any,
    lower: bool = False,
    eigvals_only: bool = False,
    overwrite_a_band: bool = False,
    select: str = "a",
    select_range: Any = None,
    max_ev: int = 0,
    check_finite: bool = True,
) -> Any:
    if not eigvals_only or select not in ("a", "i"):
        raise NotImplementedError
    upper = upper_from_bands(matrices(checked(a_band, check_finite)), lower)
    subset = select_range if select == "i" else None
    return typed_eigh(upper, lower=False, eigvals_only=True, subset_by_index=subset)


@composite(linalg.eig_banded, typed=_typed_eig_banded)
def eig_banded(
    a_band: Any,
    lower: bool = False,
    eigvals_only: bool = False,
    overwrite_a_band: bool = False,
    **options: Any,
) -> Any:
    theirs = plainly(linalg.eig_banded, a_band, lower, eigvals_only, **options)
    dense = hermitian(upper_from_bands(a_band, lower), False)
    return _as_theirs(theirs, dense, lower)


def _typed_eigvals(a: Any, *, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    """The order of the values is that of the algorithm, which in double precision is NumPy's."""
    if real_type(result_type(a := squares(a))) != np.float64:
        raise NotImplementedError
    return complex_pairs(as_type(a, result_type(a)))[0]


def _typed_eig(
    a: Any, *, right: bool = True, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    if real_type(result_type(a := squares(single(a)))) != np.float64:
        raise NotImplementedError
    if not right:
        return _typed_eigvals(a)
    values, vectors = np.linalg.eig(a)
    return values.astype(complex), vectors


declare(linalg.eigvals, typed=_typed_eigvals)


@composite(linalg.eig, typed=_typed_eig)
def eig(
    a: Any,
    b: Any = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    if left or homogeneous_eigvals:
        name = "left" if left else "homogeneous_eigvals"
        raise Refusal(f"cannot differentiate scipy.linalg.eig with the keyword {name!r}")
    a = square(a, check_finite)
    values, vectors = plainly(linalg.eig, a, b)
    if not np.all(np.isfinite(values)):
        raise Refusal("cannot differentiate generalised eigenvalues where b is singular")
    if right and b is not None and np.iscomplexobj(vectors):
        raise Refusal("cannot differentiate complex generalised eigenvectors", "Pass right=False.")
    found = decomposed(np.linalg.eig, a if b is None else np.linalg.solve(b, a), values, vectors)
    return found if right else found[0]


def _typed_svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    """SciPy's default algorithm is NumPy's."""
    if lapack_driver != "gesdd":
        raise NotImplementedError
    if compute_uv and real_type(result_type(np.asarray(a))) != np.float64:
        raise NotImplementedError  # but NumPy works in double precision, which changes signs
    found = np.linalg.svd(checked(a, check_finite), full_matrices, compute_uv)  # type: ignore[call-overload]
    return tuple(found) if compute_uv else found


@composite(linalg.svd, typed=_typed_svd)
def svd(
    a: Any,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    a = checked(a, check_finite)
    if not compute_uv:
        return np.linalg.svdvals(a)
    factors = plainly(linalg.svd, a, full_matrices, lapack_driver=lapack_driver)
    return decomposed(np.linalg.svd, a, *factors)


def unitary_factor(a: Any) -> Any:
    """Of a matrix with independent columns."""
    if np.linalg.matrix_rank(a) < a.shape[1]:
        raise np.linalg.LinAlgError
    return linalg.polar(a)[0]


def _unitary_factor_vjp(g: Any, y: Any, a: Any) -> Any:
    stretch, along = adjoint(y) @ a, adjoint(y) @ g
    turning = y @ linalg.solve_sylvester(stretch, stretch, along - adjoint(along))
    return turning + adjoint(np.linalg.solve(stretch, adjoint(g - y @ along)))


def _run_unitary_factor(y: Any, a: Any) -> Any:
    u, s, vh = np.linalg.svd(a, False)
    if not s[-1] > 4 * len(a) * np.finfo(s.dtype).eps * s[0]:
        raise np.linalg.LinAlgError
    return u @ vh


primitive(unitary_factor, _unitary_factor_vjp, result=lambda a: a, machine=_run_unitary_factor)


def _typed_polar(a: Any, side: str = "right") -> tuple[Any, Any]:
    a = matrices(checked(single(a)))
    a, is_tall = as_type(a, result_type(a)), is_same(shorter(*a.shape), a.shape[1])
    if side not in ("right", "left"):
        raise ValueError
    unitary = unitary_factor(a) if is_tall else adjoint(unitary_factor(adjoint(a)))
    return unitary, adjoint(unitary) @ a if side == "right" else a @ adjoint(unitary)


@composite(linalg.polar, typed=_typed_polar)
def polar(a: Any, side: str = "right") -> tuple[Any, Any]:
    """Not by way of singular vectors, so that it is smooth where singular values are equal."""
    a = np.asarray(a)
    unitary, stretch = plainly(linalg.polar, a, side)
    if np.linalg.matrix_rank(a) < min(a.shape):
        u, _, vh = linalg.svd(a, full_matrices=False)
        ours = u @ vh
    else:
        ours = unitary_factor(a) if len(a) >= a.shape[1] else adjoint(unitary_factor(adjoint(a)))
    product = adjoint(ours) @ a if side == "right" else a @ adjoint(ours)
    return with_value(unitary, ours), with_value(stretch, product)


def column_order(a: Any) -> Any:
    return linalg.qr(a, mode="r", pivoting=True, check_finite=False)[1]


inert(
    column_order,
    result=lambda a: np.zeros(matrices(a).shape[1], np.int32),
    machine=lambda y, a: lapack.column_order(as_type(a, result_type(a))),
)


@composite(linalg.qr)
def qr(
    a: Any,
    overwrite_a: bool = False,
    lwork: Any = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Any, ...]:
    a, extra = checked(a, check_finite), []
    if mode not in ("full", "economic", "r"):
        plainly(linalg.qr, a, mode=mode)  # which raises if there is no such mode
        raise Refusal(f"cannot differentiate scipy.linalg.qr with mode={mode!r}")
    if pivoting:
        extra = [column_order(single(a))]
        a = np.take_along_axis(a, extra[0][..., None, :], -1)
    q, r = np.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r, *extra) if mode == "r" else (q, r, *extra)


declare(linalg.qr, typed=qr)


def _typed_lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> tuple[Any, ...]:
    a, b = checked(single(a), check_finite), checked(single(b), check_finite)
    cond = np.finfo(result_type(a, b)).eps if cond is None else cond
    x, errors, rank, sizes = np.linalg.lstsq(a, b, cond)
    is_one = b.ndim == 1 and not is_same(len(sizes), len(a))
    return x, errors[0] if is_one else errors, int(rank), sizes


@composite(linalg.lstsq, typed=_typed_lstsq)
def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: Any = None,
) -> tuple[Any, ...]:
    a, b = checked(a, check_finite), checked(b, check_finite)
    _, residues, rank, sizes = plainly(linalg.lstsq, a, b, cond, lapack_driver=lapack_driver)
    cond = np.finfo(np.result_type(a, b, 1.0)).eps if cond is None else cond
    x, errors, _, our_sizes = np.linalg.lstsq(a, b, cond)
    if np.size(residues):
        residues = errors.reshape(np.shape(residues))[()]
    return x, residues, rank, None if sizes is None else our_sizes


def _pseudoinverse(a: np.ndarray, atol: Any, rtol: Any, return_rank: bool) -> Any:
    sizes = plainly(np.linalg.svdvals, a)
    if rtol is None:
        rtol = max(a.shape[-2:]) * np.finfo(sizes.dtype).eps
    largest = sizes[..., 0]
    cutoff = rtol + (atol or 0) / np.where(largest == 0, 1, largest)
    inverse = np.linalg.pinv(a, cutoff)
    rank = np.sum(sizes > (cutoff * largest)[..., None], axis=-1)
    return (inverse, rank) if return_rank else inverse


def _typed_pinv(a: Any, *, check_finite: bool = True) -> Any:
    a = matrices(checked(a, check_finite))
    return pseudoinverse(a, max(a.shape[-2:]) * np.finfo(result_type(a)).eps)


def _typed_pinvh(a: Any, *, lower: bool = True, check_finite: bool = True) -> Any:
    return _typed_pinv(hermitian(squares(checked(a, check_finite)), lower), check_finite=False)


@composite(linalg.pinv, typed=_typed_pinv)
def pinv(
    a: Any,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    return _pseudoinverse(checked(a, check_finite), atol, rtol, return_rank)


@composite(linalg.pinvh, typed=_typed_pinvh)
def pinvh(
    a: Any,
    atol: Any = None,
    rtol: Any = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    return _pseudoinverse(hermitian(square(a, check_finite), lower), atol, rtol, return_rank)


@composite(linalg.norm)
def norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Any:
    a = checked(a, check_finite)
    length = np.linalg.norm(a, ord, axis, keepdims)
    # This case goes to BLAS, which gives a Python float.
    is_blas = a.ndim == 1 and ord in (None, 2) and axis is None and not keepdims
    return float(length) if is_blas else length
