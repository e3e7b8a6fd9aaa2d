"""Makes arrays out of numbers, lists and other arrays."""

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from adcompiler._advice import advice_about
from adcompiler._compiler.infer.boundary.kinds import builtin_base
from adcompiler._compiler.infer.context import Context, Dead, Restart
from adcompiler._compiler.infer.language import containers, elements
from adcompiler._compiler.infer.merging import fill
from adcompiler._compiler.infer.numeric import integers
from adcompiler._compiler.infer.numeric.arithmetic import Numeric, conformed, converted
from adcompiler._compiler.infer.values import (
    HELD,
    NONE,
    Abstract,
    Arr,
    Column,
    Num,
    Ragged,
    Range,
    Record,
    Ref,
    Span,
    Static,
    Tup,
    describe,
    is_heap_list,
    is_none,
    is_supported,
)
from adcompiler._compiler.ir.nodes import BOOL, C128, F32, F64, FALSE, I64, ZERO, Value, const
from adcompiler._library.python.emulated import Deque, stacked_rows

# NumPy's functions of these names call an object's own method, if it has one.
_DELEGATED = "sum max min any all reshape transpose squeeze shape ndim size".split()
_ARRAY_HOOKS = [
    f"__array{x}__" for x in ("", "_ufunc", "_function", "_wrap", "_interface", "_struct")
]


def is_array_subclass(x: Abstract) -> bool:
    return isinstance(x, Ref | Record) and issubclass(x.cls.obj, np.ndarray)


def plain_array(cx: Context, x: Any) -> Abstract:
    """For a use in which a subclass of ndarray has no say. Anything else stays as it is."""
    return cx.force(cx.contents(x).entries[HELD]) if is_array_subclass(x) else x  # type: ignore[no-any-return]


def as_by_asarray(cx: Context, x: Abstract) -> Abstract:
    """For a use in which NumPy just converts an object, and asks it for nothing else."""
    if isinstance(x, Ref | Record) and _offers_array(x.cls.obj):
        x = containers.call_method(cx, x, "__array__")
    return plain_array(cx, x)


def numeric(cx: Context, x: Abstract, dtype: np.dtype | None = None) -> Numeric:
    """An array or a number. `dtype` applies only to what has to be built."""
    x = cx.force(x)
    if isinstance(x, Num | Arr):
        return x
    if isinstance(x, Column):
        return Arr(cx.b.copy(x.value))
    if isinstance(x, Range):
        return cx.call(Static(np.arange), x.items, {})  # type: ignore[return-value]
    element = elements.element_of(cx, x)
    if element and (is_heap_list(element) or isinstance(element, Ragged)):
        return cx.call(Static(stacked_rows), [x, Static(dtype) if dtype else NONE], {})  # type: ignore[return-value]
    if is_heap_list(x):
        site, cx.site = cx.site, (*cx.site, "copy")
        x, cx.site = cx.call(Static(list), [x], {}), site
    if containers.is_a(x, Deque) or isinstance(x, Span):
        if containers.is_a(x, Deque):  # its length may seem constant on a loop's first pass
            cx.decisions.growing.setdefault(cx.site, None)
        x = cx.call(Static(list), [x], {})
    if isinstance(x, Ref) and x.growth:
        return _from_growing(cx, x, dtype)
    if isinstance(x, Tup) or containers.is_a(x, list):
        return stacked(
            cx,
            [numeric(cx, plain_array(cx, item), dtype) for item in containers.members(cx, x)],
            dtype,
        )
    if isinstance(x, Ref | Record) and builtin_base(x.cls.obj) in (list, float):
        if not any(hasattr(x.cls.obj, name) for name in (*_DELEGATED, *_ARRAY_HOOKS)):
            return numeric(cx, cx.call(Static(builtin_base(x.cls.obj)), [x], {}))
    if isinstance(x, Ref | Record) and _converts_itself(x.cls.obj):
        return numeric(cx, containers.call_method(cx, x, "__array__"))
    cx.refuse(f"{describe(x)} is used as an array")


def _offers_array(cls: type) -> bool:
    """Whether `np.asarray` takes its `__array__`."""
    return [name for name in _ARRAY_HOOKS if hasattr(cls, name)] == ["__array__"]


def _converts_itself(cls: type) -> bool:
    """Whether NumPy takes its `__array__`, and then treats it as any array."""
    return _offers_array(cls) and not any(hasattr(cls, name) for name in _DELEGATED)


def array(cx: Context, x: Abstract) -> Value:
    """The same, for a use that depends on its dtype."""
    x = numeric(cx, x)
    if isinstance(x, Num) and (x.loose or (x.value.dtype == F32 and x.python is not FALSE)):
        cx.conflict("the dtype of a result depends on the path that was taken")
    return x.value


def cast(cx: Context, x: Numeric, dtype: np.dtype) -> Value:
    b, value = cx.b, x.value
    if dtype == BOOL != value.dtype:
        return b.map("not_equal", value, const(0, value.dtype))
    if value.is_complex and dtype.kind != "c":
        cx.refuse(f"a cast to {dtype} discards an imaginary part")
    if value.is_float and dtype.kind in "iu":
        # Out of range, the result is the processor's own or an error.
        fits = b.map("less", b.map("absolute", value), const(np.iinfo(dtype).max, value.dtype))
        if dtype.kind == "u":
            fits = b.map("bitwise_and", fits, b.map("greater", value, const(-1, value.dtype)))
        everywhere = b.reduce("minimum", fits, range(len(fits.shape)))
        cx.check(everywhere, "a float is out of an integer's range")
    return converted(cx, x, dtype)


