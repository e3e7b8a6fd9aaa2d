"""The `np.matrix` that a sparse matrix gives for its sums, which users turn into an array."""

from typing import Any

from adcompiler._library.engine import StandIn


class DenseMatrix(StandIn):
    """Typed code also lets the user pass it to `np.array`, `np.asarray` and `np.ravel`."""

    def __init__(self, array: Any) -> None:
        self.A = array

    shape = property(lambda self: self.A.shape)
    T = property(lambda self: DenseMatrix(self.A.T))
    A1 = property(lambda self: self.A.ravel())

    def flatten(self) -> "DenseMatrix":
        return DenseMatrix(self.A.flatten()[None])
