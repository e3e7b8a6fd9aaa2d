"""The IR of a call, for tests of the compiler's passes."""

from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.modes import GRADIENT, Mode


def _typed(f, args, argnums, native):
    typed = pipeline.type_call(Request(f, tuple(args), {}, argnums), native)
    if typed.failure:
        raise typed.failure
    return typed


def typed_program(f, *args):
    return _typed(f, args, (0,), True).program


def gradient_program(f, args, argnums=(0,), native=True):
    """What a backend is given for `value_and_grad`."""
    typed = _typed(f, args, argnums, native)
    mode = Mode(GRADIENT, tuple(typed.interface.wrt), tuple(typed.interface.outputs))
    return pipeline.derive(typed.program, mode, native)
