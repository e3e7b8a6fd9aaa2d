"""Rewrites a function's tree so that each operation that can carry a gradient calls the runtime.

Control flow and local variables stay as they are. So do the bodies of nested
functions, which are rewritten when they are called.
"""

import ast
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any

from adcompiler._source import calls, fragments, loops
from adcompiler._source.frames import RUNTIME_NAME
from adcompiler._source.nesting import copied
from adcompiler._source.origin import is_trusted
from adcompiler._source.source import FunctionNode
from adcompiler._tape.rewriting import conditions

# The other names that are added begin with RUNTIME_NAME.
_LEFT, _TRIPS, _STEPS = "_ad_left_", "_ad_trips_", "_ad_steps_"
# Among the names of the attributes that a `match` reads, these two mean that it reads items.
MAPPING_PATTERN, SEQUENCE_PATTERN = (
    "keyed items",
    "items in order",
)

OPERATOR_NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
}

_COMPARISONS: dict[type, str] = {
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.In: "is_in",
    ast.NotIn: "not_in",
}


def rewritten(
    node: FunctionNode,
    code: CodeType,
    class_name: str | None,
    outlines: bool,
    edits: Sequence[Callable[[Any], None]],
) -> ast.FunctionDef:
    """The function as a `def` with no decorators, defaults or annotations: it is never executed."""
    original, node = node, copied(node)
    for edit in edits:
        edit(node)
    arguments = node.args
    arguments.defaults, arguments.kw_defaults = [], [None] * len(arguments.kwonlyargs)
    for part in ast.walk(arguments):
        if isinstance(part, ast.arg):
            part.annotation = None
    if isinstance(node, ast.Lambda):
        name, body = "_lambda_", [ast.copy_location(ast.Return(node.body), node.body)]
    else:
        name, body = node.name, node.body  # type: ignore[assignment]
    definition: Any = ast.parse("def f(): pass").body[0]
    definition.name, definition.args = name, arguments
    is_users = not is_trusted(code.co_filename)
    definition.body = body
    if is_users:
        conditions.mark_caches(definition)
    number = calls.describe_function(code) if is_users else None
    rewriter = _Rewriter(code, class_name, original if outlines else None, number)
    definition.body = rewriter.block(body)
    if is_users:
        conditions.expose_tests(definition)
    if number is not None:
        definition.body = _offered_whole(definition.body, number, code, node)
    definition.body.append(ast.copy_location(ast.Expr(_mention_of_runtime()), node))
    return ast.fix_missing_locations(ast.copy_location(definition, node))


def _offered_whole(body: list[ast.stmt], number: int, code: CodeType, at: Any) -> list[ast.stmt]:
    """Counts the steps that a call records. One that may take many goes to the compiler."""
    lines = [
        f"{_STEPS}, {_LEFT} = {RUNTIME_NAME}.entering({number})",
        f"if {_LEFT}:",
        f" {_LEFT} = {RUNTIME_NAME}.outline_call({number}, {', '.join(calls.call_parts(code))})",
        f" if {_LEFT}: return {_LEFT}[0]",
        f"{RUNTIME_NAME}.returning({number}, {_STEPS}, None)",
    ]
    *offer, ending = (fragments.placed(line, at) for line in ast.parse("\n".join(lines)).body)
    return [*offer, *body, ending]


def _mention_of_runtime() -> ast.expr:
    """Code that names the runtime is known to be rewritten, even if it has no operation."""
    return ast.Name(RUNTIME_NAME, ast.Load())


def _runtime(name: str) -> ast.expr:
    return ast.Attribute(ast.Name(RUNTIME_NAME, ast.Load()), name, ast.Load())


def _call(name: str, at: ast.AST, *args: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(_runtime(name), list(args), []), at)


def _parsed(expression: str, at: ast.AST) -> ast.expr:
    tree = ast.parse(expression, mode="eval").body
    for part in ast.walk(tree):
        ast.copy_location(part, at)
    return tree


def _statement(name: str, at: ast.AST, *args: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Expr(_call(name, at, *args)), at)


def _nesting(target: ast.expr) -> Any:
    """None for a single target, "*" for a starred one, and a tuple of these for a sequence."""
    if isinstance(target, ast.Tuple | ast.List):
        return tuple(_nesting(element) for element in target.elts)
    return "*" if isinstance(target, ast.Starred) else None


def _unpacked(value: ast.expr, target: ast.expr) -> ast.expr:
    nesting = _nesting(target)
    if nesting is None or (isinstance(value, ast.Tuple) and not any(nesting)):
        return value
    return _call("unpack", value, value, ast.Constant(nesting))


def _iterated(iterable: ast.expr, target: ast.expr) -> ast.expr:
    if (nesting := _nesting(target)) is None:
        return _call("iterate", iterable, iterable)
    return _call("unpack_each", iterable, iterable, ast.Constant(nesting))


def _in_segments(loop: Any) -> ast.stmt:
    """The `with` ends the last segment, however the loop is left."""
    item = ast.withitem(_call("in_segments", loop.iter, loop.iter), ast.Name(_TRIPS, ast.Store()))
    loop.iter = ast.Name(_TRIPS, ast.Load())
    return ast.copy_location(ast.With([item], [loop]), loop)


