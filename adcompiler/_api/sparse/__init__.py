"""Sparse Jacobians and Hessians: find the pattern, colour it, and run one pass for all colours."""

from typing import Any

from adcompiler._api.argnums import Argnums
from adcompiler._api.derived import Function


def sparse_jacobian(
    f: Function, argnums: Argnums = 0, *, sparsity: Any = None, backend: str = "auto"
) -> Any:
    """A function that returns the Jacobian of `f` as a `csr_array` of shape `(y.size, x.size)`.

    The pattern is found and kept up to date, unless `sparsity` gives one that you vouch for.
    """
    from adcompiler._api.sparse.derivatives import SparseJacobian  # which imports SciPy

    return SparseJacobian(f, argnums, sparsity, backend)


def sparse_hessian(
    f: Function, argnums: Argnums = 0, *, sparsity: Any = None, backend: str = "auto"
) -> Any:
    """As `sparse_jacobian`, for the second derivatives of a scalar: `(x.size, x.size)`."""
    from adcompiler._api.sparse.derivatives import SparseHessian

    return SparseHessian(f, argnums, sparsity, backend)
