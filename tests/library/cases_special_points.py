"""Rules that replace a library's shortcuts. `test_shortcuts.py` tries them at the very points."""

import numpy as np
from rule_table import Case, Draw, unit
from scipy import interpolate, stats
from scipy.interpolate import _rbfinterp_np
from scipy.stats import _morestats

from adcompiler._library.scipy.stats import power_transforms, shapes

ONCE = {"dtypes": (np.float64,), "order": 1, "modes": ("reverse",)}
SHAPE = Draw((), 0.2, 0.3)
NODES = Draw((4,), -0.1, 0.1, then=lambda x: x + np.linspace(-2, 2, 4))


def every_method(distribution, x, *shape):
    methods = distribution.logpdf, distribution.cdf, distribution.logsf, distribution.ppf
    return tuple([method(x, *shape) for method in methods])


def at_points(f, x, y, points, **options):
    return f(x, y, **options)(points)


CASES = [
    *[
        Case(d, unit(2), *[SHAPE] * d.numargs, call=every_method, covers=methods, **ONCE)
        for d, methods in shapes.DEFINED.items()
    ],
    Case(shapes.skew_cdf, (3,), (), dtypes=(np.float64,)),
    Case(stats.boxcox_llf, (), unit(4), covers=[power_transforms.BOXCOX_LLF], **ONCE),
    Case(stats.yeojohnson_llf, (), (4,), covers=[power_transforms.YEOJOHNSON_LLF], **ONCE),
    Case(stats.yeojohnson, (4,), (), covers=[_morestats._yeojohnson_transform], **ONCE),
    Case(
        [interpolate.BarycentricInterpolator, interpolate.FloaterHormannInterpolator],
        NODES,
        (4,),
        (3,),
        call=at_points,
        covers=[
            interpolate.BarycentricInterpolator._evaluate,
            interpolate.FloaterHormannInterpolator.__call__,
        ],
        **ONCE,
    ),
    Case(
        interpolate.RBFInterpolator,
        (7, 2),
        (7,),
        (3, 2),
        call=at_points,
        kernel=["thin_plate_spline", "quintic", "multiquadric"],
        epsilon=0.8,
        covers=[
            _rbfinterp_np._build_evaluation_coefficients,
            _rbfinterp_np._build_and_solve_system,
        ],
        **ONCE,
    ),
    Case(
        interpolate.Rbf,
        NODES,
        (4,),
        (3,),
        call=at_points,
        covers=[interpolate.Rbf.__call__],
        **ONCE,
    ),
]
