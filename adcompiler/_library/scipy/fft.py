"""`scipy.fft`: the Fourier transforms in terms of NumPy's, and the cosine and sine transforms."""

from typing import Any

import numpy as np
from scipy import fft

from adcompiler._errors import Refusal
from adcompiler._library.registry import Function, composite, primitive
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


def _trigonometric_result(x: Any, name: str, type: int, n: Any, axis: int, *others: Any) -> Any:
    return resized(x, axis, np.shape(x)[axis] if n is None else n, float_type(x))


def _typed_trigonometric(
    x: Any, name: str, type: int, n: Any, axis: int, norm: Any, is_orthogonal: bool
) -> Any:
    """The usual cosine transforms, from a real FFT of twice the length. SciPy's have no C entry."""
    is_inverse, is_usual = name == "idct", is_orthogonal == (norm == "ortho")
    if (
        name not in ("dct", "idct")
        or type not in (2, 3)
        or n is not None
        or not is_usual
        or np.iscomplexobj(x)
    ):
        raise NotImplementedError
    x = np.moveaxis(np.asarray(x).astype(float_type(x)), axis, -1)
    n = x.shape[-1]
    halved = {None: is_inverse, "backward": is_inverse, "forward": not is_inverse, "ortho": 0.5}
    places, is_analysis = np.arange(n), (type == 2) != is_inverse
    first = (0.5**0.5 if is_analysis else 2**0.5) if is_orthogonal else 1.0
    weights = np.where(places == 0, first, 1.0) * (2.0 * n) ** -float(halved[norm])
    turns = (weights * np.exp(-0.5j * np.pi * places / n)).astype(np.result_type(x.dtype, 1j))
    if is_analysis:
        y = 2 * (np.fft.rfft(x, 2 * n)[..., :n] * turns).real
    else:
        y = np.fft.irfft(x * np.conj(turns), 2 * n, norm="forward")[..., :n]
    return np.moveaxis(y, -1, axis)


primitive(
    trigonometric,
    _trigonometric_vjp,
    needs_values=False,
    typed=_typed_trigonometric,
    result=_trigonometric_result,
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
