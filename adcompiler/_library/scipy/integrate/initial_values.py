"""`solve_ivp` and `odeint` on the tape: SciPy's values, with the derivatives of `trajectories`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import integrate

from adcompiler._doubts import doubt
from adcompiler._library.engine import constant, natively, run_integrator
from adcompiler._library.helpers import by_name, plainly
from adcompiler._library.registry import Function, composite
from adcompiler._library.scipy.integrate import dense_output, trajectories, typed_ivp, typed_odeint
from adcompiler._library.scipy.integrate.events import crossing
from adcompiler._library.scipy.integrate.jumps import Jumps, doubt_a_jump
from adcompiler._library.scipy.integrate.steppers import at_time
from adcompiler._library.scipy.integrate.trajectories import EXPLICIT, IMPLICIT, Control
from adcompiler._library.solvers.measuring import attach
from adcompiler._library.solvers.roots import as_root, without_gradient

# It reports its status only as the message that this table of SciPy's has for it.
_ODEINT_SUCCESSES = [text for status, text in integrate._odepack_py._msgs.items() if status > 0]
_FAILED = "the result of an integration that failed"


class _Integration:
    """One problem, which keeps the method and the mesh that suited it."""

    def __init__(self, f: Function, t0: Any, y0: Any, control: Control, is_stiff: bool) -> None:
        y0 = np.ravel(y0)
        self.given = f, np.float64(t0), y0.astype(complex if np.iscomplexobj(y0) else float)
        self.nodes: np.ndarray | None = None
        self.jumps: Jumps | None = None
        self.control, self.method = control, IMPLICIT if is_stiff else EXPLICIT

    def mesh(self, times: np.ndarray) -> np.ndarray | None:
        control = self.control
        if self.method == IMPLICIT:
            control = control._replace(
                most_steps=control.most_steps + trajectories.MOST_IMPLICIT_STEPS
            )
        mesh = natively(trajectories.find_mesh, self.method, *self.given, times, control)
        # At rest, only the derivative may be stiff.
        if not mesh.is_whole and self.method == EXPLICIT:
            self.method = IMPLICIT
            return self.mesh(times)
        if not mesh.has_every_jump:
            doubt_a_jump()
        self.jumps = mesh.jumps if mesh.jumps and len(mesh.jumps.places) > 1 else None
        return mesh.nodes if mesh.is_whole else None  # type: ignore[no-any-return]

    def states(self, times: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        return natively(trajectories.follow, self.method, *self.given, times, nodes, self.jumps)  # type: ignore[no-any-return]

    def derivatives(self, times: np.ndarray, found: np.ndarray, evaluations: int) -> np.ndarray:
        """Our own states, which must be like those that SciPy found."""
        for _ in range(2):
            self.nodes = self.mesh(times)
            if self.nodes is None:
                return without_gradient(found, "a solution whose derivative cannot be integrated")  # type: ignore[no-any-return]
            states = self.states(times, self.nodes)
            if plainly(trajectories.is_alike, states, found, self.control.atol):
                break
            shorter = float(constant(abs(times[-1] - self.given[1]))) / evaluations
            self.control = self.control._replace(max_step=min(self.control.max_step, shorter))
        else:
            doubt(
                "the solver's result is far from the exact solution, whose derivative this is",
                "Tighten rtol and atol, or set max_step.",
            )
        return states

    def dense(self, found: Any) -> Any:
        """It is sampled now, since the function's closure may change before it is called."""
        nodes = self.nodes
        if nodes is None:
            return None
        if len(nodes) == 1:
            return partial(_at_start, found, *self.given)
        times = dense_output.sample_times(nodes)
        samples = self.states(times.ravel(), times.ravel()).reshape(*times.shape, -1)
        samples = dense_output.without_jumps(self.given[0], times, samples, self.jumps)
        return DenseSolution(found, nodes, samples)


def _at_start(found: Any, f: Function, t0: Any, y0: np.ndarray, t: Any) -> Any:
    states = np.array([at_time(f, t0, y0, each) for each in np.ravel(t)])
    return attach(plainly(found, t), states.T if np.ndim(t) else states[0])


class DenseSolution(integrate.OdeSolution):  # type: ignore[misc]
    """SciPy's values, with the derivatives of a polynomial through samples of each step."""

    def __init__(self, found: Any, nodes: np.ndarray, samples: np.ndarray) -> None:
        vars(self).update(vars(found))  # type: ignore[attr-defined]
        self.interpolants = without_gradient(found.interpolants, "one step's interpolant")
        self._nodes, self._samples = nodes, samples

    def __call__(self, t: Any) -> Any:
        states = dense_output.interpolated(self._nodes, self._samples, np.ravel(t))
        return attach(plainly(super().__call__, t), states.T if np.ndim(t) else states[0])


def _of_columns(function: Function, t: Any, y: np.ndarray, *args: Any) -> Any:
    return function(t, y[:, None], *args)


