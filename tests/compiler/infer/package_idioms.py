"""Habits of scientific packages, which have to be typed whole. Each function takes a vector."""

import collections
import contextlib
import copy
import dataclasses
import datetime
import functools
import inspect
import itertools
import math
import operator
import types
import typing
import warnings

import numpy as np

IDIOMS = []
BANDS = [(0.0, 0.23, 1.0), (0.23, 0.47, 2.0), (0.47, 1.0, 3.0)]
UNITS = {"m": 1.0, "km": 1e3}
CHECKS = {"a", "b", "c"}


def idiom(function):
    IDIOMS.append(function)
    return function


# Array code that is given numbers


@idiom
def masks_on_a_number(x):
    a = np.asarray(x[0])
    out, is_small = np.empty_like(a), a < 0.3
    out[is_small] = a[is_small] ** 2
    out[~is_small] = np.sin(x[1][~is_small])
    out[is_small] += 1
    return out[()] * x[2]


@idiom
def two_names_for_an_array_of_no_dimensions(x):
    first = np.array(x[0])
    second, own, row = np.asarray(first), first.copy(), first.reshape(1)
    second *= x[1]
    row[0] += x[2]
    own[...] = own + first
    return first * second * row[0] + own


@idiom
def array_of_no_dimensions_written_in_a_loop(x):
    total, seen = np.zeros(()), 0.0
    for k in range(len(x) * 4):
        seen = seen + total
        if x[k % 5] > 0.22:
            total += x[k % 5] ** 2
    return seen + total


def doubled(a):
    a *= 2
    return a


@idiom
def view_of_one_element(x):
    y = x * x
    first, last = y[..., 0], y[4:].squeeze()
    y[0], y[..., 4] = x[1], x[2] * x[3]
    return (first + doubled(first)) * last + y[0]


@idiom
def a_number_has_no_items_to_write(x):
    height = x[0] * x[1]
    try:
        height[height < 0.07] = 0.0
    except TypeError:
        height = 0.0 if height < 0.07 else height
    return height + x[2]


@np.vectorize
def ramp(a, slope=1.0):
    return a * a if a > 0.27 else a * slope


@idiom
def vectorized(x):
    return ramp(x, slope=x[0]).sum() + np.vectorize(math.sin, otypes=[float])(x[1])


# Iterators


@idiom
def first_match(x):
    scale = next(c for low, high, c in BANDS if low <= x[1] < high)
    return x[0] * scale * next((v for k, v in UNITS.items() if k == "mm"), 2.0)


@idiom
def head_and_rest(x):
    items = iter(x)
    return next(items) * next(items) ** 2 * sum(items)


def squares(x, log):
    for value in x:
        log.append(value)
        yield value * value
        log.append(-2 * value)


def chained(x, log):
    yield from squares(x, log)
    log.append(x[0] * 100)


@idiom
def generator_left_early(x):
    log, total = [], 0.0
    for square in chained(x, log):
        if square > 0.095:
            break
        total += square
    return total + sum(log) * any(v > 0.33 for v in x if v < 0.45)


@idiom
def endless_generator(x):
    value = x[0]
    for k in itertools.count():
        value = value * 1.5
        if value > 3 or k > 100:
            break
    return value + sum(itertools.islice((v for v in x if v > 0), 1, 4, 2))


@idiom
def combinatorics(x):
    total = sum(x[i] * x[j] ** 2 for i, j in itertools.permutations(range(3), 2))
    total += sum(x[i] * x[j] * x[k] for i, j, k in itertools.combinations(range(4), 3))
    total += sum(a * b for a, b in itertools.zip_longest(x[:2], x[:3], fillvalue=1.0))
    return total + sum(a * b for a, b in zip(x, itertools.repeat(x[0])))


@idiom
def list_meets_a_numpy_scalar(x):
    axis = [x[0], 2.0]
    axis /= np.linalg.norm(axis)
    return axis @ (x[1] - (x[2], 1.0)) * np.linalg.norm(Quaternion(x[:4]))


@idiom
def methods_of_lists(x):
    items = [x[0], x[1], 0.0, 0.0]
    items[2:] = x[2], x[3] * x[4]
    items.reverse()
    largest = items.index(max(items))
    count = items.count(x[0]) + max([v for v in x if v > 0.9], default=x[0])
    return items[0] * largest + count * operator.itemgetter(1)(items)


