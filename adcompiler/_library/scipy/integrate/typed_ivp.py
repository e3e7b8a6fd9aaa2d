"""The typed form of `solve_ivp`.

The value comes from stepping as SciPy does, so it is the plain call's up to rounding. Anything
that SciPy would warn of, reject or fail at raises here, which hands the call to SciPy.
"""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.engine import StandIn, constant, derivative_order, unrecorded
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate import trajectories
from adcompiler._library.scipy.integrate.bdf import bdf
from adcompiler._library.scipy.integrate.dense_output import (
    interpolated,
)
from adcompiler._library.scipy.integrate.events import Events, crossing
from adcompiler._library.scipy.integrate.lsoda import lsoda
from adcompiler._library.scipy.integrate.radau import radau
from adcompiler._library.scipy.integrate.runge_kutta import runge_kutta
from adcompiler._library.scipy.integrate.steppers import at_time
from adcompiler._library.scipy.integrate.stepping import EPSILON, Run, Slopes
from adcompiler._library.scipy.integrate.typed_states import own_states
from adcompiler._library.solvers import roots
from adcompiler._library.solvers.measuring import attach

_REACHED = "The solver successfully reached the end of the integration interval."
_IMPLICIT = "Radau", "BDF"
_STOPPED = "A termination event occurred."


def _result_class() -> type:
    class OdeResult:
        """It has no name in a module, so a function that lets it out is left to the tape."""

        def __init__(self, t: Any, y: Any, counts: tuple[int, int, int], is_stopped: bool) -> None:
            self.t, self.y, (self.nfev, self.njev, self.nlu) = t, y, counts
            self.sol: Any = None
            self.t_events: Any = None
            self.y_events: Any = None
            self.status, self.success = int(is_stopped), True

        @property
        def message(self) -> str:
            return _STOPPED if self.status else _REACHED

        def __getitem__(self, name: str) -> Any:
            return getattr(self, name)

    return OdeResult


_Result = _result_class()


class _Solution(StandIn):
    """SciPy's `OdeSolution`. `found` has its values, and `own` its derivatives, if any."""

    def __init__(self, found: Any, own: Any, start: Any, end: Any) -> None:
        self._found, self._own = found, own
        self._first, self._last = constant(min(start, end)), constant(max(start, end))

    def __call__(self, t: Any) -> Any:
        if np.ndim(t) > 1:
            raise ValueError
        times = np.ravel(t) * 1.0
        # Far outside a step, the rounding in its samples would grow.
        if np.any((times < self._first) | (times > self._last)):
            raise ArithmeticError
        states = interpolated(self._found[0], self._found[1], constant(times))
        if self._own is not None:
            states = attach(states, interpolated(self._own[0], self._own[1], times))
        return states.T.copy() if np.ndim(t) else states[0].copy()


def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: str = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    *,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: float = np.inf,
    first_step: float | None = None,
    jac: Any = None,
) -> Any:
    start, y0 = np.float64(t_span[0]), np.array(y0) * 1.0
    if method not in ("RK23", "RK45", "DOP853", "LSODA", *_IMPLICIT) or y0.dtype != np.float64:
        raise NotImplementedError
    if jac is not None and not (method in ("LSODA", *_IMPLICIT) and callable(jac)):
        raise NotImplementedError
    end, extra = np.float64(t_span[1]), () if args is None else tuple(args)
    rtol, atol = np.float64(rtol), np.asarray(atol) * 1.0
    if len(t_span) != 2 or y0.ndim != 1 or start == end or not np.isfinite(end - start):
        raise ValueError
    if rtol < 100 * EPSILON or np.any(atol < 0) or not max_step > 0 or not np.all(np.isfinite(y0)):
        raise ValueError
    if atol.ndim and atol.shape != y0.shape:
        raise ValueError
    if t_eval is not None:
        t_eval = np.asarray(t_eval) * 1.0
        ahead = np.sign(end - start) * (t_eval - start)
        if ahead[0] < 0 or ahead[-1] > abs(end - start) or np.any(np.diff(ahead) <= 0):
            raise ValueError
    f = partial(trajectories.rates, fun, extra)
    slope = None if jac is None else lambda t, y: np.asarray(jac(t, y.copy(), *extra), float)
    given = f, start, end, y0, t_eval, rtol, atol, float(max_step), first_step
    functions = None if events is None else (events,) if callable(events) else tuple(events)
    times, found, counts, is_stopped, happened, curve = unrecorded(
        _values, method, slope, functions, extra, bool(dense_output), *given
    )
    if t_eval is None:
        times[0], times[-1] = start, times[-1] if is_stopped else end
    else:
        times = t_eval if events is None else t_eval[: len(found)].copy()
    wanted, values, count = times, found, len(times)
    if happened is not None:
        kinds, event_times, event_states = happened
        wanted, values = np.concatenate([times, event_times]), np.concatenate([found, event_states])
    last = happened[1][-1] if happened is not None and is_stopped else end

    own = None
    if derivative_order():
        steps = trajectories.most_steps(counts[0], method == "LSODA" and counts[1] > 0)
        control = trajectories.Control(rtol, atol, float(max_step), steps)
        stepping = trajectories.IMPLICIT if method in _IMPLICIT else trajectories.EXPLICIT
        reach = None if curve is None else last
        states, own = own_states(stepping, (f, start, y0), control, wanted, events is None, reach)
        if not trajectories.is_alike(states, values, atol):
            raise ArithmeticError
        found = attach(found, states[:count].copy())
        if functions is not None:
            event_times, moved = _moved_events(functions, extra, f, happened, states[count:].copy())
            event_states = attach(event_states, moved)
            if t_eval is None and is_stopped:
                times[-1], found[-1] = event_times[-1], event_states[-1]

    result = _Result(times, found.T if t_eval is None else found.T.copy(), counts, is_stopped)
    if functions is not None:
        result.t_events = [event_times[kinds == k] for k in range(len(functions))]
        result.y_events = [event_states[kinds == k] for k in range(len(functions))]
    if curve is not None:
        result.sol = _Solution(curve, own, start, last)
    return result


def _values(method: str, jac: Any, functions: Any, args: Any, is_dense: bool, *given: Any) -> Any:
    events = None if functions is None else Events(functions, args, given[1], given[3])
    run = Run(*given, events, is_dense)  # type: ignore[call-arg]
    if method in _IMPLICIT:
        counts = (radau if method == "Radau" else bdf)(run, Slopes(run, jac))
    elif method == "LSODA":
        counts = lsoda(run, jac)
    else:
        counts = runge_kutta(run, method)
    states, happened, curve = np.array(run.states), None, None
    if events is not None:
        lists = events.kinds, events.times, events.states
        happened = tuple([np.array(each)[1:].copy() for each in lists])
        if run.t_eval is not None:
            states = states[: run.count].copy()
        if not len(states):
            raise ValueError
    if is_dense:
        curve = np.array(run.nodes), np.array(run.samples)[1:].copy()
    return np.array(run.times), states, counts, run.is_stopped, happened, curve


def _moved_events(functions: Any, args: Any, f: Function, happened: Any, states: Any) -> Any:
    """The times and states of the events, from our `states` at their fixed times."""
    kinds, fixed = happened[:2]
    times, moved = fixed.copy(), states.copy()
    for kind, event in enumerate(functions):
        for k in np.flatnonzero(kinds == kind):
            y = states[k].copy()
            level = partial(roots.equations, crossing, (event, args, f, fixed[k], y), ())
            times[k] = roots.expect_regular(roots.elementwise_root(fixed[k], level))
            moved[k] = at_time(f, fixed[k], y, times[k])
    return times, moved
