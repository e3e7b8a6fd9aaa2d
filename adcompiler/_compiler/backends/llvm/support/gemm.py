"""The entry to a matrix product: picks a method, and shares the work among threads.

The method and the cuts along k follow from the operands alone. Only the cuts of C depend on the
number of threads, and no method's order of summation depends on those.
"""

from adcompiler._compiler.backends.llvm.builder import (
    NULL,
    Function,
    Module,
    Reg,
    literal,
    symbol,
)
from adcompiler._compiler.backends.llvm.support import gemm_tiles, gemm_vectors
from adcompiler._compiler.backends.llvm.support.matrices import (
    PRODUCT_TYPES,
    Matrix,
    Product,
    define_copy,
    write_results,
)
from adcompiler._compiler.backends.llvm.support.tiling import DEPTH, Tiling

# Work is counted in vector multiply-adds, of which a core does about two a cycle.
_WORK_PER_TASK = 16_000
# Above this much work for each thread, finer tasks even out threads that run at different speeds.
_WORK_PER_LONG_TASK = 8_000_000
# Up to this many scalar multiply-adds, setting up tiles costs more than it saves.
_TINY = 64
# A C this small with a long k is summed in slices of k.
_SMALL_RESULT = 4096
_MOST_SLICES = 16

# A job is a product, then its method, the size of one task, the tasks across and down C, the
# distance between the slices' results, and whether a task has failed.
_JOB_TYPES = [*PRODUCT_TYPES, "ptr", "i64", "i64", "i64", "i64", "i64", "i64", "i32"]


def module_text(name: str, tiling: Tiling) -> str:
    module = Module()
    for define in define_copy, gemm_tiles.define_routines, gemm_vectors.define_routines, _task:
        define(module, tiling)
    _entry(module, name, tiling)
    return module.text()


def _entry(module: Module, name: str, tiling: Tiling) -> None:
    f = Function(module, [*PRODUCT_TYPES[:-1], "i32"], tiling.element)
    job = f.alloca(f"[{len(_JOB_TYPES)} x i64]")
    given = Product.from_values([*f.arguments[:-1], ~f.arguments[-1].equals(0)])
    m, n, k, _, _, c, _ = given
    overlaps_itself = (c.row.equals(0) & (m > 1)) | (c.col.equals(0) & (n > 1))
    f.return_if((m * n * k <= _TINY) | overlaps_itself, lambda: _run(f, symbol("dots"), given))

    product, method, work = _plan(f, tiling, given)
    f.return_if(work < 2 * _WORK_PER_TASK, lambda: _run(f, method, product))
    f.ret(_share(f, tiling, product, method, work, job))
    f.define(name, "i32")


def _run(f: Function, method: Reg, product: Product) -> Reg:
    return f.call_address("i32", method, *product.values)


def _plan(f: Function, tiling: Tiling, given: Product) -> tuple[Product, Reg, Reg]:
    """The product or its transpose, the method for it, and about how much work that is."""
    has_vector = given.m.equals(1) | given.n.equals(1)
    length = given.m * given.n
    matrix = given.a.replaced_if(given.m.equals(1), given.b.T)
    by_rows = matrix.row.equals(1) & (length >= tiling.lanes)
    # `row_sums` wants the vector on the left, and `dots` on the right.
    flips_vector = f.select(by_rows, given.n, given.m).equals(1)
    vector_method = f.select(by_rows, symbol("row_sums"), symbol("dots"))
    # Waiting for the matrix to load takes several times as long as the arithmetic.
    vector_work = length * given.k * 4 // tiling.lanes

    direct, flipped = _tile_work(f, tiling, given), _tile_work(f, tiling, given.T)
    return (
        given.transposed_if(f.select(has_vector, flips_vector, flipped < direct)),
        f.select(has_vector, vector_method, symbol("tiles")),
        f.select(has_vector, vector_work, direct.at_most(flipped)),
    )


def _tile_work(f: Function, tiling: Tiling, product: Product) -> Reg:
    m, n, k, _, b, c, _ = product
    vectors, narrow = n.ceil_div(tiling.lanes).at_least(tiling.fewest_vectors), n < tiling.lanes
    packing = f.select(narrow | ~b.col.equals(1), k * n, 0)
    staging = f.select(narrow | ~c.col.equals(1), m * n * k.ceil_div(DEPTH) * 2, 0)
    return m.round_up(tiling.rows) * vectors * k + packing + staging


