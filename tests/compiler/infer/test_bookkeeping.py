"""Bookkeeping on constants is typed, is never stale, and never hides an effect or a gradient."""

import abc
import builtins
import collections
import enum
import functools
import gc
import inspect
import itertools
import logging
import os
import random
import re
import subprocess
import sys
import time
import types
import weakref

import numpy as np
import package_idioms
import pytest
from bookkeeping_idioms import IDIOMS, Mode
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._compiler.infer.boundary import watching
from adcompiler._compiler.infer.boundary.evaluation import NotConstant, evaluated
from adcompiler._jit.invocation import Invocation


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("f", IDIOMS + package_idioms.IDIOMS, ids=lambda f: f.__name__)
def test_an_idiom_is_typed_to_its_end_and_is_right(f, monkeypatch):
    points = [np.linspace(0.1, 0.5, 5), np.linspace(0.5, 0.2, 5), np.linspace(0.1, 0.4, 5)]
    finished, finish = [], Invocation.finish
    monkeypatch.setattr(Invocation, "finish", lambda *given: finished.append(1) or finish(*given))
    gradient = ad.value_and_grad(f, backend="numpy")
    assert gradient.explain(points[0]).native
    found = [gradient(x) for x in points]
    assert len(finished) == len(points)
    for x, (value, slopes) in zip(points, found, strict=True):
        assert_allclose(value, f(x), rtol=1e-12)
        differences = [(f(x + step) - f(x - step)) / 2e-6 for step in 1e-6 * np.eye(5)]
        assert_allclose(slopes, differences, rtol=1e-6, atol=1e-8 * abs(value))


@pytest.mark.parametrize("f", IDIOMS, ids=lambda f: f.__name__)
def test_the_dump_of_an_idiom_runs(f):
    x, module = np.linspace(0.1, 0.5, 5), {}
    exec(ad.grad(f).source(x), module)
    dumped = inspect.unwrap(module[f"{f.__name__}_pullback"])
    assert_allclose(dumped(x)[0], f(x), rtol=1e-12)


def test_a_result_that_may_have_two_types_is_native_until_it_has_had_both():
    def f(x):
        return 2 * (x[:1] ** 2 if x[0] > 1 else x[1] ** 3)

    gradient, low, high = ad.value_and_grad(f, backend="numpy"), np.ones(2), np.full(2, 2.0)
    assert gradient.explain(low).native
    for x, slopes in (low, [0, 6]), (high, [8, 0]), (low, [0, 6]):
        value, found = gradient(x)
        assert (np.shape(value), value, found.tolist()) == (np.shape(f(x)), f(x), slopes)


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_a_count_on_a_class_leaves_the_rest_typed():
    class Part:
        made = 0

        def __init__(self, size):
            Part.made += 1
            self.weight = size * self.made + type(self).made

    def f(x):
        return sum([Part(size).weight ** 2 for size in x])

    gradient = ad.grad(f, backend="numpy")
    for counts in np.arange(1, 37).reshape(3, 12):
        assert gradient(np.ones(12)).tolist() == (4 * counts**2).tolist()
    assert Part.made == 36
    assert gradient.explain(np.ones(12)).type_stable


ORDERS = """
import numpy as np
import adcompiler as ad

def weigh(x, names):
    return sum([x[k] * ord(name) for k, name in enumerate(names)])

def f(x):
    return weigh(x, list({"a", "b", "c", "d", "e"})) + 100 * weigh(x, set("fghij") - {"g"})

gradient = ad.grad(f, backend="numpy")
assert gradient(np.ones(5)).tolist() == [f(x) for x in np.eye(5)]
assert gradient.explain(np.ones(5)).native
"""


def test_the_order_of_a_set_is_not_taken_from_another_process(tmp_path):
    (script := tmp_path / "orders.py").write_text(ORDERS)
    for seed in "12":
        settings = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, script], env=settings, check=True)


