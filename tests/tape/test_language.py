"""Python's constructs on the tape, at first and second order and in forward mode."""

import collections
import contextlib
import copy
import dataclasses
import functools
import heapq
import itertools
import logging
import math
import operator
import statistics
import types
import typing

import numpy as np
import pytest

import adcompiler as ad

pytestmark = pytest.mark.usefixtures("untyped")

W = np.array([1.0, -2.0, 3.0, 0.5])
PROGRAMS = []


def program(f):
    PROGRAMS.append(f)
    return f


def point():
    return np.array([0.7, 1.3, 0.4, 1.9])


def slope(f, v, h=1e-5):
    return (f(point() + h * v) - f(point() - h * v)) / (2 * h)


class Account:
    __slots__ = ("__balance", "rate")

    def __init__(self, balance, rate):
        self.balance, self.rate = balance, rate

    @property
    def balance(self):
        return self.__balance**0.5

    @balance.setter
    def balance(self, value):
        self.__balance = value * value

    def __iadd__(self, amount):
        self.__balance *= 1 + amount
        return self

    def __float__(self):
        return float(self.balance * self.rate)


class Savings(Account):
    @property
    def balance(self):
        return super().balance * self.rate

    @balance.setter
    def balance(self, value):
        Account.balance.fset(self, value + 1)


@program
def properties_and_private_names(x):
    account = Savings(x[0], x[1])
    account += x[2]
    account.balance *= x[3]
    return float(account)


class Scaled:
    def __set_name__(self, owner, name):
        self.name = "_" + name

    def __get__(self, instance, owner):
        return getattr(instance, self.name) ** 2

    def __set__(self, instance, value):
        setattr(instance, self.name, math.sin(value))


class Lazy:
    size = Scaled()

    def __init__(self, x):
        self.x, self.size = x, x[0]

    @functools.cached_property
    def total(self):
        return np.sum(self.x**2)

    def __getattr__(self, name):
        return self.x[len(name)] * self.x[0]

    def __getitem__(self, i):
        return self.x[i] * self.x[-1]

    @classmethod
    def doubled(cls, x):
        return cls(2 * x)

    @staticmethod
    def cube(v):
        return v**3


@program
def descriptors_and_fallbacks(x):
    lazy = Lazy.doubled(x)
    return lazy.total * lazy.total + lazy.ab + lazy.size + lazy.cube(x[1]) + sum(lazy)


class Powers:
    def __init__(self, base):
        self.base, self.value, self.left = base, 1.0, 3

    def __iter__(self):
        return self

    def __next__(self):
        if not self.left:
            raise StopIteration
        self.left -= 1
        self.value *= self.base
        return self.value


@program
def iterator_classes(x):
    a, *rest = Powers(x[0])
    return a * max(Powers(x[1])) + next(Powers(x[2])) * rest[1] + sum([*Powers(x[3])])


@contextlib.contextmanager
def scaled_afterwards(box):
    yield box
    box[0] = box[0] * box[1]


class Squaring:
    def __init__(self, x):
        self.x = x

    def __enter__(self):
        return self.x[:2] ** 2

    def __exit__(self, *error):
        self.x *= self.x


@program
def context_managers(x):
    with scaled_afterwards([]) as box:
        box.extend(x)
    with Squaring(x) as (a, b):
        box.append(a * b)
    return box[0] * box[-1] + x[2]


@dataclasses.dataclass(frozen=True, slots=True)
class Spring:
    length: float
    scale: dataclasses.InitVar[float] = 1.0
    energy: float = dataclasses.field(init=False)

    def __post_init__(self, scale):
        object.__setattr__(self, "energy", scale * self.length**2)


class Pair(typing.NamedTuple):
    first: float
    second: float


@program
def records(x):
    pair = Pair._make(x[:2])._replace(second=x[2] * x[1])
    space = types.SimpleNamespace(v=pair.first)
    space.v *= Spring(pair.second, x[3]).energy
    return space.v


