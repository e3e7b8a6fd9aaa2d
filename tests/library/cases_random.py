"""Draws with differentiated parameters. Each call starts from the same seed."""

import numpy as np
from numpy.random import Generator, RandomState
from rule_table import CALLED_BACK, NATIVE, Case, Draw, definite, positive

from adcompiler._library.numpy.random import drawn_with

DOUBLE = (np.float64,)
OF_GENERATOR = tuple(f for name, f in vars(Generator).items() if name[0] != "_" and callable(f))
ABOVE = Draw((3,), 2, 3)


def of_both(*names):
    return [getattr(kind, name) for kind in (Generator, RandomState) for name in names]


def seeded(f, *arguments, **options):
    """The next draw is added, to show that the generator is left as the plain call leaves it."""
    rng = np.random.default_rng(3) if f in OF_GENERATOR else RandomState(3)
    return f(rng, *arguments, **options) + rng.random()


def shuffled(f, a, kind):
    a = kind(a * a)
    rng = np.random.default_rng(3) if f is Generator.shuffle else RandomState(3)
    rng.shuffle(a)
    return a


LOCATED = of_both("normal", "laplace", "logistic", "gumbel", "lognormal")
CASES = [
    Case(LOCATED, (2, 1), positive(3), size=[None, (4, 2, 3)], call=seeded, tier=NATIVE),
    Case(
        of_both("normal", "lognormal", "uniform"),
        Draw((), -2, 0),
        positive(),
        call=seeded,
        tier=NATIVE,
    ),
    Case(of_both("uniform"), (2, 1), ABOVE, call=seeded, tier=NATIVE),
    Case(RandomState.uniform, ABOVE, (3,), call=seeded, tier=NATIVE),
    Case(of_both("exponential", "rayleigh"), positive(), size=[None, 3], call=seeded, tier=NATIVE),
    Case(of_both("gamma"), 2.5, positive(3), call=seeded, tier=NATIVE),
    Case(of_both("permutation"), (5, 2), call=seeded, tier=NATIVE),
    Case(Generator.permutation, (2, 5), axis=1, call=seeded, tier=NATIVE),
    Case(of_both("shuffle"), (5, 2), kind=[np.array, list], call=shuffled, tier=NATIVE),
    Case(of_both("choice"), (5,), size=[None, 3], replace=[True, False], call=seeded, tier=NATIVE),
    Case(
        Generator.choice, (2, 3), 4, p=np.array([0.2, 0.3, 0.5]), axis=1, call=seeded, tier=NATIVE
    ),
    Case(
        of_both("multivariate_normal"),
        (2,),
        np.eye(2) + 0.3,
        3,
        call=seeded,
        covers=[drawn_with],
        tier=CALLED_BACK,
    ),
    Case(
        Generator.multivariate_normal,
        (2,),
        definite(2, 2),
        size=[None, 3],
        method="cholesky",
        call=seeded,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
]
