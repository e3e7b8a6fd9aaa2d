"""Expressions on known objects, which are run once and again only when what they read has changed.

Guards call `evaluated`, and then treat the result like any object that exists before the call. A
new process has no record, so it runs the expression itself: nothing of it comes from the disk.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from dataclasses import field
from typing import Any

from adcompiler._compiler.infer.boundary.links import Links
from adcompiler._dataclasses import dataclass
from adcompiler._errors import pass_on_interruption

_MOST_RECORDS = 512


class NotConstant(Exception):
    """An expression may have effects, or may read what cannot be guarded."""


@dataclass(eq=False)
class Evaluation:
    links: Links
    result: Any = None
    error: Exception | None = None
    reached: dict[int, Any] = field(default_factory=dict)  # the objects that it may have read
    floats: list[Any] = field(default_factory=list)  # those of them that could need a gradient
    is_closed: bool = False  # the result follows from the operands alone, in any process

    def __post_init__(self) -> None:
        self.holds: Callable[[], bool] = self.links.tester()
        self.raised = None if self.error is None else type(self.error)

    def is_new(self, x: Any) -> bool:
        return id(x) not in self.reached

    def may_read(self, owner: Any, key: str | None = None) -> bool:
        return id(owner) in self.reached if key is None else (id(owner), key) in self.links.items


_records: dict[tuple[Any, ...], Evaluation] = {}


def _remembered(key: tuple[Any, ...], make: Callable[..., Evaluation], *args: Any) -> Evaluation:
    record = _records.get(key)
    if record is None or not record.holds():
        if len(_records) >= _MOST_RECORDS:
            _records.clear()
        record = _records[key] = make(*args)
    return record


def evaluated(source: str, /, *operands: Any) -> Evaluation:
    """`source` is a lambda that takes the operands. Raises NotConstant."""
    record = _records.get((source, *map(id, operands)))  # the same key, if no operand is an int
    if record is not None and record.holds():
        return record
    key = source, *[(x,) if type(x) is int else id(x) for x in operands]
    return _remembered(key, _watched, source, operands)


def _watched(source: str, operands: tuple[Any, ...]) -> Evaluation:
    from adcompiler._compiler.infer.boundary.watching import Impure, Watcher

    watcher, result, error = Watcher(), None, None
    try:
        result = watcher.run(compiled(source), operands)
    except (Impure, NotConstant, RecursionError, MemoryError, Warning):
        raise NotConstant from None
    except Exception as raised:
        pass_on_interruption(raised)
        error = raised.with_traceback(None)
    reached = watcher.reached | {id(x): x for x in operands}  # their ids must stay their own
    is_closed = not (watcher.links or watcher.varies_by_process)
    record = Evaluation(watcher.links, result, error, reached, watcher.floats, is_closed)
    if not record.holds():
        raise NotConstant
    return record


@functools.lru_cache(_MOST_RECORDS)
def compiled(source: str) -> Any:
    return eval(source, {"intact": intact})


def intact(result: Any, *pairs: tuple[Any, Any]) -> Any:
    """Each pair is a container that was made for the expression, and what it held at first.

    Typed code has the real one, so the expression must neither change it nor hand it on.
    """
    pending, seen = [result], set()
    while pending:
        if id(x := pending.pop()) not in seen:
            seen.add(id(x))
            if isinstance(x, list | tuple | dict):
                pending += x.values() if isinstance(x, dict) else x
            elif not callable(x):
                pending += getattr(x, "__dict__", {}).values()
    if any(id(now) in seen or now != first for now, first in pairs):
        raise NotConstant
    return result


def imported(name: str) -> Evaluation:
    """A module that is missing stays so until it appears, or the places to search have changed."""
    return _remembered((name,), _import, name)


def _import(name: str) -> Evaluation:
    links, result, error = Links(), None, None
    try:
        result = importlib.import_module(name)
    except ImportError as raised:
        error = raised.with_traceback(None)
        for places in ("path", "meta_path"):
            links.probe(tuple, links.item(vars(sys), places))
        links.item(sys.modules, name.partition(".")[0])
    links.item(sys.modules, name)
    return Evaluation(links, result, error)
