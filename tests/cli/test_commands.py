"""The `adcompiler` command."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from adcompiler._cache import disk_cache
from adcompiler._cli.arguments import example_arguments
from adcompiler._cli.errors import UsageError
from adcompiler._cli.targets import find_function, load_target

MODEL = """
from dataclasses import dataclass

import numpy as np

import adcompiler as ad

print("loading")
RATE = 2.0


def decay(x, k):
    while x > 0.01:
        x = x * k / 2
    return x


def energy(w: "f64[:,:]", x: np.ndarray, steps: int):
    total = 0.0
    for i in range(steps):
        total += np.sum(np.tanh(w @ x)) * i
    return total


def detached(x):
    return x * ad.stop_gradient(x)


def through_text(x):
    return eval("x * x")


def asserts(x):
    assert x < 0, "must be\\nnegative"
    return x


@dataclass
class Spring:
    stiffness: float = 3.0

    def energy(self, x):
        return self.stiffness * x * x

    @staticmethod
    def unit(x):
        return x * x

    @ad.differentiable
    def decorated(self, x):
        return self.stiffness * np.sin(x)


@dataclass
class Beam:
    length: float

    def bend(self, x):
        return self.length * x


beam = Beam(2.0)


def example():
    return Beam(4.0), 0.5


def logged(x, log):
    return np.sin(x) * float(log.readline())


if __name__ == "__main__":
    raise SystemExit("ran as a script")
"""


@pytest.fixture
def run(command, tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    return command


def test_dump_is_a_module_with_the_users_names_and_lines(run):
    status, out, err = run("dump", "model.py:decay", "--argnums", "x,k")
    assert (status, err) == (0, "loading\n")
    assert "while " in out and "d_k" in out and "model.py:14  x = x * k / 2" in out
    exec(out, {})


def test_dump_forward(run):
    status, out, _ = run("dump", "model.py:decay", "--mode", "forward")
    assert status == 0 and "while " in out and "Stack" not in out


def test_explain_names_the_stacks(run):
    status, out, _ = run("explain", "model.py:decay", "--argnums", "1")
    assert status == 0 and "f64" in out


@pytest.mark.parametrize(
    "words",
    [
        ["model.py:energy"],
        ["model:energy", "--types", "f32[3,:], f32[:], 2", "--backend", "numpy"],
        ["model.py:decay", "--mode", "both", "--order", "2"],
        ["model.py:Spring.energy"],
        ["model.py:Spring.unit"],
        ["model.py:Spring.decorated"],
        ["model.py:beam.bend"],
    ],
    ids=" ".join,
)
def test_check_passes(run, words):
    status, out, err = run("check", *words)
    assert (status, out[:3]) == (0, "ok:"), err


def test_check_fails_with_an_account(run):
    status, out, _ = run("check", "model.py:detached")
    assert status == 1 and "derivative for x disagrees" in out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "required: COMMAND"),
        (["dump", "model.py"], "expected FILE.py:FUNC"),
        (["dump", "absent.py:f"], "there is no file absent.py"),
        (["dump", "absent.module:f"], "No module named 'absent'"),
        (["dump", "model.py:decai"], "did you mean decay?"),
        (["dump", "model.py:RATE"], "cannot be called"),
        (["dump", "model.py:Spring"], "is a class"),
        (["dump", "model.py:Beam.bend"], "Beam() needs arguments"),
        (["dump", "model.py:decay", "--types", "f64"], "does not fit the parameters (x, k)"),
        (["dump", "model.py:decay", "--types", "f64[, f64"], "cannot read --types"),
        (["dump", "model.py:decay", "--types", "f65, f64"], "unknown type f65"),
        (["dump", "model.py:decay", "--types", "f64[n], f64"], "an axis is : or a length"),
        (["dump", "model.py:decay", "--types", "f64[99999,99999], f64"], "too large"),
        (["dump", "model.py:decay", "--argnums", "7"], "argnum"),
        (["dump", "model.py:decay", "--mode", "sideways"], "invalid choice"),
        (["check", "model.py:through_text"], "model.py:30"),
        (["check", "model.py:asserts"], "model.py:34: AssertionError: must be negative"),
        (["cache", "purge"], "invalid choice"),
    ],
    ids=str,
)
def test_errors_take_one_line(run, words, message):
    status, out, err = run(*words)
    (line,) = err.removeprefix("loading\n").splitlines()
    assert status != 0 and not out
    assert line.startswith("adcompiler: ") and message in line


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("def f(:\n", "bad.py:1: SyntaxError"),
        ("x = 1\nx / 0\n", "bad.py:2: ZeroDivisionError"),
        ("raise SystemExit(0)\n", "exits as it is imported"),
    ],
)
def test_a_file_that_does_not_load(command, tmp_path, content, message):
    (tmp_path / "bad.py").write_text(content)
    status, _, err = command("dump", "bad.py:f")
    assert status != 0 and message in err and err.count("\n") == 1


@pytest.mark.parametrize("in_package", [False, True])
@pytest.mark.parametrize("line", ["from .shapes import cube", "from shapes import cube"])
def test_relative_and_sibling_imports(command, tmp_path, line, in_package):
    folder = tmp_path / "my project" / "models"
    folder.mkdir(parents=True)
    if in_package:
        (folder / "__init__.py").touch()
    (folder / "shapes.py").write_text("def cube(side):\n    return side * side * side\n")
    (folder / "fit v1.2.py").write_text(f"{line}\n\ndef loss(x):\n    return cube(x)\n")
    status, out, err = command("dump", "my project/models/fit v1.2.py:loss")
    assert status == 0 and "shapes.py:2" in out, err


def test_cache_info_and_clear(command, tmp_path, monkeypatch):
    monkeypatch.setenv("ADCOMPILER_CACHE_DIR", str(tmp_path / "store"))
    disk_cache.store("key", b"payload")
    assert "entries    1" in command("cache", "info")[1]
    assert "removed 1 " in command("cache", "clear")[1]
    assert disk_cache.load("key") is None


def test_as_a_process(tmp_path):
    words = [sys.executable, "-m", "adcompiler", "dump", str(tmp_path / "absent.py:f")]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def summary(x):
    if isinstance(x, np.ndarray):
        return f"{x.dtype}{list(x.shape)}"
    return [summary(item) for item in x] if isinstance(x, tuple | list) else type(x).__name__


def test_written_types():
    written = "f32[3,:], f64, float, int, (c128[:], bool), {'w': i32[2]}, axis=-1"
    bound = example_arguments(lambda *args, axis: None, written)
    expected = ["float32[3, 11]", "float64", "float", "int", ["complex128[11]", "bool"], "dict"]
    assert summary(bound.args) == expected
    assert (summary(bound.args[-1]["w"]), bound.kwargs) == ("int32[2]", {"axis": -1})


@pytest.mark.parametrize("first_line", ["", "from __future__ import annotations"])
def test_annotations(command, tmp_path, first_line):
    (tmp_path / "typed.py").write_text(f"""{first_line}
