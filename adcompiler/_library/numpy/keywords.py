"""The keywords that all of NumPy shares, for typed code. The tape's are in `calls/rules.py`."""

from typing import Any

import numpy as np

from adcompiler._library.engine import same_length
from adcompiler._library.registry import folded


def call(function: Any, /, *args: Any, out: Any = None, **options: Any) -> Any:
    if isinstance(out, tuple) and len(out) == 1:
        (out,) = out
    if not (out is None or isinstance(out, np.ndarray)):
        raise NotImplementedError
    if isinstance(function, np.ufunc) and function.signature is None:
        return _ufunc(function, args, out, **options)
    if out is None:
        raise NotImplementedError
    result = function(*args, **options)
    if np.result_type(result) != out.dtype or np.ndim(result) != out.ndim:
        raise NotImplementedError
    for own, length in zip(result.shape, out.shape, strict=True):
        same_length(own, length)
    out[...] = result
    return out


def _ufunc(
    ufunc: np.ufunc,
    operands: Any,
    out: Any,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
    order: str = "K",
    subok: bool = True,
) -> Any:
    if order not in ("C", "K") or casting not in ("same_kind", "unsafe") or ufunc.nout != 1:
        raise NotImplementedError
    if dtype is not None:
        if not _computes_in(ufunc, np.dtype(dtype)):
            raise NotImplementedError
        if not all([np.can_cast(np.asarray(x).dtype, dtype, casting) for x in operands]):
            raise TypeError
        operands = [np.asarray(x, dtype) for x in operands]
    if where is not True:
        if out is None or np.asarray(where).dtype != np.bool_:
            raise NotImplementedError
        # What is left out must not give inf or NaN, nor fail a check.
        operands = [np.where(where, x, np.ones_like(x)) if np.ndim(x) else x for x in operands]
    result = ufunc(*operands)
    if out is None:
        return result
    if not np.can_cast(result.dtype, out.dtype, casting) or result.ndim > out.ndim:
        raise TypeError
    result = np.asarray(result, out.dtype)
    out[...] = result if where is True else np.where(where, result, out)
    return out


@folded
def _computes_in(ufunc: np.ufunc, dtype: np.dtype) -> bool:
    """Whether asking for this dtype only converts the operands to it."""
    return f"{dtype.char * ufunc.nin}->{dtype.char}" in ufunc.types and dtype.kind != "b"
