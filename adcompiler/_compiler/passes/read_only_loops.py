"""Gives a loop that only reads a buffer one snapshot of it, taken before the loop.

A snapshot or a load inside the loop would be saved on every trip, for the backward pass.
"""

from collections import Counter
from typing import NamedTuple

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.nodes import ALL, I64, VIEWS, WRITES, ZERO, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead

# Of one buffer, for loops that read only parts of it. An unrolled loop could ask for many.
_MOST_WHOLE_COPIES = 4


class _Early(NamedTuple):
    """A snapshot of `array`, which is a buffer or a view of one, just before `loop`."""

    loop: Op
    array: Value


def snapshot_before_loops(program: Block) -> Block:
    """Takes a program whose buffers are separated."""
    planner = _Planner()
    planner.visit(program, ())
    if not planner.served:
        return program
    result = _Mover(planner.served).program(program)
    drop_dead(result)
    return result


def _shown_whole(view: Value) -> Value:
    """The furthest array of which the view shows every element."""
    while view.op is not None and view.op.kind in VIEWS:
        if len(view.op.args) > 1:  # only an index or a slice has a start
            break
        view = view.op.args[0]
    return view


class _Planner:
    def __init__(self) -> None:
        self.served: dict[Op, _Early] = {}
        self.written: dict[Op, set[Value]] = {}
        self.whole: set[_Early] = set()
        self.copies: Counter[Value] = Counter()

    def visit(self, block: Block, loops: tuple[Op, ...]) -> None:
        for op in block.ops:
            for inner in op.blocks:
                self.visit(inner, (*loops, op) if op.kind is Kind.LOOP else loops)
            if op.kind in (Kind.SNAPSHOT, Kind.LOAD) and op.args[0].in_buffer:
                if (early := self.choose(op, loops)) is not None:
                    self.served[op] = early

    def writes(self, loop: Op, root: Value) -> bool:
        if loop not in self.written:
            inner = loop.blocks[0].walk()
            self.written[loop] = {op.args[0].root for op in inner if op.kind in WRITES}
        return root in self.written[loop]

    def choose(self, read: Op, loops: tuple[Op, ...]) -> _Early | None:
        root = read.args[0].root
        since_made = [loop for loop in loops if loop.blocks[0].depth > linear.depth(root)]
        reading = [loop for loop in since_made if not self.writes(loop, root)]
        if not reading:
            return None
        is_list = root.kind is Kind.GROWABLE
        if read.kind is Kind.LOAD:  # with no more loops than axes, few elements are read twice
            repays = len(reading) > len(root.shape) and not root.is_small and not is_list
        else:
            repays = not is_list or all(linear.depth(dim) == 0 for dim in root.shape[1:])
        # With no write between, a copy of the whole costs no more than it did to make the buffer.
        if repays and reading == since_made and self.affords(early := _Early(reading[0], root)):
            return early
        if read.kind is Kind.LOAD or is_list:
            return None
        array = _shown_whole(read.args[0])
        later = [loop for loop in reading if loop.blocks[0].depth > linear.depth(array)]
        return _Early(later[0], array) if later else None

    def affords(self, early: _Early) -> bool:
        if early not in self.whole and self.copies[early.array] < _MOST_WHOLE_COPIES:
            self.whole.add(early)
            self.copies[early.array] += 1
        return early in self.whole


class _Mover(Rewriter):
    def __init__(self, served: dict[Op, _Early]) -> None:
        super().__init__()
        self.served = served
        self.snapshots: dict[_Early, Value] = {}
        self.due: dict[Op, list[_Early]] = {}
        for early in dict.fromkeys(served.values()):
            self.due.setdefault(early.loop, []).append(early)

    def rebuild(self, op: Op) -> list[Value]:
        for early in self.due.get(op, ()):
            self.snapshots[early] = self.snapshot(early.array)
        if op not in self.served:
            return super().rebuild(op)
        array = self.viewed(op.args[0], self.served[op])
        return [self.b.load(array, self.values(op.args[1:])) if op.kind is Kind.LOAD else array]

    def snapshot(self, old: Value) -> Value:
        b, array = self.b, self.value(old)
        if array.kind is Kind.GROWABLE:
            shape = [b.make(Kind.LENGTH, [array], I64), *self.values(old.shape[1:])]
            array = b.view(array, [1, *[ALL] * len(shape[1:])], [ZERO], shape)
        copy = b.like(Kind.SNAPSHOT, array)
        copy.name = old.name and f"{old.name}_now"
        return copy

    def viewed(self, view: Value, early: _Early) -> Value:
        """The same view, of the snapshot."""
        if view is early.array:
            return self.snapshots[early]
        assert view.op is not None
        source, *starts = view.op.args
        return self.apply(view.op, [self.viewed(source, early), *self.values(starts)])[0]
