"""A minimiser as the root of its optimality conditions, with the constraints that bind there."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adcompiler._library.engine import (
    constant,
    derivative_order,
    gradient,
    natively,
    stop_gradient,
)
from adcompiler._library.registry import Function, inert
from adcompiler._library.solvers import roots
from adcompiler._library.solvers.measuring import attach, jacobian

_CLOSE = 1e-3  # a constraint this near is a first guess at one that binds
_ROUNDING = 1e-12
_MOST_GUESSES = 20
_STALLED = 1e-5  # how near a minimiser must be that does not itself report success


class Problem(NamedTuple):
    """To minimise `objective(x)` where `lower <= x <= upper` and `constraints(x) >= 0`."""

    objective: Function
    lower: np.ndarray
    upper: np.ndarray
    constraints: Function | None = None
    is_equality: Any = None  # for each constraint


class _Binding(NamedTuple):
    at_lower: np.ndarray
    at_upper: np.ndarray
    holds: np.ndarray  # for each constraint


def _lagrangian(objective: Function, constraints: Any, multipliers: Any, x: Any) -> Any:
    value = objective(x)
    return value if constraints is None else value - multipliers @ constraints(x)


def _forces(objective: Function, constraints: Any, multipliers: Any, x: Any) -> Any:
    """The gradient of the Lagrangian, which only a bound can balance."""
    return gradient(partial(_lagrangian, objective, constraints, multipliers), x)


def _conditions(
    objective: Function, constraints: Any, is_fixed: Any, bound: Any, holds: Any, z: Any
) -> Any:
    """`z` is the point and then the multipliers."""
    x, multipliers = z[: len(bound)], z[len(bound) :]
    balance = np.where(is_fixed, x - bound, _forces(objective, constraints, multipliers, x))
    if constraints is None:
        return balance
    return np.concatenate([balance, np.where(holds, constraints(x), multipliers)])


def _first_guess(problem: Problem, x: np.ndarray) -> tuple[_Binding, np.ndarray]:
    near = _CLOSE * (1 + np.abs(x))
    below, above = x - constant(problem.lower), constant(problem.upper) - x
    binding = _Binding(
        (below <= near) & (below <= above), (above <= near) & (above < below), np.zeros(0, bool)
    )
    if problem.constraints is None:
        return binding, np.zeros(0)
    slack, normals = jacobian(problem.constraints, x)
    holds = problem.is_equality | (slack <= np.abs(normals) @ near)
    slope = constant(natively(_forces, problem.objective, None, None, x))
    free, multipliers = ~(binding.at_lower | binding.at_upper), np.zeros(len(slack))
    if holds.any() and free.any():
        multipliers[holds] = np.linalg.lstsq(normals[holds][:, free].T, slope[free])[0]
    return binding._replace(holds=holds), multipliers


def _revised(problem: Problem, binding: _Binding, z: np.ndarray) -> _Binding:
    """What binds at `z`, where Newton's method has put the minimiser for the last guess."""
    n, lower, upper = len(problem.lower), constant(problem.lower), constant(problem.upper)
    x, multipliers = z[:n], z[n:]
    margin = _ROUNDING * (1 + np.abs(x))
    is_fixed, inside = binding.at_lower | binding.at_upper, np.clip(x, lower, upper)
    too_low, too_high = ~is_fixed & (x < lower - margin), ~is_fixed & (x > upper + margin)
    holds, forces = binding.holds, np.zeros(n)
    if is_fixed.any():
        weights = None if problem.constraints is None else multipliers
        forces = natively(_forces, problem.objective, problem.constraints, weights, inside)
        forces = np.where(lower == upper, 0, constant(forces))
    if problem.constraints is not None:
        is_broken = constant(problem.constraints(inside)) < -_ROUNDING
        holds = problem.is_equality | np.where(holds, multipliers >= -_ROUNDING, is_broken)
    at_lower = too_low | (binding.at_lower & (forces >= -_ROUNDING))
    return _Binding(at_lower, too_high | (binding.at_upper & (forces <= _ROUNDING)), holds)


def _is_same(first: _Binding, second: _Binding) -> bool:
    return all(map(np.array_equal, first, second))


inert(_is_same)


def minimum(problem: Problem, point: Any, is_success: Any) -> tuple[np.ndarray, Any]:
    """The minimiser that a solver found and the least value, with their derivatives."""
    point = np.array(point, float).ravel()
    n = len(point)
    binding, multipliers = _first_guess(problem, point)
    start = np.concatenate([point, multipliers])
    for guesses_left in reversed(range(_MOST_GUESSES)):
        is_fixed = binding.at_lower | binding.at_upper
        bound = np.where(binding.at_lower, problem.lower, np.where(is_fixed, problem.upper, 0.0))
        given = problem.objective, problem.constraints, is_fixed, bound, binding.holds
        root = roots.vector_root(start, partial(_conditions, *given))
        if root.is_singular or not guesses_left:
            break
        revised = _revised(problem, binding, start - root.step)
        if _is_same(revised, binding):
            break
        binding = revised
        start = np.concatenate([point, np.where(binding.holds, (start - root.step)[n:], 0.0)])
    step = np.concatenate([root.step[:n], np.zeros(len(multipliers))])
    z = roots.checked(root._replace(step=step), roots.FAR if is_success else _STALLED)
    if derivative_order() > 1 or not (is_success or roots.is_near(start, step)):
        x, multipliers = z[:n], z[n:]
    else:  # The least value has a first derivative even where the minimiser is not unique.
        x, multipliers = attach(point, bound), stop_gradient(start - root.step)[n:]
    weights = None if problem.constraints is None else multipliers
    return z[:n].copy(), natively(_lagrangian, problem.objective, problem.constraints, weights, x)
