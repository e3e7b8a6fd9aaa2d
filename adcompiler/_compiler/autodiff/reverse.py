"""Reverse mode: writes the backward pass of a typed program.

The cotangent of a scalar, or of an array within the block that made it, is a plain value. An array
that is written, sliced, indexed or used in an inner region has a shadow buffer instead, and a view
of the array is the same view of the shadow.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.autodiff.calls import LibraryCall
from adcompiler._compiler.autodiff.partials import Partials, Products
from adcompiler._compiler.autodiff.replay import Replay
from adcompiler._compiler.autodiff.rewinding import Rewinding
from adcompiler._compiler.autodiff.stacks import SavedValues
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import (
    ALL,
    F64,
    I64,
    NEW,
    TRUE,
    VIEWS,
    Adjoint,
    Block,
    Callback,
    Kind,
    Label,
    Op,
    Value,
    all_reads,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import Slot
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._errors import Location

Pending = dict[Value, Value]


def backward_pass(
    forward: Block,
    inputs: Sequence[Value],
    seeds: Sequence[tuple[Value, Value]],
    products: Products,
    rewinds: bool = False,
) -> Block:
    """A block that gives the cotangents of `inputs`, for (output, cotangent) pairs `seeds`.

    It reads the outermost values of `forward`, to which the pushes are added. If it `rewinds`, it
    may write the buffers of `forward`, and so can run only once.
    """
    _measure_lists(forward)
    backward = Block()
    active = active_set(forward, inputs, [output for output, _ in seeds])
    reverse = _Reverse(Builder(backward), active, products)
    if rewinds:
        reverse.rewinding.plan(forward)
    reverse.homes[forward] = backward
    for output, cotangent in seeds:
        reverse.seeds.add(cotangent)
        reverse.add(output, cotangent, forward)
    reverse.block(forward)
    backward.results = [reverse.take_or_zeros(value) for value in inputs]
    reverse.saved.settle(drop_dead(backward))
    return backward


def _measure_lists(block: Block) -> None:
    """The shadow of a list is as long as the list is at the end."""
    for op in list(block.ops):
        if op.kind is Kind.GROWABLE:
            op.attr = Builder(block).make(Kind.LENGTH, op.outs, I64)
        for inner in op.blocks:
            _measure_lists(inner)


class _Reverse:
    def __init__(self, builder: Builder, active: set[Any], products: Products) -> None:
        self.b, self.active = builder, active
        self.partials = Partials(builder, products)
        self.saved = SavedValues()
        self.rewinding = Rewinding()
        self.homes: dict[Block, Block] = {}  # the backward block of each forward block
        self.pending: Pending = {}  # cotangents gathered in the block at hand
        self.pending_in_loops: dict[Block, Pending] = {}  # the same, for each loop's body
        self.shadows: dict[Value, Value] = {}
        self.seeds: set[Value] = set()

    def recall(self, value: Value) -> Value:
        return self.rewinding.again.get(value) or self.saved.recall(value)

    def recalled(self, values: Sequence[Value]) -> list[Value]:
        return [self.recall(value) for value in values]

    def named(self, cotangent: Value, value: Value) -> Value:
        if isinstance(value.name, Label):
            is_better = not cotangent.name and cotangent not in self.seeds
        else:
            is_better = not cotangent.name or isinstance(cotangent.name, Label)
        if value.name and is_better and cotangent.const is None:
            cotangent.name = type(value.name)(f"d_{value.name}")
        return cotangent

    def blank(self, value: Value) -> Value:
        return self.named(Value(value.dtype, self.recalled(value.shape)), value)

    def shadow(self, array: Value) -> Value:
        if array.op is not None and array.op.kind in VIEWS:
            rewriter, (source, *starts) = Rewriter(self.b), array.op.args
            rewriter.new = {dim: self.recall(dim) for dim in array.shape}
            return rewriter.apply(array.op, [self.shadow(source), *self.recalled(starts)])[0]
        if array not in self.shadows:
            assert array.block is not None
            shape = array.shape
            if array.op is not None and array.op.kind is Kind.GROWABLE:
                shape = array.op.final_length, *shape[1:]
            home, start = self.homes[array.block], const(0, array.dtype)
            if array.block.is_loop and _is_carried_into_a_region(array, array.block):
                # Or each trip would add all of a carried array's cotangent to the few parts read.
                start = self.pending_in_loops[array.block].pop(array, start)
            with self.b.inside(home):
                start = self.b.broadcast(start, self.recalled(shape))
                self.shadows[array] = self.named(self.b.like(Kind.BUFFER, start), array)
        return self.shadows[array]

    def add(self, value: Value, cotangent: Value | None, here: Block | None) -> None:
        """Adds to the cotangent of `value`, which an operation of the block `here` read."""
        if cotangent is None or value not in self.active:
            return
        cotangent = self.b.cast(self.b.sum_to(cotangent, value.shape), value.dtype)
        if value.shape and (value.root.block is not here or _is_part(value)):
            self.b.write(self.shadow(value), (), cotangent, add=True)
        elif value in self.pending:
            self.pending[value] = self.b.add(self.pending[value], cotangent)
        else:
            self.pending[value] = cotangent

    def take(self, value: Value) -> Value | None:
        """The whole cotangent, once every use has been passed."""
        total = self.pending.pop(value, None)
        if value in self.shadows:
            shadow = self.shadows.pop(value)
            if total is not None:
                self.b.write(shadow, (), total, add=True)
            total = self.b.like(Kind.FREEZE, shadow)
        return None if total is None else self.named(total, value)

    def take_or_zeros(self, value: Value) -> Value:
        return self.take(value) or self.b.zeros(self.blank(value))

    def block(self, forward: Block) -> None:
        self.rewinding.begin(forward, None, self.b, self.recall)
        for op in reversed(forward.ops):
            if op.blocks and op.where:
                op.where = Location(*op.where)  # its own, by which its backward half knows it
            self.b.where = Adjoint.of(op.where)
            if op.blocks:
                if op in self.rewinding.regions or not self.active.isdisjoint(all_reads(op)):
                    _RULES[op.kind](self, op, forward)
                self.rewinding.begin(forward, op, self.b, self.recall)
            elif op.kind in (Kind.STORE, Kind.ASSIGN):
                self.reverse_write(op, forward)
                self.rewinding.undo(op, self.b, self.recall)
            elif op.kind is Kind.CALL and op.callback.backward:
                self.reverse_escape(op, forward)
            elif op.kind is not Kind.GROWABLE:
                cotangents = [self.take(out) for out in op.outs]
                if any(cotangent is not None for cotangent in cotangents):
                    _RULES[op.kind](self, op, forward, *cotangents)

    # Arithmetic

    def reverse_map(self, op: Op, here: Block, cotangent: Value) -> None:
        values, is_paired = self.recalled([*op.args, *op.outs]), self.active.issuperset(op.args)
        for position, arg in enumerate(op.args):
            if arg in self.active:
                part = self.partials.chain(op.function, position, values, cotangent, is_paired)
                self.add(arg, part, here)

    def reverse_reduce(self, op: Op, here: Block, cotangent: Value) -> None:
        b, (name, axes), array = self.b, op.reduction, self.recall(op.args[0])
        if name == "add":
            spread = b.expand(cotangent, axes) if cotangent.shape else cotangent
            return self.add(op.args[0], b.broadcast(spread, array.shape), here)
        hits, count = self.partials.shares(array, self.recall(op.outs[0]), axes)
        share = b.map("divide", cotangent, count)
        share = b.expand(share, axes) if share.shape else share
        self.add(op.args[0], b.map("where", hits, share, const(0, share.dtype)), here)

    def reverse_matmul(self, op: Op, here: Block, cotangent: Value) -> None:
        b, rules, (left, right) = self.b, self.partials, self.recalled(op.args)
        is_paired = self.active.issuperset(op.args)
        if op.args[0] in self.active:
            if len(right.shape) == 1:
                d_left = rules.times(b.expand(cotangent, [1]), right, is_paired)
            elif len(left.shape) == 1:
                d_left = rules.matmul(right, cotangent, weight_is_left=False, is_paired=is_paired)
            else:
                d_left = rules.matmul(
                    cotangent, b.transpose(right), weight_is_left=True, is_paired=is_paired
                )
            self.add(op.args[0], d_left, here)
        if op.args[1] in self.active:
            if len(left.shape) == 1:
                d_right = rules.times(cotangent, b.expand(left, [1]), is_paired)
            elif len(right.shape) == 1:
                d_right = rules.matmul(cotangent, left, weight_is_left=True, is_paired=is_paired)
            else:
                d_right = rules.matmul(
                    b.transpose(left), cotangent, weight_is_left=False, is_paired=is_paired
                )
            self.add(op.args[1], d_right, here)

    def reverse_call(self, op: Op, here: Block, *cotangents: Value | None) -> None:
        wanted = [position for position, arg in enumerate(op.args) if arg in self.active]
        call = LibraryCall(self.b, op.callback, self.recalled(op.args), self.recalled(op.outs))
        found = call.pull_back(cotangents, wanted, self.partials.products)
        for position, cotangent in zip(wanted, found, strict=True):
            self.add(op.args[position], cotangent, here)

    def reverse_escape(self, op: Op, here: Block) -> None:
        """It is needed even with no cotangent, since a later escape may have used its operands."""
        varied = [op.args[k] for k in op.callback.varied]
        floats = [out for out in op.outs if out.is_float]
        if self.active.isdisjoint([*varied, *floats]):
            return
        given = [self.take(out) or self.b.zeros(self.blank(out)) for out in floats]
        operands, outs = [self.recall(op.outs[0]), *given], [self.blank(arg) for arg in varied]
        template = op.callback.backward.call(*map(Slot, range(len(operands))))  # type: ignore[union-attr]
        self.b.emit(Kind.CALL, operands, outs, Callback(template, "escape"))
        for arg, out in zip(varied, outs, strict=True):
            self.add(arg, out, here)

    def reverse_nested(self, op: Op, here: Block, *cotangents: Value | None) -> None:
        wanted = [position for position, arg in enumerate(op.args) if arg in self.active]
        args, products = self.recalled(op.args), self.partials.products
        for position, found in op.nested.pull_back(
            self.b, args, cotangents, wanted, products
        ).items():
            self.add(op.args[position], found, here)

    # Memory

    def reverse_view(self, op: Op, here: Block, cotangent: Value) -> None:
        """Only views that show every element come here; the others have written the shadow."""
        self.add(op.args[0], self.b.reshape(cotangent, self.recalled(op.args[0].shape)), here)

    def reverse_transpose(self, op: Op, here: Block, cotangent: Value) -> None:
        order = [op.order.index(axis) for axis in range(len(op.order))]
        self.add(op.args[0], self.b.transpose(cotangent, order), here)

    def reverse_buffer(self, op: Op, here: Block, cotangent: Value) -> None:
        self.add(op.args[0], cotangent, here)

    def reverse_load(self, op: Op, here: Block, cotangent: Value) -> None:
        self.b.write(self.shadow(op.args[0]), self.recalled(op.args[1:]), cotangent, add=True)

    def reverse_write(self, op: Op, here: Block) -> None:
        array, *index, value = op.args
        if array not in self.active:
            return
        shadow, index = self.shadow(array), self.recalled(index)
        cotangent = self.b.load(shadow, index) if index else self.b.like(Kind.SNAPSHOT, shadow)
        if not op.adds:
            self.b.write(shadow, index, const(0, array.dtype))
        self.add(value, cotangent, here)

    # Regions

    def open(self, forward: Block, backward: Block) -> None:
        self.homes[forward] = backward
        self.saved.mirror(forward, backward)

    def reverse_if(self, op: Op, here: Block) -> None:
        b, outer = self.b, self.pending
        cotangents = [self.take(out) for out in op.outs]
        sides: list[tuple[Block, Pending]] = []
        for side in op.blocks:
            self.pending = {}
            with b.inside(b.child()) as backward:
                self.open(side, backward)
                for result, cotangent in zip(side.results, cotangents, strict=True):
                    self.add(result, cotangent, side)
                self.block(side)
            sides.append((backward, self.pending))
        self.pending, b.where = outer, Adjoint.of(op.where)
        scalars = list({**sides[0][1], **sides[1][1]})
        for backward, pending in sides:
            backward.results = [pending.get(value, const(0, value.dtype)) for value in scalars]
        outs = b.branch(self.recall(op.args[0]), sides[0][0], sides[1][0])
        for value, cotangent in zip(scalars, outs, strict=True):
            self.add(value, self.named(cotangent, value), here)

    def reverse_loop(self, op: Op, here: Block) -> None:
        b, outer, (body,) = self.b, self.pending, op.blocks
        carried = [k for k in range(1, len(body.params)) if body.params[k] in self.active]
        for k in range(1, len(body.params)):
            if k not in carried and op.outs[k] in self.active:
                carried.append(k)
        initial = [self.take_or_zeros(op.outs[k]) for k in carried]
        self.pending = self.pending_in_loops[body] = {}
        with b.inside(b.child(is_loop=True)) as backward:
            backward.add_param(Value(I64, name=body.params[0].name))
            self.open(body, backward)
            for k in carried:
                self.add(body.results[k], backward.add_param(self.blank(body.params[k])), body)
            self.block(body)
            b.where = Adjoint.of(op.where)
            backward.results = [TRUE, *(self.take_or_zeros(body.params[k]) for k in carried)]
            scalars = list(self.pending)
            for value in scalars:
                initial.append(outer.pop(value, const(0, value.dtype)))
                total = backward.add_param(self.blank(value))
                term = self.pending[value]
                b.where = term.op.where if term.op and term.block is backward else b.where
                backward.results.append(b.add(total, term))
        b.where = Adjoint.of(op.where)
        self.pending = outer
        start, step = self.recall(op.args[0]), const(op.step)
        runs_to_stop = op.args[2] is TRUE and body.results[0] is TRUE and abs(op.step) == 1
        end = self.recall(op.args[1] if runs_to_stop else op.outs[0])
        bounds = b.subtract(end, step), b.subtract(start, step)
        _, *finals = b.loop(*bounds, -op.step, TRUE, initial, backward)
        for value, final in zip([op.args[2 + k] for k in carried] + scalars, finals, strict=True):
            self.add(value, final, here)

    def reverse_checkpoint(self, op: Op, here: Block) -> None:
        """Runs the region again, this time keeping its values, and reverses that."""
        (body,) = op.blocks
        cotangents = [self.take(out) for out in op.outs]
        outside = [
            v for v in dict.fromkeys(all_reads(op)) if v.block and v.block.depth < body.depth
        ]
        lists = [value for value in outside if value.kind is Kind.GROWABLE]
        outside = [value for value in outside if value not in lists]
        shadows = {value: self.shadow(value) for value in lists if value in self.active}
        outside += dict.fromkeys(
            d for v in shadows for d in v.shape if d.block and d not in outside
        )
        rewriter = Replay(lists)
        for value in sorted([*outside, *shadows], key=lambda v: bool(v.shape)):
            rewriter.new[value] = rewriter.b.block.add_param(rewriter.blank(value))
            rewriter.new[value].dense = value.dense
        again, params = rewriter.b.block, {new: old for old, new in rewriter.new.items()}
        results = rewriter.inline(body)
        wanted = [value for value in outside if value in self.active]
        seeds, splice = [], Rewriter(self.b)
        splice.new = {new: shadows.get(old) or self.recall(old) for new, old in params.items()}
        if shadows:
            seeds.append((rewriter.b.load(rewriter.tally, [const(0)]), const(1, F64)))
        for result, cotangent in zip(results, cotangents, strict=True):
            if cotangent is not None:
                seeds.append((result, again.add_param(Value(result.dtype, result.shape))))
                splice.new[seeds[-1][1]] = cotangent
        backward = backward_pass(again, rewriter.values(wanted), seeds, self.partials.products)
        splice.inline(replace(again, results=[]))
        for value, cotangent in zip(wanted, splice.inline(backward), strict=True):
            self.add(value, cotangent, here)


_RULES: dict[Kind, Callable[..., None]] = {
    Kind.MAP: _Reverse.reverse_map,
    Kind.REDUCE: _Reverse.reverse_reduce,
    Kind.MATMUL: _Reverse.reverse_matmul,
    Kind.CALL: _Reverse.reverse_call,
    Kind.NESTED: _Reverse.reverse_nested,
    Kind.VIEW: _Reverse.reverse_view,
    Kind.RESHAPE: _Reverse.reverse_view,
    Kind.TRANSPOSE: _Reverse.reverse_transpose,
    Kind.BUFFER: _Reverse.reverse_buffer,
    Kind.SNAPSHOT: _Reverse.reverse_buffer,
    Kind.FREEZE: _Reverse.reverse_buffer,
    Kind.LOAD: _Reverse.reverse_load,
    Kind.IF: _Reverse.reverse_if,
    Kind.LOOP: _Reverse.reverse_loop,
    Kind.CHECKPOINT: _Reverse.reverse_checkpoint,
}


def _is_carried_into_a_region(array: Value, body: Block) -> bool:
    if array.is_small or array not in body.params:
        return False
    return any(read.root is array for op in body.ops if op.blocks for read in all_reads(op))


def _is_part(array: Value) -> bool:
    """Whether its cotangent belongs in a shadow: it is a buffer, or shows part of its root."""
    while array.op is not None and array.op.kind in VIEWS:
        if array.op.kind is Kind.VIEW and not all(
            entry in (ALL, NEW) for entry in array.op.subscripts
        ):
            return True
        array = array.op.args[0]
    return array.in_buffer
