"""Short definitions of functions that models call in loops, for native code to inline.

NumPy's own source would give the same gradients, but only on the tape.
"""

import importlib
import math
from typing import Any

import numpy as np

from adcompiler._library.engine import reshaped, same_length
from adcompiler._library.numpy.axes import along, axes_of, flat, inexact, spread, with_length
from adcompiler._library.registry import composite, typed

# From NumPy 2.5, `cond` has its own way to the singular values.
_OWN_SVDVALS = getattr(importlib.import_module("numpy.linalg._linalg"), "_cond_svdvals", None)


@composite(np.linalg.svdvals, *filter(None, [_OWN_SVDVALS]))
def svdvals(x: Any, /) -> Any:
    return np.linalg.svd(x, compute_uv=False)


@typed(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = np.asarray(a)
    if n == 0:
        return a
    if prepend is not None or append is not None:
        parts = [x for x in (prepend, a, append) if x is not None]
        edge = with_length(a.shape, axis, 1)
        a = np.concatenate([x if np.ndim(x) else np.full(edge, x) for x in parts], axis)
    if n < 0:
        raise ValueError
    for _ in tuple(range(n)):
        later, earlier = a[along(axis, a.ndim, slice(1, None))], a[along(axis, a.ndim, slice(-1))]
        a = later != earlier if a.dtype == np.bool_ else later - earlier
    return a


@typed(np.ediff1d)
def _ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = flat(ary)[1:] - flat(ary)[:-1]
    parts = [x for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate(parts, None, dtype=steps.dtype)


@typed(np.unwrap)
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    out, half = np.array(p), period / 2
    if out.dtype.kind != "f":
        raise NotImplementedError
    steps = np.diff(out, axis=axis)
    wrapped = np.mod(steps + half, period) - half
    wrapped = np.where((wrapped == -half) & (steps > 0), half, wrapped)
    is_small = np.abs(steps) < (half if discont is None else discont)
    out[along(axis, out.ndim, slice(1, None))] += np.where(is_small, 0, wrapped - steps).cumsum(
        axis
    )
    return out


@composite(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = np.asarray(y)
    if x is not None and np.ndim(x) == 1:
        dx = spread(np.diff(x), axis, y.ndim)
    elif x is not None:
        dx = np.diff(x, axis=axis)
    pairs = y[along(axis, y.ndim, slice(1, None))] + y[along(axis, y.ndim, slice(None, -1))]
    return np.sum(dx * pairs / 2.0, axis)


def _slopes(f: Any, grid: Any, axis: int, edge_order: int) -> Any:
    """Of the parabola through each point and its neighbours, or of a line at the ends."""
    if edge_order not in (1, 2) or f.shape[axis] <= edge_order:
        raise ValueError("edge_order must be 1 or 2, and less than the number of points")
    f = np.moveaxis(f, axis, 0)
    slopes = np.empty(f.shape, f.dtype)
    if np.ndim(grid):
        same_length(*np.shape(grid), len(f))  # type: ignore[call-arg]
        steps = spread(np.diff(inexact(grid)), 0, f.ndim)
        chords = (f[1:] - f[:-1]) / steps
        bends = (chords[1:] - chords[:-1]) / (steps[1:] + steps[:-1])
        slopes[1:-1] = chords[:-1] + bends * steps[:-1]
    else:
        steps = (grid, grid)
        slopes[1:-1] = (f[2:] - f[:-2]) / (2.0 * grid)
    first, last = (f[1] - f[0]) / steps[0], (f[-1] - f[-2]) / steps[-1]
    slopes[0] = first if edge_order == 1 else 2 * first - slopes[1]
    slopes[-1] = last if edge_order == 1 else 2 * last - slopes[-2]
    return np.moveaxis(slopes, 0, axis)


@composite(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: Any = 1) -> Any:
    f = inexact(f)
    axes = axes_of(f.ndim, axis)
    is_shared = len(varargs) == 0 or (len(varargs) == 1 and np.ndim(varargs[0]) == 0)
    grids = (varargs or (1.0,)) * len(axes) if is_shared else varargs
    if len(grids) != len(axes):
        raise TypeError("give one spacing, or one for each axis")
    found = tuple([_slopes(f, grid, k, edge_order) for grid, k in zip(grids, axes, strict=True)])
    return found[0] if len(found) == 1 else found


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


@typed(np.kaiser)
def _kaiser(M: int, beta: Any) -> Any:
    if M < 2:
        raise ValueError
    half = (M - 1) / 2.0
    return np.i0(beta * np.sqrt(1 - ((np.arange(M) - half) / half) ** 2.0)) / np.i0(float(beta))


@typed(np.linalg.tensorsolve)
def _tensorsolve(a: Any, b: Any) -> Any:
    a, shape = np.asarray(a), np.shape(a)[np.ndim(b) :]
    if not shape:
        raise NotImplementedError
    x = np.linalg.solve(reshaped(a, (np.size(b), math.prod(shape))), flat(b))
    return reshaped(x, shape).copy()
