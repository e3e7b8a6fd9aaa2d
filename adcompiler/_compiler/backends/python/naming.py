"""Names the variables. Those that are never alive together may share a name, as in `x = x * k`.

Sets of variables are integers with one bit for each.
"""

import keyword
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from adcompiler._compiler.backends.python.code import Statement, Variable, walk

_TRIED = 6  # how many of a name's first and last numbered forms are tried before a new one


@dataclass(eq=False)
class _Group:
    """Variables that get one name."""

    variables: list[Variable]
    members: int
    rivals: int  # those alive where a member is assigned
    name: str
    is_parameter: bool

    def clashes(self, other: "_Group") -> bool:
        return bool(self.members & other.rivals or other.members & self.rivals)

    def absorb(self, other: "_Group") -> None:
        self.variables += other.variables
        self.members |= other.members
        self.rivals |= other.rivals
        if other.is_parameter or not self.name:
            self.name = other.name
        self.is_parameter |= other.is_parameter


def choose_names(
    statements: list[Statement], variables: Sequence[Variable], forbidden: set[str]
) -> dict[int, str]:
    """A name for the number of each variable that is assigned or is a parameter."""
    rivals: dict[int, int] = {v.number: 0 for v in variables if v.is_parameter}
    _alive_before(statements, 0, rivals)
    groups = {
        v.number: _Group([v], 1 << v.number, rivals[v.number], v.name, v.is_parameter)
        for v in variables
        if v.number in rivals
    }
    for statement in walk(statements):
        for target, source in statement.copies:
            _join(groups, groups[target.number], groups[source])
    distinct = list(dict.fromkeys(groups.values()))
    holders = {group.name: group for group in distinct if group.is_parameter}
    names = {v.number: name for name, group in holders.items() for v in group.variables}
    forms: dict[str, list[str]] = defaultdict(list)
    read = {number for statement in walk(statements) for number in statement.reads}
    unused = {v for s in walk(statements) if s.pattern for v in s.targets if v.number not in read}
    # The user's own names are served first.
    for group in sorted(distinct, key=lambda group: not group.name):
        if group.is_parameter:
            continue
        if unused.issuperset(group.variables):
            names.update({variable.number: "_" for variable in group.variables})
            continue
        base = _identifier(group.name or group.variables[0].fallback)
        name = _free_form(base, group, forms[base], holders, forbidden)
        names.update({variable.number: name for variable in group.variables})
        if holders.setdefault(name, group) is not group:
            holders[name].absorb(group)
    return names


def _join(groups: dict[int, _Group], first: _Group, second: _Group) -> None:
    """Makes a copy needless, unless that would lose one of the user's names."""
    if first is second or first.clashes(second) or (first.is_parameter and second.is_parameter):
        return
    if first.name == second.name or not first.name or not second.name:
        first.absorb(second)
        groups.update({variable.number: first for variable in second.variables})


def _free_form(
    base: str, group: _Group, forms: list[str], holders: dict[str, _Group], forbidden: set[str]
) -> str:
    def is_free(name: str) -> bool:
        if name not in holders:
            return name not in forbidden and name != "_" and not keyword.iskeyword(name)
        # A value with no name of its own must not pass for one of the user's variables.
        return holders[name].name == group.name and not holders[name].clashes(group)

    for name in forms[:_TRIED] + forms[-_TRIED:]:
        if is_free(name):
            return name
    while True:
        forms.append(f"{base}_{len(forms) + 1}" if forms else base)
        if is_free(forms[-1]):
            return forms[-1]


def _identifier(name: str) -> str:
    """As Python would read it, since two spellings can be one name."""
    name = unicodedata.normalize("NFKC", name)
    if not name.isidentifier() or name.startswith("__"):
        name = re.sub("_+", "_", "".join(c if f"_{c}".isidentifier() else "_" for c in name))
        name = name.strip("_")
    return name if name.isidentifier() else f"v{name}"


def _bits(numbers: Iterable[int]) -> int:
    bits = 0
    for number in numbers:
        bits |= 1 << number
    return bits


def _alive_before(statements: list[Statement], alive: int, rivals: dict[int, int] | None) -> int:
    """Given what is alive after the statements. Records in `rivals` what each assignment meets."""

    def assign(statement: Statement, alive: int) -> int:
        targets = _bits(target.number for target in statement.targets)
        if rivals is not None:
            sources = dict(statement.copies)
            for target in statement.targets:
                same = 1 << sources[target] if target in sources else 0
                others = (alive & ~same | targets) & ~(1 << target.number)
                rivals[target.number] = rivals.get(target.number, 0) | others
        return alive & ~targets

    for statement in reversed(statements):
        reads = _bits(statement.reads)
        if statement.kind == "if":
            sides = [_alive_before(body, alive, rivals) for body in statement.bodies]
            alive = sides[0] | (sides[1] if len(sides) > 1 else alive)
        elif statement.kind in ("for", "while"):
            (body,) = statement.bodies
            index = _bits(target.number for target in statement.targets)
            alive |= _alive_before(body, 0, None) & ~index
            if statement.kind == "while":
                alive |= reads
            if rivals is not None:
                assign(statement, _alive_before(body, alive, rivals) | alive)
        elif statement.kind == "def":
            # It may run at any later time, and many times, so what it reads must stay as it is.
            (body,) = statement.bodies
            captured = _bits(number for inner in walk(body) for number in inner.reads)
            captured &= ~_bits(t.number for inner in walk([statement]) for t in inner.targets)
            alive = assign(statement, _alive_before(body, captured, rivals) | captured | alive)
        else:
            alive = assign(statement, alive)
        alive |= reads
    return alive
