"""A few eigenpairs or singular triples of a large matrix.

ARPACK finds them, and their derivatives come from the equations that they satisfy. The span of the
vectors moves by one sparse solve for each, and within it they turn as those of a small matrix do.
"""

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler._doubts import doubt
from adcompiler._errors import Refusal
from adcompiler._library.helpers import derivative_order, implicit, plainly, with_value
from adcompiler._library.numpy.linalg import ties
from adcompiler._library.numpy.linalg.factorizations import decomposed
from adcompiler._library.numpy.linalg.matrices import adjoint
from adcompiler._library.registry import composite, primitive


class _Complement:
    """Solves `(a - value * mass) @ x = b` for each value, outside the span of the vectors."""

    def __init__(self, a: Any, mass: Any, values: np.ndarray, vectors: np.ndarray) -> None:
        self.a, self.mass, self.values = a.copy(), mass.copy(), values.copy()
        self.border = mass @ vectors

    @functools.cached_property
    def factors(self) -> list[Any]:
        """Only found if a backward pass needs them, since they can cost more than ARPACK did."""
        a, mass, border = map(sparse.csc_array, (self.a, self.mass, self.border))
        rng = np.random.default_rng(0)
        trial = rng.normal(size=sum(border.shape)).astype(border.dtype)
        trial[len(self.border) :] = 0
        found = []
        for value in self.values:
            blocks = [[a - value * mass, border], [border.conj().T, None]]
            try:
                found.append(linalg.splu(sparse.block_array(blocks, format="csc")))
            except RuntimeError:
                raise Refusal(*ties.BASIS) from None
            # The solution grows as one over the gap to the nearest eigenvalue that was left out.
            growth = abs(mass @ found[-1].solve(trial)[: len(self.border)]).max()
            if growth * abs(self.values).max() * ties.closeness(self.values) > 1:
                doubt(*ties.BASIS)
        return found


def solved(b: np.ndarray, complement: _Complement) -> np.ndarray:
    padded = np.pad(b, ((0, b.shape[1]), (0, 0)))
    columns = [factors.solve(padded[:, k]) for k, factors in enumerate(complement.factors)]
    return np.stack(columns, axis=1)[: len(b)]


def correction(residual: np.ndarray, complement: _Complement) -> np.ndarray:
    """`solved`, for a residual that is zero but for rounding."""
    return np.zeros_like(residual)


for _function in (solved, correction):
    primitive(_function, lambda g, y, b, complement: solved(g, complement))


def _matrix(a: Any) -> Any:
    if isinstance(a, linalg.LinearOperator):
        raise Refusal("cannot differentiate the spectrum of a LinearOperator", "Pass a matrix.")
    return sparse.csr_array(a) if sparse.issparse(a) else np.asarray(a)


def _hermitian_part(a: Any) -> Any:
    return (a + a.conj().T) / 2


def _pairs(a: Any, mass: Any, values: np.ndarray, vectors: np.ndarray) -> tuple[Any, Any]:
    """The given eigenpairs of a Hermitian pencil, with their derivatives."""
    complement = plainly(_Complement, a, mass, values, vectors)

    def step(x: Any) -> Any:
        ax, mx = a @ x, mass @ x
        return correction(ax - mx @ np.linalg.solve(adjoint(x) @ mx, adjoint(x) @ ax), complement)

    def within(x: Any) -> tuple[Any, Any]:
        whitening = np.linalg.inv(np.linalg.cholesky(adjoint(x) @ (mass @ x)))
        small = whitening @ (adjoint(x) @ (a @ x)) @ adjoint(whitening)
        found, turn = decomposed(np.linalg.eigh, small, values, np.eye(len(values), dtype=x.dtype))
        return found, x @ (adjoint(whitening) @ turn)

    moved_values, moved_vectors = within(implicit(vectors, step))
    # To first order the values do not feel the span move, which spares them the solves.
    return within(vectors)[0] if derivative_order() == 1 else moved_values, moved_vectors


@composite(linalg.eigsh)
def eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: Any = None,
    which: str = "LM",
    v0: Any = None,
    ncv: Any = None,
    maxiter: Any = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
    **options: Any,
) -> Any:
    if options.get("mode", "normal") != "normal":
        raise Refusal(f"cannot differentiate eigsh with mode={options['mode']!r}")
    a = _matrix(A)
    mass = sparse.eye_array(a.shape[0], dtype=a.dtype) if M is None else _matrix(M)
    settings = sigma, which, v0, ncv, maxiter, tol
    values, vectors = plainly(linalg.eigsh, A, k, M, *settings, **options)
    # For a complex matrix, the vectors of a repeated value need not be orthogonal.
    gram = plainly(lambda: adjoint(vectors) @ (mass @ vectors))
    basis = vectors @ adjoint(np.linalg.inv(np.linalg.cholesky(gram)))
    found = _pairs(_hermitian_part(a), _hermitian_part(mass), values, basis)
    if return_eigenvectors:
        return found[0], with_value(vectors, found[1] * np.sqrt(np.diag(gram).real))
    # SciPy puts the values in another order when it is not asked for vectors.
    alone = plainly(linalg.eigsh, A, k, M, *settings, False, **options)
    return with_value(alone, found[0][np.argsort(values)[np.argsort(np.argsort(alone))]])


@composite(linalg.svds)
def svds(
    A: Any,
    k: int = 6,
    ncv: Any = None,
    tol: float = 0,
    which: str = "LM",
    v0: Any = None,
    maxiter: Any = None,
    return_singular_vectors: Any = True,
    *args: Any,
    **options: Any,
) -> Any:
    """Each pair of singular vectors, end to end, is an eigenvector of `[[0, A], [A', 0]]`."""
    a = _matrix(A)
    u, s, vh = plainly(linalg.svds, A, k, ncv, tol, which, v0, maxiter, True, *args, **options)
    rows, columns = a.shape
    if sparse.issparse(a):
        joined = sparse.block_array([[None, a], [a.conj().T, None]], format="csr")
    else:
        corners = np.zeros((rows, rows), a.dtype), np.zeros((columns, columns), a.dtype)
        joined = np.block([[corners[0], a], [adjoint(a), corners[1]]])
    vectors = np.concatenate([u, adjoint(vh)]) * 0.5**0.5
    s, vectors = _pairs(joined, sparse.eye_array(rows + columns, dtype=u.dtype), s, vectors)
    u = with_value(u, vectors[:rows] * 2**0.5)
    vh = with_value(vh, adjoint(vectors[rows:]) * 2**0.5)
    if return_singular_vectors == "u" and rows <= columns:
        return u, s, None
    if return_singular_vectors == "vh" and rows > columns:
        return None, s, vh
    return (u, s, vh) if return_singular_vectors else s
