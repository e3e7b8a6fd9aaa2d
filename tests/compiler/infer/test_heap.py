"""Objects, dicts and lists that a program makes many of keep their identity in compiled code."""

import heap_programs as programs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_structures import name_of, on_the_tape

import adcompiler as ad

# Too long for a loop over it to be unrolled.
X = np.random.default_rng(0).uniform(-1, 1, 130)
DIRECTION = np.cos(np.arange(len(X)))


def check(f, backend):
    value, found = ad.value_and_grad(f, backend=backend)(X)
    assert_allclose(value, f(X), rtol=1e-11)
    step = 1e-7 * DIRECTION
    assert_allclose(found @ step, (f(X + step) - f(X - step)) / 2, rtol=1e-5)


@pytest.mark.parametrize("f", programs.NATIVE, ids=name_of)
def test_containers_that_change_are_native(f):
    check(f, "native")
    assert ad.value_and_grad(f, backend="native").explain(X).native


@pytest.mark.parametrize(
    "f", [programs.search_tree, programs.buckets, programs.arrays_written_in_place], ids=name_of
)
def test_the_numpy_backend_agrees(f):
    check(f, "numpy")


@pytest.mark.parametrize(
    "f", [programs.buckets, programs.list_of_arrays_written_in_place, programs.pairs], ids=name_of
)
def test_second_derivatives(f):
    found = ad.hvp(f, backend="native")(X, DIRECTION)
    assert_allclose(found, on_the_tape(ad.hvp(f), X, DIRECTION), rtol=1e-9, atol=1e-12)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize("f", programs.TANGLED, ids=name_of)
def test_sharing_that_the_heap_cannot_follow_is_still_right(f):
    check(f, "numpy")


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize("f", programs.RAISING, ids=name_of)
def test_errors_are_pythons(f):
    with pytest.raises(programs.RAISING[f]):
        ad.grad(f, backend="numpy")(X)


def test_objects_that_outlive_the_call_are_rebuilt_with_their_sharing():
    ring, expected = programs.Ring(), programs.Ring()
    expected.loss(X)
    gradient = ad.grad(ring.loss, backend="native")
    for _ in range(3):  # later calls come in by a quicker way
        assert_allclose(gradient(X), on_the_tape(ad.grad(programs.Ring().loss), X), rtol=1e-12)
        assert ring.table == expected.table and ring.table[0] is ring.table[1]
        assert ring.last is ring.members[-1] and not hasattr(ring.last, "after")
        for before, member, twin in zip(ring.members, ring.members[1:], expected.members[1:]):  # noqa: B905
            assert member.before is before and before.after is member
            assert member.settings is ring.settings and member.grid is programs.GRID
            assert_allclose([member.value, *member.history], [twin.value, *twin.history])
            assert_allclose(member.position, twin.position)


def test_views_in_a_list_are_not_taken_for_copies():
    with pytest.raises(ad.UnsupportedError):
        ad.grad(programs.ragged_views_of_what_is_written, backend="native")(X)
