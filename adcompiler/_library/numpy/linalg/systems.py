"""Inverses and general linear systems. In typed code they all rest on one LU factorisation."""

from typing import Any

import numpy as np
from numpy.linalg import _umath_linalg

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.linalg import lapack, small
from adcompiler._library.numpy.linalg.matrices import adjoint, diagonal, outer, spared
from adcompiler._library.numpy.linalg.triangles import solve_each, substitute, triangular
from adcompiler._library.numpy.linalg.typed import (
    as_type,
    each,
    in_double,
    is_small,
    result_type,
    squares,
)
from adcompiler._library.registry import inert, joint, primitive


def row_order(pivots: Any, count: int) -> tuple[Any, Any]:
    """The order in which LAPACK's swaps leave the rows, and its sign."""
    order, sign = np.arange(count), np.float64(1)
    for row in range(len(pivots)):
        if pivots[row] != row:
            order[row], order[pivots[row]], sign = order[pivots[row]], order[row], -sign
    return order, sign


def _is_regular(lu: Any) -> Any:
    """Whether each pivot is finite, and larger than the rounding of the sum that gave it.

    If one is not, it depends on that rounding whether NumPy finds the matrix singular.
    """
    terms = np.sum(np.abs(np.tril(lu, -1) * lu.T), axis=1)
    return np.all(np.abs(diagonal(lu)) > 4 * np.finfo(lu.dtype).eps * terms)


def factor(a: Any) -> tuple[Any, Any, Any, Any]:
    """L and U in one matrix, the order of the rows, its sign, and whether `a` is regular."""
    from scipy.linalg import get_lapack_funcs

    lu, pivots, _ = get_lapack_funcs("getrf", [a])(a)
    return lu, *row_order(pivots, len(a)), _is_regular(lu)


def _run_factor(y: Any, a: Any) -> Any:
    if is_small(a):
        lu, order, sign = small.eliminate(a)
    else:
        flipped, pivots, _ = lapack.lu_factor(a, len(a))
        lu, (order, sign) = flipped.T.copy(), row_order(pivots, len(a))
    return lu, order, sign, _is_regular(lu)


inert(factor, result=lambda a: (a, np.arange(len(a)), np.float64(0), np.True_), machine=_run_factor)


def regular_factors(a: Any) -> tuple[Any, Any, Any]:
    lu, order, sign, is_regular = factor(a)
    if not is_regular:
        raise np.linalg.LinAlgError
    return lu, order, sign


def with_factors(solver: Any, lu: Any, order: Any, b: Any, is_adjoint: bool) -> Any:
    if not is_adjoint:
        b = small.reorder(b, order, False) if is_small(lu) else b[order]
        return solver(lu, solver(lu, b, True, False, True), False, False, False)
    b = solver(lu, solver(lu, b, False, True, False), True, True, True)
    if is_small(lu):
        return small.reorder(b, order, True)
    x = np.zeros(b.shape, b.dtype)
    x[order] = b
    return x


def solved(a: Any, b: Any, lu: Any, order: Any, is_adjoint: bool) -> Any:
    """The solution with `a` or its adjoint, from constant factors that every derivative reuses."""
    return with_factors(triangular, lu, order, b, is_adjoint)


def _solved_vjp(g: Any, y: Any, a: Any, b: Any, lu: Any, order: Any, is_adjoint: bool) -> Any:
    gb = solved(a, g, lu, order, not is_adjoint)
    return outer(-gb, y, b.ndim == 1, is_adjoint), gb


joint(
    solved,
    _solved_vjp,
    result=lambda a, b, *others: b,
    machine=lambda y, a, b, lu, order, flag: with_factors(substitute, lu, order, b, flag),
)


def _solve_vjp(g: Any, y: Any, a: Any, b: Any) -> tuple[Any, Any]:
    is_vector = np.ndim(b) == 1
    if is_vector:
        g, y = g[..., None], y[..., None]
    gb = spared(np.linalg.solve(adjoint(np.asarray(a)), g), g)
    return outer(-gb, y, False, False), gb[..., 0] if is_vector else gb


def _typed_solve(a: Any, b: Any) -> Any:
    a, b = squares(a), np.asarray(b)
    rank, dtype = min(b.ndim, 2), result_type(a, b)
    same_length(a.shape[-1], b.shape[-rank])
    a, b = in_double(as_type(a, dtype)), in_double(as_type(b, dtype))

    def one(a: Any, b: Any) -> Any:
        return solved(a, b, *regular_factors(a)[:2], False)

    if a.ndim > 2:
        return as_type(solve_each(one, rank, a.shape[:-2], [a], b), dtype)
    lu, order, _ = regular_factors(a)
    return as_type(solve_each(lambda b: solved(a, b, lu, order, False), rank, (), [], b), dtype)


joint(np.linalg.solve, _solve_vjp, typed=_typed_solve)


def _inv_vjp(g: Any, y: Any, a: Any, *, signature: Any = None) -> Any:
    return spared(-(adjoint(y) @ g) @ adjoint(y), g)


def _typed_inv(a: Any) -> Any:
    def one(a: Any) -> Any:
        return (as_type(np.linalg.inv(in_double(a)), result_type(a)),)

    a = squares(a)
    return each(one, a.shape[:-2], [(a.shape[-2:], result_type(a))], a)[0]


def _run_inv(y: Any, a: Any) -> Any:
    lu, order, _ = regular_factors(a)
    units = (order[:, None] == np.arange(len(a))).astype(a.dtype)
    return substitute(lu, substitute(lu, units, True, False, True), False, False, False)


primitive(np.linalg.inv, _inv_vjp, typed=_typed_inv, result=lambda a: a, machine=_run_inv)
# `np.linalg.cond` calls this one, which does not raise at a singular matrix.
primitive(_umath_linalg.inv, _inv_vjp)
