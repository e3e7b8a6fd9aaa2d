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


def swarm():
    return [(programs.Particle if k % 3 else programs.Heavy)(0.01 * k) for k in range(300)]


def pushed(x, particles, leader=None):
    for t, v in enumerate(x):
        for p in particles[t % 2 :: 2]:
            p.move(v * (leader.q if leader else 1.0) - p.q)
            if p.q > 2.9:
                p.trail = np.array([p.q, v])
    return sum(p.q * p.v for p in particles)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize("leader", [None, 7])
def test_the_callers_objects_in_a_long_list_are_changed(leader):
    x, gradient = X[:3], ad.grad(pushed)
    mine, theirs, recorded = swarm(), swarm(), swarm()
    for particles in mine, theirs, recorded:
        particles[20] = particles[10]
    for _ in range(3):
        pushed(x, theirs, leader and theirs[leader])
        expected = on_the_tape(ad.grad(pushed), x, recorded, leader and recorded[leader])
        assert_allclose(gradient(x, mine, leader and mine[leader]), expected, rtol=1e-10)
        assert_allclose([(p.q, p.v) for p in mine], [(p.q, p.v) for p in theirs], rtol=1e-12)
        assert_allclose(mine[-1].trail, theirs[-1].trail)
        assert not hasattr(mine[0], "trail")
    # Reached by a second way, an object would not show what the first has written.
    assert gradient.explain(x, mine, leader and mine[leader]).native == (leader is None)
