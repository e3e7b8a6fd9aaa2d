"""Iterative solvers in typed code, for a sparse matrix. A derivative is another run of one."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler._library.engine import StandIn, constant, same_length, stop_gradient
from adcompiler._library.registry import Function, joint, typed
from adcompiler._library.scipy.sparse import iterative
from adcompiler._library.scipy.sparse.products import expanded, product, sampled
from adcompiler._library.scipy.sparse.typed import krylov
from adcompiler._library.scipy.sparse.typed.storage import converted


class Operator(StandIn):
    """`LinearOperator`, as far as a preconditioner needs it."""

    def __init__(self, shape: Any, function: Any) -> None:
        self.shape, self._function = shape, function

    def __matmul__(self, x: Any) -> Any:
        if not isinstance(x, np.ndarray) or x.ndim != 1:
            raise NotImplementedError
        same_length(len(x), self.shape[1])
        return np.reshape(self._function(x), self.shape[0])


@typed(linalg.LinearOperator)
def _operator(shape: Any, matvec: Any, dtype: Any = None) -> Operator:
    rows, columns = shape
    if dtype is None:
        matvec(np.zeros(columns, np.int8))  # as SciPy does, to find the dtype
    return Operator((rows, columns), matvec)


def _product(values: Any, indptr: Any, indices: Any, is_adjoint: bool) -> Function:
    format = "csc" if is_adjoint else "csr"
    return lambda v: product(values, v[:, None], format, indptr, indices, len(v), False)[:, 0]


def _solve(
    values: Any,
    b: Any,
    known: Any,
    is_adjoint: bool,
    indptr: Any,
    indices: Any,
    rtol: Any,
    method: str,
    *options: Any,
) -> Any:
    if known is not None:
        return known.copy()
    rows, scales, size = expanded(indptr), np.zeros(len(b)), krylov.length(b)
    same_length(len(rows), len(values))
    same_length(len(indices), len(values))
    np.add.at(scales, rows, np.where(rows == indices, values, 0))
    scales = 1 / np.where(scales == 0, 1, np.abs(scales) if method == "cg" else scales)
    times = _product(values, indptr, indices, is_adjoint and method != "cg")
    # A method's tests for a breakdown take the right-hand side to be of a modest size.
    problem = b / (size + (size == 0)), np.zeros(len(b)), rtol, 10 * len(b)
    return size * getattr(krylov, method)(times, lambda r: r * scales, *problem, *options)


def solution(values: Any, b: Any, known: Any, is_adjoint: bool, *others: Any) -> Any:
    """Of a real system in CSR format. Unless it is `known`, the diagonal preconditions it."""
    return _solve(values, b, known, is_adjoint, *others)


def _solution_vjp(
    g: Any, y: Any, values: Any, b: Any, known: Any, is_adjoint: bool, *others: Any
) -> Any:
    gb = solution(values, g, None, not is_adjoint, *others)
    left, right = (y, gb) if is_adjoint else (gb, y)
    return -sampled(left[:, None], right[:, None], "csr", *others[:2]), gb, *[None] * 5


joint(
    solution,
    _solution_vjp,
    result=lambda values, b, *others: b,
    machine=lambda y, *args: _solve(*args),
)


def _preconditioner(M: Any, n: int) -> Any:
    if M is None:
        return lambda r: r
    same_length(M.shape[0], n)
    same_length(M.shape[1], n)
    return lambda r: M @ r


def _iterated(
    method: tuple[Any, ...],
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = 1e-5,
    atol: Any = 0.0,
    maxiter: Any = None,
    M: Any = None,
) -> Any:
    """`method` is a name, and that method's own options."""
    b = np.asarray(b)
    if not sparse.issparse(A) or b.ndim != 1 or not A.dtype == b.dtype == np.float64:
        raise NotImplementedError
    same_length(A._size[0], n := len(b))
    same_length(A._size[1], n)
    if not (atol >= 0 and np.any(b != 0)):
        raise ValueError
    a, start = converted(A, sparse.csr_array), np.zeros(n) if x0 is None else np.array(x0, float)
    pattern, held, rtol = (a._first, a._second), constant(b), stop_gradient(float(rtol))
    bound, most = max(atol, rtol * np.sqrt(held @ held)), 10 * n if maxiter is None else maxiter
    times, precondition = _product(constant(a._values), *pattern, False), _preconditioner(M, n)
    root = getattr(krylov, method[0])(times, precondition, held, start, bound, most, *method[1:])
    tighter = max(min(rtol or 1e-10, 1e-5) / 10, 1e-15)
    return solution(a._values, b, constant(root), False, *pattern, tighter, *method), 0


typed(linalg.cg)(lambda *args, **options: _iterated(("cg",), *args, **options))
typed(linalg.bicgstab)(lambda *args, **options: _iterated(("bicgstab",), *args, **options))


@typed(linalg.gmres)
def _gmres(*args: Any, restart: Any = None, **options: Any) -> Any:
    return _iterated(("gmres", 20 if restart is None else restart), *args, **options)


@typed(linalg.expm_multiply)
def _expm_multiply(A: Any, B: Any) -> Any:
    if sparse.issparse(B) or not (sparse.issparse(A) or isinstance(A, np.ndarray)):
        raise NotImplementedError
    A, B = converted(A, sparse.csr_array) if sparse.issparse(A) else A, np.asarray(B)
    if np.result_type(A.dtype, B).char not in "dD" or B.ndim not in (1, 2):
        raise NotImplementedError
    same_length(*A.shape)
    diagonal = constant(A.diagonal())
    shift = np.mean(diagonal)
    norm = np.max(constant(abs(A).sum(axis=0)) - np.abs(diagonal) + np.abs(diagonal - shift))
    return iterative.evolved(A, shift, norm, 1.0, B.astype(np.result_type(A.dtype, B)))
