"""Short definitions of functions that models call in loops, for native code to inline.

NumPy's own source would give the same gradients, but only in the interpreter.
"""

import importlib
import inspect
from typing import Any

import numpy as np

from adcompiler._library.registry import composite
from adcompiler._library.shortcuts import without_shortcuts

# Native code calls these without giving up its loops, since a rule says that they only compute.
_PURE = """
    angle unwrap logspace geomspace vander rot90 rollaxis dstack insert delete array_split hsplit
    vsplit dsplit diagflat select median quantile percentile cov corrcoef ediff1d nanprod nanmax
    nanmin nancumsum nancumprod nanquantile nanpercentile polyfit polyder polyint polyadd polysub
    tensordot linalg.multi_dot linalg.tensorinv linalg.tensorsolve linalg.cond linalg.tensordot
    linalg.vector_norm linalg.matrix_norm linalg.cross linalg.trace linalg.diagonal linalg.vecdot
    fft.fftshift fft.ifftshift fft.hfft fft.irfft2 fft.irfftn
"""


for _name in _PURE.split():
    _module, _, _member = _name.rpartition(".")
    _function = getattr(getattr(np, _module) if _module else np, _member)
    composite(_function)(inspect.unwrap(_function))

_average, _gradient = inspect.unwrap(np.average), inspect.unwrap(np.gradient)
_pad = inspect.unwrap(np.pad)


def _along(axis: int, rank: int, index: Any) -> tuple[Any, ...]:
    if not -rank <= axis < rank:
        raise np.exceptions.AxisError(axis, rank)
    return (*(slice(None),) * (axis % rank), index)


def _with_rank(a: Any, rank: int) -> Any:
    return np.expand_dims(a, tuple(range(rank - np.ndim(a))))


@composite(np.fliplr)
def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


@composite(np.flipud)
def flipud(m: Any) -> Any:
    return np.flip(m, 0)


@composite(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Any, /) -> Any:
    return np.swapaxes(x, -1, -2)


# From NumPy 2.5, `cond` has its own way to the singular values.
_OWN_SVDVALS = getattr(importlib.import_module("numpy.linalg._linalg"), "_cond_svdvals", None)


@composite(np.linalg.svdvals, *filter(None, [_OWN_SVDVALS]))
def svdvals(x: Any, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)


