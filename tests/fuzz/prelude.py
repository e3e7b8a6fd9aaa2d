"""What a generated program can name: helpers that it calls, and makers of its arguments."""

import collections
import fractions
import io
import math  # noqa: F401

import numpy as np

import adcompiler as ad  # noqa: F401

TABLE = np.zeros(3)
JOURNAL = io.StringIO()


class Box:
    def __init__(self, s, v):
        self.s, self.v = s, v

    def energy(self):
        return self.s * np.sum(np.cos(self.v))

    def step(self, rate):
        self.v += 0.1 * self.s
        self.s = np.tanh(self.s * rate)


def same(a):
    return a


def squash(a, scale=0.5):
    return scale * a / (1 + a * a)


def power(base, exponent):
    return 1.0 if exponent == 0 else np.sin(base) * power(base, exponent - 1)


def first_above(values, limit):
    for value in values:
        if value > limit:
            return value
    return 0.0


def damp(values, rate):
    before = np.sum(values * values)
    values *= np.cos(rate)
    return np.tanh(before)


def stir(values, rate):
    for i in range(1, len(values)):
        values[i] = np.sin(values[i - 1] * rate) + 0.5 * values[i]
    return values * rate


def scaler(factor):
    return lambda value: np.sin(factor * value)


def untypable():
    """Keeps its caller on the tape, where loops are outlined."""
    try:
        raise KeyError(globals().get("absent"))
    except KeyError:
        pass


# Each of these has no native form, and has an effect that shows if it is repeated or reordered.


def ticket():
    JOURNAL.write("t")
    return JOURNAL.tell() % 3


def noted(value):
    JOURNAL.write("n")
    return collections.ChainMap({"value": value})["value"]


def weighed(value):
    return value * float(fractions.Fraction(1 + ticket(), 3))


def shaken(values, rate):
    values[ticket() % len(values)] *= np.cos(collections.ChainMap({0: rate})[0])


def sometimes_missing(value):
    return collections.ChainMap({0: value, 1: -value})[ticket()]


# A maker takes a random generator and the arguments so far, among them the lengths n and m.


def array(axes, dtype="f8", layout="C"):
    def make(rng, made):
        values = rng.uniform(-1.5, 1.5, [made[axis] for axis in axes]).astype(dtype)
        if layout == "strided":
            return np.repeat(values, 2, axis=-1)[..., ::2]
        return values[::-1] if layout == "reversed" else np.asarray(values, order=layout)

    return make


def alias(name, step):
    return lambda rng, made: made[name][::step]


def scalar(kind):
    return lambda rng, made: kind(rng.uniform(-1.5, 1.5))


def given(value):
    return lambda rng, made: value


def indices(repeats):
    return lambda rng, made: rng.choice(made["n"], made["n"], replace=repeats)


def boxed():
    return lambda rng, made: Box(rng.uniform(-1, 1), rng.uniform(-1, 1, made["n"]))


def generator():
    return lambda rng, made: np.random.default_rng(1)
