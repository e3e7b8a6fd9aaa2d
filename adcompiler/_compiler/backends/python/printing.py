"""Lays out statements as lines, with comments that quote the user's source."""

import os
from dataclasses import dataclass

from adcompiler._compiler.backends.python.code import IMPORT_MARK, VARIABLE_MARK, Statement
from adcompiler._errors import Location

_WIDEST = 100


@dataclass
class _Line:
    depth: int
    code: str
    where: Location | None = None
    target: int | None = None  # the number of the one variable that it assigns


class Printer:
    def __init__(self, names: dict[int, str], imports: dict[str, str]) -> None:
        self.names, self.imports = names, imports

    def text(self, statements: list[Statement]) -> str:
        lines, cited = [], None
        for line in self.lines(statements, 1):
            indent = "    " * line.depth
            if line.where is not None and line.where != cited:
                lines.append(_shortened(f"{indent}# {_citation(line.where)}"))
            cited = (line.where or cited) if line.code else None
            lines.append(indent + line.code if line.code else "")
        return "\n".join(lines)

    def filled(self, text: str) -> str:
        text = VARIABLE_MARK.sub(lambda mark: self.names[int(mark[1])], text)
        return IMPORT_MARK.sub(lambda mark: self.imports[mark[1]], text)

    def lines(self, statements: list[Statement], depth: int) -> list[_Line]:
        lines: list[_Line] = []
        for statement in statements:
            text, where = self.filled(statement.text), statement.where
            targets = [self.names[target.number] for target in statement.targets]
            bodies = [self.lines(body, depth + 1) for body in statement.bodies]
            match statement.kind:
                case "moves":
                    sources = [self.filled(source) for source in statement.sources]
                    lines += [_Line(depth, code) for code in _moves(targets, sources)]
                case "if":
                    lines += _branch(_Line(depth, text, where), *bodies)
                case "for":
                    lines += _suite(_Line(depth, f"for {targets[0]} in {text}:", where), bodies[0])
                case "while":
                    test = _take_test(statement.reads[0], lines, bodies[0], depth) or text
                    lines += _suite(_Line(depth, f"while {test}:", where), bodies[0])
                case "def":
                    head = _Line(depth, f"def {targets[0]}({targets[1]}):")
                    lines += [_Line(0, ""), *_suite(head, bodies[0]), _Line(0, "")]
                case _ if not targets and not statement.pattern:
                    lines += [_Line(depth, code, where) for code in text.split("\n")]
                case _ if (left := self.filled(statement.pattern) or ", ".join(targets)) != text:
                    only = statement.targets[0].number if len(targets) == 1 else None
                    lines.append(_Line(depth, f"{left} = {text}", where, only))
        return lines


def _suite(head: _Line, body: list[_Line]) -> list[_Line]:
    return [head, *(body or [_Line(head.depth + 1, "pass")])]


def _moves(targets: list[str], sources: list[str]) -> list[str]:
    pairs = [pair for pair in zip(targets, sources, strict=True) if pair[0] != pair[1]]
    if len(pairs) > 1:
        return [" = ".join(", ".join(side) for side in zip(*pairs, strict=True))]
    return [" = ".join(pair) for pair in pairs]


def _branch(test: _Line, then: list[_Line], otherwise: list[_Line] | None = None) -> list[_Line]:
    depth, condition = test.depth, test.code
    if not then and not otherwise:
        return []
    if not then and otherwise:
        condition, then, otherwise = _opposite(condition), otherwise, None
    lines = [_Line(depth, f"if {condition}:", test.where), *then]
    if not otherwise:
        return lines
    heads = [line.code for line in otherwise if line.depth == depth + 1]
    if heads[0].startswith("if ") and all(h.startswith(("elif ", "else:")) for h in heads[1:]):
        otherwise[0].code = f"el{otherwise[0].code}"
        return lines + [_Line(line.depth - 1, line.code, line.where) for line in otherwise]
    return [*lines, _Line(depth, "else:"), *otherwise]


def _opposite(condition: str) -> str:
    if condition.isidentifier():
        return f"not {condition}"
    negated = condition.removeprefix("not ")
    return negated if negated.isidentifier() else f"not ({condition})"


def _take_test(flag: int, before: list[_Line], body: list[_Line], depth: int) -> str:
    """Where the same test is made just before a loop and last in its body, removes both."""
    if not before or not body or (before[-1].depth, body[-1].depth) != (depth, depth + 1):
        return ""
    if before[-1].target == body[-1].target == flag and before[-1].code == body[-1].code:
        before.pop()
        return body.pop().code.partition(" = ")[2]
    return ""


def _citation(where: Location) -> str:
    return one_line(f"{os.path.basename(where.filename)}:{where.lineno}  {where.text}").rstrip()


def _shortened(comment: str) -> str:
    width = max(_WIDEST, comment.index("#") + 40)
    return comment if len(comment) <= width else comment[: width - 3] + "..."


def one_line(text: str) -> str:
    """For a comment, which a line break in the user's text would otherwise end."""
    return "".join(character if character.isprintable() else " " for character in text)
