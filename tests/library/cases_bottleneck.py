"""Bottleneck, which is optional."""

from importlib.util import find_spec

import numpy as np
from rule_table import NATIVE, Case

CASES = []

if find_spec("bottleneck"):
    import bottleneck as bn

    OPTIONS = {"axis": [None, 1], "dtypes": (np.float64,), "tier": NATIVE}
    CASES = [
        Case([bn.nansum, bn.nanmean, bn.nanmin, bn.nanmax, bn.ss], (2, 3), **OPTIONS),
        Case([bn.median, bn.nanmedian], (2, 3), **OPTIONS),
        Case([bn.nanstd, bn.nanvar], (2, 3), ddof=1, **OPTIONS),
    ]
