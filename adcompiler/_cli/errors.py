"""Errors as single lines."""

import sysconfig
import traceback

from adcompiler._errors import ADError
from adcompiler._source.source import PACKAGE_DIRECTORY


class UsageError(Exception):
    """The command line asks for something that is not there or makes no sense."""


def one_line(error: BaseException) -> str:
    lines = str(error).splitlines()
    if isinstance(error, ADError):
        # The indented lines quote source; the others give the reason and the advice.
        return ". ".join(line.rstrip(".") for line in lines if not line.startswith(" "))
    text = " ".join(line.strip() for line in lines)
    if isinstance(error, UsageError):
        return text
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}:{error.lineno}: {type(error).__name__}: {error.msg}"
    return f"{_users_line(error)}{type(error).__name__}: {text}".removesuffix(": ")


def _users_line(error: BaseException) -> str:
    libraries = ("<", PACKAGE_DIRECTORY, *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if not frame.filename.startswith(libraries):
            return f"{frame.filename}:{frame.lineno}: "
    return ""
