"""The order in which the terms of a small array are combined.

A value that the backward pass computes again must have the same bits, whether either pass holds
the array in a vector or as scalars.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")


def in_halves(items: Sequence[T], combine: Callable[[T, T], T]) -> T:
    """Combines the first half with the second, over and over."""
    odd_ones: list[T] = []
    while len(items) > 1:
        half = len(items) // 2
        odd_ones += items[2 * half :]
        items = [combine(items[k], items[half + k]) for k in range(half)]
    return in_pairs([*items, *odd_ones], combine)


def in_pairs(items: Sequence[T], combine: Callable[[T, T], T]) -> T:
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return combine(in_pairs(items[:half], combine), in_pairs(items[half:], combine))


def sum_of_products(factors: Sequence[tuple[T, T]], apply: Callable[..., T]) -> T:
    """In two chains, to shorten the wait. `apply` takes a function's name and its operands."""
    totals: list[T] = []
    for position, pair in enumerate(factors):
        if position < (2 if len(factors) > 3 else 1):
            totals.append(apply("multiply", *pair))
        else:
            totals.append(apply("multiply_add", *pair, totals.pop(0)))
    return totals[0] if len(totals) == 1 else apply("add", *totals)
