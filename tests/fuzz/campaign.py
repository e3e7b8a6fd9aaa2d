"""Judges many generated programs. From the `tests` folder:

python -m fuzz.campaign run FOLDER --count 20000    goes on from where FOLDER's log ends
python -m fuzz.campaign report FOLDER
python -m fuzz.campaign shrink FOLDER/SEED.txt      prints a smaller program that fails alike
"""

import argparse
import gc
import json
import multiprocessing
import random
import re
import time
import traceback
from collections import Counter
from pathlib import Path

from adcompiler._compiler.backends.llvm.settings import GUARD_BYTES
from fuzz import containers
from fuzz.judge import Plan, judge
from fuzz.programs import ObstacleWriter, Writer, from_seed
from fuzz.shrinking import headline, shrink

_BATCH = 1000  # programs for each worker, since machine code is never unloaded
_PATIENCE = 300  # seconds for one program
_REPORT = "\n# ---\n"


def program(seed):
    if seed % 20 == 19:
        return containers.Program(seed).source
    return from_seed(seed, Writer if seed % 3 else ObstacleWriter)


def plan_for(seed, native_share):
    """Compiling to machine code takes most of the time, so only a share of the programs do."""
    chance, source = random.Random(f"plan {seed}").random, program(seed)
    has_long_loop = "for " in source and not re.match(r"LENGTHS = [0-8],", source)
    is_native = chance() < native_share * (3 if has_long_loop else 1) or "untypable" in source
    # With long arrays, nested loops or one over a whole matrix would take minutes.
    is_brief = len(re.findall(r"for |while |stir| in .*\bA\b", source)) < 2
    both = ("numpy", "auto") if is_native else ("numpy",)
    return Plan(
        gradient=both,
        jvp=both if chance() < 0.3 else ("numpy",),
        pullback=both[-1:] if chance() < 0.05 else (),
        hvp=both[-1:] if chance() < 0.05 else (),
        other_lengths=chance() < 0.08,
        long_lengths=is_native and is_brief and chance() < 0.3,
        special_points=chance() < 0.3,
    )


def record(folder, seed, counts, failure="", details=""):
    if failure:
        (folder / f"{seed}.txt").write_text(f"{program(seed)}{_REPORT}{details or failure}")
    counts = {"programs": 1, "programs with guard bytes": int(GUARD_BYTES), **+counts}
    with (folder / "log.jsonl").open("a") as log:
        print(json.dumps({"seed": seed, "failure": failure, "counts": counts}), file=log)


def entries(folder):
    log = folder / "log.jsonl"
    return list(map(json.loads, log.read_text().splitlines())) if log.exists() else []


def work(folder, current, stop, native_share):
    gc.set_threshold(200_000)
    for seed in range(current.value, stop):
        counts, start = Counter(), time.process_time()
        try:
            judge(program(seed), plan_for(seed, native_share), counts)
            failure = ()
        except Exception as error:
            failure = headline(error), traceback.format_exc()
        counts["processor milliseconds"] = round(1000 * (time.process_time() - start))
        record(folder, seed, counts, *failure)
        current.value = seed + 1


def run(folder, count, native_share):
    folder.mkdir(parents=True, exist_ok=True)
    current = multiprocessing.RawValue("q", len(entries(folder)))
    while current.value < count:
        stop = min(count, current.value + _BATCH)
        task = folder, current, stop, native_share
        worker = multiprocessing.get_context("fork").Process(target=work, args=task, daemon=True)
        worker.start()
        seen = None
        while worker.is_alive() and seen != current.value:
            seen = current.value
            worker.join(_PATIENCE)
        failure = "hangs" if worker.is_alive() else f"ends the process with {worker.exitcode}"
        worker.kill()
        worker.join()
        if current.value < stop:
            record(folder, current.value, Counter(), failure)
            current.value += 1


def report(folder):
    counts, failures = Counter(), {}
    for entry in entries(folder):
        counts.update(entry["counts"])
        if entry["failure"]:
            failures.setdefault(entry["failure"], []).append(entry["seed"])
    for name, count in sorted(counts.items()):
        print(f"{count:9} {name}")
    for failure, seeds in failures.items():
        print(f"{len(seeds):9} FAILED {failure}; last seeds {seeds[-5:]}")


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("action", choices=["run", "report", "shrink"])
    parser.add_argument("path", type=Path)
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--native-share", type=float, default=1.0)
    options = parser.parse_args()
    if options.action == "run":
        run(options.path, options.count, options.native_share)
    if options.action == "shrink":
        print(shrink(options.path.read_text().partition(_REPORT)[0]))
    else:
        report(options.path)


if __name__ == "__main__":
    main()
