"""Eigenvalue, singular value and QR decompositions.

A vector that the matrix does not determine has no derivative, so using one is refused.
"""

from typing import Any

import numpy as np
from numpy.linalg._linalg import SVDResult

from adcompiler._errors import Refusal
from adcompiler._library.numpy.linalg.matrices import (
    adjoint,
    from_lower,
    identity_like,
    onto_lower,
    refused_where,
    spared,
)
from adcompiler._library.registry import composite, inert, joint, primitive, special_case

_REPEATED = (
    "cannot differentiate the vectors that belong to a repeated eigenvalue or singular value",
    "The matrix does not determine them. Use the values alone, move off this point, "
    "or call a matrix function such as scipy.linalg.expm.",
)
_DEFECTIVE = (
    "cannot differentiate the eigenvalues of a matrix that has too few eigenvectors",
    "They move infinitely fast at this point. Use np.trace or np.linalg.det, or move off it.",
)
_DEFICIENT = (
    "cannot differentiate this factor of a matrix that does not have full rank",
    "The matrix does not determine it. Use np.linalg.pinv, or only the leading singular vectors.",
)
_COMPLEMENT = (
    "cannot differentiate the vectors that only complete a basis",
    "The matrix does not determine them. Pass full_matrices=False to svd, or mode='reduced' to qr.",
)


def _rounding(values: Any) -> Any:
    """How far apart LAPACK may put values that are equal."""
    largest = np.max(abs(values), axis=-1, keepdims=True, initial=0)
    return (16 + values.shape[-1]) * np.finfo(values.dtype).eps * largest


def _coincide(values: Any) -> Any:
    return abs(values[..., None, :] - values[..., None]) <= _rounding(values)[..., None]


def _is_repeated(values: Any) -> Any:
    return np.sum(_coincide(values), axis=-1) > 1


def _is_negligible(values: Any) -> Any:
    return abs(values) <= _rounding(values)


inert(_coincide, _is_repeated, _is_negligible)


def _reciprocal(x: Any, is_zero: Any) -> Any:
    return np.where(is_zero, 0, 1 / np.where(is_zero, 1, x))


def _over_gaps(values: Any) -> Any:
    return _reciprocal(values[..., None, :] - values[..., None], _coincide(values))


def _diagonal_matrix(g_values: Any, values: Any, uses_vectors: bool) -> Any:
    eye = identity_like(values)
    if g_values is None:
        return 0 * eye
    if uses_vectors:
        # In V f(w) V', where f is zero, the vectors matter although their cotangent is zero.
        g_values = refused_where(g_values, _is_repeated(values), *_REPEATED)
    return g_values[..., None, :] * eye


def _overlaps(vectors: Any, g: Any) -> Any:
    return np.sum(np.conj(vectors) * g, axis=-2, keepdims=True)


def _with_phase_fixed(g: Any, vectors: Any, row: Any, pull: Any) -> Any:
    """LAPACK turns each complex vector until one entry is real. `pull` is the angle's cotangent."""
    is_pivot = np.arange(vectors.shape[-2])[:, None] == row
    is_usable = is_pivot & (abs(vectors.real) > np.finfo(vectors.dtype).eps ** 0.5)
    return g - 1j * pull * _reciprocal(vectors.real, ~is_usable)


def _eigh_vjp(g: Any, y: Any, a: Any, UPLO: str = "L") -> tuple[Any]:
    (g_values, g_vectors), (values, vectors) = g, y
    is_lower = UPLO.upper() == "L"
    inner = _diagonal_matrix(g_values, values, g_vectors is not None)
    if g_vectors is not None:
        g_vectors = refused_where(g_vectors, _is_repeated(values)[..., None, :], *_REPEATED)
        if np.iscomplexobj(vectors):
            row, pull = 0 if is_lower else a.shape[-1] - 1, _overlaps(vectors, g_vectors).imag
            g_vectors = _with_phase_fixed(g_vectors, vectors, row, pull)
        inner = inner + _over_gaps(values) * (adjoint(vectors) @ g_vectors)
    lower = onto_lower(vectors @ inner @ adjoint(vectors))
    return (spared(lower if is_lower else adjoint(lower), *g),)


joint(np.linalg.eigh, _eigh_vjp, marks_unused=True)


def _eigvalsh_vjp(g: Any, y: Any, a: Any, UPLO: Any = "L") -> Any:
    return _eigh_vjp((g, None), np.linalg.eigh(a, UPLO), a, UPLO)[0]


# Not a composite: compiled forward mode would take the vectors of `eigh` to be in use.
primitive(np.linalg.eigvalsh, _eigvalsh_vjp)


def _is_defective(values: Any, vectors: Any) -> Any:
    is_repeated = _is_repeated(values).any(axis=-1)
    if not is_repeated.any():
        return is_repeated
    return is_repeated & (np.linalg.cond(vectors) > np.finfo(vectors.dtype).eps ** -0.5)


inert(_is_defective)


def _eig_vjp(g: Any, y: Any, a: Any) -> tuple[Any]:
    (g_values, g_vectors), (values, vectors) = g, y
    inner = _diagonal_matrix(g_values, values, g_vectors is not None)
    if g_vectors is not None:
        g_vectors = refused_where(g_vectors, _is_repeated(values)[..., None, :], *_REPEATED)
        overlaps = _overlaps(vectors, g_vectors)
        g_vectors = g_vectors - vectors * overlaps.real  # each keeps a length of 1
        if np.iscomplexobj(vectors):
            row = np.argmax(abs(vectors.real) * (vectors.imag == 0), axis=-2, keepdims=True)
            g_vectors = _with_phase_fixed(g_vectors, vectors, row, overlaps.imag)
        inner = inner + np.conj(_over_gaps(values)) * (adjoint(vectors) @ g_vectors)
    is_defective = _is_defective(values, vectors)[..., None, None]
    basis = np.where(is_defective, identity_like(a), adjoint(vectors))
    return (np.linalg.solve(basis, refused_where(inner, is_defective, *_DEFECTIVE) @ basis),)


