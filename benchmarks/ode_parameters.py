"""The gradient of an ODE's solution by about 1,000 parameters, beside Diffrax's.

The model is a network of 32 rate neurons, with a weight for each pair and a periodic input.
"""

import argparse
import sys
from functools import partial

import numpy as np
from contenders import compiled, tuned_jax
from harness import Table, agreement, finish, hardware, need, race_when_cached, ratio, show
from scipy.integrate import solve_ivp

NEURONS, SAMPLES, RTOL, ATOL = 32, 20, 1e-7, 1e-9


def objective(weights, drive, times):
    def rates(t, y):
        return np.tanh(weights @ y + drive * np.sin(t)) - y

    start = np.zeros(len(drive))
    path = solve_ivp(rates, (0, times[-1]), start, t_eval=times, rtol=RTOL, atol=ATOL)
    return np.sum(path.y**2)


def arguments(duration):
    rng = np.random.default_rng(0)
    weights = 0.8 * rng.standard_normal((NEURONS, NEURONS)) / NEURONS**0.5
    return weights, rng.standard_normal(NEURONS), np.linspace(0, duration, SAMPLES + 1)[1:]


def setup_adcompiler(duration):
    return compiled(objective, arguments(duration), (0,))


def setup_diffrax(duration):
    jax, diffrax = tuned_jax(), need("diffrax")
    jnp = jax.numpy

    def f(weights, drive, times):
        path = diffrax.diffeqsolve(
            diffrax.ODETerm(lambda t, y, w: jnp.tanh(w @ y + drive * jnp.sin(t)) - y),
            diffrax.Dopri5(),
            *(0.0, times[-1], None, jnp.zeros(NEURONS), weights),
            saveat=diffrax.SaveAt(ts=times),
            stepsize_controller=diffrax.PIDController(rtol=RTOL, atol=ATOL),
            max_steps=int(20 * duration),
        )
        return jnp.sum(path.ys**2)

    args = jax.device_put(arguments(duration))

    def build():
        gradient = jax.jit(jax.value_and_grad(f, (0,)))
        return lambda: jax.block_until_ready(gradient(*args))

    return build


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--durations", type=float, nargs="+", default=[50, 2000])
    print(hardware())
    table = Table("1,024 parameters", "duration", "contender", "time", "memory")
    races = {}
    for duration in parser.parse_args().durations:
        setups = {"adcompiler": setup_adcompiler, "diffrax": setup_diffrax}
        results = races[f"{duration:g}"] = race_when_cached(
            {name: partial(setup, duration) for name, setup in setups.items()}, agreement(1e-4)
        )
        for name, result in results.items():
            table.row(f"{duration:g}", name, show(result), show(result, "memory"))
        ratios = (ratio(results, "adcompiler", "diffrax", key) for key in ("best", "memory"))
        table.row(f"{duration:g}", "ratio", *ratios)
    return finish(races)


if __name__ == "__main__":
    sys.exit(main())
