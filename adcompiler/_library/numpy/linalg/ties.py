"""Judges the derivative of a decomposition where eigenvalues or singular values are (nearly) equal.

Two vectors turn into each other at a rate of one over the gap between their values. The *torque*
of a pair is how much the result changes with that turn, so its term in the gradient is the torque
over the gap. At a tie there are three cases:

- There is a torque. The result depends on the basis that LAPACK chose, and has no derivative.
- There is none, and only the vectors are used, as in a projector. The term is zero.
- There is none, but the values are used too, as in `V f(w) V'`. The term is 0 / 0, and its limit
  holds `f'` in a form that no cotangent shows.

Only the second has an answer. Typed code does not judge: near a tie it leaves the call to the tape.
"""

from typing import Any

import numpy as np

from adcompiler import _suspicions as suspicions
from adcompiler._doubts import Doubt, doubt
from adcompiler._library.numpy.linalg.matrices import unless
from adcompiler._library.registry import declare, inert

BASIS = Doubt(
    "the result depends on which vectors are chosen for a repeated, or nearly repeated, "
    "eigenvalue or singular value",
    "The matrix does not determine them. Use all of them alike, or move off this point.",
)
_LOST_TERM = Doubt(
    "the chain rule loses a term at a repeated, or nearly repeated, eigenvalue or singular value",
    "Call a function of the whole matrix, such as scipy.linalg.sqrtm, logm, expm or polar, "
    "or move off this point.",
)
_KINK = Doubt(
    "the result tells equal eigenvalues or singular values apart, so it has a kink here",
    "Use all of them alike, or move off this point.",
)


def closeness(values: Any) -> float:
    """The relative gap below which a division by it leaves too few digits."""
    return 1e-7 + 100 * float(np.finfo(values.dtype).eps)


def _largest(values: Any) -> Any:
    return np.max(abs(values), axis=-1, keepdims=True, initial=0)


def rounding(values: Any) -> Any:
    """How far apart LAPACK may put values that are equal."""
    return (16 + values.shape[-1]) * np.finfo(values.dtype).eps * _largest(values)


def _larger_of_pair(sizes: Any) -> Any:
    return np.maximum(sizes[..., None], sizes[..., None, :])


def _close_pairs(gaps: Any, values: Any) -> Any:
    return abs(gaps) <= closeness(values) * _largest(values)[..., None]


def _near_pairs(gaps: Any, values: Any) -> Any:
    """Close for their own size, and not just beside the largest value."""
    reach = closeness(values) * _larger_of_pair(abs(values))
    return abs(gaps) <= reach + rounding(values)[..., None]


def _note_use(trace: suspicions.Trace, part: str, is_used: Any, pairs: Any) -> None:
    """The values and the vectors may come from two calls, as they do in a second derivative."""
    if np.any(_larger_of_pair(is_used) & pairs):
        trace.notes.add(part)
        if {"values", "vectors"} <= trace.notes:
            trace.confirm(_LOST_TERM)


def _check_values(values: Any, g: Any) -> None:
    """Equal values have a derivative only as a set, so they must have equal cotangents."""
    gaps = values[..., None, :] - values[..., None]
    others = ~np.eye(values.shape[-1], dtype=bool)
    if not (close := _close_pairs(gaps, values) & others).any():
        return
    near = _near_pairs(gaps, values) & others
    if trace := suspicions.current_trace():
        is_used = g != 0
        _note_use(trace, "values", is_used, close)
        if np.any(near & (is_used[..., None] != is_used[..., None, :])):
            trace.confirm(_KINK)
        return
    differ = abs(g[..., None, :] - g[..., None]) > closeness(values) * _largest(g)[..., None]
    if np.any(near & differ) or (near.any() and not g.any()):  # forward mode starts from zeros
        suspicions.suspect(_KINK)
        # Values that differ by rounding may have cotangents that are nothing but that rounding.
        if np.any(near & differ & (gaps == 0)):
            doubt(*_KINK)


