"""What is changed through one name shows through another, just where it does in Python."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from test_structures import name_of, on_the_tape

import adcompiler as ad

pytestmark = pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")

X = np.random.default_rng(0).uniform(0.5, 1.5, 130)
STEP = 1e-6 * np.cos(np.arange(len(X)))


class Contrary(np.ndarray):
    def __mul__(self, other):
        return np.asarray(self) - other

    def __rmul__(self, other):
        return np.asarray(self) + other


class Scaling:
    __array_priority__ = 20

    def __init__(self, factor):
        self.factor = factor

    def __radd__(self, other):
        return other * self.factor


class Point:
    def __init__(self, q):
        self.q = q


POINT, POINTS = Point(1.0), [Point(0.1 * k) for k in range(130)]
OF_POINT, OF_FIFTH = vars(POINT), vars(POINTS[5])


def update_by_a_matrix(x):
    a = x[:9].reshape(3, 3) * 1
    a *= np.matrix(x[9:18].reshape(3, 3))
    return np.sum(a * a)


def updates_ignore_overridden_operators(x):
    a, b = x * 1, (x * 2).view(Contrary)
    a *= b
    a[1:] *= b[1:]
    b *= x
    return a @ np.asarray(b)


def update_that_makes_a_new_array(x):
    a = b = x * 1
    a += Scaling(x)
    return a @ b


def shape_of_what_a_list_holds(x):
    a = x[:4] * 2
    repeated = [a for _ in x]
    a.shape = 2, 2
    return repeated[3][1].sum()


def shape_of_a_choice(x):
    a, b = x[:4] * 2, x[:4] * 3
    chosen = a if x[0] > 1 else b
    chosen.shape = 2, 2
    return a[1].sum() ** 2 + b[1].sum()


def attribute_through_the_dict(x):
    POINT.q = x[0] * x[1]
    return OF_POINT["q"] * x[0]


def attribute_of_one_of_many_through_the_dict(x):
    for point, v in zip(POINTS, x, strict=True):
        point.q = v * v
    return OF_FIFTH["q"] * x[0]


def transposed_in_place(x):
    table = [[a * b * b for a in x] for b in x]
    for j, column in enumerate(zip(*table)):  # noqa: B905
        table[j] = list(column)
    return table[5][2] + table[2][5] ** 2


@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize(
    "f",
    [
        update_by_a_matrix,
        updates_ignore_overridden_operators,
        update_that_makes_a_new_array,
        shape_of_what_a_list_holds,
        shape_of_a_choice,
        attribute_through_the_dict,
        attribute_of_one_of_many_through_the_dict,
        transposed_in_place,
    ],
    ids=name_of,
)
def test_both_engines_agree_with_python(f):
    gradient = ad.value_and_grad(f, backend="numpy")
    for value, found in gradient(X), on_the_tape(ad.value_and_grad(f), X):
        assert_allclose(value, f(X), rtol=1e-12)
        assert_allclose(found @ STEP, (f(X + STEP) - f(X - STEP)) / 2, rtol=1e-6)


def counted(x, kept):
    rows = [[0, 0.5] for _ in x]
    for k, v in enumerate(x.tolist()):
        rows[k // 2][0] += 1
        rows[k // 2][1] += v
    kept.q = rows
    return rows[0][1] ** 2


def test_an_int_among_floats_outlives_the_call_as_an_int():
    kept = Point(None)
    ad.grad(counted, backend="numpy")(X, kept)
    assert [type(x) for x in kept.q[0]] == [int, float]
