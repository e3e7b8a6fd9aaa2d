"""Arrays made from numbers that may be differentiated."""

import math
from typing import Any

import numpy as np

from adcompiler._library.engine import constant
from adcompiler._library.numpy.axes import axes_of, flat, spread
from adcompiler._library.registry import composite, inert, mutates, structural, typed, view


def _stepped(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    whole = all([isinstance(x, (int, np.integer)) for x in (start, stop, step)])
    natural = np.result_type(start, stop, step, np.int64)
    if dtype is not None and not (whole or np.dtype(dtype) == np.float64):
        raise NotImplementedError
    if not whole and np.result_type(start, stop, step) != np.float64:
        raise NotImplementedError
    count = len(range(start, stop, step)) if whole else max(math.ceil((stop - start) / step), 0)
    out = np.empty(count, natural if dtype is None else dtype)
    spacing = step if whole else (start + step) - start
    for k in range(count):
        out[k] = start + k * spacing
    return out


@composite(np.arange, typed=_stepped)
def arange(
    start: Any = None, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Any:
    if stop is None or start is None:
        start, stop = 0, start if stop is None else stop
    plain = np.arange(_number(start), _number(stop), _number(step), dtype=dtype)
    if plain.dtype.kind not in "fc":
        return plain
    # NumPy's own values, exactly, moved by terms that are zero but have the right slope.
    moved = (start - _number(start)) + (step - _number(step)) * np.arange(len(plain))
    return (plain + moved).astype(plain.dtype)


def _number(x: Any) -> Any:
    return constant(x)[()] if isinstance(x, np.generic | np.ndarray) else constant(x).item()


@typed(np.linspace)
def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    kind = np.result_type(*[x if np.isscalar(x) else np.asarray(x) for x in (start, stop)], 1.0)
    start, stop = np.asarray(start, kind), np.asarray(stop, kind)
    gaps = num - 1 if endpoint else num
    if gaps < 1:
        raise ValueError
    step = (stop - start) / gaps
    out = spread(np.arange(num).astype(kind), 0, step.ndim + 1) * step + start
    if endpoint:
        out[-1] = stop
    out = np.moveaxis(out, 0, axis)
    if dtype is not None:
        out = (np.floor(out) if np.dtype(dtype).kind in "iu" else out).astype(dtype)
    return (out, step) if retstep else out


@typed(np.logspace)
def _logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: Any = 10.0, **options: Any
) -> Any:
    if np.ndim(base):
        raise NotImplementedError
    out = np.power(base, np.linspace(start, stop, num, endpoint, axis=options.pop("axis", 0)))
    return np.asarray(out, **options)


@typed(np.geomspace)
def _geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    start, stop = np.asarray(start, float), np.asarray(stop, float)
    sign = np.sign(start)
    if not np.all(sign * stop > 0):
        raise ValueError
    out = sign * np.logspace(np.log10(sign * start), np.log10(sign * stop), num, endpoint)
    out[0] = start
    if endpoint:
        out[-1] = stop
    return out


@composite(np.meshgrid)
def meshgrid(*xi: Any, copy: Any = True, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ValueError("indexing must be 'xy' or 'ij'")
    lines, axes = tuple([flat(x) if copy else np.ravel(x) for x in xi]), axes_of(len(xi), None)
    places = (1, 0, *axes[2:]) if indexing == "xy" and len(xi) > 1 else axes
    shape = tuple([len(lines[k]) for k in places])
    grids = [spread(lines[k], places[k], len(xi)) for k in axes]
    if copy:
        return tuple([np.full(grid.shape if sparse else shape, grid) for grid in grids])
    return tuple([grid if sparse else np.broadcast_to(grid, shape) for grid in grids])


@typed(np.indices, form=inert)
def _indices(dimensions: Any, dtype: Any = int, sparse: bool = False) -> Any:
    lines = [np.arange(length, dtype=dtype) for length in tuple(dimensions)]
    grids = np.meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else np.array(grids)


def from_slice(piece: slice) -> Any:
    """What a slice means to `np.r_` and `np.mgrid`: an imaginary step is a number of points."""
    start, step = 0 if piece.start is None else piece.start, 1 if piece.step is None else piece.step
    if isinstance(step, complex):
        return np.linspace(start, piece.stop, int(abs(step)))
    return np.arange(start, piece.stop, step)


@typed(type(np.mgrid).__getitem__)
def _grid(self: Any, key: Any) -> Any:
    if isinstance(key, slice):
        return from_slice(key)
    lines = [from_slice(piece) for piece in key]
    lines = [line.astype(np.result_type(*lines)) for line in lines]
    grids = np.meshgrid(*lines, sparse=self is np.ogrid, indexing="ij")
    return grids if self is np.ogrid else np.array(grids)


@typed(np.ix_)
def _ix(*args: Any) -> Any:
    lines = [np.asarray(line) for line in args]
    if any([line.ndim != 1 for line in lines]):
        raise ValueError
    lines = [np.flatnonzero(line) if line.dtype == np.bool_ else line for line in lines]
    return tuple([spread(lines[k], k, len(args)) for k in axes_of(len(args), None)])


@typed(np.vander)
def _vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    (length,), x = np.shape(x), np.asarray(x)
    out = np.ones((length if N is None else N, length), np.promote_types(x.dtype, int))
    powers = out if increasing else out[::-1]
    for k in range(1, len(out)):
        powers[k] = powers[k - 1] * x
    return out.T.copy()


typed(np.fromfunction)(
    lambda function, shape, *, dtype=float, **named: function(*np.indices(shape, dtype), **named)
)


def _gathered(iter: Any, dtype: Any, count: int = -1) -> Any:
    found = np.array([member for member in iter], dtype)
    if count > len(found):
        raise ValueError
    return found if count < 0 else found[:count]


@structural(np.fromiter, typed=_gathered)
def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    members = iter if count < 0 else (x for _, x in zip(range(count), iter, strict=False))
    found = [member for member in members]
    if len(found) < count:
        raise ValueError(f"the iterator gave {len(found)} items, not {count}")
    result = np.empty(len(found), dtype)
    if result.dtype.kind in "fc" and found:
        result[...] = np.array(found).reshape(result.shape)
    else:
        for position, member in enumerate(found):
            result[position] = member
    return result


@composite(np.ndarray.to_device)
def to_device(a: Any, device: Any, /, *, stream: Any = None) -> Any:
    np.empty(0).to_device(device, stream=stream)  # raises for any but the CPU
    return a


@composite(np.from_dlpack)
def from_dlpack(x: Any, /, *, copy: Any = None) -> Any:
    return x.copy(order="K") if copy else x.view()


@composite(np.ndarray.setfield)
def setfield(a: Any, val: Any, dtype: Any, offset: int = 0) -> None:
    a.getfield(dtype, offset)[...] = val


view(np.ndarray.getfield)
mutates(np.ndarray.setfield)
