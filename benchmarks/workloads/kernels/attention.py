"""Attention with several heads: batched contractions around a softmax, in float32."""

import numpy as np

KIND = "kernels"
ARGNUMS = (0, 1, 2)


def objective(q, k, v):
    scores = np.einsum("bhid,bhjd->bhij", q, k) / q.shape[-1] ** 0.5
    weights = np.exp(scores - np.max(scores, axis=-1, keepdims=True))
    weights /= np.sum(weights, axis=-1, keepdims=True)
    return np.sum((weights @ v) ** 2)


def args(scale=1):
    rng = np.random.default_rng(80)
    return tuple(rng.standard_normal((3, 4 * scale, 12, 128, 32), np.float32))


def jax_value_and_grad():
    import jax
    import jax.numpy as jnp

    def f(q, k, v):
        weights = jax.nn.softmax(jnp.einsum("bhid,bhjd->bhij", q / q.shape[-1] ** 0.5, k))
        return jnp.sum((weights @ v) ** 2)

    return jax.value_and_grad(f, ARGNUMS)
