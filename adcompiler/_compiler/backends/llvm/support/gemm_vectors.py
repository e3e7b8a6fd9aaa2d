"""Products with a vector on one thread. They use each element of the matrix once, so no tiles."""

from adcompiler._compiler.backends.llvm.builder import (
    Function,
    Module,
    Reg,
    literal,
)
from adcompiler._compiler.backends.llvm.support.matrices import (
    PRODUCT_TYPES,
    Matrix,
    Product,
    write_results,
)
from adcompiler._compiler.backends.llvm.support.tiling import Tiling

# Rows of the matrix that are read together. A tile's rows are a multiple of it.
_GROUP = 4
# Elements of the vector that are held on the stack.
_CHUNK = 2048


def define_routines(module: Module, tiling: Tiling) -> None:
    _dots(module, tiling)
    _row_sums(module, tiling)


def _dots(module: Module, tiling: Tiling) -> None:
    """Each element of C as a dot product. Right for any product, fast for contiguous rows of A."""
    f = Function(module, PRODUCT_TYPES, tiling.element)
    m, n, k, a, b, c, accumulate = Product.from_values(f.arguments)
    buffer = Matrix.by_rows(f.alloca(f"[{_CHUNK} x {f.pointee}]", 64), 0)
    with f.loop(0, n) as (j, _), f.loop(0, k.at_least(1), _CHUNK) as (p, _):
        length, adds = (k - p).at_most(_CHUNK), accumulate | (p > 0)
        by_vectors = a.col.equals(1) & (length >= tiling.lanes)
        x = b.starting_at(p, j).T
        gathers = by_vectors & ~x.col.equals(1)
        with f.when(gathers):
            f.call("void", "copy", 1, length, *x, *buffer)
        x = x.replaced_if(gathers, buffer)
        # A lone scalar sum is as slow as a group, so a short group just repeats its last row.
        grouped = f.select(by_vectors, m & -_GROUP, m)
        # Rows that share one target must add to it in turn.
        grouped = f.select(c.row.equals(0), 0, grouped)
        for start, stop, count in (0, grouped, _GROUP), (grouped, m, 1):
            lanes = tiling.lanes * _GROUP // count
            vector_length = f.select(by_vectors, length & -lanes, 0)
            with f.loop(start, stop, count) as (i, _):
                group = [i, *((i + row).at_most(m - 1) for row in range(1, count))]
                rows = [a.at(row, p) for row in group]
                with f.when(by_vectors, *[f.constant(f.pointee, 0)] * count) as totals:
                    totals.updated = _vector_dots(f, rows, x.data, vector_length, lanes)
                with f.loop(vector_length, length, carried=totals.values) as (q, sums):
                    offset = a.col * q
                    factor = (x.data + x.col * q).load()
                    sums.updated = _add_products(f, [r + offset for r in rows], factor, sums.values)
                write_results(f, sums.values, [c.at(row, j) for row in group], adds)
    f.ret(literal("i32", 0))
    f.define("dots", "internal i32")


def _vector_dots(f: Function, rows: list[Reg], x: Reg, length: Reg, lanes: int) -> list[Reg]:
    with f.loop(0, length, lanes, [f.constant(f.pointee, 0, lanes)] * len(rows)) as (q, sums):
        factor = (x + q).load(lanes)
        sums.updated = _add_products(f, [row + q for row in rows], factor, sums.values)
    return [f.sum_lanes(total) for total in sums.values]


def _add_products(f: Function, sources: list[Reg], factor: Reg, sums: list[Reg]) -> list[Reg]:
    pairs = zip(sources, sums, strict=True)
    return [f.multiply_add(source.load(factor.lanes), factor, total) for source, total in pairs]


def _row_sums(module: Module, tiling: Tiling) -> None:
    """C's one row as a weighted sum of B's rows, which are contiguous and fill a vector."""
    f = Function(module, PRODUCT_TYPES, tiling.element)
    _, n, k, a, b, c, accumulate = Product.from_values(f.arguments)
    lanes = tiling.lanes
    sums = f.alloca(f"[{_CHUNK} x {f.pointee}]", 64)
    grouped = k & -_GROUP
    with f.loop(0, n, _CHUNK) as (j, _):
        length = (n - j).at_most(_CHUNK)
        f.call(
            "ptr", "memset", sums, literal("i32", 0), length.round_up(lanes) * tiling.element_bytes
        )
        # A last vector that would stick out is read from further back, into a slot of its own.
        last = length - lanes
        for start, stop, count in (0, grouped, _GROUP), (grouped, k, 1):
            with f.loop(start, stop, count) as (p, _):
                first_weight, first_row = a.data + a.col * p, b.data + b.row * p + j
                weights = [f.splat((first_weight + a.col * i).load(), lanes) for i in range(count)]
                rows = [first_row + b.row * i for i in range(count)]
                with f.loop(0, length, lanes) as (q, _):
                    offset, total = q.at_most(last), f.constant(f.pointee, 0, lanes)
                    for weight, row in zip(weights, rows, strict=True):
                        total = f.multiply_add(weight, (row + offset).load(lanes), total)
                    f.store((sums + q).load(lanes) + total, sums + q)
        whole, shift = length & -lanes, length.round_up(lanes) - length
        with f.loop(0, length) as (q, _):
            total = (sums + f.select(q < whole, q, q + shift)).load()
            write_results(f, [total], [c.data + c.col * (j + q)], accumulate)
    f.ret(literal("i32", 0))
    f.define("row_sums", "internal i32")