# Classes


class Bunch(dict):
    def __getattr__(self, name):
        return self[name]

    def __missing__(self, name):
        return 2.0


class Vector(list):
    def __mul__(self, other):
        return sum(a * b for a, b in zip(self, other, strict=True))


class Degrees(float):
    def __neg__(self):
        return Degrees(360 - self)


@idiom
def subclasses_of_containers(x):
    bunch, ordered = Bunch(a=x[0]), collections.OrderedDict()
    bunch["b"], ordered["c"] = x[1], x[2]
    product = Vector(x[:2]) * Vector([bunch.a, bunch.absent]) * len({**bunch, **ordered})
    return product * ordered["c"] + math.sin(-Degrees(x[3])) * isinstance(bunch, dict)


class Quaternion(np.ndarray):
    def __new__(cls, parts, scale=1.0):
        made = np.asarray(parts, float).view(cls)
        made.scale = scale
        return made

    def __array_finalize__(self, parent):
        self.scale = getattr(parent, "scale", 1.0)

    def __mul__(self, other):
        return self.scale * (np.asarray(self) @ np.asarray(other))


@idiom
def subclass_of_an_array(x):
    q = Quaternion(x[:4], x[4])
    return (q + 1) * q[::-1] + (x[:4] - q) * q + q[0] * len(q) * q.shape[0]


class Positive:
    def __set_name__(self, owner, name):
        self.name = f"_{name}"

    def __get__(self, instance, owner):
        return getattr(instance, self.name)

    def __set__(self, instance, value):
        setattr(instance, self.name, abs(value))


class Disc:
    radius = Positive()

    def __new__(cls, *args, **options):
        made = super().__new__(cls)
        made.depth = 3.0
        return made

    def __init__(self, radius, **options):
        self.radius = radius
        self.__dict__.update(options)

    @functools.cached_property
    def area(self):
        return self.radius**2

    def __array__(self, dtype=None, copy=None):
        return np.array([self.radius, self.depth])


@idiom
def descriptors_and_attributes(x):
    disc = Disc(-x[0], density=x[1])
    before = disc.area
    disc.radius = x[2]
    vars(disc)["depth"] *= x[3]
    return before * disc.area * disc.density + np.asarray(disc) @ x[:2] * len(disc.__dict__)


class Point(collections.namedtuple("Point", "x y")):
    def __new__(cls, x, y=1.0):
        return super().__new__(cls, x, 2 * y)


@dataclasses.dataclass
class Spring:
    stiffness: float
    scale: dataclasses.InitVar[float] = 2.0
    kind: typing.ClassVar[str] = "linear"

    def __post_init__(self, scale):
        self.stiffness *= scale


@idiom
def records(x):
    spring, point = Spring(x[0], x[1]), Point(x[2], x[3])
    return sum(dataclasses.asdict(spring).values()) * point.x * point.y * Spring(x[4]).stiffness


@idiom
def copies(x):
    shared = x * 2
    disc = types.SimpleNamespace(radius=x[0], rows=[shared, shared])
    deep, shallow = copy.deepcopy(disc), copy.copy(disc)
    deep.rows[0][0], shallow.rows[0][1], shallow.radius = x[3], x[4], x[2]
    return deep.rows[1] @ disc.rows[1] * disc.radius * shallow.radius


@idiom
def list_made_in_a_branch(x):
    if x[0] > 0:
        powers = [0.0] * 12
        for k in range(12):
            powers[k] = x[1] ** k
    return powers[int(x[2] * 11)] * x[0]


# Decorators and context managers


@contextlib.contextmanager
def scaled(settings, factor):
    before = settings["scale"]
    settings["scale"] = before * factor
    try:
        yield before
    finally:
        settings["scale"] = before


@np.errstate(divide="ignore")
def reciprocal(x):
    return 1 / x


def within(settings, x):
    with scaled(settings, x[0]) as before:
        if x[1] > 0.22:
            return settings["scale"] * before
        return settings["scale"] ** 2


@idiom
def context_managers(x):
    settings = {"scale": x[2]}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        size = np.sum(reciprocal(x))
    return within(settings, x) * settings["scale"] * size


# Constants


def parsed(formula):
    counts = collections.Counter()
    for symbol in formula.split():
        if symbol not in "CHO":
            warnings.warn(f"{symbol} is unknown", stacklevel=1)
        counts[symbol] += UNITS["m"]
    return {**counts}


