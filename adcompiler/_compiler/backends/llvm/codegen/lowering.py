"""Writes the blocks of a program, step by step.

A large array leaves a branch, or goes round a loop, by swapping slots with its destination.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from adcompiler import _sampling
from adcompiler._compiler.backends.llvm.builder import Function, Variable, element_of
from adcompiler._compiler.backends.llvm.codegen import (
    arrays,
    efforts,
    elements,
    kernels,
    routines,
    small,
)
from adcompiler._compiler.backends.llvm.codegen.accesses import Accesses, is_alias
from adcompiler._compiler.backends.llvm.codegen.calls import Calls
from adcompiler._compiler.backends.llvm.codegen.frame import RAISED, Frame
from adcompiler._compiler.backends.llvm.codegen.fusion import Cluster, arithmetic_cost
from adcompiler._compiler.backends.llvm.codegen.memory import Storage
from adcompiler._compiler.backends.llvm.codegen.schedule import Step, schedule
from adcompiler._compiler.backends.llvm.codegen.stacks import Stacks
from adcompiler._compiler.backends.llvm.codegen.tasks import Task, is_brief
from adcompiler._compiler.backends.llvm.lanes.plans import choose_loops, lane_count
from adcompiler._compiler.backends.llvm.lanes.vectoriser import Lanes
from adcompiler._compiler.backends.llvm.runtime.polling import WORK_BETWEEN_POLLS
from adcompiler._compiler.ir.failures import Failure, StackFull
from adcompiler._compiler.ir.nodes import Adjoint, Block, Kind, Op, Value, saving_loops
from adcompiler._compiler.passes.separate_trips import separable_loops
from adcompiler._errors import Location, Untypable

_Carrier = Variable | Storage  # holds a value from one trip to the next, or out of a branch
_BRIEF_LOOP = 64  # an innermost loop of at most this many trips never looks for signals
_FULL = Failure("memory runs out", StackFull)
_POLL_TRAITS = "cold memory(inaccessiblemem: readwrite, argmem: readwrite)"

_ON_MEMORY: dict[Kind, Callable[[Frame, Op], None]] = {
    Kind.SNAPSHOT: arrays.alias,
    Kind.FREEZE: arrays.alias,
    Kind.LOAD: arrays.load,
    Kind.STORE: arrays.store,
    Kind.ASSIGN: arrays.assign,
    Kind.GROWABLE: arrays.growable,
    Kind.RESERVE: arrays.reserve,
    Kind.LENGTH: arrays.length,
    Kind.MATMUL: arrays.matmul,
    Kind.GEMM: arrays.gemm,
}


def mark_line(f: Function, where: Location | None) -> None:
    number = _sampling.mark(where, isinstance(where, Adjoint)) if where else 0
    f.write(f"store volatile i64 {number}, {f.module.external(_sampling.SYMBOL)}")


class Lowering:
    marks_lines = False

    def __init__(self, frame: Frame, program: Block, calls: Calls, speculates: bool) -> None:
        self.accesses, self.calls = Accesses(program), calls
        self.vectorised = choose_loops(program, speculates)
        self.threaded = {loop for loop in separable_loops(program) if not is_brief(loop)}
        self.saving_loops = set(saving_loops(program))
        self.effort = efforts.of_entry(program)  # of the function that is being written
        self.begin(frame, program)

    def begin(self, frame: Frame, block: Block) -> None:
        """Starts on a function, which is to hold this block."""
        self.frame, self.f = frame, frame.f
        inside = (op for loop in self.vectorised for op in loop.blocks[0].walk())
        wide = {op.stack: lane_count() for op in inside if op.kind in (Kind.PUSH, Kind.POP)}
        self.stacks = Stacks(frame, block, wide)
        self.budget = self.f.variable_from(WORK_BETWEEN_POLLS)

    def schedule(self, block: Block) -> list[Step]:
        return schedule(block, self.accesses)

    def run(self, steps: list[Step]) -> None:
        for step in steps:
            if self.marks_lines:
                ops = step.action.ops if isinstance(step.action, Cluster) else [step.action]
                costliest = max(ops, key=arithmetic_cost)
                if costliest.where and costliest.kind not in (Kind.PUSH, Kind.POP):
                    mark_line(self.f, costliest.where)
            if isinstance(step.action, Cluster):
                kernels.run(self.frame, step.action)
            else:
                self.op(step.action, step.dying)
            for value in step.dying:
                self.frame.release(value)

    def op(self, op: Op, dying: list[Value]) -> None:
        frame = self.frame
        if is_alias(op):
            return arrays.view(frame, op)
        if op.kind in _ON_MEMORY:
            return _ON_MEMORY[op.kind](frame, op)
        match op.kind:
            case Kind.MAP:
                args = [frame.vector(arg, op.outs[0].shape) for arg in op.args]
                frame.define(op.outs[0], elements.evaluate(self.f, op, args))
            case Kind.REDUCE:
                frame.define(op.outs[0], small.reduce(frame, op))
            case Kind.FOREIGN:
                routines.call(frame, op, dying)
            case Kind.ALLOCATE:
                frame.allocate(op.outs[0])
            case Kind.BUFFER:
                arrays.take_or_copy(frame, op.outs[0], op.args[0], op.args[0] in dying)
            case Kind.PUSH:
                self.stacks.push(op)
            case Kind.POP:
                self.stacks.pop(op)
            case Kind.CALL:
                self.calls.write(op)
            case Kind.CHECK if op.failure.error is StackFull and not frame.has_budget:
                pass
            case Kind.CHECK:
                frame.require(frame.scalar(op.args[0]), frame.new_check(op.failure, op.where))
            case Kind.IF | Kind.CHECKPOINT:
                self.branch(op)
            case Kind.LOOP if op in self.threaded and not self.marks_lines:
                self.threaded_loop(op)
            case Kind.LOOP:
                outside = self.f.inlines_maths, frame.status_when_full
                if op in self.saving_loops:
                    frame.status_when_full = frame.new_check(_FULL, op.where)
                self.f.inlines_maths = elements.is_worth_inlining(op.blocks[0].walk())
                if found := self.vectorised.get(op):
                    Lanes(frame, self.stacks, op, found, self.count_trip).write(self.apart(op))
                else:
                    self.loop(op, dying)
                self.f.inlines_maths, frame.status_when_full = outside
            case _:
                raise Untypable(f"{op.kind} has no native form", op.where)

    @contextmanager
    def apart(self, loop: Op) -> Iterator[None]:
        """Around a loop's trips: makes a function of them, if they deserve more effort."""
        outer, own = self.effort, efforts.of_loop(loop)
        if own.value <= outer.value:
            yield
            return
        self.effort = own
        with self.f.outlined(own):
            yield
        self.effort = outer

    def branch(self, op: Op) -> None:
        f, carriers = self.f, [self.carrier(out) for out in op.outs]
        labels, after = [f.label() for _ in op.blocks], f.label()
        if op.args:
            f.branch(self.frame.scalar(op.args[0]), labels[0], labels[1])
        else:
            f.jump(labels[0])
        for label, block in zip(labels, op.blocks, strict=True):
            f.start(label)
            self.region(block, op.outs, carriers)
            f.jump(after)
        f.start(after)
        self.leave(op.outs, carriers)

    def threaded_loop(self, op: Op) -> None:
        task, inner = Task(self.frame, op), copy.copy(self)
        if op in self.vectorised:
            self.vectorised[task.loop] = self.vectorised[op]
        if op in self.saving_loops:
            self.saving_loops.add(task.loop)
        inner.effort = efforts.of_loop(op)
        inner.begin(task, op.blocks[0])
        inner.op(task.loop, [])
        task.launch(inner.effort)

    def loop(self, op: Op, dying: list[Value]) -> None:
        f, frame, (body,) = self.f, self.frame, op.blocks
        start, _, go = map(frame.scalar, op.args[:3])
        counter, going = f.variable_from(start), f.variable_from(go)
        carriers: list[_Carrier] = []
        inside = {value for inner in body.ops for value in self.accesses.reads(inner)}
        inside.update(body.results)
        for param, initial in zip(body.params[1:], op.args[3:], strict=True):
            is_last_use = initial in dying and initial not in inside and op.args.count(initial) == 1
            carriers.append(self.entry_carrier(param, initial, is_last_use))
        with self.apart(op):
            self.trips(op, counter, going, carriers)
        self.leave(op.outs, [counter, *carriers])

    def trips(self, op: Op, counter: Variable, going: Variable, carriers: list[_Carrier]) -> None:
        f, (body,), step, stop = self.f, op.blocks, op.step, self.frame.scalar(op.args[1])
        head, trip, after = f.label(), f.label(), f.label()
        f.jump(head)
        f.start(head)
        index = counter.get()
        in_range = f.binary("icmp slt" if step > 0 else "icmp sgt", index, stop)
        f.branch(f.binary("and", in_range, going.get()), trip, after)
        f.start(trip)
        self.region(body, body.params, [going, *carriers], [counter, *carriers])
        if abs(step) == 1:
            counter.set(f.binary("add nsw", index, step))
        else:
            counter.set(f.intrinsic("sadd.sat", index, index.constant(step)))
        self.count_trip(op)
        f.jump(head)
        f.start(after)

    def count_trip(self, op: Op) -> None:
        """Charges a trip to the budget of work, and polls for signals when that is spent."""
        f, (body,), start, stop = self.f, op.blocks, op.args[0].const, op.args[1].const
        inner = list(body.walk())
        if start is not None and stop is not None and abs(stop - start) <= _BRIEF_LOOP:
            if not any(each.kind is Kind.LOOP for each in inner):
                return
        self.budget.set(f.binary("sub", self.budget.get(), len(inner) + 1))
        with f.unless(f.binary("icmp sgt", self.budget.get(), 0)):
            self.poll()

    def poll(self) -> None:
        raised = self.frame.runtime("i32", "ad_poll", traits=_POLL_TRAITS)
        self.frame.require(self.f.binary("icmp eq", raised, 0), RAISED)
        self.budget.set(WORK_BETWEEN_POLLS)

    def carrier(self, like: Value) -> _Carrier:
        if like.is_small:
            return self.f.variable(element_of(like.dtype), like.static_size or 1)
        storage = self.frame.storage(like)
        storage.pins += 1
        return storage

    def entry_carrier(self, param: Value, initial: Value, is_last_use: bool) -> _Carrier:
        if param.is_small:
            return self.f.variable_from(self.frame.vector(initial, param.shape))
        storage = arrays.take_or_copy(self.frame, param, initial, is_last_use).storage
        storage.pins += 1
        self.frame.release(param)
        return storage

    def read_carriers(self, values: Sequence[Value], carriers: Sequence[_Carrier]) -> None:
        frame = self.frame
        for value, carrier in zip(values, carriers, strict=True):
            if isinstance(carrier, Storage):
                carrier.owner = frame.block
                frame.bind(value, frame.dense(value, frame.slot_data(carrier), carrier))
            else:
                frame.define(value, carrier.get())

    def leave(self, outs: Sequence[Value], carriers: Sequence[_Carrier]) -> None:
        self.read_carriers(outs, carriers)
        for carrier in carriers:
            if isinstance(carrier, Storage):
                carrier.pins -= 1

    def region(
        self,
        block: Block,
        targets: Sequence[Value],
        carriers: Sequence[_Carrier],
        inputs: Sequence[_Carrier] = (),
    ) -> None:
        """Runs the block, and leaves its results in the carriers, shaped like `targets`."""
        frame, outer = self.frame, self.frame.block
        frame.block = block
        before = [carrier.users for carrier in inputs if isinstance(carrier, Storage)]
        for carrier in inputs:  # a user from outside is an initial value whose memory was taken
            if isinstance(carrier, Storage):
                carrier.users = 0
        self.read_carriers(block.params, inputs)
        self.run(self.schedule(block))
        self.hand_over(block.results, targets, carriers)
        for value in (*block.params, *(out for op in block.ops for out in op.outs)):
            frame.release(value)
        for carrier in inputs:
            if isinstance(carrier, Storage):
                carrier.users = before.pop(0)
        frame.block = outer

    def hand_over(
        self, results: Sequence[Value], targets: Sequence[Value], carriers: Sequence[_Carrier]
    ) -> None:
        """Moves a block's results into their carriers, all at once, as a phi would."""
        frame, copies = self.frame, []
        moves: dict[Storage, Storage] = {}  # from each carrier to what it is to hold
        for result, like, carrier in zip(results, targets, carriers, strict=True):
            if not isinstance(carrier, Storage):
                carrier.set(frame.vector(result, like.shape))
                continue
            memory = frame.memory(result)
            if not frame.is_disposable(memory) or memory.storage in moves.values():
                memory = kernels.copy(frame, frame.temporary(like), like, result)
                copies.append(Value(like.dtype))
                frame.bind(copies[-1], memory)
            moves[carrier] = memory.storage
        while moves:
            carrier, source = moves.popitem()
            if source is not carrier:
                assert carrier.slot is not None and source.slot is not None
                frame.runtime("void", "ad_swap", carrier.slot, source.slot)
                moves = {
                    other: source if held is carrier else held for other, held in moves.items()
                }
        for value in copies:
            frame.release(value)
