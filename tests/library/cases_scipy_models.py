"""Distributions, distances, quadrature, interpolation and roots."""

import numpy as np
from rule_table import NATIVE, Case, Const, Draw, definite, increasing, positive, unit
from scipy import integrate, interpolate, optimize, stats
from scipy.interpolate import _fitpack_impl, _ppoly, _rgi
from scipy.spatial import distance
from scipy.stats import _multivariate

from adcompiler._library.helpers import present
from adcompiler._library.scipy.spatial import distances
from adcompiler._library.scipy.stats import continuous, discrete, families  # noqa: F401

DOUBLE = (np.float64,)
TYPED = {"dtypes": DOUBLE, "tier": NATIVE, "is_costly": True}
COUNTS = np.array([0, 2, 5])
KNOTS = Draw((6,), -0.1, 0.1, then=lambda x: x + np.linspace(-2, 2, 6))
GRID = np.array([-2.0, -0.37, 0.55, 2.0])
HEIGHTS = np.sin(np.outer(GRID, GRID + 1))
INSIDE = Draw((3,), -1.9, 1.9)
BUILT = [
    interpolate.CubicSpline(GRID, HEIGHTS, axis=1),
    interpolate.CubicSpline(GRID, [1, 2, 0, 1], bc_type="periodic"),
    interpolate.Akima1DInterpolator(GRID, HEIGHTS[0]),
    interpolate.make_interp_spline(GRID, HEIGHTS, 2),
    interpolate.interp1d(GRID, HEIGHTS[0]),
    interpolate.interp1d(GRID, HEIGHTS, fill_value="extrapolate"),
    interpolate.interp1d(GRID / 2, HEIGHTS[0], "cubic", bounds_error=False, fill_value=(1.0, 2.0)),
    interpolate.RegularGridInterpolator([GRID], HEIGHTS),
    interpolate.UnivariateSpline(GRID / 2, HEIGHTS[0], k=2, s=0.1, ext="const"),
]
SURFACE = interpolate.RectBivariateSpline(GRID, GRID, HEIGHTS)
KINDS = "linear cubic quadratic slinear zero nearest nearest-up previous next".split()
METRICS = "euclidean sqeuclidean seuclidean cityblock chebyshev mahalanobis cosine".split()


def finite(f, *args):
    values = f(*args)
    return np.where(np.isfinite(values), values, 0)


def inherited_methods(distribution, shape, loc, x):
    if isinstance(distribution, stats.rv_discrete):
        frozen = distribution(shape)
        return loc * frozen.pmf(x), finite(frozen.logpmf, x), frozen.cdf(x), frozen.sf(x)
    frozen = distribution(shape, 0.1 * loc, scale=3)
    return frozen.pdf(x), finite(frozen.logpdf, x), frozen.cdf(x), finite(frozen.logsf, x)


def quantiles(names):
    return [getattr(getattr(stats, name), way) for name in names.split() for way in ("ppf", "isf")]


def summaries(distribution, *parameters):
    frozen = distribution(*parameters)
    return frozen.mean(), frozen.var(), frozen.std(), frozen.entropy()


def at_points(f, x, y, points, **options):
    return f(x, y, **options)(points)


def reading_of(interpolant):
    return lambda _, points: interpolant(points)


def at_samples(f, data, points):
    return f(data)(points), f(data).logpdf(points)


def cubic(x, p):
    return x**3 + p * x - 1


def system(x, p):
    return [x[0] ** 3 + p[0] * x[0] - x[1], x[1] + 0.2 * np.sin(x[0]) - p[1]]


