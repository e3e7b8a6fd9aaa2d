"""Cuts an expression or a statement out of its function, so that Python can run it alone.

The result is a *fragment*: a function whose parameters are the node's operands, and whose free
variables are the local variables that it shares with the code around it. It keeps the file, the
lines and the name of the function that it came from, so errors and log records read as they did.
"""

import ast
import enum
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from adcompiler._dataclasses import dataclass
from adcompiler._source import loops, nesting, source
from adcompiler._source.bytecode import compile_function

OPERAND = "_ad_operand"  # begins the name of each of a fragment's parameters


class Missing(enum.Enum):
    VALUE = enum.auto()


MISSING = Missing.VALUE  # the value of a variable that is unbound, or of an iterator that has ended


class Exit(enum.IntEnum):
    """How a statement ends. Its fragment returns this, and any value that is returned."""

    NEXT, BREAK, CONTINUE, RETURN = range(4)


class Form(enum.IntEnum):
    """How much of a node a fragment takes. Where a node has several, the highest is outermost."""

    OPERATION = enum.auto()  # the node's own operation, on operands that are given
    METHOD = enum.auto()  # a call, with the look-up of its method
    WHOLE = enum.auto()  # the node and all that is in it
    # These take the node's value, and do what the syntax around the node does with it.
    TRUTH = enum.auto()
    ITER = enum.auto()
    NEXT = enum.auto()
    ENTER = enum.auto()
    EXIT = enum.auto()


