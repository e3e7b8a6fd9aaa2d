"""Masked arrays, and arrays of `object` that hold things."""

import copy

import numpy as np
import pytest
from scipy import special

import adcompiler as ad
from adcompiler.testing import check_grads

pytestmark = pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
READINGS = np.ma.masked_invalid([0.9, 1.4, np.nan, 2.2, 2.9, np.nan, 3.8])
TIMES, POINT = np.arange(7.0), np.array([0.57, 1.13])


def updated(r):
    r[1], r[0] = r[3] ** 2, np.ma.masked
    r *= r
    return np.exp(r, out=r).sum()


OF_MASKED = {
    "std": np.std,
    "average": lambda r: np.average(r**2, weights=1 + TIMES),
    "trapezoid": lambda r: np.trapezoid(r**2),
    "max": lambda r: r.max(),
    "median": np.ma.median,
    "outside the domain": lambda r: np.ma.log(r - 0.4).sum(),
    "ufunc": lambda r: special.erf(np.sin(r)).mean(),
    "joined": lambda r: np.ma.concatenate([r, -r]).var(),
    "nothing masked": lambda r: np.ma.array(r.compressed()).std(),
    "masked by value": lambda r: np.ma.masked_less(r.filled(0), 0.4).prod(),
    "updated": updated,
}


@pytest.mark.parametrize("name", OF_MASKED)
def test_masked_elements_do_not_count(name):
    statistic = OF_MASKED[name]

    def f(line):
        return statistic(line[0] * TIMES + line[1] - READINGS)

    assert ad.value_and_grad(f)(POINT)[0] == pytest.approx(f(POINT), rel=1e-14)
    check_grads(f, [POINT], modes=("reverse", "forward"), order=2)


def test_a_masked_argument_has_no_gradient_under_its_mask():
    gradient = ad.grad(lambda a: np.mean(a * a))(READINGS)
    np.testing.assert_allclose(gradient, 0.4 * READINGS.filled(0))


def split(table, x):
    table[:] = x
    return table[0] * table.astype(float)


OF_TABLES = {
    "copy": lambda table, x: table.copy()[[1, 0]].reshape(2, 1)[0, 0],
    "deep copy": lambda table, x: copy.deepcopy(table).item(1),
    "joined": lambda table, x: np.concatenate(table),
    "appended": lambda table, x: np.append(table, x)[3],
    "ragged": lambda table, x: np.array([x, table[0]], dtype=object)[1],
    "even": lambda table, x: np.array([x, table[1]], dtype=object)[1, 1],
    "split": split,
}


@pytest.mark.parametrize("name", OF_TABLES)
def test_an_array_of_objects_is_a_container(name):
    read = OF_TABLES[name]

    def f(x):
        table = np.empty(2, object)
        table[0], table[1] = x[:1] ** 3, x * x
        return read(table, x)

    check_grads(f, [POINT], modes=("reverse", "forward"), order=2)
