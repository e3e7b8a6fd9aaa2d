"""What generated modules import."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._compiler.ir.failures import (  # noqa: F401
    CheckFailed,
    NanFound,
    OnThreshold,
    SliceClamped,
    TrapHit,
)
from adcompiler._library.inner_loops import join_parts  # noqa: F401
from adcompiler._library.numpy.elementwise import kernels

bool_ = np.bool_
i8, i16, i32, i64 = np.int8, np.int16, np.int32, np.int64
u8, u16, u32, u64 = np.uint8, np.uint16, np.uint32, np.uint64
f32, f64 = np.float32, np.float64
c64, c128 = np.complex64, np.complex128


def require(
    condition: Any, reason: str, error: type[CheckFailed] = CheckFailed, spots: tuple[str, ...] = ()
) -> None:
    if not condition:
        failure = error(reason)
        failure.spots = spots
        raise failure


class Stack(list):
    """The values that one variable took in the forward pass. The subscript is their type."""

    __slots__ = ()
    push = list.append

    def __class_getitem__(cls, element_type: Any) -> Any:
        return cls


def reserve(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A growable array at a new length: the start of a store that doubles when it is full."""
    store: Any = array if array.base is None else array.base
    length, element = shape[0], shape[1:]
    if length > len(store) or store.shape[1:] != element:
        store = np.zeros((2 * length, *element), array.dtype)
        if len(array):
            require(array.shape[1:] == element, "the elements of a list differ in shape")
            store[: len(array)] = array
    return store[:length]


def invert(matrix: np.ndarray) -> tuple[np.ndarray, Any]:
    """Only modules that an earlier release dumped call this."""
    require(np.isfinite(matrix).all(), "a matrix is not finite")
    try:
        return np.linalg.inv(matrix), np.linalg.det(matrix)
    except np.linalg.LinAlgError:
        raise CheckFailed("a matrix is singular") from None


_CONVERTIBLE = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}


def checked(result: Any, dtype: type, shape: tuple[int, ...] = ()) -> Any:
    """A private copy of what a Python call returned, with the type that was compiled for."""
    if type(result) is dtype and not shape:
        return result
    array = np.asarray(result)
    if array.shape != shape or array.dtype.kind not in _CONVERTIBLE[np.dtype(dtype).kind]:
        raise CheckFailed(
            f"a call returned {array.dtype} of shape {array.shape}, "
            f"where {np.dtype(dtype)} of shape {tuple(map(int, shape))} was expected"
        )
    return array.astype(dtype, order="C")[()]


def from_parts(real: Any, imag: Any) -> Any:
    """Unlike `real + 1j * imag`, this keeps the signs of zeros, and infinities."""
    z = np.empty(np.broadcast(real, imag).shape, np.result_type(real, imag, 1j))
    z.real, z.imag = real, imag
    return z[()]


def mulz(cotangent: Any, partial: Any, is_flat: Any = False) -> Any:
    """The product, in which a cotangent of exactly 0 gives 0 even against inf or NaN.

    Where `is_flat`, the partial is such a zero too.
    """
    product = cotangent * partial
    if not isinstance(product, np.ndarray):
        return (
            product if product == product or not (cotangent == 0 or is_flat) else type(product)(0)
        )
    if not (is_nan := np.isnan(product)).any():
        return product
    return np.where((cotangent == 0) | (is_flat & is_nan), 0, product)


def matmulz(cotangent: np.ndarray, partial: np.ndarray) -> np.ndarray:
    """The matrix product whose terms are those of `mulz`."""
    product = cotangent @ partial
    if not np.isnan(product).any():
        return product  # type: ignore[no-any-return]
    if cotangent.ndim == 2:
        return np.stack([matmulz(row, partial) for row in cotangent])
    return cotangent[cotangent != 0] @ partial[cotangent != 0]  # type: ignore[no-any-return]


def _overflows(operation: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def test(first: Any, second: Any) -> Any:
        wrapped = operation(first, second)
        if isinstance(wrapped, np.ndarray):
            return wrapped != operation(np.asarray(first, object), np.asarray(second, object))
        return int(wrapped) != operation(int(first), int(second))

    return test


add_overflows = _overflows(operator.add)
subtract_overflows = _overflows(operator.sub)
multiply_overflows = _overflows(operator.mul)


@functools.cache
def _scipy_function(name: str) -> Any:
    from scipy import special

    return getattr(special, name)


def _special(name: str) -> Callable[[Any], Any]:
    def evaluate(x: Any) -> Any:
        y = _scipy_function(name)(x)
        return y if y.dtype == x.dtype else y.astype(x.dtype)

    return evaluate


erf, erfc, expit = _special("erf"), _special("erfc"), _special("expit")
gamma, gammaln, digamma = _special("gamma"), _special("gammaln"), _special("digamma")
norm_root, sech2, trigamma = kernels.norm_root, kernels.sech2, kernels.trigamma
