"""`reduce`, `accumulate`, `reduceat`, `at` and `outer`, for any ufunc that has a rule.

Typed code takes the terms one by one. The tape takes as many at once as it can.
"""

from typing import Any

import numpy as np

from adcompiler._library.engine import constant, reshaped
from adcompiler._library.helpers import plainly
from adcompiler._library.numpy.axes import as_rows, flat, from_rows, spread
from adcompiler._library.numpy.reductions import scan
from adcompiler._library.registry import Inert, composite, folded, inert, lookup

_PAIRABLE = (np.logaddexp, np.logaddexp2, np.hypot)
_EXTREMES = (np.maximum, np.minimum, np.fmax, np.fmin)


@folded
def _has_no_gradient(ufunc: np.ufunc) -> bool:
    return isinstance(lookup(ufunc), Inert)


@folded
def _reduced_dtype(
    ufunc: np.ufunc, own: np.dtype, dtype: Any, rank: int = 1, axis: Any = 0
) -> np.dtype:
    """NumPy's own call also checks the axes."""
    return np.asarray(ufunc.reduce(np.ones((1,) * rank, own), axis, dtype)).dtype


def _converted(ufunc: np.ufunc, array: Any, dtype: Any) -> Any:
    array = np.asarray(array)
    return np.asarray(array, _reduced_dtype(ufunc, array.dtype, dtype))


def _in_turn(ufunc: np.ufunc, terms: Any) -> Any:
    total = terms[0].copy()
    for term in terms[1:]:
        total = ufunc(total, term)
    return total


def _total(ufunc: np.ufunc, terms: Any) -> Any:
    while ufunc in _PAIRABLE and len(terms) > 1:
        even = len(terms) // 2 * 2
        terms = np.concatenate([ufunc(terms[0:even:2], terms[1:even:2]), terms[even:]])
    return _in_turn(ufunc, terms)


def _reduced(
    ufunc: Any,
    array: Any,
    /,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    fold: Any = _in_turn,
    **options: Any,
) -> Any:
    array = np.asarray(array)
    dtype = _reduced_dtype(ufunc, array.dtype, dtype, array.ndim, axis)
    if ufunc is np.add or ufunc is np.multiply:
        total = np.sum if ufunc is np.add else np.prod
        return total(array, axis, dtype, keepdims=keepdims, **options)
    array = np.asarray(array, dtype)
    if ufunc is np.maximum or ufunc is np.minimum:
        return (np.max if ufunc is np.maximum else np.min)(
            array, axis, keepdims=keepdims, **options
        )
    if ufunc is np.fmax or ufunc is np.fmin:
        return _skipping_nan(ufunc is np.fmax, array, axis, keepdims, **options)
    initial, where = options.pop("initial", ufunc.identity), options.pop("where", True)
    if options or (initial is None and where is not True):
        raise ValueError(
            "a reduction takes `initial` and `where`, and needs the first for the second"
        )
    terms = as_rows(array, axis).T
    start = [] if initial is None else [np.full((1, terms.shape[1]), initial).astype(dtype)]
    if where is True:
        return from_rows(fold(ufunc, np.concatenate([*start, terms])), array, axis, keepdims)
    total = start[0][0]
    for term, mask in zip(terms, as_rows(np.full(array.shape, where), axis).T, strict=True):
        total = np.where(mask, ufunc(total, term), total)
    return from_rows(total, array, axis, keepdims)


def _skipping_nan(is_largest: bool, a: Any, axis: Any, keepdims: Any, **options: Any) -> Any:
    extreme, worst = (np.max, -np.inf) if is_largest else (np.min, np.inf)
    if a.dtype.kind != "f":
        return extreme(a, axis, keepdims=keepdims, **options)
    found = extreme(np.where(np.isnan(a), worst, a), axis, keepdims=keepdims, **options)
    if "initial" in options:
        return found
    return np.where(np.all(np.isnan(a), axis, keepdims=keepdims), np.nan, found)[()]


@composite(np.ufunc.reduce, typed=_reduced)
def reduce(ufunc: Any, array: Any, /, *args: Any, **options: Any) -> Any:
    if _has_no_gradient(ufunc):
        return plainly(ufunc.reduce, array, *args, **options)
    return _reduced(ufunc, array, *args, fold=_total, **options)


def _running(ufunc: np.ufunc, a: Any, axis: int) -> Any:
    return ufunc.accumulate(a, axis)


inert(_running, typed=lambda ufunc, a, axis: scan(ufunc, constant(a), axis))


