"""What an operation, with all that is inside it, needs and changes."""

from dataclasses import field
from typing import Any

from adcompiler._compiler.ir.nodes import VIEWS, WRITES, Kind, Op, Value, all_reads
from adcompiler._dataclasses import dataclass


@dataclass
class Footprint:
    """Buffers and stacks that it makes for itself are left out."""

    needs: set[Value] = field(default_factory=set)
    reads: set[Any] = field(default_factory=set)
    adds: set[Any] = field(default_factory=set)  # additions commute with each other
    sets: set[Any] = field(default_factory=set)
    checks: bool = False
    calls: bool = False

    def including(self, other: "Footprint") -> "Footprint":
        """Adds the other's accesses to its own."""
        self.reads |= other.reads
        self.adds |= other.adds
        self.sets |= other.sets
        return self

    def conflicts(self, other: "Footprint") -> bool:
        return bool(
            self.sets & (other.reads | other.adds | other.sets)
            or self.adds & (other.reads | other.sets)
            or self.reads & (other.adds | other.sets)
        )


def footprint(op: Op) -> Footprint:
    found, made = Footprint(), set(op.outs)
    for each in (op, *(inner for block in op.blocks for inner in block.walk())):
        made.update(each.outs, *(block.params for block in each.blocks))
        found.checks |= each.kind in (Kind.CHECK, Kind.FOREIGN, Kind.CALL)
        found.calls |= each.kind is Kind.CALL
        if each.kind in (Kind.PUSH, Kind.POP):
            found.sets.add(each.stack)
        elif each.kind in WRITES:
            (found.adds if each.kind is not Kind.RESERVE and each.adds else found.sets).add(
                each.args[0].root
            )
        elif each.args and each.args[0].in_buffer:
            if each.kind not in VIEWS or each.args[0].root.kind is Kind.GROWABLE:
                found.reads.add(each.args[0].root)
    found.needs = set(all_reads(op)) - made
    for touched in (found.reads, found.adds, found.sets):
        touched -= made
    return found
