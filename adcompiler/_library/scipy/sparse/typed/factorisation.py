"""Factorises a sparse matrix for typed code, which holds only a ticket for the result."""

import itertools
import weakref
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import get_lapack_funcs
from scipy.sparse import linalg

# A band may have this many elements for each stored entry. Cholesky does a quarter of LU's work.
_MOST_FILL_FOR_LU, _MOST_FILL_FOR_CHOLESKY = 16, 48
_tickets = itertools.count(1)
_alive: "weakref.WeakValueDictionary[int, Factorisation]" = weakref.WeakValueDictionary()


class Factorisation:
    """A narrow band, as a grid gives, goes to LAPACK, which is several times faster than SuperLU.

    A matrix that is close to singular is left to SuperLU, so that it fails as in the plain call.
    """

    def __init__(self, values: np.ndarray, rows: np.ndarray, columns: np.ndarray, n: int) -> None:
        self.values, self.columns, self.n = values, columns.astype(np.int64, copy=False), n
        self.depths = rows - self.columns  # below the diagonal
        self.below, self.above = int(self.depths.max(initial=0)), -int(self.depths.min(initial=0))
        size = (self.below + self.above + 1) * n
        solve = self._by_cholesky() if size <= _MOST_FILL_FOR_CHOLESKY * len(values) else None
        if solve is None and size <= _MOST_FILL_FOR_LU * len(values):
            solve = self._by_banded_lu()
        if solve is None:
            factors = linalg.splu(sparse.csc_array((values, (rows, columns)), (n, n)))
            solve = lambda b, is_adjoint: factors.solve(b, "H" if is_adjoint else "N")  # noqa: E731
        self.solve, self.ticket = solve, next(_tickets)
        _alive[self.ticket] = self

    def _band(self, places: np.ndarray, width: int) -> np.ndarray:
        band = np.zeros(self.n * width, self.values.dtype)
        np.add.at(band, places, self.values)
        return band.reshape(self.n, width)

    def _is_regular(self, pivots: np.ndarray, scales: np.ndarray) -> bool:
        return bool(np.all(np.abs(pivots) > 4 * self.n * np.finfo(pivots.dtype).eps * scales))

    def _by_cholesky(self) -> Any:
        if self.below != self.above or self.values.dtype.kind == "c":
            return None
        width, depths = self.below + 1, self.depths
        lines = self.columns + np.minimum(depths, 0)
        halves = self._band((2 * lines + (depths < 0)) * width + np.abs(depths), 2 * width)
        if not np.array_equal(halves[:, 1:width], halves[:, width + 1 :]):
            return None
        factorise, solve = get_lapack_funcs(("pbtrf", "pbtrs"), (halves,))
        factor, status = factorise(halves[:, :width].T, lower=True)
        if status or not self._is_regular(factor[0] ** 2, halves[:, 0]):
            return None
        return lambda b, is_adjoint: solve(factor, b, lower=True)[0]

    def _by_banded_lu(self) -> Any:
        below, above = self.below, self.above
        width = 2 * below + above + 1
        band = self._band(self.columns * width + below + above + self.depths, width)
        scales = np.abs(band).max(axis=1)
        factorise, solve = get_lapack_funcs(("gbtrf", "gbtrs"), (band,))
        lu, pivots, status = factorise(band.T, below, above, overwrite_ab=True)
        if status or not self._is_regular(lu[below + above], scales):
            return None
        return lambda b, is_adjoint: solve(lu, below, above, b, pivots, trans=2 * is_adjoint)[0]


def solve_by_ticket(
    values: Any, b: Any, rows: Any, columns: Any, ticket: int, is_adjoint: bool
) -> np.ndarray:
    """The run keeps only so many factorisations, and any other is made again."""
    factorisation = _alive.get(int(ticket)) or Factorisation(values, rows, columns, len(b))
    return factorisation.solve(b, is_adjoint)  # type: ignore[no-any-return]
