"""Typed forms of the spectra of signals and filters. The tape goes through SciPy's source."""

from typing import Any

import numpy as np
from scipy import signal

from adcompiler._library.engine import same_length
from adcompiler._library.numpy.axes import inexact
from adcompiler._library.registry import folded, typed
from adcompiler._library.scipy.signal.smoothing import along_last, without_trend

_COSINE_WEIGHTS = {
    "boxcar": (1.0,),
    "hann": (0.5, -0.5),
    "hamming": (0.54, -0.46),
    "blackman": (0.42, -0.5, 0.08),
}


@folded
def _cosine_weights(window: Any) -> Any:
    return _COSINE_WEIGHTS.get(window.removesuffix("_periodic")) if type(window) is str else None


def _window(window: Any, length: int) -> Any:
    """A periodic one, if it is given by name."""
    if not isinstance(window, (str, tuple)):
        same_length(*np.shape(window), length)  # type: ignore[call-arg]
        return np.asarray(window, float)
    if length < 2:
        raise ValueError
    if isinstance(window, tuple) and window[0] in ("tukey", "tukey_periodic"):
        if not 0 < window[1] < 1:
            raise ValueError
        inward = np.minimum(np.arange(length), length - np.arange(length)) / length
        return 0.5 - 0.5 * np.cos(np.pi * np.minimum(2 * inward / window[1], 1))
    if (weights := _cosine_weights(window)) is None:
        raise NotImplementedError
    angles = 2 * np.pi / length * np.arange(length)
    return sum([weight * np.cos(k * angles) for k, weight in enumerate(weights)])


@typed(signal.get_window)
def _get_window(
    window: Any, Nx: int, fftbins: bool = True, *, xp: Any = None, device: None = None
) -> Any:
    name = window[0] if isinstance(window, tuple) else window
    if not isinstance(name, str) or (name.endswith("_periodic") and not fftbins):
        raise NotImplementedError
    if name == "kaiser" and isinstance(window, tuple):
        if Nx < 2:
            raise ValueError
        return np.kaiser(Nx + bool(fftbins), *window[1:])[:Nx]
    if fftbins:
        return _window(window, Nx)
    period = _window(window, Nx - 1)
    return np.concatenate([period, period[:1]])


