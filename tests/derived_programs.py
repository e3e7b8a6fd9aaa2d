"""The IR of a call, for tests of the compiler's passes."""

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.ir.builder import Builder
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


def assert_agree(f, *cases):
    """By the first two arguments, machine code against the backend that runs none of its passes."""
    native, plain = (ad.value_and_grad(f, (0, 1), backend=b) for b in ("native", "numpy"))
    for case in cases:
        (value, found), (expected, slopes) = native(*case), plain(*case)
        assert value == pytest.approx(expected, rel=1e-11, abs=1e-12)
        for mine, theirs in zip(found, slopes, strict=True):
            np.testing.assert_allclose(mine, theirs, rtol=1e-9, atol=1e-12, strict=True)


def assert_second_order_agrees(f, x, *rest):
    direction = np.cos(np.arange(x.size)).reshape(x.shape)
    found, expected = (ad.hvp(f, backend=b)(x, direction, *rest) for b in ("native", "numpy"))
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


class BranchingBuilder(Builder):
    """For programs that a test builds by hand."""

    def choose(self, condition, *sides):
        blocks = []
        for side in sides:
            with self.inside(self.child()) as block:
                block.results = list(side())
            blocks.append(block)
        return self.branch(condition, *blocks)
