"""Replaces each complex value by its real and its imaginary part, which fuse like any others.

NumPy, LAPACK and Python want the parts side by side. So an argument, a result and an operand of a
call are *interleaved*: one real array with a last axis of length 2, which has the same bytes.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from adcompiler._compiler.ir.nodes import (
    ALL,
    AT,
    ONE,
    VIEWS,
    WRITES,
    ZERO,
    Block,
    Interleaved,
    Kind,
    Op,
    Stack,
    Value,
    const,
    real_dtype,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.ir.templates import Slot, call
from adcompiler._compiler.passes.complex_numbers.functions import FORMULAS, Pair
from adcompiler._compiler.passes.complex_numbers.reals import Real, is_zero
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._errors import Untypable

Parts = tuple[Value, Value]
_TWO = const(2)
_PART_BY_PART = (VIEWS | WRITES) | {
    *(Kind.REDUCE, Kind.LOAD, Kind.BUFFER, Kind.SNAPSHOT, Kind.FREEZE, Kind.GROWABLE),
    *(Kind.LENGTH, Kind.PUSH, Kind.POP),
}


def split_complex(program: Block) -> Block:
    inner = (value for op in program.walk() for value in (*op.args, *op.outs))
    if not any(value.is_complex for value in (*program.params, *program.results, *inner)):
        return program
    program = _Splitter().program(program)
    drop_dead(program)
    return program


def interleaved_places(program: Block) -> Interleaved:
    """Of a program that has yet to be split."""
    at_pause = (values for op in program.ops if op.is_pause for values in (op.args, op.outs))
    return Interleaved(*map(_complex_positions, (program.params, program.results, *at_pause)))


def _complex_positions(values: Sequence[Value]) -> tuple[int, ...]:
    return tuple(position for position, value in enumerate(values) if value.is_complex)


class _Splitter(Rewriter):
    """While it works part by part, `value` and `blank` give the part that `side` chooses."""

    def __init__(self) -> None:
        super().__init__()
        self.side = 0
        self.parts: dict[Value, Parts] = {}
        self.interleaved: dict[Value, Value] = {}  # for the values that exist in that form
        self.imaginary_stacks: dict[Stack, Stack] = {}

    def value(self, old: Value) -> Value:
        return self.parts_of(old)[self.side] if old.is_complex else super().value(old)

    def blank(self, old: Value) -> Value:
        return Value(real_dtype(old.dtype), self.values(old.shape), old.name)

    def parts_of(self, old: Value) -> Parts:
        if old.const is not None:
            dtype = real_dtype(old.dtype)
            return const(old.const.real, dtype), const(old.const.imag, dtype)
        return self.parts[old]

    def program(self, old: Block) -> Block:
        params = []
        for param in old.params:
            params.append(self.b.block.add_param(self.interleaved_blank(param)))
            params[-1].dense = param.dense
            self.receive(param, params[-1])
        self.rewrite(old)
        self.b.block.results = [self.interleave(result) for result in old.results]
        return self.b.block

    def rewrite(self, block: Block) -> None:
        for op in block.ops:
            self.b.where = op.where
            self.op(op)

    def op(self, op: Op) -> None:
        if op.blocks:
            self.region_op(op)
        elif not any(value.is_complex for value in (*op.args, *op.outs)):
            super().op(op)
        elif op.kind in (Kind.VIEW, Kind.RESHAPE) and op.args[0] in self.interleaved:
            self.receive(op.outs[0], self.interleaved_view(op))
        elif op.kind in _PART_BY_PART or op.maps("copy", "broadcast"):
            self.part_by_part(op)
        elif op.kind is Kind.MAP:
            self.map(op)
        elif op.kind is Kind.MATMUL:
            self.matmul(op)
        else:
            self.call(op)

    def part_by_part(self, op: Op) -> None:
        real = self.rebuild(op)
        if op.kind is Kind.LENGTH:
            return self.define(op.outs, real)
        twin = op
        if op.kind in (Kind.PUSH, Kind.POP):
            twin = replace(
                op, outs=[], attr=self.imaginary_stacks.setdefault(op.stack, replace(op.stack))
            )
            twin.outs = op.outs  # which stay the outputs of `op`
        self.side = 1
        imaginary = self.rebuild(twin)
        self.side = 0
        self.parts.update(zip(op.outs, zip(real, imaginary, strict=True), strict=True))

    # Arithmetic

    def map(self, op: Op) -> None:
        b, (out,) = self.b, op.outs
        if op.function == "cast":
            (source,), dtype = op.args, real_dtype(out.dtype)
            given = self.parts_of(source) if source.is_complex else (self.value(source), ZERO)
            found = [b.cast(part, dtype) for part in given]
        elif formula := FORMULAS.get(op.function):
            result = formula(*map(self.operand_of_formula, op.args))
            found = [part.value for part in (result if out.is_complex else [result])]
        else:
            raise Untypable(f"{op.function} of {op.args[-1].dtype} has no native form", op.where)
        self.distribute([out], [b.broadcast(part, self.values(out.shape)) for part in found])

    def operand_of_formula(self, old: Value) -> Pair | Real:
        """A part that is the same everywhere is given as a scalar, so that constants show."""
        values = [v.operands[0] if v.made_by("broadcast") else v for v in self.flat([old])]
        parts = [Real(self.b, value) for value in values]
        return Pair(*parts) if old.is_complex else parts[0]

    def matmul(self, op: Op) -> None:
        (p, q), (r, s) = map(self.parts_of, op.args)
        zeros = self.b.zeros(self.blank(op.outs[0]))
        terms = [(p, r, False), (q, s, True)], [(p, s, False), (q, r, False)]
        self.distribute(op.outs, [self.sum_of_products(each) or zeros for each in terms])

    def sum_of_products(self, terms: list[tuple[Value, Value, bool]]) -> Value | None:
        """Each term has two matrices, and whether it is subtracted. A conjugate is not stored."""
        b, products = self.b, []
        for *factors, is_negative in terms:
            if not any(map(is_zero, factors)):
                for k, factor in enumerate(factors):
                    if factor.made_by("negative"):
                        factors[k], is_negative = factor.operands[0], not is_negative
                products.append((is_negative, b.matmul(*factors)))
        products.sort(key=lambda product: product[0])
        signed = [b.map("negative", x) if is_negative else x for is_negative, x in products]
        return b.add(*signed) if len(signed) == 2 else next(iter(signed), None)

    # Regions

    def flat(self, olds: Iterable[Value]) -> list[Value]:
        return [v for x in olds for v in (self.parts_of(x) if x.is_complex else [self.value(x)])]

    def blanks(self, olds: Iterable[Value]) -> list[Value]:
        return [self.blank(old) for old in olds for _ in range(1 + old.is_complex)]

    def distribute(self, olds: Sequence[Value], news: Iterable[Value]) -> None:
        rest = iter(news)
        for old in olds:
            if old.is_complex:
                self.parts[old] = next(rest), next(rest)
            else:
                self.define([old], [next(rest)])

    def region_op(self, op: Op) -> None:
        b, args, blocks = self.b, self.flat(op.args), []
        for old in op.blocks:
            with b.inside(b.child(old.is_loop)) as block:
                self.distribute(old.params, list(map(block.add_param, self.blanks(old.params))))
                self.rewrite(old)
                block.results = self.flat(old.results)
            blocks.append(block)
        b.where = op.where
        self.distribute(op.outs, b.emit(op.kind, args, self.blanks(op.outs), op.attr, blocks))

    # The interleaved form

    def interleaved_blank(self, old: Value) -> Value:
        shape = self.values(old.shape) + [_TWO] * old.is_complex
        return Value(real_dtype(old.dtype), shape, old.name)

    def part_of(self, array: Value, side: Value) -> Value:
        *shape, _ = array.shape
        return self.b.view(array, [ALL] * len(shape) + [AT], [side], shape)

    def receive(self, old: Value, new: Value) -> None:
        if not old.is_complex:
            return self.define([old], [new])
        self.interleaved[old] = new
        self.parts[old] = self.part_of(new, ZERO), self.part_of(new, ONE)

    def interleave(self, old: Value) -> Value:
        b = self.b
        if not old.is_complex or old in self.interleaved:
            return self.interleaved.get(old) or self.value(old)
        like = self.interleaved_blank(old)
        buffer = b.like(Kind.BUFFER, b.zeros(like), attr=not like.is_small)
        for side, part in zip((ZERO, ONE), self.parts_of(old), strict=True):
            if old.shape:
                b.write(self.part_of(buffer, side), (), part)
            else:
                b.write(buffer, [side], part)
        return b.like(Kind.FREEZE, buffer)

    def interleaved_view(self, op: Op) -> Value:
        """It stays dense where the original is, as a view of one part would not."""
        source, shape = self.interleaved[op.args[0]], self.interleaved_blank(op.outs[0]).shape
        if op.kind is Kind.RESHAPE:
            return self.b.reshape(source, shape)
        return self.b.view(source, [*op.subscripts, ALL], self.values(op.args[1:]), shape)

    def call(self, op: Op) -> None:
        attr = op.attr
        if op.kind is Kind.CALL:
            template = op.callback.template.filled(
                lambda k: call("from_pairs", Slot(k)) if op.args[k].is_complex else Slot(k)
            )
            if positions := _complex_positions(op.outs):
                template = call("as_pairs", template, positions)
            attr = replace(op.callback, template=template)
        args, blanks = map(self.interleave, op.args), map(self.interleaved_blank, op.outs)
        outs = self.b.emit(op.kind, list(args), list(blanks), attr)
        for old, new in zip(op.outs, outs, strict=True):
            self.receive(old, new)
