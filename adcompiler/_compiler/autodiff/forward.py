"""Forward mode: carries any number of tangents beside each active value.

It handles stacks and shadows like any other memory, so it also runs on a backward pass.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.autodiff.calls import LibraryCall
from adcompiler._compiler.autodiff.partials import LINK, Partials, Products
from adcompiler._compiler.autodiff.reverse import backward_pass
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.kept_calls import KeptCall
from adcompiler._compiler.ir.nodes import VIEWS, Adjoint, Block, Kind, Op, Stack, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.modes import Care
from adcompiler._errors import Untypable

Tangents = list[Value | None]  # one for each direction; None is zero


class _Symmetric(Partials):
    """A partial of 0 stops an infinite tangent, as in reverse it would stop the cotangent."""

    in_reverse = False

    def scale(self, weight: Value, factor: Value) -> Value:
        b, product = self.b, super().scale(weight, factor)
        if self.care is not Care.FULL or factor.const:
            return product
        zero = const(0, factor.dtype)
        return b.map("where", b.map("equal", factor, zero), zero, product)


class Forward(Rewriter):
    def __init__(
        self,
        builder: Builder,
        program: Block,
        inputs: Sequence[Value],
        count: int,
        products: Products,
    ) -> None:
        super().__init__(builder)
        self.active = active_set(program, inputs, program.results) | set(inputs)
        self.count = count
        is_second_order = any(isinstance(op.where, Adjoint) for op in program.walk())
        self.partials = _Symmetric(builder, products, is_second_order)
        self.tangents: dict[Value, Tangents] = {}
        self.stacks: dict[Stack, list[Stack]] = {}

    def of(self, old: Value) -> Tangents:
        return self.tangents.get(old) or [None] * self.count

    def filled(self, old: Value) -> list[Value]:
        return [tangent or self.b.zeros(self.value(old)) for tangent in self.of(old)]

    def give(self, old: Value, tangents: Sequence[Value | None]) -> None:
        self.tangents[old] = list(tangents)
        for tangent in tangents:
            if tangent is not None and tangent.const is None and old.name and not tangent.name:
                tangent.name = type(old.name)(f"t_{old.name}")  # a Label gives a Label

    def op(self, op: Op) -> None:
        if op.blocks:
            return self.region_op(op)
        if isinstance(op.attr, KeptCall) and op.attr.with_tangents:
            return self.kept_call(op, op.attr.with_tangents)
        if op.maps(LINK):
            shape = self.values(op.outs[0].shape)
            self.define(op.outs, [self.b.broadcast(self.value(op.args[0]), shape)])
        else:
            super().op(op)
        if op.kind in (Kind.STORE, Kind.ASSIGN, Kind.RESERVE):
            if op.args[0] in self.active:
                self.write(op)
        elif op.kind is Kind.PUSH:
            if op.stack in self.active:
                for stack, tangent in zip(
                    self.twins(op.stack), self.filled(op.args[0]), strict=True
                ):
                    self.b.emit(Kind.PUSH, [tangent], (), stack)
        elif not self.active.isdisjoint(op.outs):
            if op.kind is Kind.CALL and op.callback.backward:
                raise Untypable("forward mode meets a line that Python runs", op.where)
            columns = [self.tangent(op, direction) for direction in range(self.count)]
            for position, out in enumerate(op.outs):
                self.give(out, [column[position] for column in columns])

    def kept_call(self, op: Op, call: KeptCall) -> None:
        outs = []
        for old in op.outs:  # an array's lengths may be among them, and come before it
            self.define([old], [self.blank(old)])
            outs.append(self.value(old))
        for old in (old for old in op.outs if old.is_float):
            self.give(old, tangents := self.blanks(old))
            outs += tangents
        given = [tangent for k in call.varied for tangent in self.filled(op.args[k])]
        self.b.emit(Kind.CALL, [*self.values(op.args), *given], outs, call)

    def twins(self, stack: Stack) -> list[Stack]:
        twins = [replace(stack, name=f"t_{stack.name}") for _ in range(self.count)]
        return self.stacks.setdefault(stack, twins)

    def write(self, op: Op) -> None:
        array, *rest = op.args
        for direction, target in enumerate(self.filled(array)):
            args = self.values(rest)
            if op.kind is not Kind.RESERVE:
                tangent = self.of(rest[-1])[direction]
                if tangent is None and op.adds:
                    continue
                args[-1] = tangent or self.b.zeros(args[-1])
            self.apply(op, [target, *args])

    def tangent(self, op: Op, direction: int) -> Sequence[Value | None]:
        """The tangents of an operation's outputs."""
        b, rules = self.b, self.partials
        args, outs = self.values(op.args), self.values(op.outs)
        given = [self.of(arg)[direction] for arg in op.args]
        if op.kind is Kind.POP:
            return b.emit(Kind.POP, [], [self.blank(op.outs[0])], self.twins(op.stack)[direction])
        if op.kind in (Kind.GROWABLE, Kind.BUFFER):
            return self.apply(op, [t or b.zeros(a) for t, a in zip(given, args, strict=True)])
        if not any(given):
            return [None] * len(outs)
        is_paired = self.active.issuperset(op.args)
        if op.kind is Kind.MAP:
            terms = [
                t and rules.chain(op.function, k, [*args, *outs], t, is_paired)
                for k, t in enumerate(given)
            ]
            total = self.total(terms)
            return [total and b.broadcast(b.cast(total, outs[0].dtype), outs[0].shape)]
        if op.kind is Kind.MATMUL:
            left = given[0] and rules.matmul(
                given[0], args[1], weight_is_left=True, is_paired=is_paired
            )
            right = given[1] and rules.matmul(
                args[0], given[1], weight_is_left=False, is_paired=is_paired
            )
            return [self.total([left, right])]
        if op.kind is Kind.CALL:
            used = [out in self.active for out in op.outs]
            call = LibraryCall(b, op.callback, args, outs)
            return call.push_forward(given, used, rules.products, backward_pass)
        tangent = given[0]
        assert tangent is not None
        if op.kind is Kind.REDUCE and op.reduction.function != "add":
            hits, count = rules.shares(args[0], outs[0], op.reduction.axes)
            chosen = b.map("where", hits, tangent, b.zeros(tangent))
            return [b.map("divide", b.reduce("add", chosen, op.reduction.axes), count)]
        assert op.kind in VIEWS | {Kind.REDUCE, Kind.LOAD, Kind.SNAPSHOT, Kind.FREEZE}, op.kind
        return self.apply(op, [tangent, *args[1:]])

    def total(self, terms: Sequence[Value | None]) -> Value | None:
        total = None
        for term in filter(None, terms):
            total = term if total is None else self.b.add(total, term)
        return total

    def region_op(self, op: Op) -> None:
        """A region passes on the tangents of its active values after the values themselves."""
        b, where = self.b, self.b.where
        params = op.blocks[0].params or op.outs
        moving = [k for k, out in enumerate(op.outs) if {out, params[k]} & self.active]
        args, blocks = self.values(op.args), []
        if op.kind is Kind.LOOP:
            args += [tangent for k in moving for tangent in self.filled(op.args[2 + k])]
        for old in op.blocks:
            with b.inside(b.child(old.is_loop)) as block:
                self.define(old.params, [block.add_param(self.blank(p)) for p in old.params])
                for k in moving if old.is_loop else ():
                    self.give(params[k], [block.add_param(t) for t in self.blanks(params[k])])
                block.results = self.inline(old)
                block.results += [t for k in moving for t in self.filled(old.results[k])]
            blocks.append(block)
        b.where = where
        outs = [self.blank(out) for out in op.outs]
        self.define(op.outs, outs)
        for k in moving:
            tangents = self.blanks(op.outs[k])
            self.give(op.outs[k], tangents)
            outs = outs + tangents
        b.emit(op.kind, args, outs, op.attr, blocks)

    def blanks(self, old: Value) -> list[Any]:
        return [Value(old.dtype, self.values(old.shape)) for _ in range(self.count)]
