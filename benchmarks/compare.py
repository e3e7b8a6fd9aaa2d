"""Check and time value-and-gradient for adcompiler and its peers. See README.md."""

import argparse
import json
import statistics
import sys
from functools import partial
from pathlib import Path

import numpy as np
from contenders import CONTENDERS, WORKLOADS, load, setup
from harness import Failed, Table, finish, hardware, race, ratio, show

PEERS = ("jax", "torch")
# Each ratio is adcompiler's figure over the least of these contenders'.
RATIOS = {
    "peer": ("best", PEERS),
    "c": ("best", ("c",)),
    "first": ("first", ("jax",)),
    "memory": ("memory", PEERS),
}


class Checker:
    """Holds answers against the plain function and against the first accepted answer."""

    def __init__(self, work, args):
        self.wrt = {i: np.asarray(args[i]) for i in work.ARGNUMS}
        self.single = any(a.dtype == np.float32 for a in self.wrt.values())
        self.tolerance = getattr(work, "TOLERANCE", 1e-4 if self.single else 1e-8)
        args = [a.astype(float) if getattr(a, "dtype", 0) == np.float32 else a for a in args]
        self.value, self.accepted, self.slopes = work.objective(*args), None, {}
        rng = np.random.default_rng(0)
        for i, x in self.wrt.items():
            v = rng.standard_normal(x.shape) if x.ndim else 1.0
            h = getattr(work, "STEP", 1e-7) * (float(np.abs(x).mean()) or 1.0)
            up, down = (
                work.objective(*args[:i], args[i] + step * v, *args[i + 1 :]) for step in (h, -h)
            )
            self.slopes[i] = v, (up - down) / (2 * h), 1e-14 * abs(self.value) / h

    def check(self, name, answer):
        value, grads = float(answer[0]), answer[1]
        tol = self.tolerance
        if not abs(value - self.value) <= tol * abs(self.value):
            raise Failed(f"value {value!r}, but the plain function gives {self.value}")
        if name == "numpy":
            return
        if [(g.shape, g.dtype) for g in grads] != [(x.shape, x.dtype) for x in self.wrt.values()]:
            raise Failed("the gradients do not have the arguments' shapes and dtypes")
        self.check_slopes(grads)
        other, others = self.accepted = self.accepted or (name, grads)
        for i, g, ref in zip(self.wrt, grads, others, strict=True):
            if not np.linalg.norm(g - ref) <= (1e-2 if self.single else tol) * np.linalg.norm(ref):
                raise Failed(f"the gradient of argument {i} differs from that of {other}")

    def check_slopes(self, grads):
        tol = 1e-2 if self.single else 1e-3
        for (i, (v, slope, noise)), g in zip(self.slopes.items(), grads, strict=True):
            got = np.sum(g * v)
            if not (np.isfinite(got) and abs(got - slope) <= tol * np.linalg.norm(g * v) + noise):
                raise Failed(f"argument {i}: slope {got}, but finite differences give {slope}")


def measure(path, options):
    work = load(path)
    checker = Checker(work, work.args(options.scale))
    names = ["numpy", *reversed(options.only)]  # the peers set the reference
    setups = {name: partial(setup, name, path, options.scale) for name in names}
    results = race(setups, checker.check, options.timeout)
    ratios = {}
    for label, (key, rivals) in RATIOS.items():
        found = [ratio(results, "adcompiler", rival, key) for rival in rivals]
        if any(found):
            ratios[label] = max(filter(None, found))
    return {"name": path.stem, "kind": work.KIND, "results": results, "ratios": ratios}


def geometric_means(rows):
    groups = {row["kind"]: [r for r in rows if r["kind"] == row["kind"]] for row in rows}
    means = {}
    for kind, group in {**groups, "all": rows}.items():
        found = {k: [row["ratios"][k] for row in group if k in row["ratios"]] for k in RATIOS}
        means[kind] = {k: (statistics.geometric_mean(v), len(v)) for k, v in found.items() if v}
    return means


def report(rows, names):
    for title, key in ("First call", "first"), ("Peak memory, the compiler's included", "memory"):
        table = Table(title, "workload", *names)
        for row in rows:
            table.row(row["name"], *(show(row["results"][name], key) for name in names))
    columns = "time/peer", "time/c", "first/jax", "memory/peer"
    table = Table("adcompiler over the best rival; below 1 it wins", "workload", *columns)
    for row in rows:
        table.row(row["name"], *(row["ratios"].get(k) for k in RATIOS))
    means = geometric_means(rows)
    for kind, mean in means.items():
        cells = [f"{mean[k][0]:.3g} (of {mean[k][1]})" if k in mean else None for k in RATIOS]
        table.row(f"geomean, {kind}", *cells)
    return {kind: {k: value for k, (value, _) in mean.items()} for kind, mean in means.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="workloads (default: all)")
    parser.add_argument("--scale", type=int, default=1, help="multiplies the work")
    parser.add_argument("--only", default=",".join(CONTENDERS), help="default: %(default)s")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    parser.add_argument("--dir", type=Path, default=WORKLOADS, help="workload folder")
    parser.add_argument("--timeout", type=float, default=120, help="seconds to wait for an answer")
    options = parser.parse_args()
    paths = {p.stem: p.resolve() for p in sorted(options.dir.glob("[!_]*.py"))}
    only = options.only.split(",")
    unknown = (set(options.names) - set(paths)) | (set(only) - set(CONTENDERS))
    if unknown or not paths or options.scale < 1:
        parser.error(f"unknown: {', '.join(sorted(unknown))}" if unknown else "nothing to run")
    names = options.only = [name for name in CONTENDERS if name in only]

    print(hardware())
    table = Table("Value and gradient, steady", "workload", "kind", "plain call", *names)
    rows = []
    for name in options.names or sorted(paths, key=lambda n: load(paths[n]).KIND):
        rows.append(measure(paths[name], options))
        cells = [show(rows[-1]["results"][n]) for n in ["numpy", *names]]
        table.row(name, rows[-1]["kind"], *cells)
    means = report(rows, names)
    if options.json:
        document = {"scale": options.scale, "hardware": hardware()}
        document |= {"workloads": rows, "geomeans": means}
        options.json.write_text(json.dumps(document, indent=1) + "\n")
    return finish({row["name"]: row["results"] for row in rows})


if __name__ == "__main__":
    sys.exit(main())
