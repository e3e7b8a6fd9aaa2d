"""What the typed and machine forms of linear algebra share."""

from typing import Any

import numpy as np

from adcompiler._library.engine import is_known, run_gufunc, same_length

_LARGEST_SMALL_ORDER = 8
STEPS = tuple(range(_LARGEST_SMALL_ORDER))


def is_small(a: Any) -> bool:
    """Whether loops of our own, which unroll, serve a matrix better than a call of LAPACK."""
    return is_known(a.shape[-1]) and a.shape[-1] <= _LARGEST_SMALL_ORDER


def places(count: int) -> Any:
    """`np.arange`, which for a small matrix is quicker to compile as a list."""
    is_short = is_known(count) and 0 < count <= _LARGEST_SMALL_ORDER
    return np.array(STEPS[:count]) if is_short else np.arange(count)


def result_type(*arrays: Any) -> Any:
    return np.result_type(*[a.dtype if a.dtype.kind in "fc" else np.float64 for a in arrays])


def real_type(dtype: Any) -> Any:
    return np.finfo(dtype).dtype


def in_double(a: Any) -> Any:
    """NumPy's linear algebra works in double precision, and rounds its results."""
    dtype = np.promote_types(a.dtype, np.float64)
    return a if a.dtype == dtype else a.astype(dtype)


def as_type(a: Any, dtype: Any) -> Any:
    return a if a.dtype == dtype else a.astype(dtype)


def matrices(a: Any) -> Any:
    """A matrix or a stack of them. One with no elements is left to the library."""
    a = np.asarray(a)
    if a.ndim < 2 or a.shape[-1] == 0 or a.shape[-2] == 0:
        raise np.linalg.LinAlgError
    return a


def squares(a: Any) -> Any:
    a = matrices(a)
    same_length(a.shape[-2], a.shape[-1])
    return a


def each(function: Any, stack: tuple[int, ...], likes: Any, *operands: Any) -> Any:
    """Stacks of the results that `function` gives for each matrix, as a loop that is compiled.

    `likes` has the shape and the dtype of each result.
    """
    if not stack:
        return function(*operands)
    outs = [np.zeros((*stack, *shape), dtype) for shape, dtype in likes]
    for k in range(stack[0]):
        found = each(function, stack[1:], likes, *[operand[k] for operand in operands])
        for out, part in zip(outs, found, strict=True):
            out[k] = part
    return tuple(outs)


def numpy_routine(name: str, loop: str, inputs: Any, likes: Any) -> Any:
    """The very loop that `np.linalg` runs, so that vectors have the same signs."""
    found = run_gufunc("numpy.linalg._umath_linalg", name, loop, inputs, likes)
    if np.isnan(np.sum(found[-1])):
        raise np.linalg.LinAlgError
    return found
