"""Finds the syntax tree of a loaded function, and checks that it is the one that was loaded.

A definition is accepted if it compiles to the loaded bytecode. Then it does the same, even if it
is no longer on the same line.
"""

import ast
import contextlib
import functools
import io
import linecache
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple

from adcompiler._errors import ADError, Location, SourceError
from adcompiler._source import bytecode, nesting
from adcompiler._source.bytecode import fingerprint, nested_code
from adcompiler._source.texts import Namespace, Text, loader_of, texts_for, with_valid_escapes
from adcompiler._source.unpacking import without_unpacking

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
FunctionNode = ast.FunctionDef | ast.Lambda
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_MOST_FILES = 256
_DIVIDE = "Give some of its parts variables or functions of their own."


class _Definition(NamedTuple):
    node: Any
    class_name: str | None


# By id, since code objects from different files can be equal.
_definitions: dict[int, tuple[weakref.ref[CodeType], _Definition]] = {}


def function_ast(code_or_function: Any) -> FunctionNode:
    """The function's tree, with true line numbers. It is shared, so callers must not change it.

    It is shallow enough to be walked by recursion. A coroutine gives an `ast.AsyncFunctionDef`.
    Raises `SourceError`.
    """
    return _definition(code_or_function).node


def enclosing_class(code_or_function: Any) -> str | None:
    """The name of the class by which Python mangles the function's `__private` names."""
    return _definition(code_or_function).class_name


def tree_of(filename: str, namespace: Namespace) -> ast.Module:
    """The file as tracebacks show it, which is empty if it cannot be read."""
    file = _parsed("".join(linecache.getlines(filename, namespace)))
    return file.tree if file else ast.Module([], [])


def _definition(code_or_function: Any) -> _Definition:
    function = getattr(code_or_function, "__func__", code_or_function)
    code = getattr(function, "__code__", function)
    if not isinstance(code, CodeType):
        raise SourceError(f"{code_or_function!r} is not a Python function, so it has no source")
    if known := _definitions.get(id(code)):
        return known[1]
    found = _find(code, getattr(function, "__globals__", {}))
    if (node := _simplified(found.node)) is not found.node:
        if nesting.height(node) > nesting.MOST_LEVELS:
            reason = f"nests more than {nesting.MOST_LEVELS} levels deep"
            raise _error(code, f"the source of {code.co_qualname} {reason}", _DIVIDE)
        found = found._replace(node=node)
    define(code, *found)
    return found


def define(code: CodeType, node: Any, class_name: str | None) -> None:
    """Says which tree some code was compiled from."""
    key, forget = id(code), _definitions.pop
    found = _Definition(node, class_name)
    _definitions[key] = (weakref.ref(code, lambda _: forget(key, None)), found)


def _find(code: CodeType, namespace: Namespace) -> _Definition:
    seen: set[Text] = set()
    is_too_long = False
    for text in filter(None, texts_for(code, namespace)):
        if text in seen:
            continue
        seen.add(text)
        if code.co_filename.startswith(PACKAGE_DIRECTORY) and isinstance(text, str):
            part = _parsed(_paragraph_at(text, code.co_firstlineno))
            if part and (found := part.definition_of(code, namespace)):
                return found
        try:
            file = _parsed(text)
        except (RecursionError, MemoryError):  # the parser raises either one for deep code
            file, is_too_long = None, True
        if file and (found := file.definition_of(code, namespace)):
            return found
    if is_too_long:
        reason = f"the file of {code.co_qualname} has a chain that is too long for Python's `ast`"
        raise _error(code, reason, _DIVIDE)
    if seen and os.path.exists(code.co_filename):
        if complaint := _complaint_about(code, namespace):
            reason = f"the source of {code.co_qualname} has changed or is faulty: {complaint}"
            raise _error(code, reason, "Correct it, and reload its module.")
        reason = f"the source of {code.co_qualname} has changed since it was loaded"
        raise _error(code, reason, "Reload its module, or restart Python.")
    advice = "Define it in a file or an IPython cell, or give it a pullback with @ad.rule."
    raise _error(code, f"cannot find the source of {code.co_qualname}", advice)


def _paragraph_at(text: str, line: int) -> str:
    """In our own files, two blank lines part the definitions. Parsing only one is quicker."""
    before = 0
    for paragraph in text.split("\n\n\n"):
        if line <= before + (length := paragraph.count("\n") + 3):
            return "\n" * before + paragraph
        before += length
    return ""


def _complaint_about(code: CodeType, namespace: Namespace) -> SyntaxError | None:
    """A file may have been edited, or a filter may have made an error of a `SyntaxWarning`."""
    try:
        bytecode.compile_like(code, next(filter(None, texts_for(code, namespace))))
    except SyntaxError as error:
        return error
    return None


def _error(code: CodeType, reason: str, advice: str) -> ADError:
    where = Location(code.co_filename, code.co_firstlineno, code.co_name)
    return SourceError.at([where], reason, advice)


@functools.lru_cache(_MOST_FILES)
def _parsed(text: Text) -> "_File | None":
    text = with_valid_escapes(text) if isinstance(text, str) else text
    try:
        return _File(text, ast.parse(text))
    except (SyntaxError, ValueError):
        return None


