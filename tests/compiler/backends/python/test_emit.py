"""The Python emitter, on programs built by hand."""

import itertools
import linecache

import numpy as np
import pytest
from ir_programs import Program, named
from scipy import special

from adcompiler._compiler.backends.python.runtime import CheckFailed
from adcompiler._compiler.ir.functions import FUNCTIONS, OVERFLOWS, evaluator
from adcompiler._compiler.ir.nodes import (
    ALL,
    AT,
    BOOL,
    F32,
    F64,
    I64,
    NEW,
    ONE,
    TRUE,
    ZERO,
    Callback,
    Kind,
    Value,
    const,
)
from adcompiler._compiler.ir.templates import Slot, call, syntax
from adcompiler._errors import Location


@pytest.fixture(autouse=True)
def quiet():
    with np.errstate(all="ignore"):
        yield


def overflow_test(operation):
    def test(a, b):
        exact = operation(a.astype(object), b.astype(object))
        return (exact < np.iinfo(a.dtype).min) | (exact > np.iinfo(a.dtype).max)

    return test


REFERENCES = {
    "mulz": lambda a, b: np.where(a == 0, 0, a * b),
    "norm_root": np.sqrt,
    "sech2": lambda a: np.square(1 / np.cosh(a)),
    "trigamma": lambda a: special.polygamma(1, a).astype(a.dtype),
    "copy": lambda a: a,
    "stop_gradient": lambda a: a,
    **{name: overflow_test(getattr(np, name.split("_")[0])) for name in OVERFLOWS},
}
DTYPES = [F64, F32, I64, np.dtype("i4"), np.dtype("u1"), BOOL]


def samples(dtype):
    if dtype.kind == "f":
        return np.array([0, 0.1, -2.5, 3, np.inf, np.nan], dtype)
    if dtype == BOOL:
        return np.array([False, True])
    return np.array([0, 1, 3, np.iinfo(dtype).max, np.iinfo(dtype).min, -1]).astype(dtype)


def function_cases():
    for name, dtype in itertools.product(
        sorted(FUNCTIONS - {"where", "cast", "broadcast"}), DTYPES
    ):
        ufunc = evaluator(name)
        if ufunc:
            code = "l" if dtype == I64 else dtype.char
            if any(types.startswith(code * ufunc.nin + "-") for types in ufunc.types):
                if not (dtype == BOOL and name == "subtract"):
                    yield name, dtype, ufunc.nin
        elif name in ("complex", "real", "imag"):
            continue  # `infer/test_complex.py` has these
        elif dtype.kind in ("iu" if name in OVERFLOWS else "f"):
            yield name, dtype, 2 if name in OVERFLOWS or name == "mulz" else 1


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=4 * np.finfo(expected.dtype).eps)
    else:
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize(("name", "dtype", "count"), list(function_cases()), ids=str)
def test_every_function_follows_numpy(name, dtype, count):
    points = samples(dtype)
    if name == "power" and dtype.kind == "i":
        points = points[points >= 0]
    columns = [grid.ravel() for grid in np.meshgrid(*[points] * count)]
    reference = REFERENCES.get(name) or evaluator(name) or getattr(special, name)
    expected = reference(*columns)

    def build(rank):
        p = Program()
        return p.function(p.map(name, *(p.param(x, dtype, rank) for x in "ab"[:count])))

    assert_same(build(1)(*columns), expected)
    rows, scalar = list(zip(*(column.tolist() for column in columns), strict=True)), build(0)
    assert_same(np.array([scalar(*row) for row in rows]), expected)
    p = Program()
    on_literals = [
        p.make(Kind.MAP, [const(x, dtype) for x in row], expected.dtype, (), name) for row in rows
    ]
    assert_same(np.array(p.function(*on_literals)()), expected)


@pytest.mark.parametrize(("source", "target"), list(itertools.permutations(DTYPES, 2)), ids=str)
def test_casts_of_a_choice_between_literals(source, target):
    points = samples(source)[:4]
    if source.kind == "f" and target.kind == "u":
        points = abs(points)
    p = Program()
    flag = p.param("flag", BOOL)
    other = const(1, source)
    chosen = [
        p.make(Kind.MAP, [flag, const(x, source), other], source, (), "where") for x in points
    ]
    f = p.function(*(p.cast(value, target) for value in chosen))
    np.testing.assert_array_equal(np.array(f(True)), points.astype(target), strict=True)


def test_index_arithmetic_wraps_like_int64():
    p = Program()
    (n,) = p.param("x", rank=1).shape
    f = p.function(p.multiply(p.multiply(n, const(2**61)), n), p.map("floor_divide", n, ZERO))
    assert f(np.ones(3)) == ((9 * 2**61 + 2**63) % 2**64 - 2**63, 0)


