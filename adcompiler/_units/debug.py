"""The IR of a call, for tests and for work on the compiler."""

from collections.abc import Sequence
from typing import Any

from adcompiler._ir.nodes import Block
from adcompiler._specialize.context import Decisions
from adcompiler._specialize.entry import specialize
from adcompiler._specialize.interface import Request
from adcompiler._units.catalog import SMALL_LENGTH
from adcompiler._units.derivation import derive
from adcompiler._units.modes import GRADIENT, Mode


def gradient_program(
    f: Any, args: Sequence[Any], argnums: Sequence[int] = (0,), native: bool = True, **mode: Any
) -> Block:
    """What a backend is given for `value_and_grad`. Raises Untypable."""
    typed = specialize(Request(f, tuple(args), {}, argnums), Decisions(SMALL_LENGTH, False, native))
    if typed.program is None or typed.interface is None:
        raise typed.failure or AssertionError
    wrt, outputs = tuple(typed.interface.wrt), tuple(typed.interface.outputs)
    return derive(typed.program, Mode(GRADIENT, wrt, outputs, **mode), native)
