"""Draws whose parameters only shift, stretch or supply what the generator would draw anyway.

Each takes the same numbers from the generator as the plain call does.
"""

from typing import Any

import numpy as np

from adcompiler._errors import Refusal
from adcompiler._library.engine import constant
from adcompiler._library.registry import composite, mutates, primitive


def _size(size: Any, *parameters: Any) -> Any:
    shape = np.broadcast_shapes(*[np.shape(x) for x in parameters])
    if size is None:
        return shape or None
    np.broadcast_to(np.empty(shape, bool), size)  # raises if they do not fit
    return size


def _moved(draw: Any, location: Any, scale: Any) -> Any:
    if np.any(np.signbit(scale) & ~np.isnan(scale)):
        raise ValueError("the scale is negative")
    moved = np.asarray(location, np.float64) + np.asarray(scale, np.float64) * draw
    return moved if isinstance(draw, np.ndarray) else float(moved)


def _located(method: Any) -> Any:
    def draw(self: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return _moved(method(self, 0.0, 1.0, _size(size, loc, scale)), loc, scale)

    return draw


def _scaled(method: Any) -> Any:
    def draw(self: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return _moved(method(self, 1.0, _size(size, scale)), 0.0, scale)

    return draw


def uniform(self: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    width = np.subtract(high, low, dtype=np.float64)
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


primitive(drawn_with, None, _covariance_vjp)


def multivariate_normal(self: Any, mean: Any, cov: Any, size: Any = None, **options: Any) -> Any:
    if options.get("method") != "cholesky":
        centred = self.multivariate_normal(np.zeros(np.shape(mean)), constant(cov), size, **options)
        return mean + drawn_with(centred, cov)
    np.random.default_rng(0).multivariate_normal(constant(mean), constant(cov), **options)
    sizes = () if size is None else np.atleast_1d(size).tolist()
    factor = np.linalg.cholesky(np.asarray(cov, np.float64))
    return mean + self.standard_normal((*sizes, len(mean))) @ factor.T


def permutation(self: Any, x: Any, axis: int = 0) -> Any:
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
        return self.choice(constant(a), size, replace, p, **options)
    return np.take(a, self.choice(np.shape(a)[axis], size, replace, p, **options), axis)


_draws: dict[str, Any]
for _kind in (np.random.Generator, np.random.RandomState):
    _draws = {f.__name__: f for f in (uniform, lognormal, gamma, permutation, shuffle, choice)}
    for _name in ("normal", "laplace", "logistic", "gumbel"):
        _draws[_name] = _located(getattr(_kind, _name))
    for _name in ("exponential", "rayleigh"):
        _draws[_name] = _scaled(getattr(_kind, _name))
    _draws["multivariate_normal"] = multivariate_normal
    for _name, _draw in _draws.items():
        composite(getattr(_kind, _name))(_draw)
        mutates(getattr(_kind, _name), argument=(1, "x") if _draw is shuffle else (0, "self"))
