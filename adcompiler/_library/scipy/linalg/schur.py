"""Machine forms that go by way of a Schur form: Sylvester's equation, and the square root."""

from typing import Any

import numpy as np

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.linalg import lapack
from adcompiler._library.numpy.linalg.matrices import adjoint
from adcompiler._library.numpy.linalg.typed import as_type, real_type, result_type, squares
from adcompiler._library.scipy.linalg.solvers import single

_WORK_PER_COLUMN = 40
_LEAST_ROOT = 1e-6  # the real part of an eigenvalue's root, over the size of the largest


def _schur(a: Any) -> tuple[Any, Any]:
    """The triangle, which for a real matrix may have blocks of two, and the unitary basis."""
    if not np.isfinite(np.sum(a)):
        raise ValueError
    n, unused = len(a), np.zeros(1, np.int32)
    values, work = np.zeros(n, a.dtype), np.zeros(_WORK_PER_COLUMN * n, a.dtype)
    problem = "V", "N", unused, n, [a.T], n, [unused], [values]
    rest = [np.zeros((n, n), a.dtype)], n, [work], len(work)
    if np.iscomplexobj(a):
        found = lapack.expecting_success("gees", a, *problem, *rest, [values.real.copy()], unused)
        return found[0].T, found[3].T
    found = lapack.expecting_success("gees", a, *problem, [values], *rest, unused)
    return found[0].T, found[4].T


def sylvester_operands(a: Any, b: Any, q: Any) -> list[Any]:
    a, b, q = squares(single(a)), squares(single(b)), np.asarray(q)
    # SciPy takes a real Schur form for a complex triangle, if only another operand is complex.
    if q.ndim != 2 or not np.iscomplexobj(a) == np.iscomplexobj(b) == np.iscomplexobj(q):
        raise NotImplementedError
    same_length(len(a), q.shape[0])
    same_length(len(b), q.shape[1])
    return [as_type(x, result_type(a, b, q)) for x in (a, b, q)]


def run_sylvester(y: Any, a: Any, b: Any, q: Any) -> Any:
    (r, u), (s, v), (m, n) = _schur(a), _schur(b), q.shape
    rotated, scale = adjoint(u) @ q @ v, np.ones(1, real_type(a.dtype))
    problem = "N", "N", 1, m, n, r.T, m, s.T, n, [rotated.T], m, [scale]
    x, scale = lapack.expecting_success("trsyl", a, *problem)
    if scale[0] != 1:
        raise OverflowError
    return u @ x.T @ adjoint(v)


def expect_regular(roots: Any) -> None:
    """An eigenvalue at or near the negative axis, or zero, is left to SciPy."""
    if not np.min(roots.real) > _LEAST_ROOT * np.max(np.abs(roots)):
        raise np.linalg.LinAlgError


def run_sqrtm(y: Any, a: Any) -> Any:
    triangle, basis = _schur(a.astype(np.complex128))
    root = np.diag(np.sqrt(np.diagonal(triangle)))
    expect_regular(np.diagonal(root))
    for j in range(len(a)):
        for i in range(j - 1, -1, -1):
            rest = triangle[i, j]
            for k in range(i + 1, j):
                rest -= root[i, k] * root[k, j]
            root[i, j] = rest / (root[i, i] + root[j, j])
    found = basis @ root @ adjoint(basis)
    return found if np.iscomplexobj(a) else found.real
