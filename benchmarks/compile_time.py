"""The first call of functions of 100 and 1,000 statements. Linear growth is a ratio of 10."""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from compare import Checker
from contenders import load, setup
from harness import Table, finish, hardware, race, ratio, show

SIZES = 100, 1000
MODULE = """\
import numpy as np

ARGNUMS = (0,)


def args(scale):
    return (np.linspace(0.1, 0.9, 50),)


def objective(x):
    a, b, c = {start}
    {opening}
{body}
    return np.sum(a + b + c)
"""
SCALARS, ARRAYS = "x[0], x[1], x[2]", "x, x * x, 1 - x"
STYLES = {
    "scalars": (SCALARS, "if True:"),
    "scalars in a loop": (SCALARS, "for _ in range(len(x) // 10):"),
    "branches in a loop": (SCALARS, "for _ in range(len(x) // 10):"),
    "arrays": (ARRAYS, "if True:"),
}


def source(style, size):
    """Each statement nudges one variable, so that the gradient neither vanishes nor explodes."""
    rng, lines = np.random.default_rng(size), []
    while len(lines) < size:
        first, second, third = rng.permutation(list("abc"))
        weight, function = f"{rng.uniform(-0.02, 0.02):.5f}", rng.choice(["sin", "tanh", "cos"])
        terms = f"np.{function}({second})", f"{second} * {third}", f"{second} / (1 + {third}**2)"
        statement = f"{first} = {first} + {weight} * {rng.choice(terms)}"
        if style.startswith("branches") and len(lines) % 5 == 0:
            lines += [f"if {second} > {rng.uniform(0, 0.3):.3f}:", f"    {statement}"]
        else:
            lines.append(statement)
    start, opening = STYLES[style]
    return MODULE.format(start=start, opening=opening, body="\n".join(" " * 8 + x for x in lines))


def measure(style, folder):
    setups, checkers = {}, {}
    for size in SIZES:
        path = folder / f"{style.replace(' ', '_')}_{size}.py"
        path.write_text(source(style, size))
        work = load(path)
        setups[size] = partial(setup, "adcompiler", path, 1)
        checkers[size] = Checker(work, work.args(1))
    return race(setups, lambda size, answer: checkers[size].check(size, answer), rounds=0)


def main():
    print(hardware())
    columns = [f"{size:,} statements" for size in SIZES]
    table, races = Table("First call, with an empty cache", "function", *columns, "ratio"), {}
    with tempfile.TemporaryDirectory() as folder:
        for style in STYLES:
            results = races[style] = measure(style, Path(folder))
            times = [show(results[size], "first") for size in SIZES]
            table.row(style, *times, ratio(results, SIZES[1], SIZES[0], "first"))
    return finish(races)


if __name__ == "__main__":
    sys.exit(main())
