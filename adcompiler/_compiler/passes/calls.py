"""Turns the calls of a subroutine into one loop, with a call stack of its own.

Each trip of the loop runs one segment of `call_graph.py`, and says which comes next. The values
that outlive their segment are kept in *frames*, one for each call in progress. Arrays are copied
once into an *arena*, and a frame holds their places in it. Both are ordinary growing buffers, so
differentiation and the backends need to know nothing of calls, and the body is compiled once.
"""

import functools
from collections.abc import Sequence

import numpy as np

from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import (
    ALL,
    FOREVER,
    I64,
    LONGEST_AXIS,
    NEW,
    ONE,
    TRUE,
    VIEWS,
    ZERO,
    Block,
    Kind,
    Op,
    Subroutine,
    Value,
    all_reads,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.call_graph import (
    CallGraph,
    Fork,
    Invoke,
    Jump,
    Return,
    Segment,
    Test,
    invokes,
    passed_on,
)

_FINISHED = const(-1)


def run_calls(
    outer: Rewriter, main: Sequence[Op], wanted: Sequence[Value], subroutines: Sequence[Subroutine]
) -> list[Value]:
    """Emits what the operations `main` do, and gives the values that stand for `wanted`."""
    return _Machine(outer, CallGraph(main, wanted, subroutines)).run(wanted)


def without_calls(program: Block) -> Block:
    """For subroutines that call no others."""
    subroutines = {op.subroutine: None for op in program.walk() if op.kind is Kind.INVOKE}
    return _Removal(list(subroutines)).program(program) if subroutines else program


class _Removal(Rewriter):
    """Makes a machine of the least run of operations that holds all the calls."""

    def __init__(self, subroutines: list[Subroutine]) -> None:
        super().__init__(Builder(pure=False))
        self.subroutines = subroutines

    def has_calls(self, block: Block) -> bool:
        return any(invokes(op, self.subroutines) for op in block.ops)

    def inline(self, block: Block) -> list[Value]:
        calling = [k for k, op in enumerate(block.ops) if invokes(op, self.subroutines)]
        if not calling:
            return super().inline(block)
        first, last = calling[0], calling[-1] + 1
        if len(calling) == 1 and sum(map(self.has_calls, block.ops[first].blocks)) == 1:
            return super().inline(block)
        super().inline(Block(ops=block.ops[:first]))
        main = block.ops[first:last]
        later = [value for op in block.ops[last:] for value in all_reads(op)] + block.results
        made = {out for op in main for out in op.outs}
        wanted = [value for value in dict.fromkeys(_behind_views(later)) if value in made]
        roots = [value for value in wanted if value.root is value]
        self.define(roots, run_calls(self, main, roots, self.subroutines))
        for op in main:
            if op.kind in VIEWS and op.outs[0] in wanted:
                self.op(op)
        return super().inline(Block(ops=block.ops[last:], results=block.results))


def _behind_views(values: Sequence[Value]) -> list[Value]:
    """The values, each after its lengths and what it is a view of."""
    found = []
    for value in values:
        found += _behind_views([*value.shape, *(value.operands if value.kind in VIEWS else ())])
        found.append(value)
    return found


class _Machine:
    def __init__(self, outer: Rewriter, graph: CallGraph) -> None:
        self.outer, self.b, self.graph = outer, outer.b, graph
        # Slot 0 has the segment to return to. Then come the results of the last call that returned.
        results = [subroutine.body.results for subroutine in graph.subroutines]
        self.result_slots = range(1, 1 + max(map(len, results)))
        self.slots = {value: k for k, value in enumerate(graph.kept, self.result_slots.stop)}
        self.width = const(self.result_slots.stop + len(self.slots))
        stored = [*graph.kept, *(result for each in results for result in each)]
        self.frames = self.buffers([I64, *(value.dtype for value in stored if not value.shape)])
        self.arenas = self.buffers([value.dtype for value in stored if value.shape])

    def buffers(self, dtypes: list[np.dtype]) -> dict[np.dtype, Value]:
        return {d: self.b.make(Kind.GROWABLE, (), d, [LONGEST_AXIS]) for d in dict.fromkeys(dtypes)}

    def make_room(self, end: Value) -> None:
        """A buffer keeps its greatest length, which its shadow needs."""
        b = self.b
        length = b.map("maximum", b.make(Kind.LENGTH, [self.frames[I64]], I64), end)
        for frames in self.frames.values():
            b.emit(Kind.RESERVE, [frames, length])

    def run(self, wanted: Sequence[Value]) -> list[Value]:
        b = self.b
        self.make_room(self.width)
        with b.inside(b.child(is_loop=True)) as body:
            body.add_param(Value(I64))
            segment, frame = (body.add_param(Value(I64, name=name)) for name in ("step", "frame"))
            following = self.dispatch(self.graph.segments, segment, frame)
            body.results = [b.map("not_equal", following[0], _FINISHED), *following]
        b.loop(ZERO, const(FOREVER), 1, TRUE, [ZERO, ZERO], body)
        after = _Step(self, None, ZERO)
        return [b.copy(x) if x.shape else x for x in after.values(wanted)]

    def dispatch(self, segments: list[Segment], number: Value, frame: Value) -> list[Value]:
        """The next segment and its frame."""
        b, middle = self.b, len(segments) // 2
        if not middle:
            return _Step(self, segments[0], frame).run()
        sides = []
        for half in segments[:middle], segments[middle:]:
            with b.inside(b.child()) as side:
                side.results = self.dispatch(half, number, frame)
            sides.append(side)
        return b.branch(b.map("less", number, const(segments[middle].number)), *sides)


class _Step(Rewriter):
    """Emits one segment. It loads what it needs first, and stores what it leaves last."""

    def __init__(self, machine: _Machine, segment: Segment | None, frame: Value) -> None:
        super().__init__(machine.b)
        self.machine, self.graph, self.segment, self.frame = machine, machine.graph, segment, frame
        self.places: dict[Value, Value] = {}  # of the arrays that lie in an arena

    def value(self, old: Value) -> Value:
        old = self.graph.aliases.get(old, old)
        if old not in self.new:
            if old not in self.graph.home:
                return self.machine.outer.value(old)
            if old.op is not None and old.op.kind in VIEWS:
                self.op(old.op)
            else:
                self.new[old] = self.load(old, self.machine.slots[old], old in self.graph.of_main)
        return self.new[old]

    def load(self, like: Value, slot: int, in_first_frame: bool = False) -> Value:
        b, machine = self.b, self.machine
        index = [b.add(ZERO if in_first_frame else self.frame, const(slot))]
        if not like.shape:
            return b.load(machine.frames[like.dtype], index)
        self.places[like] = b.load(machine.frames[I64], index)
        return self.in_arena(like.dtype, self.places[like], self.values(like.shape))

    def in_arena(self, dtype: np.dtype, place: Value, shape: Sequence[Value]) -> Value:
        flat = self.b.view(self.machine.arenas[dtype], [1], [place], [self.size(shape)])
        return self.b.reshape(flat, shape)

    def size(self, shape: Sequence[Value]) -> Value:
        return functools.reduce(self.b.multiply, shape, ONE)

    def place_of(self, old: Value) -> Value | None:
        """Where an array begins in its arena, if it lies there with no gaps."""
        old = self.graph.aliases.get(old, old)
        if old in self.places or old.op is None or not old.dense:
            return self.places.get(old)
        if old.op.kind not in (Kind.VIEW, Kind.RESHAPE):
            return None
        source, *starts = old.op.args
        if (place := self.place_of(source)) is None or old.op.kind is Kind.RESHAPE:
            return place
        firsts, shape = iter(self.values(starts)), self.values(source.shape)
        for axis, entry in enumerate(x for x in old.op.subscripts if x != NEW):
            if entry != ALL:
                place = self.b.add(
                    place, self.b.multiply(next(firsts), self.size(shape[axis + 1 :]))
                )
        return place

    def stored_form(self, olds: Sequence[Value]) -> list[Value]:
        """Scalars as they are, and for each array its place in an arena."""
        b = self.b
        homeless = [x for x in dict.fromkeys(olds) if x.shape and self.place_of(x) is None]
        # An arena moves as it grows, so whatever is a view of it is copied first.
        contents = [b.copy(x) if x.in_buffer else x for x in self.values(homeless)]
        places = {old: self.place_of(old) for old in olds if old.shape}
        for old, array in zip(homeless, contents, strict=True):
            arena = self.machine.arenas[old.dtype]
            place = places[old] = self.places[old] = b.make(Kind.LENGTH, [arena], I64)
            b.emit(Kind.RESERVE, [arena, b.add(place, self.size(array.shape))])
            b.write(self.in_arena(old.dtype, place, array.shape), (), array)
        return [places[old] if old.shape else self.value(old) for old in olds]  # type: ignore[misc]

    def store(self, frame: Value, slots: Sequence[int], values: Sequence[Value]) -> None:
        for slot, value in zip(slots, values, strict=True):
            self.b.write(self.machine.frames[value.dtype], [self.b.add(frame, const(slot))], value)

    def run(self) -> list[Value]:
        b, machine, segment = self.b, self.machine, self.segment
        assert segment is not None
        received = zip(segment.received, machine.result_slots, strict=False)
        for old, slot in sorted(received, key=lambda pair: bool(pair[0].shape)):
            self.new[old] = self.load(old, slot)
        for old in self.graph.reads(segment):  # here, and not inside a branch that first needs it
            if self.graph.home.get(self.graph.aliases.get(old, old), segment) is not segment:
                self.value(old)
        self.inline(Block(ops=segment.ops))
        left = [old for old in self.graph.kept if self.graph.home[old] is segment]
        forms = self.stored_form([*left, *passed_on(segment)])
        self.store(self.frame, [machine.slots[old] for old in left], forms[: len(left)])
        passed = forms[len(left) :]
        match segment.end:
            case Jump(target, moves, loop):
                variables = [variable for variable, _ in moves]
                if loop is not None:
                    variables.append(loop.blocks[0].params[0])
                    passed.append(b.add(self.value(variables[-1]), const(loop.step)))
                self.store(self.frame, [machine.slots[variable] for variable in variables], passed)
                return [const(target.number), self.frame]
            case Fork(condition, sides):
                return [self.either(self.value(condition), sides), self.frame]
            case Test(loop, go, sides):
                index, stop = self.value(loop.blocks[0].params[0]), self.value(loop.args[1])
                is_within = b.map("less" if loop.step > 0 else "greater", index, stop)
                return [
                    self.either(b.map("bitwise_and", is_within, self.value(go)), sides),
                    self.frame,
                ]
            case Invoke(op, following):
                return self.enter(op, following, passed)
            case Return():
                caller = b.subtract(self.frame, machine.width)
                self.store(caller, machine.result_slots[: len(passed)], passed)
                return [b.load(machine.frames[I64], [self.frame]), caller]
        return [_FINISHED, self.frame]

    def either(self, condition: Value, sides: list[Segment]) -> Value:
        return self.b.map("where", condition, *(const(side.number) for side in sides))

    def enter(self, op: Op, following: Segment, passed: list[Value]) -> list[Value]:
        b, machine, subroutine = self.b, self.machine, op.subroutine
        b.where, frame = op.where, b.add(self.frame, machine.width)
        deepest = b.multiply(const(subroutine.deepest), machine.width)
        b.check(b.map("less_equal", frame, deepest), f"{subroutine.name} recurses too deeply")
        machine.make_room(b.add(frame, machine.width))
        slots = [machine.slots[param] for param in subroutine.body.params]
        self.store(frame, [0, *slots], [const(following.number), *passed])
        return [const(self.graph.entries[subroutine].number), frame]
