"""Whatever Python imports has a gradient, and finding its source disturbs nothing."""

import importlib
import marshal
import py_compile
import sys
import warnings
import zipfile
from pathlib import Path
from types import CodeType

import pytest

import adcompiler as ad

BODY = b"def f(x):\n    return sum(x * x for _ in 'a')\n"


@pytest.fixture
def imported(monkeypatch):
    def function_in(place):
        monkeypatch.syspath_prepend(place)
        return importlib.import_module("loaded_model").f

    yield function_in
    sys.modules.pop("loaded_model", None)


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize(
    "text", [BODY + b"# caf\xe9\n", b"# coding: latin-1\n# caf\xe9\n" + BODY, b"\x0c\n" + BODY]
)
def test_files_and_archives(tmp_path, imported, text, is_zipped):
    (tmp_path / "loaded_model.py").write_bytes(text)
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        archive.writestr("loaded_model.py", text)
    try:
        f = imported(tmp_path / "code.zip" if is_zipped else tmp_path)
    except SyntaxError:
        pytest.skip("this release of Python wants the encoding of a comment declared")
    assert ad.grad(f)(3.0) == 6.0


def test_bytecode_from_another_patch_release(tmp_path, imported):
    """A constant that nothing reads stands for the small ways in which their compilers differ."""
    (source := tmp_path / "loaded_model.py").write_bytes(BODY)
    cached = Path(py_compile.compile(str(source)))
    header, module = cached.read_bytes()[:16], marshal.loads(cached.read_bytes()[16:])
    constants = tuple(
        c.replace(co_consts=(*c.co_consts, 0)) if isinstance(c, CodeType) else c
        for c in module.co_consts
    )
    cached.write_bytes(header + marshal.dumps(module.replace(co_consts=constants)))
    assert ad.grad(imported(tmp_path))(3.0) == 6.0


LATEX = r'''
def f(x):  # it's \odd
    """The \sigma of a "model", \\mu."""
    return x * len("\s" '\\s' r"\s" R'\'' + f"{1}\d\n")
'''


@pytest.mark.parametrize("action", ["error", "always"])
def test_invalid_escapes_are_not_warned_of_again(tmp_path, imported, each_tier, action):
    (tmp_path / "loaded_model.py").write_text(f"# {tmp_path.name}{LATEX}")
    with warnings.catch_warnings(action="ignore"):
        f = imported(tmp_path)
    with warnings.catch_warnings(action=action, record=True) as caught:
        assert ad.grad(f)(3.0) == f(1.0) == 12
    assert not caught


def test_a_syntax_warning_that_is_an_error_is_quoted(tmp_path, imported):
    (tmp_path / "loaded_model.py").write_text("def f(x, n=1):\n    return x * (n is 1)\n")
    with warnings.catch_warnings(action="ignore"):
        f = imported(tmp_path)
    with warnings.catch_warnings(action="error"), pytest.raises(ad.SourceError, match='"is" with'):
        ad.grad(f)(3.0)
