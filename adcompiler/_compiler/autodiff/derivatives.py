"""Gives a typed program the inputs and results of the derivative that a `Mode` describes."""

import functools
from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.autodiff.forward import Forward
from adcompiler._compiler.autodiff.nested import (
    Expansion,
    check_for_nan,
    joined,
)
from adcompiler._compiler.autodiff.partials import Products
from adcompiler._compiler.autodiff.reverse import backward_pass
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import (
    I64,
    ONE,
    WRITES,
    ZERO,
    Block,
    Callback,
    Kind,
    Op,
    Value,
    const,
)
from adcompiler._compiler.ir.templates import Name
from adcompiler._compiler.modes import GRADIENT, PULLBACK, VALUE, Care, Mode
from adcompiler._compiler.passes.dead_code import drop_dead

_STACK = "all_tangents"


def with_gradient(program: Block, mode: Mode, rewinds: bool = False) -> Block:
    inputs = [program.params[k] for k in mode.wrt]
    outputs = [program.results[k] for k in mode.outputs]
    count = len(program.ops)
    if mode.kind == GRADIENT:
        seeds = [Builder(program).broadcast(const(1, y.dtype), y.shape) for y in outputs]
    elif mode.pauses:
        seeds = _cotangents_after_pause(program, outputs)
    else:
        seeds = [_cotangent_input(program, output) for output in outputs]
    seeding = set(program.ops[count:])
    products = _inner_products(program, mode) if mode.directions else _products(program, mode)
    pairs = list(zip(outputs, seeds, strict=True))
    backward = backward_pass(program, inputs, pairs, products, rewinds)
    program.ops.sort(key=seeding.__contains__)  # after whatever the forward pass has gained
    if mode.kind == PULLBACK:
        program.results = []
    return joined(program, backward)


def _inner_products(program: Block, mode: Mode) -> Products:
    """A call's pullback has only its real arithmetic to show what it depends on."""
    has_calls = any(op.kind in (Kind.CALL, Kind.NESTED) for op in program.walk())
    if mode.care is Care.PATTERN and not has_calls:
        return Products(Care.PATTERN, links_partials=True)
    return Products(mode.care).inner


def _products(program: Block, mode: Mode) -> Products:
    count = 2 if mode.care is Care.TRACE else 0
    return Products(mode.care, [program.add_param(Value(I64)) for _ in range(count)])


def _cotangent_input(program: Block, output: Value) -> Value:
    """An array comes flat and with at least two elements, as its shape may not be known yet."""
    if not output.shape:
        return program.add_param(Value(output.dtype))
    flat = program.add_param(Value(output.dtype, [program.add_param(Value(I64))]))
    return _shaped(Builder(program), flat, output)


def _cotangents_after_pause(program: Block, outputs: list[Value]) -> list[Value]:
    """They come in the same form as those that are inputs."""
    b = Builder(program)
    flat = [
        Value(y.dtype, [b.map("maximum", _size(b, y), const(2))] if y.shape else ())
        for y in outputs
    ]
    b.emit(Kind.CALL, list(program.results), flat, Callback(Name("pause"), "pause"))
    return [_shaped(b, x, y) if y.shape else x for x, y in zip(flat, outputs, strict=True)]


def _size(b: Builder, array: Value) -> Value:
    return functools.reduce(b.multiply, array.shape, ONE)


def _shaped(b: Builder, flat: Value, like: Value) -> Value:
    return b.reshape(b.view(flat, [1], [ZERO], [_size(b, like)]), like.shape)


class _FromBasis(Forward):
    """Knows the one element at which each direction is not zero."""

    units: list[tuple[Value, tuple[int, ...]]]

    def tangent(self, op: Op, direction: int) -> Sequence[Value | None]:
        array, index = self.units[direction]
        if op.kind is Kind.LOAD and op.args[0] is array:
            at = tuple(self.value(k).const for k in op.args[1:])
            if None not in at:
                return [const(1, array.dtype) if at == index else None]
        return super().tangent(op, direction)

    def unit(self, param: Value, direction: int) -> Value | None:
        b, (array, index) = self.b, self.units[direction]
        if array is not param or not index:
            return const(1, param.dtype) if array is param else None
        buffer = b.like(Kind.BUFFER, b.zeros(self.value(param)))
        b.write(buffer, [const(k) for k in index], const(1, param.dtype))
        return b.like(Kind.FREEZE, buffer)


