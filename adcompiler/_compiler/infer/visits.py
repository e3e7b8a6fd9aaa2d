"""What typing remembers of a loop, for the next time that it comes to it.

A loop's body is typed until what it carries has settled, which takes two passes or more. Without
a memory of the last visit, each level of a nest and each new attempt would double the work.
"""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Any

from adcompiler._compiler.infer.values import UNBOUND, Abstract, Arr, Fields, Maybe, Num, Tup
from adcompiler._compiler.ir.nodes import Block, Value
from adcompiler._dataclasses import dataclass

State = dict[Any, Abstract]
DEEP = 3  # loops around a loop, from which on its last visit is trusted without a test


@dataclass
class Visit:
    """How the typing of a loop ended."""

    short_span: int | None  # of its index, if that is a constant small enough to unroll
    is_short: bool = False
    steady: int = 0  # how many of the values that it carried did not change
    # For each place that the loop carried, what it held at the start and at the end of a trip.
    changes: dict[Any, tuple[Abstract, Abstract]] = field(default_factory=dict)

    def note(self, key: Any, start: Abstract, end: Abstract) -> None:
        self.changes[_place(key)] = start, end

    def likely_changes(
        self, entry: State, frame: Any, body: Block, loaded: Callable[[Abstract], Abstract]
    ) -> State:
        """Stand-ins for what a trip will leave, where the types are the same as they were then."""
        site, found = getattr(frame, "site", None), {}
        own = [(frame, *name) for owner, *name in self.changes if owner == site and name]
        for key in (*entry, *own) if self.changes else ():
            if key not in found and (change := self.changes.get(_place(key))):
                held = loaded(entry.get(key, UNBOUND))
                if (changed := _changed(held, *change, body)) is not held:
                    found[key] = changed
        return found


def _place(key: Any) -> tuple[Any, ...]:
    """The same for a variable or a container in each visit, though its frame or object is new."""
    owner, *name = key if type(key) is tuple else (key,)
    return owner.path or owner.site, *name


def _changed(held: Abstract, start: Abstract, end: Abstract, body: Block) -> Abstract:
    """What `held` becomes if it changes as `start` did. It stays itself if that is not known."""

    def leaf(own: Value, first: Value, last: Value) -> Value:
        return own if last is first else _unknown(last, own.shape, body)

    now, start, end = map(_if_bound, (held, start, end))
    if now is UNBOUND:
        return _anew(end, body)
    if start is end or not (is_like(now, end) and is_like(start, end)):
        return held
    if isinstance(now, Num):
        value = leaf(now.value, start.value, end.value)
        return replace(now, value=value, python=leaf(now.python, start.python, end.python))
    if isinstance(now, Arr):
        return replace(now, value=leaf(now.value, start.value, end.value))
    parts = zip(now.items, start.items, end.items, strict=True)
    return replace(now, items=tuple(_changed(*part, body) for part in parts))


def _anew(like: Abstract, body: Block) -> Abstract:
    """Another value of that type, or `UNBOUND` if the type refers to the earlier visit."""
    if isinstance(like, Num) and not like.zero_d:
        return Num(_unknown(like.value, (), body), _unknown(like.python, (), body), like.loose)
    if isinstance(like, Arr) and like.value.static_size:
        return Arr(_unknown(like.value, like.value.shape, body))
    if type(like) is Tup and like.cls.path is None:
        items = tuple(_anew(item, body) for item in like.items)
        return UNBOUND if UNBOUND in items else Tup(items, like.cls)
    return UNBOUND


def _unknown(like: Value, shape: tuple[Value, ...], body: Block) -> Value:
    return like if like.const is not None else body.own(Value(like.dtype, shape, like.name))


def _if_bound(x: Abstract) -> Any:
    return x.value if isinstance(x, Maybe) and not x.optional else x


def is_like(x: Any, other: Any) -> bool:
    """Whether they have one dtype, or are containers of one layout."""
    x, other = _if_bound(x), _if_bound(other)
    if type(x) is not type(other):
        return False
    if isinstance(x, Tup | Fields):
        return (x.tag, len(x.items)) == (other.tag, len(other.items))
    is_numeric = isinstance(x, Arr) or (isinstance(x, Num) and not x.zero_d)
    return is_numeric and x.value.dtype == other.value.dtype
