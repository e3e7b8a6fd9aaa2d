"""Minimisers, each put as one `Problem`, whose optimality conditions give the derivatives."""

from functools import partial
from typing import Any

import numpy as np
from scipy import optimize
from scipy.optimize import elementwise

from adcompiler._library.engine import constant, refusal, run_solver
from adcompiler._library.helpers import by_name
from adcompiler._library.registry import Function, composite
from adcompiler._library.scipy.optimize import typed_bounded
from adcompiler._library.scipy.optimize.roots import as_tuple, first_result
from adcompiler._library.solvers.iterated import through_iterations
from adcompiler._library.solvers.measuring import attach
from adcompiler._library.solvers.optima import Problem, minimum
from adcompiler._library.solvers.roots import without_gradient

# The other methods of `minimize` warn, and leave the bounds or the constraints out.
_WITH_CONSTRAINTS = {"cobyla", "cobyqa", "slsqp", "trust-constr"}
_WITH_BOUNDS = {"nelder-mead", "powell", "l-bfgs-b", "tnc", *_WITH_CONSTRAINTS}


def _of_vector(function: Function, args: tuple[Any, ...], x: np.ndarray) -> Any:
    return np.sum(function(x.copy(), *args)) * 1.0


def _of_scalar(function: Function, args: tuple[Any, ...], x: np.ndarray) -> Any:
    return np.sum(function(x[0], *args)) * 1.0


def filled(limit: Any, n: int) -> np.ndarray:
    return np.asarray(limit, float) + np.zeros(n)


