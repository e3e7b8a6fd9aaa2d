"""Finding a function's source, however it was saved, and noticing when it has changed."""

import ast
import importlib.util
import linecache

import pytest

from adcompiler._errors import SourceError
from adcompiler._source.source import enclosing_class, function_ast


def load(path, content):
    path.write_bytes(content)
    spec = importlib.util.spec_from_file_location("saved", path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(content, str(path), "exec"), vars(module))
    return module


def body(function):
    node = function_ast(function)
    return ast.unparse(node.body if isinstance(node, ast.Lambda) else node.body[-1])


def test_constant_lambdas_that_share_a_line():
    assert [body(f) for f in (lambda x: 1, lambda x: -1, lambda x: x)] == ["1", "-1", "x"]


def test_lambdas_that_share_a_line():
    first, second, nested = (lambda x: x + 1), (lambda x: x + 2), (lambda x: lambda y: x * y)
    assert [body(f) for f in (first, second, nested(1))] == ["x + 1", "x + 2", "x * y"]
    assert body(nested) == "lambda y: x * y"


def test_method_with_a_rewritten_assert():
    class Model:
        @staticmethod
        def loss(x):
            assert x > 0, "positive"
            return 2 * x

    assert body(Model.loss) == "return 2 * x"
    assert enclosing_class(Model.loss) == "Model"
    assert function_ast(Model.loss).lineno == Model.loss.__code__.co_firstlineno + 1


@pytest.mark.parametrize(
    "content",
    [
        "def f(é):\r\n\treturn é * 2\r\n".encode(),
        "\ufeffdef f(é):\n# margin\n    '''a\nb'''\n    return é * 2".encode(),
        "# coding: latin-1\nif True:\n    def f(é):\n        return é * 2\n".encode("latin-1"),
    ],
)
def test_encodings_and_line_ends(tmp_path, content):
    assert body(load(tmp_path / "a b.py", content).f) == "return é * 2"


@pytest.mark.parametrize("edit", [(b"2.0", b"2"), (b"sin", b"cos"), (b"*", b"+"), (b":", b"")])
def test_an_edit_after_import_is_noticed(tmp_path, edit):
    content = b"import math\ndef f(x):\n    return 2.0 * math.sin(x)\n"
    module = load(tmp_path / "m.py", content)
    (tmp_path / "m.py").write_bytes(content.replace(*edit))
    with pytest.raises(SourceError, match="has changed"):
        function_ast(module.f)


def test_a_reloaded_module_is_read_again(tmp_path):
    assert body(load(tmp_path / "m.py", b"def f(x):\n    return x\n").f) == "return x"
    assert body(load(tmp_path / "m.py", b"def f(x):\n    return -x\n").f) == "return -x"


def test_a_cell_known_only_to_linecache(monkeypatch):
    lines = ["import math\n", "def f(x):\n", "    return math.sin(x)\n"]
    monkeypatch.setitem(linecache.cache, "<cell>", (0, None, lines, "<cell>"))
    namespace = {}
    for statement in ast.parse("".join(lines)).body:
        exec(compile(ast.Module([statement], []), "<cell>", "exec"), namespace)
    assert body(namespace["f"]) == "return math.sin(x)"


def test_no_source():
    with pytest.raises(SourceError, match="cannot find the source"):
        function_ast(eval("lambda x: x"))
