"""Types `ad.vmap` as a loop that writes each item's result into arrays made before it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adcompiler._compiler.infer.context import Context, Dead, Kwargs
from adcompiler._compiler.infer.language.containers import known_axis
from adcompiler._compiler.infer.language.regions import Loop
from adcompiler._compiler.infer.numeric import arithmetic
from adcompiler._compiler.infer.values import (
    Abstract,
    Arr,
    Column,
    Fields,
    Handle,
    Num,
    Record,
    Ref,
    Static,
    Tup,
    describe,
    is_none,
    wrap,
)
from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ALL, AT, FALSE, ZERO, Value, const


def call_mapped(
    cx: Context, function: Abstract, options: Any, /, *args: Abstract, **kwargs: Abstract
) -> Abstract:
    in_axes, out_axes = known_axis(cx, options)
    axes = in_axes if isinstance(in_axes, tuple | list) else [in_axes] * len(args)
    if len(axes) != len(args):
        raise Dead("in_axes does not fit the arguments")
    return _Mapping(cx, out_axes).run(function, args, axes, kwargs)


def _rebuilt(cx: Context, x: Abstract, leaf: Any) -> Abstract:
    x = cx.force(x)
    if isinstance(x, Column | Handle) or getattr(x, "growth", None):
        cx.refuse(f"ad.vmap meets {describe(x)} of unknown length")
    if isinstance(x, Tup | Fields):
        return replace(x, items=tuple(_rebuilt(cx, item, leaf) for item in x.items))
    if not isinstance(x, Ref | Record):
        return leaf(x)  # type: ignore[no-any-return]
    made = Ref(x.cls, cx.b.block, cx.site)
    cx.state[made] = _rebuilt(cx, cx.contents(x), leaf)
    return made


def _axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise Dead("an axis is out of range")
    return axis % rank


class _Mapping:
    def __init__(self, cx: Context, out_axes: Any) -> None:
        self.cx, self.outer, self.out_axes = cx, cx.b.block, out_axes
        self.lengths: list[Value] = []
        self.form: Any = None  # of the result, with a whole array in place of each leaf

    def run(
        self, function: Abstract, args: Sequence[Abstract], axes: Sequence[Any], kwargs: Kwargs
    ) -> Abstract:
        cx, pairs = self.cx, list(zip(args, axes, strict=True))
        for arg, axis in pairs:
            if axis is not None:
                _rebuilt(cx, arg, lambda x, axis=axis: self.measured(x, axis))
        if not self.lengths:
            raise Dead("nothing is mapped")
        count = self.lengths[0]
        for length in self.lengths[1:]:
            arithmetic.require_equal(cx, count, length)
        cx.check(cx.b.map("greater", count, ZERO), "there are no items")

        def trip(index: Value) -> None:
            items = [
                arg if axis is None else _rebuilt(cx, arg, lambda x, a=axis: self.item(x, a, index))
                for arg, axis in pairs
            ]
            result = cx.force(cx.call(function, items, kwargs))
            self.form = self.stored(result, self.form, self.out_axes, index)

        Loop(cx, (ZERO, count, 1), trip, lambda: FALSE).run()
        return self.stacked(self.form)

    def measured(self, x: Abstract, axis: int) -> Abstract:
        if isinstance(x, Arr):
            self.lengths.append(x.value.shape[_axis(axis, len(x.value.shape))])
        elif not isinstance(x, Static):
            self.cx.refuse(f"ad.vmap is to take items of {describe(x)}")
        return x

    def item(self, x: Abstract, axis: int, index: Value) -> Abstract:
        return wrap(self.part(x.value, axis, index), x.ordered) if isinstance(x, Arr) else x

    def part(self, array: Value, axis: int, index: Value) -> Value:
        axis = _axis(axis, len(array.shape))
        spec = [AT if k == axis else ALL for k in range(len(array.shape))]
        return self.cx.b.view(array, spec, [index], array.shape[:axis] + array.shape[axis + 1 :])

    def stored(self, x: Abstract, form: Any, axis: Any, index: Value) -> Any:
        """Writes one item's result, and gives its form. `form` is None on the first trip typed."""
        cx, x = self.cx, self.cx.force(x)
        if isinstance(x, Ref | Record | Tup) and not getattr(x, "growth", None):
            contents = x if isinstance(x, Tup) else cx.contents(x)
            count = len(contents.items)
            if form and (form[0].cls.obj, form[1].tag, len(form[2])) != (
                x.cls.obj,
                contents.tag,
                count,
            ):
                cx.refuse("the results of ad.vmap differ in form")
            axes = axis if isinstance(axis, tuple | list) else [axis] * count
            if len(axes) != count:
                raise Dead("out_axes does not fit the result")
            rows = zip(contents.items, form[2] if form else [None] * count, axes, strict=True)
            return x, contents, [self.stored(*row, index) for row in rows]
        if is_none(x) and (form is None or is_none(form)):
            return x
        if not isinstance(x, Num | Arr) or isinstance(axis, tuple | list):
            cx.refuse(f"ad.vmap is to stack {describe(x)}")
        if isinstance(x, Num) and x.loose:
            cx.conflict("a number may be an int or a float")
        b, value = cx.b, x.value
        axis = _axis(axis, len(value.shape) + 1)
        shape = (*value.shape[:axis], self.lengths[0], *value.shape[axis:])
        if any(linear.depth(dim) > self.outer.depth for dim in shape):
            cx.refuse("the shape of a result of ad.vmap may differ between items")
        if form is None:
            with b.inside(self.outer):
                form = b.broadcast(const(0, value.dtype), shape)
        if not isinstance(form, Value) or (form.dtype, form.shape) != (value.dtype, shape):
            cx.refuse("the results of ad.vmap differ in type or shape")
        if value.shape:
            b.write(self.part(form, axis, index), (), value)
        else:
            b.write(form, [index], value)
        cx.writes += 1
        return form

    def stacked(self, form: Any) -> Abstract:
        if not isinstance(form, tuple):
            return Arr(form) if isinstance(form, Value) else form  # type: ignore[no-any-return]
        container, contents, parts = form
        filled = replace(contents, items=tuple(map(self.stacked, parts)))
        if isinstance(container, Tup):
            return filled  # type: ignore[no-any-return]
        made = Ref(container.cls, self.outer, self.cx.site)
        self.cx.state[made] = filled
        return made
