"""Fit a survival model whose data stay in shards on the workers of a Dask cluster.

It starts a cluster on this machine's loopback interface, unless given a scheduler's address.
"""

import contextlib

import _survival as survival
import numpy as np
from _report import command_line, progress
from scipy.optimize import minimize

import adcompiler as ad


def summed(theta, client, shards):
    """The gradient function is pickled to each worker, which compiles it for its own processor."""
    value_and_grad = ad.value_and_grad(survival.negative_log_likelihood)

    def on_worker(shard):
        return value_and_grad(theta, shard)

    parts = client.gather(client.map(on_worker, shards, pure=False))
    return sum(value for value, _ in parts), sum(gradient for _, gradient in parts)


def fit(client, count, rows):
    shards = client.map(survival.make_shard, range(count), rows=rows)

    def objective(theta):
        value, gradient = summed(theta, client, shards)
        return value / (count * rows), gradient / (count * rows)

    start = np.zeros(len(survival.TRUTH))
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
        client = stack.enter_context(Client(address))
        if isinstance(address, str):
            client.upload_file(survival.__file__)
        yield client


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
    for name, true, found in zip(survival.NAMES, survival.TRUTH, theta, strict=True):
        print(f"{name:12}{true:8.3f}{found:8.3f}")
    return theta


if __name__ == "__main__":
    main()
