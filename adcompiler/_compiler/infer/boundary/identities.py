"""Tells which of the arrays that outlive the program are one and the same object.

A branch, a loop or a list passes on copies. Where two names may end up with the same array, a tag
that numbers it travels beside each copy, and arrays with equal tags are made one again afterwards.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from adcompiler._compiler.infer.boundary.guards import Path
from adcompiler._compiler.infer.context import Context
from adcompiler._compiler.infer.values import Arr
from adcompiler._compiler.ir.nodes import I64, ONE, ZERO, Block, Kind, Op, Value, const, flows
from adcompiler._compiler.ir.templates import Name, Template, dict_of, syntax

TABLE = Name("_arrays_")  # of the arrays so far, by their tags
_PART = ZERO  # the tag of a part of a shared array, which cannot be made a view of it again


class Identities:
    """Is first told of each array that escapes. After `settle`, it gives their tags."""

    def __init__(self, cx: Context) -> None:
        self.cx, self.b, self.program = cx, cx.b, cx.b.block
        self.escaping: dict[Value, None] = {}  # arrays, and the buffers of lists
        self.shared: set[Value] = set()  # origins that may be reached under two names
        self.tags: dict[Value, Value] = {}
        self.numbers = itertools.count(1)
        self.counter: Value | None = None
        self.sources: dict[Value, list[Value]] = defaultdict(list)
        self.writes: dict[Value, list[tuple[Block, Op]]] = defaultdict(list)
        self.inputs = dict[Value, Path]()
        self._scan(self.program)

    def _scan(self, block: Block) -> None:
        for op in block.ops:
            for source, target in flows(op):
                self.sources[target].append(source)
            if op.kind in (Kind.ASSIGN, Kind.RESERVE) and op.args[0].root.kind is Kind.GROWABLE:
                self.writes[op.args[0].root].append((block, op))
                self.sources[op.args[0].root] += op.args[1].operands[:1] * (op.kind is Kind.ASSIGN)
            elif op.kind in (Kind.BORROW, Kind.PAD):
                self.sources[op.outs[0]] += op.args
            for inner in op.blocks:
                self._scan(inner)

    def _origins(self, value: Value) -> set[Value]:
        """The arrays whose memory it may have."""
        seen, pending = set(), [value]
        while pending:
            if (root := pending.pop().root) not in seen:
                seen.add(root)
                pending += self.sources.get(root, ())
        return {root for root in seen if root not in self.sources}

    def settle(self) -> bool:
        """Whether any array needs a tag."""
        names = Counter(self.cx.inputs.parameters.keys())
        for value in self.escaping:
            if value.kind is not Kind.GROWABLE:
                names.update(self._origins(value))
            for block, op in self.writes.get(value, ()):
                for item in op.args[1].operands[:1] * (op.kind is Kind.ASSIGN):
                    is_new = item.root.block is block and item.root not in self.sources
                    names.update([*self._origins(item)] * (1 if is_new else 2))
        self.shared = {origin for origin, count in names.items() if count > 1}
        self.inputs = {x.value: at for at, x in self.cx.inputs.loaded.items() if type(x) is Arr}
        return bool(self.shared)

    def is_shared(self, value: Value) -> bool:
        """Whether an array that escapes may have its memory in common with another name."""
        self.escaping[value] = None
        return not self.shared.isdisjoint(self._origins(value))

    def tag_of(self, value: Value) -> Value | None:
        """Of an array that escapes, or a buffer of them for a list's. None if it needs none."""
        self.escaping[value] = None
        if not self.shared or self.shared.isdisjoint(self._origins(value)):
            return None
        tag = self._tag(value)
        if value.kind is not Kind.GROWABLE:
            self._expect_whole(tag)
        return tag

    def table(self) -> Template:
        """The statement that starts the table, with the inputs."""
        known = [(self.tags[v].const, at.var) for v, at in self.inputs.items() if v in self.tags]
        return syntax("{} = {}", TABLE, dict_of(known))

    def _expect_whole(self, tag: Value) -> None:
        self.b.check(self.b.map("not_equal", tag, _PART), "a view of another array is kept")

    @contextmanager
    def _before(self, block: Block | None, op: Op | None) -> Iterator[None]:
        """With no `op`, new operations go at the start."""
        assert block is not None
        position = block.ops.index(op) if op else 0
        block.ops, rest = block.ops[:position], block.ops[position:]
        known, block.known = block.known, {}
        with self.b.inside(block):
            yield
        block.ops, block.known = block.ops + rest, known

    def _tag(self, value: Value) -> Value:
        if value not in self.tags:
            self.tags[value] = self._new_tag(value)
        return self.tags[value]

    def _new_tag(self, value: Value) -> Value:
        op, block = value.op, value.block
        assert block is not None
        if value in self.inputs:
            return const(-next(self.numbers))
        if value.kind is Kind.GROWABLE:
            return self._for_list(value)
        if op is not None and op.kind is Kind.BORROW and op.args[0].root.kind is Kind.GROWABLE:
            buffer, index = op.args[0].operands
            tags = self._tag(buffer)
            with self._before(block, op):
                return self.b.load(tags, [index])
        if value.root is not value or value.kind in (Kind.BORROW, Kind.PAD):
            is_shared = not self.shared.isdisjoint(self._origins(value))
            return _PART if is_shared else self._tag(value.operands[0])
        if value in self.sources:
            return self._passed_on(value)
        return self._counted(block) if block.loop_depth else const(-next(self.numbers))

    def _counted(self, block: Block) -> Value:
        """A new number for each time that the block runs."""
        b = self.b
        if self.counter is None:
            with self._before(self.program, None):
                self.counter = b.broadcast(ZERO, [ONE])
        with self._before(block, None):
            tag = b.add(b.load(self.counter, [ZERO]), ONE)
            b.write(self.counter, [ZERO], tag)
        return tag

    def _passed_on(self, value: Value) -> Value:
        op = value.op or next(op for op in self.program.walk() if value.block in op.blocks)
        out = Value(I64)
        out.op, out.block = op, op.blocks[0].parent
        if op.kind is not Kind.LOOP:
            position = op.outs.index(value)
            self.tags[value] = out
        else:
            (body,) = op.blocks
            position = (op.outs if value.op else body.params).index(value)
            self.tags[op.outs[position]] = out
            self.tags[body.params[position]] = body.add_param(Value(I64))
            op.args.append(_PART)
        # The places are taken first, since the tags that go there may lead back here.
        place = len(op.outs)
        op.outs.append(out)
        for block in op.blocks:
            block.results.append(_PART)
        for block in op.blocks:
            block.results[place] = self._tag(block.results[position])
        if op.kind is Kind.LOOP:
            op.args[2 + place] = self._tag(op.args[2 + position])
        return self.tags[value]

    def _for_list(self, buffer: Value) -> Value:
        b = self.b
        with self._before(buffer.block, buffer.op):
            tags = self.tags[buffer] = b.make(Kind.GROWABLE, (), I64, buffer.shape[:1])
        for block, op in self.writes[buffer]:
            tag = self._tag(op.args[1].operands[0]) if op.kind is Kind.ASSIGN else None
            with self._before(block, op):
                if tag is None:
                    b.emit(Kind.RESERVE, [tags, op.args[1]])
                else:
                    self._expect_whole(tag)
                    b.write(tags, op.args[0].operands[1:], tag)
        return tags
