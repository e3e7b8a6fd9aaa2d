"""Convolutions and linear filters."""

from typing import Any

import numpy as np
from scipy import signal
from scipy.signal import _signaltools

from adcompiler._errors import Refusal
from adcompiler._library import results
from adcompiler._library.engine import is_known, is_less, is_modest, reshaped
from adcompiler._library.helpers import is_active
from adcompiler._library.numpy.axes import along, as_rows, axes_of, inexact, other_axes, with_rank
from adcompiler._library.numpy.elementwise.kernels import mulz
from adcompiler._library.numpy.fft import fast_length
from adcompiler._library.numpy.products.bilinear import zero_proof
from adcompiler._library.numpy.products.inner import correlation, finite
from adcompiler._library.numpy.shapes.views import is_one
from adcompiler._library.registry import Function, composite, primitive, typed
from adcompiler._library.shortcuts import by_general_formula, is_differentiated


def overlap(a: np.ndarray, b: np.ndarray, method: str, axes: Any) -> np.ndarray:
    """The "valid" convolution of `a` with `b`, which is no larger."""

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        dtype = np.result_type(a, b, np.float32)
        a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        if method == "fft":
            return signal.fftconvolve(a, b, "valid", axes)
        if method == "direct" and a.ndim == 2:
            return signal.convolve2d(a, b, "valid")
        return signal.convolve(a, b, "valid", method)

    return zero_proof(product, a, b)


def _reflected(x: np.ndarray, axes: Any = None) -> np.ndarray:
    return np.flip(x, axes).conj()


def _pulled(
    g: Any, own: Any, other: Any, method: str, axes: Any = None, leans_right: bool = False
) -> Any:
    """The cotangent of one operand of a convolution, whose result is the middle of the full one."""
    is_convolved = np.zeros(np.ndim(g), bool)
    is_convolved[... if axes is None else np.atleast_1d(axes)] = True
    sizes = zip(np.shape(own), np.shape(other), is_convolved, strict=True)
    full = np.zeros([m + n - 1 if is_summed else max(m, n) for m, n, is_summed in sizes], g.dtype)
    starts = (np.subtract(full.shape, g.shape) + leans_right) // 2
    full[tuple(map(slice, starts, starts + g.shape))] = g
    return overlap(full, _reflected(other, axes), method, axes)


def _directly(a: Any, b: Any, mode: str, leans_right: bool = False) -> Any:
    """A convolution as a sum of shifted copies of `a`."""
    if a.ndim != b.ndim or a.ndim == 0 or np.result_type(a, b).kind == "b":
        raise NotImplementedError
    if mode == "valid" and any([is_less(n, m) for n, m in zip(a.shape, b.shape, strict=True)]):
        a, b = b, a
    if mode == "valid" and any([is_less(n, m) for n, m in zip(a.shape, b.shape, strict=True)]):
        raise NotImplementedError
    return correlation(
        np.pad(a, [_margins(m, mode, leans_right) for m in b.shape]), np.flip(finite(b))
    )


def _margins(length: int, mode: str, leans_right: bool) -> tuple[int, int]:
    reach, before = length - 1, (length - leans_right) // 2
    return {"valid": (0, 0), "same": (before, reach - before), "full": (reach, reach)}[mode]


def _is_short(kernel: Any) -> bool:
    return is_modest(kernel.size) if kernel.ndim == 1 else is_known(kernel.size)


