"""`scipy.fft`: the Fourier transforms in terms of NumPy's, and the cosine and sine transforms."""

from typing import Any

import numpy as np
from scipy import fft

from adcompiler._errors import Refusal
from adcompiler._library.registry import Function, composite, primitive

_TRANSPOSED_TYPE = {1: 1, 2: 3, 3: 2, 4: 4}
# The elements that an unnormalised transform of each type counts half.
_HALVED = {("c", 1): [0, -1], ("c", 3): [0], ("s", 3): [-1]}


def _axes(x: Any, s: Any, axes: Any) -> tuple[Any, tuple[int, ...]]:
    s = None if s is None else tuple(np.atleast_1d(s).tolist())
    if axes is None:
        axes = range(-(np.ndim(x) if s is None else len(s)), 0)
    return s, tuple(np.atleast_1d(axes).tolist())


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


primitive(trigonometric, _trigonometric_vjp, needs_values=False)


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
