"""Least squares, with the whole Hessian: Gauss-Newton's is wrong unless the fit is exact."""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, optimize

from adcompiler._library.engine import gradient, refusal, run_solver
from adcompiler._library.helpers import by_name
from adcompiler._library.registry import Function, composite
from adcompiler._library.scipy.optimize.minimisers import filled, like
from adcompiler._library.scipy.optimize.roots import as_tuple
from adcompiler._library.solvers.measuring import attach
from adcompiler._library.solvers.optima import Problem, minimum
from adcompiler._library.solvers.roots import without_gradient

_DETAILS = "the details that a fit reports"


def _cost(residuals: Function, loss: Any, scale: Any, x: np.ndarray) -> Any:
    squares = np.square(residuals(x) / scale)
    if loss == "soft_l1":
        squares = 2 * (np.sqrt(1 + squares) - 1)
    elif loss == "huber":
        squares = np.where(squares <= 1, squares, 2 * np.sqrt(np.maximum(squares, 1)) - 1)
    elif loss == "cauchy":
        squares = np.log1p(squares)
    elif loss == "arctan":
        squares = np.arctan(squares)
    elif callable(loss):
        squares = loss(squares)[0]
    return 0.5 * scale * scale * np.sum(squares)


def _fitted(residuals: Function, x: np.ndarray, given: dict[str, Any], is_success: Any) -> Any:
    """The solution and the cost there."""
    bounds = given.get("bounds", (-np.inf, np.inf))
    lower, upper = (bounds.lb, bounds.ub) if isinstance(bounds, optimize.Bounds) else bounds
    cost = partial(_cost, residuals, given.get("loss", "linear"), given.get("f_scale", 1.0))
    found, least = minimum(
        Problem(cost, filled(lower, x.size), filled(upper, x.size)), x, is_success
    )
    return like(x, found), least


def _residuals(function: Function, args: tuple[Any, ...], x: np.ndarray) -> np.ndarray:
    return np.ravel(function(x.copy(), *args))


def _result(found: Any, residuals: Function, given: dict[str, Any]) -> Any:
    x, cost = _fitted(residuals, found.x, given, found.success)
    cost, values = attach(found.cost, cost), attach(found.fun, residuals(x))
    found = without_gradient(found, _DETAILS)
    found.x, found.cost, found.fun = x, cost, values
    return found


@composite(optimize.least_squares)
def least_squares(*args: Any, **options: Any) -> Any:
    found = run_solver(optimize.least_squares, *args, **options)
    given = by_name(optimize.least_squares, args, options)
    function = partial(given["fun"], **given["kwargs"]) if given["kwargs"] else given["fun"]
    return _result(found, partial(_residuals, function, tuple(given["args"])), given)


@composite(optimize.leastsq)
def leastsq(func: Any, x0: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
    found = run_solver(optimize.leastsq, func, x0, args, *rest, **options)
    residuals = partial(_residuals, func, as_tuple(args))
    x, _ = _fitted(residuals, found[0], {}, found[-1] in (1, 2, 3, 4))
    return x, *without_gradient(found[1:], _DETAILS)


def _misfit(model: Function, xdata: Any, ydata: Any, weights: Any, p: np.ndarray) -> np.ndarray:
    errors = np.ravel(model(xdata, *p) - ydata)
    return weights @ errors if weights.ndim == 2 else weights * errors  # type: ignore[no-any-return]


def _element(function: Function, k: int, x: np.ndarray) -> Any:
    return function(x)[k]


def _pulled_back(function: Function, x: np.ndarray, weights: np.ndarray) -> Any:
    return gradient(lambda x: weights @ function(x), x)


def _covariance(residuals: Function, p: np.ndarray, is_absolute: bool) -> np.ndarray:
    values = residuals(p)
    pulled = partial(_pulled_back, residuals, p)
    columns = np.array(
        [gradient(partial(_element, pulled, k), np.zeros(len(values))) for k in range(len(p))]
    )
    variance = 1.0 if is_absolute else values @ values / (len(values) - len(p))
    return np.linalg.inv(columns @ columns.T) * variance  # type: ignore[no-any-return]


@composite(optimize.curve_fit)
def curve_fit(*args: Any, **options: Any) -> Any:
    found = run_solver(optimize.curve_fit, *args, **options)
    given = by_name(optimize.curve_fit, args, options)
    xdata, ydata = given["xdata"], np.asarray(given["ydata"], float)
    if isinstance(xdata, list | tuple | np.ndarray):
        xdata = np.asarray(xdata, float)
    sigma = np.asarray(1.0 if given["sigma"] is None else given["sigma"], float)
    if given["nan_policy"] == "omit":
        if ydata.ndim != 1:
            raise refusal("cannot differentiate curve_fit that omits NaN from a table of data")
        kept = ~(np.isnan(ydata) | np.isnan(xdata).reshape(-1, len(ydata)).any(axis=0))
        xdata, ydata = xdata[..., kept], ydata[kept]
        sigma = sigma[np.ix_(*[kept] * sigma.ndim)] if sigma.size > 1 else sigma
    if sigma.ndim == 2 and sigma.size > 1:
        weights = linalg.solve_triangular(np.linalg.cholesky(sigma), np.eye(len(sigma)), lower=True)
    else:
        weights = 1 / sigma.ravel()
    residuals = partial(_misfit, given["f"], xdata, ydata, weights)
    p, _ = _fitted(residuals, found[0], {**given, **given["kwargs"]}, True)
    is_plain = given["kwargs"].get("loss", "linear") == "linear"
    if is_plain and np.all(np.isfinite(found[1])) and np.linalg.cond(found[1]) < 1e15:
        covariance = attach(found[1], _covariance(residuals, p, given["absolute_sigma"]))
    else:
        covariance = without_gradient(found[1], "the covariance of a robust or singular fit")
    return p, covariance, *without_gradient(found[2:], _DETAILS)


def _linear(matrix: Any, target: np.ndarray, x: np.ndarray) -> np.ndarray:
    return matrix @ x - target  # type: ignore[no-any-return]


def _linear_residuals(A: Any, b: Any) -> Function:
    matrix = np.asarray(A, float) if isinstance(A, list | tuple | np.ndarray) else A
    return partial(_linear, matrix, np.ravel(np.asarray(b, float)))


@composite(optimize.nnls)
def nnls(A: Any, b: Any, *rest: Any, **options: Any) -> Any:
    found, size = run_solver(optimize.nnls, A, b, *rest, **options)
    residuals = _linear_residuals(A, b)
    x, _ = _fitted(residuals, found, {"bounds": (0.0, np.inf)}, True)
    return x, like(size, attach(size, np.linalg.norm(residuals(x))))


@composite(optimize.lsq_linear)
def lsq_linear(A: Any, b: Any, bounds: Any = (-np.inf, np.inf), *rest: Any, **options: Any) -> Any:
    found = run_solver(optimize.lsq_linear, A, b, bounds, *rest, **options)
    return _result(found, _linear_residuals(A, b), {"bounds": bounds})
