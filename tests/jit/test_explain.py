import io

import numpy as np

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
