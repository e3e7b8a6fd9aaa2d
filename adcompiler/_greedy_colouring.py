"""Colours the columns of a sparsity pattern, in loops that are written for `jit` to compile.

A pattern comes as the index arrays of its compressed columns, and then of its compressed rows.
"""

import numpy as np


def distance_two(
    starts: np.ndarray, rows: np.ndarray, row_starts: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """Columns that share a row get different colours."""
    count = len(starts) - 1
    colours = np.full(count, count)  # which stands for none yet
    barred = np.full(count + 1, -1)  # for each colour, the last column that may not have it
    for j in range(count):
        for p in range(starts[j], starts[j + 1]):
            for q in range(row_starts[rows[p]], row_starts[rows[p] + 1]):
                barred[colours[columns[q]]] = j
        colour = 0
        while barred[colour] == j:
            colour += 1
        colours[j] = colour
    return colours


def by_saturation(
    starts: np.ndarray,
    rows: np.ndarray,
    row_starts: np.ndarray,
    columns: np.ndarray,
    most: int,
    start: int,
) -> np.ndarray:
    """Next is always a column with the fewest colours left. It stops if `most` are too few."""
    count = len(starts) - 1
    colours, barred = np.full(count, -1), np.zeros(count, np.int64)  # a bit for each colour
    # A doubly linked queue for each number of barred colours. Node `count + k` is the head of one.
    level = np.zeros(count, np.int64)
    after, before = np.arange(count + most + 1), np.arange(count + most + 1)
    top = 0
    for _ in range(count):
        while top > 0 and after[count + top] == count + top:
            top -= 1
        if top > 0:
            j = after[count + top]
            after[before[j]], before[after[j]] = after[j], before[j]
        else:
            while colours[start] >= 0:
                start = (start + 1) % count
            j = start
        if top == most:
            break
        colour = 0
        while barred[j] >> colour & 1:
            colour += 1
        colours[j] = colour
        for p in range(starts[j], starts[j + 1]):
            for q in range(row_starts[rows[p]], row_starts[rows[p] + 1]):
                k = columns[q]
                if colours[k] < 0 and not barred[k] >> colour & 1:
                    barred[k] |= 1 << colour
                    level[k] += 1
                    after[before[k]], before[after[k]] = after[k], before[k]
                    head = count + level[k]
                    after[k], before[k] = head, before[head]
                    after[before[head]] = k
                    before[head] = k
                    top = max(top, level[k])
    return colours


def star(starts: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """Neighbours get different colours, and every path of four vertices at least three."""
    count = len(starts) - 1
    colours = np.full(count, count)
    barred = np.full(count + 1, -1)
    for v in range(count):
        for p in range(starts[v], starts[v + 1]):
            between = colours[neighbours[p]]
            barred[between] = v
            for q in range(starts[neighbours[p]], starts[neighbours[p] + 1]):
                # Two vertices may share a colour only if the one between them has a lower one.
                if colours[neighbours[q]] < between:
                    barred[colours[neighbours[q]]] = v
        colour = 0
        while barred[colour] == v:
            colour += 1
        colours[v] = colour
    return colours
