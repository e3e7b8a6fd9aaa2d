"""Factorisations of small matrices, for machine forms. They are as stable as LAPACK's.

Each step works on the whole matrix, and a loop over a tuple is unrolled. So the matrix stays in
registers, and the masks that choose its rows and columns become constants.
"""

from typing import Any

import numpy as np

from adcompiler._library.numpy.linalg.typed import STEPS, places


def cholesky(a: Any) -> Any:
    columns = places(len(a))
    rows = columns[:, None]
    for k in STEPS[: len(a)]:
        if not a[k, k].real > 0:
            raise np.linalg.LinAlgError
        root = np.sqrt(a[k, k].real)
        line = np.where(columns == k, root, a[:, k] / root)
        a = np.where(columns == k, line[:, None], a)
        a = np.where(columns > k, a - line[:, None] * np.conj(line), a)
    return np.where(columns <= rows, a, 0)


def substitute(a: Any, b: Any, lower: bool, is_unit: bool) -> Any:
    rows, x = places(len(a))[:, None], b if b.ndim == 2 else b[:, None]
    steps = STEPS[: len(a)][:: 1 if lower else -1]
    for k in steps:
        row = x[k] if is_unit else x[k] * (1 / a[k, k])
        if k != steps[-1]:
            x = np.where(rows > k if lower else rows < k, x - a[:, k, None] * row, x)
        x = x if is_unit else np.where(rows == k, row, x)
    return x if b.ndim == 2 else x[:, 0]


def eliminate(a: Any) -> tuple[Any, Any, Any]:
    """The packed factors, the rows of `a` in their order there, and the sign of that order."""
    columns, sign = places(len(a)), np.float64(1)
    rows, order = columns[:, None], columns
    for k in STEPS[: len(a) - 1]:
        sizes = np.where(columns >= k, np.abs(a[:, k]), 0)
        if np.any(sizes > sizes[k]):
            is_best = columns == np.min(np.where(sizes == np.max(sizes), columns, len(a)))
            a = _swapped(a, rows == k, is_best[:, None], a[k])
            order, sign = _swapped(order, columns == k, is_best, order[k]), -sign
        ratios = (a[:, k] / (a[k, k] + (a[k, k] == 0)))[:, None]
        a = np.where((rows > k) & (columns > k), a - ratios * a[k], a)
        a = np.where((rows > k) & (columns == k), ratios, a)
    return a, order, sign


def _swapped(a: Any, is_first: Any, is_second: Any, first: Any) -> Any:
    return np.where(is_first, np.sum(np.where(is_second, a, 0), 0), np.where(is_second, first, a))


def reorder(b: Any, order: Any, is_inverse: bool) -> Any:
    """`b[order]`, or what undoes that."""
    if np.all(order == places(len(order))):
        return b
    permutation = (order[:, None] == places(len(order))).astype(b.dtype)
    return (permutation.T if is_inverse else permutation) @ b


def cofactors(a: Any) -> Any:
    """Of a matrix of order 3 at most. As a polynomial, it is exact where `a` is singular."""
    if len(a) == 1:
        return np.ones((1, 1), a.dtype)
    if len(a) == 2:
        return np.array([[a[1, 1], -a[1, 0]], [-a[0, 1], a[0, 0]]])
    others = (1, 2), (2, 0), (0, 1)
    return np.array([[a[i, k] * a[j, m] - a[i, m] * a[j, k] for k, m in others] for i, j in others])
