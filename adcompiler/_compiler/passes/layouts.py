"""Reorders the axes of an array whose loops slice it across its rows, as in `a[:, j]`.

A buffer is stored with those axes first, and an immutable array gets such a copy before its loops.
The slices are then contiguous, and so are those of the shadow.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ALL, AT, NEW, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead

Order = tuple[int, ...]
_LENGTH = 100  # assumed of every loop and axis
_MAJORITY = 1.5  # by which the accesses that gain must outweigh those that lose


def reorder_axes(program: Block) -> Block:
    census = _Census()
    census.visit(program, ())
    orders = census.orders()
    if all(order == _plain(order) and array.dense for array, order in orders.items()):
        return program
    result = _Reordering(orders, census.slices).program(program)
    drop_dead(result)
    return result


def _plain(axes: Sequence[object]) -> Order:
    return tuple(range(len(axes)))


def _inverse(order: Order) -> Order:
    return tuple(map(order.index, _plain(order)))


def _untransposed(array: Value) -> tuple[Value, Order]:
    if array.op is not None and array.op.kind is Kind.TRANSPOSE:
        return array.op.args[0], array.op.order
    return array, _plain(array.shape)


def _has_dense_rows(array: Value) -> bool:
    if array.op is not None and array.op.kind is Kind.VIEW:
        return array.op.subscripts[-1] in (ALL, 1) and _has_dense_rows(array.op.args[0])
    return array.dense


class _Census:
    """Weighs, for each array, the orders of its axes that its accesses would like."""

    def __init__(self) -> None:
        self.votes: dict[Value, Counter[Order]] = defaultdict(Counter)
        self.swept: set[tuple[Value, Order]] = set()  # those whose loops run along a whole axis
        self.reshaped: set[Value] = set()
        self.slices: set[Op] = set()
        self.loops: dict[Value, Op] = {}  # by their indices
        self.growing: dict[tuple[Value, Value], bool] = {}

    def visit(self, block: Block, loops: tuple[Op, ...]) -> None:
        for op in block.ops:
            if op.kind is Kind.LOOP:
                self.loops[op.blocks[0].params[0]] = op
            for inner in op.blocks:
                self.visit(inner, (*loops, op) if op.kind is Kind.LOOP else loops)
            if op.kind is Kind.RESHAPE:
                self.reshaped.add(op.args[0].root)
            elif loops and op.args and len(op.args[0].shape) > 1 and not op.args[0].is_small:
                if op.kind is not Kind.TRANSPOSE and (op.kind is Kind.VIEW or op.args[0].in_buffer):
                    self.note(op, loops)

    def note(self, op: Op, loops: tuple[Op, ...]) -> None:
        array, axes = _untransposed(op.args[0])
        if array.kind is Kind.SNAPSHOT and linear.depth(array) >= loops[-1].blocks[0].depth:
            array = array.operands[0]
        depth = sum(loop.blocks[0].depth > linear.depth(array) for loop in loops)
        if not depth or (array.in_buffer and array.kind is not Kind.BUFFER):
            return
        if op.kind is not Kind.VIEW:
            rank = 0 if op.kind in (Kind.LOAD, Kind.STORE) else len(axes)
            self.votes[array][_plain(axes)] += _LENGTH ** (depth + rank)
            return
        starts, kept = iter(op.args[1:]), [entry for entry in op.subscripts if entry != AT]
        entries = zip(axes, (entry for entry in op.subscripts if entry != NEW), strict=True)
        places = [(axis, entry, next(starts)) for axis, entry in entries if entry != ALL]
        fixed = {axis: start for axis, entry, start in places if entry == AT}
        order = tuple(sorted(_plain(axes), key=lambda axis: axis not in fixed))
        is_long = array.shape[order[-1]].const is None or not op.outs[0].is_small
        if len(axes) - 1 not in fixed or not is_long:
            order = _plain(axes)
        self.votes[array][order] += _LENGTH ** (depth + len(axes) - len(fixed))
        self.slices.add(op)
        lengths = (n for n, entry in zip(op.outs[0].shape, kept, strict=True) if entry != NEW)
        spans = [fixed.get(axis) or next(lengths) for axis in axes]
        if fixed and all(map(self.grows_with, spans, op.args[0].shape)):
            self.swept.add((array, order))

    def grows_with(self, value: Value, length: Value) -> bool:
        """Whether an index or a slice's length is likely to range over most of an axis."""
        if value.const is not None:
            return length.const is not None and 2 * value.const > length.const
        if value is length or value in linear.terms(length):
            return True
        if (value, length) not in self.growing:
            sources = value.operands if value.kind is Kind.MAP else []
            sources = self.loops[value].args[:2] if value in self.loops else sources
            found = [self.grows_with(source, length) for source in sources]
            self.growing[value, length] = all(found) if value.made_by("minimum") else any(found)
        return self.growing[value, length]

    def orders(self) -> dict[Value, Order]:
        chosen = {}
        for array, votes in self.votes.items():
            ((order, weight),) = votes.most_common(1)
            is_clear = weight >= _MAJORITY * (votes.total() - weight)
            if is_clear and (array, order) in self.swept and not array.made_by("broadcast"):
                if not (array.in_buffer and array in self.reshaped):
                    chosen[array] = order
        return chosen


