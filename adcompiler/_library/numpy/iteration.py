"""NumPy's compiled loops over elements, as Python loops."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from adcompiler._errors import Refusal
from adcompiler._library.engine import reshaped
from adcompiler._library.numpy.axes import axes_of
from adcompiler._library.registry import composite, inert, typed

_PLAIN_FLAGS = {"multi_index", "c_index", "f_index", "refs_ok", "zerosize_ok"}


@composite(np.vectorize._vectorize_call)  # type: ignore[attr-defined]
def vectorized_call(self: Any, func: Any, args: Any) -> Any:
    if self.signature is not None:
        return self._vectorize_call_with_signature(func, args)
    if not args:
        return func()
    arrays = np.broadcast_arrays(*args)
    dtypes, results = self.otypes, []
    if dtypes is None:
        if not arrays[0].size:
            raise ValueError("vectorize needs otypes for an empty array")
        first = func(*[array.flat[0] for array in arrays])
        dtypes = [
            np.asarray(x).dtype.char for x in (first if isinstance(first, tuple) else [first])
        ]
        results = [first] if self.cache else []
    rows = list(zip(*[array.ravel().tolist() for array in arrays], strict=True))
    results += [func(*row) for row in rows[len(results) :]]
    if len(dtypes) == 1:
        return _gathered(results, dtypes[0], arrays[0].shape)
    columns = [[result[k] for result in results] for k in range(len(dtypes))]
    return tuple([_gathered(c, dtypes[k], arrays[0].shape) for k, c in enumerate(columns)])


def vectorized(function: Any, otypes: Any, /, *args: Any, **kwargs: Any) -> Any:
    """How typed code calls an `np.vectorize` with one result and no other options."""
    arrays = np.broadcast_arrays(*args, *kwargs.values())
    columns = [array.flatten() for array in arrays]

    def result_for(row: list[Any]) -> Any:
        return function(*row[: len(args)], **dict(zip(kwargs, row[len(args) :], strict=True)))

    if otypes is None:
        otypes = [np.asarray(result_for([column[0] for column in columns])).dtype]
    if len(otypes) != 1:
        raise NotImplementedError
    results = np.empty(arrays[0].size, otypes[0])
    for k in range(len(results)):
        results[k] = result_for([column[k].item() for column in columns])
    return results.reshape(arrays[0].shape)


def as_ufunc(function: Any, /, *args: Any) -> Any:
    """How typed code calls what `numba.vectorize` has made, on floats."""
    if np.result_type(*args) != np.float64:
        raise NotImplementedError
    if all([np.ndim(x) == 0 for x in args]):
        return np.float64(function(*[float(x) for x in args]))
    return vectorized(function, [np.float64], *args)


def _gathered(members: list[Any], dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    if np.dtype(dtype).kind == "O":
        return np.fromiter(members, object).reshape(shape)
    return np.array(members, dtype).reshape(shape)


def _visits(arrays: list[Any], flags: Any, op_flags: Any, order: Any) -> list[Any]:
    """The index of each step, in NumPy's own order."""
    steps = np.nditer(arrays, [*flags, "multi_index"], op_flags, order=order)
    return [steps.multi_index for _ in steps]


inert(_visits)


class Elements:
    """`np.nditer`, where it gives views of single elements."""

    def __init__(
        self, op: Any, flags: Any = None, op_flags: Any = None, *, order: Any = "K"
    ) -> None:
        given = op if isinstance(op, list | tuple) else [op]
        self.flags = list(flags or ())
        if not _PLAIN_FLAGS.issuperset(self.flags) or any([x is None for x in given]):
            raise Refusal(
                "cannot differentiate an np.nditer that buffers, allocates or reduces",
                "Loop over np.ndindex(array.shape).",
            )
        self.operands = tuple([np.asarray(x) for x in given])
        self.visits = _visits(list(self.operands), self.flags, op_flags, order)
        self.views = np.broadcast_arrays(*self.operands)
        self.shape, self.itersize, self.iterindex = self.views[0].shape, len(self.visits), 0

    @property
    def finished(self) -> bool:
        return self.iterindex >= self.itersize

    @property
    def multi_index(self) -> Any:
        return self.visits[self.iterindex]

    @property
    def index(self) -> int:
        order: Any = "F" if "f_index" in self.flags else "C"
        return int(np.ravel_multi_index(self.multi_index, self.shape, order=order))

    @property
    def value(self) -> Any:
        return self[0] if len(self.views) == 1 else tuple([self[k] for k in range(len(self.views))])

    def iternext(self) -> bool:
        self.iterindex += 1
        return not self.finished

    def reset(self) -> None:
        self.iterindex = 0

    def __getitem__(self, operand: int) -> Any:
        return self.views[operand][(*self.multi_index, ...)]

    def __setitem__(self, operand: int, value: Any) -> None:
        self[operand][...] = value

    def __iter__(self) -> Iterator[Any]:
        while not self.finished:
            yield self.value
            self.iternext()

    def close(self, *exception: Any) -> None:
        """Nothing is buffered, so nothing is left to write."""

    def __enter__(self) -> "Elements":
        return self

    __exit__ = close


@composite(np.nditer)
def nditer(op: Any, flags: Any = None, op_flags: Any = None, *, order: Any = "K") -> Elements:
    return Elements(op, flags, op_flags, order=order)


@typed(np.ndenumerate)
def _ndenumerate(arr: Any) -> Iterator[Any]:
    a = np.asarray(arr)
    for index in np.ndindex(a.shape):
        yield index, a[index]


@typed(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    lines = np.moveaxis(np.asarray(arr), axis, -1)
    found = np.array([func1d(lines[k], *args, **kwargs) for k in np.ndindex(lines.shape[:-1])])
    shaped = np.asarray(reshaped(found, lines.shape[:-1] + found.shape[1:]))
    own, first = axes_of(found.ndim - 1, None), normalize_axis_index(axis, lines.ndim)
    return np.moveaxis(shaped, [lines.ndim - 1 + k for k in own], [first + k for k in own])


@typed(np.apply_over_axes)
def _apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    a = np.asarray(a)
    for axis in normalize_axis_tuple(axes, a.ndim, None, True):
        found = func(a, axis)
        if found.ndim not in (a.ndim, a.ndim - 1):
            raise ValueError
        a = found if found.ndim == a.ndim else np.expand_dims(found, axis)
    return a
