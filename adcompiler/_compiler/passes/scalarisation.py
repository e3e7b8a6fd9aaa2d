"""Spells out the small arrays of a loop as scalars, where that lets its trips run side by side."""

import itertools
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import VIEWS, Block, Kind, Op, Stack, Value, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.independence import never_breaks, through_view
from adcompiler._compiler.passes.reduction_order import in_halves, sum_of_products

_LARGEST = 9  # larger arrays fill vectors well enough by themselves
_KINDS = frozenset(
    {Kind.MAP, Kind.REDUCE, Kind.MATMUL, Kind.VIEW, Kind.TRANSPOSE, Kind.CHECK, Kind.IF, Kind.LOOP}
    | {Kind.LOAD, Kind.STORE, Kind.ASSIGN, Kind.BUFFER, Kind.SNAPSHOT, Kind.FREEZE}
    | {Kind.PUSH, Kind.POP}
)


def spell_out_small_arrays(program: Block, choose: Callable[[Block], Container[Op]]) -> Block:
    """`choose` gives the loops of a program that would be vectorised."""
    loops = {op for op in program.walk() if op.kind is Kind.LOOP and _is_candidate(op)}
    if not loops:
        return program
    trial = _Speller(loops)
    result = trial.program(program)
    drop_dead(result)
    chosen = choose(result)
    good = {old for old, new in trial.spelt.items() if new in chosen}
    if good:
        program = _Speller(good).program(program)
        drop_dead(program)
    return program


def _is_candidate(loop: Op) -> bool:
    (body,) = loop.blocks
    arrays = [param for param in body.params if param.shape]
    for op in body.walk():
        if op.kind not in _KINDS:
            return False
        if op.kind not in VIEWS | {Kind.LOAD, Kind.STORE}:
            arrays += [value for value in op.args + op.outs if value.shape]
        elif not op.args[0].in_buffer and linear.depth(op.args[0].root) >= body.depth:
            if any(start.const is None for start in op.args[1:]):
                return False
    is_small = all(0 < (array.static_size or 0) <= _LARGEST for array in arrays)
    has_views = any(op.kind in VIEWS for op in body.walk())
    return (bool(arrays) or has_views) and is_small and never_breaks(loop)


def _sizes(array: Value) -> list[int]:
    return [dim.const for dim in array.shape]


def _objects(values: Sequence[Value], shape: Sequence[int]) -> np.ndarray:
    return np.array(values, object).reshape(shape)