def test_a_differentiated_dict_is_a_constant_under_its_other_name():
    def f(given):
        return np.sum(given["w"] * known["w"] ** 2) * (1 + (given is known))

    known, gradient = {"w": np.array([1.0, 2.0])}, ad.grad(f, backend="numpy")
    assert gradient.explain(known).native
    assert gradient(known)["w"].tolist() == [2, 8]
    assert gradient(dict(known))["w"].tolist() == [1, 4]


@pytest.mark.parametrize(
    ("library", "use"),
    [
        ("pandas", lambda pd, x: np.sum(x[pd.notna(x)] ** 2) * (1 + pd.isna(x[0]))),
        ("bottleneck", lambda bn, x: bn.nanmean(x) * bn.nanstd(x, ddof=1) + bn.nanmax(x)),
    ],
)
def test_helpers_for_missing_values_are_typed(library, use):
    module, x = pytest.importorskip(library), np.array([0.5, np.nan, 2.0, 0.7])
    gradient = ad.grad(lambda x: use(module, x), backend="numpy")
    assert gradient.explain(x).native
    differences = [(use(module, x + k) - use(module, x - k)) / 2e-6 for k in 1e-6 * np.eye(4)]
    assert_allclose(gradient(x), differences, rtol=1e-6)


# Each of these makes its own objects, and gives a factor and something that changes it.


def a_set():
    names = {"a"}
    return lambda: len(names) + ("b" in names), lambda: names.add("b")


def a_large_table():
    table = {k: 1.0 for k in range(999)}
    return lambda: table.get(1000, 2.0), lambda: table.update({1000: 5.0})


def a_proxy():
    table = {"k": "12"}
    proxy = types.MappingProxyType(table)
    return lambda: int(proxy["k"]), lambda: table.update(k="13")


def the_order_of_a_dict():
    table = collections.OrderedDict(a=1, bb=2)
    return lambda: len(list(table)[0]), lambda: table.move_to_end("a")


def a_pattern():
    holder = types.SimpleNamespace(pattern=re.compile("a"))
    return (
        lambda: len(holder.pattern.findall("aab")),
        lambda: setattr(holder, "pattern", re.compile("b")),
    )


def what_a_helper_reads():
    formulas = ["HH"]

    def count():
        return len({letter for letter in formulas[0]})

    return count, lambda: formulas.insert(0, "HO")


def an_attribute_by_a_computed_name():
    holder = types.SimpleNamespace(size_a="1")

    def size():
        return min({int(getattr(holder, "size_" + key)) for key in "a"})

    return size, lambda: setattr(holder, "size_a", "2")


def a_signature():
    def g(a=1):
        pass

    return (
        lambda: inspect.signature(g).parameters["a"].default,
        lambda: setattr(g, "__defaults__", (4,)),
    )


def a_field_of_an_enum():
    metal = enum.Enum("Metal", {"IRON": 26})
    metal.IRON.density = 7.0
    return lambda: metal(26).density, lambda: setattr(metal.IRON, "density", 8.0)


def the_text_of_an_enum():
    metal = enum.Enum("Metal", {"IRON": 26})
    return lambda: len(f"{metal.IRON!s}"), lambda: setattr(metal, "__str__", lambda self: "Fe")


def a_registered_class():
    smooth, kernel = abc.ABCMeta("Smooth", (), {}), type("Kernel", (), {})
    return lambda: 2 + isinstance(kernel(), smooth), lambda: smooth.register(kernel)


def a_class_that_gains_getattribute():
    holder = type("Holder", (), {})()
    holder.rate = 2.0

    def hook(self, name):
        return 5.0 if name == "rate" else object.__getattribute__(self, name)

    return lambda: holder.rate, lambda: setattr(type(holder), "__getattribute__", hook)


def a_class_that_gains_new():
    cls = type("Holder", (), {"rate": 2.0})
    other = types.SimpleNamespace(rate=5.0)
    return lambda: cls().rate, lambda: setattr(cls, "__new__", lambda cls: other)


