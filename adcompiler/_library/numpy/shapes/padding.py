"""`np.pad`. The rarer options are left to its own source."""

import inspect
from typing import Any

import numpy as np

from adcompiler._library.numpy.axes import along, spread, with_length
from adcompiler._library.registry import composite

_pad = inspect.unwrap(np.pad)


def _is_pair(x: Any) -> bool:
    return isinstance(x, (tuple, list)) and len(x) == 2 and all([isinstance(n, int) for n in x])


def _widths(pad_width: Any, rank: int) -> Any:
    """Before and after each axis, or None for a form that is left to NumPy."""
    if isinstance(pad_width, int):
        return ((pad_width, pad_width),) * rank
    if _is_pair(pad_width):
        return (tuple(pad_width),) * rank
    if isinstance(pad_width, (tuple, list)) and len(pad_width) == rank:
        if all([_is_pair(pair) for pair in pad_width]):
            return tuple([tuple(pair) for pair in pad_width])
    return None


def _padded_type(array: Any, pad_width: Any, *args: Any, **options: Any) -> Any:
    pairs = zip(np.shape(array), _widths(pad_width, np.ndim(array)), strict=True)
    return np.empty([before + n + after for n, (before, after) in pairs], np.asarray(array).dtype)


def _extended(a: Any, axis: int, widths: tuple[int, int], mode: str, end: Any) -> Any:
    """By a ramp from each edge, or by a summary of each line."""
    if mode == "linear_ramp":
        edges = a[along(axis, a.ndim, slice(1))], a[along(axis, a.ndim, slice(-1, None))]
        shares = [spread(np.arange(width) / max(width, 1), axis, a.ndim) for width in widths]
        sides = [end + (edges[0] - end) * shares[0], end + (edges[1] - end) * np.flip(shares[1])]
    else:
        summary: Any = {"mean": np.mean, "median": np.median, "maximum": np.max, "minimum": np.min}[
            mode
        ]
        level = summary(a, axis, keepdims=True)
        sides = [np.full(with_length(a.shape, axis, width), level) for width in widths]
    return np.concatenate([sides[0], a, sides[1]], axis, dtype=a.dtype)


def _source(position: int, length: int, mode: str) -> int:
    """The element that a position beyond either end repeats."""
    if mode == "edge":
        return min(max(position, 0), length - 1)
    if mode == "wrap":
        return position % length
    period = 2 * length if mode == "symmetric" else max(2 * length - 2, 1)
    phase = position % period
    return min(phase, period - phase - (mode == "symmetric"))


def _turned(line: Any, first: Any, last: Any, reflections: int) -> Any:
    """Each odd reflection is a half turn about an end, and two of them make a step."""
    turned = 2 * last - line if reflections % 2 else line.copy()
    return turned + line.dtype.type(reflections - reflections % 2) * (last - first)


@composite(np.pad, result=_padded_type)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    array, fill = np.asarray(array), options.get("constant_values", 0)
    is_filled = mode == "constant" and len(options) == ("constant_values" in options)
    parity = options.get("reflect_type", "even") if mode in ("reflect", "symmetric") else None
    is_copied = mode in ("edge", "wrap", "reflect", "symmetric") and (
        not options
        or (len(options) == 1 and "reflect_type" in options and parity and array.dtype.kind in "fc")
    )
    widths = _widths(pad_width, array.ndim)
    is_ramp = mode == "linear_ramp" and len(options) == ("end_values" in options)
    is_summary = mode in ("mean", "median", "maximum", "minimum") and not options
    ends = options.get("end_values", 0)
    if widths and array.dtype.kind == "f" and (is_summary or is_ramp and np.ndim(ends) == 0):
        for k, pair in enumerate(widths):
            array = _extended(array, k, pair, mode, ends)
        return array
    if not (widths and (is_copied or is_filled and np.ndim(fill) == 0)):
        return _pad(array, pad_width, mode, **options)
    axes = tuple([(n, *pair) for n, pair in zip(array.shape, widths, strict=True)])
    for _, before, after in axes:
        if before < 0 or after < 0:
            raise ValueError("a width is negative")
    padded = np.empty(tuple([before + n + after for n, before, after in axes]), array.dtype)
    padded[...] = fill
    padded[tuple([slice(before, before + n) for n, before, _ in axes])] = array
    for axis, (n, before, after) in enumerate(axes if is_copied else ()):
        if n == 0 and before + after > 0:
            raise ValueError("an empty axis has nothing to pad with")
        for k in range(before + after):
            position = k - before if k < before else k - before + n
            line = padded[along(axis, array.ndim, before + _source(position, n, mode))]
            if parity == "odd":
                first, last = [padded[along(axis, array.ndim, before + end)] for end in (0, n - 1)]
                line = _turned(line, first, last, position // max(n - (mode == "reflect"), 1))
            padded[along(axis, array.ndim, before + position)] = line
    return padded
