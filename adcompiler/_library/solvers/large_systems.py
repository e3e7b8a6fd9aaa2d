"""Linear systems that are known by their products, for the derivatives of large solutions."""

import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler._doubts import doubt
from adcompiler._library.engine import unrecorded, vjp
from adcompiler._library.registry import Function, inert, primitive

_LARGEST_DENSE = 3000  # the order up to which a matrix is formed where iterations fail
_RESTART = 100


class System:
    """A constant matrix, with the iteration that should solve it.

    `iterate(operator, b, is_adjoint)` gives a solution, whose residual is then checked.
    """

    def __init__(self, operator: Any, rtol: float, iterate: Function | None = None) -> None:
        self.operator, self.rtol, self.iterate = operator, max(rtol, 1e-14), iterate
        self.is_singular = False

    def solve(self, b: np.ndarray, is_adjoint: bool) -> np.ndarray:
        operator = self.operator.H if is_adjoint else self.operator
        b = b.astype(np.result_type(b, operator.dtype))
        size = np.max(np.abs(b), initial=0)
        if size == 0 or not np.isfinite(size):
            return b if size == 0 else np.full_like(b, np.nan)
        b = b / size  # since the iterations have absolute thresholds too
        rtol = max(self.rtol, 100 * np.finfo(b.dtype).eps)
        best, least = np.full_like(b, np.nan), np.inf
        for method in filter(None, (self.iterate, self._by_gmres, self._by_factors)):
            x = method(operator, b, is_adjoint)
            error = float(np.linalg.norm(operator @ x - b) / np.linalg.norm(b))
            if error <= max(10 * rtol, 1e-10):
                return x * size  # type: ignore[no-any-return]
            if error < least:
                best, least = x, error
        if not least <= max(10 * rtol, 1e-6):
            self.is_singular = True
        return best * size  # type: ignore[no-any-return]

    def _by_gmres(self, operator: Any, b: np.ndarray, is_adjoint: bool) -> Any:
        cycles = 3 if len(b) <= _LARGEST_DENSE else 50
        return linalg.gmres(operator, b, rtol=self.rtol, restart=_RESTART, maxiter=cycles)[0]

    def _by_factors(self, operator: Any, b: np.ndarray, is_adjoint: bool) -> Any:
        if self._factors is None:
            return np.full_like(b, np.nan)
        solve = functools.partial(self._factors.solve, trans="N" if is_adjoint else "H")
        return solve(b) if np.isrealobj(b) else solve(b.real) + 1j * solve(b.imag)

    @functools.cached_property
    def _factors(self) -> Any:
        """Of the adjoint, whose products are the cheaper ones on the tape."""
        if (n := self.operator.shape[0]) > _LARGEST_DENSE:
            return None
        adjoint = self.operator.H @ np.eye(n, dtype=self.operator.dtype)
        try:
            return linalg.splu(sparse.csc_array(adjoint))
        except RuntimeError:
            return None


def solved(system: System, b: np.ndarray, is_adjoint: bool) -> np.ndarray:
    x = system.solve(b, is_adjoint)
    if system.is_singular:
        doubt(
            "the linear system for this solver's derivative is singular, or did not converge",
            "Make the solution unique, or give the solver a preconditioner.",
        )
    return x


def correction(system: System, residual: np.ndarray) -> np.ndarray:
    """The derivatives of `solved`, for a residual whose value is taken to be zero."""
    return np.zeros_like(residual)


primitive(solved, None, lambda g, y, system, b, is_adjoint: solved(system, g, not is_adjoint))
primitive(correction, None, lambda g, y, system, residual: solved(system, g, True))


def linearised(function: Function, x: np.ndarray) -> tuple[np.ndarray, Any]:
    """A function's value and its Jacobian as an operator, which later writes do not change."""
    return unrecorded(_linearised, function, x)  # type: ignore[no-any-return]


def _linearised(function: Function, x: np.ndarray) -> tuple[np.ndarray, Any]:
    value, back = vjp(function, x.copy())

    @functools.cache
    def forward() -> Function:
        return vjp(back.recorded, np.zeros_like(value))[1]  # type: ignore[attr-defined]

    return value, _Operator(lambda v: forward()(v), back, (value.size, x.size), x.dtype)


class _Operator(linalg.LinearOperator):  # type: ignore[misc]
    def __init__(self, forward: Function, back: Function, shape: Any, dtype: Any) -> None:
        super().__init__(dtype, shape)
        self._forward, self._back = forward, back

    def _matvec(self, v: np.ndarray) -> Any:
        return self._forward(np.ravel(v))

    def _rmatvec(self, v: np.ndarray) -> Any:
        return self._back(np.ravel(v))


def newton_system(function: Function, x: np.ndarray) -> tuple[System, np.ndarray]:
    """The Jacobian, and the Newton step. One that is diagonal needs no iterations."""
    value, operator = linearised(function, x)
    return unrecorded(_with_step, operator, value)  # type: ignore[no-any-return]


def _with_step(operator: Any, value: np.ndarray) -> tuple[System, np.ndarray]:
    first, second = np.random.default_rng(0).uniform(1, 2, (2, len(value)))
    diagonal = operator.rmatvec(first) / first
    if np.allclose(operator.rmatvec(second), diagonal * second, rtol=1e-13, atol=0):
        operator = linalg.aslinearoperator(sparse.diags_array(diagonal.conj()))
        system = System(
            operator, 0, lambda _, b, is_adjoint: b / (diagonal if is_adjoint else diagonal.conj())
        )
    else:
        system = System(operator, 1e-11)
    return system, system.solve(value, False)


inert(linearised, newton_system, System)