def a_member_that_becomes_a_descriptor():
    cls = type("Setting", (), {"rate": 2.0})
    holder, other = type("Holder", (), {"setting": cls()})(), types.SimpleNamespace(rate=5.0)
    return lambda: holder.setting.rate, lambda: setattr(cls, "__get__", lambda *_: other)


def a_cleared_cache():
    rate = [2.0]

    @functools.cache
    def memoised():
        return rate[0]

    return lambda: memoised(), lambda: (rate.insert(0, 3.0), memoised.cache_clear())


def a_built_in_name():
    builtins.A_RATE = 2.0
    return lambda: A_RATE, lambda: setattr(builtins, "A_RATE", 3.0)  # noqa: F821


def the_environment():
    return lambda: float(os.environ.get("A_RATE", "2")), lambda: os.environ.update(A_RATE="3")


def a_module_that_appears():
    def rate():
        try:
            from a_late_module import RATE
        except ImportError:
            return 2.0
        return RATE

    module = types.ModuleType("a_late_module")
    module.RATE = 3.0
    return rate, lambda: sys.modules.update(a_late_module=module)


@pytest.fixture
def restored_process(monkeypatch):
    yield
    for table in vars(builtins), os.environ:
        table.pop("A_RATE", None)
    sys.modules.pop("a_late_module", None)


@pytest.mark.parametrize(
    "make",
    [
        *(a_set, a_large_table, a_proxy, the_order_of_a_dict, a_pattern, what_a_helper_reads),
        *(an_attribute_by_a_computed_name, a_signature, a_field_of_an_enum, the_text_of_an_enum),
        *(a_registered_class, a_class_that_gains_getattribute, a_class_that_gains_new),
        *(a_member_that_becomes_a_descriptor, a_cleared_cache, a_built_in_name, the_environment),
        a_module_that_appears,
    ],
)
def test_a_change_is_noticed(make, restored_process):
    factor, change = make()
    gradient = ad.grad(lambda x: x * factor())
    assert gradient.explain(1.0).native
    before = factor()
    assert [gradient(1.0) for _ in range(4)] == [before] * 4
    change()
    assert factor() != before
    assert [gradient(1.0) for _ in range(4)] == [factor()] * 4


def test_a_change_to_the_class_of_an_argument_is_noticed():
    base, other = type("Base", (), {"rate": 2.0}), type("Other", (), {"rate": 5.0})
    root = type("Middle", (base,), {})
    model, gradient = type("Model", (root,), {})(), ad.grad(lambda x, model: x * model.rate)
    for change in (
        lambda: None,
        lambda: setattr(type(model), "__bases__", (other,)),
        lambda: setattr(type(model), "rate", 7.0),
        lambda: setattr(model, "rate", 9.0),
    ):
        change()
        assert [gradient(1.0, model) for _ in range(4)] == [model.rate] * 4


def test_another_argument_is_noticed_and_a_large_one_is_not_kept():
    class Model:
        def __init__(self, rate, size):
            self.rate, self.unread = rate, np.zeros(size)

    gradient = ad.grad(lambda x, model: x * model.rate)
    assert [gradient(1.0, model) for model in [Model(2.0, 1)] * 4 + [Model(3.0, 1)]] == [2] * 4 + [
        3
    ]
    gradient, large = ad.grad(lambda x, model: x / model.rate), Model(0.5, 1_000_000)
    assert [gradient(1.0, large) for _ in range(4)] == [2] * 4
    reference = weakref.ref(large)
    del large
    gc.collect()
    assert reference() is None


LOG, COUNTS, TICKS = [], collections.defaultdict(int), itertools.count()
HOLDER = types.SimpleNamespace(calls=0)


def appends():
    LOG.append(1)


def stores():
    LOG[:] = [1]


def adds_in_place():
    log = LOG
    log += [1]


def sets_an_attribute():
    HOLDER.calls += 1


def calls_setattr():
    vars(HOLDER).update(calls=1)


def swallows_everything():
    try:
        appends()
    except:  # noqa: E722
        appends()


