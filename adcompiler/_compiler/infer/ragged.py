"""Holds arrays that differ in shape, for the items of a list, end to end in one buffer."""

from dataclasses import replace
from functools import reduce

from adcompiler._compiler.infer.context import Context, Restart, Structure
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Compound,
    Either,
    Hole,
    Maybe,
    Num,
    Ragged,
    Tup,
    python_number,
)
from adcompiler._compiler.ir.nodes import I64, LONGEST_AXIS, ZERO, Kind, Value


def try_for(cx: Context, key: object, item: Abstract) -> None:
    """Starts again with the arrays of this list or column held so, if that may help."""
    is_allowed = Structure.HEAP in cx.decisions.structures and not cx.heap.is_out_of_reach
    if is_allowed and key not in cx.decisions.heap.ragged and _has_arrays(cx, item):
        cx.decisions.heap.ragged.add(key)
        raise Restart


def _has_arrays(cx: Context, x: Abstract) -> bool:
    x = cx.loaded(x)
    return isinstance(x, Arr) or (isinstance(x, Tup) and any(_has_arrays(cx, y) for y in x.items))


def _place(cx: Context, x: Ragged) -> Value:
    start, *shape = (item.value for item in x.items)  # type: ignore[attr-defined]
    whole = cx.arenas[x.dtype]
    return cx.b.reshape(cx.b.view(whole, [1], [start], [reduce(cx.b.multiply, shape)]), shape)


def packed(cx: Context, x: Abstract) -> Abstract:
    """With each array copied to the end of the buffer for its dtype."""
    b, x = cx.b, cx.loaded(x)
    if isinstance(x, Tup):
        return replace(x, items=tuple(packed(cx, item) for item in x.items))
    if not isinstance(x, Arr):
        return x
    if cx.heap.is_out_of_reach:
        cx.refuse("the items of a list differ in size")
    cx.may_use(Structure.HEAP)
    array = b.like(Kind.BORROW, x.value)
    if array.dtype not in cx.arenas:
        with b.inside(cx.inputs.top):
            cx.arenas[array.dtype] = b.make(Kind.GROWABLE, (), array.dtype, (LONGEST_AXIS,))
    start = b.make(Kind.LENGTH, [cx.arenas[array.dtype]], I64)
    b.emit(Kind.RESERVE, [cx.arenas[array.dtype], b.add(start, reduce(b.multiply, array.shape))])
    found = Ragged(tuple(map(python_number, (start, *array.shape))), array.dtype)
    b.write(_place(cx, found), (), array)
    return found


def with_holes(x: Ragged) -> Ragged:
    """A length that is constant stays so, unless another turns out to differ."""

    def hole(length: Num) -> Num:
        return length if length.value.const is not None else python_number(Hole(I64))

    return replace(x, items=tuple(map(hole, x.items)))  # type: ignore[arg-type]


def unpacked(cx: Context, x: Abstract) -> Abstract:
    match x:
        case Ragged():
            if cx.heap.is_out_of_reach:
                cx.refuse("a list of arrays that differ in size is used inside a nested function")
            for size in (item.value for item in x.items if item.value.const is None):  # type: ignore[attr-defined]
                size.low, size.high = ZERO, LONGEST_AXIS
            return Arr(cx.b.like(Kind.BORROW, _place(cx, x)), len(x.items) == 2)
        case Maybe():
            return replace(x, value=unpacked(cx, x.value))
        case Either():
            return replace(x, options=tuple(unpacked(cx, option) for option in x.options))
        case Compound() if cx.arenas:
            return replace(x, items=tuple(unpacked(cx, item) for item in x.items))
    return x