def _move_events(found: Any, events: Any, args: Any, f: Function, states: np.ndarray) -> None:
    """`states` are ours at the events' fixed times, in the order of their lists.

    SciPy's may be on the other side of a jump, where the rate does not match their derivatives.
    """
    first = 0
    for k, event in enumerate([events] if callable(events) else events):
        times, moved = [], []
        for start, y in zip(found.t_events[k], states[first:], strict=False):
            times.append(as_root(start, crossing, (event, args, f, start, y), True))
            moved.append(at_time(f, start, y, times[-1]))
        if times:
            first += len(times)
            found.t_events[k] = np.array(times)
            found.y_events[k] = attach(found.y_events[k], np.array(moved))


def _is_stiff(method: Any, found: Any) -> bool:
    return found.njev > 0 or method in ("Radau", "BDF", integrate.Radau, integrate.BDF)


@composite(integrate.solve_ivp, typed=typed_ivp.solve_ivp)
def solve_ivp(*args: Any, **options: Any) -> Any:
    found = run_integrator(integrate.solve_ivp, *args, **options)
    if not found.success:
        return without_gradient(found, _FAILED)
    given = by_name(integrate.solve_ivp, args, options)
    (t0, t_bound), extra, n = (
        given["t_span"],
        tuple(() if given["args"] is None else given["args"]),
        np.size(given["y0"]),
    )
    function = partial(_of_columns, given["fun"]) if given["vectorized"] else given["fun"]
    f = partial(trajectories.rates, function, extra)
    rtol, atol = (
        constant(options.get("rtol", 1e-3)) * 1.0,
        constant(options.get("atol", 1e-6)) * 1.0,
    )
    control = Control(
        rtol, atol, float(options.get("max_step", np.inf)), trajectories.most_steps(found.nfev)
    )
    problem = _Integration(f, t0, given["y0"], control, _is_stiff(given["method"], found))

    # The solver's own steps are fixed times, but the ends of the span and `t_eval` are the user's.
    if given["t_eval"] is not None:
        times = np.asarray(given["t_eval"], float)[: len(found.t)].copy()
    else:
        times = found.t.copy()
        times[0], times[-1] = t0, t_bound if found.status == 0 else times[-1]
    count, event_times = len(times), found.t_events or []
    ends = [] if found.sol is None else [found.sol.ts[-1]]
    wanted = np.concatenate([times, *event_times, ends])
    if not len(wanted) or not n:
        return found
    parts = [np.transpose(found.y), *(found.y_events or []), *map(found.sol, ends)]
    values = np.concatenate([np.reshape(part, (-1, n)) for part in parts])
    order = np.argsort(constant(wanted) * (1 if t_bound >= t0 else -1), kind="stable")
    states = problem.derivatives(wanted[order], values[order], found.nfev)[np.argsort(order)]

    y = attach(values[:count], states[:count])
    if event_times:
        _move_events(found, given["events"], extra, f, states[count:])
    if found.status == 1 and given["t_eval"] is None:
        last = max(
            (k for k, own in enumerate(event_times) if len(own) and own[-1] == times[-1]),
            key=lambda k: bool(getattr(np.ravel(given["events"])[k], "terminal", False)),
        )
        times[-1], y[-1] = found.t_events[last][-1], found.y_events[last][-1]
    if count:
        found.t, found.y = times, attach(found.y, y.T)
    if found.sol is not None:
        found.sol = problem.dense(found.sol) or without_gradient(found.sol, _FAILED)
    return found


def _reported_odeint(given: dict[str, Any], func: Function) -> Any:
    return integrate.odeint(**{**given, "func": func, "full_output": True})


@composite(integrate.odeint, typed=typed_odeint.odeint)
def odeint(*args: Any, **options: Any) -> Any:
    given = by_name(integrate.odeint, args, options)
    found, report = run_integrator(_reported_odeint, given, given["func"])
    times = np.ravel(np.asarray(given["t"], float))
    if report["message"] not in _ODEINT_SUCCESSES:
        y = without_gradient(found, _FAILED)
    else:
        function = (
            given["func"] if given["tfirst"] else partial(typed_odeint.time_first, given["func"])
        )
        f = partial(trajectories.rates, function, given["args"])
        is_moved = times[0] != times[-1]
        evaluations, is_stiff = (
            (report["nfe"][-1], report["nje"][-1] > 0) if is_moved else (1, False)
        )
        rtol, atol = (
            constant(typed_odeint.DEFAULT_TOLERANCE if given[name] is None else given[name]) * 1.0
            for name in ("rtol", "atol")
        )
        control = Control(
            rtol, atol, float(given["hmax"] or np.inf), trajectories.most_steps(int(evaluations))
        )
        problem = _Integration(f, times[0], given["y0"], control, is_stiff)
        y = attach(found, problem.derivatives(times, found, evaluations))
    return (y, report) if given["full_output"] else y
