"""Compiles a function's tree, and tells whether two code objects do the same."""

import __future__

import ast
import dis
import inspect
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any

_STARS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
_WITH_OPERANDS = "LOAD_", "STORE_", "BINARY_", "UNARY_", "COMPARE_", "RETURN_C"
_COUNTED = "IS_OP", "CONTAINS_OP", "CALL", "BUILD_", "UNPACK_"
_SIGNIFICANT = "POP_JUMP_", "FOR_ITER", "JUMP_BACKWARD", "RETURN_", "UNARY_", "BINARY_", "YIELD_"


def nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from nested_code(constant)


def compile_like(code: CodeType, module: ast.Module | str | bytes) -> CodeType:
    """Compile a module under the file name and the `__future__` imports of `code`."""
    flags = code.co_flags & __future__.annotations.compiler_flag | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    return compile(module, code.co_filename, "exec", flags, True)  # type: ignore[no-any-return]


def compile_function(
    code: CodeType,
    function: Any,
    class_name: str | None,
    outer_names: Sequence[str],
    imports: Sequence[ast.stmt] = (),
) -> CodeType:
    """Compiles a `def` or a lambda in its class, where `outer_names` are enclosing variables."""
    is_lambda = isinstance(function, ast.Lambda)
    statement: Any = ast.copy_location(ast.Expr(function), function) if is_lambda else function
    scope: Any = ast.parse(f"def scope({', '.join(outer_names)}): pass").body[0]
    if class_name:
        holder: Any = ast.parse(f"class {class_name}: pass").body[0]
        holder.body, statement = [statement], holder
    name = getattr(statement, "name", None)
    scope.body = ast.parse(f"global {name}").body if name and name not in outer_names else []
    scope.body.append(statement)
    found = compile_like(code, ast.Module([*imports, scope], []))
    # Decorators and defaults come first, so the way in is always through the last code object.
    for _ in range(2 + bool(class_name) + bool(getattr(function, "type_params", None))):
        found = [inner for inner in found.co_consts if isinstance(inner, CodeType)][-1]
    return found


def fingerprint(value: Any) -> Any:
    """Equal for code that does the same, wherever it was written and whatever its docstring."""
    if not isinstance(value, CodeType):
        # Text tells 1 from 1.0 and 0.0 from -0.0, and NaN equals itself in it.
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)
    names = (value.co_names, value.co_varnames, value.co_freevars, value.co_cellvars)
    arity = (value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount)
    steps = set(zip(value.co_code[::2], value.co_code[1::2], strict=True))
    reads_first = any((opcode, 0) in steps for opcode in dis.hasconst)
    is_class = not value.co_flags & inspect.CO_OPTIMIZED
    constants = [
        None if is_class and constant == value.co_qualname else fingerprint(constant)
        for constant in value.co_consts[0 if reads_first else 1 :]
    ]
    return value.co_code, value.co_exceptiontable, names, arity, value.co_flags & _STARS, constants


def same_but_for_asserts(loaded: CodeType, fresh: CodeType, function: ast.AST) -> bool:
    """Whether pytest has rewritten the `assert`s of the loaded code, and the rest is the same."""
    if not any("@pytest_ar" in code.co_names for code in (loaded, *nested_code(loaded))):
        return False
    asserts = {
        line
        for part in ast.walk(function)
        if isinstance(part, ast.Assert)
        for line in range(part.lineno, (part.end_lineno or 0) + 1)
    }
    first, second = (
        {
            (step.positions, str(fingerprint(step.argval)))
            for step in _instructions(code)
            if _has_operand(step) and step.positions and step.positions.lineno not in asserts
        }
        for code in (loaded, fresh)
    )
    return first == second


def outline(code: CodeType) -> list[str]:
    """Its operations in order, without the bookkeeping on which patch releases may differ."""
    found = []
    for step in _instructions(code):
        if _has_operand(step) or step.opname.startswith(_COUNTED):
            is_pair = step.opname.count("_FAST") == 2  # Python 3.13 joins two loads or stores
            found += [str(fingerprint(x)) for x in (step.argval if is_pair else [step.argval])]
        elif step.opname.startswith(_SIGNIFICANT):
            found.append(step.opname)
    return found


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for part in (code, *nested_code(code)):
        yield from dis.get_instructions(part)


def _has_operand(step: dis.Instruction) -> bool:
    is_plain = step.argval is not None and not isinstance(step.argval, CodeType)
    return is_plain and step.opname.startswith(_WITH_OPERANDS) and step.opname != "LOAD_CLOSURE"
