"""Integers as linear forms, which prove shapes equal and indices in range."""

import math

from adcompiler._compiler.ir.nodes import Value

Terms = dict[Value | None, int]


def terms(value: Value) -> Terms:
    if value.const is not None:
        return {None: value.const} if value.const else {}
    return value.terms or {value: 1}


def combine(first: Terms, second: Terms, factor: int) -> Terms:
    """first + factor * second"""
    total = dict(first)
    for symbol, weight in second.items():
        total[symbol] = total.get(symbol, 0) + factor * weight
    return {symbol: weight for symbol, weight in total.items() if weight}


def depth(value: Value | None) -> int:
    return value.block.depth if value is not None and value.block is not None else 0


def least(form: Terms) -> float:
    """A lower bound, found by replacing each symbol, innermost first, with its own bound."""
    while symbols := [symbol for symbol in form if symbol is not None]:
        # A symbol that is bounded by another goes first, so that the two can cancel.
        symbol = max(symbols, key=lambda s: (depth(s), _has_symbolic_bound(s)))
        weight = form[symbol]
        bound = symbol.low if weight > 0 else symbol.high
        if bound is None:
            return -math.inf
        form = combine(combine(form, {symbol: 1}, -weight), terms(bound), weight)
    return form.get(None, 0)


def _has_symbolic_bound(symbol: Value) -> bool:
    return any(bound is not None and bound.const is None for bound in (symbol.low, symbol.high))


def at_most(small: Value, large: Value, gap: int = 0) -> bool:
    """Whether small + gap <= large is certain."""
    return least(combine(terms(large), terms(small), -1)) >= gap


def magnitude(value: Value) -> float:
    """A bound on the absolute value."""
    form = terms(value)
    return max(-least(form), -least(combine({}, form, -1)), 0)
