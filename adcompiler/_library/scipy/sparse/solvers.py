"""Sparse linear systems. One factorisation serves the solution and all its derivatives."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler._library.engine import note_zeros, refusal
from adcompiler._library.helpers import implicit, is_active, plainly, with_value
from adcompiler._library.registry import composite, mutates, primitive


def _solve_vjp(g: Any, y: Any, factors: Any, rhs: Any, trans: str = "N") -> Any:
    if trans == "T":
        return factors.solve(g.conj(), "N").conj()
    return factors.solve(g, "H" if trans == "N" else "N")


primitive(linalg.SuperLU.solve, None, _solve_vjp)


class Factors:
    """Stands in for the `SuperLU` of a matrix that is being differentiated."""

    def __init__(self, matrix: Any, factors: Any) -> None:
        self._matrix, self._factors = matrix.copy(), factors

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        factors, rhs = self._factors, np.asarray(rhs)
        matrix = self._matrix if trans == "N" else self._matrix.T
        if trans == "H":
            matrix = matrix.conj()
        root = plainly(factors.solve, rhs, trans)
        return implicit(root, lambda x: factors.solve(matrix @ x - rhs, trans))

    def __getattr__(self, name: str) -> Any:
        if name in ("L", "U"):
            raise refusal(
                f"cannot differentiate the factor {name} of splu", "Use its solve method."
            )
        return getattr(vars(self).get("_factors"), name)


def _canonical(matrix: Any, dtype: Any = np.float32) -> Any:
    """In a form that SciPy's solvers have no need to rewrite."""
    matrix = sparse.csc_array(matrix).astype(np.promote_types(matrix.dtype, dtype))
    matrix.sum_duplicates()
    return matrix


@composite(linalg.splu)
def splu(A: Any, *args: Any, **options: Any) -> Factors:
    matrix = _canonical(A)
    return Factors(matrix, plainly(linalg.splu, matrix, *args, **options))


@composite(linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: Any = None, use_umfpack: bool = True) -> Any:
    rhs = b.toarray() if sparse.issparse(b) else np.asarray(b)
    A = A if sparse.issparse(A) else sparse.csc_array(A)
    matrix = _canonical(A, np.promote_types(rhs.dtype, np.float32))
    rhs = (rhs[:, 0] if rhs.shape[1:] == (1,) else rhs).astype(matrix.dtype)
    try:
        factors = plainly(linalg.splu, matrix, permc_spec)
    except RuntimeError:
        # A singular matrix, for which SciPy warns and gives NaN.
        return with_value(plainly(linalg.spsolve, matrix, rhs), np.nan * (matrix.data.sum() + rhs))
    x = Factors(matrix, factors).solve(rhs) if is_active(matrix.data) else factors.solve(rhs)
    if x.ndim == 1 or not sparse.issparse(b):
        return x
    note_zeros(x)
    return type(A)(x) if A.format in ("csr", "csc") else sparse.csc_array(x)


@composite(linalg.spsolve_triangular)
def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    matrix, b = _canonical(A), np.asarray(b)
    root = plainly(linalg.spsolve_triangular, matrix, b, lower, unit_diagonal=unit_diagonal)
    if unit_diagonal:
        triangle = sparse.tril(matrix, -1) if lower else sparse.triu(matrix, 1)
        matrix = triangle + sparse.eye_array(len(b), dtype=matrix.dtype)
    return with_value(root, linalg.spsolve(matrix, b).reshape(b.shape))


# SciPy's own versions sum a matrix's duplicates in place.
mutates(linalg.splu, linalg.spsolve, linalg.spsolve_triangular, argument=(0, "A"))
