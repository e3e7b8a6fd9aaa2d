"""The three bilinear maps between images, kernels and results."""

import math

import numpy as np

from adcompiler import _platform
from adcompiler._compiler.backends.llvm.support import convolution
from adcompiler._convolution.geometry import Geometry
from adcompiler._convolution.layout import Layout, layout_of

_NATIVE = () if _platform.native_obstacle() else (np.dtype(np.float32), np.dtype(np.float64))
# Multiply-adds that make a task worth handing to another thread.
_WORK_PER_TASK = 2_000_000
_MOST_PARTIAL_SUMS = 16
# From this many elements, a copy is worth sharing among threads.
_THREADED_COPY = 30_000


def forward(x: np.ndarray, w: np.ndarray, geometry: Geometry) -> np.ndarray:
    if not (x.size and w.size):
        return np.zeros((geometry.batch, geometry.outputs, *geometry.result), x.dtype)
    layout, groups = layout_of(geometry), geometry.groups
    weights = w.reshape(groups, geometry.outputs // groups, -1).swapaxes(1, 2)
    planes = _image_planes(x, layout).reshape(groups, -1)
    mixed = layout.images(_mix(weights, planes, _tap_offsets(geometry, layout), layout))
    return _copied(np.empty(mixed.shape, mixed.dtype), mixed)


def to_images(y: np.ndarray, w: np.ndarray, geometry: Geometry) -> np.ndarray:
    """The transpose of `forward` as a map of `x`."""
    shape = geometry.batch, geometry.inputs, *geometry.image
    if not (y.size and w.size and math.prod(shape)):
        return np.zeros(shape, y.dtype)
    layout, groups = layout_of(geometry), geometry.groups
    is_covered = set(geometry.stride) == {1}
    x = np.empty(shape, y.dtype) if is_covered else np.zeros(shape, y.dtype)
    planes = _result_planes(y, layout, layout.margin).reshape(groups, -1)
    kernels = w.reshape(groups, geometry.outputs // groups, w.shape[1], -1).swapaxes(2, 3)
    starts = np.arange(kernels.shape[1])[:, None] * layout.length + layout.margin
    for phase in layout.phases:
        weights = kernels[:, :, phase.taps].reshape(groups, -1, w.shape[1])
        mixed = _mix(weights, planes, (starts - phase.shifts).ravel(), layout)
        _copied(x[phase.pixels], layout.images(mixed, phase.cells))
    return x


def to_kernels(y: np.ndarray, x: np.ndarray, geometry: Geometry) -> np.ndarray:
    """The transpose of `forward` as a map of `w`."""
    shape = geometry.outputs, geometry.inputs // geometry.groups, *geometry.kernel
    if not (y.size and x.size):
        return np.zeros(shape, y.dtype)
    layout = layout_of(geometry)
    planes = _image_planes(x, layout).reshape(geometry.groups, -1)
    offsets = _tap_offsets(geometry, layout)
    return _dots(_result_planes(y, layout, 0), planes, offsets, layout).reshape(shape)


def _copied(
    target: np.ndarray, source: np.ndarray, cleared: np.ndarray | None = None
) -> np.ndarray:
    """`target`, holding `source`. The planes in `cleared` are zeroed first."""
    is_plain = source.dtype == target.dtype and source.dtype in _NATIVE and source.flags.aligned
    has_rows = source.strides[-1] == target.strides[-1] == source.itemsize
    if is_plain and has_rows and source.size >= _THREADED_COPY and source.shape == target.shape:
        convolution.copy(target, source, cleared)
        return target
    if cleared is not None:
        cleared.fill(0)
    target[...] = source
    return target


def _image_planes(x: np.ndarray, layout: Layout) -> np.ndarray:
    count = len(layout.phases)
    planes = layout.planes(x.shape[1] * count, x.dtype)
    for number, phase in enumerate(layout.phases):
        own = planes[number::count]
        _copied(layout.images(own, phase.cells), x[phase.pixels], cleared=own)
    return planes


def _result_planes(y: np.ndarray, layout: Layout, start: int) -> np.ndarray:
    planes = layout.planes(y.shape[1], y.dtype)
    _copied(layout.images(planes[:, start:]), y, cleared=planes)
    return planes


def _tap_offsets(geometry: Geometry, layout: Layout) -> np.ndarray:
    """Where each weight of one output channel starts to read its group's planes."""
    taps = np.empty(math.prod(geometry.kernel), np.int64)
    for number, phase in enumerate(layout.phases):
        taps[phase.taps] = np.add(phase.shifts, number * layout.length)
    channels = np.arange(geometry.inputs // geometry.groups) * len(layout.phases) * layout.length
    return (channels[:, None] + taps).ravel()


def _mix(
    weights: np.ndarray, planes: np.ndarray, offsets: np.ndarray, layout: Layout
) -> np.ndarray:
    groups, terms, rows = weights.shape
    result = layout.planes(groups * rows, planes.dtype)
    if planes.dtype in _NATIVE:
        block = _block(layout.positions, layout.positions * terms * rows // _WORK_PER_TASK)
        _run("mix", np.ascontiguousarray(weights), planes, result, offsets, block, layout)
        return result
    result.fill(0)
    sums = result.reshape(groups, rows, -1)[..., : layout.cells]
    for term, start in enumerate(offsets):
        sums += weights[:, term, :, None] * planes[:, None, start : start + layout.cells]
    return result


def _dots(rows: np.ndarray, planes: np.ndarray, offsets: np.ndarray, layout: Layout) -> np.ndarray:
    groups, terms = len(planes), len(offsets)
    if planes.dtype not in _NATIVE:
        factors = rows.reshape(groups, -1, layout.length)[..., : layout.cells]
        columns = [factors @ planes[:, start : start + layout.cells, None] for start in offsets]
        return np.concatenate(columns, axis=-1)
    offsets = np.resize(offsets, terms + -terms % convolution.TERM_MULTIPLE)
    work = layout.positions * terms * len(rows) // groups
    parts = min(work // _WORK_PER_TASK, layout.positions // 1024, _MOST_PARTIAL_SUMS)
    block = _block(layout.positions, parts)
    sums = np.zeros((-(-layout.positions // block), len(rows), len(offsets)), rows.dtype)
    _run("dots", sums, planes, rows, offsets, block, layout)
    return sums[..., :terms].sum(axis=0)


def _block(positions: int, parts: int) -> int:
    return (
        -(-positions // (max(parts, 1) * convolution.POSITION_MULTIPLE))
        * convolution.POSITION_MULTIPLE
    )


def _run(
    routine: str,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    offsets: np.ndarray,
    block: int,
    layout: Layout,
) -> None:
    groups, group_stride = b.shape
    addresses = a.ctypes.data, b.ctypes.data, c.ctypes.data, offsets.ctypes.data
    sizes = groups, len(c) // groups, len(offsets), layout.positions, block
    convolution.run(
        routine, b.dtype, convolution.Job(*addresses, *sizes, group_stride, layout.length)
    )
