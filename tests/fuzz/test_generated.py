"""Generated programs agree on every tier, and the comparison notices a planted fault."""

import json
import os
import runpy
from collections import Counter

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings

import adcompiler as ad
from adcompiler import _suspicions
from adcompiler._compiler.autodiff import saving, stacks
from adcompiler._compiler.ir.nodes import Kind
from adcompiler._compiler.passes import aliases, buffers
from fuzz import calls, campaign, containers, slices, special_points
from fuzz.judge import EVERYTHING, Disagreement, Plan, judge
from fuzz.programs import ObstacleWriter, from_seed, programs
from fuzz.shrinking import shrink

QUICK = Plan(gradient=("numpy",), jvp=())
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)


@settings(seeded, max_examples=25)
@given(programs())
def test_drawn_programs_agree(source):
    judge(source, Plan(jvp=("numpy",)))


@pytest.mark.parametrize("seed", range(1, 5))
def test_every_derivative_agrees(seed):
    judge(from_seed(seed), EVERYTHING)


@pytest.mark.parametrize("seed", range(12))
def test_programs_with_obstacles_agree(seed):
    judge(from_seed(seed, ObstacleWriter), Plan(("numpy",), jvp=()))


@pytest.mark.parametrize("seed", range(1, 9))
def test_programs_that_change_containers_agree(seed):
    judge(containers.Program(seed).source, QUICK)


def test_most_programs_are_typed_and_smooth():
    counts = Counter()
    for seed in range(100, 160):
        judge(from_seed(seed), Plan(("numpy",), ("numpy",)), counts)
    assert counts["gradient on numpy, typed"] > 30
    assert counts["finite differences"] > 30


@pytest.mark.parametrize("part", [2])
def test_numpy_calls_that_no_one_chose_agree(part):
    found = [calls.faults(name, 0, ("interpreter", "numpy")) for name in [*calls.TARGETS][part::4]]
    judged = [faults for faults in found if faults is not None]
    assert len(judged) > len(found) / 2
    assert not sum(judged, [])


def test_programs_at_special_points_are_right_or_flagged():
    found = [special_points.faults(seed, ("interpreter", "numpy")) for seed in range(40)]
    judged = [faults for faults in found if faults is not None]
    assert len(judged) > 15
    assert not sum(judged, [])


def test_a_lost_warning_is_noticed(monkeypatch):
    monkeypatch.setattr(_suspicions, "investigate", lambda *_: None)
    assert any(special_points.faults(seed, ("interpreter",)) for seed in range(200))


def test_numpy_calls_agree_at_special_points():
    names = [*calls.TARGETS][::12]
    found = [calls.faults_at_special_points(name, 0, ("interpreter", "numpy")) for name in names]
    judged = [faults for faults in found if faults is not None]
    assert len(judged) > len(found) / 2
    assert not sum(judged, [])


@pytest.mark.parametrize("seed", range(4))
def test_programs_agree_at_special_points(seed):
    judge(from_seed(seed), Plan(("numpy",), ("numpy",), special_points=True))


def reads_overwritten_memory_again(patch):
    cost = saving.recomputing_cost
    for module in (saving, stacks):
        patch.setattr(module, "recomputing_cost", lambda v: 1 if v.kind is Kind.LOAD else cost(v))


def keeps_outdated_snapshots(patch):
    patch.setattr(buffers, "WRITES", frozenset())


def sees_no_shared_write(patch):
    patch.setattr(aliases, "may_follow", lambda later, earlier, root: False)


@pytest.mark.parametrize(
    "plant", [reads_overwritten_memory_again, keeps_outdated_snapshots, sees_no_shared_write]
)
def test_planted_fault_gives_a_wrong_number(plant):
    for source in map(from_seed, range(1000)):
        try:
            with pytest.MonkeyPatch.context() as patch:
                plant(patch)
                judge(source, QUICK)
        except Disagreement as disagreement:
            if "off by" in str(disagreement):
                judge(source, QUICK)  # so the fault is what made it wrong
                return
    pytest.fail("no program notices the fault")


def test_shrinking_keeps_what_fails(monkeypatch):
    source = (
        "LENGTHS = 10, 2\nARGUMENTS = dict(x=array('n'))\ndef f(x):\n    t = np.cos(x[3])\n"
        "    before = np.sum(x * x)\n    x[0] = 2.0\n    return before + np.sum(x * x) + t\n"
    )
    keeps_outdated_snapshots(monkeypatch)
    shrunk = shrink(source, QUICK)
    assert "x[0] = 2.0" in shrunk
    assert "np.cos" not in shrunk


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the worker has to inherit the patch")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_campaign_outlives_its_worker(tmp_path, monkeypatch):
    def dies_at_one(source, plan, counts):
        if source == from_seed(1):
            os._exit(3)

    monkeypatch.setattr(campaign, "judge", dies_at_one)
    campaign.run(tmp_path, 3, native_share=0)
    log = map(json.loads, (tmp_path / "log.jsonl").read_text().splitlines())
    assert [entry["failure"] for entry in log] == ["", "ends the process with 3", ""]
    assert (tmp_path / "1.txt").read_text().startswith(from_seed(1))


@pytest.mark.parametrize("seed", [1, 6, 10])
def test_loops_over_slices_agree(seed, tmp_path):
    (path := tmp_path / "program.py").write_text(slices.Program(seed).source)
    f, args = runpy.run_path(str(path))["f"], slices.arguments(seed)
    found, expected = (ad.grad(f, (0, 1, 2, 3), backend=b)(*args) for b in ("native", "numpy"))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11)
