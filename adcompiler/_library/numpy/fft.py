"""Fourier transforms. Those along one axis are kernels, and the others are built from them."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_same, run_gufunc
from adcompiler._library.registry import declare, inert, primitive, typed
from adcompiler._library.results import resized


def _opposite(norm: Any) -> Any:
    """A transform's adjoint is its inverse, with the factor 1/n on the other side."""
    return {None: "forward", "backward": "forward", "ortho": "ortho", "forward": "backward"}[norm]


def _resized(x: Any, length: int, axis: int) -> Any:
    """Cut or padded with zeros, to undo what `n` did."""
    if is_same(x.shape[axis], length):
        return x
    out, kept = resized(x, axis, length), min(x.shape[axis], length)
    np.moveaxis(out, axis, 0)[:kept] = np.moveaxis(x, axis, 0)[:kept]
    return out


def _multiplicities(n: int, like: Any, axis: int) -> Any:
    """How many frequencies of a real signal each term of its half spectrum stands for."""
    doubled = 2 * np.arange(n // 2 + 1)
    counts = np.where((doubled == 0) | (doubled == n), 1, 2).astype(like.real.dtype)
    return counts[(slice(None), *[None] * (like.ndim - 1 - axis % like.ndim))]


inert(_multiplicities, typed=_multiplicities)


def fast_length(least: int) -> int:
    """The first length from this one that has no prime factor above 5."""
    length, rest = int(least) - 1, 2
    while rest > 1:
        rest = length = length + 1
        for prime in (2, 3, 5):
            while rest > 1 and rest % prime == 0:
                rest //= prime
    return length


def _fft_vjp(g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _resized(np.fft.ifft(g, None, axis, _opposite(norm)), a.shape[axis], axis)


def _ifft_vjp(g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _resized(np.fft.fft(g, None, axis, _opposite(norm)), a.shape[axis], axis)


def _rfft_vjp(g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    n = a.shape[axis] if n is None else n
    signal = np.fft.irfft(g / _multiplicities(n, g, axis), n, axis, _opposite(norm))
    return _resized(signal, a.shape[axis], axis)


def _irfft_vjp(g: Any, y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    spectrum = np.fft.rfft(g, None, axis, _opposite(norm))
    return _resized(spectrum * _multiplicities(g.shape[axis], g, axis), a.shape[axis], axis)


def _length(a: Any, n: Any, axis: int, is_half: bool = False) -> int:
    if n is None:
        n = 2 * (np.shape(a)[axis] - 1) if is_half else np.shape(a)[axis]
    if n < 1 or np.shape(a)[axis] < 1:
        raise ValueError
    return n  # type: ignore[no-any-return]


def _spectrum(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return resized(a, axis, _length(a, n, axis), np.result_type(np.asarray(a).dtype, 1j))


def _half_spectrum(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    if np.iscomplexobj(a):
        raise TypeError
    return _spectrum(a, _length(a, n, axis) // 2 + 1, axis)


def _signal(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    dtype = np.finfo(np.result_type(np.asarray(a).dtype, 1j)).dtype
    return resized(a, axis, _length(a, n, axis, is_half=True), dtype)


def _run(name: str, y: Any, a: Any, dtype: Any, n: int, axis: int, norm: Any) -> Any:
    """NumPy's own loop. It can pad its input, but then takes the lines one at a time."""
    if a.ndim > 1 and name != "irfft":
        a = _resized(a, n, axis)
    scale = {None: 1.0, "backward": 1.0, "ortho": 1 / np.sqrt(n), "forward": 1 / n}[norm]
    real, a = np.finfo(y.dtype).dtype, a if a.dtype == dtype else a.astype(dtype)
    loop = a.dtype.char + real.char + "->" + y.dtype.char
    return run_gufunc("numpy.fft._pocketfft_umath", name, loop, [a, real.type(scale)], [y], axis)[0]


def _run_fft(y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _run("fft", y, a, y.dtype, y.shape[axis], axis, norm)


def _run_ifft(y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return _run("ifft", y, a, y.dtype, y.shape[axis], axis, _opposite(norm))


def _run_rfft(y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    n = a.shape[axis] if n is None else n
    if n % 2:
        return _run("rfft_n_odd", y, a, y.real.dtype, n, axis, norm)
    return _run("rfft_n_even", y, a, y.real.dtype, n, axis, norm)


def _run_irfft(y: Any, a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    dtype = np.result_type(y.dtype, 1j)
    return _run("irfft", y, a, dtype, y.shape[axis], axis, _opposite(norm))


primitive(np.fft.fft, _fft_vjp, needs_values=False, result=_spectrum, machine=_run_fft)
primitive(np.fft.ifft, _ifft_vjp, needs_values=False, result=_spectrum, machine=_run_ifft)
primitive(np.fft.rfft, _rfft_vjp, needs_values=False, result=_half_spectrum, machine=_run_rfft)
primitive(np.fft.irfft, _irfft_vjp, needs_values=False, result=_signal, machine=_run_irfft)


@typed(np.fft.hfft)
def _hfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return np.fft.irfft(np.conj(a), n, axis, _opposite(norm))


@typed(np.fft.ihfft)
def _ihfft(a: Any, n: Any = None, axis: int = -1, norm: Any = None) -> Any:
    return np.conj(np.fft.rfft(a, n, axis, _opposite(norm)))


def _along_many(last: Any, others: Any, default_axes: Any) -> Any:
    """`last` transforms the last of the axes. It comes first, unless it gives a real signal."""

    def transform(a: Any, s: Any = None, axes: Any = default_axes, norm: Any = None) -> Any:
        if axes is None and s is not None:
            raise NotImplementedError  # NumPy warns
        a, axes = np.asarray(a), tuple(range(np.ndim(a)) if axes is None else axes)
        steps = list(zip([None for _ in axes] if s is None else s, axes, strict=True))
        for k in tuple(range(len(axes)))[:: 1 if last is np.fft.irfft else -1]:
            n, axis = steps[k]
            n = a.shape[axis] if n is not None and n == -1 else n
            a = (last if k == len(axes) - 1 else others)(a, n, axis, norm)
        return a

    return transform


for _name, _others in {"fft": "fft", "ifft": "ifft", "rfft": "fft", "irfft": "ifft"}.items():
    _pair = getattr(np.fft, _name), getattr(np.fft, _others)
    declare(getattr(np.fft, f"{_name}n"), typed=_along_many(*_pair, None))
    declare(getattr(np.fft, f"{_name}2"), typed=_along_many(*_pair, (-2, -1)))


@typed(np.fft.fftfreq)
def _fftfreq(n: int, d: Any = 1.0) -> Any:
    places = np.arange(n)
    return np.where(places <= (n - 1) // 2, places, places - n) * (1.0 / (n * d))


@typed(np.fft.rfftfreq)
def _rfftfreq(n: int, d: Any = 1.0) -> Any:
    return np.arange(n // 2 + 1) * (1.0 / (n * d))
