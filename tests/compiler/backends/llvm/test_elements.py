"""The element-wise functions and reductions of native code, against NumPy."""

import itertools

import numpy as np
import pytest
from native_programs import Program

from adcompiler._compiler.ir.functions import CHEAP, DIVISIONS, OVERFLOWS, evaluator
from adcompiler._compiler.ir.nodes import TRUE, Kind, Value, const

DTYPES = [np.dtype(code) for code in "f8 f4 i8 i4 i1 u8 u2 ?".split()]


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def samples(dtype):
    if dtype.kind == "f":
        return np.array([0, -0.0, 0.1, 1, -2.5, 3.5, 7, -1e30, np.inf, -np.inf, np.nan], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    numbers = [0, 1, 2, 7, 64, -1, -3, limits.min, limits.max]
    return np.array([number for number in numbers if number >= limits.min], dtype)


def pairs(dtype):
    return np.array(list(itertools.product(samples(dtype), repeat=2)), dtype).T.copy()


def assert_same(got, expected, name):
    np.testing.assert_array_equal(got, expected, err_msg=name, strict=True)
    if expected.dtype.kind == "f" and "max" not in name and "min" not in name:
        numbers = ~np.isnan(expected)
        assert (np.signbit(got) == np.signbit(expected))[numbers].all(), name


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("as_scalars", [False, True])
def test_exact_functions(dtype, as_scalars):
    p, arrays, expected, results = Program(), pairs(dtype), {}, []
    x = p.param(dtype, [None])
    y = p.param(dtype, x.shape)
    for name in sorted(CHEAP - {"conjugate"} | DIVISIONS | {"fmod"}):  # no real is conjugated
        function = evaluator(name)
        if function and any(t.startswith(dtype.char * function.nin + "->") for t in function.types):
            try:
                wanted = function(*arrays[: function.nin])
            except TypeError:
                continue
            if wanted.dtype in (dtype, bool):
                expected[name] = wanted
    for name, wanted in expected.items():
        operands = [x, y][: evaluator(name).nin]
        if not as_scalars:
            results.append(p.map(name, *operands))
            continue
        out = p.like(Kind.BUFFER, p.zeros(Value(wanted.dtype, x.shape)))
        with p.each(x.shape) as index:
            p.write(out, index, p.map(name, *(p.load(array, index) for array in operands)))
        results.append(p.like(Kind.FREEZE, out))
    assert len(results) > 10
    for got, (name, wanted) in zip(p.native(*results)(*arrays), expected.items(), strict=True):
        assert_same(got, wanted, name)


def test_overflow_tests_and_integer_powers():
    p, (a, b) = Program(), pairs(np.dtype("i8"))
    x = p.param("i8", [None])
    y = p.param("i8", x.shape)
    power = p.map("power", x, p.map("maximum", y, const(0)))
    *flags, powers = p.native(*(p.map(name, x, y) for name in sorted(OVERFLOWS)), power)(a, b)
    for name, got in zip(sorted(OVERFLOWS), flags, strict=True):
        exact = getattr(np, name.split("_")[0])(a.astype(object), b.astype(object))
        assert got.tolist() == [not -(2**63) <= number < 2**63 for number in exact]
    assert_same(powers, a ** np.maximum(b, 0), "power")


def test_constant_powers_and_mulz():
    p, (a, b) = Program(), pairs(np.dtype("f8"))
    x = p.param("f8", [None])
    y = p.param("f8", x.shape)
    exponents = [3, 4, 7, -2, -12, 0.5, -0.5, -1.5, 2.5, 2.3, 40]
    powers = [p.map("power", x, const(exponent, x.dtype)) for exponent in exponents]
    product, *results = p.native(p.map("mulz", x, y), *powers)(a, b)
    np.testing.assert_array_equal(product, np.where(a == 0, 0, a * b))
    for got, exponent in zip(results, exponents, strict=True):
        np.testing.assert_allclose(got, a**exponent, rtol=2e-15)


@pytest.mark.parametrize("source", DTYPES, ids=str)
def test_casts(source):
    p, array = Program(), np.array([0, 1, 2.75, 100, 0.5]).astype(source)
    x = p.param(source, [None])
    results = p.native(*(p.cast(x, dtype) for dtype in DTYPES))(array)
    for got, dtype in zip(results, DTYPES, strict=True):
        assert_same(got, array.astype(dtype), "cast")


@pytest.mark.parametrize("dtype", ["f8", "f4", "i4", "?"])
@pytest.mark.parametrize(
    "shape, constant", [((3, 4, 5), True), ((3, 4, 5), False), ((70, 90, 37), False)]
)
def test_reductions(dtype, shape, constant):
    p, array = Program(), np.random.default_rng(0).normal(0, 3, shape).astype(dtype)
    array = array & (np.arange(array.size).reshape(shape) % 7 > 0) if dtype == "?" else array
    x = p.param(dtype, shape if constant else [None] * 3)
    subsets = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    cases = list(itertools.product(["add", "maximum", "minimum"], subsets))
    results = p.native(*(p.reduce(name, x, axes) for name, axes in cases))(array)
    for got, (name, axes) in zip(results, cases, strict=True):
        wanted = getattr(np, name).reduce(array, axes, dtype="f8" if dtype == "f4" else dtype)
        np.testing.assert_allclose(got, wanted, atol={"f4": 5e-4, "f8": 1e-10}.get(dtype, 0))


def test_long_float32_sums_keep_their_precision_and_maxima_keep_nan():
    p, array = Program(), np.full(3_000_001, 0.1, np.float32)
    x = p.param("f4", [None])
    entry = p.native(p.reduce("add", x, [0]), p.reduce("maximum", x, [0]))
    assert entry(array)[0] == pytest.approx(array.sum(dtype="f8"), rel=1e-7)
    array[12345] = np.nan
    assert np.isnan(entry(array)[1])


@pytest.mark.parametrize("dtype", ["f4", "i8", "?"])
@pytest.mark.parametrize(
    "shapes", [((3, 4), (4, 2)), ((6, 3), (3, 7)), ((30, 20), (20,)), ((20,), (20, 9))]
)
def test_products(dtype, shapes):
    p, numbers = Program(), np.random.default_rng(1)
    a, b = (numbers.integers(-1, 3, shape).astype(dtype) for shape in shapes)
    (got,) = p.native(p.matmul(*(p.param(dtype, shape) for shape in shapes)))(a, b)
    np.testing.assert_array_equal(got, a @ b, strict=True)


def test_a_loop_reports_where_it_stopped():
    p = Program()
    stop, limit = p.param("i8"), p.param("i8")
    up, _ = p.repeat(stop, [limit], lambda i, x: [p.map("less", i, x), x], step=3)
    (down,) = p.repeat(p.map("negative", stop), [], lambda i: [TRUE], step=-2)
    entry = p.native(up, down)
    assert [entry(10, 99), entry(10, 2), entry(0, 5)] == [(12, -10), (6, -10), (0, 0)]
