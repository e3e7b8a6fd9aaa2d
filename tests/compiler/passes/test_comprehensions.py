"""Lists that gain one item in each trip become plain buffers, and others are left alone."""

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.ir.nodes import Kind
from adcompiler._compiler.passes.comprehensions import size_lists
from adcompiler._compiler.pipeline import type_call


def mapped(x, start):
    return np.sum(np.array([np.sin(x[k]) * k for k in range(start, len(x))]) ** 2)


def filtered(x, start):
    return np.sum(np.array([np.sin(x[k]) * k for k in range(len(x)) if k >= start]) ** 2)


@pytest.mark.parametrize(("function", "still_grows"), [(mapped, False), (filtered, True)])
def test_the_gradient_is_the_same(function, still_grows):
    x, gradient = np.linspace(0, 2, 23), ad.grad(function, backend="native")
    program = size_lists(type_call(Request(function, (x, 12), {}, (0,)), native=True).program)
    assert any(op.kind is Kind.GROWABLE for op in program.walk()) == still_grows
    for start in (12, 23, 40):
        k = np.arange(len(x))
        np.testing.assert_allclose(gradient(x, start), np.sin(2 * x) * k**2 * (k >= start))
