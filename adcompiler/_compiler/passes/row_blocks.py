"""Runs a loop over rows a block at a time: each operation in it gains a first axis, over the rows.

The body of `vmap`, or of `out[i] = f(x[i])`, works on short arrays and on scalars. For a block,
a scalar becomes a vector, a product with a shared matrix becomes one matrix product, and the cost
of starting each operation is spread. What has no such form runs in a loop of its own.
"""

import functools

from adcompiler._compiler.ir import linear
from adcompiler._compiler.ir.failures import NanFound
from adcompiler._compiler.ir.nodes import (
    ALL,
    AT,
    I64,
    NEW,
    ONE,
    TRUE,
    VIEWS,
    ZERO,
    Block,
    Kind,
    Op,
    Subscript,
    Value,
    all_reads,
    const,
)
from adcompiler._compiler.ir.rewriter import Rewriter
from adcompiler._compiler.passes.dead_code import drop_dead
from adcompiler._compiler.passes.dead_stores import drop_pointless_fills
from adcompiler._compiler.passes.independence import never_breaks
from adcompiler._compiler.passes.separate_trips import has_separate_trips, outermost_loops

# A block's largest array should stay in cache, but a matrix product needs rows to run at speed.
_CACHED_ELEMENTS, _ENOUGH_ROWS, _MOST_ELEMENTS = 1 << 14, 64, 1 << 20
_FEWEST_ROWS = 16
_ARITHMETIC = frozenset({Kind.MAP, Kind.REDUCE, Kind.MATMUL})
_ACCESSES = VIEWS | {Kind.LOAD, Kind.STORE}
_KINDS = _ARITHMETIC | _ACCESSES | {Kind.ASSIGN, Kind.BUFFER, Kind.SNAPSHOT, Kind.FREEZE}
_KINDS |= {Kind.CHECK, Kind.IF, Kind.LOOP}


def run_rows_in_blocks(program: Block) -> Block:
    loops = set(filter(has_row_blocks, outermost_loops(program)))
    if not loops:
        return program
    program = _Replacer(loops).program(drop_pointless_fills(program))
    drop_dead(program)
    return program


def has_row_blocks(loop: Op) -> bool:
    (body,) = loop.blocks
    stop = loop.args[1].const
    if (stop is not None and stop < _FEWEST_ROWS) or not has_separate_trips(loop):
        return False
    for op in body.walk():
        # A later row could spin in a `while` loop, before an earlier one has failed its check.
        if op.kind not in _KINDS or (op.kind is Kind.LOOP and not never_breaks(op)):
            return False
    varying, has_work = set(body.params), False
    for op in body.ops:
        if any(linear.depth(dim) >= body.depth for out in op.outs for dim in out.shape):
            return False
        if op.kind is Kind.BUFFER or not varying.isdisjoint(all_reads(op)):
            if not _has_block_form(op, body, varying):
                return False
            varying.update(op.outs)
            has_work |= op.kind in _ARITHMETIC and _is_large(op)
    return has_work


def _is_large(op: Op) -> bool:
    return op.kind not in _ACCESSES and not all(x.is_small for x in op.args + op.outs)


def _has_block_form(op: Op, body: Block, varying: set[Value]) -> bool:
    """Or is so light that a loop of its own does no harm."""
    first = op.args[0]
    match op.kind:
        case Kind.IF | Kind.LOOP:
            return not any(_is_large(each) for block in op.blocks for each in block.walk())
        case Kind.MATMUL:
            return len(op.args[1].shape) == 1 or len(first.shape) == 1 or op.args[1] not in varying
        case Kind.VIEW if first.in_buffer and not varying.isdisjoint(op.args[1:]):
            return first not in varying and _row_start(op, body) is not None
        case Kind.RESHAPE if first.in_buffer:
            return first.kind is Kind.BUFFER
        case Kind.ASSIGN:
            return len(op.args[1].shape) <= len(first.shape)
    return True


def _checks_for_nan(op: Op) -> bool:
    return op.kind is Kind.CHECK and op.failure.error is NanFound


def _subscripts(op: Op) -> tuple[tuple[Subscript, ...], list[Value]]:
    """Those of a view, a load or a store, and their starts."""
    if op.kind is Kind.VIEW:
        return op.subscripts, op.args[1:]
    rank = len(op.args[0].shape)
    return (AT,) * rank, op.args[1 : 1 + rank]


