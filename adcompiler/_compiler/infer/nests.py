"""What typing remembers about the loops deep in a nest.

A loop's body is typed until what it carries has settled, which takes two passes or more. Without
a memory of the last visit, each level of a nest would double the work.
"""

from dataclasses import field
from typing import Any

from adcompiler._compiler.infer.values import UNBOUND, Abstract, Arr, Maybe, Num
from adcompiler._compiler.ir.nodes import Block, Value
from adcompiler._dataclasses import dataclass

DEEP = 3  # loops around a loop, from which on it is remembered


@dataclass
class Visit:
    """How the typing of a loop ended."""

    frame: Any
    trips: int | None
    is_short: bool = False
    carried: dict[Any, Abstract] = field(default_factory=dict)

    def likely_changes(
        self, frame: Any, state: dict[Any, Abstract], body: Block
    ) -> dict[Any, Abstract]:
        """New values for the variables that it carried, if they hold the same types as then."""
        changes = {}
        for key, template in self.carried.items():
            if type(key) is tuple and (key[0] is self.frame or key in state):
                now = (frame, key[1]) if key[0] is self.frame else key
                if (changed := _another(template, state.get(now, UNBOUND), body)) is not None:
                    changes[now] = changed
        return changes


def _another(template: Abstract, held: Abstract, body: Block) -> Abstract | None:
    def new(like: Value) -> Value:
        if like.const is not None:
            return like
        return body.own(Value(like.dtype, like.shape, like.name))

    if isinstance(template, Maybe) and not template.optional:
        template = template.value
    if isinstance(held, Maybe) and not held.optional:
        held = held.value
    if isinstance(template, Num) and (held is UNBOUND or _is_like(held, template)):
        return Num(new(template.value), new(template.python), template.loose, template.zero_d)
    if isinstance(template, Arr) and _is_like(held, template):
        return Arr(new(template.value), template.ordered)
    return None


def _is_like(held: Abstract, template: Num | Arr) -> bool:
    if not isinstance(held, Num | Arr):
        return False
    return (held.value.dtype, held.value.shape) == (template.value.dtype, template.value.shape)
