"""A result that comes from a cache has the right gradient, or is flagged."""

import collections
import dataclasses
import functools
import hashlib
import weakref

import numpy as np
import pytest

import adcompiler as ad

pytestmark = [
    pytest.mark.usefixtures("each_tier"),
    pytest.mark.filterwarnings("error::adcompiler.GradientWarning"),
    pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning"),
]


@dataclasses.dataclass(frozen=True)
class Point:
    first: float


KEYS = {
    "element": lambda x: x[0],
    "float": lambda x: float(x[0]),
    "tuple": lambda x: ("square", tuple(x.tolist())),
    "hash": lambda x: hash(tuple(x)),
    "small hash": lambda x: hash(x[0]),
    "record": lambda x: Point(x[0]),
    "rounded": lambda x: round(x[0], 10),
    "rounded array": lambda x: tuple(np.round(x, 10)),
    "text": lambda x: f"{x[0]:g}",
    "joined text": lambda x: ",".join([repr(v) for v in x.tolist()]),
    "digest": lambda x: hashlib.sha1(repr(x).encode()).hexdigest(),
    "id": lambda x: id(x),
}


def by_membership(table, key, x):
    if key not in table:
        table[key] = x[0] ** 2
    return table[key]


def by_get(table, key, x):
    if (found := table.get(key)) is None:
        found = table[key] = x[0] ** 2
    return found


def by_exception(table, key, x):
    try:
        return table[key]
    except KeyError:
        table[key] = x[0] ** 2
        return table[key]


def by_last_key(table, key, x):
    if key != table.get("key"):
        table["key"], table["value"] = key, x[0] ** 2
    return table["value"]


def expect_right_and_then_flagged(f, x):
    assert ad.grad(f)(x).tolist() == [6, 0]
    with pytest.warns(ad.GradientWarning, match="stored result") as caught:
        ad.grad(f)(x)
    assert caught[0].filename == __file__


@pytest.mark.parametrize("name", KEYS)
def test_keys(name):
    table = {}
    expect_right_and_then_flagged(
        lambda x: by_membership(table, KEYS[name](x), x), np.array([3.0, 1.5])
    )


@pytest.mark.parametrize("kind", [dict, collections.OrderedDict, collections.UserDict])
@pytest.mark.parametrize("cached", [by_get, by_exception, by_last_key])
@pytest.mark.parametrize("name", ["element", "hash"])
def test_tables(kind, cached, name):
    table = kind()
    expect_right_and_then_flagged(lambda x: cached(table, KEYS[name](x), x), np.array([3.0, 1.5]))


class Objective:
    last, value = np.zeros(2), 0.0

    def __call__(self, x):
        if not np.array_equal(x, self.last):
            self.last, self.value = x.copy(), x[0] ** 2
        return self.value


class UpdatedObjective(Objective):
    def update(self, x):
        self.last, self.value = x.copy(), x[0] ** 2

    def __call__(self, x):
        if not (x == self.last).all():
            self.update(x)
        return self.value


@pytest.mark.parametrize("kind", [Objective, UpdatedObjective])
def test_last_point(kind):
    objective = kind()
    expect_right_and_then_flagged(lambda x: (objective(x) + objective(x)) / 2, np.array([3.0, 1.5]))


def test_last_number():
    last = value = 0.0

    def f(t):
        nonlocal last, value
        if t != last:
            last, value = t, t * t
        return value

    f(3.0)
    with pytest.warns(ad.GradientWarning):
        ad.grad(f)(3.0)
    assert ad.grad(f)(4.0) == 8


@pytest.mark.parametrize("key", [lambda x: x.tobytes(), bytes, lambda x: hashlib.md5(x).digest()])
def test_bytes_are_refused(key):
    with pytest.raises(ad.UnsupportedError):
        ad.grad(lambda x: by_membership({}, key(x), x))(np.ones(2))


def test_equal_keys_are_flagged_only_if_their_derivatives_differ():
    def f(x, other):
        table = {}
        return by_membership(table, x[0], x) + by_membership(table, x[other], x[other:])

    assert ad.grad(f)(np.ones(2), 0).tolist() == [4, 0]
    with pytest.warns(ad.GradientWarning):
        ad.grad(f)(np.ones(2), 1)


