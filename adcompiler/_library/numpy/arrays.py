"""Making, converting, viewing and rearranging arrays, and the functions with no gradient."""

import copy
from typing import Any

import numpy as np

from adcompiler._library.registry import (
    composite,
    converts,
    inert,
    primitive,
    rearranges,
    special_case,
    view,
)

_Array = np.ndarray

inert(np.zeros, np.ones, np.empty, np.eye, np.zeros_like, np.ones_like, np.empty_like, np.indices)
inert(np.shape, np.ndim, np.size, np.dtype, np.result_type, np.promote_types, np.can_cast, np.finfo)
inert(np.isscalar, np.iscomplexobj, np.isrealobj, np.issubdtype, np.errstate, np.broadcast_shapes)
inert(np.shares_memory, np.may_share_memory, np.unravel_index, np.ravel_multi_index)
inert(np.isnan, np.isinf, np.isfinite, np.signbit, np.isclose, np.allclose, np.array_equal)
inert(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)
inert(np.logical_and, np.logical_or, np.logical_not, np.logical_xor, np.any, np.all)
inert(np.floor, np.ceil, np.trunc, np.rint, np.round, np.around, np.sign, np.floor_divide)
inert(np.argmax, np.argmin, np.argsort, np.nonzero, np.count_nonzero, np.searchsorted)
inert(_Array.any, _Array.all, _Array.argmax, _Array.argmin, _Array.argsort, _Array.nonzero)
inert(_Array.round, _Array.searchsorted, _Array.setflags, _Array.__len__, np.bool_)
inert(_Array.__array_namespace__, *{np.dtype(code).type for code in np.typecodes["AllInteger"]})

converts(np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray, np.copy)
converts(_Array.astype, _Array.copy, _Array.__copy__, _Array.__deepcopy__, _Array.__array__)
converts(_Array.__float__, *{np.dtype(code).type for code in np.typecodes["AllFloat"]})

view(_Array.view, np.broadcast_to, np.lib.stride_tricks.sliding_window_view)
view(np.lib.stride_tricks.as_strided)

rearranges(np.reshape, np.ravel, np.transpose, np.squeeze, np.swapaxes, np.moveaxis, np.expand_dims)
rearranges(_Array.reshape, _Array.ravel, _Array.flatten, _Array.transpose, _Array.squeeze)
rearranges(_Array.swapaxes, _Array.diagonal, _Array.take, _Array.repeat)
rearranges(np.diagonal, np.take, np.repeat, np.roll, np.resize)
rearranges(np.concatenate, np.stack, data=("arrays",))
rearranges(np.vstack, np.hstack, np.column_stack, data=("tup",))
rearranges(np.atleast_1d, np.atleast_2d, data="*")
rearranges(np.take_along_axis, data=("arr",))


@composite(_Array.item)
def item(a: Any, *index: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind == "O":
        return a.ravel()[np.arange(a.size).reshape(a.shape).item(*index)]
    if len(index) == 1 and not isinstance(index[0], tuple):
        a = a.flat[index[0]]
    elif index:
        a = a[index[0] if len(index) == 1 else index]
    elif a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    else:
        a = a.reshape(())
    return complex(a) if a.dtype.kind == "c" else float(a)


@special_case(_Array.__deepcopy__, when=lambda a, memo: a.dtype.kind == "O")
def _deep_copy(a: Any, memo: Any) -> Any:
    result = a.copy()
    for index in np.ndindex(a.shape):
        result[index] = copy.deepcopy(a[index], memo)
    return result


@composite(_Array.tolist)
def tolist(a: Any) -> Any:
    if a.dtype.kind == "O":
        return [member for member in a] if a.ndim == 1 else [row.tolist() for row in a]
    return a.item() if a.ndim == 0 else [row.tolist() for row in np.asarray(a)]


@composite(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> np.ndarray:
    result = np.empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype, order)
    result[...] = fill_value
    return result


primitive(np.conjugate, lambda g, y, x: np.conjugate(g), needs_values=False)


@composite(_Array.conj, _Array.conjugate)
def conjugate(a: Any) -> Any:
    if not np.iscomplexobj(a):
        return a
    return complex(np.conjugate(a)) if type(a) is complex else np.conjugate(a)
