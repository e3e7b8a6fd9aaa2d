"""The functions and methods of `numpy.polynomial` that keep the coefficients that they drop."""

import re

from numpy.polynomial import (
    _polybase,
    chebyshev,
    hermite,
    hermite_e,
    laguerre,
    legendre,
    polynomial,
)

from adcompiler._tape.calls.polynomials import ARITHMETIC, keep_coefficients

_NAME = re.compile(
    r"(poly|cheb|leg|lag|herme?)(add|sub|mulx?|div|pow|der|int|val|line|fromroots|2\w+)"
)
_METHODS = *ARITHMETIC, "__floordiv__", "__mod__", "__divmod__", "copy", "convert"

for _family in (polynomial, chebyshev, legendre, laguerre, hermite, hermite_e):
    keep_coefficients(*(f for name, f in vars(_family).items() if _NAME.fullmatch(name)))
keep_coefficients(*(getattr(_polybase.ABCPolyBase, name) for name in _METHODS))
