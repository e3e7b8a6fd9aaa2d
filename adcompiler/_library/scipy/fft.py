"""`scipy.fft`: the Fourier transforms in terms of NumPy's, and the cosine and sine transforms."""

from typing import Any

import numpy as np
from scipy import fft

from adcompiler._errors import Refusal
from adcompiler._library.registry import Function, composite, folded, primitive
from adcompiler._library.results import float_type, resized

_TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
# The elements that an unnormalised transform of each type counts half.
_HALVED = {("c", 1): [0, -1], ("c", 3): [0], ("s", 3): [-1]}


def _axes(x: Any, s: Any, axes: Any) -> tuple[Any, tuple[int, ...]]:
    s = None if s is None else _listed(s)
    return s, _listed(range(-(np.ndim(x) if s is None else len(s)), 0) if axes is None else axes)


def _listed(numbers: Any) -> tuple[int, ...]:
    return (int(numbers),) if isinstance(numbers, int | np.integer) else tuple(numbers)


def _along_one(transform: Function) -> Function:
    def definition(
        x: Any,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        return transform(x, n, axis, norm)

    return definition


def _along_many(transform: Function, default_axes: Any) -> Function:
    def definition(
        x: Any,
        s: Any = None,
        axes: Any = default_axes,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
    ) -> Any:
        return transform(x, *_axes(x, s, axes), norm)

    return definition


for _name in "fft ifft rfft irfft hfft ihfft".split():
    composite(getattr(fft, _name))(_along_one(getattr(np.fft, _name)))
for _name in "fft ifft rfft irfft".split():
    composite(getattr(fft, f"{_name}n"))(_along_many(getattr(np.fft, f"{_name}n"), None))
    composite(getattr(fft, f"{_name}2"))(_along_many(getattr(np.fft, f"{_name}n"), (-2, -1)))


def trigonometric(
    x: Any, name: str, type: int, n: Any, axis: int, norm: Any, is_orthogonal: bool
) -> np.ndarray:
    return getattr(fft, name)(x, type, n, axis, norm, orthogonalize=is_orthogonal)


def _trigonometric_vjp(
    g: Any, y: Any, x: Any, name: str, type: int, n: Any, axis: int, norm: Any, is_orthogonal: bool
) -> Any:
    other, g, length = _TRANSPOSED_TYPE[type], np.moveaxis(g, axis, -1), x.shape[axis]
    weights = np.ones((2, g.shape[-1]), g.real.dtype)
    if not is_orthogonal:
        weights[0, _HALVED.get((name[-2], type), [])] = 0.5
        weights[1, _HALVED.get((name[-2], other), [])] = 0.5
    after, before = weights[::-1] if name.startswith("i") else weights
    back = trigonometric(g / before, name, other, None, -1, norm, is_orthogonal) * after
    resized = np.zeros((*g.shape[:-1], length), g.dtype)
    resized[..., : g.shape[-1]] = back[..., :length]
    return np.moveaxis(resized, -1, axis)


def _turns(numerators: Any, period: int, like: Any) -> Any:
    return np.exp(-2j * np.pi * numerators / period).astype(np.result_type(like.dtype, 1j))


def _cosines(x: Any, type: int, is_orthogonal: bool) -> Any:
    """An unscaled cosine transform along the last axis."""
    n = x.shape[-1]
    places = np.arange(n)
    is_end = (places == 0) | (places == n - 1) if type == 1 else places == 0
    ends = np.where(is_end & is_orthogonal, 0.5**0.5, 1.0).astype(x.dtype)
    if type == 1:
        return 2 * ends * np.fft.rfft(x / np.where(is_end, 2 * ends, ends), 2 * n - 2).real
    # With the even samples first and the odd ones in reverse, an FFT of the same length serves.
    half, evens = np.arange(n // 2 + 1), (n + 1) // 2
    if type == 2:
        shuffled = np.concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], -1)
        spectrum = np.fft.rfft(shuffled) * (2 * _turns(half, 4 * n, x))
        return ends * np.concatenate([spectrum.real, -spectrum.imag[..., 1:evens][..., ::-1]], -1)
    if type == 3:
        x, y = x / ends, np.empty(x.shape, x.dtype)
        mirrored = np.concatenate([np.zeros_like(x[..., :1]), x[..., evens:][..., ::-1]], -1)
        spectrum = (x[..., : len(half)] - 1j * mirrored) * _turns(-half, 4 * n, x)
        shuffled = np.fft.irfft(spectrum, n, norm="forward")
        y[..., ::2], y[..., 1::2] = shuffled[..., :evens], shuffled[..., evens:][..., ::-1]
        return y
    spectrum = np.fft.fft(x * _turns(places, 4 * n, x), 2 * n)[..., :n]
    return 2 * (spectrum * _turns(2 * places + 1, 8 * n, x)).real


