"""Drops statements that nothing reads, and moves each nameless value to its one use."""

import re
from collections import Counter, defaultdict

from adcompiler._compiler.backends.python.code import (
    IMPORT_MARK,
    VARIABLE_MARK,
    Binds,
    Expression,
    Statement,
    Variable,
    walk,
)

_WIDEST = 72  # a longer expression keeps a line of its own


def simplify(statements: list[Statement]) -> None:
    _drop_unread(statements, _needed(statements))
    while True:
        everything = list(walk(statements))
        reads = Counter(number for statement in everything for number in statement.reads)
        writes = Counter(target.number for statement in everything for target in statement.targets)
        _inline(statements, {n for n, count in reads.items() if count == 1 and writes[n] == 1})
        if not sum(map(_made_logical, [x for x in everything if x.kind == "if"])):
            return


def _made_logical(branch: Statement) -> bool:
    """Turns a branch back into `a or b`, or `a and b`, if that is all that it computes."""
    sides = [body[0] for body in branch.bodies if len(body) == 1 and body[0].kind == "value"]
    test = VARIABLE_MARK.fullmatch(branch.text.removeprefix("not "))
    if not test or len(sides) != 2 or sides[0].targets != sides[1].targets:
        return False
    if branch.text.startswith("not "):
        sides.reverse()
    for (first, other), binds in (sides, Binds.OR), (sides[::-1], Binds.AND):
        if [number for _, number in first.copies] == [int(test[1])]:
            rest = Expression(other.text, other.binds).at(binds)
            text = f"{Variable(int(test[1])).at(binds)} {binds.name.lower()} {rest}"
            vars(branch).update(vars(other), text=text, binds=binds, where=branch.where)
            return True
    return False


def _needed(statements: list[Statement]) -> set[int]:
    sources: dict[int, list[int]] = defaultdict(list)
    pending: list[int] = []
    for statement in walk(statements):
        if statement.kind != "value":
            pending += statement.reads
        else:
            for target in statement.targets:
                sources[target.number] += statement.reads
    needed: set[int] = set()
    while pending:
        if (number := pending.pop()) not in needed:
            needed.add(number)
            pending += sources[number]
    return needed


def _drop_unread(statements: list[Statement], needed: set[int]) -> None:
    statements[:] = [
        statement
        for statement in statements
        if statement.kind != "value" or any(t.number in needed for t in statement.targets)
    ]
    for statement in statements:
        for body in statement.bodies:
            _drop_unread(body, needed)


def _width(text: str) -> int:
    return len(IMPORT_MARK.sub(r"\1", VARIABLE_MARK.sub("name", text)))


def _inline(statements: list[Statement], single: set[int]) -> None:
    waiting: dict[int, Statement] = {}  # those that can still move as far as the statement at hand
    readers: dict[int | None, list[int]] = defaultdict(list)  # None stands for all buffers
    moved: set[Statement] = set()
    for statement in statements:
        if statement.takes_expressions:
            moved.update(_absorb(statement, waiting))
        for body in statement.bodies:
            _inline(body, single)
        for inner in walk([statement]):
            written: list[int | None] = [target.number for target in inner.targets]
            for changed in written + [None] * inner.writes_buffer:
                for number in readers.pop(changed, ()):
                    waiting.pop(number, None)
        if statement.kind == "value" and len(statement.targets) == 1:
            (target,) = statement.targets
            is_nameless = not target.name or bool(statement.uncopied)
            if target.number in single and is_nameless and _width(statement.text) <= _WIDEST:
                waiting[target.number] = statement
                for read in [*statement.reads, *[None] * statement.reads_buffer]:
                    readers[read].append(target.number)
    statements[:] = [statement for statement in statements if statement not in moved]


def _absorb(user: Statement, waiting: dict[int, Statement]) -> list[Statement]:
    absorbed: list[Statement] = []
    is_copy = any(user.copies)

    def expand(mark: re.Match[str]) -> str:
        source = waiting.pop(int(mark[1]), None)
        if source is None:
            return mark[0]
        absorbed.append(source)
        user.reads_buffer |= source.reads_buffer
        user.also_reads += source.also_reads
        user.where = user.where or source.where
        if is_copy:
            user.binds = source.binds
        if source.uncopied and not user.keeps_operands:
            return source.uncopied
        return source.text if source.binds >= int(mark[2]) else f"({source.text})"

    user.text = VARIABLE_MARK.sub(expand, user.text)
    if user.uncopied:
        user.uncopied = user.text.removesuffix(".copy()")
        assert user.binds == Binds.ATOM
    return absorbed
