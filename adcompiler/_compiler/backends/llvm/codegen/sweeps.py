"""One pass over a matrix that two products read, as in `f(A @ x) @ A`.

The cluster that computes `f` takes its rows in blocks that fit in the cache. It makes a block's
part of the first product before it runs, and adds its part of the second afterwards.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from adcompiler._compiler.backends.llvm.builder import (
    Function,
    Int,
    Reg,
    literal,
    reg,
    stored_element,
)
from adcompiler._compiler.backends.llvm.codegen.accesses import Accesses
from adcompiler._compiler.backends.llvm.codegen.frame import OUT_OF_MEMORY, Frame
from adcompiler._compiler.backends.llvm.codegen.fusion import Cluster, Sweep
from adcompiler._compiler.backends.llvm.runtime.sharing import MOST_CHUNKS
from adcompiler._compiler.ir.nodes import I64, ONE, Kind, Op, Value

_BLOCK_BYTES = 2**18
_LEAST_ROWS = 64  # of a chunk, each of which has its own partial sum
# A shorter or wider matrix is one block, and then each product shares its own work among threads.
_SHORTEST, _WIDEST = 256, 8192


def join_products(actions: list[Op | Cluster], accesses: Accesses) -> list[Op | Cluster]:
    """Moves pairs of products into the clusters that lie between them."""
    for cluster in [each for each in actions if isinstance(each, Cluster)]:
        if len(cluster.shape) == 1 and not any(op.inner_loop for op in cluster.ops):
            actions = _joined(actions, cluster, accesses)
    return actions


def _factors(action: Op | Cluster) -> tuple[Value, Value, bool] | None:
    """A product's matrix and vector, and whether it sums along the rows or down the columns."""
    if isinstance(action, Cluster) or action.kind not in (Kind.MATMUL, Kind.GEMM):
        return None
    left, right = action.args[-2:]
    if len(left.shape) == len(right.shape) or not left.is_float:
        return None
    matrix, vector, along = (left, right, True) if len(left.shape) == 2 else (right, left, False)
    if matrix.kind is Kind.TRANSPOSE:
        matrix, along = matrix.operands[0], not along
    is_tall = matrix.shape[0].const is None or matrix.shape[0].const >= _SHORTEST
    return (matrix, vector, along) if matrix.dense and is_tall and ONE not in matrix.shape else None


def _joined(
    actions: list[Op | Cluster], cluster: Cluster, accesses: Accesses
) -> list[Op | Cluster]:
    operands = dict.fromkeys(arg for op in cluster.ops for arg in op.args)
    for first in (arg.op for arg in operands if arg.op and arg.kind is Kind.MATMUL):
        if first not in actions[: (here := actions.index(cluster))]:
            continue
        matrix, vector, along = _factors(first) or (ONE, ONE, False)
        if not along or not _can_wait(
            first, actions[actions.index(first) + 1 : here + 1], accesses
        ):
            continue
        for second in actions[here + 1 :]:
            other, weights, along = _factors(second) or (ONE, ONE, True)
            if other is matrix and not along and weights in cluster.stored:
                assert isinstance(second, Op)
                total, rest = _total_of(second, matrix)
                cluster.sweep = Sweep(matrix, vector, first.outs[0], weights, total)
                changes: dict[Op | Cluster, list[Op | Cluster]] = {first: [], second: rest}
                return [new for action in actions for new in changes.get(action, [action])]
    return actions


def _can_wait(product: Op, passed: list[Op | Cluster], accesses: Accesses) -> bool:
    """Whether only the last of these needs its result, and none changes its operands."""
    read = {access.resource for access in accesses.touched(product)}
    for action in passed:
        for op in action.work if isinstance(action, Cluster) else [action]:
            if action is not passed[-1] and product.outs[0] in accesses.reads(op):
                return False
            if any(each.writes and each.resource in read for each in accesses.touched(op)):
                return False
    return True


def _total_of(product: Op, matrix: Value) -> tuple[Value, list[Op | Cluster]]:
    """The second product's value, and what then puts that in the buffer that it was to go to."""
    if product.kind is Kind.MATMUL:
        return product.outs[0], []
    target, total = product.args[0], Value(matrix.dtype, matrix.shape[1:])
    write = Op(Kind.ASSIGN, [target, total], [], product.adds, (), product.where)
    return total, [write if target.is_small else Cluster(target.shape, ops=[write])]


