"""`scipy.linalg.eigh` in typed code.

The sign of an eigenvector depends on the algorithm and even on its rounding. So the vectors come
from the very routine that SciPy calls.
"""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.linalg import lapack
from adcompiler._library.numpy.linalg.factorizations import eigh_vjp
from adcompiler._library.numpy.linalg.matrices import adjoint, constant
from adcompiler._library.numpy.linalg.triangles import triangular
from adcompiler._library.numpy.linalg.typed import as_type, each, real_type, result_type, squares
from adcompiler._library.registry import inert, joint
from adcompiler._library.scipy.linalg.solvers import checked, hermitian

_WORK_PER_COLUMN = 35  # LAPACK's block size, and 3


def eigenpairs(a: Any, b: Any, UPLO: str, kind: int) -> tuple[Any, Any]:
    return linalg.eigh(a, b, lower=UPLO == "L", type=kind, check_finite=False)  # type: ignore[no-any-return]


def some_vectors(a: Any, b: Any, UPLO: str, kind: int, first: int, count: int) -> Any:
    subset = int(first), int(first + count - 1)
    return linalg.eigh(a, b, lower=UPLO == "L", type=kind, subset_by_index=subset)[1]


def _workspace(a: Any, lengths: Any) -> list[Any]:
    """The arguments for it. A complex routine has one of reals too."""
    kinds = (a.dtype, real_type(a.dtype), np.int32) if np.iscomplexobj(a) else (a.dtype, np.int32)
    pairs = zip(lengths, kinds, strict=True)
    return [x for size, kind in pairs for x in ([np.zeros(max(size, 1), kind)], size)]


def _by_representations(a: Any, UPLO: str, which: str, first: int, count: int) -> tuple[Any, Any]:
    n, name = len(a), "heevr" if np.iscomplexobj(a) else "syevr"
    values, vectors = np.zeros(n, real_type(a.dtype)), np.zeros((count, n), a.dtype)
    zero = np.zeros(1, values.dtype)
    problem = "V", which, UPLO, n, [a.T], n, zero, zero, first + 1, first + count, zero
    results = [np.zeros(1, np.int32)], [values], [vectors], n, [np.zeros(2 * n, np.int32)]
    question = _workspace(a, (-1, -1, -1) if np.iscomplexobj(a) else (-1, -1))
    answer = lapack.expecting_success(name, a, *problem, *results, *question)[5:]
    space = _workspace(a, [int(abs(length[0])) for length in answer])
    found = lapack.expecting_success(name, a, *problem, *results, *space)
    return found[2], found[3].T


def _run_eigenpairs(y: Any, a: Any, b: Any, UPLO: str, kind: int) -> tuple[Any, Any]:
    n, name = len(a), "hegvd" if np.iscomplexobj(a) else "sygvd"
    if b is None:
        return _by_representations(a, UPLO, "A", 0, n)
    reals = 2 * n * n + 5 * n + 1
    lengths = (n * (n + 2), reals, 5 * n + 3) if np.iscomplexobj(a) else (reals + n, 5 * n + 3)
    problem = kind, "V", UPLO, n, [a.T], n, [b.T], n, [y[0]]
    found = lapack.expecting_success(name, a, *problem, *_workspace(a, lengths))
    return found[2], found[0].T


def _run_some_vectors(y: Any, a: Any, b: Any, UPLO: str, kind: int, first: int, count: int) -> Any:
    if b is None:
        return _by_representations(a, UPLO, "I", first, count)[1]
    n, name = len(a), "hegvx" if np.iscomplexobj(a) else "sygvx"
    reals, counters = np.zeros(7 * n, real_type(a.dtype)), np.zeros(5 * n, np.int32)
    zero, work = reals[:1], np.zeros(_WORK_PER_COLUMN * n, a.dtype)
    problem = (
        kind,
        "V",
        "I",
        UPLO,
        n,
        [a.T],
        n,
        [b.T],
        n,
        zero,
        zero,
        first + 1,
        first + count,
        zero,
    )
    space = [work], len(work), *[[reals]] * np.iscomplexobj(a), [counters], [counters]
    return lapack.expecting_success(name, a, *problem, [counters], [reals], [y.T], n, *space)[4].T


