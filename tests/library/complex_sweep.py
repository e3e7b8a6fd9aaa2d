"""Runs the rows of the rule table on complex arguments, in typed code and on the tape.

    python tests/library/complex_sweep.py [numpy|auto] [word ...]

It prints each call on which the two disagree, and each that is native only for real arguments.
Words choose the rows whose names contain one.
"""

import copy
import os
import sys
import warnings
from unittest import mock

import numpy as np
import rule_table

import adcompiler as ad
import adcompiler.testing
from adcompiler._compiler.infer.boundary.interface import Request
from adcompiler._jit import attempts, derivatives
from adcompiler._tape.replay import Log


def loss_of(trial, point, rng):
    """A real function of all the numbers in the call's result."""
    result = trial.function("y")(*copy.deepcopy(point))
    is_many, terms, weights = isinstance(result, tuple | list), [], {}
    for k, part in enumerate(result if is_many else [result]):
        if (type(part) is np.ndarray or np.isscalar(part)) and np.asarray(
            part
        ).dtype.kind in "fciub":
            weights[f"w{k}"] = rule_table.Draw(np.shape(part), 0.5, 1.5).make(rng, complex)
            terms.append(f"np.sum(w{k} * y{f'[{k}]' * is_many}).real")
    return trial.function(" + ".join(terms), **weights)


def verdict(trial, backend):
    trial.dtype = np.complex128
    try:
        point = trial.point(rng := np.random.default_rng(7))
        loss, argnums = loss_of(trial, point, rng), tuple(range(len(point)))
    except Exception:
        return "does not take complex numbers"
    tier, reason = trial.tier()
    if tier == rule_table.TAPE:
        trial.dtype = np.float64
        return f"NOT TYPED: {reason}" if trial.tier()[0] == rule_table.NATIVE else "tape"
    request = Request(loss, tuple(copy.deepcopy(point)), {}, argnums)
    found = attempts.attempt(request, backend, derivatives.gradient, Log())
    if isinstance(found, Exception):
        return f"NOT TYPED: {found.reason}"
    try:
        with mock.patch.dict(os.environ, ADCOMPILER_BACKEND="interpreter"):
            value, gradients = ad.value_and_grad(loss, argnums)(*copy.deepcopy(point))
    except ad.ADError:
        ad.testing.check_grads(loss, point, modes=("reverse",), order=1)
        value, gradients = loss(*copy.deepcopy(point)), found[1]
    pairs = zip([found[0], *found[1]], [value, *gradients], strict=True)
    return "agrees" if all(np.allclose(*pair, 1e-8, 1e-10, True) for pair in pairs) else "WRONG"


def main(backend="numpy", *words):
    warnings.simplefilter("ignore")
    counts = {}
    for case in rule_table.all_cases():
        calls = case.calls()[:: len(case.variants)] + case.calls()[-1:]
        for trial in {str(trial): trial for trial in calls}.values():
            if case.gradient is None and (not words or any(word in str(trial) for word in words)):
                try:
                    found = verdict(trial, backend)
                except Exception as error:
                    found = f"FAILS: {error!r:.200}"
                counts[found.partition(":")[0]] = counts.get(found.partition(":")[0], 0) + 1
                if found[0].isupper():
                    print(trial, found, flush=True)
    print(counts)


if __name__ == "__main__":
    main(*sys.argv[1:])
