"""Matrix products."""

import operator
from typing import Any

import numpy as np

from adcompiler._library.numpy.elementwise.kernels import has_nan, mulz
from adcompiler._library.registry import composite, primitive

_quiet_matmul = np.errstate(invalid="ignore")(operator.matmul)


def matmulz(cotangent: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`cotangent @ matrix` for stacks of matrices, in which a zero cotangent gives zero."""
    if not has_nan(product := _quiet_matmul(cotangent, matrix)):
        return product
    with np.errstate(invalid="ignore"):
        finite = np.isfinite(matrix)
        product = cotangent @ np.where(finite, matrix, 0)
        spoiled = ~finite.all(axis=(*range(matrix.ndim - 2), -1))
        for k in np.flatnonzero(spoiled):
            row = np.where(finite[..., k : k + 1, :], 0, matrix[..., k : k + 1, :])
            product += mulz(cotangent[..., k : k + 1], row)
        return product


def _adjoint(a: np.ndarray) -> np.ndarray:
    return a.mT.conj()


def _as_matrices(g: Any, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    g = np.asarray(g)
    if b.ndim == 1:
        g, b = g[..., None], b[:, None]
    if a.ndim == 1:
        g, a = g[..., None, :], a[None]
    return g, a, b


def _left_vjp(g: Any, y: Any, a: np.ndarray, b: np.ndarray, *, dtype: Any = None) -> np.ndarray:
    if a.ndim == b.ndim == 1:
        return mulz(g, b.conj())
    g, _, right = _as_matrices(g, a, b)
    return matmulz(g, _adjoint(right))


def _right_vjp(g: Any, y: Any, a: np.ndarray, b: np.ndarray, *, dtype: Any = None) -> np.ndarray:
    if a.ndim == b.ndim == 1:
        return mulz(g, a.conj())
    g, left, _ = _as_matrices(g, a, b)
    transposed = matmulz(g.mT, left.conj())
    return transposed[..., 0, :] if b.ndim == 1 else transposed.mT


primitive(np.matmul, _left_vjp, _right_vjp, also=(operator.matmul, matmulz))


@composite(np.outer)
def outer(a: Any, b: Any) -> Any:
    return np.asarray(a).ravel()[:, None] * np.asarray(b).ravel()


@composite(np.dot, np.ndarray.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = np.asanyarray(a), np.asanyarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return np.multiply(a, b)
    if b.ndim <= 2:
        return np.matmul(a, b)
    columns = np.moveaxis(b, -2, 0)
    product = np.matmul(a, columns.reshape(len(columns), -1))
    return product.reshape(a.shape[:-1] + columns.shape[1:])