@program
def unpacking(x):
    (a, b), (c, d) = rows = x.reshape(2, 2)
    for i, (p, *q) in enumerate(rows):
        a = a * p + i * q[0]
    holder = [0.0, 0.0]
    holder[0], holder[1] = x[2:]
    holder[:1] = x[:2]
    return a * b + c * d + holder[0] * holder[1] * holder[2] + math.hypot(*x)


@program
def standard_library(x):
    total = sum(a * b for a, b in itertools.combinations(x, 2))
    total += list(itertools.accumulate(x, operator.mul))[-1]
    total += functools.reduce(lambda s, v: math.sin(s) * v, reversed(x), 1.0)
    total += sorted(x, key=lambda v: -v)[1] * min(map(math.exp, x))
    total += sum(itertools.starmap(pow, itertools.pairwise(x)))
    total += math.fsum(itertools.chain.from_iterable(x.reshape(2, 2) ** 2))
    total += operator.itemgetter(1)(x) * operator.methodcaller("sum")(x)
    return total + statistics.fmean(x) ** 2 + math.log(x[0], x[1]) + divmod(x[3], x[0])[1] ** 2


@program
def collections_of_values(x):
    queue = collections.deque(x, maxlen=3)
    table = collections.defaultdict(lambda: x[0] ** 2)
    table["a"] *= queue.popleft()
    heap = list(x * x)
    heapq.heapify(heap)
    merged = dict(zip("ab", x, strict=False)) | {"c": heapq.heappop(heap)}
    counter = collections.Counter()
    counter["k"] += x[3] ** 2
    return table["a"] * merged["b"] * merged["c"] * counter["k"]


class Bunch(dict):
    __getattr__, __setattr__ = dict.__getitem__, dict.__setitem__


@program
def dictionaries_from_rows(x):
    table = collections.OrderedDict(x.reshape(2, 2))
    table.update(x.reshape(2, 2) ** 2)
    bunch = Bunch(first=x[0])
    bunch.total = sum(key * value for key, value in table.items())
    return bunch.total * bunch.first


@program
def copies(x):
    original = {"x": x * x, "s": x[0], "lazy": Pair(x[1], x[2])}
    deep, shallow = copy.deepcopy(original), copy.copy(original)
    deep["x"] *= deep["s"]
    shallow["x"] += 1
    return deep["x"] @ original["x"] * deep["lazy"].first


@functools.lru_cache
def cached_cube(v):
    return v**3


@functools.singledispatch
def measure(v):
    return v * v


@measure.register
def _(v: np.ndarray):
    return np.sum(v**3)


@program
def decorated_callees(x):
    cached_cube(0.7)
    power = functools.partial(pow, exp=3)
    return cached_cube(x[0]) + measure(x) * measure(x[1]) + power(x[2])


@program
def local_definitions(x):
    class Local:
        factor = x[0] * x[1]

        def apply(self, v, weight=x[2] ** 2):
            return self.factor * v * weight

    def recurse(n):
        return x[3] if n == 0 else recurse(n - 1) * x[n]

    def echo():
        received = yield x[0]
        yield received * x[1]

    channel = echo()
    return Local().apply(recurse(2)) + channel.send(next(channel) ** 2)


@program
def reporting(x):
    total = np.sum(x**3)
    logging.getLogger("quiet").debug("%s", x)
    label = f"{total:.{3}f} {x!r}" + "%.2f" % total + str(x[0])  # noqa: UP031
    assert isinstance(label, str)
    return total * float("2.25")


@program
def arguments_by_locals(x):
    return (lambda a, b: np.dot(**locals()))(x, x * x)


class Fuzzy:
    def __init__(self, level):
        self.level = level

    def __gt__(self, threshold):
        return math.tanh(self.level - threshold)


@program
def overloaded_comparisons(x):
    return (Fuzzy(x[0]) > x[1]) * (0.2 < Fuzzy(x[2]))


