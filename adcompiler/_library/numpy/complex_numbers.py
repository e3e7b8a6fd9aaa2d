"""The element-wise functions whose partials do not hold for complex numbers."""

import operator
from typing import Any

import numpy as np

from adcompiler._library.numpy import inert  # noqa: F401  (its records are amended)
from adcompiler._library.numpy.elementwise import partials  # noqa: F401
from adcompiler._library.numpy.elementwise.kernels import sech2
from adcompiler._library.registry import Function, elementwise, special_case


def _is_complex(x: Any, /, *args: Any, **kwargs: Any) -> bool:
    return np.iscomplexobj(x)


@special_case(np.absolute, abs, operator.abs, when=_is_complex)
def _modulus(z: Any, /) -> Any:
    length = np.hypot(np.real(z), np.imag(z))
    return float(length) if type(z) is complex else length


@special_case(np.sign, when=_is_complex)
def direction(z: Any, /) -> Any:
    length = np.absolute(z)
    return np.where(length == 0, 0, z / (length + (length == 0)))[()]


def _root(first: Any, second: Any, estimate: Any) -> Any:
    """The square root of `first * second` that is nearer to `estimate`.

    On a branch cut the slope must be that of the side from which the value was taken. The slope of
    an inverse function is one over a square root, and the value tells which root that is.
    """
    root = np.sqrt(first) * np.sqrt(second)
    return np.where(np.cos(np.angle(root) - np.angle(estimate)) < 0, -root, root)


def _when_complex(ufunc: np.ufunc, partial: Function) -> Function:
    def of_complex(z: Any, /, **options: Any) -> Any:
        return ufunc(z, **options)

    elementwise(of_complex, partial, name=f"complex_{ufunc.__name__}")
    special_case(ufunc, when=_is_complex)(lambda z, /, **options: of_complex(z, **options))
    return of_complex


COMPLEX_FORMS = [
    _when_complex(np.arcsin, lambda z, y: 1 / _root(1 - z, 1 + z, np.cos(y))),
    _when_complex(np.arccos, lambda z, y: -1 / _root(1 - z, 1 + z, np.sin(y))),
    _when_complex(np.arcsinh, lambda z, y: 1 / _root(z - 1j, z + 1j, np.cosh(y))),
    _when_complex(np.arccosh, lambda z, y: 1 / _root(z - 1, z + 1, np.sinh(y))),
    _when_complex(np.arctan, lambda z, y: 1 / (z - 1j) / (z + 1j)),
    _when_complex(np.tan, lambda z, y: sech2(1j * z)),
]
