"""Run-time routines that generated kernels link against.

All are called without the GIL, from any number of threads at once.

`ad_parallel(task, data, count)` runs `void task(ptr data, i64 index)` for each index below `count`,
in any order, and returns when all have finished. A task may take a third argument: the number of
its thread, which is 0 for the caller. `ad_parallel_watched` also takes `void watch(ptr data)`,
which the caller runs again and again while it has a long wait for the others.

`ad_gemm_f64` and `ad_gemm_f32` take `m, n, k`, then A, B and C, each as a pointer, a row stride and
a column stride in elements, then `accumulate`. They compute C (+)= A @ B, and return nonzero only
when out of memory. C must not overlap A or B, nor itself other than by a stride of 0.
"""

import ctypes
import functools
from collections.abc import Iterable

from adcompiler import _platform
from adcompiler._cache.locks import compiling
from adcompiler._compiler.backends.llvm import machine, threads
from adcompiler._compiler.backends.llvm.jobs import Job

_GEMM_PARAMETERS = "i64, i64, i64, ptr, i64, i64, ptr, i64, i64, ptr, i64, i64, i32"
DECLARATIONS = {
    "ad_parallel": "declare void @ad_parallel(ptr, ptr, i64)",
    "ad_parallel_watched": "declare void @ad_parallel_watched(ptr, ptr, i64, ptr)",
    "ad_gemm_f64": f"declare i32 @ad_gemm_f64({_GEMM_PARAMETERS})",
    "ad_gemm_f32": f"declare i32 @ad_gemm_f32({_GEMM_PARAMETERS})",
}
_POOL_EXPORTS = (
    "ad_parallel",
    "ad_parallel_watched",
    "ad_scratch",
    "ad_pool_setup",
    "ad_pool_forget",
)


def symbols(names: Iterable[str]) -> dict[str, int]:
    """The addresses of routines in `DECLARATIONS`, valid for the life of the process."""
    with compiling:
        return {name: _library(name)[name] for name in names}


def begin(name: str) -> None:
    """Has another thread compile a routine, if the disk cache lacks it."""
    name = name.removesuffix("_watched")
    machine.begin_library(name, functools.partial(_job, name))


@functools.cache
def _library(name: str) -> machine.Library:
    if name not in DECLARATIONS:
        raise KeyError(name)
    if name == "ad_parallel_watched":
        return _library("ad_parallel")
    build = functools.partial(_job, name)
    imports = {"ad_thread_limit": ctypes.addressof(threads.limit)}
    if name != "ad_parallel":
        pool = _library("ad_parallel")
        imports |= {symbol: pool[symbol] for symbol in ("ad_parallel", "ad_scratch")}
        return machine.permanent_library(name, build, [name], imports)
    pool = machine.permanent_library(name, build, _POOL_EXPORTS, imports)
    # Workers outlive the interpreter, so what they read is never freed.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(threads.limit))
    if ctypes.CFUNCTYPE(ctypes.c_int)(pool["ad_pool_setup"])():
        raise OSError("the process has no thread-local storage left")
    _platform.after_fork(ctypes.CFUNCTYPE(None)(pool["ad_pool_forget"]))
    return pool


def _job(name: str) -> Job:
    # Imported late: a warm cache needs no generator.
    from adcompiler._compiler.backends.llvm.support import pool, tiling

    if name == "ad_parallel":
        return machine.hasty_job_for(pool.module_text(threads.MOST_THREADS, tiling.SCRATCH_BYTES))
    from adcompiler._compiler.backends.llvm.support import gemm

    text = gemm.module_text(name, tiling.Tiling.for_host(int(name.removeprefix("ad_gemm_f"))))
    return machine.job_for(text, optimize=False)
