"""Typed forms of the statistics of samples. The tape goes through SciPy's source.

Whatever SciPy warns of or gives NaN for, such as a constant sample, is left to the tape.
"""

from typing import Any

import numpy as np
from scipy import special, stats

from adcompiler._library.engine import StandIn, constant, same_length
from adcompiler._library.numpy.axes import count_along, flat, inexact
from adcompiler._library.registry import typed

_LEAST_SPREAD = 1e-12  # of the mean, below which SciPy may warn that digits are lost


def _sample(a: Any, axis: Any, fewest: int = 1) -> Any:
    a = inexact(a)
    if a.dtype != np.float64 or a.ndim == 0:
        raise NotImplementedError
    if a.size == 0 or count_along(a, axis) < fewest or not np.isfinite(np.sum(a)):
        raise ValueError
    return a


def _deviations(a: Any, axis: Any, fewest: int = 2) -> Any:
    a = _sample(a, axis, fewest)
    mean = np.mean(a, axis, keepdims=True)
    if not np.all(np.mean((a - mean) ** 2, axis, keepdims=True) > (_LEAST_SPREAD * mean) ** 2):
        raise ValueError
    return a - mean


@typed(stats.skew)
def _skew(a: Any, axis: Any = 0, bias: bool = True, *, keepdims: bool = False) -> Any:
    d, n = _deviations(a, axis, 3), count_along(a, axis)
    second, third = [np.mean(x, axis, keepdims=keepdims) for x in (d * d, d * d * d)]
    return third / second**1.5 * (1.0 if bias else ((n - 1.0) * n) ** 0.5 / (n - 2.0))


@typed(stats.kurtosis)
def _kurtosis(
    a: Any, axis: Any = 0, fisher: bool = True, bias: bool = True, *, keepdims: bool = False
) -> Any:
    squares, n = _deviations(a, axis, 4) ** 2, float(count_along(a, axis))
    second, fourth = [np.mean(x, axis, keepdims=keepdims) for x in (squares, squares * squares)]
    ratio = fourth / second**2
    if not bias:
        ratio = ((n * n - 1) * ratio - 3 * (n - 1) ** 2) / ((n - 2) * (n - 3)) + 3
    return ratio - 3 if fisher else ratio


@typed(stats.moment)
def _moment(a: Any, order: Any = 1, axis: Any = 0, *, keepdims: bool = False) -> Any:
    if not isinstance(order, int):
        raise NotImplementedError
    if order < 2:
        raise ValueError
    return np.mean(_deviations(a, axis) ** order, axis, keepdims=keepdims)


def _variance(d: Any, axis: Any, ddof: int, keepdims: bool) -> Any:
    if count_along(d, axis) <= ddof:
        raise ValueError
    return np.sum(d * d, axis, keepdims=keepdims) / (count_along(d, axis) - ddof)


@typed(stats.zscore)
def _zscore(a: Any, axis: Any = 0, ddof: int = 0) -> Any:
    d = _deviations(a, axis)
    return d / np.sqrt(_variance(d, axis, ddof, True))


@typed(stats.sem)
def _sem(a: Any, axis: Any = 0, ddof: int = 1, *, keepdims: bool = False) -> Any:
    return np.sqrt(_variance(_deviations(a, axis), axis, ddof, keepdims) / count_along(a, axis))


@typed(stats.entropy)
def _entropy(pk: Any, qk: Any = None, base: Any = None, axis: Any = 0) -> Any:
    given = [_sample(x, axis) for x in ([pk] if qk is None else [pk, qk])]
    if given[0].shape != given[-1].shape or (base is not None and base <= 0):
        raise ValueError
    shares = [x / np.sum(x, axis, keepdims=True) for x in given]
    total = np.sum(special.entr(*shares) if qk is None else special.rel_entr(*shares), axis)
    return total if base is None else total / np.log(base)


@typed(stats.iqr)
def _iqr(x: Any, axis: Any = None) -> Any:
    quartiles = np.quantile(_sample(x, axis), np.array([0.25, 0.75]), axis)
    return quartiles[1] - quartiles[0]


@typed(stats.rankdata)
def _rankdata(a: Any, method: str = "average") -> Any:
    if method != "average":
        raise NotImplementedError  # whether the others give integers depends on the version
    line = flat(constant(_sample(a, None)))
    order, ranks, start = np.argsort(line), np.empty(len(line)), 0
    for stop in range(1, len(line) + 1):
        if stop == len(line) or line[order[stop]] != line[order[start]]:
            for k in range(start, stop):
                ranks[order[k]] = (start + stop + 1) / 2
            start = stop
    return ranks


class _Result(StandIn):
    """One of SciPy's tuples with named members."""

    _members: tuple[Any, ...]

    def __getitem__(self, key: Any) -> Any:
        return self._members[key]

    def __iter__(self) -> Any:
        yield from self._members


def _paired(x: Any, y: Any) -> tuple[Any, Any, Any, Any]:
    """The two sums of squares, their correlation, and the chance of one as large."""
    if np.ndim(x) != 1 or np.ndim(y) != 1:
        raise NotImplementedError
    x, y = _deviations(x, 0, 3), _deviations(y, 0, 3)
    same_length(len(x), len(y))
    r, half = x @ y / (np.sqrt(x @ x) * np.sqrt(y @ y)), len(x) / 2 - 1
    if not 0 < abs(r) < 1 - 1e-9:
        raise ValueError
    return x @ x, y @ y, r, 2 * special.betainc(half, half, (1 - abs(r)) / 2)


class _Correlation(_Result):
    def __init__(self, x: Any, y: Any) -> None:
        self._members = self.statistic, self.pvalue = _paired(x, y)[2:]


class _Regression(_Result):
    def __init__(self, x: Any, y: Any) -> None:
        of_x, of_y, self.rvalue, self.pvalue = _paired(x, y)
        self.slope = self.rvalue * np.sqrt(of_y / of_x)
        self.intercept = np.mean(y) - self.slope * np.mean(x)
        self.stderr = np.sqrt((1 - self.rvalue**2) * of_y / of_x / (len(x) - 2))
        self._members = self.slope, self.intercept, self.rvalue, self.pvalue, self.stderr


typed(stats.pearsonr)(lambda x, y: _Correlation(x, y))
typed(stats.linregress)(lambda x, y: _Regression(x, y))
