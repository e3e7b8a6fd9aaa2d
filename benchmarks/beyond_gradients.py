"""Times sparse derivatives, per-sample gradients and `jit` against the peers for each."""

import argparse
import importlib
import math
import statistics
import sys
from functools import partial

import contenders
import harness
import numpy as np

LOOP_WORKLOADS = "branchy", "kalman", "ode", "particles", "seidel", "special"
FEATURES, HIDDEN = 20, 16


def bratu(u):
    """The residual of a nonlinear Poisson equation, with zeros around the grid."""
    r = 4 * u - 0.01 * np.exp(u)
    r[1:] -= u[:-1]
    r[:-1] -= u[1:]
    r[:, 1:] -= u[:, :-1]
    r[:, :-1] -= u[:, 1:]
    return r


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def point(problem, size):
    shape = (math.isqrt(size),) * 2 if problem == "stencil" else size
    return np.random.default_rng(0).uniform(size=shape)


def digest(matrix):
    """What two sparse matrices are compared by."""
    return matrix @ np.random.default_rng(1).normal(size=matrix.shape[1])


def timed_without(convert, call):
    """The harness turns an answer into an array outside the time that it measures."""

    class Answer:
        def __init__(self):
            self.found = call()

        def __array__(self, dtype=None, copy=None):
            return np.asarray(convert(self.found))

    return Answer


def sparse_with_adcompiler(problem, size):
    ad, x = harness.need("adcompiler"), point(problem, size)
    harness.need("scipy.sparse")
    make = ad.sparse_jacobian if problem == "stencil" else ad.sparse_hessian
    f = bratu if problem == "stencil" else rosenbrock
    return lambda: timed_without(digest, partial(make(f), x))


def sparse_with_asdex(problem, size):
    jax, asdex = contenders.tuned_jax(), harness.need("asdex")
    jnp = jax.numpy
    x = jnp.asarray(point(problem, size))
    shape, x = x.shape, x.ravel()

    def residual(flat):
        u = flat.reshape(shape)
        p = jnp.pad(u, 1)
        return (
            4 * u - 0.01 * jnp.exp(u) - p[:-2, 1:-1] - p[2:, 1:-1] - p[1:-1, :-2] - p[1:-1, 2:]
        ).ravel()

    def build():
        made = asdex.jacobian(residual, x) if problem == "stencil" else asdex.hessian(rosenbrock, x)
        compiled = jax.jit(made)
        return timed_without(digest, lambda: jax.block_until_ready(compiled(x)))

    return build


def sparse_with_casadi(problem, size):
    """Scalar expressions in its virtual machine, which writes into a buffer that is used again."""
    casadi, given = harness.need("casadi"), point(problem, size)
    sparse = harness.need("scipy.sparse")

    def build():
        x = casadi.SX.sym("x", given.size)
        if problem == "stencil":
            u = casadi.reshape(x, *given.shape)
            r = 4 * u - 0.01 * casadi.exp(u)
            r[1:, :] -= u[:-1, :]
            r[:-1, :] -= u[1:, :]
            r[:, 1:] -= u[:, :-1]
            r[:, :-1] -= u[:, 1:]
            matrix = casadi.jacobian(casadi.vec(r), x)
        else:
            terms = 100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2
            matrix = casadi.hessian(casadi.sum1(terms), x)[0]
        buffer, run = casadi.Function("matrix", [x], [matrix]).buffer()
        flat, data, pattern = given.ravel(), np.empty(matrix.nnz()), matrix.sparsity()
        buffer.set_arg(0, memoryview(flat))
        buffer.set_res(0, memoryview(data))

        def convert(_, alive=(buffer, flat)):
            return digest(sparse.csc_array((data, pattern.row(), pattern.colind())))

        return timed_without(convert, run)

    return build


def logistic(w, x, y, xp=np):
    return xp.logaddexp(0.0, -y * (w @ x))


def network(params, x, y, xp=np):
    return (params[1] @ xp.tanh(params[0] @ x) - y) ** 2


def samples(model, rows):
    rng = np.random.default_rng(0)
    layers = rng.normal(size=(HIDDEN, FEATURES)), rng.normal(size=HIDDEN)
    params = rng.normal(size=FEATURES) if model is logistic else layers
    return params, rng.normal(size=(rows, FEATURES)), rng.choice([-1.0, 1.0], rows)


def per_sample_with_adcompiler(model, rows):
    ad, args = harness.need("adcompiler"), samples(model, rows)
    return lambda: partial(ad.vmap(ad.grad(model), (None, 0, 0)), *args)


