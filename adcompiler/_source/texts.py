"""The texts in which a code object may have been written. The bytecode decides among them."""

import ast
import contextlib
import linecache
import re
import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

Text = str | bytes
Namespace = dict[str, Any]
_TIMED = "<timed exec>", "<timed eval>", "<magic-timeit>"
_MOST_OPTIONS = 12  # words before the statement of a `%timeit`
_ODD_ESCAPE = r"""\\[^\n\r\\'"abfnrtv0-7xNuU{}]"""
_COMMENT_OR_STRING = re.compile(
    r"""#.*|(?P<raw>\b[bft]?r[bft]?)?(?P<quote>'{3}|"{3}|'|")(?:\\[\s\S]|[^\\])*?(?P=quote)""", re.I
)

received_texts: dict[str, None] = {}  # files that came with pickled functions


def texts_for(code: CodeType, namespace: Namespace) -> Iterator[Text]:
    """The likeliest come first."""
    filename = code.co_filename
    if filename.startswith("<frozen "):
        filename = getattr(sys.modules.get(filename[8:-1]), "__file__", None) or filename
    yield _cached(filename, namespace)
    linecache.checkcache(filename)  # the cached text may be older than a reloaded module
    yield _cached(filename, namespace)
    # Python's compiler reads some files that `linecache` and a loader's `get_source` cannot.
    with contextlib.suppress(AttributeError, OSError):
        yield loader_of(code, namespace)[0].get_data(filename)
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        yield sys.orig_argv[sys.orig_argv.index("-c") + 1]
    if from_prompt := getattr(linecache, "_getlines_from_code", None):  # Python 3.13's prompt
        yield "".join(from_prompt(code))
    if filename in _TIMED:
        yield from _timed(namespace.get("_ih", ()))
    yield from received_texts.copy()


def loader_of(code: CodeType, namespace: Namespace) -> tuple[Any, str]:
    """What imported the code's module, or None, and the module's name."""
    spec = namespace.get("__spec__")
    if spec is None or namespace.get("__file__") != code.co_filename:
        return None, ""
    return spec.loader, spec.name


def with_valid_escapes(text: str) -> str:
    r"""Spells a string's `\sigma` as `\\sigma`, which means the same and draws no warning.

    Docstrings are full of these, and Python's parser can be silenced only for the whole process.
    """

    def respelt(token: re.Match[str]) -> str:
        if token["raw"] or not token["quote"]:
            return token[0]
        return re.sub(rf"\\\\|({_ODD_ESCAPE})", lambda m: "\\" * bool(m[1]) + m[0], token[0])

    return _COMMENT_OR_STRING.sub(respelt, text) if re.search(_ODD_ESCAPE, text) else text


def _cached(filename: str, namespace: Namespace) -> str:
    try:
        return "".join(linecache.getlines(filename, namespace))
    except UnicodeDecodeError:
        linecache.cache.pop(filename, None)  # or every later traceback would raise it again
        return ""


def _timed(history: list[str]) -> Iterator[str]:
    """IPython keeps what `%time` and `%timeit` run only in its history, as strings in a call."""
    for cell in reversed(history):
        if "_magic('time" not in cell:
            continue
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse(cell)):
                match node:
                    case ast.Call(_, [ast.Constant("time" | "timeit"), *arguments]):
                        for text in (getattr(argument, "value", "") for argument in arguments):
                            yield from _without_options(str(text))


def _without_options(text: str) -> Iterator[str]:
    yield text
    if text.startswith("-"):
        yield from (text[gap.end() :] for gap in list(re.finditer(" +", text))[:_MOST_OPTIONS])
