"""SciPy's BLAS and LAPACK, for machine forms. NumPy's copy has no entries for these routines.

Each copy has its own threads, and alternating between them is slow. So NumPy's serves only for
eigenvectors and singular vectors, whose signs can change with the last bit of a sum.

Fortran reads an array in C order as its transpose, so a lower triangle is its upper one.
"""

from typing import Any

import numpy as np

from adcompiler._library.engine import run_fortran

_WORK_PER_COLUMN = 32  # LAPACK's block size, for its QR routines


def _prefix(like: Any) -> str:
    return {"f": "s", "d": "d", "F": "c", "D": "z"}[like.dtype.char]


def _blas(name: str, like: Any, *args: Any) -> Any:
    return run_fortran("scipy.linalg.cython_blas", _prefix(like) + name, *args)


def call(name: str, like: Any, *args: Any) -> Any:
    """What the routine wrote, and last its status."""
    name, status = _prefix(like) + name, np.zeros(1, np.int32)
    found = run_fortran("scipy.linalg.cython_lapack", name, *args, [status])
    return (*found[:-1], found[-1][0])


def expecting_success(name: str, like: Any, *args: Any) -> Any:
    found = call(name, like, *args)
    if found[-1]:
        raise np.linalg.LinAlgError
    return found[:-1]


def cholesky(a: Any, upper: bool) -> Any:
    triangle, n = np.triu(a) if upper else np.tril(a), len(a)
    factor, status = call("potrf", a, "L" if upper else "U", n, [triangle], n)
    if status or not np.all(np.diagonal(factor).real > 0):
        raise np.linalg.LinAlgError
    return factor


def substitute(a: Any, b: Any, lower: bool, is_adjoint: bool, is_unit: bool) -> Any:
    half, diagonal, n = "U" if lower else "L", "U" if is_unit else "N", len(a)
    if b.ndim == 1 and is_adjoint:
        return np.conj(_blas("trsv", a, half, "N", diagonal, n, a, n, [np.conj(b)], 1)[0])
    if b.ndim == 1:
        return _blas("trsv", a, half, "T", diagonal, n, a, n, [b], 1)[0]
    count, one, options = (
        b.shape[1],
        np.ones(1, a.dtype),
        (half, "C" if is_adjoint else "N", diagonal),
    )
    return _blas("trsm", a, "R", *options, count, n, one, a, n, [b], max(count, 1))[0]


def lu_factor(a: Any, count: int) -> tuple[Any, Any, Any]:
    """The transpose of the packed factors, the `count` pivots, and the status."""
    pivots = np.zeros(count, np.int32)
    flipped, pivots, status = call("getrf", a, len(a), a.shape[1], [a.T], len(a), [pivots])
    return flipped, pivots - np.int32(1), status


def reflections(a: Any, count: int) -> tuple[Any, Any]:
    """The transpose of the packed QR factors, and the scales of the `count` reflections."""
    (m, n), scales = a.shape, np.zeros(count, a.dtype)
    work = np.zeros(_WORK_PER_COLUMN * n, a.dtype)
    flipped, scales, _ = expecting_success("geqrf", a, m, n, [a.T], m, [scales], [work], len(work))
    return flipped, scales


def column_order(a: Any) -> Any:
    """That of the QR factorisation with pivoting."""
    (m, n), scales = a.shape, np.zeros(min(a.shape), a.dtype)
    order, work = np.zeros(n, np.int32), np.zeros((_WORK_PER_COLUMN + 2) * (n + 1), a.dtype)
    reals = [[np.zeros(2 * n, a.real.dtype)]] if np.iscomplexobj(a) else []
    problem = m, n, [a.T], m, [order], [scales], [work], len(work), *reals
    return expecting_success("geqp3", a, *problem)[1] - np.int32(1)


def basis(flipped: Any, scales: Any, columns: int) -> Any:
    """That many columns of Q."""
    m, count, name = flipped.shape[1], len(scales), "ungqr" if np.iscomplexobj(scales) else "orgqr"
    q, work = (
        np.zeros((columns, m), scales.dtype),
        np.zeros(_WORK_PER_COLUMN * columns, scales.dtype),
    )
    q[:count] = flipped[:count]
    return expecting_success(name, q, m, columns, count, [q], m, scales, [work], len(work))[0].T
