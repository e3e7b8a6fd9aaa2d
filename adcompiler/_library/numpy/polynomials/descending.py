"""NumPy's older polynomials, whose coefficients go from the highest power down."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_less, same_length
from adcompiler._library.numpy.axes import inexact
from adcompiler._library.numpy.products.inner import finite
from adcompiler._library.registry import typed


@typed(np.polyval)
def _polyval(p: Any, x: Any) -> Any:
    x = np.asarray(x)
    y = np.zeros_like(x, np.result_type(x, np.asarray(p)))
    for coefficient in np.asarray(p):
        y = y * x + coefficient
    return y


@typed(np.polyder)
def _polyder(p: Any, m: int = 1) -> Any:
    p = np.asarray(p)
    if m < 0:
        raise ValueError
    for _ in tuple(range(m)):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@typed(np.polyint)
def _polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    p, constants = np.asarray(p), np.zeros(m) if k is None else np.full(m, k)
    for step in tuple(range(m)):
        p = np.append(p / np.arange(len(p), 0, -1), constants[step])
    return p


def least_squares(design: Any, values: Any) -> tuple[Any, Any]:
    """By Gram-Schmidt, done twice. It also gives the inverse of the triangular factor."""
    count = design.shape[1]
    basis, inverse = design.T.copy(), np.eye(count, dtype=design.dtype)
    for j in range(count):
        size = np.linalg.norm(basis[j])
        for _ in range(2):
            for i in range(j):
                share = basis[i] @ basis[j]
                basis[j] -= share * basis[i]
                inverse[j] -= share * inverse[i]
        rest = np.linalg.norm(basis[j])
        if not rest > size * np.sqrt(np.finfo(design.dtype).eps):
            raise ArithmeticError  # NumPy may take the rank to be less
        basis[j] /= rest
        inverse[j] /= rest
    return inverse.T @ (basis @ values), inverse.T


def fitted(design: Any, y: Any, w: Any) -> tuple[Any, Any, Any]:
    """The coefficients, the residuals, and a factor of the coefficients' covariance."""
    y = np.asarray(y) + 0.0
    if np.iscomplexobj(design) or np.iscomplexobj(y):
        raise NotImplementedError
    same_length(len(design), len(y))
    if w is not None:
        same_length(*np.shape(w), len(y))  # type: ignore[call-arg]
        design, y = design * np.asarray(w)[:, None], (y.T * np.asarray(w)).T
    c, factor = least_squares(design.astype(np.result_type(design, y)), y)
    return c, y - design @ c, factor


@typed(np.polyfit)
def _polyfit(x: Any, y: Any, deg: int, *, w: Any = None, cov: Any = False) -> Any:
    c, residuals, factor = fitted(np.vander(np.asarray(x) + 0.0, deg + 1), y, w)
    if not cov:
        return c
    if len(x) <= deg + 1:
        raise ValueError
    scale = 1 if cov == "unscaled" else np.sum(residuals**2, 0) / (len(x) - deg - 1)
    return c, (factor @ factor.T if c.ndim == 1 else (factor @ factor.T)[:, :, None]) * scale


def _leading(p: Any) -> Any:
    """NumPy drops leading zeros, which changes the length. That is left to the tape."""
    p = np.atleast_1d(p)
    if p.ndim != 1 or p[0] == 0:
        raise ArithmeticError
    return p


typed(np.polymul)(lambda a1, a2: np.convolve(_leading(a1), _leading(a2)))


@typed(np.polydiv)
def _polydiv(u: Any, v: Any) -> Any:
    u, v = np.atleast_1d(u) + 0.0, np.atleast_1d(v) + 0.0
    if is_less(len(u), len(v)) or is_less(len(v), 2):
        raise NotImplementedError
    rest = finite(u).astype(np.result_type(u, finite(v)))
    quotient = np.zeros(len(u) - len(v) + 1, rest.dtype)
    for k in range(len(quotient)):
        quotient[k] = rest[k] / v[0]
        rest[k : k + len(v)] -= quotient[k] * v
    if not (np.all(np.abs(rest[: len(quotient)]) <= 1e-8) and abs(rest[len(quotient)]) > 1e-8):
        raise ArithmeticError  # NumPy drops the leading elements that are this small
    return quotient, rest[len(quotient) :]


@typed(np.poly)
def _poly(seq_of_zeros: Any) -> Any:
    roots = inexact(np.atleast_1d(seq_of_zeros))
    if roots.ndim != 1 or roots.dtype.kind != "f":
        raise NotImplementedError
    if len(roots) == 0:
        raise ValueError
    p = np.zeros(len(roots) + 1, roots.dtype)
    p[0] = 1
    for root in finite(roots):
        p[1:] -= root * p[:-1]
    return p
