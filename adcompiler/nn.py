"""Layers of neural networks, as plain functions of arrays. Images are laid out as in PyTorch."""

import itertools
import sys
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._containers import is_sparse
from adcompiler._convolution.geometry import Geometry, of_convolution, of_pooling, window_of
from adcompiler._convolution.rules import correlate
from adcompiler._errors import PerformanceWarning
from adcompiler._library.engine import computed, same_length
from adcompiler._library.registry import typed
from adcompiler._source.source import PACKAGE_DIRECTORY
from adcompiler._tape import stop_gradient

__all__ = ["avg_pool", "conv", "dense", "log_softmax", "max_pool", "relu", "softmax"]

_Sizes = int | Sequence[int]
_warned: set[tuple[str, int, str, str]] = set()


def dense(x: Any, W: Any, b: Any = None) -> Any:
    """`W @ x + b`, after casting `x` to the dtype of `W`.

    `x` is `(in,)` or `(in, batch)`, `W` is `(out, in)` and `b` is `(out,)`. Either of `x` and `W`
    may be sparse. The result is sparse only where both are and there is no `b`.

    Examples:
        >>> ad.nn.dense(np.ones(2), np.array([[1.0, 2.0]]), np.array([0.5]))
        array([3.5])
    """
    x, W = _matrix(x), _matrix(W)
    if W.ndim != 2 or x.ndim not in (1, 2) or x.shape[0] != W.shape[1]:
        raise ValueError(f"W must be (out, in) and x (in,) or (in, batch): {W.shape}, {x.shape}")
    if x.dtype != W.dtype:
        if x.dtype.kind == "c" != W.dtype.kind or (x.dtype.kind == "f" and W.dtype.kind in "iub"):
            raise TypeError(f"casting x from {x.dtype} to W's {W.dtype} would change its values")
        x = x.astype(W.dtype)
    y = W @ x
    if b is None:
        return y
    b = np.asarray(b)
    if b.shape != (W.shape[0],):
        raise ValueError(f"b must have shape {(W.shape[0],)}, not {b.shape}")
    if not isinstance(y, np.ndarray):
        y = y.toarray()
    return y + (b if y.ndim == 1 else b[:, None])


def _matrix(value: Any) -> Any:
    return value if type(value) is np.ndarray or is_sparse(value) else np.asarray(value)


def conv(
    x: Any,
    w: Any,
    *,
    stride: _Sizes = 1,
    padding: _Sizes | str = 0,
    dilation: _Sizes = 1,
    groups: int = 1,
) -> np.ndarray:
    """Cross-correlation of `x`, `(batch, in, *space)`, with `w`, `(out, in/groups, *kernel)`.

    There are 1 to 3 spatial axes, and each option is one integer or one for each axis. `padding`
    adds zeros on both sides, and may also be "valid" or "same". Operands of different dtypes are
    converted to the promoted one, with a `PerformanceWarning`.

    Examples:
        >>> ad.nn.conv(np.array([[[1.0, 2.0, 4.0]]]), np.array([[[-1.0, 1.0]]]))
        array([[[1., 2.]]])
    """
    x, w = np.asarray(x), np.asarray(w)
    if x.dtype.kind not in "fciub" or w.dtype.kind not in "fciub":
        raise TypeError(f"conv takes arrays of numbers, not of {x.dtype} and {w.dtype}")
    geometry = of_convolution(x.shape, w.shape, stride, padding, dilation, groups)
    dtype = np.promote_types(x.dtype, w.dtype)
    if x.dtype.name != w.dtype.name:
        _warn_of_mixed(x.dtype.name, w.dtype.name, dtype.name)
    working = np.dtype(np.float32) if dtype == np.float16 else dtype
    y = correlate(np.asarray(x, working), np.asarray(w, working), geometry.window, False)
    return np.asarray(y, dtype)


@typed(conv, is_heavy=True, takes_complex=True)
def _typed_conv(
    x: Any, w: Any, *, stride: Any = 1, padding: Any = 0, dilation: Any = 1, groups: int = 1
) -> Any:
    x, w = np.asarray(x), np.asarray(w)
    if x.dtype != w.dtype or x.dtype.kind not in "fc" or x.ndim != w.ndim:
        raise NotImplementedError
    window = computed(window_of, w.shape[2:], stride, padding, dilation, groups)
    same_length(x.shape[1], w.shape[1] * window[0])
    y = correlate(x, w, window, False)
    if len(w) % window[0] or min(y.shape[2:]) < 1:
        raise ValueError
    return y


