"""The native elementary functions against NumPy and SciPy, to the ends of the range."""

import ctypes
import functools

import numpy as np
import pytest
from scipy import special

from adcompiler._native import machine, maths

BINARY = {"power", "arctan2", "hypot"}
DTYPES = [np.float32, np.float64]


def loop_module(names, bits, lanes):
    """`run(x, y, out, count)`, which stores the sum of the named functions."""
    element = "double" if bits == 64 else "float"
    type = element if lanes == 1 else f"<{lanes} x {element}>"
    definitions, calls, total = {}, [], None
    for name in names:
        symbol = maths.require(name, bits, lanes, definitions)
        arguments = f"{type} %a, {type} %b" if name in BINARY else f"{type} %a"
        calls.append(f"%{name} = call {type} @{symbol}({arguments})")
        if total:
            calls.append(f"%{name}.sum = fadd {type} {total}, %{name}")
        total = f"%{name}.sum" if total else f"%{name}"
    body = "\n".join(calls)
    loop = f"""
    define void @run(ptr %x, ptr %y, ptr %out, i64 %count) {machine.function_attributes()} {{
    entry:
      br label %loop
    loop:
      %i = phi i64 [0, %entry], [%next, %loop]
      %xi = getelementptr {element}, ptr %x, i64 %i
      %yi = getelementptr {element}, ptr %y, i64 %i
      %outi = getelementptr {element}, ptr %out, i64 %i
      %a = load {type}, ptr %xi, align 4
      %b = load {type}, ptr %yi, align 4
      {body}
      store {type} {total}, ptr %outi, align 4
      %next = add i64 %i, {lanes}
      %more = icmp ult i64 %next, %count
      br i1 %more, label %loop, label %done
    done:
      ret void
    }}"""
    return "\n".join([*definitions.values(), loop])


def evaluate(name, lanes, *arguments):
    size = arguments[0].size
    padded = [np.resize(x, -(-size // lanes) * lanes) for x in arguments]
    out = np.empty_like(padded[0])
    library = load(loop_module([name], 8 * out.itemsize, lanes))
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)(library["run"])
    run(padded[0].ctypes.data, padded[-1].ctypes.data, out.ctypes.data, out.size)
    return out[:size]


@functools.cache
def load(text):
    return machine.Library(machine.compile_module(text), ["run"])


def sech2(x):
    root = np.exp(-np.abs(x))
    return (2 * root / (1 + root * root)) ** 2


def expit(x):
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-np.abs(x)))


def trigamma(x):
    # SciPy sums one term for each unit of a negative argument, so reflect the far ones.
    far = x < -50
    direct = special.polygamma(1, np.where(far, 1 - x, x))
    return np.where(far, (np.pi / np.sin(np.pi * (x - np.rint(x)))) ** 2 - direct, direct)


def gamma(x):
    # SciPy's releases disagree about the poles.
    result = np.where((x < 0) & (x == np.floor(x)), np.nan, special.gamma(x))
    return np.where(x == 0, 1 / x, result)


FROM_SCIPY = {
    "erf": special.erf,
    "erfc": special.erfc,
    "gamma": gamma,
    "gammaln": lambda x: special.gammaln(np.where(np.isinf(x), np.inf, x)),
    "digamma": special.digamma,
    "trigamma": trigamma,
}


def reference(name, *arguments):
    """In higher precision where there is one, so that the reference adds no error of its own."""
    dtype = arguments[0].dtype
    wide = np.float64 if name in FROM_SCIPY or dtype == np.float32 else np.longdouble
    function = {**FROM_SCIPY, "sech2": sech2, "expit": expit}.get(name) or getattr(np, name)
    with np.errstate(all="ignore"):
        return function(*(x.astype(wide) for x in arguments)).astype(dtype)


def landmarks(dtype):
    info = np.finfo(dtype)
    ends = [info.smallest_subnormal, 3 * info.smallest_subnormal, info.tiny, info.max]
    sizes = np.array([0, 0.5, 1, 2, 3, 1 / info.eps + 1, 2 / info.eps, np.inf, *ends], dtype)
    return np.concatenate([sizes, -sizes, [dtype(np.nan)]])


def samples(dtype, count=20_000, seed=0):
    rng, info = np.random.default_rng(seed), np.finfo(dtype)
    logs = np.log(np.array([info.max, info.tiny, info.smallest_subnormal], np.float64))
    edges = [*logs, *logs / 2, *logs / np.log(2), 1, np.log(2) / 2, np.sqrt(2), np.sqrt(0.5)]
    nearby = rng.normal(size=count) * 2.0 ** rng.uniform(-info.nmant, 0, count)
    sizes = [
        *(rng.uniform(0, top, count) for top in (1, 4, 40, 1100)),
        2.0 ** rng.uniform(-40, 40, count),
        np.floor(2.0 ** rng.uniform(0, 32, count)) * (np.pi / 2),
        rng.choice(edges, count) + nearby,
        np.arange(200) / 2,
    ]
    signed = [(x * rng.choice([-1, 1], x.size)).astype(dtype) for x in sizes]
    patterns = np.frombuffer(rng.bytes(count * info.bits // 8), dtype)
    return np.concatenate([*signed, patterns[np.isfinite(patterns)], landmarks(dtype)])


def arguments_for(name, dtype, count=20_000):
    x = samples(dtype, count)
    if name not in BINARY:
        return (x,)
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    with np.errstate(all="ignore"):
        # Exponents that spread the power over the whole range, and a little beyond.
        spread = rng.uniform(-1.1, 1.1, x.size) * info.maxexp / np.log2(np.abs(x))
        pairs = [
            (x, rng.permutation(x)),
            (np.abs(x), spread),
            (x, np.rint(spread)),
            (x, x * rng.normal(size=x.size)),
            np.meshgrid(landmarks(dtype), landmarks(dtype)),
        ]
        return tuple(np.concatenate([p[k].ravel() for p in pairs]).astype(dtype) for k in (0, 1))


def ulps(actual, expected, scale=0):
    """The error in units of the last place; infinite if a NaN or a sign is wrong."""
    with np.errstate(all="ignore"):
        size = np.minimum(np.maximum(np.abs(expected), scale), np.finfo(expected.dtype).max / 2)
        error = np.abs(actual - expected) / np.spacing(size.astype(expected.dtype))
    error[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    error[(expected == 0) & (np.signbit(actual) != np.signbit(expected))] = np.inf
    return np.where(np.isnan(error), np.inf, error)


def assert_same_bits(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def assert_within(limit, error, arguments):
    worst = np.argmax(error)
    assert error[worst] <= limit, f"{error[worst]} ulp at {[x[worst] for x in arguments]}"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(maths.NAMES - FROM_SCIPY.keys() | {"erf"}))
def test_within_four_ulp(name, dtype):
    arguments = arguments_for(name, dtype)
    assert_within(4, ulps(evaluate(name, 1, *arguments), reference(name, *arguments)), arguments)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(maths.NAMES))
def test_vectors_have_the_bits_of_scalars(name, dtype):
    arguments = arguments_for(name, dtype)
    scalar = evaluate(name, 1, *arguments)
    for lanes in (3, 16):
        assert_same_bits(evaluate(name, lanes, *arguments), scalar)
