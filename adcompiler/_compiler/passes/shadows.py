"""Gathers the additions that the backward pass makes to large buffers, so that few passes remain.

A shadow that starts as zeros starts as its first addition instead, or is never made if it is only
added to another. The shifted additions of a stencil become one sum of shifted reads.
"""

import functools
import math
from collections import Counter, defaultdict
from typing import NamedTuple

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.builder import same_extent
from adcompiler._compiler.ir.nodes import ALL, VIEWS, ZERO, Block, Kind, Op, Value, all_reads, const
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead

_WIDEST_MARGIN = 16


class _Addition(NamedTuple):
    path: tuple[Op, ...]  # the views that lead from the buffer to the target
    source: Value
    op: Op


def gather_additions(program: Block) -> Block:
    if not any(_is_large_addition(op) for op in program.walk()):
        return program
    result = _Gatherer(program).program(program)
    drop_dead(result)
    return result


def _is_large_addition(op: Op) -> bool:
    if op.kind is not Kind.ASSIGN or not (op.adds and op.is_adjoint):
        return False
    return op.args[0].root.kind is Kind.BUFFER and not op.args[0].is_small


def _path(array: Value) -> tuple[Op, ...]:
    return (*_path(array.op.args[0]), array.op) if array.op and array.kind in VIEWS else ()


