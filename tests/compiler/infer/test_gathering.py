"""The caller's long lists and trees are data: another of the same types compiles nothing."""

import copy

import gathered_programs as programs
import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_structures import check, name_of, on_the_tape

import adcompiler as ad
from adcompiler._compiler import pipeline
from adcompiler._containers import leaves

X = np.array([0.3, 0.5, 0.7])


def data(make, size):
    return make(np.random.default_rng(size), size)


@pytest.mark.parametrize(("f", "make"), programs.NATIVE, ids=name_of)
def test_other_data_of_the_same_types_runs_the_same_code(f, make, monkeypatch):
    backend = "native" if f is programs.likelihood else "numpy"
    check(f, backend, X, data(make, 40))
    assert ad.value_and_grad(f, backend=backend).explain(X, data(make, 40)).type_stable
    monkeypatch.delattr(pipeline, "specialize")
    check(f, backend, X, data(make, 60))


def test_gathered_data_has_second_derivatives():
    tree = data(programs.binary_tree, 40)
    found = ad.hvp(programs.likelihood, backend="numpy")(X, X + 1, tree)
    assert_allclose(found, on_the_tape(ad.hvp(programs.likelihood), X, X + 1, tree), rtol=1e-9)


def test_changes_between_calls_are_seen():
    head = data(programs.chain, 40)
    check(programs.along_a_chain, "numpy", X, head)
    head.next.next = programs.Link(7, head.next.next.next.next)
    check(programs.along_a_chain, "numpy", X, head)


@pytest.mark.parametrize(
    ("f", "make", "takes_last"),
    [
        (programs.writes_an_array, programs.arrays, False),
        (programs.writes_by_another_name, programs.arrays, True),
        (programs.sets_by_another_name, programs.mixed_list, True),
    ],
)
def test_writes_reach_the_callers_data(f, make, takes_last):
    items = data(make, 20)
    args = X, items, *items[-1:] * takes_last
    plain = copy.deepcopy(args)
    value, _ = ad.value_and_grad(f, backend="numpy")(*args)
    assert value == pytest.approx(f(*plain))
    if isinstance(items[0], np.ndarray):
        assert_allclose(items, plain[1])
    else:
        assert items[-1].value == 5.0


@pytest.mark.parametrize(
    ("f", "make"),
    [
        (programs.likelihood, programs.binary_tree),
        (programs.by_methods, programs.bushy_tree),
        (programs.misfit, programs.uneven_readings),
        (programs.over_dicts, programs.dict_rows),
    ],
    ids=name_of,
)
def test_large_arguments_are_differentiated_in_columns(f, make, monkeypatch):
    for size in 110, 130:
        given = data(make, size)
        found = ad.grad(f, (1, 0), backend="numpy")(X, given)
        expected = on_the_tape(ad.grad(f, (1, 0)), X, given)
        for (path, leaf), (own_path, own) in zip(leaves(found), leaves(expected), strict=True):
            assert (path, type(leaf)) == (own_path, type(own))
            assert leaf is None or np.allclose(leaf, own, rtol=1e-10, atol=1e-13)
        monkeypatch.delattr(pipeline, "specialize", raising=False)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_a_pullback_to_a_large_argument_is_right():
    rows = data(programs.arrays, 300)
    _, back = ad.pullback(programs.stacked, X, rows)
    assert_allclose(back(1.0)[1], ad.grad(programs.stacked, 1)(X, rows), rtol=1e-10)


def first_of_many(parts):
    return parts[0] * parts[1]


def test_the_pullback_of_an_argument_of_many_parts_can_be_demanded_native():
    parts = [np.full(2, k + 1.0) for k in range(110)]
    _, back = ad.differentiable(first_of_many, backend="native").pullback(parts)
    np.testing.assert_array_equal(back(np.ones(2))[0][:3], [[2, 2], [1, 1], [0, 0]])
