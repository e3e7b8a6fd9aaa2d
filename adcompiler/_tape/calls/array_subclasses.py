"""Gives a result that was recorded on plain arrays the class that NumPy would have given it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from adcompiler._library.registry import Function
from adcompiler._tape.calls.items import store_result
from adcompiler._tape.calls.masked_arrays import is_masked
from adcompiler._tape.steps import announce_write, changes_results


def is_instance(x: Any) -> bool:
    """Of a subclass that leaves the arithmetic to NumPy."""
    kind: Any = type(x)
    is_subclass = issubclass(kind, np.ndarray) and kind is not np.ndarray
    return is_subclass and not is_masked(x) and not changes_results(kind)


def is_alike(result: Any, like: Any) -> bool:
    """Whether they hold the same numbers, but for rounding."""
    if isinstance(like, tuple | list):
        return len(result) == len(like) and all(map(is_alike, result, like))
    mine, theirs = np.ravel(np.asarray(result)), np.ravel(np.asarray(like))
    if theirs.dtype.kind not in "fc" or mine.size != theirs.size:
        return mine.size == theirs.size
    tolerance = np.finfo(theirs.dtype).eps ** 0.5
    scale = np.max(np.abs(theirs), initial=1.0, where=np.isfinite(theirs))
    return bool(np.allclose(mine, theirs, 0, tolerance * scale, equal_nan=True))


def in_place_of(like: Any, result: Any, args: Sequence[Any], reshape: Function) -> Any:
    """`like` has the right class and attributes, and the tape knows where `result` comes from."""
    if isinstance(like, tuple | list):
        parts = [in_place_of(*pair, args, reshape) for pair in zip(like, result, strict=True)]
        return type(like)(*parts) if hasattr(like, "_fields") else type(like)(parts)
    if not isinstance(like, np.ndarray):
        return result
    if type(like) is np.ndarray and like.shape == np.shape(result):
        return result
    is_view = any(isinstance(x, np.ndarray) and np.may_share_memory(x, like) for x in args)
    if like.dtype.kind in "fc" and not is_view:  # the tape knows a view by its memory
        announce_write(memory := np.asarray(like))
        store_result(memory, reshape(result, like.shape), "unsafe")
    return like
