"""How time and memory grow with the work, from scale 1 to 10. The aim is 10 or less."""

import argparse
import sys
from functools import partial

import numpy as np
from compare import Checker
from contenders import WORKLOADS, setup, workload
from harness import Table, finish, hardware, race_when_cached, ratio, show

SCALES = {"x1": 1, "x10": 10}


def measure(name):
    work = workload(name)
    checkers = {label: Checker(work, work.args(scale)) for label, scale in SCALES.items()}
    path = WORKLOADS / f"{name}.py"
    setups = {label: partial(setup, "adcompiler", path, scale) for label, scale in SCALES.items()}
    results = race_when_cached(setups, lambda label, answer: checkers[label].check(label, answer))
    return results, max(np.asarray(arg).nbytes for arg in work.args(SCALES["x10"]))


def main():
    names = sorted(path.stem for path in WORKLOADS.glob("[!_]*.py"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads (default: all)")
    chosen = parser.parse_args().names or names
    if unknown := set(chosen) - set(names):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    print(hardware())
    columns = "time x1", "time x10", "ratio", "memory x1", "memory x10", "ratio", "in arrays"
    title = "Value and gradient. `in arrays` is the memory at x10 over the largest argument's."
    table, races = Table(title, "workload", *columns), {}
    for name in chosen:
        results, largest = measure(name)
        races[name], cells = results, []
        for key in "best", "memory":
            cells += [show(results[label], key) for label in SCALES]
            cells.append(ratio(results, "x10", "x1", key))
        memory = results["x10"].get("memory")
        table.row(name, *cells, memory and memory / largest)
    return finish(races)


if __name__ == "__main__":
    sys.exit(main())