CASES = [
    Case(
        [stats.norm.rvs, stats.laplace.rvs],
        (3,),
        positive(),
        size=[None, (2, 3)],
        random_state=1,
    ),
    Case(
        quantiles("norm halfnorm cauchy logistic laplace uniform"), unit(2), (), positive(), **TYPED
    ),
    Case(quantiles("expon rayleigh gumbel_r"), unit(), scale=2.0, **TYPED),
    Case(
        quantiles("lognorm t gamma invgamma chi2 weibull_min pareto"), unit(2), positive(), **TYPED
    ),
    Case(quantiles("beta"), unit(2), positive(), positive(2), **TYPED),
    Case(
        stats.t.rvs,
        4,
        (),
        positive(),
        3,
        random_state=1,
        covers=[stats.rv_continuous.__base__.rvs],
    ),
    Case(
        [stats.invwishart.logpdf, stats.wishart.logpdf], definite(3, 3), 6, definite(3, 3), **TYPED
    ),
    Case(
        [stats.multinomial.logpmf, stats.multinomial.pmf],
        positive(3),
        call=lambda f, p: f(COUNTS, 7, p / p.sum()),
        **TYPED,
    ),
    Case([stats.skew, stats.kurtosis], (5, 2), bias=[True, False], **TYPED),
    Case([stats.zscore, stats.sem], (5, 2), axis=[0, None], ddof=1, **TYPED),
    Case([stats.gmean, stats.hmean, stats.entropy, stats.iqr], positive(5, 2), **TYPED),
    Case(stats.entropy, positive(4), positive(4), 2, **TYPED),
    Case([stats.variation, stats.circmean, stats.tvar], positive(5, 2), keepdims=True, **TYPED),
    Case([stats.median_abs_deviation, stats.gstd], positive(5, 2), axis=[0, None], **TYPED),
    Case(
        [stats.exponnorm, stats.gennorm, stats.nakagami, stats.gompertz, stats.powerlaw],
        positive(),
        (),
        Draw((4,), -1, 3),
        call=inherited_methods,
        **TYPED,
    ),
    Case(stats.planck, positive(), (), np.array([-1, 0, 2.5, 3]), call=inherited_methods, **TYPED),
    Case(stats.moment, (2, 5), 3, 1, **TYPED),
    Case(stats.rankdata, (5,), call=lambda f, x: x * f(x) + f(np.ceil(x)), **TYPED),
    Case([stats.pearsonr, stats.linregress], (6,), (6,), call=lambda f, *x: tuple(f(*x)), **TYPED),
    Case(
        [stats.norm.logpdf, stats.norm.pdf, stats.norm.cdf, stats.norm.sf, stats.cauchy.logpdf],
        (3,),
        (2, 1),
        positive(),
        tier=NATIVE,
        # test_distributions.py checks the derivatives of each.
        covers=[getattr(d, name) for d, names in families.DEFINED.items() for name in names],
    ),
    Case(
        [stats.expon.logpdf, stats.halfnorm.logpdf], (4,), 0.1, positive(), call=finite, tier=NATIVE
    ),
    Case(
        [stats.lognorm.logpdf, stats.gamma.logpdf],
        (4,),
        positive(),
        0,
        positive(4),
        call=finite,
        tier=NATIVE,
    ),
    Case(stats.beta.logpdf, (6,), positive(), positive(6), call=finite, tier=NATIVE),
    Case(stats.poisson.logpmf, np.array([-1, 0, 2.5, 3]), positive(4), call=finite, tier=NATIVE),
    Case(
        [stats.t.logpdf, stats.weibull_min.cdf],
        positive(3),
        positive(),
        0,
        positive(),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case([stats.binom.logpmf, stats.nbinom.cdf], COUNTS, 7, unit(3), dtypes=DOUBLE, tier=NATIVE),
    Case(
        stats.gamma,
        positive(),
        positive(3),
        call=lambda f, a, x: f(a, scale=a).pdf(x),
        tier=NATIVE,
        dtypes=DOUBLE,
    ),
    Case(
        stats.multivariate_normal.logpdf,
        (4, 3),
        (3,),
        definite(3, 3),
        dtypes=DOUBLE,
        covers=[_multivariate._PSD.__init__],
        tier=NATIVE,
    ),
    Case(
        stats.multivariate_normal,
        (3,),
        positive(),
        call=lambda f, mean, s: f(mean, s * np.eye(3)).pdf(np.ones(3)),
        tier=NATIVE,
        dtypes=DOUBLE,
    ),
    Case(
        stats.gaussian_kde,
        (2, 5),
        (2, 3),
        call=at_samples,
        dtypes=DOUBLE,
        order=1,
        covers=[stats.gaussian_kde.logpdf, stats.gaussian_kde.evaluate],
        tier=NATIVE,
    ),
    Case(
        distance.cdist,
        (4, 3),
        (5, 3),
        metric=METRICS,
        covers=[distances.squared_distances],
        tier=NATIVE,
    ),
    Case(
        distance.cdist,
        (2, 3),
        (2, 3),
        metric="minkowski",
        p=3,
        w=np.array([1, 0.5, 2]),
        tier=NATIVE,
    ),
    Case(distance.cdist, (3, 2), call=lambda f, x: f(x, x), tier=NATIVE),
    Case(
        distance.pdist,
        (4, 3),
        metric=["correlation", "canberra", "braycurtis", distance.euclidean],
        tier=NATIVE,
    ),
    Case(distance.squareform, (6,), call=lambda f, x: (f(x), f(f(x))), tier=NATIVE),
    Case(
        [distance.cosine, distance.minkowski, distance.jensenshannon],
        positive(3),
        positive(3),
        tier=NATIVE,
    ),
    Case([integrate.trapezoid, integrate.cumulative_trapezoid], (2, 6), KNOTS, tier=NATIVE),
    Case(
        integrate.cumulative_trapezoid, (3, 2), dx=0.5, axis=0, initial=0, complex=True, tier=NATIVE
    ),
    Case(integrate.simpson, (5, 2), dx=0.5, axis=0, complex=True, **TYPED),
    Case(
        [integrate.simpson, integrate.cumulative_simpson],
        (6,),
        KNOTS,
        call=lambda f, y, x: f(y, x=x),
        tier=NATIVE,
    ),
    Case(integrate.romb, (5,), positive(), tier=NATIVE),
    Case(
        [interpolate.CubicSpline, interpolate.PchipInterpolator, interpolate.interp1d],
        KNOTS,
        (6,),
        (4,),
        call=at_points,
        dtypes=DOUBLE,
        covers=[_ppoly.evaluate],
        tier=NATIVE,
    ),
    Case(
        interpolate.CubicSpline,
        KNOTS,
        (6, 2),
        increasing(2),
        call=lambda f, x, y, ends: f(x, y, bc_type="natural").integrate(*ends),
        dtypes=DOUBLE,
        covers=[_ppoly.integrate],
        tier=NATIVE,
    ),
    Case(
        interpolate.PPoly,
        (3, 5),
        KNOTS,
        (4,),
        call=lambda f, c, x, points: f(c, x).antiderivative(2)(points, 1),
        dtypes=DOUBLE,
        covers=[_ppoly.fix_continuity],
        tier=NATIVE,
    ),
    Case(
        interpolate.make_interp_spline,
        KNOTS,
        (6, 2),
        (4,),
        call=at_points,
        k=[3, 2, 1],
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        interpolate.make_interp_spline,
        KNOTS,
        (6,),
        (4,),
        call=at_points,
        bc_type="natural",
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        interpolate.BSpline,
        (2, 5),
        (3,),
        call=lambda f, c, x, nu: f(np.linspace(-4, 4, 9), c, 3, axis=1)(x, nu),
        nu=[0, 1],
        dtypes=DOUBLE,
        covers=[interpolate.BSpline.__call__],
        tier=NATIVE,
    ),
    Case(
        interpolate.RegularGridInterpolator,
        Const((GRID, GRID)),
        (4, 4),
        (3, 2),
        call=at_points,
        dtypes=DOUBLE,
        covers=present(_rgi, "find_indices evaluate_linear_2d _ndim_coords_from_arrays"),
        tier=NATIVE,
    ),
    *[
        Case(type(built).__call__, INSIDE, call=reading_of(built), dtypes=DOUBLE, tier=NATIVE)
        for built in BUILT
    ],
    Case(
        interpolate.interp1d,
        GRID,
        (2, 4),
        INSIDE,
        call=at_points,
        kind=KINDS,
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        interpolate.CubicSpline,
        KNOTS,
        (6,),
        (4,),
        call=at_points,
        bc_type=["clamped", ((1, 0.5), (2, -1.0))],
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        interpolate.CubicHermiteSpline,
        KNOTS,
        (6,),
        (6,),
        (),
        call=lambda f, x, y, slopes, at: f(x, y, slopes).derivative()(at),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        interpolate.interpn,
        Const((GRID, GRID)),
        (4, 4, 2),
        Draw((3, 2), -3, 3),
        method=["linear", "nearest"],
        bounds_error=False,
        fill_value=[None, 0.5],
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        [optimize.brentq, optimize.brenth, optimize.bisect, optimize.ridder, optimize.toms748],
        positive(),
        call=lambda f, p: f(cubic, 0, 2, args=(p,), xtol=1e-15),
        dtypes=DOUBLE,
    ),
    Case(
        optimize.brentq,
        positive(),
        call=lambda f, p: f(lambda x: cubic(x, p), 0, 1 + p, full_output=True)[1].root,
        dtypes=DOUBLE,
    ),
    Case(
        optimize.newton,
        positive(),
        call=lambda f, p: f(cubic, p, args=(p,), tol=1e-13),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
    Case(
        optimize.newton,
        positive(3),
        call=lambda f, p: f(lambda x: cubic(x, p), np.ones(3), lambda x: 3 * x * x + p),
        dtypes=DOUBLE,
    ),
    Case(
        optimize.fsolve,
        positive(2),
        call=lambda f, p: f(system, [1, 1], p, xtol=1e-12),
        dtypes=DOUBLE,
    ),
    Case(
        optimize.root,
        positive(2),
        call=lambda f, p: f(lambda x: system(x, p), p, tol=1e-12).x,
        dtypes=DOUBLE,
    ),
    Case(
        optimize.fixed_point,
        unit(),
        call=lambda f, p: f(lambda x: p * np.cos(x), 0.5, xtol=1e-13),
        dtypes=DOUBLE,
    ),
    Case([optimize.rosen, optimize.rosen_der], (4,), tier=NATIVE),
    Case(
        interpolate.splev,
        KNOTS,
        (6,),
        Draw((4,), -3, 3),
        call=lambda f, x, y, at, **options: f(at, interpolate.splrep(x, y), **options),
        der=[0, 1],
        ext=[0, 1, 3],
        covers=[interpolate.splrep, _fitpack_impl.splev],
        **TYPED,
    ),
    Case(
        interpolate.InterpolatedUnivariateSpline,
        np.linspace(-2, 2, 6) ** 3,
        (6,),
        (4,),
        call=at_points,
        k=[2, 3],
        covers=[interpolate.InterpolatedUnivariateSpline.__init__],
        **TYPED,
    ),
    Case(
        interpolate.UnivariateSpline,
        GRID,
        (4,),
        (),
        call=at_points,
        s=0,
        covers=[interpolate.UnivariateSpline.__init__],
        **TYPED,
    ),
    Case(
        interpolate.RectBivariateSpline,
        (6, 4),
        Draw((3,), -3, 3, np.sort),
        call=lambda f, z, at: f(np.linspace(-2, 2, 6), GRID, z, ky=2)(at, at[:2], 1),
        covers=[interpolate.RectBivariateSpline.__init__],
        **TYPED,
    ),
    Case(
        type(SURFACE).__call__,
        Draw((3,), -3, 3),
        (),
        call=lambda _, x, y: SURFACE.ev(x, y),
        **TYPED,
    ),
    Case(
        interpolate.Akima1DInterpolator,
        KNOTS,
        (6, 2),
        (4,),
        call=at_points,
        method=["akima", "makima"],
        **TYPED,
    ),
    Case(
        [stats.norm, stats.uniform, stats.expon, stats.laplace, stats.logistic],
        (2,),
        positive(),
        call=summaries,
        **TYPED,
    ),
    Case([stats.gamma, stats.lognorm], positive(2), (), positive(), call=summaries, **TYPED),
    Case(stats.beta, positive(2), positive(), call=summaries, **TYPED),
    Case(
        interpolate.CubicSpline,
        KNOTS,
        (5, 2),
        Draw((4,), -5, 5),
        call=lambda f, x, y, at: f(x, np.concatenate([y, y[:1]]), bc_type="periodic")(at),
        **TYPED,
    ),
    Case(
        interpolate.make_interp_spline,
        KNOTS,
        (6,),
        (4,),
        call=lambda f, x, y, at: f(x, y).derivative(2)(at),
        **TYPED,
    ),
]
