"""Diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from adcompiler._library.numpy.axes import flat, other_axes
from adcompiler._library.registry import composite, inert, rearranges, typed


@typed(np.eye, form=inert)
def _eye(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    M = N if M is None else M
    out = np.zeros((N, M), dtype)
    for i in range(max(-k, 0), min(N, M - k)):
        out[i, i + k] = 1
    return out


inert(np.identity, typed=lambda n, dtype=None: np.eye(n, dtype=float if dtype is None else dtype))
inert(np.diag_indices, typed=lambda n, ndim=2: (np.arange(n),) * ndim)


@typed(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    v = np.asarray(v)
    if v.ndim == 2:
        return np.diagonal(v, k)
    (length,) = v.shape
    out = np.zeros((length + abs(k), length + abs(k)), v.dtype)
    for i in range(length):
        out[i + max(-k, 0), i + max(k, 0)] = v[i]
    return out


typed(np.diagflat)(lambda v, k=0: np.diag(flat(v), k))


def diagonal_copy(a: Any, offset: int, axis1: int, axis2: int) -> Any:
    a = np.transpose(a, (axis1, axis2, *other_axes(a.ndim, (axis1, axis2))))
    row, column = max(-offset, 0), max(offset, 0)
    out = np.empty((max(min(a.shape[0] - row, a.shape[1] - column), 0), *a.shape[2:]), a.dtype)
    for i in range(len(out)):
        out[i] = a[row + i, column + i]
    return np.moveaxis(out, 0, -1)


def as_view(made: Any, source: Any) -> Any:
    """A copy that stands for a view: typed code can then write to neither it nor its source."""
    return np.broadcast_to(made(np.broadcast_to(source, np.shape(source))), made(source).shape)


@typed(np.diagonal, form=rearranges, also=(np.ndarray.diagonal,))
def _diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return as_view(lambda a: diagonal_copy(a, offset, axis1, axis2), np.asarray(a))


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(diagonal_copy(np.asarray(a), offset, axis1, axis2), -1, dtype)


@composite(np.trace, also=(np.ndarray.trace,), typed=_trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return np.sum(np.diagonal(a, offset, axis1, axis2), -1, dtype)


@typed(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    rows, columns = a.shape
    values, period = np.array(val).flatten(), columns + 1
    for i in range(rows if wrap else min(rows, columns)):
        if not wrap:
            a[i, i] = values[i % len(values)]
        elif i % period < columns:
            a[i, i % period] = values[(i - i // period) % len(values)]


@typed(np.tri, form=inert)
def _tri(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    if not isinstance(k, (int, np.integer)):
        raise NotImplementedError
    return (np.arange(N)[:, None] + k >= np.arange(N if M is None else M)).astype(dtype)


@typed(np.tril)
def _tril(m: Any, k: int = 0) -> Any:
    m = np.asarray(m)
    return np.where(np.tri(*m.shape[-2:], k=k, dtype=bool), m, np.zeros(1, m.dtype))  # type: ignore[call-overload]


@typed(np.triu)
def _triu(m: Any, k: int = 0) -> Any:
    m = np.asarray(m)
    return np.where(np.tri(*m.shape[-2:], k=k - 1, dtype=bool), np.zeros(1, m.dtype), m)  # type: ignore[call-overload]


inert(np.tril_indices, typed=lambda n, k=0, m=None: np.nonzero(np.tri(n, m, k, bool)))
inert(np.triu_indices, typed=lambda n, k=0, m=None: np.nonzero(~np.tri(n, m, k - 1, bool)))
