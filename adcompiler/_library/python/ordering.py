"""`bisect`, `heapq` and sorting, as loops that can be typed.

Searches and heaps make the same comparisons as Python's, so ties come out as they do there.
"""

import bisect
import heapq
from typing import Any

import numpy as np

from adcompiler._library.python.emulated import buffered
from adcompiler._library.registry import typed


def _search(is_right: bool, items: Any, x: Any, low: int, high: int | None, key: Any) -> int:
    if low < 0 or (high is not None and high < 0):
        raise ValueError
    low, high = int(low), len(items) if high is None else int(high)
    while low < high:
        middle = (low + high) >> 1
        rank = items[middle] if key is None else key(items[middle])
        if not x < rank if is_right else rank < x:
            low = middle + 1
        else:
            high = middle
    return low


@typed(bisect.bisect_left)
def _bisect_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _search(False, a, x, lo, hi, key)


@typed(bisect.bisect_right)
def _bisect_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> int:
    return _search(True, a, x, lo, hi, key)


@typed(bisect.insort_left)
def _insort_left(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    insert(buffered(a), _search(False, a, x if key is None else key(x), lo, hi, key), x)


@typed(bisect.insort_right)
def _insort_right(a: Any, x: Any, lo: int = 0, hi: int | None = None, *, key: Any = None) -> None:
    insert(buffered(a), _search(True, a, x if key is None else key(x), lo, hi, key), x)


def insert(items: list[Any], index: int, item: Any) -> None:
    length = len(items)
    place = max(index + length, 0) if index < 0 else min(index, length)
    items.append(item)
    for k in range(length, place, -1):
        items[k] = items[k - 1]
    items[place] = item


def pop(items: list[Any], index: int) -> Any:
    item = items[index]
    for k in range(index + len(items) if index < 0 else index, len(items) - 1):
        items[k] = items[k + 1]
    items.pop()
    return item


def shorten(items: list[Any], length: int) -> None:
    for _ in range(len(items) - length):
        items.pop()


def assign_slice(items: list[Any], start: int, count: int, step: int, values: Any) -> None:
    """`count` is the length of the slice."""
    new = buffered([])
    new.extend(values)
    if len(new) != count:
        if step != 1:
            raise ValueError
        new.extend(items[start + count :])
        shorten(items, start)
        items.extend(new)
    else:
        for k, value in enumerate(new):
            items[start + k * step] = value


def _raise_item(heap: list[Any], top: int, place: int, item: Any) -> None:
    """Puts the item at `place`, or as far above it as it belongs."""
    while place > top and item < heap[(place - 1) >> 1]:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place] = item


def _fill_gap(heap: list[Any], top: int, item: Any) -> None:
    """The smaller children move up, all the way from a leaf, and the item then rises from there."""
    place, length = top, len(heap)
    while 2 * place + 1 < length:
        child = 2 * place + 1
        if child + 1 < length and not heap[child] < heap[child + 1]:
            child += 1
        heap[place] = heap[child]
        place = child
    _raise_item(heap, top, place, item)


@typed(heapq.heappush)
def _heappush(heap: list[Any], item: Any, /) -> None:
    buffered(heap).append(item)
    _raise_item(heap, 0, len(heap) - 1, item)


@typed(heapq.heappop)
def _heappop(heap: list[Any], /) -> Any:
    least = buffered(heap)[0]
    last = heap.pop()
    if heap:
        _fill_gap(heap, 0, last)
    return least


@typed(heapq.heapreplace)
def _heapreplace(heap: list[Any], item: Any, /) -> Any:
    least = buffered(heap)[0]
    _fill_gap(heap, 0, item)
    return least


@typed(heapq.heappushpop)
def _heappushpop(heap: list[Any], item: Any, /) -> Any:
    return _heapreplace(heap, item) if buffered(heap) and heap[0] < item else item


@typed(heapq.heapify)
def _heapify(heap: list[Any], /) -> None:
    for top in range(len(buffered(heap)) // 2 - 1, -1, -1):
        _fill_gap(heap, top, heap[top])


def _expect_ordered(rank: Any) -> None:
    """All stable sorts agree, provided that the order is total."""
    if type(rank) is tuple:
        for part in rank:
            _expect_ordered(part)
    elif not isinstance(rank, (int, float, str, np.integer, np.floating)):
        raise NotImplementedError
    elif rank != rank:
        raise ValueError


def merge_sorted(iterable: Any, /, *, key: Any = None, reverse: bool = False) -> list[Any]:
    """Positions are merged, so each item moves once."""
    items, ranks, order, merged = buffered([]), buffered([]), buffered([]), buffered([])
    for item in iterable:
        items.append(item)
    for k in range(len(items)):
        ranks.append(items[k] if key is None else key(items[k]))
        _expect_ordered(ranks[k])
        order.append(k)
        merged.append(k)
    length, width = len(items), 1
    while width < length:
        for start in range(0, length, 2 * width):
            middle, stop = min(start + width, length), min(start + 2 * width, length)
            left, right = start, middle
            for place in range(start, stop):
                takes_right = left == middle
                if left < middle and right < stop:
                    first, second = ranks[order[left]], ranks[order[right]]
                    takes_right = bool(first < second if reverse else second < first)
                merged[place] = order[right if takes_right else left]
                left, right = (left, right + 1) if takes_right else (left + 1, right)
        for place in range(length):
            order[place] = merged[place]
        width *= 2
    result = buffered([])
    for position in order:
        result.append(items[position])
    return result


def sort(items: list[Any], /, *, key: Any = None, reverse: bool = False) -> None:
    for k, item in enumerate(merge_sorted(buffered(items), key=key, reverse=reverse)):
        items[k] = item


@typed(heapq.nlargest)
def _nlargest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return merge_sorted(iterable, key=key, reverse=True)[: max(n, 0)]


@typed(heapq.nsmallest)
def _nsmallest(n: int, iterable: Any, key: Any = None) -> list[Any]:
    return merge_sorted(iterable, key=key)[: max(n, 0)]
