"""Finds the syntax tree of a loaded function, and checks that it is the one that was loaded."""

import __future__

import ast
import dis
import linecache
import os
import sys
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from adcompiler._errors import ADError, Location, SourceError

PACKAGE_DIRECTORY = os.path.dirname(os.path.dirname(__file__)) + os.sep
FunctionNode = ast.FunctionDef | ast.Lambda
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_CONSTANT_BODY = ("RESUME", "RETURN_CONST")


class _Definition(NamedTuple):
    node: Any
    class_name: str | None
    statement: ast.stmt  # the top-level statement that holds it


# By id, since code objects from different files can be equal.
_definitions: dict[int, tuple[weakref.ref[CodeType], _Definition]] = {}
received_texts: dict[str, list[str]] = {}  # files that came with pickled functions, and their lines
_trees: dict[str, tuple[list[str], ast.Module]] = {}


def function_ast(code_or_function: Any) -> FunctionNode:
    """The function's tree, with true line numbers. It is shared, so callers must not change it.

    A coroutine gives an `ast.AsyncFunctionDef`. Raises `SourceError`.
    """
    return _definition(code_or_function).node


def enclosing_class(code_or_function: Any) -> str | None:
    """The name of the class by which Python mangles the function's `__private` names."""
    return _definition(code_or_function).class_name


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def compile_like(code: CodeType, statements: list[ast.stmt]) -> CodeType:
    """Compile a module under the file name and the `__future__` imports of `code`."""
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    with warnings.catch_warnings(action="ignore"):
        return compile(ast.Module(statements, []), code.co_filename, "exec", flags, True)


def _definition(code_or_function: Any) -> _Definition:
    function = getattr(code_or_function, "__func__", code_or_function)
    code = getattr(function, "__code__", function)
    if not isinstance(code, CodeType):
        raise SourceError(f"{code_or_function!r} is not a Python function, so it has no source")
    key = id(code)
    if known := _definitions.get(key):
        return known[1]
    namespace = getattr(function, "__globals__", None)
    found = _find(code, _lines(code, namespace))
    if found is None:
        # The cached text may be older than a reloaded module.
        linecache.checkcache(code.co_filename)
        lines = _lines(code, namespace)
        texts = lines, *received_texts.copy().values(), *_timed_cells(code, namespace or {})
        found = next(filter(None, (_find(code, text) for text in texts)), None)
        if found is None:
            raise _missing(code, bool(lines))
    forget = _definitions.pop
    _definitions[key] = (weakref.ref(code, lambda _: forget(key, None)), found)
    return found


def _timed_cells(code: CodeType, namespace: dict[str, Any]) -> Iterator[list[str]]:
    """IPython keeps the body of a `%%time` cell only in its history, as a string in a call."""
    for cell in reversed(namespace.get("_ih", ())) if code.co_filename == "<timed exec>" else ():
        if cell.startswith("get_ipython().run_cell_magic("):
            statement: Any = ast.parse(cell).body[0]
            yield statement.value.args[-1].value.splitlines(keepends=True)


def _missing(code: CodeType, has_text: bool) -> ADError:
    where = [Location(code.co_filename, code.co_firstlineno, code.co_name)]
    if has_text and os.path.exists(code.co_filename):
        reason = f"the source of {code.co_qualname} has changed since it was loaded"
        return SourceError.at(where, reason, "Reload its module, or restart Python.")
    return SourceError.at(
        where,
        f"cannot find the source of {code.co_qualname}",
        "Define it in a file or an IPython cell, or give it a pullback with @ad.rule.",
    )


def _lines(code: CodeType, namespace: dict[str, Any] | None) -> list[str]:
    filename = code.co_filename
    if filename.startswith("<frozen "):
        filename = getattr(sys.modules.get(filename[8:-1]), "__file__", None) or filename
    if lines := linecache.getlines(filename, namespace):
        return lines
    if filename == "<string>" and "-c" in sys.orig_argv[:-1]:
        return sys.orig_argv[sys.orig_argv.index("-c") + 1].splitlines(keepends=True)
    from_prompt = getattr(linecache, "_getlines_from_code", None)  # Python 3.13's prompt
    return from_prompt(code) if from_prompt else []


def _parse(filename: str, lines: list[str]) -> ast.Module | None:
    known = _trees.get(filename)
    if known is None or known[0] != lines:
        try:
            with warnings.catch_warnings(action="ignore"):
                known = _trees[filename] = (lines, ast.parse("".join(lines), filename))
        except (SyntaxError, ValueError):
            return None
    return known[1]


