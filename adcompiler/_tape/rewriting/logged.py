"""Has each node that has run as an escape go through `_tape/calls/logged.py`."""

import ast
from collections import defaultdict
from collections.abc import Sequence
from types import CodeType
from typing import Any

from adcompiler._source import fragments
from adcompiler._source.fragments import OPERAND, Exit, Form, Fragment, Span
from adcompiler._source.frames import RUNTIME_NAME

_EXIT = "_ad_exit_"
_LEAVING = {Exit.BREAK: "break", Exit.CONTINUE: "continue", Exit.RETURN: f"return {_EXIT}[1]"}
_PAIRS = {Form.ITER: ("logged_items", Form.NEXT), Form.ENTER: ("logged_context", Form.EXIT)}


class Logged(ast.NodeTransformer):
    """For the function, or the fragment, that has this `code`."""

    def __init__(self, code: CodeType, logged: Sequence[Fragment]) -> None:
        self.forms: dict[Span, dict[Form, Fragment]] = defaultdict(dict)
        own = fragments.by_code.get(id(code))
        for fragment in logged:
            cut = fragment.cut
            is_outer = own and cut.span == own.cut.span and cut.form >= own.cut.form
            if fragment.code.co_filename == code.co_filename and not is_outer:
                self.forms[cut.span][cut.form] = fragment
        if own and own.cut.form > Form.WHOLE:
            self.forms.clear()

    def __call__(self, function: Any) -> None:
        self.generic_visit(function)

    def visit(self, node: Any) -> Any:
        forms = self.forms.get(Span.of(node), {})
        if getattr(node, "id", "").startswith(OPERAND):
            return node
        if own := [form for form in forms if form <= Form.WHOLE]:
            made = self.replaced(node, forms[max(own)])
        elif isinstance(node, ast.FunctionDef | ast.Lambda):
            made = node  # it is rewritten when it is called
        else:
            made = self.generic_visit(node)
        if Form.TRUTH in forms:
            made = _call("logged", node, [forms[Form.TRUTH].number], (), made)
        for first, (name, second) in _PAIRS.items():
            if first in forms:
                numbers = [forms[first].number, forms[second].number if second in forms else None]
                made = _call(name, node, numbers, (), made)
        return made

    def replaced(self, node: Any, fragment: Fragment) -> Any:
        cut = fragment.cut
        operands = [self.visit(part) for part in fragments.operands(node, cut.form) or ()]
        names = sorted({*cut.reads, *cut.leaves})
        logged = _call("logged", node, [fragment.number], names, *operands)
        if not fragment.is_statement:
            return logged
        lines = [f"{_EXIT} = 0"]
        lines += [f"if {_EXIT}[0] == {way.value}: {_LEAVING[way]}" for way in fragments.exits(node)]
        lines += [f"if False: {name} = None" for name in cut.leaves]  # they must stay local
        made: Any = [fragments.placed(line, node) for line in ast.parse("\n".join(lines)).body]
        made[0].value = logged
        return made


def _call(name: str, at: Any, numbers: list[Any], names: Sequence[str], *operands: Any) -> Any:
    given = ", ".join(map(str, numbers))
    text = f"{RUNTIME_NAME}.{name}({given}, lambda: [{', '.join(names)}])"
    made = fragments.placed(ast.parse(text, mode="eval").body, at)
    made.args += operands
    return made
