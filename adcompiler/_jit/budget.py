"""Bounds the time that one call may spend on compiling, in processor seconds of its thread."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

_SETTING, _DEFAULT_SECONDS = "ADCOMPILER_COMPILE_SECONDS", 7.0
_LEAST_SHARE = 1 / 8  # what a loop still gets, when its function has used everything
_LEAST_FOR_MACHINE_CODE = 1 / 4


class _Clock(threading.local):
    seconds = 0.0  # of all the compiling on this thread
    at_call: float | None = None  # the same when the outermost call began
    started: float | None = None  # by the thread's clock, while it is compiling
    is_limited = True


clock = _Clock()


@contextlib.contextmanager
def counted() -> Iterator[None]:
    """Around compiling."""
    if clock.started is not None:
        yield
        return
    clock.started = started = time.thread_time()
    try:
        yield
    finally:
        clock.started = None
        clock.seconds += time.thread_time() - started


@contextlib.contextmanager
def shared(since: float) -> Iterator[None]:
    """Around a call, which began when the clock showed `since`. Inner calls share its budget."""
    before = clock.at_call
    clock.at_call = since if before is None else before
    try:
        yield
    finally:
        clock.at_call = before


@contextlib.contextmanager
def lifted() -> Iterator[None]:
    """For work whose outcome must not depend on the machine's speed."""
    before, clock.is_limited = clock.is_limited, False
    try:
        yield
    finally:
        clock.is_limited = before


def _whole() -> float:
    if not clock.is_limited:
        return math.inf
    text = os.environ.get(_SETTING) or _DEFAULT_SECONDS
    with contextlib.suppress(ValueError):
        if (seconds := float(text)) > 0:
            return seconds
    raise ValueError(f"{_SETTING} must be a positive number, not {text!r}")


def _spent() -> float:
    return 0.0 if clock.at_call is None else clock.seconds - clock.at_call


def is_spent() -> bool:
    return _spent() >= _whole()


def allowance(backend: str) -> float:
    """For one typing. With the native backend there is no tape to turn to."""
    return math.inf if backend == "native" else max(_whole() - _spent(), _LEAST_SHARE * _whole())


def for_machine_code() -> float:
    """What LLVM may take. Beyond that, it makes a draft."""
    running = 0.0 if clock.started is None else time.thread_time() - clock.started
    return max(_whole() - _spent() - running, _LEAST_FOR_MACHINE_CODE * _whole())


class Shortfall(NamedTuple):
    """A typing that ran out of time. The program's own running earns it another, twice as long."""

    seconds: float
    ended: float  # by the process's clock

    def next_allowance(self, backend: str) -> float | None:
        seconds = allowance(backend) + time.process_time() - self.ended
        return seconds if seconds >= 2 * self.seconds else None
