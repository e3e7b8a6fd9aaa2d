"""The environment variables that the native backend reads, once, when it is imported."""

import ctypes
import os

_DEFAULT_POOL_MB = 512
_DEFAULT_MEMORY_MB = 1024


def _number(name: str, default: int) -> int:
    text = os.environ.get(name, "").strip()
    return int(text) if text.isdecimal() else default


GUARD_BYTES = bool(_number("ADCOMPILER_GUARD_BYTES", 0))
POOL_BYTES = min(_number("ADCOMPILER_POOL_MB", _DEFAULT_POOL_MB) << 20, 2**62)
# Machine code reads this. A call whose stacks grow past it starts again, with checkpoints.
memory_budget = ctypes.c_int64(
    min(_number("ADCOMPILER_MEMORY_MB", _DEFAULT_MEMORY_MB) << 20, 2**62)
)
