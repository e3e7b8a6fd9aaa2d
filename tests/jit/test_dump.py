"""`source` and `explain`."""

import html
import inspect
import itertools
import math
import pickle
import re
import warnings

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._api.gradients import forward_source

SCALE = 3.0


def foo(x):
    if x > 0:
        a, b = 2 * x, 3 * x
    else:
        a, b = -2 * x, -3 * x
    return a, b


def foo_in_loops(xs):
    s = 0.0
    for x in xs:
        while s > 1:
            s = s * s / 4 - 0.5
        a, b = foo(x - s)
        s += math.sin(a) * b
    return s


def defined(source, name):
    """The dump's own code, with no fallback."""
    scope = {}
    exec(compile(source, "<dump>", "exec"), scope)
    return inspect.unwrap(scope[name])


def test_a_branch_that_returns_a_tuple_is_type_stable_and_native():
    report = ad.grad(foo).explain(1.0)
    assert report.type_stable and report.native and not report.fallbacks
    value, back = defined(ad.grad(foo).source(1.0), "foo_pullback")(-2.0)
    assert value == (4.0, 6.0) and back((1.0, 10.0)) == (-32.0,)


def test_in_loops_every_stack_has_a_concrete_type():
    xs = np.linspace(-0.5, 0.5, 30)
    report = ad.grad(foo_in_loops).explain(xs)
    assert report.type_stable and report.native
    assert {stack.type for stack in report.stacks} == {"bool", "f64", "i64"}
    assert all(stack.name in str(report) for stack in report.stacks)
    source = ad.grad(foo_in_loops).source(xs)
    assert "while " in source and "test_dump.py:" in source and "Stack[f64]" in source
    assert "foo_pullback(x - s)" in source
    value, back = defined(source, "foo_in_loops_pullback")(xs)
    assert_allclose(value, foo_in_loops(xs))
    for _ in range(2):
        assert_allclose(back(1.0)[0], ad.grad(foo_in_loops)(xs))


class Model:
    def __init__(self):
        self.w, self.calls = np.arange(12.0), 0

    def loss(self, x, weight=0.5):
        self.calls += 1
        return weight * np.sum(self.w * x * x)


def with_everything(p, x, rng, power=2.0, *, log=None):
    x[0] = 1.0
    print("at", p["a"])
    vectors = np.linalg.eigvalsh(np.outer(x, x) + np.diag(x))
    return SCALE * p["a"] * np.sum(vectors**power) + p["b"][1] * rng.normal()


def test_source_runs_with_containers_globals_defaults_draws_and_library_calls(capsys):
    def args():
        return {"a": 2.0, "b": (1, 0.5)}, np.linspace(1, 2, 4), np.random.default_rng(0)

    gradient = ad.value_and_grad(with_everything, (0, 1))
    source = gradient.source(*args())
    assert capsys.readouterr().out == ""
    value, back = defined(source, "with_everything_pullback")(*args())
    assert capsys.readouterr().out == "at 2.0\n"
    expected, (d_p, d_x) = gradient(*args())
    assert_allclose(value, expected)
    assert_allclose(back(1.0)[1], d_x)
    assert back(1.0)[0] == {"a": pytest.approx(d_p["a"]), "b": (None, pytest.approx(d_p["b"][1]))}


def test_source_of_a_method_runs_and_neither_reader_calls_it():
    model, x = Model(), np.ones(12)
    source, report = ad.grad(model.loss).source(x), ad.grad(model.loss).explain(x)
    assert model.calls == 0 and report.native
    assert_allclose(defined(source, "loss_pullback")(x)[1](1.0)[0], model.w)
    assert model.calls == 1


def test_forward_source_runs():
    xs, tangent = np.linspace(-0.5, 0.5, 30), np.linspace(1, 2, 30)
    found = defined(forward_source(foo_in_loops, (xs,), 0), "foo_in_loops_jvp")(xs, tangent)
    assert_allclose(found, (foo_in_loops(xs), ad.grad(foo_in_loops)(xs) @ tangent))