def with_tangents(program: Block, mode: Mode, first: int) -> Block:
    """Adds the tangents of the mode's outputs, or of its gradients, which begin at `first`."""
    targets = mode.outputs if mode.kind == VALUE else range(first, len(program.results))
    b, count = Builder(), mode.directions
    inputs = [program.params[k] for k in mode.wrt]
    forward = (_FromBasis if mode.basis else Forward)(
        b, program, inputs, count, Products(mode.care)
    )
    for param in program.params:
        forward.define([param], [b.block.add_param(forward.blank(param))])
        forward.value(param).dense = param.dense
    if isinstance(forward, _FromBasis):
        pairs = zip(inputs, mode.basis, strict=True)
        forward.units = [(param, index) for param, shape in pairs for index in np.ndindex(shape)]
    for param in inputs:
        if isinstance(forward, _FromBasis):
            forward.give(param, [forward.unit(param, direction) for direction in range(count)])
        else:
            forward.give(param, [b.block.add_param(blank) for blank in forward.blanks(param)])
    forward.partials.products = _products(b.block, mode)  # its inputs come last
    b.block.results = forward.inline(program)
    for target in targets:
        tangents = forward.filled(program.results[target])
        b.block.results.append(tangents[0] if count == 1 else _stacked(b, tangents))
    return b.block


def _stacked(b: Builder, rows: list[Value]) -> Value:
    buffer = b.like(Kind.BUFFER, b.zeros(Value(rows[0].dtype, [const(len(rows)), *rows[0].shape])))
    buffer.name = _STACK
    for k, row in enumerate(rows):
        b.write(buffer, [const(k)], row)
    return b.like(Kind.FREEZE, buffer)


def without_values(program: Block, mode: Mode) -> Block:
    """Keeps only the highest derivatives."""
    program.results = program.results[-len(mode.outputs if mode.kind == VALUE else mode.wrt) :]
    return program


def gathered(program: Block) -> Block:
    """Gives chosen elements of the one result."""
    b, (whole,) = Builder(program), program.results
    expected, count = (program.add_param(Value(I64)) for _ in range(2))
    places = program.add_param(Value(np.dtype("u4"), [count]))
    size = _size(b, whole)
    b.check(b.map("equal", size, expected), "the result has another size")
    flat = b.reshape(whole, [size])
    entries = b.like(Kind.BUFFER, b.zeros(Value(whole.dtype, [count])))
    with b.each([count]) as index:
        b.write(entries, index, b.load(flat, [b.cast(b.load(places, index), I64)]))
    program.results = [b.like(Kind.FREEZE, entries)]
    return program


def with_nan_check(program: Block, first: int) -> Block:
    """Abandons the run if a result from `first` on is NaN."""
    b = Builder(program)
    check_for_nan(b, [_rows_added(b, result) for result in program.results[first:]])
    return program


def _rows_added(b: Builder, result: Value) -> Value:
    """If it is a large stack of tangents, their sum, which is checked as they are stacked."""
    if result.kind is not Kind.FREEZE or result.is_small or result.operands[0].name != _STACK:
        return result
    writes = (op for op in b.block.ops if op.kind in WRITES)
    rows = [op.args[-1] for op in writes if op.args[0].root is result.operands[0]]
    return functools.reduce(b.add, rows)


def in_halves(forward: Block, mode: Mode) -> tuple[Block, Block]:
    """The forward pass, and a backward pass that takes a cotangent for each output."""
    products = Products(mode.care, is_only_try=True)
    outputs = [forward.results[k] for k in mode.outputs]
    seeds = [Value(y.dtype, y.shape, y.name and type(y.name)(f"d_{y.name}")) for y in outputs]
    inputs = [forward.params[k] for k in mode.wrt]
    backward = backward_pass(forward, inputs, list(zip(outputs, seeds, strict=True)), products)
    backward.params = [backward.own(seed) for seed in seeds]
    drop_dead(forward, backward)
    if any(op.kind is Kind.NESTED for block in (forward, backward) for op in block.walk()):
        expansion = Expansion(products)
        forward = expansion.program(forward)
        expansion.b = Builder()
        backward = expansion.program(backward)
        drop_dead(forward, backward)
    return forward, backward
