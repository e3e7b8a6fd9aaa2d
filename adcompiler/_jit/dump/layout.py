"""Breaks the long lines of a module at their brackets."""

import ast
import itertools
import re
from collections.abc import Iterator

_WIDEST = 100
_TOKEN = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[\[\](){},#]| [-+] | [-+]?= """)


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


def _broken(line: str) -> Iterator[str]:
    indent = line[: len(line) - len(line.lstrip())]
    if len(line) > _WIDEST and line.startswith("from "):
        head, _, names = line.partition(" import ")
        line = f"{head} import ({names})"
    if len(line) > _WIDEST and len(terms := _terms(line)) > 2:
        yield f"{terms[0]}("
        together = f"{indent}    {''.join(terms[1:])}"
        for part in [together] if len(together) <= _WIDEST else terms[1:]:
            yield from _broken(f"{indent}    {part.strip()}")
        yield f"{indent})"
        return
    cuts = _widest_group(line) if len(line) > _WIDEST else []
    if not cuts:
        yield line
        return
    inside = f"{indent}    {line[cuts[0] + 1 : cuts[-1]]}"
    yield from _broken(line[: cuts[0] + 1]) if cuts[0] >= _WIDEST else [line[: cuts[0] + 1]]
    if len(inside) <= _WIDEST:
        yield inside
    else:
        for start, end in itertools.pairwise(cuts):
            if item := line[start + 1 : end].strip():
                yield from _broken(f"{indent}    {item}{',' * (len(cuts) > 2)}")
    yield indent + line[cuts[-1] :]


def _outermost(line: str) -> Iterator[tuple[re.Match[str], int]]:
    """The marks that are in at most one bracket, with how many are open after each."""
    depth = 0
    for token in _TOKEN.finditer(line):
        if token[0] == "#":
            break
        before, depth = depth, depth + (token[0] in "([{") - (token[0] in ")]}")
        if max(before, depth) <= 1:
            yield token, depth


def _terms(line: str) -> list[str]:
    """For the assignment of a sum: all up to the sum, and then each term with its sign."""
    marks = [token for token, depth in _outermost(line) if not depth and token[0][0] == " "]
    first = next((k for k, token in enumerate(marks) if "=" in token[0]), None)
    if first is None:
        return []
    cuts = [0, marks[first].end(), *(token.start() for token in marks[first + 1 :]), len(line)]
    return [line[start:end] for start, end in itertools.pairwise(cuts)]


def _widest_group(line: str) -> list[int]:
    """Where the longest of the outermost brackets open, have their own commas, and close."""
    groups: list[list[int]] = []
    for token, depth in _outermost(line):
        if token[0] in "([{":
            groups.append([token.start()])
        elif groups and ((token[0] == "," and depth) or token[0] in ")]}"):
            groups[-1].append(token.start())
    closed = [cuts for cuts in groups if line[cuts[-1]] in ")]}" and cuts[-1] - cuts[0] > 20]
    return max(closed, key=lambda cuts: cuts[-1] - cuts[0], default=[])
