"""What the operations of a program read and write, as the scheduler needs to know it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from adcompiler._compiler.ir.nodes import VIEWS, WRITES, Block, Kind, Op, Value

_WRITES = WRITES | {Kind.GEMM}  # gemm(target, left, right) sets, or adds if `op.adds`


class Access(NamedTuple):
    resource: Any  # a buffer or a stack
    view: Value | None  # the part of a buffer that it stays within, if known
    operand: Value | None  # the operand whose elements are exactly that part, in order
    writes: bool


def is_alias(op: Op) -> bool:
    """Whether its result shows its operand's memory. A large broadcast has strides of 0."""
    if op.kind is Kind.MAP:
        return op.function == "broadcast" and not op.outs[0].is_small
    return op.kind in VIEWS


def base_of(value: Value) -> Value:
    while value.op is not None and is_alias(value.op):
        value = value.op.args[0]
    return value


class Accesses:
    def __init__(self, program: Block) -> None:
        self.uses: Counter[Value] = Counter()
        self.elided: set[Value] = set()  # snapshots that can be their buffer's own memory
        self._reads: dict[Op, dict[Value, None]] = {}
        self._barriers: dict[Op, bool] = {}
        self.uses.update(program.results)
        for op in program.walk():
            self.uses.update(op.args)
            for block in op.blocks:
                self.uses.update(block.results)

    def reads(self, op: Op) -> dict[Value, None]:
        """The values from outside that it needs, in order."""
        if op not in self._reads:
            values = op.args + [
                dim
                for array in (*op.args, *(() if op.kind is Kind.GROWABLE else op.outs))
                for dim in array.shape[array.kind is Kind.GROWABLE :]
            ]
            for block in op.blocks:
                inner = [v for each in block.ops for v in self.reads(each)] + block.results
                own = {*block.params, *(out for each in block.ops for out in each.outs)}
                values += [value for value in inner if value not in own]
            self._reads[op] = dict.fromkeys(values)
        return self._reads[op]

    def is_barrier(self, op: Op) -> bool:
        """Whether it can fail or call Python, so that no later operation may move before it."""
        if op not in self._barriers:
            inner = (self.is_barrier(each) for block in op.blocks for each in block.ops)
            self._barriers[op] = op.kind in (Kind.CHECK, Kind.CALL, Kind.FOREIGN) or any(inner)
        return self._barriers[op]

    def touched(self, op: Op) -> list[Access]:
        """The mutable things that it reads and writes."""
        found = list(self._own(op))
        if op.blocks:
            found += [read for v in self.reads(op) if v.shape for read in self._reading(v)]
        return found

    def _own(self, op: Op) -> Iterator[Access]:
        if op.kind in (Kind.PUSH, Kind.POP):
            yield Access(op.stack, None, None, True)
        if op.blocks:
            yield from (Access(resource, None, None, True) for resource in self._written(op))
        elif op.kind in _WRITES:
            target = None if op.kind is Kind.RESERVE else op.args[0]
            yield Access(op.args[0].root, target, target, True)
        if op.kind not in (Kind.VIEW, Kind.TRANSPOSE) or op.args[0].kind is Kind.GROWABLE:
            for arg in op.args[op.kind in _WRITES :]:
                if arg.shape:
                    yield from self._reading(arg)

    def _reading(self, array: Value) -> Iterator[Access]:
        base = base_of(array)
        if array.in_buffer:
            yield Access(array.root, array, array, False)
        elif base in self.elided:
            view = base.operands[0]
            yield Access(view.root, view, array if base is array else None, False)

    def _written(self, op: Op) -> Iterator[Any]:
        inner = (each for block in op.blocks for each in block.walk())
        for each in (op, *inner):
            if each.kind in _WRITES:
                yield each.args[0].root
            elif each.kind in (Kind.PUSH, Kind.POP):
                yield each.stack

    def elide_snapshots(self, ops: list[Op], results: list[Value]) -> None:
        """A large snapshot needs no copy if its buffer is not written while it is in use."""
        candidates = [op for op in ops if op.kind is Kind.SNAPSHOT and not op.outs[0].is_small]
        if not candidates:
            return
        last_use: dict[Value, int] = {}
        writes: dict[Any, list[int]] = defaultdict(list)
        positions = {op: position for position, op in enumerate(ops)}
        for op, position in positions.items():
            last_use.update((base_of(value), position) for value in self.reads(op) if value.shape)
            for resource in self._written(op):
                writes[resource].append(position)
        last_use.update((base_of(value), len(ops)) for value in results)
        pushed = {op.args[0] for op in ops if op.kind is Kind.PUSH}  # these are copied anyway
        for op in candidates:
            (out,), first = op.outs, positions[op]
            last = last_use.get(out, first)
            if out not in pushed and not any(first < at <= last for at in writes[op.args[0].root]):
                self.elided.add(out)
