"""A dozen species in a Lotka-Volterra model: a long recurrence on one short vector."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1, 2)


def objective(x0, growth, effects, observed):
    x, misfit = x0, 0.0
    for counts in observed:
        x = x + 0.01 * x * (growth - effects @ x)
        misfit += np.sum((x - counts) ** 2)
    return misfit


def args(scale=1):
    rng = np.random.default_rng(81)
    effects = np.eye(12) + rng.uniform(0, 0.1, (12, 12))
    return *rng.uniform(0.5, 1.5, (2, 12)), effects, rng.uniform(size=(5000 * scale, 12))


def jax_value_and_grad():
    """A call to BLAS keeps XLA from compiling the loop whole, so this avoids it."""
    import jax
    import jax.numpy as jnp

    def f(x0, growth, effects, observed):
        def step(x, _):
            x = x + 0.01 * x * (growth - jnp.sum(effects * x, axis=1))
            return x, x

        return jnp.sum((jax.lax.scan(step, x0, length=len(observed))[1] - observed) ** 2)

    return jax.value_and_grad(f, ARGNUMS)
