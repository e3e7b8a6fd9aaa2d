"""What the rules for stacks of matrices share."""

from typing import Any

import numpy as np

from adcompiler._errors import Refusal
from adcompiler._library.engine import constant as constant
from adcompiler._library.registry import inert, joint, primitive


def adjoint(a: Any) -> Any:
    return np.swapaxes(np.conjugate(a) if np.iscomplexobj(a) else a, -1, -2)


def identity_like(a: Any) -> Any:
    return np.eye(a.shape[-1], dtype=a.real.dtype)


def lower_weights(a: Any) -> Any:
    """1 below the diagonal and a half on it."""
    return np.tri(a.shape[-1], dtype=a.real.dtype) - identity_like(a) / 2


def from_lower(a: Any) -> Any:
    """The Hermitian matrix that LAPACK takes a lower triangle to mean."""
    half = np.where(np.tri(a.shape[-1], dtype=bool), a, 0) * lower_weights(a)
    return half + adjoint(half)


def onto_lower(gradient: Any) -> Any:
    """The transpose of `from_lower`."""
    return (gradient + adjoint(gradient)) * lower_weights(gradient)


inert(identity_like, lower_weights)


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


joint(spared, lambda g, y, gradient, *cotangents: (g,))


def refused_where(g: Any, is_undefined: Any, reason: str, advice: str) -> Any:
    """A cotangent, which must be zero for results that have no derivative."""
    if np.any(is_undefined & (g != 0)):
        raise Refusal(reason, advice)
    return g


def _undefined_tangents(g: Any, y: Any, x: Any, is_undefined: Any, reason: str, advice: str) -> Any:
    # Forward mode cannot yet know whether these results are used.
    return g * np.where(is_undefined, np.nan, 1).astype(g.dtype)


primitive(refused_where, _undefined_tangents, needs_values=False)
