"""Typed forms that let SciPy's source design a filter, or change a signal's rate."""

from typing import Any

import numpy as np
from scipy import signal
from scipy.signal import _polyutils, _signaltools

from adcompiler._library.engine import computed
from adcompiler._library.helpers import typed_helper
from adcompiler._library.numpy.axes import along, inexact
from adcompiler._library.registry import typed
from adcompiler._library.shortcuts import without_its_rule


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


_iirfilter_source = without_its_rule(signal.iirfilter)


def _sections(*args: Any) -> tuple[float, ...]:
    return tuple(signal.iirfilter(*args).ravel().tolist())


@typed(signal.iirfilter)
def _iirfilter(
    N: int,
    Wn: Any,
    rp: Any = None,
    rs: Any = None,
    btype: str = "band",
    analog: bool = False,
    ftype: str = "butter",
    output: str = "ba",
    fs: Any = None,
) -> Any:
    """Pairing poles with zeros cannot be typed, so sections are only made from constants."""
    args = N, Wn, rp, rs, btype, analog, ftype, output, fs
    if output != "sos":
        return _iirfilter_source(*args)
    return np.array(computed(_sections, *args)).reshape(-1, 6).copy()


def _cutoff(q: int) -> float:
    return 0.8 / q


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
    sos = signal.cheby1(8 if n is None else n, 0.05, computed(_cutoff, q), output="sos").astype(
        x.dtype
    )
    y = signal.sosfiltfilt(sos, x, axis) if zero_phase else signal.sosfilt(sos, x, axis)
    return y[along(axis, x.ndim, slice(None, None, q))]


typed_helper(_signaltools, "_output_len")(
    lambda taps, samples, up, down: ((samples - 1) * up + taps - 1) // down + 1
)
