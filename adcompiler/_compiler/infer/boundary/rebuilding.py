"""Makes real objects of those in the heap that outlive a call, with their sharing and cycles."""

from collections.abc import Callable, Sequence
from typing import Any

# A function from the rebuilder and one row of the buffers to the value there, and the buffers.
Column = tuple[Callable[["Rebuilder", list[Any]], Any], Sequence[Any]]
START, LENGTH, CAPACITY, ITEMS = "%start", "%length", "%capacity", "%items"  # a list's columns


class Rebuilder:
    def __init__(self, pools: list[tuple[type, dict[Any, Column]]]) -> None:
        self.pools = pools
        self.made: dict[tuple[int, int], Any] = {}
        self.unfilled: list[tuple[int, int]] = []
        self.is_filling = False

    def get(self, pool: int, number: int) -> Any:
        """Objects are filled in from a queue, since a chain of them may be of any length."""
        if (key := (pool, int(number))) not in self.made:
            cls = self.pools[pool][0]
            self.made[key] = cls.__new__(cls)  # type: ignore[call-overload]
            self.unfilled.append(key)
        if not self.is_filling:
            self.is_filling = True
            while self.unfilled:
                self._fill(*self.unfilled.pop())
            self.is_filling = False
        return self.made[key]

    def _fill(self, pool: int, number: int) -> None:
        (cls, columns), blank = self.pools[pool], self.made[pool, number]
        if cls is list:
            start, length = (self._value(columns[name], number) for name in (START, LENGTH))
            blank += [self._value(columns[ITEMS], k) for k in range(start, start + length)]
            return
        store = dict.__setitem__ if cls is dict else object.__setattr__
        for name, column in columns.items():
            if (value := self._value(column, number)) is not UNSET:
                store(blank, name, value)

    def _value(self, column: Column, row: int) -> Any:
        make, buffers = column
        return make(self, [buffer[row] for buffer in buffers])


UNSET: Any = NotImplemented  # in place of an attribute that an object does not have
