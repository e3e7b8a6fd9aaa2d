"""Python's `round` to a number of decimals, which is exact where NumPy's is not."""

import numpy as np

MOST_EXACT_DIGITS = 22  # for which the power of ten is a float
_ALL_WHOLE = 2.0**53
_SPLITTER = 2.0**27 + 1


def rounded(x: float, scale: float) -> float:
    """The float nearest to the nearest multiple of `1 / scale`, with true ties going to even."""
    number = np.float64(x)
    scaled = number * scale
    if not abs(scaled) < _ALL_WHOLE:
        return x
    whole = np.rint(scaled)
    if abs(scaled - whole) == 0.5:  # the product may have been rounded to the tie
        error = _error_of_product(number, scale, scaled)
        whole = np.ceil(scaled) if error > 0 else np.floor(scaled) if error < 0 else whole
    return float(whole / scale)


def _error_of_product(a: float, b: float, product: float) -> float:
    """By Dekker's method, in which each partial product is exact."""
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low


def _halves(x: float) -> tuple[float, float]:
    high = _SPLITTER * x - (_SPLITTER * x - x)
    return high, x - high