def _share(f: Function, tiling: Tiling, product: Product, method: Reg, work: Reg, job: Reg) -> Reg:
    m, n, k, _, _, c, accumulate = product
    affordable = work // _WORK_PER_TASK
    is_deep = (m * n <= _SMALL_RESULT) & (k >= m.at_least(n) * 8)
    even_slices = affordable.at_most(k // (DEPTH * 3 // 2)).at_most(_MOST_SLICES) & -2
    slices = f.select(is_deep, even_slices.at_least(1), 1)
    sliced = slices > 1

    limit = f.module.external("ad_thread_limit")
    threads = f.op("i64", 1, f"load atomic i64, {limit} monotonic, align 8")
    rounds = (work // (threads * _WORK_PER_LONG_TASK)).at_least(1).at_most(4)
    parts = (affordable.at_most(threads * rounds) // slices).at_least(1)
    rows, columns = _cut(f, tiling, m, n, parts)
    # The last task across takes the remainder, so none is narrower than a vector.
    across, down = (n - tiling.lanes).at_least(0) // columns + 1, m.ceil_div(rows)

    slice_size = (m * n).round_up(128 // tiling.element_bytes)
    with f.when(sliced, NULL) as allocation:
        allocation.updated = [f.call("ptr", "malloc", slices * slice_size * tiling.element_bytes)]
    partial = Matrix.by_rows(allocation.values[0], n)
    f.return_if(sliced & partial.data.equals(NULL), lambda: literal("i32", 1))

    shared = product._replace(c=c.replaced_if(sliced, partial), accumulate=accumulate & ~sliced)
    cuts = rows, columns, k.ceil_div(slices), across, down, slice_size
    for index, value in enumerate([*shared.values, method, *cuts, literal("i32", 0)]):
        f.store(value, _field(f, job, index))
    f.call("void", "ad_parallel", symbol("task"), job, across * down * slices)

    with f.when(sliced):
        with f.loop(0, m) as (i, _), f.loop(0, n) as (j, _):
            first = partial.at(i, j)
            with f.loop(0, slices, carried=[f.constant(f.pointee, 0)]) as (s, total):
                total.updated = [total.values[0] + (first + s * slice_size).load()]
            write_results(f, total.values, [c.at(i, j)], accumulate)
        f.call("void", "free", partial.data)
    return f.load("i32", _field(f, job, len(_JOB_TYPES) - 1))


def _cut(f: Function, tiling: Tiling, m: Reg, n: Reg, parts: Reg) -> tuple[Reg, Reg]:
    """The size of one of `parts` blocks of C: squarish, but rather tall, as each packs its B."""
    with f.loop(2, parts + 1, carried=[literal("i64", 1)]) as (count, best):
        suits = (parts % count).equals(0) & (count * count * m <= parts * n * 2)
        best.updated = [f.select(suits, count, best.values[0])]
    [across] = best.values
    rows = m.ceil_div(parts // across).round_up(tiling.rows)
    return rows, n.ceil_div(across).round_up(tiling.lanes)


def _field(f: Function, job: Reg, index: int) -> Reg:
    return f.offset(job, index, "i64")


def _task(module: Module, tiling: Tiling) -> None:
    f = Function(module, ["ptr", "i64"], tiling.element)
    job, index = f.arguments
    fields = [f.load(type, _field(f, job, i)) for i, type in enumerate(_JOB_TYPES[:-1])]
    m, n, k, a, b, c, accumulate = Product.from_values(fields)
    method, rows, columns, depth, across, down, slice_size = fields[len(PRODUCT_TYPES) :]
    column, row, part = index % across, index // across % down, index // across // down
    i, j, p = row * rows, column * columns, part * depth
    block = Product(
        (m - i).at_most(rows),
        f.select(column.equals(across - 1), n - j, columns),
        (k - p).at_most(depth),
        a.starting_at(i, p),
        b.starting_at(p, j),
        c._replace(data=c.at(i, j) + part * slice_size),
        accumulate,
    )
    status = _run(f, method, block)
    with f.when(~status.equals(0)):
        f.op("i32", 1, f"atomicrmw or {_field(f, job, len(_JOB_TYPES) - 1)}, {status} monotonic")
    f.ret()
    f.define("task", "internal void")
