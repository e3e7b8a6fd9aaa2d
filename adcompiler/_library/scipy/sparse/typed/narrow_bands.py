"""Factorises a small sparse matrix without Python, as a band. Renumbering makes that narrow."""

from typing import Any

import numpy as np
from scipy.linalg import get_lapack_funcs

from adcompiler._library.engine import constant
from adcompiler._library.numpy.linalg import lapack
from adcompiler._library.registry import inert
from adcompiler._library.scipy.linalg.bands import band_factors

LARGEST_ORDER = 512  # beyond it a call of Python costs little, and SuperLU may do far less work
_NARROW = 8


def _breadth_first(rows: Any, columns: Any, n: int) -> Any:
    """The place of each unknown in a search, which keeps neighbours close (Cuthill and McKee)."""
    starts, ends = np.concatenate((rows, columns)), np.concatenate((columns, rows))
    heads, links = np.full(n, -1), np.full(len(ends), -1)
    for edge in range(len(ends)):
        links[edge], heads[starts[edge]] = heads[starts[edge]], edge
    places, queue, count, seed = np.full(n, -1), np.zeros(n, np.int64), 0, 0
    for place in range(n):
        if place == count:  # a new component
            while places[seed] >= 0:
                seed += 1
            places[seed], queue[count], count = count, seed, count + 1
        link = heads[queue[place]]
        while link >= 0:
            if places[ends[link]] < 0:
                places[ends[link]], queue[count], count = count, ends[link], count + 1
            link = links[link]
    return places


def _reach(rows: Any, columns: Any) -> Any:
    return np.max(np.abs(rows - columns))


def factorised(values: Any, rows: Any, columns: Any, n: int) -> tuple[Any, ...]:
    """A matrix that is close to singular is left to SuperLU, to fail as in the plain call."""
    places = np.arange(n)
    if _reach(rows, columns) > _NARROW:
        searched = _breadth_first(rows, columns, n)
        if _reach(searched[rows], searched[columns]) < _reach(rows, columns):
            places[:] = searched
    depths = places[rows] - places[columns]
    below, above = max(int(np.max(depths)), 0), max(-int(np.min(depths)), 0)
    band = np.zeros((below + above + 1, n), values.dtype)
    np.add.at(band, (above + depths, places[columns]), constant(values))
    lu, pivots = band_factors(band, below, above)
    least = 4 * n * np.finfo(values.dtype).eps * np.max(np.abs(band), axis=0)
    if not np.all(np.abs(lu[:, below + above]) > least):
        raise np.linalg.LinAlgError
    return lu, pivots, places, below, above


def substituted(
    b: Any, is_adjoint: bool, lu: Any, pivots: Any, places: Any, below: int, above: int
) -> Any:
    renumbered, solve = np.empty_like(b), get_lapack_funcs("gbtrs", [lu])
    renumbered[places] = b
    return solve(lu.T, below, above, renumbered, pivots - 1, trans=2 * is_adjoint)[0][places]


def _run_substituted(
    y: Any, b: Any, is_adjoint: bool, lu: Any, pivots: Any, places: Any, below: int, above: int
) -> Any:
    y[places], n = b, len(b)
    system = n, below, above, b.shape[1], lu, lu.shape[1], pivots
    return lapack.call("gbtrs", lu, "C" if is_adjoint else "N", *system, [y.T], n)[0].T[places]


inert(substituted, result=lambda b, *others: b, machine=_run_substituted)
