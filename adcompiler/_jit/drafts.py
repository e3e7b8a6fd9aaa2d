"""Machine code that there was no time to optimise, until its own running has earned that time."""

import functools
import math
import time
from collections.abc import Callable
from typing import Any

from adcompiler._cache import disk_cache
from adcompiler._cache.locks import compiling
from adcompiler._compiler.backends.llvm import loading
from adcompiler._jit import budget


class Draft:
    def __init__(self, compiled: loading.Compiled, key: str) -> None:
        self.compiled, self.key = compiled, key
        # The draft stays loaded, since another thread may be in it.
        self.current = self.first = loading.load(compiled)
        self.seconds_left = 0.0 if budget.for_machine_code() == math.inf else compiled.seconds

    def entries(self) -> list[Callable[..., Any]]:
        return [functools.partial(self._run, position) for position in range(len(self.first))]

    def _run(self, position: int, *inputs: Any) -> Any:
        if self.seconds_left <= 0 and self.current is self.first:
            self._optimise()
        if self.current is not self.first:
            return self.current[position](*inputs)
        started = time.perf_counter()
        try:
            return self.first[position](*inputs)
        finally:
            self.seconds_left -= time.perf_counter() - started

    def _optimise(self) -> None:
        with compiling:
            if self.current is self.first:
                self.compiled = self.compiled.optimised()
                disk_cache.store(self.key, self.compiled.to_bytes())
                self.current = loading.load(self.compiled)
