"""Times contenders, each in a process of its own with only one awake at a time, and prints tables.

A contender is a function that does its untimed setup and returns `build`. `build()` returns
`call`, and `call()` returns arrays or numbers, which may be nested in tuples and lists.
"""

import contextlib
import importlib
import multiprocessing
import os
import platform
import re
import resource
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

ROUNDS = 7  # turns that each contender gets
TURN = 0.15  # seconds in a turn
SAMPLE = 1e-3  # shorter calls are timed in batches of about this many seconds
ALLOWANCE = 4.0  # a contender that has used this many seconds gets no more turns


class Skipped(Exception):
    """The contender does not take part in this workload."""


class Failed(Exception):
    """The contender raised, crashed, hung or gave a wrong answer."""


def need(name):
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise Skipped(f"does not import ({error})") from None


def scratch():
    """The contender's own temporary folder, which is also its cache."""
    return Path(os.environ["ADCOMPILER_CACHE_DIR"])


# In the contender's process.


def settle():
    """Wait until this process's thread pools have stopped spinning."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.02)
        if time.process_time() - before < 0.002:
            return


def take_turn(call):
    """Return the seconds per call of each batch that fits in one turn."""
    samples, batch = [], 1
    end = time.perf_counter() + TURN
    while time.perf_counter() < end:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        samples.append((time.perf_counter() - start) / batch)
        batch = max(1, int(SAMPLE / samples[-1]))
    return samples


def memory_status():
    """Resident bytes now, at their peak, and of those now, the ones that mirror files."""
    try:
        status = Path("/proc/self/status").read_text()
        keys = "VmRSS", "VmHWM", "RssFile"
        return [1024 * int(re.search(rf"{key}:\s*(\d+)", status)[1]) for key in keys]
    except (OSError, TypeError):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        return peak, peak, 0


def first_call(build):
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    resident, _, libraries = memory_status()
    start = time.perf_counter()
    call = build()
    result = call()
    seconds = time.perf_counter() - start
    _, peak, more_libraries = memory_status()
    memory = max(peak - resident - (more_libraries - libraries), 0)
    return call, ({"first": seconds, "memory": memory}, as_arrays(result))


def as_arrays(result):
    if isinstance(result, tuple | list):
        return [as_arrays(member) for member in result]
    return np.asarray(result)


def serve(pipe, setup, cache):
    os.environ["ADCOMPILER_CACHE_DIR"] = cache
    try:
        call, reply = first_call(setup())
        while True:
            settle()
            pipe.send(reply)
            reply = take_turn(call) if pipe.recv() == "time" else as_arrays(call())
    except EOFError:
        pass
    except Skipped as skipped:
        pipe.send(skipped)
    except Exception as error:
        pipe.send(Failed(f"{type(error).__name__}: {error}"))


# In the process that runs the race.


class Worker:
    def __init__(self, setup, cache, timeout):
        context = multiprocessing.get_context("spawn")
        self.timeout, self.samples, self.spent = timeout, [], 0.0
        self.pipe, far = context.Pipe()
        self.process = context.Process(target=serve, args=(far, setup, cache))
        self.process.start()
        far.close()

    def ask(self, request=None):
        try:
            if request:
                self.pipe.send(request)
            if not self.pipe.poll(self.timeout):
                raise Failed(f"no answer in {self.timeout:g} s")
            reply = self.pipe.recv()
        except (EOFError, ConnectionError):
            self.process.join(1)
            raise Failed(f"crashed with exit code {self.process.exitcode}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self):
        self.process.kill()
        self.process.join()


def agreement(rtol=1e-8):
    """A check that every answer is the first one."""
    accepted = {}

    def same(first, second):
        if isinstance(first, list):
            return len(first) == len(second) and all(map(same, first, second))
        error = np.linalg.norm(first - second) if first.shape == second.shape else np.inf
        return error <= rtol * np.linalg.norm(first)

    def check(name, answer):
        accepted.setdefault(name, answer)
        other, reference = next(iter(accepted.items()))
        if not same(reference, answer):
            raise Failed(f"its answer differs from that of {other}")

    return check


def race(setups, check, timeout=300, rounds=ROUNDS, cache=None):
    """For each name: `status`, and `first`, `best`, `median` and `memory`, or else a `note`.

    `check(name, answer)` raises `Failed` at a wrong answer. Caches start empty, unless given.
    """
    workers, results = {}, {}

    def start(name):
        folder = cache or stack.enter_context(tempfile.TemporaryDirectory())
        workers[name] = Worker(setups[name], folder, timeout)
        stack.callback(workers[name].close)
        figures, answer = workers[name].ask()
        check(name, answer)
        results[name] = {"status": "ok", **figures}

    def turn(name):
        worker, begin = workers[name], time.perf_counter()
        if worker.spent < ALLOWANCE:
            worker.samples += worker.ask("time")
            worker.spent += time.perf_counter() - begin

    def last(name):
        check(name, workers[name].ask("answer"))
        if samples := workers[name].samples:
            results[name].update(best=min(samples), median=statistics.median(samples))

    settle()
    with contextlib.ExitStack() as stack:
        for step in [start, *[turn] * rounds, last]:
            for name in list(setups if step is start else workers):
                try:
                    step(name)
                except (Skipped, Failed) as error:
                    results[name] = {"status": type(error).__name__.lower(), "note": str(error)}
                    workers.pop(name).close()
    return results


def race_when_cached(setups, check, timeout=300):
    """With the code already compiled, so that `memory` is the computation's alone."""
    with tempfile.TemporaryDirectory() as cache:
        warmed = {name: partial(_with_loader_ready, setup) for name, setup in setups.items()}
        race(warmed, check, timeout, rounds=0, cache=cache)
        return race(warmed, check, timeout, cache=cache)


