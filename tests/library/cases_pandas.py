"""pandas, whose Python source is differentiated down to a few compiled helpers."""

import numpy as np
import pandas as pd
from pandas._libs import algos, lib, ops_dispatch
from pandas._libs.properties import cache_readonly
from rule_table import Case

DOUBLE = (np.float64,)
DATA = pd.DataFrame({"t": [0.0, 0.5, 1.0, 2.0], "n": [3, 1, 4, 1], "y": [0.2, np.nan, 1.0, 0.7]})


def fit(_, p):
    """The missing value is skipped by `np.sum` too, since that calls the Series' own."""
    residual = DATA.y - p[0] * np.exp(-p[1] * DATA["t"]) - DATA[["t", "n"]] @ p[2:]
    return np.sum(residual**2) + residual.mean()


def aligned(_, a, b):
    return (pd.Series(a) * pd.Series(b, index=[2, 0, 1])).to_numpy()


def reordered(_, a):
    frame = pd.DataFrame(a, columns=list("pqr"))
    return frame.iloc[[2, 0], [1, 2, 0]].to_numpy() * frame.loc[1, "q"]


def assigned(_, a):
    frame = DATA.copy()
    frame["u"] = frame.t * a
    frame.loc[0, "u"] = a[1] ** 2
    return frame.u.cumsum().to_numpy()


def differenced(_, a, periods):
    return pd.Series(a).diff(periods).dropna().to_numpy()


class Cached:
    def __init__(self, x):
        self.x = x

    @cache_readonly
    def squares(self):
        return self.x**2


TAKES = [getattr(algos, f"take_{kind}_float64_float64") for kind in ("1d", "2d_axis0", "2d_axis1")]
HELPERS = [lib.item_from_zerodim, ops_dispatch.maybe_dispatch_ufunc_to_dunder_op]

CASES = [
    Case(pd.Series, (4,), call=fit, dtypes=DOUBLE, covers=HELPERS),
    Case(TAKES[0], (3,), (3,), call=aligned, dtypes=DOUBLE),
    Case(pd.DataFrame, (3, 3), call=reordered, dtypes=DOUBLE, covers=TAKES[1:]),
    Case(pd.DataFrame, (4,), call=assigned, dtypes=DOUBLE),
    Case(algos.diff_2d, (5,), call=differenced, periods=[1, -2], dtypes=DOUBLE),
    Case(lib.map_infer, (), call=lambda _, k: DATA.t.apply(lambda t: k * t).values, dtypes=DOUBLE),
    Case(
        lib.maybe_convert_objects,
        (2,),
        call=lambda _, a: pd.Series({"k": a[0] ** 2, "m": a[1], "n": 3}).prod(),
        dtypes=DOUBLE,
    ),
    Case(cache_readonly, (3,), call=lambda _, a: Cached(a).squares),
]
