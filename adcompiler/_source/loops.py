"""What a loop takes from the function around it, and what it leaves there."""

import ast
import functools
import hashlib
from collections.abc import Iterable
from types import CodeType
from typing import Any

from adcompiler._dataclasses import dataclass
from adcompiler._errors import Location
from adcompiler._source.nesting import TEMPORARY, copied

# Keys among a loop's variables: what it goes over, how many trips it made, and what it returned.
ITEMS, TRIPS, RETURNED = "_ad_items_", "%trips", "%returned"
COLLECTED = "_ad_collected_"  # a comprehension's list, or its sum
_INTROSPECTIVE = {"locals", "vars", "eval", "exec"}
_PLAIN_ITERATORS = {
    "zip",
    "enumerate",
    "reversed",
    "range",
    "len",
    ".items",
    ".values",
    "checkpointed_range",
}
_PLAIN_ITERATORS |= {".checkpointed_range", ".ndindex", ".product", ".combinations"}


@dataclass(eq=False)
class OutlinedLoop:
    node: Any
    function: ast.AST
    where: Location
    class_name: str | None
    names: frozenset[str]  # the function's plain local variables
    cells: list[str]  # those that it shares with other functions
    reads: list[str]  # the locals whose values on entry may matter
    leaves: list[str]  # those that it assigns, and that may be used later
    evaluates_items: bool  # it works out what it goes over itself, as an iterator hides that
    has_warned: bool = False

    @functools.cached_property
    def key(self) -> str:
        """Worked out late, since most loops are never offered."""
        tree = ast.dump(self.function, include_attributes=True)
        identity = tree, _position(self.node), self.class_name
        return hashlib.sha256(ascii(identity).encode()).hexdigest()


outlined_loops: list[OutlinedLoop] = []