from typing import NamedTuple
import numpy as np
from numpy.typing import NDArray

class Point(NamedTuple):
    x: float
    rest: np.ndarray

def f(a, b: NDArray[np.float32], c: "f64[2,:]", d: tuple[int, np.float32], e: Point,
      g: np.ndarray[tuple[int, int], np.dtype[np.int64]], h: float | None, kind="text"): ...
""")
    function = find_function(*load_target("typed.py:f"))
    assert summary(example_arguments(function, None).args) == [
        "float64",
        "float32[11]",
        "float64[2, 11]",
        ["int", "float32"],
        ["float", "float64[11]"],
        "int64[11, 11]",
        "float",
        "str",
    ]


@pytest.mark.parametrize(
    ("words", "signature"),
    [
        (["model.py:Beam.bend", "--args", "example"], "self, x"),
        (["model.py:Beam.bend", "--args", "example()"], "self, x"),
        (["model.py:Beam.bend", "--args", "Beam(RATE), x=np.float32(1)"], "self, x"),
        (["model.py:Beam({1: 2.0}[1]).bend", "--args", "0.5"], "x"),
        (["model.py:Spring.energy", "--args", "np.ones(3)[0],"], "x"),
    ],
)
def test_arguments_come_from_an_expression_or_a_function(run, words, signature):
    status, out, _ = run("dump", *words)
    assert status == 0 and f"_pullback({signature}):" in out and "def back(" in out


@pytest.mark.parametrize(
    ("text", "message"),
    [("Bean(1)", "NameError"), ("1 +", "cannot read --args"), ("1, 2, 3", "does not fit")],
)
def test_bad_args_are_one_line(run, text, message):
    status, _, err = run("dump", "model.py:decay", "--args", text)
    assert status == 2 and message in err.splitlines()[-1]


def test_run_shows_what_a_line_with_effects_gives(run):
    words = "dump", "model.py:logged", "--args", "0.5, __import__('io').StringIO('2')"
    assert "--run" in run(*words)[1]
    assert "np.cos(x)" in run(*words, "--run")[1]


PIECES = """f64 f32 int bool complex u8 c64 [ ] ( ) { } , : :: = * ** - + 0 3 99999999999 1e999 1j
True None ... 'a' b'a' " \\ # x k= [:] [3,:] [0] {[]:1} {{}} lambda for in if . é""".split()
TEXTS = st.one_of(
    st.lists(st.sampled_from([*PIECES, " ", "\n", "\0"]), max_size=9).map("".join),
    st.text(st.characters(), max_size=20),
    st.builds(str.__mul__, st.sampled_from(["(", "-", "[1,", "1+", "f64,"]), st.integers(0, 3000)),
    st.builds("f64[{}]".format, st.builds(str.__mul__, st.just("1,"), st.integers(0, 80))),
    st.builds("{}1".format, st.builds(str.__mul__, st.sampled_from("-~"), st.integers(0, 3000))),
)


@settings(max_examples=400, deadline=None, derandomize=True, database=None)
@given(TEXTS)
@pytest.mark.filterwarnings("error")
def test_any_types_give_arguments_or_a_short_error(text):
    try:
        example_arguments(lambda *args, **kwargs: None, text)
    except UsageError as error:
        assert "\n" not in str(error) and len(str(error)) < 1000
