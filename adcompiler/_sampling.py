"""What the engines leave for a profiler to read: the line at which machine code is."""

import ctypes
import threading
import zlib

from adcompiler._errors import Location

SYMBOL = "ad_line"
line = ctypes.c_int64(0)  # a `mark`, or 0 outside machine code


class _Profiling(threading.local):
    files: dict[int, str] | None = None  # by `file_number`, while a profile is being taken


profiling = _Profiling()


def file_number(filename: str) -> int:
    return zlib.crc32(filename.encode(errors="replace")) >> 1


def mark(where: Location, is_backward: bool) -> int:
    return file_number(where.filename) << 32 | where.lineno << 1 | is_backward


def unmark(number: int, files: dict[int, str]) -> tuple[str, int, bool]:
    return files.get(number >> 32, ""), number >> 1 & 0x7FFFFFFF, bool(number & 1)
