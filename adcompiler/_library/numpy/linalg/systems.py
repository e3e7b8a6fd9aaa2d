"""Inverses, determinants and linear systems."""

from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.linalg.matrices import (
    adjoint,
    constant,
    from_lower,
    identity_like,
    lower_weights,
    onto_lower,
    spared,
)
from adcompiler._library.numpy.products.matmul import matmulz
from adcompiler._library.registry import composite, inert, joint, primitive

inert(np.linalg.matrix_rank)


def _inv_vjp(g: Any, y: Any, a: Any, *, signature: Any = None) -> Any:
    return spared(-adjoint(y) @ g @ adjoint(y), g)


# `np.linalg.cond` calls the second, which does not raise at a singular matrix.
primitive(np.linalg.inv, _inv_vjp, also=(_umath_linalg.inv,))


def _solve_vjp(g: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    is_vector = np.ndim(b) == 1
    if is_vector:
        g, y = g[..., None], y[..., None]
    gb = spared(np.linalg.solve(adjoint(np.asarray(a)), g), g)
    return -matmulz(gb, adjoint(y)), gb[..., 0] if is_vector else gb


joint(np.linalg.solve, _solve_vjp)


def _cholesky_vjp(g: Any, y: Any, a: Any, *, upper: bool = False) -> Any:
    if upper:
        return adjoint(_cholesky_vjp(adjoint(g), adjoint(y), a))
    transposed = adjoint(y)
    half = np.linalg.solve(transposed, (transposed @ np.tril(g)) * lower_weights(y))
    return spared(onto_lower(np.linalg.solve(transposed, adjoint(half))), g)


primitive(np.linalg.cholesky, _cholesky_vjp)


def _products_without(s: Any, left_out: Any) -> Any:
    return np.prod(np.where(left_out, 1, s), axis=-1)


def cofactors(a: Any) -> Any:
    """The derivative of the determinant, at singular matrices too."""
    determinant = np.linalg.det(a)[..., None, None]
    is_singular = abs(determinant) < np.finfo(determinant.dtype).tiny
    found = determinant * np.linalg.inv(np.where(is_singular, identity_like(a), a)).mT
    if is_singular.any():
        chosen = is_singular[..., 0, 0] & np.isfinite(a).all(axis=(-2, -1))
        u, s, vh = np.linalg.svd(a[chosen])
        others = _products_without(s[:, None, :], np.eye(s.shape[-1], dtype=bool))
        phase = np.linalg.det(u @ vh)[:, None, None]
        found[chosen] = phase * np.conj((u * others[:, None, :]) @ vh)
    return found


def _is_well_conditioned(a: Any) -> bool:
    finite = a[np.isfinite(a).all(axis=(-2, -1))]
    return not finite.size or bool(np.all(np.linalg.cond(finite) < np.finfo(a.dtype).eps ** -0.25))


inert(_is_well_conditioned)


def _cofactors_vjp(g: Any, y: Any, a: Any) -> Any:
    """The determinant's second derivative is symmetric, so it is its own transpose."""
    if _is_well_conditioned(a):
        inverse, y = adjoint(np.linalg.inv(a)), np.conj(y)
        return spared(y * np.sum(inverse * g, (-2, -1), keepdims=True) - y @ g.mT @ inverse, g)
    # The difference above would cancel. In the singular vectors' bases nothing is divided.
    u, s, vh = np.linalg.svd(a)
    eye = np.eye(s.shape[-1], dtype=bool)
    pairs = np.where(eye, 0, _products_without(s[..., None, None, :], eye[:, None] | eye))
    turned = u.mT @ g @ vh.mT
    diagonal = pairs @ np.diagonal(turned, 0, -2, -1)[..., None]
    phase = np.conj(np.linalg.det(u @ vh))[..., None, None]
    return phase * (u @ (diagonal * eye - pairs * turned.mT) @ vh)


primitive(cofactors, _cofactors_vjp)
primitive(np.linalg.det, lambda g, y, a: mulz(g[..., None, None], np.conj(cofactors(a))))


def _slogdet_vjp(g: Any, y: Any, a: Any) -> tuple[Any]:
    weight = g[1] + 1j * np.imag(np.conj(y[0]) * g[0]) if np.iscomplexobj(a) else g[1]
    is_singular = (y[0] == 0)[..., None, None]
    inverse = np.linalg.inv(np.where(is_singular, identity_like(a), a))
    return (mulz(weight[..., None, None], np.where(is_singular, np.nan, adjoint(inverse))),)


joint(np.linalg.slogdet, _slogdet_vjp)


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
