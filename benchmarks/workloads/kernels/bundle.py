"""Reprojection error in bundle adjustment: a rotation and a lens for each observation."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1)


def project(camera, point):
    axis, shifted = camera[:3], point - camera[3:6]
    angle = np.sqrt(np.sum(axis**2))
    unit = axis / angle
    cos, sin = np.cos(angle), np.sin(angle)
    turned = cos * shifted + sin * np.cross(unit, shifted) + (1 - cos) * (unit @ shifted) * unit
    flat = turned[:2] / turned[2]
    r2 = flat @ flat
    return camera[6] * (1 + camera[9] * r2 + camera[10] * r2**2) * flat + camera[7:9]


def objective(cameras, points, pairs, seen):
    total = 0.0
    for k in range(len(pairs)):
        error = project(cameras[pairs[k, 0]], points[pairs[k, 1]]) - seen[k]
        total += error @ error
    return total


def args(scale=1):
    rng = np.random.default_rng(84)
    count, points = 10_000 * scale, rng.standard_normal((2000, 3)) + np.array([0, 0, 12])
    pairs = np.column_stack([rng.integers(0, 50, count), rng.integers(0, 2000, count)])
    return rng.uniform(0.05, 0.3, (50, 11)), points, pairs, rng.standard_normal((count, 2))


def jax_value_and_grad():
    """Each camera's trigonometry is done once, and the observations lie along the last axis."""
    import jax
    import jax.numpy as jnp

    def f(cameras, points, pairs, seen):
        angle = jnp.linalg.norm(cameras[:, :3], axis=1, keepdims=True)
        table = jnp.hstack([cameras[:, :3] / angle, cameras[:, 3:], jnp.cos(angle), jnp.sin(angle)])
        camera = table[pairs[:, 0]].T
        unit, shifted, (cos, sin) = camera[:3], points[pairs[:, 1]].T - camera[3:6], camera[11:]
        along = (1 - cos) * jnp.sum(unit * shifted, axis=0) * unit
        turned = cos * shifted + sin * jnp.cross(unit, shifted, axis=0) + along
        flat = turned[:2] / turned[2]
        r2 = flat[0] ** 2 + flat[1] ** 2
        pixel = camera[6] * (1 + camera[9] * r2 + camera[10] * r2**2) * flat + camera[7:9]
        return jnp.sum((pixel - seen.T) ** 2)

    return jax.value_and_grad(f, ARGNUMS)
