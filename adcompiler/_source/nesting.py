"""Rewrites deeply nested code so that it nests less and does the same.

A sum of n terms is a tree n levels deep, and so is a chain of n `elif`s. Generated code has
thousands of them, which is more than any recursive walk of the tree can follow.
"""

import ast
import copy
import itertools
from typing import Any, TypeVar

Node = TypeVar("Node", bound=ast.AST)
MOST_LEVELS = 150  # what the walks of both engines can follow, within Python's default limit
TEMPORARY = "_ad_t"  # begins the name of each variable that is added
_TALLEST_EXPRESSION = 40
_LONGEST_CHAIN = 24
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
# Python forbids an assignment expression in these fields.
_LEFT_ALONE = {(ast.comprehension, "iter"), (ast.AnnAssign, "annotation")}


def copied(tree: Node) -> Node:
    """A deep copy, made without recursion."""
    copies: dict[ast.AST, Any] = {node: copy.copy(node) for node in ast.walk(tree)}
    for node in copies.values():
        for field, value in ast.iter_fields(node):
            if isinstance(value, list):
                setattr(node, field, [copies.get(item, item) for item in value])
            elif isinstance(value, ast.AST):
                setattr(node, field, copies[value])
    return copies[tree]  # type: ignore[no-any-return]


def height(tree: ast.AST) -> int:
    level, count = [tree], 0
    while level:
        level, count = [child for node in level for child in ast.iter_child_nodes(node)], count + 1
    return count


def flattened(function: Node) -> Node:
    """The function itself if it is shallow, and otherwise a flatter copy."""
    if height(function) <= _LONGEST_CHAIN:
        return function
    function = copied(function)
    pending: list[ast.AST] = [function]
    while pending:
        pending += _Flattener(pending.pop()).run()
    return function


