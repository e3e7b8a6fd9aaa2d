"""What the compiler knows about library functions: one rule for each, found by the function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


@dataclass(frozen=True)
class Rule:
    target: Any


@dataclass(frozen=True)
class Elementwise(Rule):
    """A map over elements, with one partial for each argument, or None where it is zero.

    A partial is a lambda of the arguments and the result. It is run on arrays, and its source is
    inlined into typed code, so it holds only operators, numbers and element-wise calls.
    """

    name: str
    partials: tuple[Function | None, ...]


@dataclass(frozen=True)
class Composite(Rule):
    """A function defined in plain Python over others, which the compiler differentiates."""

    definition: Function


@dataclass(frozen=True)
class Inert(Rule):
    """A function that writes no argument, keeps none, and whose result carries no gradient."""


@dataclass(frozen=True)
class Custom(Rule):
    """A user's pullback, and its forward half if it has one."""

    pullback: Function
    forward: Function | None = None


_rules: dict[int, Rule] = {}  # by id, since targets need not hash; a rule keeps its target alive
_by_name: dict[str, Elementwise] = {}
# Grows whenever a user adds a rule. A list, so that guards can hold it.
generation = [0]


def register(rule: Rule) -> None:
    _rules[id(rule.target)] = rule


def lookup(target: Any) -> Rule | None:
    return _rules.get(id(target))


def elementwise_named(name: str) -> Elementwise | None:
    return _by_name.get(name)


def elementwise(
    target: Any, *partials: Function | None, name: str = "", also: tuple[Any, ...] = ()
) -> None:
    """`also` lists other spellings of the same function, such as `math`'s and `operator`'s."""
    name = name or target.__name__
    _by_name[name] = Elementwise(target, name, partials)
    for spelling in (target, *also):
        register(Elementwise(spelling, name, partials))


def composite(*targets: Any) -> Callable[[F], F]:
    def define(definition: F) -> F:
        for target in targets:
            register(Composite(target, definition))
        return definition

    return define


def inert(*targets: Any) -> None:
    for target in targets:
        register(Inert(target))
