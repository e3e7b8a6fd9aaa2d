"""Lays a batch of images out so that each tap of a kernel is one shift of a flat array.

A channel becomes one plane for each phase of the stride. A plane holds the whole batch, padded, in
cells of the same shape as the planes of the output. Output cells that straddle an edge are computed
and then dropped.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from adcompiler._compiler.backends.llvm.support.convolution import POSITION_MULTIPLE
from adcompiler._convolution.geometry import Axes, Geometry

_LINE_BYTES = 64


class Phase(NamedTuple):
    """The pixels that one plane holds, and the taps that read it."""

    pixels: Any  # an index of the images
    cells: tuple[slice, ...]
    taps: list[int]
    shifts: list[int]


class Layout:
    def __init__(self, geometry: Geometry) -> None:
        self.batch, self.result = geometry.batch, geometry.result
        self.pitches = tuple(self._pitches(geometry))
        steps = [math.prod(self.pitches[axis + 1 :]) for axis in range(len(self.pitches))]
        phases: dict[Axes, Phase] = {}
        for tap, index in enumerate(itertools.product(*map(range, geometry.kernel))):
            reach = np.multiply(index, geometry.dilation)
            cells, remainders = np.divmod(reach, geometry.stride)
            key = tuple(remainders.tolist())
            if key not in phases:
                pixels, held = zip(*self._slices(geometry, key), strict=True)
                phases[key] = Phase((..., *pixels), held, [], [])
            phases[key].taps.append(tap)
            phases[key].shifts.append(int(cells @ steps))
        self.phases = list(phases.values())
        self.cells = self.batch * math.prod(self.pitches)
        self.positions = _round_up(self.cells, POSITION_MULTIPLE)
        self.margin = _round_up(max(max(phase.shifts) for phase in self.phases), 16)
        # An odd number of cache lines keeps the planes out of each other's cache sets.
        self.length = _round_up(self.positions + self.margin, 32) + 16

    def _pitches(self, geometry: Geometry) -> Iterator[int]:
        for axis, count in enumerate(self.result):
            stride, (before, _) = geometry.stride[axis], geometry.padding[axis]
            read = count + (geometry.kernel[axis] - 1) * geometry.dilation[axis] // stride
            filled = min(-(-(geometry.image[axis] + before) // stride), read)
            # The padding at the start of a row also serves as that at the end of the last.
            yield max(count, filled, read - before // stride)

    def _slices(self, geometry: Geometry, phase: Axes) -> Iterator[tuple[slice, slice]]:
        for axis, remainder in enumerate(phase):
            stride, (before, _) = geometry.stride[axis], geometry.padding[axis]
            pixel = (remainder - before) % stride
            cell = (pixel + before) // stride
            room = max(self.pitches[axis] - cell, 0)
            count = min(len(range(pixel, geometry.image[axis], stride)), room)
            yield slice(pixel, pixel + count * stride, stride), slice(cell, cell + count)

    def planes(self, count: int, dtype: np.dtype) -> np.ndarray:
        """Uninitialised planes, each of which starts a cache line."""
        size = count * self.length
        memory = np.empty(size + _LINE_BYTES, dtype)
        start = -memory.ctypes.data % _LINE_BYTES // dtype.itemsize
        return memory[start : start + size].reshape(count, self.length)

    def images(self, planes: np.ndarray, cells: tuple[slice, ...] | None = None) -> np.ndarray:
        """A view of some cells as `(batch, channel, *space)`. By default, those of the result."""
        shaped = planes[:, : self.cells].reshape(len(planes), self.batch, *self.pitches)
        return shaped.swapaxes(0, 1)[(..., *(cells or map(slice, self.result)))]


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


layout_of = functools.lru_cache(maxsize=256)(Layout)
