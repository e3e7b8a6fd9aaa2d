"""Sums, products, extremes and statistics along axes."""

import numpy as np
from rule_table import NATIVE, Case, Const, Draw, increasing, positive, unit

Array = np.ndarray
AXES = [None, -1, (0, 2)]
MASK = np.array([True, False, True, True])
GAPS = np.array([[0, np.nan, 0, 0], [0, 0, 0, np.nan], [0, 0, 0, 0]])
EDGES = np.array([-2.0, -0.5, 0.25, 2.0])
SAMPLES = np.array([[-1.0, 0.0, 1.0, 1.5, -0.7], [0.1, 0.2, -1.0, 1.0, 1.1]])
METHODS = ["linear", "lower", "nearest", "midpoint", "hazen", "averaged_inverted_cdf"]
SPREADS = [np.var, np.std, Array.var, Array.std]
ASSOCIATIVE = [np.logaddexp, np.logaddexp2, np.hypot, np.fmax, np.fmin]


def with_gaps(f, a, *arguments, **options):
    return f(a + GAPS.astype(a.dtype), *arguments, **options)


def into(f, a, **options):
    out = np.zeros(a.shape[1:], a.dtype)
    f(a, axis=0, out=out, **options)
    return out


CASES = [
    Case(
        [np.sum, np.mean, np.prod],
        (2, 3, 4),
        axis=AXES,
        keepdims=[False, True],
        complex=True,
        tier=NATIVE,
    ),
    Case([np.max, np.min, np.ptp], (2, 3, 4), axis=AXES, keepdims=[False, True], tier=NATIVE),
    Case([np.amax, np.amin, Array.max, Array.min], (2, 3), axis=[None, 0], tier=NATIVE),
    Case([Array.sum, Array.mean, Array.prod], (2, 3), axis=[None, 0], tier=NATIVE),
    Case([np.sum, np.mean, np.prod, np.var, np.std], (2, 4), axis=1, where=MASK, tier=NATIVE),
    Case(
        [np.sum, np.mean, np.prod, np.var, np.cumsum],
        (2, 3),
        axis=0,
        dtype=np.float64,
        tier=NATIVE,
    ),
    Case(
        [np.sum, np.prod, np.max, np.min],
        (3, 4),
        axis=1,
        initial=0.5,
        where=[True, MASK],
        tier=NATIVE,
    ),
    Case(
        [np.sum, np.mean, np.prod, np.max, np.std, np.median, np.nansum],
        (3, 2),
        call=into,
        tier=NATIVE,
    ),
    Case([np.sum, np.mean, np.prod, np.max], (), tier=NATIVE),
    Case(
        [np.cumsum, np.cumprod, Array.cumsum, Array.cumprod],
        (2, 5),
        axis=[None, 0, -1],
        tier=NATIVE,
    ),
    Case([np.cumsum, np.cumprod], (2, 3), axis=1, dtypes=(np.complex128,), tier=NATIVE),
    Case(SPREADS, (2, 3, 4), axis=AXES, ddof=[0, 1], complex=True, tier=NATIVE),
    Case([np.var, np.std], (2, 3), call=lambda f, a: f(a, 1, None, None, 1, True), tier=NATIVE),
    Case(
        np.var,
        (2, 3),
        (2, 1),
        call=lambda f, a, m: f(a, axis=1, mean=m, correction=1),
        tier=NATIVE,
    ),
    Case(np.average, (2, 3), 0, positive(2, 3), keepdims=[False, True], tier=NATIVE),
    Case(np.average, (2, 3), 1, positive(3), returned=[False, True], complex=True, tier=NATIVE),
    Case(np.average, (2, 3), axis=[None, 0], keepdims=True, tier=NATIVE),
    Case(np.median, (2, 3, 4), axis=[*AXES, 1], keepdims=[False, True], tier=NATIVE),
    Case(np.quantile, (2, 6), np.array([0.33, 0.9]), axis=[None, 1], method=METHODS, tier=NATIVE),
    Case([np.quantile, np.percentile], (3, 4), unit(), axis=0, tier=NATIVE),
    Case(np.quantile, (4,), 0.4, weights=np.arange(1, 5), method="inverted_cdf", tier=NATIVE),
    Case([np.cov, np.corrcoef], (3, 5), rowvar=[True, False], complex=True, tier=NATIVE),
    Case(
        np.cov,
        (5,),
        (5,),
        positive(5),
        call=lambda f, x, y, w: f(x, y, aweights=w, ddof=0),
        tier=NATIVE,
    ),
    Case([np.trace, Array.trace], (3, 4, 2), offset=[0, 1], complex=True, tier=NATIVE),
    Case(np.linalg.trace, (2, 3, 3), offset=-1, tier=NATIVE),
    # Skipping NaN
    Case(
        [np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd],
        (3, 4),
        axis=[None, 0],
        call=with_gaps,
        complex=True,
        tier=NATIVE,
    ),
    Case(
        [np.nanmax, np.nanmin, np.nanmedian],
        (3, 4),
        axis=[None, 0, 1],
        call=with_gaps,
        tier=NATIVE,
    ),
    Case([np.nancumsum, np.nancumprod], (3, 4), axis=[None, 1], call=with_gaps, tier=NATIVE),
    Case(
        [np.nanquantile, np.nanpercentile],
        (3, 4),
        0.4,
        axis=[None, 1],
        call=with_gaps,
        tier=NATIVE,
    ),
    # Differences, integrals and interpolation
    Case(np.diff, (3, 4), n=[1, 2], axis=[-1, 0], complex=True, tier=NATIVE),
    Case(np.diff, (4,), (), call=lambda f, a, b: f(a, prepend=b, append=1.0), tier=NATIVE),
    Case(np.ediff1d, (2, 3), (2,), (), tier=NATIVE),
    Case(np.gradient, (3, 4), positive(), axis=[0, -1], tier=NATIVE),
    Case(np.gradient, (4,), tier=NATIVE),
    Case(np.gradient, (3, 4), positive(), edge_order=[1, 2], tier=NATIVE),
    Case(np.gradient, (3, 4), increasing(4), axis=1, edge_order=[1, 2], tier=NATIVE),
    Case(np.trapezoid, (3, 4), increasing(4), complex=True, tier=NATIVE),
    Case(np.trapezoid, (3, 4), (3, 4), axis=0, tier=NATIVE),
    Case(np.trapezoid, (3, 4), None, positive(), axis=0, tier=NATIVE),
    Case(
        np.interp,
        Draw((2, 4), -2, 2),
        increasing(5),
        (5,),
        period=[None, 2.5],
        tier=NATIVE,
    ),
    Case(np.interp, Draw((6,), -3, 3), EDGES, (4,), (), (), tier=NATIVE),
    Case(np.interp, 0.1, EDGES, (4,), complex=True, tier=NATIVE),
    # Weighted counts
    Case(np.bincount, np.array([2, 0, 2, 3]), (4,), minlength=[0, 6], tier=NATIVE),
    Case(np.histogram, SAMPLES[0], EDGES, None, False, positive(5), tier=NATIVE),
    Case(
        np.histogram,
        positive(5),
        call=lambda f, w: f(SAMPLES[0], 3, weights=w, density=True),
        tier=NATIVE,
    ),
    Case([np.histogram, np.histogram_bin_edges], (7,), 3, tier=NATIVE),
    Case(np.histogram2d, positive(5), call=lambda f, w: f(*SAMPLES, 2, weights=w), tier=NATIVE),
    Case(np.histogramdd, positive(5), call=lambda f, w: f(SAMPLES.T, 2, weights=w), tier=NATIVE),
    # Methods of ufuncs
    Case(
        [u.reduce for u in (np.add, np.multiply, np.maximum, np.minimum)],
        (2, 3),
        axis=[0, None],
        tier=NATIVE,
    ),
    Case(
        [u.reduce for u in ASSOCIATIVE], (2, 3, 3), axis=AXES, covers=[np.ufunc.reduce], tier=NATIVE
    ),
    Case(
        [np.subtract.reduce, np.divide.reduce], positive(3, 2), keepdims=[False, True], tier=NATIVE
    ),
    Case(np.logaddexp.reduce, (2, 4), axis=1, initial=0.5, where=[True, MASK], tier=NATIVE),
    Case(
        [u.accumulate for u in (np.add, np.multiply, np.maximum, np.logaddexp, np.subtract)],
        (5, 2),
        axis=[0, 1],
        covers=[np.ufunc.accumulate],
        tier=NATIVE,
    ),
    Case(
        [np.add.reduceat, np.multiply.reduceat, np.maximum.reduceat],
        (6, 6),
        [0, 3, 1, 1, 4],
        axis=[0, 1],
        covers=[np.ufunc.reduceat],
        tier=NATIVE,
    ),
    Case([np.subtract.outer, np.hypot.outer], (2, 3), (4,), covers=[np.ufunc.outer], tier=NATIVE),
    # Ties, zeros and unused infinities
    Case(
        [np.max, np.nanmax, np.fmax.reduce],
        at=[[1.0, 5.0, 5.0]],
        gradient=[[0, 0.5, 0.5]],
        tier=NATIVE,
    ),
    Case(
        np.nanmin,
        at=[[1.0, np.nan, 1.0, 1.0]],
        gradient=[[1 / 3, 0, 1 / 3, 1 / 3]],
        tier=NATIVE,
    ),
    Case(np.prod, at=[[2.0, 0.0, 3.0]], gradient=[[0, 6, 0]], tier=NATIVE),
    Case(np.cumprod, at=[[2.0, 0.0, 3.0]], gradient=[[1, 8, 0]], tier=NATIVE),
    Case([np.std, np.var], at=[[2.0, 2.0]], gradient=[[0, 0]], tier=NATIVE),
    Case(np.logaddexp.reduce, at=[[-np.inf, -np.inf, 1.0]], gradient=[[0, 0, 1]], tier=NATIVE),
    Case(
        np.interp,
        Const((0, 1, 2)),
        Const((0, 1, 4)),
        at=[[0, 1, 2, 3]],
        gradient=[[1, 3, 3, 0]],
        tier=NATIVE,
    ),
]
if hasattr(np, "cumulative_sum"):
    CASES.append(
        Case(
            [np.cumulative_sum, np.cumulative_prod],
            (2, 3),
            axis=1,
            include_initial=[False, True],
            tier=NATIVE,
        )
    )
if hasattr(np, "minmax"):
    CASES.append(Case(np.minmax, (2, 3), axis=[None, 1], keepdims=[False, True], tier=NATIVE))
