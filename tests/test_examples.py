"""The examples, run small: each must solve its problem."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pytest

import adcompiler as ad


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "examples")
    monkeypatch.chdir(tmp_path)
    return importlib.import_module


def test_ode_fit(example, capsys):
    ode_fit = example("ode_fit")
    np.testing.assert_allclose(ode_fit.main(["--every", "3"]), ode_fit.TRUTH, rtol=0.05)
    assert "loss" in capsys.readouterr().out
    assert Path("ode_fit.png").read_bytes().startswith(b"\x89PNG")


def test_stiff_kinetics(example):
    kinetics = example("stiff_kinetics")
    np.testing.assert_allclose(kinetics.main([]), kinetics.TRUTH, rtol=0.05)


def test_garch_without_matplotlib(example, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    garch = example("garch")
    params, errors = garch.main(["--days", "4000"])
    assert np.all(abs(params - garch.TRUTH) < 3 * errors) and np.all(errors < 0.03)
    assert not list(Path().iterdir())


def test_pde_inversion(example):
    assert example("pde_inversion").main(["--size", "24", "--iterations", "25"]) < 0.5


def test_conv_net(example):
    assert example("conv_net").main(["--steps", "150"]) > 0.85


def test_sparse_regression(example):
    found, false = example("sparse_regression").main(["--documents", "5000", "--words", "500"])
    assert found == 20 and false <= 2


def test_collocation(example):
    found = example("collocation").main(["--nodes", "60"])
    assert found.success and found.constr_violation < 1e-8 and found.optimality < 1e-6
    assert np.all(abs(found.x[-3:-1]) < 0.01)  # it has come to rest


def test_torch_controller(example):
    pytest.importorskip("torch")
    assert example("torch_controller").main(["--steps", "150"]) < 0.15


def test_shards_on_a_cluster_sum_to_the_one_process_result(example):
    sharded, model = example("sharded_likelihood"), example("_survival")
    theta, shards = 0.5 * model.TRUTH, [model.make_shard(seed, 2000) for seed in range(3)]
    whole = tuple(np.concatenate(column) for column in zip(*shards, strict=True))
    expected = ad.grad(model.negative_log_likelihood)(theta, whole)
    with sharded.connect() as client:
        value, gradient = sharded.summed(theta, client, client.scatter(shards))
        address = client.scheduler.address
        fitted = sharded.main(["--scheduler", address, "--shards", "3", "--rows", "2000"])
    assert value == pytest.approx(model.negative_log_likelihood(theta, whole), rel=1e-12)
    np.testing.assert_allclose(gradient, expected, rtol=1e-10)
    np.testing.assert_allclose(fitted, model.TRUTH, atol=0.05)
