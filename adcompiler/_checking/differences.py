"""Finite differences that know how far they can be trusted."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adcompiler._checking.leaves import Path, like, private_copy
from adcompiler._containers import is_inexact, map_leaves, member_at

Weights = dict[Path, np.ndarray]  # a cotangent, by the path of each leaf of the result
STEPS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
# With a ratio of 2, results that are rounded to a coarse grid often agree exactly by chance.
_RATIO = (1 + math.sqrt(5)) / 2


class Slope(NamedTuple):
    value: float
    error: float
    is_reliable: bool


def products(weights: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The terms of a real inner product, in double precision."""
    wide = np.result_type(weights, numbers, np.float64)
    terms = np.conj(np.asarray(weights, wide)) * np.asarray(numbers, wide)
    return np.where(weights == 0, 0, np.real(terms)).ravel()


class Differences:
    """Slopes of the plain function at one point, in double precision if it will run so."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...]) -> None:
        self.function, self.args = function, map_leaves(_widened, args)
        try:
            function(*private_copy(self.args))
        except (TypeError, ValueError, AssertionError):
            self.args = args

    def slope(self, path: Path, direction: np.ndarray, weights: Weights) -> Slope:
        """Of the weighted result, as the leaf at `path` moves: the best of several step sizes."""
        estimates, steepest = [], 0.0
        for step in STEPS:
            coarse, _ = self.central(path, direction, weights, step)
            fine, rounding = self.central(path, direction, weights, step / _RATIO)
            if math.isfinite(coarse - fine):
                value = fine + (fine - coarse) / (_RATIO**2 - 1)
                steepest = max(steepest, abs(coarse))
                estimates.append((abs(coarse - fine) + rounding, value, rounding, steepest))
        if not estimates:
            return Slope(math.nan, math.inf, is_reliable=False)
        error, value, rounding, steepest = min(estimates)
        return Slope(value, error, is_reliable=error <= max(1e-2 * steepest, 10 * rounding))

    def central(
        self, path: Path, direction: np.ndarray, weights: Weights, step: float
    ) -> tuple[float, float]:
        """A central difference, and the error that rounding the results puts in it."""
        try:
            ahead, behind = (self.moved(path, s * direction) for s in (step, -step))
        except (ArithmeticError, ValueError, AssertionError):  # the step left the domain
            return math.nan, math.nan
        change = rounding = 0.0
        for place, weight in weights.items():
            first, second = (np.asarray(member_at(side, place)) for side in (ahead, behind))
            if not first.shape == second.shape == weight.shape:
                return math.nan, math.nan
            change += products(weight, 1.0 * first - 1.0 * second).sum()
            precision = np.finfo(np.result_type(first, 1.0)).eps
            rounding += float(precision) * products(abs(weight), abs(first)).sum()
        return float(change / (2 * step)), float(rounding / step)

    def moved(self, path: Path, offset: np.ndarray) -> Any:
        def move(place: Path, leaf: Any) -> Any:
            return like(leaf, np.asarray(leaf + offset)) if place == path else leaf

        return self.function(*map_leaves(move, private_copy(self.args)))


def _widened(_: Path, leaf: Any) -> Any:
    if is_inexact(leaf) and hasattr(leaf, "astype"):
        return leaf.astype(np.result_type(leaf.dtype, np.float64))
    return leaf
