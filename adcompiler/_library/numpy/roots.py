"""`np.roots`, whose source appends a constant zero for a constant term that happens to be zero."""

from typing import Any

import numpy as np

from adcompiler._library.helpers import implicit, plainly
from adcompiler._library.registry import composite, gives_union, special_case


@gives_union
def _typed_roots(p: Any) -> Any:
    p = np.asarray(p)
    if p.ndim != 1 or p.dtype.kind not in "fc":
        raise NotImplementedError
    if len(p) < 2 or p[0] == 0 or p[-1] == 0:
        raise ValueError
    companion = np.eye(len(p) - 1, k=-1, dtype=p.dtype)
    companion[0] = -p[1:] / p[0]
    return np.linalg.eigvals(companion)


composite(np.roots, typed=_typed_roots)(np.roots.__wrapped__)  # type: ignore[attr-defined]


def _has_a_simple_root_at_zero(p: Any) -> bool:
    p = np.asarray(p)
    return bool(p.ndim == 1 and len(p) > 1 and p[-1] == 0 and p[-2] != 0 and p[0] != 0)


@special_case(np.roots, when=_has_a_simple_root_at_zero)
def _roots(p: Any) -> Any:
    p = np.asarray(p)
    roots = plainly(np.roots, p)
    slopes = np.polyval(plainly(np.polyder, p), roots)
    return implicit(roots, lambda x: np.polyval(p, x) / slopes)
