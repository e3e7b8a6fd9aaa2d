"""Compiled code is reused, within a process and between processes, and never when it is stale."""

import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from numpy.testing import assert_allclose

import adcompiler as ad
from adcompiler._compiler.backends.llvm import machine
from adcompiler._jit import catalog

MODEL = """
import numpy as np
import helpers

def loss(x, steps=3):
    total = 0.0
    for _ in range(steps):
        for i in range(len(x)):
            total += helpers.term(x[i])
    return total
"""
HELPERS = "def term(v):\n    return {} * v * v\n"
RUN = """
import sys, numpy as np, adcompiler as ad, model
gradient = ad.grad(model.loss, backend="native")(np.full(int(sys.argv[1]), 0.5))
passes = ("infer.entry", "autodiff", "passes", "backends.llvm.compiler", "backends.python.emit")
print(gradient.mean(), any(f"adcompiler._compiler.{name}" in sys.modules for name in passes))
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "helpers.py").write_text(HELPERS.format(1.0))
    return tmp_path


def start(project, length=20, script=RUN):
    env = {**os.environ, "ADCOMPILER_CACHE_DIR": str(project / "cache")}
    command = [sys.executable, "-B", "-c", script, str(length)]
    return subprocess.Popen(command, cwd=project, env=env, stdout=subprocess.PIPE, text=True)


def run(project, length=20, script=RUN):
    """The mean of the gradient, and whether any pass of the compiler was loaded."""
    mean, compiled = start(project, length, script).communicate()[0].split()
    return float(mean), compiled == "True"


def test_a_second_process_runs_no_pass_even_at_another_length(project):
    assert run(project) == (3.0, True)
    assert run(project) == (3.0, False)
    assert run(project, length=33) == (3.0, False)


def test_an_edit_to_a_callee_in_another_file_is_noticed(project):
    assert run(project) == (3.0, True)
    (project / "helpers.py").write_text(HELPERS.format(2.0))
    assert run(project) == (6.0, True)


SETTINGS = """
import abc, enum, functools, re
class Metal(enum.Enum):
    IRON = {0}
    def __init__(self, number): self.density = {1}
