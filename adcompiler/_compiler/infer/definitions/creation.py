"""Arrays made from a pattern."""

import math
from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls.table import defines


@defines(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    whole = all([isinstance(x, (int, np.integer)) for x in (start, stop, step)])
    natural = np.result_type(start, stop, step, np.int64)
    if dtype is not None and not (whole or np.dtype(dtype) == np.float64):
        raise NotImplementedError
    if not whole and np.result_type(start, stop, step) != np.float64:
        raise NotImplementedError
    count = len(range(start, stop, step)) if whole else max(math.ceil((stop - start) / step), 0)
    out = np.empty(count, natural if dtype is None else dtype)
    spacing = step if whole else (start + step) - start
    for k in range(count):
        out[k] = start + k * spacing
    return out


@defines(np.linspace)
def _linspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    if np.ndim(start) or np.ndim(stop) or np.result_type(start, stop, 1.0) != np.float64:
        raise NotImplementedError
    if num < 2:
        raise ValueError
    start, stop = np.float64(start), np.float64(stop)  # The gap between small integers would wrap.
    out = np.arange(num) * ((stop - start) / (num - 1 if endpoint else num)) + start
    if endpoint:
        out[-1] = stop
    return out


@defines(np.eye)
def _eye(N: int, M: Any = None, k: int = 0, dtype: Any = float) -> Any:
    M = N if M is None else M
    out = np.zeros((N, M), dtype)
    for i in range(max(-k, 0), min(N, M - k)):
        out[i, i + k] = 1
    return out


@defines(np.identity)
def _identity(n: int, dtype: Any = float) -> Any:
    return np.eye(n, dtype=dtype)


@defines(np.diag)
def _diag(v: Any, k: int = 0) -> Any:
    v = np.asarray(v)
    if v.ndim != 1:
        return np.diagonal(v, k)
    out = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    for i in range(len(v)):
        out[i + max(-k, 0), i + max(k, 0)] = v[i]
    return out


@defines(np.diagonal)
def _diagonal(a: Any, offset: int = 0) -> Any:
    a = np.broadcast_to(a, np.shape(a))  # NumPy gives a view, so `a` must not change afterwards
    return np.broadcast_to(_diagonal_copy(a, offset), _diagonal_copy(a, offset).shape)


def _diagonal_copy(a: Any, offset: int) -> Any:
    if a.ndim != 2:
        raise NotImplementedError
    row, column = max(-offset, 0), max(offset, 0)
    out = np.empty(max(min(a.shape[0] - row, a.shape[1] - column), 0), a.dtype)
    for i in range(len(out)):
        out[i] = a[row + i, column + i]
    return out


@defines(np.trace)
def _trace(a: Any, offset: int = 0) -> Any:
    return np.sum(_diagonal_copy(np.asarray(a), offset))


@defines(np.fill_diagonal)
def _fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim != 2 or np.ndim(val) > 1:
        raise NotImplementedError
    values = np.array(val)
    for i in range(min(a.shape)):
        a[i, i] = values[i] if values.ndim else values


def _below(shape: Any, k: int) -> Any:
    if not isinstance(k, (int, np.integer)):
        raise NotImplementedError
    return np.arange(shape[-2])[:, None] + k >= np.arange(shape[-1])


@defines(np.tril)
def _tril(m: Any, k: int = 0) -> Any:
    m = np.asarray(m)
    return np.where(_below(m.shape, k), m, np.zeros(1, m.dtype))


@defines(np.triu)
def _triu(m: Any, k: int = 0) -> Any:
    m = np.asarray(m)
    return np.where(_below(m.shape, k - 1), np.zeros(1, m.dtype), m)


@defines(np.tril_indices)
def _tril_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return np.nonzero(_below((n, n if m is None else m), k))


@defines(np.triu_indices)
def _triu_indices(n: int, k: int = 0, m: Any = None) -> Any:
    return np.nonzero(~_below((n, n if m is None else m), k - 1))


@defines(np.diag_indices)
def _diag_indices(n: int, ndim: int = 2) -> Any:
    return (np.arange(n),) * ndim


@defines(np.ix_)
def _ix(*args: Any) -> Any:
    lines = tuple([np.array(line) for line in args])
    if any([line.ndim != 1 or line.dtype.kind != "i" for line in lines]):
        raise NotImplementedError
    shapes = [(1,) * k + (-1,) + (1,) * (len(lines) - k - 1) for k in tuple(range(len(lines)))]
    return tuple([line.reshape(shape) for line, shape in zip(lines, shapes, strict=True)])


@defines(np.nonzero)
def _nonzero(a: Any) -> Any:
    a = np.asarray(a)
    if a.ndim == 0:
        raise ValueError
    count = int(np.sum(a != 0))
    found, k = tuple([np.empty(count, np.int64) for _ in a.shape]), 0
    for index in np.ndindex(a.shape):
        if a[index]:
            for column, position in zip(found, index, strict=True):
                column[k] = position
            k += 1
    return found


@defines(np.flatnonzero)
def _flatnonzero(a: Any) -> Any:
    return np.nonzero(np.ravel(np.array(a)))[0]
