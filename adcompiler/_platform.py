"""All that differs between operating systems, processors and builds of Python."""

import contextlib
import ctypes
import functools
import importlib.util
import mmap
import os
import platform
import stat
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

IS_WINDOWS = sys.platform == "win32"
HAS_GIL = not sysconfig.get_config_var("Py_GIL_DISABLED")
# Windows tells an emulated Python the real processor, so there the build is asked.
_MACHINE = sysconfig.get_platform().removeprefix("win-") if IS_WINDOWS else platform.machine()
PROCESSOR = {"amd64": "x86_64", "arm64": "aarch64"}.get(_MACHINE, _MACHINE)
IS_ARM = PROCESSOR == "aarch64"
_SUPPORTED = {"linux": ("x86_64", "aarch64"), "darwin": ("x86_64", "aarch64"), "win32": ("x86_64",)}


@functools.cache
def native_obstacle() -> str | None:
    """Why no machine code can be made here, if that is so."""
    if PROCESSOR not in _SUPPORTED.get(sys.platform, ()):
        return f"the native backend does not support {sys.platform} on {PROCESSOR}"
    if not has_known_layout():
        return "the native backend does not know how this Python or NumPy lays out its objects"
    return None if importlib.util.find_spec("llvmlite") else "llvmlite is not installed"


