"""The results of the factorisations and transforms that typed code calls back."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_less
from adcompiler._library.registry import declare
from adcompiler._library.results import blank, float_type, floats_like_first, resized

_Eig, _SVD = type(np.linalg.eig([[1.0]])), type(np.linalg.svd([[1.0]]))


def lengths(a: Any) -> tuple[int, int, int]:
    """The rows, the columns, and the lesser of them."""
    m, n = np.shape(a)[-2:]
    return m, n, m if is_less(m, n) else n


def each(a: Any, *shape: int) -> Any:
    """Floats of this shape, for each matrix of a stack."""
    return blank(np.shape(a)[:-2] + shape, float_type(a))


def solution(a: Any, b: Any, *args: Any, **options: Any) -> Any:
    sides = np.shape(b)[-2:]
    return blank(np.broadcast_shapes(np.shape(a)[:-2], np.shape(b)[:-2]) + sides, float_type(a, b))


def eigenvalues(a: Any, *args: Any, **options: Any) -> Any:
    return each(a, np.shape(a)[-1])


def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, *args: Any, **options: Any
) -> Any:
    m, n, k = lengths(a)
    u, vh = (each(a, m, m), each(a, n, n)) if full_matrices else (each(a, m, k), each(a, k, n))
    return _SVD(u, each(a, k), vh) if compute_uv else each(a, k)


def _irfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return resized(a, axis, 2 * (np.shape(a)[axis] - 1) if n is None else n, float_type(a))


def _irfftn(a: Any, s: Any = None, axes: Any = None, norm: Any = None) -> Any:
    if s is None:
        return _irfft(a, None, -1 if axes is None else axes[-1])
    for length, axis in zip(s, axes, strict=True):
        a = _irfft(a, length, axis)
    return a


declare(np.linalg.eig, result=lambda a: _Eig(eigenvalues(a), floats_like_first(a)))
declare(np.linalg.cond, result=lambda x, p=None: each(x))
declare(np.fft.irfft, np.fft.hfft, result=_irfft)
declare(np.fft.irfftn, result=_irfftn)
declare(np.fft.irfft2, result=lambda a, s=None, axes=(-2, -1), norm=None: _irfftn(a, s, axes))
