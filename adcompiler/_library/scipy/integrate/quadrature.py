"""An integral's derivatives, as the integrals of the integrand's, with error control of their own.

First `_mesh` bisects until a rule is accurate for the integrand and its derivatives on each cell.
Then `_total` applies that rule, as plain code that the engine differentiates in either mode.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from adcompiler._library.engine import (
    constant,
    derivative_order,
    may_jump,
    stop_gradient,
    tangent,
    unrecorded,
)
from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate.jumps import Search, carried, doubt_a_jump
from adcompiler._library.scipy.integrate.steppers import table
from adcompiler._library.solvers.measuring import probe_seeds, probed

EPSILON = float(np.finfo(float).eps)
_MOST_CELLS = 4000
_MARGIN = 1e-8  # the part of a range, at each end, where no jump is looked for
_SINGULAR = 2.0**-12  # an end whose cell is narrower than this is taken to be singular


def _kronrod_rule(n: int) -> tuple[Any, ...]:
    """The 2n + 1 nodes on [-1, 1], their weights, and those of the Gauss rule among them.

    The n + 1 new nodes are the zeros of the polynomial that is orthogonal to all of lower degree
    under the weight of Legendre's nth.
    """
    legendre, parity = np.polynomial.legendre, (n + 1) % 2
    gauss, gauss_weights = legendre.leggauss(n)
    x, w = legendre.leggauss(16)
    basis = legendre.legvander(x, n + 1)
    products = basis[:, 1 : n + 1 : 2].T * (w * basis[:, n]) @ basis[:, parity::2]
    series = np.zeros(n + 2)
    series[parity::2] = [*np.linalg.solve(products[:, :-1], -products[:, -1]), 1]
    added = legendre.legroots(series).real  # newer NumPys give complex numbers
    added -= legendre.legval(added, series) / legendre.legval(added, legendre.legder(series))
    nodes = np.sort([*gauss, *added])
    nodes = (nodes - nodes[::-1]) / 2
    weights = np.linalg.solve(legendre.legvander(nodes, 2 * n).T, 2 * np.eye(2 * n + 1)[0])
    embedded = np.zeros(2 * n + 1)
    embedded[1::2] = gauss_weights
    return table([nodes, (weights + weights[::-1]) / 2, embedded])  # type: ignore[no-any-return]


RULE = NODES, WEIGHTS, GAUSS_WEIGHTS = _kronrod_rule(10)
SHORT_RULE = _kronrod_rule(7)  # QUADPACK's for an infinite range


class Tolerance(NamedTuple):
    absolute: Any
    relative: Any
    widest: Any = 1.0  # of a cell, as a fraction of the interval and a power of two
    may_be_tied: Any = False  # both a limit and the integrand move


class Estimate(NamedTuple):
    value: Any
    error: Any
    size: Any  # the integral of the magnitude
    spread: Any  # that of the distance from the mean


def terms(
    f: Function, a: Any, b: Any, is_graded: Any, left: Any, right: Any, rule: Any = RULE
) -> np.ndarray:
    """The integrand at the nodes of a cell, which is a part of [0, 1], times half of dx/du.

    Only the cells at the ends move with the limits, so a jump inside stays where it is. A graded
    mesh crowds towards both ends, and moves as a whole, so that a singularity moves with its end.
    """
    nodes, count = np.array(rule[0]), len(rule[0])
    if is_graded:
        u = (left + right) / 2 + (right - left) / 2 * nodes
        x = a + (b - a) * (u * u * (3 - 2 * u))
        scale = (b - a) * (3 * (right - left) * u * (1 - u))
    else:
        start, length = stop_gradient(a), stop_gradient(b - a)
        low = a if left == 0 else start + left * length
        high = b if right == 1 else start + right * length
        x, scale = (low + high) / 2 + (high - low) / 2 * nodes, np.full(count, (high - low) / 2)
    like = np.asarray(
        f(float(x[count // 2]))
    )  # only its type is used; a list would not be vectorised
    values = np.empty((count, *like.shape), like.dtype)
    for k in range(count):
        values[k] = f(float(x[k]))
    return values * scale if values.ndim == 1 else values * scale[:, None]  # type: ignore[no-any-return]


def estimate(values: np.ndarray, rule: Any = RULE) -> Estimate:
    """From a cell's `terms`, with QUADPACK's measure of error, for the worst element."""
    weights = np.array(rule[1])
    value = weights @ values
    error = np.max(np.abs(value - np.array(rule[2]) @ values))
    size, spread = np.max(weights @ np.abs(values)), np.max(weights @ np.abs(values - value / 2))
    if spread != 0:
        ratio = min(200 * error / spread, np.float64(1.0))
        error = spread * ratio * np.sqrt(ratio)
    return Estimate(value, max(error, 50 * EPSILON * size), size, spread)


def find_mesh(
    f: Function,
    a: Any,
    b: Any,
    is_graded: Any,
    tolerance: Tolerance,
    probes: Any = True,
    still: Any = None,
) -> Any:
    """The cells' edges, whether they are enough, and the error and spread of the first tried.

    A limit that is among `still` is not moved by the probes.
    """
    given = f, a, b, is_graded, stop_gradient(tolerance), probes, still
    return unrecorded(_mesh, *given, probe_seeds())


def _still(limits: tuple[Any, ...]) -> np.ndarray:
    """Those that depend on no argument, and NaN for the others."""
    values, moves = tangent(lambda _: np.array(limits), np.zeros(1), np.zeros(1), 1)
    return np.where(moves == 0, values, np.nan)


def _cell(f: Function, a: Any, b: Any, is_graded: Any, still: Any, left: Any, right: Any) -> Any:
    if still is not None:
        a, b = (stop_gradient(x) if np.any(still == x) else x for x in (a, b))
    return terms(f, a, b, is_graded, left, right)


def _mesh(
    f: Function,
    a: Any,
    b: Any,
    is_graded: Any,
    tolerance: Tolerance,
    probes: Any,
    still: Any,
    seeds: Any,
) -> Any:
    """Goes from left to right. A cell that fails is halved, and one that passes may double."""
    edges, left, width, is_accurate = [0.0], 0.0, float(tolerance.widest), True
    sizes, first_error, first_spread = np.zeros(2 ** len(seeds)), np.float64(-1.0), np.float64(0.0)
    while left < 1 and len(edges) < _MOST_CELLS:
        cell = partial(_cell, f, a, b, is_graded, still, *stop_gradient((left, left + width)))
        rows = probed(lambda _: cell(), np.zeros((len(sizes), 1)), seeds)  # noqa: B023
        excess, share = np.float64(0.0), 1.0 if width == 1 else 0.125
        for k in range(len(sizes) if probes else 1):
            own = estimate(rows[k])
            if first_error < 0:
                first_error, first_spread = own.error, own.spread
            sizes[k] = max(sizes[k], own.size) if np.isfinite(own.size) else sizes[k]
            allowed = max(tolerance.relative * sizes[k], min(tolerance.absolute, 1e-8 * sizes[k]))
            ratio = own.error / (max(share * allowed, 100 * EPSILON * np.max(sizes)) + 1e-300)
            excess = max(excess, ratio) if np.isfinite(ratio) else np.float64(1e300)
        if excess > 1 and not _is_too_narrow(a, b, is_graded, left, width):
            width /= 2
            if width < _SINGULAR and not is_graded and (left == 0 or left + 2 * width == 1):
                break
            continue
        is_accurate = is_accurate and bool(excess < 1e3)
        left += width
        edges.append(left)
        while width < tolerance.widest and left % (2 * width) == 0:
            width *= 2
    return np.array(edges), is_accurate and left == 1, first_error, first_spread


def _is_too_narrow(a: Any, b: Any, is_graded: Any, left: float, width: float) -> Any:
    """Whether the nodes of half of this cell could be rounded onto its ends."""
    gap, place = width / 1000, left
    if is_graded:
        gap, place = gap * (min(left, 1 - left - width) + gap), left * left * (3 - 2 * left)
    return gap * abs(b - a) <= EPSILON * (abs(a) + place * abs(b - a)) + 1e-250


def total(f: Function, a: Any, b: Any, is_graded: Any, edges: np.ndarray, zero: Any = 0.0) -> Any:
    weights, result = np.array(WEIGHTS), np.float64(0.0) + zero
    for k in range(len(edges) - 1):
        result = result + weights @ terms(f, a, b, is_graded, edges[k], edges[k + 1])
    rate, zeros = partial(_rate, f, a, b, is_graded), constant(np.ravel(result) * 0)
    if not may_jump(rate, stop_gradient(a), zeros, derivative_order() > 1):
        return result
    # The ends of the range are left out, since the integrand may be singular there.
    inside = np.clip(edges, _MARGIN, 1 - _MARGIN)
    places = constant(inside if is_graded else a + inside * (b - a))
    jumps, is_complete = unrecorded(_jumps, rate, places, zeros, probe_seeds())
    if not is_complete:
        doubt_a_jump()
    for k in range(1, len(jumps.places)):
        term = carried(rate, jumps.places[k], jumps.states[k], zeros)
        result = result + (term if np.ndim(result) else term[0])
    return result


def _rate(f: Function, a: Any, b: Any, is_graded: Any, t: Any, _: np.ndarray) -> np.ndarray:
    """The integrand as an ODE's right-hand side, in a variable in which the mesh stays still."""
    x, slope = t, np.float64(1.0)
    if is_graded:
        x, slope = a + (b - a) * (t * t * (3 - 2 * t)), (b - a) * 6 * t * (1 - t)
    return np.ravel(f(float(x))) * slope  # type: ignore[no-any-return]


