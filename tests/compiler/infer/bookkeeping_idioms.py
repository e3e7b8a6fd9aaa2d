"""Bookkeeping that has to be typed whole. Each function takes a vector."""

import collections
import collections.abc
import contextlib
import dataclasses
import enum
import functools
import inspect
import json
import logging
import math
import numbers
import operator
import os
import re
import sys
import types
import typing
import warnings
from fractions import Fraction

import numpy as np

IDIOMS = []


def idiom(function):
    IDIOMS.append(function)
    return function


class Mode(enum.Enum):
    SOFT = "soft"
    HARD = "hard"

    @property
    def power(self):
        return 2 if self is Mode.SOFT else 3


class Axis(enum.IntEnum):
    X, Y = 0, 1


class Option(enum.Flag):
    SCALE, SHIFT = enum.auto(), enum.auto()


UNIT = re.compile(r"(?P<size>\d+)\s*(?P<unit>[a-z]+)")
METRES = types.MappingProxyType({"km": 1000.0, "m": 1.0})
MASSES = {f"E{k}": float(k) for k in range(1000)}
BY_MODE = {Mode.SOFT: 0.5, Mode.HARD: 2.0}
ORDERED = collections.OrderedDict(a=1.5, b=2.5)
KNOWN = {"scale", "shift"}
Real = np.float32 | np.float64
Size = typing.Literal["small", "large"]


@idiom
def string_methods(x):
    kind, _, order = " Poly-3 ".strip().lower().partition("-")
    return np.sum(x ** int(order)) * (2 if kind.startswith(("po", "li")) else 3)


@idiom
def joined_and_formatted_keys(x):
    table = {"w_0": 2.0, "w_1": 3.0}
    return sum(table["_".join(["w", str(k)])] * table[f"w_{k}"] * x[k] for k in range(2))


@idiom
def regular_expressions(x):
    found = UNIT.match("12 km")
    if not found or re.search("[A-Z]", found["unit"]):
        raise ValueError
    return np.sum(x) * float(found.group("size")) * METRES[found.groupdict()["unit"]]


@idiom
def tables(x):
    total = MASSES["E12"] + MASSES.get("none", 0.5) + BY_MODE[Mode("hard")] + ORDERED["b"]
    for name, weight in ORDERED.items():
        total += weight * len(name)
    return total * np.sum(x)


@idiom
def enums(x):
    flags = Option.SCALE | Option.SHIFT
    y = x[Axis.Y] ** Mode["SOFT"].power * (2.0 if flags & Option.SCALE else 1.0)
    return y * len(Mode) * sum(len(mode.value) for mode in Mode) * Axis.Y


@idiom
def typing_and_unions(x):
    is_known = "small" in typing.get_args(Size) and np.float64 in Real.__args__
    return np.sum(x) * (2.0 if is_known and isinstance(x[0], Real | int) else 3.0)


def _takes_scale(x, scale=2.0):
    return scale * np.sum(x)


@idiom
def signatures(x):
    parameters = inspect.signature(_takes_scale).parameters
    extra = {"scale": parameters["scale"].default + 1} if "scale" in parameters else {}
    return _takes_scale(x, **extra) if inspect.isfunction(_takes_scale) else 0.0


def _parsed(**options):
    if unknown := set(options) - KNOWN:
        raise TypeError(f"unknown options {sorted(unknown)}")
    return {**json.loads('{"scale": 1.5, "shift": 0}'), **options}


@idiom
def option_parsing(x):
    options = _parsed(shift=2)
    return np.sum(options["scale"] * x + options.pop("shift")) * len(options)


@idiom
def environment(x):
    return np.sum(x) * float(os.environ.get("A_SETTING_THAT_IS_NOT_MADE", "2.5"))


@idiom
def dtypes(x):
    dtype = np.result_type(x, np.float32)
    if not (np.issubdtype(dtype, np.floating) and dtype.kind == "f" and np.iterable(x)):
        raise TypeError
    tiny = np.finfo(dtype).eps + sys.float_info.epsilon
    return np.sum(x) * (np.dtype("f4").itemsize + tiny + np.iterable(2.0))


