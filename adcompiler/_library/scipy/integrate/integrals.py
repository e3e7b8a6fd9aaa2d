"""`quad` and its kin: SciPy's values, with the derivatives of `quadrature`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import integrate

from adcompiler._doubts import doubt
from adcompiler._library.engine import (
    constant,
    derivative_order,
    is_known,
    natively,
    reaches_active,
    run_integrator,
    seldom,
    unrecorded,
)
from adcompiler._library.helpers import by_name
from adcompiler._library.registry import Function, composite
from adcompiler._library.scipy.integrate import quadpack, quadrature
from adcompiler._library.scipy.integrate.product_rule import smooth_integral
from adcompiler._library.scipy.integrate.quadrature import Tolerance, integral
from adcompiler._library.solvers.measuring import attach
from adcompiler._library.solvers.roots import without_gradient

_DEFAULT = 1.49e-8
_TOLERANCES = frozenset({"epsabs", "epsrel"})
_FINER = 1.0, 2.0**-5, 2.0**-9  # the widest cell of each try


def _agrees(own: Any, found: tuple[Any, ...]) -> Any:
    value, error = found[:2]
    allowed = 100 * abs(error) + 1e-6 * np.max(np.abs(value)) + 1e-12
    return np.max(np.abs(constant(own) - value)) <= allowed


def _with_derivatives(found: tuple[Any, ...], compute: Function, is_nested: bool = False) -> Any:
    """`compute(widest)` is our own integral, which must have seen all that SciPy's did."""
    value, error = found[:2]
    for widest in _FINER[:2] if is_nested else _FINER:
        own = np.reshape(compute(widest), np.shape(value))[()]
        if not np.all(np.isfinite(own)):
            what = "an integral whose derivative's integral does not converge"
            return without_gradient(value, what), *found[1:]
        if _agrees(own, found):
            break
    else:
        doubt(
            "the integral has not converged, so its derivative may be wrong",
            "Give the places of its peaks and jumps as points.",
        )
    own = attach(value, own if np.iscomplexobj(value) else np.real(own))
    details = without_gradient(found[2:], "the details that an integrator reports")
    return type(value)(own) if type(value) in (float, complex) else own, error, *details


def _scalar(function: Function, args: tuple[Any, ...], x: float) -> Any:
    return np.sum(function(x, *args)) * 1.0


def _vector(function: Function, args: tuple[Any, ...], x: float) -> Any:
    return np.ravel(function(x, *args)) * 1.0


def _weighted(f: Function, weight: str, wvar: Any, a: Any, b: Any, x: float) -> Any:
    if weight in ("cos", "sin"):
        return f(x) * (np.cos(wvar * x) if weight == "cos" else np.sin(wvar * x))
    value = f(x) * (x - a) ** wvar[0] * (b - x) ** wvar[1]
    if weight in ("alg-loga", "alg-log"):
        value = value * np.log(x - a)
    return value * np.log(b - x) if weight in ("alg-logb", "alg-log") else value


def _inside(points: Any, a: Any, b: Any) -> tuple[Any, ...]:
    if points is None:
        return ()
    points = np.sort(np.asarray(points, float).ravel())
    return tuple(points[(points > min(a, b)) & (points < max(a, b))])


def _over(f: Function, a: Any, b: Any, options: dict[str, Any], zero: Any, widest: float) -> Any:
    a, b = np.float64(a), np.float64(b)
    points = _inside(options["points"], a, b)
    may_be_tied = reaches_active(f) and reaches_active(a, b, points)
    tolerance = Tolerance(float(options["epsabs"]), float(options["epsrel"]), widest, may_be_tied)
    return natively(integral, f, a, b, points, tolerance, zero)


def _as_tuple(args: Any) -> tuple[Any, ...]:
    return args if isinstance(args, tuple) else (args,)


def _typed_quad(
    func: Function,
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = _DEFAULT,
    epsrel: float = _DEFAULT,
    limit: int = 50,
) -> tuple[float, float]:
    """An infinite limit must be a constant."""
    f, a, b = partial(_scalar, func, _as_tuple(args)), np.float64(a), np.float64(b)
    if limit < 2 or (epsabs <= 0 and epsrel < 1.2e-14):
        raise ValueError
    tolerance = Tolerance(float(epsabs), float(epsrel))
    if (is_known(a) and a == -np.inf) or (is_known(b) and b == np.inf):
        return _to_infinity(f, a, b, tolerance, limit)
    if not np.isfinite(b - a):
        raise ValueError
    given = f, a, b, tolerance, limit, quadrature.RULE
    if not derivative_order():
        value, error = quadpack.adaptive(*given)
        return float(value), float(error)
    edges, is_accurate, error, spread = quadrature.find_mesh(f, a, b, False, tolerance)
    if seldom(not is_accurate, "an integrand is singular"):
        own = integral(f, a, b, (), tolerance)
    else:
        own = quadrature.total(f, a, b, False, edges)
    if len(edges) != 2 or not is_accurate or not quadpack.is_enough(own, error, spread, tolerance):
        value, error = unrecorded(quadpack.adaptive, *given)
        own = _attached(value, error, own)
    return float(own), float(error)


