"""`cg` in typed code, for a real sparse matrix. A derivative is another run of the method."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler._library.engine import StandIn, constant, same_length, stop_gradient
from adcompiler._library.registry import joint, typed
from adcompiler._library.scipy.sparse import iterative  # noqa: F401  (its records are amended)
from adcompiler._library.scipy.sparse.products import expanded, product, sampled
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


def _iterated(matrix: Any, b: Any, x: Any, precondition: Any, bound: Any, most: int) -> Any:
    """SciPy's steps. A run that does not converge is left to the tape, which warns."""

    values, indptr, indices = matrix

    def times(v: Any) -> Any:
        return product(values, v[:, None], "csr", indptr, indices, len(b), False)[:, 0]

    residual, direction, previous = b - times(x), np.zeros(len(b)), np.float64(1)
    for _ in range(most):
        if np.sqrt(residual @ residual) < bound:
            return x
        z = precondition(residual)
        overlap = residual @ z
        direction = direction * (overlap / previous) + z
        image = times(direction)
        step = overlap / (direction @ image)
        if not np.isfinite(step):
            break
        x, residual, previous = x + step * direction, residual - step * image, overlap
    raise ArithmeticError


def _solve(values: Any, b: Any, known: Any, indptr: Any, indices: Any, rtol: Any) -> Any:
    if known is not None:
        return known.copy()
    rows, scales, size = expanded(indptr), np.zeros(len(b)), np.sqrt(b @ b)
    same_length(len(rows), len(values))
    same_length(len(indices), len(values))
    np.add.at(scales, rows, np.where(rows == indices, values, 0))
    scales, start = 1 / np.abs(scales), np.zeros(len(b))
    bound = rtol * size + (size == 0)
    return _iterated((values, indptr, indices), b, start, lambda r: r * scales, bound, 10 * len(b))


def solution(values: Any, b: Any, known: Any, indptr: Any, indices: Any, rtol: Any) -> Any:
    """Of a symmetric system in CSR format. Unless it is `known`, the diagonal preconditions it."""
    return _solve(values, b, known, indptr, indices, rtol)


def _solution_vjp(g: Any, y: Any, values: Any, b: Any, known: Any, *others: Any) -> Any:
    gb = solution(values, g, None, *others)
    return -sampled(gb[:, None], y[:, None], "csr", *others[:2]), gb, None, None, None, None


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


@typed(linalg.cg)
def _cg(
    A: Any,
    b: Any,
    x0: Any = None,
    *,
    rtol: Any = 1e-5,
    atol: Any = 0.0,
    maxiter: Any = None,
    M: Any = None,
) -> Any:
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
    root = _iterated(
        (constant(a._values), *pattern), held, start, _preconditioner(M, n), bound, most
    )
    tighter = max(min(rtol or 1e-10, 1e-5) / 10, 1e-15)
    return solution(a._values, b, constant(root), *pattern, tighter), 0
