"""The typed form of `brentq`: Brent's method, which stops where SciPy's does."""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.engine import derivative_order, unrecorded
from adcompiler._library.registry import Function
from adcompiler._library.solvers.roots import elementwise_root, expect_regular

LEAST_RTOL = 4 * float(np.finfo(float).eps)


def brentq(
    f: Function,
    a: Any,
    b: Any,
    args: Any = (),
    xtol: float = 2e-12,
    rtol: float = LEAST_RTOL,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> float:
    if full_output:
        raise NotImplementedError
    if not xtol > 0 or rtol < LEAST_RTOL:
        raise ValueError
    function = partial(_evaluated, f, args if isinstance(args, tuple) else (args,))
    root = unrecorded(search, function, float(a), float(b), xtol, rtol, maxiter)
    return float(expect_regular(elementwise_root(root, function)) if derivative_order() else root)


def _evaluated(f: Function, args: tuple[Any, ...], x: Any) -> np.float64:
    return np.float64(f(float(x), *args))


def search(f: Function, a: float, b: float, xtol: float, rtol: float, maxiter: int) -> Any:
    """`x` is the best point, `other` has the opposite sign, and `last` was the best before."""
    last, x = np.float64(a), np.float64(b)
    f_last, f_x = f(last), f(x)
    if f_last == 0:
        return last
    if np.isnan(f_last) or (f_x != 0 and (f_last < 0) == (f_x < 0)):
        raise ValueError
    other, f_other = last, f_last
    step = step_before = x - last
    for _ in range(maxiter):
        if np.isnan(f_x):
            raise ValueError
        if f_x != 0 and (f_last < 0) != (f_x < 0):
            other, f_other = last, f_last
            step = step_before = x - last
        if abs(f_other) < abs(f_x):
            last, x, other = x, other, x
            f_last, f_x, f_other = f_x, f_other, f_x
        least, halfway = (xtol + rtol * abs(x)) / 2, (other - x) / 2
        if f_x == 0 or abs(halfway) < least:
            return x
        limit, trial = min(abs(step_before), 3 * abs(halfway) - least), np.float64(np.inf)
        if abs(step_before) > least and abs(f_x) < abs(f_last):
            if last == other:
                trial = -f_x * (x - last) / (f_x - f_last)
            else:  # by an inverse parabola
                near, far = (f_last - f_x) / (last - x), (f_other - f_x) / (other - x)
                trial = -f_x * (f_other * far - f_last * near) / (far * near * (f_other - f_last))
        step_before, step = (step, trial) if 2 * abs(trial) < limit else (halfway, halfway)
        last, f_last = x, f_x
        x = x + (step if abs(step) > least else np.copysign(least, halfway))
        f_x = f(x)
    raise RuntimeError
