"""Runs the code in the manual, and compares what it prints with what the page shows.

- The `python` blocks of a page run in order, in one process and one namespace. Each has a file of
  its own, named by a first line such as `# model.py`.
- A `text` block right after a `python` block is what that prints.
- In a `console` block, each `$ adcompiler ...` line runs, and the lines below are what it prints.
- In what is shown, `...` stands for any text.
- A block that imports PyTorch is left out where that is not installed.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

import adcompiler as ad

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
RUNNER = """
import os, sys
for _path in map(os.path.abspath, sys.argv[1:]):
    with open(_path, encoding="utf-8") as _file:
        exec(compile(_file.read(), _path, "exec"))
    print(end="\\f")
"""


def run(folder, *words, **options):
    paths = [str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths), "PYTHONUTF8": "1"}
    options |= {"cwd": folder, "env": environment, "encoding": "utf-8", "timeout": 600}
    return subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, **options)


def assert_shown(shown, printed, where):
    shown, printed = shown.strip() + "\n", printed.strip() + "\n"
    matches = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert matches, f"{where} shows\n{shown}\nbut prints\n{printed}"


def check_python(text, folder):
    fences, blocks = list(FENCE.finditer(text)), []
    for fence, after in zip(fences, [*fences[1:], None], strict=False):
        if fence[1] != "python" or ("import torch" in fence[2] and not find_spec("torch")):
            continue
        line = text.count("\n", 0, fence.start()) + 1
        named = re.match(r"# (\w+\.py)\n", fence[2])
        name = named[1] if named else f"line_{line}.py"
        (folder / name).write_text(fence[2], encoding="utf-8")
        is_shown = after and after[1] == "text" and text[fence.end() : after.start()].isspace()
        blocks.append((name, after[2] if is_shown else None))
    if not blocks:
        return
    done = run(folder, "-c", RUNNER, *(name for name, _ in blocks), stderr=subprocess.PIPE)
    assert done.returncode == 0, done.stderr
    for (name, shown), printed in zip(blocks, done.stdout.split("\f")[:-1], strict=True):
        if shown is not None:
            assert_shown(shown, printed, name)


def check_commands(text, folder):
    sessions = [body for language, body in FENCE.findall(text) if language == "console"]
    for entry in re.split(r"^\$ ", "".join(sessions), flags=re.MULTILINE):
        command, _, shown = entry.partition("\n")
        if command.startswith("adcompiler "):
            done = run(folder, "-m", *shlex.split(command), stderr=subprocess.STDOUT)
            if shown.strip():
                assert_shown(shown, done.stdout, command)
            else:
                assert done.returncode == 0, done.stdout


def check_page(text, folder):
    check_python(text, folder)
    check_commands(text, folder)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]


def broken_links(page):
    def is_broken(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return not target.exists() or (anchor and anchor not in anchors(target))

    return list(filter(is_broken, links(page)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
class TestPage:
    def test_code_runs_and_prints_what_is_shown(self, page, tmp_path, monkeypatch):
        monkeypatch.delenv("ADCOMPILER_BACKEND", raising=False)
        check_page(page.read_text("utf-8"), tmp_path)

    def test_links_lead_somewhere(self, page):
        assert broken_links(page) == []


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    assert {page.name for page in PAGES[1:] if page != index} <= set(links(index))


def test_every_public_name_is_in_the_reference():
    names = [f"ad.{name}" for name in ad.__all__]
    for part in ("nn", "testing"):
        names += [f"ad.{part}.{name}" for name in getattr(ad, part).__all__]
    for path in (ROOT / "adcompiler").rglob("*.py"):
        names += re.findall(r'"(ADCOMPILER_[A-Z_]+)"', path.read_text("utf-8"))
    text = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert [name for name in names if not re.search(rf"{re.escape(name)}\b", text)] == []


@pytest.mark.parametrize(
    "text",
    [
        "```python\nprint(1 / 0)\n```",
        "```python\nx = 1\n```\n\n```python\nprint(x + 1)\n```\n\n```text\n3\n```",
        "```console\n$ adcompiler --version\nadcompiler 0.0\n```",
        "```console\n$ adcompiler dump missing.py:f\n```",
    ],
)
def test_a_wrong_page_is_caught(text, tmp_path):
    with pytest.raises(AssertionError):
        check_page(text, tmp_path)


def test_a_broken_link_is_caught(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# The top\n[a](#the-top) [b](page.md#end) [c](other.md) `x[0](y)`")
    assert broken_links(page) == ["page.md#end", "other.md"]
