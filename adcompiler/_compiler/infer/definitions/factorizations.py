"""Factorisations and solves of large matrices, in blocks, so that most of the work is products.

Their loops are never differentiated: each result is given its pullback.
"""

from typing import Any

import numpy as np

from adcompiler._library.engine import constant, with_pullback

_BLOCK = 32


def _expect_finite(x: Any) -> Any:
    if not np.isfinite(np.sum(x)):
        raise ArithmeticError
    return x


def _outer(left: Any, right: Any) -> Any:
    return left[:, None] * right if left.ndim == 1 else left @ right.T


def _forward_substitution(lower: Any, b: Any, is_unit: bool) -> Any:
    n, x = len(lower), b.copy()
    if x.ndim == 1:
        for k in range(n):
            rest = x[k] - lower[k, :k] @ x[:k]
            x[k] = rest if is_unit else rest / lower[k, k]
        return x
    for start in range(0, n, _BLOCK):
        stop = min(start + _BLOCK, n)
        x[start:stop] -= lower[start:stop, :start] @ x[:start]
        for k in range(start, stop):
            rest = x[k] - lower[k, start:k] @ x[start:k]
            x[k] = rest if is_unit else rest * (1 / lower[k, k])
    return x


def _substitution(a: Any, b: Any, lower: bool, is_unit: bool = False) -> Any:
    """Reads one triangle. An upper one is a lower one with its rows and columns reversed."""
    if lower:
        return _forward_substitution(a.copy(), b, is_unit)
    return _forward_substitution(a[::-1, ::-1].copy(), b[::-1], is_unit)[::-1].copy()


def solve_triangular(a: Any, b: Any, lower: bool, is_unit: bool) -> Any:
    matrix = constant(a)
    x = _expect_finite(_substitution(matrix, constant(b), lower, is_unit))

    def back(d_x: Any) -> Any:
        d_b = _substitution(matrix.T, d_x, not lower, is_unit)
        d_a = _outer(-d_b, x)
        return np.tril(d_a, -int(is_unit)) if lower else np.triu(d_a, int(is_unit)), d_b

    return with_pullback(x, back, a, b)


def cholesky(a: Any) -> Any:
    n, upper = len(a), constant(a).T.copy()
    for start in range(0, n, _BLOCK):
        stop = min(start + _BLOCK, n)
        upper[start:stop, start:] -= upper[:start, start:stop].T @ upper[:start, start:]
        for k in range(start, stop):
            row = upper[k, k:] - upper[start:k, k] @ upper[start:k, k:]
            if not row[0] > 0:
                raise np.linalg.LinAlgError
            upper[k, k:] = row * (1 / np.sqrt(row[0]))
    lower = _expect_finite(np.tril(upper.T).copy())

    def back(d_lower: Any) -> Any:
        inverse = _substitution(lower, np.eye(n, dtype=a.dtype), True)
        inner = lower.T @ np.tril(d_lower)
        inner = np.tril(inner) + np.tril(inner, -1).T
        whole = inverse.T @ inner @ inverse
        return (0.5 * (np.tril(whole) + np.tril(whole, -1)),)

    return with_pullback(lower, back, a)


def _factored(a: Any) -> Any:
    """L and U in one matrix, the rows of `a` in their order there, and the sign of that order."""
    n, m = len(a), constant(a).T.copy()  # transposed, so that columns are contiguous
    order, sign = np.arange(n), 1
    for start in range(0, n, _BLOCK):
        stop = min(start + _BLOCK, n)
        for k in range(start, stop):
            best = k + int(np.argmax(np.absolute(m[k, k:])))
            if best != k:
                for i in range(n):
                    m[i, k], m[i, best] = m[i, best], m[i, k]
                order[k], order[best], sign = order[best], order[k], -sign
            if m[k, k] == 0:
                raise np.linalg.LinAlgError
            m[k, k + 1 :] *= 1 / m[k, k]
            m[k + 1 : stop, k + 1 :] -= m[k + 1 : stop, k, None] * m[k, k + 1 :]
        beside = m[stop:, start:stop].T.copy()
        for k in range(start, stop):
            beside[k - start] -= m[start:k, k] @ beside[: k - start]
        m[stop:, start:stop] = beside.T
        m[stop:, stop:] -= beside.T @ m[start:stop, stop:]
    return _expect_finite(m.T.copy()), order, sign


def _solved(factors: Any, order: Any, b: Any) -> Any:
    return _substitution(factors, _substitution(factors, b[order], True, True), False)


def solve(a: Any, b: Any) -> Any:
    factors, order, _ = _factored(a)
    x = _expect_finite(_solved(factors, order, constant(b)))

    def back(d_x: Any) -> Any:
        d_b = np.zeros_like(d_x)
        d_b[order] = _substitution(factors.T, _substitution(factors.T, d_x, True), False, True)
        return _outer(-d_b, x), d_b

    return with_pullback(x, back, a, b)


def sign_and_log_determinant(a: Any) -> Any:
    factors, order, sign = _factored(a)
    pivots = np.array([factors[k, k] for k in range(len(a))])
    sign = np.sum(np.ones(1, a.dtype)) * (sign if np.sum(pivots < 0) % 2 == 0 else -sign)

    def back(d_log: Any) -> Any:
        return (d_log * _solved(factors, order, np.eye(len(a), dtype=a.dtype)).T,)

    return sign, with_pullback(np.sum(np.log(np.absolute(pivots))), back, a)
