"""Hessian-vector products against gradients (the aim is 4), and whole matrices against JAX (1)."""

import sys
from functools import partial

import numpy as np
from contenders import tuned_jax, workload
from harness import Failed, Table, agreement, finish, hardware, race, ratio, show

import adcompiler as ad


def hvp_problem(name):
    """The objective as a function of one tuple, of all that it is differentiated by."""
    work = workload(name)
    objective, args, count = work.objective, work.args(), len(work.ARGNUMS)

    def packed(params, *rest):
        return objective(*params, *rest)

    rng = np.random.default_rng(0)
    direction = tuple(x * rng.standard_normal(np.shape(x) or None) for x in args[:count])
    return packed, args[:count], direction, args[count:]


def gradient(name):
    f, x, _, rest = hvp_problem(name)
    return lambda: partial(ad.grad(f), x, *rest)


def product(name):
    f, x, v, rest = hvp_problem(name)
    return lambda: partial(ad.hvp(f), x, v, *rest)


def check_product(workload_name, contender, answer, step=1e-6):
    """Against a central difference of the gradient, which `compare.py` checks in turn."""
    if contender == "hvp":
        f, x, v, rest = hvp_problem(workload_name)
        ahead, behind = (
            ad.grad(f)(tuple(a + h * b for a, b in zip(x, v, strict=True)), *rest)
            for h in (step, -step)
        )
        for got, first, second in zip(answer, ahead, behind, strict=True):
            expected = (first - second) / (2 * step)
            if not np.linalg.norm(got - expected) <= 1e-4 * np.linalg.norm(expected):
                raise Failed("it differs from finite differences of the gradient")


def residuals(theta, t, observed, xp):
    """Five damped oscillations, each with an amplitude, a decay, a frequency and a phase."""
    model = 0.0
    for k in range(5):
        amplitude, decay, frequency, phase = theta[4 * k : 4 * k + 4]
        model = model + amplitude * xp.exp(-decay * t) * xp.cos(frequency * t + phase)
    return model - observed


def residual_args():
    rng = np.random.default_rng(0)
    return rng.uniform(0.2, 2, 20), np.linspace(0, 5, 10_000), rng.standard_normal(10_000)


def our_jacobian():
    args = residual_args()
    return lambda: partial(ad.jacobian(residuals), *args, np)


def our_hessian():
    work = workload("logdensity")
    args = work.args()
    return lambda: partial(ad.hessian(work.objective), *args)


def jitted(jax, function, args):
    args = jax.device_put(args)

    def build():
        run = jax.jit(function)
        return lambda: run(*args).block_until_ready()

    return build


def jax_jacobian():
    jax = tuned_jax()
    return jitted(jax, jax.jacfwd(partial(residuals, xp=jax.numpy)), residual_args())


def jax_hessian():
    """Forward mode over the workload's own gradient, which works chunk by chunk."""
    jax, work = tuned_jax(), workload("logdensity")
    value_and_grad = work.jax_value_and_grad()
    return jitted(jax, jax.jacfwd(lambda *args: value_and_grad(*args)[1][0]), work.args())


MATRICES = {
    "Jacobian, 10,000 x 20": {"jax": jax_jacobian, "adcompiler": our_jacobian},
    "Hessian of logdensity": {"jax": jax_hessian, "adcompiler": our_hessian},
}


def main():
    print(hardware())
    table, races = Table("Hessian-vector products", "workload", "hvp", "gradient", "ratio"), {}
    for name in "ode", "seidel", "gmm":
        setups = {"gradient": partial(gradient, name), "hvp": partial(product, name)}
        results = races[name] = race(setups, partial(check_product, name))
        times = show(results["hvp"]), show(results["gradient"])
        table.row(name, *times, ratio(results, "hvp", "gradient"))
    table = Table("Whole matrices", "problem", "adcompiler", "jax", "ratio")
    for name, setups in MATRICES.items():
        results = races[name] = race(setups, agreement())
        times = show(results["adcompiler"]), show(results["jax"])
        table.row(name, *times, ratio(results, "adcompiler", "jax"))
    return finish(races)


if __name__ == "__main__":
    sys.exit(main())
