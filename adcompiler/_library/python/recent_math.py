"""The functions that `math` has gained since Python 3.11."""

import math
from typing import Any

import numpy as np

from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.registry import composite, elementwise, inert, primitive, structural

inert(
    *(getattr(math, name) for name in ("isnormal", "issubnormal", "signbit") if name in dir(math))
)


def sumprod(p: Any, q: Any, /) -> Any:
    pairs = list(zip(p, q, strict=True))
    if not all(isinstance(x, float | int) for pair in pairs for x in pair):
        return _sum_of_products([a for a, _ in pairs], [b for _, b in pairs])
    if not any(isinstance(x, float) for pair in pairs for x in pair):
        return sum(a * b for a, b in pairs)
    left, right = np.array([float(a) for a, _ in pairs]), np.array([float(b) for _, b in pairs])
    return float(exact_dot(left, right))


def _sum_of_products(p: Any, q: Any, /) -> Any:
    if len(p) != len(q):
        raise ValueError("Inputs are not the same length")
    total = 0
    for a, b in zip(p, q):  # noqa: B905
        total = total + a * b
    return total


def exact_dot(p: np.ndarray, q: np.ndarray) -> float:
    return math.sumprod(p.tolist(), q.tolist())  # type: ignore[attr-defined, no-any-return]


def fmax(x: Any, y: Any, /) -> float:
    return float(np.fmax(float(x), float(y)))


def fmin(x: Any, y: Any, /) -> float:
    return float(np.fmin(float(x), float(y)))


if hasattr(math, "sumprod"):
    structural(math.sumprod, typed=_sum_of_products)(sumprod)
    primitive(exact_dot, lambda g, y, p, q: mulz(g, q), lambda g, y, p, q: mulz(g, p))
if hasattr(math, "fma"):
    elementwise(math.fma, lambda a, b, c, y: b, lambda a, b, c, y: a, lambda a, b, c, y: 1.0)
if hasattr(math, "fmax"):
    composite(math.fmax)(fmax)
if hasattr(math, "fmin"):
    composite(math.fmin)(fmin)
