"""Subscripts of NumPy's scalars, and of arrays of no dimensions."""

from adcompiler._advice import Advice
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.numeric import conversion, indexing
from adcompiler._compiler.infer.numeric.arrays import viewed
from adcompiler._compiler.infer.values import Abstract, Arr, Num, Slice, Tup, is_none, literal
from adcompiler._compiler.ir.nodes import BOOL, I64, ONE, TRUE

_UNTYPED = "this subscript of a number has no native form"


def _entries(cx: Context, owner: Num, index: Abstract) -> list[Abstract]:
    if owner.python.const is None:
        cx.conflict("a number may be Python's or NumPy's")
    if owner.python is TRUE:
        cx.raise_(TypeError, "a number has no items")
    entries = [cx.force(x) for x in index.items] if isinstance(index, Tup) else [index]
    if any(isinstance(x, Slice) or (isinstance(x, Num) and x.value.dtype == I64) for x in entries):
        cx.raise_(IndexError, "a number has no items")
    return entries


def _mask(cx: Context, entries: list[Abstract]) -> Arr | None:
    """One bool picks as a mask does from an array of one element."""
    match entries:
        case [Num(value)] if value.dtype == BOOL:
            return Arr(cx.b.broadcast(value, [ONE]))
    return None


def read(cx: Context, owner: Num, index: Abstract) -> Abstract:
    entries = _entries(cx, owner, index)
    if not entries:
        return Num(owner.value, loose=owner.loose)
    if mask := _mask(cx, entries):
        whole = Arr(cx.b.broadcast(conversion.array(cx, owner), [ONE]))
        return indexing.read(cx, whole, indexing.select(cx, whole.value, mask))
    ellipses, rank = sum(map(indexing.is_ellipsis, entries)), sum(map(is_none, entries))
    if ellipses > 1 or ellipses + rank < len(entries):
        cx.refuse(_UNTYPED)
    if rank:
        return viewed(cx, owner, [ONE] * rank)
    return owner if owner.zero_d else cx.cells.new(conversion.array(cx, owner), cx.site)


def memory_of(cx: Context, owner: Num) -> Arr:
    """Of an array that is about to be written."""
    cell = cx.cell_of(owner)
    return Arr(
        cell
        or cx.refuse(
            "an array of no dimensions is written, and may have other names",
            advice=Advice.NO_DIMENSIONS,
        )
    )


def assign(cx: Context, owner: Num, index: Abstract, value: Abstract) -> None:
    if not owner.zero_d:
        cx.raise_(TypeError, "a number has no items")
    memory, entries = memory_of(cx, owner), _entries(cx, owner, index)
    if mask := _mask(cx, entries):
        return indexing.assign(cx, memory, mask, value)
    if len(entries) > 1 or not all(map(indexing.is_ellipsis, entries)):
        cx.refuse(_UNTYPED)
    indexing.assign(cx, memory, literal(0), value)