def _with_loader_ready(setup):
    need("adcompiler").grad(_sum_of_squares)(np.ones(100))
    return setup()


def _sum_of_squares(x):
    return np.sum(x * x)


# Reports.


def ratio(results, name, other, key="best"):
    above, below = (results.get(contender, {}).get(key) for contender in (name, other))
    return above / below if above and below else None


def show(result, key="best"):
    if key not in result:
        return "failed" if result["status"] == "failed" else "-"
    value = result[key]
    if key == "memory":
        return f"{value / 1e6:.1f} MB"
    units = ("s", 1), ("ms", 1e3), ("us", 1e6)
    unit, factor = next((u for u in units if value * u[1] >= 0.9995), units[-1])
    return f"{value * factor:.3g} {unit}"


class Table:
    """Markdown, printed a row at a time."""

    def __init__(self, title, *columns):
        self.widths = [22, *(max(len(column), 12) for column in columns[1:])]
        print(f"\n{title}\n")
        self.row(*columns)
        self.row("---", *["---:"] * (len(columns) - 1))

    def row(self, *cells):
        texts = [
            f"{c:.3g}" if isinstance(c, float) else "-" if c is None else str(c) for c in cells
        ]
        padded = [text.rjust(width) for text, width in zip(texts, self.widths, strict=True)]
        print("|", " | ".join([texts[0].ljust(self.widths[0]), *padded[1:]]), "|", flush=True)


def hardware():
    model = platform.processor() or platform.machine()
    with contextlib.suppress(OSError, TypeError):
        model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    versions = f"Python {platform.python_version()}, NumPy {np.__version__}"
    return f"{model}, {os.cpu_count()} cores, {platform.system()}, {versions}"


def finish(races):
    """Prints why contenders dropped out of these races, and gives the exit status."""
    notes = {}
    for label, results in races.items():
        for name, result in results.items():
            if result.get("note"):
                notes.setdefault(f"{name} {result['status']}: {result['note']}", []).append(label)
    for note, labels in notes.items():
        print(f"\n[{', '.join(labels)}] {note}")
    return int(any(r["status"] == "failed" for rs in races.values() for r in rs.values()))
