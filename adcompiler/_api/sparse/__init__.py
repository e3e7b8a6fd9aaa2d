"""Sparse Jacobians and Hessians: find the pattern, colour it, and run one pass for all colours."""

from collections.abc import Callable
from typing import Any

from adcompiler._api.argnums import Argnums
from adcompiler._api.signatures import Backend, P, SparseFunction


def sparse_jacobian(
    f: Callable[P, Any], argnums: Argnums = 0, *, sparsity: Any = None, backend: Backend = "auto"
) -> SparseFunction[P]:
    """A function that returns the Jacobian of `f` as a `csr_array` of shape `(y.size, x.size)`.

    The pattern is found and kept up to date, unless `sparsity` gives one that you vouch for.

    Examples:
        >>> ad.sparse_jacobian(lambda x: x[1:] * x[:-1])(np.array([1.0, 2.0, 3.0])).toarray()
        array([[2., 1., 0.],
               [0., 3., 2.]])
    """
    from adcompiler._api.sparse.derivatives import SparseJacobian  # which imports SciPy

    return SparseJacobian(f, argnums, sparsity, backend)


def sparse_hessian(
    f: Callable[P, Any], argnums: Argnums = 0, *, sparsity: Any = None, backend: Backend = "auto"
) -> SparseFunction[P]:
    """As `sparse_jacobian`, for the second derivatives of a scalar: `(x.size, x.size)`.

    Examples:
        >>> ad.sparse_hessian(lambda x: np.sum(x**3))(np.array([1.0, 2.0])).diagonal()
        array([ 6., 12.])
    """
    from adcompiler._api.sparse.derivatives import SparseHessian

    return SparseHessian(f, argnums, sparsity, backend)
