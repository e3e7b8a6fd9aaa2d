"""The native elementary functions against NumPy and SciPy, to the ends of the range."""

import ctypes
import decimal
import functools
import itertools

import llvmlite.binding as llvm
import numpy as np
import pytest
from scipy import special

from adcompiler import _platform
from adcompiler._compiler.backends.llvm import machine, maths
from adcompiler._compiler.backends.llvm.builder import Function, Module, float_element
from adcompiler._compiler.backends.llvm.maths import coefficients, power

BINARY = {"power", "arctan2", "hypot"}
DTYPES = [np.float32, np.float64]


def loop_module(names, bits, lanes):
    """`run(x, y, out, count)`, which stores the sum of the named functions."""
    f = Function(Module(), ["ptr", "ptr", "ptr", "i64"], float_element(bits))
    f.inlines_maths = True
    x, y, out, count = f.arguments
    with f.counting(0, count, lanes) as i:
        operands = (x + i).load(lanes), (y + i).load(lanes)
        results = [maths.call(f, name, *operands[: 1 + (name in BINARY)]) for name in names]
        f.store(sum(results[1:], results[0]), out + i)
    f.ret()
    f.define("run", "void")
    return f.module.text()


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


def need_a_wider_reference():
    if np.finfo(np.longdouble).nmant == 52:
        pytest.skip("long double is double here, so the reference has as much error as is allowed")


def ulps(actual, expected, scale=0):
    """The error in units of the last place; infinite if a NaN or a sign is wrong."""
    with np.errstate(all="ignore"):
        largest = np.nextafter(np.finfo(expected.dtype).max, 0, dtype=expected.dtype)
        size = np.minimum(np.maximum(np.abs(expected), scale), largest)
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
    if (name, dtype) == ("sech2", np.float64):
        need_a_wider_reference()
    arguments = arguments_for(name, dtype)
    assert_within(4, ulps(evaluate(name, 1, *arguments), reference(name, *arguments)), arguments)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(maths.NAMES))
def test_vectors_have_the_bits_of_scalars(name, dtype):
    arguments = arguments_for(name, dtype)
    scalar = evaluate(name, 1, *arguments)
    for lanes in (3, 16):
        assert_same_bits(evaluate(name, lanes, *arguments), scalar)


def trouble_for_scipy(name, x):
    """Where SciPy, not libm, overflows, flushes to zero or loses digits beside a pole."""
    with np.errstate(all="ignore"):
        beside_pole = (x < 0) & (np.abs(x - np.rint(x)) < 0.01) & (x != np.rint(x))
    return {
        "erfc": (x > 26) & (x < 28),
        "gamma": x < -170,
        "gammaln": (np.abs(x) < 1e-307) & (x != 0),
        "digamma": beside_pole,
        "trigamma": np.zeros(x.shape, bool),
    }[name]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(FROM_SCIPY.keys() - {"erf"}))
def test_special_functions_agree_with_scipy(name, dtype):
    x = samples(dtype)
    x = x[~trouble_for_scipy(name, x)]
    limit, scale = 4, 0
    if dtype == np.float64:
        # SciPy's own error is this large, and absolute rather than relative near roots.
        limit = 600 if name in ("erfc", "digamma") else 16
        scale = np.where({"gammaln": np.abs(x) < 20, "digamma": x < 0}.get(name, False), 10, 0)
    assert_within(limit, ulps(evaluate(name, 1, x), reference(name, x), scale), [x])


@pytest.mark.parametrize(
    ("name", "x", "expected"),
    [  # from mpmath, at 50 digits
        ("erfc", 25.3, 2.293036860845902e-280),
        ("erfc", 27.0, 5.23705e-319),
        ("gamma", -175.5, 2.1075e-319),
        ("gammaln", 1e-310, 713.8013788281542),
        ("digamma", 1.4616321449683622, -9.241265521729427e-17),
        ("digamma", -0.9999999999999999, -9007199254740992.0),
        ("digamma", -1e-09, 999999999.4227843),
        ("digamma", -30.001, 1003.4145143779103),
        ("trigamma", -8.5e-08, 138408304498271.56),
        ("trigamma", -2.5, 9.539246644989124),
    ],
)
def test_special_functions_where_scipy_is_no_judge(name, x, expected):
    x = np.array([x])
    assert_within(4, ulps(evaluate(name, 1, x), np.array([expected])), [x])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(maths.NAMES - {"gamma", "gammaln"}))
def test_limits_and_subnormals_are_exact(name, dtype):
    if (name, dtype) == ("arctan2", np.float64):
        need_a_wider_reference()
    values = landmarks(dtype)
    arguments = [x.ravel() for x in np.meshgrid(*[values] * (2 if name in BINARY else 1))]
    expected = reference(name, *arguments)
    is_limit = ~np.isfinite(expected) | (np.abs(expected) < np.finfo(dtype).tiny)
    is_limit |= np.any([np.isinf(x) | (x == 0) for x in arguments], axis=0)
    assert_same_bits(evaluate(name, 1, *arguments)[is_limit], expected[is_limit])


