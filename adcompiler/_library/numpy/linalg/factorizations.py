"""Eigenvalue and singular value decompositions.

`ties` judges the vectors that the matrix does not determine.
"""

from typing import Any

import numpy as np
from numpy.linalg._linalg import EighResult, EigResult, SVDResult

from adcompiler._doubts import Doubt
from adcompiler._library.engine import is_same, shorter
from adcompiler._library.numpy.linalg import ties
from adcompiler._library.numpy.linalg.matrices import (
    adjoint,
    constant,
    diagonal,
    identity_like,
    onto_lower,
    refused_where,
    spared,
)
from adcompiler._library.numpy.linalg.typed import (
    as_type,
    in_double,
    matrices,
    numpy_routine,
    real_type,
    result_type,
    squares,
)
from adcompiler._library.registry import (
    composite,
    gives_union,
    inert,
    joint,
    primitive,
    special_case,
)
from adcompiler._suspicions import insist

_DEFECTIVE = (
    "cannot differentiate the eigenvalues of a matrix that has too few eigenvectors",
    "They move infinitely fast at this point. Use np.trace or np.linalg.det, or move off it.",
)
_NEARLY_DEFECTIVE = Doubt(
    "the eigenvectors are nearly parallel, so the derivative has lost most of its digits",
    "Call a function of the whole matrix, such as np.trace or scipy.linalg.expm.",
)


def _gaps(values: Any) -> Any:
    gaps = values[..., None, :] - values[..., None]
    return np.where(np.eye(values.shape[-1], dtype=bool), np.inf, gaps)


def _over_gaps(torques: Any, values: Any, g_values: Any, *g_vectors: Any) -> Any:
    return torques * ties.rates(torques, _gaps(values), values, g_values, *g_vectors)


def _skew(a: Any) -> Any:
    return a - adjoint(a)


def _diagonal_matrix(g_values: Any, values: Any) -> Any:
    eye = identity_like(values)
    if g_values is None:
        return 0 * eye
    return ties.of_values(values, g_values)[..., None, :] * eye


def _overlaps(vectors: Any, g: Any) -> Any:
    return np.sum(np.conj(vectors) * g, axis=-2, keepdims=True)


def _with_phase_fixed(g: Any, vectors: Any, row: Any, pull: Any) -> Any:
    """LAPACK turns each complex vector until one entry is real. `pull` is the angle's cotangent."""
    is_pivot = np.arange(vectors.shape[-2])[:, None] == row
    is_usable = is_pivot & (abs(vectors.real) > np.finfo(vectors.dtype).eps ** 0.5)
    return g - 1j * pull * np.where(is_usable, 1 / np.where(is_usable, vectors.real, 1), 0)


def eigh_vjp(g: Any, y: Any, a: Any, UPLO: str = "L") -> tuple[Any]:
    (g_values, g_vectors), (values, vectors) = g, y
    is_lower = UPLO.upper() == "L"
    if g_vectors is None:
        left = vectors * ties.of_values(values, g_values)[..., None, :]
    else:
        if np.iscomplexobj(vectors):
            row, pull = 0 if is_lower else a.shape[-1] - 1, _overlaps(vectors, g_vectors).imag
            g_vectors = _with_phase_fixed(g_vectors, vectors, row, pull)
        torques = _skew(adjoint(vectors) @ g_vectors)
        inner = _diagonal_matrix(g_values, values)
        left = vectors @ (inner + _over_gaps(torques, values, g_values, g_vectors) / 2)
    lower = onto_lower(left @ adjoint(vectors))
    return (spared(lower if is_lower else adjoint(lower), *g),)


def _typed_eigh(a: Any, UPLO: str = "L") -> Any:
    a = squares(a)
    values, vectors = np.linalg.eigh(in_double(a), {"L": "L", "U": "U"}[UPLO.upper()])  # type: ignore[call-overload]
    return EighResult(as_type(values, real_type(result_type(a))), as_type(vectors, result_type(a)))


def _eigh_result(a: Any, UPLO: str = "L") -> Any:
    vectors = as_type(squares(a), result_type(squares(a)))
    return EighResult(vectors[..., 0].real, vectors)


def _run_eigh(y: Any, a: Any, UPLO: str, *, used: Any) -> Any:
    half, code = "_lo" if UPLO == "L" else "_up", a.dtype.char
    if not used[1]:
        return *numpy_routine("eigvalsh" + half, code + "->d", [a], y[:1]), None
    return numpy_routine("eigh" + half, code + "->d" + code, [a], y)


joint(
    np.linalg.eigh,
    eigh_vjp,
    marks_unused=True,
    typed=_typed_eigh,
    result=_eigh_result,
    machine=_run_eigh,
)


def _eigvalsh_vjp(g: Any, y: Any, a: Any, UPLO: Any = "L") -> Any:
    return eigh_vjp((g, None), np.linalg.eigh(a, UPLO), a, UPLO)[0]


