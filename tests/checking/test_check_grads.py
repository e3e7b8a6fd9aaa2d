"""`check_grads` passes right derivatives and, above all, catches wrong ones."""

import math
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pytest
import scipy.sparse as sp

import adcompiler as ad
from adcompiler.testing import check_grads


def values(*shape, dtype=np.float64):
    return np.random.default_rng(1).uniform(0.5, 1.5, shape).astype(dtype)


def with_rule(function, back):
    """A copy of `function` whose pullback is `back(dy, y, *args)`."""

    def target(*args):
        return function(*args)

    @ad.rule(target)
    def pullback(*args):
        y = function(*args)
        return y, lambda dy: back(dy, y, *args)

    def caller(*args):
        return target(*args)

    return caller


def prod_along(x):
    return np.prod(x, axis=(1, 2))


def right_prod_back(dy, y, x):
    return ((dy * y)[:, None, None] / x,)


WRONG_PROD_BACKS = {
    # Zygote's mistake: the product of the whole array stands in for that of each slice.
    "ignores_the_axes": lambda dy, y, x: (dy[:, None, None] * np.prod(x) / x,),
    # With a cotangent of ones, these two give the right answer.
    "ignores_the_cotangent": lambda dy, y, x: (y[:, None, None] / x,),
    "reverses_the_cotangent": lambda dy, y, x: ((dy[::-1] * y)[:, None, None] / x,),
    "zero": lambda dy, y, x: (np.zeros_like(x),),
}
PROD_POINTS = [(1.0, np.float64), (1e-3, np.float64), (1.0, np.float32), (1e-3, np.float32)]


@pytest.mark.parametrize(("size", "dtype"), PROD_POINTS)
def test_a_right_prod_passes(size, dtype):
    x = size * values(3, 2, 3, dtype=dtype)
    assert check_grads(with_rule(prod_along, right_prod_back), (x,)) is None


@pytest.mark.parametrize("mistake", WRONG_PROD_BACKS)
@pytest.mark.parametrize(("size", "dtype"), PROD_POINTS)
def test_a_wrong_prod_is_caught(mistake, size, dtype):
    wrong = with_rule(prod_along, WRONG_PROD_BACKS[mistake])
    with pytest.raises(AssertionError, match="disagrees with finite differences"):
        check_grads(wrong, (size * values(3, 2, 3, dtype=dtype),))


@pytest.mark.parametrize(("dtype", "error"), [(np.float64, 1e-4), (np.float32, 3e-2)])
def test_a_small_error_is_caught(dtype, error):
    wrong = with_rule(np.exp, lambda dy, y, x: (dy * y * (1 + error),))
    with pytest.raises(AssertionError, match="disagrees"):
        check_grads(wrong, (values(200, dtype=dtype),))


def test_an_error_in_a_small_result_is_not_hidden_by_a_large_one():
    wrong = with_rule(np.square, lambda dy, y, x: (dy * x * np.array([2, 3]),))
    with pytest.raises(AssertionError, match=r"at args\[0\]\[1\]"):
        check_grads(wrong, (np.array([1e3, 1e-2]),))


@pytest.mark.filterwarnings("ignore::adcompiler.GradientWarning")  # of the rule's own NaN
def test_the_account_names_the_member_and_the_element():
    slopes = np.array([[1.0, 1.0], [1.0, np.nan]])
    wrong = with_rule(np.exp, lambda dy, y, x: (dy * y * slopes,))

    def loss(scale, params):
        return scale * np.sum(wrong(params["w"]))

    with pytest.raises(AssertionError) as caught:
        check_grads(loss, (2.0, {"w": values(2, 2), "n": 3}))
    assert "loss: the reverse-mode derivative for params['w'] disagrees" in str(caught.value)
    assert "at params['w'][1, 1]: derivative nan" in str(caught.value)
    assert "[0, 0]" not in str(caught.value)


def test_a_missing_conjugate_is_caught():
    z = values(3) + 1j * values(3)[::-1]
    check_grads(with_rule(np.exp, lambda dy, y, z: (dy * np.conj(y),)), (z,))
    with pytest.raises(AssertionError, match="disagrees"):
        check_grads(with_rule(np.exp, lambda dy, y, z: (dy * y,)), (z,))


