"""`Rotation` and `RigidTransform`: their compiled functions go through SciPy's Python twins.

A few twins take the length of a vector that is zero at the identity, or skip a projection that
changes no value. Those have definitions here that are smooth.
"""

import math
from typing import Any

import numpy as np
from scipy.spatial.transform import _rigid_transform_cy, _rigid_transform_xp, _rotation
from scipy.spatial.transform import _rotation_cy as compiled
from scipy.spatial.transform import _rotation_xp as twins

from adcompiler._doubts import doubt
from adcompiler._library.engine import constant
from adcompiler._library.helpers import implicit, plainly, typed_helper, with_value
from adcompiler._library.numpy.elementwise.series import coefficients, polynomial
from adcompiler._library.registry import Function, composite, inert, typed
from adcompiler._library.shortcuts import without_shortcuts

# In powers of x**2: cos(x), sin(x) / x and arctan(x) / x, for x**2 < 0.01.
_COSINE = coefficients(8, lambda k: (-1) ** k / math.factorial(2 * k))
_SINE = coefficients(8, lambda k: (-1) ** k / math.factorial(2 * k + 1))
_ARCTANGENT = coefficients(11, lambda k: (-1) ** k / (2 * k + 1))


def _from_rotvec(rotvec: Any, degrees: bool = False) -> Any:
    if rotvec.shape[-1] != 3:
        raise ValueError("a rotation vector has 3 elements")
    half = 0.5 * (np.deg2rad(rotvec) if degrees else rotvec)
    square = np.sum(half * half, axis=-1, keepdims=True)
    is_small = square < 0.01
    small, angle = np.where(is_small, square, 0), np.sqrt(np.where(is_small, 1, square))
    scale = np.where(is_small, polynomial(small, _SINE), np.sin(angle) / angle)
    cosine = np.where(is_small, polynomial(small, _COSINE), np.cos(angle))
    return np.concatenate([half * scale, cosine], axis=-1)


def _as_rotvec(quat: Any, degrees: bool = False) -> Any:
    quat = _as_quat(quat, canonical=True)
    axis, cosine = quat[..., :3], quat[..., 3:]
    square = np.sum(axis * axis, axis=-1, keepdims=True)
    is_small = square < 0.01 * cosine * cosine
    near, sine = np.where(is_small, cosine, 1), np.sqrt(np.where(is_small, 1, square))
    series = polynomial(square / (near * near), _ARCTANGENT) / near
    rotvec = 2 * axis * np.where(is_small, series, np.arctan2(sine, cosine) / sine)
    return np.rad2deg(rotvec) if degrees else rotvec


def _as_quat(quat: Any, canonical: bool = False, *, scalar_first: bool = False) -> Any:
    if canonical:
        quat = _signed_like(twins._quat_canonical(constant(quat)), quat)
    return np.roll(quat, 1, axis=-1) if scalar_first else quat.copy()


def _signed_like(wanted: Any, quat: Any) -> Any:
    """A quaternion and its negative are one rotation."""
    return np.where(np.sum(wanted * quat, axis=-1, keepdims=True) < 0, -quat, quat)


def _power(quat: Any, n: Any) -> Any:
    """For a power of 1 or -1, SciPy keeps the quaternion's sign."""
    held = constant(quat)
    sign = np.sign(np.sum(held * twins._quat_canonical(held), axis=-1, keepdims=True))
    if np.size(n) != 1:
        raise ValueError("a power must be a number")
    return np.where(abs(n) == 1, sign, 1) * _from_rotvec(n * _as_rotvec(quat))


def _from_matrix(matrix: Any, assume_valid: bool = False) -> Any:
    """Of the nearest rotation, by Newton's iteration, which has no trouble with equal stretches."""
    if not assume_valid:
        if matrix.shape[-2:] != (3, 3) or not np.all(np.linalg.det(constant(matrix)) > 0):
            raise ValueError("a rotation's matrix is 3 by 3, with a positive determinant")
        steps_left = 3  # once it has settled, each doubles the order of derivative that is exact
        while steps_left:
            nearer = 0.5 * (matrix + np.swapaxes(np.linalg.inv(matrix), -1, -2))
            steps_left -= not np.any(np.abs(nearer - matrix) > 1e-4)
            matrix = nearer
    return twins._from_matrix_orthogonal(matrix)


def _as_euler(quat: Any, seq: str, degrees: bool = False, **options: Any) -> Any:
    angles = without_shortcuts(twins.as_euler, quat, seq, suppress_warnings=True)
    middle = constant(angles[..., 1])
    if np.any(np.abs(np.sin(middle) if seq[0] == seq[2] else np.cos(middle)) <= 1e-7):
        doubt("Euler angles have no derivative at gimbal lock", "Use as_rotvec or as_matrix.")
    return np.rad2deg(angles) if degrees else angles


