"""Finds the user's lines among the calls that are in progress on the tape."""

import ast
import sys
import traceback
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from adcompiler._errors import Location
from adcompiler._source.origin import is_library
from adcompiler._source.source import PACKAGE_DIRECTORY, tree_of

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


def outermost_loop(error: BaseException) -> Location | None:
    """The first of the user's loops that an exception left on the tape."""
    for frame, line in traceback.walk_tb(error.__traceback__):
        code = frame.f_code
        if RUNTIME_NAME in code.co_freevars and not is_library(code.co_filename):
            for node in ast.walk(tree_of(code.co_filename, frame.f_globals)):
                is_loop = isinstance(node, ast.For | ast.While)
                if is_loop and code.co_firstlineno <= node.lineno <= line <= node.end_lineno:  # type: ignore[attr-defined]
                    return Location(code.co_filename, node.lineno, code.co_name)  # type: ignore[attr-defined]
    return None


def locations(frame: tuple[CodeType, int] | None) -> list[Location]:
    if frame is None:
        return []
    code, offset = frame
    lines = (line for start, stop, line in code.co_lines() if start <= offset < stop)
    return [Location(code.co_filename, next(lines, None) or code.co_firstlineno, code.co_name)]


def called_at(function: Callable[..., Any], filename: str, line: int, name: str) -> Any:
    """`function`, called from a frame that bears the user's place, which a log record quotes."""
    caller = lambda *args, **kwargs: function(*args, **kwargs)  # noqa: E731
    caller.__code__ = caller.__code__.replace(
        co_filename=filename, co_firstlineno=line, co_name=name
    )
    return caller
