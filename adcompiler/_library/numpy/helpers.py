"""Stand-ins for the compiled helpers that NumPy's own source hands its arguments to."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy._core import _multiarray_umath
from numpy._core._multiarray_umath import _array_converter
from numpy.lib import _function_base_impl

from adcompiler._library.registry import composite, structural, view

_PYTHON_NUMBERS = (int, float, complex)


class Converter:
    """Makes arrays of its arguments, and gives a result the form that they had."""

    def __init__(self, *given: Any) -> None:
        self.given = given
        self.arrays = tuple([np.asanyarray(x) for x in given])
        self.scalar_input = tuple(
            [np.ndim(x) == 0 and not isinstance(x, np.ndarray) for x in given]
        )
        self.has_pyscalars = any([type(x) in _PYTHON_NUMBERS for x in given])

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, position: int) -> Any:
        return self.as_arrays()[position]

    def as_arrays(self, subok: bool = True, pyscalars: str = "convert_if_no_array") -> Any:
        has_array = any([type(x) not in _PYTHON_NUMBERS for x in self.given])
        keeps = pyscalars == "preserve" or (pyscalars != "convert" and has_array)
        arrays = self.arrays if subok else [np.asarray(array) for array in self.arrays]
        pairs = zip(self.given, arrays, strict=True)
        return tuple([x if keeps and type(x) in _PYTHON_NUMBERS else array for x, array in pairs])

    def result_type(self, extra_dtype: Any = None, ensure_inexact: bool = False) -> np.dtype:
        extras = [] if extra_dtype is None else [extra_dtype]
        return np.result_type(
            *self.as_arrays(pyscalars="preserve"), *extras, *[0.0] * ensure_inexact
        )

    def wrap(self, result: Any, /, to_scalar: Any = None) -> Any:
        result = np.asanyarray(result)
        if any([isinstance(array, np.matrix) for array in self.arrays]):
            return np.asmatrix(result)
        to_scalar = all(self.scalar_input) if to_scalar is None else to_scalar
        return result[()] if to_scalar and result.ndim == 0 else result


class Broadcast:
    def __init__(self, *given: Any) -> None:
        self.arrays = [np.asarray(x) for x in given]
        self.shape = np.broadcast_shapes(*[array.shape for array in self.arrays])
        self.nd = self.ndim = len(self.shape)
        self.size, self.numiter = int(np.prod(self.shape)), len(given)

    @property
    def iters(self) -> tuple[Any, ...]:
        return tuple([np.broadcast_to(array, self.shape).flat for array in self.arrays])

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return zip(*self.iters, strict=True)


@composite(np.ndarray.__array_wrap__)
def array_wrap(like: Any, result: Any, context: Any = None, return_scalar: Any = False, /) -> Any:
    if type(like) is not type(result):
        result = result.view(type(like))
    return result[()] if return_scalar and result.ndim == 0 else result


def over_buffer(buffer: Any, kind: type, *layout: Any) -> Any:
    shape, dtype, offset, strides, order = layout
    return np.ndarray.__new__(kind, shape, dtype, buffer, offset, strides, order)


view(over_buffer)


@composite(np.ndarray.__new__)
def new_array(
    kind: type,
    shape: Any,
    dtype: Any = float,
    buffer: Any = None,
    offset: int = 0,
    strides: Any = None,
    order: Any = None,
) -> Any:
    """How `np.matrix` and other subclasses wrap their data."""
    return over_buffer(buffer, kind, shape, dtype, offset, strides, order)


structural(_array_converter)(lambda *given: Converter(*given))
composite(np.broadcast)(lambda *given: Broadcast(*given))


def call_method(owner: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(owner if hasattr(owner, name) else np.asarray(owner), name)(*args, **kwargs)


def unwrapped(p: Any, discont: Any, period: Any, *, signature: Any, axis: int) -> Any:
    return _function_base_impl._unwrap_fallback(p, discont, period, axis)  # type: ignore[attr-defined]


# Up to NumPy 2.5, these were written in Python.
if hasattr(_multiarray_umath, "_wrapfunc"):
    structural(_multiarray_umath._wrapfunc, _multiarray_umath._wrapit)(call_method)
if hasattr(_multiarray_umath, "_unwrap"):
    structural(_multiarray_umath._unwrap)(unwrapped)
