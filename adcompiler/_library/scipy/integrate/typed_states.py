"""In typed code, our own states of an initial value problem, which have the derivatives."""

from typing import Any

import numpy as np

from adcompiler._library.engine import constant, seldom
from adcompiler._library.scipy.integrate import trajectories
from adcompiler._library.scipy.integrate.dense_output import sample_times, without_jumps
from adcompiler._library.scipy.integrate.trajectories import EXPLICIT, IMPLICIT, Control, Mesh


def own_states(
    stepping: str, problem: Any, control: Control, times: np.ndarray, is_sorted: bool, last: Any
) -> Any:
    """Those at `times`, and the nodes and samples of a dense solution up to `last`, if given.

    `problem` is the right-hand side, the first time and the first state.
    """
    reached = constant(times) if last is None else np.append(constant(times), constant(last))
    if not is_sorted or last is not None:
        reached = reached[_order(problem[1], reached)]
    mesh = _mesh(stepping, problem, control, reached)
    if stepping == EXPLICIT and seldom(not mesh.is_whole, "a derivative is stiff"):
        more = control.most_steps + trajectories.MOST_IMPLICIT_STEPS
        mesh = _mesh(IMPLICIT, problem, control._replace(most_steps=more), reached)
        return _followed(IMPLICIT, problem, mesh, times, is_sorted, last is not None)
    return _followed(stepping, problem, mesh, times, is_sorted, last is not None)


def _mesh(stepping: str, problem: Any, control: Control, times: np.ndarray) -> Mesh:
    mesh = trajectories.find_mesh(stepping, problem[0], problem[1], problem[2], times, control)
    if not mesh.has_every_jump:
        raise ArithmeticError
    return mesh


def _order(start: Any, times: np.ndarray) -> np.ndarray:
    return np.argsort(constant(times) * np.sign(np.sum(times - start)), kind="stable")


def _followed(
    stepping: str, problem: Any, mesh: Mesh, times: np.ndarray, is_sorted: bool, is_dense: bool
) -> Any:
    if not mesh.is_whole:
        raise ArithmeticError
    f, start, y0 = problem
    if is_sorted and not is_dense:
        return trajectories.follow(stepping, f, start, y0, times, mesh.nodes, mesh.jumps), None
    sampled = sample_times(mesh.nodes) if is_dense else None
    wanted = times if sampled is None else np.concatenate([times, sampled.ravel()])
    order = _order(start, wanted)
    nodes = constant(wanted[order]) if is_dense else mesh.nodes
    states = trajectories.follow(stepping, f, start, y0, wanted[order], nodes, mesh.jumps)
    states = states[np.argsort(order)]
    if sampled is None:
        return states, None
    samples = states[len(times) :].reshape(*sampled.shape, len(y0)).copy()
    return states[: len(times)].copy(), (mesh.nodes, without_jumps(f, sampled, samples, mesh.jumps))
