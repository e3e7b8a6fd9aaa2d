"""A correlation matrix, built a row at a time from standardised columns."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0,)


def objective(samples, target):
    data = samples - np.mean(samples, axis=0)
    data /= np.sqrt(len(data)) * np.std(samples, axis=0)
    m = data.shape[1]
    corr = np.eye(m)
    for i in range(m - 1):
        corr[i + 1 :, i] = corr[i, i + 1 :] = data[:, i] @ data[:, i + 1 :]
    return np.sum((corr - target) ** 2)


def args(scale=1):
    rng = np.random.default_rng(70)
    m = round(240 * scale ** (1 / 3))
    return rng.standard_normal((m + 60, m)), rng.uniform(-1, 1, (m, m))


def jax_value_and_grad():
    """One matrix product."""
    import jax
    import jax.numpy as jnp

    def f(samples, target):
        data = samples - samples.mean(0)
        data = data / jnp.sqrt(jnp.sum(data**2, axis=0))
        return jnp.sum((data.T @ data - target) ** 2)

    return jax.value_and_grad(f, ARGNUMS)
