"""A symmetric rank update of a lower triangle, and a triangular product, both by slices."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1)


def objective(c0, a, alpha, beta):
    c = c0.copy()
    n, m = a.shape
    for i in range(n):
        c[i, : i + 1] *= beta
        for k in range(m):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]
    b = a.copy()
    for i in range(n):
        for j in range(m):
            b[i, j] += np.dot(c[i + 1 :, i], b[i + 1 :, j])
    return np.sum(b**2)


def args(scale=1):
    rng = np.random.default_rng(86)
    n = round(120 * scale ** (1 / 3))
    return rng.standard_normal((n, n)), rng.standard_normal((n, n - 20)) / n**0.5, 1.5, 1.2


def jax_value_and_grad():
    """Both nests are matrix products under a mask."""
    import jax
    import jax.numpy as jnp

    def f(c, a, alpha, beta):
        strict = jnp.tril(beta * c + alpha * a @ a.T, -1)
        return jnp.sum((a + strict.T @ a) ** 2)

    return jax.value_and_grad(f, ARGNUMS)
