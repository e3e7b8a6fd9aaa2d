"""Runs LLVM's slow steps on other threads, beside Python's work and beside each other."""

import contextlib
import os
import threading
from collections.abc import Callable

from adcompiler._cache.locks import compiling
from adcompiler._compiler.backends.llvm import threads

_running: set["Job"] = set()


class Job:
    """Work that gives an object file. It is made and read under the compiler's lock."""

    def __init__(self, work: Callable[[], bytes]) -> None:
        self._work: Callable[[], bytes] | None = work  # until it has ended
        self._outcome: bytes | Exception = RuntimeError("compiling was interrupted")
        # Not `Thread.join`: after Ctrl-C that may take a thread for ended, and let Python exit.
        self._busy = threading.Lock()

    def start(self) -> "Job":
        """Where no thread can be had, as while the interpreter ends, `result` does the work."""
        if threads.get_num_threads() > 1:
            _running.add(self)
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self.finish, name="adcompiler-llvm").start()
        return self

    def result(self) -> bytes:
        self.finish()
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def finish(self) -> None:
        """Waits for the work, or does it if no thread has begun."""
        if self._work is None:
            return  # a forked child may have the lock as held by a thread that was about to end
        with self._busy:
            try:
                if self._work is not None:
                    self._outcome = self._work()
            except Exception as error:
                self._outcome = error
            finally:
                self._work = None
                _running.discard(self)


def _before_fork() -> None:
    """A child must not inherit LLVM from a thread that is halfway through a call."""
    compiling.acquire()
    for job in _running.copy():
        job.finish()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=compiling.release, after_in_child=compiling.release
    )
