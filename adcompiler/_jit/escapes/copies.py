"""Sees what an escape does to the copies of arrays and containers that it is given."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from adcompiler._tape.recording import Tape
from adcompiler._tape.replay import Route
from adcompiler._tape.steps import protect


def parts(value: Any, boxed: dict[int, Any], route: Route = ()) -> Iterator[tuple[Route, Any]]:
    """The value and all that it holds, short of objects that stay in Python."""
    if id(value) in boxed:
        return
    yield route, value
    if type(value) in (list, dict) or isinstance(value, tuple):
        for key, member in value.items() if type(value) is dict else enumerate(value):
            yield from parts(member, boxed, (*route, key))


def snapshot(value: Any, boxed: dict[int, Any]) -> Any:
    if id(value) in boxed:
        return value
    if type(value) is dict:
        return {key: snapshot(member, boxed) for key, member in value.items()}
    if type(value) in (list, tuple):
        return type(value)([snapshot(member, boxed) for member in value])
    return value.copy() if type(value) is np.ndarray else value


def _members(container: Any) -> list[Any]:
    return [*container, *container.values()] if type(container) is dict else list(container)


class Copies:
    """Is made just before the escape runs, and asked just after."""

    def __init__(self, inputs: Sequence[Any], boxed: dict[int, Any], tape: Tape | None) -> None:
        found = [x for x in parts(inputs, boxed) if type(x[1]) in (np.ndarray, list, dict)]
        self.routes, self.copies = [route for route, _ in found], [copy for _, copy in found]
        del found
        self.tape = tape
        self.before = [x.tobytes() if type(x) is np.ndarray else _members(x) for x in self.copies]
        # The tape replaces these before a write, which may change a gradient and not the value.
        self.saved = list(self.copies)
        for position in range(len(self.copies)) if tape else ():
            if type(self.saved[position]) is np.ndarray:
                tape.save(self.saved, position)  # type: ignore[union-attr]
        self.counts = [count - 1 for count in self._counts()]  # less that of `saved`

    def _counts(self) -> list[int]:
        return [sys.getrefcount(self.copies[k]) for k in range(len(self.copies))]

    def changed(self) -> list[Route]:
        return [route for k, route in enumerate(self.routes) if self._has_changed(k)]

    def _has_changed(self, position: int) -> bool:
        copy, before = self.copies[position], self.before[position]
        if type(copy) is not np.ndarray:
            now = _members(copy)
            return len(now) != len(before) or any(
                a is not b for a, b in zip(now, before, strict=True)
            )
        is_announced = self.tape and self.saved[position] is not copy and self.tape.holds(copy)
        return bool(is_announced) or copy.tobytes() != before

    def kept(self) -> list[Route]:
        """To be asked last."""
        for position in range(len(self.copies)):
            self.saved[position] = None
            if type(self.copies[position]) is np.ndarray:
                protect(self.copies[position])  # which drops the tape's references
        counts = zip(self.routes, self.counts, self._counts(), strict=True)
        return [route for route, before, now in counts if now > before]
