"""A change that is not meant to alter the generated code must leave these files as they are.

One that is meant to writes them again with `UPDATE_GOLDEN=1`, and shows the difference for review.
"""

import importlib.util
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from derived_programs import gradient_program
from golden_programs import ARGUMENTS, DUMPED

import adcompiler as ad
from adcompiler._api.gradients import forward_source
from adcompiler._compiler.backends.llvm.lanes import plans
from adcompiler._compiler.ir.verify import show

EXPECTED = Path(__file__).parent / "expected"
WORKLOADS = Path(__file__).parents[2] / "benchmarks" / "workloads"
FORMS = {
    "dump": lambda f: ad.grad(f).source(*ARGUMENTS[f]),
    "ir": lambda f: show(gradient_program(f, ARGUMENTS[f])) + "\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("f", ARGUMENTS, ids=lambda f: f.__name__)
def test_generated_code_is_unchanged(f, form, monkeypatch):
    monkeypatch.setattr(plans, "lane_count", lambda: 4)  # the same on every processor
    expect_unchanged(f"{f.__name__}.{form}", FORMS[form](f))


def expect_unchanged(name, found):
    if os.environ.get("UPDATE_GOLDEN"):
        (EXPECTED / name).write_text(found, "utf-8")
    assert found == (EXPECTED / name).read_text("utf-8")


def workload(name, monkeypatch):
    spec = importlib.util.spec_from_file_location(name, WORKLOADS / f"{name}.py")
    monkeypatch.setitem(sys.modules, name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module.objective, [x[:12] if np.ndim(x) else x for x in module.args()], module.ARGNUMS


@pytest.mark.parametrize("name", [*DUMPED, "ode", "kalman"])
def test_a_models_dump_is_unchanged_and_gives_the_gradient(name, monkeypatch):
    f, args, argnums = DUMPED.get(name) or workload(name, monkeypatch)
    source = ad.grad(f, argnums).source(*args)
    expect_unchanged(f"{name}.dump", source)
    exec(source, module := {})
    value, back = module[f"{f.__name__}_pullback"].__wrapped__(*args)
    monkeypatch.setenv("ADCOMPILER_BACKEND", "interpreter")
    expected, gradient = ad.value_and_grad(f, argnums)(*args)
    np.testing.assert_allclose(value, expected)
    np.testing.assert_allclose(ad.flatten(back(1.0))[0], ad.flatten(gradient)[0], atol=1e-12)


def test_a_forward_dump_is_unchanged(monkeypatch):
    f, args, _ = workload("ode", monkeypatch)
    expect_unchanged("ode.forward", forward_source(f, tuple(args), 0))
