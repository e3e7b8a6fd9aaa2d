"""Brings values of the forward pass into the backward pass, through typed stacks or anew."""

import math
from collections import defaultdict
from typing import Any

from adcompiler._compiler.autodiff.saving import choose_saved, recomputing_cost
from adcompiler._compiler.ir.nodes import BOOL, Block, Kind, Op, Stack, Value, all_reads


class SavedValues:
    """Each forward region has a mirror, where a stand-in takes the place of each of its values."""

    def __init__(self) -> None:
        self.mirrors: dict[Block, Block] = {}
        self.stand_ins: dict[Block, dict[Value, Value]] = defaultdict(dict)

    def mirror(self, forward: Block, backward: Block) -> None:
        self.mirrors[forward] = backward
        if forward.is_loop:
            self.stand_ins[forward][forward.params[0]] = backward.params[0]

    def recall(self, value: Value) -> Value:
        if value.block is None or value.block not in self.mirrors:
            return value
        known = self.stand_ins[value.block]
        if value not in known:
            stand_in = Value(value.dtype, [self.recall(dim) for dim in value.shape], value.name)
            stand_in.dense = value.dense
            known[value] = self.mirrors[value.block].own(stand_in)
        return known[value]

    def settle(self, live: set[Any]) -> None:
        """Defines the stand-ins that are `live`. Inner regions first: they add to outer needs."""
        for forward in sorted(self.mirrors, key=lambda block: -block.depth):
            self.settle_region(forward, live)

    def settle_region(self, forward: Block, live: set[Any]) -> None:
        needed = [value for value, stand_in in self.stand_ins[forward].items() if stand_in in live]
        saved = choose_saved(forward, needed)
        prologue: list[Op] = []
        pushes: dict[Op | None, list[Op]] = defaultdict(list)

        def is_saved(value: Value) -> bool:
            return value in saved or recomputing_cost(value) == math.inf

        wanted: set[Value] = set()
        while needed:
            value = needed.pop()
            if value.block is forward and value not in wanted:
                wanted.add(value)
                needed += (*value.shape, *(() if is_saved(value) else value.operands))
        for value in (*forward.params[1:], *(out for op in forward.ops for out in op.outs)):
            if value not in wanted:
                continue
            op, stand_in = value.op, self.recall(value)
            where = op.where if op else None
            if op is None or is_saved(value):
                label = "branches" if value.dtype == BOOL and not value.shape else "saved"
                holder = (
                    value.operands[0].root if value.kind in (Kind.LOAD, Kind.SNAPSHOT) else value
                )
                name = f"{label}_{value.name or holder.name or _noun(value)}".rstrip("_")
                stack = Stack(name, value.type_name, once=not forward.loop_depth)
                pushes[op].append(Op(Kind.PUSH, [value], [], stack, (), where))
                prologue.append(Op(Kind.POP, [], [stand_in], stack, (), where))
            else:
                args = [self.recall(arg) for arg in op.args]
                prologue.append(Op(op.kind, args, [stand_in], op.attr, (), where))
            live.update(all_reads(prologue[-1]))
        forward.ops = pushes[None] + [new for op in forward.ops for new in (op, *pushes[op])]
        self.mirrors[forward].ops[:0] = prologue


def _noun(value: Value) -> str:
    if value.op is not None and value.op.kind is Kind.LOOP and value is value.op.outs[0]:
        return "trips"
    return "index" if value.type_name == "i64" else "result" if value.is_float else ""
