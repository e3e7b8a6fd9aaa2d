"""NumPy's two interfaces to polynomials."""

import numpy as np
from numpy import polynomial
from rule_table import NATIVE, Case, Draw, increasing, unit

DOUBLE = (np.float64,)
FAMILIES = {
    "poly": polynomial.polynomial,
    "cheb": polynomial.chebyshev,
    "leg": polynomial.legendre,
    "lag": polynomial.laguerre,
    "herm": polynomial.hermite,
    "herme": polynomial.hermite_e,
}
ORTHOGONAL = {stem: module for stem, module in FAMILIES.items() if stem != "poly"}
CLASSES = [polynomial.Polynomial, polynomial.Chebyshev, polynomial.Legendre]
CLASSES += [polynomial.Laguerre, polynomial.Hermite, polynomial.HermiteE]
MONIC = Draw((4,), then=lambda c: c + [0, 0, 0, 3])


def in_every_basis(*endings):
    return [getattr(module, stem + end) for stem, module in FAMILIES.items() for end in endings]


def calculus(kind, coefficients, x):
    p = kind(coefficients)
    return (p * p + 2 * p).deriv()(x) + p.integ()(x)


CASES = [
    Case(
        [np.polyval, np.polyadd, np.polysub, np.polymul],
        (4,),
        (3,),
        complex=True,
        tier=NATIVE,
    ),
    Case(np.polydiv, (5,), Draw((3,), 1, 2), dtypes=DOUBLE, tier=NATIVE),
    Case([np.polyder, np.polyint], (4,), m=[1, 2], tier=NATIVE),
    Case([np.poly, np.roots], Draw((4,), 0.5, 2), tier={NATIVE: 1}),
    Case(np.roots, Draw((4,), 0.5, 2), call=lambda f, p: f(p) + 0j, tier=NATIVE),
    Case(np.poly, (3, 3), call=lambda f, a: np.real(f(a))),
    Case(np.polyfit, increasing(6), (6,), 2, cov=[False, True], tier=NATIVE),
    Case(np.poly1d, (3,), (2,), call=calculus),
    Case(
        np.poly1d, (3,), (2,), call=lambda f, c, x: f(c).deriv()(x) + f(c).integ()(x), tier=NATIVE
    ),
    Case(in_every_basis("val"), (2, 3), (4,), complex=True, tier=NATIVE),
    Case(in_every_basis("val2d", "grid2d"), (2,), (2,), (3, 3), dtypes=DOUBLE, tier=NATIVE),
    Case(
        in_every_basis("val3d", "grid3d"),
        (2,),
        (2,),
        (2,),
        (2, 3, 2),
        dtypes=DOUBLE,
        order=1,
        tier=NATIVE,
    ),
    Case(in_every_basis("vander"), (3,), 3, tier=NATIVE),
    Case(in_every_basis("vander2d"), (3,), (3,), [2, 1], dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(
        in_every_basis("vander3d"), (2,), (2,), (2,), [1, 2, 1], dtypes=DOUBLE, order=1, tier=NATIVE
    ),
    Case(in_every_basis("add", "sub", "mul"), (3,), (4,), dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(in_every_basis("div"), (5,), MONIC, dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(
        in_every_basis("der", "int", "mulx", "fromroots", "trim"),
        (3,),
        dtypes=DOUBLE,
        order=1,
        tier=NATIVE,
    ),
    Case(
        in_every_basis("roots", "companion"),
        MONIC,
        dtypes=DOUBLE,
        order=1,
        tier={NATIVE: 6},
    ),
    Case(in_every_basis("pow"), (3,), 2, dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(in_every_basis("line"), (), (), dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(in_every_basis("fit"), increasing(6), (6,), 2, dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(
        [getattr(m, f"{stem}2poly") for stem, m in ORTHOGONAL.items()], (4,), order=1, tier=NATIVE
    ),
    Case(
        [getattr(m, f"poly2{stem}") for stem, m in ORTHOGONAL.items()], (4,), order=1, tier=NATIVE
    ),
    Case(
        [getattr(m, f"{stem}weight") for stem, m in ORTHOGONAL.items()],
        unit(3),
        order=1,
        tier=NATIVE,
    ),
    Case(
        polynomial.chebyshev.chebinterpolate,
        (),
        call=lambda f, k: f(np.hypot, 3, (k,)),
        tier=NATIVE,
    ),
    Case(polynomial.polynomial.polyvalfromroots, (2,), (3,), tier=NATIVE),
    Case(CLASSES, (3,), (2,), call=calculus, dtypes=DOUBLE, order=1, tier=NATIVE),
    Case(
        CLASSES[:2],
        increasing(6),
        (6,),
        call=lambda f, x, y: f.fit(x, y, 2)(0.3),
        dtypes=DOUBLE,
        tier=NATIVE,
    ),
]
