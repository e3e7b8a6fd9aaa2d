"""The distributions that have definitions agree with SciPy everywhere, and in every spelling."""

import itertools
import os

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import adcompiler as ad
from adcompiler._library.scipy.stats import continuous, discrete, families  # noqa: F401
from adcompiler.testing import check_grads

IS_FULL = bool(os.environ.get("FULL_RULE_TABLE"))  # otherwise only a sample is compiled
INF, NAN = np.inf, np.nan
POINTS = [-INF, -30, -1, 0, 1e-6, 0.25, 1, 1.5, 2, 3, 20, INF, NAN]
SHAPES = [-1, 0, 0.5, 1, 3, NAN]
EVERY = sorted(families.DEFINED, key=lambda distribution: distribution.name)
SAMPLE = [stats.t, stats.binom]


def grid(distribution):
    """Points, shapes, locations and scales, valid or not."""
    scales = [] if isinstance(distribution, stats.rv_discrete) else [[1, 2, 0, -1]]
    axes = (
        POINTS,
        *[SHAPES + [INF] * (distribution in (stats.t, stats.truncnorm))] * distribution.numargs,
        [0, 1],
        *scales,
    )
    return np.array(list(itertools.product(*axes)), float).T.copy()


def check_values(distribution, backend):
    columns, names = grid(distribution), families.DEFINED[distribution]
    count, methods = len(columns), tuple(getattr(distribution, name) for name in names)

    def values(columns):
        return [method(*[columns[k] for k in range(count)]) for method in methods]

    with np.errstate(all="ignore"):
        _, found = ad.grad(lambda x: (0.0, values(x)), has_aux=True, backend=backend)(columns)
        expected = values(columns)
    for name, ours, theirs in zip(names, found, expected, strict=True):
        # At an infinite point some of SciPy's formulas subtract inf from inf, and some of its
        # logarithms are taken of a number that has underflowed.
        is_judged = ~(np.isinf(columns[0]) & np.isnan(theirs)) & ~(np.isinf(theirs) & (ours < -700))
        is_wrong = is_judged & ~np.isclose(ours, theirs, 1e-9, 1e-15, equal_nan=True)
        assert not is_wrong.any(), (
            name,
            np.vstack([columns, ours, theirs]).T[is_wrong][:3].tolist(),
        )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("distribution", EVERY, ids=lambda d: d.name)
