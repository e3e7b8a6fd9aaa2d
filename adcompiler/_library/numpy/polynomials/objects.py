"""`np.poly1d` in typed code, as far as it is built from coefficients, combined and evaluated."""

from typing import Any

import numpy as np

from adcompiler._library.engine import StandIn
from adcompiler._library.registry import typed


class Polynomial(StandIn):
    def __init__(self, coefficients: Any) -> None:
        if len(coefficients) == 0 or coefficients[0] == 0:
            raise ValueError  # NumPy drops leading zeros
        self._coefficients = coefficients

    def __call__(self, val: Any) -> Any:
        return np.polyval(self._coefficients, val)

    def deriv(self, m: int = 1) -> "Polynomial":
        return Polynomial(np.polyder(self._coefficients, m))

    def integ(self) -> "Polynomial":
        return Polynomial(np.polyint(self._coefficients))


@typed(np.poly1d)
def _poly1d(c_or_r: Any) -> Polynomial:
    c = np.asarray(c_or_r)
    if c.ndim != 1:
        raise NotImplementedError
    return Polynomial(np.broadcast_to(c, c.shape))  # NumPy keeps a view, so it must not change
