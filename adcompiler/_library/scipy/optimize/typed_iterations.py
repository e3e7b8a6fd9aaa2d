"""The typed forms of `newton` and `fixed_point`, which stop where SciPy's do."""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.engine import derivative_order, is_less, unrecorded
from adcompiler._library.registry import Function
from adcompiler._library.solvers import roots


def newton(
    func: Function,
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
    """For one real unknown."""
    if full_output or np.ndim(x0) or np.result_type(x0, 1.0) != np.float64:
        raise NotImplementedError
    if not tol > 0:
        raise ValueError
    f, start, stop = partial(_evaluated, func, tuple(args)), np.float64(x0), (tol, rtol, maxiter)
    if fprime is None:
        root = unrecorded(_by_secants, f, start, x1, *stop)
    else:
        slope = partial(_evaluated, fprime, tuple(args))
        bend = None if fprime2 is None else partial(_evaluated, fprime2, tuple(args))
        root = unrecorded(_by_tangents, f, slope, bend, start, *stop)
    return roots.expect_regular(roots.elementwise_root(root, f)) if derivative_order() else root


def _evaluated(f: Function, args: tuple[Any, ...], x: Any) -> Any:
    value = f(x, *args)
    if np.ndim(value) != np.ndim(x) or np.result_type(value, 1.0) != np.float64:
        raise NotImplementedError
    return value * np.float64(1.0)


def _by_tangents(
    f: Function, slope: Function, bend: Any, x: Any, tol: float, rtol: float, maxiter: int
) -> Any:
    for _ in range(maxiter):
        if (value := f(x)) == 0:
            return x
        if (rise := slope(x)) == 0:
            raise ArithmeticError
        step = value / rise
        if bend is not None and abs(share := step * bend(x) / rise / 2) < 1:  # Halley's method
            step = step / (1 - share)
        before, x = x, x - step
        if abs(x - before) <= tol + rtol * abs(before):
            return x
    raise RuntimeError


def _by_secants(f: Function, last: Any, second: Any, tol: float, rtol: float, maxiter: int) -> Any:
    x = last * (1 + 1e-4)
    x = x + (1e-4 if x >= 0 else -1e-4) if second is None else np.float64(second)
    f_last, f_x = f(last), f(x)
    if abs(f_x) < abs(f_last):
        last, x, f_last, f_x = x, last, f_x, f_last
    for _ in range(maxiter):
        if f_x == f_last:
            raise ArithmeticError
        is_worse = abs(f_x) > abs(f_last)
        near, far, ratio = (last, x, f_last / f_x) if is_worse else (x, last, f_x / f_last)
        last, f_last, x = x, f_x, (near - ratio * far) / (1 - ratio)
        if abs(x - last) <= tol + rtol * abs(last):
            return x
        f_x = f(x)
    raise RuntimeError


def fixed_point(
    func: Function,
    x0: Any,
    args: Any = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Any:
    """For a vector, since SciPy gives a number as an array with no axes."""
    start = np.array(x0) * 1.0
    if method not in ("del2", "iteration") or start.ndim != 1 or start.dtype != np.float64:
        raise NotImplementedError
    if is_less(roots.LARGEST_DENSE, len(start)):
        raise NotImplementedError
    f = partial(_evaluated, func, tuple(args))
    point = unrecorded(_iterated, f, start, xtol, maxiter, method == "del2")
    if not derivative_order():
        return point
    return roots.expect_regular(roots.dense_root(point, lambda x: f(x.copy()) - x))


def _iterated(f: Function, x: np.ndarray, xtol: float, maxiter: int, is_aitken: bool) -> Any:
    for _ in range(maxiter):
        before, x = x, f(x.copy())
        if is_aitken:
            second = f(x.copy())
            bend = second - 2.0 * x + before
            leap = np.square(x - before) / np.where(bend != 0, bend, 1.0)
            x = np.where(bend != 0, before - leap, second)
        if np.all(np.abs((x - before) / np.where(before != 0, before, 1.0)) < xtol):
            return x
    raise RuntimeError
