"""Functions of a matrix, and the equations of Sylvester and Lyapunov."""

from typing import Any

import numpy as np
from scipy import linalg

from adcompiler._doubts import Doubt, doubt
from adcompiler._library.engine import same_length
from adcompiler._library.helpers import is_active, plainly, with_value
from adcompiler._library.numpy.linalg import ties
from adcompiler._library.numpy.linalg.matrices import adjoint, constant, identity_like
from adcompiler._library.numpy.linalg.typed import squares
from adcompiler._library.registry import (
    Function,
    composite,
    declare,
    inert,
    joint,
    primitive,
    typed,
)
from adcompiler._library.results import floats_like_first
from adcompiler._library.scipy.linalg import schur
from adcompiler._library.scipy.linalg.exponential import expm
from adcompiler._library.scipy.linalg.solvers import checked, single
from adcompiler._suspicions import insist

_SINGULAR_ROOT = Doubt(
    "the square root of a matrix has an infinite slope at a zero eigenvalue, "
    "and jumps at a repeated negative one",
    "Add a small multiple of the identity.",
)
_LOG_REACH = 0.55  # the distance from the identity up to which the rule below is exact
_LOG_RULE = tuple(
    (0.5 * float(x + 1), 0.5 * float(w))
    for x, w in zip(*np.polynomial.legendre.leggauss(12), strict=True)
)


def _balance(direction: np.ndarray, a: np.ndarray) -> Any:
    """A factor that makes `direction` as large as `a`, so that neither swamps the other."""
    ours, theirs = [
        np.max(abs(constant(x)), axis=(-2, -1), keepdims=True, initial=0) for x in (direction, a)
    ]
    is_usable = (ours > 0) & (theirs > 0) & np.isfinite(theirs / ours)
    return np.where(is_usable, theirs / ours, 1).astype(ours.dtype)


inert(_balance, typed=_balance)


