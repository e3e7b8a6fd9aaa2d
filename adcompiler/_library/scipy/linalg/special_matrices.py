"""Typed forms of the functions that lay out a matrix, and of `solve_toeplitz`."""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import same_length
from adcompiler._library.registry import typed
from adcompiler._library.scipy.linalg import solvers  # noqa: F401  (its records are amended)


def _vector(c: Any) -> Any:
    c = np.asarray(c)
    if c.ndim != 1:
        raise NotImplementedError
    if len(c) == 0:
        raise ValueError
    return c


@typed(linalg.toeplitz)
def _toeplitz(c: Any, r: Any = None) -> Any:
    c = _vector(c)
    r = np.conj(c) if r is None else _vector(r)
    return np.concatenate((r[:0:-1], c))[np.arange(len(c))[:, None] + np.arange(len(r))[::-1]]


@typed(linalg.circulant)
def _circulant(c: Any) -> Any:
    c = _vector(c)
    return _toeplitz(c, np.roll(c[::-1], 1))


@typed(linalg.hankel)
def _hankel(c: Any, r: Any = None) -> Any:
    c = _vector(c)
    r = np.zeros_like(c) if r is None else _vector(r)
    return np.concatenate((c, r[1:]))[np.arange(len(c))[:, None] + np.arange(len(r))]


@typed(linalg.companion)
def _companion(a: Any) -> Any:
    a = _vector(a)
    if len(a) < 2 or a[0] == 0:
        raise ValueError
    first = -a[1:] / (1.0 * a[0])
    matrix = np.eye(len(first), k=-1, dtype=first.dtype)
    matrix[0] = first
    return matrix


@typed(linalg.block_diag)
def _block_diag(*arrs: Any) -> Any:
    blocks = [np.atleast_2d(block) for block in arrs]
    if not blocks or any([block.ndim > 2 for block in blocks]):
        raise NotImplementedError
    shape = sum([block.shape[0] for block in blocks]), sum([block.shape[1] for block in blocks])
    matrix, row, column = np.zeros(shape, np.result_type(*blocks)), 0, 0
    for block in blocks:
        matrix[row : row + block.shape[0], column : column + block.shape[1]] = block
        row, column = row + block.shape[0], column + block.shape[1]
    return matrix


@typed(linalg.solve_toeplitz)
def _solve_toeplitz(c_or_cr: Any, b: Any) -> Any:
    """Levinson's recursion, on the first and last columns of each leading block's inverse."""
    c, r = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr, np.conj(c_or_cr))
    c, r, b = _vector(c), _vector(r), _vector(b)
    same_length(len(c), n := len(b))
    same_length(len(r), n)
    dtype = np.result_type(c, r, b, np.float64)
    first, last, x = np.zeros(n, dtype), np.zeros(n, dtype), np.zeros(n, dtype)
    first[0] = last[n - 1] = 1 / c[0]
    x[0] = b[0] / c[0]
    for m in range(1, n):
        row = c[1 : m + 1][::-1]
        below, above = row @ first[:m], r[1 : m + 1] @ last[n - m :]
        old_first, old_last = first[: m + 1].copy(), last[n - m - 1 :].copy()
        first[: m + 1] = (old_first - below * old_last) / (1 - below * above)
        last[n - m - 1 :] = (old_last - above * old_first) / (1 - below * above)
        x[: m + 1] += (b[m] - row @ x[:m]) * last[n - m - 1 :]
    if not np.isfinite(np.sum(x) + r[0]):
        raise ArithmeticError
    return x
