"""The typed forms of the direct solvers. One factorisation serves every pass."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler._library.engine import decline, is_known, is_modest, keep, new_instance, same_length
from adcompiler._library.registry import inert, joint, typed, typed_methods_of
from adcompiler._library.scipy.sparse import solvers  # noqa: F401  (its records are amended)
from adcompiler._library.scipy.sparse.products import sampled
from adcompiler._library.scipy.sparse.typed import narrow_bands
from adcompiler._library.scipy.sparse.typed.factorisation import Factorisation, solve_by_ticket
from adcompiler._library.scipy.sparse.typed.storage import entries, without_duplicates


def _solve(values: Any, b: Any, rows: Any, columns: Any, is_adjoint: bool, *factors: Any) -> Any:
    if len(factors) == 1:
        return solve_by_ticket(values, b, rows, columns, *factors, is_adjoint)
    return narrow_bands.substituted(b, is_adjoint, *factors)


def solution(values: Any, b: Any, rows: Any, columns: Any, is_adjoint: bool, *factors: Any) -> Any:
    """For the columns of `b`, with a matrix or its conjugate transpose.

    `factors` are those of a band, or the ticket of a `Factorisation`.
    """
    return _solve(values, b, rows, columns, is_adjoint, *factors)


def _solution_vjp(
    g: Any, y: Any, values: Any, b: Any, rows: Any, columns: Any, is_adjoint: bool, *factors: Any
) -> Any:
    gb = solution(values, g, rows, columns, not is_adjoint, *factors)
    left, right = (y, gb) if is_adjoint else (gb, y)
    return -sampled(left, right.conj(), "coo", rows, columns), gb


inert(solve_by_ticket, result=lambda values, b, *others: b)
joint(
    solution,
    _solution_vjp,
    result=lambda values, b, *others: b,
    machine=lambda y, *args: _solve(*args),
)


@typed_methods_of(linalg.SuperLU)
class _Factors:
    _matrix: Any
    _factors: tuple[Any, ...]
    _size: tuple[int, int]

    shape = property(lambda self: self._size)

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        (rows, columns, values), rhs = self._matrix, np.asarray(rhs)
        if rhs.ndim not in (1, 2) or trans not in ("N", "T", "H"):
            raise ValueError
        if np.result_type(values, rhs) != values.dtype:
            raise TypeError
        same_length(len(rhs), self._size[0])
        b = (rhs if rhs.ndim == 2 else rhs[:, None]).astype(values.dtype)
        x = solution(
            values, b.conj() if trans == "T" else b, rows, columns, trans != "N", *self._factors
        )
        x = x.conj() if trans == "T" else x
        return x.T.copy().T if rhs.ndim == 2 else x[:, 0].copy()


def _factorised(a: Any, dtype: Any) -> Any:
    if not sparse.issparse(a) or a.dtype.kind not in "fc":
        decline("only a sparse matrix of floats is factorised from native code")
    same_length(*a._size)
    rows, columns, values = entries(a)
    factors, values = new_instance(linalg.SuperLU), values.astype(np.promote_types(a.dtype, dtype))
    factors._matrix, factors._size = (rows, columns, values), a._size
    if is_modest(n := a._size[0], narrow_bands.LARGEST_ORDER):
        factors._factors = narrow_bands.factorised(values, rows, columns, n)
    else:
        factors._factors = (keep(Factorisation, values, rows, columns, n),)
    return factors


@typed(linalg.splu)
def _splu(A: Any, permc_spec: Any = None) -> Any:
    return _factorised(A, np.float32)


typed(linalg.factorized)(lambda A: _factorised(A, np.float32).solve)


@typed(linalg.spsolve)
def _spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    if sparse.issparse(b):
        decline("a sparse right-hand side has no native form")
    b = np.asarray(b)
    if b.ndim == 2 and is_known(b.shape[1]) and b.shape[1] == 1:
        b = b[:, 0]
    elif b.ndim == 2 and b.shape[1] == 1:
        raise ValueError  # the result would be a vector
    return _factorised(A, b.dtype).solve(b)


@typed(linalg.norm)
def _norm(x: Any, ord: Any = None) -> Any:
    if not sparse.issparse(x) or x.dtype.kind not in "fc" or ord not in (None, "fro"):
        raise NotImplementedError
    return np.linalg.norm(without_duplicates(x)._values)


@typed(linalg.spsolve_triangular)
def _spsolve_triangular(A: Any, b: Any, lower: bool = True) -> Any:
    b = np.asarray(b)
    factors = _factorised(A, b.dtype)
    rows, columns, _ = factors._matrix
    if np.any(rows < columns if lower else rows > columns):
        raise ValueError  # SciPy gives the other triangle no meaning
    return factors.solve(b)