def test_inlined_expressions_keep_their_grouping():
    p = Program()
    a, b, c = (p.param(name) for name in "abc")
    power = p.map("power", p.map("negative", a), p.subtract(b, c))
    chosen = p.map("where", p.map("less", a, b), a, const(-1.0, F64))
    quotient = p.map("divide", p.subtract(a, p.add(b, c)), p.multiply(b, chosen))
    assert p.function(power, quotient)(2.0, 5.0, 3.0) == (4.0, -0.6)


@pytest.mark.parametrize("name", ["add", "maximum", "minimum"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("axes", [(0,), (0, 2), (0, 1, 2)])
def test_reductions(name, dtype, axes):
    x = np.random.default_rng(0).integers(0, 100, (3, 4, 5)).astype(dtype)
    p = Program()
    f = p.function(p.reduce(name, p.param("x", dtype, 3), axes))
    assert_same(f(x), getattr(np, name).reduce(x, axes, dtype))


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices(step):
    p = Program()
    x, start, length = p.param("x", rank=2), p.param("start", I64), p.param("length", I64)
    f = p.function(p.view(x, [AT, NEW, step], [ONE, start], [ONE, length]))
    data = np.arange(14.0).reshape(2, 7)
    for first, stop in itertools.product([None, 0, 2, 6, 9, -9], repeat=2):
        indices = range(7)[first:stop:step]
        expected = data[1, None, first:stop:step]
        np.testing.assert_array_equal(f(data, indices.start, len(indices)), expected, strict=True)


def test_margins_print_as_people_write_them():
    p = Program()
    x = p.param("x", rank=2)
    inner = p.view(x, [1, ALL], [ONE], [p.subtract(x.shape[0], const(2)), x.shape[1]])
    np.testing.assert_array_equal(p.function(inner)(np.eye(4)), np.eye(4)[1:-1])
    assert "x[1:-1]" in p.source


def test_reads_stay_before_later_writes():
    p = Program()
    buffer = p.like(Kind.BUFFER, p.param("x", rank=1))
    first, before = p.load(buffer, [ZERO]), p.like(Kind.SNAPSHOT, buffer)
    p.write(buffer, [ZERO], const(9.0, F64))
    x = np.array([1.0, 2.0])
    total, after = p.function(p.add(before, first), p.like(Kind.FREEZE, buffer))(x)
    assert (total.tolist(), after.tolist(), x.tolist()) == ([2, 3], [9, 2], [1, 2])


def test_results_are_fresh_and_contiguous():
    p = Program()
    x = p.param("x", rank=2)
    doubled = p.add(p.transpose(x), p.transpose(x))
    same = p.map("stop_gradient", doubled)
    given = np.ones((2, 3))
    results = p.function(x, doubled, doubled, same, p.broadcast(const(1, F64), x.shape))(given)
    assert all(r.flags.c_contiguous and r.flags.writeable for r in results)
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations([given, *results], 2))


def test_carried_values_swap_at_once():
    p = Program()
    a, b, n = p.param("a"), p.param("b"), p.param("n", I64)
    _, *finals = p.repeat(lambda i, a, b: (TRUE, b, p.add(a, b)), [a, b], stop=n)
    assert p.function(*finals, a)(0.0, 1.0, 10) == (55, 89, 0)


@pytest.mark.parametrize(
    ("stop", "limit", "enters", "end"),
    [(10, 99, True, 10), (11, 99, True, 13), (11, 4, True, 7), (11, 99, False, 1), (0, 9, True, 1)],
)
def test_where_a_loop_ends(stop, limit, enters, end):
    p = Program()
    bound, most, go = p.param("stop", I64), p.param("limit", I64), p.param("go", BOOL)
    ends = p.repeat(lambda i: [p.map("less", i, most)], [], ONE, bound, 3, go)
    assert p.function(*ends)(stop, limit, enters) == end


def decay():
    p = Program()
    x, k = p.param("x"), p.param("k")

    def body(_, x):
        large = p.map("greater", x, const(4, F64))
        (x,) = p.choose(large, lambda: [named(p.multiply(x, k), "x")], lambda: [x])
        x = named(p.map("divide", x, const(2, F64)), "x")
        return p.map("greater", x, const(1, F64)), x

    _, y = p.repeat(body, [x], go=p.map("greater", x, const(1, F64)))
    return p, p.pullback([x, k], y)


def test_back_walks_its_stacks_many_times():
    y, back = decay()[1](20.0, 0.5)
    assert y == 20 * 0.5**2 / 2**3
    assert [back(1.0), back(2.0)] == [(y / 20, 4 * y), (y / 10, 8 * y)]


def test_loops_read_as_they_were_written():
    source = decay()[0].source
    for text in ["while x > 1.0:", "x = x * k\n", "x = x / 2.0", "Stack[f64]()"]:
        assert text in source


def test_a_branch_that_runs_once_needs_no_stack():
    p = Program()
    x = p.param("x")
    positive = p.map("greater", x, const(0, F64))
    (y,) = p.choose(positive, lambda: [p.map("exp", p.map("exp", x))], lambda: [p.multiply(x, x)])
    f = p.pullback([x], y)
    assert f(-3.0)[1](1.0) == -6
    assert f(1.0)[1](1.0) == pytest.approx(np.exp(np.e + 1))
    assert "Stack" not in p.source


def test_back_is_unmoved_by_later_writes():
    p = Program()
    x = p.param("x", rank=1)
    y = p.map("exp", p.multiply(x, x))
    given = np.array([1.0, 2.0])
    result, back = p.pullback([x], y, after=[syntax("x[...] = {}", Slot(0))])(given)
    np.testing.assert_array_equal(given, result)
    result[:] = 0
    np.testing.assert_allclose(back(np.ones(2)), [2 * np.e, 4 * np.e**4])


def test_a_checkpoint_in_a_loop_has_stacks_of_its_own():
    p = Program()
    x = p.param("x")

    def outer(_, x):
        with p.inside(p.child()) as block:
            block.results = p.repeat(lambda _, x: (TRUE, p.map("sin", x)), [x], stop=const(2))[1:]
        return TRUE, *p.emit(Kind.CHECKPOINT, [], [Value(F64)], 0, [block])

    _, back = p.pullback([x], p.repeat(outer, [x], stop=const(3))[1])(0.7)
    slope, value = 1.0, 0.7
    for _ in range(6):
        slope, value = slope * np.cos(value), np.sin(value)
    assert [back(1.0), back(1.0)] == pytest.approx([slope, slope])


def test_a_growable_keeps_its_rows():
    p = Program()
    x, n = p.param("x", rank=1), p.param("n", I64)
    rows = p.make(Kind.GROWABLE, [], F64, [ZERO, *x.shape])

    def body(i):
        p.emit(Kind.RESERVE, [rows, p.add(i, ONE)])
        p.write(rows, [i], p.multiply(x, p.cast(i, F64)))
        return [TRUE]

    p.repeat(body, [], stop=n)
    length = p.make(Kind.LENGTH, [rows], I64)
    f = p.function(p.like(Kind.SNAPSHOT, p.view(rows, [1, ALL], [ZERO], [length, *x.shape])))
    np.testing.assert_array_equal(f(np.array([1.0, 2.0]), 20), np.outer(range(20), [1, 2]))


def test_checks():
    p = Program()
    a = p.param("a", F32, 2)
    p.check(p.map("equal", *a.shape), 'it isn\'t "square"\n')
    f = p.function(p.map("negative", a))
    assert_same(f(np.ones((2, 2), F32)), -np.ones((2, 2), F32))
    with pytest.raises(CheckFailed, match='"square"'):
        f(np.ones((2, 3), F32))


def test_what_a_call_returns_is_converted_and_checked():
    p = Program()
    x = p.param("x", rank=1)
    p.names.append("source")
    f = p.function(
        *p.emit(
            Kind.CALL, [x], [Value(F32, x.shape), Value(I64)], Callback(call("source", Slot(0)))
        )
    )
    array, count = f(np.ones(2), lambda x: ([1, 2], 3))
    assert (array.dtype, type(count)) == (F32, np.int64)
    for wrong in [([1], 3), ([1, 2], 3.5), ([1, 2], None)]:
        with pytest.raises(CheckFailed):
            f(np.ones(2), lambda x, wrong=wrong: wrong)


@pytest.mark.parametrize("name", ["np", "f64", "range", "Stack", "next", "back", "dy", "t", "f"])
@pytest.mark.parametrize("local", ["reversed", "lambda", "self.w", "ﬁ", "__debug__", "1", "back"])
def test_names_never_clash(name, local):
    p = Program()
    x = p.param(name)

    def body(_, y):
        return TRUE, named(p.multiply(named(p.map("sqrt", y), local), x), "fi")

    y, back = p.pullback([x], p.repeat(body, [x], stop=const(2))[1])(16.0)
    assert (y, back(1.0)) == (128, 14)


def test_source_text_stays_in_comments(monkeypatch):
    filename = "odd\nraise SystemExit\r.py"
    monkeypatch.setitem(linecache.cache, filename, (1, None, ["y = x\0\rraise \\\n"], filename))
    p = Program()
    x = p.param("x")
    p.where = Location(filename, 1, "f")
    assert p.pullback([x], named(p.map("sin", x), "y"))(0.0)[1](1.0) == 1
    (line,) = [line for line in p.source.splitlines() if "raise" in line]
    assert line.lstrip().startswith("#")


def test_a_long_chain_stays_within_the_parser():
    p = Program()
    x = y = p.param("x")
    for _ in range(1000):
        y = p.map("sin", y)
    value, back = p.pullback([x], y)(0.0)
    assert (value, back(1.0)) == (0, 1)
