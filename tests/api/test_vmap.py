"""`ad.vmap` against a Python loop."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad

RNG = np.random.default_rng(0)
ROWS, W = RNG.normal(size=(21, 3)), RNG.normal(size=3)


def escape_time(c, limit):
    z, steps = 0.0, 0
    while abs(z) < limit and steps < 30:
        z, steps = z * z + c, steps + 1
    return {"z": z, "steps": steps}


def loss(w, row):
    score = w @ row["x"]
    return np.log1p(np.exp(score)) if row["y"] > 0 else score**2


@pytest.fixture(params=["native", "interpreter"])
def backend(request, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", request.param)


def test_each_item_takes_its_own_trips(backend):
    found = ad.vmap(escape_time, (0, None))(ROWS[:, 0].copy(), 2.0)
    expected = [escape_time(c, 2.0) for c in ROWS[:, 0]]
    assert found["steps"].tolist() == [each["steps"] for each in expected]
    assert found["steps"].dtype == np.int64
    assert_allclose(found["z"], [each["z"] for each in expected])


def test_axes_and_nesting(backend):
    outer = ad.vmap(ad.vmap(lambda a, b: (a * b, a @ b), (None, 0)), (-1, None), (1, 0))
    products, dots = outer(ROWS.T, ROWS[:10])
    assert_allclose(products, ROWS[:10, None] * ROWS)
    assert_allclose(dots, ROWS @ ROWS[:10].T)


def test_per_sample_gradients_sum_to_the_gradient(backend):
    data = {"x": ROWS, "y": ROWS[:, 1].copy()}
    each = ad.vmap(ad.grad(loss), (None, 0))(W, data)
    slopes = np.where(data["y"] > 0, 1 / (1 + np.exp(-ROWS @ W)), 2 * ROWS @ W)
    assert_allclose(each, slopes[:, None] * ROWS)
    total = ad.grad(lambda w: np.sum(ad.vmap(loss, (None, 0))(w, data)))(W)
    assert_allclose(total, each.sum(0))


def test_effects_happen_in_order(capsys):
    buffer = np.zeros(2)

    def f(row):
        print(row[0])
        row[1] = buffer[0]
        buffer[0] += row[0]
        return buffer

    rows = np.arange(6.0).reshape(3, 2)
    assert ad.vmap(f)(rows)[:, 0].tolist() == [0, 2, 6]
    assert rows[:, 1].tolist() == [0, 0, 2]
    assert capsys.readouterr().out == "0.0\n2.0\n4.0\n"


@pytest.mark.parametrize(
    ("f", "axes", "args", "message"),
    [
        (np.add, 0, (np.ones(3), np.ones(4)), "has 3 items, but argument 1 has 4"),
        (np.add, (0,), (W, W), "1 entries, but there are 2"),
        (np.add, 0, (W, 1.0), "argument 1 has shape"),
        (np.add, None, (W, W), "no array"),
        (np.sin, 0, (np.ones(0),), "no items"),
        (lambda row: row[row > 0], 0, (np.array([[1.0, 1], [1, 0]]),), r"\(2,\) for item 0, but"),
    ],
)
def test_bad_input(f, axes, args, message):
    with pytest.raises(ValueError, match=message):
        ad.vmap(f, axes)(*args)


def test_it_pickles_and_explains_itself():
    mapped = pickle.loads(pickle.dumps(ad.vmap(escape_time, (0, None))))
    assert mapped.explain(ROWS[:, 0].copy(), 2.0).native
    assert "def escape_time_value" in mapped.source(ROWS[:, 0].copy(), 2.0)