_IMPLIED = {
    Form.TRUTH: "True if {0} else False",
    Form.ITER: "_ad_iter_({0})",
    Form.NEXT: "_ad_next_({0}, _ad_missing_)",
    Form.ENTER: "{0}.__class__.__enter__({0})",
    Form.EXIT: "{0}.__class__.__exit__({0}, None, None, None)",
}
_CONSTANTS = {"_ad_iter_": iter, "_ad_next_": next, "_ad_missing_": MISSING}
_OPERAND_FIELDS = {
    "BinOp": ("left", "right"),
    "UnaryOp": ("operand",),
    "Attribute": ("value",),
    "Subscript": ("value", "slice"),
    "Call": ("func", "args", "keywords"),
    "Compare": ("left", "comparators"),
    "List": ("elts",),
    "Set": ("elts",),
    "Tuple": ("elts",),
}
_LOOPS, _SCOPES = (ast.For, ast.While), (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DEFERRED = (ast.Lambda, ast.GeneratorExp, *_SCOPES)
# These use up a generator or a key before they return.
_CONSUMERS = frozenset("all any dict join list max min next set sort sorted sum tuple".split())


class Span(NamedTuple):
    """Names a node within a file, in `ast`'s tree and in `gast`'s alike."""

    kind: str
    start: tuple[int, int]
    end: tuple[int, int]

    @classmethod
    def of(cls, node: Any) -> "Span":
        fields = "lineno", "col_offset", "end_lineno", "end_col_offset"
        line, column, last_line, last_column = (getattr(node, name, 0) for name in fields)
        return cls(type(node).__name__, (line, column), (last_line, last_column))


class Cut(NamedTuple):
    """Says which fragment is meant."""

    span: Span
    form: Form
    reads: tuple[str, ...] = ()  # the local variables whose values it takes
    leaves: tuple[str, ...] = ()  # those that it assigns, and that are used elsewhere
    global_names: tuple[str, ...] = ()  # the globals that it assigns


def operands(node: Any, form: Form) -> list[Any] | None:
    """The parts of a node that are evaluated before its fragment runs, in Python's order.

    None if the node has no such form.
    """
    kind = type(node).__name__
    if form is Form.WHOLE:
        return []
    if form is Form.METHOD:
        if kind != "Call" or type(node.func).__name__ != "Attribute":
            return None
        parts = [node.func.value, *node.args, *node.keywords]
    elif kind == "Assign":
        stored = [_operands_of_target(target) for target in node.targets]
        parts = [node.value, *stored[0]] if len(stored) == 1 and stored[0] is not None else []
    elif kind == "AugAssign":
        parts = [*(_operands_of_target(node.target) or ()), node.value]
    elif kind == "Dict":
        parts = [x for pair in zip(node.keys, node.values, strict=True) for x in pair if x]
    elif kind in _OPERAND_FIELDS and len(getattr(node, "ops", "")) < 2:
        fields = [getattr(node, name) for name in _OPERAND_FIELDS[kind]]
        parts = [x for field in fields for x in (field if type(field) is list else [field])]
    else:
        return None
    if not parts and kind == "Assign" or any(type(x).__name__ == "Starred" for x in parts[:-1]):
        return None  # a starred operand is unpacked before the next one is evaluated
    parts = [x.value if type(x).__name__ in ("Starred", "keyword") else x for x in parts]
    return [part for part in parts if type(part).__name__ != "Constant"]


def _operands_of_target(target: Any) -> list[Any] | None:
    kind = type(target).__name__
    if kind in ("Attribute", "Subscript"):
        return [getattr(target, name) for name in _OPERAND_FIELDS[kind]]
    parts = getattr(target, "elts", [target])
    parts = [part.value if type(part).__name__ == "Starred" else part for part in parts]
    return [] if all(type(part).__name__ == "Name" for part in parts) else None


def _node_at(tree: ast.AST, span: Span) -> Any:
    nodes = (node for node in ast.walk(tree) if type(node).__name__ == span.kind)
    return next((node for node in nodes if Span.of(node) == span), None)


def shell(function: Any, span: Span, form: Form) -> Any:
    """A copy of the node, with a parameter in place of each operand. None if there is none."""
    node = _node_at(source.function_ast(function), span)
    if node is None:
        return None
    if form in _IMPLIED:
        implied = ast.parse(_IMPLIED[form].format(f"{OPERAND}0"), mode="eval").body
        return placed(implied, node)
    node = nesting.copied(node)
    given = {part: f"{OPERAND}{k}" for k, part in enumerate(operands(node, form) or ())}

    class Replace(ast.NodeTransformer):
        def visit(self, part: ast.AST) -> Any:
            if part in given:
                return ast.copy_location(ast.Name(given[part], ast.Load()), part)
            return self.generic_visit(part)

    return Replace().visit(node)


def placed(tree: Any, like: Any) -> Any:
    for part in ast.walk(tree):
        ast.copy_location(part, like)
    return tree


def own_nodes(node: ast.AST, enters_loops: bool = True) -> Iterator[Any]:
    """Those that run in the node's own scope."""
    yield node
    if isinstance(node, _LOOPS) and not enters_loops:
        children: Any = node.orelse
    else:
        children = () if isinstance(node, (*_SCOPES, ast.Lambda)) else ast.iter_child_nodes(node)
    for child in children:
        if not isinstance(child, ast.comprehension):
            yield from own_nodes(child, enters_loops)


def _assigned(node: ast.AST) -> list[str]:
    names = []
    for part in own_nodes(node):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            names.append(part.id)
        elif isinstance(part, ast.alias):
            names.append(part.asname or part.name.partition(".")[0])
        elif isinstance(getattr(part, "name", None), str):
            names.append(part.name)
    return names


def exits(node: ast.AST) -> set[Exit]:
    """The ways in which a statement may end early."""
    found = {Exit.RETURN for part in own_nodes(node) if isinstance(part, ast.Return)}
    leaving = {ast.Break: Exit.BREAK, ast.Continue: Exit.CONTINUE}
    return found | {leaving[type(x)] for x in own_nodes(node, False) if type(x) in leaving}


def cut_out(
    function: Any, node: Any, span: Span, form: Form, visible: set[str], own: frozenset[str]
) -> Cut | None:
    """For a `shell`, or None if it cannot run apart from its function.

    `visible` are the variables of all the functions around it, and `own` those of the innermost.
    """
    tree, inside = source.function_ast(function), list(ast.walk(node))
    names = {part.id for part in inside if isinstance(part, ast.Name)}
    assigned = set(_assigned(node))
    if any(isinstance(part, ast.Yield | ast.YieldFrom | ast.Await) for part in own_nodes(node)):
        return None
    if any(isinstance(part, ast.Nonlocal | ast.Global) for part in inside):
        return None
    clauses = (part for part in inside if isinstance(part, ast.comprehension))
    if any(isinstance(x, ast.NamedExpr) for clause in clauses for x in ast.walk(clause)):
        return None
    if any(isinstance(x, ast.Name) and isinstance(x.ctx, ast.Del) for x in inside):
        return None
    if any(name.startswith("__") and not name.endswith("__") for name in names):
        return None  # Python mangles them
    if (assigned and not isinstance(node, ast.stmt)) or assigned & (visible - own):
        return None
    reads = loops.exposed_names([node], set()) & visible
    if not _are_settled(_read_later(node) & visible, tree, span):
        return None
    outside = (part for part in ast.walk(tree) if not _is_within(part, span))
    leaves = assigned & own & (loops.read_names(outside) | reads)
    lists = reads, leaves, assigned - own
    return Cut(span, form, *(tuple(sorted(names)) for names in lists))


def _is_within(node: Any, span: Span) -> bool:
    return span.start <= Span.of(node).start < span.end


def _read_later(node: ast.AST) -> set[str]:
    """The names that functions and generators may read after the fragment has ended."""
    consumed = set()
    for call in (part for part in ast.walk(node) if isinstance(part, ast.Call)):
        if getattr(call.func, "id", getattr(call.func, "attr", "")) in _CONSUMERS:
            consumed |= {*call.args, *(keyword.value for keyword in call.keywords)}
    deferred = [x for x in ast.walk(node) if isinstance(x, _DEFERRED) and x not in consumed]
    inner = {x.arg for part in deferred for x in ast.walk(part) if isinstance(x, ast.arg)}
    return loops.read_names(x for part in deferred for x in ast.walk(part)) - inner


def _are_settled(names: set[str], tree: ast.AST, span: Span) -> bool:
    """Whether nothing outside the span can assign these variables once it has run."""
    if not names:
        return True
    loops = [x for x in ast.walk(tree) if isinstance(x, _LOOPS) and x.lineno <= span.start[0]]
    around = [Span.of(loop) for loop in loops if span.end <= Span.of(loop).end]
    for part in ast.walk(tree):
        is_store = isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load)
        name = part.id if is_store else getattr(part, "name", None)  # type: ignore[attr-defined]
        if isinstance(part, ast.Nonlocal) and not names.isdisjoint(part.names):
            return False
        if name in names and Span.of(part) != span:
            is_later = Span.of(part).start >= span.end
            if is_later or any(_is_within(part, loop) for loop in around):
                return False
    return True