def _common_dtype(cx: Context, items: Sequence[Numeric]) -> np.dtype:
    if not items:
        return F64
    dtype = np.result_type(*(x.value.dtype for x in items))
    unsure = [x for x in items if isinstance(x, Num) and x.loose]
    unsure += [
        x for x in items if isinstance(x, Num) and x.value.dtype == F32 and x.python is not FALSE
    ]
    if unsure and not any(x.value.dtype in (F64, C128) and x not in unsure for x in items):
        reason = "the dtype of an array depends on the path that was taken"
        if (cx.site, reason) not in cx.decisions.conflicts or any(
            x.value.dtype != F64 for x in unsure
        ):
            cx.conflict(reason)
        # No peeling parts the ints from the floats, but one fraction makes it an array of floats.
        fractions = [cx.b.map("not_equal", cx.b.map("floor", x.value), x.value) for x in unsure]
        cx.check(reduce(partial(cx.b.map, "bitwise_or"), fractions), "a list may hold only ints")
    return dtype


def stacked(cx: Context, items: Sequence[Numeric], dtype: np.dtype | None = None) -> Arr:
    b, dtype = cx.b, _common_dtype(cx, items) if dtype is None else dtype
    shape = items[0].value.shape if items else ()
    if any(len(x.value.shape) != len(shape) for x in items):
        raise Dead("the items of an array differ in shape")
    out = b.broadcast(const(0, dtype), [const(len(items)), *shape])
    for k, x in enumerate(items):
        b.write(out, [const(k)], conformed(cx, cast(cx, x, dtype), shape, stretches=False))
    return Arr(out)


def _from_growing(cx: Context, ref: Ref, dtype: np.dtype | None) -> Numeric:
    assert ref.growth is not None
    b, length = cx.b, cx.contents(ref).value
    if ref.growth.element is None:
        return stacked(cx, [], dtype)
    # Each leaf of the element now stands for its whole column.
    whole: Any = fill(ref.growth.element, iter(elements.columns(cx, ref)))
    if not (isinstance(whole, Num) and whole.value.dtype == F64):
        cx.check(integers.compare(b, "greater", length, ZERO), "an empty list has no shape")

    def gathered(x: Any) -> Value:
        if containers.is_a(x, list):
            x = cx.contents(x)
        if not isinstance(x, Tup | Num | Arr):
            cx.refuse(f"{describe(x)} is used as an array")
        if isinstance(x, Tup):
            rows = stacked(cx, [Arr(gathered(item)) for item in x.items], dtype).value
            return b.copy(b.transpose(rows, [1, 0, *range(2, len(rows.shape))]))
        if isinstance(x, Num) and dtype is None and (x.loose or x.value.dtype == F32):
            _expect_settled(cx, x)
        return x.value if dtype is None else cast(cx, Arr(x.value), dtype)  # type: ignore[no-any-return]

    return Arr(gathered(whole))


def _expect_settled(cx: Context, column: Num) -> None:
    """A list that mixes ints and floats gives floats, if it holds any."""
    b, value = cx.b, column.value
    if value.dtype == F32 and column.python is not FALSE:
        cx.conflict("the dtype of an array depends on the path that was taken")
    if column.loose:
        fractions = b.map("not_equal", b.map("floor", value), value)
        cx.check(b.reduce("maximum", fractions, [0]), "a list may hold only ints")


def dtype_of(cx: Context, x: Abstract, default: np.dtype | None = None) -> Any:
    """The dtype that an argument names."""
    if is_none(x):
        return default
    try:
        dtype = np.dtype(containers.known(cx, x, "a dtype"))
    except TypeError:
        raise Dead("not a dtype") from None
    if not is_supported(dtype):
        cx.refuse(f"the dtype {dtype} has no native form", advice=advice_about(dtype))
    return dtype


def lengths(cx: Context, x: Abstract) -> list[Value]:
    """The lengths that an argument names, which may be negative."""
    items = [x] if isinstance(x, Num) else containers.members(cx, x)
    dims = [containers.integer(cx, item) for item in items]
    if [dim for dim in dims if cx.inputs.specialise(dim, most=cx.decisions.small)]:
        raise Restart
    return dims


def shape_of(cx: Context, x: Abstract) -> list[Value]:
    dims = lengths(cx, x)
    for dim in dims:
        cx.check(integers.compare(cx.b, "greater_equal", dim, ZERO), "a length is negative")
    cx.check(
        integers.compare(cx.b, "less", size_of(cx, dims), const(2**48)), "an array is too large"
    )
    return dims


def size_of(cx: Context, shape: Sequence[Value]) -> Value:
    size = const(1, I64)
    for dim in shape:
        size = integers.checked(cx.b, "multiply", size, dim)
    return size


def axes_of(cx: Context, x: Abstract, rank: int) -> list[int]:
    if is_none(x):
        return list(range(rank))
    given = containers.known_axis(cx, x)
    axes = list(given) if isinstance(given, tuple | list) else [given]
    if not all(isinstance(axis, int | np.integer) and -rank <= axis < rank for axis in axes):
        raise Dead("an axis is out of range")
    axes = [int(axis) % rank for axis in axes]
    if len(set(axes)) < len(axes):
        raise Dead("an axis is repeated")
    return axes