@pytest.mark.parametrize(
    "f",
    [
        *(appends, stores, adds_in_place, sets_an_attribute, calls_setattr, swallows_everything),
        lambda: COUNTS["new"],
        lambda: next(TICKS),
        lambda: list(map(LOG.append, [1])),
        lambda: print("shown"),
        lambda: time.time(),
        lambda: random.random(),
        lambda: np.random.rand(),
        lambda: os.getpid(),
        lambda: sum(1 for _ in iter(int, 1)),
    ],
)
def test_code_with_effects_is_stopped_before_it_has_any(f, capsys):
    with pytest.raises(NotConstant):
        evaluated("lambda f: f()", f)
    assert (LOG, COUNTS, HOLDER.calls, repr(TICKS)) == ([], {}, 0, "count(0)")
    assert not capsys.readouterr().out


def _largest(table):
    return max({value for value in table.values()})


def test_what_is_differentiated_is_no_constant():
    assert ad.grad(lambda table: 3 * _largest(table))({"a": 1.0, "b": 2.0}) == {"a": 0, "b": 3}


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
def test_an_active_value_that_a_compiled_loop_looks_up_is_no_constant():
    def f(x):
        table, total = types.MappingProxyType({"k": 2 * x}), 0.0
        for _ in range(20):
            total += table["k"] * x
        return total

    assert ad.grad(f)(1.0) == 80


def test_bookkeeping_sees_what_the_call_has_written():
    table = {"a": 1}

    def f(x):
        table["a"] += 1
        return x * _largest(table)

    assert [ad.grad(f)(1.0) for _ in range(3)] == [2, 3, 4]


@pytest.mark.parametrize("make", [dict, collections.OrderedDict, types.SimpleNamespace])
@pytest.mark.parametrize("key", ["rate", "late"])
def test_a_look_up_sees_what_python_has_just_written(make, key):
    holder = make(rate=1.0)
    table = getattr(holder, "__dict__", None) or holder

    def bump():
        exec("table[key] = table.get(key, 0.0) + 1", {"table": table, "key": key})

    def f(x):
        bump()
        return x * (holder.get(key, 0.0) if table is holder else getattr(holder, key, 0.0))

    for _ in range(3):
        assert ad.grad(f)(1.0) == table[key]


def test_a_level_that_the_call_sets_is_seen():
    log = logging.Logger("of its own", 1)

    def f(x):
        log.setLevel(log.level + 1)
        return x * log.getEffectiveLevel()

    assert [ad.grad(f)(1.0) for _ in range(3)] == [2, 3, 4]


def test_a_new_result_can_be_changed_at_each_call():
    text = types.SimpleNamespace(pattern=re.compile(","))

    def f(x, sizes):
        words, window = text.pattern.split("a,b"), np.hanning(len(sizes))
        words.append("c")
        window *= 2
        return x * len(words) * np.sum(window)

    gradient, sizes = ad.grad(f, backend="native"), np.ones(11)
    assert [gradient(1.0, sizes) for _ in range(3)] == pytest.approx([f(1.0, sizes)] * 3)


def test_a_message_is_kept_only_where_a_branch_made_it():
    tank = types.SimpleNamespace()

    def f(level, mode):
        if level > 10:
            tank.complaint = f"{level:.1f} is over the rim".upper()
        return level * mode.power

    gradient = ad.grad(f, backend="native")
    assert [gradient(1.0, mode) for mode in [*Mode] * 3] == [2, 3] * 3
    assert not vars(tank)
    gradient(11.0, Mode.SOFT)
    assert tank.complaint == "11.0 IS OVER THE RIM"


def test_watching_that_a_finaliser_has_cut_short_gives_no_result(monkeypatch):
    """Python drops an exception in a finaliser, and with it the trace function."""

    class Held:
        def __del__(self):
            pass

    held = [Held()]
    monkeypatch.setattr(watching.Watcher, "_note", lambda *_, **__: None)  # it would see `clear`
    monkeypatch.setattr(sys, "unraisablehook", id)
    with pytest.raises(watching.Impure):
        watching.Watcher().run(lambda drop: drop(), [held.clear])
    assert not held
