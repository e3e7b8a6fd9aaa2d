"""Typed forms of the rules for sampled integrands. The tape goes through SciPy's source."""

from typing import Any

import numpy as np
from scipy import integrate

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.axes import inexact
from adcompiler._library.registry import typed


def _samples(y: Any, x: Any, dx: Any, axis: int, fewest: int) -> tuple[Any, Any]:
    """The values and the widths between them, along the last axis."""
    y = np.moveaxis(inexact(y), axis, -1)
    if y.shape[-1] < fewest:
        raise ValueError
    if x is None:
        return y, np.full(y.shape[-1] - 1, dx, np.result_type(y.real, dx))
    x = np.asarray(x)
    if x.ndim not in (1, y.ndim):
        raise ValueError
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    same_length(x.shape[-1], y.shape[-1])
    return y, np.diff(x)


@typed(integrate.cumulative_trapezoid, takes_complex=True)
def _cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    y, widths = _samples(y, x, dx, axis, 1)
    totals = np.cumsum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    if initial is not None:
        if initial != 0:
            raise ValueError
        totals = np.pad(totals, ((0, 0),) * (y.ndim - 1) + ((1, 0),))
    return np.moveaxis(totals, -1, axis)


@typed(integrate.simpson, takes_complex=True)
def _simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    y, widths = _samples(y, x, dx, axis, 3)
    if y.dtype.char not in "dD":
        raise NotImplementedError
    if not (np.all(widths > 0) or np.all(widths < 0)) or not np.isfinite(np.sum(y)):
        raise ValueError
    starts = 2 * np.arange((y.shape[-1] - 1) // 2)
    h, k = widths[..., starts], widths[..., starts + 1]
    ends = y[..., starts] * (2 - k / h) + y[..., starts + 2] * (2 - h / k)
    total = np.sum((h + k) / 6 * (ends + y[..., starts + 1] * ((h + k) ** 2 / (h * k))), -1)
    # An interval that is left over lies under the parabola through the last three points.
    h, k = widths[..., -2], widths[..., -1]
    last = (2 * k + 3 * h) / (h + k) * y[..., -1] + (k + 3 * h) / h * y[..., -2]
    last = k / 6 * (last - k * k / (h * (h + k)) * y[..., -3])
    return total + (1 - y.shape[-1] % 2) * last


@typed(integrate.romb, takes_complex=True)
def _romb(y: Any, dx: Any = 1.0, axis: int = -1) -> Any:
    """Richardson's extrapolation is linear, so it is done on the weights."""
    y = np.moveaxis(inexact(y), axis, -1)
    intervals, levels = y.shape[-1] - 1, 1
    while 1 << (levels - 1) < intervals:
        levels += 1
    if 1 << (levels - 1) != intervals or not np.isfinite(np.sum(y) + np.sum(dx)):
        raise ValueError
    weights = np.zeros((levels, y.shape[-1]))
    for level in range(levels):
        step = intervals >> level
        weights[level] = np.where(np.arange(y.shape[-1]) % step == 0, step, 0)
        weights[level, 0] = weights[level, -1] = step / 2
    for order in range(1, levels):
        weights[1:] += (weights[1:] - weights[:-1]) / (4.0**order - 1)
    return np.sum(y * weights[-1], -1) * dx
