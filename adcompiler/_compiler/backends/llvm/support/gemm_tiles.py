"""The general matrix product on one thread: tiles of C, each summed in registers.

A strip is one row of tiles, and a panel is the columns of B that one tile reads. A is read an
element at a time, so any strides will do. B and C are read by vectors, and go through scratch
memory where they do not lie that way. There are no masks: at an edge the last row is repeated and
the last vector overlaps the one before, so some elements are written twice with the same value.
"""

from adcompiler._compiler.backends.llvm.builder import (
    NULL,
    Function,
    Int,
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
from adcompiler._compiler.backends.llvm.support.tiling import BAND_ROWS, DEPTH, TILE_VECTORS, Tiling

# Packing B pays once this many rows read it, unless it is small enough for the level 1 cache.
_ROWS_WORTH_PACKING = 32
_SMALL_BLOCK_BYTES = 16 * 1024
# Packing a transposed A pays once this many panels read it.
_PANELS_WORTH_PACKING = 3
# Where a step along k moves this little through A and B, a shallow block of both fits in level 1.
_SHORT_STEP_BYTES = 400
_SHALLOW_DEPTH = 64
_LINE_BYTES = 64


def define_routines(module: Module, tiling: Tiling) -> None:
    _strip(module, tiling)
    _tiles(module, tiling)


def _panel_width(f: Function, tiling: Tiling, columns_left: Reg) -> Reg:
    """Four vectors go as two and two, since a tile of one vector is slow."""
    widest = TILE_VECTORS * tiling.lanes
    leading = f.select(columns_left > widest + tiling.lanes, widest, widest - tiling.lanes)
    return f.select(columns_left > widest, leading, columns_left)


def _strip(module: Module, tiling: Tiling) -> None:
    """A product with at most a tile's rows. Column j of B's panels starts at `j * b.col`.

    Packed panels lie one after the other, each as narrow as it can be. Between tiles, it
    prefetches columns of the band of A that will be packed next.
    """
    f = Function(module, [*PRODUCT_TYPES, "i1", "ptr", "i64", "i64"], tiling.element)
    m, n, k, a, b, c, accumulate = Product.from_values(f.arguments)
    packed, band, band_col, band_columns = f.arguments[len(PRODUCT_TYPES) :]
    lanes = tiling.lanes
    rows = [(m - 1).at_most(i) for i in range(1, tiling.rows)]
    a_rows = [a.data, *(a.data + a.row * i for i in rows)]
    c_rows = [c.data, *(c.data + c.row * i for i in rows)]

    def tile(vectors: int, j: Reg, width: Reg) -> None:
        offsets: list[Int] = [*range(0, (vectors - 1) * lanes, lanes), width - lanes]
        panel, panel_row = b.data + b.col * j, f.select(packed, width, b.row)
        with f.loop(0, k, carried=[f.constant(f.pointee, 0, lanes)] * (tiling.rows * vectors)) as (
            p,
            sums,
        ):
            b_row, a_offset = panel + panel_row * p, a.col * p
            factors = [(b_row + offset).load(lanes) for offset in offsets]
            for a_row in a_rows:
                weight = f.splat((a_row + a_offset).load(), lanes)
                for factor in factors:
                    total = sums.values[len(sums.updated)]
                    sums.updated.append(f.multiply_add(weight, factor, total))
        targets = [start + offset for start in [row + j for row in c_rows] for offset in offsets]
        write_results(f, sums.values, targets, accumulate)

    with f.loop(0, n, lambda j: j + width) as (j, _):
        width: Reg = _panel_width(f, tiling, n - j)
        first, end = (edge * band_columns // tiling.block_columns for edge in (j, j + width))
        with f.loop(first, end) as (column, _):
            for row in range(BAND_ROWS - 1, 0, -_LINE_BYTES // tiling.element_bytes):
                f.prefetch(band + band_col * column + row)
        needed = width.ceil_div(lanes).at_least(tiling.fewest_vectors)
        for vectors in range(tiling.fewest_vectors, TILE_VECTORS + 1):
            with f.when(needed.equals(vectors)):
                tile(vectors, j, width)
    f.ret()
    f.define("strip", "internal void")


def _tiles(module: Module, tiling: Tiling) -> None:
    """Cuts a product into blocks of B, and each block's product into strips."""
    f = Function(module, PRODUCT_TYPES, tiling.element)
    m, n, k, a, b, c, accumulate = Product.from_values(f.arguments)
    scratch = f.call("ptr", "ad_scratch")
    f.return_if(scratch.equals(NULL), lambda: literal("i32", 1))
    # The depth sets the order of summation, so it must not depend on this thread's m and n.
    short_steps = abs(a.col) + abs(b.row) <= _SHORT_STEP_BYTES // tiling.element_bytes
    is_shallow = short_steps & a.row.equals(1) & b.col.equals(1)
    block_depth = k.ceil_div(k.ceil_div(f.select(is_shallow, _SHALLOW_DEPTH, DEPTH)))

    with f.loop(0, n, lambda j: j + columns) as (j, _):
        left = n - j
        # Equal blocks, so that the last is not narrower than a vector.
        blocks_left = left.ceil_div(tiling.block_columns)
        columns: Reg = left.ceil_div(blocks_left).round_up(tiling.lanes).at_most(left)
        with f.loop(0, k, block_depth) as (p, _):
            depth, adds = (k - p).at_most(block_depth), accumulate | (p > 0)
            corners = a.starting_at(0, p), b.starting_at(p, j), c.starting_at(0, j)
            _block(f, tiling, Product(m, columns, depth, *corners, adds), scratch)
    f.ret(literal("i32", 0))
    f.define("tiles", "internal i32")


def _block(f: Function, tiling: Tiling, product: Product, scratch: Reg) -> None:
    m, n, k, a, b, c, accumulate = product
    a_scratch = scratch + DEPTH * tiling.block_columns
    c_scratch = Matrix.by_rows(a_scratch + DEPTH * BAND_ROWS, tiling.block_columns)
    narrow, padded_n = n < tiling.lanes, n.at_least(tiling.lanes)

    is_large = k * abs(b.row) > _SMALL_BLOCK_BYTES // tiling.element_bytes
    packs_b = narrow | ~b.col.equals(1) | (is_large & (m >= _ROWS_WORTH_PACKING))
    with f.when(narrow):
        # Stale values in the padding could be subnormal, which is slow.
        padding_bytes = k * (tiling.lanes * tiling.element_bytes)
        f.call("ptr", "memset", scratch, literal("i32", 0), padding_bytes)
    with f.when(packs_b), f.loop(0, n, lambda j: j + width) as (j, _):
        width: Reg = _panel_width(f, tiling, n - j)
        panel = Matrix.by_rows(scratch + j * k, width.at_least(tiling.lanes))
        f.call("void", "copy", k, width, *b.starting_at(0, j), *panel)
    panels = b.replaced_if(packs_b, Matrix(scratch, b.row, k))

    many_panels = n >= _PANELS_WORTH_PACKING * TILE_VECTORS * tiling.lanes
    a_worth_packing = a.row.equals(1) & many_panels
    stages_c = narrow | ~c.col.equals(1)
    with f.loop(0, m, tiling.rows) as (i, _):
        rows = (m - i).at_most(tiling.rows)
        a_strip, c_strip = a.starting_at(i, 0), c.starting_at(i, 0)
        packs_a, row_in_band = a_worth_packing & (i < (m & -BAND_ROWS)), i % BAND_ROWS
        with f.when(packs_a & row_in_band.equals(0)), f.loop(0, k) as (p, _):
            read, write = a_strip.data + a.col * p, a_scratch + p * tiling.rows
            for row in range(0, BAND_ROWS, tiling.rows):
                f.store((read + row).load(tiling.rows), write + row * DEPTH)
        packed_strip = Matrix.by_rows(a_scratch + row_in_band * DEPTH, tiling.rows).T
        a_strip = a_strip.replaced_if(packs_a, packed_strip)
        with f.when(stages_c & accumulate):
            f.call("void", "copy", rows, n, *c_strip, *c_scratch)
        target = c_strip.replaced_if(stages_c, c_scratch)
        strip = Product(rows, padded_n, k, a_strip, panels, target, accumulate)
        next_band = a.at(i - row_in_band + BAND_ROWS, row_in_band * k // BAND_ROWS)
        share = f.select(packs_a, k // (BAND_ROWS // tiling.rows), 0)
        f.call("void", "strip", *strip.values, packs_b, next_band, a.col, share)
        with f.when(stages_c):
            f.call("void", "copy", n, rows, *c_scratch.T, *c_strip.T)
