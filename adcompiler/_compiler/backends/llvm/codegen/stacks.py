"""Where pushed values go.

The small values that one block pushes and another pops share a record, so that a trip tests for
room once. A large array has a stack to itself, is computed there, and is read where it lies.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import field
from typing import Any

import numpy as np

from adcompiler._compiler.backends.llvm import settings
from adcompiler._compiler.backends.llvm.builder import (
    Int,
    Reg,
    Variable,
    element_of,
    reg,
    stored_element,
)
from adcompiler._compiler.backends.llvm.codegen import kernels
from adcompiler._compiler.backends.llvm.codegen.frame import Frame
from adcompiler._compiler.backends.llvm.codegen.memory import (
    Memory,
    Storage,
    from_stored,
    to_stored,
)
from adcompiler._compiler.ir.nodes import Block, Kind, Op, Stack, Value, const
from adcompiler._dataclasses import dataclass

_Site = tuple[Op, Block]


class StackMemory:
    """The memory of a stack, which grows when it is full."""

    def __init__(self, frame: Frame) -> None:
        self.frame, self.storage = frame, frame.dedicated_storage()
        self.top = frame.f.variable_from(frame.slot_data(self.storage))

    def make_room(self, size: Int) -> None:
        frame, f = self.frame, self.frame.f
        limit = f.offset(frame.slot_data(self.storage), frame.slot_capacity(self.storage))
        room = f.binary("sub", *(f.convert("ptrtoint", p, "i64") for p in (limit, self.top.get())))
        with f.unless(f.binary("icmp ule", size, room)):
            self.top.set(frame.extend(self.storage, self.top.get(), size, is_stack=True))

    def grow(self, size: Int) -> Reg:
        self.make_room(size)
        start = self.top.get()
        self.top.set(self.frame.f.offset(start, size))
        return start

    def shrink(self, size: Int) -> Reg:
        f = self.frame.f
        self.top.set(start := f.offset(self.top.get(), f.sub(0, size)))
        return start


@dataclass(eq=False)
class _Record:
    stack_memory: StackMemory
    offsets: dict[Stack, int] = field(default_factory=dict)
    size: int = 0
    current: Reg | None = None
    remaining: int = 0  # the fields of `current` that have not been visited

    def place_of(self, stack: Stack, pushing: bool) -> Reg:
        if not self.remaining:
            self.current = (self.stack_memory.grow if pushing else self.stack_memory.shrink)(
                self.size
            )
            self.remaining = len(self.offsets)
        assert self.current is not None
        self.remaining -= 1
        return self.stack_memory.frame.f.offset(self.current, self.offsets[stack])


class Stacks:
    def __init__(self, frame: Frame, program: Block, lanes: dict[Stack, int]) -> None:
        """`lanes` has the stacks of vectorised loops."""
        self.frame = frame
        self.variables: dict[Stack, Variable] = {}
        self.records: dict[Stack, _Record] = {}
        self.single: dict[Stack, Storage] = {}  # stacks that get one large array, once
        self.growing: dict[Stack, StackMemory] = {}
        self.in_place: set[Stack] = set()
        self.placed: dict[Stack, Memory] = {}  # what has been computed there, ahead of its push
        self.inherited: dict[Stack, Reg] = {}  # single arrays that were pushed before a pause
        pushes: dict[Stack, list[_Site]] = defaultdict(list)
        pops: dict[Stack, list[_Site]] = defaultdict(list)
        _find_sites(program, pushes, pops)
        shared: dict[Any, list[tuple[Stack, Value]]] = defaultdict(list)
        for stack in pops:
            values = [op.args[0] for op, _ in pushes[stack]] + [op.outs[0] for op, _ in pops[stack]]
            blocks = [block for _, block in pushes[stack] + pops[stack]]
            is_paired = len(pushes[stack]) == len(pops[stack]) == 1
            like = values[0]
            if not all(value.is_small and value.shape == like.shape for value in values):
                self.add_large(stack, pushes[stack][0] if is_paired else None)
            elif stack.once:
                self.variables[stack] = frame.f.variable(
                    element_of(like.dtype), like.static_size or 1
                )
            else:
                key = tuple(blocks) if is_paired and blocks[0] is not blocks[1] else stack
                wide = Value(like.dtype, [const(lanes[stack])]) if stack in lanes else like
                shared[key].append((stack, wide))
        for fields in shared.values():
            self.add_record(fields)

    def add_record(self, fields: list[tuple[Stack, Value]]) -> None:
        def size_of(value: Value) -> int:
            return value.dtype.itemsize * (value.static_size or 1)

        def alignment(value: Value) -> int:
            return min(size_of(value) & -size_of(value), 64)

        record = _Record(StackMemory(self.frame))
        for stack, like in sorted(fields, key=lambda pair: -alignment(pair[1])):
            self.records[stack], record.offsets[stack] = record, record.size
            record.size += size_of(like)
        widest = max(alignment(like) for _, like in fields)
        if 4 * (padding := -record.size % widest) <= record.size:
            record.size += padding

    def add_large(self, stack: Stack, only_push: _Site | None) -> None:
        if stack.once:
            self.single[stack] = self.frame.dedicated_storage()
        else:
            self.growing[stack] = StackMemory(self.frame)
        if only_push is None:
            return
        self.in_place.add(stack)
        origin, block = origin_of(only_push[0].args[0]), only_push[1]
        if origin.op in block.ops:

            def destination(value: Value) -> Memory:
                self.placed[stack] = self.new_top(stack, value)
                return self.placed[stack]

            self.frame.destinations.setdefault(origin, destination)

    def inherit(
        self, before: "Stacks", stacks: Iterable[Stack], carried: Callable[[Reg], Reg]
    ) -> None:
        """Starts these where another function of the same program left them, to be only popped."""
        tops: dict[Variable, Variable] = {}
        for stack in stacks:
            if stack in self.variables:
                tops[self.variables[stack]] = before.variables[stack]
            elif stack in self.single:
                self.inherited[stack] = carried(before.frame.slot_data(before.single[stack]))
            else:
                tops[self.memory_of(stack).top] = before.memory_of(stack).top
        for own, theirs in tops.items():
            own.set(carried(theirs.get()))

    def memory_of(self, stack: Stack) -> StackMemory:
        return self.records[stack].stack_memory if stack in self.records else self.growing[stack]

    def padded_size(self, like: Value) -> Int:
        f, size = self.frame.f, self.frame.size_in_bytes(like.dtype, like.shape)
        if settings.GUARD_BYTES:
            return size
        return f.binary("and", f.intrinsic("uadd.sat", reg(size), reg(63)), -64)

    def new_top(self, stack: Stack, like: Value) -> Memory:
        if stack in self.single:
            return self.frame.claim(like, self.single[stack])
        stack_memory = self.growing[stack]
        return self.frame.dense(
            like, stack_memory.grow(self.padded_size(like)), stack_memory.storage
        )

    def push_vector(self, stack: Stack, vector: Reg) -> None:
        if (record := self.records.get(stack)) is not None:
            address, f = record.place_of(stack, pushing=True), self.frame.f
            f.store(to_stored(f, vector), address, record.stack_memory.storage.tag)

    def pop_vector(self, stack: Stack, dtype: np.dtype, lanes: int) -> Reg:
        record, f = self.records[stack], self.frame.f
        address = record.place_of(stack, pushing=False)
        stored = f.load(stored_element(dtype), address, lanes, record.stack_memory.storage.tag)
        return from_stored(f, stored, dtype)

    def push(self, op: Op) -> None:
        frame, stack, (value,) = self.frame, op.stack, op.args
        if stack in self.variables:
            self.variables[stack].set(frame.vector(value, value.shape))
        elif stack in self.records:
            self.push_vector(stack, frame.vector(value, value.shape))
        elif stack in self.single or stack in self.growing:
            placed = self.placed.pop(stack, None)
            if placed is None or placed.data != frame.memory(value).data:
                kernels.copy(frame, placed or self.new_top(stack, value), value, value)

    def pop(self, op: Op) -> None:
        frame, stack, (out,) = self.frame, op.stack, op.outs
        if stack in self.variables:
            return frame.define(out, self.variables[stack].get())
        if stack in self.records:
            return frame.define(out, self.pop_vector(stack, out.dtype, out.static_size or 1))
        if stack in self.single:
            storage = self.single[stack]
            data = self.inherited[stack] if stack in self.inherited else frame.slot_data(storage)
            memory = frame.dense(out, data, storage)
        else:
            stack_memory = self.growing[stack]
            memory = frame.dense(
                out, stack_memory.shrink(self.padded_size(out)), stack_memory.storage
            )
        if stack in self.in_place:
            frame.bind(out, memory)
        else:  # another push may come while the value is in use
            frame.bind(top := Value(out.dtype, out.shape), memory)
            kernels.copy(frame, frame.allocate(out), out, top)


def origin_of(value: Value) -> Value:
    """The array of which the value is only a reshaped or frozen view."""
    while value.kind in (Kind.FREEZE, Kind.RESHAPE) and value.operands[0].kind is not Kind.GROWABLE:
        value = value.operands[0]
    return value


def _find_sites(
    block: Block, pushes: dict[Stack, list[_Site]], pops: dict[Stack, list[_Site]]
) -> None:
    for op in block.ops:
        if op.kind in (Kind.PUSH, Kind.POP):
            (pushes if op.kind is Kind.PUSH else pops)[op.stack].append((op, block))
        for inner in op.blocks:
            _find_sites(inner, pushes, pops)