def _row_start(op: Op, body: Block) -> int | None:
    """Which start picks the next row in each trip, if no other start is made in the loop."""
    spec, starts = _subscripts(op)
    entries = [entry for entry in spec if entry not in (ALL, NEW)]
    inner = [k for k, start in enumerate(starts) if linear.depth(start) >= body.depth]
    if len(inner) != 1 or entries[inner[0]] != AT:
        return None
    form = linear.terms(starts[inner[0]])
    moving = {s: weight for s, weight in form.items() if linear.depth(s) >= body.depth}
    return inner[0] if moving == {body.params[0]: 1} else None


class _Replacer(Rewriter):
    def __init__(self, loops: set[Op]) -> None:
        super().__init__()
        self.loops = loops

    def rebuild(self, op: Op) -> list[Value]:
        if op not in self.loops:
            return super().rebuild(op)
        b, (body,), (start, stop) = self.b, op.blocks, self.values(op.args[:2])
        size, count = self.block_size(body), b.map("maximum", b.subtract(stop, start), ZERO)
        with b.inside(b.child(is_loop=True)) as block:
            done = b.multiply(block.add_param(Value(I64)), size)
            length = b.map("minimum", size, b.subtract(count, done))
            _Rows(self, body, b.add(start, done), length).copy_body()
            block.results = [TRUE]
        b.where = op.where
        blocks = b.map("floor_divide", b.add(count, b.subtract(size, ONE)), size)
        b.loop(ZERO, blocks, 1, TRUE, (), block)
        return [b.add(start, count)]

    def block_size(self, body: Block) -> Value:
        b, largest = self.b, ONE
        arrays = (x for op in body.ops if op.kind not in _ACCESSES for x in op.outs or op.args)
        for shape in dict.fromkeys(x.shape for x in arrays):
            size = functools.reduce(b.multiply, self.values(shape), ONE)
            largest = b.map("maximum", largest, size)
        cached = b.map("floor_divide", const(_CACHED_ELEMENTS), largest)
        most = b.map("maximum", b.map("floor_divide", const(_MOST_ELEMENTS), largest), ONE)
        return b.map("maximum", cached, b.map("minimum", const(_ENOUGH_ROWS), most))