class _File:
    def __init__(self, text: Text, tree: ast.Module) -> None:
        self.text, self.tree = text, tree

    def definition_of(self, code: CodeType, namespace: Namespace) -> _Definition | None:
        in_place = _named(code, _functions_in(self.tree, code.co_firstlineno))
        if len(in_place) == 1 and code.co_filename.startswith(PACKAGE_DIRECTORY):
            return in_place[0]
        if found := next(self.matching(code, in_place, fingerprint), None):
            return found
        if len(in_place) == 1 and self.compiles_to(code):
            return in_place[0]
        # Patch releases of Python share `.pyc` files, but compile some code a little differently.
        alike = list(self.matching(code, in_place, bytecode.outline))
        if len(alike) == 1 and _is_imported_now(code, namespace):
            return alike[0]
        return next(self.matching(code, _named(code, self.functions), fingerprint), None)

    def matching(
        self, code: CodeType, candidates: list[_Definition], summary: Callable[[CodeType], Any]
    ) -> Iterator[_Definition]:
        wanted = summary(code)
        for found in candidates:
            if any(
                summary(fresh) == wanted or bytecode.same_but_for_asserts(code, fresh, found.node)
                for fresh in self.compilations(code, found)
            ):
                yield found

    def compilations(self, code: CodeType, found: _Definition) -> Iterator[CodeType]:
        """The bytecode that a definition has, in each of the ways that it may have been loaded."""
        # Calls through an imported name compile differently, and IPython compiles each statement
        # alone. The tape runs flattened code, and so defines flattened functions.
        ways: Sequence[tuple[Callable[[Any], Any], list[ast.stmt]]]
        ways = (_same, self.imports), (_same, []), (_simplified, []), (_reformatted, [])
        for change, imports in ways:
            with contextlib.suppress(SyntaxError, RecursionError):
                node, free = change(found.node), code.co_freevars
                yield bytecode.compile_function(code, node, found.class_name, free, imports)

    def compiles_to(self, code: CodeType) -> bool:
        """Goes by way of the text, which Python compiles to a greater depth than a tree."""
        for text in self.text, self.statement_at(code.co_firstlineno):
            with contextlib.suppress(SyntaxError):
                if _holds(bytecode.compile_like(code, text), code):
                    return True
        return False

    def statement_at(self, line: int) -> str:
        """The text of one top-level statement, on its own lines."""
        lines = io.StringIO(self.text).readlines() if isinstance(self.text, str) else []
        statement = next(each for each in self.tree.body if _spans(each, line))
        start = _first_line(statement) - 1
        return "\n" * start + "".join(lines[start : statement.end_lineno])

    @functools.cached_property
    def functions(self) -> list[_Definition]:
        return list(_functions_in(self.tree, None))

    @functools.cached_property
    def imports(self) -> list[ast.stmt]:
        found: list[ast.stmt] = []
        pending: list[ast.AST] = [self.tree]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Import | ast.ImportFrom):
                found += [node] * (getattr(node, "module", "") != "__future__")
            elif not isinstance(node, (*_FUNCTIONS, ast.ClassDef, ast.expr)):
                pending += ast.iter_child_nodes(node)
        return found


def _is_imported_now(code: CodeType, namespace: Namespace) -> bool:
    """Whether an import would give this very code, from a `.pyc` that Python deems up to date."""
    loader, name = loader_of(code, namespace)
    try:
        module = loader.get_code(name)
    except (AttributeError, ImportError, OSError, SyntaxError):
        return False
    return module is not None and _holds(module, code)


def _holds(module: CodeType, code: CodeType) -> bool:
    place = code.co_name, code.co_firstlineno
    there = (each for each in nested_code(module) if (each.co_name, each.co_firstlineno) == place)
    return fingerprint(code) in map(fingerprint, there)


def _simplified(node: Any) -> Any:
    return nesting.flattened(without_unpacking(node))


def _same(node: ast.AST) -> ast.AST:
    return node


def _reformatted(node: ast.AST) -> ast.AST:
    """IPython's `%autoreload` prints an edited function's tree, and compiles that text."""
    statement: Any = ast.parse(ast.unparse(node)).body[0]
    return statement.value if isinstance(node, ast.Lambda) else statement  # type: ignore[no-any-return]


def _named(code: CodeType, definitions: Any) -> list[_Definition]:
    return [each for each in definitions if getattr(each.node, "name", "<lambda>") == code.co_name]


def _first_line(node: Any) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _spans(statement: ast.stmt, line: int) -> bool:
    return _first_line(statement) <= line <= (statement.end_lineno or 0)


def _functions_in(tree: ast.Module, line: int | None) -> Iterator[_Definition]:
    """The functions that start at `line`, or all of them."""
    pending: list[tuple[Any, str | None]] = [(tree, None)]
    while pending:
        node, class_name = pending.pop()
        if line and isinstance(node, ast.stmt) and not _spans(node, line):
            continue
        if isinstance(node, _FUNCTIONS) and line in (None, _first_line(node)):
            yield _Definition(node, class_name)
        for child in reversed(list(ast.iter_child_nodes(node))):
            in_class = isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt)
            pending.append((child, node.name if in_class else class_name))
