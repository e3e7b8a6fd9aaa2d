"""A loop carries all that is read later, and its body is typed no more often than it has to be."""

import numpy as np
import pytest

import adcompiler as ad
from adcompiler._compiler import pipeline
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._compiler.infer.language import regions

X = np.array([0.3, 1.7, 0.4, 0.9, 2.1, 0.2, 1.1, 0.6, 2.6, 0.8, 1.3, 0.5])


def read_after_a_break(x):
    for v in x:
        t = v * v
        if v > 2:
            break
        t = 0.0
    return t


def read_after_a_continue(x):
    total, t = 0.0, 1.0
    for v in x:
        total += t * v
        for w in x:
            t = w * v
        if v > 1:
            continue
        t = v
    return total


def read_after_a_break_inside_with(x):
    for v in x:
        for w in x:
            t = v * w
        with np.errstate(all="ignore"):
            if v > 2:
                break
        t = 0.0
    return t


def read_by_the_test(x):
    total, k, gap = 0.0, 0, 1.0
    while gap < 2:
        gap = x[k]
        total, k = total + gap * gap, k + 1
    return total


def read_by_else(x):
    for v in x:
        t = v * v
    else:
        v = t * x[0]
    return v


def read_by_a_closure(x):
    def latest():
        return t

    total, t = 0.0, 1.0
    for v in x:
        total += latest() * v
        t = v * v
    return total


def read_by_a_generator(x):
    total, t = 0.0, 1.0
    for v in (t * w for w in x):
        t = np.sin(v)
        total += t
    return total


def read_by_finally(x):
    try:
        for v in x:
            t = v * v
    finally:
        result = t * x[0]
    return result


def read_by_the_target(x):
    y, k = np.zeros(3), 0
    for y[k] in x:
        k = 1 + int(y[0] > 1)
    return np.sum(y * y)


def kept_by_a_loop_with_no_trips(x):
    t = x[0] * x[1]
    for k in range(int(x[0])):
        t = x[k]
    return t


def assigned_on_one_side(x):
    total, t = 0.0, 1.0
    for v in x:
        if v > 1:
            t = v * v
        total += t
    return total


def constant_on_a_later_visit(x):
    total = 0.0
    for counts in True, False:
        k = 0
        for v in x:
            if counts:
                k += 1
            total += v * v
        total *= k if counts else (2.0, "unused")[k]
    return total


def of_another_type_on_a_later_visit(x):
    total = 0.0
    for items in x, np.arange(len(x)), x > 1, x:
        for v in items:
            last = v
        total += x[last] if items.dtype.kind == "i" else last * x[0]
    return total


def a_container_that_is_changed_afterwards(x):
    flows = {"feed": x[0]}
    for k in range(10):
        flows = {"feed": flows["feed"] * x[k]}
    return flows.pop("feed")


def a_total_that_stays_pythons(x):
    total = 0.0
    for v in x:
        total += float(v * v)
    return total if type(total) is float else 0.0


def a_break_and_a_total_in_dead_code(x, is_on=False):
    total, k = 0.0, 0
    for v in x:
        k += 1
        if is_on:
            total += v
            break
    return "unused" if total else x[0] * x[1] * k


