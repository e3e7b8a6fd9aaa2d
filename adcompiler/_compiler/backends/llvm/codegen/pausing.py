"""Hands the state of a paused program to the function that resumes it, as often as is wanted.

The first function keeps its table of slots, so arrays and stacks stay where they are. It writes
their addresses, and what it holds in registers, to a record. The second changes none of that.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from adcompiler._compiler.backends.llvm.builder import Function, Reg, literal
from adcompiler._compiler.backends.llvm.codegen import kernels
from adcompiler._compiler.backends.llvm.codegen.frame import Frame
from adcompiler._compiler.backends.llvm.codegen.lowering import Lowering
from adcompiler._compiler.backends.llvm.codegen.memory import Memory, Storage
from adcompiler._compiler.backends.llvm.codegen.schedule import Step, operations
from adcompiler._compiler.backends.llvm.runtime.kept_tables import HEADER_BYTES
from adcompiler._compiler.ir.nodes import Kind, Op, Stack, Value
from adcompiler._errors import Untypable


def _with_inner(ops: Iterable[Op]) -> Iterator[Op]:
    for op in ops:
        yield op
        yield from (inner for block in op.blocks for inner in block.walk())


def _stacks(ops: Iterable[Op], kind: Kind) -> dict[Stack, None]:
    return dict.fromkeys(op.stack for op in _with_inner(ops) if op.kind is kind)


def _copy_bytes(f: Function, target: Reg, source: Reg, size: int) -> None:
    f.call("void", "llvm.memcpy.p0.p0.i64", target, source, size, literal("i1", False))


def _expect(condition: object) -> None:
    if not condition:
        raise Untypable("the backward pass cannot run apart from the forward pass")


class Handover:
    """Writes in two functions at once: at the end of `first`, and at the start of `second`."""

    def __init__(
        self, first: Lowering, earlier: list[Step], later: list[Step], second: Frame, record: Reg
    ) -> None:
        """`record` is its address in the second function. Raises Untypable."""
        self.first, self.second, self.record = first, second, record
        self.size = HEADER_BYTES
        self.registers: dict[int, Reg] = {}  # by their places in the record
        self.locals: dict[int, tuple[Reg, int]] = {}  # likewise
        self.storages: dict[Storage, Storage] = {}
        before, (pause, *after), accesses = operations(earlier), operations(later), first.accesses
        reads = [value for op in (pause, *after) for value in accesses.reads(op)]
        reads += [x for result in second.block.results for x in (result, *result.shape)]
        self.needed = [value for value in dict.fromkeys(reads) if value.const is None]
        self.written = {x.resource for op in after for x in accesses.touched(op) if x.writes}
        pushed, popped = _stacks(before, Kind.PUSH), _stacks(after, Kind.POP)
        self.stacks = [stack for stack in popped if stack in pushed]
        _expect(_stacks(after, Kind.PUSH).keys().isdisjoint(self.stacks))
        calls = (op.callback for op in _with_inner(after) if op.kind is Kind.CALL)
        _expect(not any(call.effect == "draw" for call in calls))

    def carried(self, register: Reg) -> Reg:
        """The same value in the second function."""
        self.registers[place := self._room(8 * register.lanes)] = register
        f = self.second.f
        return f.load(register.element, f.offset(self.record, place), register.lanes)

    def _room(self, size: int) -> int:
        place, self.size = self.size, self.size + size + -size % 8
        return place

    def pass_registers(self) -> None:
        for value in filter(self.first.frame.in_registers, self.needed):
            self.second.define(value, self.carried(self.first.frame.scalar(value)))

    def pass_memory(self, second: Lowering) -> None:
        """Once the second function has slots of its own."""
        frame = self.first.frame
        second.stacks.inherit(self.first.stacks, self.stacks, self.carried)
        arrays = [x for x in self.needed if frame.in_memory(x) and not frame.in_registers(x)]
        _expect(not any(array.kind is Kind.GROWABLE for array in arrays))
        for array in sorted(arrays, key=lambda array: array is not array.root):
            self.second.bind(array, self._memory(array, frame.memory(array)))

    def _memory(self, array: Value, memory: Memory) -> Memory:
        second, root = self.second, array.root
        strides = tuple(x if isinstance(x, int) else self.carried(x) for x in memory.strides)
        if memory.storage.local:
            storage = self._local_copy(memory.storage)
            data = self._moved(memory.data, memory.storage.local[0], storage.local[0])  # type: ignore[index]
        elif root in self.written and array is not root:
            _expect(second.in_memory(root))
            storage, start = second.memory(root).storage, self.first.frame.memory(root).data
            data = self._moved(memory.data, start, second.memory(root).data)
        else:
            storage = self.storages.setdefault(memory.storage, Storage(memory.storage.tag))
            data = self.carried(memory.data)
        kept = replace(memory, data=data, strides=strides, storage=storage)
        if array in self.written and not memory.storage.local:  # its writes are to be undone
            second.bind(source := Value(array.dtype, array.shape), kept)
            return kernels.copy(second, second.temporary(array), array, source)
        return kept

    def _local_copy(self, storage: Storage) -> Storage:
        if storage not in self.storages:
            assert storage.local is not None
            f, size = self.second.f, storage.local[1]
            self.locals[place := self._room(size)] = storage.local
            own = self.storages[storage] = self.second.local_storage(size)
            _copy_bytes(f, own.local[0], f.offset(self.record, place), size)  # type: ignore[index]
        return self.storages[storage]

    def _moved(self, address: Reg, old_start: Reg, new_start: Reg) -> Reg:
        if address is old_start:
            return new_start
        f = self.first.f
        offset = f.binary("sub", *(f.convert("ptrtoint", p, "i64") for p in (address, old_start)))
        return self.second.f.offset(new_start, self.carried(offset))

    def write_record(self) -> Reg:
        """In the first function, when all has been passed. Gives its address there."""
        frame, f = self.first.frame, self.first.f
        slot = frame.dedicated_storage().slot
        assert slot is not None
        record = frame.allocated(frame.runtime("ptr", "ad_allocate", slot, self.size))
        for place, register in self.registers.items():
            f.store(register, f.offset(record, place))
        for place, (address, size) in self.locals.items():
            _copy_bytes(f, f.offset(record, place), address, size)
        return record
