"""Iterative linear solvers. A derivative is another solve, to the same relative tolerance."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from adcompiler._doubts import doubt
from adcompiler._library.engine import constant, derivative_order, run_solver
from adcompiler._library.helpers import by_name, plainly
from adcompiler._library.registry import Function, composite, inert
from adcompiler._library.solvers.iterated import through_iterations
from adcompiler._library.solvers.large_systems import System, correction, linearised
from adcompiler._library.solvers.measuring import attach
from adcompiler._library.solvers.roots import without_gradient

_SYMMETRIC = linalg.cg, linalg.minres
_TAYLOR_TERMS, _TAYLOR_REACH = 32, 4.0  # 4 ** 32 / 32! is below the rounding of 1


def _is_matrix(A: Any) -> bool:
    return isinstance(A, np.ndarray) or sparse.issparse(A)


def _product(A: Any, x: np.ndarray) -> Any:
    if sparse.issparse(A):
        return A @ x
    return np.asarray(A) @ x if _is_matrix(A) else np.ravel(A.matvec(x.copy()))


def _adjoint_product(A: Any, y: np.ndarray) -> Any:
    return _product(A.T, y.conj()).conj() if _is_matrix(A) else np.ravel(A.rmatvec(y.copy()))


def _frozen(A: Any, x: np.ndarray) -> Any:
    """`A` as it is now, since it or its closure may change before the backward pass."""
    if _is_matrix(A):
        return linalg.aslinearoperator(A.copy())
    return linearised(partial(_product, A), x)[1]


def _system(solver: Function, A: Any, x: np.ndarray, options: dict[str, Any]) -> System:
    operator, preconditioner = _frozen(A, x), options.get("M")
    if shift := options.get("shift"):
        operator = operator - float(shift) * linalg.aslinearoperator(sparse.eye_array(len(x)))
    rtol = min(float(options.get("rtol", 1e-5)) or 1e-10, 1e-5) / 10
    kept = {name: options[name] for name in ("restart", "inner_m", "m") if name in options}

    def iterate(operator: Any, b: np.ndarray, is_adjoint: bool) -> Any:
        helper = None if preconditioner is None else linalg.aslinearoperator(preconditioner)
        if solver in _SYMMETRIC:
            operator = operator if is_adjoint else operator.H  # the cheaper side on the tape
        elif is_adjoint and helper is not None:
            helper = _adjoint_or_itself(helper, b)
        named = {} if helper is None else {"M": helper}
        with np.errstate(all="ignore"):
            return solver(operator, b, rtol=max(rtol, 1e-15), **named, **kept)[0]

    return System(operator, rtol, iterate)


def _adjoint_or_itself(preconditioner: Any, b: np.ndarray) -> Any:
    try:
        preconditioner.rmatvec(b)
    except NotImplementedError:
        return preconditioner
    return preconditioner.H


inert(_system, _is_matrix)


def _solution(root: np.ndarray, system: System, residual: Function) -> Any:
    x = root
    for _ in range(derivative_order()):
        x = attach(root, x - correction(system, residual(x)))
    return x


def _not_converged() -> None:
    doubt(
        "the linear solver did not converge, so the derivative is not that of its result",
        "Give it more iterations or a preconditioner.",
    )


def _square(solver: Function) -> Function:
    def definition(A: Any, b: Any, x0: Any = None, **options: Any) -> Any:
        root, info = run_solver(solver, A, b, x0, **options)
        if info:
            _not_converged()
        root = np.array(root, np.result_type(root, 1.0))
        shift, b = options.get("shift", 0), np.ravel(b)
        system = _system(solver, A, root, options)
        return _solution(root, system, lambda x: _product(A, x) - shift * x - b), info

    return definition


for _name in "bicg bicgstab cg cgs gcrotmk gmres lgmres minres qmr tfqmr".split():
    composite(getattr(linalg, _name))(_square(getattr(linalg, _name)))


def _normal_system(A: Any, x: np.ndarray, damp: float, rtol: float, is_wide: bool) -> System:
    operator = _frozen(A, x)
    normal = operator @ operator.H if is_wide else operator.H @ operator
    normal = normal + float(damp) ** 2 * linalg.aslinearoperator(sparse.eye_array(normal.shape[0]))
    rtol = max(min(rtol, 1e-6) / 1e4, 1e-14)  # since its condition number is the square of A's
    return System(normal, rtol, lambda operator, b, _: linalg.cg(operator, b, rtol=rtol)[0])


inert(_normal_system)


def _least_squares(solver: Function) -> Function:
    """Both damp the distance from `x0`, and of many solutions give the nearest to it."""

    def definition(*args: Any, **options: Any) -> Any:
        found, given = run_solver(solver, *args, **options), by_name(solver, args, options)
        if found[1] in (3, 6, 7):
            _not_converged()
        A, b, damp, root = given["A"], np.ravel(given["b"]), given["damp"], found[0] * 1.0
        start = np.zeros_like(root) if given["x0"] is None else np.ravel(given["x0"])
        is_wide = len(b) < len(root)
        system = _normal_system(A, root, damp, max(given["atol"], given["btol"]), is_wide)
        if is_wide:
            target = b - _product(A, start)
            y = _solution(
                plainly(system.solve, constant(target), False),
                system,
                lambda y: _product(A, _adjoint_product(A, y)) + damp * damp * y - target,
            )
            x = attach(root, start + _adjoint_product(A, y))
        else:
            x = _solution(
                root,
                system,
                lambda x: _adjoint_product(A, _product(A, x) - b) + damp * damp * (x - start),
            )
        size = constant(found[3])[()] * 1.0
        details = list(without_gradient(found[1:], "the estimates that a linear solver reports"))
        details[2] = _residual_norm(solver, size, _product(A, x) - b, damp * (x - start))
        return x, *details

    return definition


def _residual_norm(solver: Function, value: Any, misfit: Any, penalty: Any) -> Any:
    if solver is linalg.lsmr:
        misfit = np.concatenate([misfit, penalty])
    return attach(value, np.linalg.norm(misfit))


for _solver in linalg.lsqr, linalg.lsmr:
    composite(_solver)(_least_squares(_solver))


def _shift_and_norm(A: Any) -> tuple[Any, float]:
    if not _is_matrix(A):
        return 0.0, 2 * linalg.onenormest(A)
    shift = A.trace() / A.shape[0] if sparse.issparse(A) else np.trace(A) / len(A)
    shifted = sparse.csr_array(A) - shift * sparse.eye_array(A.shape[0])
    return shift, abs(shifted).sum(axis=0).max()


def evolved(A: Any, shift: Any, norm: float, time: Any, B: Any) -> Any:
    """By Taylor series of a fixed length, since one that stops early has lost derivatives."""
    steps = max(1, math.ceil(norm * abs(time) / _TAYLOR_REACH))
    h = time / steps
    for _ in range(steps):
        term = total = B
        for k in range(1, _TAYLOR_TERMS):
            term = (A @ term - shift * term) * (h / k)
            total = total + term
        B = np.exp(shift * h) * total
    return B


@composite(linalg.expm_multiply)
def expm_multiply(
    A: Any,
    B: Any,
    start: Any = None,
    stop: Any = None,
    num: Any = None,
    endpoint: Any = None,
    traceA: Any = None,
) -> Any:
    found = run_solver(linalg.expm_multiply, A, B, start, stop, num, endpoint, traceA)
    A = np.asarray(A) if isinstance(A, np.ndarray) else A
    B = B.toarray() if sparse.issparse(B) else np.asarray(B)
    shift, norm = run_solver(_shift_and_norm, A)
    advanced = partial(evolved, A, shift, norm)
    if all(option is None for option in (start, stop, num, endpoint)):
        if sparse.issparse(found):
            return type(found)(attach(found.toarray(), advanced(1.0, B)))
        return attach(found, advanced(1.0, B))
    times = np.linspace(start, stop, len(found), endpoint is None or endpoint)
    states = [advanced(times[0], B)]
    for interval in np.diff(times):
        states.append(advanced(interval, states[-1]))
    return attach(found, np.array(states))


through_iterations(linalg.lobpcg, "lobpcg", "eigsh")
through_iterations(linalg.funm_multiply_krylov, "funm_multiply_krylov", "expm_multiply")
