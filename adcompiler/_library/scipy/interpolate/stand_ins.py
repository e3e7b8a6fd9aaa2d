"""Interpolants in typed code.

One that typed code builds is an object of a class here. One that was built outside is read into
such an object when it is called. Anything that these classes lack is left to the tape.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from scipy import interpolate

from adcompiler._library.engine import StandIn, is_less, reshaped, same_length
from adcompiler._library.numpy.axes import axes_of, inexact
from adcompiler._library.registry import declare, typed
from adcompiler._library.scipy.interpolate.splines import (
    collocation,
    held,
    interval,
    knots,
    per_point,
    placed,
    spline_at,
)


def _samples(x: Any, y: Any, axis: int, fewest: int) -> tuple[Any, Any, int]:
    """Copies in double precision, with the interpolated axis first."""
    x, y = np.array(x, float), np.array(y, np.result_type(np.asarray(y), float))
    axis = normalize_axis_index(axis, y.ndim)
    same_length(*x.shape, y.shape[axis])  # type: ignore[call-arg]
    if is_less(len(x), fewest):
        raise NotImplementedError
    if not (np.all(x[1:] > x[:-1]) and np.isfinite(np.sum(x) + np.sum(y))):
        raise ValueError
    return x, np.moveaxis(y, axis, 0), axis


def _solved(bands: Any, values: Any) -> Any:
    """Without pivoting, which splines do not need. A row of `bands` is centred on the diagonal."""
    (count, width), bands, x = bands.shape, bands.copy(), values.copy()
    reach = width // 2
    for i in range(count):
        for below in range(1, min(reach + 1, count - i)):
            ratio = bands[i + below, reach - below] / bands[i, reach]
            for j in range(1, reach + 1):
                bands[i + below, reach - below + j] -= ratio * bands[i, reach + j]
            x[i + below] -= ratio * x[i]
    for i in range(count - 1, -1, -1):
        for j in range(1, min(reach + 1, count - i)):
            x[i] -= bands[i, reach + j] * x[i + j]
        x[i] /= bands[i, reach]
    if not np.isfinite(np.sum(x)):
        raise ArithmeticError
    return x


class Pieces(StandIn):
    """`PPoly`"""

    def __init__(self, c: Any, x: Any, extrapolate: Any, axis: int) -> None:
        self.c, self.x, self.axis = c, x, axis
        self.extrapolate = True if extrapolate is None else extrapolate

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        x, breaks, rank = np.asarray(x, float), self.x, self.c.ndim - 2
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if nu < 0 or (extrapolate == "periodic" and not np.isfinite(np.sum(x))):
            raise ValueError
        if extrapolate == "periodic":
            x = breaks[0] + (x - breaks[0]) % (breaks[-1] - breaks[0])
        piece = interval(breaks, x)
        offset = per_point(x - breaks[piece], rank)
        total = 0 * self.c[0][piece] * (offset if nu >= len(self.c) else 1)
        for row, power in enumerate(tuple(range(len(self.c) - 1, nu - 1, -1))):
            total = total * offset + math.perm(power, nu) * self.c[row][piece]
        if not extrapolate:
            total = np.where(per_point((x >= breaks[0]) & (x <= breaks[-1]), rank), total, np.nan)
        return placed(total, x.ndim, self.axis)

    def derivative(self, nu: int = 1) -> "Pieces":
        powers = tuple(range(len(self.c) - 1, nu - 1, -1))
        if nu < 0 or not powers:
            raise NotImplementedError
        c = np.array([math.perm(power, nu) * self.c[row] for row, power in enumerate(powers)])
        return Pieces(c, self.x, self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> "Pieces":
        if nu < 0 or self.extrapolate == "periodic":
            raise NotImplementedError
        c, widths = self.c, per_point(np.diff(self.x), self.c.ndim - 2)
        for _ in tuple(range(nu)):
            c = c / per_point(np.arange(len(c), 0, -1), c.ndim - 1)
            gains = np.polyval(c, widths) * widths
            c = np.concatenate([c, (np.cumsum(gains, 0) - gains)[None]])
        return Pieces(c, self.x, self.extrapolate, self.axis)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        if extrapolate == "periodic":
            raise NotImplementedError
        total = self.antiderivative()
        return np.asarray(total(b, 0, extrapolate) - total(a, 0, extrapolate))


def _pieces_of(self: Any) -> Pieces:
    if not isinstance(self, interpolate.PPoly):
        raise NotImplementedError
    return Pieces(held(self, "c"), held(self, "x"), self.extrapolate, self.axis)


def _forwarded(name: str) -> Any:
    return lambda self, *args, **options: getattr(_pieces_of(self), name)(*args, **options)


for _name in ("__call__", "derivative", "antiderivative", "integrate"):
    declare(getattr(interpolate.PPoly, _name), typed=_forwarded(_name))


@typed(interpolate.PPoly)
def _ppoly(c: Any, x: Any, extrapolate: Any = None) -> Pieces:
    c, x = np.array(c, float), np.array(x, float)
    same_length(*x.shape, c.shape[1] + 1)  # type: ignore[call-arg]
    if not np.all(x[1:] >= x[:-1]):
        raise ValueError
    return Pieces(c, x, extrapolate, 0)


def _chords(x: Any, y: Any) -> tuple[Any, Any]:
    widths = per_point(np.diff(x), y.ndim - 1)
    return widths, np.diff(y, axis=0) / widths


def _hermite(x: Any, y: Any, slopes: Any, extrapolate: Any, axis: int) -> Pieces:
    widths, chords = _chords(x, y)
    excess = (slopes[:-1] + slopes[1:] - 2 * chords) / widths
    c = excess / widths, (chords - slopes[:-1]) / widths - excess, slopes[:-1], y[:-1]
    return Pieces(np.array(c), x, extrapolate, axis)


@typed(interpolate.CubicHermiteSpline)
def _cubic_hermite(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Pieces:
    if np.shape(y) != np.shape(dydx):
        raise ValueError
    slopes = _samples(x, dydx, axis, 2)[1]
    x, y, axis = _samples(x, y, axis, 2)
    return _hermite(x, y, slopes, extrapolate, axis)


def _end_condition(kind: Any, widths: Any, chords: Any, sign: int) -> tuple[Any, Any, Any]:
    """The weights of the outermost slope and the next, and their sum. The pieces go inwards."""
    (near, far), (outer, inner) = widths, chords
    if kind == "not-a-knot":
        span = near + far
        return far, span, ((near + 2 * span) * far * outer + near * near * inner) / span
    order, value = (1, 0.0) if kind == "clamped" else (2, 0.0) if kind == "natural" else kind
    if order not in (1, 2):
        raise ValueError
    is_slope = order == 1
    total = np.where(is_slope, value, 3 * outer - sign * near * value / 2)
    return 2.0 - is_slope, 1.0 - is_slope, total


def _periodic_slopes(x: Any, y: Any) -> Any:
    """The spline with level ends, plus enough of the one with unit slopes there to join them."""
    if not np.all(np.abs(y[0] - y[-1]) <= 1e-15 * (1 + np.abs(y[-1]))):
        raise ValueError
    (widths, chords), h = _chords(x, y), np.diff(x)
    bands, sums, ends = np.zeros((len(x), 3)), np.zeros(y.shape, y.dtype), np.zeros(len(x))
    bands[1:-1] = np.array([h[1:], 2 * (h[1:] + h[:-1]), h[:-1]]).T
    sums[1:-1] = 3 * (widths[1:] * chords[:-1] + widths[:-1] * chords[1:])
    bands[0, 1] = bands[-1, 1] = ends[0] = ends[-1] = 1
    level, unit = _solved(bands, sums), _solved(bands, ends)
    gap = h[0] * (3 * chords[-1] - level[-2]) + h[-1] * (3 * chords[0] - level[1])
    rate = h[0] * (2 + unit[-2]) + h[-1] * (2 + unit[1])
    return level + per_point(unit, y.ndim - 1) * (gap / rate)


@typed(interpolate.CubicSpline)
def _cubic(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Pieces:
    x, y, axis = _samples(x, y, axis, 4)
    if bc_type == "periodic":
        extrapolate = "periodic" if extrapolate is None else extrapolate
        return _hermite(x, y, _periodic_slopes(x, y), extrapolate, axis)
    start, end = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
    (widths, chords), h = _chords(x, y), np.diff(x)
    bands, sums = np.zeros((len(x), 3)), np.empty(y.shape, y.dtype)
    bands[1:-1] = np.array([h[1:], 2 * (h[1:] + h[:-1]), h[:-1]]).T
    sums[1:-1] = 3 * (widths[1:] * chords[:-1] + widths[:-1] * chords[1:])
    bands[0, 1], bands[0, 2], sums[0] = _end_condition(start, h[:2], chords[:2], 1)
    bands[-1, 1], bands[-1, 0], sums[-1] = _end_condition(end, h[:-3:-1], chords[:-3:-1], -1)
    return _hermite(x, y, _solved(bands, sums), extrapolate, axis)


def _monotone_end(widths: Any, chords: Any) -> Any:
    (near, far), (outer, inner) = widths, chords
    slope = ((2 * near + far) * outer - near * inner) / (near + far)
    overshoots = (np.sign(outer) != np.sign(inner)) & (np.abs(slope) > 3 * np.abs(outer))
    return np.where(np.sign(slope) != np.sign(outer), 0, np.where(overshoots, 3 * outer, slope))


@typed(interpolate.PchipInterpolator)
def _pchip(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Pieces:
    x, y, axis = _samples(x, y, axis, 3)
    (widths, chords), slopes = _chords(x, y), np.empty(y.shape)
    is_monotone = np.sign(chords[1:]) * np.sign(chords[:-1]) > 0
    before, after = np.where(is_monotone, chords[:-1], 1), np.where(is_monotone, chords[1:], 1)
    first, second = 2 * widths[1:] + widths[:-1], widths[1:] + 2 * widths[:-1]
    slopes[1:-1] = np.where(is_monotone, (first + second) / (first / before + second / after), 0)
    slopes[0] = _monotone_end(widths[:2], chords[:2])
    slopes[-1] = _monotone_end(widths[:-3:-1], chords[:-3:-1])
    return _hermite(x, y, slopes, extrapolate, axis)


@typed(interpolate.Akima1DInterpolator)
def _akima(
    x: Any, y: Any, axis: int = 0, *, method: str = "akima", extrapolate: Any = None
) -> Pieces:
    if method not in ("akima", "makima") or np.iscomplexobj(y):
        raise NotImplementedError
    x, y, axis = _samples(x, y, axis, 3)
    m = _chords(x, y)[1]
    for _ in (1, 2):
        m = np.concatenate([2 * m[:1] - m[1:2], m, 2 * m[-1:] - m[-2:-1]])
    bends = np.abs(m[1:] - m[:-1]) + (0.5 * np.abs(m[1:] + m[:-1]) if method == "makima" else 0)
    total = bends[2:] + bends[:-2]
    if not np.all(total > 1e-9 * np.max(total)):
        raise ValueError  # SciPy has another formula where the data are straight
    slopes = m[1:-2] + bends[:-2] / total * (m[2:-1] - m[1:-2])
    return _hermite(x, y, slopes, False if extrapolate is None else extrapolate, axis)


class Spline(StandIn):
    """`BSpline`"""

    def __init__(self, t: Any, c: Any, k: int, extrapolate: Any, axis: int) -> None:
        self.t, self.c, self.k, self.extrapolate, self.axis = t, c, k, extrapolate, axis

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        return spline_at(self.t, self.c, self.k, x, nu, extrapolate, self.axis)

    def derivative(self, nu: int = 1) -> "_Derivative":
        if nu < 0:
            raise NotImplementedError
        t, c, k = self.t, self.c[: len(self.t) - self.k - 1], self.k
        for _ in tuple(range(nu)):
            spans = t[k + 1 : -1] - t[1 : -k - 1]
            if k < 1 or not np.all(spans > 0):
                raise ValueError
            t, c, k = t[1:-1], k * (c[1:] - c[:-1]) / per_point(spans, c.ndim - 1), k - 1
        return _Derivative(t, c, k, self.extrapolate, self.axis)


class _Derivative(StandIn):
    """SciPy pads its coefficients, so they are not shown."""

    def __init__(self, *parts: Any) -> None:
        self._spline = Spline(*parts)

    def __call__(self, x: Any, *args: Any, **options: Any) -> Any:
        if not np.isfinite(np.sum(x)):
            raise ValueError  # whether that gives inf or NaN depends on the order of the arithmetic
        return self._spline(x, *args, **options)


@typed(interpolate.BSpline)
def _bspline(t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> Spline:
    t, c = np.array(t, float), np.array(c, float)
    axis, count = normalize_axis_index(axis, c.ndim), len(t) - k - 1
    if t.ndim != 1 or not (0 <= k < count <= c.shape[axis] and np.all(np.diff(t) >= 0)):
        raise ValueError
    return Spline(t, np.moveaxis(c, axis, 0), k, extrapolate, axis)


@typed(interpolate.make_interp_spline)
def _make_interp_spline(
    x: Any, y: Any, k: int = 3, *, bc_type: Any = None, axis: int = 0, check_finite: bool = True
) -> Spline:
    has_conditions = bc_type in ("natural", "clamped")
    if not (bc_type is None or has_conditions):
        raise NotImplementedError
    if has_conditions and k != 3:
        raise ValueError
    degree = len(tuple(range(k)))  # which makes it a constant
    x, c, axis = _samples(x, y, axis, max(degree + 1, 2))
    t = knots(x, degree, has_conditions)
    if degree > 1:
        first, weights, c = collocation(t, degree, x, c, bc_type)
        bands = np.zeros((len(c), 2 * degree + 1))
        for i, j in np.ndindex(weights.shape):
            bands[i, degree + first[i] + j - i] = weights[i, j]
        c = _solved(bands, c)
    return Spline(t, c, degree, True, axis)


class Table(StandIn):
    """`interp1d`. `fills` are the values beyond each end, or None if it extrapolates."""

    def __init__(
        self, x: Any, y: Any, kind: Any, spline: Any, axis: int, fills: Any, is_bounded: Any
    ) -> None:
        self.x, self.y, self._kind, self.axis = x, y, kind, axis
        self._spline, self._fills, self._is_bounded = spline, fills, is_bounded

    def __call__(self, x: Any) -> Any:
        points, x, y = inexact(x), self.x, np.moveaxis(self.y, self.axis, 0)
        if y.dtype != np.float64 or len(x) < 2:
            raise NotImplementedError
        found = self._between(points, x, y)
        if self._fills is not None:
            for is_beyond, fill in zip((points < x[0], points > x[-1]), self._fills, strict=True):
                if self._is_bounded and np.any(is_beyond):
                    raise ValueError
                fill = reshaped(fill, ()) if np.ndim(fill) and y.ndim == 1 else fill
                found = np.where(per_point(is_beyond, y.ndim - 1), fill, found)
        return placed(found, points.ndim, self.axis)

    def _between(self, points: Any, x: Any, y: Any) -> Any:
        kind, last = self._kind, len(x) - 1
        if self._spline is not None:
            return reshaped(self._spline(points), points.shape + y.shape[1:])
        if kind == "linear" and y.ndim == 1 and self._fills is not None:
            return np.interp(points, x, y)
        if kind == "linear":
            low = np.clip(np.searchsorted(x, points), 1, last) - 1
            share = (points - x[low]) / (x[low + 1] - x[low])
            return y[low] + per_point(share, y.ndim - 1) * (y[low + 1] - y[low])
        if kind in ("nearest", "nearest-up"):
            side = "left" if kind == "nearest" else "right"
            return y[np.searchsorted(x[1:] / 2 + x[:-1] / 2, points, side)]  # type: ignore[call-overload]
        if kind not in ("previous", "next") or self._fills is None:
            raise NotImplementedError
        found = (
            np.searchsorted(x, points, "right") - 1
            if kind == "previous"
            else np.searchsorted(x, points)
        )
        return y[np.clip(found, 0, last)]


@typed(interpolate.interp1d)
def _interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: int = -1,
    *,
    bounds_error: Any = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Table:
    if inexact(y).dtype != np.float64 or (
        isinstance(fill_value, str) and (bounds_error or fill_value != "extrapolate")
    ):
        raise NotImplementedError
    x, values, axis = _samples(x, y, axis, 2)
    degree = {"zero": 0, "slinear": 1, "quadratic": 2, "cubic": 3}.get(kind, kind)
    spline = None if isinstance(degree, str) else _make_interp_spline(x, values, degree)
    fills = (
        None
        if isinstance(fill_value, str)
        else fill_value
        if isinstance(fill_value, tuple)
        else (fill_value,) * 2
    )
    return Table(
        x,
        np.moveaxis(values, 0, axis),
        kind,
        spline,
        axis,
        fills,
        bounds_error is None or bounds_error,
    )


@typed(interpolate.interp1d.__call__)
def _table_at(self: Any, x: Any) -> Any:
    if (
        type(self) is not interpolate.interp1d
        or self._call is interpolate.interp1d._call_nan_spline
    ):
        raise NotImplementedError
    spline = self._spline if self._kind == "spline" else None
    fills = None if self._extrapolate else (self._fill_value_below, self._fill_value_above)
    if fills is not None and self.y.ndim > 2:
        raise NotImplementedError
    return Table(self.x, self.y, self._kind, spline, self.axis, fills, self.bounds_error)(x)


class Grid(StandIn):
    """`RegularGridInterpolator`"""

    def __init__(
        self, grid: Any, values: Any, method: str, bounds_error: bool, fill_value: Any
    ) -> None:
        self.grid, self.values, self.method = grid, values, method
        self.bounds_error, self.fill_value = bounds_error, fill_value

    def __call__(self, xi: Any, method: Any = None) -> Any:
        method, rank = self.method if method is None else method, self.values.ndim - len(self.grid)
        if method not in ("linear", "nearest") or self.values.dtype != np.float64:
            raise NotImplementedError
        cells, shares, is_outside = [], [], False
        for line, x in zip(self.grid, _coordinates(xi, len(self.grid)), strict=True):
            if np.any(np.isnan(x)):
                raise ValueError
            cells.append(cell := interval(line, x))
            shares.append((x - line[cell]) / (line[cell + 1] - line[cell]))
            is_outside = is_outside | (x < line[0]) | (x > line[-1])
        if self.bounds_error and np.any(is_outside):
            raise ValueError
        if method == "nearest":
            found = self.values[
                tuple([k + (share > 0.5) for k, share in zip(cells, shares, strict=True)])
            ]
        else:
            found = _blended(self.values, (), tuple(cells), [per_point(x, rank) for x in shares])
        if self.bounds_error or self.fill_value is None:
            return np.asarray(found)
        return np.where(per_point(is_outside, rank), self.fill_value, found)


def _coordinates(xi: Any, count: int) -> Any:
    if isinstance(xi, tuple) and len(xi) > 1:
        shape = np.broadcast_shapes(*[np.shape(x) for x in xi])
        return [np.full(shape, x, float) for x in xi]
    points = np.asarray(xi[0] if isinstance(xi, tuple) else xi, float)
    points = reshaped(points, (len(points) // count, count)) if points.ndim == 1 else points
    same_length(points.shape[-1], count)
    return [points[..., k] for k in axes_of(count, None)]


def _blended(values: Any, corner: Any, cells: Any, shares: Any) -> Any:
    """Along each axis after those on which the corner is chosen."""
    if len(corner) == len(cells):
        return values[corner]
    cell, share = cells[len(corner)], shares[len(corner)]
    near, far = [_blended(values, (*corner, k), cells, shares) for k in (cell, cell + 1)]
    return (1 - share) * near + share * far


@typed(interpolate.RegularGridInterpolator)
def _grid(
    points: Any,
    values: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Grid:
    # SciPy keeps the arrays themselves, so they must not change afterwards.
    grid = tuple([np.broadcast_to(np.asarray(line, float), len(line)) for line in points])
    values = np.broadcast_to(inexact(values), np.shape(values))
    for k, line in enumerate(grid):
        same_length(len(line), values.shape[k])
        if not np.all(line[1:] > line[:-1]):
            raise ValueError
    return Grid(grid, values, method, bounds_error, fill_value)


@typed(interpolate.RegularGridInterpolator.__call__)
def _grid_at(self: Any, xi: Any, method: Any = None) -> Any:
    options = self.method, self.bounds_error, self.fill_value
    return Grid(held(self, "grid"), held(self, "values"), *options)(xi, method)


@typed(interpolate.interpn)
def _interpn(points: Any, values: Any, xi: Any, *args: Any, **options: Any) -> Any:
    return _grid(points, values, *args, **options)(xi)
