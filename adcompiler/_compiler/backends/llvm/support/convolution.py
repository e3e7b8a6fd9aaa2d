"""The two inner loops of a convolution: products with a matrix whose rows start anywhere.

Row `t` of B starts `offsets[t]` elements into its group's data, so shifted copies of an image cost
no memory. The routines are tasks for `ad_parallel`, and read their job as 64-bit words.

- `mix` computes C[i, p] = sum over t of A[t, i] * B[t, p].
- `dots` computes A[block, i, t] += sum over a block of p of C[i, p] * B[t, p].
- `copy` moves images to or from the planes that hold them, a channel to a task.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from adcompiler._compiler.backends.llvm import jobs, machine, support
from adcompiler._compiler.backends.llvm.builder import (
    Function,
    Int,
    Module,
    Reg,
    literal,
)
from adcompiler._compiler.backends.llvm.support.tiling import TILE_VECTORS, Tiling

# The number of positions is a multiple of this, which every tile's width divides.
POSITION_MULTIPLE = 48
# For `dots`, the number of terms is a multiple of this.
TERM_MULTIPLE = 6
ROWS_PER_TASK = 64
# `dots` works through this many bytes of each row at a time, so that they stay in cache.
_RUN_BYTES = 6144

ROUTINES = "mix", "dots", "copy"


class Job(NamedTuple):
    a: Any
    b: Any
    c: Any
    offsets: Any
    groups: Any
    rows: Any  # in each group
    terms: Any
    positions: Any
    block: Any  # positions in one task
    b_group_stride: Any
    c_row_stride: Any


def run(routine: str, dtype: np.dtype, job: Job) -> None:
    """The pointers in `job` are addresses, of arrays that the caller keeps alive."""
    words = (ctypes.c_int64 * len(job))(*job)
    tasks = -(-job.positions // job.block) * job.groups * -(-job.rows // ROWS_PER_TASK)
    _parallel()(_library(dtype.itemsize * 8)[routine], words, tasks)


def copy(target: np.ndarray, source: np.ndarray, cleared: np.ndarray | None) -> None:
    """Zero each channel's row of `cleared`, then copy between two `(batch, channel, *space)` views.

    Both are aligned and of one dtype, and the elements of their rows are adjacent.
    """
    size, widen = target.itemsize, (slice(None), slice(None)) + (None,) * (5 - target.ndim)
    target, source = target[widen], source[widen]
    words = [target.ctypes.data, source.ctypes.data, 0, 0, 0, *target.shape]
    words += [stride // size for array in (target, source) for stride in array.strides[:4]]
    if cleared is not None:
        words[2:5] = cleared.ctypes.data, cleared.strides[0] // size, cleared.shape[1] * size
    _parallel()(_library(size * 8)["copy"], (ctypes.c_int64 * len(words))(*words), target.shape[1])


@functools.cache
def _parallel() -> Callable[..., None]:
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    return signature(support.symbols(["ad_parallel"])["ad_parallel"])


def _library(element_bits: int) -> machine.Library:
    def build() -> jobs.Job:
        return machine.job_for(module_text(Tiling.for_host(element_bits)), optimize=False)

    return machine.permanent_library(f"convolution {element_bits}", build, ROUTINES)


def module_text(tiling: Tiling) -> str:
    module = Module()
    for define in _mix, _dots, _copy:
        define(module, tiling)
    return module.text()


class _Task(NamedTuple):
    """One task's share of a job."""

    job: Job
    group: Reg
    block: Reg
    b: Reg
    c: Reg
    first_row: Reg
    last_row: Reg
    start: Reg
    stop: Reg


def _task(module: Module, tiling: Tiling) -> tuple[Function, _Task]:
    f = Function(module, ["ptr", "i64"], tiling.element)
    words, index = f.arguments
    types = ["ptr"] * 4 + ["i64"] * (len(Job._fields) - 4)
    job = Job(*(_word(f, words, i, type) for i, type in enumerate(types)))
    bands = job.rows.ceil_div(ROWS_PER_TASK)
    group, block = index // bands % job.groups, index // bands // job.groups
    row, start = index % bands * ROWS_PER_TASK, block * job.block
    b, c = job.b + group * job.b_group_stride, job.c + group * job.rows * job.c_row_stride
    last_row = (row + ROWS_PER_TASK).at_most(job.rows)
    stop = (start + job.block).at_most(job.positions)
    return f, _Task(job, group, block, b, c, row, last_row, start, stop)


