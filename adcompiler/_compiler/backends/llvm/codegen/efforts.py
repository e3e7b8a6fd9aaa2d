"""Chooses how hard LLVM works on each part of a program, which decides how long a first call takes.

Only scalar code gains from all its passes. Code on large arrays spends its time in kernels.
"""

from collections.abc import Iterable, Iterator

from adcompiler._compiler.backends.llvm.builder import Effort
from adcompiler._compiler.backends.llvm.codegen.accesses import is_alias
from adcompiler._compiler.ir.nodes import Block, Kind, Op

_ON_ARRAYS = frozenset({Kind.MAP, Kind.REDUCE, Kind.MATMUL, Kind.ASSIGN, Kind.BUFFER, Kind.FOREIGN})
_OPERATIONS_IN_A_CALL = 40  # a call of a kernel takes about as long as this many scalar operations


def _weights(ops: Iterable[Op]) -> tuple[int, int]:
    """The work that is done in place, and that of the calls, as counts of scalar operations."""
    own = calls = 0
    for op in ops:
        if op.kind in _ON_ARRAYS and not all(x.is_small for x in op.args + op.outs):
            calls += _OPERATIONS_IN_A_CALL * (not is_alias(op))
        else:
            own += 1 + max(((x.static_size or 0) // 4 for x in op.outs if x.is_small), default=0)
    return own, calls


def _outside_loops(block: Block) -> Iterator[Op]:
    for op in block.ops:
        yield op
        for inner in op.blocks if op.kind is not Kind.LOOP else ():
            yield from _outside_loops(inner)


def of_loop(loop: Op) -> Effort:
    own, calls = _weights(loop.blocks[0].walk())
    return Effort.FULL if own > calls else Effort.QUICK


def of_entry(program: Block) -> Effort:
    """A loop that deserves more becomes a function of its own."""
    ops = list(_outside_loops(program))
    own, calls = _weights(ops)
    calls += 4 * _OPERATIONS_IN_A_CALL * sum(op.kind is Kind.LOOP for op in ops)
    return Effort.LEAST if own < calls else Effort.QUICK if own < 4 * calls else Effort.FULL
