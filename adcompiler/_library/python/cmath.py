"""`cmath`. Values and exceptions are its own, and derivatives are those of NumPy's functions."""

import cmath
import math
from typing import Any

import numpy as np

from adcompiler._library.helpers import plainly, with_value
from adcompiler._library.registry import Function, composite, inert

inert(cmath.isnan, cmath.isinf, cmath.isfinite, cmath.isclose)


def _like(function: Function, equivalent: Function) -> None:
    @composite(function)
    def definition(*args: Any) -> complex:
        numbers = [complex(arg) for arg in args]
        value = plainly(function, *numbers)
        with np.errstate(all="ignore"):
            return complex(with_value(value, equivalent(*numbers)))


for _name in "exp log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh".split():
    _like(getattr(cmath, _name), getattr(np, _name))
_like(cmath.log, lambda z, base=None: np.log(z) if base is None else np.log(z) / np.log(base))


@composite(cmath.phase)
def phase(z: Any, /) -> float:
    z = complex(z)
    return math.atan2(z.imag, z.real)


@composite(cmath.polar)
def polar(z: Any, /) -> tuple[float, float]:
    return abs(complex(z)), cmath.phase(z)


@composite(cmath.rect)
def rect(r: Any, phi: Any, /) -> complex:
    r, phi = float(r), float(phi)
    value = plainly(cmath.rect, r, phi)
    with np.errstate(all="ignore"):
        return complex(with_value(value, r * np.exp(1j * phi)))
