"""Finds where a gradient's time goes, by sampling the user's line from another thread."""

import linecache
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import NamedTuple

from adcompiler import _sampling
from adcompiler._source.frames import RUNTIME_NAME
from adcompiler._source.origin import is_library
from adcompiler._tape.diagnosis import LocatedSteps
from adcompiler._tape.sweep import Sweep

SECONDS = 0.5
_INTERVAL = 0.0005
_LEAST_SHOWN = 0.005
_Place = tuple[str, int, bool]  # a file, a line, and whether it is in the backward pass
_ELSEWHERE: _Place = "", 0, False


class LineTime(NamedTuple):
    """Shares of the whole time."""

    filename: str
    lineno: int
    forward: float
    backward: float


@dataclass(frozen=True, repr=False)
class Profile:
    function: str
    calls: int
    lines: list[LineTime]  # the costliest first

    def __repr__(self) -> str:
        rows = [f"{self.function}: shares of the time of {self.calls} calls", "forward backward"]
        for filename, lineno, forward, backward in self.lines:
            if forward + backward >= _LEAST_SHOWN:
                text = linecache.getline(filename, lineno).strip()
                rows.append(f"{forward:7.0%} {backward:8.0%}  {filename}:{lineno}  {text}")
        rest = max(0.0, 1 - sum(line.forward + line.backward for line in self.lines))
        return "\n".join([*rows, f"{rest:7.0%}           entering and leaving the call"])


def profile(name: str, call: Callable[[], object]) -> Profile:
    """`call` must take no fast path, since the machine code there marks no lines."""
    files: dict[int, str] = {}
    times: dict[_Place, float] = defaultdict(float)
    stop, thread = threading.Event(), threading.get_ident()

    def sample() -> None:
        before = time.perf_counter()
        while not stop.wait(_INTERVAL) or not times:
            place, now = _place(sys._current_frames()[thread], files), time.perf_counter()
            if place:
                times[place] += now - before
            before = now

    sampler = threading.Thread(target=sample, daemon=True)
    _sampling.profiling.files = files
    try:
        call()  # which may compile
        deadline, calls = time.perf_counter() + SECONDS, 0
        sampler.start()
        try:
            while not calls or time.perf_counter() < deadline:
                call()
                calls += 1
        finally:
            stop.set()
            sampler.join()
    finally:
        _sampling.profiling.files = None
    total = sum(times.values())
    lines = [
        LineTime(*at, *(times.get((*at, side), 0.0) / total for side in (False, True)))
        for at in {place[:2] for place in times if place != _ELSEWHERE}
    ]
    return Profile(name, calls, sorted(lines, key=lambda x: -(x.forward + x.backward)))


def _place(frame: FrameType | None, files: dict[int, str]) -> _Place | None:
    """None while the time goes to the profiler's own records."""
    marked = _sampling.line.value
    if marked:
        return _sampling.unmark(marked, files)
    while frame is not None:
        code = frame.f_code
        if code is LocatedSteps.append.__code__:
            return None
        if code is Sweep.run.__code__:
            steps, step = frame.f_locals["self"].tape.steps, frame.f_locals.get("step")
            if isinstance(steps, LocatedSteps) and (calls := steps.by_identity.get(id(step))):
                return calls[-1].filename, calls[-1].lineno, True
        if RUNTIME_NAME in code.co_freevars and not is_library(code.co_filename):
            return code.co_filename, frame.f_lineno or code.co_firstlineno, False
        frame = frame.f_back
    return _ELSEWHERE
