"""Draws with differentiated parameters. Each call starts from the same seed."""

import numpy as np
from numpy.random import Generator, RandomState
from rule_table import Case, Draw, definite, positive

from adcompiler._library.numpy.random import drawn_with

DOUBLE = (np.float64,)
ABOVE = Draw((3,), 2, 3)


def of_both(*names):
    return [getattr(kind, name) for kind in (Generator, RandomState) for name in names]


def seeded(f, *arguments, **options):
    """The next draw is added, to show that the generator is left as the plain call leaves it."""
    is_new = f.__qualname__.startswith("Generator")
    rng = np.random.default_rng(3) if is_new else RandomState(3)
    return getattr(rng, f.__name__)(*arguments, **options) + rng.random()


def shuffled(f, a, kind):
    a = kind(a * a)
    rng = np.random.default_rng(3) if f is Generator.shuffle else RandomState(3)
    rng.shuffle(a)
    return a


LOCATED = of_both("normal", "laplace", "logistic", "gumbel", "lognormal")
CASES = [
    Case(LOCATED, (2, 1), positive(3), size=[None, (4, 2, 3)], call=seeded),
    Case(of_both("normal", "lognormal", "uniform"), Draw((), -2, 0), positive(), call=seeded),
    Case(of_both("uniform"), (2, 1), ABOVE, call=seeded),
    Case(RandomState.uniform, ABOVE, (3,), call=seeded),
    Case(of_both("exponential", "rayleigh"), positive(), size=[None, 3], call=seeded),
    Case(of_both("gamma"), 2.5, positive(3), call=seeded),
    Case(of_both("permutation"), (5, 2), call=seeded),
    Case(Generator.permutation, (2, 5), axis=1, call=seeded),
    Case(of_both("shuffle"), (5, 2), kind=[np.array, list], call=shuffled),
    Case(of_both("choice"), (5,), size=[None, 3], replace=[True, False], call=seeded),
    Case(Generator.choice, (2, 3), 4, p=np.array([0.2, 0.3, 0.5]), axis=1, call=seeded),
    Case(
        of_both("multivariate_normal"), (2,), np.eye(2) + 0.3, 3, call=seeded, covers=[drawn_with]
    ),
    Case(
        Generator.multivariate_normal,
        (2,),
        definite(2, 2),
        size=[None, 3],
        method="cholesky",
        call=seeded,
        dtypes=DOUBLE,
    ),
]