class _Reordering(Rewriter):
    """A reordered array stands for a transpose, which is moved past whatever indexes it."""

    def __init__(self, orders: dict[Value, Order], slices: set[Op]) -> None:
        super().__init__()
        self.orders, self.slices = orders, slices
        self.copies: dict[Value, Value] = {}

    def op(self, op: Op) -> None:
        super().op(op)
        self.copy(op.outs)

    def inline(self, block: Block) -> list[Value]:
        self.copy(block.params)
        return super().inline(block)

    def copy(self, arrays: Sequence[Value]) -> None:
        for array in arrays:
            if array in self.orders and not array.in_buffer:
                b, order = self.b, self.orders[array]
                if not _has_dense_rows(ordered := b.transpose(self.value(array), order)):
                    ordered = b.like(Kind.FREEZE, b.like(Kind.BUFFER, ordered))
                self.copies[array] = b.transpose(ordered, _inverse(order))

    def rebuild(self, op: Op) -> list[Value]:
        b = self.b
        if op.kind is Kind.BUFFER and (order := self.orders.get(op.outs[0])):
            contents = b.broadcast(self.value(op.args[0]), self.values(op.outs[0].shape))
            stored = b.like(Kind.BUFFER, b.transpose(contents, order))
            stored.name = op.outs[0].name
            return [b.transpose(stored, _inverse(order))]
        if op.kind not in (Kind.VIEW, Kind.LOAD, Kind.STORE, Kind.SNAPSHOT, Kind.FREEZE):
            return super().rebuild(op)
        array, *rest = self.values(op.args)
        original, axes = _untransposed(op.args[0])
        if op in self.slices and original in self.copies:
            array = b.transpose(self.copies[original], axes)
        stored, axes = _untransposed(array)
        if op.kind is Kind.VIEW:
            return [self.view(op, stored, axes)]
        if op.kind in (Kind.SNAPSHOT, Kind.FREEZE):
            return [b.transpose(b.like(op.kind, stored), axes)]
        index = [rest[k] for k in _inverse(axes)]
        return self.apply(op, [stored, *index, *rest[len(axes) :]])

    def view(self, op: Op, stored: Value, axes: Order) -> Value:
        """The view of `stored.transpose(axes)`, as a transpose of a view."""
        b, (out,) = self.b, op.outs
        if axes == _plain(axes) or op.subscripts.count(AT) == len(axes):
            return self.apply(op, [b.transpose(stored, axes), *self.values(op.args[1:])])[0]
        starts, lengths = iter(self.values(op.args[1:])), enumerate(self.values(out.shape))
        parts, added = [], list[int]()
        for entry in op.subscripts:
            position, length = (None, None) if entry == AT else next(lengths)
            if entry == NEW and position is not None:
                added.append(position)
            else:
                parts.append((entry, None if entry == ALL else next(starts), length, position))
        entries, firsts, shape, positions = zip(*(parts[k] for k in _inverse(axes)), strict=True)
        view = b.view(stored, entries, [*filter(None, firsts)], [*filter(None, shape)])
        kept = [position for position in positions if position is not None]
        view = b.transpose(view, [kept.index(position) for position in sorted(kept)])
        return b.expand(view, added) if added else view
