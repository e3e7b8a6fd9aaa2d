"""How many threads compiled code may use. Imports no LLVM."""

import ctypes
import operator
import os

import threadpoolctl

from adcompiler import _platform

MOST_THREADS = 256


def get_num_threads() -> int:
    """The limit on threads, the calling one included.

    Examples:
        >>> ad.get_num_threads() >= 1
        True
    """
    return limit.value


def set_num_threads(n: int) -> None:
    """Let large array operations use up to `n` threads. Results do not depend on it.

    Examples:
        >>> before = ad.get_num_threads()
        >>> ad.set_num_threads(1)
        >>> ad.get_num_threads()
        1
        >>> ad.set_num_threads(before)
    """
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    limit.value = min(n, MOST_THREADS)


def _default() -> int:
    """joblib and Dask set `OMP_NUM_THREADS` in their workers. It may list one count a level."""
    cores = _platform.usable_cores()
    return _setting("ADCOMPILER_NUM_THREADS") or min(_setting("OMP_NUM_THREADS") or cores, cores)


def _setting(name: str) -> int:
    text = os.environ.get(name, "").partition(",")[0].strip()
    return int(text) if text.isdecimal() else 0


class _Controller(threadpoolctl.LibController):
    """threadpoolctl finds pools by their shared libraries. Ours has none, so it borrows NumPy's."""

    user_api = internal_api = "adcompiler"
    filename_prefixes = ("_multiarray_umath",)

    def get_num_threads(self) -> int:
        return get_num_threads()

    def set_num_threads(self, num_threads: int) -> None:
        set_num_threads(max(num_threads, 1))

    def get_version(self) -> None:
        return None


limit = ctypes.c_int64(min(_default(), MOST_THREADS))  # machine code reads it
threadpoolctl.register(_Controller)
