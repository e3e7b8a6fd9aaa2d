"""Heaps, deques, hash tables and lists of objects are data of the compiled program."""

import numpy as np
import pytest
import structure_programs as programs
from numpy.testing import assert_allclose

import adcompiler as ad

# Rounding makes ties.
X = np.round(np.random.default_rng(0).uniform(-1, 1, 150), 1)


def name_of(f):
    return f.__name__


def on_the_tape(derivative, *args):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADCOMPILER_BACKEND", "interpreter")
        return derivative(*args)


def check(f, backend, *args):
    value, found = ad.value_and_grad(f, backend=backend)(*args)
    assert_allclose(value, f(*args), rtol=1e-12)
    assert_allclose(found, on_the_tape(ad.grad(f), *args), rtol=1e-10, atol=1e-13)


@pytest.mark.parametrize("f", programs.NATIVE, ids=name_of)
def test_containers_are_typed_and_right(f):
    check(f, "numpy", X)
    report = ad.value_and_grad(f, backend="numpy").explain(X)
    assert report.type_stable and not report.fallbacks


@pytest.mark.parametrize("f", [programs.events, programs.mixed_objects], ids=name_of)
def test_containers_run_as_machine_code(f):
    check(f, "native", X)


@pytest.mark.parametrize("f", [programs.delay_line], ids=name_of)
def test_containers_have_second_derivatives(f):
    found = ad.hvp(f, backend="numpy")(X, X[::-1].copy())
    assert_allclose(found, on_the_tape(ad.hvp(f), X, X[::-1]), rtol=1e-9, atol=1e-13)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize("f", programs.PARTLY_NATIVE, ids=name_of)
def test_what_has_no_native_form_is_left_to_python(f):
    check(f, "numpy", X)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize("f", programs.RAISING, ids=name_of)
def test_errors_are_pythons(f):
    with pytest.raises(programs.RAISING[f]):
        ad.grad(f, backend="numpy")(X)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_a_write_to_an_array_that_python_has_kept_is_flagged():
    with pytest.warns(ad.GradientWarning, match="kept a copy"):
        ad.grad(programs.written_after_queueing, backend="numpy")(X)
    check(programs.written_after_queueing, "numpy", X)
