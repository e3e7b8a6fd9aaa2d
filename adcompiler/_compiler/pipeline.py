"""Runs the passes that turn a typed program into one of its derivatives."""

import functools
from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.autodiff.forward import Forward
from adcompiler._compiler.autodiff.nested import check_for_nan, expanded, expect_no_rule, joined
from adcompiler._compiler.autodiff.reverse import backward_pass
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import I64, ONE, ZERO, Block, Kind, Op, Value, const
from adcompiler._compiler.modes import GRADIENT, PULLBACK, VALUE, Mode
from adcompiler._compiler.passes.branches import flatten_branches, sink_into_branches
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.hoisting import hoist_invariants
from adcompiler._compiler.passes.inverses import expand_inverses


def derive(program: Block, mode: Mode, native: bool, checks_for_nan: bool = True) -> Block:
    """Uses up `program`."""
    tuned = native and not mode.careful
    if tuned:
        program = hoist_invariants(flatten_branches(program))
    own, targets = len(program.results), list(mode.outputs)
    if mode.directions:
        expect_no_rule(program)
    if mode.kind != VALUE:
        own = 0 if mode.kind == PULLBACK else own
        program = _with_gradient(program, mode, tuned)
        targets = list(range(own, len(program.results)))
    program = expanded(program, mode.careful)
    if mode.directions:
        program = _with_tangents(program, mode, targets)
    if checks_for_nan and not mode.careful:
        check_for_nan(Builder(program), program.results[own:])
    drop_dead(program)
    return expand_inverses(program) if native else program


def _with_gradient(program: Block, mode: Mode, tuned: bool) -> Block:
    inputs = [program.params[k] for k in mode.wrt]
    outputs = [program.results[k] for k in mode.outputs]
    if tuned:
        sink_into_branches(program, active_set(program, inputs, outputs))
    if mode.kind == GRADIENT:
        seeds = [(output, const(1, output.dtype)) for output in outputs]
    else:
        seeds = [(output, _cotangent_input(program, output)) for output in outputs]
    backward = backward_pass(program, inputs, seeds, mode.careful)
    if mode.kind == PULLBACK:
        program.results = []
    return joined(program, backward)


def _cotangent_input(program: Block, output: Value) -> Value:
    """An array comes flat and with at least two elements, as its shape may not be known yet."""
    if not output.shape:
        return program.add_param(Value(output.dtype))
    b = Builder(program)
    flat = program.add_param(Value(output.dtype, [program.add_param(Value(I64))]))
    size = functools.reduce(b.multiply, output.shape, ONE)
    return b.reshape(b.view(flat, [1], [ZERO], [size]), output.shape)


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


def _with_tangents(program: Block, mode: Mode, targets: Sequence[int]) -> Block:
    b, count = Builder(), mode.directions
    inputs = [program.params[k] for k in mode.wrt]
    forward = (_FromBasis if mode.basis else Forward)(b, program, inputs, count, mode.careful)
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
    b.block.results = forward.inline(program)
    for target in targets:
        tangents = forward.filled(program.results[target])
        b.block.results.append(tangents[0] if count == 1 else _stacked(b, tangents))
    return b.block


def _stacked(b: Builder, rows: list[Value]) -> Value:
    buffer = b.like(Kind.BUFFER, b.zeros(Value(rows[0].dtype, [const(len(rows)), *rows[0].shape])))
    for k, row in enumerate(rows):
        b.write(buffer, [const(k)], row)
    return b.like(Kind.FREEZE, buffer)
