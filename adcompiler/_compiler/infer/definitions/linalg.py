"""Products, norms, and the linear algebra of small matrices."""

from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls.table import defines
from adcompiler._compiler.infer.definitions import factorizations
from adcompiler._compiler.infer.definitions.reductions import inexact
from adcompiler._library.engine import (
    inverse_and_determinant,
    is_modest,
    same_length,
)
from adcompiler._library.numpy.elementwise.kernels import norm_root


@defines(np.dot)
def _dot(a: Any, b: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return np.tensordot(a, b, (-1, -2)) if b.ndim > 2 else a @ b


@defines(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    mine, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    mine, theirs = _positions(mine, a.ndim), _positions(theirs, b.ndim)
    left, right = list(_LABELS[: a.ndim]), list(_LABELS[a.ndim : a.ndim + b.ndim])
    for i, j in zip(mine, theirs, strict=True):
        same_length(a.shape[i], b.shape[j])
        right[j] = left[i]
    kept = [label for label in left + right if (label in left) != (label in right)]
    return np.asarray(np.einsum(f"{''.join(left)},{''.join(right)}->{''.join(kept)}", a, b))


_LABELS = "abcdefghijklmnopqrstuvwxyz"


def _positions(axes: Any, rank: int) -> Any:
    listed = (axes,) if isinstance(axes, int) else tuple(axes)
    return tuple([range(rank)[axis] for axis in listed])


def _correlation(a: Any, v: Any, before: int, after: int) -> Any:
    """With `a` between that many zeros."""
    if a.ndim != 1 or v.ndim != 1 or not is_modest(len(v)):
        raise NotImplementedError
    if len(v) > len(a):
        raise ArithmeticError  # NumPy swaps them, which gives another length
    padded = np.zeros(before + len(a) + after, np.result_type(a, v))
    padded[before : before + len(a)] = a
    out = np.zeros(len(padded) - len(v) + 1, padded.dtype)
    for k in range(len(v)):
        out += v[k] * padded[k : k + len(out)]
    return out


@defines(np.correlate)
def _correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    reach, half = len(v) - 1, len(v) // 2
    margins = {"valid": (0, 0), "same": (half, reach - half), "full": (reach, reach)}[mode]
    return _correlation(np.asarray(a), np.asarray(v), *margins)


@defines(np.convolve)
def _convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _correlate(a, np.asarray(v)[::-1], mode)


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
        return norm_root(np.sum(x * x, axis, keepdims=keepdims))
    if of_vectors and ord == 1:
        return np.sum(np.absolute(x), axis, keepdims=keepdims)
    if of_vectors and ord == np.inf:
        return np.max(np.absolute(x), axis, keepdims=keepdims)
    raise NotImplementedError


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


@defines(np.linalg.inv)
def _inv(a: Any) -> Any:
    if is_large(a := inexact(a)):
        return factorizations.solve(a, np.eye(len(a), dtype=a.dtype))
    return _each_matrix(_inv, a) if np.ndim(a) > 2 else inverse_and_determinant(small_square(a))[0]


@defines(np.linalg.det)
def _det(a: Any) -> Any:
    return _each_matrix(_det, a) if np.ndim(a) > 2 else inverse_and_determinant(small_square(a))[1]


@defines(np.linalg.slogdet)
def _slogdet(a: Any) -> Any:
    if is_large(a := inexact(a)):
        return _SlogdetResult(*factorizations.sign_and_log_determinant(a))
    det = _det(a)
    size = np.absolute(det)
    if not np.all((size > np.finfo(det.dtype).tiny) & (size < np.inf)):
        raise OverflowError
    return _SlogdetResult(np.sign(det), np.log(size))


_SlogdetResult = type(np.linalg.slogdet([[1.0]]))


@defines(np.linalg.solve)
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


@defines(np.linalg.cholesky)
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