def _warn_of_mixed(x: str, w: str, promoted: str) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE_DIRECTORY):
        frame, level = frame.f_back, level + 1
    site = frame.f_code.co_filename, frame.f_lineno, x, w
    if site in _warned:
        return
    casts = [
        f"{name}.astype(np.{promoted})" for name, has in (("x", x), ("w", w)) if has != promoted
    ]
    message = (
        f"conv got x of {x} and w of {w}, so it converts to {promoted} on every call. "
        f"Give both the same dtype, for example by casting once with {' and '.join(casts)}."
    )
    warnings.warn(message, PerformanceWarning, stacklevel=level)
    _warned.add(site)  # only now, so that a warning made into an error is raised every time


def max_pool(x: Any, size: _Sizes, *, stride: _Sizes | None = None, padding: _Sizes = 0) -> Any:
    """The maximum in each window of `x`, `(batch, channels, *space)`. Ties share the gradient.

    `stride` is `size` by default. Padding is never chosen.

    Examples:
        >>> ad.nn.max_pool(np.array([[[1.0, 3.0, 2.0, 0.0]]]), 2)
        array([[[3., 2.]]])
    """
    x = np.asarray(x)
    lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else x.dtype.kind != "b" and -np.inf
    return np.max(_windows(x, of_pooling(x.shape, size, stride, padding), lowest), axis=0)


def avg_pool(x: Any, size: _Sizes, *, stride: _Sizes | None = None, padding: _Sizes = 0) -> Any:
    """The mean of each window of `x`, `(batch, channels, *space)`.

    `stride` is `size` by default. Padding counts as zeros.

    Examples:
        >>> ad.nn.avg_pool(np.array([[[1.0, 3.0, 2.0, 0.0]]]), 2)
        array([[[2., 1.]]])
    """
    x = np.asarray(x)
    return np.mean(_windows(x, of_pooling(x.shape, size, stride, padding), 0), axis=0)


def _windows(x: np.ndarray, geometry: Geometry, fill: Any) -> np.ndarray:
    """Each window's elements along a new first axis, over which NumPy reduces fastest."""
    if any(before for before, _ in geometry.padding):
        axes = list(zip(geometry.image, geometry.padding, strict=True))
        padded = np.full(x.shape[:2] + tuple(n + sum(pad) for n, pad in axes), fill, x.dtype)
        inside: Any = (..., *[slice(pad[0], pad[0] + n) for n, pad in axes])
        padded[inside] = x
        x = padded
    slices = [
        [slice(start, start + (count - 1) * step + 1, step) for start in range(size)]
        for size, count, step in zip(geometry.kernel, geometry.result, geometry.stride, strict=True)
    ]
    taps: list[Any] = [(..., *tap) for tap in itertools.product(*slices)]
    windows = np.empty((len(taps), *x.shape[:2], *geometry.result), x.dtype)
    for number, tap in enumerate(taps):
        windows[number] = x[tap]
    return windows


def relu(x: Any) -> Any:
    """`np.maximum(x, 0)`, so its slope at exactly 0 is one half.

    Examples:
        >>> ad.nn.relu(np.array([-1.0, 2.0]))
        array([0., 2.])
    """
    return np.maximum(x, 0)


def softmax(x: Any, axis: int | tuple[int, ...] | None = -1) -> Any:
    """Exponentials that sum to 1 along `axis`, computed without overflow.

    Examples:
        >>> ad.nn.softmax(np.array([1000.0, 1000.0]))
        array([0.5, 0.5])
    """
    weights = np.exp(_below_maximum(x, axis))
    return weights / np.sum(weights, axis=axis, keepdims=True)


def log_softmax(x: Any, axis: int | tuple[int, ...] | None = -1) -> Any:
    """The logarithm of `softmax`, which stays finite where that underflows.

    Examples:
        >>> ad.nn.log_softmax(np.array([0.0, -1000.0]))
        array([    0., -1000.])
    """
    shifted = _below_maximum(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis=axis, keepdims=True))


def _below_maximum(x: Any, axis: Any) -> Any:
    x = np.asarray(x)
    if x.dtype.kind != "f":
        x = x * 1.0
    return x - np.max(stop_gradient(x), axis=axis, keepdims=True)