primitive(np.linalg.eigvalsh, _eigvalsh_vjp, typed=lambda a, UPLO="L": np.linalg.eigh(a, UPLO)[0])


def _is_defective(values: Any, vectors: Any) -> Any:
    """Rounding splits a defective eigenvalue by far more than it does any other."""
    gaps, closeness = abs(_gaps(values)), ties.closeness(values)
    is_repeated = np.any(gaps <= ties.rounding(values)[..., None], axis=(-2, -1))
    if not np.any(gaps <= closeness**0.25 * np.max(abs(values), initial=1)):
        return is_repeated
    condition = np.linalg.cond(vectors)
    is_defective = is_repeated & (condition > np.finfo(vectors.dtype).eps ** -0.5)
    if np.any(~is_defective & (condition * closeness > 1)):
        insist(_NEARLY_DEFECTIVE)
    return is_defective


def _may_be_defective(values: Any, vectors: Any) -> Any:
    """By a bound on the condition of the vectors, each of which has a length of 1."""
    squares = values.shape[-1] * np.sum(abs(np.linalg.inv(constant(vectors))) ** 2, (-2, -1))
    return np.asarray(squares * ties.closeness(values) ** 2 > 1)


inert(_is_defective, typed=_may_be_defective)


def _eig_vjp(g: Any, y: Any, a: Any) -> tuple[Any]:
    (g_values, g_vectors), (values, vectors) = g, y
    inner = _diagonal_matrix(g_values, values)
    if g_vectors is not None:
        given, overlaps = g_vectors, _overlaps(vectors, g_vectors)
        g_vectors = g_vectors - vectors * overlaps.real  # each keeps a length of 1
        if np.iscomplexobj(vectors):
            row = np.argmax(abs(vectors.real) * (vectors.imag == 0), axis=-2, keepdims=True)
            g_vectors = _with_phase_fixed(g_vectors, vectors, row, overlaps.imag)
        inner = inner + _over_gaps(adjoint(vectors) @ g_vectors, np.conj(values), g_values, given)
    is_defective = _is_defective(values, vectors)[..., None, None]
    basis = np.where(is_defective, identity_like(a), adjoint(vectors))
    return (np.linalg.solve(basis, refused_where(inner, is_defective, *_DEFECTIVE) @ basis),)


def complex_pairs(a: Any) -> tuple[Any, Any]:
    """`np.linalg.eig`, with types that do not depend on the values."""
    values, vectors = np.linalg.eig(a)
    return values.astype(complex), vectors.astype(complex)


def _run_complex_pairs(y: Any, a: Any, *, used: Any) -> Any:
    if not np.isfinite(np.sum(abs(a))):
        raise np.linalg.LinAlgError
    if not used[1]:
        return *numpy_routine("eigvals", a.dtype.char + "->D", [a], y[:1]), None
    return numpy_routine("eig", a.dtype.char + "->DD", [a], y)


joint(
    complex_pairs,
    _eig_vjp,
    marks_unused=True,
    result=lambda a: (a[..., 0].astype(complex), a.astype(complex)),
    machine=_run_complex_pairs,
)
_MAY_BE_REAL = np.linalg.eigvals([[1.0]]).dtype.kind == "f"  # in this version of NumPy


@gives_union
def _typed_eig(a: Any) -> Any:
    a = squares(a)
    (values, vectors), dtype = complex_pairs(in_double(a)), result_type(a)
    if _MAY_BE_REAL and dtype.kind == "f" and np.all(values.imag == 0):
        return EigResult(values.real.astype(dtype), vectors.real.astype(dtype))
    dtype = np.result_type(dtype, 1j)
    return EigResult(as_type(values, dtype), as_type(vectors, dtype))


joint(np.linalg.eig, _eig_vjp, marks_unused=True, typed=_typed_eig)


