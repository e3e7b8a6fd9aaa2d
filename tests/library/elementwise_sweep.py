"""Judges element-wise rules at special points, to second order, against mpmath.

    python tests/library/elementwise_sweep.py [--points 60] [--backends interpreter,auto] [NAME ...]

Each derivative is judged only where differences at a hundred digits show that it exists, and where
the library's own value is accurate. `test_elementwise_sweep.py` runs a small sample.
"""

import argparse
import itertools
import os
import random
import warnings
from unittest import mock

import mpmath as mp
import numpy as np
from elementwise_references import REFERENCES

import adcompiler as ad

DIGITS, STEP = 100, mp.mpf(10) ** -25


def exact(reference, point, moves):
    """The real and finite value a few steps from the point, or None."""
    moved = [
        x if type(x) is int else mp.mpf(x) + moves.count(k) * step(x) - moves.count(~k) * step(x)
        for k, x in enumerate(point)
    ]
    try:
        value = mp.mpmathify(reference.function(*moved))
    except (ValueError, ZeroDivisionError, NotImplementedError, mp.libmp.NoConvergence):
        return None
    return mp.re(value) if mp.isfinite(value) and abs(mp.im(value)) <= abs(value) * 1e-90 else None


def step(x):
    return STEP * min(abs(x), 1) if x else STEP


def derivatives(reference, point):
    """The first and second derivatives that exist, each with its noise, by their arguments."""
    values = {}

    def at(*moves):
        key = tuple(sorted(moves))
        if key not in values:
            values[key] = exact(reference, point, key)
        return values[key]

    def difference(moves):
        """One-sided. A move is an argument's position, or its complement for a step down."""
        total = 0
        for taken in itertools.product((False, True), repeat=len(moves)):
            if (value := at(*itertools.compress(moves, taken))) is None:
                return None
            total += (-1) ** taken.count(False) * value
        return total / mp.fprod(step(point[k]) if k >= 0 else -step(point[~k]) for k in moves)

    found, active = {}, reference.active
    for index in [*zip(active), *itertools.combinations_with_replacement(active, 2)]:
        if len(index) == 2 and not all((k,) in found for k in index):
            continue
        up, down = difference(index), difference([~k for k in index])
        if up is not None and down is not None:
            noise = abs(at()) * mp.mpf(10) ** (8 - DIGITS) / mp.fprod(step(point[k]) for k in index)
            if abs(up - down) <= 1e-15 * abs(up) + noise + 1e-20 and abs(up) < 1e150:
                found[index] = (
                    float((up + down) / 2),
                    float(noise + abs(up - down) + 1e4 * STEP**2 * (0 in point or 1 in point)),
                )
    # Across a kink, one-sided mixed differences can agree by symmetry.
    return at(), {i: x for i, x in found.items() if len(i) == 1 or all((k, k) in found for k in i)}


def chosen_points(reference, count):
    points = list(itertools.product(*reference.points))
    return points if len(points) <= count else random.Random(0).sample(points, count)


def computed(reference, points, backend):
    """Our value and derivatives at all the points."""
    columns = [np.array(column) for column in zip(*points, strict=True)]
    function, first = reference.target, reference.active[0]
    fixed, count = tuple(columns[:first]), len(reference.active)

    def total(x):
        return np.sum(function(*fixed, *[x[k] for k in range(count)]))

    x = np.array(columns[first:])
    with mock.patch.dict(os.environ, ADCOMPILER_BACKEND=backend):
        gradient, product = ad.grad(total)(x), ad.hvp(total)
        found = {(first + k,): gradient[k] for k in range(count)}
        for j in range(count):
            column = product(x, np.eye(count)[:, [j]] * np.ones(x.shape))
            found |= {(first + k, first + j): column[k] for k in range(count)}
    return function(*columns), found


def allowance(index, point, known):
    """Rounding in the arguments moves a derivative, and so does it in the terms of a formula."""
    size = {key: abs(value) for key, (value, _) in known.items()}
    if len(index) == 1:
        moved = sum(size.get(tuple(sorted((*index, k))), 0) * abs(x) for k, x in enumerate(point))
        return 1e-10 * size[index] + 1e-13 * moved
    slopes = sum(size[(i,)] / max(abs(point[j]), 1e-3) for i, j in (index, index[::-1]))
    return 1e-8 * size[index] + 1e-12 * slopes


def faults(reference, count, backends):
    """A line for each derivative that is wrong, and how many were judged."""
    points, lines, judged = chosen_points(reference, count), [], 0
    with mp.workdps(DIGITS + 40):
        expected = [derivatives(reference, point) for point in points]
    for backend in backends:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            values, found = computed(reference, points, backend)
        for row, (point, (value, known)) in enumerate(zip(points, expected, strict=True)):
            if value is None or not abs(values[row] - value) <= 1e-12 * abs(value) + 1e-90:
                continue
            for index, column in found.items():
                if (key := tuple(sorted(index))) in known:
                    (right, noise), judged = known[key], judged + 1
                    limit = reference.slack * allowance(key, point, known) + noise + 1e-290
                    if not abs(column[row] - right) <= limit:
                        lines.append(f"{backend} d{index} at {point}: {column[row]} for {right}")
    return lines, judged


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(REFERENCES))
    parser.add_argument("--points", type=int, default=60)
    parser.add_argument("--backends", default="interpreter,auto")
    options = parser.parse_args()
    for name in options.names:
        try:
            lines, judged = faults(REFERENCES[name], options.points, options.backends.split(","))
        except ad.UnsupportedError as error:
            lines, judged = [str(error)], 0
        print(f"{name}: {len(lines)} wrong of {judged}", *lines[:6], sep="\n    ", flush=True)
