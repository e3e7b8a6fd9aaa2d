"""Element-wise functions that derivatives need and NumPy lacks."""

from typing import Any

import numpy as np


def mulz(cotangent: Any, partial: Any) -> Any:
    """The product, in which a cotangent of exactly 0 gives 0 even against inf or NaN."""
    with np.errstate(invalid="ignore"):
        product = cotangent * partial
    if not np.isnan(product).any():
        return product
    return np.where(cotangent == 0, np.zeros_like(product), product)[()]


def sech2(x: Any) -> Any:
    """1 / cosh(x)**2. Unlike 1 - tanh(x)**2, it keeps its digits in the tails."""
    with np.errstate(over="ignore"):
        return np.square(1 / np.cosh(x))


def digamma(x: Any) -> Any:
    from scipy import special

    return special.digamma(x)


def polygamma(order: Any, x: Any) -> Any:
    from scipy import special

    return special.polygamma(order, x).astype(np.result_type(x, 1.0))[()]


def trigamma(x: Any) -> Any:
    return polygamma(1, x)
