"""The typed form of `minimize_scalar` between bounds, which stops where SciPy's search does."""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.engine import StandIn, constant, derivative_order, gradient, unrecorded
from adcompiler._library.registry import Function
from adcompiler._library.solvers.measuring import attach
from adcompiler._library.solvers.roots import elementwise_root, expect_regular

_GOLDEN = 0.5 * (3.0 - 5.0**0.5)
_PRECISION = 2.2e-16**0.5
_MOST_CALLS = 500


class _Result(StandIn):
    def __init__(self, x: Any, fun: Any, calls: int) -> None:
        self.x, self.fun, self.nfev, self.nit = x, fun, calls, calls
        self.success, self.status, self.message = True, 0, "Solution found."

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


def minimize_scalar(
    fun: Function,
    bracket: Any = None,
    bounds: Any = None,
    args: Any = (),
    method: Any = None,
    tol: Any = None,
    options: Any = None,
) -> Any:
    given = {} if options is None else options
    if bounds is None or method not in (None, "bounded", "Bounded") or tol is not None:
        raise NotImplementedError
    if len(given) != ("xatol" in given):
        raise NotImplementedError
    low, high = np.float64(bounds[0]), np.float64(bounds[1])
    if len(bounds) != 2 or not low < high or not np.isfinite(high - low):
        raise ValueError
    f = partial(_evaluated, fun, args if isinstance(args, tuple) else (args,))
    xatol = given.get("xatol", 1e-5)
    x, least, calls = unrecorded(_search, f, low, high, xatol)
    if derivative_order():
        slope, nearest = partial(gradient, f), low if x - low < high - x else high
        # The search never reaches a bound. It binds if the function falls towards it.
        is_close = abs(x - nearest) <= 4 * (_PRECISION * abs(x) + xatol)
        if is_close and constant(slope(x)) * (x - nearest) > 0:
            x = attach(x, nearest)
        else:
            x = expect_regular(elementwise_root(x, slope))
        least = attach(least, f(x))
    return _Result(x, least, calls)


def _evaluated(f: Function, args: tuple[Any, ...], x: Any) -> Any:
    value = f(x, *args)
    if np.ndim(value) or np.result_type(value) != np.float64:
        raise NotImplementedError
    return np.float64(value)


def _search(f: Function, low: Any, high: Any, xatol: float) -> tuple[Any, Any, int]:
    """`x` is the best point, `second` the next best, and `third` was the next best before."""
    x = second = third = low + _GOLDEN * (high - low)
    f_x = f_second = f_third = f(x)
    step = step_before = np.float64(0.0)
    for calls in range(1, _MOST_CALLS):
        middle, least = 0.5 * (low + high), _PRECISION * abs(x) + xatol / 3.0
        if abs(x - middle) <= 2 * least - 0.5 * (high - low):
            return x, f_x, calls
        near, far = (x - second) * (f_x - f_third), (x - third) * (f_x - f_second)
        rise, run = (x - third) * far - (x - second) * near, 2.0 * (far - near)
        rise, run = -rise if run > 0 else rise, abs(run)
        is_shrinking = abs(step_before) > least and abs(rise) < abs(0.5 * run * step_before)
        if is_shrinking and run * (low - x) < rise < run * (high - x):  # to the parabola's vertex
            step_before, step = step, rise / run
            if min(x + step - low, high - (x + step)) < 2 * least:
                step = least if middle >= x else -least
        else:
            step_before = low - x if x >= middle else high - x
            step = _GOLDEN * step_before
        trial = x + (max(step, least) if step >= 0 else min(step, -least))
        if np.isnan(f_trial := f(trial)) or np.isnan(f_x):
            raise ArithmeticError
        if f_trial <= f_x:
            low, high = (x, high) if trial >= x else (low, x)
            third, second, x, f_third, f_second, f_x = second, x, trial, f_second, f_x, f_trial
            continue
        low, high = (trial, high) if trial < x else (low, trial)
        if f_trial <= f_second or second == x:
            third, second, f_third, f_second = second, trial, f_second, f_trial
        elif f_trial <= f_third or third == x or third == second:
            third, f_third = trial, f_trial
    raise RuntimeError
