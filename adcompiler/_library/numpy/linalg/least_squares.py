"""Pseudoinverses and least squares."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_known, is_less, is_same, same_length, seldom, shorter
from adcompiler._library.numpy.linalg import lapack, ties
from adcompiler._library.numpy.linalg.matrices import adjoint, constant, from_lower
from adcompiler._library.numpy.linalg.norms import squared_size
from adcompiler._library.numpy.linalg.triangles import triangular
from adcompiler._library.numpy.linalg.typed import (
    as_type,
    in_double,
    matrices,
    real_type,
    result_type,
)
from adcompiler._library.registry import composite, inert, joint, primitive

inert(np.linalg.matrix_rank)


def pseudoinverse(a: Any, cutoff: Any) -> Any:
    """Of a matrix whose discarded singular values are zero but for rounding."""
    return np.linalg.pinv(a, cutoff)


def _pseudoinverse_vjp(g: Any, y: Any, a: Any, cutoff: Any) -> Any:
    """Keeps every product as small as the shorter side allows."""
    yh, gh = adjoint(y), adjoint(g)
    if is_less(a.shape[-2], a.shape[-1]):
        return adjoint(_pseudoinverse_vjp(gh, yh, adjoint(a), cutoff))
    rows, columns = gh @ (y @ yh), yh @ (y @ gh)
    return rows - a @ (y @ rows) + columns - columns @ (y @ a) - yh @ (g @ yh)


def _run_pseudoinverse(y: Any, a: Any, cutoff: Any) -> Any:
    u, s, vh = np.linalg.svd(a, False)
    return adjoint(vh) @ (np.where(s > cutoff * s[..., :1], 1 / s, 0)[..., None] * adjoint(u))


def _typed_pseudoinverse(a: Any, cutoff: Any) -> Any:
    a = as_type(matrices(a), result_type(matrices(a)))
    if is_less(*a.shape[-2:]):
        return adjoint(pseudoinverse(adjoint(a), cutoff))
    return pseudoinverse(a, cutoff)


primitive(
    pseudoinverse,
    _pseudoinverse_vjp,
    typed=_typed_pseudoinverse,
    result=lambda a, cutoff: adjoint(a),
    machine=_run_pseudoinverse,
)
_UNSET: Any = object()


def _typed_pinv(a: Any, *, hermitian: bool = False) -> Any:
    """With the usual cutoff, whatever is discarded is rounding."""
    return pseudoinverse(from_lower(matrices(a)) if hermitian else a, 1e-15)


def pinv_result(a: Any, *args: Any, **options: Any) -> Any:
    return as_type(adjoint(matrices(a)), result_type(matrices(a)))


@composite(np.linalg.pinv, typed=_typed_pinv, result=pinv_result)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    sizes = np.linalg.svd(constant(a), compute_uv=False, hermitian=hermitian)
    a = from_lower(np.asarray(a)) if hermitian else np.asarray(a)
    rounding = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else rounding if rtol is None else rtol
    elif rtol is not _UNSET:
        raise ValueError("give either rcond or rtol, not both")
    is_kept = sizes > np.asarray(rcond)[..., None] * sizes[..., :1]
    if np.all(is_kept | (sizes <= rounding * sizes[..., :1])):
        return pseudoinverse(a, rcond)
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return adjoint(vh) @ ((is_kept / np.where(is_kept, s, 1))[..., None] * adjoint(u))


def gram_solved(a: Any, b: Any, r: Any) -> Any:
    """The solution with `a' a`, from the constant triangular factor of `a`."""
    return triangular(r, triangular(r, b, False, True), False, False)


def _gram_solved_vjp(g: Any, y: Any, a: Any, b: Any, r: Any) -> tuple[Any, Any]:
    gb = gram_solved(a, g, r)
    return -((a @ y) @ adjoint(gb) + (a @ gb) @ adjoint(y)), gb


joint(
    gram_solved,
    _gram_solved_vjp,
    result=lambda a, b, r: b,
    machine=lambda y, a, b, r: triangular(r, triangular(r, b, False, True), False, False),
)


def singular_values(a: Any, known: Any) -> Any:
    """Those of a matrix that is not wide, which were found some other way."""
    return known.copy()


def _singular_values_vjp(g: Any, y: Any, a: Any, known: Any) -> Any:
    u, s, vh = np.linalg.svd(a, False)
    return (u * ties.of_values(s, g)) @ vh


primitive(
    singular_values, _singular_values_vjp, result=lambda a, known: known, machine=lambda y, a, s: s
)


def _typed_lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, Any, Any, Any]:
    """At full rank, one QR factorisation serves the value and every derivative."""
    a, given = matrices(a), np.asarray(b)
    if a.ndim != 2 or given.ndim not in (1, 2):
        raise np.linalg.LinAlgError
    same_length(len(a), len(given))
    dtype, count = result_type(a, given), shorter(*a.shape)
    a = in_double(as_type(a, dtype))
    b = as_type(given if given.ndim == 2 else given[:, None], a.dtype)
    is_wide = is_same(count, len(a)) and not is_same(count, a.shape[1])
    tall = adjoint(a) if is_wide else a
    packed = packed_qr(tall if is_wide else np.concatenate([a, b], axis=1))
    r, eps = np.triu(packed[:count, :count]), np.finfo(a.dtype).eps
    sizes, cutoff = np.linalg.svd(r, compute_uv=False), eps * len(tall) if rcond is None else rcond
    is_kept = sizes > 2 * max(cutoff, eps) * sizes[0]
    if is_deficient := seldom(not is_kept[-1], "least squares without full rank"):
        # Whatever is discarded must be rounding, and no value may be near the cutoff.
        if not np.all(is_kept | (2 * sizes < min(cutoff, eps * len(tall)) * sizes[0])):
            raise np.linalg.LinAlgError
        x = pseudoinverse(a, cutoff) @ b
    elif is_wide:
        x = tall @ gram_solved(tall, b, r)
    else:
        # Whatever the constant `x` is, adding this correction to it gives the solution.
        x = triangular(r, packed[:count, count:], False, False)
        x = x + gram_solved(a, adjoint(a) @ (b - a @ x), r)
    squares = np.zeros(0) if is_same(count, len(a)) else np.sum(squared_size(b - a @ x), axis=0)
    if not is_known(is_deficient):
        squares = squares[: len(squares) * int(not is_deficient)]
    x, real = as_type(x if given.ndim == 2 else x[:, 0], dtype), real_type(dtype)
    rank = np.int32(np.sum(is_kept))
    return x, as_type(squares, real), rank, as_type(singular_values(tall, sizes), real)


def packed_qr(a: Any) -> Any:
    """Its upper triangle is R."""
    return np.linalg.qr(a, "raw")[0].T


inert(packed_qr, result=lambda a: a, machine=lambda y, a: lapack.reflections(a, min(a.shape))[0].T)


@composite(np.linalg.lstsq, typed=_typed_lstsq)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, Any, Any, Any]:
    a, b = np.asarray(a), np.asarray(b)
    solution, residuals, rank, sizes = np.linalg.lstsq(constant(a), constant(b), rcond)
    a = a.astype(solution.dtype, copy=False)
    # Between the last singular value that was kept and the next.
    cutoff = 0.0 if rank == len(sizes) else (sizes[rank] + sizes[max(rank - 1, 0)]) / 2
    solution = np.linalg.pinv(a, cutoff / sizes[0] if cutoff else 0.0) @ b
    if residuals.size:
        errors = b - a @ solution
        residuals = np.sum(np.real(errors * np.conj(errors)), axis=0).reshape(residuals.shape)
    return solution, residuals, rank, np.linalg.svdvals(a)
