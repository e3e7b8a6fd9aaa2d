"""Rules that replace a library's shortcuts. `test_shortcuts.py` tries them at the very points."""

import numpy as np
from rule_table import NATIVE, TAPE, Case, Draw, unit
from scipy import interpolate, signal, spatial, stats
from scipy.interpolate import _rbfinterp_np
from scipy.spatial.transform import RigidTransform, Rotation
from scipy.stats import _morestats

from adcompiler._library.scipy.spatial import rotations
from adcompiler._library.scipy.stats import power_transforms, shapes

ONCE = {"dtypes": (np.float64,), "order": 1, "modes": ("reverse",)}
SHAPE = Draw((), 0.2, 0.3)
NODES = Draw((4,), -0.1, 0.1, then=lambda x: x + np.linspace(-2, 2, 4))


def every_method(distribution, x, *shape):
    methods = distribution.logpdf, distribution.cdf, distribution.logsf, distribution.ppf
    return tuple([method(x, *shape) for method in methods])


def at_points(f, x, y, points, **options):
    return f(x, y, **options)(points)


def rotated(kind, v):
    r, axes = kind.from_rotvec(v[:2]) * kind.from_euler("xyz", v[1]).inv(), np.eye(3)
    r[0] = kind.from_mrp(v[2]) ** 0.7 * kind.from_davenport(axes, "e", v[0])
    r = kind.from_matrix(kind.from_quat(r.as_quat()).as_matrix())
    angles = r.as_euler("zyz"), r.as_davenport(axes, "i"), r.as_mrp(), r.magnitude()
    aligned = kind.align_vectors(v, v * v)[0]
    return *angles, r.mean().as_rotvec(), aligned.apply(v)


def rotated_in_a_grid(kind, v):
    r = kind.from_matrix((kind.from_rotvec(v) ** 0.7).as_matrix())
    return r.as_quat(), r.as_rotvec(), r.magnitude()


def composed(kind, v):
    r = kind.identity() * kind.from_euler("zyx", 3 * v) * kind.from_rotvec(v[0]).inv()
    return r.apply(v), (r**-1).as_quat(), r[1].as_euler("XYX", degrees=True), r.as_mrp()


def moved(kind, v):
    t = kind.from_components(v[0], Rotation.from_rotvec(v[1])) * kind.from_exp_coords(v.ravel())
    t = kind.from_matrix((kind.from_dual_quat(t.as_dual_quat()).inv() ** 0.7).as_matrix())
    return t.apply(v), t.as_exp_coords()


CASES = [
    Case(
        Rotation,
        Draw((3, 3), -0.8, 0.8),
        call=rotated,
        covers=[*rotations.DEFINED, rotations.compiled.setitem],  # with the next two rows
        **ONCE,
    ),
    Case(Rotation, (1, 2, 3), call=rotated_in_a_grid, **ONCE, tier=NATIVE),
    Case(Rotation, (3, 3), call=composed, dtypes=(np.float64,), tier=NATIVE, is_costly=True),
    Case(RigidTransform, Draw((2, 3), -0.8, 0.8), call=moved, **ONCE),
    Case(
        [spatial.minkowski_distance, spatial.minkowski_distance_p],
        (3,),
        (3,),
        3,
        **ONCE,
        tier=NATIVE,
    ),
    Case(signal.lfilter_zi, (3,), unit(3), **ONCE, tier=NATIVE),
    Case(stats.pmean, unit(3), 0.5, covers=[power_transforms.POWER_MEAN], **ONCE, tier=NATIVE),
    *[
        Case(
            d,
            unit(2),
            *[SHAPE] * d.numargs,
            call=every_method,
            covers=methods,
            tier=TAPE if d is stats.pearson3 else NATIVE,
            **ONCE,
        )
        for d, methods in shapes.DEFINED.items()
    ],
    Case(stats.gamma.moment, 3, unit(), (2,), unit(), covers=[shapes.MOMENT], **ONCE),
    Case(shapes.skew_cdf, (3,), (), dtypes=(np.float64,), tier=NATIVE),
    Case(stats.boxcox_llf, (), unit(4), covers=[power_transforms.BOXCOX_LLF], **ONCE, tier=NATIVE),
    Case(
        stats.yeojohnson_llf,
        (),
        (4,),
        covers=[power_transforms.YEOJOHNSON_LLF],
        **ONCE,
        tier=NATIVE,
    ),
    Case(
        stats.yeojohnson, (4,), (), covers=[_morestats._yeojohnson_transform], **ONCE, tier=NATIVE
    ),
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
        tier={NATIVE: 1},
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
        tier=NATIVE,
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
