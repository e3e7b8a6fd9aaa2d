"""Judges a derivative where a library takes a shortcut, from plain calls well away from it."""

import warnings

import numpy as np

import adcompiler as ad

# A central difference of the eighth order, which never calls the function at the point itself.
OFFSETS = np.array([-4, -3, -2, -1, 1, 2, 3, 4])
WEIGHTS = np.array([3, -32, 168, -672, 672, -168, 32, -3]) / 840


def slope(f, x, direction, step=0.01):
    return WEIGHTS @ np.array([f(x + k * step * direction) for k in OFFSETS]) / step


def check(f, x, backend="auto", order=2, step=0.01):
    """The value, both modes and the second order are right, and nothing is in doubt."""
    x = np.array(x, float)[()]
    u, v = np.random.default_rng(0).uniform(0.5, 1, (2, *x.shape))
    close = {"rtol": 1e-6, "atol": 1e-7}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ad.PerformanceWarning)
        warnings.simplefilter("error", ad.GradientWarning)
        value, gradient = ad.value_and_grad(f, backend=backend)(x)
        np.testing.assert_allclose(value, f(x), rtol=1e-13, atol=1e-15)
        np.testing.assert_allclose(np.sum(gradient * u), slope(f, x, u, step), **close)
        if order > 1:
            tangent = ad.jvp(f, (x,), (u,), backend=backend)[1]
            np.testing.assert_allclose(tangent, np.sum(gradient * u), **close)
            curvature = slope(lambda y: slope(f, y, u, step), x, v, 0.87 * step)
            found = np.sum(ad.hvp(f, backend=backend)(x, v) * u)
            np.testing.assert_allclose(found, curvature, rtol=1e-5, atol=1e-6)
