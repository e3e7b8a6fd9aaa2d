"""`cmath`. Values and exceptions are its own, and derivatives are those of NumPy's functions."""

import cmath
import math
from typing import Any

import numpy as np

from adcompiler._library.helpers import plainly, with_value
from adcompiler._library.registry import Function, composite, inert

inert(cmath.isnan, typed=lambda z: bool(np.isnan(complex(z))))
inert(cmath.isinf, typed=lambda z: bool(np.isinf(complex(z))))
inert(cmath.isfinite, typed=lambda z: bool(np.isfinite(complex(z))))
inert(cmath.isclose, result=lambda a, b, **tolerances: False)


def _finite(z: Any) -> complex:
    """`cmath` raises where NumPy gives inf or NaN."""
    if not np.isfinite(z):
        raise ValueError
    return complex(z)


def _like(function: Function, equivalent: Function) -> None:
    @composite(function, typed=lambda *args: _finite(equivalent(*[complex(z) for z in args])))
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


def _typed_rect(r: Any, phi: Any, /) -> complex:
    return _finite(complex(float(r) * math.cos(phi), float(r) * math.sin(phi)))


@composite(cmath.rect, typed=_typed_rect)
def rect(r: Any, phi: Any, /) -> complex:
    r, phi = float(r), float(phi)
    value = plainly(cmath.rect, r, phi)
    with np.errstate(all="ignore"):
        return complex(with_value(value, r * np.exp(1j * phi)))