def _by_spectra(a: Any, b: Any, mode: str, axes: tuple[int, ...]) -> Any:
    if a.ndim != b.ndim or not axes or np.finfo(a.dtype).bits != np.finfo(b.dtype).bits:
        raise NotImplementedError
    gaps = [(a.shape[k] - b.shape[k]) * (min(a.shape[k], b.shape[k]) > 1) for k in axes]
    is_mixed = mode == "valid" and min(gaps) < 0 < max(gaps)
    if is_mixed or a.size == 0 or b.size == 0 or not np.isfinite(np.sum(a) + np.sum(b)):
        raise ValueError
    lengths = [fast_length(a.shape[k] + b.shape[k] - 1) for k in axes]
    is_complex = np.iscomplexobj(a) or np.iscomplexobj(b)
    there, back = (np.fft.fftn, np.fft.ifftn) if is_complex else (np.fft.rfftn, np.fft.irfftn)
    found = back(there(a, lengths, axes) * there(b, lengths, axes), lengths, axes)
    for k in axes_of(a.ndim, None) if mode == "same" else axes:
        m, n = a.shape[k], b.shape[k]
        full = m + n - 1 if k in axes else found.shape[k]
        kept = {"full": full, "same": m, "valid": abs(m - n) + 1}[mode]
        found = found[along(k, a.ndim, slice((full - kept) // 2, (full - kept) // 2 + kept))]
    return found.copy()


def _convolve(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    """A long kernel is left to the Fourier transform, which also spreads inf and NaN everywhere."""
    a, b = np.asarray(in1), np.asarray(in2)
    if method == "fft" and a.dtype.kind in "fc" and not _is_short(b):
        return _by_spectra(a, inexact(b), mode, axes_of(b.ndim, None))
    if method != "direct":
        if method not in ("auto", "fft"):
            raise NotImplementedError
        if not np.isfinite(np.sum(a) + np.sum(b)):
            raise ArithmeticError
        if not _is_short(b):
            if method == "fft" or a.dtype.kind not in "fc" or b.dtype.kind not in "fc":
                raise NotImplementedError
            shape = _convolution_type(a, b, mode).shape
            if _signaltools._fftconv_faster(a, b, mode):
                return reshaped(_by_spectra(a, b, mode, axes_of(b.ndim, None)), shape).copy()
            return reshaped(_directly(a, b, mode), shape).copy()
    return _directly(a, b, mode)


def _fftconvolve(in1: Any, in2: Any, mode: str = "full", axes: Any = None) -> Any:
    a, b = inexact(in1), inexact(in2)
    if all([is_one(b.shape[k]) for k in other_axes(b.ndim, axes)]) and _is_short(b):
        return _convolve(a, b, mode, "fft")
    return _by_spectra(a, b, mode, axes_of(b.ndim, axes))


def _convolution_type(
    in1: Any, in2: Any, mode: str = "full", axes: Any = None, **options: Any
) -> Any:
    shape = list(np.shape(in1))
    for k, m in enumerate(np.shape(in2) if mode != "same" else ()):
        low, high = (shape[k], m) if is_less(shape[k], m) else (m, shape[k])
        is_summed = k in axes_of(len(shape), axes)
        shape[k] = high + is_summed * (low - 1 if mode == "full" else 1 - low)
    return np.zeros(shape, results.float_type(in1, in2))


primitive(
    overlap,
    lambda g, y, a, b, method, axes: _pulled(g, a, b, method, axes),
    lambda g, y, a, b, method, axes: overlap(_reflected(a, axes), g, method, axes),
)
primitive(
    signal.convolve,
    lambda g, y, in1, in2, mode="full", method="auto": _pulled(g, in1, in2, method),
    lambda g, y, in1, in2, mode="full", method="auto": _pulled(g, in2, in1, method),
    typed=_convolve,
    result=lambda in1, in2, mode="full", method="auto": _convolution_type(in1, in2, mode).astype(
        np.result_type(np.asarray(in1), np.asarray(in2))
    ),
)
primitive(
    signal.fftconvolve,
    lambda g, y, in1, in2, mode="full", axes=None: _pulled(g, in1, in2, "fft", axes),
    lambda g, y, in1, in2, mode="full", axes=None: _pulled(g, in2, in1, "fft", axes),
    also=(signal.oaconvolve,),
    typed=_fftconvolve,
    result=_convolution_type,
)


@composite(signal.correlate)
def correlate(in1: Any, in2: Any, mode: str = "full", method: str = "auto") -> Any:
    return signal.convolve(in1, _reflected(np.asarray(in2)), mode, method)


def planar(a: Any, b: Any, mode: str, is_correlation: bool) -> np.ndarray:
    """A convolution. As a correlation, an even kernel's "same" part starts one element later."""
    if is_correlation:
        return signal.correlate2d(a, _reflected(b), mode)
    return signal.convolve2d(a, b, mode)


primitive(
    planar,
    lambda g, y, a, b, mode, is_correlation: _pulled(g, a, b, "direct", None, is_correlation),
    lambda g, y, a, b, mode, is_correlation: _pulled(g, b, a, "direct", None, is_correlation),
    typed=_directly,
)


def _in_the_plane(is_correlation: bool) -> Function:
    def definition(
        in1: Any, in2: Any, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
    ) -> Any:
        a, b = np.asarray(in1), np.asarray(in2)
        if (
            "c" in a.dtype.kind + b.dtype.kind
            and is_correlation
            and mode == "valid"
            and a.size < b.size
        ):
            # SciPy swaps them without conjugating the result.
            raise Refusal("cannot differentiate this complex correlate2d", "Put the larger first.")
        if a.ndim != 2:
            raise ValueError("the arrays must have two dimensions")
        b = _reflected(b) if is_correlation else b
        is_filled = boundary in ("fill", "pad")
        if not is_filled and boundary not in ("wrap", "circular", "symm", "symmetric"):
            raise ValueError(f"boundary must be 'fill', 'wrap' or 'symm', not {boundary!r}")
        is_zero = is_known(fillvalue) and not (is_active(fillvalue) or fillvalue)
        if mode not in ("full", "same") or (is_filled and is_zero):
            return planar(a, b, mode, is_correlation)
        widths = [_margins(length, mode, is_correlation) for length in b.shape]
        if is_filled:
            is_outside = np.pad(np.zeros(a.shape, bool), widths, constant_values=True)
            fill = np.asarray(fillvalue, np.result_type(a, b))
            return planar(np.where(is_outside, fill, np.pad(a, widths)), b, "valid", False)
        padded = np.pad(a, widths, "symmetric" if boundary.startswith("symm") else "wrap")
        return planar(padded, b, "valid", False)

    return definition


composite(signal.convolve2d)(_in_the_plane(False))
composite(signal.correlate2d)(_in_the_plane(True))


def filtered(b: np.ndarray, a: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Solves a * y = b * x along the last axis, from rest."""
    return signal.lfilter(b, a, x)


def _backwards(b: Any, a: Any, g: Any) -> Any:
    return filtered(b.conj(), a.conj(), g[..., ::-1])[..., ::-1]


def _at_lags(g: Any, a: Any, x: Any, count: int) -> Any:
    spread, length = _backwards(np.ones(1, a.dtype), a, g), x.shape[-1]
    x = x.conj()
    return np.array(
        [np.sum(mulz(spread[..., lag:], x[..., : max(length - lag, 0)])) for lag in range(count)]
    )


def _by_recurrence(b: Any, a: Any, x: Any) -> Any:
    dtype, order = np.result_type(b, a, x), len(a) - 1
    if dtype.kind != "f":
        raise NotImplementedError
    if a[0] == 0 or x.size == 0:
        raise ValueError
    b, a = np.asarray(b, dtype) / a[0], np.asarray(a, dtype) / a[0]
    inputs = correlation(np.pad(as_rows(x, -1), ((0, 0), (len(b) - 1, 0))), b[None, ::-1])
    outputs = np.zeros((len(inputs), order + x.shape[-1]), dtype)
    for given, found in zip(inputs, outputs, strict=True):
        for n in range(len(given)):
            total = given[n]
            for k in range(order):
                total -= a[order - k] * found[n + k]
            found[n + order] = total
    if not np.isfinite(np.sum(outputs)):
        raise ArithmeticError  # where inf turns to NaN depends on the order of the arithmetic
    return reshaped(outputs[:, order:], x.shape)


primitive(
    filtered,
    lambda g, y, b, a, x: _at_lags(g, a, x, len(b)),
    lambda g, y, b, a, x: -_at_lags(g, a, y, len(a)),
    lambda g, y, b, a, x: _backwards(b, a, g),
    typed=_by_recurrence,
)


@composite(signal.lfilter)
def lfilter(b: Any, a: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    b, a, x = np.atleast_1d(b), np.atleast_1d(a), np.moveaxis(np.asarray(x), axis, -1)
    y = filtered(b, a, x)
    if zi is None:
        return np.moveaxis(y, -1, axis)
    zi, length, order = np.moveaxis(np.asarray(zi), axis, -1), x.shape[-1], max(len(a), len(b)) - 1
    if zi.ndim != x.ndim or zi.shape[-1] != order:
        raise ValueError(f"zi must have x's rank, and {order} elements along the axis")
    # The state is one more input, which the first samples use up.
    pending = np.zeros((*x.shape[:-1], length + order), np.result_type(y, zi))
    pending[..., :order] = zi
    y = y + filtered(a[:1], a, pending[..., :length])
    for coefficients, samples in ((b / a[0], x), (-a / a[0], y)):
        for lag in range(1, len(coefficients)):
            start = max(length - lag, 0)
            pending[..., start + lag : length + lag] += coefficients[lag] * samples[..., start:]
    return np.moveaxis(y, -1, axis), np.moveaxis(pending[..., length:], -1, axis)


@composite(signal.sosfilt)
def sosfilt(sos: Any, x: Any, axis: int = -1, zi: Any = None) -> Any:
    sos = np.atleast_2d(sos)
    if sos.ndim != 2 or sos.shape[1] != 6 or np.any(sos[:, 3] != 1):
        raise ValueError("sos must have the shape (sections, 6), and ones in its fourth column")
    states = []
    for number, section in enumerate(sos):
        b, a = section[:3], np.concatenate([np.ones(1, sos.dtype), section[4:]])
        if zi is None:
            x = lfilter(b, a, x, axis)
        else:
            x, state = lfilter(b, a, x, axis, zi[number])
            states.append(state)
    return x if zi is None else (x, np.stack(states))


by_general_formula(signal.lfilter_zi)  # which normalises the filter unless a[0] is 1


@composite(signal.upfirdn)
def upfirdn(
    h: Any,
    x: Any,
    up: int = 1,
    down: int = 1,
    axis: int = -1,
    mode: str = "constant",
    cval: Any = 0,
) -> Any:
    if mode != "constant" or cval != 0 or is_differentiated(cval):
        raise Refusal("cannot differentiate upfirdn unless zeros extend the signal")
    h, x = np.asarray(h), np.moveaxis(np.asarray(x), axis, -1)
    if h.ndim != 1 or len(h) == 0 or up < 1 or down < 1:
        raise ValueError("h must be a vector that is not empty, and up and down at least 1")
    spaced = np.zeros((*x.shape[:-1], (x.shape[-1] - 1) * up + 1), np.result_type(h, x, np.float32))
    spaced[..., ::up] = x
    full = signal.convolve(spaced, with_rank(h.astype(spaced.dtype), x.ndim), method="direct")
    return np.moveaxis(full[..., ::down], -1, axis)


@typed(signal.lfilter_zi)
def _lfilter_zi(b: Any, a: Any) -> Any:
    """The state in which a constant input of 1 leaves the filter."""
    b, a = inexact(np.atleast_1d(b)), inexact(np.atleast_1d(a))
    if a.ndim != 1 or b.ndim != 1 or a[0] == 0 or np.sum(a) == 0:
        raise ValueError
    length = len(b) if is_less(len(a), len(b)) else len(a)
    b, a = [np.pad(c, (0, length - len(c))) / a[0] for c in (b, a)]
    return np.cumsum((b - a * (np.sum(b) / np.sum(a)))[:0:-1])[::-1]


@typed(signal.filtfilt)
def _filtfilt(
    b: Any, a: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None
) -> Any:
    zi = signal.lfilter_zi(b, a)
    padlen = 3 * (len(zi) + 1) if padlen is None else padlen
    return _both_ways(lambda y: lfilter(b, a, y, -1, zi * y[..., :1]), x, axis, padtype, padlen)


@typed(signal.sosfilt_zi)
def _sosfilt_zi(sos: Any) -> Any:
    sos = inexact(sos)
    if sos.ndim != 2 or sos.shape[1] != 6 or not np.isfinite(np.sum(sos)):
        raise ValueError
    states, gain = np.zeros((len(sos), 2), sos.dtype), sos.dtype.type(1)
    for k, section in enumerate(sos):
        states[k] = gain * signal.lfilter_zi(section[:3], section[3:])
        gain *= np.sum(section[:3]) / np.sum(section[3:])
    return states


@typed(signal.sosfiltfilt)
def _sosfiltfilt(sos: Any, x: Any, axis: int = -1, padtype: Any = "odd", padlen: Any = None) -> Any:
    sos = np.atleast_2d(sos)
    zi = np.expand_dims(signal.sosfilt_zi(sos), tuple(range(1, np.ndim(x))))
    unused = int(min(np.sum(sos[:, 2] == 0), np.sum(sos[:, 5] == 0)))
    padlen = 3 * (2 * len(sos) + 1 - unused) if padlen is None else padlen
    return _both_ways(lambda y: sosfilt(sos, y, -1, zi * y[..., :1]), x, axis, padtype, padlen)


def _both_ways(from_steady_state: Function, x: Any, axis: int, padtype: Any, padlen: int) -> Any:
    x, edge = np.moveaxis(np.asarray(x), axis, -1), 0 if padtype is None else padlen
    if x.shape[-1] <= edge or padtype not in ("odd", "even", "constant", None):
        raise ValueError
    widths = ((0, 0),) * (x.ndim - 1) + ((edge, edge),)
    y, level = np.pad(x, widths, "reflect"), np.pad(x, widths, "edge")
    y = level if padtype == "constant" else 2 * level - y if padtype == "odd" else y
    for _ in (1, 2):
        y = from_steady_state(y)[0][..., ::-1]
    return np.moveaxis(y[..., edge : edge + x.shape[-1]], -1, axis)
