"""Products, norms, and the linear algebra of small matrices."""

from typing import Any

import numpy as np

from adcompiler._specialize.arrays import inverse_and_determinant, is_small, same_length
from adcompiler._specialize.definitions.reductions import inexact, root
from adcompiler._specialize.table import defines


@defines(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    if b.ndim > 2:
        raise NotImplementedError
    return a @ b


@defines(np.inner)
def _inner(a: Any, b: Any) -> Any:
    return np.dot(a, np.transpose(b))


@defines(np.vdot)
def _vdot(a: Any, b: Any) -> Any:
    return np.array(a).flatten() @ np.array(b).flatten()


@defines(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return np.array(a).flatten()[:, None] * np.array(b).flatten()


@defines(np.cross)
def _cross(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    same_length(a.shape[-1], 3)
    same_length(b.shape[-1], 3)
    x, y, z = np.moveaxis(a, -1, 0)
    u, v, w = np.moveaxis(b, -1, 0)
    return np.stack([y * w - z * v, z * u - x * w, x * v - y * u], axis=-1)


@defines(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = inexact(x)
    of_vectors = x.ndim == 1 if axis is None else not isinstance(axis, tuple)
    if ord is None or (ord == 2 and of_vectors) or (ord == "fro" and x.ndim == 2 and axis is None):
        return root(np.sum(x * x, axis, keepdims=keepdims))
    if of_vectors and ord == 1:
        return np.sum(np.absolute(x), axis, keepdims=keepdims)
    if of_vectors and ord == np.inf:
        return np.max(np.absolute(x), axis, keepdims=keepdims)
    raise NotImplementedError


def small_square(a: Any) -> Any:
    a = inexact(a)
    if a.ndim != 2 or not is_small(a.shape[0]):
        raise NotImplementedError
    same_length(*a.shape)
    return a


@defines(np.linalg.inv)
def _inv(a: Any) -> Any:
    return inverse_and_determinant(small_square(a))[0]


@defines(np.linalg.det)
def _det(a: Any) -> Any:
    return inverse_and_determinant(small_square(a))[1]


@defines(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    det = np.linalg.det(small_square(a))
    if not np.finfo(det.dtype).tiny < abs(det) < np.inf:
        raise OverflowError
    return _SlogdetResult(np.sign(det), np.log(np.absolute(det)))


_SlogdetResult = type(np.linalg.slogdet([[1.0]]))


@defines(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    a, b = small_square(a), inexact(b)
    a = a.astype(np.result_type(a, b))
    inverse = np.linalg.inv(a)
    x = inverse @ b
    # An inverse loses more digits than elimination does, so an ill-conditioned system is not done here.
    if not np.max(np.absolute(a)) * np.max(np.absolute(inverse)) * np.finfo(a.dtype).eps < _LOSS:
        raise ArithmeticError
    return x


_LOSS = 1e-4


@defines(np.linalg.cholesky)
def _cholesky(a: Any) -> Any:
    a = inexact(a)
    if a.ndim != 2 or not is_small(a.shape[0]):
        raise NotImplementedError
    same_length(*a.shape)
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
