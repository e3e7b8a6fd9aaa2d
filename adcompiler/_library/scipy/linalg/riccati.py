"""The algebraic Riccati equations.

Typed code finds the stabilising solution from the sign of a Hamiltonian matrix, and checks it by a
step of Newton's method. A problem on which that step is not negligible is left to SciPy.
"""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._library.engine import same_length
from adcompiler._library.helpers import implicit, plainly
from adcompiler._library.numpy.linalg.matrices import adjoint, identity_like
from adcompiler._library.registry import Function, composite, joint
from adcompiler._library.scipy.linalg.solvers import single

_MOST_STEPS, _SETTLED, _LARGEST_CORRECTION = 40, 1e-9, 1e-8
_MOST_ASYMMETRY = 1e-14  # SciPy rejects 100 roundings
_WORST_CONDITION = 1e8  # of r


def _size(a: Any) -> Any:
    return np.sum(np.abs(a))


def _sign(a: Any) -> Any:
    for _ in range(_MOST_STEPS):
        inverse = np.linalg.inv(a)
        scale = np.sqrt(_size(inverse) / _size(a))
        previous, a = a, 0.5 * (scale * a + inverse / scale)
        if _size(a - previous) <= _SETTLED * _size(a):
            return a
    raise np.linalg.LinAlgError


def _joined(a: Any, b: Any, c: Any, d: Any) -> Any:
    return np.concatenate([np.concatenate([a, b], 1), np.concatenate([c, d], 1)])


def _closed_loop(x: Any, a: Any, gain: Any, is_discrete: bool) -> Any:
    return np.linalg.solve(identity_like(a) + gain @ x, a) if is_discrete else a - gain @ x


def _accumulated(loop: Any, source: Any, is_discrete: bool) -> Any:
    """The sum or the integral over time of `source`, as that stable loop carries it along."""
    if is_discrete:  # Cayley's transform makes the time continuous
        inverse = np.linalg.inv(loop + identity_like(loop))
        loop, source = identity_like(loop) - 2 * inverse, 2 * inverse @ source @ adjoint(inverse)
    return linalg.solve_sylvester(loop, adjoint(loop), -source)


def _by_sign(a: Any, gain: Any, q: Any, is_discrete: bool) -> Any:
    n, one = len(a), identity_like(a)
    unit = np.sqrt(_size(q) / _size(gain)) if _size(q) * _size(gain) > 0 else np.float64(1)
    pull, cost = gain * unit, q / unit
    if is_discrete:
        hamiltonian = np.linalg.solve(
            _joined(a + one, pull, -cost, one + adjoint(a)),
            _joined(a - one, -pull, -cost, one - adjoint(a)),
        )
    else:
        hamiltonian = _joined(a, -pull, -cost, -adjoint(a))
    # It takes the identity above the solution to zero, as those columns span the stable modes.
    projector = _sign(hamiltonian) + np.eye(2 * n)
    left, right = projector[:, :n], projector[:, n:]
    x = -unit * np.linalg.solve(adjoint(right) @ right, adjoint(right) @ left)
    loop = _closed_loop(x, a, gain, is_discrete)
    residual = adjoint(a) @ x @ loop - x if is_discrete else adjoint(a) @ x + x @ loop
    correction = _accumulated(adjoint(loop), residual + q, is_discrete)
    if not _size(correction) <= _LARGEST_CORRECTION * _size(x):
        raise np.linalg.LinAlgError
    return 0.5 * (x + correction + adjoint(x + correction))


def stabilising(a: Any, gain: Any, q: Any, is_discrete: bool) -> Any:
    """The solution, given `gain` for `b @ inv(r) @ b'`."""
    return _by_sign(a, gain, q, is_discrete)


def _stabilising_vjp(g: Any, y: Any, a: Any, gain: Any, q: Any, is_discrete: bool) -> Any:
    loop = _closed_loop(y, a, gain, is_discrete)
    gq, side = _accumulated(loop, g, is_discrete), y @ loop if is_discrete else y
    return side @ (gq + adjoint(gq)), -side @ gq @ adjoint(side), gq


joint(
    stabilising,
    _stabilising_vjp,
    result=lambda a, gain, q, is_discrete: a,
    machine=lambda y, *args: _by_sign(*args),
)


def _typed(is_discrete: bool) -> Function:
    def solve(a: Any, b: Any, q: Any, r: Any, *, balanced: bool = True) -> Any:
        given = [np.atleast_2d(single(x)) for x in (a, b, q, r)]
        if any([x.dtype.kind != "i" and x.dtype.char not in "dD" for x in given]):
            raise NotImplementedError
        a, b, q, r = [x.astype(np.result_type(*given, 1.0)) for x in given]
        for length in (*a.shape, *q.shape):
            same_length(length, len(b))
        for length in r.shape:
            same_length(length, b.shape[1])
        inverse = np.linalg.inv(r)
        is_skew = any([_size(x - adjoint(x)) * len(x) > _MOST_ASYMMETRY * _size(x) for x in (q, r)])
        if is_skew or not _size(r) * _size(inverse) < _WORST_CONDITION:
            raise ValueError
        return stabilising(a, b @ inverse @ adjoint(b), q, is_discrete)

    return solve


@composite(linalg.solve_continuous_are, typed=_typed(False))
def solve_continuous_are(a: Any, b: Any, q: Any, r: Any, *, balanced: bool = True) -> Any:
    a, b, q, r = np.atleast_2d(a, b, q, r)
    root = plainly(linalg.solve_continuous_are, a, b, q, r, balanced=balanced)

    def closed_loop(x: Any) -> Any:
        return a - b @ np.linalg.solve(r, adjoint(b) @ x)

    held = adjoint(plainly(closed_loop, root))
    return implicit(
        root,
        lambda x: linalg.solve_continuous_lyapunov(held, adjoint(a) @ x + x @ closed_loop(x) + q),
    )


@composite(linalg.solve_discrete_are, typed=_typed(True))
def solve_discrete_are(a: Any, b: Any, q: Any, r: Any, *, balanced: bool = True) -> Any:
    a, b, q, r = np.atleast_2d(a, b, q, r)
    root = plainly(linalg.solve_discrete_are, a, b, q, r, balanced=balanced)

    def closed_loop(x: Any) -> Any:
        return a - b @ np.linalg.solve(r + adjoint(b) @ x @ b, adjoint(b) @ x @ a)

    held = adjoint(plainly(closed_loop, root))
    return implicit(
        root,
        lambda x: linalg.solve_discrete_lyapunov(held, x - adjoint(a) @ x @ closed_loop(x) - q),
    )