def _accumulated(ufunc: Any, array: Any, /, axis: int = 0, dtype: Any = None) -> Any:
    a = _converted(ufunc, array, dtype)
    if ufunc not in _EXTREMES:
        return scan(ufunc, a, axis)
    # Of equal elements, the latest gets the gradient.
    best, steps = _running(ufunc, a, axis), spread(np.arange(a.shape[axis]), axis, a.ndim)
    is_best = (a == best) | (np.isnan(a) & np.isnan(best))
    return np.take_along_axis(a, _running(np.maximum, np.where(is_best, steps, 0), axis), axis)


@composite(np.ufunc.accumulate, typed=_accumulated)
def accumulate(ufunc: Any, array: Any, /, axis: int = 0, dtype: Any = None) -> Any:
    plain = plainly(ufunc.accumulate, array, axis, dtype)
    if _has_no_gradient(ufunc):
        return plain
    if ufunc is np.add or ufunc is np.multiply:
        return (np.cumsum if ufunc is np.add else np.cumprod)(array, axis, dtype)
    if ufunc not in _PAIRABLE:
        return _accumulated(ufunc, array, axis, dtype)
    result = np.array(array, plain.dtype)
    totals, span = np.moveaxis(result, axis, 0), 1
    while span < len(totals):
        totals[span:] = ufunc(totals[:-span], totals[span:])
        span *= 2
    return result


def _occurrences(positions: np.ndarray) -> np.ndarray:
    """For each position, how many times it came before."""
    order = np.argsort(positions, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - np.searchsorted(positions[order], positions[order])
    return counts


inert(_occurrences)


def _by_segments(ufunc: Any, array: Any, /, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    terms, starts = np.moveaxis(_converted(ufunc, array, dtype), axis, 0), np.asarray(indices)
    if np.any(starts < 0):
        raise IndexError
    totals = terms[starts]
    for k in range(len(starts)):
        for i in range(
            starts[k] + 1, starts[k + 1] if k + 1 < len(starts) else np.int64(len(terms))
        ):
            totals[k] = ufunc(totals[k], terms[i])
    return np.moveaxis(totals, 0, axis)


@composite(np.ufunc.reduceat, typed=_by_segments)
def reduceat(ufunc: Any, array: Any, /, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    plain = plainly(ufunc.reduceat, array, indices, axis, dtype)
    if _has_no_gradient(ufunc) or not plain.size:
        return plain
    terms, starts = np.moveaxis(np.asarray(array, plain.dtype), axis, 0), np.asarray(indices)
    further = np.maximum(np.diff(starts, append=len(terms)) - 1, 0)
    segments = np.repeat(np.arange(len(starts)), further)
    totals = terms[starts]
    ufunc.at(totals, segments, terms[starts[segments] + 1 + _occurrences(segments)])
    return np.moveaxis(totals, 0, axis)


def _touched(a: Any, indices: Any, operands: Any) -> tuple[Any, list[Any]]:
    """Flat positions in `a`, and the operands for each."""
    positions = reshaped(np.arange(a.size), a.shape)[indices]
    return flat(positions), [flat(np.full(np.shape(positions), b)) for b in operands]


def _one_by_one(ufunc: Any, a: Any, indices: Any, /, *operands: Any) -> None:
    if ufunc is np.subtract:
        return np.add.at(a, indices, *[np.negative(b) for b in operands])
    positions, others = _touched(a, indices, operands)
    for k in range(len(positions)):
        index = np.unravel_index(positions[k], a.shape)
        a[index] = ufunc(a[index], *[b[k] for b in others])


@composite(np.ufunc.at, writes=(1, "a"), typed=_one_by_one)
def at(ufunc: Any, a: Any, indices: Any, /, *operands: Any) -> None:
    if ufunc is np.subtract:
        return _one_by_one(ufunc, a, indices, *operands)
    positions, others = _touched(a, indices, operands)
    occurrences = _occurrences(positions)
    # No position repeats within a round.
    order = np.argsort(occurrences, kind="stable")
    for chosen in np.split(order, np.cumsum(np.bincount(occurrences))[:-1]):
        index = np.unravel_index(positions[chosen], a.shape)
        a[index] = ufunc(a[index], *[b[chosen] for b in others])


@composite(np.ufunc.outer)
def outer(ufunc: np.ufunc, a: Any, b: Any, /, **options: Any) -> Any:
    a, b = np.asarray(a), np.asarray(b)
    return ufunc(np.expand_dims(a, tuple(range(a.ndim, a.ndim + b.ndim))), b, **options)