@composite(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return np.linalg.eig(a)[0]


def without_complement(basis: Any, g: Any, count: int, is_idle: bool) -> tuple[Any, Any]:
    """The first columns of a unitary matrix, with the whole one's cotangent moved onto them."""
    kept = basis[..., :count]
    if g is None:
        return kept, np.zeros_like(kept)
    if is_same(basis.shape[-1], count):
        return kept, g
    rest, g_kept, g_rest = basis[..., count:], g[..., :count], g[..., count:]
    if rest.shape[-1] > 1 or np.iscomplexobj(basis):  # otherwise the others leave it no freedom
        g_rest = ties.of_completion(rest, g_rest, is_idle)
    return kept, g_kept - rest @ (adjoint(g_rest) @ kept)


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
    is_square, is_tall = is_same(rows, columns), is_same(count, columns)
    uses_vectors = g[0] is not None or g[2] is not None
    is_idle, is_complex = ties.are_zero(*g), np.iscomplexobj(a)
    u, gu = without_complement(y[0], g[0], count, is_idle)
    v, gv = without_complement(
        adjoint(y[2]), None if g[2] is None else adjoint(g[2]), count, is_idle
    )
    inner, eye = _diagonal_matrix(g[1], s), identity_like(s)
    if not uses_vectors:
        return ((u * diagonal(inner)[..., None, :]) @ adjoint(v),)
    if is_complex:
        pull = (_overlaps(u, gu) + _overlaps(v, gv)).imag
        if is_tall:
            gv = _with_phase_fixed(gv, v, 0, pull)
        else:
            gu = _with_phase_fixed(gu, u, 0, pull)
    left, right = adjoint(u) @ gu, adjoint(v) @ gv
    together = _over_gaps(_skew(left + right), s, g[1], gu, gv)
    # Left and right vectors also turn in opposite ways, at one over the sum of their values.
    opposed, sums = _skew(left - right), s[..., None, :] + s[..., None]
    torques = abs(opposed)
    if not is_square:
        # The longer ones turn out of their span too, at one over their own value.
        outward = gu - u @ left if is_tall else gv - v @ right
        torques = torques + np.sum(abs(outward), axis=-2, keepdims=True) * eye
    elif not is_complex:
        sums = np.where(eye == 1, np.inf, sums)
    rates = ties.rates(torques, sums, s, g[1], gu, gv)
    gradient = u @ (inner + (together + opposed * rates) / 2) @ adjoint(v)
    if is_square:
        return (gradient,)
    outward = outward * 2 * diagonal(rates)[..., None, :]
    return (gradient + (outward @ adjoint(v) if is_tall else u @ adjoint(outward)),)


def _typed_svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian:
        return _other_svd(a, full_matrices, compute_uv, hermitian)
    a = matrices(a)
    u, s, vh = np.linalg.svd(in_double(a), bool(full_matrices and compute_uv))
    s, dtype = as_type(s, real_type(result_type(a))), result_type(a)
    return SVDResult(as_type(u, dtype), s, as_type(vh, dtype)) if compute_uv else s


def _svd_result(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    a = matrices(a)
    stack, (rows, columns), dtype = a.shape[:-2], a.shape[-2:], result_type(a)
    count = shorter(rows, columns)
    s = np.zeros((*stack, count), real_type(dtype))
    u = np.zeros((*stack, rows, rows if full_matrices else count), dtype)
    vh = np.zeros((*stack, columns if full_matrices else count, columns), dtype)
    return SVDResult(u, s, vh) if compute_uv else s


def _run_svd(y: Any, a: Any, full_matrices: bool, *, used: Any) -> Any:
    code = a.dtype.char
    if not (used[0] or used[2]):
        return None, *numpy_routine("svd", code + "->d", [a], y[1:2]), None
    if not np.isfinite(np.sum(a)):
        raise np.linalg.LinAlgError  # LAPACK may never return
    name = "svd_f" if full_matrices else "svd_s"
    return numpy_routine(name, code + "->" + code + "d" + code, [a], y)


joint(
    np.linalg.svd,
    _svd_vjp,
    marks_unused=True,
    typed=_typed_svd,
    result=_svd_result,
    machine=_run_svd,
)


def _is_other_svd(
    a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False
) -> bool:
    return hermitian or not compute_uv


def _singular_values(a: Any) -> Any:
    """At an infinite element they are NaN, and LAPACK's search for the vectors may never end."""
    if a.ndim < 2 or not np.isinf(a).any():
        return np.linalg.svd(a, False)[1]
    is_lost = np.isinf(a).any((-2, -1), keepdims=True)
    lost = np.sum(np.where(is_lost, np.nan * a.real, 0), (-2, -1))
    return np.linalg.svd(np.where(is_lost, 0, a), False)[1] + lost[..., None]


@special_case(np.linalg.svd, when=_is_other_svd)
def _other_svd(
    a: Any, full_matrices: Any = True, compute_uv: Any = True, hermitian: Any = False
) -> Any:
    if not hermitian:
        return _singular_values(np.asarray(a))
    values, vectors = np.linalg.eigh(a)
    order = np.argsort(np.abs(values))[..., ::-1]
    values = np.take_along_axis(values, order, -1)
    if not compute_uv:
        return np.abs(values)
    u = np.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, np.abs(values), adjoint(np.where(values[..., None, :] < 0, -u, u)))


def decomposed(like: Any, a: Any, *factors: Any) -> tuple[Any, ...]:
    """Factors of `a` that were found some other way, with the derivatives of `like`'s own.

    Differentiating `like(a)` in their place would not do: at a tie it may choose another basis.
    """
    return tuple([np.array(factor) for factor in factors])


def _decomposed_vjp(g: Any, y: Any, like: Any, a: Any, *factors: Any) -> tuple[Any, Any]:
    vjps = {np.linalg.eigh: eigh_vjp, np.linalg.eig: _eig_vjp, np.linalg.svd: _svd_vjp}
    return None, vjps[like](g, y, a)[0]


joint(decomposed, _decomposed_vjp, marks_unused=True)
