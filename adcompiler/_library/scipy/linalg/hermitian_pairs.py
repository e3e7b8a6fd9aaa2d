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


def eigenpairs(a: Any, b: Any, UPLO: str) -> tuple[Any, Any]:
    return linalg.eigh(a, b, lower=UPLO == "L", check_finite=False)  # type: ignore[no-any-return]


def _workspace(a: Any, lengths: Any) -> list[Any]:
    """The arguments for it. A complex routine has one of reals too."""
    kinds = (a.dtype, real_type(a.dtype), np.int32) if np.iscomplexobj(a) else (a.dtype, np.int32)
    pairs = zip(lengths, kinds, strict=True)
    return [x for size, kind in pairs for x in ([np.zeros(max(size, 1), kind)], size)]


def _run_eigenpairs(y: Any, a: Any, b: Any, UPLO: str) -> tuple[Any, Any]:
    n, family, zero = len(a), "he" if np.iscomplexobj(a) else "sy", np.zeros(1, y[0].dtype)
    if b is not None:
        reals = 2 * n * n + 5 * n + 1
        lengths = (n * (n + 2), reals, 5 * n + 3) if np.iscomplexobj(a) else (reals + n, 5 * n + 3)
        problem: tuple[Any, ...] = 1, "V", UPLO, n, [a.T], n, [b.T], n, [y[0]]
        found = lapack.expecting_success(family + "gvd", a, *problem, *_workspace(a, lengths))
        return found[2], found[0].T
    problem = "V", "A", UPLO, n, [a.T], n, zero, zero, 1, n, zero
    results = [np.zeros(1, np.int32)], [y[0]], [y[1]], n, [np.zeros(2 * n, np.int32)]
    question = _workspace(a, (-1, -1, -1) if np.iscomplexobj(a) else (-1, -1))
    answer = lapack.expecting_success(family + "evr", a, *problem, *results, *question)[5:]
    space = _workspace(a, [int(abs(length[0])) for length in answer])
    found = lapack.expecting_success(family + "evr", a, *problem, *results, *space)
    return found[2], found[3].T


inert(eigenpairs, result=lambda a, b, UPLO: (a[0].real, a), machine=_run_eigenpairs)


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


def _reduced(a: Any, b: Any, lower: bool) -> tuple[Any, Any]:
    """The matrix of an ordinary problem with the same eigenvalues, and the factor of `b`."""
    factor = np.linalg.cholesky(hermitian(b, lower))
    half = triangular(factor, hermitian(a, lower), True, False)
    return triangular(factor, adjoint(half), True, False), factor


def _pairs(lower: bool, a: Any, b: Any = None) -> tuple[Any, Any]:
    triangle = "L" if lower else "U"
    values, vectors = eigenpairs(a, b, triangle)
    if b is None:
        return pairs_of(a, values, vectors, triangle)
    reduced, factor = _reduced(a, b, lower)
    values, vectors = pairs_of(reduced, values, adjoint(constant(factor)) @ vectors, triangle)
    return values, triangular(factor, vectors, True, True)


def typed_eigh(
    a: Any,
    b: Any = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    subset_by_index: Any = None,
) -> Any:
    if subset_by_index is not None and not eigvals_only:
        raise NotImplementedError
    given = [squares(checked(x, check_finite)) for x in ([a] if b is None else [a, b])]
    dtype, n = result_type(*given), given[0].shape[-1]
    same_length(n, given[-1].shape[-1])
    given = [as_type(x, dtype) for x in given]
    if not eigvals_only:
        likes = ((n,), real_type(dtype)), ((n, n), dtype)
        stack = np.broadcast_shapes(*[x.shape[:-2] for x in given])
        spread = [np.broadcast_to(x, (*stack, n, n)) for x in given] if stack else given
        return each(lambda *problem: _pairs(lower, *problem), stack, likes, *spread)
    a = given[0] if b is None else _reduced(given[0], given[1], lower)[0]
    values = np.linalg.eigvalsh(a, "L" if lower else "U")
    if subset_by_index is None:
        return values
    first, last = subset_by_index
    if not 0 <= first <= last < n:
        raise ValueError
    return values[..., first : last + 1]
