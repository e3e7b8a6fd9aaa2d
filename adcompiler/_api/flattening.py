"""The float members of a container: as one vector, or each through a function."""

from collections.abc import Callable
from typing import Any

import numpy as np

from adcompiler._containers import is_inexact, leaves, map_leaves, member_name
from adcompiler._tape import direct
from adcompiler._tape.calls.dispatch import call


class _Unflatten:
    typed_as = "unflatten"

    def __init__(self, params: Any) -> None:
        self.template = map_leaves(lambda _, leaf: leaf, params)
        self.size = sum(np.size(leaf) for _, leaf in leaves(params) if is_inexact(leaf))

    @direct
    def __call__(self, vector: Any) -> Any:
        vector, start = call(np.asarray, vector), 0
        if vector.shape != (self.size,):
            raise ValueError(f"expected a vector of length {self.size}, not shape {vector.shape}")

        def member(_: Any, like: Any) -> Any:
            nonlocal start
            if not is_inexact(like):
                return like
            part = vector[start : start + np.size(like)].reshape(np.shape(like))
            start += part.size
            part = call(
                np.array, part if np.iscomplexobj(like) else part.real, np.result_type(like)
            )
            if isinstance(like, np.ndarray):
                return part
            return call(type(like), call(np.ndarray.__getitem__, part, ()))

        return map_leaves(member, self.template)


@direct
def flatten(params: Any) -> tuple[np.ndarray, Callable[[Any], Any]]:
    """The float members of `params` as one vector, and the way back from such a vector.

    The members of a dict come in the dict's own order.

    Examples:
        >>> vector, unflatten = ad.flatten({"w": np.ones(2), "b": 0.5, "steps": 3})
        >>> unflatten(2 * vector)
        {'w': array([2., 2.]), 'b': 1.0, 'steps': 3}
    """
    parts = [call(np.asarray, leaf) for _, leaf in leaves(params) if is_inexact(leaf)]
    vector = call(np.concatenate, parts, axis=None) if parts else np.zeros(0)
    return vector, _Unflatten(params)


flatten.typed_as = "flatten"  # type: ignore[attr-defined]


@direct
def tree_map(f: Callable[..., Any], tree: Any, *others: Any) -> Any:
    """`f` of each float member of `tree` and the same member of `others`. The rest is `tree`'s.

    Examples:
        >>> ad.tree_map(lambda p, g: p - 0.5 * g, {"w": 2.0, "n": 3}, {"w": 1.0, "n": None})
        {'w': 1.5, 'n': 3}
    """

    own, partners = dict(leaves(tree)), [dict(leaves(other)) for other in others]
    for number, found in enumerate(partners, 2):
        for path in (path for path, x in own.items() if is_inexact(x) and path not in found):
            name = member_name(f"tree {number}", path)
            raise ValueError(f"the trees differ in form: {name} is missing, or is a container")
        for path in (path for path, x in found.items() if is_inexact(x) and path not in own):
            name = member_name(f"tree {number}", path)
            raise ValueError(f"the trees differ in form: the first has nothing like {name}")

    def member(path: Any, leaf: Any) -> Any:
        return call(f, leaf, *(found[path] for found in partners)) if is_inexact(leaf) else leaf

    return map_leaves(member, tree)
