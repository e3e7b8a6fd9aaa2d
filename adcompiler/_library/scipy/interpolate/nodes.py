"""Interpolants whose formulas divide by the distance to a node, or take its square root."""

from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import _rbfinterp_np
from scipy.spatial import distance

from adcompiler._library.engine import StandIn, computed, constant, reshaped, same_length
from adcompiler._library.helpers import plainly, replaces, through_source, typed_helper, with_value
from adcompiler._library.numpy.axes import as_rows, flat, other_axes
from adcompiler._library.numpy.products.inner import finite
from adcompiler._library.registry import composite, special_case, typed


def _barycentric(x: Any, nodes: Any, weights: Any, values: Any) -> Any:
    """Both sums are multiplied by the distance to the nearest node, which removes their pole."""
    gaps, weights = x[:, None] - nodes, np.asarray(weights)
    nearest = np.argmin(np.abs(gaps), axis=1)
    is_nearest = np.arange(len(nodes)) == nearest[:, None]
    gap, own = (x - nodes[nearest])[:, None], weights[nearest][:, None]
    terms = np.where(is_nearest, 0, weights / np.where(is_nearest, 1, gaps))
    total = np.sum(terms, axis=1, keepdims=True)
    return (own * values[nearest] + gap * (terms @ values)) / (own + gap * total)


@composite(interpolate.BarycentricInterpolator._evaluate)
def _polynomial_at(self: Any, x: Any) -> Any:
    value = plainly(interpolate.BarycentricInterpolator._evaluate, self, x)
    return with_value(value, _barycentric(x, self.xi, self.wi, self.yi))


class _Polynomial(StandIn):
    """`BarycentricInterpolator`"""

    def __init__(self, xi: Any, yi: Any) -> None:
        self._nodes, self._values = np.array(xi, float), np.array(yi, float)
        same_length(*self._nodes.shape, len(self._values))  # type: ignore[call-arg]
        gaps = (self._nodes[:, None] - self._nodes) * (4 / np.ptp(constant(self._nodes)))
        self._weights = finite(1 / np.prod(gaps + np.eye(len(gaps)), axis=1))

    def __call__(self, x: Any) -> Any:
        x, values = np.asarray(x, float), as_rows(self._values, other_axes(self._values.ndim, 0))
        found = finite(_barycentric(flat(x), self._nodes, self._weights, values))
        return np.array(reshaped(found, x.shape + self._values.shape[1:]))


@typed(interpolate.BarycentricInterpolator)
def _through_nodes(xi: Any, yi: Any) -> _Polynomial:
    if np.ndim(xi) != 1 or np.ndim(yi) == 0:
        raise NotImplementedError
    return _Polynomial(xi, yi)


typed(interpolate.barycentric_interpolate)(lambda xi, yi, x: _through_nodes(xi, yi)(x))


@composite(interpolate.FloaterHormannInterpolator.__call__)
def _rational_at(self: Any, z: Any) -> Any:
    value, z = plainly(interpolate.FloaterHormannInterpolator.__call__, self, z), np.asarray(z)
    nodes, weights = self._support_points, self.weights
    values, is_finite = self._support_values.reshape(len(nodes), -1), ~np.isinf(z.ravel())
    found = _barycentric(np.where(is_finite, z.ravel(), 0), nodes, weights, values)
    if not is_finite.all():
        found = np.where(is_finite[:, None], found, weights @ values / np.sum(weights))
    found = found.reshape(z.shape + self._shape)
    return with_value(value, np.moveaxis(found, 0, self._axis) if z.ndim else found)


def _away_from_zero(function: Any, squares: Any) -> Any:
    """For a function of the squared distance that vanishes at zero."""
    return np.where(squares == 0, 0, function(np.where(squares == 0, 1, squares)))


# Each takes the squared distance, in which those with a scale are smooth.
_KERNELS = {
    "linear": lambda s: _away_from_zero(np.sqrt, s),
    "cubic": lambda s: _away_from_zero(lambda s: s**1.5, s),
    "quintic": lambda s: _away_from_zero(lambda s: s**2.5, s),
    "thin_plate": lambda s: _away_from_zero(lambda s: 0.5 * s * np.log(s), s),
    "multiquadric": lambda s: np.sqrt(1 + s),
    "inverse_multiquadric": lambda s: 1 / np.sqrt(1 + s),
    "inverse_quadratic": lambda s: 1 / (1 + s),
    "gaussian": lambda s: np.exp(-s),
}
_NEGATED = "linear", "quintic", "multiquadric"  # by `RBFInterpolator`, and not by `Rbf`
_SCALED = "multiquadric", "inverse_multiquadric", "gaussian"  # by `Rbf`


def _kernel(name: str) -> Any:
    return _KERNELS[name.removesuffix("_spline")]


def _powers(rank: int, degree: int) -> tuple[int, ...]:
    return tuple(_rbfinterp_np._monomial_powers(rank, degree, np).ravel().tolist())


@typed_helper(_rbfinterp_np, "_monomial_powers")
def _monomial_powers(rank: int, degree: int, xp: Any) -> Any:
    return np.array(computed(_powers, rank, degree), np.int64).reshape(-1, rank).copy()


@replaces(_rbfinterp_np, "_build_evaluation_coefficients")
def _basis(
    x: Any, y: Any, kernel: str, epsilon: Any, powers: Any, shift: Any, scale: Any, xp: Any = None
) -> Any:
    squares = epsilon * epsilon * distance.cdist(x, y, "sqeuclidean")
    radial = computed(_kernel, kernel)(squares)
    monomials = np.prod(((x - shift) / scale)[:, None, :] ** powers, axis=-1)
    return np.hstack([-radial if kernel in _NEGATED else radial, monomials])


def _fitted(y: Any, d: Any, smoothing: Any, kernel: str, epsilon: Any, powers: Any, xp: Any) -> Any:
    # The interpolant does not depend on how the monomials are shifted and scaled.
    low, high = np.min(constant(y), 0), np.max(constant(y), 0)
    shift, scale = (high + low) / 2, np.where(high == low, 1, (high - low) / 2)
    rows, n = _basis(y, y, kernel, epsilon, powers, shift, scale), len(y)
    system = np.zeros((rows.shape[1], rows.shape[1]))
    system[:n], system[n:, :n] = rows, rows[:, n:].T
    system[:n, :n] += np.diag(smoothing)
    return shift, scale, np.linalg.solve(system, np.pad(d, ((0, len(powers)), (0, 0))))


@replaces(_rbfinterp_np, "_build_and_solve_system", typed=_fitted)
def _solve(*args: Any) -> Any:
    shift, scale, value = plainly(_rbfinterp_np._build_and_solve_system, *args)
    return shift, scale, with_value(value, _fitted(*args)[2])


def _has_a_smooth_kernel(self: Any, *args: Any) -> bool:
    return bool(self.norm == "euclidean" and self.function in _SCALED)


through_source(interpolate.Rbf.__call__)


@special_case(interpolate.Rbf.__call__, when=_has_a_smooth_kernel)
def _legacy_at(self: Any, *args: Any) -> Any:
    value = plainly(interpolate.Rbf.__call__, self, *args)
    points = np.stack([np.ravel(coordinate) for coordinate in args], axis=1)
    squares = distance.cdist(points, self.xi.T, "sqeuclidean") / self.epsilon**2
    return with_value(value, (_KERNELS[self.function](squares) @ self.nodes).reshape(value.shape))
