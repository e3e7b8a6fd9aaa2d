"""NumPy's primitives: making, viewing and reducing arrays."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from adcompiler._advice import Advice
from adcompiler._compiler.infer.calls.table import handles, method
from adcompiler._compiler.infer.context import Context, Dead, NeedsOriginals
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.language.containers import known
from adcompiler._compiler.infer.numeric import arithmetic, conversion, indexing, integers
from adcompiler._compiler.infer.numeric.conversion import (
    array,
    axes_of,
    dtype_of,
    numeric,
    shape_of,
    size_of,
)
from adcompiler._compiler.infer.values import (
    NONE,
    Abstract,
    Arr,
    Num,
    Static,
    Tup,
    is_none,
    literal,
    python_number,
    wrap,
)
from adcompiler._compiler.ir.nodes import BOOL, C128, F64, I64, ONE, ZERO, Kind, Value
from adcompiler._library.numpy.arrays import item
from adcompiler._library.numpy.indexing import add_at

_NO, _YES, _C = literal(False), literal(True), Static("C")
_PYTHON_SIZED = {"b": BOOL, "i": I64, "u": I64, "f": F64, "c": C128}


def _result(value: Value, ordered: bool = True) -> Abstract:
    """For the functions that give an array even with no dimensions."""
    return wrap(value, ordered) if value.shape else Num(value, zero_d=True)


def _new(cx: Context, value: Value, ordered: bool = True) -> Abstract:
    """The same, where that is in new memory."""
    return wrap(value, ordered) if value.shape else cx.cells.new(value, cx.site)


def viewed(cx: Context, x: Num, shape: Sequence[Value]) -> Arr:
    """A number as an array of one element, which is a view if the number is an array."""
    if x.zero_d and (cell := cx.cell_of(x)):
        return Arr(cx.b.reshape(cell, shape))
    made = cx.b.broadcast(array(cx, x), shape)
    return Arr(cx.b.like(Kind.BORROW, made) if x.zero_d and x not in cx.cells.of else made)


def _is_ordered(x: Abstract) -> bool:
    return getattr(x, "ordered", True)


def _expect_c_order(cx: Context, order: Abstract) -> None:
    if known(cx, order, "an order") != "C":
        # An escape would be given a copy, which may lie in memory in another order.
        raise NeedsOriginals("only arrays in C order are made natively", cx.b.where, cx.behind)


def _flag(cx: Context, x: Abstract) -> bool:
    return bool(known(cx, x, "an option"))


@handles(np.shape)
def shape(cx: Context, a: Abstract) -> Abstract:
    return Tup(tuple(map(python_number, numeric(cx, a).value.shape)))


@handles(np.ndim)
def ndim(cx: Context, a: Abstract) -> Abstract:
    return literal(len(numeric(cx, a).value.shape))


@handles(np.iscomplexobj)
def _iscomplexobj(cx: Context, x: Abstract) -> Abstract:
    return literal(numeric(cx, x).value.is_complex)


@handles(np.size)
def size(cx: Context, a: Abstract, axis: Abstract = NONE) -> Abstract:
    dims = numeric(cx, a).value.shape
    return python_number(size_of(cx, [dims[k] for k in axes_of(cx, axis, len(dims))]))


@handles(np.result_type)
def _result_type(cx: Context, *operands: Abstract) -> Abstract:
    kinds = [x if isinstance(x, Num | Arr) else Num(Value(dtype_of(cx, x))) for x in operands]
    dtype, loose = arithmetic.promote(cx, "where", kinds)
    if loose:
        cx.conflict("the dtype of a result depends on the path that was taken")
    return Static(dtype)


@handles(np.broadcast_shapes)
def _broadcast_shapes(cx: Context, *shapes: Abstract) -> Abstract:
    given = [shape_of(cx, shape) for shape in shapes]
    common = arithmetic.common_shape(cx, given)
    for dims in given:
        for own, dim in zip(dims[::-1], common[::-1], strict=False):
            if own is not ONE:
                arithmetic.require_equal(cx, own, dim)
    return Tup(tuple(map(python_number, common)))


# Making


@handles(np.full)
def _full(cx: Context, shape: Abstract, fill_value: Abstract, dtype: Abstract = NONE) -> Abstract:
    dims = shape_of(cx, shape)
    kind = array(cx, fill_value).dtype if is_none(dtype) else dtype_of(cx, dtype)
    value = conversion.cast(cx, numeric(cx, fill_value), kind)
    if len(value.shape) > len(dims):
        raise Dead("the shapes do not match")
    return _new(cx, cx.b.broadcast(arithmetic.conformed(cx, value, dims), dims))


@handles(np.full_like)
def _full_like(
    cx: Context,
    a: Abstract,
    fill_value: Abstract,
    dtype: Abstract = NONE,
    *,
    shape: Abstract = NONE,
) -> Abstract:
    like = array(cx, a)
    dims = Tup(tuple(map(python_number, like.shape))) if is_none(shape) else shape
    made = _full(cx, dims, fill_value, Static(dtype_of(cx, dtype, like.dtype)))
    return wrap(made.value, _is_ordered(a)) if isinstance(made, Arr) else made


def _filled(number: int) -> tuple[Callable[..., Abstract], Callable[..., Abstract]]:
    def fresh(
        cx: Context, shape: Abstract, dtype: Abstract = NONE, order: Abstract = _C
    ) -> Abstract:
        _expect_c_order(cx, order)
        return _full(cx, shape, literal(number), Static(dtype_of(cx, dtype, F64)))

    def alike(
        cx: Context, a: Abstract, dtype: Abstract = NONE, *, shape: Abstract = NONE
    ) -> Abstract:
        return _full_like(cx, a, literal(number), dtype, shape=shape)

    return fresh, alike


for _number, _fresh, _alike in (
    (0, np.zeros, np.zeros_like),
    (0, np.empty, np.empty_like),
    (1, np.ones, np.ones_like),
):
    handles(_fresh)(_filled(_number)[0])
    handles(_alike)(_filled(_number)[1])


def _asarray(cx: Context, a: Abstract, dtype: Abstract = NONE) -> Abstract:
    kind = dtype_of(cx, dtype)
    source = numeric(cx, a, kind)
    value = array(cx, source) if kind is None else conversion.cast(cx, source, kind)
    if getattr(source, "zero_d", False) and value.dtype == source.value.dtype:
        return source if source in cx.cells.of else Num(value, zero_d=True)
    return _new(cx, value, _is_ordered(source))


@handles(np.asarray, np.asanyarray)
def _as_array(
    cx: Context,
    a: Abstract,
    dtype: Abstract = NONE,
    order: Abstract = NONE,
    *,
    copy: Abstract = NONE,
) -> Abstract:
    return _array(cx, a, dtype, copy=copy, order=order)


@handles(np.array)
def _array(
    cx: Context,
    object: Abstract,
    dtype: Abstract = NONE,
    *,
    copy: Abstract = _YES,
    order: Abstract = NONE,
    subok: Abstract = _NO,
    ndmin: Abstract = literal(0),  # noqa: B008
) -> Abstract:
    made: Any = _asarray(cx, object, dtype)
    wanted, layout = known(cx, copy, "an option"), known(cx, order, "an order")
    if isinstance(wanted, np._CopyMode):  # type: ignore[attr-defined]
        wanted = {"ALWAYS": True, "NEVER": False}.get(wanted.name)
    if layout not in (None, "K", "C"):
        _expect_c_order(cx, order)
    may_be_view = isinstance(object, Arr) or getattr(object, "zero_d", False)
    if wanted is False and not (may_be_view and made.value.dtype == object.value.dtype):  # type: ignore[attr-defined]
        raise Dead("a copy cannot be avoided")
    if may_be_view and wanted:
        made = _copy(cx, made, _is_ordered(made) or layout == "C")
    elif isinstance(object, Arr) and layout == "C":
        made = made if made.value.dense and made.ordered else reshaped(cx, made, made.value.shape)
    if (missing := known(cx, ndmin, "an option") - len(made.value.shape)) <= 0:
        return made  # type: ignore[no-any-return]
    if made.value.shape:
        return Arr(cx.b.expand(made.value, list(range(missing))), made.ordered)
    return viewed(cx, made, [ONE] * missing)


@method(np.ndarray, "astype")
def _astype(cx: Context, a: Abstract, dtype: Abstract, *, copy: Abstract = _YES) -> Abstract:
    made: Any = _array(cx, a, dtype, copy=copy if _flag(cx, copy) else NONE)
    if isinstance(a, Num) and a not in cx.cells.of:  # it may be a scalar, which gives a scalar
        return Num(made.value, zero_d=a.zero_d)
    return made  # type: ignore[no-any-return]


def _copy(cx: Context, a: Any, ordered: bool = True) -> Abstract:
    return _new(cx, cx.b.copy(a.value) if a.value.shape else a.value, ordered)


@method(np.ndarray, "copy")
def copy_of(cx: Context, a: Abstract) -> Abstract:
    return _copy(cx, a) if isinstance(a, Arr) or a in cx.cells.of else a


@handles(np.ascontiguousarray)
def _contiguous(cx: Context, a: Abstract, dtype: Abstract = NONE) -> Abstract:
    made: Any = _asarray(cx, a, dtype)
    return reshaped(cx, made, made.value.shape or [ONE])


@method(np.ndarray, "item")
def _item(cx: Context, a: Abstract, *index: Abstract) -> Abstract:
    if index:
        a = cx.call(Static(item), [a, *index], {})
    return as_python(cx, only_element(cx, array(cx, a)))


def only_element(cx: Context, value: Value) -> Value:
    for dim in value.shape:
        arithmetic.require_equal(cx, dim, ONE)
    return cx.b.row(value, [ZERO] * len(value.shape))


def as_python(cx: Context, value: Value) -> Num:
    if value.dtype == "u8":
        return python_number(containers.integer(cx, Num(value)))
    return python_number(cx.b.cast(value, _PYTHON_SIZED[value.dtype.kind]))


def _scalar_type(dtype: np.dtype, cx: Context, x: Abstract = literal(0)) -> Abstract:  # noqa: B008
    source = numeric(cx, x, dtype)
    if source.value.shape and source.value.dtype == dtype:
        return Arr(cx.b.like(Kind.BORROW, source.value), False)
    return wrap(conversion.cast(cx, source, dtype), _is_ordered(source))


for _code in "?bhilqBHILQfdFD":
    handles(np.dtype(_code).type)(partial(_scalar_type, np.dtype(_code)))


# Viewing


def reshaped(cx: Context, source: Any, dims: Sequence[Value]) -> Abstract:
    """Where NumPy may give a view or a copy, neither side may be written."""
    b, value = cx.b, source.value
    if not value.shape:
        return viewed(cx, source, dims) if dims else source
    if not (value.dense and source.ordered):
        value = b.like(Kind.BORROW, value)
    return Arr(b.reshape(value, dims)) if dims else cx.cells.view(b.reshape(value, [ONE]))


@handles(np.reshape)
def _reshape(cx: Context, a: Abstract, shape: Abstract, order: Abstract = _C) -> Abstract:
    if known(cx, order, "an order") == "F":
        backwards = Tup(tuple(map(python_number, conversion.lengths(cx, shape)[::-1])))
        return transpose(cx, _reshape(cx, transpose(cx, a), backwards))
    _expect_c_order(cx, order)
    b, source = cx.b, _asarray(cx, a)
    dims, own = conversion.lengths(cx, shape), list(source.value.shape)  # type: ignore[attr-defined]
    given = [dim for dim in dims if dim.const != -1]
    if len(dims) - len(given) > 1:
        raise Dead("a shape has two unknown lengths")
    for dim in list(given):
        cx.check(integers.compare(b, "greater", dim, ZERO), "a length is not positive")
        if dim in own:
            own.remove(dim)
            given.remove(dim)
    total, part = size_of(cx, own), size_of(cx, given)
    if any(dim.const == -1 for dim in dims):
        rest = integers.divided(b, "floor_divide", total, part)
        dims = [rest if dim.const == -1 else dim for dim in dims]
        part = b.multiply(part, rest)
    arithmetic.require_equal(cx, total, part)
    return reshaped(cx, source, dims)


@method(np.ndarray, "reshape")
def _reshape_method(cx: Context, a: Abstract, *shape: Abstract, order: Abstract = _C) -> Abstract:
    return _reshape(cx, a, shape[0] if len(shape) == 1 else Tup(shape), order)


@handles(np.ravel)
def _ravel(cx: Context, a: Abstract, order: Abstract = _C) -> Abstract:
    return _reshape(cx, a, literal(-1), _as_laid_out(cx, a, order))


def _as_laid_out(cx: Context, a: Abstract, order: Abstract) -> Abstract:
    return _C if known(cx, order, "an order") in ("A", "K") and _is_ordered(a) else order


@method(np.ndarray, "flatten")
def _flatten(cx: Context, a: Abstract, order: Abstract = _C) -> Abstract:
    order = _as_laid_out(cx, a, order)
    is_fortran = known(cx, order, "an order") == "F"
    if not is_fortran:
        _expect_c_order(cx, order)
    own = _array(cx, transpose(cx, a) if is_fortran else a, order=_C)
    return _ravel(cx, own, _C if is_fortran else order)


@handles(np.transpose)
def transpose(cx: Context, a: Abstract, axes: Abstract = NONE) -> Abstract:
    source = numeric(cx, a)
    order = axes_of(cx, axes, len(source.value.shape))
    if len(order) != len(source.value.shape):
        raise Dead("the axes do not match the array")
    value = cx.b.transpose(source.value, order[::-1] if is_none(axes) else order)
    return source if value is source.value else Arr(value, False)


@method(np.ndarray, "transpose")
def _transpose_method(cx: Context, a: Abstract, *axes: Abstract) -> Abstract:
    return transpose(cx, a, Tup(axes) if len(axes) > 1 else axes[0] if axes else NONE)


@handles(np.expand_dims)
def _expand_dims(cx: Context, a: Abstract, axis: Abstract) -> Abstract:
    value = array(cx, a)
    count = 1 if isinstance(axis, Num) else len(containers.members(cx, axis))
    axes = axes_of(cx, axis, len(value.shape) + count)
    if isinstance(a, Num) and axes:
        return viewed(cx, a, [ONE] * count)
    return wrap(cx.b.expand(value, axes), _is_ordered(a))


@handles(np.squeeze)
def _squeeze(cx: Context, a: Abstract, axis: Abstract = NONE) -> Abstract:
    source = numeric(cx, a)
    dims, index = source.value.shape, []
    chosen = axes_of(cx, axis, len(dims))
    for k, dim in enumerate(dims):
        if k in chosen and not is_none(axis):
            arithmetic.require_equal(cx, dim, ONE)
        elif k in chosen and dim is not ONE:
            cx.check(integers.compare(cx.b, "not_equal", dim, ONE), "a length is 1")
        dropped = k in chosen and (dim is ONE or not is_none(axis))
        index.append(literal(0) if dropped else cx.call(Static(slice), [NONE], {}))
    if not isinstance(source, Arr):
        return source
    if all(isinstance(entry, Num) for entry in index):
        return indexing.element_view(cx, indexing.select(cx, source.value, Tup(tuple(index))))
    return indexing.read(cx, source, indexing.select(cx, source.value, Tup(tuple(index))))


@handles(np.broadcast_to)
def _broadcast_to(cx: Context, array: Abstract, shape: Abstract) -> Abstract:
    source = conversion.array(cx, cx.cells.detached(array))  # type: ignore[arg-type]
    source = cx.b.like(Kind.BORROW, source) if source.shape else source
    made: Any = _full(cx, shape, wrap(source))
    return _result(cx.b.like(Kind.BORROW, made.value) if made.value.shape else made.value, False)


@handles(np.broadcast_arrays)
def _broadcast_arrays(cx: Context, *args: Abstract, subok: Abstract = _NO) -> Abstract:
    given = [_asarray(cx, x) for x in args]
    common: Any = _broadcast_shapes(cx, *(shape(cx, x) for x in given))
    return Tup(tuple(_broadcast_to(cx, x, common) for x in given))


# Computing


@handles(np.where)
def _where(cx: Context, condition: Abstract, *sides: Abstract) -> Abstract:
    if not sides:
        return cx.call(Static(np.nonzero), [condition], {})
    if len(sides) != 2:
        raise Dead("np.where takes one argument or three")
    chosen = arithmetic.select(cx, *(numeric(cx, x) for x in (condition, *sides)))
    return chosen if isinstance(chosen, Arr) else _new(cx, chosen.value)


@handles(np.matmul)
def _matmul(cx: Context, x1: Abstract, x2: Abstract, /) -> Abstract:
    return arithmetic.matmul(cx, numeric(cx, x1), numeric(cx, x2))


def _reduced(
    cx: Context, name: str, a: Abstract, value: Value, axis: Abstract, keepdims: Abstract
) -> Abstract:
    axes = sorted(axes_of(cx, axis, len(value.shape)))
    total = cx.b.reduce(name, value, axes)
    if axes and _flag(cx, keepdims):
        total = cx.b.expand(total, axes)
    return wrap(total, _is_ordered(a))


@handles(np.sum)
def _sum(
    cx: Context,
    a: Abstract,
    axis: Abstract = NONE,
    dtype: Abstract = NONE,
    *,
    keepdims: Abstract = _NO,
) -> Abstract:
    value = array(cx, a)
    widest = {"b": I64, "i": I64, "u": np.dtype("u8")}.get(value.dtype.kind, value.dtype)
    kind = dtype_of(cx, dtype, widest)
    if kind == BOOL:
        cx.refuse("a sum in bool has no native form")
    return _reduced(cx, "add", a, conversion.cast(cx, wrap(value), kind), axis, keepdims)


def _extreme(
    name: str, cx: Context, a: Abstract, axis: Abstract = NONE, *, keepdims: Abstract = _NO
) -> Abstract:
    value = array(cx, a)
    if value.is_complex:
        cx.refuse(f"the {name} of complex numbers has no native form", advice=Advice.COMPLEX)
    for k in axes_of(cx, axis, len(value.shape)):
        cx.check(integers.compare(cx.b, "greater", value.shape[k], ZERO), "an array is empty")
    return _reduced(cx, name, a, value, axis, keepdims)


def _truth(
    name: str, cx: Context, a: Abstract, axis: Abstract = NONE, *, keepdims: Abstract = _NO
) -> Abstract:
    return _reduced(cx, name, a, arithmetic.truth_of(cx, numeric(cx, a).value), axis, keepdims)


handles(np.max, np.amax)(partial(_extreme, "maximum"))
handles(np.min, np.amin)(partial(_extreme, "minimum"))
handles(np.any)(partial(_truth, "maximum"))
handles(np.all)(partial(_truth, "minimum"))


@handles(add_at)
def _add_at(cx: Context, a: Abstract, indices: Abstract, b: Abstract) -> Abstract:
    if not isinstance(a, Arr) or a.value.dtype == BOOL:
        cx.refuse("add.at has no native form for these arguments")
    indexing.write(cx, indexing.select(cx, a.value, indices), b, add=True)
    return NONE
