"""Functions that are defined, and defined again, in the cells of a real IPython shell."""

import os
import subprocess
import sys

import pytest

pytest.importorskip("IPython")

MODEL = """import numpy as np
class Spring:
    def energy(self, x):
        return {0} * np.sum(x**2)
def energy(x):
    return {0} * np.sum(x**2)
"""

# Each is one cell, with what it must print.
CELLS = [
    ("import numpy as np, adcompiler as ad; x = np.array([1.0, 2.0])", ""),
    ("def helper(v):\n    return v * v", ""),
    ("def loss(x):\n    return sum(helper(v) for v in x)\ng = ad.grad(loss)", ""),
    ("print(g(x), g(x), g(x))", "[2. 4.] [2. 4.] [2. 4.]"),
    ("def helper(v):\n    return v**3", ""),
    ("print(g(x))", "[ 3. 12.]"),
    ("def loss(x):\n    return 2 * helper(x).sum()", ""),
    ("print(g(x), ad.grad(loss)(x))", "[ 3. 12.] [ 6. 24.]"),
    ("%xmode Plain\nsquare = lambda x: x @ x\nprint(ad.grad(square)(x))", "[2. 4.]"),
    ("class Model:\n    def __call__(self, x):\n        return helper(x[0])", ""),
    ("print(ad.grad(Model())(x))", "[3. 0.]"),
    ("%%time\ndef timed(x):\n    return 5 * x.sum()", ""),
    ("print(ad.grad(timed)(x))", "[5. 5.]"),
    ("%time print(ad.grad(lambda x: np.sum(x**4))(x))", "[ 4. 32.]"),
    ("%timeit -n1 -r1 print(ad.grad(lambda x: np.sum(x**3))(x))", "[ 3. 12.]"),
    ("%load_ext autoreload\n%autoreload 2\nimport os, sys; sys.path.insert(0, '.')", ""),
    (f"open('model.py', 'w').write({MODEL.format(2)!r}); os.utime('model.py', (1e9, 1e9))", ""),
    ("import model; print(ad.grad(model.Spring().energy)(x))", "[4. 8.]"),
    (f"open('model.py', 'w').write({MODEL.format(3)!r})", ""),
    ("print(ad.grad(model.Spring().energy)(x), ad.grad(model.energy)(x))", "[ 6. 12.] [ 6. 12.]"),
    ("def bad(x):\n    return eval('x[0]')", ""),
    ("try:\n    ad.grad(bad)(x)\nexcept ad.ADError as error:\n    print(error)", "return eval("),
]

DRIVER = """
import ast, sys
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for cell in ast.literal_eval(sys.stdin.read()):
    shell.run_cell(cell, store_history=True).raise_error()
    print("<end of cell>")
"""


@pytest.mark.parametrize("backend", ["auto", "interpreter"])
def test_cells(backend, tmp_path):
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path), "ADCOMPILER_BACKEND": backend}
    cells = repr([cell for cell, _ in CELLS])
    run = subprocess.run(
        [sys.executable, "-c", DRIVER],
        input=cells,
        env=environment,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    for (cell, expected), output in zip(CELLS, run.stdout.split("<end of cell>")[:-1], strict=True):
        assert expected in output, cell