@dataclass(eq=False)
class Fragment:
    cut: Cut
    code: CodeType
    is_statement: bool
    number: int  # its place in `fragments`

    def bound(self, namespace: dict[str, Any], cells: dict[str, Any]) -> FunctionType:
        """`cells` holds the variables that it shares, by name."""
        closure = [cells.get(name) or CellType(_CONSTANTS[name]) for name in self.code.co_freevars]
        return FunctionType(self.code, namespace, None, None, tuple(closure))


fragments: list[Fragment] = []
_known: dict[tuple[int, Cut], tuple[Fragment, CodeType]] = {}  # which keeps the id from reuse
by_code: dict[int, Fragment] = {}


def fragment_of(function: Any, cut: Cut) -> Fragment:
    """`function` is the outermost one whose source holds the node."""
    key = id(function.__code__), cut
    if key not in _known:
        fragment = _compiled(function, cut)
        fragments.append(fragment)
        by_code[id(fragment.code)] = fragment
        _known[key] = fragment, function.__code__
    return _known[key][0]


def _compiled(function: Any, cut: Cut) -> Fragment:
    node, original = shell(function, cut.span, cut.form), function.__code__
    count = sum(isinstance(x, ast.Name) and x.id.startswith(OPERAND) for x in ast.walk(node))
    count = min(count, 1) if cut.form in _IMPLIED else count
    lines = [f"def _ad_fragment_({', '.join(f'{OPERAND}{k}' for k in range(count))}):"]
    shared = sorted({*cut.reads, *cut.leaves})
    lines += [f" nonlocal {name}" for name in shared]
    lines += [f" global {name}" for name in cut.global_names]
    definition = placed(ast.parse("\n".join([*lines, " return 0, None"])).body[0], node)
    if isinstance(node, ast.stmt):
        definition.body.insert(-1, with_returns(node))
    else:
        definition.body[-1].value = node
    class_name = source.enclosing_class(function)
    code = compile_function(original, definition, class_name, [*shared, *_CONSTANTS])
    code = code.replace(co_name=original.co_name, co_qualname=original.co_qualname)
    source.define(code, definition, class_name)
    return Fragment(cut, code, isinstance(node, ast.stmt), len(fragments))


def with_returns(statement: ast.stmt) -> ast.stmt:
    """Makes each way out of the statement a `return` of an `Exit` and a value."""
    returns = {part for part in own_nodes(statement) if isinstance(part, ast.Return)}
    jumps = {x for x in own_nodes(statement, False) if isinstance(x, ast.Break | ast.Continue)}

    class Replace(ast.NodeTransformer):
        def visit(self, part: Any) -> Any:
            if part not in returns and part not in jumps:
                return self.generic_visit(part)
            way = Exit[type(part).__name__.upper()]
            made = placed(ast.parse(f"return {way.value}, None").body[0], part)
            made.value.elts[1] = getattr(part, "value", None) or made.value.elts[1]
            return made

    return Replace().visit(statement)  # type: ignore[no-any-return]
