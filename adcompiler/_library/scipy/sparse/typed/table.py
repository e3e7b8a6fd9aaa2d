"""The entries of a matrix that is filled item by item, as those in LIL or DOK format are."""

from typing import Any

import numpy as np


class Table:
    """Each row is a linked list of places. Place 0 stands for every absent entry."""

    def __init__(self, count: int, dtype: Any) -> None:
        self.dtype, self.heads = dtype, np.zeros(count, np.int64)
        self.rows, self.columns, self.links, self.values = [0], [0], [0], [dtype.type(0)]

    def find(self, i: int, j: int) -> int:
        place = int(self.heads[i])
        while place and self.columns[place] != j:
            place = self.links[place]
        return place

    def get(self, i: int, j: int) -> Any:
        return self.values[self.find(i, j)]

    def put(self, i: int, j: int, x: Any, only_if_present: bool = False) -> None:
        place = self.find(i, j)
        if place:
            self.values[place] = self.dtype.type(x)
        elif not only_if_present:
            self.links.append(int(self.heads[i]))
            self.heads[i] = len(self.values)
            self.rows.append(i)
            self.columns.append(j)
            self.values.append(self.dtype.type(x))

    def entries(self) -> tuple[Any, Any, Any]:
        return np.array(self.rows)[1:], np.array(self.columns)[1:], np.array(self.values)[1:]