def _mean(quat: Any, weights: Any = None, axis: Any = None) -> Any:
    """The leading eigenvector of the scatter matrix, whose other eigenvalues may well be tied."""
    if axis == ():
        return quat
    scatter = quat.T @ (quat if weights is None else np.reshape(weights, (-1, 1)) * quat)
    values, vectors = plainly(np.linalg.eigh, scatter)
    root, top = vectors[:, -1], values[-1]
    if top - values[-2] <= 1e-12 * top:
        doubt("these rotations have no one mean", "Start from a nearby point.")
    inverse = np.linalg.pinv(constant(scatter) - top * (np.eye(4) + 2 * np.outer(root, root)))
    return implicit(root, lambda q: inverse @ (scatter @ q - (q @ scatter @ q) * q))


def _like(function: Function, equivalent: Function, is_quaternion: bool) -> Function:
    def definition(*args: Any, **kwargs: Any) -> Any:
        value, found = plainly(function, *args, **kwargs), equivalent(*args, **kwargs)
        if not isinstance(value, tuple):
            return _matched(value, found, is_quaternion)
        return tuple([_matched(v, found[k], is_quaternion and not k) for k, v in enumerate(value)])

    return definition


def _matched(value: Any, found: Any, is_quaternion: bool) -> Any:
    if value is None:
        return None
    found = np.reshape(found, np.shape(value))
    return with_value(value, _signed_like(value, found) if is_quaternion else found)


_SMOOTH: dict[str, Function] = {
    "from_rotvec": _from_rotvec,
    "from_matrix": _from_matrix,
    "as_rotvec": _as_rotvec,
    "as_quat": _as_quat,
    "magnitude": lambda quat: np.linalg.norm(_as_rotvec(quat), axis=-1),
    "pow": _power,
}
_AS_TWINS = """
    from_quat from_euler from_mrp from_davenport _from_matrix_orthogonal as_matrix as_mrp
    as_davenport apply compose_quat inv align_vectors
"""
_RIGID_AS_TWINS = """
    from_matrix from_rotation from_translation from_exp_coords from_dual_quat as_exp_coords
    as_dual_quat compose_transforms inv apply pow
"""
# Their twins may give the other quaternion of a rotation, so typed code cannot use those alone.
_WITH_OTHER_SIGNS = "mean", "align_vectors", "from_davenport"
DEFINED: list[Function] = []


def _define(
    function: Function, equivalent: Function, is_quaternion: bool, form: Any = None
) -> None:
    DEFINED.append(function)
    composite(function, typed=form)(_like(function, equivalent, is_quaternion))


_EQUIVALENTS: dict[str, Function] = {name: getattr(twins, name) for name in _AS_TWINS.split()}
_EQUIVALENTS |= _SMOOTH | {"as_euler": _as_euler, "mean": _mean}
for _name, _equivalent in _EQUIVALENTS.items():
    _is_quaternion = "from_" in _name or _name in ("pow", "mean", "align_vectors")
    # SciPy calls the twins itself for arrays of rotations that have several axes.
    for _module in (compiled, twins) if _name in _SMOOTH else (compiled,):
        _form = None if _name in _WITH_OTHER_SIGNS else _equivalent
        _define(getattr(_module, _name), _equivalent, _is_quaternion, _form)
for _name in _RIGID_AS_TWINS.split():
    _twin = getattr(_rigid_transform_xp, _name)
    _define(getattr(_rigid_transform_cy, _name), _twin, _name == "as_dual_quat")


@composite(compiled.setitem, writes=(0, "quat"))
def _setitem(quat: Any, value: Any, indexer: Any) -> Any:
    quat[indexer] = value
    return quat


inert(compiled.approx_equal)
typed_helper(_rotation, "select_backend")(
    lambda xp, cython_compatible: compiled if cython_compatible else twins
)


@typed(compiled.identity)
def _identity(num: Any = None, *, shape: None = None) -> Any:
    if shape is not None:
        raise NotImplementedError
    return np.zeros(4 if num is None else (num, 4)) + np.array([0, 0, 0, 1])


@typed_helper(twins, "_elementary_quat_compose")
def _turns_about_axes(axes: Any, angles: Any, intrinsic: bool) -> Any:
    quat = None
    for k, axis in enumerate(tuple(axes)):
        sine, cosine = np.sin(angles[..., k] / 2), np.cos(angles[..., k] / 2)
        parts = [sine if other == axis else np.zeros_like(sine) for other in (0, 1, 2)]
        turn = np.stack([*parts, cosine], axis=-1)
        pair = (quat, turn) if intrinsic else (turn, quat)
        quat = turn if quat is None else twins.compose_quat(*pair)
    return quat
