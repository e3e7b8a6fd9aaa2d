"""Making and converting arrays, and asking about their types."""

import copy
from typing import Any

import numpy as np

from adcompiler._library.numpy.axes import flat
from adcompiler._library.registry import (
    composite,
    converts,
    inert,
    primitive,
    special_case,
    typed,
    view,
)

_Array = np.ndarray

inert(np.shape, np.ndim, np.size, np.dtype, np.result_type, np.finfo)
inert(np.promote_types, np.can_cast, folds=True)
inert(np.isscalar, np.iscomplexobj, np.isrealobj, np.issubdtype, np.errstate, np.broadcast_shapes)
inert(np.shares_memory, np.may_share_memory, _Array.setflags, _Array.__len__, np.bool_)
inert(_Array.__array_namespace__, *{np.dtype(code).type for code in np.typecodes["AllInteger"]})

converts(np.ascontiguousarray, _Array.astype, _Array.copy, _Array.__deepcopy__)
converts(_Array.__float__, *{np.dtype(code).type for code in np.typecodes["AllFloat"]})


def _in_order(a: Any, order: Any) -> Any:
    """A new array. Typed code lays each out by rows, so one laid out by columns is a transpose."""
    if order == "F":
        return a.T.copy().T
    if order not in ("C", "K", None):
        raise NotImplementedError
    return a.copy() if order == "C" else np.array(a)


@typed(np.array, form=converts)
def _array(
    object: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = "K",
    subok: Any = False,
    ndmin: int = 0,
) -> Any:
    a = np.asarray(object, dtype)
    if not copy and not (order in ("K", None) or a.ndim == 0):
        raise NotImplementedError
    a = _in_order(a, order) if copy else np.array(object, dtype, copy=copy)
    return a if ndmin <= a.ndim else np.expand_dims(a, tuple(range(ndmin - a.ndim)))


@typed(np.asarray, np.asanyarray, form=converts)
def _asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None) -> Any:
    order = order and order.upper()
    if copy or order in ("K", None):
        return np.array(a, dtype, copy=copy, order=order)
    if copy is not None or order not in ("C", "F") or not np.ndim(a):
        raise NotImplementedError
    return np.ascontiguousarray(a, dtype) if order == "C" else _asfortranarray(a, dtype)


@typed(np.asfortranarray, form=converts)
def _asfortranarray(a: Any, dtype: Any = None) -> Any:
    return np.ascontiguousarray(np.transpose(a), dtype).T


@typed(np.copy, _Array.__copy__, form=converts)
def _copy(a: Any, order: Any = "K", subok: Any = False) -> Any:
    return np.array(a, order=order)


@typed(np.asarray_chkfinite)
def _asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    if not np.all(np.isfinite(a := np.asarray(a, dtype, order))):
        raise ValueError
    return a


converts(_Array.__array__, typed=lambda a, dtype=None: np.asarray(a, dtype))


@typed(_Array.view, form=view)
def _view(a: Any, dtype: Any = None) -> Any:
    if dtype is not None and (dtype is np.ndarray or np.dtype(dtype) != a.dtype):
        raise NotImplementedError
    return a[...]


def _filled(value: int) -> Any:
    def make(shape: Any, dtype: Any = None, order: Any = "C", *, device: Any = None) -> Any:
        return _in_order(np.full(shape, value, float if dtype is None else dtype), order)

    return make


def _filled_alike(value: int) -> Any:
    return lambda a, dtype=None, order="K", subok=True, shape=None: _full_like(
        a, value, dtype, order, subok, shape
    )


@typed(np.full_like)
def _full_like(
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: Any = "K",
    subok: Any = True,
    shape: Any = None,
) -> Any:
    return _in_order(np.full_like(a, fill_value, dtype, shape=shape), order)


inert(np.zeros, np.empty, typed=_filled(0))
inert(np.ones, typed=_filled(1))
inert(np.zeros_like, np.empty_like, typed=_filled_alike(0))
inert(np.ones_like, typed=_filled_alike(1))
typed(np.ndarray)(lambda shape, dtype=None, *, order="C": np.empty(shape, dtype, order))


@composite(_Array.item)
def item(a: Any, *index: Any) -> Any:
    a = np.asarray(a)
    if a.dtype.kind == "O":
        return a.ravel()[np.arange(a.size).reshape(a.shape).item(*index)]
    if len(index) == 1 and not isinstance(index[0], tuple):
        a = flat(a)[index[0]]
    elif index:
        a = a[index[0] if len(index) == 1 else index]
    elif a.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    else:
        a = a.reshape(())
    return complex(a) if a.dtype.kind == "c" else float(a) if a.dtype.kind == "f" else a.item()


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
    return a.item() if a.ndim == 0 else [tolist(row) for row in np.asarray(a)]


@composite(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> np.ndarray:
    result = np.empty(shape, np.asarray(fill_value).dtype if dtype is None else dtype, order)
    result[...] = fill_value
    return result


primitive(np.conjugate, lambda g, y, x: np.conjugate(g), needs_values=False)
typed(np.real)(lambda val: val.real if np.isscalar(val) else np.asarray(val).real)  # type: ignore[union-attr]
typed(np.imag)(lambda val: val.imag if np.isscalar(val) else np.asarray(val).imag)  # type: ignore[union-attr]
typed(np.isrealobj)(lambda x: not np.iscomplexobj(x))


@typed(np.angle)
def _angle(z: Any, deg: Any = False) -> Any:
    z = np.asarray(z)
    angle = np.arctan2(z.imag, z.real) if np.iscomplexobj(z) else np.arctan2(0, z)
    return angle * (180 / np.pi) if deg else angle


@composite(_Array.conj, _Array.conjugate)
def conjugate(a: Any) -> Any:
    if not np.iscomplexobj(a):
        return a
    return complex(np.conjugate(a)) if type(a) is complex else np.conjugate(a)
