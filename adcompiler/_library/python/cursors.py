"""Iterators that keep their place, and the functions that need them, as code that can be typed."""

import collections.abc
import itertools
import types
from collections.abc import Callable, Iterator
from typing import Any

from adcompiler._library.python.emulated import Emulated, fail
from adcompiler._library.registry import moves, typed


def cursor(items: Any) -> Any:
    """Typing gives a `Cursor` for any iterable."""
    return Cursor(items)


def item_at(items: Any, position: int) -> Any:
    return items[position]


def expect(condition: bool) -> None:
    """Typed code gives up on the run if it is false, whatever handlers are around."""
    assert condition


class Cursor(Emulated):
    """Over items that are known by position."""

    emulates: type = collections.abc.Iterator

    def __init__(self, items: Any) -> None:
        self._items, self._position, self._changes = items, 0, 0

    def _advance(self) -> bool:
        """Whether there is an item, which then has to be taken."""
        expect(self._position >= 0)
        return self._position < len(self._items)

    def _take(self) -> Any:
        # If making the item raises, what comes next depends on the kind of iterator.
        position, self._position = self._position, -1
        item = item_at(self._items, position)
        self._position = position + 1
        return item

    def __next__(self) -> Any:
        return self._take() if self._advance() else fail(StopIteration)

    def __iter__(self) -> Iterator[Any]:
        while self._advance():
            yield self._take()


class Generator(Cursor):
    emulates: type = types.GeneratorType

    def __init__(self, resume: Callable[[Any], bool], take: Callable[[], Any]) -> None:
        self._resume, self._yielded, self._changes = resume, take, 0

    def _advance(self) -> bool:
        return self._resume(None)

    def _take(self) -> Any:
        return self._yielded()

    def send(self, value: Any, /) -> Any:
        return self._take() if self._resume(value) else fail(StopIteration)


class Adapter(Generator):
    """One of ours in place of `filter` or the like, which an exception does not end."""

    emulates = collections.abc.Iterator

    def __init__(self, resume: Callable[[Any], bool], take: Callable[[], Any]) -> None:
        self._resume, self._yielded, self._changes, self._has_raised = resume, take, 0, False

    def _advance(self) -> bool:
        expect(not self._has_raised)
        self._has_raised = True
        has_item = self._resume(None)
        self._has_raised = False
        return has_item


def next_or(iterator: Cursor, default: Any, /) -> Any:
    return iterator._take() if iterator._advance() else default


def zipped(*iterables: Any) -> Iterator[Any]:
    """`zip`"""
    return rows(tuple([cursor(items) for items in iterables]))


def rows(parts: tuple[Cursor, ...]) -> Iterator[Any]:
    """Each step starts afresh, since a `zip` that has ended still advances its first parts."""
    while (row := _next_row(parts)) is not None:
        yield row


def _next_row(parts: tuple[Cursor, ...]) -> Any:
    if not parts:
        return ()
    if not parts[0]._advance():
        return None
    first, rest = parts[0]._take(), _next_row(parts[1:])
    return None if rest is None else (first, *rest)


@typed(itertools.cycle, form=moves, iterables=slice(1))
def _cycle(items: Any, /) -> Iterator[Any]:
    saved = []
    for item in items:
        saved.append(item)
        yield item
    while saved:
        yield from saved


@typed(itertools.groupby, form=moves, iterables=slice(1), callbacks=(1, "key"))
def _groupby(iterable: Any, key: Any = None) -> Iterator[Any]:
    return _groups(cursor(iterable), key)


def _groups(source: Cursor, key: Any) -> Iterator[Any]:
    if not source._advance():
        return
    item = source._take()
    rank, has_more = item if key is None else key(item), True

    def move_on() -> None:
        nonlocal item, rank, has_more
        if has_more := source._advance():
            item = source._take()
            rank = item if key is None else key(item)

    def group(wanted: Any) -> Iterator[Any]:
        while has_more and (rank,) == (wanted,):
            yield item
            move_on()

    while has_more:
        wanted = rank
        yield wanted, group(wanted)
        while has_more and (rank,) == (wanted,):
            move_on()
