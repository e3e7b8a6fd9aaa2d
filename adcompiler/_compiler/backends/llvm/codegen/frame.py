"""The state of the function being written: where each value is, and which slots are free.

A slot is an allocation that the runtime keeps between calls. See `runtime/slots.py`.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from adcompiler._compiler.backends.llvm import settings
from adcompiler._compiler.backends.llvm.builder import (
    NULL,
    Function,
    Int,
    Lines,
    Reg,
    Variable,
    element_of,
    known,
    literal,
    reg,
)
from adcompiler._compiler.backends.llvm.codegen.memory import Memory, Storage, dense_strides
from adcompiler._compiler.ir.failures import Failure
from adcompiler._compiler.ir.nodes import ONE, Block, Kind, Value
from adcompiler._errors import Location

# How a call ends, if not with the number of a failed check.
MISMATCH, RAISED, OUT_OF_MEMORY = -1, -2, -3
_SLOT_BYTES = 16  # an address, then a capacity


class Frame:
    """A small array is a vector in registers, or in memory, or both. Others are in memory."""

    def __init__(self, function: Function, program: Block) -> None:
        self.f = function
        self.block = program
        self.context = function.alloca("[8 x i64]")
        self.slots = NULL  # the address of their table, once the call has borrowed one
        self.slot_count = 0
        self.uses_runtime = False
        self.checks: list[tuple[Any, ...]] = []
        self.status_when_full = OUT_OF_MEMORY  # in a loop that pushes, a check that names it
        self.has_budget = False  # whether stacks count as full at the memory budget
        self.exits: set[int] = set()
        self.lengths: dict[Value, Variable] = {}  # of growable buffers
        # Each gives the memory where a value has to end up: a stack, or an array to be returned.
        self.destinations: dict[Value, Callable[[Value], Memory]] = {}
        self._registers: dict[Value, tuple[Reg, Lines]] = {}
        self._memories: dict[Value, Memory] = {}
        self._free: dict[int, object] = {}  # each free slot, and the kind of array that it held
        self._kinds: dict[int, object] = {}
        self._slot_tag = function.module.alias_tag()

    # Leaving early

    def require(self, condition: Reg, status: int) -> None:
        self.exits.add(status)
        self.f.require(condition, f"exit{status}")

    def new_check(self, failure: Failure, where: Location | None) -> int:
        place = where[:2] if where else ("", 0)
        self.checks.append((failure.reason, failure.error.__name__, *place, *failure.spots))
        return len(self.checks) - 1

    def runtime(self, element: str, name: str, *args: Int, traits: str = "") -> Reg:
        self.uses_runtime = True
        return self.f.call(element, name, self.context, *args, traits=traits)

    def allocated(self, pointer: Reg) -> Reg:
        self.require(self.f.binary("icmp ne", pointer, NULL), OUT_OF_MEMORY)
        return pointer

    # Values

    def define(self, value: Value, register: Reg) -> None:
        self._registers[value] = register, self.f.bookmark()

    def bind(self, value: Value, memory: Memory) -> Memory:
        memory.storage.users += 1
        self._memories[value] = memory
        return memory

    def release(self, value: Value) -> None:
        if (memory := self._memories.pop(value, None)) is not None:
            memory.storage.users -= 1
            self.recycle(memory.storage)

    def in_registers(self, value: Value) -> bool:
        return value.const is not None or value in self._registers

    def in_memory(self, value: Value) -> bool:
        return value in self._memories

    def scalar(self, value: Value) -> Reg:
        if value.const is not None:
            return literal(element_of(value.dtype), value.const)
        return self._registers[value][0]

    def integers(self, values: Sequence[Value]) -> list[Int]:
        return [known(self.scalar(value)) for value in values]

    def vector(self, value: Value, shape: Sequence[Value]) -> Reg:
        """The elements of `value`, broadcast to a small constant shape."""
        sizes = [dim.const for dim in shape]
        aligned = [*[1] * len(value.shape), *sizes][len(sizes) :]
        own = [1 if dim is ONE else size for dim, size in zip(value.shape, aligned, strict=True)]
        if self.in_registers(value):
            vector = self.scalar(value)
        else:
            vector = self.memory(value).load_all(self.f, own)
        if own == sizes:
            return self.f.pick(vector, range(vector.lanes))
        lanes = np.arange(vector.lanes).reshape(own[max(len(own) - len(sizes), 0) :])
        return self.f.pick(vector, np.broadcast_to(lanes, sizes).ravel().tolist())

    def memory(self, value: Value) -> Memory:
        if value.kind is Kind.GROWABLE:
            dims = [0, *self.integers(value.shape[1:])]
            storage = self._memories[value].storage
            moved = replace(self._memories[value], strides=dense_strides(self.f, dims))
            return replace(moved, data=self.slot_data(storage), whole=False)
        if value.const is not None:
            return self.spill(value, self.scalar(value))
        if value not in self._memories:
            register, definition = self._registers[value]
            with self.f.at(definition):
                self.bind(value, self.spill(value, register))
        return self._memories[value]

    # Allocation

    def dense(self, like: Value, data: Reg, storage: Storage) -> Memory:
        return Memory(data, like.dtype, dense_strides(self.f, self.integers(like.shape)), storage)

    def spill(self, like: Value, vector: Reg) -> Memory:
        memory = self.local(like)
        memory.store(self.f, [0] * len(like.shape), vector)
        return memory

    def local(self, like: Value) -> Memory:
        size = self.size_in_bytes(like.dtype, like.shape)
        assert isinstance(size, int)
        storage = self.local_storage(size)
        return self.dense(like, storage.local[0], storage)  # type: ignore[index]

    def local_storage(self, size: int) -> Storage:
        return Storage(self.f.module.alias_tag(), local=(self.f.alloca(f"[{size} x i8]"), size))

    def borrowed(self, like: Value, data: Reg) -> Memory:
        """Memory that is not in a slot."""
        return self.dense(like, data, Storage(self.f.module.alias_tag()))

    def allocate(self, value: Value) -> Memory:
        """Uninitialised memory for a value, in its destination if it has one."""
        destination = self.destinations.get(value)
        return self.bind(value, destination(value) if destination else self.temporary(value))

    def temporary(self, like: Value) -> Memory:
        if like.is_small and not settings.GUARD_BYTES:
            return self.local(like)
        return self.claim(like, self.storage(like))

    def claim(self, like: Value, storage: Storage) -> Memory:
        assert storage.slot is not None
        size = self.size_in_bytes(like.dtype, like.shape)
        if not self.block.loop_depth or settings.GUARD_BYTES:
            data = self.allocated(self.runtime("ptr", "ad_allocate", storage.slot, size))
            return self.dense(like, data, storage)
        # On most trips the slot has room already. It may have no address while it is empty.
        with self.f.unless(
            self.f.binary("icmp ult", self.f.sub(size, 1), self.slot_capacity(storage))
        ):
            self.allocated(self.runtime("ptr", "ad_allocate", storage.slot, size))
        return self.dense(like, self.slot_data(storage), storage)

    def size_in_bytes(self, dtype: np.dtype, shape: Sequence[Value]) -> Int:
        """Saturates, so that an absurd shape fails to be allocated."""
        total: Int = dtype.itemsize
        for dim in sorted(self.integers(shape), key=lambda dim: isinstance(dim, Reg)):
            if isinstance(total, int) and isinstance(dim, int):
                total = min(total * dim, 2**63 - 1)
            else:
                product, overflow = self.f.with_overflow("umul", reg(total), reg(dim))
                total = self.f.select(overflow, reg(-1), product)
        return total

    def storage(self, like: Value) -> Storage:
        """Prefers the slot that was last used for such an array: it is in cache, and fits."""
        kind = like.dtype.itemsize, like.shape
        fitting = [slot for slot, held in self._free.items() if held == kind] or list(self._free)
        slot = fitting[-1] if fitting else self._new_slot()
        self._free.pop(slot, None)
        self._kinds[slot] = kind
        return Storage(self.f.module.alias_tag(), slot, self.block)

    def dedicated_storage(self) -> Storage:
        """A slot that serves one purpose for the whole call."""
        return Storage(self.f.module.alias_tag(), self._new_slot(), pins=1)

    def _new_slot(self) -> int:
        self.slot_count += 1
        return self.slot_count - 1

    def recycle(self, storage: Storage) -> None:
        if storage.slot is not None and not storage.users and not storage.pins:
            self._free[storage.slot] = self._kinds[storage.slot]

    def slot_data(self, storage: Storage) -> Reg:
        return self._slot_field("ptr", storage, 0)

    def slot_capacity(self, storage: Storage) -> Reg:
        return self._slot_field("i64", storage, 8)

    def _slot_field(self, element: str, storage: Storage, offset: int) -> Reg:
        assert storage.slot is not None
        address = self.f.offset(self.slots, _SLOT_BYTES * storage.slot + offset)
        return self.f.load(element, address, tag=self._slot_tag)

    def extend(self, storage: Storage, top: Reg, size: Int, is_stack: bool = False) -> Reg:
        """Makes room after `top`, keeps what lies before it, and gives where `top` now is."""
        assert storage.slot is not None
        has_budget = int(self.has_budget and is_stack and self.status_when_full != OUT_OF_MEMORY)
        moved = self.runtime("ptr", "ad_extend", storage.slot, top, size, has_budget, traits="cold")
        self.require(self.f.binary("icmp ne", moved, NULL), self.status_when_full)
        return moved

    def is_disposable(self, memory: Memory) -> bool:
        """Whether the current block may hand this array on by giving away its slot."""
        return memory.whole and memory.storage.owner is self.block