def _limits(bounds: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    if bounds is None or isinstance(bounds, optimize.Bounds):
        return filled(bounds.lb if bounds else -np.inf, n), filled(
            bounds.ub if bounds else np.inf, n
        )
    pairs = [(low, high) for low, high in bounds] or [(None, None)]
    lower = [-np.inf if low is None else np.ravel(low)[0] for low, _ in pairs]
    return filled(lower, n), filled(
        [np.inf if high is None else np.ravel(high)[0] for _, high in pairs], n
    )


def _product(matrix: Any, x: np.ndarray) -> Any:
    return matrix @ x


def _slack(function: Function, args: Any, rows: Any, limits: Any, sign: float, x: Any) -> Any:
    return sign * (np.ravel(function(x.copy(), *args))[rows] - limits)


def _joined(parts: tuple[Function, ...], x: np.ndarray) -> np.ndarray:
    return np.concatenate([part(x) for part in parts])


def _constraints(given: Any, x: np.ndarray) -> tuple[Function | None, Any]:
    """One function that is nowhere negative, and which of its elements must be zero."""
    parts, is_equality = [], []
    is_one = isinstance(given, dict | optimize.LinearConstraint | optimize.NonlinearConstraint)
    for each in [given] if is_one else given or ():
        if isinstance(each, dict):
            function, args = each["fun"], tuple(each.get("args", ()))
            low, high = 0.0, 0.0 if each["type"].lower() == "eq" else np.inf
        else:
            is_linear = isinstance(each, optimize.LinearConstraint)
            function, args = partial(_product, each.A) if is_linear else each.fun, ()
            low, high = each.lb, each.ub
        count = np.size(function(x.copy(), *args))
        low, high = filled(low, count), filled(high, count)  # type: ignore[assignment]
        is_equal = constant(low) == constant(high)
        for limits, sign, is_used in (low, 1.0, True), (high, -1.0, ~is_equal):
            if len(rows := np.flatnonzero(np.isfinite(limits) & is_used)):
                parts.append(partial(_slack, function, args, rows, limits[rows], sign))  # type: ignore[index]
                is_equality.append(is_equal[rows])
    return (partial(_joined, tuple(parts)), np.concatenate(is_equality)) if parts else (None, None)


def _optimum(given: dict[str, Any], x: Any, value: Any, is_success: Any) -> tuple[Any, Any]:
    """A solver's minimiser and least value, with their derivatives, from its arguments by name."""
    function = given.get("fun") or given.get("func") or given["f"]
    if given.get("jac") is True:
        function = partial(first_result, function)
    point = np.array(x, float).ravel()
    objective = partial(
        _of_scalar if given.get("is_scalar") else _of_vector,
        function,
        as_tuple(given.get("args", ())),
    )
    limits = _limits(given.get("bounds"), len(point))
    problem = Problem(objective, *limits, *_constraints(given.get("constraints"), point))
    found, least = minimum(problem, point, is_success)
    if value is not None:
        value = like(value, attach(np.array(value, float), least))
    return like(x, found), value


def like(original: Any, value: Any) -> Any:
    """In the shape and type that the solver gave."""
    shaped = np.reshape(value, np.shape(original))
    if isinstance(original, np.ndarray):
        return np.asarray(shaped, np.result_type(original, 1.0))
    return float(shaped) if type(original) in (float, int) else shaped[()]


def _result(found: Any, given: dict[str, Any], is_search: bool = False) -> Any:
    """A global search usually ends by using up its budget, which is no sign of failure."""
    x, value = _optimum(given, found.x, found.fun, found.success or is_search)
    found = without_gradient(found, "the details that a minimiser reports")
    found.x, found.fun = x, value
    return found


@composite(optimize.minimize)
def minimize(*args: Any, **options: Any) -> Any:
    found = run_solver(optimize.minimize, *args, **options)
    given = by_name(optimize.minimize, args, options)
    if isinstance(method := given["method"], str):
        if method.lower() not in _WITH_BOUNDS:
            given["bounds"] = None
        if method.lower() not in _WITH_CONSTRAINTS:
            given["constraints"] = None
    return _result(found, given)


@composite(optimize.minimize_scalar, typed=typed_bounded.minimize_scalar)
def minimize_scalar(*args: Any, **options: Any) -> Any:
    found = run_solver(optimize.minimize_scalar, *args, **options)
    given = by_name(optimize.minimize_scalar, args, options)
    bounds = None if given["bounds"] is None else [given["bounds"]]
    return _result(found, {**given, "bounds": bounds, "is_scalar": True})


def _global(solver: Function) -> Function:
    def definition(*args: Any, **options: Any) -> Any:
        given = by_name(solver, args, options)
        if np.any(given.get("integrality")) or given.get("vectorized"):
            raise refusal("cannot differentiate a search with integrality or vectorized")
        if solver is optimize.basinhopping:
            given.update(given["minimizer_kwargs"] or {})
        return _result(run_solver(solver, *args, **options), given, is_search=True)

    return definition


for _name in "basinhopping differential_evolution direct dual_annealing shgo".split():
    composite(getattr(optimize, _name))(_global(getattr(optimize, _name)))


def _older(solver: Function, is_scalar: bool = False) -> Function:
    """These give the minimiser, or a tuple that begins with it and often with the least value."""

    def definition(*args: Any, **options: Any) -> Any:
        found = run_solver(solver, *args, **options)
        given = {**by_name(solver, args, options), "is_scalar": is_scalar}
        if solver is optimize.fminbound:
            given["bounds"] = [(given["x1"], given["x2"])]
        if "approx_grad" in given:
            given["jac"] = given["fprime"] is None and not given["approx_grad"]
        if not isinstance(found, tuple):
            return _optimum(given, found, None, True)[0]
        has_value = given.get("full_output") or solver is optimize.fmin_l_bfgs_b
        leading = _optimum(given, found[0], found[1] if has_value else None, True)[
            : 1 + bool(has_value)
        ]
        return *leading, *without_gradient(
            found[len(leading) :], "the details that a minimiser reports"
        )

    return definition


for _name in "fmin fmin_powell fmin_cg fmin_bfgs fmin_ncg fmin_l_bfgs_b fmin_tnc".split():
    composite(getattr(optimize, _name))(_older(getattr(optimize, _name)))
for _solver in optimize.brent, optimize.golden, optimize.fminbound:
    composite(_solver)(_older(_solver, is_scalar=True))

through_iterations(elementwise.find_minimum, "find_minimum", "minimize_scalar")
through_iterations(optimize.line_search, "line_search", "minimize_scalar")
