"""`Rotation` and `RigidTransform`: their compiled functions go through SciPy's Python twins.

A few twins take the length of a vector that is zero at the identity, or skip a projection that
changes no value. Those have definitions here that are smooth.
"""

import math
from typing import Any

import numpy as np
from scipy.spatial.transform import _rigid_transform_cy, _rigid_transform_xp
from scipy.spatial.transform import _rotation_cy as compiled
from scipy.spatial.transform import _rotation_xp as twins

from adcompiler._doubts import doubt
from adcompiler._library.engine import constant, derivative_order
from adcompiler._library.helpers import implicit, plainly, with_value
from adcompiler._library.registry import Function, composite, inert
from adcompiler._library.shortcuts import without_shortcuts

# In powers of x**2, highest first: cos(x), sin(x) / x and arctan(x) / x, for x**2 < 0.01.
_COSINE = np.array([(-1) ** k / math.factorial(2 * k) for k in range(8)])[::-1]
_SINE = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(8)])[::-1]
_ARCTANGENT = np.array([(-1) ** k / (2 * k + 1) for k in range(11)])[::-1]


def _from_rotvec(rotvec: Any, degrees: bool = False) -> Any:
    half = 0.5 * (np.deg2rad(rotvec) if degrees else rotvec)
    square = np.sum(half * half, axis=-1, keepdims=True)
    is_small = square < 0.01
    small, angle = np.where(is_small, square, 0), np.sqrt(np.where(is_small, 1, square))
    scale = np.where(is_small, np.polyval(_SINE, small), np.sin(angle) / angle)
    cosine = np.where(is_small, np.polyval(_COSINE, small), np.cos(angle))
    return np.concatenate([half * scale, cosine], axis=-1)


def _as_rotvec(quat: Any, degrees: bool = False) -> Any:
    quat = _as_quat(quat, canonical=True)
    axis, cosine = quat[..., :3], quat[..., 3:]
    square = np.sum(axis * axis, axis=-1, keepdims=True)
    is_small = square < 0.01 * cosine * cosine
    near, sine = np.where(is_small, cosine, 1), np.sqrt(np.where(is_small, 1, square))
    series = np.polyval(_ARCTANGENT, square / (near * near)) / near
    rotvec = 2 * axis * np.where(is_small, series, np.arctan2(sine, cosine) / sine)
    return np.rad2deg(rotvec) if degrees else rotvec


def _as_quat(quat: Any, canonical: bool = False, *, scalar_first: bool = False) -> Any:
    if canonical:
        quat = _signed_like(plainly(twins._quat_canonical, quat), quat)
    return np.roll(quat, 1, axis=-1) if scalar_first else quat


def _signed_like(wanted: Any, quat: Any) -> Any:
    """A quaternion and its negative are one rotation."""
    return np.where(np.sum(wanted * quat, axis=-1, keepdims=True) < 0, -quat, quat)


def _from_matrix(matrix: Any, assume_valid: bool = False) -> Any:
    """Of the nearest rotation, by Newton's iteration, which has no trouble with equal stretches."""
    if not assume_valid:
        stretches = plainly(np.linalg.svd, matrix, compute_uv=False)
        steps = int(np.max(np.abs(np.log2(stretches)), initial=0)) + 6 + derivative_order()
        for _ in range(steps):
            matrix = 0.5 * (matrix + np.swapaxes(np.linalg.inv(matrix), -1, -2))
    return twins._from_matrix_orthogonal(matrix)


def _as_euler(quat: Any, seq: str, degrees: bool = False, **options: Any) -> Any:
    middle = plainly(twins.as_euler, quat, seq, suppress_warnings=True)[..., 1]
    if np.any(np.abs(np.sin(middle) if seq[0] == seq[2] else np.cos(middle)) <= 1e-7):
        doubt("Euler angles have no derivative at gimbal lock", "Use as_rotvec or as_matrix.")
    return without_shortcuts(twins.as_euler, quat, seq, degrees, suppress_warnings=True)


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
    "pow": lambda quat, n: _from_rotvec(n * _as_rotvec(quat)),
}
_AS_TWINS = """
    from_quat from_euler from_mrp from_davenport _from_matrix_orthogonal as_matrix as_mrp
    as_davenport apply compose_quat inv align_vectors
"""
_RIGID_AS_TWINS = """
    from_matrix from_rotation from_translation from_exp_coords from_dual_quat as_exp_coords
    as_dual_quat compose_transforms inv apply pow
"""
DEFINED: list[Function] = []


def _define(function: Function, equivalent: Function, is_quaternion: bool) -> None:
    DEFINED.append(function)
    composite(function)(_like(function, equivalent, is_quaternion))


_EQUIVALENTS: dict[str, Function] = {name: getattr(twins, name) for name in _AS_TWINS.split()}
_EQUIVALENTS |= _SMOOTH | {"as_euler": _as_euler, "mean": _mean}
for _name, _equivalent in _EQUIVALENTS.items():
    _is_quaternion = "from_" in _name or _name in ("pow", "mean", "align_vectors")
    # SciPy calls the twins itself for arrays of rotations that have several axes.
    for _module in (compiled, twins) if _name in _SMOOTH else (compiled,):
        _define(getattr(_module, _name), _equivalent, _is_quaternion)
for _name in _RIGID_AS_TWINS.split():
    _twin = getattr(_rigid_transform_xp, _name)
    _define(getattr(_rigid_transform_cy, _name), _twin, _name == "as_dual_quat")


@composite(compiled.setitem, writes=(0, "quat"))
def _setitem(quat: Any, value: Any, indexer: Any) -> Any:
    quat[indexer] = value
    return quat


inert(compiled.approx_equal)
