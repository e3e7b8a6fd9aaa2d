"""Arrays in memory: where they are, and how their elements are read and written."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from adcompiler._compiler.backends.llvm.builder import Function, Int, Reg, stored_element
from adcompiler._compiler.ir.nodes import Block
from adcompiler._dataclasses import dataclass


@dataclass(eq=False)
class Storage:
    """An allocation. One that has a slot is reused once no live value is in it."""

    tag: str
    slot: int | None = None
    owner: Block | None = None  # the block that may pass its slot on, in place of a copy
    users: int = 0
    pins: int = 0  # the regions that need the slot, whether or not anything uses it now
    local: tuple[Reg, int] | None = None  # its address and size, if it is in the function's frame


@dataclass(frozen=True, eq=False)
class Memory:
    data: Reg
    dtype: np.dtype
    strides: tuple[Int, ...]  # in elements
    storage: Storage
    dense: bool = True
    whole: bool = True  # dense, and at the start of its storage

    def address(self, f: Function, index: Sequence[Int]) -> Reg:
        return f.offset(self.data, f.dot(index, self.strides), stored_element(self.dtype))

    def load(self, f: Function, index: Sequence[Int], lanes: int = 1) -> Reg:
        stored = f.load(stored_element(self.dtype), self.address(f, index), lanes, self.storage.tag)
        return from_stored(f, stored, self.dtype)

    def store(self, f: Function, index: Sequence[Int], value: Reg) -> None:
        f.store(to_stored(f, value), self.address(f, index), self.storage.tag)

    def load_all(self, f: Function, shape: Sequence[int]) -> Reg:
        """A small array as one vector."""
        return f.join([self.load(f, index, length) for index, length in self._runs(shape)])

    def store_all(self, f: Function, shape: Sequence[int], vector: Reg) -> None:
        for number, (index, length) in enumerate(self._runs(shape)):
            self.store(f, index, f.pick(vector, range(number * length, (number + 1) * length)))

    def _runs(self, shape: Sequence[int]) -> Iterator[tuple[Sequence[int], int]]:
        """The index at which each contiguous stretch begins, and its length."""
        outer, length = len(shape), 1
        while outer and (self.dense or shape[outer - 1] == 1 or self.strides[outer - 1] == length):
            outer -= 1
            length *= shape[outer]
        for index in itertools.product(*map(range, shape[:outer])):
            yield (*index, *[0] * (len(shape) - outer)), length


def dense_strides(f: Function, dims: Sequence[Int]) -> tuple[Int, ...]:
    strides: list[Int] = [1] if dims else []
    for dim in dims[:0:-1]:
        strides.append(f.mul(strides[-1], dim))
    return tuple(reversed(strides))


def to_stored(f: Function, value: Reg) -> Reg:
    return f.convert("zext", value, "i8") if value.element == "i1" else value


def from_stored(f: Function, value: Reg, dtype: np.dtype) -> Reg:
    return f.binary("icmp ne", value, 0) if dtype.kind == "b" else value
