"""Ratios that are smooth at zero, where their plain formulas divide zero by zero or cancel."""

from typing import Any

import numpy as np

from adcompiler._library.numpy.elementwise.series import coefficients, polynomial

# Of (log1p(u) - u) / u**2, highest power first. They give full precision for |u| < 0.1.
_REMAINDER_SERIES = coefficients(18, lambda k: -((-1.0) ** k) / (k + 2))


def log1p_remainder(u: Any) -> Any:
    """(log1p(u) - u) / u**2."""
    is_near = np.abs(u) < 0.1
    near, far = np.where(is_near, u, 0), np.where(is_near, 1, u)
    return np.where(is_near, polynomial(near, _REMAINDER_SERIES), (np.log1p(far) - far) / far / far)


def log1p_over(x: Any, shape: Any) -> Any:
    """log1p(shape * x) / shape, which is x at a shape of zero."""
    u = shape * x
    is_near = np.abs(u) < 0.1
    near = np.where(is_near, u, 0)
    far = np.log1p(u) / np.where(is_near, 1, shape)
    return np.where(is_near, x + x * near * polynomial(near, _REMAINDER_SERIES), far)
