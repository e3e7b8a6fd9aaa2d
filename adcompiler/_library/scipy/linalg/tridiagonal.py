"""`eigh_tridiagonal` in typed code. The pullback of each vector is one tridiagonal solve."""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.registry import inert, joint, typed
from adcompiler._library.scipy.linalg import spectra  # noqa: F401  (its records are amended)
from adcompiler._library.scipy.linalg.bands import banded

_LEAST_GAP = 1e-9  # between eigenvalues, over the size of the matrix's elements


def scipys_pairs(d: Any, e: Any, first: int, count: int, is_all: bool) -> tuple[Any, Any]:
    """The signs depend on the driver, which depends on the version. Ties make the values NaN."""
    last, n = int(first + count - 1), len(d)
    options = {} if is_all else {"select": "i", "select_range": (int(first), last)}
    values, vectors = linalg.eigh_tridiagonal(d, e, **options)
    neighbours = [
        linalg.eigvalsh_tridiagonal(d, e, "i", (k, k)) for k in (first - 1, last + 1) if 0 <= k < n
    ]
    gaps = np.diff(np.sort(np.concatenate([values, *neighbours])))
    is_tied = np.any(gaps <= _LEAST_GAP * (np.max(np.abs(d)) + np.max(np.abs(e))))
    return values * (np.nan if is_tied else 1), vectors


def _pairs_type(d: Any, e: Any, first: int, count: int, is_all: bool) -> tuple[Any, Any]:
    return np.zeros(count), np.zeros((len(d), count))


inert(scipys_pairs, result=_pairs_type)


def simple_pairs(d: Any, e: Any, values: Any, vectors: Any) -> tuple[Any, Any]:
    """The given eigenpairs, none of them repeated, as functions of the matrix."""
    return values.copy(), vectors.copy()


def _turned(d: Any, e: Any, value: Any, vector: Any, g: Any) -> Any:
    """Solves `(T - value) @ x = g` across the vector, along which the matrix is singular.

    Adding to the diagonal where the vector is largest removes that, and only picks one solution.
    """
    bands = np.zeros((3, len(d)))
    bands[0, 1:], bands[1], bands[2, :-1] = e, d - value, e
    bands[1, np.argmax(np.abs(vector))] += np.max(np.abs(d - value)) + np.max(np.abs(e))
    x = banded(bands, g - vector * (vector @ g), 1, 1)
    return x - vector * (vector @ x)


def _simple_pairs_vjp(g: Any, y: Any, d: Any, e: Any, *given: Any) -> Any:
    gd, ge = np.zeros(len(d)), np.zeros(len(e))
    for k in range(len(y[0])):
        vector, pull = y[1][:, k], np.zeros(len(d))
        if g[0] is not None:
            pull += mulz(g[0][k], vector)
        if g[1] is not None:
            pull -= _turned(d, e, y[0][k], vector, g[1][:, k])
        gd += pull * vector
        ge += pull[1:] * vector[:-1] + pull[:-1] * vector[1:]
    return gd, ge, None, None


joint(
    simple_pairs,
    _simple_pairs_vjp,
    marks_unused=True,
    result=lambda d, e, values, vectors: (values, vectors),
    machine=lambda y, d, e, values, vectors: (values, vectors),
)


@typed(linalg.eigh_tridiagonal)
def _eigh_tridiagonal(
    d: Any, e: Any, eigvals_only: bool = False, select: str = "a", select_range: Any = None
) -> Any:
    d, e = np.asarray(d), np.asarray(e)
    if select not in ("a", "i") or not (d.ndim == e.ndim == 1 and d.dtype == e.dtype == np.float64):
        raise NotImplementedError
    same_length(len(d), len(e) + 1)
    first, last = (0, len(d) - 1) if select == "a" else select_range
    if not (0 <= first <= last < len(d) and len(e) and np.isfinite(np.sum(d) + np.sum(e))):
        raise ValueError
    values, vectors = scipys_pairs(d, e, first, last - first + 1, select == "a")
    if np.isnan(values[0]):
        raise ArithmeticError  # the tape judges what is done with repeated eigenvalues
    values, vectors = simple_pairs(d, e, values, vectors)
    return values if eigvals_only else (values, vectors.T.copy().T)


typed(linalg.eigvalsh_tridiagonal)(
    lambda d, e, *args, **options: _eigh_tridiagonal(d, e, True, *args, **options)
)
