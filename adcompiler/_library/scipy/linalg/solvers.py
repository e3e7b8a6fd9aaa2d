"""Dense linear systems, and the Cholesky factorisation.

The `overwrite` options only permit a write, so none is made.
"""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._errors import Refusal
from adcompiler._library.helpers import plainly, replaces, with_value
from adcompiler._library.numpy.linalg.matrices import (
    adjoint,
    constant,
    from_lower,
)
from adcompiler._library.numpy.linalg.triangles import triangular
from adcompiler._library.registry import composite


def checked(a: Any, check_finite: bool = True) -> np.ndarray:
    a = np.asarray(a)
    if check_finite and not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    return a


def hermitian(a: np.ndarray, lower: bool) -> np.ndarray:
    return from_lower(a if lower else adjoint(a))


def _as_assumed(a: np.ndarray, structure: Any, lower: bool) -> np.ndarray:
    """The matrix that LAPACK takes `a` for."""
    if structure in (None, "gen", "general", "banded"):
        return a
    if structure in ("pos", "positive definite"):
        a = hermitian(a, lower)
        np.linalg.cholesky(constant(a))  # which raises if it is not
        return a
    if structure in ("her", "hermitian"):
        return hermitian(a, lower)
    if structure in ("sym", "symmetric"):
        return np.tril(a) + np.tril(a, -1).mT if lower else np.triu(a) + np.triu(a, 1).mT
    size = a.shape[-1]
    bands = {"diagonal": (0, 0), "tridiagonal": (1, 1)}
    bands |= {"upper triangular": (0, size), "lower triangular": (size, 0)}
    if structure not in bands:
        raise ValueError(f"{structure} is not a recognized matrix structure")
    return np.triu(np.tril(a, bands[structure][1]), -bands[structure][0])


def single(a: Any) -> np.ndarray:
    """For a definition that is not given stacks, which `stacks.py` takes apart."""
    if np.ndim(a) > 2:
        raise NotImplementedError
    return np.asarray(a)


def square(a: Any, check_finite: bool = True) -> np.ndarray:
    a = checked(a, check_finite)
    if a.ndim < 2:
        a = np.atleast_2d(a)
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(f"expected a square matrix, not one of shape {a.shape}")
    return a


@composite(linalg.solve)
def solve(
    a: Any,
    b: Any,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: Any = None,
    transposed: bool = False,
) -> Any:
    a, b = _as_assumed(square(a, check_finite), assume_a, lower), checked(b, check_finite)
    return np.linalg.solve(a.mT if transposed else a, b if b.ndim else b.reshape(1))


@replaces(np.linalg._umath_linalg, "solve")  # type: ignore[attr-defined]
def _solve_directly(a: Any, b: Any, signature: Any = None) -> Any:
    """The array API layer in SciPy and scikit-learn calls NumPy's kernel itself."""
    return np.linalg.solve(np.asarray(a, np.result_type(a, np.float64)), b)


@replaces(np.linalg._umath_linalg, "solve1")  # type: ignore[attr-defined]
def _solve_for_vectors(a: Any, b: Any, signature: Any = None) -> Any:
    return _solve_directly(a, np.asarray(b)[..., None])[..., 0]


@composite(linalg.inv)
def inv(
    a: Any,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: Any = None,
    lower: bool = False,
) -> Any:
    return np.linalg.inv(_as_assumed(square(a, check_finite), assume_a, lower))


@composite(linalg.det)
def det(a: Any, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    a = square(a, check_finite)
    return np.linalg.det(a.astype(np.promote_types(a.dtype, np.float64)))


@composite(linalg.cholesky)
def cholesky(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Any:
    return np.linalg.cholesky(square(a, check_finite), upper=not lower)


# SciPy 1.18 clears it.
_KEEPS_OTHER_TRIANGLE = bool(linalg.cho_factor(np.eye(2) + 1)[0][1, 0])


@composite(linalg.cho_factor)
def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Any, bool]:
    a = square(a, check_finite)
    factor = cholesky(a, lower, check_finite=False)
    if _KEEPS_OTHER_TRIANGLE:
        factor = factor + (np.triu(a, 1) if lower else np.tril(a, -1))
    return factor, lower


def _operation(trans: Any) -> int:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 0, 1, 2, 'N', 'T' or 'C', not {trans!r}")
    return "NTC".index(trans) if isinstance(trans, str) else int(trans)


@composite(linalg.solve_triangular)
def solve_triangular(
    a: Any,
    b: Any,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b, trans = square(a, check_finite), checked(b, check_finite), _operation(trans)
    return triangular(a.conj() if trans == 1 else a, b, lower, trans > 0, unit_diagonal)


@composite(linalg.blas.dtrsm)
def _trsm(alpha: Any, a: Any, b: Any, *, side: int = 0, lower: bool = False) -> Any:
    """The inverse Wishart distribution calls BLAS itself."""
    a, b = np.asarray(a, np.float64), alpha * np.asarray(b, np.float64)
    return triangular(a, b.T, lower, True).T if side else triangular(a, b, lower, False)


@composite(linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Any:
    c, b, lower = square(c_and_lower[0], check_finite), checked(b, check_finite), c_and_lower[1]
    if np.ndim(lower):  # a stack has one for each matrix
        if np.any(lower) != np.all(lower):
            raise Refusal("cannot differentiate a stack of both lower and upper factors")
        lower = np.all(lower)
    lower = bool(lower)
    if c.ndim > 2 and b.ndim == 1:
        return cho_solve((c, lower), b[:, None], check_finite=False)[..., 0]
    return triangular(c, triangular(c, b, lower, not lower), lower, lower)


@composite(linalg.solve_toeplitz)
def solve_toeplitz(c_or_cr: Any, b: Any, check_finite: bool = True) -> Any:
    parts = c_or_cr if isinstance(c_or_cr, tuple) else (c_or_cr,)
    value = plainly(linalg.solve_toeplitz, c_or_cr, b, check_finite)
    return with_value(value, np.linalg.solve(linalg.toeplitz(*parts), b))