class _Gatherer(Rewriter):
    def __init__(self, program: Block) -> None:
        super().__init__()
        self.uses = Counter(program.results)
        for op in program.walk():
            self.uses.update(op.args + [result for block in op.blocks for result in block.results])
        self.waiting: dict[Value, list[_Addition]] = defaultdict(list)  # for each buffer
        self.unmade: dict[Value, list[Op]] = {}  # buffers of zeros, and their views so far
        self.passed_on: dict[Value, list[_Addition]] = {}  # what frozen shadows stand for
        self.added: set[Value] = set()

    def inline(self, block: Block) -> list[Value]:
        outer = self.waiting, self.unmade, self.added
        self.waiting, self.unmade = defaultdict(list), {}
        self.added = {
            op.args[1]
            for op in block.ops
            if _is_large_addition(op) and same_extent(op.args[0].shape, op.args[1].shape)
        }
        results = super().inline(block)
        for root in list(self.waiting):
            self.settle(root)
        self.waiting, self.unmade, self.added = outer
        return results

    def op(self, op: Op) -> None:
        first = op.args[0] if op.args else ZERO
        if op.kind is Kind.BUFFER and op.is_adjoint and _is_zeros(first) and not first.is_small:
            self.unmade[op.outs[0]] = []
        elif op.kind in VIEWS and first.root in self.unmade:
            self.unmade[first.root].append(op)
        elif _is_large_addition(op):
            self.note(op)
        elif op.kind is Kind.FREEZE and first in self.unmade and self.is_passed_on(op.outs[0]):
            del self.unmade[first]
            self.passed_on[op.outs[0]] = self.waiting.pop(first, [])
        else:
            for value in all_reads(op) if op.kind not in VIEWS else ():
                if value.root in self.waiting or value.root in self.unmade:
                    self.settle(value.root)
            self.b.where = op.where
            super().op(op)

    def is_passed_on(self, frozen: Value) -> bool:
        if self.uses[frozen] != 1 or frozen not in self.added:
            return False
        additions = self.waiting.get(frozen.operands[0], [])
        return not any(view.kind is Kind.RESHAPE for each in additions for view in each.path)

    def note(self, op: Op) -> None:
        target, source = op.args
        if source not in self.passed_on:
            self.waiting[target.root].append(_Addition(_path(target), self.value(source), op))
        for path, part, origin in self.passed_on.get(source, ()):
            self.waiting[target.root].append(_Addition(_path(target) + path, part, origin))

    def settle(self, root: Value) -> None:
        b, additions = self.b, self.waiting.pop(root, [])
        by_parent: dict[tuple[Op, ...], list[_Addition]] = defaultdict(list)
        for addition in additions:
            by_parent[addition.path[:-1]].append(addition)
        additions = [each for group in by_parent.values() for each in self.unshifted(group)]
        if root in self.unmade:
            assert root.op is not None
            b.where = root.op.where
            whole = [each.source for each in additions if not each.path] or [const(0, root.dtype)]
            additions = [each for each in additions if each.path]
            first = b.broadcast(functools.reduce(b.add, whole), self.values(root.shape))
            self.define([root], [b.like(Kind.BUFFER, first)])
            for view in self.unmade.pop(root):
                super().op(view)
        by_target: dict[tuple[Op, ...], list[_Addition]] = defaultdict(list)
        for addition in additions:
            by_target[addition.path].append(addition)
        for path, group in by_target.items():
            b.where, target = group[0].op.where, self.value(root)
            source = functools.reduce(b.add, [each.source for each in group])
            for view in path:
                (target,) = self.apply(view, [target, *self.values(view.args[1:])])
            b.write(target, (), source, add=True)

    def unshifted(self, additions: list[_Addition]) -> list[_Addition]:
        """Those that add multiples of one array to slices of one parent become one addition."""
        by_source: dict[Value, list[tuple[_Addition, list[int], list[Op]]]] = defaultdict(list)
        rest = []
        for addition in additions:
            source, scalings = _unscaled(addition.source)
            shifts = _shifts(addition.path[-1]) if addition.path else None
            if shifts is not None and same_extent(source.shape, addition.path[-1].outs[0].shape):
                by_source[source].append((addition, shifts, scalings))
            else:
                rest.append(addition)
        for source, group in by_source.items():
            if len({tuple(shifts) for _, shifts, _ in group}) < (2 if self.b.block.is_loop else 3):
                rest += [addition for addition, _, _ in group]
                continue
            path, _, op = group[0][0]
            self.b.where = op.where
            shape = self.values(path[-1].args[0].shape)
            reads = self.shifted(source, shape, [shifts for _, shifts, _ in group])
            terms = [self.rescaled(read, each[2]) for read, each in zip(reads, group, strict=True)]
            rest.append(_Addition(path[:-1], functools.reduce(self.b.add, terms), op))
        return rest

    def shifted(self, source: Value, shape: list[Value], shifts: list[list[int]]) -> list[Value]:
        """The source amid zeros, at each shift. The margins are cleared once, outside the loops."""
        b, spec = self.b, [1] * len(shape)
        least, most = ([pick(axis) for axis in zip(*shifts, strict=True)] for pick in (min, max))
        block = b.block
        while block.is_loop and block.parent and block.depth > max(map(linear.depth, shape)):
            block = block.parent
        with b.inside(block):
            # Out here, a check that a length is not negative may not have run.
            lengths = [b.map("maximum", dim, ZERO) for dim in shape]
            padded = [
                b.add(n, const(hi - lo)) for n, lo, hi in zip(lengths, least, most, strict=True)
            ]
            buffer = b.like(Kind.BUFFER, b.zeros(Value(source.dtype, padded)))
        b.write(b.view(buffer, spec, [*map(const, most)], source.shape), (), source)
        contents = b.like(Kind.SNAPSHOT, buffer)
        starts = [[const(hi - at) for hi, at in zip(most, each, strict=True)] for each in shifts]
        return [b.view(contents, spec, each, shape) for each in starts]

    def rescaled(self, array: Value, scalings: list[Op]) -> Value:
        for op in reversed(scalings):
            array = self.b.map(op.function, *(array if arg.shape else arg for arg in op.args))
        return array


def _is_zeros(array: Value) -> bool:
    return array.made_by("broadcast") and array.operands[0].const == 0


def _unscaled(array: Value) -> tuple[Value, list[Op]]:
    """What it is a finite multiple of, and the steps from that."""
    scalings = []
    while array.op is not None and (array.made_by("negative") or array.made_by("multiply")):
        arrays = [
            arg for arg in array.operands if arg.const is None or not math.isfinite(arg.const)
        ]
        if len(arrays) != 1:
            break
        scalings.append(array.op)
        (array,) = arrays
    return array, scalings


def _shifts(view: Op) -> list[int] | None:
    """The starts of a slice that leaves only narrow margins of constant widths."""
    if view.kind is not Kind.VIEW or not all(entry in (ALL, 1) for entry in view.subscripts):
        return None
    for whole, part in zip(view.args[0].shape, view.outs[0].shape, strict=True):
        margin = linear.combine(linear.terms(whole), linear.terms(part), -1)
        if set(margin) - {None} or not 0 <= margin.get(None, 0) <= _WIDEST_MARGIN:
            return None
    starts = iter(view.args[1:])
    shifts = [0 if entry == ALL else next(starts).const for entry in view.subscripts]
    return None if None in shifts else shifts
