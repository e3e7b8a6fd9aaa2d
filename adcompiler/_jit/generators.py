"""The caller's random generators, which other threads may share, over the runs of one call.

A call may run more than once and must draw the same each time, and a call that is abandoned must
give its draws back. No other thread may see a generator go back, or it would repeat a draw.
"""

import random
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from adcompiler._compiler.infer.boundary.runtime import Draws

# Before NumPy 2.4 a generator's own lock is not reentrant, so its methods would wait for us.
_HAS_REENTRANT_LOCKS = np.lib.NumpyVersion(np.__version__) >= "2.4.0"
_lock_of_all = threading.RLock()


def _lock_of(generator: Any) -> Any:
    return generator._bit_generator.lock if _HAS_REENTRANT_LOCKS else _lock_of_all


class _Recorded:
    """Stands for a `random.Random`, which has no lock. Its state is a position in its record."""

    def __init__(self, generator: random.Random) -> None:
        self.generator, self.entry_state = generator, generator.getstate()
        self.position = 0
        self.drawn: list[Any] = []
        self.calls: list[tuple[str, tuple[Any, ...]]] = []

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method, calls, drawn = getattr(self.generator, name), self.calls, self.drawn

        def draw(*args: Any) -> Any:
            if self.position == len(drawn):
                drawn.append(method(*args))
                calls.append(calls[-1] if calls and calls[-1] == (name, args) else (name, args))
            self.position += 1
            return drawn[self.position - 1]

        setattr(self, name, draw)
        return draw

    def getstate(self) -> int:
        return self.position

    def setstate(self, position: int) -> None:
        self.position = position

    def give_back(self) -> None:
        """Unless another thread has drawn meanwhile, in which case these draws are skipped."""
        alone = random.Random(0)
        alone.setstate(self.entry_state)
        for name, args in self.calls:
            getattr(alone, name)(*args)
        if self.calls and alone.getstate() == self.generator.getstate():
            self.generator.setstate(self.entry_state)


class Generators:
    """NumPy's are locked while they are in use, and Python's draws are recorded."""

    def __init__(self, given: Sequence[Any]) -> None:
        self.stand_ins = {id(g): _Recorded(g) if type(g) is random.Random else g for g in given}
        self.all = list(self.stand_ins.values())
        self.entry_states: list[tuple[Any, Any]] | None = None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Must last from the first run until the call is finished or given back."""
        locks = [_lock_of(g) for g in self.all if not isinstance(g, _Recorded)]
        with ExitStack() as held:
            for lock in sorted(locks, key=id):
                held.enter_context(lock)
            yield

    @contextmanager
    def run(self, is_repeat: bool) -> Iterator[Draws]:
        """Each run starts where the first did, and a repeat leaves no trace."""
        with self.locked():
            draws = Draws(self.all)
            states = draws.states()
            if self.entry_states is None:
                self.entry_states = states
            else:
                draws.restore(self.entry_states)
            try:
                yield draws
            finally:
                draws.finish()
                if is_repeat:
                    draws.restore(states)

    def give_back(self) -> None:
        Draws.restore(self.entry_states or ())
        for generator in self.all:
            if isinstance(generator, _Recorded):
                generator.give_back()
