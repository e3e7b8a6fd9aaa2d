"""A differentiated argument behaves as the caller's own objects do."""

import array
import collections
import copy
import dataclasses
import weakref

import numpy as np
import pytest

import adcompiler as ad

pytestmark = [
    pytest.mark.usefixtures("each_tier"),
    pytest.mark.filterwarnings("error::adcompiler.GradientWarning"),
    pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning"),
]


class Body:
    def __init__(self, mass):
        self.mass = mass


class Slotted:
    __slots__ = ("mass", "__weakref__")
    __init__ = Body.__init__


@dataclasses.dataclass(eq=False)
class Record:
    mass: float


class Explicit(Body):
    def __eq__(self, other):
        return self is other

    def __hash__(self):
        return id(self)


def skips_in_a_loop(bodies, anchor):
    total = 0.0
    for k in range(12):
        if bodies[1] is anchor:
            total += bodies[1].mass * (k == 0)
    return total


CHOICES = {
    "is": lambda bodies, anchor: sum(b.mass for b in bodies if b is anchor),
    "is in a loop": skips_in_a_loop,
    "==": lambda bodies, anchor: sum(b.mass for b in bodies if not b != anchor),
    "id": lambda bodies, anchor: {id(b): b.mass for b in bodies}[id(anchor)],
    "index": lambda bodies, anchor: bodies[bodies.index(anchor)].mass,
    "in a list": lambda bodies, anchor: sum(b.mass for b in bodies if b in [anchor]),
    "in a set": lambda bodies, anchor: sum(b.mass for b in bodies if b in {anchor}),
    "key": lambda bodies, anchor: {b: b.mass for b in bodies}[anchor],
    "pair": lambda bodies, anchor: {(b, 0): b.mass for b in bodies}[anchor, 0],
    "counter": lambda bodies, a: sum(collections.Counter([a])[b] * b.mass for b in bodies),
    "weak": lambda bodies, a: weakref.WeakKeyDictionary({b: b.mass for b in bodies})[a],
}


@pytest.mark.parametrize("kind", [Body, Slotted, Record, Explicit])
@pytest.mark.parametrize("name", CHOICES)
def test_an_object_is_found_under_another_name(kind, name):
    bodies, before = [kind(1.0), kind(2.0), kind(4.0)], dict(vars(kind))
    value, gradient = ad.value_and_grad(CHOICES[name])(bodies, bodies[1])
    assert (value, [body.mass for body in gradient]) == (2, [0, 1, 0])
    assert dict(vars(kind)) == before


def test_a_nested_derivative_keeps_identity():
    def f(bodies, anchor):
        return sum(body.mass**3 for body in bodies if body is not anchor)

    def slopes(bodies):
        return sum(body.mass for body in ad.grad(f)(bodies, bodies[0]))

    assert [body.mass for body in ad.grad(slopes)([Body(1.0), Body(2.0)])] == [0, 12]


def test_an_array_is_found_under_another_name():
    def f(weights, frozen):
        assert frozen in weights[1:] and weights[1:].index(frozen) == 0
        return sum(w @ w for w in weights if w is not frozen)

    weights = [np.ones(2), np.ones(2)]
    np.testing.assert_array_equal(ad.grad(f)(weights, weights[1]), [[2, 2], [0, 0]])


def test_objects_read_through_sets_and_keys_have_gradients():
    def f(scene):
        scene["fixed"].add(scene["bodies"][2])
        springs = sum(k * a.mass * b.mass for (a, b), k in scene["springs"].items())
        return springs + sum(body.mass**2 for body in scene["fixed"])

    a, b, c = bodies = [Body(1.0), Body(2.0), Body(4.0)]
    scene = {"fixed": {a}, "springs": {(a, b): 10.0}, "bodies": bodies}
    gradient = ad.grad(f)(scene)
    assert [body.mass for body in gradient["bodies"]] == [22, 10, 8]
    assert gradient["springs"] == {(a, b): 2} and scene["fixed"] == {a, c}


def test_the_callers_own_objects_are_returned_and_stored():
    def f(bodies, log, counts):
        heaviest = max(bodies, key=lambda body: body.mass)
        log.append((0, heaviest))
        counts[heaviest] = 1
        return heaviest.mass, {"best": heaviest}

    bodies, log, counts = [Body(1.0), Body(2.0)], [], {}
    _, aux = ad.grad(f, has_aux=True)(bodies, log, counts)
    assert aux["best"] is log[0][1] is bodies[1] and counts == {bodies[1]: 1}


def test_a_deep_copy_keeps_the_partials_apart():
    def f(body, target):
        frozen, moving = copy.deepcopy((target, body))
        return frozen.mass + 3 * moving.mass

    body = Body(1.0)
    assert ad.grad(f)(body, body).mass == 3


def test_a_subclass_keeps_the_equality_of_its_other_base():
    class ByMass:
        def __eq__(self, other):
            return self.mass == other.mass

    class Both(Body, ByMass):
        pass

    assert ad.grad(lambda body: body.mass * (Both(1) == Both(1)))(Body(1.0)).mass == 1


