"""Puts a buffer back as the backward pass goes, so that the slices read from it need no saving.

A factorisation reads a row and a column for each element that it writes. Saving what each write
replaces takes memory as the matrix does, where saving the reads takes it as the work does.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from adcompiler._compiler.autodiff.saving import assumed_size
from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.functions import CHEAP
from adcompiler._compiler.ir.nodes import VIEWS, Block, Kind, Op, Value, all_reads
from adcompiler._compiler.ir.rewriter import Rewriter

_WRITES = Kind.STORE, Kind.ASSIGN
_TRIPS = 100  # assumed of every loop
_LEAST_GAIN = 10  # in the memory that is saved


def _blocks(block: Block) -> Iterator[Block]:
    yield block
    yield from (inner for op in block.walk() for inner in op.blocks)


def _touched(op: Op) -> set[Value]:
    inner = (each for block in op.blocks for each in block.walk())
    return {each.args[0].root for each in (op, *inner) if each.args and each.args[0].in_buffer}


def _stretches(block: Block) -> dict[Op | None, list[Op]]:
    """Snapshots and writes, by the next region that touches their buffer, if there is one."""
    found: dict[Op | None, list[Op]] = defaultdict(list)
    regions: dict[Value, Op] = {}
    for op in reversed(block.ops):
        if op.blocks:
            regions.update(dict.fromkeys(_touched(op), op))
        elif op.kind in (Kind.SNAPSHOT, *_WRITES):
            found[regions.get(op.args[0].root)].insert(0, op)
    return found


def _repeatable(block: Block) -> Iterator[Op]:
    """The snapshots that are the same once their stretch is undone, and are not needed sooner."""
    for region, stretch in _stretches(block).items() if block.loop_depth else ():
        later = block.ops[block.ops.index(region) :] if region else []
        outliving, written = {value.root for op in later for value in all_reads(op)}, set()
        for op in stretch:
            if op.kind is not Kind.SNAPSHOT:
                written.add(op.args[0].root)
            elif op.args[0].root not in written and op.outs[0] not in outliving:
                if not op.outs[0].is_small:
                    yield op


class Rewinding:
    def __init__(self) -> None:
        self.repeated: set[Op] = set()
        self.replaced: dict[Op, Value] = {}  # what each write that is to be undone overwrites
        self.regions: set[Op] = set()  # those that have such writes
        self.again: dict[Value, Value] = {}  # the backward pass's own copies of forward values

    def plan(self, program: Block) -> None:
        """Chooses the buffers, and adds a read ahead of each write that is to be undone."""
        gains, reads, frozen = Counter[Value](), list[Op](), set[Value]()
        for block in _blocks(program):
            for op in _repeatable(block):
                reads.append(op)
                gains[op.args[0].root] += assumed_size(op.outs[0]) * _TRIPS**block.loop_depth
            for op in block.ops:
                if op.kind in _WRITES:
                    size = assumed_size(op.args[0]) if op.kind is Kind.ASSIGN else 1
                    gains[op.args[0].root] -= _LEAST_GAIN * size * _TRIPS**block.loop_depth
                elif op.kind is Kind.FREEZE:
                    frozen.add(op.args[0].root)
        buffers = {op.outs[0] for op in program.ops if op.kind is Kind.BUFFER} - frozen
        buffers &= set(+gains)
        self.repeated = {op for op in reads if op.args[0].root in buffers}
        rewound: set[Value] = set()  # earlier writes can stay as they are
        for op in list(program.ops) if self.repeated else ():
            inner = (each for block in op.blocks for each in block.walk())
            rewound.update(each.args[0].root for each in inner if each in self.repeated)
            self.keep_replaced(op, program, rewound)

    def keep_replaced(self, op: Op, block: Block, rewound: set[Value]) -> None:
        count = len(self.replaced)
        for inner in op.blocks:
            for each in list(inner.ops):
                self.keep_replaced(each, inner, rewound)
        if len(self.replaced) > count:
            self.regions.add(op)
        if op.kind in _WRITES and op.args[0].root in rewound:
            (array, *index, _), is_element = op.args, op.kind is Kind.STORE
            old = block.own(Value(array.dtype, () if is_element else array.shape))
            kind, self.replaced[op] = Kind.LOAD if is_element else Kind.SNAPSHOT, old
            block.ops.insert(
                block.ops.index(op), Op(kind, [array, *index], [old], None, (), op.where)
            )

    def begin(
        self, forward: Block, region: Op | None, b: Builder, recall: Callable[[Value], Value]
    ) -> None:
        """Reads again what precedes a region that is now reversed, or else the end of the block."""
        if self.repeated.isdisjoint(forward.ops):
            return
        stretch = _stretches(forward)[region]
        for op in reversed(stretch):
            self.undo(op, b, recall)
        for op in forward.ops if stretch else ():
            if op in self.repeated and op in stretch:
                self.again[op.outs[0]] = b.like(Kind.SNAPSHOT, _same_view(op.args[0], b, recall))
            elif op.kind in VIEWS or (op.kind is Kind.MAP and op.function in CHEAP):
                if any(arg in self.again for arg in op.args):
                    self.again[op.outs[0]] = _again(op, [*map(recall, op.args)], b, recall)

    def undo(self, op: Op, b: Builder, recall: Callable[[Value], Value]) -> None:
        if (old := self.replaced.pop(op, None)) is not None:
            array, *index, _ = op.args
            b.write(_same_view(array, b, recall), [*map(recall, index)], recall(old))


def _again(op: Op, args: list[Value], b: Builder, recall: Callable[[Value], Value]) -> Value:
    rewriter = Rewriter(b)
    rewriter.new = {dim: recall(dim) for dim in op.outs[0].shape}
    return rewriter.apply(op, args)[0]


def _same_view(array: Value, b: Builder, recall: Callable[[Value], Value]) -> Value:
    if array.op is None or array.op.kind not in VIEWS:
        return array
    source, *starts = array.op.args
    return _again(array.op, [_same_view(source, b, recall), *map(recall, starts)], b, recall)
