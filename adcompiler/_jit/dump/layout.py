"""Breaks the long lines of a module.

Python's parser says where a line's parts are. Breaks go only inside brackets, and each part keeps
its own text, so the meaning cannot change.
"""

import ast
import itertools
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

_WIDEST = 100
_INDENT = "    "
_LEVELS = {ast.Add: 0, ast.Sub: 0, ast.Mult: 1, ast.Div: 1, ast.MatMult: 1}


class _Part(NamedTuple):
    """An expression, with the text on each side of it."""

    before: str
    code: str
    after: str = ""


def wrapped(text: str) -> str:
    return "\n".join(part for line in text.split("\n") for part in _broken(_tidied(line)))


def _tidied(line: str) -> str:
    """Results are put together from text, so they have brackets that they do not need."""
    code = line.lstrip()
    if not code.startswith("return ") or len(code) > 20 * _WIDEST:
        return line
    value = ast.parse(code.removeprefix("return "), mode="eval").body
    text = ast.unparse(value)
    text = text[1:-1] if isinstance(value, ast.Tuple) and len(value.elts) > 1 else text
    return f"{line.removesuffix(code)}return {text}"


def _broken(line: str) -> list[str]:
    code = line.lstrip()
    if len(line) <= _WIDEST or code.startswith("#"):
        return [line]
    if code.startswith("from "):
        head, _, names = code.partition(" import ")
        return [f"{head} import (", *(f"{_INDENT}{name}," for name in names.split(", ")), ")"]
    if line.startswith("def "):
        head, _, parameters = code.removesuffix("):").partition("(")
        return [f"{head}(", _INDENT + parameters, "):"]
    try:
        return list(_lines(_statement(code), line.removesuffix(code), is_in_brackets=False))
    except (SyntaxError, RecursionError):
        return [line]


def _statement(code: str) -> _Part:
    for head in "@", "return ", "if ", "elif ", "while ":
        if code.startswith(head):
            return _Part(head, code[len(head) :].removesuffix(":"), ":" * code.endswith(":"))
    match ast.parse(code).body:
        case [ast.Assign(targets=[target]) | ast.AugAssign(target=target)]:
            start = code.index("= ", _end(code, target)) + 2
            return _Part(code[:start], code[start:])
    return _Part("", code)


def _end(code: str, node: Any) -> int:
    """The parser counts bytes."""
    return len(code.encode()[: node.end_col_offset].decode())


def _lines(part: _Part, indent: str, is_in_brackets: bool = True) -> Iterator[str]:
    before, code, after = part
    if len(line := indent + before + code + after) <= _WIDEST:
        yield line
        return
    node = ast.parse(code, mode="eval").body
    if node.col_offset:  # it is in brackets of its own
        yield from _enclosed(f"{before}(", [_Part("", code[1:-1])], f"){after}", indent)
    elif (start := _opening(code, node)) is not None:
        items = _items(code, node, start + 1)
        yield from _enclosed(before + code[: start + 1], items, code[-1] + after, indent)
    elif len(pieces := _pieces(code, node, _WIDEST - len(indent))) < 2:
        yield line
    elif before or not is_in_brackets:
        yield from _enclosed(f"{before}(", [_Part("", code)], f"){after}", indent)
    else:
        pieces[-1] = pieces[-1]._replace(after=pieces[-1].after + after)
        is_text = isinstance(node, ast.Constant)
        for piece in pieces:
            yield from [indent + "".join(piece)] if is_text else _lines(piece, indent)


def _enclosed(opening: str, items: list[_Part], closing: str, indent: str) -> Iterator[str]:
    yield indent + opening
    together = indent + _INDENT + " ".join(map("".join, items))
    if len(together) <= _WIDEST:
        yield together
    else:
        if len(items) > 1:
            items[-1] = items[-1]._replace(after=",")
        for item in items:
            yield from _lines(item, indent + _INDENT)
    yield indent + closing


def _members(node: ast.expr) -> list[Any]:
    match node:
        case ast.Call(args=args, keywords=keywords):
            return [] if any(isinstance(x, ast.GeneratorExp) for x in args) else args + keywords
        case ast.Tuple(elts=members) | ast.List(elts=members):
            return members
        case ast.Dict(keys=keys, values=values) if all(keys):
            return values
    return []


def _opening(code: str, node: ast.expr) -> int | None:
    """Where the bracket is that opens a call's arguments, or a container's items."""
    if not _members(node):
        return None
    if isinstance(node, ast.Call):
        return code.index("(", _end(code, node.func))
    is_bare_tuple = len(_members(ast.parse(f"[{code}]", mode="eval").body)) > 1
    return None if is_bare_tuple or code.endswith(",") else 0


def _items(code: str, node: Any, start: int) -> list[_Part]:
    """The members between `start` and the last character, each with its comma."""
    items = []
    for position, member in enumerate(_members(node)):
        comma = code.find(",", _end(code, member))
        end = len(code) - 1 if comma < 0 else comma
        if isinstance(node, ast.Dict):
            middle = code.index(":", _end(code, node.keys[position])) + 1
        elif isinstance(member, ast.keyword) and member.arg:
            middle = code.index("=", start) + 1
        else:
            middle = start
        middle = end - len(code[middle:end].lstrip(" *"))
        items.append(_Part(code[start:middle].lstrip(), code[middle:end], "," * (comma >= 0)))
        start = end + 1
    return items


def _pieces(code: str, node: ast.expr, width: int) -> list[_Part]:
    """What can go on lines of their own, if there are brackets around them all."""
    match node:
        case ast.Constant(value=str(text)):
            options: Any = {"expand_tabs": False, "break_long_words": False}
            options |= {"replace_whitespace": False, "drop_whitespace": False}
            lines = (textwrap.wrap(x, width - 6, **options) for x in text.splitlines(True))
            return [_Part("", repr(piece)) for piece in itertools.chain(*lines)]
        case ast.Tuple():
            return _items(f"{code})", node, 0)
    operands, pieces, sign, start = _operands(node), [], "", 0
    for operand in operands[:-1]:
        end = code.index(" ", _end(code, operand))  # past any brackets that close there
        pieces.append(_Part(sign, code[start:end]))
        start = code.index(" ", end + 1) + 1
        sign = code[end + 1 : start]
    return [*pieces, _Part(sign, code[start:])]


def _operands(node: Any) -> list[ast.expr]:
    """Those of a chain such as `a + b - c`, or `a if b else c if d else e`, from left to right."""
    match node:
        case ast.BoolOp(values=values):
            return values
        case ast.Compare(left=left, ops=[ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE()]):
            return [left, *node.comparators]
        case ast.IfExp(test=test, body=body, orelse=rest):
            goes_on = isinstance(rest, ast.IfExp) and rest.end_col_offset == node.end_col_offset
            return [body, test, *(_operands(rest) if goes_on else [rest])]
        case ast.BinOp(left=left, op=op, right=right):
            goes_on = isinstance(left, ast.BinOp) and left.col_offset == node.col_offset
            goes_on = goes_on and _LEVELS.get(type(left.op), -1) == _LEVELS.get(type(op))  # type: ignore[attr-defined]
            return [*(_operands(left) if goes_on else [left]), right]
    return [node]
