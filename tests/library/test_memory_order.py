"""A result has the library's memory order, which decides whether `ravel` gives a view."""

import numpy as np
import pytest

import adcompiler as ad

CALLS = {
    "einsum": lambda x: np.einsum("ij,kj->ki", x, x),
    "sort": lambda x: np.sort(x.T, axis=0),
    "gradient": lambda x: np.gradient(x.T)[0],
    "pad": lambda x: np.pad(x.T, 1),
    "tile": lambda x: np.tile(x.T, 1),
    "unique": lambda x: np.unique(x, axis=1),
    "inner": lambda x: np.inner([x, x], x.T),
    "flipud": lambda x: np.flipud([x, x]),
}


def written_through_ravel(x, call):
    y = call(x)
    y.ravel()[::4] *= 2.0
    return np.sum(y * y)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("tier", ["numpy", "interpreter"])
def test_a_write_through_ravel_shows_where_it_does_in_numpy(name, tier, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", tier)
    x, call = np.sin(np.arange(1.0, 10.0)).reshape(3, 3), CALLS[name]
    value, gradient = ad.value_and_grad(written_through_ravel)(x, call)
    assert value == pytest.approx(written_through_ravel(x, call))
    if name not in ("einsum", "inner"):  # the others are linear, so Euler's theorem applies
        assert np.sum(gradient * x) == pytest.approx(2 * value)
