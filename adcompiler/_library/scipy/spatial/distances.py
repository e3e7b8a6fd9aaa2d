"""Tables of distances. The functions of a single pair are differentiated through their source."""

import math
from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from adcompiler._errors import Refusal
from adcompiler._library.engine import is_known, same_length
from adcompiler._library.helpers import like_call
from adcompiler._library.numpy.elementwise.kernels import mulz, norm_root
from adcompiler._library.registry import composite, folded, primitive
from adcompiler._library.shortcuts import by_general_formula


def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return distance.cdist(a, b, "sqeuclidean")


def _pull(g: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    # One coordinate at a time needs no third axis, and unlike a matrix product does not cancel.
    pulls = np.empty(a.shape)
    for k in range(a.shape[1]):
        pulls[:, k] = 2 * np.sum(mulz(g, a[:, k, None] - b[:, k]), axis=1)
    return pulls


def _by_coordinates(a: np.ndarray, b: np.ndarray) -> Any:
    if is_known(a.shape[1]):
        return sum([np.square(a[:, k, None] - b[:, k].copy()) for k in tuple(range(a.shape[1]))])
    return np.sum(np.square(a[:, None] - b), -1)


primitive(
    squared_distances,
    lambda g, y, a, b: _pull(g, a, b),
    lambda g, y, a, b: _pull(g.T, b, a),
    typed=_by_coordinates,
)


def _root(total: Any, power: Any = 2) -> Any:
    """With a gradient of zero at zero, as a norm has."""
    if isinstance(power, int) and power == 2:  # a float may be differentiated
        return norm_root(total)
    is_zero = total == 0
    total = np.where(is_zero, 1, total)
    return np.where(is_zero, 0, total ** (1 / power))


def _gaps(a: Any, b: Any, w: Any = None) -> Any:
    gaps = np.abs(a[:, None] - b)
    return gaps if w is None else gaps * w


def _sqeuclidean(a: Any, b: Any, w: Any = None) -> Any:
    return squared_distances(a, b) if w is None else np.square(a[:, None] - b) @ np.asarray(w)


def _minkowski(a: Any, b: Any, p: Any = 2, w: Any = None) -> Any:
    if p == np.inf:
        return _chebyshev(a, b, w)
    powers = _gaps(a, b) ** p
    return _root(np.sum(powers if w is None else powers * w, axis=-1), p)


def _chebyshev(a: Any, b: Any, w: Any = None) -> Any:
    return np.max(_gaps(a, b, None if w is None else np.asarray(w) > 0), axis=-1)


def _cosine(a: Any, b: Any) -> Any:
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
    return 1 - a @ b.T


def _mahalanobis(a: Any, b: Any, VI: Any) -> Any:
    gaps = a[:, None] - b
    return _root(np.sum(gaps @ np.atleast_2d(VI) * gaps, axis=-1))


def _canberra(a: Any, b: Any, w: Any = None) -> Any:
    sizes = np.abs(a[:, None]) + np.abs(b)
    return np.sum(_gaps(a, b, w) / np.where(sizes == 0, 1, sizes), axis=-1)


_METRICS = {
    "sqeuclidean": _sqeuclidean,
    "euclidean": lambda a, b, w=None: _root(_sqeuclidean(a, b, w)),
    "seuclidean": lambda a, b, V: _root(_sqeuclidean(a, b, 1 / np.asarray(V))),
    "cityblock": lambda a, b, w=None: np.sum(_gaps(a, b, w), axis=-1),
    "chebyshev": _chebyshev,
    "minkowski": _minkowski,
    "mahalanobis": _mahalanobis,
    "cosine": _cosine,
    "correlation": lambda a, b: _cosine(a - a.mean(1)[:, None], b - b.mean(1)[:, None]),
    "canberra": _canberra,
    "braycurtis": lambda a, b, w=None: _gaps(a, b, w).sum(-1) / _gaps(a, -b, w).sum(-1),
}


@folded
def _metric_named(metric: str) -> Any:
    return _METRICS.get(metric.lower())


def _table(a: Any, b: Any, samples: list[Any], metric: str, options: dict[str, Any]) -> Any:
    """The metrics that need a spread estimate it from `samples`, unless they are given one."""
    name = metric.lower()
    if _metric_named(name) is None:
        raise Refusal(
            f"cannot differentiate the metric {metric!r}", f"Use one of {', '.join(_METRICS)}."
        )
    options = {key: value for key, value in options.items() if value is not None}
    if name == "seuclidean" and "V" not in options:
        options["V"] = np.var(np.concatenate(samples), axis=0, ddof=1)
    if name == "mahalanobis" and "VI" not in options:
        options["VI"] = np.linalg.inv(np.atleast_2d(np.cov(np.concatenate(samples).T)))
    if name in ("cosine", "correlation") and options:
        raise Refusal(f"cannot differentiate the metric {metric!r} with the keyword 'w'")
    return _metric_named(name)(a, b, **options)


@composite(distance.cdist, result=lambda XA, XB, *args, **options: np.zeros((len(XA), len(XB))))
def cdist(XA: Any, XB: Any, metric: Any = "euclidean", **options: Any) -> Any:
    a, b = np.asarray(XA, np.float64), np.asarray(XB, np.float64)
    if a.ndim != 2 or b.ndim != 2:
        raise ValueError("XA and XB must have two dimensions")
    same_length(a.shape[1], b.shape[1])
    if not callable(metric):
        return like_call(
            _table(a, b, [a, b], metric, options), distance.cdist, a, b, metric, **options
        )
    table = np.empty((len(a), len(b)))
    for i, j in np.ndindex(table.shape):
        table[i, j] = metric(a[i], b[j], **options)
    return table


@composite(distance.pdist, result=lambda X, *args, **options: np.zeros(len(X) * (len(X) - 1) // 2))
def pdist(X: Any, metric: Any = "euclidean", **options: Any) -> Any:
    x = np.asarray(X, np.float64)
    rows, columns = np.triu_indices(len(x), 1)
    if callable(metric):
        pairs = zip(rows, columns, strict=True)
        return np.array([metric(x[i], x[j], **options) for i, j in pairs], np.float64)
    if x.ndim != 2:
        raise ValueError("X must have two dimensions")
    return like_call(
        _table(x, x, [x], metric, options)[rows, columns], distance.pdist, x, metric, **options
    )


@composite(distance.squareform)
def squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    x = np.asarray(X)
    if x.ndim not in (1, 2) or force.lower() == ("tovector", "tomatrix")[x.ndim - 1]:
        raise ValueError("squareform takes a vector to a matrix, or a matrix to a vector")
    if x.ndim == 2:
        same_length(*x.shape)
        if checks and (np.any(x != x.T) or np.trace(np.abs(x)) != 0):
            raise ValueError("a distance matrix is symmetric, with zeros on its diagonal")
        return x[np.triu_indices(len(x), 1)]
    count = max(math.ceil(math.sqrt(2 * len(x))), 1)
    same_length(count * (count - 1), 2 * len(x))
    upper = np.zeros((count, count), x.dtype)
    upper[np.triu_indices(count, 1)] = x
    return upper + upper.T


by_general_formula(spatial.minkowski_distance)
by_general_formula(spatial.minkowski_distance_p)
