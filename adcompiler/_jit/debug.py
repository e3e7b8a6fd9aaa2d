"""The IR of a call, for tests and for work on the compiler."""

from collections.abc import Sequence
from typing import Any

from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.context import Decisions
from adcompiler._compiler.infer.entry import specialize
from adcompiler._compiler.ir.nodes import Block
from adcompiler._compiler.modes import GRADIENT, Mode
from adcompiler._compiler.pipeline import derive
from adcompiler._jit.catalog import SMALL_LENGTH


def gradient_program(
    f: Any, args: Sequence[Any], argnums: Sequence[int] = (0,), native: bool = True, **mode: Any
) -> Block:
    """What a backend is given for `value_and_grad`. Raises Untypable."""
    typed = specialize(Request(f, tuple(args), {}, argnums), Decisions(SMALL_LENGTH, False, native))
    if typed.program is None or typed.interface is None:
        raise typed.failure or AssertionError
    wrt, outputs = tuple(typed.interface.wrt), tuple(typed.interface.outputs)
    return derive(typed.program, Mode(GRADIENT, wrt, outputs, **mode), native)
