"""What the table of rules cannot say about SciPy, and other packages through their source."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, optimize, special, stats

import adcompiler as ad
from adcompiler.testing import check_grads

RNG = np.random.default_rng(0)
X = np.column_stack([np.ones(12), RNG.normal(size=(12, 2))])
COUNTS = RNG.poisson(1.5, 12)
BETA = np.array([0.2, -0.3, 0.4])


def test_rosen():
    x = np.array([0.5, -1.0, 2.0, 0.3])
    np.testing.assert_allclose(ad.grad(optimize.rosen)(x), optimize.rosen_der(x), rtol=1e-13)
    np.testing.assert_allclose(ad.hessian(optimize.rosen)(x), optimize.rosen_hess(x), rtol=1e-13)


@pytest.mark.parametrize("name", ["Logit", "Probit", "Poisson", "OLS", "GLM", "NegativeBinomial"])
def test_a_statsmodels_likelihood(name):
    sm = pytest.importorskip("statsmodels.api")
    model = getattr(sm, name)(COUNTS > 1 if name.endswith("it") else COUNTS, X)
    parameters = np.append(BETA, 0.5) if name == "NegativeBinomial" else BETA
    check_grads(model.loglike, (parameters,))


@pytest.mark.parametrize("name", ["RBF", "Matern", "RationalQuadratic", "ExpSineSquared"])
def test_a_scikit_learn_kernel(name):
    kernels = pytest.importorskip("sklearn.gaussian_process.kernels")

    def covariance(scale, points):
        return (scale * getattr(kernels, name)(scale) + kernels.WhiteKernel(scale))(points)

    check_grads(covariance, (0.8, X[:4, 1:]))


@pytest.mark.parametrize("name", ["rbf_kernel", "polynomial_kernel", "cosine_similarity"])
def test_a_scikit_learn_pairwise_function(name):
    function = getattr(pytest.importorskip("sklearn.metrics.pairwise"), name)
    check_grads(function, (X[:3], X[3:7]))


def test_a_root_is_followed_through_a_cache():
    class Model:
        def __init__(self, p):
            self.p = p

        @functools.cached_property
        def target(self):
            return self.p**3

        def residual(self, x):
            return x * x - self.target

    slope = ad.grad(lambda p: optimize.brentq(Model(p).residual, 0, 100))(4.0)
    assert slope == pytest.approx(3.0, rel=1e-10)


@pytest.mark.filterwarnings("ignore:The iteration is not making good progress")
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda p: optimize.fsolve(lambda x: x * x + p, 1.0)[0], "did not converge"),
        (lambda p: optimize.brentq(lambda x: x**3 - (p - 2), -1, 1), "singular"),
        (lambda p: linalg.eig(p * np.eye(2), left=True)[0][0].real, "'left'"),
        (lambda p: linalg.solve_discrete_are(p, 1, 1, 1, s=1)[0, 0], "'s'"),
    ],
)
def test_refusals_name_the_line(function, message):
    with pytest.raises(ad.UnsupportedError, match=rf"test_scipy.py:\d+.*{message}"):
        ad.grad(function)(2.0)


@pytest.mark.parametrize("function", [linalg.inv, linalg.cholesky, linalg.cho_factor])
def test_bad_matrices_raise_as_in_scipy(function):
    gradient = ad.grad(lambda a: np.sum(function(a)[0]))
    with pytest.raises(np.linalg.LinAlgError):
        gradient(np.ones((2, 2)))
    with pytest.raises(ValueError, match="infs or NaNs"):
        gradient(np.full((2, 2), np.nan))


def test_a_constant_that_scipy_overwrites_was_saved_first():
    def loss(x):
        a = np.asfortranarray([[4.0, 2], [2, 5]])
        total = np.sum(a * x)
        linalg.cholesky(a, overwrite_a=True)
        return total

    assert ad.grad(loss, backend="numpy")(np.ones((2, 2))).tolist() == [[4, 2], [2, 5]]


@pytest.mark.parametrize(
    ("density", "shapes"),
    [
        *[(d.logpdf, ()) for d in (stats.norm, stats.cauchy, stats.expon, stats.halfnorm)],
        *[(d.logpdf, ([-1, 0.5, 1, 2],)) for d in (stats.gamma, stats.lognorm)],
        (stats.beta.logpdf, ([-1, 0.5, 1, 2], 1.5)),
        *[(method, ()) for method in (stats.norm.pdf, stats.norm.cdf, stats.norm.sf)],
    ],
)
def test_densities_agree_with_scipy_at_the_edges(density, shapes):
    x = np.array([-np.inf, -1, 0, 0.5, 1, 2, np.nan])[:, None, None]
    scale = np.array([[-1.0], [1.0]])
    with np.errstate(all="ignore"):
        value, _ = ad.pullback(density, x, *shapes, 0, scale)
        np.testing.assert_allclose(value, density(x, *shapes, 0, scale), rtol=1e-13)


def test_special_functions_keep_a_loop_native():
    def loss(x):
        total = 0.0
        for v in x:
            total += special.erf(v) + special.expit(v) + special.gammaln(v) + special.digamma(v)
            total += special.xlogy(v, v) + special.betaln(v, 2.0) + special.logit(v)
            total += special.log_expit(v) + special.ndtr(v) + special.logsumexp(v * x)
            total += special.softmax(v * x)[0] + ad.nn.log_softmax(ad.nn.relu(v * x))[0]
            total += stats.norm.logpdf(v, 0.2, v) + stats.gamma.logpdf(v, 2.0, scale=v)
            total += stats.poisson.logpmf(2, v)
        return total

    check_grads(loss, (np.array([0.2, 0.5, 0.9]),), backend="native")


def test_scipy_can_be_imported_first():
    script = "import scipy.optimize, scipy.stats, adcompiler as ad; ad.grad(scipy.special.erf)(0.0)"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