class Link:
    def __init__(self, weight, rest):
        self.weight, self.rest = weight, rest


def chain(length):
    link = None
    for _ in range(length):
        link = Link(1.5, link)
    return link


def test_a_long_chain():
    def f(link):
        total = 0.0
        while link:
            total, link = total + link.weight**2, link.rest
        return total

    link, weights = ad.grad(f)(chain(1000)), []
    while link:
        weights.append(link.weight)
        link = link.rest
    assert weights == [3] * 1000
    assert ad.jvp(f, (chain(1000),), (chain(1000),)) == (2250, 4500)


def test_a_result_that_is_too_deep_is_refused():
    rest = chain(10_001)
    with pytest.raises(ad.UnsupportedError, match="10,000 deep"):
        ad.pullback(lambda x: Link(x, rest), 1.0)


@pytest.mark.usefixtures("each_tier")
@pytest.mark.parametrize("make", [list, tuple])
def test_sharing_that_unfolds_too_far_is_kept_in_the_gradient(make):
    def f(node):
        left = right = node
        for _ in range(60):
            left, right = left[0], right[1]
        return left[0] * right[0] ** 2

    node = make([2.0])
    for _ in range(60):
        node = make([node, node])
    gradient = ad.grad(f, backend="numpy")(node)
    for _ in range(60):
        assert gradient[0] is gradient[1]
        gradient = gradient[0]
    assert gradient == make([12.0])


def test_another_librarys_array_is_flagged():
    with pytest.warns(ad.GradientWarning, match="array.array"):
        gradient = ad.grad(lambda p: p["a"] * 2)({"a": 1.0, "b": array.array("d", [1])})
    assert gradient == {"a": 2, "b": None}


def test_a_series_is_flagged():
    series = pytest.importorskip("pandas").Series([1.0, 2.0])
    with pytest.warns(ad.GradientWarning, match="pandas.Series"):
        assert ad.grad(lambda p: p[0] * p[1].sum())([1.0, series]) == [3, None]


class Measured(np.ndarray):
    def __array_finalize__(self, source):
        self.unit = getattr(source, "unit", 1.0)

    def __array_wrap__(self, result, context=None, return_scalar=False):
        try:
            return super().__array_wrap__(result, context, return_scalar)
        except ValueError:
            return result

    def sum(self, *args, **kwargs):
        return np.asarray(self).sum() * self.unit


@pytest.mark.parametrize("total", [np.sum, Measured.sum, lambda x: np.sum(x[::-1] + 0)])
def test_an_array_subclass_keeps_its_attributes_and_methods(total):
    def f(x):
        x.was_used = True
        return total(x)

    x = np.arange(3.0).view(Measured)
    x.unit = 1000.0
    value, gradient = ad.value_and_grad(f)(x)
    assert (value, gradient.tolist(), x.was_used) == (3000, [1000] * 3, True)


class Turned(np.ndarray):
    def __mul__(self, other):
        return np.asarray(self)[::-1] * other


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("kind", [Turned, np.matrix])
@pytest.mark.parametrize(
    "function",
    [np.sort, np.cumsum, np.trace, np.flip, lambda a: np.tile(a, 2), lambda a: np.clip(a, 0.4, 1)],
)
def test_a_result_has_the_class_that_numpy_gives_it(kind, function, monkeypatch):
    def f(x):
        result = function(x.view(kind))
        return np.sum(np.asarray(result * 3.0).ravel() ** 2 * np.arange(1, 1 + np.size(result)))

    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    x, steps = np.array([[0.3, 0.5], [1.6, 0.7]]), 1e-6 * np.eye(4).reshape(4, 2, 2)
    value, gradient = ad.value_and_grad(f)(x)
    assert value == pytest.approx(f(x))
    differences = [(f(x + step) - f(x - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(gradient.ravel(), differences, rtol=1e-6)


class Doubling(np.ndarray):
    def __array_wrap__(self, result, context=None, return_scalar=False):
        return 2 * np.asarray(result)


class Dispatching(np.ndarray):
    def __array_function__(self, function, types, args, kwargs):
        return 2 * function(np.asarray(args[0]))


@pytest.mark.parametrize("kind", [Doubling, Dispatching])
def test_an_array_subclass_with_arithmetic_of_its_own_is_refused(kind):
    with pytest.raises(ad.UnsupportedError, match=kind.__name__):
        ad.grad(lambda x: np.sum(np.sin(x)))(np.ones(2).view(kind))


@pytest.mark.parametrize("x", [np.ones(3), np.ones(6)[:3]], ids=["own", "view"])
def test_a_differentiated_array_says_whose_memory_it_has(x):
    def f(x):
        return (2.0 if x.base is None else 3.0) * x[0] + (5.0 if x.flags.owndata else 7.0) * x[1]

    assert ad.grad(f)(x).tolist() == ([2, 5, 0] if x.base is None else [3, 7, 0])