class _Flattener:
    """Changes one function in place, in the same way whether or not it is nested in another."""

    def __init__(self, function: Any) -> None:
        self.function, self.numbers = function, itertools.count()
        self.heights: dict[ast.AST, int] = {}
        for node in reversed(list(ast.walk(function))):
            below = (self.heights[child] for child in ast.iter_child_nodes(node))
            self.heights[node] = 1 + max(below, default=0)

    def run(self) -> list[ast.AST]:
        """Gives the functions that are defined in this one."""
        functions: list[ast.AST] = []
        pending: list[tuple[Any, bool]] = [(self.function, False)]
        while pending:
            node, is_lazy = pending.pop()
            if isinstance(node, ast.ClassDef):  # a variable there would become an attribute
                functions += [part for part in node.body if isinstance(part, _FUNCTIONS)]
            elif isinstance(node, _FUNCTIONS) and node is not self.function:
                functions.append(node)
            else:
                is_lazy = is_lazy or isinstance(node, ast.GeneratorExp)
                pending += [(child, is_lazy) for child in self.replace_children(node, is_lazy)]
        return functions

    def replace_children(self, node: ast.AST, is_lazy: bool) -> list[ast.AST]:
        children: list[Any] = []
        for field in ["body"] if node is self.function else node._fields:
            value = getattr(node, field, None)
            if (type(node), field) not in _LEFT_ALONE and isinstance(value, list | ast.AST):
                items = value if isinstance(value, list) else [value]
                items = [part for item in items for part in self.replacement(item, is_lazy)]
                setattr(node, field, items if isinstance(value, list) else items[0])
                children += items
        return [child for child in children if isinstance(child, ast.AST)]

    def replacement(self, node: Any, is_lazy: bool) -> list[Any]:
        if isinstance(node, ast.If | ast.IfExp) and len(links := _chain(node)) > _LONGEST_CHAIN:
            halve = self.halved_statement if isinstance(node, ast.If) else self.halved_expression
            return halve(links[0], links[len(links) // 2])
        return [self.in_steps(node, is_lazy) if self.is_tall(node) else node]

    def variable(self) -> str:
        return f"{TEMPORARY}{next(self.numbers)}"

    def is_tall(self, node: Any) -> bool:
        return self.heights.get(node, 0) > _TALLEST_EXPRESSION and bool(_operands(node))

    def in_steps(self, top: ast.expr, is_lazy: bool) -> ast.expr:
        """`f(x) * (a + b)` becomes `(u := f(x), t := a + b, u * t)[-1]`, at every level."""
        saved, steps, node, partial = [], [], top, self.variable()
        while True:
            operands = _operands(node)
            inner = max(operands, key=lambda operand: self.heights[operand])
            earlier = [x for x in operands[: operands.index(inner)] if type(x) is not ast.Constant]
            # The generators of one expression share their variables, so none may hold a value
            # while other code runs.
            if not self.is_tall(inner) or (earlier and is_lazy):
                break
            for operand in earlier:
                saved.append(_assignment(name := self.variable(), operand))
                _replace(node, operand, _name(name, operand))
            _replace(node, inner, _name(partial, inner))
            steps.append(_assignment(partial, inner))
            del self.heights[node]
            node = inner
        del self.heights[node]
        return _last_of([*saved, *reversed(steps), top]) if steps else top

    def halved_statement(self, first: Any, middle: Any) -> list[ast.stmt]:
        """The first half's `else` sets a flag, on which the second half then runs."""
        flag, at = self.variable(), middle.test

        def set_flag(value: bool) -> ast.stmt:
            return _placed(ast.Assign([_name(flag, at, ast.Store())], _constant(value, at)), at)

        rest, middle.orelse = middle.orelse, [set_flag(True)]
        second = _placed(ast.If(_name(flag, at), rest, []), at)
        return [set_flag(False), *self.replacement(first, False), second]

    def halved_expression(self, first: Any, middle: Any) -> list[ast.expr]:
        """The first half notes its value and says whether it has one, or else the second runs."""
        value, at = self.variable(), middle.test
        rest, middle.orelse = middle.orelse, _constant(False, at)
        for link in _chain(first):
            link.body = _last_of([_assignment(value, link.body), _constant(True, at)])
        return [_placed(ast.IfExp(first, _name(value, at), rest), first)]


def _chain(node: Any) -> list[Any]:
    """An `if` and its `elif`s, or a conditional expression and those that follow its `else`."""
    links = [node]
    while True:
        rest = links[-1].orelse
        following = rest[0] if isinstance(rest, list) and len(rest) == 1 else rest
        if type(following) is not type(node):
            return links
        links.append(following)


def _operands(node: Any) -> list[ast.expr]:
    """In Python's order, for an expression that always evaluates them before it does anything."""
    match node:
        case ast.BinOp(left, _, right) | ast.Compare(left, [_], [right]):
            return [left, right]
        case ast.UnaryOp(_, operand) | ast.Attribute(operand, _, ast.Load()):
            return [operand]
        case ast.Subscript(value, _, ast.Load()):
            return [value]
        case ast.Call(function, arguments) if not any(type(a) is ast.Starred for a in arguments):
            return [function, *arguments]
    return []


def _replace(parent: ast.AST, old: ast.expr, new: ast.expr) -> None:
    for field, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, field, new)
        elif isinstance(value, list) and old in value:
            value[value.index(old)] = new


_placed = ast.copy_location


def _constant(value: int, at: ast.AST) -> ast.expr:
    return _placed(ast.Constant(value), at)


def _name(name: str, at: ast.AST, context: ast.expr_context | None = None) -> ast.Name:
    return _placed(ast.Name(name, context or ast.Load()), at)


def _assignment(name: str, value: ast.expr) -> ast.expr:
    return _placed(ast.NamedExpr(_name(name, value, ast.Store()), value), value)


def _last_of(items: list[ast.expr]) -> ast.expr:
    at = items[-1]
    every = _placed(ast.Tuple(items, ast.Load()), at)
    return _placed(ast.Subscript(every, _constant(-1, at), ast.Load()), at)
