"""Collects the reasons why a derivative may be wrong, and gives each as a `GradientWarning`.

The warnings wait until the derivative is finished. So a loop gives each one once, and where a
filter turns them into errors, the user's own `except` cannot swallow them.
"""

import inspect
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

from adcompiler._errors import GradientWarning, Location
from adcompiler._source.frames import locations, user_calls, user_frame


class Doubt(NamedTuple):
    reason: str
    advice: str


class _Pending(threading.local):
    def __init__(self) -> None:
        self.depth = 0  # how many derivatives are being computed, one inside the other
        self.placed: dict[tuple[Doubt, Location], None] = {}
        self.unplaced: dict[Doubt, None] = {}  # from a backward step, which knows the line


pending = _Pending()


def doubt(reason: str, advice: str = "", where: Location | None = None) -> None:
    """Note that the derivative may be wrong, by default at the user's line that is running."""
    pending.unplaced[Doubt(reason, advice)] = None
    place([where] if where else locations(user_frame()))
    if not pending.depth:  # a dumped module is running
        _report(None)


def place(calls: Sequence[Location]) -> None:
    """Give the doubts that have no line yet the last of `calls`."""
    if calls:
        pending.placed.update(((doubt, calls[-1]), None) for doubt in pending.unplaced)
        pending.unplaced.clear()


class Reporting:
    """Surrounds the work for one derivative of `function`. The outermost gives the warnings."""

    def __init__(self, function: Any) -> None:
        self.function = function

    def __enter__(self) -> None:
        pending.depth += 1

    def __exit__(self, error: type[BaseException] | None, *_: Any) -> None:
        pending.depth -= 1
        if pending.depth or not (pending.placed or pending.unplaced):
            return
        if error is None:
            _report(self.function)
        else:
            pending.placed, pending.unplaced = {}, {}


def _report(function: Any) -> None:
    if code := getattr(inspect.unwrap(function), "__code__", None):
        place([Location(code.co_filename, code.co_firstlineno, code.co_name)])
    place(user_calls(limit=1))
    found, pending.placed, pending.unplaced = pending.placed, {}, {}
    for (reason, advice), where in found:
        message = f"{where}: {reason}. {advice}".rstrip()
        scope = _globals_of(where.filename)
        shown = scope.setdefault("__warningregistry__", {})
        name = scope.get("__name__", where.filename)
        warnings.warn_explicit(message, GradientWarning, where.filename, where.lineno, name, shown)


def _globals_of(filename: str) -> dict[str, Any]:
    """Python's filters match a module's name, and keep in its globals what they have shown."""
    for module in list(sys.modules.values()):
        if getattr(module, "__dict__", {}).get("__file__") == filename:
            return vars(module)
    return _without_a_module.setdefault(filename, {})


_without_a_module: dict[str, dict[str, Any]] = {}  # such as a notebook's cells
