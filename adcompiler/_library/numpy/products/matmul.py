"""Matrix products."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from adcompiler._library.engine import is_less, reshaped, same_length
from adcompiler._library.numpy.axes import as_rows, flat, reduced_shape, with_rank
from adcompiler._library.numpy.elementwise.kernels import has_nan, mulz
from adcompiler._library.registry import composite, folded, primitive, typed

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


primitive(np.matmul, _left_vjp, _right_vjp, also=(operator.matmul,))
primitive(matmulz, _left_vjp, _right_vjp, typed=lambda cotangent, matrix: cotangent @ matrix)


@composite(np.outer)
def outer(a: Any, b: Any) -> Any:
    return flat(a)[:, None] * flat(b)


@composite(np.dot, also=(np.ndarray.dot,))
def dot(a: Any, b: Any) -> Any:
    a, b = np.asanyarray(a), np.asanyarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return np.multiply(a, b)
    if b.ndim <= 2:
        return np.matmul(a, b)
    return tensordot(a, b, (-1, -2))


@composite(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    mine, theirs = _summed_axes(axes, a.ndim, b.ndim)
    for i, j in zip(mine, theirs, strict=True):
        same_length(a.shape[i], b.shape[j])
    shape = reduced_shape(a, mine, False) + reduced_shape(b, theirs, False)
    return np.asarray(reshaped(as_rows(a, mine) @ as_rows(b, theirs).T, shape))


@folded
def _summed_axes(axes: Any, *ranks: int) -> tuple[tuple[int, ...], ...]:
    given = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    return tuple(normalize_axis_tuple(own, rank) for own, rank in zip(given, ranks, strict=True))


@typed(np.cross)
def _cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: Any = None
) -> Any:
    x, y, z = np.moveaxis(np.asarray(a), axisa if axis is None else axis, 0)
    u, v, w = np.moveaxis(np.asarray(b), axisb if axis is None else axis, 0)
    return np.stack([y * w - z * v, z * u - x * w, x * v - y * u], axisc if axis is None else axis)


@composite(np.kron)
def kron(a: Any, b: Any) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    a, b = with_rank(a, rank), with_rank(b, rank)
    odd, even = tuple(range(1, 2 * rank, 2)), tuple(range(0, 2 * rank, 2))
    blocks = np.expand_dims(a, odd) * np.expand_dims(b, even)
    return reshaped(blocks, tuple([m * n for m, n in zip(a.shape, b.shape, strict=True)]))


@typed(np.linalg.multi_dot)
def _multi_dot(arrays: Any) -> Any:
    """From whichever end is the narrower."""
    chain = tuple([np.asarray(a) for a in arrays])
    if len(chain) < 2 or any([a.ndim > 2 for a in chain]):
        raise NotImplementedError
    for _ in chain[1:]:
        if chain[-1].ndim == 1 or (
            chain[0].ndim == 2 and is_less(chain[-1].shape[1], len(chain[0]))
        ):
            chain = (*chain[:-2], chain[-2] @ chain[-1])
        else:
            chain = (chain[0] @ chain[1], *chain[2:])
    return chain[0]
