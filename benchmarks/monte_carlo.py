"""A loop that draws from a generator at each step, against one that is given its numbers.

The answers must agree, which they do only if the gradient draws what the plain call draws.
"""

import math
import sys
from functools import partial

import numpy as np
from contenders import compiled, is_native
from harness import Table, agreement, finish, hardware, race, ratio, show

PATHS, STEPS, SEED = 2000, 50, 12
MARKET = 100.0, 0.25, 0.03
ARGNUMS = (0, 1, 2)


def asian_call(spot, volatility, rate, rng):
    dt, total = 1.0 / STEPS, 0.0
    for _ in range(PATHS):
        price, average = spot, 0.0
        for _ in range(STEPS):
            shock = volatility * math.sqrt(dt) * rng.standard_normal()
            price *= math.exp((rate - 0.5 * volatility**2) * dt + shock)
            average += price / STEPS
        total += max(average - 100.0, 0.0)
    return math.exp(-rate) * total / PATHS


def asian_call_given(spot, volatility, rate, normals):
    dt, total = 1.0 / STEPS, 0.0
    for row in normals:
        price, average = spot, 0.0
        for normal in row:
            shock = volatility * math.sqrt(dt) * normal
            price *= math.exp((rate - 0.5 * volatility**2) * dt + shock)
            average += price / STEPS
        total += max(average - 100.0, 0.0)
    return math.exp(-rate) * total / PATHS


def reseeding(rng, build):
    """Makes every call draw the same numbers."""
    state = rng.bit_generator.state

    def call(inner):
        rng.bit_generator.state = state
        return inner()

    return lambda: partial(call, build())


def plain():
    return lambda: lambda: (asian_call(*MARKET, np.random.default_rng(SEED)),)


def drawing():
    rng = np.random.default_rng(SEED)
    return reseeding(rng, compiled(asian_call, (*MARKET, rng), ARGNUMS))


def given():
    normals = np.random.default_rng(SEED).standard_normal((PATHS, STEPS))
    return compiled(asian_call_given, (*MARKET, normals), ARGNUMS)


def main():
    values, gradients = agreement(), agreement()

    def check(name, answer):
        values(name, answer[0])
        if len(answer) > 1:
            gradients(name, answer[1])

    print(hardware())
    results = race({"plain call": plain, "drawing": drawing, "given its numbers": given}, check)
    table = Table(f"{PATHS} paths of {STEPS} steps", "version", "time", "over plain")
    for name, result in results.items():
        table.row(name, show(result), ratio(results, name, "plain call"))
    if "best" in results["drawing"]:
        args = *MARKET, np.random.default_rng(SEED)
        print("\nThe drawing loop is native:", is_native(asian_call, args, ARGNUMS))
    return finish({"asian_call": results})


if __name__ == "__main__":
    sys.exit(main())
