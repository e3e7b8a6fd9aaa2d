"""The linear algebra of small matrices."""

from typing import Any

import numpy as np

from adcompiler._compiler.infer.definitions import factorizations
from adcompiler._library.engine import (
    inverse_and_determinant,
    is_modest,
    same_length,
)
from adcompiler._library.numpy.axes import inexact
from adcompiler._library.registry import typed


def small_square(a: Any) -> Any:
    a = inexact(a)
    if a.ndim != 2 or not is_modest(a.shape[0]):
        raise NotImplementedError
    same_length(*a.shape)
    return a


def is_large(a: Any) -> bool:
    """Whether it is one matrix, too large for its loops to be differentiated."""
    if a.ndim != 2 or is_modest(a.shape[0]):
        return False
    same_length(*a.shape)
    return True


def _each_matrix(function: Any, stack: Any) -> Any:
    return np.array([function(matrix) for matrix in np.array(stack)])


@typed(np.linalg.inv)
def _inv(a: Any) -> Any:
    if is_large(a := inexact(a)):
        return factorizations.solve(a, np.eye(len(a), dtype=a.dtype))
    return _each_matrix(_inv, a) if np.ndim(a) > 2 else inverse_and_determinant(small_square(a))[0]


@typed(np.linalg.det)
def _det(a: Any) -> Any:
    return _each_matrix(_det, a) if np.ndim(a) > 2 else inverse_and_determinant(small_square(a))[1]


@typed(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    if is_large(a := inexact(a)):
        return _SlogdetResult(*factorizations.sign_and_log_determinant(a))
    det = _det(a)
    size = np.absolute(det)
    if not np.all((size > np.finfo(det.dtype).tiny) & (size < np.inf)):
        raise OverflowError
    return _SlogdetResult(np.sign(det), np.log(size))


_SlogdetResult = type(np.linalg.slogdet([[1.0]]))


@typed(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    a, b = inexact(a), inexact(b)
    a = a.astype(np.result_type(a, b))
    if is_large(a) and b.ndim in (1, 2):
        same_length(len(a), len(b))
        return factorizations.solve(a, b.astype(a.dtype))
    inverse = _inv(a)
    # An inverse leaves a larger residual than elimination, so a nearly singular system is left out.
    condition = np.max(np.absolute(a), (-2, -1)) * np.max(np.absolute(inverse), (-2, -1))
    if not np.all(condition * np.finfo(a.dtype).eps < 1e-3):
        raise ArithmeticError
    return inverse @ b


@typed(np.linalg.cholesky)
def _cholesky(a: Any) -> Any:
    if np.ndim(a) > 2:
        return _each_matrix(_cholesky, a)
    if is_large(a := inexact(a)):
        return factorizations.cholesky(a)
    a = small_square(a)
    lower = np.zeros(a.shape, a.dtype)
    for i in range(len(a)):
        for j in range(i + 1):
            rest = a[i, j]
            for k in range(j):
                rest -= lower[i, k] * lower[j, k]
            if j < i:
                lower[i, j] = rest / lower[j, j]
            elif rest > 0:
                lower[i, i] = np.sqrt(rest)
            else:
                raise np.linalg.LinAlgError
    return lower
