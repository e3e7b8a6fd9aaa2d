"""Counts in bins, which are differentiated with respect to their weights and edges."""

import math
from typing import Any

import numpy as np

from adcompiler._library.engine import constant, is_less, reshaped, same_length
from adcompiler._library.numpy.axes import axes_of, flat, spread
from adcompiler._library.numpy.indexing import scatter
from adcompiler._library.registry import composite, typed


def _totals(slots: Any, weights: Any, size: int) -> Any:
    if weights is None:
        return scatter(np.ones(len(slots), np.int64), slots, size)
    same_length(len(slots), len(weights))
    return scatter(weights, slots, size)


@composite(np.bincount)
def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Any:
    x = np.asarray(x)
    if x.ndim != 1 or x.dtype.kind not in "iub" or np.any(x < 0) or minlength < 0:
        raise ValueError("bincount takes a vector of integers that are not negative")
    slots = x.astype(np.int64)
    size = int(np.max(slots)) + 1 if len(slots) else 0
    # Where `minlength` is the length, as it usually is, typed code can rest on that.
    size = minlength if minlength and not is_less(minlength, size) else size
    return _totals(slots, None if weights is None else np.asarray(weights, np.float64), size)


@typed(np.histogram_bin_edges)
def _edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Any:
    if np.ndim(bins):
        edges = np.asarray(bins)
        if edges.ndim != 1 or np.any(edges[1:] < edges[:-1]):
            raise ValueError
        return edges
    low, high = (np.min(a), np.max(a)) if range is None else range
    dtype = np.result_type(low, high, np.asarray(a), 1.0)
    if not (np.isfinite(low) and np.isfinite(high) and low <= high):
        raise ValueError
    margin = 0.5 if low == high else 0.0
    edges = np.linspace(low - margin, high + margin, bins + 1, dtype=dtype)
    if np.any(edges[1:] <= edges[:-1]):
        raise ValueError
    return edges


def _slots(x: Any, edges: Any, is_even: bool) -> Any:
    """The bin of each value, or the number of bins if it is in none."""
    count = len(edges) - 1
    if is_even:
        guesses = (x - edges[0]) * (count / (edges[-1] - edges[0]))
        slots = np.fmax(np.fmin(guesses, count - 1), 0).astype(np.int64)
        for k in range(len(x)):  # a guess may be one out
            slot = slots[k]
            slots[k] = slot - (x[k] < edges[slot]) + (x[k] >= edges[slot + 1])
    else:
        slots = np.searchsorted(edges, x, "right") - 1
    return np.where((x >= edges[0]) & (x <= edges[-1]), np.minimum(slots, count - 1), count)


@typed(np.histogram)
def _histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if weights is not None:
        for own, length in zip(np.shape(weights), np.shape(a), strict=True):
            same_length(own, length)
    edges = _edges(a, bins, range)
    slots = _slots(constant(flat(a)), constant(edges), np.ndim(bins) == 0)
    counts = _totals(slots, None if weights is None else flat(weights), len(edges))[:-1]
    return counts / np.diff(edges).astype(float) / counts.sum() if density else counts, edges


@typed(np.histogramdd)
def _histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    is_table = isinstance(sample, np.ndarray) and sample.ndim == 2
    columns = tuple(sample.T if is_table else np.atleast_2d(sample))
    axes, slots, edges = axes_of(len(columns), None), np.int64(0), []
    same_length(len(axes), len(axes) if np.isscalar(bins) else len(bins))
    for k in axes:
        own = bins if np.isscalar(bins) else bins[k]
        edges.append(_edges(columns[k], own, None if range is None else range[k]))
        slots = slots * len(edges[k]) + _slots(constant(columns[k]), constant(edges[k]), False)
    shape = tuple([len(line) for line in edges])
    weights = np.ones(len(slots)) if weights is None else np.asarray(weights, float)  # type: ignore[arg-type]
    counts = reshaped(_totals(slots, weights, math.prod(shape)), shape)[(slice(-1),) * len(axes)]
    if density:
        total = counts.sum()
        for k in axes:
            counts = counts / spread(np.diff(edges[k]), k, len(axes))
        counts = counts / total
    return counts, edges


@typed(np.histogram2d)
def _histogram2d(x: Any, y: Any, bins: Any = 10, *args: Any, **options: Any) -> Any:
    is_shared = not np.isscalar(bins) and is_less(2, len(bins))
    counts, edges = np.histogramdd([x, y], (bins, bins) if is_shared else bins, *args, **options)
    return counts, *edges
