"""Keeps a zero cotangent from meeting inf or NaN inside a compiled bilinear map."""

from collections.abc import Callable

import numpy as np


def zero_proof(
    product: Callable[[np.ndarray, np.ndarray], np.ndarray], a: np.ndarray, b: np.ndarray
) -> np.ndarray:
    """`product(a, b)`, a sum of terms `a[i] * b[j]`, less the terms that have a zero factor."""
    result = product(a, b)
    # A maximum is NaN if any element is, and needs no temporary array.
    if not result.size or not np.isnan(result.max()):
        return result
    finite_a, finite_b = np.isfinite(a), np.isfinite(b)

    def meetings(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.abs(product(left.astype(a.dtype), right.astype(b.dtype)))

    is_spoiled = meetings(~finite_a, b != 0) + meetings(a != 0, ~finite_b) > 0.5
    return np.where(is_spoiled, result, product(np.where(finite_a, a, 0), np.where(finite_b, b, 0)))
