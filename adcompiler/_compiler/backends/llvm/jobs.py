"""Runs LLVM's slow steps on other threads, beside Python's work and beside each other."""

import contextlib
import os
import threading
from collections.abc import Callable

from adcompiler._cache.locks import compiling
from adcompiler._compiler.backends.llvm import threads

_running: set[threading.Thread] = set()


class Job:
    """Work that gives an object file. It is made and read under the compiler's lock."""

    def __init__(self, work: Callable[[], bytes]) -> None:
        self._work: Callable[[], bytes] | None = work
        self._outcome: bytes | BaseException = RuntimeError("compiling was interrupted")
        self._thread: threading.Thread | None = None

    def start(self) -> "Job":
        """Where no thread can be had, as while the interpreter ends, `result` does the work."""
        if threads.get_num_threads() > 1:
            thread = threading.Thread(target=self._run_beside, name="adcompiler-llvm")
            with contextlib.suppress(RuntimeError):
                thread.start()
                self._thread = thread
                _running.difference_update([old for old in _running if not old.is_alive()])
                _running.add(thread)
        return self

    def result(self) -> bytes:
        if self._thread is not None:
            self._thread.join()
        else:
            self._run()
        if isinstance(self._outcome, BaseException):
            raise self._outcome
        return self._outcome

    def _run(self) -> None:
        work, self._work = self._work, None
        if work is not None:
            self._outcome = work()

    def _run_beside(self) -> None:
        try:
            self._run()
        except BaseException as error:
            self._outcome = error


def _before_fork() -> None:
    """A child must not inherit LLVM from a thread that is halfway through a call."""
    compiling.acquire()
    for thread in _running:
        thread.join()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=compiling.release, after_in_child=compiling.release
    )