inert(eigenpairs, result=lambda a, b, UPLO, kind: (a[0].real, a), machine=_run_eigenpairs)
inert(
    some_vectors,
    result=lambda a, b, UPLO, kind, first, count: np.zeros((len(a), count), a.dtype),
    machine=_run_some_vectors,
)


def pairs_of(a: Any, values: Any, vectors: Any, UPLO: str) -> tuple[Any, Any]:
    """The given eigenpairs, as functions of `a`."""
    return values.copy(), vectors.copy()


joint(
    pairs_of,
    lambda g, y, a, values, vectors, UPLO: eigh_vjp(g, y, a, UPLO),
    marks_unused=True,
    result=lambda a, values, vectors, UPLO: (values, vectors),
    machine=lambda y, a, values, vectors, UPLO: (values, vectors),
)


def _reduced(a: Any, b: Any, lower: bool, kind: int) -> tuple[Any, Any]:
    """The matrix of an ordinary problem with the same eigenvalues, and the factor of `b`."""
    factor = np.linalg.cholesky(hermitian(b, lower))
    if kind != 1:
        return adjoint(factor) @ hermitian(a, lower) @ factor, factor
    half = triangular(factor, hermitian(a, lower), True, False)
    return triangular(factor, adjoint(half), True, False), factor


def _all_pairs(a: Any, b: Any, triangle: str, kind: int) -> tuple[Any, Any]:
    values, vectors = eigenpairs(a, b, triangle, kind)
    if b is None:
        return pairs_of(a, values, vectors, triangle)
    reduced, factor = _reduced(a, b, triangle == "L", kind)
    held = constant(factor)
    vectors = triangular(held, vectors, True, False) if kind == 3 else adjoint(held) @ vectors
    values, vectors = pairs_of(reduced, values, vectors, triangle)
    return values, factor @ vectors if kind == 3 else triangular(factor, vectors, True, True)


def _pairs(triangle: str, kind: int, subset: Any, a: Any, b: Any = None) -> tuple[Any, Any]:
    values, vectors = _all_pairs(a, b, triangle, kind)
    if subset is None:
        return values, vectors
    # The derivatives need all the vectors, but SciPy finds a subset by another routine.
    chosen, theirs = subset[0] + np.arange(subset[1]), some_vectors(a, b, triangle, kind, *subset)
    signs = np.sign(np.sum((np.conj(theirs) * constant(vectors)[:, chosen]).real, axis=0))
    ours, tolerance = vectors[:, chosen] * signs, np.finfo(a.dtype).eps ** 0.6
    if not np.max(np.abs(ours - theirs)) <= tolerance * np.max(np.abs(theirs)):
        raise np.linalg.LinAlgError
    return values[chosen], ours


def typed_eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
) -> Any:
    if type not in (1, 2, 3):
        raise ValueError
    given = [squares(checked(x, check_finite)) for x in ([a] if b is None else [a, b])]
    dtype, n = result_type(*given), given[0].shape[-1]
    same_length(n, given[-1].shape[-1])
    given = [as_type(x, dtype) for x in given]
    subset, triangle = None, "L" if lower else "U"
    if subset_by_index is not None:
        first, last = subset_by_index
        if not 0 <= first <= last < n:
            raise ValueError
        subset = first, last - first + 1
    if eigvals_only:
        a = given[0] if b is None else _reduced(given[0], given[1], lower, type)[0]
        values = np.linalg.eigvalsh(a, triangle)  # type: ignore[call-overload]
        return values if subset is None else values[..., first : last + 1]
    count = n if subset is None else subset[1]
    likes = ((count,), real_type(dtype)), ((n, count), dtype)
    stack = np.broadcast_shapes(*[x.shape[:-2] for x in given])
    spread = [np.broadcast_to(x, (*stack, n, n)) for x in given] if stack else given
    return each(lambda *problem: _pairs(triangle, type, subset, *problem), stack, likes, *spread)