class Smooth(abc.ABC): pass
class Kernel: pass
if {1} > 2: Smooth.register(Kernel)
DIGITS, NAMES = re.compile("[0-{1}]+"), set("abc"[:{1}])
@functools.cache
def memoised(): return {1}
"""
USES_SETTINGS = """
import sys, adcompiler as ad
from settings import *
FACTORS = [
    lambda x: x * Metal["IRON"].density,
    lambda x: x * [metal.density for metal in Metal][0],
    lambda x: x * (2 if isinstance(Kernel(), Smooth) else 3),
    lambda x: x * len(DIGITS.match("123").group()),
    lambda x: x * len(NAMES),
    lambda x: x * memoised(),
]
print(sum(ad.grad(f, backend="native")(1.0) != f(1.0) for f in FACTORS))
print("adcompiler._compiler.infer.entry" in sys.modules)
"""


def test_bookkeeping_comes_from_the_disk_until_a_setting_is_edited(project):
    for density, is_compiled in (2, True), (2, False), (3, True):
        (project / "settings.py").write_text(SETTINGS.format(26, density))
        assert run(project, script=USES_SETTINGS) == (0, is_compiled)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: data[:-9] + b"\0garbled\0", lambda _: b""],
    ids=["truncated", "garbled", "emptied"],
)
def test_damaged_entries_are_rebuilt(project, damage):
    run(project)
    for entry in (project / "cache").iterdir():
        entry.write_bytes(damage(entry.read_bytes()))
    assert run(project) == (3.0, True)
    assert run(project) == (3.0, False)


def test_entries_under_each_others_names_are_rebuilt(project):
    run(project)
    entries = sorted((project / "cache").iterdir())
    contents = [entry.read_bytes() for entry in entries]
    for entry, data in zip(entries, contents[1:] + contents[:1], strict=True):
        entry.write_bytes(data)
    assert run(project) == (3.0, True)


def test_a_folder_that_others_can_write_is_not_loaded_from(project):
    run(project)
    (project / "cache").chmod(0o777)
    assert run(project) == (3.0, True)


def test_a_full_disk_and_a_cache_that_cannot_be_made(project):
    limit = "import resource, signal\nsignal.signal(signal.SIGXFSZ, signal.SIG_IGN)\n"
    limit += "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    assert run(project, script=limit + RUN) == (3.0, True)
    assert run(project) == (3.0, True)
    for entry in (project / "cache").iterdir():
        entry.unlink()
    (project / "cache").rmdir()
    (project / "cache").write_text("a file is in the way")
    assert run(project) == (3.0, True)


def test_a_kill_in_the_middle_of_a_write(project):
    die = "import os\nos.replace = os.rename = lambda *a, **k: os.kill(os.getpid(), 9)\n"
    process = start(project, script="import adcompiler\n" + die + RUN)
    process.communicate()
    assert process.returncode == -signal.SIGKILL
    assert run(project) == (3.0, True)


def test_eight_processes_race_on_a_cold_cache(project):
    outputs = [process.communicate()[0] for process in [start(project) for _ in range(8)]]
    assert [float(output.split()[0]) for output in outputs] == [3.0] * 8
    assert run(project) == (3.0, False)


def test_a_file_edited_after_import_never_gives_the_new_functions_gradient(project):
    script = f"""
    import numpy as np, adcompiler as ad, model
    open("helpers.py", "w").write({HELPERS.format(2.0)!r})
    try:
        print(ad.grad(model.loss)(np.full(20, 0.5)).mean(), False)
    except ad.SourceError:
        print(3.0, True)
    """
    assert run(project, script=textwrap.dedent(script))[0] == 3.0


@pytest.fixture
def compilations(monkeypatch):
    texts, job_for = [], machine.job_for

    def counted(text, *args, **options):
        texts.append(text + options.get("plain", ""))
        return job_for(text, *args, **options)

    monkeypatch.setattr(machine, "job_for", counted)
    return lambda: sum("@ad_entry(" in text for text in texts)


def test_new_lengths_counts_and_constants_compile_nothing(compilations):
    def make(rate):
        def loss(x, y, steps):
            for _ in range(steps):
                x = x + rate * (x[::-1] - y)
            return np.sum(x[1:] * x[:-1])

        return loss

    for length, steps, rate in [(20, 3, 0.1), (9, 4, 0.2), (1000, 17, 0.01)]:
        args = np.linspace(0, 1, length), np.ones(length), steps
        assert_allclose(
            ad.value_and_grad(make(rate), backend="native")(*args)[0], make(rate)(*args)
        )
    assert compilations() == 1


def test_small_lengths_are_specialised_only_so_many_times(compilations):
    def total(x):
        return np.sum(x * x)

    for rows in range(2, 8):
        for columns in range(2, 8):
            assert_allclose(ad.grad(total)(np.ones((rows, columns))), 2)
    assert compilations() <= 9


def test_past_the_limit_on_variants_the_gradient_is_still_right(monkeypatch):
    monkeypatch.setattr(catalog, "MOST_VARIANTS", 2)

    def scaled(x, name):
        return x * len(name)

    assert [ad.grad(scaled)(1.0, "x" * count) for count in range(4)] == [0, 1, 2, 3]
    with pytest.raises(ad.UnsupportedError, match="over 2 kinds of call"):
        ad.grad(scaled, backend="native")(1.0, "another")


RATE = 2.0


def helper(x, shift=1.0):
    return abs(x + shift)


def uses_all_kinds_of_link(x):
    return RATE * helper(x) * np.ceil(x - 0.5)


@pytest.mark.parametrize(
    "change",
    [
        lambda patch: patch.setitem(globals(), "RATE", 5.0),
        lambda patch: patch.setitem(globals(), "helper", lambda x: 4 * x),
        lambda patch: patch.setitem(globals(), "abs", lambda x: 7 * x),
        lambda patch: patch.setattr(helper, "__defaults__", (-9.0,)),
        lambda patch: patch.setattr(helper, "__code__", (lambda x, shift: 3 * x).__code__),
        lambda patch: patch.setattr(np, "ceil", np.exp),
    ],
)
def test_the_fast_path_notices_each_kind_of_change(change, monkeypatch):
    gradient = ad.grad(uses_all_kinds_of_link)
    assert [gradient(1.0) for _ in range(4)] == [2.0] * 4
    change(monkeypatch)
    slope = (uses_all_kinds_of_link(1.0 + 1e-6) - uses_all_kinds_of_link(1.0 - 1e-6)) / 2e-6
    assert abs(slope - 2.0) > 1
    assert_allclose([gradient(1.0) for _ in range(4)], slope, rtol=1e-7)


def test_the_fast_path_notices_a_new_rule_other_types_and_trapped_errors():
    def inner(x):
        return np.log(x)

    gradient = ad.grad(lambda x: inner(x))
    assert [gradient(2.0) for _ in range(4)] == [0.5] * 4
    assert type(gradient(np.float32(2))) is np.float32 and gradient(x=4) == 0.25
    assert [gradient(2.0) for _ in range(4)] == [0.5] * 4
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        gradient(0.0)
    assert ad.grad(gradient)(2.0) == -0.25
    ad.rule(inner)(lambda x: (inner(x), lambda dy: (7 * dy,)))
    assert gradient(2.0) == 7
