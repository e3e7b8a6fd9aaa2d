"""The compiled evaluators under `scipy.interpolate`, whose Python builds the interpolants."""

import copy
import math
from typing import Any

import numpy as np
from scipy import interpolate, linalg
from scipy.interpolate import _ppoly, _rgi, _rgi_cython

from adcompiler._errors import Refusal
from adcompiler._library.helpers import plainly, present, replaces, with_value
from adcompiler._library.numpy.axes import axes_of
from adcompiler._library.numpy.shapes.views import is_odd
from adcompiler._library.registry import composite, inert, mutates, typed


def interval(breaks: np.ndarray, x: Any) -> Any:
    sign = 1 if breaks[-1] >= breaks[0] else -1
    return np.clip(np.searchsorted(sign * breaks, sign * x, "right") - 1, 0, len(breaks) - 2)


@typed(interval, form=inert)
def _among_rising(breaks: np.ndarray, x: Any) -> Any:
    if not breaks[-1] > breaks[0]:
        raise ArithmeticError
    return np.clip(np.searchsorted(breaks, x, "right") - 1, 0, len(breaks) - 2)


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
    piece = interval(breaks, x)
    values = _horner(c[:, piece], (x - breaks[piece])[:, None], order)
    out[...] = values if extrapolate else np.where(_is_within(breaks, x)[:, None], values, np.nan)


@replaces(_ppoly, "integrate")
def integrate(c: Any, breaks: Any, a: Any, b: Any, extrapolate: bool, out: Any) -> None:
    ends = np.array([a, b], np.float64)
    piece = interval(breaks, ends)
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


def basis(t: np.ndarray, k: int, x: Any, order: int = 0) -> tuple[Any, list[Any]]:
    """The number of the first B-spline that is nonzero at `x`, and a derivative of all k + 1."""
    piece, values = interval(t[k : len(t) - k], x) + k, [0 * x + float(order <= k)]
    for degree in tuple(range(1, k + 1)):
        raised: list[Any] = [0.0]
        for j, value in enumerate(tuple(values)):
            left, right = t[piece + j + 1 - degree], t[piece + j + 1]
            share = np.where(right == left, 0, value / np.where(right == left, 1, right - left))
            falling, rising = (right - x, x - left) if degree <= k - order else (-degree, degree)
            raised = [*raised[:-1], raised[-1] + share * falling, share * rising]
        values = raised
    return piece - k, values


def spline_at(t: Any, c: Any, k: int, x: Any, order: int, extrapolate: Any, axis: int) -> Any:
    x = np.asarray(x, np.float64)
    if extrapolate == "periodic":
        x = t[k] + (x - t[k]) % (t[-k - 1] - t[k])
    first, weights = basis(t, k, x, order)
    found = sum([per_point(weight, c.ndim - 1) * c[first + j] for j, weight in enumerate(weights)])
    if not extrapolate:
        found = np.where(per_point((x >= t[k]) & (x <= t[-k - 1]), c.ndim - 1), found, np.nan)
    return placed(found, x.ndim, axis)


def per_point(values: Any, rank: int) -> Any:
    """With axes after those of the points, for values of that rank."""
    return np.expand_dims(values, tuple(range(-rank, 0)))


def placed(found: Any, rank: int, axis: int) -> Any:
    """With the axes of the points, which come first, where the interpolated axis was."""
    own = axes_of(rank, None)
    return np.asarray(np.moveaxis(np.asarray(found), own, tuple([k + axis for k in own])))


def _spline_typed(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    extrapolate = self.extrapolate if extrapolate is None else extrapolate
    return spline_at(held(self, "t"), held(self, "c"), self.k, x, nu, extrapolate, self.axis)


def held(interpolant: Any, name: str) -> Any:
    """From SciPy 1.17 an array is behind a property, which converts it for other libraries."""
    return getattr(interpolant, "_" + name if hasattr(interpolant, "_" + name) else name)


@composite(interpolate.BSpline.__call__, typed=_spline_typed)
def _spline_at(self: Any, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
    # On a copy, since SciPy replaces the spline's arrays with contiguous ones.
    value = plainly(plainly(copy.deepcopy, self), x, nu, extrapolate)
    return with_value(value, _spline_typed(self, x, nu, extrapolate))


def knots(x: Any, k: int, has_conditions: bool) -> Any:
    if k == 0:
        return np.append(x, x[-1])
    if k == 1 or has_conditions:
        return np.pad(x, k, "edge")
    inner = (
        x[(k + 1) // 2 : -(k + 1) // 2] if is_odd(k) else ((x[1:] + x[:-1]) / 2)[k // 2 : -k // 2]
    )
    return np.concatenate([np.full(k + 1, x[0]), inner, np.full(k + 1, x[-1])])


def collocation(t: Any, k: int, x: Any, y: Any, bc_type: Any) -> tuple[Any, Any, Any]:
    """The equations for the coefficients: each one's first column, its weights and its value."""
    first, weights = basis(t, k, x)
    if bc_type not in ("natural", "clamped"):
        return first, np.array(weights).T, y
    ends, slopes = basis(t, k, x[np.array([0, -1])], 2 if bc_type == "natural" else 1)
    parts = (first, ends), (np.array(weights).T, np.array(slopes).T), (y, 0 * y[:2])
    # In this order no pivot is zero.
    return tuple([np.concatenate([a[:1], b[:1], a[1:-1], b[1:], a[-1:]]) for a, b in parts])  # type: ignore[return-value]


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
    t = knots(x, k, bc_type in ("natural", "clamped")) if t is None else np.asarray(t, np.float64)
    c = y.reshape(len(y), -1).astype(plain.c.dtype)
    if k:
        first, weights, c = collocation(t, k, x, c, bc_type)
        bands, numbers = np.zeros((2 * k + 1, len(c))), first[:, None] + np.arange(k + 1)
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
            cells[axis] = cell = interval(breaks, x)
            fractions[axis] = (x - breaks[cell]) / (breaks[cell + 1] - breaks[cell])
    return cells, fractions


@replaces(_rgi_cython, "evaluate_linear_2d")
def bilinear(values: Any, cells: Any, fractions: Any, grid: Any, out: Any) -> Any:
    (i, j), (u, v) = cells, fractions
    near, far = ((1 - v) * values[row, j] + v * values[row, j + 1] for row in (i, i + 1))
    return (1 - u) * near + u * far


mutates(*present(_rgi_cython, "evaluate_linear_2d"), argument=(4, "out"))
