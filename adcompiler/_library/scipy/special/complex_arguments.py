"""Typed forms of the holomorphic special functions, for complex doubles.

The IR has such functions only of reals. So a call is a kernel, whose pullback is the record's own
partial.
"""

from typing import Any

import numpy as np
from scipy.special import _ufuncs

from adcompiler._errors import Refusal
from adcompiler._library import results
from adcompiler._library.engine import run_loop
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.elementwise.series import polynomial
from adcompiler._library.registry import Function, declare, folded, lookup, primitive
from adcompiler._library.scipy.special import (  # noqa: F401  (their records are amended)
    bessel,
    elementary,
    error_functions,
    gamma,
)

_TOLERANCE = 1e-8  # of `lambertw`
# The records' own partials use the IR's digamma, which is real.
_GAMMA_SLOPES: dict[str, Function] = {
    "gamma": lambda z, y: y * holomorphic(z, None, "psi"),
    "loggamma": lambda z, y: holomorphic(z, None, "psi"),
    "rgamma": lambda z, y: -y * holomorphic(z, None, "psi"),
    "psi": lambda z, y: _trigamma(z),
}
_BERNOULLI = 7 / 6, -691 / 2730, 5 / 66, -1 / 30, 1 / 42, -1 / 30, 1 / 6  # the highest first
_SHIFTS = tuple(range(12))


def _trigamma(z: Any) -> Any:
    """Reflected to the right, and shifted to where the asymptotic series holds."""
    is_left = np.real(z) < 0
    w = np.where(is_left, 1 - z, z)
    u = 1 / (w + len(_SHIFTS))
    found = u + u * u * (0.5 + u * polynomial(u * u, _BERNOULLI))
    for k in _SHIFTS:
        found = found + 1 / ((w + k) * (w + k))
    sine = np.sin(np.pi * np.where(is_left, z, 0.5))
    return np.where(is_left, np.pi**2 / (sine * sine) - found, found)


@folded
def _ufunc_and_slope(name: str) -> tuple[Any, Function]:
    ufunc = getattr(_ufuncs, name)
    if name in _GAMMA_SLOPES:
        return ufunc, _GAMMA_SLOPES[name]
    return ufunc, lookup(ufunc).partials[0 if name == "_lambertw" else -1]  # type: ignore[union-attr]


def _operands(name: str, z: Any, order: Any) -> tuple[Any, ...]:
    if name == "_lambertw":
        return z, order, np.float64(_TOLERANCE)
    return (z,) if order is None else (order, z)


def holomorphic(z: Any, order: Any, name: str) -> Any:
    """`order` is None, or has the shape of `z`. For `lambertw` it is the branch."""
    return getattr(_ufuncs, name)(*_operands(name, z, order))


def _untyped_partial(name: str, order: Any, z: Any, y: Any) -> Any:
    """That in the ufunc's first argument. Typed code has NaN, which leaves it to the tape."""
    partial = lookup(getattr(_ufuncs, name)).partials[0]  # type: ignore[union-attr]
    if np.any((np.imag(z) != 0) | (np.real(z) < 0)):
        raise Refusal(f"cannot differentiate scipy.special.{name} of a complex number in its order")
    return partial(order, np.real(z), y)


declare(_untyped_partial, typed=lambda name, order, z, y: np.nan * y, takes_complex=True)


def _holomorphic_vjp(g: Any, y: Any, z: Any, order: Any, name: str) -> Any:
    return mulz(g, np.conjugate(_ufunc_and_slope(name)[1](*_operands(name, z, order), y)))


primitive(
    holomorphic,
    _holomorphic_vjp,
    lambda g, y, z, order, name: mulz(g, np.conjugate(_untyped_partial(name, order, z, y))).real,
    result=results.like_first,
    machine=lambda y, z, order, name: run_loop(
        _ufunc_and_slope(name)[0], *_operands(name, z, order)
    ),
    takes_complex=True,
)


def _call(name: str, z: Any, order: Any, kind: Any) -> Any:
    if np.result_type(np.asarray(z), 1j) != np.complex128 or np.iscomplexobj(order):
        raise NotImplementedError
    z = np.asarray(z, np.complex128)[()]
    if order is None:
        return holomorphic(z, None, name)
    order = np.asarray(order, kind)[()]
    if np.ndim(z) or np.ndim(order):
        z, order = np.broadcast_arrays(z, order)
    return holomorphic(z, order, name)


def _form(name: str, kind: Any = None) -> Function:
    if kind is None:
        return lambda z: _call(name, z, None, None)
    return lambda order, z: _call(name, z, order, kind)


def _lambertw(z: Any, k: Any, tol: Any) -> Any:
    if tol != _TOLERANCE:
        raise ValueError
    return _call("_lambertw", z, k, np.dtype("long"))


for _name in "erf erfc erfcx erfi dawsn exp1 expi gamma loggamma rgamma psi".split():
    declare(getattr(_ufuncs, _name), typed_if_complex=_form(_name))
for _name in "jv yv iv kv kve".split():
    declare(getattr(_ufuncs, _name), typed_if_complex=_form(_name, np.float64))
for _name in "_spherical_jn _spherical_yn _spherical_in _spherical_kn".split():
    declare(getattr(_ufuncs, _name), typed_if_complex=_form(_name, np.dtype("long")))
# These are complex for real arguments too.
for _name in "hankel1 hankel2 hankel1e hankel2e".split():
    declare(getattr(_ufuncs, _name), typed=_form(_name, np.float64), takes_complex=True)
declare(_ufuncs.wofz, typed=_form("wofz"), takes_complex=True)
declare(_ufuncs._lambertw, typed=_lambertw, takes_complex=True)