def _jumps(rate: Function, places: np.ndarray, zeros: np.ndarray, seeds: Any) -> Any:
    search = Search(rate, places[0], zeros, seeds)
    for k in range(len(places) - 1):
        search.accepts(places[k], zeros, places[k + 1], zeros, 0.0, np.inf)
    return search.found(), search.is_complete


def _on_piece(f: Function, side: Any, anchor: Any, u: float) -> Any:
    """With a `side` of 1 or -1, `u` in (0, 1] stands for the infinite range there of `anchor`."""
    x, slope = (u, 1.0) if side == 0 else (anchor + side * (1 - u) / u, 1 / (u * u))
    return f(float(x)) * slope


def integral(
    f: Function, a: Any, b: Any, points: tuple[Any, ...], tolerance: Tolerance, zero: Any = 0.0
) -> Any:
    """The integral, or NaN where no mesh is accurate.

    `points` are sorted, and split the range. `zero` has the integrand's shape.
    """
    low, high, sign = (a, b, 1.0) if a <= b else (b, a, -1.0)
    # An infinite range has a finite part, so that its other limit moves as any other does.
    first = points[0] if points else high if np.isfinite(high) else np.float64(0.0)
    last = points[-1] if points else low if np.isfinite(low) else np.float64(0.0)
    start = low if np.isfinite(low) else stop_gradient(first) - 1
    stop = high if np.isfinite(high) else stop_gradient(last) + 1
    ends, result = np.array([start, *points, stop]), np.float64(0.0) + zero
    # One loop goes over the pieces and the tries at each, since nested loops take long to type.
    k, tries = -1 if np.isinf(low) else 0, 0
    while k < len(ends) - (0 if np.isinf(high) else 1):
        side = -1 if k < 0 else int(k == len(ends) - 1)
        left, right = (np.float64(0.0), np.float64(1.0)) if side else (ends[k], ends[k + 1])
        g = partial(_on_piece, f, side, stop_gradient(ends[max(k, 0)]))
        # A probe moves a limit and the integrand apart, and fails at a singularity that ties them
        # together, as at a turning point. The last try is then a graded mesh for the value alone.
        still = unrecorded(_still, (a, b, *points)) if tries else np.full(len(ends), np.nan)
        edges, is_accurate, _, _ = find_mesh(g, left, right, tries > 0, tolerance, tries < 2, still)
        if is_accurate or tries == (2 if tolerance.may_be_tied and not side else 1):
            part = total(g, left, right, tries > 0, edges, zero)
            result, k, tries = result + part * (1.0 if is_accurate else np.nan), k + 1, 0
        else:
            tries += 1
    return sign * result