def test_a_rule_with_the_wrong_value_is_caught():
    def double(x):
        return 2 * x

    ad.rule(double)(lambda x: (2 * x + 1, lambda dy: (2 * dy,)))
    with pytest.raises(AssertionError, match="differs from the plain call"):
        check_grads(lambda x: double(x), (1.0,))


def test_argnums_and_kwargs_choose_what_is_checked():
    half_right = with_rule(lambda a, b: a * b, lambda dy, y, a, b: (dy * b, dy))

    def f(a, b, *, power):
        return half_right(a, b) ** power

    check_grads(f, (2, 3.0), {"power": 2}, argnums="a")
    with pytest.raises(AssertionError, match="for b disagrees"):
        check_grads(f, (2.0, 3.0), {"power": 2})


@dataclass(frozen=True, slots=True)
class Layer:
    weight: np.ndarray
    name: str


Pair = namedtuple("Pair", "left right")


def containers(layer, pair):
    return {"out": np.tanh(layer.weight @ pair.left), "both": (pair.right[0] ** 2, 3)}


def overwrites(x, rng):
    x *= x
    x[1:] += x[:-1] * rng.normal()
    return np.sum(np.sin(x))


def only_single(x):
    assert x.dtype == np.float32
    return np.sin(x)


RIGHT = {
    "containers": (containers, Layer(values(2, 3), "dense"), Pair(values(3), [0.5])),
    "writes_and_draws": (overwrites, values(4), np.random.default_rng(0)),
    "sparse": (lambda a, x: np.tanh(a @ x), sp.csr_array(np.triu(values(3, 3))), values(3)),
    "insists_on_float32": (only_single, values(3, dtype=np.float32)),
    "rounds_inside": (lambda x: np.sum(np.exp(x.astype(np.float32))), values(3)),
    "stationary": (lambda x: x**3 + math.cos(x), 0.0),
    "unused_argument": (lambda x, y: x * x, 1.5, values(2)),
    "edge_of_the_domain": (lambda x: math.log(1 - x), 0.999),
    "mixed_sizes": (lambda x: np.sum(np.log(x)), np.array([1e-9, 1.0, 1e9])),
    "shift_invariant": (lambda x: np.sum(np.exp(x) / np.sum(np.exp(x))), values(5, dtype="f4")),
}


@pytest.mark.parametrize("case", RIGHT)
def test_right_derivatives_pass_and_arguments_are_left_alone(case):
    f, *args = RIGHT[case]
    before = repr(args)
    check_grads(f, args)
    assert repr(args) == before


@pytest.mark.parametrize("backend", ["auto", "numpy"])
@pytest.mark.parametrize("f", [lambda x: np.sum(np.sin(x) * x[0]), lambda x: np.sin(x) * x[0]])
def test_both_modes_to_second_order(f, backend):
    modes = ("reverse", "forward")
    assert check_grads(f, (values(3),), modes=modes, order=2, backend=backend) is None


def test_forward_mode_is_really_checked():
    with pytest.raises(AssertionError, match="forward-mode derivative for x disagrees"):
        check_grads(lambda x: x * ad.stop_gradient(x), (2.0,), modes="forward")


def test_second_order_is_really_checked():
    def tangent_line(x):
        fixed = ad.stop_gradient(x)
        return fixed * fixed + 2 * fixed * (x - fixed)

    check_grads(tangent_line, (1.5,))
    with pytest.raises(AssertionError, match="the gradient of .*tangent_line"):
        check_grads(tangent_line, (1.5,), order=2)


@pytest.mark.parametrize("f", [lambda x: x + np.floor(x), lambda x: x + np.sqrt(x - 1)])
def test_a_point_that_cannot_be_judged_does_not_pass(f):
    with pytest.raises(AssertionError, match="do not settle"):
        check_grads(f, (1.0,))


@pytest.mark.parametrize(
    ("args", "options", "message"),
    [
        (np.ones(2), {}, "tuple of arguments"),
        ((3,), {}, "no floats"),
        ((1.0,), {"argnums": 1}, "argnums"),
        ((1.0,), {"argnums": "y"}, "argnums"),
        ((1.0,), {"modes": ()}, "modes"),
        ((1.0,), {"modes": "backward"}, "modes"),
        ((1.0,), {"order": 0}, "order"),
        ((1.0,), {"rtol": math.nan}, "rtol"),
    ],
)
def test_bad_input(args, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check_grads(lambda x: x * x, args, **options)