def per_sample_with_jax(model, rows):
    jax = contenders.tuned_jax()
    args = jax.tree.map(jax.numpy.asarray, samples(model, rows))
    compiled = jax.jit(jax.vmap(jax.grad(partial(model, xp=jax.numpy)), (None, 0, 0)))
    return lambda: lambda: jax.block_until_ready(compiled(*args))


def plain_with_adcompiler(name):
    ad, workload = harness.need("adcompiler"), importlib.import_module(f"workloads.{name}")
    return lambda: partial(ad.jit(workload.objective), *workload.args())


def plain_with_numba(name):
    """Every function of the workload is decorated, as Numba needs."""
    numba, workload = harness.need("numba"), importlib.import_module(f"workloads.{name}")
    args = workload.args()
    for key, value in list(vars(workload).items()):
        if getattr(value, "__module__", None) == workload.__name__:
            setattr(workload, key, numba.njit(value))
    return lambda: partial(workload.objective, *args)


def mean(ratios):
    return statistics.geometric_mean(ratios) if ratios and None not in ratios else None


def sparse(options, races):
    peers = {"asdex": sparse_with_asdex, "casadi": sparse_with_casadi}
    columns = "adcompiler", *peers, "over the faster", "first call", "over asdex's"
    table, ratios = harness.Table(f"Sparse, {options.size:,} unknowns", "problem", *columns), []
    for problem in "stencil", "chain":
        setups = {"adcompiler": sparse_with_adcompiler, **peers}
        results = races[problem] = harness.race(
            {name: partial(setup, problem, options.size) for name, setup in setups.items()},
            harness.agreement(),
        )
        over = [harness.ratio(results, "adcompiler", peer) for peer in peers]
        ratios.append(max(filter(None, over), default=None))
        first = harness.show(results["adcompiler"], "first")
        over_first = harness.ratio(results, "adcompiler", "asdex", "first")
        times = [harness.show(results[name]) for name in setups]
        table.row(problem, *times, ratios[-1], first, over_first)
    table.row("geometric mean", "", "", "", mean(ratios), "", "")


def growth(options, races):
    sizes = options.size, options.largest
    columns = "first call", "steady", "first over linear", "steady over linear"
    table = harness.Table(f"From {sizes[0]:,} to {sizes[1]:,} unknowns", "problem", *columns)
    for problem in "stencil", "chain":
        results = races[f"{problem} growth"] = harness.race(
            {size: partial(sparse_with_adcompiler, problem, size) for size in sizes},
            lambda name, answer: None,
        )
        found = [harness.ratio(results, *sizes[::-1], key) for key in ("first", "best")]
        times = [harness.show(results[sizes[1]], key) for key in ("first", "best")]
        table.row(problem, *times, *(x and x * sizes[0] / sizes[1] for x in found))


def against_one(title, peer, cases, races):
    table, ratios = harness.Table(title, "work", "adcompiler", peer, "ratio"), []
    for label, (ours, theirs) in cases.items():
        results = harness.race({"adcompiler": ours, peer: theirs}, harness.agreement())
        ratios.append(harness.ratio(results, "adcompiler", peer))
        table.row(
            label, *(harness.show(results[name]) for name in ("adcompiler", peer)), ratios[-1]
        )
        races[label] = results
    table.row("geometric mean", "", "", mean(ratios))


def per_sample(options, races):
    setups = per_sample_with_adcompiler, per_sample_with_jax
    cases = {f.__name__: [partial(s, f, options.rows) for s in setups] for f in (logistic, network)}
    against_one(f"Per-sample gradients of {options.rows:,} rows", "jax", cases, races)


def jit(options, races):
    setups = plain_with_adcompiler, plain_with_numba
    cases = {name: [partial(setup, name) for setup in setups] for name in LOOP_WORKLOADS}
    against_one("The plain call, compiled", "numba", cases, races)


def main():
    parts = {part.__name__: part for part in (sparse, growth, per_sample, jit)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--size", type=int, default=10_000, help="unknowns")
    parser.add_argument("--largest", type=int, default=1_000_000, help="unknowns, for growth")
    parser.add_argument("--rows", type=int, default=50_000)
    options, races = parser.parse_args(), {}
    if unknown := set(options.parts) - parts.keys():
        parser.error(f"there is no part {unknown.pop()!r}")
    print(harness.hardware())
    for name in options.parts or parts:
        parts[name](options, races)
    return harness.finish(races)


if __name__ == "__main__":
    sys.exit(main())
