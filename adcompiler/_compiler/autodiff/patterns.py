"""Tells whether the sparsity pattern of a program can change with the values of its floats."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from adcompiler._compiler.ir.nodes import Block, Kind, Op, Value, dependencies


def has_fixed_pattern(program: Block) -> bool:
    """Whether its shapes and its integer inputs decide every branch, trip count and index."""
    return _is_oblivious(program, [param for param in program.params if param.is_float])


def _is_oblivious(program: Block, unknown: list[Value]) -> bool:
    onward: dict[Any, list[Any]] = defaultdict(list)
    pending: list[Any] = list(unknown)
    for op in program.walk():
        if op.kind is Kind.MATMUL:  # the zeros of a constant matrix are left out of a pattern
            return False
        if op.kind is Kind.CALL:
            pending += op.outs
        for source, target in dependencies(op):
            onward[source].append(target)
    seen = set()
    while pending:
        if (item := pending.pop()) not in seen:
            seen.add(item)
            pending += onward[item]
    for op in program.walk():
        if not seen.isdisjoint(_steering(op)):
            return False
        if op.kind is Kind.NESTED:
            inner = op.nested.program
            given = zip(inner.params, op.args, strict=False)
            if not _is_oblivious(inner, [p for p, arg in given if p.is_float or arg in seen]):
                return False
    return True


def _steering(op: Op) -> Iterator[Value]:
    """The values that decide what an operation touches."""
    yield from (dim for out in op.outs for dim in out.shape)
    if op.kind is Kind.IF:
        yield op.args[0]
    elif op.kind is Kind.LOOP:
        yield from (*op.args[:3], op.blocks[0].results[0])
    elif op.kind in (Kind.LOAD, Kind.VIEW, Kind.RESERVE):
        yield from op.args[1:]
    elif op.kind is Kind.STORE:
        yield from op.args[1:-1]
