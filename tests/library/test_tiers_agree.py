"""Typed code and the tape give one answer for every rule row, where differences cannot judge.

The suite takes a sample, on the `numpy` backend. With FULL_RULE_TABLE set, it takes every call that
can be typed, on machine code too.
"""

import copy
import os
import warnings
import zlib
from unittest import mock

import numpy as np
import pytest
from rule_table import TAPE, Case, all_cases

import adcompiler as ad

IS_FULL = bool(os.environ.get("FULL_RULE_TABLE"))
ERRORS = ad.UnsupportedError, ArithmeticError, LookupError, RuntimeError, TypeError, ValueError
CALLS = [
    call
    for case in all_cases()
    if TAPE not in case.tiers and np.dtype(case.dtypes[0]).kind == "f"
    for call in case.calls()
    if IS_FULL or (zlib.crc32(str(call).encode()) % 140 == 0 and not case.is_costly)
    if not any(map(np.iscomplexobj, call.point(np.random.default_rng(7))))
]

# The rows on which the tiers still differ, by a part of their names.
KNOWN = {
    "interp-period": "NaN or inf among the knots leaves them unsorted",
    "gamma_gen": "at a shape of inf or 0, where the density is not defined",
}


def with_one(value):
    def spoil(x):
        x = np.array(x)
        x.flat[x.size // 2] = value
        return x[()]

    return spoil


# Each is applied to one argument at a time, and to all of them.
SPOILERS = {
    "NaN": with_one(np.nan),
    "inf": with_one(np.inf),
    "-inf": with_one(-np.inf),
    "a zero": with_one(0),
    "whole numbers": np.ceil,
    "ones": lambda x: x * 0 + 1,
    "zeros": lambda x: x * 0 + 0,
}


def weighted(y):
    if isinstance(y, (tuple, list)):
        return sum([weighted(part) * (k + 1) for k, part in enumerate(y)], 0.0)
    elements = np.array(y).flatten()
    return np.sum(np.real(elements * (1.5 + np.sin(np.arange(len(elements))))))


def losses(row):
    """Of the row's arguments as they are, cut to nothing by a mask, and as constants."""

    def whole(*args):
        y = row(*args)
        return weighted(y), y

    def emptied(is_kept, *args):
        return whole(*[x[np.full(len(x), is_kept[0])] if np.ndim(x) else x for x in args])

    def scaled(scale, *args):
        loss, y = whole(*args)
        return scale * loss, y

    return whole, emptied, scaled


def outcome(loss, args, argnums, backend):
    with mock.patch.dict(os.environ, ADCOMPILER_BACKEND=backend):
        try:
            found = ad.value_and_grad(loss, argnums, has_aux=True)(*copy.deepcopy(args))
        except ERRORS as error:
            return error
    (_, y), gradients = found
    # Whether a sum of infinities is inf or NaN depends on its order.
    return y, [np.where(np.isfinite(x), x, np.nan) for x in gradients]


def assert_same(found, expected, what):
    if isinstance(expected, tuple | list):
        assert len(found) == len(expected), what
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, what)
        return
    found, expected = np.asarray(found), np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype), what
    rtol = np.finfo(np.result_type(expected, 1.0)).eps ** 0.5
    atol = rtol * np.max(np.abs(expected * 1.0), initial=1, where=np.isfinite(expected))
    is_close = np.allclose(found, expected, rtol, atol, equal_nan=True)
    assert is_close, f"{what}: {found.ravel()} is not {expected.ravel()}"


def trials(call):
    whole, emptied, scaled = losses(call.function("y"))
    point = call.point(np.random.default_rng(7))
    every = tuple(range(len(point)))
    for name, spoil in SPOILERS.items():
        for chosen in {every, *[(k,) for k in every]}:
            args = [spoil(x) if k in chosen else x for k, x in enumerate(point)]
            yield f"{name} in {chosen}", whole, args, every
    yield "empty arrays", emptied, [np.zeros(1, bool), *point], tuple(k + 1 for k in every)
    yield "integers", scaled, [1.0, *[np.ceil(2 * x).astype(int) for x in point]], (0,)


def check(call, backends):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        warnings.filterwarnings("error", "the compiler met a fault")
        for what, *trial in trials(call):
            expected = outcome(*trial, "interpreter")
            if isinstance(expected, ad.UnsupportedError):
                continue  # a refusal contradicts no answer
            for backend in backends:
                found = outcome(*trial, backend)
                if isinstance(expected, Exception) or isinstance(found, Exception):
                    assert type(found) is type(expected), f"{what}: {found!r} is not {expected!r}"
                else:
                    assert_same(found[0], expected[0], f"the value at {what}")
                    assert_same(found[1], expected[1], f"the gradient at {what}")


@pytest.mark.parametrize("call", CALLS, ids=str)
def test_row(call, request):
    for name, reason in KNOWN.items():
        if name in str(call):
            request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    check(call, ("numpy", "auto") if IS_FULL else ("numpy",))


@pytest.mark.parametrize("case", [Case(np.max, (3,)), Case(np.logaddexp, (), ())])
def test_on_machine_code(case):
    check(*case.calls(), ("numpy", "auto"))
