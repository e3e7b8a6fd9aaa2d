"""Fourier transforms along one axis. NumPy's source builds all the others from these."""

from typing import Any

import numpy as np

from adcompiler._library.registry import inert, primitive

# A transform's adjoint is its inverse, with the factor 1/n on the other side.
_OPPOSITE: Any = {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}


def _resized(x: Any, length: int, axis: int) -> Any:
    """Cut or padded with zeros, to undo what `n` did."""
    if x.shape[axis] == length:
        return x
    x = np.moveaxis(x, axis, 0)
    padding = np.zeros((max(length - len(x), 0), *x.shape[1:]), x.dtype)
    return np.moveaxis(np.concatenate([x[:length], padding]), 0, axis)


def _multiplicities(n: int, like: Any, axis: int) -> Any:
    """How many frequencies of a real signal each term of its half spectrum stands for."""
    counts = np.where(2 * np.arange(n // 2 + 1) % n, 2, 1).astype(like.real.dtype)
    return counts.reshape(-1, *[1] * (like.ndim - 1 - axis % like.ndim))


inert(_multiplicities)


def _fft_vjp(g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _resized(np.fft.ifft(g, None, axis, _OPPOSITE[norm]), a.shape[axis], axis)


def _ifft_vjp(g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _resized(np.fft.fft(g, None, axis, _OPPOSITE[norm]), a.shape[axis], axis)


def _rfft_vjp(g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    n = a.shape[axis] if n is None else n
    signal = np.fft.irfft(g / _multiplicities(n, g, axis), n, axis, _OPPOSITE[norm])
    return _resized(signal, a.shape[axis], axis)


def _irfft_vjp(g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    spectrum = np.fft.rfft(g, None, axis, _OPPOSITE[norm])
    return _resized(spectrum * _multiplicities(g.shape[axis], g, axis), a.shape[axis], axis)


primitive(np.fft.fft, _fft_vjp, needs_values=False)
primitive(np.fft.ifft, _ifft_vjp, needs_values=False)
primitive(np.fft.rfft, _rfft_vjp, needs_values=False)
primitive(np.fft.irfft, _irfft_vjp, needs_values=False)
