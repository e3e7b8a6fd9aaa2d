"""The example of docs/extending.md: one record and one row serve every way of differentiating."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

import adcompiler as ad
from adcompiler.testing import check_grads

ROOT = Path(__file__).parents[2]
POINT = np.array([0.5, 1.0, -2.0]), np.array([1.0, 3.0, 2.0, -1.0])


def energy(h, x):
    return np.sum(signal.upfirdn(h, x, 3, 2) ** 2)


def test_the_page_quotes_the_record_and_the_row():
    page = (ROOT / "docs" / "extending.md").read_text("utf-8")
    quotes = re.findall(r"^```py\n# (\S+)\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(quotes) == 2
    for path, text in quotes:
        assert text.strip() in (ROOT / path).read_text("utf-8")


@pytest.mark.parametrize("backend", ["interpreter", "numpy", "auto"])
def test_both_modes(backend, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_BACKEND", backend)
    check_grads(energy, POINT, modes=("reverse", "forward"), order=1)


def test_it_is_native_and_its_dump_runs():
    gradient, scope = ad.grad(energy, (0, 1), backend="native"), {}
    exec(gradient.source(*POINT), scope)
    value, back = scope["energy_pullback"].__wrapped__(*POINT)
    assert_allclose(value, energy(*POINT))
    for found, expected in zip(back(1.0), gradient(*POINT), strict=True):
        assert_allclose(found, expected)