def frechet(function: Function, a: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The derivative along a direction, which is a corner of the function of a block matrix."""
    size, scale = a.shape[-1], _balance(direction, a)
    top = np.concatenate([a, direction * scale], axis=-1)
    bottom = np.concatenate([np.zeros_like(a), a], axis=-1)
    return function(np.concatenate([top, bottom], axis=-2))[..., :size, size:] / scale


def _of_matrix(function: Function, vjp: Function) -> None:
    def also_for_numbers(g: Any, y: Any, A: Any) -> Any:
        if np.ndim(A) < 2:
            return vjp(*[np.reshape(x, (1, 1)) for x in (g, y, A)]).reshape(np.shape(A))
        return vjp(g, y, A)

    primitive(function, also_for_numbers)


def _check_root(root: np.ndarray) -> None:
    if not np.isfinite(root).all():
        return
    values = np.linalg.eigvals(root)
    sums = values[..., None] + values[..., None, :]
    if np.any(abs(sums) ** 2 <= ties.rounding(values**2)[..., None]):
        insist(_SINGULAR_ROOT)


def _schur_form(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `logm` finds it, so that each eigenvalue is on the same side of the branch cut."""
    if np.array_equal(a, np.triu(a)):
        return a.copy(), np.eye(len(a), dtype=a.dtype)
    triangle, basis = linalg.schur(a)
    return linalg.rsf2csf(triangle, basis) if np.tril(triangle, -1).any() else (triangle, basis)


inert(_check_root, _schur_form)


def _sqrtm_vjp(g: Any, y: Any, a: Any) -> Any:
    """From `y @ y == a`, which holds on whichever branch the value is."""
    _check_root(y)
    if not np.all(np.isfinite(y)):
        return g * np.nan
    return linalg.solve_sylvester(adjoint(y), adjoint(y), g)


def _logm_vjp(g: Any, y: Any, a: Any) -> Any:
    # The block matrix has each eigenvalue twice. Unless it is triangular, rounding can part a
    # negative one into two, on opposite sides of the cut.
    triangle, basis = _schur_form(a)
    triangle = with_value(triangle, adjoint(basis) @ a @ basis)
    corner = frechet(linalg.logm, triangle, adjoint(basis) @ adjoint(g) @ basis)
    return basis @ adjoint(corner) @ adjoint(basis)


_of_matrix(linalg.expm, lambda g, y, a: frechet(linalg.expm, adjoint(a), g))
declare(linalg.expm, typed=expm)
_of_matrix(linalg.sqrtm, _sqrtm_vjp)


def regular_root(a: Any) -> Any:
    """Of one matrix, whose eigenvalues are well away from the branch cut."""
    schur.expect_regular(np.sqrt(np.linalg.eigvals(a).astype(complex)))
    return linalg.sqrtm(a)


def _typed_sqrtm(A: Any) -> Any:
    if (a := squares(single(A))).dtype.char not in "dD":
        raise NotImplementedError
    return regular_root(a)


primitive(
    regular_root,
    lambda g, y, a: linalg.solve_sylvester(adjoint(y), adjoint(y), g),
    result=floats_like_first,
    machine=schur.run_sqrtm,
)
declare(linalg.sqrtm, typed=_typed_sqrtm, result=floats_like_first)
_of_matrix(linalg.logm, _logm_vjp)


@typed(linalg.logm)
def _typed_logm(A: Any) -> Any:
    """Roots bring the matrix near the identity, where Gauss's rule gives a Padé approximant."""
    if (a := squares(single(A))).dtype.char not in "dD":
        raise NotImplementedError
    one, scale = identity_like(a), 1.0
    while not np.max(np.sum(np.abs(a - one), axis=0)) <= _LOG_REACH:
        a, scale = regular_root(a), 2 * scale
    step, total = a - one, np.zeros(a.shape, a.dtype)
    for node, weight in np.array(_LOG_RULE):
        total += weight * np.linalg.solve(one + node * step, step)
    return scale * total


def _typed_power(A: Any, t: Any) -> Any:
    if isinstance(t, int):
        return np.linalg.matrix_power(single(A), t)
    return linalg.expm(float(t) * _typed_logm(A))


@composite(linalg.fractional_matrix_power, typed=_typed_power)
def fractional_matrix_power(A: Any, t: Any) -> Any:
    if not is_active(t) and t == int(t):
        return np.linalg.matrix_power(A, int(t))
    value = plainly(linalg.fractional_matrix_power, A, t)
    if np.linalg.matrix_rank(A) < len(value):
        doubt("a fractional power of a singular matrix is not smooth", "Move off this point.")
    return with_value(value, linalg.expm(t * linalg.logm(A)))


@composite(linalg.signm)
def signm(A: Any) -> Any:
    A = np.asarray(A)
    return with_value(plainly(linalg.signm, A), np.linalg.solve(linalg.sqrtm(A @ A), A))


@composite(linalg.funm)
def funm(A: Any, func: Function, disp: bool = True) -> Any:
    """`func` is called once, as SciPy calls it, and its results are handed to SciPy."""
    values, vectors = linalg.eig(A)
    images = func(values)
    given = plainly(_look_up, constant(values), constant(images))
    found = plainly(linalg.funm, A, given, disp)
    ours = np.linalg.solve(vectors.T, (vectors * images).T).T
    return with_value(found, ours) if disp else (with_value(found[0], ours), found[1])


def _look_up(values: np.ndarray, images: np.ndarray) -> Function:
    return lambda wanted: images[np.argmin(abs(wanted[:, None] - values), axis=1)]


def _typed_frechet(A: Any, E: Any, *, compute_expm: bool = True, check_finite: bool = True) -> Any:
    a, direction = [squares(checked(single(x), check_finite)) for x in (A, E)]
    same_length(len(a), len(direction))
    derivative = frechet(linalg.expm, a, direction)
    return (linalg.expm(a), derivative) if compute_expm else derivative


@composite(linalg.expm_frechet, typed=_typed_frechet)
def expm_frechet(
    A: Any, E: Any, method: Any = None, compute_expm: bool = True, check_finite: bool = True
) -> Any:
    value = plainly(linalg.expm_frechet, A, E, method, False, check_finite)
    derivative = with_value(value, frechet(linalg.expm, np.asarray(A), np.asarray(E)))
    return (linalg.expm(A), derivative) if compute_expm else derivative


def _sylvester_vjp(g: Any, y: Any, a: Any, b: Any, q: Any) -> tuple[Any, ...]:
    a, b = np.asarray(a, g.dtype), np.asarray(b, g.dtype)
    gq = linalg.solve_sylvester(adjoint(a), adjoint(b), g)
    return -gq @ adjoint(y), -adjoint(y) @ gq, gq


joint(
    linalg.solve_sylvester,
    _sylvester_vjp,
    typed=lambda a, b, q: linalg.solve_sylvester(*schur.sylvester_operands(a, b, q)),
    result=lambda a, b, q: floats_like_first(q),
    machine=schur.run_sylvester,
)


@composite(linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Any, q: Any) -> Any:
    a = np.atleast_2d(a)
    return linalg.solve_sylvester(a, adjoint(a), np.atleast_2d(q))
