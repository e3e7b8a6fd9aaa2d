"""Run-time routines that generated kernels link against.

All are called without the GIL, from any number of threads at once.

`ad_parallel(task, data, count)` runs `void task(ptr data, i64 index)` for each index below `count`,
in any order, and returns when all have finished.

`ad_gemm_f64` and `ad_gemm_f32` take `m, n, k`, then A, B and C, each as a pointer, a row stride and
a column stride in elements, then `accumulate`. They compute C (+)= A @ B, and return nonzero only
when out of memory. C must not overlap A or B, nor itself other than by a stride of 0.
"""

import ctypes
import functools
import operator
import os
from collections.abc import Iterable

from adcompiler._cache.locks import compiling
from adcompiler._compiler.backends.llvm import machine

_GEMM_PARAMETERS = "i64, i64, i64, ptr, i64, i64, ptr, i64, i64, ptr, i64, i64, i32"
DECLARATIONS = {
    "ad_parallel": "declare void @ad_parallel(ptr, ptr, i64)",
    "ad_gemm_f64": f"declare i32 @ad_gemm_f64({_GEMM_PARAMETERS})",
    "ad_gemm_f32": f"declare i32 @ad_gemm_f32({_GEMM_PARAMETERS})",
}
_POOL_EXPORTS = "ad_parallel", "ad_scratch", "ad_pool_setup", "ad_pool_forget"
_MOST_THREADS = 256


def symbols(names: Iterable[str]) -> dict[str, int]:
    """The addresses of routines in `DECLARATIONS`, valid for the life of the process."""
    with compiling:
        return {name: _library(name)[name] for name in names}


def get_num_threads() -> int:
    """How many threads compiled code may use, the calling one included."""
    return _thread_limit.value


def set_num_threads(n: int) -> None:
    """Let compiled code use up to `n` threads. Results do not depend on it."""
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    _thread_limit.value = min(n, _MOST_THREADS)


def _default_threads() -> int:
    chosen = os.environ.get("ADCOMPILER_NUM_THREADS", "").strip()
    if chosen.isdecimal() and int(chosen) > 0:
        return int(chosen)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@functools.cache
def _library(name: str) -> machine.Library:
    if name not in DECLARATIONS:
        raise KeyError(name)
    write = functools.partial(_module_text, name)
    imports = {"ad_thread_limit": ctypes.addressof(_thread_limit)}
    if name != "ad_parallel":
        pool = _library("ad_parallel")
        imports |= {symbol: pool[symbol] for symbol in ("ad_parallel", "ad_scratch")}
        return machine.permanent_library(name, write, [name], imports, optimize=False)
    pool = machine.permanent_library(name, write, _POOL_EXPORTS, imports, optimize=False)
    # Workers outlive the interpreter, so what they read is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(_thread_limit))
    if ctypes.CFUNCTYPE(ctypes.c_int)(pool["ad_pool_setup"])():
        raise OSError("the process has no thread-local storage left")
    os.register_at_fork(after_in_child=ctypes.CFUNCTYPE(None)(pool["ad_pool_forget"]))
    return pool


def _module_text(name: str) -> str:
    # Imported late: a warm cache needs no generator.
    from adcompiler._compiler.backends.llvm.support import gemm, pool, tiling

    if name == "ad_parallel":
        return pool.module_text(_MOST_THREADS, tiling.SCRATCH_BYTES)
    return gemm.module_text(name, tiling.Tiling.for_host(int(name.removeprefix("ad_gemm_f"))))


_thread_limit = ctypes.c_int64(min(_default_threads(), _MOST_THREADS))