def usable_cores() -> int:
    """Those that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    if sys.platform == "win32":
        own, system = ctypes.c_size_t(), ctypes.c_size_t()
        masks = ctypes.byref(own), ctypes.byref(system)
        ctypes.WinDLL("kernel32").GetProcessAffinityMask(ctypes.c_void_p(-1), *masks)
        if own.value != system.value:
            return own.value.bit_count()
    return os.cpu_count() or 1


def after_fork(in_child: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)


# The layout of objects, in bytes. Without the GIL, their header is twice as long.

_HEADER = object.__basicsize__
OBJECT_TYPE, LIST_SIZE = _HEADER - 8, _HEADER
TUPLE_ITEMS, BYTES_DATA = tuple.__basicsize__, bytes.__basicsize__ - 1
ARRAY_DATA, ARRAY_RANK, ARRAY_DIMS, ARRAY_STRIDES = (_HEADER + k for k in (0, 8, 16, 24))
ARRAY_DTYPE, ARRAY_FLAGS = _HEADER + 40, _HEADER + 48
DTYPE_KIND, DTYPE_BYTE_ORDER, DTYPE_NUMBER, DTYPE_SIZE = (_HEADER + k for k in (8, 10, 12, 24))


@functools.cache
def has_known_layout() -> bool:
    """Reads sample objects at the offsets above, and follows no pointer until the rest agree."""
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32 or sys.byteorder != "little":
        return False

    def read(address: int, size: int = 8) -> int:
        return int.from_bytes(ctypes.string_at(address, size), "little")

    array = np.zeros((3, 5), ">f4")
    dtype = array.dtype
    fields = [
        (array, OBJECT_TYPE, 8, id(np.ndarray)),
        ([0, 0, 0], LIST_SIZE, 8, 3),
        ((array,), TUPLE_ITEMS, 8, id(array)),
        (b"\x07", BYTES_DATA, 1, 7),
        (array, ARRAY_DATA, 8, array.ctypes.data),
        (array, ARRAY_RANK, 4, 2),
        (array, ARRAY_DTYPE, 8, id(dtype)),
        (array, ARRAY_FLAGS, 4, array.flags.num),
        (dtype, DTYPE_KIND, 1, ord("f")),
        (dtype, DTYPE_BYTE_ORDER, 1, ord(">")),
        (dtype, DTYPE_NUMBER, 4, dtype.num),
        (dtype, DTYPE_SIZE, 8, 4),
    ]
    if any(read(id(owner) + offset, size) != value for owner, offset, size, value in fields):
        return False
    return [read(read(id(array) + offset)) for offset in (ARRAY_DIMS, ARRAY_STRIDES)] == [3, 20]


# Linking

# JITLink maps a library's code and constants together, and adds stubs for calls that go far, so
# short relative addresses always reach. LLVM's older linker does neither, and aborts the process
# when one does not reach. It is the only one on Windows, which therefore needs full addresses, and
# ELF objects to hold them.
HAS_JITLINK = not IS_WINDOWS
CODE_MODEL, TRIPLE_SUFFIX = ("small", "") if HAS_JITLINK else ("large", "-elf")

# Windows' `tgamma` and `lgamma` lose up to half their digits beside the poles below -20.
HAS_ACCURATE_GAMMA = not IS_WINDOWS

_C_MATHS = """acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh erf erfc exp exp2 expm1
floor fma fmod log log10 log1p log2 pow rint sin sinh tan tanh tgamma trunc""".split()
_C_MEMORY = "malloc realloc free memcpy memmove memset _aligned_malloc _aligned_free".split()


@functools.cache
def c_library_symbols() -> dict[str, int]:
    """The addresses of C functions that a search of the process would miss, or might mistake.

    Windows has several C libraries loaded at once, each with its own heap and its own rounding.
    """
    if not IS_WINDOWS:
        return {}
    library = ctypes.CDLL("ucrtbase")
    names = {name: name for name in (*_C_MEMORY, *_C_MATHS, *(f"{name}f" for name in _C_MATHS))}
    # Its `lgamma` writes no global, and ignores the second argument.
    names |= {"lgamma_r": "lgamma", "hypot": "hypot", "hypotf": "_hypotf"}
    return {
        name: ctypes.cast(library[own], ctypes.c_void_p).value or 0 for name, own in names.items()
    }


# The system's services, as LLVM text. A mutex or a condition has 128 bytes, which start as zeros.


def system_text() -> str:
    """Defines the `system.*` functions. It also declares `free`."""
    pause = "llvm.aarch64.hint(i32 1)" if IS_ARM else "llvm.x86.sse2.pause()"
    calls = {"void @system.pause()": f"call void @{pause}\nret void"}
    calls |= _WINDOWS_CALLS if IS_WINDOWS else _posix_calls()
    definitions = [
        f"define internal {head} nounwind {{\n{body}\n}}" for head, body in calls.items()
    ]
    declarations = _WINDOWS_DECLARATIONS if IS_WINDOWS else _POSIX_DECLARATIONS
    return "\n".join([f"declare void @{pause.replace(' 1', '')}", declarations, *definitions])


_STACK_BYTES = 8 * 2**20
_POSIX_DECLARATIONS = """
declare i32 @clock_gettime(i32, ptr)
declare i32 @madvise(ptr, i64, i32)
declare i32 @sched_yield()
declare i32 @usleep(i32)
declare ptr @aligned_alloc(i64, i64)
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_trylock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_signal(ptr)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare void @free(ptr)
"""


def _posix_calls() -> dict[str, str]:
    huge_pages = getattr(mmap, "MADV_HUGEPAGE", mmap.MADV_NORMAL)
    is_zero = "%succeeded = icmp eq i32 %error, 0\nret i1 %succeeded"
    return {
        "i64 @system.nanoseconds()": f"""%time = alloca [2 x i64]
            call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time)
            %fraction.at = getelementptr i64, ptr %time, i64 1
            %seconds = load i64, ptr %time
            %fraction = load i64, ptr %fraction.at
            %whole = mul i64 %seconds, 1000000000
            %total = add i64 %whole, %fraction
            ret i64 %total""",
        "void @system.prefer_huge_pages(ptr %pages, i64 %size)": f"""
            call i32 @madvise(ptr %pages, i64 %size, i32 {huge_pages})\nret void""",
        "void @system.yield()": "call i32 @sched_yield()\nret void",
        "void @system.nap()": "call i32 @usleep(i32 50)\nret void",
        "i1 @system.start_thread(ptr %function, ptr %argument)": f"""%thread = alloca i64
            %options = alloca [16 x i64]
            call i32 @pthread_attr_init(ptr %options)
            call i32 @pthread_attr_setstacksize(ptr %options, i64 {_STACK_BYTES})
            %error = call i32 @pthread_create(
                ptr %thread, ptr %options, ptr %function, ptr %argument)
            call i32 @pthread_attr_destroy(ptr %options)\n{is_zero}""",
        "void @system.prepare(ptr %mutex, ptr %condition)": """
            call i32 @pthread_mutex_init(ptr %mutex, ptr null)
            call i32 @pthread_cond_init(ptr %condition, ptr null)\nret void""",
        "void @system.lock(ptr %mutex)": "call i32 @pthread_mutex_lock(ptr %mutex)\nret void",
        "i1 @system.try_lock(ptr %mutex)": f"""
            %error = call i32 @pthread_mutex_trylock(ptr %mutex)\n{is_zero}""",
        "void @system.unlock(ptr %mutex)": "call i32 @pthread_mutex_unlock(ptr %mutex)\nret void",
        "void @system.wait(ptr %condition, ptr %mutex)": """
            call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)\nret void""",
        "void @system.signal(ptr %condition)": """
            call i32 @pthread_cond_signal(ptr %condition)\nret void""",
        # A key names one block of memory for each thread, which is freed when the thread ends.
        "i1 @system.new_key(ptr %key)": f"""
            %error = call i32 @pthread_key_create(ptr %key, ptr @free)\n{is_zero}""",
        "ptr @system.block(i64 %key)": """
            %block = call ptr @pthread_getspecific(i64 %key)\nret ptr %block""",
        "ptr @system.new_block(i64 %key, i64 %size)": """
            %block = call ptr @aligned_alloc(i64 64, i64 %size)
            call i32 @pthread_setspecific(i64 %key, ptr %block)\nret ptr %block""",
    }


_WINDOWS_DECLARATIONS = """
declare i32 @QueryPerformanceCounter(ptr)
declare i32 @QueryPerformanceFrequency(ptr)
declare i32 @SwitchToThread()
declare void @Sleep(i32)
declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare void @AcquireSRWLockExclusive(ptr)
declare i8 @TryAcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeConditionVariable(ptr)
declare i32 @FlsAlloc(ptr)
declare ptr @FlsGetValue(i64)
declare i32 @FlsSetValue(i64, ptr)
declare ptr @_aligned_malloc(i64, i64)
declare void @_aligned_free(ptr)
declare void @free(ptr)
"""
_RESERVES_STACK = 0x10000  # and commits its pages only when they are used
_WINDOWS_CALLS = {
    "i64 @system.nanoseconds()": """%ticks.at = alloca i64
        %rate.at = alloca i64
        call i32 @QueryPerformanceCounter(ptr %ticks.at)
        call i32 @QueryPerformanceFrequency(ptr %rate.at)
        %ticks = load i64, ptr %ticks.at
        %rate = load i64, ptr %rate.at
        %ticks.real = sitofp i64 %ticks to double
        %rate.real = sitofp i64 %rate to double
        %seconds = fdiv double %ticks.real, %rate.real
        %total.real = fmul double %seconds, 1.0e9
        %total = fptosi double %total.real to i64
        ret i64 %total""",
    "void @system.prefer_huge_pages(ptr %pages, i64 %size)": "ret void",
    "void @system.yield()": "call i32 @SwitchToThread()\nret void",
    # Any longer sleep lasts until the scheduler's next tick, up to 16 ms away.
    "void @system.nap()": "call void @Sleep(i32 0)\nret void",
    "i1 @system.start_thread(ptr %function, ptr %argument)": f"""
        %thread = call ptr @CreateThread(ptr null, i64 {_STACK_BYTES},
            ptr %function, ptr %argument, i32 {_RESERVES_STACK}, ptr null)
        call i32 @CloseHandle(ptr %thread)
        %succeeded = icmp ne ptr %thread, null
        ret i1 %succeeded""",
    "void @system.prepare(ptr %mutex, ptr %condition)": "ret void",
    "void @system.lock(ptr %mutex)": "call void @AcquireSRWLockExclusive(ptr %mutex)\nret void",
    "i1 @system.try_lock(ptr %mutex)": """%got = call i8 @TryAcquireSRWLockExclusive(ptr %mutex)
        %succeeded = icmp ne i8 %got, 0
        ret i1 %succeeded""",
    "void @system.unlock(ptr %mutex)": "call void @ReleaseSRWLockExclusive(ptr %mutex)\nret void",
    "void @system.wait(ptr %condition, ptr %mutex)": """
        call i32 @SleepConditionVariableSRW(ptr %condition, ptr %mutex, i32 -1, i32 0)\nret void""",
    "void @system.signal(ptr %condition)": """
        call void @WakeConditionVariable(ptr %condition)\nret void""",
    "i1 @system.new_key(ptr %key)": """%index = call i32 @FlsAlloc(ptr @_aligned_free)
        store i32 %index, ptr %key
        %succeeded = icmp ne i32 %index, -1
        ret i1 %succeeded""",
    "ptr @system.block(i64 %key)": "%block = call ptr @FlsGetValue(i64 %key)\nret ptr %block",
    "ptr @system.new_block(i64 %key, i64 %size)": """
        %block = call ptr @_aligned_malloc(i64 %size, i64 64)
        call i32 @FlsSetValue(i64 %key, ptr %block)\nret ptr %block""",
}


# Files

# Never translate line ends, follow a link, or wait on a pipe that has a file's name.
_OPEN_FLAGS = sum(getattr(os, flag, 0) for flag in ("O_BINARY", "O_NOFOLLOW", "O_NONBLOCK"))


class Folder(NamedTuple):
    """Reaches its files through a descriptor, so that the folder checked is the folder used.

    Windows has no such descriptors, and goes by the path.
    """

    path: Path
    descriptor: int | None

    def _name(self, name: str) -> str | Path:
        return self.path / name if self.descriptor is None else name

    def is_private(self) -> bool:
        return self.descriptor is None or is_private(os.fstat(self.descriptor))

    def names(self) -> list[str]:
        return os.listdir(self.path if self.descriptor is None else self.descriptor)

    def open(self, name: str, flags: int) -> int:
        return os.open(self._name(name), flags | _OPEN_FLAGS, 0o600, dir_fd=self.descriptor)

    def status(self, name: str) -> os.stat_result:
        return os.stat(self._name(name), dir_fd=self.descriptor, follow_symlinks=False)

    def set_time(self, name: str, nanoseconds: int) -> None:
        times = nanoseconds, nanoseconds
        os.utime(self._name(name), ns=times, dir_fd=self.descriptor, follow_symlinks=IS_WINDOWS)

    def replace(self, source: str, target: str) -> None:
        here = self.descriptor
        os.replace(self._name(source), self._name(target), src_dir_fd=here, dst_dir_fd=here)

    def delete(self, name: str) -> None:
        os.unlink(self._name(name), dir_fd=self.descriptor)


@contextlib.contextmanager
def open_folder(path: Path) -> Iterator[Folder]:
    if IS_WINDOWS:
        yield Folder(path, None)
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield Folder(path, descriptor)
    finally:
        os.close(descriptor)


def is_own(status: os.stat_result) -> bool:
    """Windows reports no owners. There the access list of the user's profile keeps others out."""
    return IS_WINDOWS or status.st_uid == os.geteuid()


def is_private(status: os.stat_result) -> bool:
    return IS_WINDOWS or (is_own(status) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))