def _left_out(torques: Any, gaps: Any, values: Any, g_values: Any, *g_vectors: Any) -> Any:
    """The pairs whose terms count as zero. An infinite gap marks a pair that has no term."""
    if not (close := _close_pairs(gaps, values)).any():
        return np.isinf(gaps)
    is_tied = np.isinf(gaps) | (abs(gaps) <= rounding(values)[..., None])
    if trace := suspicions.current_trace():
        _trace_vectors(trace, close, g_values, g_vectors)
        return is_tied
    sizes = _larger_of_pair(sum(np.linalg.norm(g, axis=-2) for g in g_vectors))
    noise = 4 * (16 + g_vectors[0].shape[-2]) * np.finfo(values.dtype).eps * sizes
    has_cancelled = abs(torques) <= np.maximum(closeness(values) * sizes, noise)
    is_doubtful = _near_pairs(gaps, values) | (close & has_cancelled)
    if is_doubtful.any():
        suspicions.suspect(_LOST_TERM)
    if np.any(is_doubtful & (abs(torques) > noise)):
        doubt(*(BASIS if np.any(is_doubtful & ~has_cancelled) else _LOST_TERM))
    return is_tied | (is_doubtful & (abs(torques) < noise))


def _trace_vectors(trace: suspicions.Trace, pairs: Any, g_values: Any, g_vectors: Any) -> None:
    if g_values is not None:
        _note_use(trace, "values", g_values != 0, pairs)
    for g in g_vectors:
        is_used = g != 0
        _note_use(trace, "vectors", is_used.any(axis=-2), pairs)
        # A result that no turn can change uses the same elements of both vectors.
        shared = is_used.mT.astype(float) @ is_used.astype(float)
        if np.any(pairs & (shared != _larger_of_pair(is_used.sum(axis=-2)))):
            trace.confirm(BASIS)


def _check_completion(vectors: Any, g: Any, is_idle: bool) -> None:
    """Vectors that only complete a basis are all tied, and have no values."""
    review = suspicions.current()
    if g.any():
        zeros, count = np.zeros(g.shape[:-2] + g.shape[-1:], g.real.dtype), g.shape[-1]
        overlaps = vectors.conj().mT @ g
        _left_out(overlaps - overlaps.conj().mT, np.zeros((count, count)), zeros, None, g)
    elif is_idle and (review.can_trace if review else suspicions.pending.depth):
        suspicions.suspect(BASIS)  # forward mode starts from zeros, and must look again


def are_zero(*cotangents: Any) -> Any:
    found: Any = np.True_
    for g in cotangents:
        found = found if g is None else found & ~np.any(g != 0)  # type: ignore[assignment]
    return found


inert(_check_values, _left_out, _check_completion)
for _function in (closeness, rounding, are_zero):
    inert(_function, typed=_function)


def of_values(values: Any, g: Any) -> Any:
    """The cotangent of the values, once it has been judged."""
    _check_values(values, g)
    return g


def _typed_of_values(values: Any, g: Any) -> Any:
    near = _near_pairs(values[..., None, :] - values[..., None], values)
    differ = abs(g[..., None, :] - g[..., None]) > closeness(values) * _largest(g)[..., None]
    others = ~np.eye(values.shape[-1], dtype=bool)
    return unless(np.any(near & others & (differ | are_zero(g))), g)


def rates(torques: Any, gaps: Any, values: Any, g_values: Any, *g_vectors: Any) -> Any:
    """One over each gap, or zero for a pair whose term counts as zero."""
    is_zero = _left_out(torques, gaps, values, g_values, *g_vectors)
    return np.where(is_zero, 0, 1 / np.where(is_zero, 1, gaps))


def _typed_rates(torques: Any, gaps: Any, values: Any, *cotangents: Any) -> Any:
    return unless(_close_pairs(gaps, values), 1 / gaps)


def of_completion(vectors: Any, g: Any, is_idle: Any) -> Any:
    """The cotangent of vectors that only complete a basis, once it has been judged."""
    _check_completion(vectors, g, is_idle)
    return g


declare(_largest, typed=lambda values: np.max(abs(values), axis=-1, keepdims=True))
declare(of_values, typed=_typed_of_values)
declare(rates, typed=_typed_rates)
declare(of_completion, typed=lambda vectors, g, is_idle: unless(is_idle | ~are_zero(g), g))