def test_values_on_the_tape(distribution, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    check_values(distribution, "auto")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("distribution", EVERY if IS_FULL else SAMPLE, ids=lambda d: d.name)
def test_values_in_native_code(distribution):
    check_values(distribution, "native")


def log_posterior(distribution):
    """A sum over all its methods, and a point at which that is smooth."""
    is_discrete = isinstance(distribution, stats.rv_discrete)
    methods = tuple(getattr(distribution, name) for name in families.DEFINED[distribution])
    shapes = INSIDE.get(distribution, (1.7, 2.6)[: distribution.numargs])
    trials = (6,) * (distribution in (stats.binom, stats.betabinom))
    counts, count = np.array([0, 1] if distribution is stats.bernoulli else [1, 4]), len(shapes)

    def total(p):
        given = [p[k] for k in range(count)]
        x = (
            counts
            if is_discrete
            else p[-2] * np.array([1.1, 1.4]) + p[-3] * (distribution is stats.pareto)
        )
        moved = () if is_discrete else (p[-3], p[-1])
        found = 0.0
        for k, method in enumerate(methods):
            values = method(x, *trials, *given, *moved)
            found += (k + 1) * np.sum(np.where(np.isfinite(values), values, 0))
        return found

    return total, np.array([*shapes, *[0.6, 1.1, 0.97] * (not is_discrete)])


INSIDE = dict.fromkeys([stats.bernoulli, stats.binom, stats.geom], (0.3,))
INSIDE |= {stats.nbinom: (2.5, 0.4), stats.betabinom: (1.7, 2.6), stats.truncnorm: (-0.5, 2.0)}
INSIDE |= {stats.genextreme: (0.0,), stats.genpareto: (0.0,), stats.loguniform: (0.2, 3.0)}


@pytest.mark.parametrize("distribution", EVERY, ids=lambda d: d.name)
def test_derivatives(distribution, monkeypatch):
    total, p = log_posterior(distribution)
    if IS_FULL or distribution is stats.geom:
        monkeypatch.setenv("ADCOMPILER_BACKEND", "native")
        direction = np.cos(np.arange(len(p)))
        gradient, step = ad.grad(total), 1e-6 * direction
        change = (gradient(p + step) - gradient(p - step)) / 2e-6
        assert_allclose(ad.hvp(total)(p, direction), change, rtol=1e-6, atol=1e-7)
        assert_allclose(ad.jvp(total, (p,), (direction,))[1], gradient(p) @ direction, atol=1e-12)
        assert_allclose(
            gradient(p) @ direction, (total(p + step) - total(p - step)) / 2e-6, 1e-6, 1e-7
        )
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    check_grads(total, [p], modes=("reverse",), order=2 if IS_FULL else 1)


PRIOR, COUNTS, log_gamma = stats.gamma(2.0, scale=3), stats.poisson(mu=2.5), stats.gamma.logpdf
COVARIANCE, DATA = np.array([[2.0, 0.5], [0.5, 1.0]]), np.array([[0.3, -1.0], [1.0, 2.0], [0, 0]])
NORMAL, HEAVY = (
    stats.multivariate_normal([0, 1], COVARIANCE),
    stats.multivariate_t(None, COVARIANCE, 4),
)
SIMPLEX = stats.dirichlet([1.5, 2.0, 3.0])


def frozen_outside(p):
    return PRIOR.logpdf(p[0]) + PRIOR.sf(p[1]) + p[0] * COUNTS.logcdf(3) + log_gamma(p[0], a=p[1])


def frozen_inside(p):
    total = 0.0
    for k in range(12):
        total += stats.norm(p[0], scale=p[1]).logcdf(0.1 * k) + stats.nbinom(3 * p[1], p[0]).logpmf(
            k
        )
    return total


def multivariate(p):
    total = stats.multivariate_normal.logpdf(DATA, p, COVARIANCE * p[1]).sum()
    total += stats.multivariate_normal.pdf(DATA[:, 0], p[0], p[1]).sum()
    total += stats.multivariate_t.logpdf(DATA[0], p, shape=p, df=9 * p[0])
    return total + stats.dirichlet.logpdf(p, np.array([p[0], 2.0, 3.0]))


def multivariate_frozen(p):
    total = NORMAL.logpdf(p) + HEAVY.pdf(DATA * p).sum() + SIMPLEX.pdf(p)
    total += stats.multivariate_normal(p, cov=p[0]).logpdf(DATA).sum()
    total += stats.multivariate_t(p, COVARIANCE, df=9 * p[1]).logpdf(DATA[1])
    return total + stats.dirichlet(p).logpdf(np.array([[0.2, 0.5], [0.8, 0.5]])).sum()


@pytest.mark.parametrize("f", [frozen_outside, frozen_inside, multivariate, multivariate_frozen])
def test_every_spelling_is_native(f):
    p = np.array([0.3, 0.45])
    value, gradient = ad.value_and_grad(f, backend="native")(p)
    assert_allclose(value, f(p), rtol=1e-13)
    steps = 1e-6 * np.eye(2)
    assert_allclose(gradient, [(f(p + h) - f(p - h)) / 2e-6 for h in steps], rtol=1e-7)


def test_a_frozen_distribution_may_be_replaced(monkeypatch):
    gradient = ad.grad(lambda x: PRIOR.logpdf(x), backend="native")
    assert_allclose(gradient(1.0), 1 - 1 / 3)
    monkeypatch.setitem(globals(), "PRIOR", stats.chi2(2.0, scale=3))
    assert_allclose(gradient(1.0), -1 / 6)


def test_a_frozen_distribution_that_is_returned_is_whole():
    def model(mean):
        frozen = stats.expon(mean)
        return frozen.logpdf(2.0), frozen

    slope, frozen = ad.grad(model, has_aux=True)(1.0)
    assert (slope, frozen.a, frozen.mean()) == (1, 0, 2) and frozen.dist is not stats.expon


@pytest.mark.parametrize(
    ("f", "error"),
    [
        (
            lambda s: stats.multivariate_normal.logpdf([0, 0], cov=np.diag([1, s])),
            np.linalg.LinAlgError,
        ),
        (lambda s: stats.multivariate_t.logpdf(1.0, df=-s), ValueError),
        (lambda s: stats.dirichlet.logpdf([s, 0.5], [1.0, 2.0]), ValueError),
        (lambda s: stats.gamma.logpdf(s, scale=2.0), TypeError),
        (lambda s: stats.norm.logpdf(s, 0.0, loc=1.0), TypeError),
        (lambda s: (stats.gamma(scale=s), s)[1], TypeError),
    ],
)
def test_what_scipy_rejects_is_rejected(f, error):
    with pytest.raises(error):
        f(1e-12)
    with pytest.raises(error):
        ad.grad(f)(1e-12)


def test_a_distribution_with_no_formula_escapes_alone():
    def f(p):
        return stats.exponnorm.ppf(0.4, p[0]) + stats.norm.logpdf(p[1])

    gradient = ad.grad(f, backend="numpy")
    check_grads(f, [np.array([1.5, 0.2])], modes=("reverse",), order=1)
    assert "ppf" in gradient.explain(np.array([1.5, 0.2])).fallbacks[0][2]