def _word(f: Function, words: Reg, index: Int, type: str = "i64") -> Reg:
    return f.load(type, f.offset(words, index, "i64"))


def _over_rows(
    f: Function, task: _Task, heights: list[int], tile: Callable[[Reg, int], None]
) -> None:
    """Cover the task's rows with the tallest tiles that fit."""
    row = task.first_row
    for height in heights:
        end = row + (task.last_row - row) // height * height
        with f.loop(row, end, height) as (i, _):
            tile(i, height)
        row = end


def _mix(module: Module, tiling: Tiling) -> None:
    f, task = _task(module, tiling)
    job, lanes = task.job, tiling.lanes
    a = job.a + task.group * job.terms * job.rows

    def tile(i: Reg, height: int) -> None:
        b, zeros = task.b + p, [f.constant(f.pointee, 0, lanes)] * (height * TILE_VECTORS)
        with f.loop(0, job.terms, carried=zeros) as (t, sums):
            source, weights = b + _word(f, job.offsets, t), a + (t * job.rows + i)
            pixels = [(source + v * lanes).load(lanes) for v in range(TILE_VECTORS)]
            if height == tiling.rows:
                # There are more streams than the processor's own prefetcher follows.
                for line in range(0, TILE_VECTORS * lanes, 64 // tiling.element_bytes):
                    f.prefetch(source + (2 * TILE_VECTORS * lanes + line))
            totals = iter(sums.values)
            for row in range(height):
                weight = f.splat((weights + row).load(), lanes)
                sums.updated += [f.multiply_add(weight, pixel, next(totals)) for pixel in pixels]
        for number, total in enumerate(sums.values):
            row, v = divmod(number, TILE_VECTORS)
            f.store(total, task.c + ((i + row) * job.c_row_stride + p) + v * lanes)

    with f.loop(task.start, task.stop, TILE_VECTORS * lanes) as (p, _):
        _over_rows(f, task, [h for h in (8, 4, 2, 1) if h <= tiling.rows], tile)
    f.ret()
    f.define("mix", "void")


def _dots(module: Module, tiling: Tiling) -> None:
    f, task = _task(module, tiling)
    job, lanes = task.job, tiling.lanes
    a = job.a + (task.block * job.groups + task.group) * job.rows * job.terms
    tallest, width = (4, TERM_MULTIPLE) if tiling.rows == 8 else (3, TERM_MULTIPLE // 2)

    def tile(i: Reg, height: int) -> None:
        rows = [task.c + (i + row) * job.c_row_stride for row in range(height)]
        with f.loop(0, job.terms, width) as (t, _):
            sources = [task.b + _word(f, job.offsets, t + column) for column in range(width)]
            with f.loop(
                start, stop, lanes, [f.constant(f.pointee, 0, lanes)] * (height * width)
            ) as (p, sums):
                factors, totals = [(row + p).load(lanes) for row in rows], iter(sums.values)
                for source in sources:
                    pixel = (source + p).load(lanes)
                    sums.updated += [f.multiply_add(x, pixel, next(totals)) for x in factors]
            for number, total in enumerate(sums.values):
                column, row = divmod(number, height)
                place = a + ((i + row) * job.terms + t) + column
                f.store(place.load() + f.sum_lanes(total), place)

    run_length = _RUN_BYTES // tiling.element_bytes
    with f.loop(task.start, task.stop, run_length) as (start, _):
        stop = (start + run_length).at_most(task.stop)
        _over_rows(f, task, [tallest, 1], tile)
    f.ret()
    f.define("dots", "void")


def _copy(module: Module, tiling: Tiling) -> None:
    f = Function(module, ["ptr", "i64"], tiling.element)
    words, channel = f.arguments
    target, source, cleared = (_word(f, words, i, "ptr") for i in range(3))
    pitch, size, batch, _, depth, height, width, *strides = (
        _word(f, words, i) for i in range(3, 18)
    )
    with f.when(size > 0):
        f.call("ptr", "memset", cleared + channel * pitch, literal("i32", 0), size)
    whole = width // tiling.lanes * tiling.lanes
    with f.loop(0, batch) as (n, _), f.loop(0, depth) as (z, _), f.loop(0, height) as (y, _):
        for index, there, here in zip((n, channel, z, y), strides[:4], strides[4:], strict=True):
            target, source = target + index * there, source + index * here
        for start, stop, lanes in ((0, whole, tiling.lanes), (whole, width, 1)):
            with f.loop(start, stop, lanes) as (x, _):
                f.store((source + x).load(lanes), target + x)
    f.ret()
    f.define("copy", "void")