@idiom
def abstract_classes(x):
    answers = [
        isinstance(x[0], numbers.Real),
        isinstance(x, collections.abc.Sequence),
        isinstance(METRES, collections.abc.Mapping),
        isinstance({"a"}, set),
        isinstance(x[0], typing.SupportsFloat),
        isinstance(_takes_scale, typing.Callable),
        callable(UNIT),
        hasattr(x, "flags"),
        hasattr(x, "toarray"),
    ]
    return np.sum(x) * sum(2**k for k, answer in enumerate(answers) if answer)


class OfRankOne(type):
    def __instancecheck__(cls, value):
        return isinstance(value, np.ndarray) and value.ndim == 1


class Vector(metaclass=OfRankOne):
    pass


@typing.runtime_checkable
class Penalised(typing.Protocol):
    def penalty(self, x): ...


class Layer:
    def __init__(self, penalty):
        self.penalty, self.weights = penalty, np.ones(3)

    @property
    def bias(self):
        return self.missing


LAYER, LEGACY = Layer(lambda x: np.sum(x * x)), np.random.RandomState(0)


@idiom
def type_tests(x):
    total = np.sum(x * x) if isinstance(x, Vector) else np.sum(x)
    total += LAYER.penalty(x) if isinstance(LAYER, Penalised) else 0.0
    total *= 5.0 if isinstance(Layer(None), Penalised) else getattr(LAYER, "bias", 7.0)
    return total * (2.0 if hasattr(LEGACY, "integers") else 3.0)


@idiom
def coercion(x):
    scalar = np.asarray(x[0], dtype=float, order=None)
    scalar = scalar[None] if scalar.ndim == 0 else scalar
    rows = np.array(x, ndmin=2, copy=None, subok=True)
    a, b = np.broadcast_arrays(np.atleast_1d(float(x[1])), np.squeeze(rows))
    return np.sum(scalar * a * b) * (2 if np.isscalar(x[0]) else 3)


def _length(x):
    try:
        return len(x)
    except TypeError:
        return 7


@idiom
def duck_typing(x):
    count = 0
    try:
        x = x.values
    except AttributeError:
        count += 1
    else:
        count += 10
    finally:
        count += 100
    with contextlib.suppress(KeyError):
        count += MASSES["none"]
    for text in ("2.5", "auto"):
        try:
            count += float(text)
        except (TypeError, ValueError) as error:
            count += len(str(error))
    return np.sum(x) * count * _length(x[0]) * _length(x)


class Unknown(LookupError):
    pass


def _checked(name):
    try:
        return MASSES[name]
    except KeyError:
        raise Unknown(name) from None


@idiom
def an_exception_from_a_callee(x):
    try:
        mass = _checked("none")
    except LookupError:
        mass = _checked("E3")
    return mass * np.sum(x)


@functools.lru_cache
def _nodes(count, width=1.0):
    points, weights = np.polynomial.legendre.leggauss(count)
    return width * points, weights


WIDTH = 0.5


@idiom
def memoised_helpers(x):
    points, weights = _nodes(len(x), width=WIDTH)
    return np.sum(weights * np.sin(x * points))


@idiom
def library_constants(x):
    points, weights = np.polynomial.hermite.hermgauss(len(x))
    weights *= 2
    return np.sum(weights * x * points) * math.comb(5, 2) * float(Fraction("3/4") + 1)


@idiom
def imports(x):
    import scipy.constants
    from numpy.linalg import norm

    try:
        from a_package_that_is_not_installed import cos
    except ImportError:
        cos = np.cos
    return norm(cos(x)) * scipy.constants.g


