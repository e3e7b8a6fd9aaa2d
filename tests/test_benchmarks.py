"""The benchmarks' own machinery. Nothing here judges a time."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def test_the_yardstick_writes_results_that_the_chart_draws(script, tmp_path):
    results = tmp_path / "results.json"
    words = [BENCHMARKS / "compare.py", "tiny", "--only", "adcompiler", "--json", results]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    document = json.loads(results.read_text())
    assert {"first", "best", "memory"} <= set(document["workloads"][0]["results"]["adcompiler"])
    (axes,) = script("chart").draw(document).axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["tiny (loops)"]


def test_a_wrong_answer_fails_the_race(script):
    harness = script("harness")
    check = harness.agreement()
    check("first", [np.ones(()), [np.ones(3)]])
    for wrong in np.full(3, 1.001), np.full(3, np.nan), np.ones(1):
        with pytest.raises(harness.Failed, match="differs from that of first"):
            check("second", [np.ones(()), [wrong]])


@pytest.mark.parametrize("name", ["ode", "branchy"])
def test_structured_versions_compute_the_flat_objective(script, name):
    structure = script("structure")
    flat, args, _ = structure.problem(name, "flat")
    values = [version(*args) for version in structure.VERSIONS[name].values()]
    assert values == pytest.approx([flat(*args)] * 4, rel=1e-10)
