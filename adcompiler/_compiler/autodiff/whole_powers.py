"""Marks the powers of large arrays whose exponents are integers that only a run can tell."""

from collections.abc import Sequence

from adcompiler._compiler.autodiff.activity import active_set
from adcompiler._compiler.ir.nodes import Block


def mark_whole_powers(program: Block, wrt: Sequence[int]) -> Block:
    """Edits the program. `whole_power` has no derivative, so only data is raised to one."""
    powers = [
        op
        for op in program.walk()
        if op.maps("power")
        and op.args[0].dtype.kind == "f"
        and not op.args[0].is_small
        and op.args[1].made_by("cast")
        and op.args[1].operands[0].dtype.kind in "iu"
    ]
    varied = active_set(program, [program.params[k] for k in wrt], None) if powers else set()
    for op in powers:
        if op.outs[0] not in varied:
            op.attr = "whole_power"
    return program
