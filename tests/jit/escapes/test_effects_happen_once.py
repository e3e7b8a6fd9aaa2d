"""Each program must do what its plain call does, on the first call and after it has learnt."""

import os
import sys
from unittest import mock

import numpy as np
import pytest
from escaping_programs import PROGRAMS, World

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
POINTS = [np.linspace(0.2, 1.5, 12), np.linspace(1.4, 0.3, 12)]


def outcome(function, capsys, *args):
    """The result or the error, what the world is left as, and what is printed."""
    world = World()
    try:
        result = function(*args, world)
    except IndexError as error:
        result = type(error)
    return result, world.state(), capsys.readouterr().out


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_a_gradient_has_the_effects_of_the_plain_call(program, backend, capsys):
    gradient = ad.value_and_grad(program, backend=backend)

    def on_the_tape(*args):
        with mock.patch.dict(os.environ, ADCOMPILER_BACKEND="interpreter"):
            return ad.value_and_grad(program)(*args)

    for x in [*POINTS, POINTS[0]]:
        value, *effects = outcome(program, capsys, x)
        found, *found_effects = outcome(gradient, capsys, x)
        assert found_effects == effects
        if value is IndexError:
            assert found is IndexError
            continue
        assert found[0] == pytest.approx(value, rel=1e-12)
        assert found[1] == pytest.approx(outcome(on_the_tape, capsys, x)[0][1], rel=1e-10)


def in_memory_order(a):
    return np.float16(1) * a.ravel("K")


def weighted_in_memory_order(x):
    return in_memory_order(x.T) @ np.arange(6.0)


def test_python_sees_an_array_in_its_own_memory_order():
    x = np.arange(6.0).reshape(2, 3)
    np.testing.assert_array_equal(ad.grad(weighted_in_memory_order)(x), x)


RATE = 1.0


def decayed(t):
    return np.exp(-RATE * t)


def sets_a_modules_variable(x, module):
    module.RATE = x[0]
    return decayed(0.5) + x[1]


def test_a_helper_of_constants_sees_what_python_stores_in_its_module(monkeypatch):
    monkeypatch.setattr(module := sys.modules[__name__], "RATE", 1.0)
    value, gradient = ad.value_and_grad(sets_a_modules_variable)(np.array([0.7, 1.3]), module)
    assert value == pytest.approx(np.exp(-0.35) + 1.3)
    np.testing.assert_allclose(gradient, [-0.5 * np.exp(-0.35), 1])
