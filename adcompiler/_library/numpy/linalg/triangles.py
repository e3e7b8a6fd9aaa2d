"""Triangular systems, and the Cholesky factorisation."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_known, same_length
from adcompiler._library.numpy.linalg import lapack, small
from adcompiler._library.numpy.linalg.matrices import adjoint, lower_weights, outer, spared
from adcompiler._library.numpy.linalg.typed import (
    as_type,
    each,
    in_double,
    is_small,
    result_type,
    squares,
)
from adcompiler._library.registry import joint, primitive

_BLOCK = 64


def triangular(a: Any, b: Any, lower: bool, is_adjoint: bool, is_unit: bool = False) -> np.ndarray:
    """Solves with one triangle of `a`, or with the adjoint of that."""
    # NumPy is faster for stacks, but its elimination would spread NaN and inf further.
    if max(a.ndim, b.ndim) == 2 or not (np.isfinite(a).all() and np.isfinite(b).all()):
        from scipy.linalg import solve_triangular

        return solve_triangular(a, b, 2 * is_adjoint, lower, is_unit, check_finite=False)
    a = _triangle(a, lower, is_unit) + is_unit * np.eye(a.shape[-1], dtype=a.dtype)
    return np.linalg.solve(adjoint(a) if is_adjoint else a, b)


def _triangle(a: Any, lower: bool, is_strict: bool) -> Any:
    return np.tril(a, -int(is_strict)) if lower else np.triu(a, int(is_strict))


def _triangular_vjp(
    g: Any, y: Any, a: Any, b: Any, lower: bool, is_adjoint: bool, is_unit: bool = False
) -> tuple[Any, Any]:
    is_vector = b.ndim == 1
    if is_vector and a.ndim > 2:
        gb = triangular(a, g[..., None], lower, not is_adjoint, is_unit)[..., 0]
    else:
        gb = triangular(a, g, lower, not is_adjoint, is_unit)
    return _triangle(outer(-gb, y, is_vector, is_adjoint), lower, is_unit), gb


def solve_each(function: Any, rank: int, stack: Any, factors: Any, b: Any) -> Any:
    """`function(*factors, b)` for each system. `stack` is that of the factors."""
    whole = np.broadcast_shapes(stack, b.shape[:-rank])
    if not whole:
        return function(*factors, b)
    spread = [np.broadcast_to(x, (*whole, *x.shape[len(stack) :])) for x in factors]
    like, b = (b.shape[-rank:], b.dtype), np.broadcast_to(b, (*whole, *b.shape[-rank:]))
    return each(lambda *system: (function(*system),), whole, [like], *spread, b)[0]


def _typed_triangular(a: Any, b: Any, lower: bool, is_adjoint: bool, is_unit: bool = False) -> Any:
    a, rank, dtype = squares(a), min(b.ndim, 2), result_type(a, b)
    same_length(a.shape[-1], b.shape[-rank])

    def one(a: Any, b: Any) -> Any:
        return triangular(a, b, bool(lower), bool(is_adjoint), bool(is_unit))

    return solve_each(one, rank, a.shape[:-2], [as_type(a, dtype)], as_type(b, dtype))


def substitute(a: Any, b: Any, lower: bool, is_adjoint: bool, is_unit: bool) -> Any:
    if is_small(a):
        return small.substitute(adjoint(a) if is_adjoint else a, b, lower != is_adjoint, is_unit)
    return lapack.substitute(a, b, lower, is_adjoint, is_unit)


def _run_triangular(y: Any, a: Any, b: Any, lower: bool, is_adjoint: bool, is_unit: bool) -> Any:
    if not is_unit:
        for k in range(len(a)):
            if a[k, k] == 0:
                raise np.linalg.LinAlgError
    return substitute(a, b, lower, is_adjoint, is_unit)


joint(
    triangular,
    _triangular_vjp,
    typed=_typed_triangular,
    result=lambda a, b, *options: b,
    machine=_run_triangular,
)


def _whole_vjp(g: Any, y: Any) -> Any:
    """The cotangent of the matrix, as a Hermitian one that counts each pair of elements twice."""
    half = triangular(y, (adjoint(y) @ np.tril(g)) * lower_weights(y), True, True)
    half = triangular(y, adjoint(half), True, True)
    return half + adjoint(half)


def _blocked_vjp(g: Any, y: Any) -> Any:
    """Goes back through a factorisation by blocks of columns, in a fifth of the arithmetic."""
    n, g = len(y), np.tril(g)
    for back in range(0, n, _BLOCK):
        stop = n - back
        start = max(stop - _BLOCK, 0)
        corner, below = y[start:stop, start:stop], y[stop:, start:stop]
        g_below = adjoint(triangular(corner, adjoint(g[stop:, start:stop]), True, True))
        g_corner = _whole_vjp(g[start:stop, start:stop] - adjoint(g_below) @ below, corner)
        g[stop:, :start] -= g_below @ y[start:stop, :start]
        g[start:stop, :start] -= adjoint(g_below) @ y[stop:, :start]
        g[start:stop, :start] -= g_corner @ y[start:stop, :start]
        g[stop:, start:stop] = g_below
        g[start:stop, start:stop] = g_corner * lower_weights(corner)
    return g


def _cholesky_vjp(g: Any, y: Any, a: Any, *, upper: bool = False) -> Any:
    if upper:
        return adjoint(_cholesky_vjp(adjoint(g), adjoint(y), a))
    is_whole = y.ndim > 2 or (is_known(len(y)) and len(y) <= _BLOCK)
    return spared(_whole_vjp(g, y) * lower_weights(y) if is_whole else _blocked_vjp(g, y), g)


def _typed_cholesky(a: Any, *, upper: bool = False) -> Any:
    def one(a: Any) -> Any:
        return (as_type(np.linalg.cholesky(in_double(a), upper=bool(upper)), result_type(a)),)

    a = squares(a)
    return each(one, a.shape[:-2], [(a.shape[-2:], result_type(a))], a)[0]


def _run_cholesky(y: Any, a: Any, *, upper: bool) -> Any:
    if not is_small(a):
        return lapack.cholesky(a, upper)
    return adjoint(small.cholesky(adjoint(a))) if upper else small.cholesky(a)


primitive(
    np.linalg.cholesky,
    _cholesky_vjp,
    typed=_typed_cholesky,
    result=lambda a, *, upper=False: a,
    machine=_run_cholesky,
)
