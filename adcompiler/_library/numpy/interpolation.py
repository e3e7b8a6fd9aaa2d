"""Linear interpolation in a table."""

from typing import Any

import numpy as np

from adcompiler._library.registry import composite


@composite(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp = np.asarray(x, np.float64), np.asarray(xp, np.float64)
    fp = np.asarray(fp, np.result_type(np.asarray(fp), np.float64))
    if xp.ndim != 1 or xp.shape != fp.shape or len(xp) == 0:
        raise ValueError("xp and fp must be vectors of the same length, and not empty")
    if period is not None:
        if period == 0:
            raise ValueError("the period must not be zero")
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp, kind="stable")
        xp, fp = xp[order], fp[order]
        xp = np.concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = np.concatenate([fp[-1:], fp, fp[:1]])
    # A knot takes the slope on its right, and the last knot that on its left.
    last = len(xp) - 1
    low = np.clip(np.searchsorted(xp, x, side="right") - 1, 0, max(last - 1, 0))
    high = np.minimum(low + 1, last)
    x0, x1, f0, f1 = xp[low], xp[high], fp[low], fp[high]
    fraction = np.where(x0 == x1, 1, (x - x0) / np.where(x0 == x1, 1, x1 - x0))
    with np.errstate(invalid="ignore"):
        # Beside an infinite value only the knots themselves are finite.
        unbounded = np.where(x == x1, f1, np.where(x == x0, f0, f0 + f1))
        inside = np.where(np.isfinite(f1 - f0), f0 + fraction * (f1 - f0), unbounded)
    inside = np.where(np.isnan(x) & (last > 0), x, inside)
    inside = np.where(x > xp[last], fp[last] if right is None else right, inside)
    return np.where(x < xp[0], fp[0] if left is None else left, inside)[()]
