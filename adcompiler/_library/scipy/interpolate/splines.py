"""The compiled evaluators under `scipy.interpolate`, whose Python builds the interpolants."""

import copy
import math
from typing import Any

import numpy as np
from scipy import interpolate, linalg
from scipy.interpolate import _bsplines, _ppoly, _rgi, _rgi_cython

from adcompiler._errors import Refusal
from adcompiler._library.helpers import plainly, present, replaces, with_value
from adcompiler._library.registry import composite, mutates


def _interval(breaks: np.ndarray, x: Any) -> Any:
    sign = 1 if breaks[-1] >= breaks[0] else -1
    return np.clip(
        plainly(np.searchsorted, sign * breaks, sign * x, "right") - 1, 0, len(breaks) - 2
    )


def _horner(c: np.ndarray, offset: Any, order: int) -> Any:
    """A derivative of the polynomials whose coefficients go down `c`. Order -1 integrates."""
    total = 0 * c[0]
    for power in range(len(c) - 1, max(order, 0) - 1, -1):
        factor = math.perm(power, order) if order >= 0 else 1 / (power + 1)
        total = total * offset + factor * c[len(c) - 1 - power]
    return total * offset if order < 0 else total


def _is_within(breaks: np.ndarray, x: Any) -> Any:
    return (x >= min(breaks[0], breaks[-1])) & (x <= max(breaks[0], breaks[-1]))


@replaces(_ppoly, "evaluate")
def evaluate(c: Any, breaks: Any, x: Any, order: int, extrapolate: bool, out: Any) -> None:
    if order < 0:
        raise ValueError("Order of derivative cannot be negative")
    piece = _interval(breaks, x)
    values = _horner(c[:, piece], (x - breaks[piece])[:, None], order)
    out[...] = values if extrapolate else np.where(_is_within(breaks, x)[:, None], values, np.nan)


@replaces(_ppoly, "integrate")
def integrate(c: Any, breaks: Any, a: Any, b: Any, extrapolate: bool, out: Any) -> None:
    ends = np.array([a, b], np.float64)
    piece = _interval(breaks, ends)
    whole = _horner(c, np.diff(breaks)[:, None], -1)
    totals = (np.cumsum(whole, axis=0) - whole)[piece]
    totals = totals + _horner(c[:, piece], (ends - breaks[piece])[:, None], -1)
    is_known = extrapolate or _is_within(breaks, ends).all()
    out[...] = totals[1] - totals[0] if is_known else np.nan


@replaces(_ppoly, "fix_continuity")
def fix_continuity(c: Any, breaks: Any, order: int) -> None:
    widths = np.diff(breaks)[:-1, None]
    for derivative in range(order, -1, -1):
        row = len(c) - 1 - derivative
        c[row, 1:] = 0
        gains = _horner(c[:, :-1], widths, derivative) / math.factorial(derivative)
        c[row, 1:] = np.cumsum(gains, axis=0)


mutates(_ppoly.evaluate, _ppoly.integrate, argument=(5, "out"))
mutates(_ppoly.fix_continuity, argument=(0, "c"))


def _basis(t: np.ndarray, k: int, x: np.ndarray, order: int = 0) -> tuple[Any, Any]:
    """At each point, the numbers of the k + 1 B-splines that are nonzero, and their derivatives."""
    piece = _interval(t[k : len(t) - k], x)[:, None] + k
    values, edge, x = np.ones((len(x), 1)), np.zeros((len(x), 1)), x[:, None]
    for degree in range(1, k + 1):
        right = t[piece + np.arange(1, degree + 1)]
        left = t[piece + np.arange(1 - degree, 1)]
        shares = np.where(right == left, 0, values / np.where(right == left, 1, right - left))
        falling, rising = (right - x, x - left) if degree <= k - order else (-degree, degree)
        values = np.hstack([shares * falling, edge]) + np.hstack([edge, shares * rising])
    return piece + np.arange(-k, 1), values if order <= k else 0 * values


