"""Reads and writes of arrays by basic, integer-array and mask indices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from adcompiler._advice import Advice
from adcompiler._compiler.infer.context import Context, Dead
from adcompiler._compiler.infer.language import containers
from adcompiler._compiler.infer.numeric import conversion, integers
from adcompiler._compiler.infer.numeric.arithmetic import (
    Numeric,
    broadcast_index,
    common_shape,
    conformed,
    require_equal,
)
from adcompiler._compiler.infer.values import Abstract, Arr, Num, Slice, Static, Tup, is_none, wrap
from adcompiler._compiler.ir.failures import SliceClamped
from adcompiler._compiler.ir.masks import flattened, true_positions
from adcompiler._compiler.ir.nodes import ALL, AT, BOOL, I64, NEW, ONE, ZERO, Value, const


class Selection(NamedTuple):
    """What an index picks: rows of `view`, by `indices` into its leading axes."""

    view: Value
    indices: list[Value]
    batch: list[Value]  # the broadcast shape of the indices
    place: int  # where those axes go in the result
    is_from_mask: bool = False  # so the indices need no checks

    @property
    def shape(self) -> list[Value]:
        rest = self.view.shape[len(self.indices) :]
        return [*rest[: self.place], *self.batch, *rest[self.place :]]


def slice_bounds(cx: Context, piece: Slice, length: Value) -> tuple[Value, Value, int]:
    """The start, the number of elements and the step."""
    b, (first, last, stride) = cx.b, map(cx.force, piece.items)
    step = 1
    if not is_none(stride):
        step = cx.known_integer(containers.integer(cx, stride), "a slice's step")
    if step == 0:
        raise Dead("a slice's step is zero")
    low, high = (ZERO, length) if step > 0 else (const(-1), b.subtract(length, ONE))
    exact = cx.decisions.lessons.clamps_slices

    def bound(given: Abstract, default: Value) -> Value:
        if is_none(given):
            return default
        value = containers.integer(cx, given)
        negative = integers.compare(b, "less", value, ZERO)
        if negative.const is None and not exact:
            # `x[-k:]` counts from the end, and `x[k:]` does not.
            from_end = all(weight < 0 for weight in (value.terms or {value: 1}).values())
            cx.check(
                negative if from_end else b.negate(negative),
                "a slice's bound changes sign",
                SliceClamped,
            )
            negative = const(from_end, BOOL)
        if negative.const is not False:
            value = b.map("where", negative, b.add(value, length), value)
        if exact or b.subtract(value, high).const is not None:
            value = integers.smaller(b, value, high)
        if exact or value.const is not None:
            value = integers.larger(b, value, low)
        for small, large in () if exact else ((low, value), (value, high)):
            b.check(
                integers.compare(b, "less_equal", small, large),
                "a slice passes an end",
                SliceClamped,
            )
        return value

    start, stop = (
        (bound(first, low), bound(last, high))
        if step > 0
        else (bound(first, high), bound(last, low))
    )
    span = b.subtract(stop, start) if step > 0 else b.subtract(start, stop)
    if exact or span.const is not None:
        span = integers.at_least_zero(b, span)
    b.check(
        integers.compare(b, "greater_equal", span, ZERO),
        "a slice ends before it starts",
        SliceClamped,
    )
    rounded_up = b.add(span, const(abs(step) - 1))
    return start, integers.divided(b, "floor_divide", rounded_up, const(abs(step))), step


def _entries(cx: Context, index: Abstract, shape: Sequence[Value]) -> list[Any]:
    """One entry for each axis and each new axis, with `...` kept as a mark of where it was."""
    items: list[Any] = []
    for item in map(cx.force, index.items if isinstance(index, Tup) else [index]):
        if isinstance(item, Num) and item.value.dtype == BOOL:
            cx.refuse("a bool is used as an index")
        plain = isinstance(item, Num | Slice | Static)
        items.append(item if plain else conversion.numeric(cx, conversion.plain_array(cx, item)))
    used = sum(_axes_taken(item) for item in items)
    dots = [k for k, item in enumerate(items) if is_ellipsis(item)]
    if used > len(shape) or len(dots) > 1:
        raise Dead("an array has too many indices")
    at = dots[0] + 1 if dots else len(items)
    items[at:at] = [ALL] * (len(shape) - used)
    entries, axis = [], 0
    for item in items:
        if _is_mask(item):
            for dim, own in zip(shape[axis:], item.value.shape, strict=False):
                require_equal(cx, dim, own)
            entries += containers.members(cx, cx.call(Static(np.nonzero), [item], {}))
        else:
            entries.append(item)
        axis += _axes_taken(item)
    return entries


def is_ellipsis(item: Any) -> bool:
    return getattr(item, "obj", None) is Ellipsis


def _is_mask(item: Any) -> bool:
    return isinstance(item, Arr) and item.value.dtype == BOOL


def _axes_taken(item: Any) -> int:
    return len(item.value.shape) if _is_mask(item) else not isinstance(item, Static)


def select(cx: Context, array: Value, index: Abstract) -> Selection:
    """With no array among the indices, `view` is the result, or the element is `indices`."""
    if isinstance(index, Arr) and _is_mask(index) and cx.decisions.for_machine_code:
        rank = len(array.shape)
        if len(index.value.shape) == rank and (rank == 1 or array.dense):
            return _masked_elements(cx, array, index.value)
    b, entries = cx.b, _entries(cx, index, array.shape)
    if all(isinstance(entry, Num) or is_ellipsis(entry) for entry in entries):
        pairs = zip([k for k in entries if isinstance(k, Num)], array.shape, strict=True)
        at = [containers.position(cx, containers.integer(cx, k), dim) for k, dim in pairs]
        return Selection(array, at, [], 0)
    fancy = any(isinstance(entry, Arr) for entry in entries)
    spec: list[Any] = []
    starts: list[Value] = []
    shape: list[Value] = []
    picked: dict[int, Value] = {}  # by axis of the view
    dims = iter(array.shape)
    for entry in entries:
        if isinstance(entry, Static):
            if entry.obj is None:
                spec, shape = [*spec, NEW], [*shape, ONE]
            elif entry.obj is not Ellipsis:
                raise Dead("not an index")
            continue
        dim = next(dims)
        if isinstance(entry, Num) and not fancy:
            spec.append(AT)
            starts.append(containers.position(cx, containers.integer(cx, entry), dim))
            continue
        start, count, step = (
            slice_bounds(cx, entry, dim) if isinstance(entry, Slice) else (ZERO, dim, 1)
        )
        if isinstance(entry, Num | Arr):
            picked[len(shape)] = _index_array(cx, entry, dim)
        whole = start is ZERO and count is dim and step == 1
        spec.append(ALL if whole else step)
        starts += [] if whole else [start]
        shape.append(count)
    view = b.view(array, spec, starts, shape)
    if not fancy:
        return Selection(view, [], [], 0)
    places = [k for k, entry in enumerate(entries) if isinstance(entry, Num | Arr)]
    adjacent = places[-1] - places[0] == len(places) - 1
    batch = common_shape(cx, [value.shape for value in picked.values()])
    view = b.transpose(view, [*picked, *(axis for axis in range(len(shape)) if axis not in picked)])
    indices = [conformed(cx, value, batch) for value in picked.values()]
    return Selection(view, indices, batch, min(picked) if adjacent else 0)


def _masked_elements(cx: Context, array: Value, mask: Value) -> Selection:
    """In the form that `passes/masks.py` knows."""
    for dim, own in zip(array.shape, mask.shape, strict=True):
        require_equal(cx, dim, own)
    positions = true_positions(cx.b, mask)
    return Selection(flattened(cx.b, array), [positions], [*positions.shape], 0, is_from_mask=True)


def _index_array(cx: Context, entry: Numeric, length: Value) -> Value:
    if isinstance(entry, Num):
        return containers.position(cx, containers.integer(cx, entry), length)
    if entry.value.dtype.kind not in "iu" or entry.value.dtype == "u8":
        cx.refuse(f"an array of {entry.value.dtype} is used as an index")
    return cx.b.copy(cx.b.cast(entry.value, I64))


@contextmanager
def _each_row(cx: Context, chosen: Selection) -> Iterator[tuple[list[Value], list[Value]]]:
    """Gives a place in the batch, and the index that is there."""
    b = cx.b
    with b.each(chosen.batch) as place:
        if chosen.is_from_mask:
            yield place, [b.load(chosen.indices[0], place)]
            return
        yield (
            place,
            [
                containers.position(cx, b.load(k, broadcast_index(place, k.shape)), dim)
                if k.shape
                else k
                for k, dim in zip(chosen.indices, chosen.view.shape, strict=False)
            ],
        )


def _batch_first(cx: Context, array: Value, chosen: Selection) -> Value:
    moved = range(chosen.place, chosen.place + len(chosen.batch))
    return cx.b.transpose(array, [*moved, *(k for k in range(len(array.shape)) if k not in moved)])


def read(cx: Context, source: Arr, chosen: Selection) -> Numeric:
    b = cx.b
    if not chosen.batch:
        return wrap(b.row(chosen.view, chosen.indices), source.ordered)
    out = b.broadcast(const(0, chosen.view.dtype), chosen.shape)
    rows = _batch_first(cx, out, chosen)
    with _each_row(cx, chosen) as (place, index):
        b.write(rows, place, b.row(chosen.view, index))
    return wrap(out, source.ordered and chosen.place == 0 and len(chosen.batch) == 1)


def _gathered(cx: Context, source: Arr, index: Arr) -> Numeric:
    """Rows that were gathered since the last write are copied, since a copy fuses."""
    key = source.value, index.value, cx.b.block, cx.writes
    if (known := cx.gathers.get(key)) is not None:
        return wrap(cx.b.copy(known.value), known.ordered)
    found = read(cx, source, select(cx, source.value, index))
    if isinstance(found, Arr) and not cx.decisions.keeps_calls:
        cx.gathers[key] = found
    return found


def get(cx: Context, source: Arr, index: Abstract) -> Numeric:
    if isinstance(index, Arr):
        return _gathered(cx, source, index)
    chosen = select(cx, source.value, index)
    if not chosen.batch and len(chosen.indices) == len(chosen.view.shape):
        entries = list(map(cx.force, index.items if isinstance(index, Tup) else [index]))
        if any(map(is_ellipsis, entries)):
            if any(getattr(entry, "zero_d", False) for entry in entries):
                cx.refuse(
                    "an index of no dimensions may give a view or a copy",
                    advice=Advice.NO_DIMENSIONS,
                )
            return element_view(cx, chosen)
    return read(cx, source, chosen)


def element_view(cx: Context, chosen: Selection) -> Num:
    """The view of no dimensions that `x[..., 0]` gives for a vector."""
    spec = [AT] * (len(chosen.indices) - 1) + [1]
    return cx.cells.view(cx.b.view(chosen.view, spec, chosen.indices, [ONE]))


def stored_form(cx: Context, x: Abstract, dtype: np.dtype, shape: Sequence[Value]) -> Value:
    """A value cast and stretched, as an assignment would."""
    source = conversion.numeric(cx, conversion.as_by_asarray(cx, x), dtype)
    if source.value.is_float and dtype.kind not in "fc":
        cx.refuse(f"a float is stored in an array of {dtype}")
    value = conversion.cast(cx, source, dtype)
    extra = len(value.shape) - len(shape)
    if extra > 0:
        if not shape or any(dim is not ONE for dim in value.shape[:extra]):
            cx.refuse("an array is stored where it does not fit")
        value = cx.b.row(value, [ZERO] * extra)
    value = conformed(cx, value, shape)
    same = [dim is ONE for dim in value.shape] == [dim is ONE for dim in shape]
    return value if same else cx.b.broadcast(value, shape)


def write(cx: Context, chosen: Selection, x: Abstract, add: bool = False) -> None:
    b, value = cx.b, stored_form(cx, x, chosen.view.dtype, chosen.shape)
    cx.writes += 1
    if not chosen.batch:
        return b.write(chosen.view, chosen.indices, value, add)
    rows = _batch_first(cx, b.copy(value), chosen)
    with _each_row(cx, chosen) as (place, index):
        b.write(chosen.view, index, b.row(rows, place), add)


def assign(cx: Context, target: Arr, index: Abstract, x: Abstract) -> None:
    b, array = cx.b, target.value
    if isinstance(x, Num) and _is_mask(index) and len(index.value.shape) == len(array.shape):  # type: ignore[attr-defined]
        mask = conformed(cx, index.value, array.shape, stretches=False)  # type: ignore[attr-defined]
        cx.writes += 1
        return b.write(array, (), b.map("where", mask, stored_form(cx, x, array.dtype, ()), array))
    write(cx, select(cx, array, index), x)
