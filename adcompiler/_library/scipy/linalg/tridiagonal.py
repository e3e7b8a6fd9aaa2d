"""`eigh_tridiagonal` in typed code. The pullback of each vector is one tridiagonal solve."""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.linalg import lapack
from adcompiler._library.registry import inert, joint, typed
from adcompiler._library.scipy.linalg import spectra  # noqa: F401  (its records are amended)
from adcompiler._library.scipy.linalg.bands import banded

_LEAST_GAP = 1e-9  # between eigenvalues, over the size of the matrix's elements


def scipys_pairs(d: Any, e: Any, first: int, count: int, is_all: bool) -> tuple[Any, Any]:
    """The signs depend on the driver. Ties make the values NaN."""
    last, n = int(first + count - 1), len(d)
    options = {} if is_all else {"select": "i", "select_range": (int(first), last)}
    values, vectors = linalg.eigh_tridiagonal(d, e, **options)
    wider = linalg.eigvalsh_tridiagonal(d, e, "i", (max(first - 1, 0), min(last + 1, n - 1)))
    return _unless_tied(values, wider, d, e), vectors


def _unless_tied(values: Any, with_neighbours: Any, d: Any, e: Any) -> Any:
    gaps = np.diff(np.sort(with_neighbours))
    is_tied = np.any(gaps <= _LEAST_GAP * (np.max(np.abs(d)) + np.max(np.abs(e))))
    return values * (np.nan if is_tied else 1.0)


def _run_pairs(y: Any, d: Any, e: Any, first: int, count: int, is_all: bool, *, used: Any) -> Any:
    """By SciPy's own choice of drivers."""
    n, zero, places = len(d), np.zeros(1), np.zeros(len(d), np.int32)
    if is_all:
        work, counters = np.zeros(n * n + 4 * n + 1), np.zeros(5 * n + 3, np.int32)
        space: tuple[Any, ...] = [work], len(work), [counters], len(counters)
        problem: tuple[Any, ...] = "V" if used[1] else "N", n, [d], [e], [y[1]], n
        values, _, vectors, _, _ = lapack.expecting_success("stevd", d, *problem, *space)
        return _unless_tied(values, values, d, e), vectors.T
    low, high = max(first - 1, 0), min(first + count + 1, n)
    problem = "I", "B", n, zero, zero, low + 1, high, zero, d, e, [places[:1]], [places[:1]]
    space = [np.zeros(5 * n)], [np.zeros(3 * n, np.int32)]
    found = lapack.expecting_success("stebz", d, *problem, [d], [places], [places], *space)
    wider, blocks, ends = found[2][: high - low], found[3], found[4]
    chosen = np.argsort(wider)[first - low + np.arange(count)]
    vectors, kept = np.zeros((count, n)), np.sort(chosen)  # in the order of the blocks
    if used[1]:
        problem = n, d, e, count, wider[kept], blocks[kept], ends, [vectors], n
        vectors = lapack.expecting_success("stein", d, *problem, *space, [places])[0]
    return _unless_tied(wider[chosen], wider, d, e), vectors[np.searchsorted(kept, chosen)].T


def _pairs_type(d: Any, e: Any, first: int, count: int, is_all: bool) -> tuple[Any, Any]:
    return np.zeros(count), np.zeros((len(d), count))


inert(scipys_pairs, result=_pairs_type, machine=_run_pairs)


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
    count = len(d) if select == "a" else last - first + 1
    if not (0 <= first <= last < len(d) and len(e) and np.isfinite(np.sum(d) + np.sum(e))):
        raise ValueError
    values, vectors = scipys_pairs(d, e, first, count, select == "a")
    if np.isnan(values[0]):
        raise ArithmeticError  # the tape judges what is done with repeated eigenvalues
    values, vectors = simple_pairs(d, e, values, vectors)
    return values if eigvals_only else (values, vectors.T.copy().T)


typed(linalg.eigvalsh_tridiagonal)(
    lambda d, e, *args, **options: _eigh_tridiagonal(d, e, True, *args, **options)
)
