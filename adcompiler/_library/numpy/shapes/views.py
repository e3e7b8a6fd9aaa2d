"""Other views of the same elements."""

from typing import Any

import numpy as np
from numpy.lib import stride_tricks
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from adcompiler._library.engine import is_known, same_length
from adcompiler._library.numpy.axes import along, axes_of, with_length
from adcompiler._library.numpy.shapes.triangles import as_view
from adcompiler._library.registry import composite, folded, rearranges, typed, view

_Array = np.ndarray

view(np.broadcast_to, stride_tricks.as_strided)
rearranges(
    np.reshape, np.transpose, np.expand_dims, _Array.reshape, _Array.flatten, _Array.transpose
)
rearranges(np.ravel, also=(_Array.ravel,))
rearranges(np.squeeze, also=(_Array.squeeze,))


@folded
def _order_after(function: Any, rank: int, *axes: Any) -> tuple[int, ...]:
    """How a function that moves axes orders them."""
    return function(np.empty(tuple(range(rank)), bool), *axes).shape


@typed(np.moveaxis, form=rearranges)
def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    return np.transpose(a, _order_after(np.moveaxis, a.ndim, source, destination))


@typed(np.swapaxes, form=rearranges, also=(_Array.swapaxes,))
def _swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    return np.transpose(a, _order_after(np.swapaxes, np.ndim(a), axis1, axis2))


typed(np.rollaxis)(
    lambda a, axis, start=0: a.transpose(_order_after(np.rollaxis, a.ndim, axis, start))
)
composite(np.matrix_transpose, np.linalg.matrix_transpose)(lambda x, /: np.swapaxes(x, -1, -2))


def _at_least(*added: tuple[int, ...]) -> Any:
    """`added` has the new axes, for each rank that needs any."""

    def widened(*arys: Any) -> Any:
        found = [
            np.expand_dims(a, added[np.ndim(a)] if np.ndim(a) < len(added) else ()) for a in arys
        ]
        return found[0] if len(found) == 1 else tuple(found)

    return widened


rearranges(np.atleast_1d, data="*", typed=_at_least((0,)))
rearranges(np.atleast_2d, data="*", typed=_at_least((0, 1), (0,)))
typed(np.atleast_3d)(_at_least((0, 1, 2), (0, 2), (2,)))


@typed(np.flip)
def _flip(m: Any, axis: Any = None) -> Any:
    m = np.asarray(m)
    flipped = axes_of(m.ndim, axis)
    return m[tuple([slice(None, None, -1 if k in flipped else 1) for k in axes_of(m.ndim, None)])]


@typed(np.rot90)
def _rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axis_tuple(axes, np.ndim(m))
    turned = np.flip(m, ((), second, (first, second), first)[k % 4])
    return np.swapaxes(turned, first, second) if is_odd(k) else turned


@folded
def is_odd(count: int) -> bool:
    return count % 2 == 1


@typed(np.array_split)
def _array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    length, count = ary.shape[axis], indices_or_sections
    if np.ndim(count):
        edges = (0, *count, length)
    else:
        width, extra = divmod(length, count)
        edges = tuple([k * width + min(k, extra) for k in tuple(range(count + 1))])
    return _pieces(ary, edges, axis)


@typed(np.split)
def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> Any:
    length, count = ary.shape[axis], indices_or_sections
    if np.ndim(count):
        return _array_split(ary, count, axis)
    same_length((width := length // count) * count, length)
    return _pieces(ary, tuple([k * width for k in tuple(range(count + 1))]), axis)


def _pieces(a: Any, edges: tuple[int, ...], axis: int) -> list[Any]:
    return [a[along(axis, a.ndim, slice(*ends))] for ends in zip(edges, edges[1:], strict=False)]


if hasattr(np, "unstack"):  # since NumPy 2.1
    typed(np.unstack)(lambda x, /, *, axis=0: tuple(np.moveaxis(x, axis, 0)))


def _windows(a: Any, width: int, axis: int) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    count = a.shape[axis] - width + 1
    if count < 1:
        raise ValueError
    out = np.empty((width, *with_length(a.shape, axis, count)), a.dtype)
    for k in range(width):
        out[k] = a[along(axis, a.ndim, slice(k, k + count))]
    return np.moveaxis(out, 0, -1)


@typed(stride_tricks.sliding_window_view, form=view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    widths = tuple(window_shape) if np.ndim(window_shape) else (window_shape,)
    axes = (
        axes_of(np.ndim(x), None)
        if axis is None
        else normalize_axis_tuple(axis, np.ndim(x), None, True)
    )

    def windows(a: Any) -> Any:
        for width, own in zip(widths, axes, strict=True):
            a = _windows(a, width, own)
        return a

    return as_view(windows, np.asarray(x))


def is_one(length: int) -> bool:
    """Whether an axis stretches. Typed code takes a length that it does not know not to."""
    return is_known(length) and length == 1


@composite(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Any, ...]:
    arrays = [np.asanyarray(x) if subok else np.asarray(x) for x in args]
    shape = np.broadcast_shapes(*[array.shape for array in arrays])
    options = {"subok": True} if subok else {}
    return tuple([x if _has(x, shape) else np.broadcast_to(x, shape, **options) for x in arrays])


def _has(a: Any, shape: tuple[int, ...]) -> bool:
    """Given that `a` broadcasts to the shape."""
    return a.ndim == len(shape) and list(map(is_one, a.shape)) == list(map(is_one, shape))


@typed(np.trim_zeros)
def _trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if not isinstance(filt, np.ndarray) or filt.ndim != 1 or trim not in ("f", "b", "fb"):
        raise NotImplementedError
    if ("f" in trim and filt[0] == 0) or ("b" in trim and filt[-1] == 0):
        raise ValueError  # only the tape can tell whether a zero that is dropped has a derivative
    return filt[:]
