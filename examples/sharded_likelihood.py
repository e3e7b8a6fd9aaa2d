"""Fit a survival model whose data stay in shards on the workers of a Dask cluster.

It starts a cluster on this machine's loopback interface, unless given a scheduler's address.
"""

import contextlib

import numpy as np
from _report import command_line, progress
from scipy.optimize import minimize

import adcompiler as ad

NAMES = "log shape", "intercept", "load", "temperature", "vibration"
TRUTH = np.array([0.4, 1.0, -0.5, -0.3, 0.2])
STUDY_LENGTH = 4.0


def negative_log_likelihood(theta, shard):
    """Weibull lifetimes. A part that outlasts the study only says that it survived so long."""
    conditions, times, failed = shard
    shape, total = np.exp(theta[0]), 0.0
    for i in range(len(times)):
        z = shape * (np.log(times[i]) - theta[1] - conditions[i] @ theta[2:])
        total += np.exp(z)
        if failed[i]:
            total -= theta[0] + z - np.log(times[i])
    return total


def make_shard(seed, rows):
    rng = np.random.default_rng(seed)
    conditions = rng.standard_normal((rows, 3))
    lifetimes = np.exp(TRUTH[1] + conditions @ TRUTH[2:]) * rng.weibull(np.exp(TRUTH[0]), rows)
    return conditions, np.minimum(lifetimes, STUDY_LENGTH), lifetimes < STUDY_LENGTH


def summed(theta, client, shards):
    """The gradient function is pickled to each worker, which compiles it for its own processor."""
    value_and_grad = ad.value_and_grad(negative_log_likelihood)
    parts = client.gather([client.submit(value_and_grad, theta, s, pure=False) for s in shards])
    return sum(value for value, _ in parts), sum(gradient for _, gradient in parts)


def fit(client, count, rows):
    shards = client.map(make_shard, range(count), rows=rows)

    def objective(theta):
        value, gradient = summed(theta, client, shards)
        return value / (count * rows), gradient / (count * rows)

    start = np.zeros(len(TRUTH))
    return minimize(objective, start, jac=True, method="L-BFGS-B", callback=progress(every=2)).x


@contextlib.contextmanager
def connect(address=None):
    try:
        from dask.distributed import Client, LocalCluster
    except ImportError:
        raise SystemExit('This example needs Dask: pip install "dask[distributed]"') from None
    with contextlib.ExitStack() as stack:
        if address is None:
            cluster = LocalCluster(
                n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            )
            address = stack.enter_context(cluster)
        yield stack.enter_context(Client(address))


def main(argv=None):
    parser = command_line(__doc__)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="use a cluster that is running")
    parser.add_argument("--shards", type=int, default=8)
    parser.add_argument("--rows", type=int, default=250_000, help="in each shard")
    options = parser.parse_args(argv)
    with connect(options.scheduler) as client:
        print(f"{options.shards} shards of {options.rows:,} on {len(client.nthreads())} workers")
        theta = fit(client, options.shards, options.rows)
    print(f"\n{'':12}{'true':>8}{'fitted':>8}")
    for name, true, found in zip(NAMES, TRUTH, theta, strict=True):
        print(f"{name:12}{true:8.3f}{found:8.3f}")
    return theta


if __name__ == "__main__":
    main()