@idiom
def warning_filters(x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.warn("old", DeprecationWarning, stacklevel=2)
        return np.sum(np.log(x))


@idiom
def strings_from_a_branch(x):
    regime = "Laminar flow" if x[0] < 0.3 else "Turbulent flow"
    word = regime.lower().split()[0]
    weight = {"laminar": 2.0, "turbulent": 3.0}[word] * len(word)
    return weight * np.sum(x) if word[0] == "l" or "bul" in word + "!" else x[0]


def _exponents(formula):
    counts = collections.Counter()
    for symbol, count in re.findall(r"([A-Z][a-z]?)(\d*)", formula):
        counts[symbol] += int(count or 1)
    return sorted(counts.items(), key=operator.itemgetter(1))


@idiom
def a_helper_that_cannot_be_typed(x):
    return sum(x[k] ** count for k, (_, count) in enumerate(_exponents("C2H5OH")))


@dataclasses.dataclass
class Settings:
    gain: float = 2.0
    name: str = "plain"


SETTINGS = Settings()


@idiom
def fields_of_a_dataclass(x):
    names = [field.name for field in dataclasses.fields(SETTINGS)]
    return np.sum(x) * getattr(SETTINGS, names[0]) * len(type(SETTINGS).__name__)


class Orbit:
    def __init__(self, period):
        if period > 0.3:
            self.drift = 2 * period


@idiom
def an_attribute_that_one_branch_sets(x):
    first, last = Orbit(x[0]), Orbit(x[-1])
    return getattr(first, "drift", x[1]) * (last.drift if hasattr(last, "drift") else x[2])


EXTRAS = 0


@idiom
def names_listed_by_a_count(x):
    wanted = ["E1"]
    if EXTRAS > 0:
        wanted.append("E2")
    return sum(MASSES[name] * np.sum(x) for name in wanted)


def _arctangent(v):
    if v < 0:
        return -_arctangent(-v)
    return math.pi / 2 - _arctangent(1 / v) if v > 1 else v - v**3 / 3


def _gap(a, b):
    return _gap(b, a) if a < b else (a - b) * a


@idiom
def reflections(x):
    return _arctangent(-9 * x[0]) * _arctangent(x[1]) * _gap(x[0], x[1])


def _minors(a):
    if len(a) == 1:
        return a[0, 0]
    return sum((-1) ** j * a[0, j] * _minors(np.delete(a[1:], j, axis=1)) for j in range(len(a)))


@idiom
def recursion_on_a_shape(x):
    return _minors(np.outer(x[:3], x[2:]) + np.eye(3))


@idiom
def joins_of_long_lists(x):
    rows = [np.sin(k * x) for k in range(40)]
    joined = [
        np.concatenate([x, *rows, x - 1]),
        np.vstack(rows),
        np.column_stack(rows),
        np.hstack([row[0] for row in rows]),
        np.concatenate([np.outer(row[:2], x) for row in rows], axis=-1),
    ]
    return sum(np.sum(a * np.arange(a.size).reshape(a.shape)) for a in joined)


def _history(y, steps):
    kept = []
    for step in range(steps):
        y = np.sin(y) + 0.1
        if step % 10 == 0:
            kept.append(y[0])
    return np.array(kept)


@idiom
def histories_of_one_length(x):
    return np.array([_history(x * k, 30) for k in range(150)]).var(axis=0).sum()


BLOCKS = collections.defaultdict(list, first=np.arange(5.0), second=np.ones(5))
LOG = logging.getLogger(__name__)


@functools.singledispatch
def _doubled(value):
    return value


@_doubled.register
def _(value: np.ndarray):
    return 2 * value


@idiom
def tables_of_arrays(x):
    return sum(block @ _doubled(x) for block in BLOCKS.values()) * _doubled(BLOCKS["first"] @ x)


@idiom
def sets_of_names(x):
    options = {"scale": 2.0}
    if options.keys() - KNOWN or LOG.isEnabledFor(logging.NOTSET):
        raise TypeError
    return np.sum(typing.cast(np.ndarray, x)) * len({name.lower() for name in ("A", "a", "b")})


@idiom
def classes_of_values(x):
    small = x[0] if x[0] < 0.3 else None
    try:
        scale = float(x)
    except TypeError:
        scale = x.itemsize * (x.__class__ is np.ndarray) * isinstance(np.asarray(x[0]), np.ndarray)
    return scale * (small if isinstance(small, float) else x.__array_namespace__().sum(x))
