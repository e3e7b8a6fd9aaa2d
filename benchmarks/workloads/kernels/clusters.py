"""The cost of k-means: all distances by broadcasting, and then the least for each point."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0,)


def objective(centres, points):
    distances = np.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=2)
    return np.sum(np.min(distances, axis=1))


def args(scale=1):
    rng = np.random.default_rng(86)
    return rng.standard_normal((40, 24)), rng.standard_normal((5000 * scale, 24))


def jax_value_and_grad():
    """A matrix product finds the nearest centre, and only that one is differentiated."""
    import jax
    import jax.numpy as jnp

    def f(centres, points):
        nearest = jnp.argmin(jnp.sum(centres**2, axis=1) - 2 * points @ centres.T, axis=1)
        return jnp.sum((points - centres[nearest]) ** 2)

    return jax.value_and_grad(f, ARGNUMS)