@idiom
def constants(x):
    days = (datetime.date(2020, 3, 1) - datetime.date(2020, 1, 1)).days
    moles = x[0] * 6.022 * 10**23 / 1e23 * typing.cast(float | None, x[1])
    return moles * days * parsed("H H O")["H"] * (UNITS == {"km": 1e3, "m": 1.0})


@idiom
def real_until_it_is_not(x):
    inside, outside = np.emath.arcsin(x), np.emath.sqrt(x - 0.33)
    return np.sum(inside) * np.sum(outside.real - outside.imag) * (x.shape != 5)


@idiom
def remainders(x):
    ties = math.remainder(3.0 + 0 * x[0], 2) + 4 * math.remainder(-5.0 + 0 * x[0], 2)
    return math.remainder(x[0] * 17, 2) * math.remainder(-x[1] * 9, x[2] + 0.51) + ties


# Objects and reflection


class Circle:
    def __init__(self, centre, radius, label=None):
        self.name = f"circle {id(self)}" if label is None else label
        self.parameters = locals()
        self.scratch = radius * centre
        del self.scratch


@dataclasses.dataclass(order=True)
class Version:
    major: int
    weight: float
    note: str = dataclasses.field(default="", compare=False)


@idiom
def locals_and_addresses(x):
    total = 0.0
    for k in range(len(x) * 4):
        circle = Circle(x[k % 5], x[0])
        total += circle.parameters["radius"] * circle.parameters["centre"]
    return total * len(circle.parameters) * (1 + hasattr(circle, "scratch"))


@idiom
def dataclasses_compared(x):
    old, new = Version(1, x[0], "a"), Version(1, x[1], "b")
    tests = old == new, old != new, old < new, old == Version(1, x[0]), old == "a", old != None  # noqa: E711
    tests += (new in [old, Version(1, x[1])],)
    return x[2] * sum(2**k * test for k, test in enumerate(tests))


@idiom
def groups_and_folds(x):
    groups = collections.defaultdict(list)
    for name, item in zip("abaca", x, strict=True):
        groups[name].append(item * item)
    sums = {name: sum(items) for name, items in groups.items()}
    squares = (item * item for item in x if item > 0.21)
    return functools.reduce(operator.truediv, sums.values()) * functools.reduce(max, squares)


@functools.cache
def cached_curve(t, power=2):
    return math.sin(t) ** power, t


@idiom
def cache_of_active_floats(x):
    t = x[0]
    for _ in range(len(x) * 4):
        t = cached_curve(t + x[1])[0] + cached_curve(x[2], power=3)[0]
    return t


@idiom
def pieces_of_work(x):
    def part(piece):
        return np.sum(x[piece] ** 2)

    step = 1 + int(x[0] > 0.3)
    tasks = [(part, slice(k, k + step)) for k in range(0, 4, step)]
    return math.prod([1 + work(piece) for work, piece in tasks])


@idiom
def closures_with_defaults(x):
    terms = [lambda t, k=k: t**k for k in range(200 + int(x[0] > 0.3))]
    return sum([term(x[1]) for term in terms])


@idiom
def rounded_to_decimals(x):
    return x[0] * (round(float(x[1]) * 7.1234, 2) + round(0.125 + 0 * float(x[1]), 2))


@idiom
def ints_among_floats(x):
    return np.sum(np.array([1, max(0, x[0] - 0.3), x[1] if x[1] > 0.01 else 0]) ** 2)


class Bits:
    SCALE, SHIFT = 1 << 10, 1 << 20
    wanted = SCALE | 3


@idiom
def bit_flags(x):
    result = {"y": x[0]}
    if Bits.wanted & (Bits.SCALE | Bits.SHIFT):
        result["scale"] = x[1]
    if Bits.wanted & Bits.SHIFT == Bits.SHIFT:
        result["shift"] = x[2]
    return math.prod(result.values())


def with_floats(function):
    signature = inspect.signature(function)

    @functools.wraps(function)
    def converting(*args, **kwargs):
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        bound.arguments["scale"] = float(bound.arguments["scale"])
        return function(*bound.args, **bound.kwargs)

    return converting


@with_floats
def scaled_sum(first, scale=2, *rest, power=1, **others):
    return scale * (first + sum(rest)) ** power + sum(others.values())