class _Rows(Rewriter):
    """Copies a loop's body. `varying` holds the values whose copies have the axis of rows."""

    def __init__(self, outer: Rewriter, body: Block, first: Value, length: Value) -> None:
        super().__init__(outer.b)
        self.new, self.body, self.first, self.length = dict(outer.new), body, first, length
        self.varying = set(body.params)
        b, indices = self.b, self.buffer(body.params[0])
        with b.each([length]) as (k,):
            b.write(indices, [k], b.add(first, k))
        self.new[body.params[0]] = b.like(Kind.FREEZE, indices)

    def shape(self, old: Value) -> list[Value]:
        return [self.length, *self.values(old.shape)]

    def buffer(self, old: Value) -> Value:
        return self.b.like(Kind.BUFFER, self.b.zeros(Value(old.dtype, self.shape(old))))

    def aligned(self, old: Value, like: Value) -> Value:
        """So that it broadcasts against the rows of `like`."""
        missing = len(like.shape) - len(old.shape) if old in self.varying else 0
        return self.b.expand(self.value(old), range(1, 1 + missing)) if missing else self.value(old)

    def copy_body(self) -> None:
        """Checks for NaN guard nothing, so they go last, where they part no fused operations."""
        for op in sorted(self.body.ops, key=_checks_for_nan):
            self.b.where = op.where
            self.op(op)

    def rebuild(self, op: Op) -> list[Value]:
        if op.kind is not Kind.BUFFER and self.varying.isdisjoint(all_reads(op)):
            return super().rebuild(op)
        outs = self.for_all_rows(op)
        outs = self.row_by_row(op) if outs is None else outs
        self.varying.update(op.outs)
        return outs

    def for_all_rows(self, op: Op) -> list[Value] | None:
        b, first, out = self.b, self.value(op.args[0]), (op.outs or op.args)[0]
        match op.kind:
            case Kind.MAP if op.function in ("broadcast", "copy"):
                return [b.broadcast(self.aligned(op.args[0], out), self.shape(out))]
            case Kind.MAP if op.function == "cast":
                return [b.cast(first, out.dtype)]
            case Kind.MAP:
                return [b.map(op.function, *(self.aligned(arg, out) for arg in op.args))]
            case Kind.REDUCE:
                return [b.reduce(op.reduction.function, first, [k + 1 for k in op.reduction.axes])]
            case Kind.MATMUL:
                return [self.product(op.args[0], op.args[1], out)]
            case Kind.TRANSPOSE:
                return [b.transpose(first, [0, *(axis + 1 for axis in op.order)])]
            case Kind.RESHAPE:
                return [b.reshape(first, self.shape(out))]
            case Kind.BUFFER:
                contents = b.broadcast(self.aligned(op.args[0], out), self.shape(out))
                return [b.like(Kind.BUFFER, contents)]
            case Kind.SNAPSHOT | Kind.FREEZE:
                return [b.like(op.kind, first)]
            case Kind.ASSIGN:
                b.write(first, (), self.aligned(op.args[1], out), op.adds)
                return []
            case Kind.CHECK:
                b.check(self.holds_for_all(op), *op.failure)
                return []
            case Kind.VIEW | Kind.LOAD | Kind.STORE if (part := self.part(op)) is not None:
                if op.kind is Kind.STORE:
                    b.write(part, (), self.value(op.args[-1]), op.adds)
                    return []
                is_read = op.kind is Kind.LOAD and part.in_buffer
                return [b.like(Kind.SNAPSHOT, part) if is_read else part]
        return None

    def holds_for_all(self, check: Op) -> Value:
        b, (condition,) = self.b, check.args
        if _checks_for_nan(check) and condition.made_by("invert"):
            (test,) = condition.operands
            if test.made_by("isnan") and (total := test.operands[0]).kind is Kind.REDUCE:
                terms = self.value(total.operands[0])  # one sum is quicker than one for each row
                return b.negate(b.map("isnan", b.reduce("add", terms, range(len(terms.shape)))))
        return b.reduce("minimum", self.value(condition), [0])

    def product(self, left: Value, right: Value, out: Value) -> Value:
        b, first, second = self.b, self.value(left), self.value(right)
        if right not in self.varying:
            rows = functools.reduce(b.multiply, first.shape[:-1])
            flat = b.reshape(first, [rows, first.shape[-1]]) if len(left.shape) > 1 else first
            return b.reshape(b.matmul(flat, second), self.shape(out))
        if len(right.shape) == 2:
            return b.reduce("add", b.multiply(b.expand(first, [len(first.shape)]), second), [1])
        if left not in self.varying:
            return b.matmul(second, b.transpose(first))
        return b.reduce("add", b.multiply(first, self.aligned(right, left)), [2])

    def part(self, op: Op) -> Value | None:
        """The view that holds what the operation meets in all the rows, if there is one."""
        b, array, (spec, starts) = self.b, self.value(op.args[0]), _subscripts(op)
        shape = self.values(op.outs[0].shape) if op.outs else []
        if op.args[0] in self.varying:
            if not self.varying.isdisjoint(starts):
                return None
            return b.view(array, [ALL, *spec], self.values(starts), [self.length, *shape])
        if (moving := _row_start(op, self.body)) is None:
            return None
        firsts, start = self.values(starts), ZERO
        for symbol, weight in linear.terms(starts[moving]).items():
            term = self.first if symbol is self.body.params[0] else self.value(symbol or ONE)
            start = b.add(start, b.multiply(const(weight), term))
        firsts[moving] = start
        place = [k for k, entry in enumerate(spec) if entry not in (ALL, NEW)][moving]
        axis = sum(entry != AT for entry in spec[:place])
        shape.insert(axis, self.length)
        view = b.view(array, [*spec[:place], 1, *spec[place + 1 :]], firsts, shape)
        return b.transpose(view, [axis, *(k for k in range(len(shape)) if k != axis)])

    def row_by_row(self, op: Op) -> list[Value]:
        b, single = self.b, Rewriter(self.b)
        buffers, single.new = [self.buffer(out) for out in op.outs], dict(self.new)
        with b.each([self.length]) as index:
            for old in dict.fromkeys(all_reads(op)):
                if old in self.varying:
                    single.new[old] = b.row(self.value(old), index)
            single.new[self.body.params[0]] = b.add(self.first, index[0])
            for buffer, out in zip(buffers, single.rebuild(op), strict=True):
                b.write(buffer, index, out)
        return [b.like(Kind.FREEZE, buffer) for buffer in buffers]
