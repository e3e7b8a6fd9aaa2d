import array
import collections
import io

import numpy as np
import pytest

import adcompiler as ad

STREAM = io.StringIO()


def through_a_library(x):
    return x * len(np.array2string(np.ones(12) * x))


def with_two_obstacles(x):
    scale = STREAM.write("ab")
    if x > 100:
        x = float(np.float16(x))
    return float(np.float16(x)) * scale


def test_an_obstacle_is_named_as_the_user_wrote_it():
    fallback, *_ = ad.grad(through_a_library).explain(1.0).fallbacks
    assert "array2string" in fallback.reason
    assert fallback.advice


def test_every_obstacle_is_listed_and_one_that_is_not_reached_stands_apart():
    gradient, first = ad.grad(with_two_obstacles), with_two_obstacles.__code__.co_firstlineno
    assert gradient(1.0) == 2.0
    report = gradient.explain(1.0)
    assert {x.lineno - first for x in report.fallbacks} == {1, 4}
    assert {x.lineno - first for x in report.untaken} == {3}
    assert "branches not taken" in str(report)


def loops_over_a_set(x):
    chosen = set()
    for value in x:
        chosen.add(int(value * 10))
    return sum(x[k] for k in chosen)


def grows_a_tuple(x):
    kept = ()
    for value in x:
        kept = (*kept, value) if value > 0.3 else kept
    return sum(kept)


def writes_a_shared_array(x):
    first = x.copy()
    second = first if x[0] > 0 else 2 * x
    first[0] = 1.0
    return second.sum()


def makes_a_matrix(x):
    return x.sum() * np.matrix("1 2").sum()


def overflows(x):
    n = 1
    for value in x:
        n = n * 100_000 + int(value)
    return x.sum() * (n % 7)


@pytest.mark.parametrize(
    ("f", "reason", "advice"),
    [
        (loops_over_a_set, "a loop over a", "in a list"),
        (grows_a_tuple, "`kept` changes its type", "a tuple may not"),
        (writes_a_shared_array, "an array is written", "copy()"),
        (makes_a_matrix, "making a matrix", "`@`"),
        (overflows, "64 bits", "Use floats"),
    ],
)
@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning", "ignore:the matrix subclass")
def test_a_reason_is_in_the_users_terms_and_comes_with_advice(f, reason, advice):
    x, gradient = np.linspace(0.1, 0.9, 12), ad.grad(f, backend="numpy")
    gradient(x)
    found = gradient.explain(x).fallbacks[0]
    assert reason in found.reason and "__" not in found.reason and advice in found.advice


sorted_masked = array.array("d", [1.0, 2.0])


def test_the_users_names_do_not_steer_the_wording_or_the_advice():
    gradient = ad.grad(lambda x: x * sorted_masked[int(x)], backend="numpy")
    assert gradient(1.0) == 2.0
    [found] = gradient.explain(1.0).fallbacks
    assert "`sorted_masked` is an array.array" in found.reason
    assert found.advice.startswith("Python runs")


def test_a_loop_that_fills_an_object_of_pythons_gives_one_warning():
    def grouped(x, keys):
        groups = collections.defaultdict(list)
        for value, key in zip(x, keys, strict=True):
            groups[key].append(value * value)
            groups[0].append(value)
        return np.sum(groups[1])

    gradient, x, keys = ad.grad(grouped), np.arange(30.0), np.arange(30) % 2
    with pytest.warns(ad.PerformanceWarning, match="in each iteration") as caught:
        found = [gradient(x, keys) for _ in range(2)]
    assert len(caught) == 1 and found[1].tolist() == (2 * x * keys).tolist()
