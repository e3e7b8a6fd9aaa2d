"""The typed form of `odeint`. As in `typed_ivp`, anything unusual raises, and goes to SciPy."""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.engine import derivative_order, unrecorded
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate import lsoda, trajectories
from adcompiler._library.scipy.integrate.stepping import EPSILON, Run
from adcompiler._library.scipy.integrate.typed_states import own_states
from adcompiler._library.solvers.measuring import attach

DEFAULT_TOLERANCE = 1.49012e-8


def time_first(function: Function, t: Any, y: np.ndarray, *args: Any) -> Any:
    return function(y, t, *args)


def odeint(
    func: Function,
    y0: Any,
    t: Any,
    args: Any = (),
    Dfun: Any = None,
    *,
    rtol: Any = None,
    atol: Any = None,
    hmax: float = 0.0,
    mxstep: int = 0,
    tfirst: bool = False,
) -> np.ndarray:
    first, times = np.array(y0, ndmin=1) * 1.0, np.array(t) * 1.0
    if first.dtype != np.float64 or times.dtype != np.float64 or not isinstance(args, tuple):
        raise NotImplementedError
    if first.ndim != 1 or times.ndim != 1 or np.ndim(rtol):
        raise NotImplementedError
    rtol = np.float64(DEFAULT_TOLERANCE if rtol is None else rtol)
    atol = np.asarray(DEFAULT_TOLERANCE if atol is None else atol) * 1.0
    start, end = times[0], times[-1]
    if not 0 < abs(end - start) < np.inf or np.any(np.diff(times) * (end - start) < 0):
        raise ValueError
    if not rtol >= 100 * EPSILON or not np.all(atol > 0) or hmax < 0 or mxstep < 0:
        raise ValueError
    function = func if tfirst else partial(time_first, func)
    like = np.asarray(function(float(start), first.copy(), *args))
    if like.ndim > 1 or like.size != len(first) or (atol.ndim and atol.shape != first.shape):
        raise ValueError
    f, jac = partial(trajectories.rates, function, args), None
    if Dfun is not None:
        jac = partial(_jacobian, Dfun if tfirst else partial(time_first, Dfun), args)
    longest = float(hmax) if hmax else np.inf
    given = f, start, end, first, times, rtol, atol, longest
    found, counts = unrecorded(_values, jac, mxstep or 500, given)
    if not derivative_order():
        return found  # type: ignore[no-any-return]
    control = trajectories.Control(
        rtol, atol, longest, trajectories.most_steps(counts[0], counts[1] > 0)
    )
    states, _ = own_states(trajectories.EXPLICIT, (f, start, first), control, times, True, None)
    if not trajectories.is_alike(states, found, atol):
        raise ArithmeticError
    return attach(found, states)  # type: ignore[no-any-return]


def _jacobian(function: Function, args: tuple[Any, ...], t: Any, y: np.ndarray) -> np.ndarray:
    return np.asarray(function(t, y.copy(), *args), float)


def _values(jac: Function | None, most_steps: int, given: Any) -> Any:
    run = Run(*given, None, None, False)  # type: ignore[call-arg]
    return lsoda.states_at(run, jac, given[4], most_steps)
