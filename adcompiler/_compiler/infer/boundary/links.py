"""References that must stay as they are, in a form that is quick to test."""

import gc
import operator
from collections.abc import Callable
from functools import partial
from itertools import repeat
from typing import Any

MISSING = object()  # as the item of a key that a dictionary must not have
_IMMUTABLE_TYPE = 1 << 8


def namespace_of(cls: type) -> dict[str, Any]:
    """The dictionary behind the proxy that `vars` gives."""
    return gc.get_referents(vars(cls))[0]  # type: ignore[no-any-return]


def can_change(cls: type) -> bool:
    return not cls.__flags__ & _IMMUTABLE_TYPE


class Links:
    """Each row ends with the object that was found, which it keeps alive."""

    def __init__(self) -> None:
        self.probes: dict[Any, tuple[Callable[[], Any], Any]] = {}  # calls that give equal values
        self.items: dict[Any, tuple[dict[Any, Any], Any, Any]] = {}
        self.elements: dict[Any, tuple[Any, int, Any]] = {}
        self.attributes: dict[Any, tuple[Any, str, Any]] = {}

    def __len__(self) -> int:
        return sum(map(len, vars(self).values()))

    def probe(self, function: Callable[..., Any], *args: Any) -> None:
        self.probes[id(function), *map(id, args)] = partial(function, *args), function(*args)

    def item(self, owner: dict[Any, Any], key: Any) -> Any:
        return self.items.setdefault((id(owner), key), (owner, key, dict.get(owner, key, MISSING)))[
            2
        ]

    def element(self, owner: Any, index: int) -> Any:
        return self.elements.setdefault((id(owner), index), (owner, index, owner[index]))[2]

    def attribute(self, owner: Any, name: str) -> Any:
        return self.attributes.setdefault((id(owner), name), (owner, name, getattr(owner, name)))[2]

    def member(self, cls: type, name: str) -> None:
        """Whatever decides what a class and its bases define under a name."""
        for base in filter(can_change, cls.__mro__):
            self.attribute(cls, "__mro__")
            self.item(namespace_of(base), name)

    def include(self, other: "Links") -> None:
        for kind, rows in vars(other).items():
            getattr(self, kind).update(rows)

    def tester(self) -> Callable[[], bool]:
        """A function that says whether all still hold. It may raise where one does not."""
        tests: list[Callable[[], bool]] = []
        if self.probes:
            calls, values = map(list, zip(*self.probes.values(), strict=True))
            tests.append(lambda: list(map(operator.call, calls)) == values)
        if self.items:
            tests.append(_tester(self.items, dict.get, repeat(MISSING)))
        if self.elements:
            tests.append(_tester(self.elements, operator.getitem))
        if self.attributes:
            tests.append(_tester(self.attributes, getattr, repeat(MISSING)))
        if len(tests) < 2:
            return tests[0] if tests else True.__bool__
        return lambda: all(map(operator.call, tests))


def _tester(rows: dict[Any, Any], fetch: Callable[..., Any], *more: Any) -> Callable[[], bool]:
    owners, keys, values = zip(*rows.values(), strict=True)
    return lambda: all(map(operator.is_, map(fetch, owners, keys, *more), values))