def test_forward_source_keeps_helpers_and_library_calls():
    def norm(v, scale):
        return np.sqrt(scale * np.sum(v * v))

    def f(a, b, power=2.0):
        return norm(np.linalg.solve(a, b), b[0]) ** power + norm(np.sort(b, axis=0), b[1])

    args, tangents = (np.eye(3) + 0.1, np.array([3.0, 1, 2])), (np.ones((3, 3)), np.arange(3.0))
    source = forward_source(f, args, (0, 1))
    assert source.count("def norm_jvp(") == 1 and "jvp(np.linalg.solve, " in source
    expected = ad.jvp(f, args, tangents, backend="numpy")
    assert_allclose(defined(source, "f_jvp")(*args, *tangents), expected)


def untypable(x):
    total = 0.0
    for i in range(len(x)):
        total += float(np.float16(x[i])) * i
    return total


def test_a_fallback_is_named_by_explain_a_warning_and_the_native_backend():
    x, line = np.ones(20), untypable.__code__.co_firstlineno + 3
    report = ad.grad(untypable).explain(x)
    assert not report.native
    assert [(f.filename, f.lineno) for f in report.fallbacks] == [(__file__, line)]
    assert "float16" in report.fallbacks[0].reason and "np.float16(x[i])" in str(report)
    with pytest.warns(ad.PerformanceWarning, match="float16") as caught:
        found = [ad.grad(untypable)(x) for _ in range(3)]
    assert [(w.filename, w.lineno) for w in caught] == [(__file__, line)]
    assert_allclose(found[0], range(20))
    assert_allclose(
        defined(ad.grad(untypable).source(x), "untypable_pullback")(x)[1](1.0)[0], found[0]
    )
    with pytest.raises(ad.UnsupportedError, match=f":{line}, in untypable.*float16"):
        ad.grad(untypable, backend="native")(x)


def test_a_library_call_is_type_stable_but_not_native():
    def spectrum(a):
        return scipy.linalg.eig_banded(a)[0][0]

    a = np.arange(1.0, 25).reshape(2, 12)
    report = ad.grad(spectrum).explain(a)
    assert report.type_stable and not report.native and "eig_banded" in report.fallbacks[0].reason
    with pytest.raises(ad.UnsupportedError, match="eig_banded"):
        ad.grad(spectrum, backend="native")(a)


def test_names_strings_and_keys_stay_text():
    hostile = "'\"\\\n{0}{}); raise SystemExit #\0"

    def f(p, np_=2.0):
        back = Stack = require = p[hostile]  # noqa: N806
        return back * Stack * require * np_

    for backend in ("native", "numpy"):
        assert [ad.grad(f, backend=backend)({hostile: 1.0}) for _ in range(3)][-1] == {hostile: 6.0}
    value, back = defined(ad.grad(f).source({hostile: 1.0}), "f_pullback")({hostile: 1.0})
    assert value == 2.0 and back(1.0) == ({hostile: 6.0},)


def pulled(f, *args, argnums=0):
    """The dump, and the gradient that it gives."""
    source = ad.grad(f, argnums).source(*args)
    assert re.findall(r"adcompiler\.\w+", source) in ([], ["adcompiler.runtime"])
    with np.errstate(all="ignore"):
        dumped = defined(source, f"{f.__name__.replace('<lambda>', 'function')}_pullback")
        back = dumped(*args)[1]
        first, second = back(1.0), back(1.0)
    np.testing.assert_equal(first, second)
    return source, first[0]


def skips_the_first(x):
    roots = np.sqrt(x)
    return sum(roots[i] for i in range(1, len(x)))


def root(x):
    return np.sqrt(x)


HOLES = np.array([[np.nan, 1, 1], [1, 2, np.inf], [1, 2, 3]])
ZERO_TIMES_INF = [
    skips_the_first,
    lambda x: np.sum(x * np.sqrt(x)),
    lambda x: np.sum(0 * root(x) + x),
    lambda x: np.sum(root(np.maximum(x - 1, 0))),
    lambda x: np.sum(np.maximum(np.log(x), -5.0)),
    lambda x: np.sum(1 / (1 + np.exp(1000 * x))),
    lambda x: np.sum(np.exp(-1 / x)),
    lambda x: (HOLES @ x)[2] + (x @ HOLES)[1],
    lambda x: np.sum(np.sqrt(x * x)),
    lambda x: np.linalg.norm(x[:1]) + x[1],
]