def _find(code: CodeType, lines: list[str]) -> _Definition | None:
    tree = _parse(code.co_filename, lines)
    if tree is None:
        return None
    candidates = [
        _Definition(node, class_name, statement)
        for statement in tree.body
        if _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0)
        for node, class_name in _functions_in(statement, code.co_firstlineno, None)
        if getattr(node, "name", "<lambda>") == code.co_name
    ]
    if len(candidates) > 1:
        candidates = [found for found in candidates if _runs_body_of(code, found.node)]
    if not candidates:
        return None
    found = candidates[-1]  # of nested lambdas, the innermost
    trusted = code.co_filename.startswith(PACKAGE_DIRECTORY)
    return found if trusted or _is_current(code, found, tree) else None


def _first_line(node: Any) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _functions_in(node: Any, line: int, class_name: str | None) -> Iterator[tuple[Any, str | None]]:
    """The functions that start at `line`, outer ones first."""
    if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or 0):
        return
    if isinstance(node, _FUNCTIONS) and _first_line(node) == line:
        yield node, class_name
    for child in ast.iter_child_nodes(node):
        in_class = isinstance(node, ast.ClassDef) and isinstance(child, ast.stmt)
        yield from _functions_in(child, line, node.name if in_class else class_name)


def _runs_body_of(code: CodeType, node: Any) -> bool:
    if not isinstance(node, ast.Lambda):
        return True
    body: Any = node.body
    if all(step.opname in _CONSTANT_BODY for step in dis.get_instructions(code)):
        return _returns_same_constant(code, node)
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    return any(
        start <= (line, column) < (end_line, end_column) <= end
        for line, end_line, column, end_column in code.co_positions()
        if column is not None
    )


def _returns_same_constant(code: CodeType, node: ast.Lambda) -> bool:
    """Python 3.12 gives such a lambda no position. Any that compiles the same will do."""
    fresh = next(nested_code(compile_like(code, [ast.copy_location(ast.Expr(node), node)])))
    return _fingerprint(fresh) == _fingerprint(code)


def _is_current(code: CodeType, found: _Definition, tree: ast.Module) -> bool:
    # Calls through an imported name compile differently, and IPython compiles a statement alone.
    for context in (list(_imports(tree)), []):
        try:
            module = compile_like(code, [*context, found.statement])
        except SyntaxError:
            continue
        for fresh in nested_code(module):
            if (fresh.co_name, fresh.co_firstlineno) == (code.co_name, code.co_firstlineno):
                if _same_code(code, fresh, found.node):
                    return True
    return False


def _imports(node: ast.AST) -> Iterator[ast.stmt]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            if getattr(child, "module", "") != "__future__":
                yield child
        elif not isinstance(child, (*_FUNCTIONS, ast.ClassDef, ast.expr)):
            yield from _imports(child)


def _same_code(loaded: CodeType, fresh: CodeType, node: ast.AST) -> bool:
    if isinstance(node, ast.Lambda) and list(loaded.co_positions()) != list(fresh.co_positions()):
        return False
    if _fingerprint(loaded) == _fingerprint(fresh):
        return True
    if not any("@pytest_ar" in code.co_names for code in (loaded, *nested_code(loaded))):
        return False
    asserts = {
        line
        for part in ast.walk(node)
        if isinstance(part, ast.Assert)
        for line in range(part.lineno, (part.end_lineno or 0) + 1)
    }
    return _operations(loaded, asserts) == _operations(fresh, asserts)


def _fingerprint(value: Any) -> Any:
    if isinstance(value, CodeType):
        names = (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
        arity = (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount)
        constants = [_fingerprint(constant) for constant in value.co_consts]
        return value.co_code, value.co_exceptiontable, names, arity, constants
    # Text tells 1 from 1.0 and 0.0 from -0.0, and NaN equals itself in it.
    return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)


def _operations(code: CodeType, skipped_lines: set[int]) -> set[Any]:
    """The names, constants and operators at each position, whatever the flow between them."""
    return {
        (step.positions, str(_fingerprint(step.argval)))
        for part in (code, *nested_code(code))
        for step in dis.get_instructions(part)
        if step.opname.startswith(("LOAD_", "STORE_", "BINARY_", "UNARY_", "COMPARE_", "RETURN_C"))
        and step.opname != "LOAD_CLOSURE"
        and step.argval is not None
        and not isinstance(step.argval, CodeType)
        and step.positions
        and step.positions.lineno not in skipped_lines
    }
