"""Pseudoinverses and least squares."""

from typing import Any

import numpy as np

from adcompiler._library.numpy.linalg.matrices import adjoint, constant, from_lower
from adcompiler._library.registry import composite, inert, primitive

inert(np.linalg.matrix_rank)


def pseudoinverse(a: Any, cutoff: Any) -> Any:
    """Of a matrix whose discarded singular values are zero but for rounding."""
    return np.linalg.pinv(a, cutoff)


def _pseudoinverse_vjp(g: Any, y: Any, a: Any, cutoff: Any) -> Any:
    """Keeps every product as small as the shorter side allows."""
    yh, gh = adjoint(y), adjoint(g)
    if a.shape[-2] < a.shape[-1]:
        return adjoint(_pseudoinverse_vjp(gh, yh, adjoint(a), cutoff))
    rows, columns = gh @ (y @ yh), yh @ (y @ gh)
    return rows - a @ (y @ rows) + columns - columns @ (y @ a) - yh @ (g @ yh)


primitive(pseudoinverse, _pseudoinverse_vjp)
_UNSET: Any = object()


@composite(np.linalg.pinv)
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


@composite(np.linalg.lstsq)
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
