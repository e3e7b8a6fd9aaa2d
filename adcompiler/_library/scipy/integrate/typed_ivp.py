"""The typed form of `solve_ivp`, for the Runge-Kutta methods and Radau, with no events.

The value comes from stepping as SciPy does, so it is the plain call's up to rounding. Anything
that SciPy would warn of, reject or fail at raises here, which hands the call to SciPy.
"""

from functools import partial
from typing import Any

import numpy as np

from adcompiler._library.engine import derivative_order, unrecorded
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate import trajectories
from adcompiler._library.scipy.integrate.radau import radau
from adcompiler._library.scipy.integrate.runge_kutta import runge_kutta
from adcompiler._library.scipy.integrate.stepping import EPSILON, Run
from adcompiler._library.solvers.measuring import attach

_REACHED = "The solver successfully reached the end of the integration interval."


def most_steps(evaluations: int) -> int:
    """Past this many explicit steps, a derivative is taken to be stiff."""
    return 2000 + 2 * evaluations


def _result_class() -> type:
    class OdeResult:
        """It has no name in a module, so a function that lets it out is left to the tape."""

        def __init__(self, t: np.ndarray, y: np.ndarray, counts: tuple[int, int, int]) -> None:
            self.t, self.y, (self.nfev, self.njev, self.nlu) = t, y, counts
            self.sol = self.t_events = self.y_events = None
            self.status, self.message, self.success = 0, _REACHED, True

        def __getitem__(self, name: str) -> Any:
            return getattr(self, name)

    return OdeResult


_Result = _result_class()


def solve_ivp(
    fun: Function,
    t_span: Any,
    y0: Any,
    method: str = "RK45",
    t_eval: Any = None,
    *,
    args: Any = None,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: float = np.inf,
    first_step: float | None = None,
    jac: Any = None,
) -> Any:
    start, y0 = np.float64(t_span[0]), np.array(y0) * 1.0
    if method not in ("RK23", "RK45", "DOP853", "Radau") or y0.dtype != np.float64:
        raise NotImplementedError
    if jac is not None and not (method == "Radau" and callable(jac)):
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
    times, found, counts = unrecorded(_values, method, slope, *given)

    if t_eval is None:
        times[0], times[-1] = start, end
    else:
        times = t_eval
    if derivative_order():
        control = trajectories.Control(rtol, atol, float(max_step), most_steps(counts[0]))
        stepping = trajectories.IMPLICIT if method == "Radau" else trajectories.EXPLICIT
        mesh = trajectories.find_mesh(stepping, f, start, y0, times, control)
        if not (mesh.is_whole and mesh.has_every_jump):
            raise ArithmeticError
        states = trajectories.follow(stepping, f, start, y0, times, mesh.nodes, mesh.jumps)
        if not trajectories.is_alike(states, found, atol):
            raise ArithmeticError
        found = attach(found, states)
    return _Result(times, found.T if t_eval is None else found.T.copy(), counts)


def _values(method: str, jac: Any, *given: Any) -> tuple[np.ndarray, np.ndarray, Any]:
    run = Run(*given)
    counts = radau(run, jac) if method == "Radau" else runge_kutta(run, method)
    return np.array(run.times), np.array(run.states), counts