@composite(interpolate.BSpline.__call__)
def _spline_at(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    # On a copy, since SciPy replaces the spline's arrays with contiguous ones.
    value = plainly(plainly(copy.deepcopy, self), x, nu, extrapolate)
    t, c, k, points = self.t, self.c, self.k, np.asarray(x, np.float64)
    flat = points.ravel()
    if (self.extrapolate if extrapolate is None else extrapolate) == "periodic":
        flat = t[k] + (flat - t[k]) % (t[-k - 1] - t[k])
    numbers, weights = _basis(t, k, flat, nu)
    found = np.sum(weights[..., None] * c.reshape(len(c), -1)[numbers], axis=1)
    found = found.reshape(points.shape + c.shape[1:])
    own = np.arange(points.ndim)
    found = np.moveaxis(found, tuple(own), tuple(own + self.axis))
    return with_value(value, np.where(np.isnan(value), np.nan, found))


@composite(interpolate.make_interp_spline)
def make_interp_spline(
    x: Any,
    y: Any,
    k: int = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Any:
    plain = plainly(interpolate.make_interp_spline, x, y, k, t, bc_type, axis, check_finite)
    x, y = np.asarray(x, np.float64), np.moveaxis(np.asarray(y), axis, 0)
    if bc_type not in (None, "not-a-knot", "natural", "clamped"):
        raise Refusal(
            "cannot differentiate make_interp_spline with this bc_type", "Use CubicSpline."
        )
    has_conditions = bc_type in ("natural", "clamped")
    if t is not None:
        t = np.asarray(t, np.float64)
    elif k == 0:
        t = np.append(x, x[-1])
    elif k == 1 or has_conditions:
        t = x[np.clip(np.arange(-k, len(x) + k), 0, len(x) - 1)]
    else:
        t = _bsplines._not_a_knot(x, k)
    c = y.reshape(len(y), -1).astype(plain.c.dtype)
    if k:
        numbers, weights = _basis(t, k, x)
        if has_conditions:
            at_ends, slopes = _basis(t, k, x[[0, -1]], 2 if bc_type == "natural" else 1)
            numbers = np.concatenate([at_ends[:1], numbers, at_ends[1:]])
            weights = np.concatenate([slopes[:1], weights, slopes[1:]])
            c = np.pad(c, ((1, 1), (0, 0)))
        bands = np.zeros((2 * k + 1, len(c)))
        bands[k + np.arange(len(c))[:, None] - numbers, numbers] = weights
        c = linalg.solve_banded((k, k), bands, c, check_finite=False)
    return interpolate.BSpline.construct_fast(t, c.reshape(plain.c.shape), k, axis=plain.axis)


@replaces(_rgi, "_ndim_coords_from_arrays")
def as_points(points: Any, ndim: Any = None) -> np.ndarray:
    if isinstance(points, tuple) and len(points) > 1:
        return np.stack(np.broadcast_arrays(*points), axis=-1).astype(np.float64)
    points = np.asarray(points[0] if isinstance(points, tuple) else points)
    return points.reshape(-1, ndim or 1) if points.ndim == 1 else points


@replaces(_rgi_cython, "find_indices")
def find_indices(grid: Any, xi: Any) -> tuple[Any, Any]:
    cells, fractions = np.zeros(xi.shape, np.intp), np.zeros(xi.shape)
    for axis, (breaks, x) in enumerate(zip(grid, xi, strict=True)):
        if len(breaks) == 1:
            cells[axis] = -1
        else:
            cells[axis] = cell = _interval(breaks, x)
            fractions[axis] = (x - breaks[cell]) / (breaks[cell + 1] - breaks[cell])
    return cells, fractions


@replaces(_rgi_cython, "evaluate_linear_2d")
def bilinear(values: Any, cells: Any, fractions: Any, grid: Any, out: Any) -> Any:
    (i, j), (u, v) = cells, fractions
    near, far = ((1 - v) * values[row, j] + v * values[row, j + 1] for row in (i, i + 1))
    return (1 - u) * near + u * far


mutates(*present(_rgi_cython, "evaluate_linear_2d"), argument=(4, "out"))
