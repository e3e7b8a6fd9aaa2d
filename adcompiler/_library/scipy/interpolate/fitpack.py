"""FITPACK's splines. Any can be evaluated, and one that interpolates can be built."""

from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import _fitpack2, _fitpack_impl

from adcompiler._errors import Refusal
from adcompiler._library.engine import StandIn
from adcompiler._library.helpers import plainly
from adcompiler._library.registry import composite, declare, typed
from adcompiler._library.scipy.interpolate import stand_ins  # noqa: F401  (for its typed forms)
from adcompiler._library.scipy.interpolate.splines import basis, spline_at

_BEYOND = "extrapolate", "zeros", "raise", "const"


def _degree(k: Any) -> int:
    return len(tuple(range(k)))  # which makes it a constant in typed code


@composite(_fitpack_impl.splev)
def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    (t, c, k), x = tck, np.asarray(x, np.float64)
    if np.ndim(c) > 1:
        return [splev(x, (t, row, k), der, ext) for row in c]
    if not (0 <= der <= k and ext in (0, 1, 2, 3)):
        raise ValueError("der must be between 0 and k, and ext between 0 and 3")
    t, k = np.asarray(t, np.float64), _degree(k)
    is_beyond = (x < t[k]) | (x > t[-k - 1])
    if ext == 2 and np.any(is_beyond):
        raise ValueError("Found x value not in the domain")
    if ext == 3 and der == 0:  # FITPACK extrapolates a derivative all the same
        x = np.where(x < t[k], t[k], np.where(x > t[-k - 1], t[-k - 1], x))
    found = spline_at(t, np.asarray(c, np.float64), k, x, _degree(der), True, 0)
    return np.where(is_beyond, 0.0, found) if ext == 1 else found


@typed(interpolate.splev)
def _splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    if not isinstance(tck, (tuple, list)):
        raise NotImplementedError
    return splev(x, tck, der, ext)


def _through_points(x: Any, y: Any, k: int) -> tuple[Any, Any, int]:
    if not 1 <= k <= 5:
        raise ValueError("k must be between 1 and 5")
    spline = interpolate.make_interp_spline(x, y, k)
    return spline.t, np.pad(spline.c, (0, k + 1)), k


def _expect_interpolation(s: Any) -> None:
    if s is None or s != 0:
        raise Refusal("cannot differentiate the fit of a smoothing spline", "Pass s=0.")


@composite(interpolate.splrep)
def splrep(x: Any, y: Any, *, k: int = 3, s: Any = 0) -> Any:
    _expect_interpolation(s or 0)
    return _through_points(x, y, k)


def _fitted_curve(cls: Any) -> None:
    def initialise(self: Any, x: Any, y: Any, *, k: int = 3, ext: Any = 0, **options: Any) -> None:
        if options.keys() - {"s", "check_finite"}:
            raise Refusal("cannot differentiate a spline with weights or a bounding box")
        plainly(cls.__init__, self, x, y, k=k, ext=ext, **options)
        _expect_interpolation(options.get("s", None if cls is interpolate.UnivariateSpline else 0))
        t, c, _ = self._eval_args = _through_points(x, y, k)
        self._data = (np.array(x), np.array(y), *self._data[2:8], t, c, *self._data[10:])

    composite(cls.__init__)(initialise)


_fitted_curve(interpolate.UnivariateSpline)
_fitted_curve(interpolate.InterpolatedUnivariateSpline)


class Curve(StandIn):
    """`UnivariateSpline`"""

    def __init__(self, tck: Any, ext: Any) -> None:
        self._eval_args, self.ext = tck, ext

    def __call__(self, x: Any, nu: int = 0) -> Any:
        ext = _BEYOND.index(self.ext) if isinstance(self.ext, str) else self.ext
        return splev(x, self._eval_args, nu, ext)


@typed(interpolate.InterpolatedUnivariateSpline)
def _interpolating_curve(x: Any, y: Any, *, k: int = 3, ext: Any = 0) -> Curve:
    if np.ndim(y) != 1:
        raise ValueError
    return Curve(_through_points(x, y, k), ext)


@typed(interpolate.UnivariateSpline)
def _curve(x: Any, y: Any, *, s: Any, **options: Any) -> Curve:
    _expect_interpolation(s)
    return _interpolating_curve(x, y, **options)


declare(
    interpolate.UnivariateSpline.__call__,
    typed=lambda self, x, nu=0: Curve(self._eval_args, self.ext)(x, nu),
)


@composite(_fitpack2._BivariateSplineBase.__call__)
def surface_at(self: Any, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Any:
    """A point beyond the edge is moved onto it."""
    (tx, ty, c), (kx, ky) = self.tck[:3], [_degree(k) for k in self.degrees]
    x, y = np.asarray(x, np.float64), np.asarray(y, np.float64)
    if not (0 <= dx < kx and 0 <= dy < ky):
        raise ValueError("the order of a derivative must be less than the degree")
    if grid:
        x, y = np.ravel(x)[:, None], np.ravel(y)
        if not (np.all(x[1:] >= x[:-1]) and np.all(y[1:] >= y[:-1])):
            raise ValueError("x and y must be increasing when `grid` is True")
    (i, across), (j, down) = _clamped_basis(tx, kx, x, dx), _clamped_basis(ty, ky, y, dy)
    width, total = len(ty) - ky - 1, 0.0
    for p, weight in enumerate(across):
        total = total + weight * sum([w * c[(i + p) * width + j + q] for q, w in enumerate(down)])
    return np.asarray(total)


def _clamped_basis(t: Any, k: int, x: Any, order: int) -> Any:
    return basis(
        t, k, np.where(x < t[k], t[k], np.where(x > t[-k - 1], t[-k - 1], x)), _degree(order)
    )


def _through_grid(x: Any, y: Any, z: Any, kx: int, ky: int, s: Any) -> tuple[Any, Any, Any]:
    _expect_interpolation(s)
    if np.ndim(z) != 2 or not (1 <= kx <= 5 and 1 <= ky <= 5):
        raise ValueError("z must be a matrix, and the degrees between 1 and 5")
    across = interpolate.make_interp_spline(np.ravel(x), z, kx)
    down = interpolate.make_interp_spline(np.ravel(y), across.c.T, ky)
    return across.t, down.t, down.c.T.flatten()


@composite(interpolate.RectBivariateSpline.__init__)
def _fitted_surface(
    self: Any, x: Any, y: Any, z: Any, *, kx: int = 3, ky: int = 3, s: Any = 0
) -> None:
    plainly(interpolate.RectBivariateSpline.__init__, self, x, y, z, kx=kx, ky=ky, s=s)
    self.tck = _through_grid(x, y, z, kx, ky, s)


class Surface(StandIn):
    """`RectBivariateSpline`"""

    def __init__(self, x: Any, y: Any, z: Any, *, kx: int = 3, ky: int = 3, s: Any = 0) -> None:
        self.tck, self.degrees = _through_grid(x, y, z, kx, ky, s), (kx, ky)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return surface_at(self, *args, **options)

    def ev(self, xi: Any, yi: Any, dx: int = 0, dy: int = 0) -> Any:
        return surface_at(self, xi, yi, dx, dy, False)


typed(interpolate.RectBivariateSpline)(lambda *args, **options: Surface(*args, **options))
