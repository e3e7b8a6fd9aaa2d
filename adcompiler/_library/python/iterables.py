"""Python's functions over iterables, as loops that can be typed."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from adcompiler._library.engine import is_iterator, is_uniform
from adcompiler._library.python.emulated import buffered
from adcompiler._library.registry import inert, moves, typed

_FIRST, _SECOND, _ALL = slice(1), slice(1, 2), slice(None)


def best(largest: bool, /, *args: Any, key: Any = None, **options: Any) -> Any:
    """`max` or `min`"""
    found = best_rank = None
    for item in args[0] if len(args) == 1 else args:
        rank = item if key is None else key(item)
        if best_rank is None or (rank > best_rank if largest else rank < best_rank):
            found, best_rank = item, rank
    if options.keys() - {"default"} or (options and len(args) > 1):
        raise TypeError
    if best_rank is None:
        if options:
            return options["default"]
        raise ValueError
    return cast("Any", found)  # which tells typing that it is no longer None


def first(items: Any, /, *default: Any) -> Any:
    """`next`"""
    for item in items:
        return item
    if not default:
        raise StopIteration
    return default[0]


def memoised(function: Any) -> Any:
    """`functools.cache`, of a function that is defined inside the one that is typed."""
    results: dict[Any, Any] = {}

    def cached(*args: Any) -> Any:
        if args not in results:
            results[args] = function(*args)
        return results[args]

    return cached


def transposed(rows: Any) -> Any:
    """`zip(*rows)`, for rows of one length."""
    rows, width = list(rows), len(rows[0])  # the list may change before the last column is made
    if not all([len(row) == width for row in rows]):
        raise ValueError
    return (tuple([row[k] for row in rows]) for k in range(width))


def picked(get: Any, keys: Any, owner: Any, /) -> Any:
    """`itemgetter` or `attrgetter`"""
    return get(owner, keys[0]) if len(keys) == 1 else tuple([get(owner, key) for key in keys])


@typed(any, form=moves, iterables=_FIRST)
def _any(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@typed(all, form=moves, iterables=_FIRST)
def _all(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


def few_sorted(items: Any, /, *, reverse: bool = False) -> Any:
    """Of a few numbers, by exchanges of neighbours, which keep equal ones in order."""
    found = list(tuple(items))
    if len(found) > 8 or reverse or not all([np.isscalar(x) for x in found]):
        raise NotImplementedError
    for last in tuple(range(1, len(found))):
        for k in tuple(range(last, 0, -1)):
            a, b = found[k - 1], found[k]
            if a != a or b != b:
                raise ValueError  # with NaN, the order depends on the method
            found[k - 1], found[k] = (b, a) if b < a else (a, b)
    return found


@typed(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    return a // b, a % b


def numbered(items: Any, start: int) -> Iterator[Any]:
    for item in items:
        yield start, item
        start += 1


@typed(filter, form=moves, iterables=_SECOND, callbacks=(0,))
def _filter(keep: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if item if keep is None else keep(item):
            yield item


def _reduced(function: Any, items: Any) -> Any:
    found: Any = None  # in a tuple, since an item may be None too
    for item in items:
        found = (item,) if found is None else (function(found[0], item),)
    if found is None:
        raise TypeError
    return found[0]


@typed(functools.reduce, form=moves, iterables=_SECOND, callbacks=(0,))
def _reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    if not initial:
        return _reduced(function, items)
    (total,) = initial
    for item in items:
        total = function(total, item)
    return total


@typed(itertools.product, form=moves, iterables=_ALL)
def _product(*pools: Any, repeat: int = 1) -> Iterator[Any]:
    # Python reads each pool at once.
    read = [
        p
        if isinstance(p, range)
        else p.copy()
        if isinstance(p, np.ndarray) and p.ndim == 1
        else tuple(p)
        for p in pools
    ]
    return _tuples(*read * repeat)


def _tuples(*pools: Any) -> Iterator[Any]:
    if not pools:
        yield ()
    else:
        for first in pools[0]:
            for rest in _tuples(*pools[1:]):
                yield (first, *rest)


@typed(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    dims = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(*[range(length) for length in dims])


@typed(itertools.combinations, form=moves, iterables=_FIRST)
def _combinations(pool: Any, r: int) -> Iterator[Any]:
    items = _pool(pool)
    if r != 2:
        return _distinct(items, r, (), True)
    if isinstance(items, tuple):
        return ((a, b) for i, a in enumerate(items) for b in items[i + 1 :])
    return _pairs(items)


def _pool(items: Any) -> Any:
    """Python reads it at once. A few items, which may differ in type, are kept apart."""
    if is_iterator(items) or not isinstance(items, (range, np.ndarray)):
        items = list(items)
        return items if is_uniform(items) else buffered(items) if len(items) > 16 else tuple(items)
    return items


def _pairs(pool: Any) -> Iterator[Any]:
    if isinstance(pool, np.ndarray):
        pool = np.broadcast_to(pool, pool.shape)  # its numbers are read at once: it must not change
    for i in range(len(pool)):
        for j in range(i + 1, len(pool)):
            yield pool[i], pool[j]


@typed(itertools.pairwise, form=moves, iterables=_FIRST)
def _pairwise(items: Any, /) -> Any:
    return ((items[k], items[k + 1]) for k in range(len(items) - 1))


@typed(itertools.chain, form=moves, iterables=_ALL)
def _chain(*groups: Any) -> Iterator[Any]:
    for group in groups:
        yield from group


@typed(math.isclose, form=inert)
def _isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError
    if a == b or math.isinf(a) or math.isinf(b):
        return a == b
    gap = abs(a - b)
    return gap <= abs(rel_tol * a) or gap <= abs(rel_tol * b) or gap <= abs_tol


@typed(dict.setdefault)
def _setdefault(mapping: Any, key: Any, default: Any = None) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@typed(dict.fromkeys)
def _fromkeys(keys: Any, value: Any = None, /) -> dict[Any, Any]:
    return {key: value for key in keys}


@typed(dict.popitem)
def _popitem(mapping: Any, /) -> tuple[Any, Any]:
    if not mapping:
        raise KeyError
    key = tuple(mapping)[-1]
    return key, mapping.pop(key)


@typed(itertools.islice, form=moves, iterables=_FIRST)
def _islice(items: Any, /, *bounds: Any) -> Iterator[Any]:
    span = slice(*bounds)
    start, step, position = span.start or 0, span.step or 1, 0
    if start < 0 or step < 0 or span.step == 0 or (span.stop is not None and span.stop <= start):
        raise ValueError
    for item in items:
        if position >= start and (position - start) % step == 0:
            yield item
        position += 1
        if position == span.stop:
            return


@typed(itertools.permutations, form=moves, iterables=_FIRST)
def _permutations(items: Any, r: int | None = None) -> Iterator[Any]:
    pool = _pool(items)
    return _distinct(pool, len(pool) if r is None else r, (), False)


def _distinct(pool: Any, count: int, taken: tuple[int, ...], is_sorted: bool) -> Iterator[Any]:
    """Choices of items at different positions, after those that are taken."""
    if len(taken) == count:
        yield tuple([pool[k] for k in taken])
    else:
        for k in range(taken[-1] + 1 if is_sorted and taken else 0, len(pool)):
            if k not in taken:
                yield from _distinct(pool, count, (*taken, k), is_sorted)


@typed(itertools.zip_longest, form=moves, iterables=_ALL)
def _zip_longest(*groups: Any, fillvalue: Any = None) -> Iterator[Any]:
    lengths = [len(group) for group in groups]
    for k in range(max(lengths)):
        if not all([isinstance(group, (list, tuple, range, np.ndarray)) for group in groups]):
            raise NotImplementedError
        yield tuple([group[k] if k < len(group) else fillvalue for group in groups])
        if [len(group) for group in groups] != lengths:
            raise NotImplementedError


def _is_among(item: Any, wanted: Any) -> bool:
    if wanted != wanted:
        raise ValueError  # NaN is found by its identity
    return bool(item == wanted)


@typed(list.index, tuple.index)
def _index(items: Any, wanted: Any, /) -> int:
    for k, item in enumerate(items):
        if _is_among(item, wanted):
            return k
    raise ValueError


@typed(list.count, tuple.count)
def _count(items: Any, wanted: Any, /) -> int:
    return sum([int(_is_among(item, wanted)) for item in items])


@typed(list.remove)
def _remove(items: Any, wanted: Any, /) -> None:
    items.pop(items.index(wanted))


@typed(list.reverse)
def _reverse(items: Any, /) -> None:
    for k, item in enumerate(items[::-1]):
        items[k] = item


@typed(float.is_integer, form=inert)
def _is_integer(x: float, /) -> bool:
    return math.isfinite(x) and bool(np.floor(x) == x)
