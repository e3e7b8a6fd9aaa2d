"""Sums and recurrences for the helpers of element-wise partials, which typed code inlines too."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._errors import Refusal
from adcompiler._library.registry import inert

MOST_STEPS = 50_000


def steps(count: Any) -> range:
    """Counts down to 1 from the most that any element needs, so further steps must do no harm."""
    most = np.max(np.where(count > 0, count, 0), initial=0)
    refuse_where(most > MOST_STEPS)
    return range(math.ceil(most), 0, -1)


def refuse_where(is_lost: Any) -> None:
    """For the arguments at which a formula would take too long, or lose its digits."""
    if np.any(is_lost):
        raise Refusal(
            "cannot differentiate a special function in a parameter at such extreme arguments",
            "Pass the parameter through ad.stop_gradient, or use the function's limiting form.",
        )


def is_integer(n: Any) -> bool:
    """By its dtype. Such an argument is never differentiated, so a formula may rely on that."""
    return np.asarray(n).dtype.kind in "iu"


inert(steps, refuse_where, is_integer)


def coefficients(count: int, term: Callable[[int], float]) -> tuple[float, ...]:
    """Those of the first `count` powers, the highest first."""
    return tuple(term(power) for power in reversed(range(count)))


def polynomial(x: Any, terms: tuple[float, ...]) -> Any:
    total = 0.0
    for term in terms:
        total = total * x + term
    return total


def parity(n: Any) -> Any:
    """(-1)**n, for a whole number."""
    return 1 - 2 * (n - 2 * np.floor(0.5 * n))


def sin_cos_pi(x: Any) -> tuple[Any, Any]:
    """The sine and cosine of pi * x. The sine is exactly 0 at the integers."""
    whole = np.rint(np.real(x))
    angle, sign = math.pi * (x - whole), parity(whole)
    return sign * np.sin(angle), sign * np.cos(angle)
