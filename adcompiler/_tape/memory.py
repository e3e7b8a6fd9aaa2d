"""Where an array lies in the memory that it shares with its views."""

import copy
import ctypes
import functools
import math
import mmap
import weakref
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from adcompiler._platform import ARRAY_DATA, has_known_layout

_LONGEST_CHAIN = 64


_IS_LAYOUT_KNOWN, _word_at = has_known_layout(), ctypes.c_size_t.from_address


class _Borrowed:
    """Stands between an alias and its array, where NumPy would collapse the chain of bases."""

    def __init__(self, array: np.ndarray) -> None:
        self.__array_interface__, self.base = array.__array_interface__, array


def alias(array: np.ndarray) -> np.ndarray:
    """A view that its own views can be traced back to."""
    made = np.asarray(_Borrowed(array))
    return made if type(array) is np.ndarray else made.view(type(array))


def field_of(record: np.void, name: Any) -> np.ndarray:
    """A view of one field in one element of a structured array."""
    if isinstance(name, int | np.integer) and record.dtype.names:
        name = record.dtype.names[name]
    borrowed = _Borrowed(np.ndarray((), record.dtype, record)[name])
    # A record's buffer is always read-only, even where the record is not.
    data = address(borrowed.base), not record.flags.writeable
    borrowed.__array_interface__ = {**borrowed.__array_interface__, "data": data}
    return np.asarray(borrowed)


def parent(array: np.ndarray) -> np.ndarray | None:
    """The array that this one is a view of."""
    base: Any = array.base
    steps = 0
    while base is not None and not isinstance(base, np.ndarray):
        if (steps := steps + 1) > _LONGEST_CHAIN:
            return None  # a Cython array and its memory view are each other's base
        base = base.obj if type(base) is memoryview else getattr(base, "base", None)
    return base


def root_of(array: np.ndarray) -> np.ndarray:
    while (above := array.base) is not None:
        if type(above) is not np.ndarray and (above := parent(array)) is None:
            break
        array = above
    return array


def exporter(root: np.ndarray) -> Any:
    """The object that a root has its memory from, or None."""
    return root.base.obj if type(root.base) is memoryview else root.base


def is_foreign(root: np.ndarray) -> bool:
    """Whether a root's memory can be written without going through NumPy."""
    owner = exporter(root)
    if type(owner) is mmap.mmap:
        return root.flags.writeable
    return owner is not None and type(owner) is not bytes


def address(array: np.ndarray) -> int:
    """Of the first element. Reading the object itself is several times as fast as asking."""
    return _word_at(id(array) + ARRAY_DATA).value if _IS_LAYOUT_KNOWN else array.ctypes.data


@functools.lru_cache(maxsize=1024)
def overlaps_itself(shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> bool:
    """Whether two indices may name one element."""
    span = itemsize
    for stride, length in sorted(zip(map(abs, strides), shape, strict=True)):
        if length > 1:
            if stride < span:
                return True
            span += stride * (length - 1)
    return False


class Memory:
    """The bytes of one root array. Its shadow has the same layout, so views carry over."""

    __slots__ = (
        "slot",
        "dtype",
        "shape",
        "strides",
        "nbytes",
        "start",
        "is_converted",
        "was_constant",
    )

    def __init__(self, root: np.ndarray, slot: int) -> None:
        self.slot, self.dtype = slot, root.dtype
        self.shape, self.strides, self.nbytes = root.shape, root.strides, root.nbytes
        self.start = 0  # of the first element, from the lowest byte
        self.is_converted = False  # it holds a float copy of an integer argument
        self.was_constant = False  # it is an argument's, and was also read through an inactive name
        if root.base is not None:
            low, high = byte_bounds(root)
            self.start, self.nbytes = address(root) - low, high - low


class KeyedRef(weakref.ref[np.ndarray]):
    """A weak reference that remembers its array's id, which a tape must forget when that dies."""

    __slots__ = ("key",)

    key: int


class Place:
    """An array's position in a `Memory`. It does not keep the array alive."""

    __slots__ = ("memory", "offset", "shape", "strides", "dtype", "is_whole", "weak_ref")

    weak_ref: KeyedRef | None

    def __init__(self, memory: Memory, array: np.ndarray, offset: int) -> None:
        self.memory, self.offset = memory, offset
        self.shape, self.strides, self.dtype = array.shape, array.strides, array.dtype
        self.is_whole = (
            offset == memory.start
            and self.shape == memory.shape
            and self.strides == memory.strides
            and self.dtype == memory.dtype
        )

    @property
    def overlaps_itself(self) -> bool:
        return overlaps_itself(self.shape, self.strides, self.dtype.itemsize)

    def without_repeats(self) -> "Place":
        """The same elements, with length 1 along the axes that they were broadcast along."""
        place = copy.copy(self)
        place.shape = tuple(
            n if step else 1 for n, step in zip(self.shape, self.strides, strict=True)
        )
        return place

    def within(self, shadow: np.ndarray) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, shadow, self.offset, self.strides)


class Whole(Place):
    """A new array that owns its memory. To be quick to make, it is its own `Memory`."""

    __slots__ = ("slot",)

    offset, start, is_whole, is_converted = 0, 0, True, False

    def __init__(self, array: np.ndarray, slot: int) -> None:
        self.slot, self.shape, self.strides = slot, array.shape, array.strides
        self.dtype = array.dtype

    @property
    def memory(self) -> Any:  # type: ignore[override]
        return self

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


def component(dtype: np.dtype) -> np.dtype:
    """The real dtype that a complex one is made of."""
    return np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype
