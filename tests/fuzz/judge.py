"""Runs one program in every way, and raises Disagreement where two ways differ."""

import contextlib
import io
import itertools
import linecache
import os
import warnings
from collections import Counter
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import adcompiler as ad
from adcompiler._api import tiers
from adcompiler._compiler import pipeline
from adcompiler._jit import outlining
from fuzz import prelude
from fuzz.prelude import Box

_numbers = itertools.count()
_LARGEST = 1e6  # beyond this, a sine's argument has lost too many digits
_STEP = 1e-6
_LONG = 523, 261


class Disagreement(AssertionError):
    pass


class Plan(NamedTuple):
    """The backends on which each derivative is taken. The tape's gradient always is."""

    gradient: tuple[str, ...] = ("numpy", "auto")
    jvp: tuple[str, ...] = ("numpy", "auto")
    pullback: tuple[str, ...] = ()
    hvp: tuple[str, ...] = ()
    other_lengths: bool = False
    long_lengths: bool = False  # enough for tiles and threads
    special_points: bool = False  # arguments of 0, 1 and -1, with many ties


EVERYTHING = Plan(*[("numpy", "auto")] * 4, other_lengths=True)


class Outcome(NamedTuple):
    error: Exception | None
    value: Any
    derivative: Any
    effects: list[Any]


def load(source):
    filename = f"<program {next(_numbers)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    module = {**vars(prelude), "__name__": "program", "__file__": filename}
    exec(compile(source, filename, "exec"), module)
    return module


def members(value):
    if isinstance(value, Box):
        return [value.s, value.v]
    if isinstance(value, tuple | list):
        return [member for part in value for member in members(part)]
    return [value.random() if isinstance(value, np.random.Generator) else value]


def is_float(value):
    return isinstance(value, Box) or np.asarray(value).dtype.kind == "f"


def inner(first, second):
    pairs = zip(members(first), members(second), strict=True)
    return sum(np.sum(np.multiply(a, b, dtype=float)) for a, b in pairs)


def moved(value, direction, step):
    if isinstance(value, Box):
        return Box(moved(value.s, direction.s, step), moved(value.v, direction.v, step))
    if isinstance(value, np.ndarray):
        value += step * direction
        return value
    return type(value)(value + step * direction)


def rounded(value):
    if isinstance(value, Box):
        return Box(rounded(value.s), rounded(value.v))
    if isinstance(value, np.ndarray):
        return np.rint(value, out=value)
    return type(value)(round(value))


