"""Typed forms of the functions that fit polynomials to a signal, or resample it."""

from typing import Any

import numpy as np
from scipy import ndimage, signal

from adcompiler._library.numpy.axes import inexact
from adcompiler._library.registry import typed


def along_last(x: Any, axis: int) -> Any:
    """Doubles, with that axis last. Where inf and NaN spread depends on SciPy's own steps."""
    x = np.moveaxis(inexact(x), axis, -1)
    if x.dtype.char not in "dD":
        raise NotImplementedError
    if x.size == 0 or not np.isfinite(np.sum(x)):
        raise ValueError
    return x


def without_trend(x: Any, kind: Any) -> Any:
    if kind is False:
        return x
    if kind not in ("constant", "c", "linear", "l"):
        raise NotImplementedError
    x = x - np.mean(x, -1, keepdims=True)
    if kind in ("constant", "c"):
        return x
    if x.shape[-1] < 2:
        raise ValueError
    ramp = np.arange(x.shape[-1]) - (x.shape[-1] - 1) / 2
    return x - np.sum(x * ramp, -1, keepdims=True) * (ramp / (ramp @ ramp))


@typed(signal.detrend, takes_complex=True)
def _detrend(data: Any, axis: int = -1, type: str = "linear") -> Any:
    if type is False:
        raise ValueError
    return np.moveaxis(without_trend(along_last(data, axis), type), -1, axis)


def _fitting_weights(length: int, degree: int, deriv: int, delta: Any) -> Any:
    """Row i gives a derivative, at sample i of a window, of the polynomial that fits it best."""
    reach, powers = max(length // 2, 1), np.arange(degree + 1)
    places = (np.arange(length)[:, None] - length // 2) / reach
    factors = np.ones(degree + 1)
    for k in range(deriv):
        factors = factors * (powers - k) / (reach * delta)
    return (factors * places ** np.maximum(powers - deriv, 0)) @ np.linalg.pinv(places**powers)


@typed(signal.savgol_filter)
def _savgol_filter(
    x: Any,
    window_length: int,
    polyorder: int,
    deriv: int = 0,
    delta: Any = 1.0,
    axis: int = -1,
    mode: str = "interp",
    cval: Any = 0.0,
) -> Any:
    x, half = along_last(x, axis), window_length // 2
    if mode not in ("interp", "mirror", "constant", "nearest", "wrap"):
        raise ValueError
    if window_length % 2 == 0 or not 0 <= polyorder < window_length <= x.shape[-1] or deriv < 0:
        raise ValueError
    weights = _fitting_weights(window_length, polyorder, deriv, delta)
    y = ndimage.correlate1d(
        x, weights[half], -1, None, "constant" if mode == "interp" else mode, cval
    )
    if mode == "interp":
        y[..., :half] = x[..., :window_length] @ weights[:half].T
        y[..., x.shape[-1] - half :] = x[..., -window_length:] @ weights[half + 1 :].T
    return np.moveaxis(y, -1, axis)


@typed(signal.resample)
def _resample(x: Any, num: int, *, axis: int = 0) -> Any:
    x = along_last(x, axis)
    n, least = x.shape[-1], min(num, x.shape[-1])
    if num < 1:
        raise ValueError
    # The shorter signal's highest frequency stands for one term, and in the longer one for two.
    share = 2.0 if num < n else 0.5 if num > n else 1.0
    weights = np.where(2 * np.arange(least // 2 + 1) == least, share, 1.0) * (num / n)
    return np.moveaxis(np.fft.irfft(np.fft.rfft(x)[..., : len(weights)] * weights, num), -1, axis)


@typed(signal.medfilt)
def _medfilt(volume: Any, kernel_size: Any = None) -> Any:
    volume, size = np.asarray(volume), 3 if kernel_size is None else kernel_size
    if np.ndim(size):
        raise NotImplementedError
    if size % 2 != 1 or size > min(volume.shape):
        raise ValueError
    return ndimage.median_filter(volume, size, mode="constant")