class _Speller(Rewriter):
    def __init__(self, loops: set[Op]) -> None:
        super().__init__()
        self.loops = loops
        self.spelt: dict[Op, Op] = {}
        self.parts: dict[Value, np.ndarray] = {}
        sites = (op for loop in loops for op in loop.blocks[0].walk())
        # A stack of arrays becomes one stack for each element, wherever it is used.
        self.stacks: dict[Stack, list[Stack]] = {}
        for op in sites:
            if op.kind in (Kind.PUSH, Kind.POP) and (array := (op.args + op.outs)[0]).shape:
                self.stacks[op.stack] = [replace(op.stack) for _ in range(array.static_size or 0)]
        self.views: set[Value] = set()  # made inside, and so looked through

    def op(self, op: Op) -> None:
        if op not in self.loops and not (
            op.kind in (Kind.PUSH, Kind.POP) and op.stack in self.stacks
        ):
            return super().op(op)
        b = self.b
        self.spell_op(op)
        for out in op.outs:
            if out.shape:
                array = b.like(Kind.BUFFER, b.zeros(self.blank(out)))
                for index, part in np.ndenumerate(self.parts.pop(out)):
                    b.write(array, [const(k) for k in index], part)
                self.new[out] = b.like(Kind.FREEZE, array)

    def spell_loop(self, op: Op) -> None:
        b, (body,) = self.b, op.blocks
        initial = self.flat(op.args[3:], body.params[1:])
        with b.inside(b.child(is_loop=True)) as block:
            params = [block.add_param(Value(v.dtype)) for v in (body.params[0], *initial)]
            self.distribute(body.params, params)
            block.results = self.spell(body, body.params)
        b.where = op.where
        start, stop, go = self.values(op.args[:3])
        self.distribute(op.outs, b.loop(start, stop, op.step, go, initial, block))
        if op in self.loops:
            self.spelt[op] = b.block.ops[-1]

    def flat(self, values: Sequence[Value], likes: Sequence[Value]) -> list[Value]:
        pairs = zip(values, likes, strict=True)
        return [part for value, like in pairs for part in self.elements(value, like).flat]

    def distribute(self, olds: Sequence[Value], scalars: Sequence[Value]) -> None:
        rest = iter(scalars)
        for old in olds:
            self.give(old, _objects([next(rest) for _ in range(old.static_size or 1)], _sizes(old)))

    def give(self, old: Value, parts: np.ndarray) -> None:
        if old.shape:
            self.parts[old] = parts
        else:
            self.new[old] = np.asarray(parts).item()

    def locate(self, array: Value, index: Sequence[Value]) -> tuple[Value, list[Value]]:
        forms = [linear.terms(value) for value in index]
        while array in self.views:
            assert array.op is not None
            view = Op(array.op.kind, [array, *self.values(array.op.args[1:])], [], array.op.attr)
            array, forms = array.op.args[0], through_view(view, forms)
        return array, [self.b.from_terms(form) for form in forms]

    def load(self, array: Value, index: Sequence[Value]) -> Value:
        array, index = self.locate(array, index)
        if array not in self.parts:
            return self.b.load(self.value(array), index)
        parts = self.parts[array]  # out of range only in code that a check keeps from running
        position = np.ravel_multi_index([k.const for k in index], parts.shape, mode="clip")
        return parts.flat[position]  # type: ignore[no-any-return]

    def store(self, array: Value, index: Sequence[Value], value: Value, adds: bool) -> None:
        array, index = self.locate(array, index)
        self.b.write(self.value(array), index, value, adds)

    def elements(self, value: Value, like: Value | None = None) -> np.ndarray:
        """Broadcast to the shape of `like`."""
        if not value.shape:
            parts = _objects([self.value(value)], [])
        else:
            indices = np.ndindex(*_sizes(value))
            parts = _objects([self.load(value, [*map(const, k)]) for k in indices], _sizes(value))
        if like is None:
            return parts
        return np.broadcast_to(
            parts.reshape(parts.shape[::-1][: len(like.shape)][::-1]), _sizes(like)
        )

    def spell(self, block: Block, likes: Sequence[Value]) -> list[Value]:
        for op in block.ops:
            self.b.where = op.where
            self.spell_op(op)
        return self.flat(block.results, likes)

    def spell_op(self, op: Op) -> None:
        b, args = self.b, op.args
        match op.kind:
            case Kind.VIEW | Kind.TRANSPOSE:
                self.views.update(op.outs)
            case Kind.LOAD:
                self.new[op.outs[0]] = self.load(args[0], self.values(args[1:]))
            case Kind.STORE:
                self.store(args[0], self.values(args[1:-1]), self.value(args[-1]), op.adds)
            case Kind.ASSIGN:
                self.fill(args[0], args[1], op.adds)
            case Kind.BUFFER:
                (out,) = op.outs
                self.new[out] = b.make(Kind.BUFFER, [const(0, out.dtype)], out.dtype, out.shape)
                self.fill(out, args[0], adds=False)
            case Kind.SNAPSHOT | Kind.FREEZE:
                self.give(op.outs[0], self.elements(args[0]))
            case Kind.MAP | Kind.REDUCE | Kind.MATMUL:
                self.give(op.outs[0], self.compute(op))
            case Kind.IF:
                sides = []
                for side in op.blocks:
                    with b.inside(b.child()) as block:
                        block.results = self.spell(side, op.outs)
                    sides.append(block)
                b.where = op.where
                self.distribute(op.outs, b.branch(self.value(args[0]), *sides))
            case Kind.LOOP:
                self.spell_loop(op)
            case Kind.PUSH if op.stack in self.stacks:
                for stack, part in zip(
                    self.stacks[op.stack], self.elements(args[0]).flat, strict=True
                ):
                    b.emit(Kind.PUSH, [part], (), stack)
            case Kind.POP if op.stack in self.stacks:
                dtype = op.outs[0].dtype
                self.distribute(
                    op.outs, [b.make(Kind.POP, [], dtype, (), s) for s in self.stacks[op.stack]]
                )
            case _:
                super().op(op)

    def fill(self, target: Value, source: Value, adds: bool) -> None:
        for index, part in np.ndenumerate(self.elements(source, target)):
            self.store(target, [const(k) for k in index], part, adds)

    def compute(self, op: Op) -> np.ndarray:
        b, (out,) = self.b, op.outs
        if op.kind is Kind.MAP:
            columns = zip(*(self.elements(arg, out).flat for arg in op.args), strict=True)
            return _objects([_scalar_map(b, op, list(column)) for column in columns], _sizes(out))
        if op.kind is Kind.REDUCE:
            name, axes = op.reduction
            terms = np.moveaxis(self.elements(op.args[0]), axes, range(len(axes)))
            rows = terms.reshape(-1, out.static_size or 1).T.tolist()
            return _objects([in_halves(row, partial(b.map, name)) for row in rows], _sizes(out))
        left, right = (self.elements(arg) for arg in op.args)
        pairs = itertools.product(left.reshape(-1, len(right)), right.reshape(len(right), -1).T)
        sums = [sum_of_products([*zip(*pair, strict=True)], b.map) for pair in pairs]
        return _objects(sums, _sizes(out))


def _scalar_map(b: Builder, op: Op, args: list[Value]) -> Value:
    if op.function in ("broadcast", "copy"):
        return args[0]
    return b.cast(args[0], op.outs[0].dtype) if op.function == "cast" else b.map(op.function, *args)
