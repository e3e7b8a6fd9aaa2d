"""Drops the checks for a value on a library's threshold, where that value is not active."""

from typing import Any

from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.ir.failures import OnThreshold
from adcompiler._compiler.ir.nodes import Block, Kind, Value

_TRANSPARENT = Kind.MAP, Kind.REDUCE, Kind.CALL


def drop_inactive_thresholds(program: Block, wrt: tuple[int, ...]) -> Block:
    checks = [
        op for op in program.walk() if op.kind is Kind.CHECK and op.failure.error is OnThreshold
    ]
    if checks:
        active = active_set(program, [program.params[k] for k in wrt], None)
        idle = {op for op in checks if not _may_test(op.args[0], active)}
        for block in [program, *(inner for op in program.walk() for inner in op.blocks)]:
            block.ops = [op for op in block.ops if op not in idle]
    return program


def _may_test(condition: Value, active: set[Any]) -> bool:
    if condition.is_float or condition.dtype.kind != "b" or condition.const is not None:
        return condition in active
    if condition.op is None or condition.op.kind not in _TRANSPARENT:
        return True
    return any(_may_test(operand, active) for operand in condition.op.args)
