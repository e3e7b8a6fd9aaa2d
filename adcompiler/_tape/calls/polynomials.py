"""Keeps the derivatives of the zero coefficients that NumPy's polynomial functions drop.

A result has the plain call's length, and the tape remembers the longer array that it was cut from.
The next polynomial function computes with that one. Any other use of the short array is doubted.
"""

import copy
import functools
import sys
from typing import Any

import numpy as np

from adcompiler._library import registry
from adcompiler._library.registry import Function
from adcompiler._tape.calls.dispatch import call, handles, unhandled
from adcompiler._tape.calls.reach import reaches_active
from adcompiler._tape.calls.thresholds import (
    avoidance,
    avoiding_shortcuts,
    unrecorded,
    users_line,
    with_derivatives_of,
)
from adcompiler._tape.doubts_if_moving import DoubtIfMoving, doubt_if_moving
from adcompiler._tape.recording import is_active, state
from adcompiler._tape.steps import keep, record_step

_REASON = "a polynomial has lost a leading coefficient that is zero, and its derivative with it"
_ADVICE = "Use the result only in NumPy's polynomial functions, or start from a nearby point."
ARITHMETIC = """
    __neg__ __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __pow__ __call__ deriv
    integ
""".split()


def _coefficients(value: Any) -> str | None:
    """The attribute in which a polynomial object has them."""
    if isinstance(value, np.poly1d):
        return "coeffs"
    base = getattr(sys.modules.get("numpy.polynomial._polybase"), "ABCPolyBase", ())
    return "coef" if isinstance(value, base) else None


def _with_coefficients(polynomial: Any, name: str, coefficients: Any) -> Any:
    made = copy.copy(polynomial)
    vars(made).update(vars(polynomial) | {name: coefficients})
    return made


def _untrimmed(value: Any, is_descending: bool) -> Any:
    if name := _coefficients(value):
        whole = _untrimmed(short := vars(value)[name], name == "coeffs")
        return value if whole is short else _with_coefficients(value, name, whole)
    # The tape puts a copy in the first place before the array is written.
    short, whole, was_descending = state.tapes[0].untrimmed.get(id(value), (None, None, None))
    return whole if short is value and was_descending == is_descending else value


def _trimmed(value: Any, whole: Any, is_descending: bool) -> Any:
    """The plain call's `value`, with the derivatives of `whole`, which may be longer."""
    if isinstance(value, tuple):
        return tuple(_trimmed(*pair, is_descending) for pair in zip(value, whole, strict=True))
    if name := _coefficients(value):
        short = _trimmed(vars(value)[name], vars(whole)[name], name == "coeffs")
        return _with_coefficients(whole, name, short)
    if np.shape(value) == np.shape(whole):
        return with_derivatives_of(value, whole)
    if not is_active(whole):
        return value
    cut = len(whole) - len(value) if is_descending else len(value)
    kept, dropped = (whole[cut:], whole[:cut]) if is_descending else (whole[:cut], whole[cut:])
    doubt = doubt_if_moving(dropped, DoubtIfMoving(_REASON, _ADVICE, users_line(), matters=False))

    def back(sweep: Any, cotangents: list[Any], wanted: list[bool]) -> list[Any]:
        doubt.matters = True
        return cotangents

    short = np.array(value, whole.dtype)
    record_step([kept], [short], back)
    entry = state.tapes[0].untrimmed[id(short)] = [short, whole, is_descending]
    keep(state.tapes[0], entry, 0)
    return short


def _call(function: Function, is_descending: bool, /, *args: Any, **kwargs: Any) -> Any:
    if avoidance.is_on or not reaches_active(*args, *kwargs.values()):
        return unhandled(function)(*args, **kwargs)
    wholes = [_untrimmed(arg, is_descending) for arg in args]
    named = {name: _untrimmed(arg, is_descending) for name, arg in kwargs.items()}
    with avoiding_shortcuts():
        whole = unhandled(function)(*wholes, **named)
    pairs = zip((*args, *kwargs.values()), (*wholes, *named.values()), strict=True)
    if whole is NotImplemented or not (
        avoidance.has_met_a_tie or any(a is not b for a, b in pairs)
    ):
        return whole
    return _trimmed(unrecorded(function, *args, **kwargs), whole, is_descending)


def _divide(function: Function, is_descending: bool, dividend: Any, divisor: Any) -> Any:
    """A quotient is not smooth in a leading zero of the divisor, which therefore stays dropped."""
    with avoiding_shortcuts(False):
        if isinstance(divisor, np.poly1d):
            divisor = call(np.poly1d, divisor.coeffs)
        elif not is_descending:
            (divisor,) = call(sys.modules["numpy.polynomial.polyutils"].as_series, [divisor])
    whole = _untrimmed(dividend, is_descending)
    with avoiding_shortcuts():
        quotient, remainder = unhandled(function)(whole, divisor)
        if is_descending:
            remainder = _without_residue(remainder, dividend, divisor)
    if avoidance.is_on:
        return quotient, remainder
    return _trimmed(unrecorded(function, dividend, divisor), (quotient, remainder), is_descending)


def _without_residue(remainder: Any, dividend: Any, divisor: Any) -> Any:
    """`np.polydiv` relies on trimming to remove the terms that the division has cancelled."""
    plain = unrecorded(np.polydiv, dividend, divisor)[1]
    length = max(np.asarray(divisor).size - 1, np.asarray(plain).size)
    if isinstance(remainder, np.poly1d):
        return _with_coefficients(remainder, "coeffs", remainder.coeffs[-length:])
    return remainder[-length:]


@handles(np.trim_zeros)
def _trim_zeros(filt: Any, *args: Any, **kwargs: Any) -> Any:
    if not (avoidance.is_on and is_active(filt)):
        return unhandled(np.trim_zeros)(filt, *args, **kwargs)
    avoidance.has_met_a_tie |= len(np.trim_zeros(filt, *args, **kwargs)) < len(filt)
    return filt


@handles(np.poly1d.__init__)
def _initialize(self: Any, c_or_r: Any, *args: Any, **kwargs: Any) -> None:
    initialize = unhandled(np.poly1d.__init__)
    if avoidance.is_on or not reaches_active(c_or_r):
        return initialize(self, c_or_r, *args, **kwargs)  # type: ignore[no-any-return]
    given = _untrimmed(c_or_r, True)
    with avoiding_shortcuts():
        initialize(self, given, *args, **kwargs)
    if avoidance.has_met_a_tie or given is not c_or_r:
        short = unrecorded(np.poly1d, c_or_r, *args, **kwargs).coeffs
        self._coeffs = _trimmed(short, call(np.copy, self.coeffs), True)


@handles(np.poly1d.__getitem__)
def _coefficient(self: Any, power: Any) -> Any:
    return unhandled(np.poly1d.__getitem__)(_untrimmed(self, True), power)


def keep_coefficients(*functions: Function, is_descending: bool = False) -> None:
    for function in functions:
        handler = _divide if function.__name__.endswith("div") else _call
        handles(function)(functools.partial(handler, function, is_descending))


keep_coefficients(
    *(np.polyval, np.polyadd, np.polysub, np.polymul, np.polydiv, np.polyder, np.polyint, np.poly),
    *(getattr(np.poly1d, name) for name in ARITHMETIC),
    is_descending=True,
)
registry.load_after("numpy.polynomial", f"{__package__}.polynomial_series")