joint(np.linalg.eig, _eig_vjp, marks_unused=True)


@composite(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return np.linalg.eig(a)[0]


def _without_complement(basis: Any, g: Any, count: int) -> tuple[Any, Any]:
    """The first columns of a unitary matrix, with the whole one's cotangent moved onto them."""
    kept = basis[..., :count]
    if g is None:
        return kept, np.zeros_like(kept)
    spare = basis.shape[-1] - count
    if not spare:
        return kept, g
    g_kept, g_rest = g[..., :count], g[..., count:]
    if spare == 1 and not np.iscomplexobj(basis):  # the others leave it no freedom
        return kept, g_kept - basis[..., count:] @ (adjoint(g_rest) @ kept)
    # The sum is zero. It is here so that forward mode, too, meets the refusal.
    return kept, g_kept + np.sum(refused_where(g_rest, True, *_COMPLEMENT), -1, keepdims=True)


def _svd_vjp(
    g: Any,
    y: Any,
    a: Any,
    full_matrices: Any = True,
    compute_uv: Any = True,
    hermitian: Any = False,
) -> tuple[Any]:
    s = y[1]
    count, (rows, columns) = s.shape[-1], a.shape[-2:]
    uses_vectors = g[0] is not None or g[2] is not None
    u, gu = _without_complement(y[0], g[0], count)
    v, gv = _without_complement(adjoint(y[2]), None if g[2] is None else adjoint(g[2]), count)
    inner = _diagonal_matrix(g[1], s, uses_vectors)
    if not uses_vectors:
        return (u @ inner @ adjoint(v),)
    is_repeated, is_zero = _is_repeated(s)[..., None, :], _is_negligible(s)[..., None, :]
    is_complex = np.iscomplexobj(a)
    gu, gv = refused_where(gu, is_repeated, *_REPEATED), refused_where(gv, is_repeated, *_REPEATED)
    gu = refused_where(gu, is_zero & (rows > count or is_complex), *_DEFICIENT)
    gv = refused_where(gv, is_zero & (columns > count or is_complex), *_DEFICIENT)
    if rows != columns:
        # As in `_diagonal_matrix`: U f(s) V' needs the vectors of a zero singular value.
        inner = refused_where(inner, is_zero, *_DEFICIENT)
    if is_complex:
        pull = (_overlaps(u, gu) + _overlaps(v, gv)).imag
        if rows >= columns:
            gv = _with_phase_fixed(gv, v, 0, pull)
        else:
            gu = _with_phase_fixed(gu, u, 0, pull)
    left, right = adjoint(u) @ gu, adjoint(v) @ gv
    skew_left, skew_right = left - adjoint(left), right - adjoint(right)
    over_sums = _reciprocal(s[..., None, :] + s[..., None], is_zero & is_zero.mT)
    turning = (skew_left + skew_right) * _over_gaps(s) + (skew_left - skew_right) * over_sums
    gradient = u @ (inner + turning / 2) @ adjoint(v)
    over_s = _reciprocal(s[..., None, :], is_zero)
    if rows > count:
        gradient = gradient + ((gu - u @ left) * over_s) @ adjoint(v)
    if columns > count:
        gradient = gradient + u @ adjoint((gv - v @ right) * over_s)
    return (gradient,)


joint(np.linalg.svd, _svd_vjp, marks_unused=True)


def _is_other_svd(
    a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False
) -> bool:
    return hermitian or not compute_uv


@special_case(np.linalg.svd, when=_is_other_svd)
def _other_svd(
    a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False
) -> Any:
    if not hermitian:
        return np.linalg.svd(a, full_matrices=False)[1]
    values, vectors = np.linalg.eigh(a)
    order = np.argsort(np.abs(values))[..., ::-1]
    values = np.take_along_axis(values, order, -1)
    if not compute_uv:
        return np.abs(values)
    u = np.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, np.abs(values), adjoint(np.where(values[..., None, :] < 0, -u, u)))


def _qr_vjp(g: Any, y: Any, a: Any, mode: str = "reduced") -> tuple[Any]:
    count = min(a.shape[-2:])
    r = y[1][..., :count, :count]
    is_singular = np.any(np.diagonal(r, 0, -2, -1) == 0, axis=-1)[..., None, None]
    r = np.where(is_singular, identity_like(r), r)
    q, gq = _without_complement(y[0], refused_where(g[0], is_singular, *_DEFICIENT), count)
    gr = np.triu(refused_where(g[1], is_singular, *_DEFICIENT)[..., :count, :])
    beyond = gr[..., count:]  # a wide matrix's further columns are only multiplied by Q'
    gq = gq + a[..., count:] @ adjoint(beyond)
    mixed = from_lower(r @ adjoint(gr[..., :count]) - adjoint(gq) @ q)
    leading = adjoint(np.linalg.solve(r, adjoint(gq + q @ mixed)))
    return (spared(np.concatenate([leading, q @ beyond], axis=-1), *g),)


joint(np.linalg.qr, _qr_vjp)


@special_case(np.linalg.qr, when=lambda a, mode="reduced": mode not in ("reduced", "complete"))
def _other_qr(a: Any, mode: str) -> Any:
    if mode == "r":
        return np.linalg.qr(a)[1]
    np.linalg.qr(np.eye(1), mode)  # type: ignore[call-overload]  # raises if there is no such mode
    raise Refusal(f"cannot differentiate np.linalg.qr with mode={mode!r}", "Use mode='reduced'.")
