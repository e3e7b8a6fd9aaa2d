"""The base of passes that rebuild a program operation by operation."""

from collections.abc import Iterable, Sequence

from adcompiler._compiler.ir.builder import Builder
from adcompiler._compiler.ir.nodes import VIEWS, Block, Kind, Op, Value


class Rewriter:
    """Copies, and so simplifies. Values from outside what is copied stand for themselves."""

    def __init__(self, builder: Builder | None = None) -> None:
        self.b = builder or Builder()
        self.new: dict[Value, Value] = {}

    def value(self, old: Value) -> Value:
        return self.new.get(old, old)

    def values(self, olds: Iterable[Value]) -> list[Value]:
        return [self.value(old) for old in olds]

    def operand(self, old: Value) -> Value:
        """What an operation that reads all of `old` takes in its place."""
        return self.value(old)

    def blank(self, old: Value) -> Value:
        return Value(old.dtype, self.values(old.shape), old.name)

    def define(self, olds: Sequence[Value], news: Sequence[Value]) -> None:
        for old, new in zip(olds, news, strict=True):
            self.new[old] = new
            if new.const is None and not new.name:
                new.name = old.name

    def program(self, old: Block) -> Block:
        for param in old.params:
            new = self.b.block.add_param(self.blank(param))
            new.dense = param.dense
            self.define([param], [new])
        self.b.block.results = self.inline(old)
        return self.b.block

    def inline(self, block: Block) -> list[Value]:
        """Rebuilds the operations where the builder is, and gives the results."""
        for op in block.ops:
            self.b.where = op.where
            self.op(op)
        return [self.operand(result) for result in block.results]

    def region(self, old: Block) -> Block:
        where = self.b.where
        with self.b.inside(self.b.child(old.is_loop)) as block:
            self.define(old.params, [block.add_param(self.blank(param)) for param in old.params])
            block.results = self.inline(old)
        self.b.where = where
        return block

    def op(self, op: Op) -> None:
        self.define(op.outs, self.rebuild(op))

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind in (
            Kind.VIEW,
            Kind.TRANSPOSE,
            Kind.RESHAPE,
            Kind.LOAD,
            Kind.RESERVE,
            Kind.LENGTH,
        ):
            return self.apply(op, self.values(op.args))
        if op.kind in (Kind.STORE, Kind.ASSIGN):
            return self.apply(op, [*self.values(op.args[:-1]), self.operand(op.args[-1])])
        args = [self.operand(arg) for arg in op.args]
        if op.kind is Kind.IF:
            if args[0].const is not None:
                return self.inline(op.blocks[0 if args[0].const else 1])
            return self.b.branch(args[0], *map(self.region, op.blocks))
        return self.apply(op, args, [self.region(block) for block in op.blocks])

    def view_again(self, array: Value) -> None:
        """Takes a view once more, of whatever its root now stands for."""
        if array.op is not None and array.op.kind in VIEWS:
            self.view_again(array.op.args[0])
            self.op(array.op)

    def apply(self, op: Op, args: list[Value], blocks: Sequence[Block] = ()) -> list[Value]:
        """The same operation on other arguments."""
        b, shape = self.b, self.values(op.outs[0].shape) if op.outs else []
        match op.kind:
            case Kind.MAP if op.function == "cast":
                return [b.cast(args[0], op.outs[0].dtype)]
            case Kind.MAP if op.function in ("broadcast", "copy"):
                return [b.broadcast(args[0], shape)]
            case Kind.MAP:
                return [b.map(op.function, *args)]
            case Kind.VIEW:
                return [b.view(args[0], op.subscripts, args[1:], shape)]
            case Kind.TRANSPOSE:
                return [b.transpose(args[0], op.order)]
            case Kind.RESHAPE:
                return [b.reshape(args[0], shape)]
            case Kind.LOAD:
                return [b.load(args[0], args[1:])]
            case Kind.CHECK:
                b.check(args[0], *op.failure)
                return []
            case Kind.RESERVE:
                # A list's elements may have dimensions that are worked out after it is made.
                args[0].shape = tuple(self.values(op.args[0].shape))
        outs = [self.blank(out) for out in op.outs]
        if op.kind is Kind.CALL:  # it may give the lengths of its own arrays
            own = dict(zip(op.outs, outs, strict=True))
            for out in outs:
                out.shape = tuple(own.get(dim, dim) for dim in out.shape)
        return b.emit(op.kind, args, outs, op.attr, blocks)


class Splice(Rewriter):
    """Copies a library's program to where the builder is, as part of the user's line there."""

    def __init__(self, builder: Builder, program: Block, args: Sequence[Value]) -> None:
        super().__init__(builder)
        self.new.update(zip(program.params, args, strict=True))
        self.where = builder.where

    def op(self, op: Op) -> None:
        self.b.where = self.where
        super().op(op)
