"""How an eigenvector of a symmetric tridiagonal matrix moves, and with it a series of functions.

The matrix is a diagonal one plus `p` times another. A *problem* is a tuple of:

- `rows(j, shape)`, which gives row j's diagonal element in each of the two, and the element that
  joins it to row j + 1 in the second;
- that `shape`, `p`, the eigenvalue, and its place among the others.

The vector is taken to be 1 at that place. The ratios of its other elements are continued fractions,
which are stable from either end towards it.
"""

from typing import Any

import numpy as np

from adcompiler._library.numpy.elementwise.series import refuse_where, steps

_LARGEST_NORM = 1e9  # squared. Beyond it, the vector nearly vanishes where it was taken to be 1.
_AGREEMENT = 1e-6  # with SciPy's functions, which are seldom right to the last digits


def _sides(problem: Any, further: Any) -> tuple[Any, Any]:
    """The direction of each from the eigenvalue's place, and how many rows count."""
    p, place = problem[2], problem[4]
    return (1, 14 + 1.5 * np.sqrt(np.abs(p)) + further), (-1, place)


def _row(problem: Any, n: Any, direction: int) -> tuple[Any, Any, Any, Any]:
    """So many rows away: the index, the diagonal less the eigenvalue, its slope, the inner link."""
    rows, shape, p, value, place = problem
    index = place + direction * n
    j = np.maximum(index, 0)
    (fixed, moving, _), link = rows(j, shape), rows(j - (direction > 0), shape)[2]
    return (
        j,
        np.where(index < 0, 1, fixed + p * moving - value),
        moving,
        np.where(index < 0, 0, link),
    )


def value_slope(problem: Any) -> Any:
    """That of the eigenvalue in `p`, which is the second matrix's Rayleigh quotient."""
    rows, shape, p, value, place = problem
    whole, quotient = 1.0, rows(place, shape)[1]
    for direction, count in _sides(problem, 0):
        pull, norm, total = 0.0, 0.0, 0.0
        for n in steps(np.where(np.isfinite(value), count, 0)):
            _, gap, moving, link = _row(problem, n, direction)
            ratio = -p * link / (gap + p * pull)
            pull, norm = link * ratio, ratio * ratio * (1 + norm)
            total = 2 * pull + ratio * ratio * (moving + total)
        whole, quotient = whole + norm, quotient + total
    refuse_where(np.isfinite(value) & ~(whole < _LARGEST_NORM))
    return np.where(np.isfinite(value), quotient / whole, np.nan)


def expansion(problem: Any, basis: Any, point: Any, further: Any = 0) -> tuple[Any, ...]:
    """The series and its derivative in x, the slopes of both in `p`, and that of log(norm).

    `basis(j, problem, point)` gives the first four for one function. The series may need some
    `further` terms, beyond those in which the vector falls below the rounding.
    """
    (p, value, place), d_value = problem[2:], value_slope(problem)
    (y, rise, dy, d_rise), whole, d_whole = basis(place, problem, point), 1.0, 0.0
    for direction, count in _sides(problem, further):
        pull, d_pull, norm, d_norm, f, g, df, dg = 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0
        for n in steps(np.where(np.isfinite(value), count, 0)):
            # An element of an array that needs fewer terms repeats none, lest its basis overflow.
            j, gap, moving, link = _row(problem, np.minimum(n, np.ceil(count)), direction)
            link, gap = np.where(n < count + 1, link, 0), np.where(n < count + 1, gap + p * pull, 1)
            ratio = -p * link / gap
            d_ratio = -(link + ratio * (moving - d_value + pull + p * d_pull)) / gap
            pull, d_pull, own = link * ratio, link * d_ratio, basis(j, problem, point)
            d_norm = ratio * (2 * d_ratio * (1 + norm) + ratio * d_norm)
            norm, f, g = ratio * ratio * (1 + norm), f + own[0], g + own[1]
            df, dg = ratio * (df + own[2]) + d_ratio * f, ratio * (dg + own[3]) + d_ratio * g
            f, g = ratio * f, ratio * g
        y, rise, dy, d_rise = y + f, rise + g, dy + df, d_rise + dg
        whole, d_whole = whole + norm, d_whole + d_norm
    return y, rise, dy, d_rise, 0.5 * d_whole / whole


def matched(series: Any, divisor_rate: Any, pair: Any) -> tuple[Any, Any]:
    """The slopes of a function and its derivative, which are that series over a divisor.

    The constant factor comes from `pair`, SciPy's values, which spares its conventions of sign.
    """
    y, rise, dy, d_rise = series[:4]
    size, is_finite = np.hypot(y, rise), np.isfinite(pair[0] + pair[1])
    along, across = (pair[0] * y + pair[1] * rise) / size, (pair[0] * rise - pair[1] * y) / size
    refuse_where(is_finite & ~(np.abs(across) <= _AGREEMENT * np.abs(along)))
    factor = along / size
    return factor * (dy - divisor_rate * y), factor * (d_rise - divisor_rate * rise)
