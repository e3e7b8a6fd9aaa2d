"""Interpolants whose formulas divide by the distance to a node, or take its square root."""

from typing import Any

import numpy as np
from scipy import interpolate
from scipy.interpolate import _rbfinterp_np
from scipy.spatial import distance

from adcompiler._library.helpers import plainly, replaces, through_source, with_value
from adcompiler._library.registry import composite, special_case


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


@replaces(_rbfinterp_np, "_build_evaluation_coefficients")
def _basis(
    x: Any, y: Any, kernel: str, epsilon: Any, powers: Any, shift: Any, scale: Any, xp: Any = None
) -> Any:
    squares = epsilon * epsilon * distance.cdist(x, y, "sqeuclidean")
    radial = _KERNELS[kernel.removesuffix("_spline")](squares)
    monomials = np.prod(((x - shift) / scale)[:, None, :] ** powers, axis=-1)
    return np.hstack([-radial if kernel in _NEGATED else radial, monomials])


@replaces(_rbfinterp_np, "_build_and_solve_system")
def _solve(y: Any, d: Any, smoothing: Any, kernel: str, epsilon: Any, powers: Any, xp: Any) -> Any:
    # The interpolant does not depend on how the monomials are shifted and scaled.
    shift, scale, value = plainly(
        _rbfinterp_np._build_and_solve_system, y, d, smoothing, kernel, epsilon, powers, xp
    )
    rows, extra = _basis(y, y, kernel, epsilon, powers, shift, scale), (0, len(powers))
    system = np.vstack([rows, np.pad(rows[:, len(y) :].T, ((0, 0), extra))])
    system = system + np.diag(np.pad(smoothing, extra))
    return shift, scale, with_value(value, np.linalg.solve(system, np.pad(d, (extra, (0, 0)))))


def _has_a_smooth_kernel(self: Any, *args: Any) -> bool:
    return bool(self.norm == "euclidean" and self.function in _SCALED)


through_source(interpolate.Rbf.__call__)


@special_case(interpolate.Rbf.__call__, when=_has_a_smooth_kernel)
def _legacy_at(self: Any, *args: Any) -> Any:
    value = plainly(interpolate.Rbf.__call__, self, *args)
    points = np.stack([np.ravel(coordinate) for coordinate in args], axis=1)
    squares = distance.cdist(points, self.xi.T, "sqeuclidean") / self.epsilon**2
    return with_value(value, (_KERNELS[self.function](squares) @ self.nodes).reshape(value.shape))
