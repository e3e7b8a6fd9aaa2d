"""An exception that is caught again and again is compiled in, with its handler."""

import contextlib
import logging
import math
from collections import deque

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_structures import name_of, on_the_tape

import adcompiler as ad

X = np.random.default_rng(0).uniform(-1, 1, 150)
LOG = logging.getLogger("model")


class Rejected(Exception):
    pass


class Diverged(Rejected):
    pass


def trial(v):
    if v > 0.6:
        raise Rejected(f"{v} is too large")
    if v < -0.7:
        raise Diverged
    return v * v


def raised_by_a_helper(x):
    total = 0.0
    for v in x:
        try:
            total *= 0.9
            total += trial(v) + trial(v / 2 + 0.2)
            total *= 1.05
        except Diverged:
            total -= v**3
        except Rejected:
            total += v
        else:
            total += 0.1 * v
        finally:
            total = math.sin(total)
    return total


def newton(a):
    root = 1.0
    for _ in range(4):
        step = (root * root - a) / (2 * root)
        root -= step
        if abs(step) < 1e-3:
            return root
    raise Diverged


def retried(x):
    total = 0.0
    for v in x:
        try:
            root = newton(math.exp(3 * v))
        except Diverged:
            continue
        total += root * v
    return total


def pythons_own_errors(x):
    total, few = 0.0, [1.0, 2.0, 3.0]
    for k, v in enumerate(x):
        try:
            total += float(v) ** 2 / (k % 3)
            total += math.log(v) * few[k % 5]
        except (ZeroDivisionError, IndexError):
            total += v
        except ValueError:
            total *= 0.5
        try:
            total += 1 / (1 + math.exp(800 * v))
        except ArithmeticError:
            total += v * v
    return total


def missing_keys(x):
    sums, window = {}, deque()
    for k, v in enumerate(x):
        try:
            sums[k % 13] += v * v
        except KeyError:
            sums[k % 13] = v
        try:
            sums[0] += window.popleft() * v
        except IndexError:
            window.extend((v, v * v))
    return sum(key * value for key, value in sums.items()) + sums[0]


def out_of_nested_loops(x):
    total = 0.0
    try:
        for k in range(len(x)):
            for v in x[:k]:
                total += v * v
                if total > 50:
                    raise Rejected
            total += x[k]
    except Rejected:
        total *= x[k] * v
    return total


def returns_from_the_body(x):
    def attempt(v):
        try:
            if v < 0:
                return trial(v) * 2
            square = trial(v)
        except Rejected:
            return v
        return square * 3

    return sum(attempt(v) for v in x)


def one_try_in_another(x):
    total = 0.0
    for v in x:
        try:
            try:
                total += trial(v)
            except Diverged:
                total += 2 * v
            total += trial(-v)
        except Rejected:
            total -= v
    return total


@pytest.mark.parametrize(
    "f",
    [
        *(raised_by_a_helper, retried, pythons_own_errors, missing_keys),
        *(out_of_nested_loops, returns_from_the_body, one_try_in_another),
    ],
    ids=name_of,
)
def test_a_caught_exception_is_native(f):
    gradient = ad.value_and_grad(f, backend="native")
    value, found = gradient(X)
    assert_allclose(value, f(X), rtol=1e-12)
    assert_allclose(found, on_the_tape(ad.grad(f), X), rtol=1e-10, atol=1e-13)
    report = gradient.explain(X)
    assert report.native and not report.fallbacks


class Counted:
    def __init__(self):
        self.failures = 0

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        self.failures += kind is not None


def through_a_manager(x):
    total, counted = 0.0, Counted()
    for v in x:
        try:
            with counted:
                total += trial(v)
        except Rejected:
            total += v * counted.failures
    return total


def through_a_finally_clause(x):
    total = 0.0
    for v in x:
        with contextlib.suppress(Rejected):
            try:
                total += trial(v)
            finally:
                total *= 0.9
    return total


def reads_the_exception(x):
    total = 0.0
    for v in x:
        try:
            total += trial(v)
        except Rejected as error:
            total += v * len(error.args)
    return total


def after_a_write(x):
    sums = np.zeros(2)

    def add(v):
        sums[0] += v * v
        sums[1] += trial(v)

    for v in x:
        try:
            add(v)
        except Rejected:
            sums[1] *= 0.5
    return sums[0] * sums[1]


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.parametrize(
    "f",
    [through_a_manager, through_a_finally_clause, reads_the_exception, after_a_write],
    ids=name_of,
)
def test_other_exceptions_are_still_right(f):
    value, found = ad.value_and_grad(f, backend="numpy")(X)
    assert_allclose(value, f(X), rtol=1e-12)
    assert_allclose(found, on_the_tape(ad.grad(f), X), rtol=1e-10, atol=1e-13)


def test_a_handler_may_log_its_exception(caplog):
    def f(x):
        total = 0.0
        for v in x:
            try:
                if v > 0.9:
                    raise Rejected("too large")
            except Rejected as error:
                LOG.warning("%r", error)
                continue
            total += v * v
        return total

    assert_allclose(ad.grad(f, backend="native")(X), np.where(X > 0.9, 0, 2 * X))
    assert caplog.messages == ["Rejected('too large')"] * np.sum(X > 0.9)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_an_exception_that_no_clause_catches_still_leaves():
    def f(x):
        total = 0.0
        for v in x:
            try:
                total += trial(v)
            except Diverged:
                total += v
        return total

    gradient = ad.grad(f, backend="numpy")
    assert_allclose(gradient(np.minimum(X, 0.5)), np.where(X < -0.7, 1, 2 * np.minimum(X, 0.5)))
    with pytest.raises(Rejected, match="too large"):
        gradient(X)