def describe_loop(
    loop: ast.For | ast.While, function: ast.AST, code: CodeType, class_name: str | None
) -> int | None:
    """Its number in `outlined_loops`, or None if it cannot run apart from its function."""
    twins = (node for node in ast.walk(function) if type(node) is type(loop))
    loop = next(node for node in twins if _position(node) == _position(loop))  # type: ignore[assignment]
    inside = list(ast.walk(loop))
    exits = (node for part in loop.orelse for node in ast.walk(part))
    if any(isinstance(node, ast.Break | ast.Continue) for node in exits):
        return None
    if any(isinstance(node, ast.Yield | ast.YieldFrom | ast.Await | ast.Delete) for node in inside):
        return None
    shared = {*code.co_cellvars, *code.co_freevars}
    names = frozenset(code.co_varnames) - shared
    exposed = exposed_names([loop], set())
    position = loop.lineno, loop.col_offset
    others = [node for node in ast.walk(function) if not _is_within(node, loop)]
    is_repeated = any(isinstance(n, ast.For | ast.While) and _is_within(loop, n) for n in others)
    later = read_names([n for n in others if is_repeated or _position(n) > position])
    if later & _INTROSPECTIVE:
        return None
    stored = {n.id for n in inside if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    stored |= {getattr(n, "asname", None) or getattr(n, "name", None) or "" for n in inside}
    if any(name.startswith("__") for name in stored | exposed):
        return None  # Python mangles them
    outlined_loops.append(
        OutlinedLoop(
            node=loop,
            function=function,
            where=Location(code.co_filename, loop.lineno, code.co_name),
            class_name=class_name,
            names=names | {name for name in stored if name.startswith(TEMPORARY)},
            cells=sorted(shared & {node.id for node in inside if isinstance(node, ast.Name)}),
            reads=sorted(names & exposed),
            leaves=sorted(names & stored & (later | exposed if is_repeated else later)),
            evaluates_items=isinstance(loop, ast.For) and _hides_its_items(loop.iter),
        )
    )
    return len(outlined_loops) - 1


def describe_comprehension(
    node: ast.ListComp | ast.GeneratorExp, function: ast.AST, code: CodeType, class_name: str | None
) -> int | None:
    """Likewise for the loop that builds the list, or that sums the generator's items."""
    inside, first = list(ast.walk(node)), node.generators[0].iter
    used = {part.id for part in inside if isinstance(part, ast.Name)}
    own = {name for clause in node.generators for name in _bound_by(clause.target)}
    if any(isinstance(part, ast.NamedExpr | ast.Await | ast.Yield) for part in inside):
        return None
    if used & {*_INTROSPECTIVE, "super"} or any(name.startswith("__") for name in used):
        return None
    if _hides_its_items(first) and own & read_names(ast.walk(first)):
        return None  # there the name is the function's, and not the comprehension's
    loop = _as_loop(copied(node))
    outlined_loops.append(
        OutlinedLoop(
            node=loop,
            function=function,
            where=Location(code.co_filename, node.lineno, code.co_name),
            class_name=class_name,
            names=frozenset({*own, COLLECTED}),
            cells=sorted(used - own),
            reads=[COLLECTED],
            leaves=[COLLECTED],
            evaluates_items=_hides_its_items(first),
        )
    )
    return len(outlined_loops) - 1


def _as_loop(node: ast.ListComp | ast.GeneratorExp) -> ast.stmt:
    is_list = isinstance(node, ast.ListComp)
    step = f"{COLLECTED}.append(item)" if is_list else f"{COLLECTED} = {COLLECTED} + item"
    statement: Any = ast.parse(step).body[0]
    for part in ast.walk(statement):
        ast.copy_location(part, node.elt)
    if is_list:
        statement.value.args = [node.elt]
    else:
        statement.value.right = node.elt
    for clause in reversed(node.generators):
        for test in reversed(clause.ifs):
            statement = ast.copy_location(ast.If(test, [statement], []), test)
        statement = ast.copy_location(ast.For(clause.target, clause.iter, [statement], []), node)
    return statement  # type: ignore[no-any-return]


def _position(node: Any) -> tuple[int, int]:
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def _is_within(node: Any, outer: Any) -> bool:
    return _position(outer) <= _position(node) < (outer.end_lineno, outer.end_col_offset)


def read_names(nodes: Iterable[ast.AST]) -> set[str]:
    found = [
        node.target if isinstance(node, ast.AugAssign) else node
        for node in nodes
        if not isinstance(getattr(node, "ctx", None), ast.Store)
    ]
    return {node.id for node in found if isinstance(node, ast.Name)}


def _bound_by(target: ast.AST) -> set[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return {name for part in target.elts for name in _bound_by(part)}
    return {target.id} if isinstance(target, ast.Name) else set()


def exposed_names(statements: list[Any], assigned: set[str]) -> set[str]:
    """The names that may be read before they are assigned."""
    exposed, assigned = set(), set(assigned)
    for node in statements:
        if isinstance(node, ast.For | ast.While | ast.If):
            heads = [node.iter, node.target] if isinstance(node, ast.For) else [node.test]
            exposed |= read_names(part for head in heads for part in ast.walk(head)) - assigned
            own = _bound_by(node.target) if isinstance(node, ast.For) else set()
            exposed |= exposed_names(node.body, assigned | own) | exposed_names(
                node.orelse, assigned
            )
            continue
        exposed |= read_names(ast.walk(node)) - assigned
        for target in node.targets if isinstance(node, ast.Assign) else ():
            assigned |= _bound_by(target)
    return exposed


def _name(function: Any) -> str:
    return getattr(function, "id", None) or f".{getattr(function, 'attr', '')}"


def _hides_its_items(iterable: ast.expr) -> bool:
    """Whether it makes an iterator, and does nothing that would show if it were done twice."""
    calls = [node.func for node in ast.walk(iterable) if isinstance(node, ast.Call)]
    if not isinstance(iterable, ast.Call) or _name(iterable.func) == "range":
        return False
    is_plain = all(_name(function) in _PLAIN_ITERATORS for function in calls)
    return is_plain and not any(isinstance(n, ast.NamedExpr) for n in ast.walk(iterable))


def is_checkpointed(loop: ast.For | ast.While) -> bool:
    """By the name alone, since a checkpoint changes no result."""
    if not isinstance(loop, ast.For):
        return False
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(loop)):
        return False
    names = (_name(node.func) for node in ast.walk(loop.iter) if isinstance(node, ast.Call))
    return any(name.lstrip(".") == "checkpointed_range" for name in names)
