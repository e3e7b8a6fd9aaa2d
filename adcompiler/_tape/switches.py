"""Notes which way each comparison or rounding of an active value went, for `engine.switches`."""

from collections import Counter
from typing import Any

import numpy as np

from adcompiler._containers import leaves
from adcompiler._source.frames import user_frame
from adcompiler._tape.recording import is_active, state

# Which piece an element-wise function is on, from its operands.
_JUMPS: dict[str, Any] = {
    "remainder": np.floor_divide,
    "fmod": np.floor_divide,
    "copysign": lambda a, b: np.signbit(b),
    "arctan2": lambda a, b: np.signbit(a),
}
_KINKS: dict[str, Any] = dict.fromkeys(["maximum", "minimum", "fmax", "fmin"], np.less)
_KINKS["absolute"] = lambda a: np.real(a) < 0


class Sides:
    """Two differ if a switch that ran in both went different ways."""

    def __init__(self, has_kinks: bool) -> None:
        self.has_kinks = has_kinks
        self.outcomes: dict[Any, list[bytes]] = {}
        self.visits: Counter[Any] = Counter()

    def __ne__(self, other: Any) -> bool:
        return any(other.outcomes.get(key, own) != own for key, own in self.outcomes.items())

    def note(self, operands: Any, outcome: Any) -> None:
        if any(is_active(leaf) for _, leaf in leaves(operands)):
            self.visits[site := user_frame()] += 1
            parts = [np.asarray(leaf) for _, leaf in leaves(outcome)]
            numbers = [(part + 0).tobytes() for part in parts if part.dtype.kind in "biuf"]
            self.outcomes[site, self.visits[site]] = numbers

    def note_elementwise(self, name: str, args: Any) -> None:
        if piece := _JUMPS.get(name) or (self.has_kinks and _KINKS.get(name)):
            self.note(args, piece(*args))

    def note_choice(self, candidates: Any, chosen: Any) -> None:
        """For the greatest or the least of some values, or of each row of them."""
        if self.has_kinks:
            parts = [leaf for _, leaf in leaves(candidates) if np.asarray(leaf).dtype.kind in "if"]
            self.note(parts, [np.isin(part, chosen) for part in parts])


def watched_sides() -> Sides | None:
    return state.tapes[0].sides if state.tapes else None
