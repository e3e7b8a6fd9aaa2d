"""`heat` over many steps, checkpointed. The aim is a tenth of the memory, in twice the time."""

import argparse
import sys
from functools import partial

import numpy as np
from contenders import compiled
from harness import Table, agreement, finish, hardware, race_when_cached, ratio, show
from workloads import heat

import adcompiler as ad


def checkpointed(u0, kappa, rate, target, steps):
    u = u0.copy()
    for _ in ad.checkpointed_range(steps):
        mid = u[1:-1, 1:-1]
        laplacian = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:] - 4.0 * mid
        u[1:-1, 1:-1] += kappa * laplacian + rate * mid * (1.0 - mid**2)
    return np.mean((u - target) ** 2)


def setup(function, steps):
    return compiled(function, (*heat.args()[:-1], steps), heat.ARGNUMS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000)
    steps = parser.parse_args().steps
    print(hardware())
    versions = {"stored": heat.objective, "checkpointed": checkpointed}
    setups = {name: partial(setup, function, steps) for name, function in versions.items()}
    results = race_when_cached(setups, agreement(1e-6))
    table = Table(f"heat, {steps:,} steps", "version", "time", "memory")
    for name, result in results.items():
        table.row(name, show(result), show(result, "memory"))
    table.row("ratio", *(ratio(results, "checkpointed", "stored", k) for k in ("best", "memory")))
    return finish({"heat": results})


if __name__ == "__main__":
    sys.exit(main())
