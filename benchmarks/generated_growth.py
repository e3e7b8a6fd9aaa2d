"""Looks for costs that grow faster than the work, in generated programs.

Each program makes a table of n rows in some way, and then takes n trips that each touch a few rows.
So the plain call's operations grow tenfold with n, and a copy of the table in each trip shows as a
hundredfold.
"""

import argparse
import os
import random
import runpy
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import Table, first_call, hardware

ROWS, WIDTH = 1000, 24
WORST = 35  # a table that leaves the cache, or takes fresh pages, costs more for each row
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
    return total + np.sum(u) + np.sum(t * a)
"""


def arguments(rows):
    rng = np.random.default_rng(0)
    return rng.uniform(-1, 1, (rows, WIDTH)), rng.permutation(rows)


def cost(gradient, rows):
    """The least time of a few calls, and the rise in memory."""
    call, (figures, _) = first_call(lambda: partial(gradient, *arguments(rows)))
    times = []
    while len(times) < 3 and sum(times) < 0.2:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times), max(figures["memory"], NOISE_BYTES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=2 * len(TRIPS))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # With no pool, each call shows all the memory that it needs.
    os.environ.update(ADCOMPILER_POOL_MB="0", ADCOMPILER_NUM_THREADS="1")
    import adcompiler as ad

    print(hardware())
    table = Table("At ten times the rows", "program", "native", "time", "memory")
    choose, faults = random.Random(options.seed).choice, []
    with tempfile.TemporaryDirectory() as folder:
        for number in range(options.programs):
            lines = dict(
                maker=choose(MAKERS), first=TRIPS[number % len(TRIPS)], second=choose(TRIPS)
            )
            (path := Path(folder, f"program{number}.py")).write_text(
                PROGRAM.format(width=WIDTH, **lines)
            )
            gradient = ad.grad(runpy.run_path(str(path))["f"])
            gradient(*arguments(100))
            ratios = np.divide(*[cost(gradient, rows) for rows in (ROWS, 10 * ROWS)][::-1])
            table.row(number, gradient.explain(*arguments(100)).native, *map(float, ratios))
            faults += [f"[{number}] {' | '.join(lines.values())}"] * bool(max(ratios) > WORST)
    print("", *faults, sep="\n")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
