"""Functions of a matrix, and the matrix equations of control theory."""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.helpers import implicit, plainly, with_value
from adcompiler._library.numpy.linalg.matrices import adjoint
from adcompiler._library.registry import Function, composite, inert, joint, primitive


def _balance(direction: np.ndarray, a: np.ndarray) -> Any:
    """A factor that makes `direction` as large as `a`, so that neither swamps the other."""
    ours, theirs = (np.max(abs(x), axis=(-2, -1), keepdims=True, initial=0) for x in (direction, a))
    is_usable = (ours > 0) & (theirs > 0) & np.isfinite(theirs / ours)
    return np.where(is_usable, theirs / ours, 1).astype(ours.dtype)


inert(_balance)


def frechet(function: Function, a: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The derivative along a direction, which is a corner of the function of a block matrix."""
    size, scale = a.shape[-1], _balance(direction, a)
    top = np.concatenate([a, direction * scale], axis=-1)
    bottom = np.concatenate([np.zeros_like(a), a], axis=-1)
    return function(np.concatenate([top, bottom], axis=-2))[..., :size, size:] / scale


def _of_matrix(function: Function) -> Function:
    def vjp(g: Any, y: Any, A: Any) -> Any:
        if np.ndim(A) < 2:
            return vjp(np.reshape(g, (1, 1)), y, np.reshape(A, (1, 1))).reshape(np.shape(A))
        # Conjugating the result, not the matrix, keeps it on its side of any branch cut.
        return frechet(function, A.mT, g.conj()).conj()

    return vjp


for _function in (linalg.expm, linalg.logm, linalg.sqrtm):
    primitive(_function, _of_matrix(_function))


@composite(linalg.expm_frechet)
def expm_frechet(
    A: Any, E: Any, method: Any = None, compute_expm: bool = True, check_finite: bool = True
) -> Any:
    value = plainly(linalg.expm_frechet, A, E, method, False, check_finite)
    derivative = with_value(value, frechet(linalg.expm, np.asarray(A), np.asarray(E)))
    return (linalg.expm(A), derivative) if compute_expm else derivative


def _sylvester_vjp(g: Any, y: Any, a: Any, b: Any, q: Any) -> tuple[Any, ...]:
    a, b = np.asarray(a, g.dtype), np.asarray(b, g.dtype)
    gq = linalg.solve_sylvester(adjoint(a), adjoint(b), g)
    return -gq @ adjoint(y), -adjoint(y) @ gq, gq


joint(linalg.solve_sylvester, _sylvester_vjp)


@composite(linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a = np.atleast_2d(a)
    return linalg.solve_sylvester(a, adjoint(a), np.atleast_2d(q))


@composite(linalg.solve_continuous_are)
def solve_continuous_are(a: Any, b: Any, q: Any, r: Any, *, balanced: bool = True) -> Any:
    a, b, q, r = np.atleast_2d(a, b, q, r)
    root = plainly(linalg.solve_continuous_are, a, b, q, r, balanced=balanced)

    def closed_loop(x: Any) -> Any:
        return a - b @ np.linalg.solve(r, adjoint(b) @ x)

    held = adjoint(plainly(closed_loop, root))
    return implicit(
        root, lambda x: solve_continuous_lyapunov(held, adjoint(a) @ x + x @ closed_loop(x) + q)
    )


@composite(linalg.solve_discrete_are)
def solve_discrete_are(a: Any, b: Any, q: Any, r: Any, *, balanced: bool = True) -> Any:
    a, b, q, r = np.atleast_2d(a, b, q, r)
    root = plainly(linalg.solve_discrete_are, a, b, q, r, balanced=balanced)

    def closed_loop(x: Any) -> Any:
        return a - b @ np.linalg.solve(r + adjoint(b) @ x @ b, adjoint(b) @ x @ a)

    held = adjoint(plainly(closed_loop, root))
    return implicit(
        root,
        lambda x: linalg.solve_discrete_lyapunov(held, x - adjoint(a) @ x @ closed_loop(x) - q),
    )