@idiom
def bound_arguments(x):
    return scaled_sum(x[0]) * scaled_sum(x[1], x[2], x[3], x[4], power=2, shift=x[0])


@idiom
def dicts_and_lists_in_place(x):
    table, items = dict.fromkeys("ab", x[0]), list(x)
    table |= {"c": x[1]}
    del items[1:3]
    return table.popitem()[1] * math.prod(table.values()) * items[1]


@idiom
def loops_over_sets(x):
    names = (CHECKS | set("de")) - frozenset(["a"])
    weights = [ord(name) * x[k] for k, name in enumerate(names)]
    return sum(weights) * sum(x[k] * len(name) for k, name in enumerate(set(UNITS)))


@idiom
def sorted_by_constants(x):
    amounts = {"b": x[0], "c": x[1], "a": x[2]}
    by_key = sorted(amounts.items(), key=lambda pair: pair[0] != "c", reverse=True)
    ordered = collections.OrderedDict(sorted(amounts.items()))
    return by_key[0][1] * by_key[1][1] ** 2 + list(ordered.values())[0] * ordered["c"] * (
        "a" in ordered
    )


# Arrays


@idiom
def asks_for_a_mask(x):
    return np.sum(np.ma.getdata(x) ** 2 * ~np.ma.getmaskarray(x)) * (2 - np.ma.is_masked(x))


@idiom
def results_in_no_dimensions(x):
    out = np.empty(())
    np.mean(x * x, axis=0, out=out)
    np.multiply(np.sqrt(out, out=out), x[0], out=out)
    return out.item()


@idiom
def flat_and_shape(x):
    square = np.outer(x, x)
    square.flat[::6] += x
    square.flat[1] = x[3]
    column = np.array(x)
    column.shape = (5, 1)
    other = np.empty((2, 2)).T
    other.flat = x[:4]
    other.flat[-2] *= x[0]
    return np.sum(square @ column) * square.flat[7] * other[1, 0] * square.flags.c_contiguous


@idiom
def matrices(x):
    a = np.asmatrix(np.outer(x[:2], x[1:3]) + np.eye(2))
    v = np.matrix([x[3], x[4]]).T
    w = (a * a.T).I * v + a[:, 0] + np.eye(2) * v + a**2 * np.sin(v) * 2
    return (w.T * w)[0, 0] + np.sum(np.multiply(a, a)) + np.dot(a, a).sum(axis=0).A1[1]


class Position(np.ndarray):
    def __new__(cls, items):
        if not np.isfinite(items).all():
            raise ValueError
        return np.asarray(items).view(cls)

    def __array_finalize__(self, parent):
        self.dimension = self.size

    def __array_wrap__(self, array, context=None, return_scalar=False):
        return array[()] if return_scalar else type(self)(array)


class Turn(np.ndarray):
    def __mul__(self, other):
        return np.asarray(self)[::-1] * np.asarray(other)


@idiom
def subclass_that_wraps(x):
    p, q = Position(x[:3]), Position([x[2], x[3], x[4]])
    gap = np.sin(p - q) * p.mean() + Position([p, q]).mean(axis=0)
    return np.sum(gap**2) * gap.dimension + np.dot(p, q) * np.linalg.norm(np.cross(p, q))


@idiom
def subclass_with_its_own_operator(x):
    turn = np.outer(x[:2], x[2:4]).view(Turn)
    assert np.allclose(turn @ turn.T, (turn @ turn.T).T)
    made = np.atleast_2d(turn), np.exp(turn), np.transpose(turn), np.vstack([turn[0], turn[1]])
    made += turn - Position(x[:2]), np.hypot(Position(x[:2]), turn)
    made += np.sort(turn), np.roll(turn, 1), np.unique(np.tile(turn, (2, 1)), axis=0)
    made += np.dot(turn, turn), np.dot(np.eye(2), turn), np.ones_like(turn) + turn, np.eye(2) - turn
    return sum([np.asarray(each * np.eye(2))[0, 0] for each in made]) + float(turn.sum())


_SETTER_OF = object.__setattr__.__get__


class Frozen:
    """As `attrs` writes such a class."""

    def __init__(self, radius):
        _SETTER_OF(self)("radius", radius)

    def __setattr__(self, name, value):
        raise AttributeError(name)


@idiom
def frozen_by_a_decorator(x):
    return Frozen(x[0]).radius ** 2 * x[1]
