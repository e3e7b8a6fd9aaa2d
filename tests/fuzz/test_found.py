"""Programs that once gave a wrong answer. Each is judged as a generated one is."""

import inspect
import itertools

import numpy as np
import pytest

import adcompiler as ad
from fuzz.judge import Plan, judge_function
from fuzz.prelude import Box, alias, array, boxed, given, indices, scalar, untypable

MAKERS = {
    "x": array("n"),
    "y": array("n"),
    "A": array("nm"),
    "F": array("nm", layout="F"),
    "s": scalar(float),
    "k": given(2),
    "order": indices(True),
    "box": boxed(),
}
CASES = []


def found(lengths=(10, 3), tier=None, plan=Plan(jvp=("numpy",)), **makers):  # noqa: B008
    """`tier` must serve the call, where falling back to the interpreter would hide the fault."""

    def register(f):
        own = {name: (MAKERS | makers)[name] for name in inspect.signature(f).parameters}
        CASES.append(pytest.param(f, own, lengths, tier, plan, id=f.__name__))
        return f

    return register


# Arrays that leave typed code under two names


@found(tier="outlined")
def loop_leaves_its_input_alone(x, s):
    untypable()
    for _ in range(10):
        if s > 5:
            x = np.sin(x)
    x[2] = s
    return x @ x


@found(tier="outlined")
def last_state_is_in_the_history(x, s):
    untypable()
    u, history = x, []
    for _ in range(10):
        u = np.sin(u)
        history.append(u)
    u *= s
    return sum(np.sum(state) for state in history)


@found(tier="outlined")
def history_repeats_a_state(x, s):
    untypable()
    u, history = x, []
    for i in range(10):
        history.append(u)
        if i % 3 == 2:
            u = np.sin(u)
    history[0] *= s
    history[4] += s
    return sum(state @ state for state in history) + x[0]


@found(tier="outlined")
def best_may_be_current(x, y, s):
    untypable()
    best = other = u = x
    for i in range(10):
        u = np.cos(u) * y
        if i % 3 == 0:
            best = u
        if i % 4 == 0:
            other = u
    u *= s
    return best @ y + other @ other


@found(tier="outlined")
def swapped_inputs(x, y, s):
    untypable()
    a, b = x, y
    for _ in range(11):
        a, b = b, a
    a *= s
    return x @ x + np.sum(y) + b[0]


@found()
def row_is_kept(A, s):
    untypable()
    best = A[0] * 0
    for row in A:
        if row[0] > best[0]:
            best = row
    best *= s
    return np.sum(A * A)


@found(tier="outlined")
def loop_writes_a_cell(x, s):
    untypable()
    for i in range(10):
        s = np.sin(s) * x[i]
    return (lambda: s)()


@found()
def two_names_for_no_dimensions(x):
    untypable()
    for i in range(10):
        first = second = np.array(x[i])
    second += 1
    return first * x[0]


@found(y=alias("x", -1))
def write_is_never_reached(x, y):
    untypable()
    for i in range(10):
        if i > y[0] + 20:
            y[i] = 0.0
    return x[0] * y[1]


def keep_larger(x, y, box):
    box.v = x if x[0] > y[0] else y
    return x @ y


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_stored_array_is_the_argument_itself(backend):
    x, y, box = np.ones(3), np.zeros(3), Box(0.0, None)
    gradient = ad.grad(keep_larger, backend=backend)
    for first, second in ((x, y), (y, x), (x, y)):
        box.v = None
        gradient(first, second, box)
        assert box.v is x


# Calls that are made for their errors


@found()
def unused_factor(x):
    try:
        np.linalg.cholesky(np.outer(x, x) - np.eye(len(x)))
    except np.linalg.LinAlgError:
        return 3 * x[0]
    return x @ x


@found()
def unused_inverse(A):
    np.linalg.inv(A[:3] * 0)
    return A[0, 0]


# Views and copies


@found()
def output_by_position(x, y):
    a = x * 1
    np.clip(a, 0, 1, a)
    np.dot(np.outer(x, a), a, y)
    return a @ y


@found()
def joined_columns_are_raveled(F, s):
    joined = np.concatenate((F, F))
    joined.ravel()[0] = s
    return np.sum(joined**2)


@found(tier="typed")
def conjugate_of_reals(x, s):
    x.conj()[0] = s
    return x @ x


@found()
def index_of_no_dimensions(A, s):
    A[np.array(0)][1] = s
    return np.sum(A * A)


@found()
def pairs_are_read_at_once(x):
    total = 0.0
    for first, second in itertools.combinations(x, 2):
        total += first * second
        x[-1] *= 0.9
    return total


# Types that depend on the path


@found()
def int_stays_an_int(x):
    untypable()
    position = 0
    for i in range(10):
        if x[i] > 5:
            position = x[i]
    return x[position]


@found()
def int_outgrows_a_float(x):
    count = 1
    for _ in range(70):
        count = 0.5 if x[0] > 5 else 3 * count + 1
    return x[0] * (count + 1 - count)


@found()
def dicts_in_two_orders(x):
    entries = {"a": x[0], "b": x[1]} if x[0] > 5 else {"b": x[2], "a": x[3]}
    return next(iter(entries.values())) if x[1] > 5 else list(entries.values())[0]


@found(tier="typed")
def deviation_of_equals(x):
    return np.std(x * 0) + x[0]


@found(lengths=(130, 2), plan=Plan(("numpy",), jvp=()))
def method_of_a_list_or_of_what_python_holds(x):
    rows = [[v, v * v] for v in x]
    r, t = rows[0], rows[1]
    for i in range(len(x)):
        r[1:] = t[:2]
        r = [np.sin(1.0 * sum(r) + 0.5 * sum(r)), np.sin(1.0 * t[-1] + 0.5 * rows[3][-1])]
        if x[i - 1] < x[i]:
            r = t[:2] + r[:1]
        else:
            rows.append(t)
        r.extend(t[:2])
    return sum(np.sin(k + j + v) for k, r in enumerate(rows) for j, v in enumerate(r[:9]))


def positives(x):
    for k, v in enumerate(x):
        if v > 0:
            yield v * k


@found(lengths=(130, 3), plan=Plan(("numpy", "auto"), jvp=()))
def break_and_a_caught_exception_before_an_escape(x):
    total, last, items = 0.0, 0.5, positives(x)
    for i in range(len(x)):
        try:
            for last in items:  # noqa: B007
                break
            last = np.sin(x[2 * i])
        except IndexError:
            last = next(items, 0.5)
        total += last
    return total + next(items, 0.4)


@pytest.mark.parametrize(("f", "makers", "lengths", "tier", "plan"), CASES)
def test_program(f, makers, lengths, tier, plan):
    counts = judge_function(f, makers, lengths, plan=plan)
    assert counts[f"gradient on {plan.gradient[-1]}"]
    assert tier is None or counts[f"gradient on auto, {tier}"]