def _attached(value: Any, error: Any, own: Any) -> Any:
    if not _agrees(own, (value, error)):
        raise ArithmeticError
    return attach(value, own)


def _to_infinity(f: Function, a: Any, b: Any, tolerance: Tolerance, limit: int) -> Any:
    if not a < b:
        raise ValueError
    given = partial(_folded, f, a, b), np.float64(0.0), np.float64(1.0), tolerance, limit
    value, error = unrecorded(quadpack.adaptive, *given, quadrature.SHORT_RULE)
    if derivative_order():
        value = _attached(value, error, integral(f, a, b, (), tolerance))
    return float(value), float(error)


def _folded(f: Function, a: Any, b: Any, u: float) -> Any:
    """QUADPACK's integrand on (0, 1], for an infinite range."""
    x = (1 - u) / u
    if np.isinf(a) and np.isinf(b):
        return (f(x) + f(-x)) / u / u
    return f(float(b - x if np.isinf(a) else a + x)) / u / u


@composite(integrate.quad, typed=_typed_quad)
def quad(*args: Any, **options: Any) -> Any:
    found = run_integrator(integrate.quad, *args, **options)
    given = by_name(integrate.quad, args, options)
    a, b, weight = given["a"], given["b"], given["weight"]
    f = partial(_scalar, given["func"], _as_tuple(given["args"]))
    if weight == "cauchy" or (weight and not np.isfinite(b - a)):
        return without_gradient(found, "a principal value, or a Fourier integral to infinity")
    if weight:
        f = partial(_weighted, f, weight, given["wvar"], a, b)
    return _with_derivatives(found, partial(_over, f, a, b, given, 0.0))


@composite(integrate.quad_vec)
def quad_vec(*args: Any, **options: Any) -> Any:
    found = run_integrator(integrate.quad_vec, *args, **options)
    given = by_name(integrate.quad_vec, args, options)
    f = partial(_vector, given["f"], _as_tuple(given["args"]))
    zero = np.zeros(np.size(found[0]), np.result_type(found[0]))
    return _with_derivatives(found, partial(_over, f, given["a"], given["b"], given, zero))


def _nested(function: Function, levels: Any, widest: float, inner: Any, x: Any = None) -> Any:
    """The last level is the outermost. `inner` has the outer variables, then the arguments."""
    outer = inner if x is None else (x, *inner)
    if not levels:
        return np.sum(function(*outer)) * 1.0
    limits, options = levels[-1]
    a, b = limits(*outer) if callable(limits) else limits
    options = options(*outer) if callable(options) else options
    a, b = np.float64(a), np.float64(b)
    asked = float(options.get("epsabs", _DEFAULT)), float(options.get("epsrel", _DEFAULT))
    tolerance = Tolerance(*asked, widest, True)
    f = partial(_nested, function, levels[:-1], widest, outer)
    if weight := options.get("weight"):
        f = partial(_weighted, f, weight, options["wvar"], a, b)
    return integral(f, a, b, _inside(options.get("points"), a, b), tolerance)


def _multiple(found: Any, function: Function, ranges: Any, options: Any, args: Any) -> Any:
    each = options if isinstance(options, list | tuple) else [options or {}] * len(ranges)
    if any(isinstance(own, dict) and own.get("weight") == "cauchy" for own in each):
        return without_gradient(found, "a principal value")
    levels = tuple(zip(ranges, each, strict=True))
    if all(isinstance(own, dict) and _TOLERANCES.issuperset(own) for own in each):
        asked = [
            min(float(own.get(name, _DEFAULT)) for own in each) for name in sorted(_TOLERANCES)
        ]
        own = natively(smooth_integral, function, tuple(ranges), tuple(args), Tolerance(*asked))
        if _agrees(own, found):
            return _with_derivatives(found, lambda widest: own)
    return _with_derivatives(
        found, lambda widest: _nested(function, levels, widest, tuple(args)), True
    )


@composite(integrate.nquad)
def nquad(
    func: Function, ranges: Any, args: Any = None, opts: Any = None, full_output: bool = False
) -> Any:
    found = run_integrator(integrate.nquad, func, ranges, args, opts, full_output)
    return _multiple(found, func, ranges, opts, () if args is None else args)


def _limits(low: Any, high: Any, count: int, *outer: Any) -> tuple[Any, Any]:
    """Limits that are numbers, or functions of `count` outer variables, outermost first."""
    given = outer[:count][::-1]
    return low(*given) if callable(low) else low, high(*given) if callable(high) else high


def _iterated(solver: Function) -> Function:
    def definition(*args: Any, **options: Any) -> Any:
        found, given = run_integrator(solver, *args, **options), by_name(solver, args, options)
        ranges = [partial(_limits, given["gfun"], given["hfun"], 1), (given["a"], given["b"])]
        if "qfun" in given:
            ranges.insert(0, partial(_limits, given["qfun"], given["rfun"], 2))
        tolerances = {name: given[name] for name in ("epsabs", "epsrel")}
        return _multiple(found, given["func"], ranges, tolerances, given["args"])

    return definition


for _solver in integrate.dblquad, integrate.tplquad:
    composite(_solver)(_iterated(_solver))
