"""Draws from distributions, and densities that are estimated from samples."""

from typing import Any

import numpy as np
from scipy import special, stats
from scipy.spatial import distance
from scipy.stats import _distn_infrastructure

from adcompiler._errors import Refusal
from adcompiler._library.engine import reaches_active
from adcompiler._library.helpers import plainly
from adcompiler._library.numpy.linalg.matrices import constant
from adcompiler._library.registry import composite
from adcompiler._library.scipy.stats.continuous import LOG_ROOT_TWO_PI


@composite(_distn_infrastructure.rv_generic.rvs)
def rvs(self: Any, *args: Any, **options: Any) -> Any:
    """A standard draw, moved and stretched."""
    draw = _distn_infrastructure.rv_generic.rvs
    if options.get("discrete"):
        return plainly(draw, self, *args, **options)
    count = self.numargs + 2
    rest = {name: options.pop(name) for name in ("size", "random_state") if name in options}
    options.pop("discrete", None)
    shapes, loc, scale = self._parse_args(*args[:count], **options)
    if reaches_active(shapes):
        raise Refusal(f"cannot differentiate a draw from {self.name} in its shape parameters")
    loc, scale = np.asarray(loc), np.asarray(scale)
    standard = draw(
        self, *shapes, np.zeros(loc.shape), np.sign(constant(scale)), *args[count:], **rest
    )
    return standard * scale + loc


@composite(stats.gaussian_kde.logpdf)
def kde_logpdf(self: Any, x: Any) -> Any:
    points = np.atleast_2d(x)
    if points.shape == (1, self.d):
        points = points.T
    if len(points) != self.d:
        raise ValueError(f"the points have {len(points)} dimensions, and the data {self.d}")
    factor = np.linalg.cholesky(self.covariance)
    whitened = [np.linalg.solve(factor, part).T for part in (points, self.dataset)]
    exponents = -0.5 * distance.cdist(*whitened, "sqeuclidean")
    volume = np.sum(np.log(np.diagonal(factor))) + self.d * LOG_ROOT_TWO_PI
    return special.logsumexp(exponents, 1, self.weights) - volume


@composite(stats.gaussian_kde.evaluate)
def kde_pdf(self: Any, points: Any) -> Any:
    return np.exp(kde_logpdf(self, points))
