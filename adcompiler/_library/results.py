"""The commonest declarations of a result's type. See `result` in the registry's docstring."""

from typing import Any

import numpy as np

from adcompiler._library.registry import folded


def float_type(*operands: Any) -> np.dtype:
    """The dtype of a result in floats. Python's own numbers do not widen it."""
    dtype = np.result_type(*[x if np.isscalar(x) else np.asarray(x) for x in operands], 1.0)
    return np.promote_types(dtype, np.float32)


def blank(shape: Any, dtype: Any = float) -> Any:
    """An array, or one of NumPy's scalars where there are no dimensions."""
    return np.zeros(shape, dtype)[()]


def like_first(x: Any, /, *args: Any, **options: Any) -> Any:
    return blank(np.shape(x), np.asarray(x).dtype)


def floats_like_first(x: Any, /, *args: Any, **options: Any) -> Any:
    return blank(np.shape(x), float_type(x))


def broadcast(*operands: Any) -> Any:
    """Floats, one for each element of the operands broadcast together."""
    return blank(np.broadcast_shapes(*[np.shape(x) for x in operands]), float_type(*operands))


def number(*operands: Any) -> float:
    return 0.0


def of_ufunc(ufunc: np.ufunc) -> Any:
    def result(*operands: Any) -> Any:
        shape = np.broadcast_shapes(*[np.shape(x) for x in operands])
        kinds = [type(x) if _is_weak(x) else np.asarray(x).dtype for x in operands]
        found = tuple([blank(shape, dtype) for dtype in _loop_outputs(ufunc, *kinds)])
        return found if len(found) > 1 else found[0]

    return result


def _is_weak(x: Any) -> bool:
    return type(x) is int or type(x) is float or type(x) is complex


@folded
def _loop_outputs(ufunc: np.ufunc, *kinds: Any) -> tuple[np.dtype, ...]:
    if all(isinstance(kind, type) for kind in kinds):
        kinds = tuple(map(np.dtype, kinds))
    return ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))[ufunc.nin :]


def reduced(
    a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False, **options: Any
) -> Any:
    """Floats, or `dtype`, with the axes that a sum leaves."""
    shape = np.shape(np.sum(a, axis, keepdims=keepdims))
    return blank(shape, float_type(a) if dtype is None else dtype)


def resized(a: Any, axis: Any, length: int, dtype: Any = None) -> Any:
    """Like `a`, but for its length along one axis. With no axis, it is flat."""
    shape = [0] if axis is None else list(np.shape(a))
    shape[axis or 0] = length
    return np.zeros(shape, np.asarray(a).dtype if dtype is None else dtype)
