"""Derivatives at the points where a library's source takes a shortcut."""

import numpy as np
import pytest
from numpy.polynomial import Legendre, Polynomial, chebyshev, polynomial
from scipy import interpolate, signal, spatial, stats
from scipy.spatial.transform import RigidTransform, Rotation
from smooth_points import check

import adcompiler as ad

Y, V = np.array([0.3, 0.9, 1.7]), np.array([0.3, -0.9, 1.7])
ZEROS, TURN = [0, 0, 0], Rotation.from_rotvec(V)

SHORTCUTS = {
    "genextreme": (lambda c: stats.genextreme.logpdf(Y, c) @ V, 0),
    "genextreme mean": (lambda c: stats.genextreme.mean(c), 0),
    "genpareto": (lambda c: stats.genpareto.sf(Y, c) @ V, 0),
    "skewnorm": (lambda a: stats.skewnorm.logpdf(V, a) @ Y, 0),
    "logistic": (lambda loc: stats.logistic.logpdf(Y, loc) @ V, 0.3),
    "truncnorm": (lambda loc: stats.truncnorm.logpdf(Y, -loc, np.inf, loc) @ V, 0),
    "moment": (lambda loc: stats.gamma.moment(3, 2.0, loc, 0.5), 0),
    "roots": (lambda c: np.sort(np.roots(c)) @ Y[:2], [1, 4, 0]),
    "boxcox_llf": (lambda power: stats.boxcox_llf(power, Y), 0),
    "yeojohnson at 0": (lambda power: stats.yeojohnson(V, power) @ Y, 0),
    "yeojohnson at 2": (lambda power: stats.yeojohnson(V, power) @ Y, 2),
    "pmean": (lambda power: stats.pmean(Y, power), 0),
    "even grid": (lambda grid: np.gradient(Y, grid) @ V, [0, 1, 2]),
    "norm": (lambda order: np.linalg.norm(V, order), 2),
    "cdist": (lambda p: spatial.distance.cdist([V], [2 * Y], "minkowski", p=p)[0, 0], 2),
    "minkowski_distance": (lambda p: spatial.minkowski_distance(V, 2 * Y, p), 1),
    "lfilter_zi": (lambda a: signal.lfilter_zi(Y, a)[0], [1, 0, 0]),
    "node": (lambda t: interpolate.barycentric_interpolate(Y, V, t) * 1.0, 0.9),
    "logspace": (lambda ends: np.logspace(ends[0], ends[1], 3) @ V, [0, 0]),
    "unwrap": (lambda x: np.unwrap(x) @ V, ZEROS),
    "poly1d": (lambda c: (np.poly1d(c)(2.0) - 1.0) ** 2, ZEROS),
    "polymul": (lambda c: np.polyval(np.polymul(c, c), 0.7), [0, 1, 2]),
    "polydiv": (lambda c: np.polyval(np.polydiv(c, [1, 3, 2])[1], 2.0), [1, 3, 5]),
    "series product": (lambda c: polynomial.polyval(2.0, polynomial.polymul(c, c)), [1, 2, 0]),
    "cheb2poly": (lambda c: polynomial.polyval(0.5, chebyshev.cheb2poly(c)), [1, 2, 0]),
    "convert": (lambda c: (2 * Legendre(c)).convert(kind=Polynomial)(0.3), ZEROS),
    "rotvec": (lambda v: Rotation.from_rotvec(v).apply(V) @ Y, ZEROS),
    "euler": (lambda v: (Rotation.from_euler("xyz", v) * TURN).as_rotvec() @ Y, ZEROS),
    "nearest": (lambda v: Rotation.from_matrix(np.eye(3) + np.outer(v, Y)).as_mrp() @ V, ZEROS),
    "mean": (lambda v: Rotation.from_rotvec([v, Y / 3]).mean().as_rotvec() @ V, ZEROS),
    "twist": (lambda v: RigidTransform.from_exp_coords(v).apply(Y) @ V, ZEROS * 2),
}


@pytest.mark.parametrize("name", SHORTCUTS)
def test_a_shortcut_keeps_its_derivative(name):
    check(*SHORTCUTS[name])


@pytest.mark.parametrize("name", ["even grid", "norm", "cdist", "polymul", "series product"])
def test_a_shortcut_keeps_its_derivative_without_llvm(name):
    check(*SHORTCUTS[name], backend="numpy")


def test_pearson3_at_no_skew_has_edgeworths_terms():
    def log_density(skew):
        return stats.pearson3.logpdf(0.7, skew)

    assert ad.grad(log_density)(0.0) == pytest.approx((0.7**3 - 3 * 0.7) / 6)
    curvature = -(0.7**4) / 8 + 0.7**2 / 4 - 1 / 24
    assert ad.hessian(log_density)(0.0) == pytest.approx(curvature)


def test_a_trimmed_polynomial_has_the_plain_calls_length():
    with pytest.warns(ad.GradientWarning, match="lost a leading coefficient"):
        value, _ = ad.value_and_grad(lambda c: np.mean(np.poly1d(c).coeffs))(np.array([0.0, 1, 2]))
    assert value == 1.5
