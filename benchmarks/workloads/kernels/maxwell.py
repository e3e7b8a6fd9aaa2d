"""Maxwell's equations on a staggered grid, in finite differences: three fields in place."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1, 2, 3)


def objective(ex0, ey0, hz0, source):
    ex, ey, hz = ex0.copy(), ey0.copy(), hz0.copy()
    for t in range(len(source)):
        ey[0, :] = source[t]
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])
    return np.sum(hz**2)


def args(scale=1):
    rng = np.random.default_rng(86)
    n = round(200 * scale**0.5)
    return *rng.standard_normal((3, n, n + 20)), np.sin(0.3 * np.arange(40))


def jax_value_and_grad():
    import jax
    import jax.numpy as jnp

    def f(ex, ey, hz, source):
        def step(fields, value):
            ex, ey, hz = fields
            ey = jnp.concatenate(
                [jnp.full_like(ey[:1], value), ey[1:] - 0.5 * jnp.diff(hz, axis=0)]
            )
            ex = ex - 0.5 * jnp.pad(jnp.diff(hz, axis=1), ((0, 0), (1, 0)))
            curl = jnp.diff(ex[:-1], axis=1) + jnp.diff(ey[:, :-1], axis=0)
            return (ex, ey, hz - 0.7 * jnp.pad(curl, (0, 1))), None

        return jnp.sum(jax.lax.scan(step, (ex, ey, hz), source)[0][2] ** 2)

    return jax.value_and_grad(f, ARGNUMS)
