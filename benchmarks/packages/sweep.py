"""Differentiates other people's packages, near the examples in their docstrings.

    pip install -r benchmarks/packages/requirements.txt
    python benchmarks/packages/sweep.py [--unseen] [PACKAGE ...]

Each case runs in a process of its own, with an empty cache. Times are CPU times on one thread, and
a ratio is the time of a value and gradient over that of the plain call. Needs `fork`.
"""

import argparse
import contextlib
import importlib.util
import io
import math
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

os.environ.update(ADCOMPILER_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MPLBACKEND="Agg")

import numpy as np  # noqa: E402
from harvest import POINTS, scaled, write_cases  # noqa: E402

import adcompiler as ad  # noqa: E402

STUDIED = (
    "aerocalc3 ahrs chemicals chempy colour fluids ht HydroErr iapws navpy numpy_financial "
    "py_vollib pymeeus seawater skspatial transforms3d "
    "ambiance ase colorspacious empyrical filterpy geographiclib lmfit pvlib "
    "PyAstronomy pymap3d pyquaternion sgp4 spatialmath tmm "
    "electricpy geopy magpylib nvector oceans thermo"
).split()
# These were held back while the compiler was tuned on the others.
UNSEEN = "astroML boule bruges control skrf trimesh".split()
MOST_SECONDS = 60
BATCH_SECONDS = 0.02


@dataclass
class Row:
    name: str
    verdict: str = "right"  # or flagged, refused, differs or crash
    tier: str = ""
    first: float = math.nan
    ratio: float = math.inf
    note: str = ""

    def __str__(self):
        figures = f"{self.first:.2f} | {self.ratio:.3g}"
        return f"| {self.name} | {self.verdict} | {self.tier} | {figures} | {self.note:.200} |"


def forked(function, *args):
    """What the function returns in a process of its own, or None if that dies."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=lambda: sender.send(function(*args)))
    child.start()
    sender.close()
    with contextlib.suppress(EOFError):
        return receiver.recv()


def seconds_per_call(function, args):
    def batch(size):
        start = time.process_time()
        for _ in range(size):
            function(*args)
        return time.process_time() - start

    size = 1
    while (first := batch(size)) < BATCH_SECONDS:
        size *= 2
    return min(first, batch(size)) / size


def agrees(objective, args, value, gradients):
    """With the plain value, and with a central difference along one direction at some step."""
    rng = np.random.default_rng(0)
    rates = [rng.uniform(0.5, 1.5, np.shape(x)) for x in args]
    terms = []
    for x, gradient, rate in zip(args, gradients, rates, strict=True):
        way = np.subtract(scaled(x, 1 + rate), x)
        terms.append(np.sum(np.array(gradient, float) * way, where=np.abs(way) > 0))

    def at(step):
        return objective(*map(scaled, args, [1 + step * rate for rate in rates]))

    def fits(step):
        with contextlib.suppress(Exception):  # the step may leave the function's domain
            error = abs((at(step) - at(-step)) / (2 * step) - sum(terms))
            return error <= 1e-4 * sum(map(abs, terms)) + 1e-14 * abs(value) / step

    is_same = math.isclose(value, objective(*args), rel_tol=1e-7)
    return is_same and any(map(fits, (1e-5, 1e-7, 1e-9)))


def measure(row, objective, args):
    gradient = ad.value_and_grad(objective, tuple(range(len(args))))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ad.GradientWarning)
        start = time.process_time()
        result = gradient(*args)
        row.first = time.process_time() - start
    if caught := [x for x in caught if x.category is ad.GradientWarning]:
        row.verdict, row.note = "flagged", str(caught[0].message).splitlines()[0]
    elif not (agrees(objective, args, *result) and agrees(objective, args, *gradient(*args))):
        row.verdict = "differs"
    gradient(*args)
    row.ratio = seconds_per_call(gradient, args) / seconds_per_call(objective, args)
    report = gradient.explain(*args)
    row.tier = "native" if report.native else "mixed" if report.type_stable else "tape"
    row.note = row.note or "; ".join(dict.fromkeys(reason for _, _, reason in report.fallbacks))


def run_case(path):
    row = Row(path.stem)
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    with tempfile.TemporaryDirectory() as cache, contextlib.redirect_stdout(io.StringIO()):
        os.environ["ADCOMPILER_CACHE_DIR"] = cache
        spec = importlib.util.spec_from_file_location("case", path)
        spec.loader.exec_module(
            case := sys.modules.setdefault("case", importlib.util.module_from_spec(spec))
        )
        try:
            measure(row, case.objective, case.ARGS)
        except Exception as error:
            row.verdict = "refused" if isinstance(error, ad.ADError) else "crash"
            row.note = f"{type(error).__name__}: {' '.join(str(error).split())}"
    return row


def run_package(package, options):
    if not any(options.folder.glob(f"{package}-*.py")):
        forked(write_cases, package, options.folder, options.cases, options.points)
    importlib.import_module(package)
    rows = []
    for path in sorted(options.folder.glob(f"{package}-*.py")):
        if options.k not in path.stem:
            continue
        rows.append(forked(run_case, path) or Row(path.stem, "crash", note="the process died"))
        print(rows[-1], flush=True)
    return rows


def summary(rows):
    """A case with no gradient counts as infinitely slow."""
    verdicts = [row.verdict for row in rows]
    counts = ", ".join(f"{verdicts.count(name)} {name}" for name in dict.fromkeys(verdicts))
    firsts = [row.first for row in rows if not math.isnan(row.first)]
    return (
        f"{len(rows)} cases: {counts}; {sum(row.tier == 'native' for row in rows)} native. "
        f"Median ratio {statistics.median(row.ratio for row in rows):.3g}, and "
        f"{sum(row.ratio <= 5 for row in rows) / len(rows):.0%} are at most 5. "
        f"First call: median {statistics.median(firsts):.2f} s, worst {max(firsts):.1f} s."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packages", nargs="*", help="by the names that import them")
    parser.add_argument("--unseen", action="store_true", help="the packages that were held back")
    parser.add_argument("--cases", type=int, default=6, help="from each package")
    parser.add_argument("--points", type=int, default=POINTS, help="calls in each objective")
    parser.add_argument("--folder", type=Path, help="keeps the cases, and reuses those in it")
    parser.add_argument("-k", default="", help="only cases whose name contains this")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print(
        "| case | verdict | tier | first call, s | ratio | note |\n" + "| --- " * 6 + "|",
        flush=True,
    )
    with tempfile.TemporaryDirectory() as scratch:
        options.folder = (options.folder or Path(scratch)).resolve()
        options.folder.mkdir(exist_ok=True)
        packages = options.packages or (UNSEEN if options.unseen else STUDIED)
        with contextlib.chdir(scratch):
            rows = [row for name in packages for row in forked(run_package, name, options) or ()]
    print("\n" + summary(rows))
    return any(row.verdict in ("differs", "crash") for row in rows)


if __name__ == "__main__":
    sys.exit(main())
