"""What the rules for stacks of matrices share."""

from typing import Any

import numpy as np

from adcompiler._errors import Refusal
from adcompiler._library.engine import constant as constant
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.linalg.typed import places
from adcompiler._library.numpy.products.matmul import matmulz
from adcompiler._library.registry import inert, joint, primitive


def adjoint(a: Any) -> Any:
    a = np.conjugate(a) if np.iscomplexobj(a) else np.asanyarray(a)
    return a.T if a.ndim == 2 else np.swapaxes(a, -1, -2)


def identity_like(a: Any) -> Any:
    return np.eye(a.shape[-1], dtype=a.real.dtype)


def diagonal(a: Any) -> Any:
    columns = places(a.shape[-1])
    return np.sum(np.where(columns[:, None] == columns, a, 0), axis=-1)


def lower_weights(a: Any) -> Any:
    """1 below the diagonal and a half on it."""
    columns = places(a.shape[-1])
    return (np.sign(columns[:, None] - columns) + 1).astype(a.real.dtype) / 2


def from_lower(a: Any) -> Any:
    """The Hermitian matrix that LAPACK takes a lower triangle to mean."""
    half = np.tril(a) * lower_weights(a)
    return half + adjoint(half)


def onto_lower(gradient: Any) -> Any:
    """The transpose of `from_lower`."""
    return (gradient + adjoint(gradient)) * lower_weights(gradient)


inert(identity_like, typed=identity_like)
inert(lower_weights, typed=lower_weights)


def spared(gradient: Any, *cotangents: Any) -> Any:
    """Zeros for NaN in each matrix of a stack whose cotangents are all zero."""
    is_lost = np.isnan(gradient)
    if not is_lost.any():
        return gradient
    stack = gradient.shape[:-2]
    for g in cotangents:
        if g is not None:
            is_lost &= np.all(np.reshape(g, (*stack, 1, -1)) == 0, axis=-1, keepdims=True)
    return np.where(is_lost, 0, gradient)


joint(spared, lambda g, y, gradient, *others: (g,), typed=lambda gradient, *others: gradient)


def outer(g: Any, y: Any, are_vectors: bool, is_adjoint: bool) -> Any:
    """A cotangent times the adjoint of a solution, or the adjoint of that product."""
    if are_vectors and is_adjoint:
        return mulz(np.conj(g)[..., None, :], y[..., None])
    if are_vectors:
        return mulz(g[..., None], np.conj(y)[..., None, :])
    product = matmulz(g, adjoint(y))
    return adjoint(product) if is_adjoint else product


def unless(is_special: Any, x: Any) -> Any:
    """For a typed `vjp`: NaN leaves the call to the tape."""
    return x * np.where(is_special, np.nan, 1).astype(np.finfo(x.dtype).dtype)


def refused_where(g: Any, is_undefined: Any, reason: str, advice: str) -> Any:
    """A cotangent, which must be zero for results that have no derivative."""
    if np.any(is_undefined & (g != 0)):
        raise Refusal(reason, advice)
    return g


def _undefined_tangents(g: Any, y: Any, x: Any, is_undefined: Any, reason: str, advice: str) -> Any:
    # Forward mode cannot yet know whether these results are used.
    return g * np.where(is_undefined, np.nan, 1).astype(g.dtype)


primitive(
    refused_where,
    _undefined_tangents,
    needs_values=False,
    typed=lambda g, is_undefined, reason, advice: unless(is_undefined, g),
)
