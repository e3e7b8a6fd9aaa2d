"""Copies a program, without the detours that values take through regions and stacks."""

from adcompiler._compiler.ir.nodes import Block, Kind, Op, Stack, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead


def simplified(program: Block, same: dict[Value, Value] | None = None) -> Block:
    """`same` gives, for values that have lost their definitions, what stands for them."""
    copy = _Simplifier(program, dict(same or {})).program(program)
    drop_dead(copy)
    return copy


class _Simplifier(Rewriter):
    def __init__(self, program: Block, same: dict[Value, Value]) -> None:
        super().__init__()
        self.same = same
        self.tops: dict[Stack, tuple[Block, Value]] = {}
        sites = [(op.kind, op.stack) for op in program.walk() if op.kind in (Kind.PUSH, Kind.POP)]
        seen: set[tuple[Kind, Stack]] = set()
        self.shared_stacks = set()
        for site in sites:
            if site in seen:
                self.shared_stacks.add(site[1])
            seen.add(site)
        self.find_unchanged(program)

    def resolve(self, value: Value) -> Value:
        while value in self.same:
            value = self.same[value]
        return value

    def value(self, old: Value) -> Value:
        return super().value(self.resolve(old))

    def find_unchanged(self, block: Block) -> None:
        for op in block.ops:
            for inner in op.blocks:
                self.find_unchanged(inner)
            if op.kind is Kind.IF:
                for out, *sides in zip(op.outs, *(side.results for side in op.blocks), strict=True):
                    if self.resolve(sides[0]) is self.resolve(sides[1]):
                        self.same[out] = sides[0]
            elif op.kind is Kind.LOOP:
                (body,) = op.blocks
                carried = zip(
                    op.args[3:], body.params[1:], body.results[1:], op.outs[1:], strict=True
                )
                for initial, param, result, final in carried:
                    if self.resolve(result) is param:
                        self.same[param] = self.same[final] = initial
            elif op.maps("add") and op.is_adjoint:
                if (whole := self.rejoined(*map(self.resolve, op.args))) is not None:
                    self.same[op.outs[0]] = whole

    def rejoined(self, first: Value, second: Value) -> Value | None:
        """x, given where(c, x, 0) and where(c, 0, x)."""
        if first.made_by("where") and second.made_by("where") and not first.shape:
            (test, *one), (other_test, *other) = (
                [self.resolve(arg) for arg in value.operands] for value in (first, second)
            )
            if test is other_test and one == other[::-1] and not second.shape:
                return one[0] if one[1].const == 0 else one[1] if one[0].const == 0 else None
        return None

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is Kind.PUSH and op.stack not in self.shared_stacks:
            self.tops[op.stack] = self.b.block, self.value(op.args[0])
        if op.kind is Kind.POP and op.stack in self.tops and self.tops[op.stack][0] is self.b.block:
            return [self.tops[op.stack][1]]
        return super().rebuild(op)