@pytest.mark.parametrize("f", ZERO_TIMES_INF)
def test_zero_times_inf_is_as_in_the_backends(f):
    x = np.array([0.0, 1.0, 4.0])
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(pulled(f, x)[1], ad.grad(f, backend="numpy")(x))


def fills(out, x):
    out[0] = x * x


def doubled(x):
    return x, 2 * x


def with_odd_helpers(x, np_=np.ones(3)):  # noqa: B008
    def pullback(v):
        return np.cos(v * np_[0])

    def sum(v):  # noqa: A001
        return v * x[0] if v > 0 else v * v

    out = np.zeros(2)
    fills(out, sum(x[1]))
    same, twice = doubled(x)
    return out[0] * sum(-x[2]) + np.sum(pullback(same) * twice) + pullback(3.0)


def test_pure_helpers_stay_functions_whatever_their_names():
    x = np.array([0.5, 1.0, 4.0])
    source, found = pulled(with_odd_helpers, x)
    assert source.count("def sum_pullback(") == 1 and "def fills" not in source
    assert_allclose(found, ad.grad(with_odd_helpers, backend="numpy")(x))


def test_a_selection_of_any_length_is_one_call():
    def positives(x, python):
        total = float(np.float16(python))
        for k in range(1, 20):
            total += np.sum(x[x > k] ** 2)
        return total

    source, found = pulled(positives, np.array([0.5, 1.5, 2.5] * 4), 1.0)
    assert "operator.getitem" in source and source.count("for ") < 6
    assert_allclose(found, [0, 3, 10] * 4)


def with_objects(x):
    halves = x.astype(np.float16)
    total = float(halves[0]) * x[1]
    for value in x:
        try:
            total += math.log(value)
        except ValueError:
            total *= value
    return total + np.sum(x[:40] ** 2)


def test_escapes_are_calls_and_the_rest_is_differentiated():
    x = np.array([0.5, -1.0, 4.0] * 4)
    source, found = pulled(with_objects, x)
    assert "python.call(" in source and "d_total" in source
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(found, ad.grad(with_objects, backend="numpy")(x))


def minimises(a):
    return scipy.optimize.golden(lambda x: np.cosh(x - a) + x * x, brack=(-1.0, 1.0)) * a


def test_an_escape_may_make_a_function():
    with warnings.catch_warnings(action="ignore"):
        expected = ad.grad(minimises)(0.5)
        source, found = pulled(minimises, 0.5)
    assert "python.call(" in source
    assert_allclose(found, expected)


COUNTER, SEEN = itertools.count(2), np.zeros(1, np.float16)


def counts(x):
    return np.sin(x) * next(COUNTER)


def writes_a_global(x):
    SEEN[0] = 1
    return np.sin(x)


def test_a_line_with_effects_waits_for_a_real_call():
    assert "real call" in ad.grad(counts).source(0.0).replace("\n#", "")
    assert "np.cos" in ad.grad(writes_a_global).source(0.0) and not SEEN[0]  # it gives nothing
    source, found = pulled(counts, 0.0)
    assert found == 2.0 and "np.cos" not in source
    assert ad.grad(counts, backend="auto")(0.0) == 3.0
    source, found = pulled(counts, 0.0)
    assert found == 4.0 and "np.cos" in source


def test_a_notebook_shows_the_users_text_as_text():
    def f(x):
        return float(np.float16(x)) * len("<script>&amp;</script>")  # coding: <b>

    for shown in ad.grad(f).source(1.0), ad.grad(f).explain(1.0):
        page = shown._repr_html_()
        assert "<script>" not in page and '<span style="color' in page
        assert html.unescape(re.sub("<[^>]*>", "", page)).strip() == str(shown).strip()
        assert str(pickle.loads(pickle.dumps(shown))) == str(shown)


ROUNDED = np.ones(3, np.float16)


def test_a_formula_of_a_global_needs_no_real_call_and_tests_stay_on_one_line():
    def f(x):
        if x[0] < 0 or x[1] < 0 and x[2] > x[0]:
            return 0.0
        return np.sin(np.sum(ROUNDED * x))

    source, found = pulled(f, np.ones(3))
    assert " or " in source.split("def f_pullback")[1].split("def back")[0] and "np.cos" in source
    assert_allclose(found, np.cos(3.0))
