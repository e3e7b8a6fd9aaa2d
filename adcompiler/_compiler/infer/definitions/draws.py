"""Distributions that NumPy makes from a standard draw, so their parameters carry gradient."""

from typing import Any

import numpy as np

from adcompiler._compiler.infer.calls.table import method


def _shape(size: Any, *parameters: Any) -> Any:
    together = np.shape(sum(parameters))
    return size if size is not None else together if together else None


def _double(x: Any, draw: Any) -> Any:
    if np.ndim(x) > np.ndim(draw):
        raise ValueError
    return np.broadcast_to(np.array(x, float), np.shape(draw)) if np.ndim(x) else float(x)


def _scale(x: Any, draw: Any) -> Any:
    scale = _double(x, draw)
    if np.any(np.signbit(scale)):
        raise ValueError
    return scale


def normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    draw = rng.standard_normal(_shape(size, loc, scale))
    return _double(loc, draw) + _scale(scale, draw) * draw


def lognormal(rng: Any, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
    drawn = np.exp(normal(rng, mean, sigma, size))
    return drawn if np.ndim(drawn) else float(drawn)


def uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    draw = rng.random(_shape(size, low, high))
    width = _scale(_double(high, draw) - _double(low, draw), draw)
    if not np.all(np.isfinite(width)):
        raise OverflowError
    return _double(low, draw) + width * draw


def exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    draw = rng.standard_exponential(_shape(size, scale))
    return _scale(scale, draw) * draw


for _class in (np.random.Generator, np.random.RandomState):
    for _draw in (normal, lognormal, uniform, exponential):
        method(_class, _draw.__name__)(_draw)