@pytest.mark.parametrize("dtype", DTYPES)
def test_exact_results_are_exact(dtype):
    bases, exponents = (grid.ravel() for grid in np.meshgrid(np.arange(-300, 300), np.arange(7)))
    fits = np.abs(bases**exponents) < 2 ** np.finfo(dtype).nmant
    bases, exponents = bases[fits], exponents[fits]
    powers = evaluate("power", 1, bases.astype(dtype), exponents.astype(dtype))
    np.testing.assert_array_equal(powers, bases**exponents)

    n = np.arange(1, 4000, dtype=dtype)
    np.testing.assert_array_equal(evaluate("power", 1, n * n, np.full_like(n, 0.5)), n)
    x = samples(dtype)
    assert_same_bits(evaluate("power", 1, x, np.ones_like(x)), x)

    k = np.arange(np.finfo(dtype).minexp - 20, np.finfo(dtype).maxexp)
    twos = np.ldexp(dtype(1), k)
    np.testing.assert_array_equal(evaluate("exp2", 1, k.astype(dtype)), twos)
    np.testing.assert_array_equal(evaluate("log2", 1, twos), k)
    tens = np.array([10**k for k in range(23)], dtype)
    np.testing.assert_array_equal(evaluate("log10", 1, tens), np.arange(23))


@pytest.mark.parametrize("lanes", [2, 9, 64])
@pytest.mark.parametrize("name", ["power", "sin", "gammaln"])
def test_other_lane_counts(name, lanes):
    arguments = arguments_for(name, np.float64, count=500)
    assert_same_bits(evaluate(name, lanes, *arguments), evaluate(name, 1, *arguments))


def test_all_functions_fit_in_one_module():
    f = Function(Module(), [])
    for name, element, lanes in itertools.product(maths.NAMES, ("float", "double"), (1, 5)):
        maths.call(f, name, *[f.constant(element, 1, lanes)] * (1 + (name in BINARY)))
    f.ret()
    f.define("all", "void")
    llvm.parse_assembly(f.module.text()).verify()


PERMUTE = "llvm.x86.avx512.vpermi2var.pd.512"
PORTABLE_PERMUTE = "\n".join(
    [
        "define <8 x double> @permute(<8 x double> %low, <8 x i64> %index, <8 x double> %high) {",
        "%table = shufflevector <8 x double> %low, <8 x double> %high, <16 x i32> <"
        + ", ".join(f"i32 {k}" for k in range(16))
        + ">",
        "%picks = and <8 x i64> %index, splat (i64 15)",
        "%r0 = freeze <8 x double> poison",
        *(
            f"""%i{k} = extractelement <8 x i64> %picks, i32 {k}
            %e{k} = extractelement <16 x double> %table, i64 %i{k}
            %r{k + 1} = insertelement <8 x double> %r{k}, double %e{k}, i32 {k}"""
            for k in range(8)
        ),
        "ret <8 x double> %r8 }",
    ]
)


@pytest.mark.parametrize("lanes", [3, 8, 20])
def test_register_tables_on_any_host(lanes, monkeypatch):
    arguments = arguments_for("power", np.float64, count=500)
    expected = evaluate("power", 1, *arguments)
    compile_module = machine.compile_module

    def compile_portably(text):
        assert PERMUTE in text
        lines = [
            line
            for line in text.splitlines()
            if not line.startswith("declare") or PERMUTE not in line
        ]
        return compile_module("\n".join([*lines, PORTABLE_PERMUTE]).replace(PERMUTE, "permute"))

    monkeypatch.setattr(maths, "_has_fma", lambda: True)
    monkeypatch.setattr(machine, "vector_bits", lambda: 512)
    monkeypatch.setattr(machine, "compile_module", compile_portably)
    assert_same_bits(evaluate("power", lanes, *arguments), expected)


@pytest.mark.parametrize("name", ["exp", "power", "arcsinh", "expit"])
def test_hosts_without_fma(name, monkeypatch):
    monkeypatch.setattr(maths, "_has_fma", lambda: False)
    arguments = arguments_for(name, np.float64, count=500)
    assert_within(4, ulps(evaluate(name, 2, *arguments), reference(name, *arguments)), arguments)


@pytest.mark.parametrize("name", ["gamma", "gammaln"])
def test_the_reflection_that_windows_needs(name, monkeypatch):
    monkeypatch.setattr(_platform, "HAS_ACCURATE_GAMMA", False)
    test_special_functions_agree_with_scipy(name, np.float64)


def test_coefficients_ignore_the_users_decimal_context():
    def generate():
        for cached in (coefficients.fit, power._log_table, power._exp_table):
            cached.cache_clear()
        return loop_module(sorted(maths.NAMES), 64, 1)

    with decimal.localcontext(prec=3, traps=[decimal.Inexact, decimal.FloatOperation]):
        text = generate()
    assert text == generate()
