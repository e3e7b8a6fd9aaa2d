"""`reduce`, `accumulate`, `reduceat` and `at`, for any ufunc that has a rule."""

import math
from typing import Any

import numpy as np

from adcompiler._library.engine import constant
from adcompiler._library.numpy.reductions import reduced_axes
from adcompiler._library.registry import Inert, composite, inert, lookup, mutates

# Their terms can be paired up, which takes a logarithmic number of steps.
_ASSOCIATIVE = (np.logaddexp, np.logaddexp2, np.hypot, np.maximum, np.minimum, np.fmax, np.fmin)
_UNSET: Any = np._NoValue  # type: ignore[attr-defined]


def _has_no_gradient(ufunc: np.ufunc) -> bool:
    return isinstance(lookup(ufunc), Inert)


def _occurrences(positions: np.ndarray) -> np.ndarray:
    """For each position, how many times it came before."""
    order = np.argsort(positions, kind="stable")
    counts = np.empty_like(order)
    counts[order] = np.arange(len(order)) - np.searchsorted(positions[order], positions[order])
    return counts


inert(_has_no_gradient, _occurrences)


def _paired_up(ufunc: np.ufunc, terms: Any) -> Any:
    while len(terms) > 1:
        even = len(terms) // 2 * 2
        terms = np.concatenate([ufunc(terms[0:even:2], terms[1:even:2]), terms[even:]])
    return terms[0]


@composite(np.ufunc.reduce)
def reduce(
    ufunc: Any,
    array: Any,
    /,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: Any = False,
    initial: Any = _UNSET,
    where: Any = True,
) -> Any:
    options = {} if initial is _UNSET or initial is None else {"initial": constant(initial)}
    keepdims = keepdims is not _UNSET and keepdims
    # NumPy's own call checks the arguments, and gives the shape and dtype.
    plain = ufunc.reduce(constant(array), axis, dtype, keepdims=keepdims, where=where, **options)
    if _has_no_gradient(ufunc):
        return plain
    array = np.asarray(array, plain.dtype)
    axes = reduced_axes(array, axis)
    shape = (math.prod([array.shape[k] for k in axes]), *np.shape(plain))
    terms = np.moveaxis(array, axes, range(len(axes))).reshape(shape)
    if options or ufunc.identity is not None:
        start = np.full((1, *shape[1:]), initial if options else ufunc.identity, plain.dtype)
    else:
        start, terms = terms[:1], terms[1:]
    total = start[0]
    if where is not True:
        masks = np.moveaxis(np.broadcast_to(where, array.shape), axes, range(len(axes)))
        for term, mask in zip(terms, masks.reshape(shape), strict=True):
            total = np.where(mask, ufunc(total, term), total)
    elif ufunc in (np.fmax, np.fmin):
        terms = np.concatenate([start, terms])
        is_chosen = terms == plain  # ties share evenly
        extreme = np.max if ufunc is np.fmax else np.min
        total = extreme(np.where(is_chosen | np.isnan(plain), terms, _worst(ufunc)), axis=0)
    elif ufunc in _ASSOCIATIVE:
        total = _paired_up(ufunc, np.concatenate([start, terms]))
    else:
        for term in terms:
            total = ufunc(total, term)
    return np.array(total)[()]


def _worst(ufunc: np.ufunc) -> float:
    return -np.inf if ufunc is np.fmax else np.inf


@composite(np.ufunc.accumulate)
def accumulate(ufunc: Any, array: Any, /, axis: int = 0, dtype: Any = None) -> Any:
    plain = ufunc.accumulate(constant(array), axis, dtype)
    if _has_no_gradient(ufunc):
        return plain
    result = np.array(array, plain.dtype)
    totals, span = np.moveaxis(result, axis, 0), 1
    while span < len(totals):
        if ufunc in _ASSOCIATIVE:
            totals[span:] = ufunc(totals[:-span], totals[span:])
            span *= 2
        else:
            totals[span] = ufunc(totals[span - 1], totals[span])
            span += 1
    return result


@composite(np.ufunc.reduceat)
def reduceat(ufunc: Any, array: Any, /, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    plain = ufunc.reduceat(constant(array), indices, axis, dtype)
    if _has_no_gradient(ufunc) or not plain.size:
        return plain
    terms, starts = np.moveaxis(np.asarray(array, plain.dtype), axis, 0), np.asarray(indices)
    further = np.maximum(np.diff(starts, append=len(terms)) - 1, 0)
    segments = np.repeat(np.arange(len(starts)), further)
    totals = terms[starts]
    ufunc.at(totals, segments, terms[starts[segments] + 1 + _occurrences(segments)])
    return np.moveaxis(totals, 0, axis)


@composite(np.ufunc.at)
def at(ufunc: Any, a: Any, indices: Any, /, *operands: Any) -> None:
    if ufunc is np.subtract:
        return np.add.at(a, indices, *[np.negative(b) for b in operands])
    positions = np.arange(a.size).reshape(a.shape)[indices]
    operands = tuple([np.broadcast_to(b, positions.shape).ravel() for b in operands])
    positions = positions.ravel()
    occurrences = _occurrences(positions)
    # No position repeats within a round.
    order = np.argsort(occurrences, kind="stable")
    for chosen in np.split(order, np.cumsum(np.bincount(occurrences))[:-1]):
        index = np.unravel_index(positions[chosen], a.shape)
        a[index] = ufunc(a[index], *[b[chosen] for b in operands])


mutates(np.ufunc.at, argument=(1, "a"))
