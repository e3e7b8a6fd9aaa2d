"""Judges two orders of derivative at zeros, ones and ties, where random points never land.

Run `python -m fuzz.special_points FIRST_SEED LAST_SEED [BACKEND ...]` from `tests/`. Each program
is also run in mpmath, whose one-sided differences resolve a limit at the edge of a domain. A
derivative must be right or flagged, never flagged where each step is smooth, and at a kink alike on
all tiers.
"""

import os
import random
import sys
import warnings
from types import SimpleNamespace
from unittest import mock

import mpmath
import numpy as np

import adcompiler as ad
from fuzz.expressions import SLOT, table
from fuzz.judge import load

BACKENDS = "interpreter", "numpy", "auto"
LEAVES = {
    "S": table("4: x[0] ;; 3: x[1] ;; 2: x[2] ;; 2: s ;; v[1] ;; (x[0] - x[1]) ;; (1 - x[2])"),
    "V": table("4: x ;; 2: v ;; x[::-1] ;; (x - x[0]) ;; (1 - x)"),
}
_ELEMENTWISE = """
    3: (X * X) ;; 2: (X + X) ;; 2: (X - X) ;; (X * {S}) ;; 3: X ** 2 ;; X ** 3 ;; X ** 1.5
    3: np.sqrt(X) ;; 2: np.abs(X) ;; np.hypot(X, X) ;; 2: np.cos(X) ;; np.sin(X) ;; 2: np.exp(-X)
    np.log(X) ;; np.log1p(X) ;; np.arccos(X) ;; np.cbrt(X) ;; np.tanh(X) ;; (X / (3 + X))
    np.maximum(X, 0.37) ;; np.maximum(X - 0.37, 0) ;; np.where(X > 0.37, X, X) ;; (0 * X)
    np.logaddexp(np.log(X), X) ;; np.arctan2(X, X) ;; (2 + X) ** X
"""
BRANCHES = {
    "S": table(_ELEMENTWISE.replace("X", "{S}"))
    + table("""
        4: np.sum({V}) ;; 3: ({V} @ {V}) ;; 3: np.linalg.norm({V}) ;; 2: np.std({V}) ;; np.var({V})
        2: np.prod({V}) ;; 2: {V}[1] ;; (MASK @ {V}) ;; ({S} if {S} > 0.37 else {S})
    """),
    "V": table(_ELEMENTWISE.replace("X", "{V}"))
    + table("2: (MASK * {V}) ;; np.cumsum({V}) ;; np.cumprod({V}) ;; np.array([{S}, {S}, {S}])"),
}
STATEMENTS = table("""
    2: s = {S} ;; 2: v = {V} ;; v[0] = {S} ;; v[1] *= {S} ;; pass
    for i in range(3): s = s + v[i] * {S} ;; for i in range(2): v = 0.5 * {V}
""")
_STEP = mpmath.mpf(10) ** -40


def program(rng):
    def fill(template, depth):
        return SLOT.sub(lambda slot: expression(slot[1], depth), template)

    def expression(kind, depth):
        is_leaf = not depth or rng.random() < 0.15
        return (
            f"({fill(rng.choice((LEAVES if is_leaf else BRANCHES)[kind]), depth - 1)})"
            if not is_leaf
            else rng.choice(LEAVES[kind])
        )

    lines = [
        "s, v = x[2], 1 * x",
        fill(rng.choice(STATEMENTS), 2),
        "v = 1 * v",
        fill("return {S}", 3),
    ]
    return "MASK = np.array([1.0, 0.0, 2.0])\ndef f(x):\n" + "".join(f"    {x}\n" for x in lines)


