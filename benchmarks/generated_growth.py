"""Looks for costs that grow faster than the work, in generated programs.

Each program makes a table of n rows in some way, and then takes n trips that each touch a few rows.
So the plain call's operations grow tenfold with n, and a copy of the table in each trip shows as a
hundredfold.
"""

import argparse
import multiprocessing
import random
import runpy
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from contenders import hold_memory
from harness import Table, first_call, hardware

import adcompiler as ad

ROWS, WIDTH = 1000, 24
WORST = 30  # a larger table leaves the cache between passes, and so costs more for each row
FILLER = np.zeros(2**26, np.uint8)
NOISE_BYTES = 2**20

MAKERS = [
    "t = 0.5 * a",
    "t = a.copy(); t[0] = 0.0",
    "t = a.copy(); t[t < 0] *= 0.5",
    "t = np.roll(a, 1, axis=0)",
    "t = np.concatenate([a[n // 2 :], a[: n // 2]])",
    "t = np.cumsum(a, axis=0) / n",
    "t = np.array([np.tanh(row) for row in a])",
    "t = a[order]",
    "t = a.T.copy().T",
    "t = np.zeros_like(a); t += a; t /= 2.0",
]
TRIPS = [
    "u = np.tanh(u + t[i])",
    "u = np.tanh(u * t.T[:, i])",
    "u = np.tanh(u + t[order[i]] * t[i - 1])",
    "u = np.tanh(u + t[order[i : i + 3]].sum(axis=0))",
    "u = np.tanh(u + t[max(i - 2, 0) : i + 1].mean(axis=0))",
    "u = np.tanh(u + t[i:][0] * t[:, 3][i])",
    "u = np.tanh(u + t.reshape(n, 4, -1)[i].ravel())",
    "u = np.tanh(u + np.broadcast_to(u, t.shape)[i] * t[::-1][i])",
    "u = np.tanh(u + (t if u[0] > 0 else a)[i])",
    "u = np.tanh(u + rows_of(t, i)[1])",
    "u = np.tanh(t[:WIDTH] @ u)",
    "total += np.sin(t[i, 0] * t[order[i], 1])",
    "total += np.take(t, i, axis=0) @ np.asarray(t)[i]",
    "t[i] = np.tanh(t[i - 1] * u)",
    "t[order[i], 2] *= np.cos(total)",
    "t[i : i + 2, :5] += 0.1 * np.sin(u[:5])",
    "np.add.at(t, order[i : i + 2], 0.1 * u)",
    "if u[1] > 0: t[i] = t[i] * np.cos(u)",
    "kept.append(u @ t[i]); total += kept[i // 2] * 0.1",
    "t, spare = spare, t; t[i] = np.tanh(spare[i - 1] * u)",
]
PROGRAM = """import numpy as np
WIDTH = {width}
def rows_of(table, i):
    return table[i - 1], table[i]
def f(a, order):
    n, u, total, kept, spare = len(a), a[0], 0.0, [], a * a
    {maker}
    for i in range(n):
        {first}
        {second}
        total += u[0]  # or the cotangent would decay to subnormal numbers, which are slow
    return total + np.sum(u) + np.sum(t * a)
"""


def arguments(rows):
    rng = np.random.default_rng(0)
    return rng.uniform(-1, 1, (rows, WIDTH)), rng.permutation(rows)


def empty_caches():
    """Or only the smaller table would be found in them."""
    FILLER[::64] += 1


def growth(source):
    """Runs in a process of its own, whose memory no other program has used."""
    hold_memory()
    empty_caches()
    ad.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "program.py")).write_text(source)
        gradient, costs, memory = ad.grad(runpy.run_path(str(path))["f"]), [], NOISE_BYTES
        gradient(*arguments(100))
        for rows in ROWS, 10 * ROWS:
            args = arguments(rows)
            call, (figures, _) = first_call(partial(partial, gradient, *args))
            memory += figures["memory"]
            times = timeit.repeat(call, empty_caches, time.process_time, repeat=3, number=1)
            costs.append((min(times), memory))
        return gradient.explain(*arguments(100)).native, np.divide(*costs[::-1]).tolist()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2 * len(TRIPS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(hardware())
    table = Table("At ten times the rows", "program", "native", "time", "memory")
    choose, faults = random.Random(options.seed).choice, []
    with multiprocessing.Pool(1, maxtasksperchild=1) as pool:
        for number in range(options.programs):
            lines = dict(
                maker=choose(MAKERS), first=TRIPS[number % len(TRIPS)], second=choose(TRIPS)
            )
            is_native, ratios = pool.apply(growth, [PROGRAM.format(width=WIDTH, **lines)])
            table.row(number, is_native, *ratios)
            faults += [f"[{number}] {' | '.join(lines.values())}"] * (max(ratios) > WORST)
    print("", *faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