class _Rewriter(ast.NodeTransformer):
    def __init__(
        self,
        code: CodeType,
        class_name: str | None,
        function: Any = None,
        number: int | None = None,
    ) -> None:
        """`function` is the untouched tree, if its loops may be outlined.

        It has a `number` if it may be outlined whole.
        """
        self.code, self.class_name, self.function, self.number = code, class_name, function, number

    def block(self, statements: list[Any]) -> list[ast.stmt]:
        holder = ast.Module(statements, [])
        self.generic_visit(holder)
        return holder.body

    def attribute_name(self, node: ast.Attribute) -> ast.expr:
        name, owner = node.attr, (self.class_name or "").lstrip("_")
        is_private = owner and name.startswith("__") and not name.endswith("__")
        return ast.Constant(f"_{owner}{name}" if is_private else name)

    def visit_loop(self, node: ast.For | ast.While) -> Any:
        """Offers the loop to the compiler first, which gives back the variables that it leaves."""
        number = self.function and loops.describe_loop(
            node, self.function, self.code, self.class_name
        )
        is_checkpointed = loops.is_checkpointed(node)
        self.generic_visit(node)
        if number is None:
            if isinstance(node, ast.For):
                node.iter = _iterated(node.iter, node.target)
            return _in_segments(node) if is_checkpointed else node
        loop = loops.outlined_loops[number]
        items = loops.ITEMS if isinstance(node, ast.For) else None
        cells = ", ".join(loop.cells)
        lines = [
            f"{_LEFT} = {RUNTIME_NAME}.outline({number}, lambda: [{cells}], {items})",
            f"if {_LEFT} is None: pass",
            f"elif {loops.RETURNED!r} in {_LEFT}: return {_LEFT}[{loops.RETURNED!r}]",
            "else:",
            *(f" if {name!r} in {_LEFT}: {name} = {_LEFT}[{name!r}]" for name in loop.leaves),
            f" {_LEFT} = {loops.ITEMS} = None",
        ]
        offer: Any = ast.parse("\n".join(lines)).body
        for part in (part for statement in offer for part in ast.walk(statement)):
            ast.copy_location(part, node.iter if isinstance(node, ast.For) else node.test)
        on_tape = offer[1]
        if isinstance(node, ast.For):
            target = ast.Name(loops.ITEMS, ast.Store())
            offer.insert(0, ast.copy_location(ast.Assign([target], node.iter), node.iter))
            # The loop must hold the only reference, so that leaving it closes a generator.
            given = _parsed(f"({loops.ITEMS}, {loops.ITEMS} := None)[0]", node.iter)
            node.iter = _iterated(given, node.target)
        on_tape.body = [_in_segments(node) if is_checkpointed else node]
        return offer

    visit_For = visit_While = visit_loop

    def visit_Return(self, node: ast.Return) -> Any:
        self.generic_visit(node)
        if self.number is not None:
            given = ast.Constant(self.number), ast.Name(_STEPS, ast.Load())
            node.value = _call("returning", node, *given, node.value or ast.Constant(None))
        return node

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        self.generic_visit(node)
        node.iter = _iterated(node.iter, node.target)
        return node

    def visit_ListComp(self, node: ast.ListComp) -> Any:
        return self.offered(node, ast.Constant(None))

    def offered(self, node: Any, consumer: ast.expr) -> Any:
        """Offers a comprehension to the compiler. If that runs it, the one here gets no items."""
        number = self.function and loops.describe_comprehension(
            node, self.function, self.code, self.class_name
        )
        node = self.generic_visit(node) if isinstance(node, ast.ListComp) else self.visit(node)
        if number is None:
            return node
        iterated = node.generators[0].iter
        cells = ", ".join(loops.outlined_loops[number].cells)
        scope = _parsed(f"lambda: [{cells}]", iterated)
        given = ast.Constant(number), scope, iterated.args[0], consumer
        iterated.args[0] = _call("outline_comprehension", iterated, *given)
        return _call("collected", node, node)

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> Any:
        self.generic_visit(node)
        node.generators[0].ifs.append(ast.copy_location(_mention_of_runtime(), node))
        return node

    def visit_function(self, node: Any) -> Any:
        arguments = node.args
        arguments.defaults = [self.visit(value) for value in arguments.defaults]
        arguments.kw_defaults = [value and self.visit(value) for value in arguments.kw_defaults]
        if not isinstance(node, ast.Lambda):
            node.decorator_list = [_call("resolve", d, self.visit(d)) for d in node.decorator_list]
        return node

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = visit_function

    def visit_ClassDef(self, node: ast.ClassDef) -> Any:
        node.body = _Rewriter(self.code, node.name).block(node.body)
        node.decorator_list = [
            _call("class_decorator", d, self.visit(d)) for d in node.decorator_list
        ]
        node.bases = [
            base if isinstance(base, ast.Starred) else _call("class_option", base, base)
            for base in map(self.visit, node.bases)
        ]
        for option in node.keywords:
            option.value = _call("class_option", option.value, self.visit(option.value))
        return node

    def visit_TypeAlias(self, node: ast.AST) -> Any:
        return node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        left, right = self.visit(node.left), self.visit(node.right)
        return _call(OPERATOR_NAMES[type(node.op)], node, left, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        self.generic_visit(node)
        if isinstance(node.op, ast.Not) or isinstance(node.operand, ast.Constant):
            return node
        return _call(OPERATOR_NAMES[type(node.op)], node, node.operand)

    def visit_Compare(self, node: ast.Compare) -> Any:
        self.generic_visit(node)
        names = [_COMPARISONS.get(type(op)) for op in node.ops]
        if len(names) == 1:
            return _call(names[0], node, node.left, *node.comparators) if names[0] else node
        if any(isinstance(op, ast.Is | ast.IsNot) for op in node.ops):
            return node
        node.left = _call("ChainOperand", node.left, node.left)
        node.comparators = [_call("ChainOperand", part, part) for part in node.comparators]
        return node

    def visit_keyword(self, node: ast.keyword) -> Any:
        self.generic_visit(node)
        if node.arg is None:
            node.value = _call("mapping", node.value, node.value)
        return node

    def visit_Dict(self, node: ast.Dict) -> Any:
        self.generic_visit(node)
        pairs = zip(node.keys, node.values, strict=True)
        node.values = [value if key else _call("mapping", value, value) for key, value in pairs]
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        match node:
            case ast.Call(ast.Name("sum"), [ast.GeneratorExp() as items], []):
                node.args = [self.offered(items, node.func)]
            case _:
                self.generic_visit(node)
        # The call itself stays in the user's frame, so recursion goes as deep as it did.
        node.func = _call("resolve", node.func, node.func)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        owner = self.visit(node.value)
        if isinstance(node.ctx, ast.Load):
            return _call("get_attribute", node, owner, self.attribute_name(node))
        node.value = _call("Target", node, owner)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            return _call("get_item", node, node.value, node.slice)
        node.value = _call("Target", node, node.value)
        return node

    def visit_Slice(self, node: ast.Slice) -> Any:
        parts = (node.lower, node.upper, node.step)
        return _call("slice", node, *(self.visit(part or ast.Constant(None)) for part in parts))

    def visit_Starred(self, node: ast.Starred) -> Any:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = _call("iterate", node, node.value)
        return node

    def visit_YieldFrom(self, node: ast.YieldFrom) -> Any:
        node.value = _call("iterate", node, self.visit(node.value))
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        first = node.targets[0]
        if len(node.targets) == 1 and isinstance(first, ast.Subscript):
            parts = (node.value, first.value, first.slice)
            return _statement("assign_item", node, *map(self.visit, parts))
        self.generic_visit(node)
        if len(node.targets) == 1:
            node.value = _unpacked(node.value, first)
        elif any(_nesting(target) is not None for target in node.targets):
            nestings: Any = tuple(_nesting(target) for target in node.targets)
            node.value = _call("unpack_for_each", node, node.value, ast.Constant(nestings))
            node.targets = [ast.Tuple(node.targets, ast.Store())]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        if node.value is not None:
            node.target, node.value = self.visit(node.target), self.visit(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        name = "i" + OPERATOR_NAMES[type(node.op)].rstrip("_")
        target, value = node.target, self.visit(node.value)
        if isinstance(target, ast.Name):
            current = ast.copy_location(ast.Name(target.id, ast.Load()), target)
            return ast.copy_location(ast.Assign([target], _call(name, node, current, value)), node)
        owner = self.visit(target.value)
        if isinstance(target, ast.Attribute):
            opened = _call("open_attribute", target, owner, self.attribute_name(target))
        else:
            opened = _call("open_item", target, owner, self.visit(target.slice))
        return _statement("update", node, opened, _runtime(name), value)

    def visit_withitem(self, node: ast.withitem) -> Any:
        self.generic_visit(node)
        nesting = ast.Constant(node.optional_vars and _nesting(node.optional_vars))  # type: ignore[arg-type]
        node.context_expr = _call("context", node.context_expr, node.context_expr, nesting)
        return node

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> Any:
        self.generic_visit(node)
        node.body.insert(0, _statement("raise_if_refused", node))
        return node

    def visit_Match(self, node: ast.Match) -> Any:
        node.subject = self.visit(node.subject)
        names: list[str] = []
        for case in node.cases:
            case.guard = case.guard and self.visit(case.guard)
            case.body = self.block(case.body)
            for pattern in ast.walk(case.pattern):
                if isinstance(pattern, ast.MatchClass):
                    names += [*pattern.kwd_attrs, "__match_args__"]
                elif isinstance(pattern, ast.MatchMapping):
                    names.append(MAPPING_PATTERN)
                elif isinstance(pattern, ast.MatchSequence):
                    names.append(SEQUENCE_PATTERN)
        if names:
            read: Any = tuple(names)
            node.subject = _call("match_subject", node.subject, node.subject, ast.Constant(read))
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Any:
        for part in node.values:
            if isinstance(part, ast.FormattedValue):
                part.value = _call("shown", part.value, self.visit(part.value))
        return _call("text", node, node)