@composite(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@composite(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: Any = False, *, keepdims: Any = False
) -> Any:
    axis = tuple(axis) if isinstance(axis, list) else axis
    if weights is None and not returned:
        return np.mean(a, axis, keepdims=keepdims)
    a = np.asarray(a)
    if returned or a.dtype.kind != "f" or a.shape != np.shape(weights):
        return _average(a, axis, weights, returned, keepdims=keepdims)
    weights = np.asarray(weights, np.result_type(a, np.asarray(weights)))
    total = np.sum(weights, axis, keepdims=keepdims)
    if np.any(total == 0):
        raise ZeroDivisionError("the weights sum to zero")
    return np.sum(a * weights, axis, keepdims=keepdims) / total


@composite(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    if x is not None and np.ndim(x) == 1:
        dx = np.expand_dims(np.diff(x), tuple([k for k in range(y.ndim) if k != axis % y.ndim]))
    elif x is not None:
        dx = np.diff(x, axis=axis)
    pairs = y[_along(axis, y.ndim, slice(1, None))] + y[_along(axis, y.ndim, slice(None, -1))]
    return np.sum(dx * pairs / 2.0, axis)


def _slopes(f: Any, step: Any, axis: int) -> Any:
    if f.shape[axis] < 2:
        raise ValueError("a gradient needs at least two points")

    def at(index: Any) -> Any:
        return _along(axis, f.ndim, index)

    slopes = np.empty(f.shape, f.dtype)
    slopes[at(slice(1, -1))] = (f[at(slice(2, None))] - f[at(slice(None, -2))]) / (2.0 * step)
    slopes[at(0)] = (f[at(1)] - f[at(0)]) / step
    slopes[at(-1)] = (f[at(-1)] - f[at(-2)]) / step
    return slopes


@composite(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = np.asarray(f)
    axes = tuple(range(f.ndim)) if axis is None else (axis,)
    steps = varargs if len(varargs) > 1 else (varargs or (1.0,)) * len(axes)
    is_even = len(steps) == len(axes) and all([np.ndim(step) == 0 for step in steps])
    is_simple = axis is None or isinstance(axis, int)
    if not (is_even and is_simple and edge_order == 1 and f.dtype.kind == "f"):
        # NumPy takes an evenly spaced grid as its first step alone.
        return without_shortcuts(_gradient, f, *varargs, axis=axis, edge_order=edge_order)
    found = tuple([_slopes(f, step, k) for step, k in zip(steps, axes, strict=True)])
    return found[0] if len(found) == 1 else found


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


def _source(position: int, length: int, mode: str) -> int:
    """The element that a position beyond either end repeats."""
    if mode == "edge":
        return min(max(position, 0), length - 1)
    if mode == "wrap":
        return position % length
    period = 2 * length if mode == "symmetric" else max(2 * length - 2, 1)
    phase = position % period
    return min(phase, period - phase - (mode == "symmetric"))


@composite(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    array, fill = np.asarray(array), options.get("constant_values", 0)
    is_filled = mode == "constant" and len(options) == ("constant_values" in options)
    is_copied = mode in ("edge", "wrap", "reflect", "symmetric") and not options
    widths = _widths(pad_width, array.ndim)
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
            line = padded[_along(axis, array.ndim, before + _source(position, n, mode))]
            padded[_along(axis, array.ndim, before + position)] = line
    return padded


@composite(np.tile)
def tile(A: Any, reps: Any) -> Any:
    reps = (reps,) if np.ndim(reps) == 0 else tuple(reps)
    a = _with_rank(A, len(reps))
    reps = (1,) * (a.ndim - len(reps)) + reps
    paired = tuple([n for k in range(a.ndim) for n in (reps[k], a.shape[k])])
    copies = np.broadcast_to(np.expand_dims(a, tuple(range(0, 2 * a.ndim, 2))), paired).copy()
    return copies.reshape(tuple([reps[k] * a.shape[k] for k in range(a.ndim)]))


@composite(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be 'xy' or 'ij'")
    lines, axes = tuple([np.ravel(x) for x in xi]), tuple(range(len(xi)))
    places = (1, 0, *axes[2:]) if indexing == "xy" and len(xi) > 1 else axes
    shape = tuple([len(lines[k]) for k in places])
    grids = [np.expand_dims(lines[k], tuple([j for j in axes if j != places[k]])) for k in axes]
    grids = [grid if sparse else np.broadcast_to(grid, shape) for grid in grids]
    return tuple([grid.copy() if copy else grid for grid in grids])


@composite(np.kron)
def kron(a: Any, b: Any) -> Any:
    rank = max(np.ndim(a), np.ndim(b))
    a, b = _with_rank(a, rank), _with_rank(b, rank)
    odd, even = tuple(range(1, 2 * rank, 2)), tuple(range(0, 2 * rank, 2))
    blocks = np.expand_dims(a, odd) * np.expand_dims(b, even)
    return blocks.reshape(tuple([a.shape[k] * b.shape[k] for k in range(rank)]))


@composite(np.linalg.matrix_power)
def matrix_power(a: Any, n: Any) -> Any:
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError("only square matrices have powers")
    if not isinstance(n, (int, np.integer)):
        raise TypeError("the exponent must be an integer")
    if n == 0:
        return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    square = result = np.linalg.inv(a) if n < 0 else a
    remaining = abs(int(n)) - 1
    while remaining:
        if remaining % 2:
            result = result @ square
        remaining = remaining // 2
        if remaining:
            square = square @ square
    return result
