"""Colours the columns of a sparsity pattern, in loops that suit both Python and `jit`.

A pattern comes as the index arrays of its compressed columns, and then of its compressed rows.
For Python they are lists, whose items it reads several times as fast.
"""

from typing import Any

import numpy as np

Indices = Any  # an array or a list


def distance_two(
    starts: Indices, rows: Indices, row_starts: Indices, columns: Indices
) -> np.ndarray:
    """Columns that share a row get different colours."""
    count = len(starts) - 1
    colours = [count] * count  # which stands for none yet
    barred = [-1] * (count + 1)  # for each colour, the last column that may not have it
    for j in range(count):
        for p in range(starts[j], starts[j + 1]):
            for q in range(row_starts[rows[p]], row_starts[rows[p] + 1]):
                barred[colours[columns[q]]] = j
        colour = 0
        while barred[colour] == j:
            colour += 1
        colours[j] = colour
    return np.array(colours)


def by_saturation(
    starts: Indices,
    rows: Indices,
    row_starts: Indices,
    columns: Indices,
    most: int,
    start: int,
) -> np.ndarray:
    """Next is always a column with the fewest colours left. It stops if `most` are too few."""
    count = len(starts) - 1
    colours, barred = [-1] * count, [0] * count  # a bit for each colour
    # A doubly linked queue for each number of barred colours. Node `count + k` is the head of one.
    level = [0] * count
    after, before = list(range(count + most + 1)), list(range(count + most + 1))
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
    return np.array(colours)


def star(starts: Indices, neighbours: Indices) -> np.ndarray:
    """Neighbours get different colours, and every path of four vertices at least three."""
    count = len(starts) - 1
    colours = [count] * count
    barred = [-1] * (count + 1)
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
    return np.array(colours)