def test_a_recombining_tree_is_right():
    def f(p):
        known = {}

        def value(level, price):
            if level == 0:
                return price**2
            if (level, price) not in known:
                known[level, price] = sum(value(level - 1, price * move) for move in p)
            return known[level, price]

        return value(4, 1.0)

    np.testing.assert_allclose(ad.grad(f)(np.array([2.0, 0.5])), 8 * 4.25**3 * np.array([2, 0.5]))


def test_an_entry_that_is_overwritten_or_counts_is_right():
    results, counts = {}, {}

    def f(t):
        counts[t] = counts.get(t, 0) + 1
        results[t] = t * t
        return results[t]

    assert [ad.grad(f)(3.0) for _ in range(2)] == [6, 6]


class Model:
    def __init__(self, weight):
        self.weight, self.rng = weight, np.random.default_rng(0)

    @functools.cached_property
    def square(self):
        return self.weight**2

    @functools.cached_property
    def fourth(self):
        return self.square**2

    @functools.cached_property
    def noise(self):
        return self.rng.normal()


def test_cached_properties_from_before_the_call():
    def f(model):
        return model.fourth + 0 * model.noise + model.rng.normal()

    model, twin = Model(2.0), Model(2.0)
    assert f(model) == f(twin)
    for _ in range(2):
        value, gradient = ad.value_and_grad(f)(model)
        assert (value, gradient.weight, gradient.square) == (f(twin), 32, 0)


def test_a_cached_property_that_a_loop_reads():
    def f(model):
        total = 0.0
        for _ in range(10):
            total += model.square
        return total

    assert f(model := Model(2.0)) == 40
    del model.rng
    assert ad.grad(f)(model).weight == 40


def test_a_second_derivative_through_a_cached_property():
    model = Model(2.0)
    del model.rng
    assert model.square == 4
    assert ad.grad(lambda m: ad.grad(lambda m: m.square)(m).weight)(model).weight == 2


def test_an_outdated_cached_property_is_flagged():
    model = Model(2.0)
    model.weight = model.square
    with pytest.warns(ad.GradientWarning):
        assert ad.value_and_grad(lambda model: model.square)(model)[0] == 4


@pytest.mark.parametrize("kind", [dict, weakref.WeakKeyDictionary])
def test_a_cache_keyed_by_an_object(kind):
    table, model = kind(), Model(3.0)

    def f(model):
        return by_membership(table, model, [model.weight])

    assert ad.grad(f)(Model(3.0)).weight == 6
    f(model)
    with pytest.warns(ad.GradientWarning):
        ad.grad(f)(model)


def test_a_table_of_constants_keyed_by_objects_is_right():
    model = Model(3.0)
    charges = {model: 5.0}
    assert ad.grad(lambda model: charges[model] * model.weight)(model).weight == 5


def test_a_cache_is_hit_by_a_float_that_is_computed_again():
    calls = []

    @functools.cache
    def chance(mine, theirs, p):
        calls.append(p)
        if mine == 0 or theirs == 0:
            return float(mine == 0)
        return p * chance(mine - 1, theirs, 1 - p) + (1 - p) * chance(mine, theirs - 1, 1 - p)

    # At 0.5, `p` and `1 - p` are equal and have opposite derivatives.
    for p in 0.5, 0.6:
        calls.clear()
        found = ad.grad(lambda p: chance(9, 9, p))(p)
        assert len(calls) < 200
        assert found == pytest.approx((chance(9, 9, p + 1e-6) - chance(9, 9, p - 1e-6)) / 2e-6)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_a_change_to_what_lru_cache_holds_is_flagged():
    @functools.cache
    def powers(v):
        return [v, v * v]

    def f(x, factor):
        powers(x[0])[0] *= factor
        return sum(powers(x[0]))

    assert ad.grad(f)(np.array([1.5]), 1.0).tolist() == [4.0]
    with pytest.warns(ad.GradientWarning, match="has been changed"):
        ad.grad(f)(np.array([1.5]), 2.0)