class Exact:
    """The program in mpmath. `is_smooth` tells whether each step so far has been."""

    def __init__(self, source):
        self.is_at_kink = self.touches_kink = self.is_at_edge = False
        names = "sin cos exp tanh".split()
        functions = {name: self.mapped(getattr(mpmath, name)) for name in names}
        size = self.kinked(mpmath.sqrt)
        stand_in = SimpleNamespace(
            **functions,
            **{name: getattr(np, name) for name in "sum prod cumsum cumprod".split()},
            array=lambda items: np.array([mpmath.mpf(item) for item in items]),
            where=lambda *args: np.where(*args)[()],
            sqrt=self.mapped(mpmath.sqrt, 0),
            abs=self.kinked(abs),
            log=self.mapped(mpmath.log, 0),
            log1p=self.mapped(mpmath.log1p, -1),
            arccos=self.mapped(mpmath.acos, 1, -1),
            cbrt=self.mapped(lambda a: mpmath.sign(a) * mpmath.cbrt(abs(a)), 0),
            hypot=lambda a, b: size(a * a + b * b),
            arctan2=self.mapped(mpmath.atan2, 0, count=2),
            maximum=self.mapped(lambda a, b: max(a, mpmath.mpf(b)), count=2),
            logaddexp=self.mapped(lambda a, b: mpmath.log(mpmath.exp(a) + mpmath.exp(b)), count=2),
            var=_variance,
            std=lambda a: size(_variance(a)),
            linalg=SimpleNamespace(norm=lambda a: size(a @ a)),
        )
        module = {"np": stand_in}
        exec(source, module)
        self.f = module["f"]
        self.is_smooth = "** 1.5" not in source  # an operator cannot be watched

    def mapped(self, function, *rough, count=1):
        def apply(*args):
            if not all(isinstance(x, mpmath.mpf | int | float) and x == x for x in args):
                return mpmath.nan
            self.is_smooth &= all(abs(args[0] - point) > 1e-9 for point in rough)
            result = function(*args)
            return result if isinstance(result, mpmath.mpf) else mpmath.nan

        return np.frompyfunc(apply, count, 1)

    def kinked(self, function):
        def apply(a):
            result = function(a)
            self.is_at_kink |= result == 0
            self.touches_kink |= 0 < abs(result) < _STEP**1.2
            return result

        return self.mapped(apply, 0)

    @property
    def follows_convention(self):
        """A slope of 0 at a kink is promised, even where the function keeps to one side of it."""
        return self.is_at_kink and (self.touches_kink or self.is_at_edge)

    def value(self, x):
        try:
            y = self.f(x)
        except (TypeError, ZeroDivisionError):
            return None
        return y if isinstance(y, mpmath.mpf) and mpmath.isfinite(y) else None

    def measured(self, x, rng):
        """Directions that stay in the domain, each with the slopes along it."""
        start = np.array([mpmath.mpf(item) for item in x])
        if (y := self.value(start)) is None:
            return []
        signs = [1 - 2 * np.array(corner) for corner in np.ndindex(2, 2, 2)]
        signs = [
            s for s in signs if self.value(start + s * rng.uniform(0.2, 1, 3) * _STEP) is not None
        ]
        self.is_at_edge = len(signs) < 8
        drawn = [s * rng.uniform(0.2, 1, 3) for s in (signs * 12)[:12]]
        return [(d, found) for d in drawn if (found := self.slopes(start, y, d))]

    def slopes(self, start, at_start, direction):
        """The first two derivatives on one side, or None if the domain does not reach there."""
        y = [self.value(start + direction * (k * _STEP)) for k in (1, 2)]
        if any(sample is None for sample in y):
            return None
        y.insert(0, at_start)
        return float((y[1] - y[0]) / _STEP), float((y[2] - 2 * y[1] + y[0]) / _STEP**2)


def _variance(a):
    return np.sum((a - np.sum(a) / len(a)) ** 2) / len(a)


def flagged(derivative, backend):
    """What `derivative()` gives, and whether it warns."""
    with (
        mock.patch.dict(os.environ, ADCOMPILER_BACKEND=backend),
        warnings.catch_warnings(record=True, action="ignore") as caught,
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("always", ad.GradientWarning)
        warnings.filterwarnings("error", "the compiler met a fault")
        return derivative(), bool(caught)


def _fitted(features, measured):
    """Whether one linear map gives all the measurements, as it does if there is a derivative."""
    if len(measured) < features.shape[1] + 2 or not np.all(np.abs(measured) < 1e6):
        return False
    return np.allclose(features @ np.linalg.lstsq(features, measured)[0], measured, atol=1e-7)


def faults(seed, backends=BACKENDS):
    """None if the function has no derivative at its point."""
    rng = random.Random(seed)
    source, x = program(rng), np.array(rng.choices([0.0, 0.0, 0.0, 1.0, 1.0, -1.0, 0.5], k=3))
    exact, f = Exact(source), load(source)["f"]
    with mpmath.workdps(200):
        pairs = exact.measured(x, np.random.default_rng(seed))
    if not pairs or not np.isfinite(flagged(lambda: f(x), "auto")[0]):
        return None
    directions, slopes = map(np.array, zip(*pairs, strict=True))
    if not _fitted(directions, slopes[:, 0]):
        return None
    squares = np.einsum("ni,nj->nij", directions, directions)
    ways = {
        "grad": (lambda: directions @ ad.grad(f)(x), slopes[:, 0]),
        "jvp": (lambda: ad.jvp(f, (x,), (directions[0],))[1], slopes[0, 0]),
    }
    if _fitted(squares[:, *np.triu_indices(3)], slopes[:, 1]):
        ways["hessian"] = lambda: np.sum(squares * ad.hessian(f)(x), (1, 2)), slopes[:, 1]
    found = []
    for way, (derivative, expected) in ways.items():
        for backend in backends:
            result, warns = flagged(derivative, backend)
            if exact.follows_convention and backend == backends[0]:
                expected = expected if warns else result
            if warns and exact.is_smooth:
                found.append(f"{way} on {backend} warns at a smooth point")
            elif not warns and not np.allclose(result, expected, 1e-6, 1e-7, equal_nan=True):
                found.append(
                    f"{way} on {backend} is {np.ravel(result)[0]}, not {np.ravel(expected)[0]:.6g}"
                )
    return [f"{seed} at {x}: {'; '.join(found)}\n{source}"] if found else []


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]), int(sys.argv[2]) + 1)
    judged = 0
    for seed in seeds:
        if (found := faults(seed, sys.argv[3:] or BACKENDS)) is not None:
            judged += 1
            print(*found, end="", flush=True)
    print(f"{judged} of {len(seeds)} programs have a derivative, and were judged")
