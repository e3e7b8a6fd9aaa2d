"""The element-wise functions whose partials do not hold for complex numbers."""

import operator
from typing import Any

import numpy as np

from adcompiler._library.numpy import arrays  # noqa: F401  (its records are amended)
from adcompiler._library.numpy.elementwise import partials  # noqa: F401
from adcompiler._library.registry import special_case


def _is_complex(x: Any, /, *args: Any, **kwargs: Any) -> bool:
    return np.iscomplexobj(x)


@special_case(np.absolute, abs, operator.abs, when=_is_complex)
def _modulus(z: Any, /) -> Any:
    length = np.hypot(np.real(z), np.imag(z))
    return float(length) if type(z) is complex else length


@special_case(np.sign, when=_is_complex)
def _direction(z: Any, /) -> Any:
    length = np.absolute(z)
    return np.where(length == 0, 0, z / (length + (length == 0)))[()]


@special_case(np.arcsinh, when=_is_complex)
def _complex_arcsinh(z: Any, /) -> Any:
    return -1j * np.arcsin(np.multiply(1j, z))
