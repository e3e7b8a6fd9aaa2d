"""Typed forms that let SciPy's source design a filter, or change a signal's rate."""

from typing import Any

import numpy as np
from scipy import signal
from scipy.signal import _polyutils, _signaltools

from adcompiler._library.engine import computed
from adcompiler._library.helpers import typed_helper
from adcompiler._library.numpy.axes import along, inexact
from adcompiler._library.registry import typed


@typed_helper(_polyutils, "poly")
def _with_roots(seq_of_zeros: Any, *, xp: Any) -> Any:
    """The coefficients of a real filter, whose complex roots come in pairs."""
    roots = inexact(np.atleast_1d(seq_of_zeros))
    if np.iscomplexobj(roots) and np.any(np.sort(roots.imag) != np.sort(-roots.imag)):
        raise ValueError
    coefficients = np.zeros(len(roots) + 1, roots.dtype)
    coefficients[0] = 1
    for root in roots:
        coefficients[1:] -= root * coefficients[:-1]
    return coefficients.real.copy()


def _sections(order: int, q: int) -> tuple[float, ...]:
    return tuple(signal.cheby1(order, 0.05, 0.8 / q, output="sos").ravel().tolist())


@typed(signal.decimate)
def _decimate(
    x: Any, q: int, n: Any = None, ftype: str = "iir", axis: int = -1, zero_phase: bool = True
) -> Any:
    x = inexact(x)
    if ftype == "fir" and zero_phase:
        taps = signal.firwin((20 * q if n is None else n) + 1, 1.0 / q, window="hamming")
        return signal.resample_poly(x, 1, q, axis, taps.astype(x.dtype))
    if ftype != "iir":
        raise NotImplementedError
    sos = np.array(computed(_sections, 8 if n is None else n, q), x.dtype).reshape(-1, 6)
    y = signal.sosfiltfilt(sos, x, axis) if zero_phase else signal.sosfilt(sos, x, axis)
    return y[along(axis, x.ndim, slice(None, None, q))]


typed_helper(_signaltools, "_output_len")(
    lambda taps, samples, up, down: ((samples - 1) * up + taps - 1) // down + 1
)
