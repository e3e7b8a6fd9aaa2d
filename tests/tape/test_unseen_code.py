"""Code that Python or a library runs by itself, and memory that has a second owner."""

import array
import collections
import copy
import dataclasses
import functools
import heapq
import io
import json
import math
import operator
import statistics
import types
import weakref
from collections.abc import Mapping, Sequence

import numpy as np
import pytest

import adcompiler as ad

pytestmark = [
    pytest.mark.usefixtures("each_tier"),
    pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning"),
]


def point():
    return np.array([0.7, 1.3, 0.4, 1.9])


def check(f):
    def total(x):
        return f(x) + x[3]

    value, gradient = ad.value_and_grad(total)(point())
    slopes = [(total(point() + h) - total(point() - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    assert value == pytest.approx(total(point()), rel=1e-12)
    assert np.abs(slopes[:3]).max() > 0.01
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-8)


class Candidate:
    """Whichever method first needs its energy computes it."""

    def __init__(self, x):
        self.x = x

    @functools.cached_property
    def energy(self):
        return self.x[0] * self.x[1]

    def __bool__(self):
        return bool(self.energy)

    def __len__(self):
        return int(self.energy)

    def __hash__(self):
        return int(self.energy)

    def __lt__(self, other):
        return self.energy < other.energy

    def __contains__(self, level):
        return level < self.energy

    def __repr__(self):
        return f"Candidate({self.energy})"


FIRST_USES = {
    "truth": lambda c: 1 if c else 0,
    "len": len,
    "key": lambda c: {c: 1},
    "in": lambda c: 0 in c,
    "sorted": lambda c: sorted([c, c]),
    "heap": lambda c: heapq.heappush([c], c),
    "tuples": lambda c: (c,) < (Candidate(c.x),),
    "print": lambda c: print([c], file=io.StringIO()),
    "f-string": lambda c: f"{c}",
    "format": lambda c: "{0.energy}".format(c),  # noqa: UP030, UP032
}


@pytest.mark.parametrize("use", FIRST_USES)
def test_value_kept_by_a_special_method(use):
    def f(x):
        candidate = Candidate(x)
        FIRST_USES[use](candidate)
        return candidate.energy

    check(f)


def test_class_is_as_it_was_even_after_an_error():
    def f(x):
        Candidate(x)
        raise KeyError

    before = dict(vars(Candidate))
    with pytest.raises(KeyError):
        ad.grad(f)(point())
    assert dict(vars(Candidate)) == before


class Squares(Sequence):
    def __init__(self, x):
        self.x = x

    def __getitem__(self, position):
        return self.x[position] ** 2

    def __len__(self):
        return 2

    def __class_getitem__(cls, value):
        return value * value


class Named(Mapping):
    def __init__(self, x):
        self.x = x

    def __getitem__(self, key):
        return self.x["ab".index(key)] ** 2

    def __iter__(self):
        return iter("ab")

    def __len__(self):
        return 2


class Fuzzy(float):
    def __lt__(self, other):
        return math.tanh(other - self)


class Wrapped(np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, x):
        self.x = x

    def __array_ufunc__(self, ufunc, method, *operands):
        return Wrapped(getattr(ufunc, method)(*[getattr(a, "x", a) for a in operands]))

    def __getstate__(self):
        return {"x": self.x * self.x}

    def __float__(self):
        return float(self.x[0] * self.x[1])


class SquaringTable(collections.OrderedDict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value * value)


class decorated:
    def __init__(self, function):
        self.function = function

    def __get__(self, instance, owner):
        return functools.partial(self.function, instance)


class Decorated:
    @decorated
    def __init__(self, x):
        self.squares = x * x

    @decorated
    def __iter__(self):
        return iter(self.squares)

    __call__ = staticmethod(lambda v: v**3)


def default_factory(x):
    @dataclasses.dataclass
    class Settings:
        scale: float = dataclasses.field(default_factory=lambda: x[0] * x[1])

    return Settings().scale


def class_decorator(x):
    def with_scale(cls):
        cls.scale = x[0] * x[1]
        return cls

    @with_scale
    class Model:
        pass

    return Model.scale


def memoised_recursion(x):
    @functools.cache
    def level(n):
        return x[0] if n < 2 else 0.5 * level(n - 1) + x[2] * level(n - 2)

    return level(60)


@functools.lru_cache
def cube(v):
    return v**3


def weak_references(x):
    candidate = Candidate(x)
    return weakref.proxy(candidate).energy * weakref.ref(candidate)().x[2]


def records(x):
    particles = np.zeros(2, [("position", float), ("mass", float)])
    particles["position"], particles[0]["mass"] = x[:2], x[2]
    return particles[1]["position"] * particles["mass"][0]


def reused_foreign_buffer(x):
    buffer = array.array("d", [1, 2, 3, 4])
    total = np.asarray(buffer) @ x
    buffer[0] = 7
    return total


RIGHT = {
    "** in a call": lambda x: (lambda a, b: a * b)(**Named(x)),
    "** in a dict": lambda x: {**Named(x)}["a"],
    "|=": lambda x: operator.ior({}, Named(x))["b"],
    "chained comparison": lambda x: Fuzzy(x[0]) < Fuzzy(x[1]) < x[2],
    "class item": lambda x: Squares[x[0]],
    "sequence as an array": lambda x: np.sum(Squares(x)),
    "__array_ufunc__": lambda x: np.sum((np.sin(Wrapped(x)) * x).x),
    "__float__": lambda x: math.sin(Wrapped(x)),
    "__getstate__": lambda x: copy.copy(Wrapped(x)).x[0],
    "deque as an array": lambda x: np.sum(x * collections.deque(x)),
    "decorated special methods": lambda x: list(Decorated(x))[0] * Decorated(x)(x[1]),
    "subclass of a container": lambda x: SquaringTable(a=x[0])["a"],
    "read-only mapping": lambda x: types.MappingProxyType(Named(x))["a"],
    "fromkeys": lambda x: sum(collections.OrderedDict.fromkeys(x * x)),
    "set method": lambda x: sum(frozenset().union(x * x)),
    "iterable by keyword": lambda x: sum(collections.deque(iterable=x * x)),
    "missing key": lambda x: collections.defaultdict(lambda: x[0] * x[1]).__getitem__(0),
    "equal keys of a cache": lambda x: cube(x[0]) + 2 * cube(2 * x[0] - float(x[0] > 0) * 0.7),
    "statistics": lambda x: statistics.stdev(x.tolist()) * statistics.harmonic_mean(x.tolist()),
    "json": lambda x: x[0] * bool(json.dumps(x.tolist())),
    "nsmallest": lambda x: sum(heapq.nsmallest(2, x * x)),
}
for _f in (default_factory, class_decorator, memoised_recursion, weak_references, records):
    RIGHT[_f.__name__] = _f
RIGHT["foreign buffer"] = reused_foreign_buffer


@pytest.mark.parametrize("name", RIGHT)
def test_right(name):
    check(RIGHT[name])


def test_chained_comparison_stops_at_the_first_false_link():
    def f(x):
        return 3 * x if 2 < x < 1 / 0 else x * (0 < x <= 1 in [1])

    assert ad.grad(f)(0.5) == 1


def test_generator_from_outside_that_reuses_its_buffer():
    def batches():
        buffer = np.zeros(4)
        for level in (1.0, 2.0):
            buffer[:] = level
            yield buffer

    def f(x, data):
        return sum(batch @ x for batch in data)

    np.testing.assert_array_equal(ad.grad(f)(point(), batches()), 3)


def test_object_that_overwrites_a_buffer_out_of_sight():
    namespace = {"np": np}
    exec("def reading(v):\n    np.held[:] = v\n    return np.held", namespace)
    namespace["np"] = hidden = type(np)("device")  # what a library's module holds is not searched
    hidden.held = np.zeros(4)

    def f(x):
        return namespace["reading"](1.0) @ x + namespace["reading"](2.0) @ x

    np.testing.assert_array_equal(ad.grad(f)(point()), 3)


def squarer():
    value = 0.0
    while True:
        value = yield value * value


def sent_to_an_older_generator(x, generator):
    return generator.send(x[0])


def computed_items_in_a_pattern(x, _):
    match Squares(x):
        case [first, _]:
            return first


def computed_keys_in_a_pattern(x, _):
    match Named(x):
        case {"a": first}:
            return first


def read_through_the_exporter(x, _):
    buffer = array.array("d", [0] * 4)
    np.asarray(buffer)[:] = x * x
    return buffer[0]


@pytest.mark.parametrize(
    "f",
    [
        sent_to_an_older_generator,
        computed_items_in_a_pattern,
        computed_keys_in_a_pattern,
        read_through_the_exporter,
    ],
)
def test_refused(f):
    next(generator := squarer())
    with pytest.raises(ad.UnsupportedError) as caught:
        ad.grad(f)(point(), generator)
    assert caught.value.filename == __file__


class TestArgumentThatIsAlsoAGlobal:
    def test_it_is_a_constant_while_nothing_is_written(self):
        shared = point()
        np.testing.assert_array_equal(ad.grad(lambda x: x @ shared)(shared), point())

    def test_it_is_the_same_memory_once_written(self):
        shared = point()

        def f(x):
            x *= 3
            return shared.sum()

        np.testing.assert_array_equal(ad.grad(f)(shared), 3)

    def test_a_read_before_the_write_is_refused(self):
        shared = point()

        def f(x):
            before = shared[0] ** 2
            x[1] = 0.0
            return before + shared[0]

        with pytest.raises(ad.UnsupportedError, match="another name"):
            ad.grad(f)(shared)

    def test_other_columns_of_its_table_are_constants(self):
        table = np.arange(6.0).reshape(3, 2)

        def f(x):
            x *= table[:, 1]
            return x @ table[:, 1]

        np.testing.assert_array_equal(ad.grad(f)(table[:, 0]), [1, 9, 25])


HIDDEN = {}


class Finalized(np.ndarray):
    def __array_finalize__(self, source):
        self.scale = HIDDEN.get("x", [1.0])[0] ** 2


class Stranger:
    """Its instances are made before the call, which only tests or compares them."""

    def __bool__(self, other=None):
        HIDDEN["kept"] = HIDDEN["x"][0] ** 2
        return True

    __lt__ = __eq__ = __bool__


def subclass_hook(x):
    class Base:
        def __init_subclass__(cls, factor):
            cls.scale = cls.length**2 * factor

    class Derived(Base, factor=x[1]):
        length = x[0]

    return Derived.scale


def metaclass_hook(x):
    class Meta(type):
        def __new__(cls, name, bases, members):
            return super().__new__(cls, name, bases, {"scale": members["length"] ** 2})

    class Derived(metaclass=Meta):
        length = x[0]

    return Derived.scale


@pytest.mark.parametrize("f", [subclass_hook, metaclass_hook])
def test_value_computed_while_a_class_is_made(f):
    check(f)


@pytest.mark.parametrize(
    "make", [lambda a: np.ones(2).view(Finalized), lambda a: a[1:], lambda a: a + 1, np.sin]
)
def test_value_computed_while_an_array_is_made(make):
    HIDDEN.clear()
    earlier = np.ones(2).view(Finalized)

    def f(x):
        HIDDEN["x"] = x
        return make(earlier).scale

    check(f)


@pytest.mark.parametrize(
    "use",
    [
        lambda pair: 1 if pair[0] else 0,
        lambda pair: not pair[0],
        lambda pair: pair[0] and 1,
        lambda pair: bool(pair[0]),
        lambda pair: [pair[0]] < [pair[1]] or [pair[0]] == [pair[1]],
        lambda pair: pair[0] in pair[1:],
        lambda pair: any(member for member in pair),
        lambda pair: min(*pair),
        lambda pair: heapq.heappush(pair[:1], pair[1]),
        sorted,
    ],
)
def test_value_kept_by_an_object_that_is_only_tested(use):
    pair = [Stranger(), Stranger()]

    def f(x):
        HIDDEN["x"] = x
        use(pair)
        return HIDDEN["kept"]

    check(f)
