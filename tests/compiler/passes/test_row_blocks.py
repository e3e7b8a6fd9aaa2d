"""Loops over rows that run a block at a time, against Python's own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._compiler.passes import row_blocks
from adcompiler._jit import catalog

RNG = np.random.default_rng(0)
X, W, M = RNG.normal(size=(300, 13)), RNG.normal(size=(11, 13)), RNG.normal(size=(300, 10, 13))
LABELS = RNG.integers(0, 11, 300)


@pytest.fixture(autouse=True)
def runs_in_blocks(monkeypatch, tmp_path):
    monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path))
    catalog.forget()
    seen, copy_body = [], row_blocks._Rows.copy_body
    monkeypatch.setattr(row_blocks._Rows, "copy_body", lambda self: seen.append(copy_body(self)))
    yield
    assert seen


def cross_entropy(w, x, label):
    scores = w @ x
    return np.log(np.sum(np.exp(scores))) - scores[label]


def test_per_sample_gradients():
    mapped = ad.vmap(ad.grad(cross_entropy), (None, 0, 0))
    shares = np.exp(X @ W.T) / np.exp(X @ W.T).sum(1, keepdims=True) - np.eye(11)[LABELS]
    assert_allclose(mapped(W, X, LABELS), shares[:, :, None] * X[:, None], atol=1e-13)
    with pytest.raises(IndexError):
        mapped(W, X, np.where(np.arange(300) == 170, 11, LABELS))


def columns(x, w, m, first, stop):
    out = np.ones((11, len(x)))
    for i in range(first, stop):
        row = x[i + 1] - x[i - 1]
        row[1:] -= row[:-1] ** 2
        row[0] = i
        out[:, i] = w @ row + np.sum(m[i] @ w.T, axis=0)
        out[1:, i] += m[i] @ row + m[i] @ w[0] + (row[:10] @ m[i] + row[:11] @ w)[:10]
        total = 0.0
        for k in range(13):
            total = total / 2 + row[k]
        out[0, i] = total + (w[1, :10] @ m[i]).max()
    return out


def test_products_writes_and_inner_loops():
    compiled = ad.jit(columns, backend="native")
    for ends in (1, 299), (5, 6), (9, 3):
        assert_allclose(compiled(X, W, M, *ends), columns(X, W, M, *ends), rtol=1e-10)