def _sines(x: Any, type: int, is_orthogonal: bool) -> Any:
    n = x.shape[-1]
    if type == 1:
        shifted = np.pad(x, ((0, 0),) * (x.ndim - 1) + ((1, 0),))
        return -2 * np.fft.rfft(shifted, 2 * n + 2).imag[..., 1 : n + 1]
    signs = (1 - 2 * (np.arange(n) % 2)).astype(x.dtype)
    if type == 2:
        return _cosines(x * signs, 2, is_orthogonal)[..., ::-1]
    return _cosines(x[..., ::-1], type, is_orthogonal) * signs


@folded
def _forward_equivalent(name: str, type: int, norm: Any) -> tuple[int, int, float]:
    """Its type, its period less twice the length, and the period's power in its scale."""
    power = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}[norm]
    excess = (-2 if "c" in name else 2) * (type == 1)
    transposed = _TRANSPOSED_TYPE[type]
    return (transposed, excess, power - 1) if name[0] == "i" else (type, excess, -power)


def _typed_trigonometric(
    x: Any, name: str, type: int, n: Any, axis: int, norm: Any, is_orthogonal: bool
) -> Any:
    """SciPy's own routines have no C entry."""
    x = np.moveaxis(np.asarray(x).astype(float_type(x)), axis, -1)
    if n is not None:
        given, x = x, resized(x, -1, n)
        x[..., : min(n, given.shape[-1])] = given[..., :n]
    type, excess, power = _forward_equivalent(name, type, norm)
    if x.shape[-1] < 2 or not np.isfinite(np.sum(x)):
        raise ValueError  # where inf turns to NaN depends on the algorithm
    transform = _cosines if name in ("dct", "idct") else _sines
    y = transform(x.real, type, is_orthogonal)
    y = y + 1j * transform(x.imag, type, is_orthogonal) if np.iscomplexobj(x) else y
    return np.moveaxis(y * float(2 * x.shape[-1] + excess) ** power, -1, axis)


primitive(
    trigonometric,
    _trigonometric_vjp,
    needs_values=False,
    typed=_typed_trigonometric,
    takes_complex=True,
)


def _axis_by_axis(transform: Function) -> Function:
    def definition(
        x: Any,
        type: int = 2,
        s: Any = None,
        axes: Any = None,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        s, axes = _axes(x, s, axes)
        for n, axis in zip(s or [-1] * len(axes), axes, strict=True):
            x = transform(x, type, None if n == -1 else n, axis, norm, orthogonalize=orthogonalize)
        return x

    return definition


def _along_axis(name: str) -> Function:
    def definition(
        x: Any,
        type: int = 2,
        n: Any = None,
        axis: int = -1,
        norm: Any = None,
        overwrite_x: bool = False,
        workers: Any = None,
        orthogonalize: Any = None,
    ) -> Any:
        if orthogonalize is not None and np.iscomplexobj(x):
            # SciPy ignores the keyword there.
            raise Refusal(f"cannot differentiate a complex {name} with the keyword 'orthogonalize'")
        is_orthogonal = norm == "ortho" if orthogonalize is None else orthogonalize
        return trigonometric(x, name, type, n, axis, norm, is_orthogonal)

    return definition


for _name in "dct idct dst idst".split():
    composite(getattr(fft, _name))(_along_axis(_name))
    composite(getattr(fft, f"{_name}n"))(_axis_by_axis(getattr(fft, _name)))