class _Segments:
    """How a real signal is cut up and tapered."""

    def __init__(self, window: Any, nperseg: Any, noverlap: Any, nfft: Any, parts: int = 2) -> None:
        if nperseg is None:
            nperseg = 256 if isinstance(window, (str, tuple)) else len(window)
        self.taper, self.nfft = _window(window, nperseg), nperseg if nfft is None else nfft
        self.hop = nperseg - (nperseg // parts if noverlap is None else noverlap)
        if self.nfft < nperseg or not 0 < self.hop <= nperseg:
            raise ValueError

    def spectra(self, x: Any, detrend: Any) -> Any:
        """The last two axes are time and frequency."""
        if x.shape[-1] < len(self.taper):
            raise ValueError
        starts = self.hop * np.arange((x.shape[-1] - len(self.taper)) // self.hop + 1)
        pieces = x[..., starts[:, None] + np.arange(len(self.taper))]
        return np.fft.rfft(without_trend(pieces, detrend) * self.taper, self.nfft)

    def scale(self, scaling: str, fs: Any) -> Any:
        """Of a squared spectrum."""
        if scaling not in ("density", "spectrum"):
            raise ValueError
        return 1 / (
            fs * (self.taper @ self.taper) if scaling == "density" else self.taper.sum() ** 2
        )

    def power(self, first: Any, second: Any, scaling: str, fs: Any) -> Any:
        """With that of the negative frequencies added. With no `second`, it is real."""
        doubled = 2 * np.arange(first.shape[-1])
        weights = np.where((doubled == 0) | (doubled == self.nfft), 1, 2) * self.scale(scaling, fs)
        if second is None:
            return (first.real**2 + first.imag**2) * weights
        return np.conj(first) * second * weights

    def frequencies(self, fs: Any) -> Any:
        if not fs > 0:
            raise ValueError
        return np.fft.rfftfreq(self.nfft, 1 / fs)


@typed(signal.csd)
def _csd(
    x: Any,
    y: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    *,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    if np.array_equal(x, y):
        raise ValueError  # for one array given twice, SciPy's result is real
    options = _Segments(window, nperseg, noverlap, nfft), fs, detrend, scaling, axis
    same_length(np.shape(x)[axis], np.shape(y)[axis])
    return _averaged(x, y, *options)


def _averaged(
    x: Any, y: Any, cut: _Segments, fs: Any, detrend: Any, scaling: str, axis: int
) -> Any:
    first = cut.spectra(along_last(x, axis), detrend)
    second = None if y is None else cut.spectra(along_last(y, axis), detrend)
    power = np.mean(cut.power(first, second, scaling, fs), -2)
    return cut.frequencies(fs), np.moveaxis(power, -1, axis)


@typed(signal.welch)
def _welch(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    *,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    return _averaged(
        x, None, _Segments(window, nperseg, noverlap, nfft), fs, detrend, scaling, axis
    )


@typed(signal.periodogram)
def _periodogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = "boxcar",
    nfft: Any = None,
    detrend: Any = "constant",
    *,
    scaling: str = "density",
    axis: int = -1,
) -> Any:
    cut = _Segments("boxcar" if window is None else window, np.shape(x)[axis], 0, nfft)
    return _averaged(x, None, cut, fs, detrend, scaling, axis)


@typed(signal.spectrogram)
def _spectrogram(
    x: Any,
    fs: Any = 1.0,
    window: Any = ("tukey", 0.25),
    nperseg: Any = None,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = "constant",
    *,
    scaling: str = "density",
) -> Any:
    cut = _Segments(window, nperseg, noverlap, nfft, 8)
    power = cut.power(cut.spectra(along_last(x, -1), detrend), None, scaling, fs)
    times = (len(cut.taper) / 2 + cut.hop * np.arange(power.shape[-2])) / fs
    return cut.frequencies(fs), times, np.swapaxes(power, -1, -2)


@typed(signal.stft)
def _stft(
    x: Any,
    fs: Any = 1.0,
    window: Any = "hann",
    nperseg: Any = 256,
    noverlap: Any = None,
    nfft: Any = None,
    detrend: Any = False,
    *,
    boundary: Any = "zeros",
    padded: bool = True,
) -> Any:
    x, cut = along_last(x, -1), _Segments(window, nperseg, noverlap, nfft)
    if boundary not in ("zeros", None):
        raise NotImplementedError
    length = len(cut.taper)
    if x.shape[-1] < length:
        raise ValueError
    margin = 0 if boundary is None else length // 2
    extra = -(x.shape[-1] + 2 * margin - length) % cut.hop if padded else 0
    x = np.pad(x, ((0, 0),) * (x.ndim - 1) + ((margin, margin + extra),))
    spectra = cut.spectra(x, detrend) * np.sqrt(cut.scale("spectrum", fs))
    times = ((length / 2 if boundary is None else 0) + cut.hop * np.arange(spectra.shape[-2])) / fs
    return cut.frequencies(fs), times, np.swapaxes(spectra, -1, -2)


@typed(signal.hilbert)
def _hilbert(x: Any, N: Any = None, axis: int = -1) -> Any:
    x = along_last(x, axis)
    n = x.shape[-1] if N is None else N
    doubled = 2 * np.arange(n // 2 + 1)
    half = np.fft.rfft(x, n) * np.where((doubled == 0) | (doubled == n), 1.0, 2.0)
    return np.moveaxis(np.fft.ifft(half, n), -1, axis)


@typed(signal.freqz)
def _freqz(b: Any, a: Any = 1, worN: Any = 512, whole: bool = False, *, fs: Any = 2 * np.pi) -> Any:
    b, a = along_last(np.atleast_1d(b), 0), along_last(np.atleast_1d(inexact(a)), 0)
    if b.ndim > 1 or a.ndim > 1:
        raise NotImplementedError
    if isinstance(worN, (int, np.integer)):
        if worN < 1:
            raise ValueError
        angles = np.arange(worN) * ((2 if whole else 1) * np.pi / worN)
    else:
        angles = 2 * np.pi * np.atleast_1d(np.asarray(worN, float)) / fs
    delay = np.exp(-1j * angles)
    return angles * (fs / (2 * np.pi)), np.polyval(b[::-1], delay) / np.polyval(a[::-1], delay)
