"""A change that is not meant to alter the generated code must leave these files as they are.

One that is meant to writes them again with `UPDATE_GOLDEN=1`, and shows the difference for review.
"""

import os
from pathlib import Path

import pytest
from derived_programs import gradient_program
from golden_programs import ARGUMENTS

import adcompiler as ad
from adcompiler._compiler.backends.llvm.lanes import plans
from adcompiler._compiler.ir.verify import show

EXPECTED = Path(__file__).parent / "expected"
FORMS = {
    "dump": lambda f: ad.grad(f).source(*ARGUMENTS[f]),
    "ir": lambda f: show(gradient_program(f, ARGUMENTS[f])) + "\n",
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("f", ARGUMENTS, ids=lambda f: f.__name__)
def test_generated_code_is_unchanged(f, form, monkeypatch):
    monkeypatch.setattr(plans, "lane_count", lambda: 4)  # the same on every processor
    path, found = EXPECTED / f"{f.__name__}.{form}", FORMS[form](f)
    if os.environ.get("UPDATE_GOLDEN"):
        path.write_text(found, "utf-8")
    assert found == path.read_text("utf-8")
