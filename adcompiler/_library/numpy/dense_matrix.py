"""The `np.matrix` that a sparse matrix gives for its sums, which users turn into an array."""

from typing import Any

import numpy as np

from adcompiler._library.engine import StandIn

# The functions that give the same for a matrix as for its array, by their ids.
TAKEN_AS_ARRAY_BY = frozenset(
    map(id, (np.array, np.asarray, np.ravel, np.linalg.norm, np.linalg.slogdet, np.linalg.eigvalsh))
)


class DenseMatrix(StandIn):
    def __init__(self, array: Any) -> None:
        self.A = array

    shape = property(lambda self: self.A.shape)
    T = property(lambda self: DenseMatrix(self.A.T))
    A1 = property(lambda self: self.A.ravel())

    def flatten(self) -> "DenseMatrix":
        return DenseMatrix(self.A.flatten()[None])
