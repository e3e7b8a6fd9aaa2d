"""Carries a solution of a(x) y'' + b(x) y' = c(x) y along x, with its slope in a parameter."""

from typing import Any

import numpy as np

from adcompiler._library.numpy.elementwise.series import steps

_TERMS = 36  # enough for a third of the way to a singular point, or two radians of a wave


def step(a: Any, b: Any, c: Any, db: Any, dc: Any, h: Any, state: Any) -> tuple[Any, ...]:
    """`state` has y, y' and their slopes, and the result has them a distance `h` further on.

    `a` and `c` are quadratics and `b` a line in that distance, with the lowest power first. `db`
    and `dc` are their slopes in the parameter.
    """
    y, rise, dy, d_rise = state
    # The series' last three terms, and its next one over h.
    term, old, older, ahead, k = y, 0.0, 0.0, rise, 0.0
    d_term, d_old, d_older, d_ahead = dy, 0.0, 0.0, d_rise
    reach, tilt, curve = h / np.where(h == 0, 1, a[0]), c[1] * h, c[2] * h * h
    for _ in steps(_TERMS):
        pull, drag = c[0] - k * (a[2] * (k - 1) + b[1]), a[1] * k + b[0]
        moved = (dc[0] - k * db[1]) * term + h * (dc[1] * old + h * dc[2] * older)
        new = reach * ((pull * term + tilt * old + curve * older) / (k + 1) - drag * ahead)
        d_new = (pull * d_term + tilt * d_old + curve * d_older + moved) / (k + 1)
        d_new = reach * (d_new - drag * d_ahead - db[0] * ahead)
        term, old, older, ahead = h * ahead, term, old, new / (k + 2)
        d_term, d_old, d_older, d_ahead = h * d_ahead, d_term, d_old, d_new / (k + 2)
        y, rise, dy, d_rise, k = y + term, rise + new, dy + d_term, d_rise + d_new, k + 1
    return y, rise, dy, d_rise


def towards(x: Any, z: Any, length: Any) -> tuple[Any, Any]:
    """A step from z of about this length, and its end. The last ends at x, and later ones are 0."""
    is_last = np.abs(x - z) < 1.01 * length
    h = np.where(z == x, 0, np.where(is_last, x - z, np.sign(x - z) * length))
    return h, np.where(is_last, x, z + h)
