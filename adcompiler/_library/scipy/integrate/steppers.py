"""The two steps by which a derivative is integrated, whichever method found the value.

A stepper is made from the right-hand side `f(t, y)`, and maps `(t, h, y)` to three rows: the next
state and two measures of its error. It does the same arithmetic whatever the state, so the
derivatives of those rows are the next state's derivatives and the measures of their error.
"""

from functools import partial
from typing import Any

import numpy as np
from scipy import integrate, sparse
from scipy.sparse import linalg

from adcompiler._library.engine import derivative_order, is_less, unrecorded
from adcompiler._library.registry import Function, inert
from adcompiler._library.solvers.measuring import jacobian


def table(array: Any) -> Any:
    """As nested tuples, since typed code takes no constant array from a module."""
    return tuple(map(table, array)) if np.ndim(array) else float(array)


_DOP = integrate.DOP853
_STAGES = _DOP.n_stages
_A, _C = table(_DOP.A), table(_DOP.C)
_WEIGHTS = table([_DOP.B, _DOP.E5[:_STAGES], _DOP.E3[:_STAGES]])


def explicit_stepper(f: Function) -> Function:
    """Dormand and Prince's method of order 8."""
    return partial(_explicit_step, f, np.array(_A), np.array(_C), np.array(_WEIGHTS))


def _explicit_step(f: Function, a: Any, c: Any, weights: Any, t: Any, h: Any, y: Any) -> Any:
    rates = np.zeros((_STAGES, len(y)), y.dtype)
    for stage in range(_STAGES):
        rates[stage] = f(t + c[stage] * h, y + h * (a[stage] @ rates))
    rows = h * (weights @ rates)
    rows[0] += y
    return rows


def at_time(f: Function, start: Any, y: np.ndarray, end: Any) -> np.ndarray:
    """`y`, carried between two equal times, so that it has the derivatives by both."""
    h = end - start
    if derivative_order() > 2:
        return explicit_stepper(f)(start, h, y)[0]  # type: ignore[no-any-return]
    if derivative_order() > 1:
        return y + h * f(start + h / 2, y + h / 2 * f(start, y))  # type: ignore[no-any-return]
    return y + h * f(start, y)  # type: ignore[no-any-return]


def explicit_error(first: Any, second: Any) -> Any:
    """From the norms of the two measures. It is the method's usual blend of orders 5 and 3."""
    return first * first / np.sqrt(first * first + 0.01 * second * second + 1e-300)


def _radau_tables() -> tuple[Any, ...]:
    nodes = np.array([4 - 6**0.5, 4 + 6**0.5, 10]) / 10
    powers = np.vander(nodes, 3, increasing=True)
    a = (powers * nodes[:, None] / [1, 2, 3]) @ np.linalg.inv(powers)
    values, vectors = np.linalg.eig(a)
    real, pair = np.argmin(abs(values.imag)), np.argmax(values.imag)
    basis = np.column_stack([vectors[:, real].real, vectors[:, pair].real, vectors[:, pair].imag])
    error = np.array([-13 - 7 * 6**0.5, -13 + 7 * 6**0.5, -1]) / 3
    eigenvalues = values[real].real, values[pair].real, values[pair].imag
    return table([*a, *basis, *np.linalg.inv(basis), nodes, error]), *table(eigenvalues)


# In the basis, Radau's matrix is _REAL beside the block [[_ALPHA, _BETA], [-_BETA, _ALPHA]].
_RADAU, _REAL, _ALPHA, _BETA = _radau_tables()
_ITERATIONS = 6
_LARGEST_DENSE, _LARGEST_TYPED = 64, 256


def implicit_stepper(f: Function) -> Function:
    """Radau IIA of order 5, which is stable however stiff the problem is.

    It takes a fixed number of simplified Newton iterations, whose last change is the second measure
    of error. So the Jacobian only speeds them up, and no result rests on its accuracy.
    """
    return partial(_implicit_step, f, np.array(_RADAU))


def _implicit_step(f: Function, tables: Any, t: Any, h: Any, y: Any) -> Any:
    a, basis, to_basis, nodes, error = tables[:3], tables[3:6], tables[6:9], tables[9], tables[10]
    n = len(y)
    solve_real, solve_pair = _newton_solvers(partial(f, t), h, y)
    stages, change = np.zeros((3, n), y.dtype), np.zeros((3, n), y.dtype)
    for _ in range(_ITERATIONS):
        rates = np.zeros((3, n), y.dtype)
        for k in range(3):
            rates[k] = f(t + nodes[k] * h, y + stages[k])
        defect = to_basis @ (h * (a @ rates) - stages)
        pair = solve_pair(np.concatenate([defect[1], defect[2]]))
        change = basis @ np.stack([solve_real(defect[0]), pair[:n], pair[n:]])
        stages = stages + change
    estimate = solve_real(_REAL * (h * f(t, y.copy()) + error @ stages))
    return np.stack([y + stages[2], estimate, change[2]])


def implicit_error(first: Any, second: Any) -> Any:
    """The first is of lower order than the method, and so overstates. The second does not."""
    return first + 30 * second


def _dense_solvers(f: Function, h: Any, y: np.ndarray) -> tuple[Function, Function]:
    n = len(y)
    slope = jacobian(f, y)[1]
    slope = h * np.where(np.isfinite(slope), slope, 0.0)
    pair = np.empty((2 * n, 2 * n), slope.dtype)
    pair[:n, :n] = pair[n:, n:] = np.eye(n) - _ALPHA * slope
    pair[:n, n:], pair[n:, :n] = -_BETA * slope, _BETA * slope
    real = np.eye(n) - _REAL * slope
    return partial(np.matmul, np.linalg.inv(real)), partial(np.matmul, np.linalg.inv(pair))


def _typed_solvers(f: Function, h: Any, y: np.ndarray) -> tuple[Function, Function]:
    if is_less(_LARGEST_TYPED, len(y)):
        raise NotImplementedError
    return _dense_solvers(f, h, y)


def _newton_solvers(f: Function, h: Any, y: np.ndarray) -> tuple[Function, Function]:
    if len(y) <= _LARGEST_DENSE:
        return _dense_solvers(f, h, y)
    slope, unit = h * unrecorded(_sparse_estimate, f, y), sparse.eye_array(len(y))
    diagonal = unit - _ALPHA * slope
    pair = sparse.block_array([[diagonal, -_BETA * slope], [_BETA * slope, diagonal]])
    real, pair = (linalg.splu(m.tocsc()) for m in (unit - _REAL * slope, pair))
    return real.solve, pair.solve


def _sparse_estimate(f: Function, y: np.ndarray) -> Any:
    """The Jacobian by differences, whose plain calls cost far less than sweeps of the tape."""
    base, columns = f(y.copy()), []
    for k, step in enumerate(1.5e-8 * np.maximum(abs(y), 1e-3 * np.max(abs(y)) or 1.0)):
        moved = y.copy()
        moved[k] += step
        column = np.nan_to_num((f(moved) - base) / step, posinf=0, neginf=0)
        columns.append((rows := np.flatnonzero(column), column[rows]))
    rows, values = (np.concatenate(parts) for parts in zip(*columns, strict=True))
    starts = np.cumsum([0, *(len(own) for own, _ in columns)])
    return sparse.csc_array((values, rows, starts), (len(y), len(y)))


inert(_newton_solvers, typed=_typed_solvers)
