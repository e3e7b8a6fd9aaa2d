"""Finds the user's lines among the calls that are in progress on the tape."""

import sys
from types import CodeType, FrameType

from adcompiler._errors import Location
from adcompiler._source.origin import is_library
from adcompiler._source.source import PACKAGE_DIRECTORY

# Every function that was rewritten for the tape has this free variable, and no other does.
RUNTIME_NAME = "_ad_"


def user_calls(limit: int = 24) -> list[Location]:
    """The differentiated calls in progress, outermost first, down to the user's innermost."""
    calls: list[Location] = []
    in_libraries: list[Location] = []
    caller: list[Location] = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and len(calls) < limit:
        code = frame.f_code
        if not code.co_filename.startswith(PACKAGE_DIRECTORY):
            where = Location(code.co_filename, frame.f_lineno, code.co_name)
            if RUNTIME_NAME in code.co_freevars:
                (in_libraries if is_library(code.co_filename) else calls).append(where)
            elif not caller:
                caller.append(where)
        frame = frame.f_back
    return (calls or in_libraries or caller)[::-1]


def user_frame() -> tuple[CodeType, int] | None:
    """The innermost call, as an instruction. Most are never turned into `locations`."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        code = frame.f_code
        if RUNTIME_NAME in code.co_freevars and not is_library(code.co_filename):
            return code, frame.f_lasti
        frame = frame.f_back
    return None


def locations(frame: tuple[CodeType, int] | None) -> list[Location]:
    if frame is None:
        return []
    code, offset = frame
    lines = (line for start, stop, line in code.co_lines() if start <= offset < stop)
    return [Location(code.co_filename, next(lines, None) or code.co_firstlineno, code.co_name)]
