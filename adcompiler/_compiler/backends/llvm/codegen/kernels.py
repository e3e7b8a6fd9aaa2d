"""Writes a cluster as a function of its own: a nest of loops whose innermost is vectorised.

A cluster is a group of array operations that are fused. A kernel takes its operands in a block
of words, and the number of the chunk of one axis that it is to compute.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import cached_property, partial

import numpy as np

from adcompiler._compiler.backends.llvm import machine
from adcompiler._compiler.backends.llvm.builder import (
    Function,
    Int,
    Reg,
    Variable,
    element_of,
    literal,
    reg,
    stored_element,
    symbol,
    vector_literal,
)
from adcompiler._compiler.backends.llvm.codegen import elements
from adcompiler._compiler.backends.llvm.codegen.frame import RAISED, Frame
from adcompiler._compiler.backends.llvm.codegen.fusion import Cluster, arithmetic_cost
from adcompiler._compiler.backends.llvm.codegen.memory import Memory, from_stored, to_stored
from adcompiler._compiler.backends.llvm.codegen.sparse_rows import sparse_weights
from adcompiler._compiler.backends.llvm.codegen.sweeps import Blocks
from adcompiler._compiler.backends.llvm.runtime.sharing import LEAST_SHARED_WORK, MOST_CHUNKS
from adcompiler._compiler.ir.functions import identity
from adcompiler._compiler.ir.nodes import F32, F64, ONE, Kind, Op, Value, const
from adcompiler._dataclasses import dataclass

_LONGEST_UNROLLED = 16  # a constant innermost length up to this is one vector
_BAND_ROWS = 16  # sums down columns stay in registers over this many rows
_MEMORY_BOUND_COST = 8  # a kernel that costs no more for each element mostly waits for memory
_LONG_COST = 80  # three elementary functions, and some arithmetic
_PAIR_COST, _ROWS_ABREAST = 12, 4
_BYTES_AHEAD, _LINE_BYTES = 1024, 64
_BRIEF_WORK = 4096  # a kernel with less is called directly, and not charged to the budget of work
_LEAST_COLUMNS = 64  # of a chunk of the innermost axis


@dataclass(eq=False)
class _StridedArray:
    """An array as a kernel walks it: one stride for each loop."""

    memory: Memory
    strides: list[Int]
    is_output: bool = False

    @property
    def is_scattered(self) -> bool:
        """Whether the lanes of a vector are apart in memory."""
        return self.strides[-1] not in (0, 1)


@dataclass(eq=False)
class _Reduction:
    """A reduction. It goes to a stream, or to one partial result for each chunk."""

    op: Op
    dtype: np.dtype  # of the accumulator
    stream: _StridedArray | None
    result: Value  # the output, or a wider array that is rounded to it afterwards
    accumulator: Variable | None = None

    @property
    def function(self) -> str:
        return str(self.op.reduction.function)

    def is_along(self, axis: int) -> bool:
        return axis >= 0 and self.stream is not None and self.stream.strides[axis] == 0

    def start(self, lanes: int) -> Reg:
        return literal(element_of(self.dtype), identity(self.function, self.dtype), lanes)


def copy(frame: Frame, target: Memory, like: Value, source: Value) -> Memory:
    """Fills memory that has the shape of `like`."""
    if like.is_small:
        sizes = [dim.const for dim in like.shape]
        target.store_all(frame.f, sizes, frame.vector(source, like.shape))
        return target
    stand_in = Value(like.dtype, like.shape)
    frame.bind(stand_in, target)
    run(frame, Cluster(like.shape, ops=[Op(Kind.ASSIGN, [stand_in, source], [], False)]))
    target.storage.users -= 1
    return target


def run(frame: Frame, cluster: Cluster) -> None:
    sweep = Blocks(frame, cluster.sweep) if cluster.sweep else None
    nest = _Nest(frame, cluster)
    f, kernel = frame.f, _Kernel(frame, nest, sweep)
    name = f.module.share(kernel.write())
    operands = f.words([0, *kernel.captured])
    work = f.mul(f.product(nest.dims), max(nest.cost * nest.widest // 8, 1))
    length: Int = 1
    granule: Int = 1
    if nest.split is not None:
        is_innermost = nest.split == len(nest.dims) - 1
        length, granule = nest.dims[nest.split], _LEAST_COLUMNS if is_innermost else 1
    if sweep is not None:
        work, granule = f.add(work, f.product([sweep.rows, sweep.columns, 2])), sweep.granule
    if any(op.inner_loop for op in cluster.ops):
        # A ufunc's loop takes the GIL to warn, so it must be free before other threads run one.
        with f.unless(f.binary("icmp ult", work, LEAST_SHARED_WORK)):
            frame.require(f.binary("icmp eq", frame.runtime("i32", "ad_poll"), 0), RAISED)
    results = {total: f.variable(element_of(total.dtype)) for total in kernel.partials}
    with ExitStack() as unless_brief:
        if frame.block.loop_depth and sweep is None:  # where a launch would cost more than the work
            with f.unless(f.binary("icmp uge", work, _BRIEF_WORK), likely=False):
                f.store(length, operands)
                f.call("void", name, operands, 0)
                for total, result in results.items():
                    result.set(f.load(result.element, kernel.partials[total]))
            unless_brief.enter_context(f.unless(f.binary("icmp ult", work, _BRIEF_WORK)))
        parallel = f.module.declare("ad_parallel", "void", ["ptr", "ptr", "i64"])
        launch = parallel, symbol(name), operands, length, granule, work
        chunks = frame.runtime("i64", "ad_launch", *launch)
        frame.require(f.binary("icmp sgt", chunks, 0), RAISED)
        for total, result in results.items():
            result.set(f.call(result.element, _combiner(f, total), kernel.partials[total], chunks))
    if sweep is not None:
        sweep.finish(chunks)
    for total, result in results.items():
        (out,) = total.op.outs
        frame.define(out, elements.cast(f, result.get(), total.dtype, out.dtype))
    for total in nest.totals.values():
        if total.result is not total.op.outs[0]:
            rounding = Op(Kind.MAP, [total.result], [], "cast")
            rounding.outs = total.op.outs
            run(frame, Cluster(total.result.shape, ops=[rounding], stored=rounding.outs))
            frame.release(total.result)


def _combiner(caller: Function, total: _Reduction) -> str:
    f, element = Function(caller.module, ["ptr", "i64"]), element_of(total.dtype)
    (partials, count), result = f.arguments, f.variable_from(total.start(1))
    with f.counting(0, count) as chunk:
        part = f.load(element, f.offset(partials, chunk, "i64"))
        result.set(elements.apply(f, total.function, total.dtype, result.get(), part))
    f.ret(result.get())
    return caller.module.share(f, element)


def _uniform(value: Value) -> Value | None:
    """The scalar that all its elements equal."""
    if value.made_by("broadcast"):
        value = value.operands[0]
    return None if value.shape else value


class _Nest:
    """Allocates a cluster's results, and chooses its loops."""

    def __init__(self, frame: Frame, cluster: Cluster) -> None:
        self.frame, self.cluster = frame, cluster
        self.axes = [axis for axis, dim in enumerate(cluster.shape) if dim is not ONE]
        self.dims = frame.integers([cluster.shape[axis] for axis in self.axes])
        self.streams: dict[tuple[object, ...], _StridedArray] = {}
        self.arrays: dict[Value, _StridedArray] = {}
        self.totals: dict[Op, _Reduction] = {}
        made = {out for op in cluster.ops for out in op.outs}
        for op in cluster.ops:
            for arg in op.args:
                if arg not in made and _uniform(arg) is None:
                    self.arrays[arg] = self.stream(frame.memory(arg), arg.shape)
            if op.kind is Kind.ASSIGN:
                self.arrays[op.args[0]].is_output = True
            elif op.kind is Kind.REDUCE:
                self.totals[op] = self.total(op)
        for value in cluster.stored:
            self.arrays[value] = self.stream(frame.allocate(value), value.shape)
            self.arrays[value].is_output = True
        values = [v for op in cluster.ops for v in (*op.args, *op.outs)]
        self.widest = max(4, *(value.dtype.itemsize for value in values))
        self.cost = sum(map(arithmetic_cost, cluster.ops)) + 2 * len(self.streams)
        self.merge_axes()
        self.order_axes()
        self.is_unrolled = isinstance(self.dims[-1], int) and 0 < self.dims[-1] <= _LONGEST_UNROLLED
        weights = (self.arrays[x] for x in sparse_weights(cluster) if x in self.arrays)
        self.row_weight = next((each for each in weights if each.strides[-1] == 0), None)
        outputs = [total.stream for total in self.totals.values() if total.stream]
        splittable = range(len(self.dims) - self.is_unrolled)
        self.split = next((a for a in splittable if all(s.strides[a] != 0 for s in outputs)), None)

    @cached_property
    def is_all_pairs(self) -> bool:
        """Whether it only reduces a little arithmetic on each row of one array and of another."""
        if len(self.dims) < 3 or self.row_weight or self.cost > _PAIR_COST or not self.totals:
            return False
        *inputs, output = sorted(self.streams.values(), key=lambda each: each.is_output)
        is_by_row = output.is_output and output.strides[-1] == 0 and 0 not in output.strides[:-1]
        is_alone = len(self.totals) == 1 and not any(x.is_output or x.is_scattered for x in inputs)
        return is_by_row and is_alone and any(each.strides[-2] == 0 for each in inputs)

    def stream(self, memory: Memory, shape: Sequence[Value]) -> _StridedArray:
        missing = len(self.cluster.shape) - len(shape)
        strides = [
            0 if axis < missing or shape[axis - missing] is ONE else memory.strides[axis - missing]
            for axis in self.axes
        ]
        key: tuple[object, ...] = memory.data, *strides
        if memory.dense:  # then the strides follow from the shape, whichever registers hold them
            key = memory.data, *(stride == 0 for stride in strides), "dense"
        return self.streams.setdefault(key, _StridedArray(memory, strides))

    def total(self, op: Op) -> _Reduction:
        (out,), (function, axes) = op.outs, op.reduction
        dtype = F64 if (function, out.dtype) == ("add", F32) else out.dtype
        if out.static_size == 1:
            return _Reduction(op, dtype, None, out)
        if dtype != out.dtype and axes[0] < len(out.shape):
            out = Value(dtype, out.shape)
        memory = self.frame.allocate(out)
        kept = iter(memory.strides)
        strides = [0 if axis in axes else next(kept) for axis in range(len(self.cluster.shape))]
        stream = _StridedArray(memory, [strides[axis] for axis in self.axes], is_output=True)
        self.streams[(op,)] = stream
        return _Reduction(op, dtype, stream, out)

    def merge_axes(self) -> None:
        streams = self.streams.values()
        for axis in reversed(range(len(self.dims) - 1)):
            zeros = [(s, s.strides[axis : axis + 2].count(0)) for s in streams]
            if all(count == 2 or (count == 0 and s.memory.dense) for s, count in zeros):
                self.dims[axis : axis + 2] = [self.frame.f.product(self.dims[axis : axis + 2])]
                for stream in streams:
                    del stream.strides[axis]
        if not self.dims:
            self.dims = [1]
            for stream in streams:
                stream.strides = [1]

    def order_axes(self) -> None:
        """Puts last the axis along which the fewest lanes have to be gathered or scattered."""

        def penalty(axis: int) -> int:
            return sum(
                1 + s.is_output for s in self.streams.values() if s.strides[axis] not in (0, 1)
            )

        inner = min(reversed(range(len(self.dims))), key=penalty)
        self.move_axis(inner, len(self.dims))
        # A transposed array is read in bands, along the axis that fills its cache lines.
        scattered = (s.strides for s in self.streams.values() if s.is_scattered)
        across = next((strides.index(1) for strides in scattered if 1 in strides), None)
        self.is_transposing = across is not None
        if across is not None:
            self.move_axis(across, len(self.dims) - 2)

    def move_axis(self, source: int, target: int) -> None:
        for items in (self.dims, *(stream.strides for stream in self.streams.values())):
            items.insert(target, items.pop(source))


