"""Source as people save it gives the same gradient, through the decorator and the command."""

import math

import pytest

from adcompiler._cli.targets import find_function, load_target

PLAIN = """\
import math
import adcompiler as ad

if True:
    @ad.differentiable
    def loss(x):
        total = 0.0
        for i in range(3):
            total += math.sin(x) * i
        return total
"""
MARGINS = PLAIN.replace(
    "        total = 0.0\n",
    "        '''Text\nat the margin.\n'''\n# a comment there too\n        total = \\\n0.0\n",
)
ACCENTED = PLAIN.replace("total = 0.0", "total = len('é') - 1.0  # à zéro").replace("total", "été")
SAVED = {
    "crlf": PLAIN.replace("\n", "\r\n").encode(),
    "cr": PLAIN.replace("\n", "\r").encode(),
    "bom": PLAIN.encode("utf-8-sig"),
    "bom_crlf_margins": MARGINS.replace("\n", "\r\n").encode("utf-8-sig"),
    "latin_1": f"# -*- coding: latin-1 -*-\n{ACCENTED}".encode("latin-1"),
    "shift_jis": f"# coding: shift_jis\n{PLAIN.replace('total', '表')}".encode("shift_jis"),
    "tabs": PLAIN.replace("    ", "\t").encode(),
    "greek": PLAIN.replace("(x)", "(θ)").replace("total", "Σ").encode(),
    "normalised_names": PLAIN.replace("loss(x)", "loss(µ)").replace("sin(x)", "sin(μ)").encode(),
    "margins": MARGINS.encode(),
    "odd_breaks": PLAIN.replace("if True", "\f\n# a\u2028b\x85c\nif True").encode(),
    "no_last_newline": PLAIN.rstrip().encode(),
}


@pytest.fixture(params=SAVED)
def target(request, tmp_path, command):
    path = tmp_path / "données 2024" / "my model.py"
    path.parent.mkdir()
    path.write_bytes(SAVED[request.param])
    return f"{path}:loss"


def test_through_the_decorator(target):
    function = find_function(*load_target(target))
    assert function.grad(0.5) == pytest.approx(3 * math.cos(0.5), rel=1e-14)


def test_through_the_command(target, command):
    status, out, err = command("dump", target)
    assert status == 0, err
    assert "my model.py:" in out and "+= math.sin(" in out
    exec(out.encode(), {})
    assert command("check", target)[0] == 0
