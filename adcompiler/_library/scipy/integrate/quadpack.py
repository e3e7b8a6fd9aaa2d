"""The value of `quad`, for typed code, with QUADPACK's rules for each choice.

The cell with the largest error is halved. Each time the narrowest cells have shrunk, the sums so
far are extrapolated, which deals with a singularity. Where SciPy would warn, this raises.
"""

from typing import Any

import numpy as np

from adcompiler._library.registry import Function
from adcompiler._library.scipy.integrate import quadrature
from adcompiler._library.scipy.integrate.quadrature import EPSILON, Tolerance

_HUGE = float(np.finfo(float).max)
_MOST_SUMS = 49


def _allowed(value: Any, tolerance: Tolerance) -> Any:
    return max(np.float64(tolerance.absolute), tolerance.relative * abs(value))


def is_enough(value: Any, error: Any, spread: Any, tolerance: Tolerance) -> Any:
    """Whether one cell is. An error as large as the spread is no estimate at all."""
    return error == 0 or (error <= _allowed(value, tolerance) and error != spread)


def adaptive(
    f: Function, a: Any, b: Any, tolerance: Tolerance, limit: int, rule: Any
) -> tuple[Any, Any]:
    """The value and its error, from fewer than `limit` cells."""
    lefts, widths, values, errors = (
        np.zeros(limit),
        np.ones(limit),
        np.zeros(limit),
        np.zeros(limit),
    )
    sums, worst, narrow, stalls = _Extrapolation(), 0, 0.375, 0
    best, best_error, goal, is_waiting = np.float64(0.0), np.float64(_HUGE), np.float64(0.0), False
    value, error = np.float64(0.0), np.float64(0.0)
    for newest in range(limit):
        spread, value_before, error_before = np.float64(np.inf), values[worst], errors[worst]
        for half in range(2 if newest else 1):
            k = worst if half else newest
            terms = quadrature.terms(f, a, b, False, lefts[k], lefts[k] + widths[k], rule)
            own = quadrature.estimate(terms, rule)
            values[k], errors[k], spread = own.value, own.error, spread if newest else own.spread
        value, error = np.sum(values), np.sum(errors)
        if is_enough(value, error, spread, tolerance):
            break
        pair, pair_error = values[worst] + values[newest], errors[worst] + errors[newest]
        is_still = abs(pair - value_before) <= 1e-5 * abs(pair)
        stalls += int(is_still and pair_error >= 0.99 * error_before)
        if stalls >= 5 or newest == limit - 1 or not np.isfinite(error) or widths[worst] < 1e-13:
            raise ArithmeticError
        worst = int(np.argmax(errors))
        if newest < 2:
            sums.add(value)
            goal = _allowed(value, tolerance)
        elif sums.count > 1 and (is_waiting or widths[worst] <= narrow):
            # The wide cells must be accurate first, so that the narrow ones make all the change.
            wide = np.where(widths > narrow, errors, 0.0)
            is_waiting = bool(np.sum(wide) > goal)
            if is_waiting:
                worst = int(np.argmax(wide))
            else:
                sums.add(value)
                guess, guess_error = sums.limit()
                if guess_error < best_error:
                    best, best_error, goal = guess, guess_error, _allowed(guess, tolerance)
                    sums.idle = 0
                if best_error <= goal and 0.01 <= best / value <= 100 and error <= abs(value):
                    value, error = best, best_error
                    break
                if best_error <= goal or (sums.idle > 5 and best_error < 1e-3 * error):
                    raise ArithmeticError
                narrow /= 2
        widths[worst] /= 2
        lefts[newest + 1], widths[newest + 1] = lefts[worst] + widths[worst], widths[worst]
    return value, error


class _Extrapolation:
    """Wynn's epsilon algorithm. The table has its last two diagonals, interleaved."""

    def __init__(self) -> None:
        self.table, self.count = np.zeros(_MOST_SUMS + 3), 0
        self.earlier = np.full(3, np.inf)  # the last three limits
        self.idle = 0  # how many limits have been no better

    def add(self, value: Any) -> None:
        if self.count == _MOST_SUMS:
            raise ArithmeticError
        self.table[self.count] = value
        self.count += 1

    def limit(self) -> tuple[Any, Any]:
        """Of the sums so far, and its error."""
        table, count = self.table, self.count
        best, least, kept = table[count - 1], np.float64(_HUGE), count
        table[count + 1], table[count - 1], self.idle = best, _HUGE, self.idle + 1
        for k in range(count - 1, 1, -2):
            north, centre, west, south = table[k - 2], table[k - 1], table[k], table[k + 2]
            change = abs(south - centre) + abs(centre - north)
            if _is_same(south, centre) and _is_same(north, centre):
                return south, max(change, 5 * EPSILON * abs(south))
            table[k], pull = centre, np.float64(0.0)
            if not (_is_same(west, centre) or _is_same(south, centre) or _is_same(north, centre)):
                pull = 1 / (centre - west) + 1 / (south - centre) - 1 / (centre - north)
            if abs(pull * centre) <= 1e-4:  # the rest of the table is mere rounding
                kept = count - k
                break
            table[k] = centre + 1 / pull
            if change + abs(table[k] - south) <= least:
                best, least = table[k], change + abs(table[k] - south)
        for k in range((count - 1) % 2, count, 2):
            table[k] = table[k + 2]
        for k in range(kept):
            table[k] = table[k + count - kept]
        error = np.sum(np.abs(best - self.earlier))
        self.count, self.earlier = kept, np.array([self.earlier[1], self.earlier[2], best])
        return best, max(error, 5 * EPSILON * abs(best))


def _is_same(first: Any, second: Any) -> Any:
    return abs(first - second) <= EPSILON * max(abs(first), abs(second))
