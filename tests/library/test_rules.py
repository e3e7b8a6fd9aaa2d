import os

import numpy as np
import pytest
from rule_table import (
    CALLED_BACK,
    NATIVE,
    TAPE,
    Case,
    all_cases,
    identities_with_a_row,
    identity,
    name_of,
)

import adcompiler as ad
from adcompiler._library import registry

# These compute no number: they carry no gradient, or pass Python objects along.
WITHOUT_DERIVATIVE = (registry.Inert, registry.Structural, registry.Moves, registry.Custom)
TRIALS = [trial for case in all_cases() for trial in case.trials()]


@pytest.mark.filterwarnings("ignore::adcompiler.PerformanceWarning")
@pytest.mark.filterwarnings("ignore:the matrix subclass:PendingDeprecationWarning")
@pytest.mark.parametrize("trial", TRIALS, ids=str)
def test_rule(trial):
    trial.check()


@pytest.mark.filterwarnings("ignore:the matrix subclass:PendingDeprecationWarning")
@pytest.mark.parametrize(
    "case", [c for c in all_cases() if TAPE not in c.tiers], ids=lambda c: str(c.calls()[0])
)
def test_row_keeps_its_tier(case):
    calls = case.calls()
    if case.tiers == {NATIVE: len(calls)} and not os.environ.get("FULL_RULE_TABLE"):
        found = [(str(call), *call.tier()) for call in calls[: 1 if case.is_costly else None : 3]]
        assert {tier for _, tier, _ in found} == {NATIVE}, found
        return
    found = [(str(call), *call.tier()) for call in calls]
    tiers = [tier for _, tier, _ in found]
    assert tiers.count(NATIVE) >= case.tiers.get(NATIVE, 0), found
    assert tiers.count(NATIVE) + tiers.count(CALLED_BACK) >= sum(case.tiers.values()), found


def test_every_rule_has_a_row():
    tested = identities_with_a_row()
    missing = [
        name_of(rule.target)
        for rule in registry.all_rules()
        if not isinstance(rule, WITHOUT_DERIVATIVE) and identity(rule.target) not in tested
        if type(rule) is not registry.Rule
        if not name_of(rule.target).startswith("test_")  # other tests give rules to their own
    ]
    assert not missing, f"no row tests {', '.join(missing)}"


def row_sums(a):
    return a.sum(axis=1)


@ad.rule(row_sums)
def with_the_axes_mixed_up(a):
    return a.sum(axis=1), lambda g: (np.ones_like(a) * g,)


@pytest.mark.parametrize(
    "case",
    [Case(row_sums, (3, 3), modes=("reverse",)), Case(np.max, at=[[5, 5]], gradient=[[1, 0]])],
)
def test_a_wrong_gradient_fails_its_row(case):
    for trial in case.trials():
        with pytest.raises(AssertionError, match="disagrees|Not equal"):
            trial.check()
