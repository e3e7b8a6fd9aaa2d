"""Bounds the time that one call may spend on compiling, in processor seconds of its thread."""

import contextlib
import math
import os
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

_SETTING, _DEFAULT_SECONDS = "ADCOMPILER_COMPILE_SECONDS", 6.0
_LEAST_SHARE = 1 / 8  # what a loop still gets, when its function has used everything
_OVERDRAFT = 1 / 8  # what all such loops get together
_LEAST_FOR_MACHINE_CODE = 1 / 6


class _Clock(threading.local):
    seconds = 0.0  # of all the compiling on this thread
    account: "Account | None" = None  # of the outermost call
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


# For each function whose last call used up its budget, when the program will have run as long.
_debts: dict[int, float] = {}


class Account:
    """What one call has spent. The time that it has spent running is to its credit."""

    def __init__(self) -> None:
        self.compiled_before, self.started = clock.seconds, time.thread_time()
        self.debt: float | None = None

    @property
    def spent(self) -> float:
        compiled = clock.seconds - self.compiled_before
        running = (clock.started or time.thread_time()) - self.started - compiled
        if self.debt:
            return self.debt + compiled - running
        return compiled - max(running - _whole(), 0.0)  # a first call that is short earns nothing

    @contextlib.contextmanager
    def charged(self, owner: object) -> Iterator[None]:
        """Around a part of the call, whose function's code is `owner`. Inner calls share it."""
        if clock.account is not None:
            yield
            return
        if self.debt is None:
            due = _debts.pop(id(owner), None)
            self.debt = 0.0 if due is None else max(due - time.process_time(), 0.0)
        clock.account = self
        try:
            yield
        finally:
            if self.debt or (clock.seconds > self.compiled_before and is_spent()):
                _debts[id(owner)] = time.process_time() + self.spent
            clock.account = None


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
    return 0.0 if clock.account is None else max(clock.account.spent, 0.0)


def is_spent() -> bool:
    return _spent() >= _whole()


def allowance(backend: str) -> float:
    """For one typing, which may be no time. With the native backend there is no tape to turn to."""
    if backend == "native":
        return math.inf
    whole, spent = _whole(), _spent()
    return max(whole - spent, _LEAST_SHARE * whole) if spent < (1 + _OVERDRAFT) * whole else 0.0


def for_machine_code() -> float:
    """What LLVM may take. Beyond that, it makes a draft."""
    running = 0.0 if clock.started is None else time.thread_time() - clock.started
    return max(_whole() - _spent() - running, _LEAST_FOR_MACHINE_CODE * _whole())


class Shortfall(NamedTuple):
    """A typing that ran out of time. The program's own running earns it another, twice as long."""

    seconds: float
    ended: float  # by the process's clock

    def next_allowance(self, backend: str) -> float | None:
        left = allowance(backend)
        seconds = left + time.process_time() - self.ended
        return seconds if left and seconds >= 2 * self.seconds else None