class Blocks:
    """Writes a sweep: `blocks` in its kernel, and the rest around the launch."""

    def __init__(self, frame: Frame, sweep: Sweep) -> None:
        self.frame, self.sweep, f = frame, sweep, frame.f
        self.gemm = f"ad_gemm_f{8 * sweep.matrix.dtype.itemsize}"
        self.rows, self.columns = map(reg, frame.integers(sweep.matrix.shape))
        self.matrix, self.vector = frame.memory(sweep.matrix), frame.memory(sweep.vector)
        is_short = f.binary("icmp slt", self.rows, _SHORTEST)
        is_whole = f.binary("or", is_short, f.binary("icmp sgt", self.columns, _WIDEST))
        whole = f.binary("add", self.rows, 1)
        width = f.intrinsic("smax", self.columns, reg(1))
        fitting = f.binary("udiv", reg(_BLOCK_BYTES // sweep.matrix.dtype.itemsize), width)
        self.height = f.select(is_whole, whole, f.binary("and", f.binary("add", fitting, 15), -16))
        self.granule = f.select(is_whole, whole, _LEAST_ROWS)
        chunks = f.binary("add", f.binary("udiv", self.rows, self.granule), 1)
        frame.define(count := Value(I64), f.intrinsic("smin", chunks, reg(MOST_CHUNKS)))
        self.partials = Value(sweep.matrix.dtype, [count, sweep.matrix.shape[1]])
        frame.allocate(self.partials)
        frame.allocate(sweep.dots)
        self.failed = f.words([0])

    @contextmanager
    def blocks(
        self, f: Function, outer: Callable[[Int], Int], chunk: Reg, first: Int, last: Int
    ) -> Iterator[tuple[Int, Int]]:
        """Loops over a chunk's blocks of rows. `outer` brings a register into the kernel."""
        frame, sweep, element = self.frame, self.sweep, stored_element(self.matrix.dtype)
        height, columns = outer(self.height), outer(self.columns)
        down, across = map(outer, self.matrix.strides)

        def at(data: Reg, count: Int) -> Reg:
            return f.offset(reg(outer(data)), count, element)

        def multiply(*operands: Int) -> None:
            with f.unless(f.binary("icmp eq", f.call("i32", self.gemm, *operands), 0)):
                f.store(reg(1), reg(outer(self.failed)))

        with f.counting(first, last, height) as top:
            bottom = f.intrinsic("smin", f.binary("add", top, height), reg(last))
            count, block = (
                f.sub(bottom, top),
                (at(self.matrix.data, f.mul(top, down)), down, across),
            )
            vector = at(self.vector.data, 0), outer(self.vector.strides[0]), 0
            dots = at(frame.memory(sweep.dots).data, top), 1, 0
            multiply(count, 1, columns, *block, *vector, *dots, literal("i32", 0))
            yield top, bottom
            weights = at(frame.memory(sweep.weights).data, top), 0, 1
            partial = at(frame.memory(self.partials).data, f.mul(chunk, columns)), 0, 1
            adds = f.convert("zext", f.binary("icmp ne", top, first), "i32")
            multiply(1, columns, count, *weights, *block, *partial, adds)

    def finish(self, chunks: Reg) -> None:
        """Sums the chunks' parts, as their product with ones."""
        frame, f, total = self.frame, self.frame.f, self.sweep.total
        frame.require(f.binary("icmp eq", f.load("i64", self.failed), 0), OUT_OF_MEMORY)
        ones = f.words([literal(stored_element(total.dtype), 1)]), 0, 0
        partials = frame.memory(self.partials).data, self.columns, 1
        sizes = 1, self.columns, f.intrinsic("smin", chunks, self.rows)
        result = frame.allocate(total).data, 0, 1
        status = f.call("i32", self.gemm, *sizes, *ones, *partials, *result, literal("i32", 0))
        frame.require(f.binary("icmp eq", status, 0), OUT_OF_MEMORY)
        frame.release(self.partials)