@pytest.mark.parametrize(
    "function",
    [
        read_after_a_break,
        read_after_a_continue,
        read_after_a_break_inside_with,
        read_by_the_test,
        read_by_else,
        read_by_a_closure,
        read_by_a_generator,
        read_by_finally,
        read_by_the_target,
        kept_by_a_loop_with_no_trips,
        assigned_on_one_side,
        constant_on_a_later_visit,
        of_another_type_on_a_later_visit,
        a_container_that_is_changed_afterwards,
        a_total_that_stays_pythons,
        a_break_and_a_total_in_dead_code,
    ],
)
def test_what_is_read_later_is_carried(function):
    value, gradient = ad.value_and_grad(function, backend="native")(X)
    assert value == pytest.approx(function(X), rel=1e-12)
    steps = 1e-6 * np.eye(len(X))
    expected = [(function(X + step) - function(X - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7)


def test_a_total_takes_the_dtype_of_its_terms():
    def totals(x):
        total, product = 0.0, 1.0
        for v in x:
            total += v * v
            product = product * v
        return total + product

    x = X.astype(np.float32)
    value, gradient = ad.value_and_grad(totals, backend="native")(x)
    assert value == totals(x) and value.dtype == np.float32
    np.testing.assert_allclose(gradient, 2 * X + np.prod(X) / X, rtol=1e-5)


def passes_over_loops(function, monkeypatch, *args):
    passes, type_body = [], regions.Loop.type_body
    monkeypatch.setattr(regions.Loop, "type_body", lambda *a: passes.append(0) or type_body(*a))
    assert pipeline.type_call(Request(function, args, {}, (0,)), True).program
    return len(passes)


def test_temporaries_cost_no_second_pass(monkeypatch):
    def products(x):
        y = np.zeros(len(x))
        for i in range(len(x)):
            for j in range(len(x)):
                row = x * x[j]
                y[i] += row[i]
        return np.sum(y)

    assert passes_over_loops(products, monkeypatch, X) == 2


def test_totals_counters_and_exits_are_foreseen(monkeypatch):
    def search(x):
        total, k, y = 0.0, 0, x
        while k < len(x):
            y = np.sin(y)
            if y[k] < 0:
                break
            total += y[k]
            k += 1
        return total

    assert passes_over_loops(search, monkeypatch, X) == 1


def test_a_loop_that_has_settled_is_typed_once_on_each_later_visit(monkeypatch):
    def last_of_pairs(x, y):
        total = np.float64(0)
        for v in x:
            for w in x:
                if v > w:
                    total = v * w
        return total * np.sum(x * y)  # the lengths turn out equal, so typing starts again

    assert passes_over_loops(last_of_pairs, monkeypatch, X, X.copy()) == (2 + 3) + (1 + 1)


def appended(x):
    history = np.array([])
    for v in x:
        history = np.append(history, v * v + (0.5 * history[-1] if len(history) else 0.0))
    return history @ history


def appended_at_times(x):
    kept = np.zeros((0, 2))
    for v in x:
        if v > 0:
            kept = np.vstack([kept, [v, v * len(kept)]])
    return np.sum(np.sin(kept))


def widened_until_done(x):
    times, states = np.array([0.0]), np.zeros((2, 1))
    while times[-1] < 100:
        times = np.append(times, times[-1] + 1 + x[len(times)] / 2)
        states = np.hstack([states, 0.9 * states[:, -1:] + x[len(times)]])
    return np.trapezoid(states[0], times)


@pytest.mark.parametrize("f", [appended, appended_at_times, widened_until_done])
def test_an_array_may_grow_in_a_long_loop(f):
    x = np.sin(np.arange(1.0, 151.0))
    value, found = ad.value_and_grad(f, backend="native")(x)
    step = 1e-7 * np.cos(3 * np.arange(150.0))
    assert value == pytest.approx(f(x), rel=1e-12)
    assert found @ step == pytest.approx((f(x + step) - f(x - step)) / 2, rel=1e-5)


def test_what_may_be_none_has_a_truth():
    def f(x):
        total = 0.0
        for v in x:
            excess = v - 1 if v > 1 else None
            total += (excess or 0.5) * v + (not excess) * v
            if excess and excess < 1:
                total *= v
        return total

    value, found = ad.value_and_grad(f, backend="native")(X)
    step = 1e-7 * np.cos(np.arange(len(X)))
    assert value == pytest.approx(f(X), rel=1e-12) and ad.grad(f).explain(X).native
    assert found @ step == pytest.approx((f(X + step) - f(X - step)) / 2, rel=1e-5)
