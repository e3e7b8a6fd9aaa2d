"""Python's functions over iterables."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls.table import defines, method


@defines(sum)
def _sum(items: Any, /, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


@defines(math.fsum)
def _fsum(items: Any, /) -> float:
    total = lost = 0.0
    for item in items:
        term = float(item)
        rounded = total + term
        share = rounded - total
        lost += (total - (rounded - share)) + (term - share)
        total = rounded
    if not math.isfinite(total):
        raise OverflowError
    return total + lost


@defines(math.prod)
def _prod(items: Any, /, *, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def _best(args: Any, key: Any, largest: bool) -> Any:
    best = best_rank = None
    for item in args[0] if len(args) == 1 else args:
        rank = item if key is None else key(item)
        if best_rank is None or (rank > best_rank if largest else rank < best_rank):
            best, best_rank = item, rank
    if best_rank is None:
        raise ValueError
    return best


@defines(max)
def _max(*args: Any, key: Any = None) -> Any:
    return _best(args, key, True)


@defines(min)
def _min(*args: Any, key: Any = None) -> Any:
    return _best(args, key, False)


@defines(any)
def _any(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@defines(all)
def _all(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True


@defines(sorted)
def _sorted(items: Any, /, *, reverse: bool = False) -> Any:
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


@defines(divmod)
def _divmod(a: Any, b: Any, /) -> Any:
    return a // b, a % b


@defines(enumerate)
def _enumerate(items: Any, start: int) -> Iterator[Any]:
    for item in items:
        yield start, item
        start += 1


@defines(filter)
def _filter(keep: Any, items: Any, /) -> Iterator[Any]:
    for item in items:
        if item if keep is None else keep(item):
            yield item


@defines(functools.reduce)
def _reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    if initial:
        (total,) = initial
    else:
        total, items = items[0], items[1:]
    for item in items:
        total = function(total, item)
    return total


@defines(itertools.product)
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


@defines(np.ndindex)
def _ndindex(*shape: Any) -> Any:
    dims = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    return _product(*[range(length) for length in dims])


@defines(itertools.combinations)
def _combinations(pool: Any, r: int) -> Iterator[Any]:
    if r != 2:
        raise NotImplementedError
    if isinstance(pool, (list, tuple)):
        items = tuple(pool)
        return ((a, b) for i, a in enumerate(items) for b in items[i + 1 :])
    return _pairs(pool)


def _pairs(pool: Any) -> Iterator[Any]:
    if isinstance(pool, np.ndarray):
        pool = np.broadcast_to(pool, pool.shape)  # its numbers are read at once: it must not change
    for i in range(len(pool)):
        for j in range(i + 1, len(pool)):
            yield pool[i], pool[j]


@defines(itertools.pairwise)
def _pairwise(items: Any, /) -> Any:
    return ((items[k], items[k + 1]) for k in range(len(items) - 1))


@defines(itertools.chain)
def _chain(*groups: Any) -> Iterator[Any]:
    for group in groups:
        yield from group


@defines(math.isclose)
def _isclose(a: float, b: float, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    a, b = float(a), float(b)
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError
    if a == b or math.isinf(a) or math.isinf(b):
        return a == b
    gap = abs(a - b)
    return gap <= abs(rel_tol * a) or gap <= abs(rel_tol * b) or gap <= abs_tol


@defines(math.hypot)
def _hypot(first: float, *rest: float) -> float:
    length = abs(float(first))
    for side in rest:
        length = float(np.hypot(length, float(side)))
    return length


@defines(math.radians)
def _radians(x: float, /) -> float:
    return float(x) * (math.pi / 180)


@defines(math.degrees)
def _degrees(x: float, /) -> float:
    return float(x) * (180 / math.pi)


@method(dict, "setdefault")
def _setdefault(mapping: Any, key: Any, default: Any = None) -> Any:
    if key not in mapping:
        mapping[key] = default
    return mapping[key]


@method(np.ndarray, "tolist")
def _tolist(a: Any) -> Any:
    return a.item() if a.ndim == 0 else [_tolist(row) for row in a]


@method(np.ndarray, "fill")
def _fill(a: Any, value: Any) -> None:
    if np.ndim(value):
        raise ValueError
    a[...] = value