class _Kernel:
    def __init__(self, frame: Frame, nest: _Nest, sweep: Blocks | None) -> None:
        self.frame, self.nest, self.sweep = frame, nest, sweep
        self.f = Function(frame.f.module, ["ptr", "i64"])
        self.f.inlines_maths = elements.is_worth_inlining(nest.cluster.ops)
        self.top = self.f.bookmark()
        self.captured: dict[Reg, Reg] = {}
        self.partials: dict[_Reduction, Reg] = {}
        self.rows: dict[_StridedArray, Reg] = {}
        self.lanes = machine.vector_bits() // 8 // nest.widest
        # A long calculation fills the processor's queues, which then reach neither the next vector
        # nor its memory. So it takes two vectors at once, and asks for memory ahead.
        self.is_long = (
            nest.cost >= _LONG_COST and len(nest.dims) == 1 and not frame.block.loop_depth
        )
        if self.is_long and machine.vector_bits() == 512:
            self.lanes *= 2
        if nest.is_unrolled:
            assert isinstance(nest.dims[-1], int)
            self.lanes = nest.dims[-1]
        # A second copy of the body, for the end of a row, takes time to compile. It pays where
        # masks are slow, and where there is little to do but wait for memory.
        self.has_tail = machine.vector_bits() < 512 or nest.cost <= _MEMORY_BOUND_COST
        self.has_tail |= any(stream.is_scattered for stream in nest.streams.values())
        self.remaining: Int = self.lanes  # the elements left in the row, where there is a mask

    def capture(self, outer: Reg) -> Reg:
        if outer.is_constant:
            return outer
        if outer not in self.captured:
            with self.f.at(self.top):
                address = self.f.offset(self.f.arguments[0], 8 + 8 * len(self.captured))
                self.captured[outer] = self.f.load(outer.element, address)
        return self.captured[outer]

    def integer(self, outer: Int) -> Int:
        return outer if isinstance(outer, int) else self.capture(outer)

    def write(self) -> Function:
        f, nest, chunk = self.f, self.nest, self.f.arguments[1]
        bounds: list[tuple[Int, Int]] = [(0, self.integer(dim)) for dim in nest.dims]
        if nest.split is not None:
            span = f.load("i64", f.arguments[0])
            first = f.binary("mul", chunk, span)
            last = f.intrinsic("smin", f.binary("add", first, span), reg(bounds[nest.split][1]))
            bounds[nest.split] = first, last
        whole = [total for total in nest.totals.values() if total.stream is None]
        by_row = [t for t in nest.totals.values() if t.stream and t.stream.strides[-1] == 0]
        self.prepare_outputs()
        self.open(whole)
        # Sums down columns stay in registers over a band of rows.
        columns = [total for total in nest.totals.values() if total.is_along(len(bounds) - 2)]
        is_banded = (columns or nest.is_transposing) and not (by_row or nest.row_weight)
        with ExitStack() as loops:
            if self.sweep is not None:
                blocks = self.sweep.blocks(f, self.integer, chunk, *bounds[0])
                bounds[0] = loops.enter_context(blocks)
            outer = bounds[: -2 if is_banded or nest.is_all_pairs else -1]
            index = [loops.enter_context(f.counting(*pair)) for pair in outer]
            if nest.is_all_pairs:
                self.rows_abreast(by_row[0], index, *bounds[-2:])
            elif is_banded:
                band = loops.enter_context(f.counting(*bounds[-2], _BAND_ROWS))
                rows = (
                    band,
                    f.intrinsic("smin", f.binary("add", band, _BAND_ROWS), reg(bounds[-2][1])),
                )
                self.row(*bounds[-1], partial(self.band, columns, index, rows))
            else:
                self.move_to(index)
                self.open(by_row)
                with self.unless_weightless():
                    self.row(*bounds[-1], self.body)
                for total in by_row:
                    self.finish_row(total)
        for total in whole:
            self.partials[total] = self.frame.f.alloca(f"[{MOST_CHUNKS} x i64]")
            f.store(self.close(total), f.offset(self.capture(self.partials[total]), chunk, "i64"))
        f.ret()
        return f

    def unless_weightless(self) -> AbstractContextManager[None]:
        if (stream := self.nest.row_weight) is None:
            return nullcontext()
        weight = self.f.load(stored_element(stream.memory.dtype), self.rows[stream])
        return self.f.unless(self.f.binary("fcmp oeq", weight, weight.constant(0)))

    def move_to(self, index: Sequence[Int]) -> None:
        for stream in self.nest.streams.values():
            offset = self.f.dot(index, map(self.integer, stream.strides[:-1]))
            element = stored_element(stream.memory.dtype)
            self.rows[stream] = self.f.offset(self.capture(stream.memory.data), offset, element)

    def band(
        self,
        totals: list[_Reduction],
        index: list[Reg],
        rows: tuple[Reg, Reg],
        column: Int,
        mask: Reg | None,
    ) -> None:
        self.open(totals)
        with self.f.counting(*rows) as row:
            self.move_to([*index, row])
            self.body(column, mask)
        self.move_to([*index, rows[0]])
        for total in totals:
            assert total.stream is not None and total.accumulator is not None
            dtype = total.result.dtype
            part = elements.cast(self.f, total.accumulator.get(), total.dtype, dtype)
            before = self.load(total.stream, column, mask)
            self.store(
                total.stream,
                column,
                mask,
                elements.apply(self.f, total.function, dtype, before, part),
            )

    def rows_abreast(
        self, total: _Reduction, index: list[Reg], rows: tuple[Int, Int], columns: tuple[Int, Int]
    ) -> None:
        """A few rows share one loop, and what it reads. At the end the last row is repeated."""
        f, states = self.f, list[tuple[dict[_StridedArray, Reg], Variable | None]]()

        def each_row() -> Iterator[None]:
            for self.rows, total.accumulator in states:
                yield

        def visit(column: Int, mask: Reg | None) -> None:
            for _ in each_row():
                self.body(column, mask)

        with f.counting(*rows, _ROWS_ABREAST) as top:
            for k in range(_ROWS_ABREAST):
                self.move_to(
                    [*index, f.intrinsic("smin", reg(f.add(top, k)), reg(f.sub(rows[1], 1)))]
                )
                self.open([total])
                states.append((dict(self.rows), total.accumulator))
            self.row(*columns, visit)
            for _ in each_row():
                self.finish_row(total)

    def prepare_outputs(self) -> None:
        """Reductions along outer axes accumulate in their results, which start as the identity."""
        for total in self.nest.totals.values():
            if total.stream is not None and 0 in total.stream.strides[:-1]:
                out = total.result
                start = const(identity(total.function, out.dtype), out.dtype)
                copy(self.frame, total.stream.memory, out, start)

    def open(self, totals: list[_Reduction]) -> None:
        for total in totals:
            total.accumulator = self.f.variable_from(total.start(self.lanes))

    def close(self, total: _Reduction) -> Reg:
        assert total.accumulator is not None
        return elements.fold_lanes(self.f, total.function, total.dtype, total.accumulator.get())

    def finish_row(self, total: _Reduction) -> None:
        f, stream, dtype = self.f, total.stream, total.result.dtype
        assert stream is not None
        result = elements.cast(f, self.close(total), total.dtype, dtype)
        if 0 in stream.strides[:-1]:
            before = from_stored(f, f.load(stored_element(dtype), self.rows[stream]), dtype)
            result = elements.apply(f, total.function, dtype, before, result)
        f.store(to_stored(f, result), self.rows[stream])

    def row(self, first: Int, last: Int, visit: Callable[[Int, Reg | None], None]) -> None:
        f, lanes = self.f, self.lanes
        if self.nest.is_unrolled:
            return visit(0, None)
        if self.has_tail:
            rest = f.sub(last, f.binary("and", f.sub(last, first), lanes - 1))
            with f.counting(first, rest, lanes) as column:
                visit(column, None)
            with f.unless(f.binary("icmp eq", rest, last), likely=False):
                visit(rest, self.mask(f.sub(last, rest)))
            return
        with f.counting(first, last, lanes) as column:
            visit(column, self.mask(f.sub(last, column)))

    def mask(self, count: Int) -> Reg:
        f, element, self.remaining = self.f, f"i{8 * self.nest.widest}", count
        if element != "i64":
            count = f.convert("trunc", f.intrinsic("smin", reg(count), reg(self.lanes)), element)
        lanes = vector_literal(element, range(self.lanes))
        return f.binary("icmp slt", lanes, f.splat(reg(count), self.lanes))

    def body(self, column: Int, mask: Reg | None) -> None:
        """Writes go last: the scheduler lets them meet only reads of the very same elements."""
        f, nest = self.f, self.nest
        values: dict[Value, Reg] = {}
        contents: dict[_StridedArray, Reg] = {}

        def read(stream: _StridedArray) -> Reg:
            if stream not in contents:
                contents[stream] = self.load(stream, column, mask)
            return contents[stream]

        def operand(value: Value) -> Reg:
            if value in values:
                return values[value]
            if (scalar := _uniform(value)) is None:
                return read(nest.arrays[value])
            inner = self.capture(self.frame.scalar(scalar))
            with f.at(self.top):
                return values.setdefault(value, f.splat(inner, self.lanes))

        for op in nest.cluster.ops:
            if op.kind is Kind.ASSIGN:
                target, result = nest.arrays[op.args[0]], operand(op.args[1])
                if op.adds:
                    result = elements.apply(f, "add", op.args[0].dtype, read(target), result)
                contents[target] = result
            elif op.kind is Kind.REDUCE:
                self.accumulate(nest.totals[op], operand(op.args[0]), mask, read, contents)
            else:
                args = [operand(arg) for arg in op.args]
                values[op.outs[0]] = (
                    elements.evaluate(f, op, args) if op.kind is Kind.MAP else args[0]
                )
        for value in nest.cluster.stored:
            contents[nest.arrays[value]] = values[value]
        outputs = {stream: result for stream, result in contents.items() if stream.is_output}
        for each in f.masked_or_not(mask) if outputs and not self.has_tail else [mask]:
            for stream, result in outputs.items():
                self.store(stream, column, each, result)

    def accumulate(
        self,
        total: _Reduction,
        part: Reg,
        mask: Reg | None,
        read: Callable[[_StridedArray], Reg],
        contents: dict[_StridedArray, Reg],
    ) -> None:
        f, dtype, stream = self.f, total.op.outs[0].dtype, total.stream
        if total.accumulator is not None:
            before, part = total.accumulator.get(), elements.cast(f, part, dtype, total.dtype)
            after = elements.apply(f, total.function, total.dtype, before, part)
            total.accumulator.set(after if mask is None else f.select(mask, after, before))
        elif stream is not None:
            part = elements.cast(f, part, dtype, total.result.dtype)
            if 0 in stream.strides:
                part = elements.apply(f, total.function, total.result.dtype, read(stream), part)
            contents[stream] = part

    def address(self, stream: _StridedArray, column: Int) -> Reg:
        count = self.f.mul(column, self.integer(stream.strides[-1]))
        return self.f.offset(self.rows[stream], count, stored_element(stream.memory.dtype))

    def addresses(self, stream: _StridedArray, column: Int, mask: Reg | None) -> list[Reg]:
        """Of each lane, as gathers and scatters are slower. Those that are off repeat the last."""
        f, first, lanes = self.f, self.address(stream, column), list[Int](range(self.lanes))
        if mask is not None:
            last = reg(f.sub(self.remaining, 1))
            lanes[1:] = [f.intrinsic("smin", last, reg(lane)) for lane in lanes[1:]]
        stride, element = self.integer(stream.strides[-1]), stored_element(stream.memory.dtype)
        return [f.offset(first, f.mul(lane, stride), element) for lane in lanes]

    def load(self, stream: _StridedArray, column: Int, mask: Reg | None) -> Reg:
        f, lanes, dtype = self.f, self.lanes, stream.memory.dtype
        element = stored_element(dtype)
        if self.is_long and stream.strides[-1] == 1:
            for line in range(0, lanes * dtype.itemsize, _LINE_BYTES):
                f.prefetch(f.offset(self.address(stream, column), _BYTES_AHEAD + line))
        if stream.is_scattered:
            stored = f.join([f.load(element, at) for at in self.addresses(stream, column, mask)])
        elif stream.strides[-1] == 0:
            stored = f.splat(f.load(element, self.rows[stream]), lanes)
        elif mask is None:
            stored = f.load(element, self.address(stream, column), lanes)
        else:
            stored = f.load_lanes(element, self.address(stream, column), mask)
        return from_stored(f, stored, dtype)

    def store(self, stream: _StridedArray, column: Int, mask: Reg | None, value: Reg) -> None:
        f = self.f
        if stream.is_scattered:  # backwards, so that the last lane that is on has the last word
            stored, addresses = to_stored(f, value), self.addresses(stream, column, mask)
            for lane in reversed(range(self.lanes)):
                f.store(f.pick(stored, [lane]), addresses[lane])
        elif mask is None:
            f.store(to_stored(f, value), self.address(stream, column))
        else:
            f.store_lanes(value, self.address(stream, column), mask)
