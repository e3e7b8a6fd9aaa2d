"""Root finders. The equation may depend on differentiated values through `args` or its closure."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy import optimize
from scipy.optimize import elementwise

from adcompiler._library.engine import run_solver
from adcompiler._library.registry import Function, composite
from adcompiler._library.scipy.optimize import typed_iterations
from adcompiler._library.scipy.optimize.brent import brentq
from adcompiler._library.solvers.roots import as_root, without_gradient


def _root(root: Any, function: Function, args: Any, is_found: Any, is_elementwise: bool) -> Any:
    if not np.all(is_found):
        return without_gradient(root, "the result of a root finder that did not converge")
    return as_root(root, function, args, is_elementwise)


def as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def first_result(function: Function, x: Any, *args: Any) -> Any:
    """For a function that gives its derivative too."""
    return function(x, *args)[0]


def _bracketing(solver: Function, full_output_position: int) -> Function:
    def definition(f: Any, a: Any, b: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
        given = list(rest)
        if len(given) > full_output_position:
            wants_report, given[full_output_position] = given[full_output_position], True
        else:
            wants_report, options["full_output"] = options.get("full_output"), True
        root, report = run_solver(solver, f, a, b, args, *given, **options)
        report.root = _root(root, f, as_tuple(args), report.converged, True)
        return (report.root, report) if wants_report else report.root

    return definition


composite(optimize.brentq, typed=brentq)(_bracketing(optimize.brentq, 3))
for _solver in (optimize.brenth, optimize.bisect, optimize.ridder):
    composite(_solver)(_bracketing(_solver, 3))
composite(optimize.toms748)(_bracketing(optimize.toms748, 4))


@composite(optimize.newton, typed=typed_iterations.newton)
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
    is_many = np.size(x0) > 1
    options = tol, maxiter, fprime2, x1, rtol, True, disp
    found = run_solver(optimize.newton, func, x0, fprime, args, *options)
    root = _root(found[0], func, tuple(args), (found if is_many else found[1]).converged, True)
    if not full_output:
        return root
    if is_many:
        return found._replace(root=root)
    found[1].root = root
    return root, found[1]


@composite(optimize.root_scalar)
def root_scalar(
    f: Any,
    args: Any = (),
    method: Any = None,
    bracket: Any = None,
    fprime: Any = None,
    fprime2: Any = None,
    *rest: Any,
    **options: Any,
) -> Any:
    given = f, args, method, bracket, fprime, fprime2
    found = run_solver(optimize.root_scalar, *given, *rest, **options)
    if any(derivative and not callable(derivative) for derivative in (fprime, fprime2)):
        f = partial(first_result, f)
    found.root = _root(found.root, f, as_tuple(args), found.converged, True)
    return found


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
    root, details, status, message = run_solver(
        optimize.fsolve, func, x0, args, fprime, 1, *rest, **options
    )
    if status != 1 and not full_output:
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    root = _root(root, func, as_tuple(args), status == 1 or _is_zero(details["fvec"]), False)
    details = without_gradient(details, "the details that fsolve reports")
    return (root, details, status, message) if full_output else root


def _is_zero(residual: Any) -> Any:
    """MINPACK reports a lack of progress where it has reached the limit of rounding too."""
    return np.all(np.abs(residual) < 1e-12)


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
    found = run_solver(optimize.root, fun, x0, args, method, jac, *rest, **options)
    is_found = found.success or _is_zero(found.fun)
    if method == "lm" and not np.allclose(found.fun, 0, atol=1e-6):
        is_found = False  # it has settled for a least-squares point
    if jac and not callable(jac):
        fun = partial(first_result, fun)
    x, residual = found.x.copy(), np.array(found.fun)
    found = without_gradient(found, "the details that root reports")
    found.x = _root(x, fun, as_tuple(args), is_found, False)
    if is_found:
        found.fun = residual  # which is zero for all nearby parameters
    return found


def _without_args(solver: Function) -> Function:
    def definition(F: Any, xin: Any, *rest: Any, **options: Any) -> Any:
        found = run_solver(solver, F, xin, *rest, **options)
        if isinstance(found, tuple):
            details = without_gradient(found[1], "the details that a root finder reports")
            return _root(found[0], F, (), found[1]["success"], False), details
        return _root(found, F, (), True, False)

    return definition


for (
    _name
) in "newton_krylov anderson broyden1 broyden2 diagbroyden linearmixing excitingmixing".split():
    composite(getattr(optimize, _name))(_without_args(getattr(optimize, _name)))


def _movement(function: Function, x: Any, *args: Any) -> Any:
    return function(np.array(x)[()], *args) - x


@composite(optimize.fixed_point, typed=typed_iterations.fixed_point)
def fixed_point(func: Any, x0: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
    found = run_solver(optimize.fixed_point, func, x0, args, *rest, **options)
    return _root(found, partial(_movement, func), tuple(args), True, False)


@composite(elementwise.find_root)
def find_root(f: Any, init: Any, /, *, args: Any = (), **options: Any) -> Any:
    found = run_solver(elementwise.find_root, f, init, args=args, **options)
    x, residual = np.array(found.x)[()], np.array(found.f_x)[()]
    found = without_gradient(found, "the details that find_root reports")
    found.x, found.f_x = _root(x, f, tuple(args), found.success, True), residual
    return found
