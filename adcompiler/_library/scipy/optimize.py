"""Root finders, by the implicit function theorem: the iterations are never differentiated.

The equation may depend on differentiated values through `args` or through its closure.
"""

import copy
import warnings
from typing import Any

import numpy as np
from scipy import optimize

from adcompiler._errors import Refusal
from adcompiler._library.engine import call, poisoned, stop_gradient, vjp
from adcompiler._library.helpers import implicit
from adcompiler._library.registry import Function, composite, inert


def _solved(solver: Function, /, *args: Any, **options: Any) -> Any:
    """Runs a solver unseen. The user's functions are still followed, since they may keep state."""

    def followed(value: Any) -> Any:
        if not callable(value):
            return value
        return lambda x, *rest: stop_gradient(call(value, copy.copy(x), *rest))

    named = {name: followed(value) for name, value in options.items()}
    return stop_gradient(solver(*map(followed, args), **named))


def _inverse_jacobian(residual: Function, root: np.ndarray, is_diagonal: bool) -> Any:
    """None where it is singular or not finite."""
    value, back = vjp(residual, root.copy())
    seeds = [np.ones_like(value)] if is_diagonal else np.eye(value.size, dtype=value.dtype)
    rows = np.conj([back(seed) for seed in seeds])
    if not np.isfinite(rows).all():
        return None
    if is_diagonal:
        return 1 / rows[0] if rows.all() else None
    try:
        return np.linalg.inv(rows)
    except np.linalg.LinAlgError:
        return None


def _without_gradient(value: Any, why: str) -> Any:
    return poisoned(value, f"cannot differentiate {why}", "Pass it to ad.stop_gradient.")


inert(_solved, _inverse_jacobian, _without_gradient)


def _differentiable(root: Any, equation: Function, is_found: Any, is_diagonal: bool) -> Any:
    """`root`, as a function of what `equation(root) = 0` depends on."""
    if not np.all(is_found):
        return _without_gradient(root, "the result of a root finder that did not converge")

    def residual(x: np.ndarray) -> np.ndarray:
        # A copy, since the user's function may write to its argument.
        value = np.asarray(equation(np.array(x)[()]))
        if value.size != np.size(root):
            raise Refusal(
                f"cannot differentiate {value.size} equations in {np.size(root)} unknowns"
            )
        return value.reshape(np.shape(root))

    point = np.array(root)
    inverse = _inverse_jacobian(residual, point, is_diagonal)
    if inverse is None:
        return _without_gradient(root, "a root at which the Jacobian is singular or not finite")
    x = implicit(point, lambda x: inverse * residual(x) if is_diagonal else inverse @ residual(x))
    return x if isinstance(root, np.ndarray) else type(root)(x)


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _bracketing(solver: Function, full_output_position: int) -> Function:
    def definition(f: Any, a: Any, b: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        given = list(rest)
        if len(given) > full_output_position:
            wants_report, given[full_output_position] = given[full_output_position], True
        else:
            wants_report, options["full_output"] = options.get("full_output"), True
        root, report = _solved(solver, f, a, b, args, *given, **options)
        report.root = _differentiable(
            root, lambda x: f(x, *_as_tuple(args)), report.converged, True
        )
        return (report.root, report) if wants_report else report.root

    return definition


for _solver in (optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder):
    composite(_solver)(_bracketing(_solver, 3))
composite(optimize.toms748)(_bracketing(optimize.toms748, 4))


@composite(optimize.newton)
def newton(
    func: Any,
    x0: Any,
    fprime: Any = None,
    args: Any = (),
    tol: float = 1.48e-8,
    maxiter: int = 50,
    fprime2: Any = None,
    x1: Any = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Any:
    options = tol, maxiter, fprime2, x1, rtol, True, disp
    found = _solved(optimize.newton, func, x0, fprime, args, *options)
    is_many = np.size(x0) > 1
    is_found = found.converged if is_many else found[1].converged
    root = _differentiable(found[0], lambda x: func(x, *args), is_found, True)
    if not full_output:
        return root
    if is_many:
        return found._replace(root=root)
    found[1].root = root
    return root, found[1]


@composite(optimize.fsolve)
def fsolve(
    func: Any,
    x0: Any,
    args: Any = (),
    fprime: Any = None,
    full_output: Any = 0,
    *rest: Any,
    **options: Any,
) -> Any:
    root, details, status, message = _solved(
        optimize.fsolve, func, x0, args, fprime, 1, *rest, **options
    )
    if status != 1 and not full_output:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    root = _system(root, lambda x: func(x, *_as_tuple(args)), status == 1)
    details = _without_gradient(details, "the details that fsolve reports")
    return (root, details, status, message) if full_output else root


def _system(root: np.ndarray, equations: Function, is_found: bool) -> np.ndarray:
    flat = _differentiable(
        root.ravel(), lambda x: equations(x.reshape(root.shape)), is_found, False
    )
    return flat.reshape(root.shape)


@composite(optimize.root)
def root(
    fun: Any,
    x0: Any,
    args: Any = (),
    method: str = "hybr",
    jac: Any = None,
    *rest: Any,
    **options: Any,
) -> Any:
    found = _solved(optimize.root, fun, x0, args, method, jac, *rest, **options)

    def equations(x: np.ndarray) -> Any:
        value = fun(x, *_as_tuple(args))
        return value[0] if jac and not callable(jac) else value

    is_found = found.success
    if method == "lm" and not np.allclose(found.fun, 0, atol=1e-6):
        is_found = False  # it has settled for a least-squares point
    x, found = found.x.copy(), _without_gradient(found, "the details that root reports")
    found.x = _system(x, equations, is_found)
    return found


@composite(optimize.fixed_point)
def fixed_point(func: Any, x0: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
    found = _solved(optimize.fixed_point, func, x0, args, *rest, **options)
    x = _system(np.asarray(found), lambda x: func(x, *args) - x, True)
    return x if isinstance(found, np.ndarray) else x[()]
