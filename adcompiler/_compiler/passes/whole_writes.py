"""Treats a buffer as a plain value for as long as it is only written whole.

After `x -= mean` or `c[:] = a @ b`, what reads the array can be fused with what made it, and the
backward pass needs no shadow. The buffer is made when a part of it is written, if ever.
"""

from dataclasses import field

from adcompiler._compiler.ir.builder import same_extent
from adcompiler._compiler.ir.nodes import VIEWS, Block, Kind, Op, Value
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._dataclasses import dataclass

_READS = frozenset({Kind.SNAPSHOT, Kind.FREEZE, Kind.LOAD})


def forward_whole_writes(program: Block) -> Block:
    if not any(_is_whole_write(op) for op in program.walk()):
        return program
    result = _Forwarding().program(program)
    drop_dead(result)
    return result


def _is_whole_write(op: Op) -> bool:
    if op.kind is not Kind.ASSIGN:
        return False
    target, source = op.args
    is_plain = source.shape == target.shape or not same_extent(source.shape, target.shape)
    return target.kind is Kind.BUFFER and not target.is_small and is_plain


@dataclass
class _Unmade:
    contents: Value
    views: list[Op] = field(default_factory=list)  # in the buffer's own block


class _Forwarding(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.unmade: dict[Value, _Unmade] = {}

    def op(self, op: Op) -> None:
        b, root = self.b, op.args[0].root if op.args else None
        if op.kind is Kind.BUFFER and not op.outs[0].is_small:
            contents = b.broadcast(self.value(op.args[0]), self.values(op.outs[0].shape))
            return self.hold(op.outs[0], _Unmade(contents))
        if root in self.unmade:
            unmade = self.unmade[root]
            if op.kind in VIEWS:
                return unmade.views.extend([op] * (op.outs[0].block is root.block))
            if op.kind in _READS:
                seen = self.viewed(op.args[0], unmade.contents)
                is_load = op.kind is Kind.LOAD
                return self.define(
                    op.outs, [b.load(seen, self.values(op.args[1:])) if is_load else seen]
                )
            if _is_whole_write(op):
                source = b.broadcast(self.value(op.args[1]), self.values(root.shape))
                unmade.contents = b.add(unmade.contents, source) if op.adds else source
                return self.hold(root, unmade)
        for each in (op, *(inner for block in op.blocks for inner in block.walk())):
            for arg in each.args if each.kind not in _READS | VIEWS else ():
                if arg.root in self.unmade:
                    self.make(arg.root)
        b.where = op.where
        super().op(op)

    def hold(self, buffer: Value, unmade: _Unmade) -> None:
        """A copy of a transposed or a strided array is worth making, for its layout."""
        self.unmade[buffer] = unmade
        if not unmade.contents.dense:
            self.make(buffer)

    def make(self, buffer: Value) -> None:
        unmade = self.unmade.pop(buffer)
        assert buffer.op is not None
        self.b.where = buffer.op.where
        self.define([buffer], self.b.emit(Kind.BUFFER, [unmade.contents], [self.blank(buffer)]))
        for view in unmade.views:
            super().op(view)

    def viewed(self, view: Value, contents: Value) -> Value:
        if view.op is None or view.op.kind not in VIEWS:
            return contents
        source, *starts = view.op.args
        return self.apply(view.op, [self.viewed(source, contents), *self.values(starts)])[0]
