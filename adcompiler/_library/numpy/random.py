"""Draws whose parameters only shift, stretch or supply what the generator would draw anyway.

Each takes the same numbers from the generator as the plain call does.
"""

from typing import Any

import numpy as np

from adcompiler._errors import Refusal
from adcompiler._library.engine import constant
from adcompiler._library.helpers import present
from adcompiler._library.registry import composite, declare, primitive


def _size(size: Any, *parameters: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(x) for x in parameters])
    if size is None:
        return shape or None
    np.full(size, np.zeros(shape, bool))  # raises if they do not fit
    return size


def _moved(draw: Any, location: Any, scale: Any) -> Any:
    if np.any(np.signbit(scale) & ~np.isnan(scale)):
        raise ValueError("the scale is negative")
    moved = np.asarray(location, np.float64) + np.asarray(scale, np.float64) * draw
    return moved if np.ndim(draw) else float(moved)


def _located(standard: Any) -> Any:
    def draw(self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _moved(standard(self, _size(size, loc, scale)), loc, scale)

    return draw


def _scaled(standard: Any) -> Any:
    def draw(self: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _moved(standard(self, _size(size, scale)), 0.0, scale)

    return draw


def _laplace(self: Any, size: Any) -> Any:
    u = self.random(size)
    return np.where(u < 0.5, 1, -1) * np.log(np.where(u < 0.5, u + u, 2 - u - u))


def _logistic(self: Any, size: Any) -> Any:
    u = self.random(size)
    return np.log(u / (1 - u))


def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = np.asarray(high, np.float64) - np.asarray(low, np.float64)
    if not np.all(np.isfinite(width)):
        raise OverflowError("the range is not finite")
    draw = self.random(_size(size, width))
    # Only the older generator takes bounds in either order.
    sign = np.where(width < 0, -1, 1) if isinstance(self, np.random.RandomState) else 1
    return _moved(draw * sign if np.ndim(draw) else float(draw * sign), low, width * sign)


def lognormal(self: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    logarithm = self.normal(mean, sigma, size)
    return np.exp(logarithm) if np.ndim(logarithm) else float(np.exp(logarithm))


def gamma(self: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    return _moved(self.standard_gamma(shape, _size(size, shape, scale)), 0.0, scale)


def drawn_with(draws: Any, cov: Any) -> Any:
    return draws


def _covariance_vjp(g: Any, y: Any, draws: Any, cov: Any) -> Any:
    raise Refusal(
        "cannot differentiate multivariate_normal's draws with respect to the covariance",
        "Call a Generator's with method='cholesky', or multiply standard draws by a factor.",
    )


primitive(drawn_with, None, _covariance_vjp, result=lambda draws, cov: draws, may_alias=True)


def multivariate_normal(self: Any, mean: Any, cov: Any, size: Any = None, **options: Any) -> Any:
    if options.get("method") != "cholesky":
        centred = self.multivariate_normal(np.zeros(np.shape(mean)), constant(cov), size, **options)
        return mean + drawn_with(centred, cov)
    np.random.default_rng(0).multivariate_normal(constant(mean), constant(cov), **options)
    sizes = () if size is None else np.atleast_1d(size).tolist()
    factor = np.linalg.cholesky(np.asarray(cov, np.float64))
    return mean + self.standard_normal((*sizes, len(mean))) @ factor.T


def permutation(self: Any, x: Any, axis: int = 0) -> Any:
    if np.ndim(x) == 0:
        return self.permutation(x)
    return np.take(x, self.permutation(np.shape(x)[axis]), axis)


def shuffle(self: Any, x: Any, axis: int = 0) -> None:
    if isinstance(x, np.ndarray):
        x[...] = permutation(self, x, axis)
    else:
        for position, member in enumerate([x[k] for k in self.permutation(len(x))]):
            x[position] = member


def choice(
    self: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None, **options: Any
) -> Any:
    """The probabilities only decide which elements are taken."""
    axis, p = options.pop("axis", 0), None if p is None else constant(p)
    if np.ndim(a) == 0:
        return self.choice(int(a), size, replace, p, **options)
    return np.take(a, self.choice(np.shape(a)[axis], size, replace, p, **options), axis)


def _drawn(names: str, kind: Any, is_vector: bool = False) -> Any:
    """Declares the result of a method with these parameters before `size`. One draw is a `kind`."""
    parameters = tuple(names.split())

    def result(self: Any, *args: Any, **options: Any) -> Any:
        given = dict(zip((*parameters, "size"), args, strict=False)) | options
        shapes = [np.shape(given[name]) for name in parameters if given.get(name) is not None]
        size, dtype = given.get("size"), given.get("dtype", kind)
        if is_vector:
            stack = () if size is None else np.zeros(size, bool).shape
            return np.zeros((*stack, shapes[-1][-1]), dtype)
        shape = np.broadcast_shapes(*shapes) if size is None else size
        return dtype(0) if size is None and not shape else np.zeros(shape, dtype)

    return result


_DEFINITIONS = {
    "normal": _located(lambda self, size: self.standard_normal(size)),
    "laplace": _located(_laplace),
    "logistic": _located(_logistic),
    "gumbel": _located(lambda self, size: -np.log(-np.log(1 - self.random(size)))),
    "exponential": _scaled(lambda self, size: self.standard_exponential(size)),
    "rayleigh": _scaled(lambda self, size: np.sqrt(2 * self.standard_exponential(size))),
    **{f.__name__: f for f in (uniform, lognormal, gamma, permutation, shuffle, choice)},
    "multivariate_normal": multivariate_normal,
}
_RESULTS = {
    "integers": _drawn("low high", np.int64),
    "randint": _drawn("low high", int),
    "poisson": _drawn("lam", int),
    "binomial": _drawn("n p", int),
    "negative_binomial": _drawn("n p", int),
    "geometric": _drawn("p", int),
    "beta": _drawn("a b", float),
    "standard_gamma": _drawn("shape", float),
    "standard_cauchy": _drawn("", float),
    "triangular": _drawn("left mode right", float),
    "vonmises": _drawn("mu kappa", float),
    **dict.fromkeys(["standard_t", "chisquare"], _drawn("df", float)),
    **dict.fromkeys(["weibull", "pareto"], _drawn("a", float)),
    "dirichlet": _drawn("alpha", float, is_vector=True),
    "multinomial": _drawn("n pvals", int, is_vector=True),
    "multivariate_normal": _drawn("mean cov", float, is_vector=True),
    "permutation": lambda self, x: np.zeros(x, int),
    "choice": lambda self, a, size=None, *args, **options: (
        0 if size is None else np.zeros(size, int)
    ),
}

for _kind in (np.random.Generator, np.random.RandomState):
    for _name, _draw in _DEFINITIONS.items():
        composite(getattr(_kind, _name), writes=(1, "x") if _draw is shuffle else (0, "self"))(
            _draw
        )
    for _name, _result in _RESULTS.items():
        declare(*present(_kind, _name), result=_result)