@program
def checkpointed_steps(x):
    rng = np.random.default_rng(0)

    @ad.checkpoint
    def step(u, rate):
        v = np.zeros(4)
        v[1:] = np.sin(u[:-1] * rate) + rng.random(3)
        u[:2] *= np.tanh(v[[1, 3]])
        u += np.exp(-(np.concatenate([u[2:], v[2:]]) ** 2)) * np.max(np.cos(u * v))
        return np.sum(np.outer(u, v) ** 2), np.sqrt(1 + u * u).reshape(2, 2).T.ravel()

    total, u = 0.0, x
    for _ in ad.checkpointed_range(3):
        first, _ = step(u, x[0])
        second, u = step(u, x[1])
        total += first * second
    return np.log(total)


@program
def flat_iterators(x):
    a = x.reshape(2, 2).T.copy()
    a.flat[1] = x[0] * x[3]
    a.flat[::3] = x[:2] ** 2
    total = sum(v * v for v in a.flat) + a.flat[2] * a.item(0, 1)
    return total + sum(v**3 * (i + j) for (i, j), v in np.ndenumerate(a))


@program
def scalar_methods(x):
    v = x[0]
    total = v.sum() * v.real + v.item() ** 2 + v.astype(np.float64) * v.copy() + v.reshape(1)[0]
    return total + float(v).conjugate() * x.tolist()[1] + v[()] * v.T + v.clip(0, 1) ** 2


@program
def complex_work(x):
    z = x[:2] + 1j * x[2:]
    z.real *= x[:2]
    s = complex(x[0], x[1]) ** 2
    return np.sum(np.abs(np.exp(z) * z.conj())) + abs(s + 1) * s.imag + (z @ z).real


@program
def saved_constants_overwritten(x):
    rng, noise, order = np.random.default_rng(0), np.zeros(4), np.arange(4)
    total, picks = 0.0, [0, 1]
    for _ in range(3):
        rng.standard_normal(out=noise)
        rng.shuffle(order)
        total += np.sum(noise * x[order] ** 2) + np.prod(x[picks])
        picks[0] += 1
    np.cumsum(W, 0, None, noise)
    total += noise @ x**2
    noise.sort()
    total += noise @ x**3
    noise.fill(0)
    return total


@program
def outputs_and_masks(x):
    out = x * x
    np.divide(x, W, out=out, where=W > 0)
    np.add.at(out, [0, 0, 2], x[:3] ** 2)
    other = np.empty(2)
    np.sum(out.reshape(2, 2) ** 2, 0, None, other)
    np.floor(x[:1], out[:1])
    out.shape = (2, 2)
    return other @ out @ other


@program
def library_source(x):
    parts = np.diff(x, prepend=x[3]) + np.flip(x) * np.tile(x[:2], 2)
    return np.sum(parts**2) + np.polyval(x, x[0]) + np.trapezoid(x**2)


@program
def reductions(x):
    m = np.multiply.outer(x, x + W)
    total = m.max(0) @ m.prod(1) + np.cumprod(m, 1).mean() + np.cumsum(m)[5] ** 2
    return total + np.sort(x) @ W + np.add.reduce(m**2)[0] + np.dot(m[None], m[None])[0, 1, 0, 2]


@program
def values_in_an_object_array(x):
    cells = np.empty(2, object)
    cells[0], cells[1] = x[0] * x[1], x * x
    return cells[0] * cells[1][2]


@program
def matrices(x):
    m = np.asmatrix(x.reshape(2, 2))
    return (m * m.T * 2.0 - m).sum() * m[0, 1]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize("f", PROGRAMS, ids=lambda f: f.__name__)
def test_program(f):
    value, gradient = ad.value_and_grad(f, backend="numpy")(point())
    assert value == pytest.approx(f(point()), rel=1e-12)
    np.testing.assert_allclose(gradient, [slope(f, v) for v in np.eye(4)], rtol=1e-6, atol=1e-8)
    assert ad.jvp(f, (point(),), (W,), backend="numpy")[1] == pytest.approx(gradient @ W)
    expected = slope(ad.grad(f, backend="numpy"), W, 1e-6)
    found = ad.hvp(f, backend="numpy")(point(), W)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-7)