class Trial:
    """One program at one pair of lengths. `counts` says what ran, and on which tier."""

    def __init__(self, f, makers, lengths, is_single, counts, is_special=False):
        self.f, self.makers, self.lengths = f, makers, lengths
        self.counts, self.is_special = counts, is_special
        arguments = self.arguments()
        self.argnums = tuple(k for k, argument in enumerate(arguments) if is_float(argument))
        self.directions = [self.arguments(seed=1)[k] for k in self.argnums]
        arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
        self.overlaps = any(np.shares_memory(*two) for two in itertools.combinations(arrays, 2))
        self.is_single = is_single
        self.tolerance, self.nudge = (2e-4, 1e-6) if is_single else (1e-9, 1e-14)

    def arguments(self, seed=0):
        rng = np.random.default_rng([seed, *self.lengths])
        made = dict(zip("nm", self.lengths, strict=True))
        for name, make in self.makers.items():
            made[name] = make(rng, made)
            if self.is_special and not seed and is_float(made[name]):
                made[name] = rounded(made[name])
        return [made[name] for name in self.makers]

    def run(self, way, backend="interpreter", step=0.0):
        arguments, printed = self.arguments(), io.StringIO()
        if step:
            for k, direction in zip(self.argnums, self.directions, strict=True):
                arguments[k] = moved(arguments[k], direction, step)
        prelude.TABLE[:] = 0.4, -0.8, 1.1
        prelude.JOURNAL.truncate(prelude.JOURNAL.seek(0))
        error = value = derivative = None
        with (
            mock.patch.dict(os.environ, ADCOMPILER_BACKEND=backend),
            contextlib.redirect_stdout(printed),
        ):
            try:
                value, derivative = way(arguments)
            except Exception as raised:
                error = raised
        effects = [
            *members(arguments),
            prelude.TABLE.copy(),
            printed.getvalue() + prelude.JOURNAL.getvalue(),
        ]
        return Outcome(error, value, derivative, effects)

    def plain(self, arguments):
        return self.f(*arguments), None

    def gradient(self, arguments):
        return ad.value_and_grad(self.f, self.argnums)(*arguments)

    def jvp(self, arguments):
        tangents = dict(zip(self.argnums, self.directions, strict=True))
        return ad.jvp(self.f, tuple(arguments), tuple(map(tangents.get, range(len(arguments)))))

    def pullback(self, arguments):
        value, back = ad.pullback(self.f, *arguments)
        back(0.5)
        cotangents = back(1.0)
        return value, [cotangents[k] for k in self.argnums]

    def hvp(self, arguments):
        return None, ad.hvp(self.f)(arguments[0], self.directions[0], *arguments[1:])

    def distance(self, found, expected):
        """The largest difference, as a share of the largest member."""
        found, expected = members(found), members(expected)
        scale, worst = 1.0, 0.0
        for a, b in zip(found, expected, strict=True):
            if np.shape(a) != np.shape(b) or (isinstance(b, str) and a != b):
                return np.inf
            if isinstance(b, np.ndarray) and getattr(a, "dtype", None) != b.dtype:
                return np.inf
            if not isinstance(b, str) and np.size(b):
                gaps = np.abs(np.subtract(a, b, dtype=float))
                worst = max(worst, np.max(np.where(np.isnan(gaps), np.inf, gaps)))
                scale = max(scale, np.max(np.abs(b)))
        return worst / scale

    def expect(self, what, found, expected, tolerance=None):
        distance = self.distance(found, expected)
        if distance <= (tolerance or self.tolerance):
            return
        if np.isfinite(distance) and self.rounding_noise() > distance / 30:
            self.counts["comparisons lost to rounding"] += 1
            return
        raise Disagreement(f"{what}: off by {distance:.1e}\n{found}\nis not\n{expected}")

    def rounding_noise(self):
        """How far the results move when the arguments move in their last digits."""
        exact, *others = (self.run(self.gradient, step=k * self.nudge) for k in (0, 1, -1, 2))
        return max(
            np.inf if other.error else self.distance(mine, theirs)
            for other in others
            for mine, theirs in zip(other[1:], exact[1:], strict=True)
        )

    def behaves_as(self, plain, way, backend):
        what, before = f"{way.__name__} on {backend}", self.counts.copy()
        outcome = self.run(way, backend)
        self.counts[what] += 1
        for tier in ("typed", "outlined"):
            self.counts[f"{what}, {tier}"] += self.counts[tier] > before[tier]
        if type(outcome.error) is not type(plain.error):
            message = f"{what}: raises {type(outcome.error).__name__}, not {plain.error!r}"
            raise Disagreement(f"{message}\n{outcome.error}") from outcome.error
        self.expect(f"effects of {what}", outcome.effects, plain.effects)
        if outcome.value is not None:
            self.expect(f"value of {what}", outcome.value, plain.value)
        return outcome.derivative

    def slope(self, measure):
        """By central differences, or None near a kink or where the curvature is too high."""
        samples = [measure(k * _STEP) for k in (-2, -1, 0, 1, 2)]
        if any(sample is None for sample in samples):
            return None
        slopes = np.diff(np.array(samples, float), axis=0) / _STEP
        scale = max(1.0, np.max(np.abs(slopes), initial=0))
        is_smooth = np.all(np.abs(np.diff(slopes, 2, axis=0)) < 1e-6 * scale)
        is_resolved = np.all(np.abs(samples[2]) < 1e3 * scale)
        return (slopes[1] + slopes[2]) / 2 if is_smooth and is_resolved else None

    def check(self, plan):
        plain = self.run(self.plain)
        numbers = [] if plain.error else [plain.value, *plain.effects[:-1]]
        if not all(np.all(np.abs(number) < _LARGEST) for number in numbers):
            self.counts["calls that overflow"] += 1
            return
        self.counts["calls with long arrays"] += self.lengths == _LONG
        self.counts["calls that raise"] += plain.error is not None
        reference = self.behaves_as(plain, self.gradient, "interpreter")
        if not plain.error and not all(np.all(np.abs(g) < _LARGEST) for g in members(reference)):
            if self.slope(lambda step: self.run(self.plain, step=step).value) is None:
                self.counts["calls that overflow"] += 1
                return
        for way in (self.gradient, self.pullback):
            for backend in getattr(plan, way.__name__):
                found = self.behaves_as(plain, way, backend)
                if not plain.error:
                    self.expect(f"{way.__name__} on {backend}", found, reference)
        if not plain.error and not self.overlaps:
            self.check_directions(plan, plain, inner(reference, self.directions))

    def check_directions(self, plan, plain, slope):
        for backend in plan.jvp:
            found = self.behaves_as(plain, self.jvp, backend)
            self.expect(f"jvp on {backend}", found, slope, 10 * self.tolerance)
        if not self.is_single:
            measured = self.slope(lambda step: self.run(self.plain, step=step).value)
            if measured is not None:
                self.counts["finite differences"] += 1
                self.expect("finite differences", slope, measured, 1e-5)
        if plan.hvp:
            reference = self.behaves_as(plain, self.hvp, "interpreter")
            for backend in plan.hvp:
                found = self.behaves_as(plain, self.hvp, backend)
                self.expect(f"hvp on {backend}", found, reference, 100 * self.tolerance)


@contextlib.contextmanager
def watching(counts):
    """Counts the calls that typed code serves."""
    typed, run_loop = tiers.Tiers.typed, outlining._run

    def counted(function, tier):
        def call(*args):
            result = function(*args)
            counts[tier] += result is not None
            return result

        return call

    with (
        mock.patch.object(pipeline, "verifies", True),
        mock.patch.object(tiers.Tiers, "typed", counted(typed, "typed")),
        mock.patch.object(outlining, "_run", counted(run_loop, "outlined")),
        warnings.catch_warnings(action="ignore"),
    ):
        warnings.filterwarnings("error", "the compiler met a fault")
        yield


def judge_function(f, makers, lengths, is_single=False, plan=EVERYTHING, counts=None):
    counts, (n, m) = Counter() if counts is None else counts, lengths
    with watching(counts):
        Trial(f, makers, lengths, is_single, counts).check(plan)
        if plan.special_points:
            Trial(f, makers, lengths, is_single, counts, is_special=True).check(plan)
        for others in [(n + 3, m + 1)] * plan.other_lengths + [_LONG] * plan.long_lengths:
            Trial(f, makers, others, is_single, counts).check(Plan(plan.gradient, jvp=()))
    return counts


def judge(source, plan=EVERYTHING, counts=None):
    module, is_single = load(source), "'f4'" in source or "float32" in source
    described = module["f"], module["ARGUMENTS"], module["LENGTHS"]
    return judge_function(*described, is_single, plan, counts)
