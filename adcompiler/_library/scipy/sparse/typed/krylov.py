"""Krylov methods for real systems, which take SciPy's steps and stop where it does.

Each is given the matrix and the preconditioner as functions, a start, the residual to reach, and
the most iterations. A run that does not converge is left to the tape, which warns.
"""

from typing import Any

import numpy as np

from adcompiler._library.registry import Function

_ROUNDING = float(np.finfo(float).eps)


def length(v: Any) -> Any:
    return np.sqrt(v @ v)


def cg(times: Function, precondition: Function, b: Any, x: Any, bound: Any, most: int) -> Any:
    residual, direction, previous = b - times(x), np.zeros(len(b)), np.float64(1)
    for _ in range(most):
        if length(residual) < bound:
            return x
        z = precondition(residual)
        overlap = residual @ z
        direction = direction * (overlap / previous) + z
        image = times(direction)
        step = overlap / (direction @ image)
        if not np.isfinite(step):
            break
        x, residual, previous = x + step * direction, residual - step * image, overlap
    raise ArithmeticError


def bicgstab(times: Function, precondition: Function, b: Any, x: Any, bound: Any, most: int) -> Any:
    residual = shadow = b - times(x)
    carried = np.zeros(len(b))  # the last direction's share of the next, over the next overlap
    for _ in range(most):
        if length(residual) < bound:
            return x
        overlap = shadow @ residual
        direction = residual + overlap * carried
        z = precondition(direction)
        image = times(z)
        step = overlap / (shadow @ image)
        if not (np.isfinite(step) and abs(overlap) >= _ROUNDING**2):
            break
        x, residual = x + step * z, residual - step * image
        if length(residual) < bound:
            return x
        z = precondition(residual)
        second = times(z)
        weight = second @ residual / (second @ second)
        x, residual = x + weight * z, residual - weight * second
        carried = (direction - weight * image) * (step / (weight * overlap))
    raise ArithmeticError


def _cycle(times: Function, start: Any, goal: Any, most: int) -> tuple[Any, Any]:
    """The combination of Arnoldi's vectors that best matches `start`, and by how much it misses."""
    basis, columns = np.zeros((most + 1, len(start))), np.zeros((most, most + 1))
    cosines, sines, target = np.zeros(most), np.zeros(most), np.zeros(most + 1)
    target[0], count = length(start), 0
    basis[0] = start / target[0]
    for j in range(most):
        w, column, count = times(basis[j].copy()).copy(), columns[j], j + 1
        whole = length(w)
        for k in range(count):
            column[k] = basis[k] @ w
            w -= column[k] * basis[k]
        rest = length(w) * (length(w) > _ROUNDING * whole)
        if rest > 0:
            basis[count] = w / rest
        for k in range(j):  # Givens' rotations keep the columns triangular
            upper, lower = column[k], column[k + 1]
            column[k] = cosines[k] * upper + sines[k] * lower
            column[k + 1] = cosines[k] * lower - sines[k] * upper
        size = np.hypot(column[j], rest)
        cosines[j], sines[j], column[j] = column[j] / size, rest / size, size
        target[j], target[count] = cosines[j] * target[j], -sines[j] * target[j]
        if not abs(target[count]) > goal:
            break
    combination = np.zeros(len(start))
    for j in range(count - 1, -1, -1):
        weight = target[j] / columns[j, j]
        target[:j] -= weight * columns[j, :j]
        combination += weight * basis[j]
    return combination, abs(target[count])


def gmres(
    times: Function, precondition: Function, b: Any, x: Any, bound: Any, most: int, restart: int
) -> Any:
    """A cycle sees the preconditioned residual, so its goal adapts to how the true one fares."""
    residual, caution = b - times(x), 1.0
    if length(residual) < bound:
        return x
    goal = length(precondition(b)) * min(bound / length(b), np.float64(1))
    for _ in range(most):
        step, missed = _cycle(
            lambda v: precondition(times(v)), precondition(residual), goal, min(restart, len(b))
        )
        x = x + step
        residual = b - times(x)
        if length(residual) <= bound:
            return x
        if not missed > 0:
            break
        caution = max(caution / 4, _ROUNDING) if missed <= goal else min(1.5 * caution, 1.0)
        goal = missed * min(bound / length(residual), np.float64(caution))
    raise ArithmeticError
