"""Iterators and generators that are advanced a little at a time are native."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_structures import name_of, on_the_tape

import adcompiler as ad

X = np.random.default_rng(0).uniform(-1, 1, 150)


def in_pairs(x):
    items, total = iter(x), 0.0
    first = next(items)
    while (a := next(items, None)) is not None:
        total += a * next(items, first)
    return total


def two_loops_share_one(x):
    items, total = enumerate(v * v for v in x), 0.0
    for _, v in items:
        total += v
        if total > 10:
            break
    return total * sum(k * a * b for (k, a), (_, b) in zip(items, items, strict=False))


def until_it_is_empty(x):
    items, total = reversed(x), 0.0
    try:
        while True:
            total = 0.9 * total + next(items) ** 2
    except StopIteration:
        return total


def cycles_and_counts(x):
    signs, numbers = itertools.cycle([1.0, -1.0, 0.5]), itertools.count(3)
    return sum(next(signs) * v * v * next(numbers) for v in x)


def schedule(rate, warm_up):
    for k in range(warm_up):
        if k == 2:
            continue
        yield rate * k / warm_up
    else:
        yield 0.0
    while rate * rate > 1e-3:
        if rate < 0:
            yield -rate
            rate *= -0.9
        else:
            yield from (rate, 2 * rate)
            rate *= -0.95


def beside_a_generator(x):
    rates = schedule(x[0], 20)
    total = sum(v * rate for v, rate in zip(x[:30], rates, strict=False))
    for v in x:
        total += v * v * next(rates, 1.0)
    return total


def smoother(start):
    state = start.copy()
    while True:
        value = yield state.sum()
        state = 0.9 * state + value * state[::-1]
        if value > 0.99:
            return


def sent_to(x):
    first, second = smoother(x[:3]), smoother(x[3:6])
    total = next(first) * second.send(None)
    try:
        for v in x:
            total += first.send(v) * second.send(v / 2)
    except StopIteration:
        total *= 2
    return total


def runs_of_one_sign(x):
    total = 0.0
    for is_positive, run in itertools.groupby(x, key=lambda v: v > 0):
        if is_positive:
            total += sum(run) ** 2
        else:
            for v in run:
                total *= 1 + 0.1 * v
                break
    return total


@pytest.mark.parametrize(
    "f",
    [
        *(in_pairs, two_loops_share_one, until_it_is_empty, cycles_and_counts),
        *(beside_a_generator, sent_to, runs_of_one_sign),
    ],
    ids=name_of,
)
def test_it_is_native(f):
    gradient = ad.value_and_grad(f, backend="native")
    value, found = gradient(X)
    assert_allclose(value, f(X), rtol=1e-12)
    assert_allclose(found, on_the_tape(ad.grad(f), X), rtol=1e-10, atol=1e-13)
    assert gradient.explain(X).native


def fragile(x):
    for v in x:
        if v > 0.9:
            raise ValueError
        yield v


def ended_by_an_exception(x):
    items, total = fragile(x), 0.0
    for v in x:
        try:
            total += v * next(items, 2.0)
        except ValueError:
            total *= v
    return total


def buffer_that_is_reused(x):
    def windows():
        window = np.zeros(2)
        for v in x:
            window[:] = window[1], v
            yield window

    items, total = windows(), 0.0
    for _ in range(len(x) // 2):
        total += next(items) @ next(items)
    return total


def changes_what_it_goes_over(x):
    queue = [x[0]]

    def drained():
        yield from queue

    items, total = drained(), 0.0
    for v in x:
        total += next(items) * v
        queue.append(v * v)
    return total


def in_spite_of_errors(items, x):
    total = 0.0
    for v in x:
        try:
            total += v * next(items, 2.0)
        except ZeroDivisionError:
            total *= 0.9
    return total


def expression_ended_by_an_exception(x):
    return in_spite_of_errors((1 / (k % 4 - 3) for k in range(len(x))), x)


def filter_goes_on_after_an_exception(x):
    return in_spite_of_errors(filter(lambda k: 1 / (k % 4) > 0.4, range(9 * len(x))), x)


def ended_zip_still_advances(x):
    items = iter(x)
    pairs = zip(items, range(5), strict=False)
    return sum(next(pairs, (1.0, 1))[0] * v for v in x[:140]) + next(items, 7.0)


def zip_makes_an_item_too_many(x):
    made = []

    def noted(v):
        made.append(v)
        return v

    return sum(a * b for a, b in zip(map(noted, x), x[:140], strict=False)) + sum(made)


def zip_draws_a_number_too_many(x):
    rng = np.random.default_rng(0)
    pairs = zip((rng.normal() for _ in x), x[1:], strict=False)
    return sum(a * b for a, b in pairs) * rng.normal()


def sends_to_an_array(x):
    def each():
        yield from x

    items = each()
    total = next(items)
    for v in x[:140]:
        try:
            total += items.send(v)
        except (AttributeError, StopIteration):
            total += v * v
    return total


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize(
    "f",
    [
        ended_by_an_exception,
        buffer_that_is_reused,
        changes_what_it_goes_over,
        expression_ended_by_an_exception,
        filter_goes_on_after_an_exception,
        ended_zip_still_advances,
        zip_makes_an_item_too_many,
        zip_draws_a_number_too_many,
        sends_to_an_array,
    ],
    ids=name_of,
)
def test_a_generator_sees_what_it_does_in_python(f):
    value, found = ad.value_and_grad(f, backend="numpy")(X)
    assert_allclose(value, f(X), rtol=1e-12)
    assert_allclose(found, on_the_tape(ad.grad(f), X), rtol=1e-10, atol=1e-13)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_a_generator_that_has_not_started_takes_no_value():
    with pytest.raises(TypeError, match="just-started"):
        ad.grad(lambda x: smoother(x).send(x[0]), backend="numpy")(X)
